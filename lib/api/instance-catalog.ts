import { z } from 'zod';
import { CAPACITY_TYPES } from '../model/labels.ts';
import { conditionsOnly } from './conditions.ts';
import { deviceGroups } from './device-fields.ts';
import { checked, checkedMap, metadata, price } from './fields.ts';
import { defineKind } from './kind.ts';
import { labelValueField, qualifiedNameProblem } from './label-fields.ts';
import { resourceList } from './resource-fields.ts';

function repeated(names: readonly string[]): string | undefined {
  const seen = new Set<string>();
  return names.find((name) => seen.size === seen.add(name).size);
}

const offering = z.strictObject({
  zone: labelValueField.min(1).describe('Becomes the zone label.'),
  capacityType: z.enum(CAPACITY_TYPES).default('on-demand').describe('How it is bought.'),
  price: price.optional().describe('Dollars an hour. An offering without one is a last resort.'),
  available: z.int().min(0).optional().describe('How many more machines it has, as in a reservation.'),
});

const instanceType = z.strictObject({
  name: labelValueField.min(1).describe('Becomes the instance-type label.'),
  labels: checkedMap(labelValueField, qualifiedNameProblem)
    .default({})
    .describe('Node labels. The architecture is amd64 and the system linux unless given.'),
  capacity: checked(resourceList, (capacity) => {
    const missing = ['cpu', 'memory'].find((name) => capacity[name] === undefined);
    return missing && `needs ${missing}`;
  }).describe('What the machine has. `pods` is 110 unless given.'),
  overhead: resourceList
    .default({})
    .describe('What the system takes. A margin for the file system also comes off `ephemeral-storage`.'),
  diskPrice: price
    .optional()
    .describe(
      "Dollars an hour for its disks, on top of each offering's price. It outranks the price of the disks that a class states.",
    ),
  attachLimits: z
    .record(z.string(), z.int().min(0))
    .optional()
    .describe('The most volumes, by CSI driver. Without it, nodes of this type that already run tell.'),
  devices: deviceGroups
    .optional()
    .describe(
      "What DRA drivers will publish on it. NVIDIA's follow from `nvidia.com/gpu` unless they are given.",
    ),
  offerings: checked(z.array(offering).min(1), (offerings) => {
    const twice = repeated(offerings.map(({ zone, capacityType }) => `${capacityType} in ${zone}`));
    return twice && `lists ${twice} twice: keep one`;
  }).describe('Where and how it can be bought.'),
});

const spec = z.strictObject({
  instanceTypes: checked(z.array(instanceType).max(5000), (types) => {
    const twice = repeated(types.map(({ name }) => name));
    return twice && `lists ${twice} twice: merge the two`;
  }).describe('The machines on offer.'),
});

const schema = z
  .object({ metadata, spec: spec.describe('The catalog.'), status: conditionsOnly })
  .describe('An InstanceCatalog lists machine types with their prices, for any node class to name.');

export type InstanceCatalog = z.output<typeof schema>;

export const InstanceCatalogs = defineKind({
  kind: 'InstanceCatalog',
  plural: 'instancecatalogs',
  schema,
  columns: [],
});
