import type { ResourceSku } from '@azure/arm-compute';
import { LRUCache } from 'lru-cache';
import { compareText } from '../../model/digest.ts';
import { HOUR, type Clock } from '../../runtime/clock.ts';
import type { AzureConnection } from './clients.ts';
import { isRegion, NO_ZONE, zoneLabel } from './names.ts';
import { allItems } from './faults.ts';

const MEBIBYTE = 2 ** 20;
/** The list runs to megabytes, and restrictions change over days. */
const LIFETIME = HOUR;
const MOST_REGIONS = 50;

/** A VM size, as one subscription sees it in one region. */
export interface Size {
  readonly name: string;
  /** The quota that it draws on. */
  readonly quotaFamily: string;
  /** What the quota counts. A constrained size has fewer `cpus`. */
  readonly cores: number;
  readonly cpus: number;
  readonly memory: number;
  readonly gpus: number;
  readonly arch: string;
  readonly generations: readonly string[];
  readonly diskControllers: readonly string[];
  readonly dataDisks: number | undefined;
  /** Bytes for an ephemeral OS disk, by placement. */
  readonly localDisks: Readonly<Record<string, number>>;
  readonly spot: boolean;
  readonly premiumDisks: boolean;
  readonly acceleratedNetworking: boolean;
  readonly trustedLaunch: boolean;
  readonly confidential: boolean;
  /** As labels. Empty if the subscription may not use it here. */
  readonly zones: readonly string[];
  /** Whether a VM may be created outside any zone. A restriction on zones leaves that open. */
  readonly zoneless: boolean;
  /** Azure lists a size for months after it has stopped creating it. */
  readonly retired: boolean;
}

export type Sizes = ReadonlyMap<string, Size>;

function usablePlaces(
  { locationInfo = [], restrictions = [] }: ResourceSku,
  location: string,
): Pick<Size, 'zones' | 'zoneless'> {
  const here = restrictions.filter(({ values, restrictionInfo }) =>
    (restrictionInfo?.locations ?? values ?? [location]).some((each) => isRegion(each, location)),
  );
  if (here.some(({ type }) => type === 'Location')) return { zones: [], zoneless: false };
  const listed = locationInfo.find((info) => isRegion(info.location, location))?.zones ?? [];
  if (listed.length === 0) return { zones: [NO_ZONE], zoneless: true };
  const barred = here.flatMap(({ restrictionInfo }) => restrictionInfo?.zones ?? []);
  const zones = listed
    .filter((zone) => !barred.includes(zone))
    .map((zone) => zoneLabel(location, zone))
    .sort(compareText);
  return { zones, zoneless: true };
}

/** Azure writes the month first, as in 09/03/2024. */
function isPast(date: string | undefined, now: number): boolean {
  const [, month, day, year] = /^(\d+)\/(\d+)\/(\d{4})/.exec(date ?? '') ?? [];
  return Date.UTC(Number(year), Number(month) - 1, Number(day) + 1) <= now;
}

/** Undefined for a SKU that is no VM size of this region. */
export function sizeOf(sku: ResourceSku, location: string, now: number): Size | undefined {
  const { name, resourceType, family = '', capabilities = [], locations = [location] } = sku;
  const values = new Map(capabilities.map((each) => [each.name, each.value]));
  const amount = (key: string): number => Number(values.get(key)) || 0;
  const has = (key: string): boolean => values.get(key)?.toLowerCase() === 'true';
  const listed = (key: string, usual: string): string[] => (values.get(key) ?? usual).split(/, ?/);
  const [cores, memory] = [amount('vCPUs'), Math.floor(amount('MemoryGB') * 1024) * MEBIBYTE];
  if (resourceType !== 'virtualMachines' || !name || cores <= 0 || memory <= 0) return undefined;
  if (!locations.some((each) => isRegion(each, location))) return undefined;
  const localDisks = {
    CacheDisk: amount('CachedDiskBytes'),
    ResourceDisk: amount('MaxResourceVolumeMB') * MEBIBYTE,
    NvmeDisk: amount('NvmeDiskSizeInMiB') * MEBIBYTE,
  };
  const placements = listed('SupportedEphemeralOSDiskPlacements', Object.keys(localDisks).join());
  const allowed = Object.entries(localDisks).filter(([placement]) => placements.includes(placement));
  return {
    name,
    quotaFamily: family,
    cores,
    cpus: amount('vCPUsAvailable') || cores,
    memory,
    gpus: Math.ceil(amount('GPUs')),
    arch: values.get('CpuArchitectureType')?.toLowerCase() === 'arm64' ? 'arm64' : 'amd64',
    generations: listed('HyperVGenerations', 'V1'),
    diskControllers: listed('DiskControllerTypes', 'SCSI'),
    dataDisks: values.has('MaxDataDiskCount') ? amount('MaxDataDiskCount') : undefined,
    localDisks: has('EphemeralOSDiskSupported') ? Object.fromEntries(allowed) : {},
    spot: has('LowPriorityCapable'),
    premiumDisks: has('PremiumIO'),
    acceleratedNetworking: has('AcceleratedNetworkingEnabled'),
    trustedLaunch: !has('TrustedLaunchDisabled'),
    confidential: ['SNP', 'TDX'].includes(values.get('ConfidentialComputingType') ?? ''),
    retired: isPast(values.get('RetirementDateUtc'), now),
    ...usablePlaces(sku, location),
  };
}

export type SizeReader = (subscription: string, location: string) => Promise<Sizes>;

/** All classes of a region share one read, and while Azure fails its last answer stands. */
export function cachedSizes(connection: AzureConnection, clock: Clock): SizeReader {
  const read: SizeReader = async (subscription, location) => {
    const { compute } = await connection.patient(subscription);
    const skus = await allItems(compute.resourceSkus.list({ filter: `location eq '${location}'` }));
    const sizes = skus.flatMap((sku) => sizeOf(sku, location, clock.now()) ?? []);
    return new Map(sizes.sort((a, b) => compareText(a.name, b.name)).map((size) => [size.name, size]));
  };
  const cache = new LRUCache<string, Sizes, Parameters<SizeReader>>({
    max: MOST_REGIONS,
    ttl: LIFETIME,
    ttlResolution: 0,
    perf: clock,
    allowStaleOnFetchRejection: true,
    fetchMethod: (_key, _stale, { context }) => read(...context),
  });
  return async (...context) => (await cache.fetch(context.join(' '), { context })) ?? read(...context);
}
