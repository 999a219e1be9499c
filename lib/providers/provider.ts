import type { NodeClass } from '../api/node-class.ts';
import type { InstanceType, ResolvedClass } from '../capacity/instance-type.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import type { Revision } from '../capacity/revision.ts';
import type { CapacityType, Labels } from '../model/labels.ts';
import type { Notice } from './notice.ts';

/** Every machine carries these from the moment it is created. They are a stored format. */
export const Tag = {
  cluster: 'updraft.dev/cluster',
  nodePool: 'updraft.dev/nodepool',
  nodeClass: 'updraft.dev/nodeclass',
  nodeClaim: 'updraft.dev/nodeclaim',
  claimUid: 'updraft.dev/nodeclaim-uid',
} as const;

/** Only the user can mend this. `field` is a path in the node class. */
export interface Misconfigured {
  readonly kind: 'misconfigured';
  readonly field: string;
  readonly message: string;
}

export type Resolution = ({ readonly kind: 'resolved' } & ResolvedClass) | Misconfigured;

/** What a provider decided for one attempt. A claim stores it, so it is a stored format and holds no secret. */
export type LaunchParameters = Readonly<Record<string, string>>;

export interface LaunchRequest<Class extends NodeClass = NodeClass> {
  /** Names repeat over the years; the uid does not. */
  readonly claim: { readonly name: string; readonly uid: string };
  /** The same for every repeat of one attempt, and at most 64 ASCII characters. */
  readonly token: string;
  readonly pool: string;
  readonly nodeClass: Class;
  /** As `resolve` gave it. */
  readonly instanceType: InstanceType;
  /** The planner has checked the fit, with overlays. A provider must not check it again. */
  readonly shape: PromisedNode;
  /** How many planned pods, those of DaemonSets included, need an address of their own. */
  readonly pods?: number;
}

/** The offerings that a refusal speaks for. A field that is left out matches all. */
export interface OfferingScope {
  readonly instanceType?: string;
  readonly zone?: string;
  readonly capacityType?: CapacityType;
  /** The id of one reservation. */
  readonly reservation?: string;
  /** The name of one node group. The refusal then speaks for no other, though it has the same type. */
  readonly group?: string | undefined;
}

export type OneOffering = Required<Omit<OfferingScope, 'reservation' | 'group'>>;

/** Nothing was launched, so another offering may be tried. */
export interface Unavailable {
  readonly kind: 'unavailable';
  readonly scope: OfferingScope;
  /** Other offerings that the same cause rules out, such as the larger types under a spent quota. */
  readonly also?: readonly OfferingScope[];
  readonly retryAfter: number;
  readonly message: string;
}

/** The launch can go ahead, but its pods may find no address, where these zones have enough. */
export interface Crowding {
  readonly roomierZones: readonly string[];
  readonly message: string;
}

export type Preparation =
  /** `revision` is for a provider that read afresh, and may have seen more than `resolve` did. */
  | {
      readonly kind: 'prepared';
      readonly parameters: LaunchParameters;
      readonly revision?: Revision;
      readonly crowding?: Crowding | undefined;
    }
  | Unavailable
  | Misconfigured;

export type LaunchOutcome =
  | { readonly kind: 'launched'; readonly providerId: string }
  /**
   * It is under way, or the cloud asks for patience: repeat the call after this long. `queued` means that it only waits
   * behind other launches, which does not count toward its time to come up.
   */
  | { readonly kind: 'pending'; readonly after: number; readonly message: string; readonly queued?: boolean }
  /** Nothing was launched, but other parameters may do, such as another subnet: prepare a new attempt. */
  | { readonly kind: 'reprepare'; readonly message: string }
  | Unavailable
  | Misconfigured
  /** The call may have taken effect: repeat it with the same token. A thrown error means the same. */
  | { readonly kind: 'unknown'; readonly message: string };

/** A machine of this cluster that is running, starting or stopped. */
export interface Machine {
  readonly providerId: string;
  readonly instanceType: string;
  readonly zone: string;
  readonly capacityType: CapacityType;
  readonly pool: string;
  readonly nodeClass: string;
  readonly claim: { readonly name: string; readonly uid: string };
  readonly launchedAt: number;
  /** The labels of the reservation that a reserved machine is in. */
  readonly reservation?: Labels;
  /** It runs nothing, but its disks are still paid for. It is ended, and never adopted. */
  readonly stopped?: boolean;
  /** The node group that it is in. Others may have made it, so it is never collected. */
  readonly group?: string;
  /** What `terminate` needs beside the provider id, if anything. */
  readonly parameters?: LaunchParameters;
}

/** A claim whose launch was never settled has no provider id, and an adopted one has a new uid. */
export type MachineRef = ({ readonly providerId: string } | { readonly claimUid: string }) & {
  /** Of its last attempt, if the claim is known and got that far. */
  readonly parameters?: LaunchParameters;
};

/**
 * `shutting-down` means that the cloud has begun to end the machine, and may take minutes over it. `held` says why
 * nothing has begun, so its node must stay closed and drained.
 */
export type Termination = 'gone' | 'terminating' | 'shutting-down' | { readonly held: string };

/** A machine of a node group, whoever made it. */
export interface GroupMember {
  readonly providerId: string;
  readonly group: string;
  readonly parameters: LaunchParameters;
}

/**
 * The layer of a provider whose types have a `group`. There, `launch` raises a count and takes one of the machines that
 * follow, and `terminate` removes exactly its machine and lowers the count, but never below the group's minimum.
 */
export interface NodeGroups<Class extends NodeClass = NodeClass> {
  /**
   * Finishes changes of a count that were cut short, and takes back the launches that no claim waits for. Returns the
   * machines of the class's groups that no launch needs, with or without tags.
   */
  members(nodeClass: Class, isLaunching: (claimUid: string) => boolean): Promise<GroupMember[]>;
  /** Tags a member, after which `list` and `terminate` know it. False if it is no longer to be had. */
  take(
    member: GroupMember,
    owner: Pick<Machine, 'pool' | 'nodeClass' | 'claim'> & OneOffering,
  ): Promise<boolean>;
  /** Undoes `take` or a launch's tags, and leaves the count as it is. */
  leave(member: Omit<GroupMember, 'group'>): Promise<void>;
}

/** Where to look, for a provider whose machines are not all in one place. */
export interface ListScope<Class extends NodeClass = NodeClass> {
  readonly nodeClasses: readonly Class[];
  /** Of every claim, since a machine may outlive its class. */
  readonly parameters: readonly LaunchParameters[];
}

/**
 * A cloud. It knows nothing of pods, pools' rules or overlays, and never sees or touches a machine
 * that lacks this cluster's tag. test/support/provider-contract.ts spells out the rest.
 */
export interface Provider<Class extends NodeClass = NodeClass> {
  /** How often `resolve` is repeated. The default is a minute. */
  readonly refreshInterval?: number;
  /** Its cloud has load balancers, which need a moment to drop a node before the machine ends. */
  readonly hasLoadBalancers?: boolean;
  /** How often `list` is repeated when nothing calls for it. The default is two minutes. */
  readonly listInterval?: number;
  /**
   * It joins concurrent calls of `launch`, `bootFailure` and `terminate` into batches, and keeps to its cloud's rate
   * limits itself. So callers make any number of them at once.
   */
  readonly batchesCalls?: boolean;
  /** It scales groups that others own, and makes no machine itself. */
  readonly groups?: NodeGroups<Class>;
  /** Reads only. `catalog` holds the types of the InstanceCatalog that the class names, if it names one. */
  resolve(nodeClass: Class, catalog: readonly InstanceType[] | undefined): Promise<Resolution>;
  /**
   * Reads only. Decides whatever could differ between repeats of a launch: the subnet, the image, the version
   * of a template. The answer is stored before the first call to `launch`, and given to every one.
   */
  prepare?(request: LaunchRequest<Class>): Promise<Preparation>;
  /** Reads only. What `launch` would send, with boot data masked unless it is a Kubernetes object's own field. */
  preview(request: LaunchRequest<Class>, parameters: LaunchParameters): Promise<unknown>;
  /** Launches at most one machine for a token, however often it is called. */
  launch(request: LaunchRequest<Class>, parameters: LaunchParameters): Promise<LaunchOutcome>;
  /** Reads only. Why a launched machine will never have a Node, if the cloud can tell. */
  bootFailure?(
    nodeClass: Class,
    parameters: LaunchParameters,
    providerId: string,
  ): Promise<Unavailable | undefined>;
  /** Every machine, or an error: never a part of the list. */
  list(listScope: ListScope<Class>): Promise<Machine[]>;
  /** Starts to end the machine. Call again until it is gone. */
  terminate(machine: MachineRef): Promise<Termination>;
  /** Removes the ownership tags, and leaves the machine running. From then on it is nobody's that Updraft knows. */
  release(machine: Machine): Promise<void>;
  /**
   * Deletes what launches that were cut short left behind, other than machines. Returns the names of the leftovers that
   * a later sweep must come back for, because they are too new or have yet to go.
   */
  sweep?(listScope: ListScope<Class>): Promise<string[]>;
  /**
   * Hands over the notices that have come, waiting a while if there are none. One that `heed` rejects comes again.
   * `more` asks for the next call at once.
   */
  receiveNotices?(heed: (notice: Notice) => Promise<void>, signal: AbortSignal): Promise<'more' | void>;
  /** Reads only. The notices that these reserved machines are bound to get, such as for the end of a Capacity Block. */
  scheduledNotices?(providerIds: readonly string[]): Promise<(Notice & { readonly dueAt: number })[]>;
}

export function machineTags(
  cluster: string,
  { claim, pool, nodeClass }: LaunchRequest,
): Record<string, string> {
  return {
    [Tag.cluster]: cluster,
    [Tag.nodePool]: pool,
    [Tag.nodeClass]: nodeClass.metadata.name,
    [Tag.nodeClaim]: claim.name,
    [Tag.claimUid]: claim.uid,
  };
}

export function ownerFromTags(
  tags: Readonly<Record<string, string>>,
): Pick<Machine, 'pool' | 'nodeClass' | 'claim'> {
  return {
    pool: tags[Tag.nodePool] ?? '',
    nodeClass: tags[Tag.nodeClass] ?? '',
    claim: { name: tags[Tag.nodeClaim] ?? '', uid: tags[Tag.claimUid] ?? '' },
  };
}

export async function prepare(provider: Provider, request: LaunchRequest): Promise<Preparation> {
  return (await provider.prepare?.(request)) ?? { kind: 'prepared', parameters: {} };
}

/** Ends a chain of reads early. It never leaves the provider: `orMisconfigured` makes it a value. */
export class Misconfiguration extends Error {
  readonly field: string;

  constructor(field: string, message: string) {
    super(message);
    this.field = field;
  }
}

export async function orMisconfigured<T>(work: () => Promise<T>): Promise<T | Misconfigured> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Misconfiguration)) throw error;
    return { kind: 'misconfigured', field: error.field, message: error.message };
  }
}

/** The provider for a node class kind. It is loaded on first use, so that no cloud's SDK loads in vain. */
export type Providers = (kind: string) => Promise<Provider>;

export function lazyProviders(loaders: Readonly<Record<string, () => Promise<Provider>>>): Providers {
  const loaded = new Map<string, Provider>();
  return async (kind) => {
    const load = loaders[kind];
    if (!load) throw new Error(`no provider knows ${kind}`);
    const provider = loaded.get(kind) ?? (await load());
    // Two first calls may race, and both must get the same one.
    if (!loaded.has(kind)) loaded.set(kind, provider);
    return loaded.get(kind) ?? provider;
  };
}
