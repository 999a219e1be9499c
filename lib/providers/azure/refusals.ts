import { HOUR, MINUTE } from '../../runtime/clock.ts';
import type { Misconfigured, OfferingScope, OneOffering, Unavailable } from '../provider.ts';
import { describeFault, isDenied, type Fault } from './faults.ts';
import { describeDenial, isPolicyDenial } from './policy.ts';
import type { Sizes } from './sizes.ts';

export type Offered = OneOffering;

/** Each try is a create and a delete, so an on-demand size rests as long as a claim has to come up. */
const SOLD_OUT_PAUSE = { spot: 5 * MINUTE, other: 15 * MINUTE };
/** Quota comes back as soon as any VM of the subscription ends. */
const QUOTA_PAUSE = 5 * MINUTE;
/** A limit of 0 changes only when Azure grants a request. */
const NO_QUOTA_PAUSE = 30 * MINUTE;
const SUBNET_PAUSE = 2 * MINUTE;
const UNEXPLAINED_PAUSE = MINUTE;

const SOLD_OUT = /\b((Zonal)?AllocationFailed|Overconstrained(Zonal)?AllocationRequest)\b/;
const QUOTA = /Cores quota|LowPriorityCores|\bQuotaExceeded\b/i;

/** The first that matches a refusal names the field to mend. */
const FIELDS = [
  [/ResourceGroupNotFound|ResourceGroupBeingDeleted/, 'spec.resourceGroup'],
  [/SubscriptionNotFound|MissingSubscriptionRegistration|DisabledSubscription/, 'spec.subscriptionID'],
  [/customData/, 'spec.userData'],
  [/OSProvisioning|Image\w*NotFound|imageReference|Marketplace|PlanInformation/i, 'spec.image'],
  [/networkSecurityGroups/i, 'spec.networkSecurityGroupID'],
  [/subnet/i, 'spec.subnetID'],
  [/snapshot/i, 'spec.dataDisks'],
  [/userAssignedIdentit|FailedIdentityOperation/i, 'spec.identities'],
  [/publicKeys|keyData/i, 'spec.sshPublicKey'],
  [/adminUsername/i, 'spec.adminUsername'],
] as const;

/** The sizes that a spent quota rules out: those that draw on it and need more cores than it has left. */
function overQuota({ words }: Fault, { instanceType, capacityType }: Offered, sizes: Sizes): OfferingScope[] {
  const asked = sizes.get(instanceType);
  const figure = (name: string): number =>
    Number(new RegExp(`Current ${name}: (\\d+)`, 'i').exec(words)?.[1]);
  const stated = figure('Limit') - figure('Usage');
  const left = Number.isNaN(stated) ? (asked?.cores ?? Infinity) - 1 : stated;
  // Spot has one quota for all families, apart from that of on-demand VMs.
  const isRegional = capacityType === 'spot' || /Regional Cores/i.test(words);
  return [...sizes.values()]
    .filter(({ name, cores }) => name !== instanceType && cores > left)
    .filter(({ quotaFamily }) => isRegional || quotaFamily === asked?.quotaFamily)
    .map(({ name }) => ({ instanceType: name, capacityType }));
}

/** A family shares its hosts, so where one size found no room a larger one finds none. Only a `Zonal` code spares other zones. */
function soldOutWith(
  { words }: Fault,
  { instanceType, zone, capacityType }: Offered,
  sizes: Sizes,
): OfferingScope[] {
  const asked = sizes.get(instanceType);
  const larger = [...sizes.values()]
    .filter(
      ({ quotaFamily, cores }) =>
        asked?.quotaFamily && quotaFamily === asked.quotaFamily && cores > asked.cores,
    )
    .map(({ name }) => name);
  return /Zonal/.test(SOLD_OUT.exec(words)?.[0] ?? '')
    ? larger.map((name) => ({ instanceType: name, zone, capacityType }))
    : [instanceType, ...larger].map((name) => ({ instanceType: name, capacityType }));
}

/** What to make of a create that Azure has certainly not carried out. */
export function azureRefusalOf(fault: Fault, offered: Offered, sizes: Sizes): Unavailable | Misconfigured {
  const { instanceType, zone, capacityType } = offered;
  const { words } = fault;
  const said = describeFault(fault);
  const offering = `${capacityType} ${instanceType} in zone ${zone}`;
  const unavailable = (scope: OfferingScope, retryAfter: number, what: string): Unavailable => ({
    kind: 'unavailable',
    scope,
    retryAfter,
    message: `${what} (${said})`,
  });
  const itself = { instanceType, zone, capacityType };

  if (isPolicyDenial(fault)) return { kind: 'misconfigured', field: 'spec', message: describeDenial(fault) };
  if (SOLD_OUT.test(words)) {
    const pause = SOLD_OUT_PAUSE[capacityType === 'spot' ? 'spot' : 'other'];
    return {
      ...unavailable(itself, pause, `${offering} is sold out`),
      also: soldOutWith(fault, offered, sizes),
    };
  }
  if (/\bSkuNotAvailable\b/.test(words)) {
    // For spot it means no capacity just now. Otherwise it is a restriction on the subscription, which lasts.
    const pause = capacityType === 'spot' ? SOLD_OUT_PAUSE.spot : HOUR;
    return unavailable(itself, pause, `${offering} is sold out, or closed to this subscription`);
  }
  if (QUOTA.test(words)) {
    const what = `the quota has no room for ${capacityType} ${instanceType}: ask Azure to raise it`;
    const also = overQuota(fault, offered, sizes);
    const pause = /Current Limit: 0\b/i.test(words) ? NO_QUOTA_PAUSE : QUOTA_PAUSE;
    return { ...unavailable({ instanceType, capacityType }, pause, what), also };
  }
  if (/\bSubnetIsFull\b/.test(words)) return unavailable({}, SUBNET_PAUSE, 'the subnet has no free address');

  const field = FIELDS.find(([pattern]) => pattern.test(words))?.[1];
  if (field || isDenied(fault)) return { kind: 'misconfigured', field: field ?? 'spec', message: said };
  return unavailable(itself, UNEXPLAINED_PAUSE, `Azure could not create ${offering}`);
}

/** The call was refused for good. Otherwise it may have taken effect, or may when it is repeated. */
export function isDefinite({ status = 0, words }: Fault): boolean {
  const named = [SOLD_OUT, QUOTA, /\b(SkuNotAvailable|SubnetIsFull)\b/].some((each) => each.test(words));
  return named || (status >= 400 && status < 500 && status !== 408);
}

/** Another call for the same resource got there first, or what it refers to is not ready. */
export function isBusy({ status, words }: Fault): boolean {
  return (
    status === 412 ||
    /AnotherOperationInProgress|OperationPreempted|RetryableError|ReferencedResourceNotProvisioned|PropertyChangeNotAllowed/.test(
      words,
    )
  );
}
