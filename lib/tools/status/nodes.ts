import { findCondition } from '../../api/conditions.ts';
import { isLeaving, type ClaimRecord } from '../../capacity/claim-record.ts';
import { countOfDriver } from '../../capacity/predicted-devices.ts';
import { whyNotReady } from '../../capacity/readiness.ts';
import { sharesOfNode, type NodeShares } from '../../fleet/cost-shares.ts';
import { keptFor } from '../../fleet/expected.ts';
import { hostOf, type Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/host.ts';
import { outdatedNodes } from '../../fleet/outdated.ts';
import { pricesOf } from '../../fleet/prices.ts';
import { IMPLICIT_RESOURCE_PREFIX } from '../../model/device-claims.ts';
import { Label } from '../../model/labels.ts';
import { roundPrice } from '../../model/money.ts';
import { isDevice, isHugepages, type Resources } from '../../model/resources.ts';
import { timestamp } from '../../runtime/clock.ts';

/** Dollars an hour. */
export interface CostSplit {
  readonly used: number;
  readonly balloon: number;
  readonly booting: number;
  readonly idle: number;
}

function splitCost(price: number, { balloon, booting, idle }: NodeShares<unknown>): CostSplit {
  const rest = {
    balloon: roundPrice(price * balloon),
    booting: roundPrice(price * booting),
    idle: roundPrice(price * idle),
  };
  return { used: Math.max(0, roundPrice(price - rest.balloon - rest.booting - rest.idle)), ...rest };
}

export function sumOfSplits(splits: readonly CostSplit[]): CostSplit {
  const total = (part: keyof CostSplit): number =>
    roundPrice(splits.reduce((sum, split) => sum + split[part], 0));
  return { used: total('used'), balloon: total('balloon'), booting: total('booting'), idle: total('idle') };
}

/** A Node, or a claim that has none yet. */
export interface NodeStatus {
  readonly name: string;
  /** Null for a Node that is not Updraft's, as its price is. */
  readonly pool: string | null;
  readonly instanceType: string | null;
  readonly zone: string | null;
  readonly capacityType: string | null;
  readonly state: 'booting' | 'leaving' | 'not-ready' | 'ready';
  readonly waitingFor: string | null;
  /** Why the node is to be replaced, if it is. */
  readonly outdated: { readonly reason: string; readonly message: string } | null;
  readonly hourlyPrice: number | null;
  readonly priceIsGuess: boolean;
  readonly cost: CostSplit;
  readonly pods: number;
  readonly allocatable: Resources;
  readonly requested: Resources;
  readonly devices: readonly {
    readonly name: string;
    readonly promised: number;
    readonly reported: number;
  }[];
}

function leavingNote({ deletedAt, retirement, conditions }: ClaimRecord): string {
  const ready = findCondition(conditions, 'Ready');
  const stage = ready?.status === 'False' && [ready.reason, ready.message].filter(Boolean).join(': ');
  if (deletedAt || !retirement) return stage || 'the worker to drain it';
  const wait = retirement.queued ? 'a disruption budget' : stage || 'room for its pods';
  return `${wait} (${retirement.message})`;
}

function bootingNote(claim: ClaimRecord, host: Host | undefined): string {
  const launching = !claim.providerId && findCondition(claim.conditions, 'Launched')?.message;
  const unready = launching || whyNotReady(claim, host)?.message;
  return unready ? `${unready} (deadline ${timestamp(claim.deadline)})` : 'the worker to mark it initialized';
}

function progress(
  claim: ClaimRecord | undefined,
  host: Host | undefined,
): Pick<NodeStatus, 'state' | 'waitingFor'> {
  if (claim && isLeaving(claim)) return { state: 'leaving', waitingFor: leavingNote(claim) };
  if (claim && claim.initializedAt === undefined)
    return { state: 'booting', waitingFor: bootingNote(claim, host) };
  if (host?.node.deleting) return { state: 'leaving', waitingFor: null };
  return { state: host?.node.ready ? 'ready' : 'not-ready', waitingFor: null };
}

/** Lists extended resources and hugepages, and where the cluster uses DRA, each driver's devices under its name. */
function deviceCounts(
  claim: ClaimRecord | undefined,
  host: Host | undefined,
  usesDra: boolean,
): NodeStatus['devices'] {
  const promises = claim?.shape.allocatable ?? { ...host?.view.allocatable, ...host?.view.unreported };
  const { published = [], served = {} } = host?.devices ?? {};
  const groups = usesDra ? claim?.shape.deviceGroups : undefined;
  const drivers = [...new Set([...(groups ?? []), ...published].map(({ driver }) => driver))].map((name) => {
    const reported = published.filter(({ driver }) => driver === name).length;
    return { name, promised: countOfDriver(groups, name) || reported, reported };
  });
  const resources = Object.entries(promises)
    .filter(([name, promised]) => promised > 0 && (isDevice(name) || isHugepages(name)))
    .filter(([name]) => !name.startsWith(IMPLICIT_RESOURCE_PREFIX))
    .map(([name, promised]) => ({
      name,
      promised,
      reported: host?.node.allocatable[name] || (served[name] ?? 0),
    }));
  return [...resources, ...drivers];
}

function nodeStatus(claim: ClaimRecord | undefined, host: Host | undefined, fleet: Fleet): NodeStatus {
  const prices = pricesOf(fleet);
  const name = host?.node.name ?? claim?.name ?? '';
  const labels = { ...claim?.shape.labels, ...host?.node.labels };
  const price = prices.charges.get(claim?.name ?? `node/${name}`)?.price;
  const { state, waitingFor } = progress(claim, host);
  const keeper = claim && keptFor(fleet, claim);
  const allocatable = host?.view.allocatable ?? claim?.shape.allocatable ?? {};
  const pods = host?.pods ?? [];
  const requested = host?.used ?? {};
  return {
    name,
    pool: claim?.pool ?? (price === undefined ? null : (labels[Label.nodePool] ?? null)),
    instanceType: labels[Label.instanceType] ?? null,
    zone: labels[Label.zone] ?? null,
    capacityType: labels[Label.capacityType] ?? null,
    state,
    waitingFor:
      waitingFor ?? (keeper ? `the pods of ${keeper.kind} ${keeper.namespace}/${keeper.name}` : null),
    outdated: (claim && outdatedNodes(fleet).get(claim.uid)) ?? null,
    hourlyPrice: price ?? null,
    priceIsGuess: claim?.shape.priceUnknown ?? false,
    cost: splitCost(
      price ?? 0,
      sharesOfNode(fleet.dra, { claim, host }, () => 'any'),
    ),
    pods: pods.length,
    allocatable,
    requested,
    devices: deviceCounts(claim, host, Boolean(fleet.dra?.classes.size)),
  };
}

function urgency({ state, devices, pool, outdated }: NodeStatus): number {
  if (state !== 'ready') return 0;
  if (outdated || devices.some(({ promised, reported }) => reported < promised)) return 1;
  return pool === null ? 3 : 2;
}

/** Those that need a look come first, so that a list can be cut short. */
export function nodeStatuses(fleet: Fleet): NodeStatus[] {
  const { compare } = new Intl.Collator('en', { numeric: true });
  return [
    ...fleet.claims.map((claim) => nodeStatus(claim, hostOf(fleet, claim), fleet)),
    ...[...fleet.hosts.values()].flatMap((host) => (host.claim ? [] : [nodeStatus(undefined, host, fleet)])),
  ].sort((a, b) => urgency(a) - urgency(b) || compare(a.name, b.name));
}
