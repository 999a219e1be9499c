// `status --by`: the bill, split by namespace or by a label.
import { sharesOfNode } from '../../fleet/cost-shares.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/host.ts';
import { billedMachines } from '../../fleet/prices.ts';
import { compareText } from '../../model/digest.ts';
import type { Labels } from '../../model/labels.ts';
import { counted } from '../../model/messages.ts';
import { apportion } from '../../model/money.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { increment } from '../../planner/topology/resident-counts.ts';
import { columns } from '../../report/plan-table.ts';
import { printable } from '../../report/printable.ts';
import { timestamp } from '../../runtime/clock.ts';

export interface OwnerCost {
  /** The namespace, or the label's value. It is null for the pods that have no such label. */
  readonly name: string | null;
  readonly pods: number;
  readonly hourlyCost: number;
}

/** The owners' costs, `balloon`, `booting` and `idle` add up to `hourlyCost`, to the last decimal. */
export interface CostByOwner {
  readonly time: string;
  readonly stale: boolean;
  readonly by: string;
  readonly hourlyCost: number;
  readonly priceIsGuess: boolean;
  /** The dearest comes first. */
  readonly owners: readonly OwnerCost[];
  readonly balloon: number;
  readonly booting: number;
  readonly idle: number;
}

/** JSON counts in billionths of a dollar, as every price does, and the text in hundredths of a cent. */
const [EXACT, SHOWN] = [1e9, 1e4];

/** A pod's own label wins over its namespace's, and that over its node's. */
function ownerOf(
  { lookups }: Fleet,
  by: string,
  { shape }: PodRecord,
  host: Host | undefined,
): string | null {
  if (by === 'namespace') return shape.namespace;
  const valueIn = (labels: Labels | undefined): string | undefined =>
    labels && Object.hasOwn(labels, by) ? labels[by] : undefined;
  return (
    valueIn(shape.labels) ??
    valueIn(lookups.namespaces.get(shape.namespace)?.labels) ??
    valueIn(host?.node.labels) ??
    null
  );
}

export function costByOwner(fleet: Fleet, by: string, stale = false): CostByOwner {
  const costs = new Map<string | null, number>();
  const counts = new Map<string | null, number>();
  const rest = { balloon: 0, booting: 0, idle: 0 };
  const machines = billedMachines(fleet);
  let total = 0;
  for (const machine of machines) {
    const { price, host } = machine;
    const owner = (pod: PodRecord): string | null => ownerOf(fleet, by, pod, host);
    const shares = sharesOfNode(fleet.dra, machine, owner);
    for (const [name, share] of shares.owners) increment(costs, name, price * share);
    for (const pod of shares.booting ? [] : (host?.pods ?? []))
      if (!pod.balloonUid) increment(counts, owner(pod));
    for (const part of ['balloon', 'booting', 'idle'] as const) rest[part] += price * shares[part];
    total += price;
  }
  const units = Math.round(total * EXACT);
  const parts = apportion(units, [rest.balloon, rest.booting, rest.idle, ...costs.values()]);
  const [balloon = 0, booting = 0, idle = 0, ...owned] = parts.map((part) => part / EXACT);
  const owners = [...costs.keys()]
    .map((name, index) => ({ name, pods: counts.get(name) ?? 0, hourlyCost: owned[index] ?? 0 }))
    .sort((a, b) => b.hourlyCost - a.hourlyCost || compareText(a.name ?? '', b.name ?? ''));
  const priceIsGuess = machines.some(({ claim }) => claim?.shape.priceUnknown);
  return {
    time: timestamp(fleet.now),
    stale,
    by,
    hourlyCost: units / EXACT,
    priceIsGuess,
    owners,
    balloon,
    booting,
    idle,
  };
}

/** Owners beyond `limit` share one row. The rounded costs and shares add up to their totals. */
export function costByOwnerText(split: CostByOwner, limit: number): string {
  const { time, stale, by, hourlyCost, owners } = split;
  const others = owners.slice(limit);
  const totalOf = (field: 'pods' | 'hourlyCost'): number =>
    others.reduce((sum, each) => sum + each[field], 0);
  // Neither a namespace nor a label's value can hold a bracket, so no owner can be taken for one of these rows.
  const rows = [
    ...owners
      .slice(0, limit)
      .map((each) => ({ ...each, name: each.name === '' ? '(empty)' : (each.name ?? '(no label)') })),
    ...(others.length > 0
      ? [
          {
            name: `(${counted(others.length, 'other')})`,
            pods: totalOf('pods'),
            hourlyCost: totalOf('hourlyCost'),
          },
        ]
      : []),
    ...(['balloon', 'booting', 'idle'] as const).map((part) => ({
      name: `(${part})`,
      pods: '-',
      hourlyCost: split[part],
    })),
  ];
  const weights = rows.map((row) => row.hourlyCost);
  const [units, permille] = [Math.round(hourlyCost * SHOWN), hourlyCost > 0 ? 1000 : 0];
  const [costs, shares] = [apportion(units, weights), apportion(permille, weights)];
  const figures = (cost = 0, share = 0): string[] => [
    `$${(cost / SHOWN).toFixed(4)}/h`,
    `${(share / 10).toFixed(1)}%`,
  ];
  const lines = [
    printable(`${time}  The pools' cost by ${by}${split.priceIsGuess ? ', which includes a guess' : ''}.`),
    ...(stale ? ['A watch is broken, so this may be out of date. Trying again.'] : []),
    '',
    ...columns([
      [by === 'namespace' ? 'NAMESPACE' : by, 'PODS', 'COST', 'SHARE'],
      ...rows.map(({ name, pods }, index) => [name, String(pods), ...figures(costs[index], shares[index])]),
      ['(total)', String(owners.reduce((sum, { pods }) => sum + pods, 0)), ...figures(units, permille)],
    ]),
  ];
  return `${lines.join('\n')}\n`;
}
