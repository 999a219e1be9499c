import { z } from 'zod';
import { CAPACITY_TYPES } from '../model/labels.ts';
import { conditionsOnly } from './conditions.ts';
import { storedDeviceGroups } from './device-fields.ts';
import { metadata } from './fields.ts';
import { defineKind } from './kind.ts';
import { taint } from './label-fields.ts';

const strings = z.record(z.string(), z.string());

const spec = z.object({
  instanceType: z.string().describe('The machine type.'),
  zone: z.string().describe('Where it runs.'),
  capacityType: z.enum(CAPACITY_TYPES).describe('How it was bought.'),
  tags: strings.describe('As a cloud would keep them: the cluster, the pool and the claim.'),
  hardware: strings.describe('The CPU, memory and disk that the machine really has.'),
  devices: strings.describe('What its device plugins will report.'),
  slices: storedDeviceGroups.optional().describe('What its DRA drivers will publish.'),
  images: z.array(z.string()).optional().describe('The container images on its disk at boot.'),
  bootData: z
    .object({
      labels: strings.describe('The kubelet registers with these.'),
      taints: z.array(taint).describe('The kubelet registers with these.'),
      maxPods: z.int().describe('The most pods.'),
      reserved: strings.describe('Kept from pods.'),
      hugepages: strings.describe('Reserved by the kernel.'),
    })
    .describe('What Updraft told the machine.'),
  bootDelay: z.string().describe('From launch until the Node is Ready, or Never.'),
  devicePluginDelay: z.string().describe('From Ready until devices are reported, or Never.'),
});

const schema = z
  .object({ metadata, spec: spec.describe('The machine.'), status: conditionsOnly })
  .describe('A SimulatedInstance is one machine of the simulated cloud. Its fields are internal.');

export type SimulatedInstance = z.output<typeof schema>;

export const SimulatedInstances = defineKind({
  kind: 'SimulatedInstance',
  plural: 'simulatedinstances',
  schema,
  internal: true,
  columns: [
    { name: 'Type', jsonPath: '.spec.instanceType' },
    { name: 'Zone', jsonPath: '.spec.zone' },
    { name: 'Capacity', jsonPath: '.spec.capacityType' },
  ],
});
