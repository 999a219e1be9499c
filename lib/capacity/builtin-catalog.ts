import type { InstanceCatalog } from '../api/instance-catalog.ts';
import { Label, type Labels } from '../model/labels.ts';
import { formatResources, POD_ENI } from '../model/resources.ts';
import {
  FAMILY_FACTS,
  PRICES_DATE,
  REGION,
  ROWS,
  type HardwareFacts,
  type Row,
} from './builtin-catalog-data.ts';
import { eksOverhead, eniMaxPods } from './eks-overhead.ts';

/** How messages refer to the built-in catalog. */
export const BUILTIN_CATALOG = `the built-in catalog (EC2 ${REGION}, on-demand prices of ${PRICES_DATE})`;

const DISK = 20 * 2 ** 30;

const KEYS: Readonly<Record<string, string>> = Label;

function labelsOf(name: string, own: HardwareFacts): Labels {
  const facts = { ...FAMILY_FACTS[name.slice(0, name.indexOf('.'))], ...own };
  return Object.fromEntries(Object.entries(facts).map(([fact, value]) => [KEYS[fact] ?? fact, value]));
}

function entry(row: Row): InstanceCatalog['spec']['instanceTypes'][number] {
  const [name, arch, cpus, memoryMiB, interfaces, addresses, zoneLetters, price, podEnis, facts, devices] =
    row;
  const capacity = {
    cpu: cpus * 1000,
    memory: memoryMiB * 2 ** 20,
    pods: eniMaxPods(interfaces, addresses),
    'ephemeral-storage': DISK,
    ...devices,
    ...(podEnis > 0 && { [POD_ENI]: podEnis }),
  };
  return {
    name,
    labels: {
      [Label.arch]: arch,
      [Label.region]: REGION,
      ...labelsOf(name, facts),
    },
    capacity: formatResources(capacity),
    overhead: formatResources(eksOverhead(capacity, arch)),
    offerings: zoneLetters
      .split('')
      .map((letter) => ({ zone: REGION + letter, capacityType: 'on-demand', price })),
  };
}

/** Common EC2 families, for work without a cloud account. Spot prices move too fast to be shipped. */
export function builtinCatalog(): InstanceCatalog {
  return { metadata: { name: 'builtin' }, spec: { instanceTypes: ROWS.map(entry) } };
}
