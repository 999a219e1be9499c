import { describeOffering, type NodeShape } from '../../capacity/node-shape.ts';
import { describeResources, formatResources, pickResources } from '../../model/resources.ts';
import type { PoolFinding } from '../../planner/explain-pools.ts';
import { foldedPoolsLine } from '../../planner/pool-order.ts';
import { printable, printableJson } from '../../report/printable.ts';
import type { Explanation } from './verdicts.ts';

function poolLines({ pool, blocker, nearest }: PoolFinding): string[] {
  if (!nearest) return [`pool ${pool}: ${blocker}`];
  const offering = describeOffering(nearest.shape);
  if (!blocker)
    return [`pool ${pool}: has a type that fits. The cheapest for this pod alone is ${offering}.`];
  const verdict = nearest.lacks.length > 0 ? `lacks ${nearest.lacks.join(' and ')}` : 'is large enough';
  return [`pool ${pool}: ${blocker}`, `  Nearest fit: ${offering}, which ${verdict}.`];
}

function eventLines({ event, outcome, message }: Explanation): string[] {
  // No event is written when a pod binds, so one that says it waits is out of date.
  if (!event || (outcome === 'bound' && event.reason !== 'Launched')) return [];
  const heading = `Updraft's latest event, ${event.reason} at ${event.time}`;
  return event.message === message ? [`${heading}, says the same.`] : [`${heading}:`, `  ${event.message}`];
}

export function explanationText(explanation: Explanation, { allPools = false } = {}): string {
  const { pod, outcome, message, cachedImages = [], pools = [], warnings = [] } = explanation;
  const requests = describeResources(pickResources(explanation.requests, (name) => name !== 'pods'));
  // The pools' own lines would only repeat it.
  const reason = explanation.isByPool ? '' : `: ${message}`;
  const hidden = allPools ? [] : pools.filter(({ folded }) => folded);
  const sections = [
    [
      `${pod} requests ${requests || 'no resources'}.`,
      outcome === 'unplaced' ? `No node can be planned for it${reason || '.'}` : message,
      ...(cachedImages.length > 0 ? [`That node boots with ${cachedImages.join(', ')} on disk.`] : []),
    ],
    [
      ...pools.filter((each) => !hidden.includes(each)).flatMap(poolLines),
      ...foldedPoolsLine(hidden.map((each) => each.pool)).map((line) => `${line} --all-pools says why.`),
    ],
    eventLines(explanation),
    warnings.map((warning) => `Warning: ${warning}`),
  ];
  return `${sections
    .map((lines) => lines.map(printable).join('\n'))
    .filter(Boolean)
    .join('\n\n')}\n`;
}

function offeringJson({ pool, instanceType, zone, capacityType, price }: NodeShape): object {
  return { pool, instanceType, zone, capacityType, hourlyPrice: price };
}

/** Scripts rely on these keys, so one that does not apply is null. */
export function explanationJson(explanation: Explanation): string {
  const { pod, outcome, message, node, launch, event, pools = [], warnings = [] } = explanation;
  return printableJson({
    pod,
    outcome,
    message,
    requests: formatResources(explanation.requests),
    node: node ?? null,
    launch: launch ? offeringJson(launch) : null,
    cachedImages: explanation.cachedImages ?? [],
    pools: pools.map(({ pool, blocker, nearest, folded }) => ({
      pool,
      folded,
      blocker: blocker ?? null,
      nearestFit: nearest ? { ...offeringJson(nearest.shape), lacks: nearest.lacks } : null,
    })),
    event: event ?? null,
    warnings,
  });
}
