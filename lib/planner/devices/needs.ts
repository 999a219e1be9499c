// What a pod still needs allocated, with its claims, templates and classes looked up.
import type {
  ClaimSpec,
  DeviceAlternative,
  DeviceClaims,
  DeviceClassRecord,
} from '../../model/device-claims.ts';
import { digest } from '../../model/digest.ts';
import { didYouMean } from '../../model/messages.ts';
import type { PodClaim, PodShape } from '../../model/pod-shape.ts';

/** `status.reservedFor` holds no more. */
const MOST_CONSUMERS = 256;
const MOST_ALTERNATIVES = 64;

export interface Alternative extends Omit<DeviceAlternative, 'capacity'> {
  readonly classSelectors: readonly string[];
  /** The attributes that it must have in common with others. Equal numbers are one constraint. */
  readonly matching: readonly { readonly constraint: number; readonly attribute: string }[];
}

export interface DeviceRequest {
  /** For messages: `its claim gpu`. Requests of one claim have the same. */
  readonly owner: string;
  readonly alternatives: readonly Alternative[];
  /** Set if it stands for a request of this extended resource. */
  readonly resource?: string;
}

export interface Need {
  /** Equal for pods that need the same. */
  readonly key: string;
  readonly namespace: string;
  readonly requests: readonly DeviceRequest[];
  /** Another pod may allocate one of its claims, with no regard for the others. */
  readonly isShared: boolean;
}

export const notModelled = (what: string): string =>
  `${what}, which Updraft does not model. Ask for whole devices, or add a node by other means.`;

/** The claim's spec, nothing if it is allocated already, or the reason why no node would help. */
function specOf(ref: PodClaim, namespace: string, all: DeviceClaims): ClaimSpec | string | undefined {
  if ('template' in ref) {
    const id = `${namespace}/${ref.template}`;
    return all.templates.get(id)?.spec ?? `its ResourceClaimTemplate ${id} does not exist. Create it.`;
  }
  const id = `${namespace}/${ref.claim}`;
  const claim = all.claims.get(id);
  if (!claim) return `its ResourceClaim ${id} does not exist. Create it.`;
  if (claim.deleting) return `its ResourceClaim ${id} is being deleted. Create it again once it has gone.`;
  if ((claim.allocation?.consumers.length ?? 0) >= MOST_CONSUMERS)
    return `its ResourceClaim ${id} is reserved for ${MOST_CONSUMERS} pods, which is all that a claim can have. Use another.`;
  return claim.allocation ? undefined : claim.spec;
}

/** `first` numbers the claim's constraints apart from those of the pod's other claims. */
function requestsOf(
  owner: string,
  { requests, constraints }: ClaimSpec,
  classes: DeviceClaims['classes'],
  first: number,
): DeviceRequest[] | string {
  if (constraints.some(({ matchAttribute }) => !matchAttribute))
    return notModelled(`${owner} has a constraint other than matchAttribute`);
  // The scheduler's allocator confuses such a subrequest with those before it, both in its selectors and in its count.
  if (requests.some(({ alternatives }) => alternatives.slice(1).some(({ count }) => count === 'All')))
    return `${owner} has allocationMode All in a subrequest other than the first, which the scheduler does not allocate reliably. Put it first, or give it a count.`;
  for (const { deviceClass, capacity } of requests.flatMap(({ alternatives }) => alternatives)) {
    if (Object.keys(capacity).length > 0) return notModelled(`${owner} asks for consumable capacity`);
    if (!classes.has(deviceClass))
      return `${owner} names DeviceClass ${deviceClass}, which does not exist.${didYouMean(deviceClass, classes.keys()) || ' Install its driver, or create the class.'}`;
  }
  return requests.map((request) => ({
    owner,
    alternatives: request.alternatives.map(({ capacity: _capacity, ...alternative }) => ({
      ...alternative,
      classSelectors: classes.get(alternative.deviceClass)?.selectors ?? [],
      matching: constraints.flatMap(({ requests: names, matchAttribute: attribute = '' }, index) =>
        names.length === 0 || names.includes(request.name) || names.includes(alternative.name)
          ? { constraint: first + index, attribute }
          : [],
      ),
    })),
  }));
}

function extendedRequest(
  resource: string,
  count: number,
  { name, selectors }: DeviceClassRecord,
): DeviceRequest {
  const alternative = { name: resource, deviceClass: name, classSelectors: selectors, count };
  return {
    owner: `its request for ${resource}`,
    resource,
    alternatives: [{ ...alternative, selectors: [], tolerations: [], adminAccess: false, matching: [] }],
  };
}

/** The pod's need, or the reason why it can be planned on no node. `served` is from `classesByResource`. */
export function needOf(
  { namespace, resourceClaims, requests: amounts }: PodShape,
  all: DeviceClaims,
  served: ReadonlyMap<string, DeviceClassRecord>,
): Need | string {
  const requests: DeviceRequest[] = [];
  const named = new Set<string>();
  let [constraints, alternatives] = [0, 0];
  for (const ref of resourceClaims) {
    if ('claim' in ref && named.has(ref.claim)) continue;
    const spec = specOf(ref, namespace, all);
    if (typeof spec === 'string') return spec;
    if (!spec) continue;
    if ('claim' in ref) named.add(ref.claim);
    for (const request of spec.requests) alternatives += request.alternatives.length;
    if (alternatives > MOST_ALTERNATIVES)
      return `its claims have more than ${MOST_ALTERNATIVES} requests and subrequests, which is all that Updraft plans. Merge some, with a count.`;
    const own = requestsOf(`its claim ${ref.name}`, spec, all.classes, constraints);
    if (typeof own === 'string') return own;
    requests.push(...own);
    constraints += spec.constraints.length;
  }
  for (const [resource, count] of Object.entries(amounts)) {
    const deviceClass = served.get(resource);
    if (deviceClass && count > 0) requests.push(extendedRequest(resource, count, deviceClass));
  }
  const need = { namespace, requests, isShared: named.size > 0 && resourceClaims.length > 1 };
  return { key: digest(need), ...need };
}
