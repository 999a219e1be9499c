import { counted, someOf } from '../model/messages.ts';
import { formatAmount } from '../model/quantity.ts';
import { cachedImageRows } from './cached-images.ts';
import {
  otherResources,
  usedShare,
  type PlanReport,
  type PresentNode,
  type ReportedNode,
} from './plan-report.ts';
import { printable } from './printable.ts';
import {
  againstBound,
  headline,
  isOnlyRepack,
  launchTexts,
  overlayRows,
  presentPriceText,
  priceText,
  repackDetails,
  repackHeadline,
  unplacedByReason,
} from './wording.ts';

const BAR_WIDTH = 10;

export function columns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function bar(fraction: number): string {
  const filled = Math.min(BAR_WIDTH, Math.round(fraction * BAR_WIDTH));
  const percent = `${Math.round(fraction * 100)}%`.padStart(4);
  return `${'█'.repeat(filled)}${'░'.repeat(BAR_WIDTH - filled)} ${percent}`;
}

function otherUsage(node: ReportedNode): string {
  return otherResources(node)
    .map((name) => {
      const [used, room] = [node.used, node.allocatable].map((each) => formatAmount(name, each[name] ?? 0));
      return `${name} ${used}/${room}`;
    })
    .join(', ');
}

const OFFERING = ['TYPE', 'ZONE', 'CAPACITY', 'PRICE'];
const USAGE = ['PODS', 'CPU', 'MEMORY', 'OTHER'];

function usage(node: ReportedNode): string[] {
  return [
    String(node.pods.length),
    bar(usedShare(node, 'cpu')),
    bar(usedShare(node, 'memory')),
    otherUsage(node),
  ];
}

function newNodes({ nodes }: Pick<PlanReport, 'nodes'>, heading = 'NEW NODE'): string[] {
  if (nodes.length === 0) return [];
  const rows = nodes.map((node) => {
    const { instanceType, zone, capacityType } = node.shape;
    return [node.name, instanceType, zone, capacityType, priceText(node), ...usage(node)];
  });
  return columns([[heading, ...OFFERING, ...USAGE], ...rows]);
}

function existingNodes({ existing }: PlanReport): string[] {
  if (existing.length === 0) return [];
  return columns([['EXISTING NODE', ...USAGE], ...existing.map((node) => [node.name, ...usage(node)])]);
}

function offering(node: PresentNode): string[] {
  return [node.name, node.instanceType || '-', node.zone || '-', node.capacityType, presentPriceText(node)];
}

function removedNodes({ repack }: PlanReport): string[] {
  if (!repack?.removed.length) return [];
  const rows = repack.removed.map((node) => [...offering(node), ...usage(node)]);
  return columns([['REMOVED NODE', ...OFFERING, ...USAGE], ...rows]);
}

function replacements({ repack }: PlanReport): string[] {
  return newNodes({ nodes: repack?.added ?? [] }, 'REPLACEMENT');
}

function keptNodes({ repack }: PlanReport): string[] {
  if (!repack?.kept.length) return [];
  const rows = repack.kept.map((node) => [...offering(node), String(node.pods.length), node.reason]);
  return columns([['KEPT NODE', ...OFFERING, 'PODS', 'WHY IT STAYS'], ...rows]);
}

function overlays(report: PlanReport): string[] {
  const rows = overlayRows(report).map(({ overlay, change, nodes }) => [overlay, change, someOf(nodes)]);
  return rows.length > 0 ? columns([['OVERLAY', 'EFFECT', 'ON'], ...rows]) : [];
}

function cachedImages(report: PlanReport): string[] {
  const rows = cachedImageRows(report).map(({ image, nodes }) => [image, someOf(nodes)]);
  return rows.length > 0 ? columns([['CACHED IMAGE', 'ON'], ...rows]) : [];
}

function unplaced(report: PlanReport): string[] {
  return unplacedByReason(report).flatMap(({ lines, pods }) => [
    `Cannot place ${counted(pods.length, 'pod')}: ${someOf(pods)}`,
    ...lines.map((line) => `  ${line}`),
  ]);
}

function launches(report: PlanReport): string[] {
  return launchTexts(report).flatMap(({ name, json }) => [`Launch of ${name}:`, ...json.split('\n')]);
}

function repackSummary({ repack }: PlanReport): string[] {
  return repack ? [repackHeadline(repack), ...repackDetails(repack)] : [];
}

function summary(report: PlanReport): string[] {
  if (isOnlyRepack(report)) return [];
  return report.nodes.length > 0 ? [headline(report), againstBound(report)] : [headline(report)];
}

function warnings(report: PlanReport): string[] {
  return report.warnings.map((warning) => `Warning: ${warning}`);
}

export function planTable(report: PlanReport): string {
  const sections = [
    newNodes,
    existingNodes,
    removedNodes,
    replacements,
    keptNodes,
    overlays,
    cachedImages,
    launches,
    unplaced,
    warnings,
    summary,
    repackSummary,
  ]
    .map((section) => section(report).map(printable).join('\n'))
    .filter(Boolean);
  return `${sections.join('\n\n')}\n`;
}
