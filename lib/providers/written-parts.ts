// The parts of each provider's revision that follow from a node class as it is written. The providers build their
// revisions from these, and a preview compares them where it may not ask a cloud.
import type { AzureNodeClass, WrittenAzureSpec } from '../api/azure-node-class.ts';
import type { ClusterApiNodeClass } from '../api/cluster-api-node-class.ts';
import { bootstrapOf, type Ec2NodeClass, type Ec2Spec } from '../api/ec2-node-class.ts';
import type { NodeClass } from '../api/node-class.ts';
import type { QemuNodeClass, QemuSpec } from '../api/qemu-node-class.ts';
import { SimulatedNodeClasses, type SimulatedNodeClass } from '../api/simulated-node-class.ts';
import type { InstanceType } from '../capacity/instance-type.ts';
import { changedParts, revisionOf, type Revision } from '../capacity/revision.ts';
import { changedFields } from '../model/changed-fields.ts';
import type { Resolution } from './provider.ts';
import { resolveSimulated } from './simulated/resolve.ts';

type Parts = Record<string, unknown>;

/** A Secret counts by its name alone: a join token is rotated often, and is of no more use to a node that has joined. */
export function ec2BootParts(spec: Ec2Spec, userData: string | undefined): Parts {
  return {
    bootstrap: bootstrapOf(spec),
    'user data': spec.userDataFrom?.secretKeyRef ?? userData,
    kubelet: spec.kubelet,
    'CPU options': spec.cpuOptions,
    'block devices': spec.instanceStorePolicy
      ? [spec.blockDeviceMappings, spec.instanceStorePolicy]
      : spec.blockDeviceMappings,
  };
}

export function ec2MachineParts(spec: Ec2Spec): Parts {
  return {
    'public address': spec.associatePublicIPAddress,
    'instance profile': spec.role ? { role: spec.role } : spec.instanceProfile,
    tenancy: spec.tenancy,
    monitoring: spec.detailedMonitoring,
    'connection tracking': spec.connectionTracking,
    'metadata options': spec.metadataOptions,
    tags: spec.tags,
  };
}

export function azureBootParts(spec: WrittenAzureSpec, userData?: string): Parts {
  return {
    bootstrap: spec.bootstrap,
    'user data': spec.userDataFrom?.secretKeyRef ?? spec.userData ?? userData,
    kubelet: spec.kubelet,
    'OS disk': spec.osDisk,
    'data disks': spec.dataDisks.map((disk) => ({ ...disk, snapshotID: disk.snapshotID?.toLowerCase() })),
    'artifact streaming': spec.artifactStreaming.enabled,
  };
}

export function qemuParts(spec: QemuSpec, userData?: string): Parts {
  return {
    image: spec.image,
    kubelet: spec.kubelet,
    'user data': spec.userDataFrom?.secretKeyRef ?? spec.userData ?? userData,
  };
}

interface WrittenClass {
  readonly parts: (nodeClass: NodeClass) => Parts;
  /** The fields that are in no part of the revision. Any other field that changes no written part is the cloud's to judge. */
  readonly harmless: readonly string[] | 'all';
}

/** Without the part, if its text is kept somewhere else. */
function withWrittenUserData(parts: Parts, isElsewhere: unknown): Parts {
  const { 'user data': userData, ...others } = parts;
  return userData === undefined && isElsewhere ? others : parts;
}

const WRITTEN: Readonly<Record<string, WrittenClass>> = {
  EC2NodeClass: {
    parts(nodeClass) {
      const { spec } = nodeClass as Ec2NodeClass;
      const parts = { ...ec2BootParts(spec, spec.userData), ...ec2MachineParts(spec) };
      return withWrittenUserData(parts, spec.userDataFrom ?? spec.launchTemplate);
    },
    harmless: [
      'subnetSelectorTerms',
      'capacityReservationSelectorTerms',
      'capacityReservationPreference',
      'allowSpotWithoutQueue',
    ],
  },
  AzureNodeClass: {
    parts(nodeClass) {
      const { spec } = nodeClass as AzureNodeClass;
      return withWrittenUserData(azureBootParts(spec), spec.userDataFrom);
    },
    harmless: ['tags'],
  },
  QemuNodeClass: {
    parts(nodeClass) {
      const { spec } = nodeClass as QemuNodeClass;
      return withWrittenUserData(qemuParts(spec), spec.userDataFrom);
    },
    harmless: [],
  },
  ClusterAPINodeClass: {
    parts: (nodeClass) => ({ cluster: (nodeClass as ClusterApiNodeClass).spec.cluster }),
    harmless: ['maxPrice', 'machineTimeout'],
  },
  // A group's owner rolls its machines.
  ClusterAPIGroupNodeClass: { parts: () => ({}), harmless: 'all' },
  SimulatedNodeClass: { parts: () => ({}), harmless: ['imagesOnDisk', 'faults'] },
};

/** The changed fields of a class that may outdate its nodes. */
export function fieldsThatMayDrift(kind: string, stored: NodeClass | undefined, edited: NodeClass): string[] {
  const harmless = WRITTEN[kind]?.harmless ?? [];
  if (harmless === 'all') return [];
  return changedFields(stored?.spec, edited.spec).filter(
    (field) => field !== 'cachedImages' && !harmless.includes(field),
  );
}

/** A Cluster API class that names one type launches no other, and outdates the nodes of the others. */
export function onlyTypeOf(kind: string, { spec }: NodeClass): string | undefined {
  return kind === 'ClusterAPINodeClass' ? (spec as ClusterApiNodeClass['spec']).instanceType : undefined;
}

export interface WrittenChange {
  /** The parts that the edit is known to change, with their new values. */
  readonly revision: Revision;
  /** The changed fields whose effect only the cloud knows, such as a selector of images. */
  readonly lookedUp: readonly string[];
}

export function writtenChange(kind: string, stored: NodeClass | undefined, edited: NodeClass): WrittenChange {
  const revisionAs = (nodeClass: NodeClass): Revision => revisionOf(WRITTEN[kind]?.parts(nodeClass) ?? {});
  const fields = fieldsThatMayDrift(kind, stored, edited);
  if (!stored) return { revision: {}, lookedUp: fields };
  const [before, after] = [revisionAs(stored), revisionAs(edited)];
  const changed = changedParts(before, after);
  const showsInAPart = (field: string): boolean => {
    const spec = { ...stored.spec, [field]: (edited.spec as Parts)[field] };
    return changedParts(before, revisionAs({ ...stored, spec } as NodeClass)).length > 0;
  };
  const instanceType = fields.includes('instanceType') ? onlyTypeOf(kind, edited) : undefined;
  return {
    revision: {
      ...Object.fromEntries(Object.entries(after).filter(([part]) => changed.includes(part))),
      ...(instanceType !== undefined && revisionOf({ instanceType })),
    },
    lookedUp: fields.filter((field) => field !== 'instanceType' && !showsInAPart(field)),
  };
}

/** Resolves a class whose provider has no cloud to ask. It returns undefined for any other. */
export function resolveLocally(
  kind: string,
  nodeClass: NodeClass,
  catalog: readonly InstanceType[] | undefined,
): Resolution | undefined {
  if (kind !== SimulatedNodeClasses.kind) return undefined;
  return resolveSimulated(nodeClass as SimulatedNodeClass, catalog);
}
