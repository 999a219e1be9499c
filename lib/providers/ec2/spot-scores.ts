// EC2's Spot placement scores say how likely a request is to succeed in each zone, from 1 to 10. A request for fewer
// than three types always scores low, and EC2 may limit how many different requests an account makes in a day. So
// types are scored in a few fixed groups, and the requests never change.
import {
  paginateGetSpotPlacementScores,
  type InstanceRequirementsWithMetadataRequest,
} from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../../runtime/clock.ts';
import type { Environment } from '../environment.ts';
import { allPages, safeMessage } from './calls.ts';
import type { AwsClients } from './clients.ts';
import { ARCHITECTURES, NVIDIA, type Arch, type Hardware } from './hardware.ts';

const LIFETIME = 15 * MINUTE;
/** A class waits for the scores, which it can do without. */
const PATIENCE = 5 * SECOND;
/** An account that has bought little spot may ask only about a few instances. */
const TARGET_INSTANCES = 3;
const GOOD_SCORE = 9;
/** The share of the price that each point below a good score is worth. */
const RISK_A_POINT = 0.03;
const MOST_SMALL_CPUS = 16;
const ACCELERATORS = ['amd.com/gpu', 'aws.amazon.com/neuron', 'habana.ai/gaudi'];

type Group = `${Arch} ${'small' | 'large'}` | 'nvidia';

function plain(
  arch: Arch,
  VCpuCount: { Min: number; Max?: number },
): InstanceRequirementsWithMetadataRequest {
  return {
    ArchitectureTypes: [ARCHITECTURES[arch]],
    InstanceRequirements: { VCpuCount, MemoryMiB: { Min: 0 }, AcceleratorCount: { Max: 0 } },
  };
}

const [SMALL, LARGE] = [{ Min: 1, Max: MOST_SMALL_CPUS }, { Min: MOST_SMALL_CPUS + 1 }];
const GROUPS: Readonly<Record<Group, InstanceRequirementsWithMetadataRequest>> = {
  'amd64 small': plain('amd64', SMALL),
  'amd64 large': plain('amd64', LARGE),
  'arm64 small': plain('arm64', SMALL),
  'arm64 large': plain('arm64', LARGE),
  nvidia: {
    ArchitectureTypes: ['x86_64'],
    InstanceRequirements: {
      VCpuCount: { Min: 1 },
      MemoryMiB: { Min: 0 },
      AcceleratorManufacturers: ['nvidia'],
    },
  },
};

/** Types with other accelerators are too few to be scored. */
function groupOf({ arch, cores, threadsPerCore, devices }: Hardware): Group | undefined {
  if (devices[NVIDIA]) return arch === 'amd64' ? 'nvidia' : undefined;
  if (ACCELERATORS.some((name) => devices[name])) return undefined;
  return `${arch} ${cores * threadsPerCore > MOST_SMALL_CPUS ? 'large' : 'small'}`;
}

/** By group, and then by zone id. */
export type SpotPlacementScores = ReadonlyMap<string, ReadonlyMap<string, number>>;

/** The share of its price that is worth paying to avoid this type in this zone. It is 0 where there is no score. */
export function spotRisk(scores: SpotPlacementScores, hardware: Hardware, zoneId: string): number {
  const score = scores.get(groupOf(hardware) ?? '')?.get(zoneId) ?? GOOD_SCORE;
  return Math.max(0, GOOD_SCORE - score) * RISK_A_POINT;
}

async function scoresOf(
  { ec2: client, region }: AwsClients,
  InstanceRequirementsWithMetadata: InstanceRequirementsWithMetadataRequest,
): Promise<Map<string, number>> {
  const request = {
    InstanceRequirementsWithMetadata,
    TargetCapacity: TARGET_INSTANCES,
    RegionNames: [region],
    SingleAvailabilityZone: true,
  };
  const pages = paginateGetSpotPlacementScores({ client }, request, {
    abortSignal: AbortSignal.timeout(PATIENCE),
  });
  const scores = await allPages(pages, (page) => page.SpotPlacementScores);
  return new Map(
    scores.map(({ AvailabilityZoneId = '', Score = GOOD_SCORE }) => [AvailabilityZoneId, Score]),
  );
}

/** All classes share one read. A group that cannot be read has no scores until the next. */
export function cachedSpotScores(
  clients: AwsClients,
  environment: Pick<Environment, 'clock' | 'warn'>,
): () => Promise<SpotPlacementScores | undefined> {
  async function read(): Promise<SpotPlacementScores> {
    const faults: string[] = [];
    const groups = Object.entries(GROUPS).map(async ([group, requirements]) => {
      const scores = await scoresOf(clients, requirements).catch(
        (error: unknown) => void faults.push(safeMessage(error)),
      );
      return [group, scores ?? new Map<string, number>()] as const;
    });
    const scores = new Map(await Promise.all(groups));
    if (faults[0])
      environment.warn(
        `spot is chosen without placement scores, as ec2:GetSpotPlacementScores failed (${faults[0]})`,
      );
    return scores;
  }
  const cache = new LRUCache<string, SpotPlacementScores>({
    max: 1,
    ttl: LIFETIME,
    ttlResolution: 0,
    perf: environment.clock,
    fetchMethod: read,
  });
  return () => cache.fetch(clients.region);
}
