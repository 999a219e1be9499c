import { z } from 'zod';
import { CAPACITY_TYPES } from '../model/labels.ts';
import { cachedImages, imageList } from './boot-fields.ts';
import { conditionsOnly } from './conditions.ts';
import { deviceGroups } from './device-fields.ts';
import { duration, metadata } from './fields.ts';
import { defineKind } from './kind.ts';
import { resourceList } from './resource-fields.ts';

const fault = z.strictObject({
  instanceType: z.string().optional().describe('Only this type is affected.'),
  zone: z.string().optional().describe('Only this zone is affected.'),
  capacityType: z.enum(CAPACITY_TYPES).optional().describe('Only this capacity type is affected.'),
  soldOut: z.boolean().optional().describe('Launches fail for lack of capacity.'),
  stock: z.int().min(0).optional().describe('Sold out while this many affected machines exist.'),
  neverBoots: z.boolean().optional().describe('The machine starts, but no Node registers.'),
  deviceNeverAppears: z.boolean().optional().describe('No device plugin or DRA driver reports anything.'),
  reports: resourceList
    .optional()
    .describe(
      'Capacity that the machine really has, in place of what was promised: less memory, 7 of 8 GPUs.',
    ),
  publishes: deviceGroups
    .optional()
    .describe('What its DRA drivers really publish, in place of what was predicted.'),
});

const spec = z.strictObject({
  catalog: z.string().optional().describe('An InstanceCatalog. The default is the built-in EC2 catalog.'),
  image: z.string().optional().describe('Any name. It stands for the machine image.'),
  cachedImages,
  imagesOnDisk: imageList.describe('What its machines really hold at boot. The default is cachedImages.'),
  bootDelay: duration.default('2s').describe('From launch until the Node is Ready.'),
  devicePluginDelay: duration
    .default('1s')
    .describe('From Ready until devices are reported, and ResourceSlices published.'),
  faults: z.array(fault).default([]).describe('Faults for the machines that are launched from now on.'),
});

const schema = z
  .object({ metadata, spec: spec.prefault({}).describe('How machines behave.'), status: conditionsOnly })
  .describe('A SimulatedNodeClass launches make-believe machines, which the sandbox turns into Nodes.');

export type SimulatedNodeClass = z.output<typeof schema>;

export const SimulatedNodeClasses = defineKind({
  kind: 'SimulatedNodeClass',
  plural: 'simulatednodeclasses',
  schema,
  columns: [{ name: 'Catalog', jsonPath: '.spec.catalog' }],
});
