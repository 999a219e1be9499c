import type { AzureSpec } from '../../api/azure-node-class.ts';
import { labelValueProblem } from '../../api/label-fields.ts';
import type { InstanceType, ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { Label, type Labels } from '../../model/labels.ts';
import type { Resources } from '../../model/resources.ts';
import { managedDiskPrice } from '../disk-prices.ts';
import { Misconfiguration } from '../provider.ts';
import { azureBootParts } from '../written-parts.ts';
import { leastOverheadOf, overheadOf, podLimit } from '../reservations.ts';
import {
  aksKubelet,
  aksLabels,
  driverExclusionOf,
  priorityLabels,
  usualPods,
  type AksSettings,
} from './aks/node.ts';
import type { SizeCandidate } from './candidates.ts';
import { osDiskGB, sizeExclusionOf } from './exclusions.ts';
import type { Image } from './images.ts';
import { NO_ZONE } from './names.ts';

const GIBIBYTE = 2 ** 30;
const DISK_DRIVER = 'disk.csi.azure.com';
/** AKS's own label, so that a workload selects such nodes alike on both. */
export const STREAMING_LABEL = 'kubernetes.azure.com/artifactstreaming-enabled';
/** Without it, the cloud controller looks for a Node's VM in its own group alone, and deletes a Node that it cannot find. */
export const GROUP_LABEL = 'kubernetes.azure.com/resource-group';

/** A class with all that it points to read. */
export interface AzureSettings {
  readonly spec: AzureSpec;
  readonly image: Image;
  /** For arm64 sizes, where the class leaves the choice of an image to AKS. */
  readonly armImage?: Image;
  readonly aks?: AksSettings;
  /** Absent in a plan, which sends none. */
  readonly userData?: string;
}

export interface ResolvedAzureClass {
  readonly settings: AzureSettings;
  readonly candidates: readonly SizeCandidate[];
  readonly resolvedClass: ResolvedClass;
}

export function imageOfArch(
  { image, armImage }: AzureSettings,
  { labels }: Pick<InstanceType, 'labels'>,
): Image {
  return (labels[Label.arch] === 'arm64' && armImage) || image;
}

function groupLabel({ resourceGroup }: AzureSpec): Labels | undefined {
  const value = resourceGroup.toLowerCase();
  return labelValueProblem(value) ? undefined : { [GROUP_LABEL]: value };
}

/** An AKS image reserves nothing by itself, so a catalog's overhead counts only where it is more than AKS's. */
function overheads(
  { spec, aks }: AzureSettings,
  type: InstanceType,
  capacity: Resources,
): Pick<InstanceType, 'overhead' | 'leastOverhead'> {
  const arch = type.labels[Label.arch] ?? 'amd64';
  const reserving = aks ? { kubelet: aksKubelet(spec.kubelet, capacity) } : spec;
  const overhead = overheadOf(reserving, { arch }, capacity, spec.catalog && !aks ? type : undefined);
  const higher = Object.entries(aks ? type.overhead : {}).filter(
    ([name, amount]) => amount > (overhead[name] ?? 0),
  );
  return {
    overhead: { ...overhead, ...Object.fromEntries(higher) },
    leastOverhead: leastOverheadOf(reserving, capacity),
  };
}

/** The parts that an upgrade of the control plane changes. */
export function upgradedParts(settings: AzureSettings, type: InstanceType): Revision {
  const { aks } = settings;
  return aks
    ? revisionOf({
        image: imageOfArch(settings, type).id.toLowerCase(),
        'Kubernetes version': aks.cluster.version,
      })
    : {};
}

function instanceType(settings: AzureSettings, { type, size }: SizeCandidate): InstanceType {
  const { spec, aks } = settings;
  const image = imageOfArch(settings, type);
  const { cpu = 0, pods: listed = 0 } = type.capacity;
  const usual = aks ? Math.min(usualPods(aks), spec.catalog ? listed : Infinity) : listed;
  const capacity = {
    ...type.capacity,
    pods: podLimit(spec.kubelet, usual, Math.ceil(cpu / 1000)),
    'ephemeral-storage': osDiskGB(spec, image) * GIBIBYTE,
  };
  const osDisks = spec.osDisk.ephemeral ? [] : [{ ...spec.osDisk, sizeGB: osDiskGB(spec, image) }];
  const slots = type.attachLimits?.[DISK_DRIVER] ?? size?.dataDisks;
  return {
    ...type,
    labels: {
      ...type.labels,
      [Label.region]: spec.location,
      ...groupLabel(spec),
      ...(aks && aksLabels(spec, aks, type)),
      ...(spec.artifactStreaming.enabled && { [STREAMING_LABEL]: 'true' }),
    },
    capacity,
    diskPrice: type.diskPrice ?? managedDiskPrice([...osDisks, ...spec.dataDisks]),
    ...overheads(settings, type, capacity),
    ...(aks && {
      offerings: type.offerings.map((each) => ({
        ...each,
        labels: { ...each.labels, ...priorityLabels(each.capacityType) },
      })),
      // A part that is absent is not compared, so no node drifts by these while an upgrade is under way.
      revision: aks.cluster.isUpgrading ? undefined : upgradedParts(settings, type),
    }),
    attachLimits:
      slots === undefined
        ? type.attachLimits
        : { ...type.attachLimits, [DISK_DRIVER]: Math.max(0, slots - spec.dataDisks.length) },
  };
}

function aksParts({ spec, cluster }: AksSettings): Record<string, unknown> {
  return {
    'AKS settings': [spec.imageFamily, spec.gpuDriver, spec.kubelet],
    'AKS network': [
      cluster.apiServerName,
      cluster.podNetwork,
      cluster.hasCilium,
      cluster.networkPolicy,
      cluster.leavesByLoadBalancer,
    ],
    'AKS proxy and certificates': [cluster.proxy, cluster.trustedCertificates],
  };
}

/** A Secret counts by its name alone: a join token is rotated often, and is of no more use to a node that has joined. */
function bootParts({ spec, image, userData, aks }: AzureSettings): Record<string, unknown> {
  return {
    ...(aks ? aksParts(aks) : { image: image.id.toLowerCase() }),
    ...azureBootParts(spec, userData),
  };
}

function checkImage({ spec, image }: AzureSettings): void {
  if (spec.artifactStreaming.enabled && image.arch === 'arm64') {
    throw new Misconfiguration(
      'spec.artifactStreaming',
      'artifact streaming does not run on arm64, which the image is: turn it off, or use an amd64 image',
    );
  }
  if (osDiskGB(spec, image) < (image.sizeGB ?? 0)) {
    throw new Misconfiguration(
      'spec.osDisk.sizeGB',
      `${spec.osDisk.sizeGB} GiB cannot hold the image's ${image.sizeGB} GiB: raise it, or remove it`,
    );
  }
}

function notesOn({ spec, aks }: AzureSettings): string[] {
  const isControllers = aks?.cluster.nodeResourceGroup.toLowerCase() === spec.resourceGroup.toLowerCase();
  const unlabelled =
    !groupLabel(spec) &&
    !isControllers &&
    `the name of the group ${spec.resourceGroup} cannot be a label's value, so the cloud controller finds its VMs only if it is the controller's own group`;
  if (aks && unlabelled) throw new Misconfiguration('spec.resourceGroup', `${unlabelled}: remove the field`);
  return [
    unlabelled,
    spec.artifactStreaming.enabled &&
      Boolean(spec.cachedImages?.length) &&
      'with artifactStreaming, cachedImages start at once only if they were unpacked for overlaybd: bake with this class, or turn one off',
    aks?.cluster.isUpgrading &&
      `the cluster is being upgraded, or its last operation failed: new nodes get Kubernetes ${aks.cluster.version}, and none is replaced for its version or image`,
  ].filter((note) => typeof note === 'string');
}

function statusOf({ spec, image, armImage, aks }: AzureSettings): ResolvedClass['status'] {
  const { subscriptionID, resourceGroup, location, subnetID } = spec;
  const images = [image.id, ...(armImage ? [armImage.id] : [])];
  const cluster = aks && {
    id: aks.cluster.id,
    kubernetesVersion: aks.cluster.version,
    network: aks.cluster.podNetwork,
  };
  return { subscriptionID, resourceGroup, location, subnetID, images, aks: cluster };
}

export function resolveAzureClass(
  settings: AzureSettings,
  listed: readonly SizeCandidate[],
): ResolvedAzureClass {
  const { spec, image, aks } = settings;
  checkImage(settings);
  const judged = listed.map((candidate) => ({
    candidate,
    exclusion:
      sizeExclusionOf(spec, imageOfArch(settings, candidate.type), candidate) ??
      (aks && driverExclusionOf(aks, candidate.type)),
  }));
  const candidates = judged.flatMap(({ candidate, exclusion }) => (exclusion ? [] : [candidate]));
  const exclusions = judged.flatMap(({ exclusion }) => exclusion ?? []);
  if (candidates.length === 0) {
    const [nearest] = exclusions.toSorted((a, b) => b.stage - a.stage);
    const zones =
      spec.catalog && nearest?.stage === 0
        ? `. Name zones as ${spec.location}-1, or "${NO_ZONE}" for none`
        : '';
    throw nearest
      ? new Misconfiguration(nearest.field, `no size can be launched: for one, ${nearest.reason}${zones}`)
      : new Misconfiguration('spec.location', `Azure lists no VM size in ${spec.location}`);
  }
  const boot = revisionOf(bootParts(settings));
  const rest = revisionOf({
    location: spec.location,
    'resource group': `${spec.subscriptionID}/${spec.resourceGroup}`.toLowerCase(),
    // A system pool may be replaced by one in another subnet, which is no reason to replace any other node.
    subnet: aks?.followsSystemPool ? "the system pool's" : spec.subnetID.toLowerCase(),
    'security group': spec.networkSecurityGroupID?.toLowerCase(),
    'SSH key': [spec.adminUsername, spec.sshPublicKey.trim().split(' ', 2).join(' ')],
    identities: spec.identities.map((id) => id.toLowerCase()).toSorted(),
  });
  const resolvedClass = {
    instanceTypes: candidates.map((candidate) => instanceType(settings, candidate)),
    bootProfile: `azure/${digest(aks ? { ...boot, image: image.id } : boot)}`,
    notes: notesOn(settings),
    status: statusOf(settings),
    revision: { ...boot, ...rest },
    leftOut: Object.fromEntries(exclusions.map(({ name, field, reason }) => [name, `${field}: ${reason}`])),
  };
  return { settings, candidates, resolvedClass };
}
