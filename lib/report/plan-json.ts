import { imagesAmong } from '../model/pod-images.ts';
import { formatResources } from '../model/resources.ts';
import type { NamedShape } from '../planner/types.ts';
import type { PlanReport, RepackReport } from './plan-report.ts';
import { printableJson } from './printable.ts';
import { withTwins } from '../model/twin-labels.ts';

const ids = (pods: readonly NamedShape[]): string[] => pods.map(({ id }) => id);

function newNode({ name, shape, hourlyPrice, pods, launch }: PlanReport['nodes'][number]): object {
  return {
    name,
    pool: shape.pool,
    instanceType: shape.instanceType,
    zone: shape.zone,
    capacityType: shape.capacityType,
    hourlyPrice,
    diskPrice: shape.diskPrice,
    priceUnknown: shape.priceUnknown,
    labels: withTwins(shape.labels),
    allocatable: formatResources(shape.allocatable),
    pods: ids(pods),
    cachedImages: shape.cachedImages && imagesAmong(shape.cachedImages, pods),
    launch,
  };
}

function repackJson(repack: RepackReport): object {
  const { presentHourlyCost, hourlyCost, removed, kept, added, moves, unpriced } = repack;
  return {
    presentHourlyCost,
    hourlyCost,
    removed: removed.map(({ name }) => name),
    evictions: moves.length,
    kept: kept.map(({ name, reason }) => ({ node: name, reason })),
    added: added.map(newNode),
    moves,
    unpriced,
  };
}

/** Scripts rely on these keys. */
export function planJson(report: PlanReport): string {
  const json = {
    nodes: report.nodes.map(newNode),
    existing: report.existing.map(({ name, pods }) => ({ name, pods: ids(pods) })),
    unplaced: report.unplaced.map(({ pod, reason }) => ({ pod: pod.id, reason })),
    hourlyCost: report.hourlyCost,
    lowerBound: report.lowerBound,
    planMs: Math.round(report.planMs * 10) / 10,
    warnings: report.warnings,
    repack: report.repack && repackJson(report.repack),
  };
  return printableJson(json);
}
