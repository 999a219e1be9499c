import pLimit, { type LimitFunction } from 'p-limit';
import type { ClusterApiGroupNodeClass } from '../../../api/cluster-api-group-node-class.ts';
import type { InstanceType } from '../../../capacity/instance-type.ts';
import { groupOf } from '../../../capacity/node-group.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { formatDuration, parseDuration } from '../../../model/duration.ts';
import { getOrInsert } from '../../../model/grouped.ts';
import { SECOND } from '../../../runtime/clock.ts';
import { describeError } from '../../../runtime/logger.ts';
import type { Environment } from '../../environment.ts';
import type {
  GroupMember,
  LaunchOutcome,
  LaunchParameters,
  LaunchRequest,
  ListScope,
  Machine,
  MachineRef,
  Misconfigured,
  NodeGroups,
  Preparation,
  Provider,
  Resolution,
  Termination,
  Unavailable,
} from '../../provider.ts';
import { CloudCatalogs } from '../cloud-catalog.ts';
import { LaunchErrors } from '../launch-errors.ts';
import { Managements } from '../management.ts';
import { describeProgress, failureOf, hasLostInstance } from '../progress.ts';
import { asMisconfigured } from '../refusal.ts';
import { GROUP_KINDS, isLive, type CapiGroup, type GroupMachine } from './group.ts';
import { tagsOn, whyUnreadable } from './ledger.ts';
import { resolveGroups, selectedGroups } from './resolve.ts';
import { Scaler } from './scaler.ts';
import { groupRefOf, GroupSite, refToGroup, storeAddress, storedAddress, type Place } from './site.ts';

type GroupClass = ClusterApiGroupNodeClass;
type GroupRequest = LaunchRequest<GroupClass>;

const POLL = { first: SECOND / 2, slowest: 5 * SECOND };

/** A missing right is the user's to mend, like any other mistake in the class. */
function asRefusal(error: unknown): Misconfigured {
  return hasStatus(error, 403)
    ? { kind: 'misconfigured', field: 'spec.cluster', message: describeError(error) }
    : asMisconfigured(error);
}

/** Scales the MachineDeployments and MachinePools that a cluster already has. A claim is one Machine of one of them. */
export class ClusterApiGroupProvider implements Provider<GroupClass> {
  readonly hasLoadBalancers = true;
  /** So that a rollout or a new bound is seen soon. Each write checks both again. */
  readonly refreshInterval = 10 * SECOND;
  readonly #environment: Environment;
  readonly #managements: Managements;
  readonly #clouds: CloudCatalogs;
  readonly #errors: LaunchErrors;
  /** Writes to one group would only conflict, so they take turns. */
  readonly #turns = new Map<string, LimitFunction>();

  readonly groups: NodeGroups<GroupClass> = {
    members: (nodeClass, isLaunching) => this.#members(nodeClass, isLaunching),
    take: ({ providerId, parameters }, owner) =>
      this.#scale(parameters, (scaler) =>
        scaler.take(providerId, { ...owner, cluster: this.#environment.clusterName }),
      ),
    leave: ({ providerId, parameters }) => this.#scale(parameters, (scaler) => scaler.release(providerId)),
  };

  constructor(environment: Environment) {
    this.#environment = environment;
    this.#managements = new Managements(environment);
    this.#clouds = new CloudCatalogs(environment);
    this.#errors = new LaunchErrors(environment.clock);
  }

  resolve(nodeClass: GroupClass, catalog: readonly InstanceType[] = []): Promise<Resolution> {
    return this.#site(nodeClass.spec)
      .then((site) =>
        resolveGroups({ environment: this.#environment, site, catalog, clouds: this.#clouds }, nodeClass),
      )
      .then((resolved): Resolution => ({ kind: 'resolved', ...resolved }), asRefusal);
  }

  prepare(request: GroupRequest): Promise<Preparation> {
    return this.#selected(request).then(
      (group): Preparation =>
        group
          ? { kind: 'prepared', parameters: storeAddress(request.nodeClass.spec, refToGroup(group)) }
          : this.#refusal(request, `its node class no longer selects group ${groupOf(request.shape)}`),
      asRefusal,
    );
  }

  async preview(request: GroupRequest): Promise<unknown> {
    const group = await this.#selected(request);
    if (!group) throw new Error(`group ${groupOf(request.shape)} is gone`);
    const { apiVersion, kind } = GROUP_KINDS[group.kind].type;
    const metadata = { name: group.metadata.name, namespace: request.nodeClass.spec.cluster.namespace };
    return { apiVersion, kind, metadata, spec: { replicas: group.spec.replicas + 1 } };
  }

  launch(request: GroupRequest, parameters: LaunchParameters): Promise<LaunchOutcome> {
    return this.#scale(parameters, (scaler) => this.#launch(scaler, request));
  }

  async #launch(scaler: Scaler, request: GroupRequest): Promise<LaunchOutcome> {
    const { token, claim, pool, nodeClass, shape } = request;
    const { clusterName: cluster, clock } = this.#environment;
    const { instanceType, zone, capacityType } = shape;
    const owner = {
      cluster,
      pool,
      nodeClass: nodeClass.metadata.name,
      claim,
      instanceType,
      zone,
      capacityType,
    };
    const known = await scaler.peek(token);
    const growth = known ? ({ kind: 'bound', machine: known } as const) : await scaler.grow(token, owner);
    if (growth.kind === 'refused') return this.#refusal(request, growth.message);

    const machine = growth.kind === 'bound' ? growth.machine : undefined;
    if (machine?.spec.providerID) return { kind: 'launched', providerId: machine.spec.providerID };
    const timeout = parseDuration(nodeClass.spec.machineTimeout);
    const age =
      clock.now() -
      (growth.kind === 'bound' ? Date.parse(growth.machine.metadata.creationTimestamp) : growth.since);
    const late = `group ${groupOf(shape)} made no Machine in ${formatDuration(timeout)}`;
    const failure = machine
      ? await this.#failureOf(machine, nodeClass)
      : age >= timeout && { ...this.#refusal(request, late), retryAfter: 2 * timeout };
    if (failure) {
      if ((await scaler.withdraw((each) => each === token)) === 'gone') return failure;
    }
    return {
      kind: 'pending',
      after: Math.min(POLL.slowest, Math.max(POLL.first, age / 10)),
      message: machine
        ? `Machine ${machine.metadata.name} ${describeProgress(machine)}`
        : `group ${groupOf(shape)} has yet to make a Machine`,
    };
  }

  async bootFailure(
    nodeClass: GroupClass,
    parameters: LaunchParameters,
    providerId: string,
  ): Promise<Unavailable | undefined> {
    const { place, ref } = storedAddress(parameters);
    const machines = await (await this.#site(place)).machines(ref);
    const machine = machines.find(({ spec }) => spec.providerID === providerId);
    return machine && this.#failureOf(machine, nodeClass);
  }

  async list({ nodeClasses, parameters }: ListScope<GroupClass>): Promise<Machine[]> {
    const places = [
      ...nodeClasses.map(({ spec }) => spec),
      ...parameters.map((each) => storedAddress(each).place),
    ];
    const distinct = new Map(
      places.map((each) => [
        JSON.stringify([each.kubeconfigSecretRef?.name, each.cluster.namespace, each.cluster.name]),
        each,
      ]),
    );
    const found = new Map<string, Machine>();
    for (const place of distinct.values()) {
      for (const machine of await (await this.#site(place)).machines()) {
        const [owner, ref, providerId] = [tagsOn(machine), groupRefOf(machine), machine.spec.providerID];
        if (owner?.cluster !== this.#environment.clusterName || !ref || !providerId || !isLive(machine))
          continue;
        const { cluster: _cluster, token: _token, ...tags } = owner;
        const launchedAt = Date.parse(machine.metadata.creationTimestamp);
        const stopped = hasLostInstance(machine, this.#environment.clock.now());
        found.set(providerId, {
          providerId,
          ...tags,
          launchedAt,
          stopped,
          group: ref.name,
          parameters: storeAddress(place, ref),
        });
      }
    }
    return [...found.values()];
  }

  /** A claim stores its parameters before any count is raised, so without them there is nothing to end. */
  async terminate(machine: MachineRef): Promise<Termination> {
    if (!machine.parameters) return 'gone';
    return this.#scale(machine.parameters, async (scaler) => {
      if ('providerId' in machine) return scaler.shrink(machine.providerId);
      return scaler.withdraw((_, { claim }) => claim === machine.claimUid);
    });
  }

  release({ providerId, parameters = {} }: Machine): Promise<void> {
    return this.groups.leave({ providerId, parameters });
  }

  async #members({ spec }: GroupClass, isLaunching: (claimUid: string) => boolean): Promise<GroupMember[]> {
    const { groups } = await selectedGroups(await this.#site(spec), spec);
    const members: GroupMember[] = [];
    for (const group of groups.filter((each) => !whyUnreadable(each))) {
      const parameters = storeAddress(spec, refToGroup(group));
      for (const {
        spec: { providerID },
      } of await this.#scale(parameters, (scaler) => scaler.settle(isLaunching)))
        if (providerID) members.push({ providerId: providerID, group: group.metadata.name, parameters });
    }
    return members;
  }

  async #selected({ nodeClass: { spec }, shape }: GroupRequest): Promise<CapiGroup | undefined> {
    const { groups } = await selectedGroups(await this.#site(spec), spec);
    return groups.find(({ metadata }) => metadata.name === groupOf(shape));
  }

  /** The next `resolve` takes over from such a refusal. */
  #refusal({ shape }: GroupRequest, message: string): Unavailable {
    const { instanceType, zone, capacityType } = shape;
    const scope = { instanceType, zone, capacityType, group: groupOf(shape) };
    return { kind: 'unavailable', scope, retryAfter: this.refreshInterval, message };
  }

  async #failureOf(machine: GroupMachine, { spec }: GroupClass): Promise<Unavailable | undefined> {
    // Only conditions are read, since the role for groups does not cover events.
    const error = await this.#errors.observe(machine, { standingWarning: () => Promise.resolve(undefined) });
    const failure = failureOf(
      machine,
      parseDuration(spec.machineTimeout),
      this.#environment.clock.now(),
      error,
    );
    const { instanceType, zone, capacityType } = tagsOn(machine) ?? {};
    return (
      failure && { ...failure, scope: { instanceType, zone, capacityType, group: groupRefOf(machine)?.name } }
    );
  }

  async #site(place: Place): Promise<GroupSite> {
    return new GroupSite(await this.#managements.reach(place.kubeconfigSecretRef), place);
  }

  async #scale<T>(parameters: LaunchParameters, work: (scaler: Scaler) => Promise<T>): Promise<T> {
    const { place, ref } = storedAddress(parameters);
    const scaler = new Scaler(await this.#site(place), ref, this.#environment);
    return getOrInsert(this.#turns, `${place.cluster.namespace}/${ref.kind}/${ref.name}`, () => pLimit(1))(
      work,
      scaler,
    );
  }
}
