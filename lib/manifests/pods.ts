import { mutatedPod } from '../admission/mutate-pod.ts';
import { TEMPLATE_HASH } from '../model/deployment.ts';
import { GANG_BY_ANNOTATION } from '../model/gang.ts';
import { controllerOf, podRecord, type PodRecord } from '../model/pod-record.ts';
import { daemonShape, sharingKey, type PodShape } from '../model/pod-shape.ts';
import { volumeClaimRecord } from '../model/storage.ts';
import type { NamedShape } from '../planner/types.ts';
import { admission } from './admission.ts';
import { autoscaling } from './autoscalers.ts';
import { withBalloon } from './balloons.ts';
import { SUSPENDED, withGangWorkloads } from './gang-owners.ts';
import type { Located, Manifests } from './manifests.ts';
import { InputError, LIMITS, type Warn } from './problems.ts';
import { warnOfResourceSlips } from './resource-slips.ts';
import { replicaVolumes, type Workload } from './workloads.ts';

/** Workloads whose pods, ReplicaSets or Jobs are not in the input to speak for them. */
function unexpanded({ pods, workloads }: Manifests): Located<Workload>[] {
  const owners = new Set<string>();
  for (const { metadata } of [...pods, ...workloads]) {
    const owner = controllerOf({ metadata });
    // Volcano's kind is called Job too.
    if (!owner || metadata.ownerReferences?.[0]?.apiVersion.startsWith('batch.volcano.sh/')) continue;
    owners.add(`${owner.kind}/${metadata.namespace}/${owner.name}`);
    // `kubectl get deployments,pods` leaves out the ReplicaSet, which is named DEPLOYMENT-HASH.
    const suffix = `-${metadata.labels?.[TEMPLATE_HASH]}`;
    if (owner.kind === 'ReplicaSet' && owner.name.endsWith(suffix)) {
      owners.add(`Deployment/${metadata.namespace}/${owner.name.slice(0, -suffix.length)}`);
    }
  }
  return workloads.filter(
    ({ kind, metadata: { namespace, name, deletionTimestamp } }) =>
      !deletionTimestamp && !owners.has(`${kind}/${namespace}/${name}`),
  );
}

/** Every workload that would create pods, with as many as its autoscaler allows. */
function activeWorkloads(manifests: Manifests, warn: Warn): Located<Workload>[] {
  const scale = autoscaling(manifests.autoscalers);
  const scaled = unexpanded(manifests).map((each) => ({
    ...each,
    count: scale(each.kind, each.metadata, each.count),
  }));
  for (const { origin } of scaled.filter(({ isSuspended }) => isSuspended))
    warn(() => origin.remark([], SUSPENDED));
  return withGangWorkloads(manifests, scaled, scale, warn).filter(({ count }) => count > 0);
}

function checkCount(
  workloads: readonly Pick<Located<Workload>, 'count' | 'countField' | 'origin'>[],
  barePods: number,
): void {
  const limit = `the limit of ${LIMITS.pendingPods} pending pods; plan a part at a time`;
  if (barePods > LIMITS.pendingPods) throw new InputError(`the input is over ${limit}`);
  let total = barePods;
  for (const { count, countField, origin } of workloads) {
    total += count;
    if (total > LIMITS.pendingPods)
      throw new InputError(origin.remark(countField, `takes the input over ${limit}`));
  }
}

/** A Deployment and a Job may share a name, and their pods must not. */
function uniqueIds(): (wanted: string) => string {
  const uses = new Map<string, number>();
  return (wanted) => {
    const use = (uses.get(wanted) ?? 0) + 1;
    uses.set(wanted, use);
    return use === 1 ? wanted : `${wanted}~${use}`;
  };
}

/** Every pod that the input holds or would create, as it would be once admitted. */
export function inputPods(manifests: Manifests, warn: Warn): { pods: PodRecord[]; daemonSets: NamedShape[] } {
  const workloads = activeWorkloads(manifests, warn);
  const balloons = manifests.balloons.filter(({ metadata }) => !metadata.deletionTimestamp);
  const held = balloons.map(({ spec, origin }) => ({
    count: spec.replicas,
    countField: ['spec', 'replicas'],
    origin,
  }));
  checkCount([...workloads, ...held], manifests.pods.filter(({ spec }) => !spec.nodeName).length);

  // The same files give the same plan at any hour.
  for (const { origin } of balloons.filter(({ spec }) => spec.schedule !== undefined))
    warn(() => origin.remark(['spec', 'schedule'], 'the plan is for a time at which its window is open'));
  warnOfResourceSlips(manifests, warn);
  const admit = admission(manifests, warn);
  const unique = uniqueIds();
  const shapes = new Map<string, PodShape>();
  const share = (shape: PodShape): PodShape => {
    const key = sharingKey(shape);
    if (!shapes.has(key)) shapes.set(key, shape);
    return shapes.get(key) ?? shape;
  };

  const pods = manifests.pods.map(({ metadata, spec, status }) => {
    // A pod with a uid comes from a cluster, and has been through admission.
    const pod = metadata.uid
      ? { metadata, spec }
      : mutatedPod({ metadata, spec: admit(spec, metadata.namespace) });
    const record = podRecord({ ...pod, status }, share);
    // A bound pod that was written by hand has no conditions, and is taken to be Ready.
    const ready = record.ready || (record.state === 'bound' && !status?.conditions);
    return { ...record, ready, id: unique(record.id) };
  });
  const claimIds = new Set(manifests.volumeClaims.map((claim) => volumeClaimRecord(claim).id));
  for (const workload of workloads) {
    const { kind, metadata, template, count, firstIndex = 0, claimTemplates = [] } = workload;
    const { namespace } = metadata;
    const admitted = admit(template.spec, namespace);
    // A label for each pod makes a shape for each, so it is given only where a gang is told by it.
    const indexLabel = GANG_BY_ANNOTATION in (template.metadata.annotations ?? {}) && workload.indexLabel;
    const recordOf = (name: string, index: number): PodRecord => {
      const labels = indexLabel
        ? { ...template.metadata.labels, [indexLabel]: String(index) }
        : template.metadata.labels;
      const spec = { ...admitted, volumes: replicaVolumes(workload, name, claimIds) };
      return podRecord(mutatedPod({ metadata: { ...template.metadata, labels, namespace }, spec }), share);
    };
    const common =
      indexLabel || (claimTemplates.length > 0 && claimIds.size > 0) ? undefined : recordOf('', 0);
    const owner = { kind, name: metadata.name };
    for (let index = firstIndex; index < firstIndex + count; index++) {
      const name = `${workload.podName ?? metadata.name}-${index}`;
      pods.push({ ...(common ?? recordOf(name, index)), owner, name, id: unique(`${namespace}/${name}`) });
    }
  }

  // The DaemonSet controller picks nodes by the template, so the webhook's tolerations do not count.
  const daemonSets = manifests.daemonSets.map(({ metadata, spec: { template } }) => ({
    id: `${metadata.namespace}/${metadata.name}`,
    shape: daemonShape({
      metadata,
      spec: { selector: {}, template: { ...template, spec: admit(template.spec, metadata.namespace) } },
    }),
  }));
  return {
    pods: balloons.reduce<PodRecord[]>((all, each) => withBalloon(all, each, unique), pods),
    daemonSets,
  };
}

/** Stands for a pod of a DaemonSet, since files need not hold any. */
export function daemonPod({ id, shape }: NamedShape): PodRecord {
  const name = id.slice(shape.namespace.length + 1);
  const record = podRecord(
    { metadata: { namespace: shape.namespace, name }, spec: { containers: [] } },
    () => shape,
  );
  return { ...record, role: 'daemon', owner: { kind: 'DaemonSet', name } };
}
