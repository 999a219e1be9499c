// Azure lists how many GPUs a size has and nothing else about them, and it counts a part of one as one.

/** `grid-v20` is the newer GRID branch, and `cuda-470` the last that knows the K80. */
export type GpuDriver = 'cuda' | 'cuda-470' | 'grid' | 'grid-v20' | 'amdgpu';

export interface Gpu {
  /** Absent for a size that is newer than the table and does not name its GPU. */
  readonly name: string | undefined;
  readonly maker: 'nvidia' | 'amd';
  readonly driver: GpuDriver;
  /** MiB that the VM gets of one GPU, by the card's nominal size. Absent if it is not known. */
  readonly memory: number | undefined;
  readonly isPartial: boolean;
}

/** `cpusOfWhole` is for a series whose smaller sizes share a card in proportion to their CPUs. */
type Series = readonly [
  sizes: RegExp,
  name: string,
  gibibytes: number,
  driver: GpuDriver,
  cpusOfWhole?: number,
];

/** The first match counts. The patterns see a name in lower case, without `standard_` and `_promo`. */
const SERIES: readonly Series[] = [
  [/^nv.*_a10_v5$/, 'a10', 24, 'grid', 36],
  [/^nc.*_a10_v4$/, 'a10', 24, 'grid', 32],
  [/_rtxpro6000bse_/, 'rtxpro6000bse', 96, 'grid-v20', 144],
  [/_t4_/, 't4', 16, 'cuda'],
  [/^nd\d+asr(_a100)?_v4$/, 'a100', 40, 'cuda'],
  [/_a100_|^nd\d+ams_v4$/, 'a100', 80, 'cuda'],
  [/^nc.*_h100_/, 'h100', 94, 'cuda'],
  [/_h100_/, 'h100', 80, 'cuda'],
  [/_h200_/, 'h200', 141, 'cuda'],
  [/_gb200_/, 'gb200', 192, 'cuda'],
  [/_gb300_/, 'gb300', 288, 'cuda'],
  [/^nc\d+r?$/, 'k80', 12, 'cuda-470'],
  [/^nc\d+r?s_v2$/, 'p100', 16, 'cuda'],
  [/^nc\d+r?s_v3$|^nd40s_v[23]$/, 'v100', 16, 'cuda'],
  [/^nd40rs_v2$/, 'v100', 32, 'cuda'],
  [/^nd\d+r?s$/, 'p40', 24, 'cuda'],
  [/^nv\d+(r|s_v[23])?$/, 'm60', 8, 'cuda'],
  [/^nv\d+as_v4$/, 'mi25', 16, 'amdgpu', 32],
  [/_v620(_|$)/, 'v620', 32, 'amdgpu', 32],
  [/_v710_/, 'v710', 24, 'amdgpu', 24],
  [/_mi300x_/, 'mi300x', 192, 'amdgpu'],
];

/** Each generation of the RTX PRO 6000 sizes has its own count of CPUs to a card, so a share is rounded to these. */
const SHARES = [1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 1];

function shareOf(cpus: number, cpusOfWhole = cpus): number {
  return SHARES.find((share) => share * cpusOfWhole >= cpus - 0.5) ?? 1;
}

/** The GPU of a VM size, by the size's name. The NP and NM sizes have FPGAs and video cards, which are none. */
export function gpuOf(size: string): Gpu | undefined {
  const short = size.toLowerCase().replace(/^standard_|_promo$/g, '');
  const [, cpus] = /^n[cdgv]c?(\d+)/.exec(short) ?? [];
  if (!cpus) return undefined;
  const series = SERIES.find(([sizes]) => sizes.test(short));
  if (!series) {
    const [, name] = /_([a-z]+\d{2,}[a-z]*)_v\d+$/.exec(short) ?? [];
    const isAmd = /^(mi\d|v[6-9]\d\d)/.test(name ?? '');
    return {
      name,
      maker: isAmd ? 'amd' : 'nvidia',
      driver: isAmd ? 'amdgpu' : 'cuda',
      memory: undefined,
      isPartial: false,
    };
  }
  const [, name, gibibytes, driver, cpusOfWhole] = series;
  const share = shareOf(Number(cpus), cpusOfWhole);
  const memory = Math.round(gibibytes * 1024 * share);
  return { name, maker: driver === 'amdgpu' ? 'amd' : 'nvidia', driver, memory, isPartial: share < 1 };
}
