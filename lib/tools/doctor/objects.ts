import { findCondition } from '../../api/conditions.ts';
import type { Kind } from '../../api/kind.ts';
import { NODE_CLASS_KINDS } from '../../api/node-class.ts';
import { NodeOverlays } from '../../api/node-overlay.ts';
import { NodePools, type Backoff } from '../../api/node-pool.ts';
import { compileOverlays, type Overlay } from '../../capacity/overlay.ts';
import { checkAgainst, type Checked } from '../../fleet/checked.ts';
import { Nodes } from '../../kube/builtin-types.ts';
import { Label } from '../../model/labels.ts';
import { counted, someOf } from '../../model/messages.ts';
import { nodeRecord, type NodeRecord } from '../../model/node-record.ts';
import { isHugepages } from '../../model/resources.ts';
import { matches } from '../../model/selector.ts';
import {
  failing,
  orElse,
  unknown,
  warn,
  type Diagnosis,
  type Examined,
  type ExaminedInstallation,
} from './finding.ts';

type Witness = Pick<NodeRecord, 'name' | 'labels' | 'ready' | 'capacity'>;

function fixFor(resource: string, advertise: boolean, path: string | undefined): string {
  if (advertise) return 'The leader writes it to each matching Node: see that there is one.';
  if (path)
    return `Check that the chart has devicePlugin.enabled and ${path} in devicePlugin.paths, then read the plugin's log on that node.`;
  if (isHugepages(resource))
    return 'Pages are reserved at boot, so only nodes launched after the overlay have them.';
  return 'Check its spelling, and that its device plugin runs on these nodes and tolerates their taints. For a plain counter, list it in spec.advertise.';
}

/**
 * The promised resources that no node reports. It takes a node that should have one to raise an alarm: one
 * that is up, or one that failed for lack of it. `failures` say what each of those lacked.
 */
export function unreported(
  overlays: readonly Overlay[],
  nodes: readonly Witness[],
  failures: readonly Pick<Backoff, 'resource' | 'message'>[],
): Diagnosis[] {
  return overlays.flatMap(({ name, selector, capacity, hostDevices }) =>
    [...capacity].flatMap(([resource, { amount, advertise }]) => {
      if (amount.plus + amount.percent === 0 || nodes.some((node) => node.capacity[resource])) return [];
      const promise = `NodeOverlay/${name} promises ${resource}`;
      const fix = fixFor(resource, advertise, hostDevices.get(resource));
      const lacking = nodes
        .filter(({ ready, labels }) => ready && matches(selector, labels))
        .filter(({ labels }) => advertise || labels[Label.managed] === 'true')
        .map((node) => node.name);
      if (lacking.length > 0) return [warn(`${promise}, which is missing on ${someOf(lacking)}.`, fix)];
      const failure = failures.find((each) => each.resource === resource)?.message;
      if (failure) return [warn(`${promise}, and a launch failed for lack of it: ${failure}.`, fix)];
      return [unknown(`${promise}, and no node that should have it is up.`, 'Run this again when one is.')];
    }),
  );
}

function readiness(
  { shadow }: Examined,
  { kind }: Kind,
  { metadata, conditions, problem }: Checked<unknown>,
): Diagnosis[] {
  const id = `${kind}/${metadata.name}`;
  const fix = `Correct what is named: kubectl edit ${kind.toLowerCase()}.updraft.dev ${metadata.name}`;
  if (problem) return [failing(`${id} is invalid: ${problem}`, fix)];
  // Nothing writes conditions then.
  if (shadow) return [];
  const ready = findCondition(conditions, 'Ready');
  if (!ready) return [warn(`${id} has no Ready condition.`, 'The leader writes it: see that there is one.')];
  if (ready.status === 'True') return [];
  const isMeant = ready.reason === 'Paused' || ready.reason === 'Conflict';
  return [(isMeant ? warn : failing)(`${id} is not Ready (${ready.reason}): ${ready.message}`, fix)];
}

async function read<T>({ client }: ExaminedInstallation, kind: Kind<T>): Promise<Checked<T>[]> {
  return (await client.list(kind)).map(checkAgainst(kind));
}

/** By their conditions, since the leader has the cloud credentials that count. */
export async function checkPools(installation: Examined): Promise<Diagnosis[]> {
  const problems: Diagnosis[] = [];
  for (const kind of NODE_CLASS_KINDS)
    problems.push(...(await read(installation, kind)).flatMap((each) => readiness(installation, kind, each)));
  const pools = await read(installation, NodePools);
  problems.push(...pools.flatMap((pool) => readiness(installation, NodePools, pool)));
  if (pools.length === 0) problems.push(warn('There is no NodePool, so nothing is launched.', 'Apply one.'));
  const state = installation.shadow ? 'Valid' : 'Ready';
  return orElse(problems, `${state}: ${counted(pools.length, 'pool')} and every node class.`);
}

export async function checkOverlays(installation: Examined): Promise<Diagnosis[]> {
  const overlays = await read(installation, NodeOverlays);
  const nodes: NodeRecord[] = [];
  for await (const { items } of installation.client.pages(Nodes)) nodes.push(...items.map(nodeRecord));
  const failures = (await read(installation, NodePools)).flatMap(
    ({ valid }) => valid?.status?.backoffs ?? [],
  );
  const problems = [
    ...overlays.flatMap((overlay) => readiness(installation, NodeOverlays, overlay)),
    ...unreported(compileOverlays(overlays.flatMap(({ valid }) => valid ?? [])), nodes, failures),
  ];
  return orElse(problems, 'Some node reports each resource that an overlay promises.');
}
