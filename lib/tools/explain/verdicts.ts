import { describeOffering, type NodeShape } from '../../capacity/node-shape.ts';
import { Label } from '../../model/labels.ts';
import { counted, someOf } from '../../model/messages.ts';
import { describeLeftTo, type OtherAutoscaler } from '../../model/other-autoscaler.ts';
import { imagesAmong } from '../../model/pod-images.ts';
import { inScope, needsNode, type PodRecord, type Scope } from '../../model/pod-record.ts';
import type { Resources } from '../../model/resources.ts';
import { poolFindings, type PoolFinding } from '../../planner/explain-pools.ts';
import { plan } from '../../planner/plan.ts';
import type { NamedShape, Plan, PlannedNode, Snapshot, Unplaced } from '../../planner/types.ts';
import { pullPolicyWarnings } from '../../report/cached-images.ts';

export interface PodVerdict {
  readonly outcome: 'bound' | 'new-node' | 'existing-node' | 'waiting' | 'unplaced' | 'not-served';
  /** For a pod that is unplaced or waiting, the words of its event. */
  readonly message: string;
  /** The Node or NodeClaim that it has, waits for or would go to. */
  readonly node?: string;
  /** What would be launched for it. */
  readonly launch?: NodeShape;
  /** Those of its images that the new node would boot with. */
  readonly cachedImages?: readonly string[];
  /** The message only joins the blockers of `pools`. */
  readonly isByPool?: boolean;
  readonly pools?: readonly PoolFinding[];
  readonly warnings?: readonly string[];
}

export interface PodEvent {
  readonly reason: string;
  readonly message: string;
  readonly time: string;
}

export interface Explanation extends PodVerdict {
  readonly pod: string;
  readonly requests: Resources;
  /** The latest that a running Updraft wrote on the pod. */
  readonly event?: PodEvent;
}

const DAEMON_RULE =
  'A DaemonSet runs on the nodes that exist, so Updraft launches none for it. It leaves room for it on each new node.';

function whyNotServed(pod: PodRecord, scope: Scope): string {
  if (pod.state === 'finished') return 'It has finished.';
  if (pod.deletedAt !== undefined) return 'It is being deleted.';
  if (pod.role === 'daemon') return DAEMON_RULE;
  if (pod.role === 'static') return "It is a static pod, which belongs to its node's kubelet.";
  if (pod.state === 'gated') return 'It has scheduling gates. Updraft plans for it once they are removed.';
  if (pod.state === 'preempting') {
    return `The scheduler is evicting other pods from node ${pod.nominatedNodeName} for it, so it needs no new node.`;
  }
  if (!inScope(pod.shape, scope)) {
    return `It has not opted in, which --scope selected asks for. Give it the label ${Label.managed}: "true".`;
  }
  if (pod.consumes && pod.state === 'unschedulable')
    return `It waits for ProvisioningRequest ${pod.consumes} to be Provisioned, whose conditions say more.`;
  return 'No scheduler has marked it unschedulable yet. If that lasts, check that the one in spec.schedulerName runs.';
}

/** For a pod that the planner is not given. */
export function passedOver(pod: PodRecord, scope: Scope, leftTo?: OtherAutoscaler): PodVerdict {
  if (leftTo && needsNode(pod, scope)) return { outcome: 'not-served', message: describeLeftTo(leftTo) };
  if (pod.state !== 'bound') return { outcome: 'not-served', message: whyNotServed(pod, scope) };
  return { outcome: 'bound', message: `It is bound to node ${pod.nodeName}.`, node: pod.nodeName };
}

const unplacedIn = ({ unplaced }: Plan, id: string): Unplaced | undefined =>
  unplaced.find(({ pod }) => pod.id === id);

/** A plan with very many unplaced pods abridges its reasons, so it is made again without the others. */
function blockersOf({ pod: { id }, pools }: Unplaced, snapshot: Snapshot, planned: Plan): Unplaced['pools'] {
  if (pools || planned.unplaced.length === 1) return pools;
  const others = new Set(planned.unplaced.map(({ pod }) => pod.id).filter((each) => each !== id));
  return unplacedIn(
    plan({ ...snapshot, pods: snapshot.pods.filter((pod) => !others.has(pod.id)) }, { bound: false }),
    id,
  )?.pools;
}

export function wouldGet({ shape, hourlyPrice, pods }: PlannedNode): string {
  const company = pods.length > 1 ? `, with ${counted(pods.length - 1, 'other pod')}` : '';
  return `It would get a new ${describeOffering({ ...shape, price: hourlyPrice })} in pool ${shape.pool}${company}.`;
}

/** Plans the whole snapshot, as the worker does, since other pods share the limits and the nodes. */
export function planned({ id, shape }: NamedShape, snapshot: Snapshot): PodVerdict {
  const result = plan(snapshot, { bound: false });
  const unplaced = unplacedIn(result, id);
  if (unplaced) {
    const pools = poolFindings(shape, snapshot, blockersOf(unplaced, snapshot, result));
    return { outcome: 'unplaced', message: unplaced.reason, isByPool: unplaced.pools !== undefined, pools };
  }
  const alike = result.unplaced.flatMap(({ pod }) => (pod.shape.key === shape.key ? [pod.id] : []));
  const common = {
    pools: poolFindings(shape, snapshot),
    warnings: [
      ...pullPolicyWarnings([{ id, shape }], snapshot.pools),
      ...(alike.length > 0
        ? [`no node is planned for ${counted(alike.length, 'pod')} like it: ${someOf(alike)}`]
        : []),
    ],
  };
  const holdsIt = ({ pods }: { pods: readonly NamedShape[] }): boolean => pods.some((pod) => pod.id === id);
  const existing = result.existing.find(holdsIt);
  if (existing) {
    return {
      ...common,
      outcome: 'existing-node',
      message: `Node ${existing.name} has room.`,
      node: existing.name,
    };
  }
  const node = result.nodes.find(holdsIt);
  if (!node) throw new Error(`the plan does not mention ${id}`);
  const launch = { ...node.shape, price: node.hourlyPrice };
  const cachedImages = imagesAmong(launch.cachedImages, [{ shape }]);
  return { ...common, outcome: 'new-node', message: wouldGet(node), launch, cachedImages };
}
