// What pods ask of Dynamic Resource Allocation: DeviceClasses, ResourceClaims and their templates.
import type {
  V1DeviceClass,
  V1DeviceSelector,
  V1ExactDeviceRequest,
  ResourceV1ResourceClaim,
  V1ResourceClaimSpec,
  V1ResourceClaimTemplate,
} from '@kubernetes/client-node';
import { deviceId, type Device } from './devices.ts';
import { compareText } from './digest.ts';
import { ANY_NODE, nodeTerms, type NodeTerms } from './node-terms.ts';
import type { PodShape } from './pod-shape.ts';
import type { Toleration } from './taints.ts';
import type { Wire } from './wire.ts';

export interface DeviceClassRecord {
  readonly name: string;
  /** CEL expressions, all of which a device must pass. */
  readonly selectors: readonly string[];
  readonly extendedResourceName: string | undefined;
  readonly createdAt: number;
}

/** A request's `exactly`, or one entry of its `firstAvailable`. */
export interface DeviceAlternative {
  /** As a constraint names it: `request`, or `request/subrequest`. */
  readonly name: string;
  readonly deviceClass: string;
  readonly selectors: readonly string[];
  readonly count: number | 'All';
  readonly tolerations: readonly Toleration[];
  /** It may have devices that are in use, and leaves them free for others. */
  readonly adminAccess: boolean;
  /** The least of each capacity that a device must have. */
  readonly capacity: Readonly<Record<string, string>>;
}

export interface ClaimSpec {
  /** The scheduler takes the first alternative of each request that it can allocate. */
  readonly requests: readonly {
    readonly name: string;
    readonly alternatives: readonly DeviceAlternative[];
  }[];
  /** A constraint that names no request is on all of them. */
  readonly constraints: readonly {
    readonly requests: readonly string[];
    readonly matchAttribute: string | undefined;
    readonly distinctAttribute: string | undefined;
  }[];
}

export interface ClaimTemplateRecord {
  /** `namespace/name` */
  readonly id: string;
  readonly spec: ClaimSpec;
}

export interface ResourceClaimRecord extends ClaimTemplateRecord {
  readonly deleting: boolean;
  /** If it was made from a template, the pod's `namespace/name` and the pod's own name for the claim. */
  readonly generatedFor: { readonly pod: string; readonly name: string } | undefined;
  readonly allocation:
    | {
        /** The `deviceId` of each device that it keeps from other claims. */
        readonly devices: readonly string[];
        /** Where its pods may run. */
        readonly nodeTerms: NodeTerms;
        /** The uids of the pods that it is reserved for. */
        readonly consumers: readonly string[];
        /** One of its consumers is no pod, so it keeps its devices when its pods have gone. */
        readonly outlivesPods: boolean;
      }
    | undefined;
}

/** The objects of Dynamic Resource Allocation that a plan reads. Claims and templates are by `id`. */
export interface DeviceClaims {
  readonly classes: ReadonlyMap<string, DeviceClassRecord>;
  readonly claims: ReadonlyMap<string, ResourceClaimRecord>;
  readonly templates: ReadonlyMap<string, ClaimTemplateRecord>;
  /** The devices of slices that name no node. They only serve to explain a refusal. */
  readonly networked?: readonly Device[];
}

export const NO_DEVICE_CLAIMS: DeviceClaims = { classes: new Map(), claims: new Map(), templates: new Map() };

/** With a class's name after it, this is a resource that any pod may ask for. */
export const IMPLICIT_RESOURCE_PREFIX = 'deviceclass.resource.kubernetes.io/';

const expressionsOf = (selectors: readonly V1DeviceSelector[] = []): string[] =>
  selectors.flatMap(({ cel }) => cel?.expression ?? []);

export function deviceClassRecord({ metadata, spec }: Wire<V1DeviceClass>): DeviceClassRecord {
  return {
    name: metadata?.name ?? '',
    selectors: expressionsOf(spec.selectors),
    extendedResourceName: spec.extendedResourceName || undefined,
    createdAt: Date.parse(metadata?.creationTimestamp ?? '') || 0,
  };
}

function alternativeOf(name: string, request: Wire<V1ExactDeviceRequest>): DeviceAlternative {
  return {
    name,
    deviceClass: request.deviceClassName,
    selectors: expressionsOf(request.selectors),
    count: request.allocationMode === 'All' ? 'All' : request.count || 1,
    tolerations: request.tolerations ?? [],
    adminAccess: request.adminAccess ?? false,
    capacity: request.capacity?.requests ?? {},
  };
}

function claimSpec({ devices }: Wire<V1ResourceClaimSpec>): ClaimSpec {
  return {
    requests: (devices?.requests ?? []).map(({ name, exactly, firstAvailable = [] }) => ({
      name,
      alternatives: exactly
        ? [alternativeOf(name, exactly)]
        : firstAvailable.map((each) => alternativeOf(`${name}/${each.name}`, each)),
    })),
    constraints: (devices?.constraints ?? []).map(({ requests = [], matchAttribute, distinctAttribute }) => ({
      requests,
      matchAttribute,
      distinctAttribute,
    })),
  };
}

export function claimTemplateRecord({ metadata, spec }: Wire<V1ResourceClaimTemplate>): ClaimTemplateRecord {
  return { id: `${metadata?.namespace ?? 'default'}/${metadata?.name}`, spec: claimSpec(spec.spec) };
}

export function resourceClaimRecord({
  metadata,
  spec,
  status,
}: Wire<ResourceV1ResourceClaim>): ResourceClaimRecord {
  const namespace = metadata?.namespace ?? 'default';
  const owner = metadata?.ownerReferences?.find(({ controller, kind }) => controller && kind === 'Pod');
  const name = metadata?.annotations?.['resource.kubernetes.io/pod-claim-name'];
  const allocation = status?.allocation;
  return {
    id: `${namespace}/${metadata?.name}`,
    spec: claimSpec(spec),
    deleting: Boolean(metadata?.deletionTimestamp),
    generatedFor: owner && name ? { pod: `${namespace}/${owner.name}`, name } : undefined,
    allocation: allocation && {
      devices: (allocation.devices?.results ?? []).flatMap(({ driver, pool, device, adminAccess }) =>
        adminAccess ? [] : deviceId(driver, pool, device),
      ),
      nodeTerms: allocation.nodeSelector ? nodeTerms(allocation.nodeSelector) : ANY_NODE,
      consumers: (status.reservedFor ?? []).map(({ uid }) => uid),
      outlivesPods: (status.reservedFor ?? []).some(({ resource }) => resource && resource !== 'pods'),
    },
  };
}

/** The class that serves each resource name. Of several with one `extendedResourceName`, the newest does. */
export function classesByResource(classes: DeviceClaims['classes']): Map<string, DeviceClassRecord> {
  const served = new Map<string, DeviceClassRecord>();
  const winnerLast = [...classes.values()].sort(
    (a, b) => a.createdAt - b.createdAt || compareText(b.name, a.name),
  );
  for (const each of winnerLast) {
    served.set(IMPLICIT_RESOURCE_PREFIX + each.name, each);
    if (each.extendedResourceName) served.set(each.extendedResourceName, each);
  }
  return served;
}

/** Whether the pod has a claim, or asks for a resource that a class serves. `served` is from `classesByResource`. */
export function usesDevices(
  { resourceClaims, requests }: Pick<PodShape, 'resourceClaims' | 'requests'>,
  served: ReadonlyMap<string, DeviceClassRecord>,
): boolean {
  if (resourceClaims.length > 0) return true;
  if (served.size > 0) for (const name in requests) if (requests[name] && served.has(name)) return true;
  return false;
}
