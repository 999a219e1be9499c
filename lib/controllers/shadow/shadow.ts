import { planFor } from '../../fleet/demand.ts';
import { hostOf } from '../../fleet/fleet.ts';
import { launchablePools } from '../../fleet/pools.ts';
import { assignmentOf } from '../../fleet/state-nodes.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { needsNode } from '../../model/pod-record.ts';
import type { Planner } from '../../planner/planner.ts';
import { NO_PLAN } from '../../planner/types.ts';
import { SECOND } from '../../runtime/clock.ts';
import { Batch } from '../batch.ts';
import type { Requeue } from '../controller.ts';
import { stateNodeOf, type Comparison, type Observer } from './comparison.ts';
import { keepReplicas } from './replicas.ts';

/** What shadow mode runs with. It has no client, provider or event recorder, so it cannot write. */
type Shadow = Observer & { readonly planner: Planner };

const KEY = 'pods';
const REST = SECOND / 4;

async function planOnce(
  { cluster, scope, planner }: Shadow,
  comparison: Comparison,
  batch: Batch,
): Promise<void> {
  const held = batch.held();
  const pending = comparison.demand().filter(({ id }) => !held.has(id));
  if (pending.length === 0) return comparison.record(NO_PLAN, []);

  // A Node that another autoscaler bought would not exist had Updraft been in charge.
  const real = cluster.snapshot(scope);
  const claims = real.claims.filter((claim) => !comparison.wasBought(hostOf(real, claim)?.node.name ?? ''));
  const hosts = new Map([...real.hosts].filter(([name]) => !comparison.wasBought(name)));
  const fleet = { ...real, hosts, claims, pending };
  const { nodes, unassigned } = assignmentOf(fleet);
  const supply = {
    nodes: [...nodes, ...comparison.wouldBe.map(stateNodeOf)],
    pools: launchablePools(fleet, [...claims, ...comparison.wouldBe.map(({ claim }) => claim)]),
  };
  comparison.record(await planFor(fleet, unassigned, planner, supply), unassigned);
}

/** Plans as the provisioner does, into `comparison` in place of the cluster, until `signal` aborts. */
export async function runShadow(shadow: Shadow, comparison: Comparison, signal: AbortSignal): Promise<void> {
  const { cluster, clock, logger, scope } = shadow;
  await cluster.whenSynced(signal);
  const batch = new Batch(cluster.owners);
  async function reconcile(): Promise<Requeue> {
    if (!cluster.fresh || !cluster.pools.settled) return undefined;
    comparison.observe();
    await keepReplicas(shadow, shadow.planner, comparison);
    if (batch.release(clock.now()) || batch.isEmpty) await planOnce(shadow, comparison, batch);
    return batch.isEmpty ? undefined : { after: batch.dueAt(clock.now()) - clock.now() };
  }
  const queue = new WorkQueue({ name: 'shadow', clock, logger, concurrency: 1, reconcile });
  const soon = (): void => queue.addAfter(KEY, REST);
  const subscriptions = [
    cluster.changed.add(soon),
    ...cluster.caches.all.map(({ refreshed }) => refreshed.add(soon)),
    cluster.caches.pods.onChange((now, before) => {
      if (now && needsNode(now, scope) && !(before && needsNode(before, scope))) batch.add(now, clock.now());
    }),
  ];
  queue.add(KEY);
  await queue.run(signal);
  for (const cancel of subscriptions) cancel();
}
