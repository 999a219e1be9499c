// Azure lists its sizes only to a subscription. In these series, a size's name tells its CPUs and its memory.
import { labelsFromHardware, type InstanceType } from '../../capacity/instance-type.ts';
import { Label } from '../../model/labels.ts';
import type { Resources } from '../../model/resources.ts';
import { gpuLabelsOf, labelsFromName } from './hardware-labels.ts';

const CPUS = [2, 4, 8, 16, 32, 48, 64, 96];
const GIBIBYTE = 2 ** 30;
const MAX_PODS = 110;

/**
 * A size above `mostCpus` does not exist or breaks the ratio. Versions from 6 on are absent, since they boot only
 * from images that support NVMe.
 */
const SERIES: readonly (readonly [names: string, gibibytesPerCpu: number, mostCpus: number])[] = [
  ['Ds_v3 Ds_v4 Dds_v4', 4, 64],
  ['Das_v4 Ds_v5 Dds_v5 Das_v5 Dads_v5', 4, 96],
  ['Dls_v5 Dlds_v5', 2, 96],
  ['Dps_v5 Dpds_v5', 4, 48],
  ['Dpls_v5 Dplds_v5', 2, 64],
  ['Es_v3 Es_v4 Eds_v4', 8, 48],
  ['Eas_v4 Es_v5 Eds_v5 Eas_v5 Eads_v5', 8, 64],
  ['Eps_v5 Epds_v5', 8, 16],
  ['Fs_v2', 2, 64],
];

/** Sizes with whole NVIDIA GPUs, whose names do not tell their memory. */
const GPU_SIZES: readonly (readonly [name: string, cpus: number, gibibytes: number, gpus: number])[] = [
  ['NC4as_T4_v3', 4, 28, 1],
  ['NC8as_T4_v3', 8, 56, 1],
  ['NC16as_T4_v3', 16, 110, 1],
  ['NC64as_T4_v3', 64, 440, 4],
  ['NV36ads_A10_v5', 36, 440, 1],
  ['NV72ads_A10_v5', 72, 880, 2],
  ['NC24ads_A100_v4', 24, 220, 1],
  ['NC48ads_A100_v4', 48, 440, 2],
  ['NC96ads_A100_v4', 96, 880, 4],
  ['ND96asr_v4', 96, 900, 8],
  ['NC40ads_H100_v5', 40, 320, 1],
  ['NC80adis_H100_v5', 80, 640, 2],
  ['ND96isr_H100_v5', 96, 1900, 8],
];

/** The letter p after the number of CPUs marks an Arm processor. */
export function archOfSize(name: string): string {
  return /^[a-z]+_[a-z]+[\d-]+[a-z]*p/i.test(name) ? 'arm64' : 'amd64';
}

/** Whether a size of these series has a local disk, which an ephemeral OS disk needs. */
export function hasLocalDisk(name: string): boolean {
  return /^Standard_N|ds_v\d$|_v[23]$|as_v4$/.test(name);
}

type Size = Omit<InstanceType, 'offerings'>;

function sizeOf(name: string, cpus: number, gibibytes: number, devices?: Resources): Size {
  const capacity = { cpu: cpus * 1000, memory: gibibytes * GIBIBYTE, pods: MAX_PODS, ...devices };
  const labels = {
    ...labelsFromHardware(name, capacity),
    ...labelsFromName(name),
    ...gpuLabelsOf(name, capacity),
    [Label.arch]: archOfSize(name),
  };
  return { name, labels, capacity, overhead: {} };
}

export function commonSizes(): Size[] {
  const plain = SERIES.flatMap(([names, gibibytesPerCpu, mostCpus]) =>
    names
      .split(' ')
      .flatMap((series) =>
        CPUS.filter((cpus) => cpus <= mostCpus).map((cpus) =>
          sizeOf(`Standard_${series.slice(0, 1)}${cpus}${series.slice(1)}`, cpus, cpus * gibibytesPerCpu),
        ),
      ),
  );
  const withGpus = GPU_SIZES.map(([name, cpus, gibibytes, gpus]) =>
    sizeOf(`Standard_${name}`, cpus, gibibytes, { 'nvidia.com/gpu': gpus }),
  );
  return [...plain, ...withGpus];
}
