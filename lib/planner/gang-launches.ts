// Decides which new nodes must come up together.
import { getOrInsert, groupBy } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import type { Domain } from './gang-domains.ts';
import type { NamedShape, PlannedNode } from './types.ts';

/**
 * Marks the nodes of the `core` pods with their launch. Gangs that share a node are one launch, named after one of them,
 * since a rollback of either would leave the other short.
 */
export function withLaunches(
  nodes: readonly PlannedNode[],
  core: readonly NamedShape[],
  domain: Domain,
): PlannedNode[] {
  const gangOf = new Map(core.map(({ id, shape }) => [id, shape.gang?.id]));
  const gangsOn = ({ pods }: PlannedNode): string[] => pods.flatMap(({ id }) => gangOf.get(id) ?? []);
  const launches = new Map<string, { readonly id: string; readonly gangs: string[] }>();
  for (const node of nodes) {
    const met = new Set(gangsOn(node).map((id) => getOrInsert(launches, id, () => ({ id, gangs: [id] }))));
    const [largest, ...others] = [...met].sort((a, b) => b.gangs.length - a.gangs.length);
    if (!largest) continue;
    for (const gang of others.flatMap(({ gangs }) => gangs)) {
      largest.gangs.push(gang);
      launches.set(gang, largest);
    }
  }
  const launchOf = (node: PlannedNode): string => launches.get(gangsOn(node)[0] ?? '')?.id ?? '';
  const sizes = new Map(groupBy(nodes, launchOf).map((own) => [launchOf(own[0]), own.length]));
  const place = domain.key !== Label.zone && { domain: domain.name };
  return nodes.map((node) => {
    const id = launchOf(node);
    return id ? { ...node, gang: { id, nodes: sizes.get(id) ?? 0, ...place } } : node;
  });
}
