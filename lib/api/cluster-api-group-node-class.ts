import { z } from 'zod';
import { cachedImages } from './boot-fields.ts';
import { clusterApiFields } from './cluster-api-fields.ts';
import { conditionsOnly } from './conditions.ts';
import { metadata } from './fields.ts';
import { defineKind } from './kind.ts';
import { nodeSelector } from './label-fields.ts';

const spec = z.strictObject({
  cluster: clusterApiFields.cluster,
  kubeconfigSecretRef: clusterApiFields.kubeconfigSecretRef,
  selector: nodeSelector
    .optional()
    .describe(
      "Picks MachineDeployments and MachinePools by their own labels. The default is those that have the cluster autoscaler's minimum and maximum.",
    ),
  catalog: z
    .string()
    .min(1)
    .optional()
    .describe('An InstanceCatalog that gives prices, by type or by group.'),
  cachedImages,
  machineTimeout: clusterApiFields.machineTimeout,
});

const schema = z
  .object({ metadata, spec: spec.describe('Which groups are scaled.'), status: conditionsOnly })
  .describe('A ClusterAPIGroupNodeClass scales MachineDeployments and MachinePools that already exist.');

export type ClusterApiGroupNodeClass = z.output<typeof schema>;

export const ClusterApiGroupNodeClasses = defineKind({
  kind: 'ClusterAPIGroupNodeClass',
  plural: 'clusterapigroupnodeclasses',
  schema,
  columns: [
    { name: 'Cluster', jsonPath: '.spec.cluster.name' },
    { name: 'Catalog', jsonPath: '.spec.catalog' },
  ],
});
