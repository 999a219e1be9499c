// Azure lists its sizes only to a subscription. In these series, a size's name tells its CPUs and its memory.
import { labelsFromHardware, type InstanceType } from '../../capacity/instance-type.ts';
import { Label } from '../../model/labels.ts';
import { labelsFromName } from './hardware-labels.ts';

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

/** The letter p after the number of CPUs marks an Arm processor. */
export function archOfSize(name: string): string {
  return /^[a-z]+_[a-z]+[\d-]+[a-z]*p/i.test(name) ? 'arm64' : 'amd64';
}

/** Whether a size of these series has a local disk, which an ephemeral OS disk needs. */
export function hasLocalDisk(name: string): boolean {
  return /ds_v\d$|_v[23]$|as_v4$/.test(name);
}

export function commonSizes(): Omit<InstanceType, 'offerings'>[] {
  return SERIES.flatMap(([names, gibibytesPerCpu, mostCpus]) =>
    names.split(' ').flatMap((series) =>
      CPUS.filter((cpus) => cpus <= mostCpus).map((cpus) => {
        const name = `Standard_${series.slice(0, 1)}${cpus}${series.slice(1)}`;
        const capacity = { cpu: cpus * 1000, memory: cpus * gibibytesPerCpu * GIBIBYTE, pods: MAX_PODS };
        const labels = {
          ...labelsFromHardware(name, capacity),
          ...labelsFromName(name),
          [Label.arch]: archOfSize(name),
        };
        return { name, labels, capacity, overhead: {} };
      }),
    ),
  );
}
