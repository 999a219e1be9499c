import { findCondition } from '../../api/conditions.ts';
import { groupOf } from '../../capacity/node-group.ts';
import { describeOffering } from '../../capacity/node-shape.ts';
import { formatDuration } from '../../model/duration.ts';
import { someOf } from '../../model/messages.ts';
import { SECOND, sleep } from '../../runtime/clock.ts';
import { podsOfSecondScheduler, taggedMachines, type Installation, type Tagged } from './inventory.ts';
import { whyNotUninstall, type Intent } from './refusal.ts';
import {
  drainRound,
  releaseNodes,
  releasePods,
  releaseRound,
  removePlaceholders,
  removePools,
  pausePools,
  usableNode,
} from './steps.ts';

export interface UninstallOptions extends Intent {
  readonly dryRun: boolean;
  readonly timeout: number;
  readonly say: (line: string) => void;
}

export type UninstallOutcome =
  { readonly kind: 'done' } | { readonly kind: 'refused' | 'unfinished'; readonly message: string };

const ROUND = SECOND;
/** A cloud may hold what a failed launch left for minutes, and each sweep lists all of it. */
const SWEEP_ROUND = 10 * SECOND;

function describeWork(
  installation: Installation,
  tagged: readonly Tagged[],
  mode: UninstallOptions['mode'],
): string[] {
  const { caches, hosts } = installation.cluster;
  const fate = (machine: { readonly providerId: string | undefined }, group: string | undefined): string => {
    const node = usableNode(installation, machine);
    if (group && (node || !hosts.claimOf(machine))) return `leave in group ${group}`;
    if (!node) return 'end, as it has no usable node,';
    if (mode === 'drain') return 'drain and end';
    return node.deleting ? 'untag and keep, though its Node was deleted and will go,' : 'untag and keep';
  };
  return [
    ...caches.balloons
      .values()
      .map(({ metadata }) => `delete Balloon ${metadata.namespace}/${metadata.name}`),
    ...caches.claims
      .values()
      .map((claim) => `${fate(claim, groupOf(claim.shape))} ${claim.name}: ${describeOffering(claim.shape)}`),
    ...tagged.flatMap(({ machine }) =>
      hosts.claimOf(machine)
        ? []
        : `${fate(machine, machine.group)} ${machine.providerId}, which has no claim`,
    ),
    ...caches.pools.values().map(({ metadata }) => `delete NodePool ${metadata.name}`),
  ];
}

function describeRemainder({ cluster }: Installation, tagged: readonly Tagged[]): string {
  const claims = cluster.caches.claims.values();
  const reasons = claims.map(({ name, conditions }) =>
    [name, findCondition(conditions, 'Ready')?.message].filter(Boolean).join(': '),
  );
  return someOf(claims.length > 0 ? reasons : tagged.map(({ machine }) => machine.providerId));
}

/** Leaves no claim, pool, balloon, finalizer, deletion cost or tagged machine. */
export async function uninstall(
  installation: Installation,
  options: UninstallOptions,
): Promise<UninstallOutcome> {
  const { clock, cluster, providers, signal } = installation;
  const { mode, say } = options;
  let tagged = await taggedMachines(installation);
  const message = await whyNotUninstall(installation, tagged, options);
  if (message) return { kind: 'refused', message };
  for (const line of describeWork(installation, tagged, mode))
    say(`${options.dryRun ? 'would' : 'will'} ${line}`);
  if (options.dryRun) return { kind: 'done' };

  const places = [...cluster.caches.nodeClasses.keys()]
    .filter((kind) => cluster.usesProvider(kind))
    .map((kind) => ({ kind, listScope: cluster.listScope(kind) }));
  const deadline = clock.now() + options.timeout;
  let said = '';
  /** Says what is left, and gives up if there is no time to wait for it. */
  function checkRemainder(remainder: string): UninstallOutcome | undefined {
    if (remainder && (signal.aborted || clock.now() >= deadline)) {
      const why = signal.aborted ? 'interrupted' : `not done after ${formatDuration(options.timeout)}`;
      return {
        kind: 'unfinished',
        message: `${why}; left: ${remainder}. The pools stay paused. Run it again to go on.`,
      };
    }
    if (remainder && remainder !== said) say(`left: ${(said = remainder)}`);
    return undefined;
  }

  // One round at least, for a claim that a running `serve` wrote before it saw the pause.
  do {
    // Each time, since a GitOps tool may undo it.
    await pausePools(installation, mode === 'release' ? 'all' : 'launches');
    if (cluster.fresh) await (mode === 'release' ? releaseRound : drainRound)(installation, tagged);
    await sleep(clock, ROUND, signal);
    tagged = await taggedMachines(installation);
    const unfinished = checkRemainder(describeRemainder(installation, tagged));
    if (unfinished) return unfinished;
  } while (cluster.caches.claims.size > 0 || tagged.length > 0);
  await releaseNodes(installation);
  for (let left; (left = await releasePods(installation)).length > 0;) {
    const unfinished = checkRemainder(`the deletion costs of ${someOf(left)}`);
    if (unfinished) return unfinished;
    await sleep(clock, ROUND, signal);
  }

  for (;;) {
    const sweeps = places.map(
      async ({ kind, listScope }) => (await providers(kind)).sweep?.(listScope) ?? [],
    );
    const leftovers = (await Promise.all(sweeps)).flat();
    if (leftovers.length === 0) break;
    const unfinished = checkRemainder(`what failed launches left in the cloud (${someOf(leftovers)})`);
    if (unfinished) return unfinished;
    await sleep(clock, SWEEP_ROUND, signal);
  }
  await removePools(installation);
  await removePlaceholders(installation);
  // Those that replace the evicted ones.
  const stranded = await podsOfSecondScheduler(installation.client, options.schedulerName);
  if (stranded.length > 0)
    say(`pending pods name Updraft's scheduler, so delete them once the chart is gone: ${someOf(stranded)}`);
  return { kind: 'done' };
}
