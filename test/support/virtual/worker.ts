import { plan } from '../../../lib/planner/plan.ts';
import { localPlanner } from '../../../lib/planner/planner.ts';
import { installedApi, startWorker } from '../../../lib/replay/virtual/worker.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { FakeClock } from '../fake-clock.ts';
import { Cloud } from './cloud.ts';

/** A clock, an API server and a cloud, with ways to ask what Updraft did to them. */
export function createStandIns() {
  const clock = new FakeClock();
  const api = installedApi(clock);
  const notes = [];
  const namesOf = (kind) => api.all(kind).map(({ metadata }) => metadata.name);
  return {
    clock,
    api,
    notes,
    cloud: new Cloud(),
    planner: plan,
    simulator: { ...localPlanner },
    /** The worker's own view, once it has started. */
    cluster: undefined,
    metrics: undefined,
    /** Set this before a start to keep a history. */
    historySize: undefined,
    claims: () => namesOf('NodeClaim'),
    nodes: () => namesOf('Node'),
    taintsOf: (name) => (api.find('Node', name).spec.taints ?? []).map(({ key }) => key),
    condition: (claim, type) =>
      api.find('NodeClaim', claim).status.conditions.find((each) => each.type === type),
    told: (kind, reason) =>
      notes.filter((note) => note.kind === kind && note.reason === reason).map(({ message }) => message),
  };
}

/** Runs the real worker on stand-ins, as a process that knows nothing yet, until `signal` aborts. */
export function serve(world, signal) {
  const { api, clock, cloud, notes, simulator } = world;
  const planner = { ...localPlanner, plan: async (snapshot) => world.planner(snapshot) };
  const events = { record: ({ kind }, note) => notes.push({ kind, ...note }) };
  const logger = createLogger('silent');
  const providers = async () => cloud;
  const { cluster, metrics, ended } = startWorker(
    { api, clock, providers, logger, events, planner, simulator, historySize: world.historySize },
    signal,
  );
  Object.assign(world, { cluster, metrics });
  return ended;
}
