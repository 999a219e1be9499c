import type { Finding } from '../api/conditions.ts';
import type { NodeClaim } from '../api/node-claim.ts';
import type { NodePool, StoredGangBackoff } from '../api/node-pool.ts';
import type { ClaimRecord, Retirement, Slot } from '../capacity/claim-record.ts';
import { soonest, type Fleet } from '../fleet/fleet.ts';
import type { DeploymentRecord, Surge } from '../model/deployment.ts';
import type { EventNote, EventTarget } from '../model/event.ts';
import type { Hold } from '../model/hold.ts';
import type { NodeRecord } from '../model/node-record.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Pod } from '../model/pod-shape.ts';
import type { RequestRecord } from '../model/provisioning-request.ts';
import type { Taint, Toleration } from '../model/taints.ts';
import type { PlannedNode } from '../planner/types.ts';

/** Why something is done or not done: in one word, and in a sentence. */
export interface Why {
  readonly reason: string;
  readonly message: string;
  readonly type?: EventNote['type'];
}

export interface NodeToLaunch extends PlannedNode {
  /** What it must report to initialize, where that is more than its pods' requests tell. */
  readonly awaited?: string[];
}

/**
 * The commands that spend a pool's limits, a node's room or a budget. Those of one decision are all written, or
 * none is.
 */
export type Commitment =
  /** Writes a claim for each node. */
  | { readonly kind: 'launch'; readonly pool: NodePool; readonly nodes: readonly NodeToLaunch[] }
  /** Replaces the slots of a claim. */
  | {
      readonly kind: 'reserve';
      readonly claim: ClaimRecord;
      readonly slots: readonly Slot[];
      readonly awaited: readonly string[];
    }
  /** Writes the intent to remove a node, or moves it into or out of the queue for a budget. */
  | { readonly kind: 'retire'; readonly claim: ClaimRecord; readonly retirement: Retirement };

export type Command =
  | Commitment
  /** Calls a removal off. */
  | { readonly kind: 'keep'; readonly claim: ClaimRecord; readonly message: string }
  /**
   * Deletes claims, which drains their nodes and ends their machines. With `unlessPodsChanged`, their pods are first
   * read from the API, and nothing is deleted if the fleet had missed one.
   */
  | {
      readonly kind: 'remove';
      readonly claims: readonly ClaimRecord[];
      readonly why: Why;
      readonly unlessPodsChanged?: boolean;
      /** They were chosen for running no work, so their drains wait for a Job that binds at the last moment. */
      readonly idle?: boolean;
    }
  /** Gives a node this hold and no other. */
  | {
      readonly kind: 'hold';
      readonly claim: ClaimRecord | undefined;
      readonly node: NodeRecord;
      readonly hold: Hold;
    }
  | { readonly kind: 'tolerate'; readonly pod: PodRecord; readonly toleration: Toleration }
  /** Ends a claim's slots, unless the claim has changed since. */
  | { readonly kind: 'release-slots'; readonly claim: ClaimRecord }
  /** Sets the pod's deletion cost, or removes the one that Updraft set. */
  | { readonly kind: 'scale-in-cost'; readonly pod: PodRecord; readonly cost: number | undefined }
  /** Replaces the taints that make a node a later choice for new pods. */
  | { readonly kind: 'wind-down'; readonly node: NodeRecord; readonly taints: readonly Taint[] }
  /** Lets this leader launch a claim that another wrote. */
  | { readonly kind: 'permit'; readonly claim: ClaimRecord }
  | { readonly kind: 'update'; readonly claim: ClaimRecord; readonly spec: Partial<NodeClaim['spec']> }
  | { readonly kind: 'report'; readonly claim: ClaimRecord; readonly findings: readonly Finding[] }
  | {
      readonly kind: 'back-off-gang';
      readonly pool: NodePool;
      readonly backoffs: readonly StoredGangBackoff[];
    }
  /** Takes a pod out of its ReplicaSet, which then starts another beside it. */
  | {
      readonly kind: 'surge';
      readonly pod: PodRecord;
      readonly surge: Surge;
      readonly deployment: DeploymentRecord;
    }
  /** Gives a pod back to the ReplicaSet that it was taken out of. */
  | { readonly kind: 'end-surge'; readonly pod: PodRecord; readonly surge: Surge }
  | { readonly kind: 'delete-pod'; readonly pod: PodRecord }
  | {
      readonly kind: 'create-balloons';
      readonly pod: Pod;
      readonly prefix: string;
      readonly balloonUid: string;
      readonly count: number;
    }
  /** Sets conditions of a ProvisioningRequest, and its `provisioningClassDetails`. */
  | {
      readonly kind: 'answer';
      readonly request: RequestRecord;
      readonly findings: readonly Finding[];
      readonly details?: Readonly<Record<string, string>> | undefined;
    }
  | { readonly kind: 'notify'; readonly target: EventTarget; readonly note: EventNote }
  /** The decision must be made again at this instant, even if nothing has changed. */
  | { readonly kind: 'requeue'; readonly at: number };

export function isCommitment(command: Command): command is Commitment {
  return command.kind === 'launch' || command.kind === 'reserve' || command.kind === 'retire';
}

/** Asks to run again at the first of `instants` that is still to come. */
export function requeueAt({ now }: Fleet, instants: Iterable<number | undefined>): Command[] {
  const at = soonest(now, instants);
  return at === Infinity ? [] : [{ kind: 'requeue', at }];
}
