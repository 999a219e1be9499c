import type { Usage } from '@azure/arm-compute';
import { LRUCache } from 'lru-cache';
import type { CapacityType } from '../../model/labels.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Environment } from '../environment.ts';
import type { SizeCandidate } from './candidates.ts';
import type { AzureConnection } from './clients.ts';
import { allItems, describeFault, faultOf } from './faults.ts';
import type { Size } from './sizes.ts';

/** All the classes of a region that are resolved in one round share a read. */
const LIFETIME = 30 * SECOND;
const MOST_REGIONS = 50;

/** By `keyOf` the quota's name. A quota that is not there limits nothing. */
export type Quotas = ReadonlyMap<string, Usage>;

/** The list of sizes and the list of usages differ in case and spaces. */
const keyOf = (name = ''): string => name.toLowerCase().replaceAll(' ', '');

/** Spot has one quota for all families. An on-demand VM draws on its family's and on the region's. */
function shortage(
  { name, cores, quotaFamily }: Size,
  capacityType: CapacityType,
  quotas: Quotas,
): string | undefined {
  for (const quota of capacityType === 'spot' ? ['lowPriorityCores'] : [quotaFamily, 'cores']) {
    const { limit = Infinity, currentValue = 0 } = quotas.get(keyOf(quota)) ?? {};
    if (currentValue + cores <= limit) continue;
    // The usage is left out, so that the class does not change with every VM that comes or goes.
    const why = cores > limit ? `allows ${limit}` : `has too few of its ${limit} left`;
    return `${capacityType} ${name} needs ${cores} vCPUs, and the subscription's quota "${quota}" ${why}: ask Azure to raise it`;
  }
  return undefined;
}

/** Withholds the offerings that have no quota. They stay listed, so that running nodes keep their price. */
export function withinQuotas(candidates: readonly SizeCandidate[], quotas: Quotas): SizeCandidate[] {
  return candidates.map(({ type, size }) => {
    const offerings = type.offerings.map((offering) => {
      const withheld = size && shortage(size, offering.capacityType, quotas);
      return withheld ? { ...offering, withheld } : offering;
    });
    return { size, type: { ...type, offerings } };
  });
}

export type QuotaReader = (subscription: string, location: string) => Promise<Quotas>;

/** A read that fails gives no quotas and a warning. A spent one is then learned from the create that it refuses. */
export function cachedQuotas(
  connection: AzureConnection,
  environment: Pick<Environment, 'clock' | 'warn'>,
): QuotaReader {
  const cache = new LRUCache<string, Promise<Quotas>>({
    max: MOST_REGIONS,
    ttl: LIFETIME,
    ttlResolution: 0,
    perf: environment.clock,
  });
  const read: QuotaReader = async (subscription, location) => {
    try {
      const { compute } = await connection.prompt(subscription);
      const usages = await allItems(compute.usage.list(location));
      return new Map(usages.map((usage) => [keyOf(usage.name?.value), usage]));
    } catch (error) {
      environment.warn(
        `could not read the vCPU quotas of ${location}, which takes Microsoft.Compute/locations/usages/read, so sizes with no quota are tried too (${describeFault(faultOf(error))})`,
      );
      return new Map();
    }
  };
  return (subscription, location) => {
    const key = `${subscription} ${location}`;
    const known = cache.get(key);
    if (known) return known;
    const reading = read(subscription, location);
    cache.set(key, reading);
    return reading;
  };
}
