// What a template cannot launch, though the catalog offers it. The provider would refuse it, or it would not boot.
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { InstanceType, Offering } from '../../capacity/instance-type.ts';
import { Label } from '../../model/labels.ts';
import { archOfSize, hasLocalDisk } from '../azure/common-sizes.ts';
import { nestedField, type Fields } from './fields.ts';
import { dialectOf, sizeEntry, statedType } from './infrastructure.ts';
import type { CapiTemplate } from './kinds.ts';

type ClassSpec = ClusterApiNodeClass['spec'];

/** A type, with its template and the machine that would be made of the two. */
export interface SizedType {
  readonly type: InstanceType;
  readonly template: CapiTemplate<Fields>;
  readonly machine: Fields;
}

const GRAVITON = /^(a1|[a-z]+\d+g[a-z\d-]*)\./;
const GOOGLE_ARM = /^(t2a|[cn]4a|a4x)-/;

function archOfName(kind: string, name: string): string | undefined {
  if (kind === 'AzureMachineTemplate') return archOfSize(name);
  if (kind === 'AWSMachineTemplate') return GRAVITON.test(name) ? 'arm64' : 'amd64';
  if (kind === 'GCPMachineTemplate') return GOOGLE_ARM.test(name) ? 'arm64' : 'amd64';
  return undefined;
}

/**
 * An image has one architecture. CAPA reports that of a pinned AMI. Otherwise it follows from the template's own
 * type, which may be a placeholder, so that only chooses among the architectures that the catalog has.
 */
function imageArch(
  spec: ClassSpec,
  { type, template, machine }: SizedType,
  all: readonly InstanceType[],
): string | undefined {
  const { kind } = spec.infrastructureTemplateRef;
  // A patch may name another image, and then the template tells nothing.
  const { ami, image, imageFamily, imageName, template: source } = sizeEntry(spec, type.name)?.patch ?? {};
  if (ami ?? image ?? imageFamily ?? imageName ?? source) return undefined;
  if (kind === 'AWSMachineTemplate') {
    // CAPA looks up an image for each machine's architecture.
    if (!nestedField(machine, 'ami', 'id')) return undefined;
    if (template.architecture) return template.architecture;
  }
  const own = statedType(spec, template.spec);
  const arch = template.architecture ?? (own && archOfName(kind, own));
  return all.some(({ labels }) => labels[Label.arch] === arch) ? arch : undefined;
}

/** Why no machine of this type can be made, if so. `all` is the whole catalog. */
export function whyUnsuited(
  spec: ClassSpec,
  sized: SizedType,
  all: readonly InstanceType[],
): string | undefined {
  const { type, template, machine } = sized;
  const { kind } = spec.infrastructureTemplateRef;
  const { cpu = 0, memory = 0 } = type.capacity;
  const arch = imageArch(spec, sized, all);
  if (arch && arch !== type.labels[Label.arch])
    return `is ${type.labels[Label.arch]}, and the template's image is for ${arch}`;
  if (kind === 'AzureMachineTemplate') {
    // The catalog's memory may be net of what the kernel keeps, and Azure has no size between 1 and 2 GiB with 2 CPUs.
    if (cpu <= 1000 || memory <= 2 ** 30) return 'is under the 2 CPUs and 2Gi that CAPZ needs';
    if (!spec.catalog && nestedField(machine, 'osDisk', 'diffDiskSettings') && !hasLocalDisk(type.name))
      return "has no local disk for the template's ephemeral OS disk";
  }
  const { numCPUs, numCoresPerSocket } = machine;
  if (kind === 'VSphereMachineTemplate' && dialectOf(spec).sizePaths && typeof numCPUs === 'number') {
    if (numCPUs < 2) return 'is under the 2 CPUs that CAPV needs';
    if (typeof numCoresPerSocket === 'number' && numCPUs % numCoresPerSocket > 0)
      return `has ${numCPUs} CPUs, which do not fill sockets of the template's ${numCoresPerSocket} cores`;
  }
  // An EC2 capacity reservation is for one type.
  const reserved = template.spec.capacityReservationId && statedType(spec, template.spec);
  const isInherited = machine.capacityReservationId === template.spec.capacityReservationId;
  if (isInherited && reserved !== type.name && all.some(({ name }) => name === reserved))
    return `is not the type of the template's capacity reservation, ${String(reserved)}`;
  return undefined;
}

/** Whether the machine can be bought in this way. Only AWS and Azure are told of a reservation by the template. */
export function suitsMarket(spec: ClassSpec, machine: Fields, { capacityType }: Offering): boolean {
  const {
    capacityReservationId,
    capacityReservationGroupID,
    capacityReservationPreference: preference,
  } = machine;
  const isBound =
    Boolean(capacityReservationId || capacityReservationGroupID) || preference === 'CapacityReservationsOnly';
  if (capacityType === 'spot') return !isBound;
  if (capacityType !== 'reserved' || !/^(AWS|Azure)/.test(spec.infrastructureTemplateRef.kind)) return true;
  return isBound || preference === 'Open';
}
