import { describeAmount, formatAmount, parseAmount, type Quantity } from './quantity.ts';

/** Amounts by resource name. Absent and zero mean the same. */
export type Resources = Readonly<Record<string, number>>;

/** What every kubelet reports by itself. */
export const CORE_RESOURCES = ['cpu', 'memory', 'pods', 'ephemeral-storage'];

export const HUGEPAGES_PREFIX = 'hugepages-';

export function isHugepages(resource: string): boolean {
  return resource.startsWith(HUGEPAGES_PREFIX);
}

/** The bytes in one page of a `hugepages-*` resource. */
export function pageSize(resource: string): number {
  return parseAmount('memory', resource.slice(HUGEPAGES_PREFIX.length));
}

/** A resource that a device plugin or a controller puts on a Node. */
export function isExtended(resource: string): boolean {
  return resource.includes('/') && !resource.includes('kubernetes.io/');
}

/** What EKS makes a pod ask for if it has security groups of its own. */
export const POD_ENI = 'vpc.amazonaws.com/pod-eni';

/** An extended resource that makes a machine special. Nearly every EC2 type has pod interfaces, used or not. */
export function isDevice(resource: string): boolean {
  return isExtended(resource) && resource !== POD_ENI;
}

export function parseResources(list: Readonly<Record<string, Quantity>> = {}): Resources {
  const amounts: Record<string, number> = {};
  for (const name of Object.keys(list)) amounts[name] = parseAmount(name, list[name] ?? 0);
  return amounts;
}

export function formatResources(resources: Resources): Record<string, string> {
  return Object.fromEntries(Object.entries(resources).map(([name, n]) => [name, formatAmount(name, n)]));
}

/** For messages: `2 cpu, 4Gi memory`. */
export function describeResources(resources: Resources): string {
  return Object.entries(resources)
    .filter(([, amount]) => amount !== 0)
    .map(([name, amount]) => describeAmount(name, amount))
    .join(', ');
}

export function pickResources(resources: Resources, wanted: (name: string) => boolean): Resources {
  return Object.fromEntries(Object.entries(resources).filter(([name]) => wanted(name)));
}

/** Adds `times` × `amounts` to `total`, in place. */
export function accumulate(total: Record<string, number>, amounts: Resources, times = 1): void {
  for (const name in amounts) total[name] = (total[name] ?? 0) + (amounts[name] ?? 0) * times;
}

export function sum(parts: Iterable<Resources>): Resources {
  const total = {};
  for (const part of parts) accumulate(total, part);
  return total;
}

/** What is left of `from`, never below zero. */
export function subtract(from: Resources, taken: Resources): Resources {
  const left: Record<string, number> = {};
  for (const name in from) left[name] = Math.max(0, (from[name] ?? 0) - (taken[name] ?? 0));
  return left;
}

export function totalHugepages(resources: Resources): number {
  return Object.values(pickResources(resources, isHugepages)).reduce((total, bytes) => total + bytes, 0);
}

/** The first resource of which `room` has too little, if any. */
export function firstShortage(requests: Resources, room: Resources): string | undefined {
  for (const name in requests) {
    const wanted = requests[name] ?? 0;
    if (wanted > 0 && wanted > (room[name] ?? 0)) return name;
  }
  return undefined;
}

export function fits(requests: Resources, room: Resources): boolean {
  return firstShortage(requests, room) === undefined;
}

/** How many times `requests` fits into `room`. */
export function timesFitting(requests: Resources, room: Resources): number {
  let times = Infinity;
  for (const name in requests) {
    const wanted = requests[name] ?? 0;
    if (wanted > 0) times = Math.min(times, Math.floor((room[name] ?? 0) / wanted));
  }
  return Math.max(0, times);
}
