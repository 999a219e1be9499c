import { DeleteTagsCommand, RunInstancesCommand, type Instance } from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import type { Ec2NodeClass } from '../../api/ec2-node-class.ts';
import { TokenBucket } from '../../kube/token-bucket.ts';
import { upTo } from '../../model/grouped.ts';
import { MINUTE, SECOND, type Clock } from '../../runtime/clock.ts';
import {
  Tag,
  type LaunchOutcome,
  type LaunchRequest,
  type Machine,
  type MachineRef,
  type Misconfigured,
  type Termination,
  type Unavailable,
} from '../provider.ts';
import { ec2AttemptOf, type Ec2Attempt } from './attempt.ts';
import { instanceBatches, type InstanceBatches } from './batches.ts';
import type { AwsClients } from './clients.ts';
import { Doubts } from './doubts.ts';
import type { Hardware } from './hardware.ts';
import { clusterInstances, instanceIdOf, machineOf, providerIdOf, tagsOf } from './instances.ts';
import { ec2BootFailureOf, ec2RefusalOf, type Ec2Refusal } from './refusals.ts';
import type { SubnetRoom } from './room.ts';

/** EC2's own bucket for RunInstances. */
const LAUNCH_RATE = { qps: 2, burst: 5 };
const LONGEST_BACKOFF = 30 * SECOND;
/** After a call with no clear answer, its instance gets this long to be listed. Collection ends one that takes longer. */
const SETTLING = 30 * SECOND;
const SETTLING_POLL = 3 * SECOND;
/** An instance that is known to exist, but is not listed, gets this long. */
const LISTING_LAG = 10 * MINUTE;
const MOST_REMEMBERED = 20_000;
/** A launch that needs more turns than this is failing, and its waits count toward its deadline. */
const EXCUSED_TURNS = 3;
const STOPPED = ['stopping', 'stopped'];

/** What this process knows of a token. */
interface History {
  /** When a call may last have launched something unseen. Absent if every call was clearly refused. */
  doubtSince?: number;
  providerId?: string;
  /** When its booked call may go out. */
  turn?: number;
  turnsTaken: number;
  throttles: number;
}

/** The parts of a launch that are not stored, or why they cannot be had. */
export type Rest =
  | { readonly kind: 'ready'; readonly userData?: string; readonly hardware: readonly Hardware[] }
  | Misconfigured;

const isOver = ({ State }: Instance): boolean => State?.Name === 'terminated';

/** Launches, lists and ends this cluster's instances, allowing for answers that get lost and reads that lag. */
export class Ec2Instances {
  readonly #clients: AwsClients;
  readonly #cluster: string;
  readonly #clock: Clock;
  readonly #room: SubnetRoom;
  readonly #bucket: TokenBucket;
  readonly #batches: InstanceBatches;
  readonly #doubts: Doubts;
  readonly #histories = new LRUCache<string, History>(upTo(MOST_REMEMBERED));
  /** Provider ids that were launched here, and not yet seen by `terminate`. */
  readonly #unseen: LRUCache<string, true>;

  constructor(clients: AwsClients, cluster: string, clock: Clock, room: SubnetRoom) {
    this.#clients = clients;
    this.#cluster = cluster;
    this.#clock = clock;
    this.#room = room;
    this.#bucket = new TokenBucket({ clock, ...LAUNCH_RATE });
    this.#batches = instanceBatches(clients.ec2, cluster);
    this.#doubts = new Doubts(clock);
    this.#unseen = new LRUCache({
      ...upTo(MOST_REMEMBERED),
      ttl: LISTING_LAG,
      ttlResolution: 0,
      perf: clock,
    });
  }

  /** Says that nobody has used this token yet, so a first refusal can be believed at once. */
  expect(token: string): void {
    if (!this.#histories.has(token)) this.#histories.set(token, { turnsTaken: 0, throttles: 0 });
  }

  /** Any other token may have been sent by an earlier leader, up to a moment ago. */
  #history(token: string): History {
    const history = this.#histories.get(token) ?? {
      doubtSince: this.#clock.now(),
      turnsTaken: 0,
      throttles: 0,
    };
    this.#histories.set(token, history);
    return history;
  }

  async launch(
    request: LaunchRequest<Ec2NodeClass>,
    attempt: Ec2Attempt,
    rest: () => Promise<Rest>,
  ): Promise<LaunchOutcome> {
    const history = this.#history(request.token);
    if (history.providerId) return { kind: 'launched', providerId: history.providerId };
    const now = this.#clock.now();
    history.turn ??= now + this.#bucket.reserve();
    if (history.turn > now) {
      return {
        kind: 'pending',
        after: history.turn - now,
        message: "waiting for a turn within EC2's rate limit",
        queued: history.turnsTaken < EXCUSED_TURNS,
      };
    }
    history.turn = undefined;
    history.turnsTaken++;

    const found = history.doubtSince === undefined ? undefined : await this.#find(request);
    const answer = found
      ? { kind: 'instance' as const, instance: found }
      : await this.#run(request, attempt, await rest());
    switch (answer.kind) {
      case 'instance':
        history.providerId = providerIdOf(
          answer.instance,
          answer.instance.Placement?.AvailabilityZone ?? request.shape.zone,
        );
        this.#unseen.set(history.providerId, true);
        this.#doubts.launched(request);
        return { kind: 'launched', providerId: history.providerId };
      case 'unknown':
        history.doubtSince = this.#clock.now();
        return answer;
      case 'throttled': {
        const after = Math.min(LONGEST_BACKOFF, SECOND * 2 ** history.throttles++);
        return { kind: 'pending', after, message: answer.message };
      }
      default:
        return this.#refused(request, answer, history, now);
    }
  }

  /** EC2 may refuse a repeat before it looks at the token, so that says nothing of an earlier call. */
  #refused(
    request: LaunchRequest<Ec2NodeClass>,
    refusal: Exclude<Ec2Refusal, { kind: 'unknown' | 'throttled' }>,
    history: History,
    lookedAt: number,
  ): LaunchOutcome {
    if (history.providerId) return { kind: 'launched', providerId: history.providerId };
    if (history.doubtSince !== undefined && lookedAt < history.doubtSince + SETTLING) {
      return {
        kind: 'pending',
        after: SETTLING_POLL,
        message: 'making sure that an earlier call launched nothing',
      };
    }
    if (refusal.kind === 'unavailable') return refusal;
    if (refusal.kind === 'misconfigured') return this.#doubts.settle(request, refusal);
    for (const id of refusal.ids) this.#room.markFull(id);
    return { kind: 'reprepare', message: refusal.message };
  }

  async #run(
    { shape }: LaunchRequest,
    { input }: Ec2Attempt,
    rest: Rest,
  ): Promise<Ec2Refusal | { kind: 'instance'; instance: Instance }> {
    if (rest.kind === 'misconfigured') return rest;
    try {
      const command = new RunInstancesCommand({ ...input, UserData: rest.userData });
      const [instance] = (await this.#clients.ec2Once.send(command)).Instances ?? [];
      return instance?.InstanceId
        ? { kind: 'instance', instance }
        : { kind: 'unknown', message: 'EC2 named no instance' };
    } catch (error) {
      return ec2RefusalOf(error, input, shape, rest.hardware);
    }
  }

  async #find({ claim, token, shape }: LaunchRequest): Promise<Instance | undefined> {
    const instances = await this.#batches.byClaim(claim.uid);
    const wouldDo = (each: Instance): boolean => {
      const { instanceType, zone, capacityType } = machineOf(each);
      return (
        instanceType === shape.instanceType && zone === shape.zone && capacityType === shape.capacityType
      );
    };
    return (
      instances.find((each) => each.ClientToken === token) ??
      instances.find((each) => !isOver(each) && wouldDo(each))
    );
  }

  async bootFailure(providerId: string): Promise<Unavailable | undefined> {
    const id = instanceIdOf(providerId);
    const instance = id === undefined ? undefined : await this.#batches.byId(id);
    return instance && ec2BootFailureOf(instance);
  }

  async list(): Promise<Machine[]> {
    const states = { 'instance-state-name': ['pending', 'running', ...STOPPED] };
    return (await clusterInstances(this.#clients.ec2, this.#cluster, states)).map((instance) => ({
      ...machineOf(instance),
      ...(STOPPED.includes(instance.State?.Name ?? '') && { stopped: true }),
    }));
  }

  async terminate(machine: MachineRef): Promise<Termination> {
    const attempt = ec2AttemptOf(machine.parameters);
    const askedAt = this.#clock.now();
    if ('claimUid' in machine) {
      const instances = await this.#batches.byClaim(machine.claimUid);
      if (instances.length > 0 || !attempt) return this.#end(instances);
      const { providerId, doubtSince = -Infinity } = this.#history(attempt.input.ClientToken ?? '');
      if (providerId) return this.terminate({ providerId, parameters: machine.parameters });
      return askedAt < doubtSince + SETTLING ? 'terminating' : 'gone';
    }
    const id = instanceIdOf(machine.providerId);
    if (!id) return 'gone';
    const instance = await this.#batches.byId(id);
    if (instance) {
      this.#unseen.delete(machine.providerId);
      return this.#end(tagsOf(instance)[Tag.cluster] === this.#cluster ? [instance] : []);
    }
    const isNew =
      this.#unseen.has(machine.providerId) || askedAt < (attempt?.preparedAt ?? -Infinity) + LISTING_LAG;
    return isNew ? 'terminating' : 'gone';
  }

  async release(providerId: string): Promise<void> {
    const { ec2 } = this.#clients;
    const [instance] = await clusterInstances(ec2, this.#cluster, {
      'instance-id': [instanceIdOf(providerId) ?? ''],
    });
    if (!instance?.InstanceId) return;
    const Tags = Object.values(Tag).map((Key) => ({ Key }));
    await ec2.send(new DeleteTagsCommand({ Resources: [instance.InstanceId], Tags }));
  }

  async #end(instances: readonly Instance[]): Promise<Termination> {
    const alive = instances.filter((each) => !isOver(each));
    if (alive.length === 0) return 'gone';
    const untold = alive.filter(({ State }) => State?.Name !== 'shutting-down');
    await Promise.all(untold.map(({ InstanceId = '' }) => this.#batches.terminate(InstanceId)));
    return untold.length > 0 ? 'terminating' : 'shutting-down';
  }
}
