import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { InstanceType, ResolvedClass } from '../../capacity/instance-type.ts';
import { digest } from '../../model/digest.ts';
import { parseDuration } from '../../model/duration.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Environment } from '../environment.ts';
import {
  ownerFromTags,
  type LaunchOutcome,
  type LaunchParameters,
  type Machine,
  type MachineRef,
  type Preparation,
  type Provider,
  type Resolution,
  type Unavailable,
  type ListScope,
} from '../provider.ts';
import { pauseOf, readBlueprint, type MachineBlueprint } from './blueprint.ts';
import { CloudCatalogs, type CloudCatalog } from './cloud-catalog.ts';
import { homeBootstrap, distinctHomes, homeOf, storedHome, storeHome, type Home } from './home.ts';
import type { MachineObject } from './kinds.ts';
import { LaunchErrors } from './launch-errors.ts';
import { Managements } from './management.ts';
import { launchObjects, objectName, type MachineRequest } from './objects.ts';
import { ownerNotes, ownTemplates } from './owners.ts';
import { bootDataFailureOf, describeProgress, failureOf, hasLostInstance, offeringOf } from './progress.ts';
import { asMisconfigured, CapiRefusal } from './refusal.ts';
import { sweepClones, terminateMachine } from './removal.ts';
import { resolveCapiClass } from './resolve.ts';
import { CapiSite } from './site.ts';
import { machineWitnesses, withWitnesses } from './witnesses.ts';

const POLL = { first: SECOND / 2, slowest: 5 * SECOND };
const MOST_CLASSES = 256;

function parametersOf(
  request: MachineRequest,
  { version = '', revision }: MachineBlueprint,
): LaunchParameters {
  return {
    ...storeHome(homeOf(request.nodeClass)),
    name: objectName(request),
    version,
    madeFrom: digest(revision),
  };
}

/** Updraft picks the size, and Cluster API owns the machine: a claim is one standalone Machine. */
export class ClusterApiProvider implements Provider<ClusterApiNodeClass> {
  readonly hasLoadBalancers = true;
  /** Four small reads, so that a pause or the end of an upgrade is seen soon. */
  readonly refreshInterval = 5 * SECOND;
  /** No notice tells of a reclaim, and a Machine shows it only some time after its Node does. */
  readonly listInterval = 30 * SECOND;
  readonly #environment: Environment;
  readonly #managements: Managements;
  readonly #catalogs: CloudCatalogs;
  readonly #errors: LaunchErrors;
  /** By the class's name. Sizing a whole cloud's types is too slow to repeat every few seconds for the same answer. */
  readonly #lastResolved = new LRUCache<string, { from: unknown; resolved: ResolvedClass }>({
    max: MOST_CLASSES,
  });

  constructor(environment: Environment) {
    this.#environment = environment;
    this.#managements = new Managements(environment);
    this.#catalogs = new CloudCatalogs(environment);
    this.#errors = new LaunchErrors(environment.clock);
  }

  resolve(nodeClass: ClusterApiNodeClass, catalog?: readonly InstanceType[]): Promise<Resolution> {
    return this.#resolve(nodeClass, catalog).catch(asMisconfigured);
  }

  async prepare(request: MachineRequest): Promise<Preparation> {
    const blueprint = await this.#blueprint(request.nodeClass).catch(asMisconfigured);
    if ('kind' in blueprint) return blueprint;
    // The pause came after the last `resolve`. The next one takes over from this refusal.
    const pause = pauseOf(blueprint.cluster);
    if (pause) return { kind: 'unavailable', scope: {}, retryAfter: this.refreshInterval, message: pause };
    return {
      kind: 'prepared',
      parameters: parametersOf(request, blueprint),
      revision: {
        ...blueprint.revision,
        ...request.instanceType.revision,
        ...machineWitnesses(request.nodeClass.spec, blueprint, request.shape.instanceType),
      },
    };
  }

  async preview(request: MachineRequest): Promise<unknown> {
    return launchObjects(this.#environment.clusterName, request, await this.#blueprint(request.nodeClass));
  }

  launch(request: MachineRequest, parameters: LaunchParameters): Promise<LaunchOutcome> {
    return this.#launch(request, parameters).catch(asMisconfigured);
  }

  async bootFailure(
    nodeClass: ClusterApiNodeClass,
    parameters: LaunchParameters,
  ): Promise<Unavailable | undefined> {
    const site = await this.#site(storedHome(parameters));
    const machine = parameters.name === undefined ? undefined : await site.machine(parameters.name);
    const failure = machine && (await this.#failureOf(site, machine, nodeClass));
    return failure && (await site.state()) !== 'paused' ? failure : undefined;
  }

  async list(listScope: ListScope<ClusterApiNodeClass>): Promise<Machine[]> {
    const found = new Map<string, Machine>();
    for (const site of await this.#sites(listScope)) {
      for (const machine of await site.machines()) {
        const { metadata, spec } = machine;
        if (!spec.providerID || metadata.deletionTimestamp) continue;
        const stopped = hasLostInstance(machine, this.#environment.clock.now());
        // A host that is used again brings its provider id to a new Machine, which a dead one must not hide.
        if (stopped && found.has(spec.providerID)) continue;
        found.set(spec.providerID, {
          providerId: spec.providerID,
          ...offeringOf(machine),
          ...ownerFromTags(metadata.annotations),
          launchedAt: Date.parse(metadata.creationTimestamp),
          ...(stopped && { stopped }),
          parameters: {
            ...storeHome({
              ...site.home,
              infrastructure: spec.infrastructureRef,
              bootstrap: spec.bootstrap?.configRef && homeBootstrap(spec.bootstrap.configRef),
            }),
            name: metadata.name,
          },
        });
      }
    }
    return [...found.values()];
  }

  /** A claim stores its parameters before anything is created, so without them there is nothing to end. */
  async terminate(machine: MachineRef): Promise<'gone' | 'terminating'> {
    return machine.parameters
      ? terminateMachine(await this.#site(storedHome(machine.parameters)), machine)
      : 'gone';
  }

  async release({ parameters }: Machine): Promise<void> {
    if (parameters?.name) await (await this.#site(storedHome(parameters))).release(parameters.name);
  }

  async sweep(listScope: ListScope<ClusterApiNodeClass>): Promise<string[]> {
    const { clock, logger } = this.#environment;
    const claimed = new Set(listScope.parameters.map(({ name }) => name));
    const left: string[] = [];
    for (const site of await this.#sites(listScope)) {
      const { swept, recent } = await sweepClones(site, clock.now(), claimed);
      left.push(...recent);
      if (swept.length > 0)
        logger.warn({ namespace: site.home.namespace, swept }, 'deleted clones that had no Machine');
    }
    // A class that launches nothing needs its templates in a move too. One that is refused says so in its status.
    for (const nodeClass of this.#environment.launches ? listScope.nodeClasses : []) {
      const blueprint = await this.#blueprint(nodeClass).catch(asMisconfigured);
      if (!('kind' in blueprint)) await this.#ownTemplates(nodeClass, blueprint);
    }
    return left;
  }

  async #resolve(nodeClass: ClusterApiNodeClass, catalog?: readonly InstanceType[]): Promise<Resolution> {
    const { metadata, spec } = nodeClass;
    const blueprint = await this.#blueprint(nodeClass);
    const { types, notes } = catalog
      ? { types: catalog, notes: [] }
      : await this.#cloudCatalog(nodeClass, blueprint);
    const from = [spec, blueprint, types];
    const last = this.#lastResolved.get(metadata.name);
    const resolved =
      last && isDeepStrictEqual(last.from, from)
        ? last.resolved
        : withWitnesses(resolveCapiClass(spec, blueprint, types), spec, blueprint);
    this.#lastResolved.set(metadata.name, { from, resolved });
    return {
      kind: 'resolved',
      ...resolved,
      notes: [...notes, ...(resolved.notes ?? []), ...ownerNotes(blueprint, spec.cluster.namespace)],
    };
  }

  async #cloudCatalog(
    { metadata, spec }: ClusterApiNodeClass,
    { cluster }: MachineBlueprint,
  ): Promise<CloudCatalog> {
    const { kind } = spec.infrastructureTemplateRef;
    const management = await this.#managements.reach(spec.kubeconfigSecretRef);
    const found = await this.#catalogs.typesOf(kind, {
      management,
      namespace: spec.cluster.namespace,
      cluster,
    });
    if (!found)
      throw new CapiRefusal('spec.catalog', `is needed for ${kind}: only AWS and Azure have built-in types`);
    // A plan has no status to show the notes in.
    for (const note of management.client ? [] : found.notes)
      this.#environment.warn(`ClusterAPINodeClass ${metadata.name}: ${note}`);
    return found;
  }

  async #launch(request: MachineRequest, parameters: LaunchParameters): Promise<LaunchOutcome> {
    const site = await this.#site(storedHome(parameters));
    const name = objectName(request);
    const machine = await site.machine(name);
    if (machine) return this.#follow(site, machine, request);

    const blueprint = await this.#blueprint(request.nodeClass);
    const pause = pauseOf(blueprint.cluster);
    if (pause) return { kind: 'pending', after: POLL.slowest, message: pause };
    if (!isDeepStrictEqual(parametersOf(request, blueprint), parameters)) {
      if ((await site.state()) !== 'paused') await site.remove(await site.clones({}, name));
      return { kind: 'reprepare', message: 'the class, a template or the version has changed' };
    }
    await this.#ownTemplates(request.nodeClass, blueprint);
    for (const object of launchObjects(this.#environment.clusterName, request, blueprint)) {
      if ((await site.state()) === 'paused')
        return { kind: 'pending', after: POLL.slowest, message: `Cluster ${site.home.cluster} is paused` };
      await site.create(object);
    }
    return { kind: 'pending', after: POLL.first, message: `Machine ${name} is Pending` };
  }

  async #follow(
    site: CapiSite,
    machine: MachineObject,
    { nodeClass }: MachineRequest,
  ): Promise<LaunchOutcome> {
    const { metadata, spec } = machine;
    if (spec.providerID && !metadata.deletionTimestamp)
      return { kind: 'launched', providerId: spec.providerID };
    const now = this.#environment.clock.now();
    const failure =
      bootDataFailureOf(machine, parseDuration(nodeClass.spec.machineTimeout), now) ??
      (await this.#failureOf(site, machine, nodeClass));
    if (failure && (await site.state()) !== 'paused') {
      await site.end(machine);
      return failure;
    }
    const age = now - Date.parse(metadata.creationTimestamp);
    const after = Math.min(POLL.slowest, Math.max(POLL.first, age / 10));
    return { kind: 'pending', after, message: `Machine ${metadata.name} ${describeProgress(machine)}` };
  }

  async #failureOf(
    site: CapiSite,
    machine: MachineObject,
    { spec }: ClusterApiNodeClass,
  ): Promise<Unavailable | undefined> {
    const error = await this.#errors.observe(machine, site);
    return failureOf(machine, parseDuration(spec.machineTimeout), this.#environment.clock.now(), error);
  }

  async #ownTemplates({ spec }: ClusterApiNodeClass, blueprint: MachineBlueprint): Promise<void> {
    const { client } = await this.#managements.reach(spec.kubeconfigSecretRef);
    if (client) await ownTemplates(client, blueprint, spec.cluster.namespace, this.#environment.logger);
  }

  async #blueprint({ spec }: ClusterApiNodeClass): Promise<MachineBlueprint> {
    const management = await this.#managements.reach(spec.kubeconfigSecretRef);
    return readBlueprint({ environment: this.#environment, management, spec });
  }

  async #site(home: Home): Promise<CapiSite> {
    return new CapiSite(await this.#managements.reach(home.kubeconfig), home, this.#environment);
  }

  #sites({ nodeClasses, parameters }: ListScope<ClusterApiNodeClass>): Promise<CapiSite[]> {
    const homes = distinctHomes([...nodeClasses.map(homeOf), ...parameters.map(storedHome)]);
    return Promise.all(homes.map((home) => this.#site(home)));
  }
}
