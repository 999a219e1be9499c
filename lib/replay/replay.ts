import { wantedNodes } from '../api/node-pool.ts';
import { mutatedPod } from '../admission/mutate-pod.ts';
import { committedSpend } from '../capacity/prices.ts';
import type { Warn } from '../manifests/problems.ts';
import { Label } from '../model/labels.ts';
import { daemonShape } from '../model/pod-shape.ts';
import { localPlanner } from '../planner/planner.ts';
import { HOUR, MINUTE, SECOND } from '../runtime/clock.ts';
import { createLogger, type Logger } from '../runtime/logger.ts';
import { billMachines, recordedBill } from './bills.ts';
import { floorOver, type FloorMarket } from './floor.ts';
import { ReplayMeter } from './meter.ts';
import { Player } from './player.ts';
import type { ReplayResult } from './result.ts';
import { providersOf, type ReplaySupply } from './supply.ts';
import { Timeline } from './timeline.ts';
import type { Trace } from './trace.ts';
import { Agenda } from './virtual/agenda.ts';
import type { MemoryApi } from './virtual/api.ts';
import { promisesSettled, VirtualClock } from './virtual/clock.ts';
import { MemoryCloud } from './virtual/cloud.ts';
import { bootMachines, runKubelets } from './virtual/machines.ts';
import type { ApiObject } from './virtual/objects.ts';
import { enforcePodBudgets } from './virtual/pod-budgets.ts';
import { Scheduler } from './virtual/scheduler.ts';
import { installedApi, startWorker } from './virtual/worker.ts';
import { Workloads } from './virtual/workloads.ts';

export interface ReplayOptions {
  /** From a machine's launch until its Node is ready, in milliseconds. */
  readonly bootTime: number;
  /** Leaves the floor at zero, for a caller that plays one trace many times. */
  readonly skipsFloor?: boolean;
  /** Called with the share of the trace's time that has been played. */
  readonly onProgress?: (share: number) => void;
  readonly warn?: Warn;
  /** Gets what the worker would log. */
  readonly logger?: Logger;
}

const BINDING_TIME = 20;
const REPLICA_START_TIME = SECOND;
const POD_STOP_TIME = SECOND;
/** Beyond the boot time, this is ample for a pod to be planned for and bound. */
const LAUNCH_TIME = MINUTE;
/** Beyond the boot time, how long the fleet gets to come up before the trace begins, and to come to rest after it. */
const WARM_UP = 5 * MINUTE;
const WIND_DOWN = HOUR;
/** Kubernetes takes a time of zero for none, so a trace that counts from zero is played from this Monday. */
const FIRST_DAY = Date.UTC(2024, 0, 1);
const PROGRESS_REPORTS = 200;

/** The cluster's own components. They act at once, but for the few delays above. */
function runCluster(
  world: { api: MemoryApi; clock: VirtualClock; cloud: MemoryCloud },
  player: Player,
  bootTime: number,
): void {
  const { api, clock } = world;
  const [agenda, chance] = [new Agenda(clock), new VirtualClock()];
  const scheduler = new Scheduler(api, agenda, { latency: BINDING_TIME, random: () => chance.random() });
  new Workloads(api, agenda).run();
  enforcePodBudgets(api, agenda);
  bootMachines(world, agenda, { bootTime: () => bootTime, skipsStartupTaints: true });
  runKubelets(
    world,
    agenda,
    {
      startTime: ({ spec }) => (spec.restartPolicy === 'Never' ? 0 : REPLICA_START_TIME),
      runTime: (pod) => player.runTime(pod),
      stopTime: POD_STOP_TIME,
    },
    (name) => scheduler.podsOn(name),
  );
}

const idOf = ({ kind, metadata }: { kind: string; metadata?: Partial<ApiObject['metadata']> }): string =>
  [kind, kind !== 'Namespace' && metadata?.namespace, metadata?.name].join('/');

/** Where the files and a recording have the same object, the files' is the one that is being tried out. */
function recordedObjects({ residents }: ReplaySupply, { objects }: Trace): Trace['objects'] {
  const given = new Set(residents.map(idOf));
  return objects.filter(({ object }) => !given.has(idOf(object)));
}

function marketOf(supply: ReplaySupply, trace: Trace): FloorMarket {
  const { pools, daemonSets, overlays } = supply.fleet;
  const lasting = recordedObjects(supply, trace).flatMap(({ object, start, end }) =>
    object.kind === 'DaemonSet' && start <= trace.start && end === Infinity ? daemonShape(object) : [],
  );
  return {
    shapes: [...pools.values()].flatMap(({ shapes }) => shapes.shapes),
    daemons: [...daemonSets.map(({ shape }) => shape), ...lasting],
    committed: committedSpend(overlays.compiled),
  };
}

/** When the last pod would end if none had to wait. */
function expectedEnd({ start, jobs, services }: Trace): number {
  const ends = [
    ...jobs.map((job) => job.start + job.duration),
    ...services.flatMap(({ replicas }) => replicas.map(({ end }) => end)),
  ];
  return ends.reduce((latest, each) => Math.max(latest, each), start);
}

/** Plays a trace through the real worker, on a cluster in memory. The same input always gives the same result. */
export async function replay(
  supply: ReplaySupply,
  trace: Trace,
  options: ReplayOptions,
): Promise<ReplayResult> {
  const { bootTime, skipsFloor, onProgress, warn = () => {}, logger = createLogger('silent') } = options;
  const offset = trace.start < FIRST_DAY / 2 ? FIRST_DAY : 0;
  const [start, due] = [trace.start + offset, (trace.end ?? expectedEnd(trace)) + offset];
  if (due === Infinity) throw new Error('a trace with a pod that never ends must have an end');
  const clock = new VirtualClock(start - bootTime - WARM_UP, promisesSettled);
  const [api, cloud, meter] = [installedApi(clock), new MemoryCloud(), new ReplayMeter(clock)];
  const market = marketOf(supply, trace);
  const zones = new Set(market.shapes.flatMap(({ labels }) => labels[Label.zone] ?? []));
  const player = new Player({ api, clock, meter, zones, offset, patience: bootTime + LAUNCH_TIME }, trace);
  api.admit = mutatedPod;
  runCluster({ api, clock, cloud }, player, bootTime);
  billMachines({ cloud, clock }, supply.fleet, meter, warn);

  for (const object of supply.configuration) api.put(object);
  api.transmit = (value) => value;
  for (const object of supply.residents) player.keep(object, { start: -Infinity, end: Infinity });
  for (const { object, ...span } of recordedObjects(supply, trace))
    player.keep({ ...object, metadata: { name: '', ...object.metadata } }, span);
  for (const service of trace.services) player.playService(service);
  for (const job of trace.jobs) player.playJob(job);

  const term = new AbortController();
  const { ended } = startWorker(
    {
      api,
      clock,
      logger,
      providers: providersOf(supply, cloud),
      skipsStatuses: true,
      planner: localPlanner,
      simulator: localPlanner,
      events: {
        record: ({ kind, name }, { reason, message }) =>
          kind === 'Pod' && reason === 'NoNodePlanned' ? player.explain(name, message) : undefined,
      },
    },
    term.signal,
  );
  for (let report = 1; report <= PROGRESS_REPORTS; report++) {
    await clock.advance(start + Math.ceil(((due - start) * report) / PROGRESS_REPORTS) - clock.now());
    api.writes = [];
    onProgress?.(report / PROGRESS_REPORTS);
  }
  // A pod that came just before a recording ended still gets its node, though the meter has stopped.
  if (trace.end !== undefined) await clock.advance(bootTime + WARM_UP);
  else
    while (player.isBusy || clock.now() < player.lastActive + bootTime + WIND_DOWN)
      await clock.advance(WIND_DOWN);
  term.abort();
  await ended;
  player.finish();

  const kept = [...supply.fleet.pools.values()].reduce(
    (total, { pool }) => total + (wantedNodes(pool) ?? 0),
    0,
  );
  const emptyAt = meter.nodes.last <= kept ? meter.nodes.changedAt : Infinity;
  const restAt = Math.max(due, player.lastActive, Math.min(emptyAt, player.lastActive + WIND_DOWN));
  const metered = { start, end: trace.end === undefined ? restAt : due };
  const floor = skipsFloor ? new Timeline() : floorOver(meter.occupancy, market, metered);
  const recorded = recordedBill(trace, supply.fleet, offset, warn);
  const pods = trace.services.reduce((total, { replicas }) => total + replicas.length, trace.jobs.length);
  return {
    ...meter.result(metered, offset, { floor, recorded: recorded?.rate }),
    pods,
    unpricedNodes: recorded?.unpriced ?? 0,
  };
}
