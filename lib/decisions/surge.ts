// Start before stop: a Deployment keeps a Ready pod through a planned removal. model/deployment.ts describes the
// mechanism.
import { pinningClaim } from '../fleet/devices.ts';
import { perFleet, type Fleet } from '../fleet/fleet.ts';
import { TEMPLATE_HASH, type DeploymentRecord } from '../model/deployment.ts';
import { formatDuration } from '../model/duration.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { isDisrupted } from './budgets.ts';
import type { Command } from './command.ts';

function deploymentOf(
  { lookups }: Fleet,
  { shape: { namespace }, owner, surge }: PodRecord,
): DeploymentRecord | undefined {
  const name =
    surge?.deployment ??
    (owner?.kind === 'ReplicaSet'
      ? lookups.replicaSets.get(`${namespace}/${owner.name}`)?.deployment
      : undefined);
  return name === undefined ? undefined : lookups.deployments.get(`${namespace}/${name}`);
}

/** The pod's Deployment, if that could run a second copy of it on another node. */
export function surgingDeployment(fleet: Fleet, pod: PodRecord): DeploymentRecord | undefined {
  const { labels, volumes, namespace } = pod.shape;
  const isTiedToNode =
    pinningClaim(fleet, pod.shape) ||
    volumes.some(
      (volume) =>
        'claim' in volume &&
        fleet.lookups.volumeClaims.get(`${namespace}/${volume.claim}`)?.singleNode !== false,
    );
  const deployment =
    labels[TEMPLATE_HASH] === undefined || isTiedToNode ? undefined : deploymentOf(fleet, pod);
  return deployment?.maySurge ? deployment : undefined;
}

/** The uids of the Deployments that have a Ready pod on a node that stays for now, and of those with a surge under way. */
const standing = perFleet((fleet) => {
  const [safe, surging] = [new Set<string>(), new Map<string, PodRecord>()];
  for (const { node, claim, pods } of fleet.hosts.values()) {
    const stays = node.ready && !(claim && isDisrupted(claim));
    for (const pod of pods) {
      const deployment = pod.ready || pod.surge ? deploymentOf(fleet, pod) : undefined;
      if (!deployment || pod.deletedAt) continue;
      if (pod.surge) surging.set(deployment.uid, pod);
      else if (stays) safe.add(deployment.uid);
    }
  }
  return { safe, surging };
});

export type SurgeStep =
  | { readonly kind: 'done' }
  | { readonly kind: 'waiting'; readonly commands: readonly Command[] }
  | { readonly kind: 'failed'; readonly message: string };

/**
 * What must happen before these pods may be evicted. `started` holds the Deployments that this pass has surged, and no
 * surge starts after `startBy`.
 */
export function startBeforeStop(
  fleet: Fleet,
  pods: readonly PodRecord[],
  started: Set<string>,
  startBy: number,
): SurgeStep {
  const commands: Command[] = [];
  let isWaiting = false;
  for (const pod of pods) {
    const deployment = pod.surge
      ? deploymentOf(fleet, pod)
      : pod.ready
        ? surgingDeployment(fleet, pod)
        : undefined;
    if (!deployment || deployment.replicas === 0 || pod.deletedAt || standing(fleet).safe.has(deployment.uid))
      continue;
    isWaiting = true;
    const since = standing(fleet).surging.get(deployment.uid)?.surge?.since;
    if (since !== undefined) {
      const deadline = since + deployment.progressDeadline;
      const message = `no new pod of Deployment ${deployment.namespace}/${deployment.name} was Ready in ${formatDuration(deployment.progressDeadline)}`;
      if (fleet.now >= deadline) return { kind: 'failed', message };
      commands.push({ kind: 'requeue', at: deadline });
    } else if (fleet.now >= startBy) {
      return { kind: 'failed', message: `no pod could be started ahead of ${pod.id}` };
    } else if (!started.has(deployment.uid)) {
      started.add(deployment.uid);
      const surge = {
        deployment: deployment.name,
        replicaSet: pod.owner?.name ?? '',
        hash: pod.shape.labels[TEMPLATE_HASH] ?? '',
        since: fleet.now,
      };
      commands.push({ kind: 'surge', pod, surge, deployment });
    }
  }
  return isWaiting ? { kind: 'waiting', commands } : { kind: 'done' };
}

/** Gives each pod that was taken out of its ReplicaSet back to it, if its node is staying after all. */
export function endStraySurges({ hosts, lookups }: Fleet): Command[] {
  return [...hosts.values()].flatMap(({ claim, pods }) =>
    (claim && isDisrupted(claim) ? [] : pods).flatMap((pod): Command[] => {
      const { surge } = pod;
      if (!surge || pod.deletedAt) return [];
      // A rollout has since deleted the ReplicaSet, so nothing would adopt the pod.
      const hasHome = lookups.replicaSets.get(`${pod.shape.namespace}/${surge.replicaSet}`) !== undefined;
      return [hasHome ? { kind: 'end-surge', pod, surge } : { kind: 'delete-pod', pod }];
    }),
  );
}
