// Whether EC2's quotas of vCPUs let the pools grow to their limits.
import { GetServiceQuotaCommand } from '@aws-sdk/client-service-quotas';
import type { NodePool } from '../../../api/node-pool.ts';
import { builtinCatalog } from '../../../capacity/builtin-catalog.ts';
import { catalogTypes } from '../../../capacity/instance-type.ts';
import { requirementsOf } from '../../../capacity/pool-shapes.ts';
import { Label } from '../../../model/labels.ts';
import { someOf } from '../../../model/messages.ts';
import { parseAmount } from '../../../model/quantity.ts';
import { matches } from '../../../model/selector.ts';
import { quotaOf } from '../../../providers/ec2/refusals.ts';
import { failing, ok, warn, type Diagnosis } from '../finding.ts';
import { allowsCapacityType, orUnknown, type ExaminedAccount } from './examined-account.ts';

/** Service Quotas' codes for each group of families. HPC and high-memory types are not sold as spot. */
const CODES: Readonly<Record<string, { readonly 'on-demand': string; readonly spot?: string }>> = {
  standard: { 'on-demand': 'L-1216C47A', spot: 'L-34B43A08' },
  dl: { 'on-demand': 'L-6E869C2A', spot: 'L-85EED4F7' },
  f: { 'on-demand': 'L-74FC7D96', spot: 'L-88CF9481' },
  g: { 'on-demand': 'L-DB2E81BA', spot: 'L-3819A6DF' },
  hpc: { 'on-demand': 'L-F7808C92' },
  inf: { 'on-demand': 'L-1945791B', spot: 'L-B5D1601B' },
  p: { 'on-demand': 'L-417A185B', spot: 'L-7212CCBC' },
  trn: { 'on-demand': 'L-2C3B7624', spot: 'L-6B0D517C' },
  u: { 'on-demand': 'L-43DA4232' },
  x: { 'on-demand': 'L-7295265B', spot: 'L-E3A00192' },
};

/** The types or families that a pool lists, or else those of the built-in catalog that its requirements allow. */
function typesOf(pool: NodePool): readonly string[] {
  const requirements = requirementsOf(pool);
  const listed = requirements.find(
    ({ key, operator }) => operator === 'In' && (key === Label.instanceType || key === Label.family),
  );
  if (listed) return listed.values;
  const types = catalogTypes(builtinCatalog());
  const ofTypes = requirements.filter(({ key }) => types.some(({ labels }) => key in labels));
  return types.filter(({ labels }) => matches(ofTypes, labels)).map(({ name }) => name);
}

/** A pool that allows ordinary types grows mostly by those, so a large quota of GPUs is no comfort to it. */
function codesOf(pool: NodePool): string[] {
  const groups = new Set(typesOf(pool).map(quotaOf));
  const markets = (['on-demand', 'spot'] as const).filter((type) => allowsCapacityType(pool, type));
  return (groups.has('standard') ? ['standard'] : [...groups].sort()).flatMap((group) =>
    markets.flatMap((market) => CODES[group]?.[market] ?? []),
  );
}

async function diagnose(
  { aws }: ExaminedAccount,
  codes: readonly string[],
  pools: readonly NodePool[],
): Promise<Diagnosis[]> {
  const [parts, values] = [[] as string[], [] as number[]];
  for (const QuotaCode of codes) {
    const { Quota } = await aws.quotas.send(new GetServiceQuotaCommand({ ServiceCode: 'ec2', QuotaCode }));
    values.push(Quota?.Value ?? 0);
    parts.push(`${Quota?.Value} of "${Quota?.QuotaName}", ${QuotaCode}`);
  }
  const allowed = values.reduce((sum, value) => sum + value, 0);
  const limits = pools.flatMap(
    ({
      spec: {
        limits: { cpu },
      },
    }) => (cpu === undefined ? [] : parseAmount('cpu', cpu) / 1000),
  );
  const wanted = limits.reduce((sum, limit) => sum + limit, 0);
  const subject = someOf(pools.map(({ metadata }) => `NodePool/${metadata.name}`));
  const quota = `EC2 allows the whole account ${allowed} vCPUs (${parts.join(' + ')})`;
  const fix = `Ask for more: aws service-quotas request-service-quota-increase --region ${aws.region} --service-code ec2 --quota-code ${codes[0]} --desired-value ${wanted > 0 ? wanted : 'N'}`;
  if (allowed === 0) {
    // Capacity Blocks count against none of these quotas.
    const mayReserve = pools.every(
      (pool) =>
        allowsCapacityType(pool, 'reserved') &&
        requirementsOf(pool).some(({ values: named }) => named.includes('reserved')),
    );
    return [
      (mayReserve ? warn : failing)(`${quota}, so ${subject} can buy no on-demand or spot machine.`, fix),
    ];
  }
  if (wanted > allowed) return [warn(`${subject} may grow to ${wanted} CPUs, but ${quota}.`, fix)];
  const growth =
    limits.length < pools.length ? 'may grow with no limit on CPUs' : `may grow to ${wanted} CPUs`;
  return [ok(`${subject} ${growth}, and ${quota}.`)];
}

/** Pools that draw on the same quotas are judged together. */
export async function checkQuota(account: ExaminedAccount): Promise<Diagnosis[]> {
  const sharing = new Map<string, NodePool[]>();
  for (const pool of account.pools) {
    const key = codesOf(pool).join();
    if (key) sharing.set(key, [...(sharing.get(key) ?? []), pool]);
  }
  const diagnoses: Diagnosis[] = [];
  // In turn, since Service Quotas takes only a few calls a second.
  for (const [key, pools] of sharing)
    diagnoses.push(...(await orUnknown(`the quota ${key}`, diagnose(account, key.split(','), pools))));
  return diagnoses;
}
