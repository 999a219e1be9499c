// Whether Azure's quotas of vCPUs let a class's pools grow to their limits.
import type { NodePool } from '../../../api/node-pool.ts';
import { requirementsOf } from '../../../capacity/pool-shapes.ts';
import { Label, type CapacityType } from '../../../model/labels.ts';
import { someOf } from '../../../model/messages.ts';
import { parseAmount } from '../../../model/quantity.ts';
import { matches } from '../../../model/selector.ts';
import { liveSizes, type SizeCandidate } from '../../../providers/azure/candidates.ts';
import { allItems } from '../../../providers/azure/faults.ts';
import { cachedSizes } from '../../../providers/azure/sizes.ts';
import { failing, ok, warn, type Diagnosis } from '../finding.ts';
import type { ExaminedClass } from './examined-class.ts';

/** The quota families of the sizes that the pool allows. Requirements that no size speaks to are left aside. */
function familiesOf(pool: NodePool, candidates: readonly SizeCandidate[]): string[] {
  const sizes = candidates
    .filter(({ type }) => type.offerings.length > 0)
    .map(({ type, size }) => ({ labels: { ...type.labels, [Label.instanceType]: type.name }, size }));
  const ofSizes = requirementsOf(pool).filter(({ key }) => sizes.some(({ labels }) => key in labels));
  return [
    ...new Set(
      sizes.flatMap(({ labels, size }) => (size && matches(ofSizes, labels) ? size.quotaFamily : [])),
    ),
  ];
}

function diagnose(
  pool: NodePool,
  families: readonly string[],
  limitOf: (quota: string) => number,
  location: string,
): Diagnosis {
  const subject = `NodePool/${pool.metadata.name}`;
  if (families.length === 0)
    return failing(
      `${subject} allows no size that the subscription may use in ${location}.`,
      "Widen the pool's requirements.",
    );
  const markets = requirementsOf(pool).filter(({ key }) => key === Label.capacityType);
  const allows = (type: CapacityType): boolean => matches(markets, { [Label.capacityType]: type });
  const [ofFamilies, ofRegion, ofSpot] = [
    families.reduce((sum, each) => sum + limitOf(each), 0),
    limitOf('cores'),
    limitOf('lowPriorityCores'),
  ];
  // A regular VM counts against its family and the region, and a spot VM against the spot quota alone.
  const allowed = (allows('on-demand') ? Math.min(ofFamilies, ofRegion) : 0) + (allows('spot') ? ofSpot : 0);
  const parts = [
    allows('on-demand') && `${ofFamilies} of ${someOf(families)}, within ${ofRegion} for the region`,
    allows('spot') && `${ofSpot} of spot`,
  ].filter(Boolean);
  const quota = `the subscription may run ${allowed} vCPUs of its sizes in ${location} (${parts.join(', and ')})`;
  const fix = `Ask for more under Quotas in the Azure portal, or allow other sizes. az vm list-usage --location ${location} lists the quotas.`;
  if (allowed === 0) return failing(`${subject} can buy no VM, since ${quota}.`, fix);
  const { cpu } = pool.spec.limits;
  if (cpu === undefined) return ok(`${subject} has no limit on CPUs, and ${quota}.`);
  const wanted = parseAmount('cpu', cpu) / 1000;
  const growth = `${subject} may grow to ${wanted} CPUs`;
  return wanted > allowed ? warn(`${growth}, but ${quota}.`, fix) : ok(`${growth}, and ${quota}.`);
}

export async function checkCoreQuota({
  connection,
  clock,
  spec,
  pools,
}: ExaminedClass): Promise<Diagnosis[]> {
  if (pools.length === 0) return [];
  const { subscriptionID, location } = spec;
  const { compute } = await connection.patient(subscriptionID);
  const usages = await allItems(compute.usage.list(location));
  const limits = new Map(usages.map(({ name, limit }) => [name.value?.toLowerCase(), limit]));
  const candidates = liveSizes(
    await cachedSizes(connection, clock)(subscriptionID, location),
    () => undefined,
  );
  const limitOf = (quota: string): number => limits.get(quota.toLowerCase()) ?? 0;
  return pools.map((pool) => diagnose(pool, familiesOf(pool, candidates), limitOf, location));
}
