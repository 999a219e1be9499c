import type { QemuSpec } from '../../api/qemu-node-class.ts';
import type { InstanceType, ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { Label } from '../../model/labels.ts';
import type { Resources } from '../../model/resources.ts';
import { Misconfiguration } from '../provider.ts';
import { qemuParts } from '../written-parts.ts';
import { overheadOf, podLimit } from '../reservations.ts';
import type { MachineSpec } from './host-api.ts';

const MEBIBYTE = 2 ** 20;
const DEFAULT_DISK = 20 * 2 ** 30;
const ARCH = 'amd64';

/** Rounded up, so that a machine has at least what was planned. */
export function guestHardwareOf(capacity: Resources): Pick<MachineSpec, 'cpus' | 'memoryMiB' | 'diskMiB'> {
  const { cpu = 0, memory = 0, 'ephemeral-storage': disk = DEFAULT_DISK } = capacity;
  return {
    cpus: Math.ceil(cpu / 1000),
    memoryMiB: Math.ceil(memory / MEBIBYTE),
    diskMiB: Math.ceil(disk / MEBIBYTE),
  };
}

/**
 * A guest image reserves nothing by itself, so the overhead is that of a cloud's class with no catalog: what the
 * boot data reserves, and what the kernel hides. A catalog's own overhead counts where it is larger.
 */
function instanceType({ kubelet }: QemuSpec, entry: InstanceType): InstanceType {
  const capacity = {
    'ephemeral-storage': DEFAULT_DISK,
    ...entry.capacity,
    pods: podLimit(kubelet, entry.capacity.pods ?? 0, guestHardwareOf(entry.capacity).cpus),
  };
  const overhead = { ...overheadOf({ kubelet }, { arch: ARCH }, capacity) };
  for (const [name, amount] of Object.entries(entry.overhead)) {
    overhead[name] = Math.max(amount, overhead[name] ?? 0);
  }
  return { ...entry, capacity, overhead };
}

function whyLeftOut({ labels, capacity }: InstanceType, imageMiB: number): string | undefined {
  const { [Label.arch]: arch = ARCH, [Label.os]: os = 'linux' } = labels;
  if (arch !== ARCH || os !== 'linux') return `it is ${os}/${arch}, but guests are linux/${ARCH}`;
  const { cpus, memoryMiB, diskMiB } = guestHardwareOf(capacity);
  if (cpus === 0 || memoryMiB === 0) return 'its cpu and memory must be above 0';
  return diskMiB < imageMiB
    ? `its ${diskMiB}Mi of ephemeral-storage cannot hold the image's ${imageMiB}Mi`
    : undefined;
}

/** What was read for a class. A plan from files reads neither. */
interface Readings {
  readonly imageMiB?: number;
  readonly userData?: string;
}

export function resolveQemu(
  spec: QemuSpec,
  catalog: readonly InstanceType[],
  { imageMiB = 0, userData }: Readings = {},
): ResolvedClass {
  const reasons = new Map<string, string>();
  for (const entry of catalog) {
    const reason = whyLeftOut(entry, imageMiB);
    if (reason) reasons.set(entry.name, reason);
  }
  if (reasons.size === catalog.length) {
    const [example = 'it lists none'] = [...reasons].map(([name, reason]) => `for ${name}, ${reason}`);
    throw new Misconfiguration('spec.catalog', `no type of ${spec.catalog} can be launched: ${example}`);
  }
  const revision = revisionOf(qemuParts(spec, userData));
  return {
    instanceTypes: catalog
      .filter(({ name }) => !reasons.has(name))
      .map((entry) => ({
        ...instanceType(spec, entry),
        revision: revisionOf(guestHardwareOf(entry.capacity)),
      })),
    bootProfile: `qemu/${digest(revision)}`,
    revision,
    leftOut: Object.fromEntries(reasons),
  };
}
