// A cloud's own types say nothing of the disk or the kubelet, so the templates must.
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import { quantityProblem } from '../../api/fields.ts';
import { kubeReserved } from '../../capacity/eks-overhead.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { Label } from '../../model/labels.ts';
import { formatResources } from '../../model/resources.ts';
import type { KubeletArgument } from '../bootstrap/kubelet.ts';
import { overheadOf } from '../reservations.ts';
import { lastItems } from './bootstrap-dialect.ts';
import { rootDiskSize } from './disks.ts';
import type { SizedType } from './suitability.ts';

const KUBELET_MAX_PODS = 110;
/** Their images reserve by EKS's formula, and their pods take the addresses of the machine's interfaces. */
const EKS_KINDS = ['NodeadmConfigTemplate', 'EKSConfigTemplate'];

function amountsOf(flags: readonly KubeletArgument[], flag: string): Record<string, string> {
  const pairs = lastItems(flags, flag).map((pair) => pair.split('='));
  return Object.fromEntries(
    pairs.flatMap(([name = '', amount = '']) => (quantityProblem(amount) ? [] : [[name, amount]])),
  );
}

/** What a machine of a cloud's own type has and withholds. `flags` are the bootstrap template's. */
export function estimated(
  { infrastructureTemplateRef, bootstrapTemplateRef }: ClusterApiNodeClass['spec'],
  { type, machine }: SizedType,
  flags: readonly KubeletArgument[],
): InstanceType {
  const isEks = EKS_KINDS.includes(bootstrapTemplateRef.kind);
  const usualPods = (isEks && type.capacity.pods) || KUBELET_MAX_PODS;
  const capacity = {
    ...type.capacity,
    pods: Number(lastItems(flags, 'max-pods')[0]) || usualPods,
    'ephemeral-storage': rootDiskSize(infrastructureTemplateRef.kind, machine),
  };
  const kubelet = {
    kubeReserved: {
      ...(isEks && formatResources(kubeReserved(type.capacity))),
      ...amountsOf(flags, 'kube-reserved'),
    },
    systemReserved: amountsOf(flags, 'system-reserved'),
  };
  // Naming a catalog keeps Updraft's own default reservations out: it sets none on these machines.
  const overhead = overheadOf(
    { catalog: 'built-in', kubelet },
    { arch: type.labels[Label.arch] ?? '' },
    capacity,
  );
  return { ...type, capacity, overhead };
}
