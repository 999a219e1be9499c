import type { InstanceCatalog } from '../../api/instance-catalog.ts';
import { eksOverhead, eniMaxPods } from '../../capacity/eks-overhead.ts';
import { Label } from '../../model/labels.ts';
import { formatResources } from '../../model/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import { liveTypeCandidates, type TypeCandidate } from './candidates.ts';
import type { AwsClients } from './clients.ts';
import { USUAL_DISK } from './disks.ts';
import { EFA, podInterfacesOf } from './hardware.ts';
import { Ec2Prices } from './prices.ts';
import { cachedTypes } from './region.ts';

type Entry = InstanceCatalog['spec']['instanceTypes'][number];

function entryOf({ hardware, offerings }: TypeCandidate, region: string): Entry {
  const { name, arch, cards: [interfaces] = [], addressesPerInterface: addresses, efaCards } = hardware;
  const capacity = {
    cpu: hardware.cores * hardware.threadsPerCore * 1000,
    memory: hardware.memory,
    ...(interfaces && addresses ? { pods: eniMaxPods(interfaces, addresses) } : {}),
    'ephemeral-storage': USUAL_DISK,
    ...hardware.devices,
    ...podInterfacesOf(hardware),
    ...(efaCards.length > 0 && { [EFA]: efaCards.length }),
  };
  return {
    name,
    labels: {
      [Label.arch]: arch,
      [Label.region]: region,
      ...hardware.labels,
    },
    capacity: formatResources(capacity),
    overhead: formatResources(eksOverhead(capacity, arch)),
    offerings: offerings.map(({ zone, capacityType, price, priceUnknown }) => ({
      zone,
      capacityType,
      ...(!priceUnknown && { price }),
    })),
  };
}

/** Every type of the region, as an EKS node with the usual disk and all its EFAs would be. */
export async function liveCatalog(
  clients: AwsClients,
  clock: Clock,
  warn: (message: string) => void,
): Promise<Entry[]> {
  const { region } = clients;
  const types = await cachedTypes(clients, clock)();
  const prices = await new Ec2Prices({ clients, region, clock, warn }).current();
  return liveTypeCandidates(types, prices).map((candidate) => entryOf(candidate, region));
}
