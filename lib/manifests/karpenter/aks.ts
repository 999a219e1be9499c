// What is particular to Karpenter on AKS, and so to node auto-provisioning. The fields and their defaults are those of
// pkg/apis/crds/karpenter.azure.com_aksnodeclasses.yaml in Azure/karpenter-provider-azure.
import { isDeepStrictEqual } from 'node:util';
import { AzureNodeClasses } from '../../api/azure-node-class.ts';
import { Label } from '../../model/labels.ts';
import { isMapping, listOf, type FieldPath } from '../document.ts';
import type { Draft, Imported, Mapping } from './draft.ts';

const CLUSTER_ID =
  /^\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)\/providers\/Microsoft\.ContainerService\/managedClusters\/([^/]+)$/i;

/** These keep their names, under `aks.kubelet`. Karpenter's other settings are those of any class's `kubelet`. */
const AKS_KUBELET_FIELDS = [
  'allowedUnsafeSysctls',
  'containerLogMaxFiles',
  'containerLogMaxSize',
  'cpuCFSQuotaPeriod',
  'cpuManagerPolicy',
  'podPidsLimit',
  'topologyManagerPolicy',
];

const NO_TUNING =
  "Updraft leaves the kernel as AKS's image has it: set this in an image of your own, or by a DaemonSet";
const NO_TRUSTED_LAUNCH =
  'Updraft uses trusted launch only for an image of your own whose definition requires it';

/** The fields that Updraft lacks, each with the value at which it changes nothing, and what is lost at any other. */
const LACKING: readonly (readonly [path: FieldPath, idle: unknown, loss: string])[] = [
  [
    ['fipsMode'],
    'Disabled',
    "Updraft does not choose AKS's FIPS images, so the nodes would not be compliant",
  ],
  [['security', 'encryptionAtHost'], false, 'Updraft does not turn on encryption at the host'],
  [['security', 'trustedLaunch', 'secureBoot'], false, NO_TRUSTED_LAUNCH],
  [['security', 'trustedLaunch', 'vtpm'], false, NO_TRUSTED_LAUNCH],
  [['linuxOSConfig', 'sysctls'], {}, NO_TUNING],
  [['linuxOSConfig', 'swapFileSize'], undefined, NO_TUNING],
  [['linuxOSConfig', 'transparentHugePageDefrag'], 'madvise', NO_TUNING],
  [['linuxOSConfig', 'transparentHugePageEnabled'], 'always', NO_TUNING],
  [
    ['kubelet', 'failSwapOn'],
    true,
    "Updraft's nodes have no swap, and their kubelet would not start with it",
  ],
];

function removeLacking(draft: Draft): void {
  for (const [path, idle, loss] of LACKING) {
    if (isDeepStrictEqual(draft.get(...path), idle)) draft.drop(path, 'it is the default');
    else draft.lose(path, loss);
  }
  if (draft.get('localDNS', 'mode') === 'Disabled') draft.drop(['localDNS'], 'it is turned off');
  else
    draft.lose(
      ['localDNS'],
      "Updraft's nodes run no DNS cache, so pods ask CoreDNS, without these overrides",
    );
}

/** `gpu.mode`, as `aks.gpuDriver`. A mode that Karpenter would refuse is a fault, and is not taken for the default. */
function gpuDriverOf(draft: Draft): Mapping {
  const mode = draft.take('gpu', 'mode');
  if (mode === 'None') return { gpuDriver: 'None' };
  if (mode !== undefined && mode !== 'Driver') draft.fault(['gpu', 'mode'], 'must be Driver or None');
  return {};
}

function kubeletOf(draft: Draft): Mapping {
  const given = AKS_KUBELET_FIELDS.filter((field) => draft.get('kubelet', field) !== undefined);
  if (given.length === 0) return {};
  return { kubelet: Object.fromEntries(given.map((field) => [field, draft.take('kubelet', field)])) };
}

/** `cluster` is the managed cluster's name or its resource id, which none of Karpenter's objects holds. */
export function importAksClass(draft: Draft, cluster: string | undefined): Imported {
  const { spec } = draft;
  removeLacking(draft);
  const [, subscriptionID, resourceGroup, name = cluster] = CLUSTER_ID.exec(cluster ?? '') ?? [];
  if (!name)
    draft.fault(
      ['aks', 'cluster'],
      "is missing: give the AKS cluster's name to `updraft import` with --aks-cluster",
    );
  const [imageFamily = 'Ubuntu', sizeGB = 128, subnetID, maxPods] = [
    'imageFamily',
    'osDiskSizeGB',
    'vnetSubnetID',
    'maxPods',
  ].map((field) => draft.take(field));
  Object.assign(spec, {
    bootstrap: 'AKS',
    aks: {
      cluster: name || 'CLUSTER-NAME',
      ...(resourceGroup && { resourceGroup }),
      imageFamily,
      ...gpuDriverOf(draft),
      ...kubeletOf(draft),
    },
    osDisk: { sizeGB },
    ...(subscriptionID && { subscriptionID }),
    ...(subnetID !== undefined && { subnetID }),
  });
  draft.remark(
    'note',
    ['osDisk'],
    'is a managed disk, where Karpenter takes an ephemeral one if the size has room. ephemeral: true keeps to such sizes',
  );
  // Whatever is left in one of these is a field that Karpenter does not know either, and `finish` names it.
  for (const path of [['security', 'trustedLaunch'], ['security'], ['linuxOSConfig'], ['gpu'], ['kubelet']])
    if (isDeepStrictEqual(draft.get(...path), {})) draft.take(...path);
  const kubelet = (spec.kubelet ??= maxPods === undefined ? undefined : {});
  if (maxPods !== undefined && isMapping(kubelet)) kubelet.maxPods = maxPods;
  // Azure refuses a slash in a tag's name, so Karpenter sends an underscore.
  if (isMapping(spec.tags))
    spec.tags = Object.fromEntries(
      Object.entries(spec.tags).map(([key, value]) => [key.replaceAll('/', '_'), value]),
    );
  return draft.finish(AzureNodeClasses);
}

const MODE = 'kubernetes.azure.com/mode';
const PRIORITIES = ['kubernetes.azure.com/scalesetpriority', 'kubernetes.azure.com/priority'];

/**
 * Karpenter lets a pool choose by two of AKS's labels. A priority is the capacity type, and a mode is a label that the
 * pool gives. This comes before the pool's other keys are translated.
 */
export function translateAksKeys(draft: Draft, template: Mapping, node: Mapping): void {
  const labels = draft.get('template', 'metadata', 'labels');
  const implied = PRIORITIES.flatMap((key) => {
    const value = draft.take('template', 'metadata', 'labels', key);
    return value === undefined ? [] : [{ key, operator: 'In', values: [value] }];
  });
  if (implied.length > 0) node.requirements = [...listOf(node.requirements), ...implied];
  for (const each of listOf(node.requirements).filter(isMapping)) {
    const values = listOf(each.values);
    if (PRIORITIES.includes(String(each.key))) {
      each.key = Label.capacityType;
      if (values.length > 0) each.values = values.map((value) => (value === 'regular' ? 'on-demand' : value));
    }
    if (each.key !== MODE || each.operator !== 'In' || !values.includes('system')) continue;
    if (values.length > 1) {
      draft.remark(
        'needs',
        ['template', 'spec', 'requirements'],
        `a pool's nodes have one ${MODE}: give pods that select system a pool of their own`,
      );
      continue;
    }
    template.metadata = {
      ...(isMapping(template.metadata) && template.metadata),
      labels: { [MODE]: 'system', ...(isMapping(labels) && labels) },
    };
  }
}
