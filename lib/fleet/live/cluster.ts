import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { runningAutoscaler, type OtherAutoscaler } from '../../model/other-autoscaler.ts';
import { hasOptedIn, needsNode, type Scope } from '../../model/pod-record.ts';
import type { ListScope, Providers } from '../../providers/provider.ts';
import { SECOND, type Cancel, type Clock } from '../../runtime/clock.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { createLogger, describeError } from '../../runtime/logger.ts';
import { withExpectedPods } from '../expected.ts';
import type { Fleet } from '../fleet.ts';
import { BalloonView } from './balloons.ts';
import { CachedImages } from './cached-images.ts';
import { createCaches, type Caches, type Connection } from './caches.ts';
import { LiveHistory } from './history.ts';
import { Hosts } from './hosts.ts';
import { Learned } from './learned.ts';
import { DeviceLearning } from './learned-devices.ts';
import { NodeClasses } from './node-classes.ts';
import { Overlays } from './overlays.ts';
import { Owners } from './owners.ts';
import { Pools } from './pools.ts';
import { UnavailableOfferings } from './unavailable-offerings.ts';

/** The one live view that the webhook, the extender and the controllers share. It never writes. */
export class Cluster {
  /** Something that a decision may read has changed. */
  readonly changed = new Listeners();
  readonly caches: Caches;
  readonly overlays: Overlays;
  readonly hosts: Hosts;
  readonly balloons: BalloonView;
  readonly owners: Owners;
  readonly learned: Learned;
  readonly learnedDevices: DeviceLearning;
  readonly nodeClasses: NodeClasses;
  readonly cachedImages: CachedImages;
  readonly pools: Pools;
  readonly history: LiveHistory;
  readonly offerings: UnavailableOfferings;
  readonly #clock: Clock;
  #expected: { readonly keys: ReadonlySet<string>; readonly until: number } | undefined;

  constructor(connection: Connection, providers: Providers) {
    const caches = (this.caches = createCaches(connection));
    const overlays = (this.overlays = new Overlays(caches.overlays));
    this.hosts = new Hosts(caches, overlays);
    this.balloons = new BalloonView(caches, this.hosts, connection.clock);
    this.owners = new Owners(caches, connection.clock);
    const learned = (this.learned = new Learned(caches, this.hosts));
    const learnedDevices = (this.learnedDevices = new DeviceLearning(caches.learned, this.hosts));
    const nodeClasses = (this.nodeClasses = new NodeClasses(connection, caches, providers));
    const cachedImages = (this.cachedImages = new CachedImages({
      caches,
      hosts: this.hosts,
      nodeClasses,
      clock: connection.clock,
    }));
    this.pools = new Pools({
      cache: caches.pools,
      nodeClasses,
      overlays,
      learned,
      cachedImages,
      learnedDevices,
    });
    this.history = new LiveHistory(caches, this.hosts, connection.clock);
    this.offerings = new UnavailableOfferings(connection.clock);
    this.#clock = connection.clock;

    const notify = (): void => this.changed.notify();
    for (const { changed } of [this.pools, this.offerings]) changed.add(notify);
    // Most new versions, such as a Node's heartbeat, change nothing that Updraft keeps.
    for (const cache of caches.all) {
      // A claim's record has its version, and so always differs.
      const isSame = cache === caches.claims ? Object.is : isDeepStrictEqual;
      cache.onChange((now, before) => (isSame(now, before) ? undefined : notify()));
    }
  }

  /** Takes the snapshot that decisions read. `isPermitted` says whether this leader has planned or vetted a claim. */
  snapshot(scope: Scope, isPermitted: (claimUid: string) => boolean = () => true): Fleet {
    const { caches, hosts, overlays } = this;
    const [claims, unbound] = [caches.claims.values(), hosts.unboundPods()];
    const inherited = claims.filter(
      ({ uid, providerId, deletedAt }) => !providerId && !deletedAt && !isPermitted(uid),
    );
    const other = scope === 'all' ? this.otherAutoscaler : undefined;
    const inNeed = unbound.filter((pod) => needsNode(pod, scope));
    return withExpectedPods({
      now: this.#clock.now(),
      hosts: hosts.byName(),
      claims,
      inherited: new Set(inherited.map(({ uid }) => uid)),
      unbound,
      pending: other ? inNeed.filter(({ shape }) => hasOptedIn(shape)) : inNeed,
      needsOptIn: scope === 'selected' || other !== undefined,
      leftTo: other && { ...other, pods: inNeed.filter(({ shape }) => !hasOptedIn(shape)) },
      daemonSets: caches.daemonSets.values(),
      pools: new Map(this.pools.all().map((state) => [state.name, state])),
      overlays: { compiled: overlays.compiled, effectsOf: overlays.effectsOf },
      balloons: this.balloons.snapshot(),
      refusalOf: this.offerings.refusalOf,
      soldOutSpot: this.offerings.soldOutSpot,
      history: this.history,
      dra: hosts.devices.dra,
      lookups: caches,
    });
  }

  /**
   * Whether slots of this key are kept for pods that do not exist yet. Every claim of a large booking asks at about the
   * same time, so they share one snapshot, and the answer may be a second old.
   */
  isExpected(slotKey: string): boolean {
    const now = this.#clock.now();
    if (!this.#expected || now >= this.#expected.until)
      this.#expected = { keys: new Set(this.snapshot('always').expected?.slots.keys()), until: now + SECOND };
    return this.#expected.keys.has(slotKey);
  }

  /** The other autoscaler that is running now, if there is one. */
  get otherAutoscaler(): OtherAutoscaler | undefined {
    const seen: OtherAutoscaler[] = [];
    for (const cache of this.caches.otherAutoscalers) seen.push(...cache.values());
    return runningAutoscaler(seen, this.#clock.now());
  }

  /** Whether every kind has been listed once. */
  get synced(): boolean {
    return this.caches.all.every(({ synced }) => synced);
  }

  /** Whether every watch is alive. Nothing is launched or removed otherwise. */
  get fresh(): boolean {
    return this.caches.all.every(({ fresh }) => fresh);
  }

  /** Whether a node class or a claim is of this kind. No other provider is loaded or asked. */
  usesProvider(kind: string): boolean {
    const { nodeClasses, claims } = this.caches;
    return (
      Boolean(nodeClasses.get(kind)?.size) ||
      claims.values().some(({ nodeClassRef }) => nodeClassRef.kind === kind)
    );
  }

  listScope(kind: string): ListScope {
    const { nodeClasses, claims } = this.caches;
    return {
      nodeClasses:
        nodeClasses
          .get(kind)
          ?.values()
          .flatMap(({ valid }) => valid ?? []) ?? [],
      parameters: claims
        .values()
        .flatMap(({ nodeClassRef, launch }) =>
          nodeClassRef.kind === kind && launch ? [launch.parameters] : [],
        ),
    };
  }

  async whenSynced(signal: AbortSignal): Promise<void> {
    await Promise.all(this.caches.all.map((cache) => cache.whenSynced(signal)));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      ...this.caches.all.map((cache) => cache.run(signal)),
      this.whenSynced(signal).then(() => this.nodeClasses.run(signal)),
    ]);
    this.offerings.clear();
  }
}

const PATIENCE = 120 * SECOND;

/** Reads the cluster once, as the worker would. Unlike the worker, which retries, it throws on the first failure. */
export async function readClusterOnce(
  connection: Omit<Connection, 'logger'>,
  providers: Providers,
): Promise<Cluster> {
  const reading = new AbortController();
  setMaxListeners(0, reading.signal);
  const cluster = new Cluster({ ...connection, logger: createLogger('silent') }, providers);
  let cancel: Cancel | undefined;
  const read = new Promise<void>((resolve, reject) => {
    const check = (): void => (cluster.synced && cluster.pools.settled ? resolve() : undefined);
    cluster.pools.changed.add(check);
    for (const { refreshed, failed } of cluster.caches.all) {
      refreshed.add(check);
      failed.add((error) => reject(new Error(describeError(error))));
    }
    cancel = connection.clock.after(PATIENCE, () =>
      reject(new Error(`the API server or a cloud gave no full answer in ${PATIENCE / SECOND}s`)),
    );
  });
  const running = cluster.run(reading.signal);
  try {
    await read;
    return cluster;
  } finally {
    cancel?.();
    reading.abort();
    await running;
  }
}
