import { z } from 'zod';
import { parseVersion } from '../model/version.ts';
import { clusterApiFields, objectNameField } from './cluster-api-fields.ts';
import { conditionsOnly } from './conditions.ts';
import { checked, metadata, price, UNTYPED } from './fields.ts';
import { cachedImages } from './boot-fields.ts';
import { defineKind } from './kind.ts';

const templateKind = checked(z.string().max(63), (value) =>
  /^[A-Z][A-Za-z\d]*Template$/.test(value)
    ? undefined
    : `"${value}" is not the kind of a template, such as AWSMachineTemplate`,
);

const fieldPath = checked(z.string().max(253), (value) => {
  if (!/^spec(\.[A-Za-z][A-Za-z\d]*)+$/.test(value))
    return `"${value}" is not a field of the machine's spec: write one such as spec.instanceType`;
  const reserved = value.split('.').find((step) => step === 'prototype' || step in Object.prototype);
  return reserved && `"${reserved}" cannot be the name of a field`;
});

const version = checked(z.string(), (value) =>
  parseVersion(value)?.numbers.length === 3 ? undefined : `"${value}" is not a version such as v1.34.3`,
);

const templateName = objectNameField.describe("The template's name, in the Cluster's namespace.");

const size = z.strictObject({
  instanceType: z.string().min(1).describe("The type's name in the catalog."),
  templateName: objectNameField
    .optional()
    .describe('A template of the same kind, which this type is cloned from instead.'),
  patch: z
    .record(z.string(), z.unknown())
    .optional()
    .meta({ [UNTYPED]: true, description: "A JSON merge patch of the infrastructure machine's `spec`." }),
});

const sizes = checked(z.array(size).max(200), (all) => {
  const names = all.map(({ instanceType }) => instanceType);
  const twice = names.find((each, at) => names.indexOf(each) !== at);
  return twice && `lists ${twice} twice: merge the two`;
});

const spec = z.strictObject({
  cluster: clusterApiFields.cluster,
  kubeconfigSecretRef: clusterApiFields.kubeconfigSecretRef,
  infrastructureTemplateRef: z
    .strictObject({
      apiGroup: objectNameField
        .default('infrastructure.cluster.x-k8s.io')
        .describe("The template's API group."),
      kind: templateKind.describe('As in AWSMachineTemplate.'),
      name: templateName,
    })
    .describe('Cloned for each machine, with the chosen type and spot setting.'),
  bootstrapTemplateRef: z
    .strictObject({
      apiGroup: objectNameField.default('bootstrap.cluster.x-k8s.io').describe("The template's API group."),
      kind: templateKind.default('KubeadmConfigTemplate').describe('As in RKE2ConfigTemplate.'),
      name: templateName,
    })
    .describe(
      'Cloned for each machine. Those of kubeadm, nodeadm, EKS, RKE2, k3s and Talos gain its labels, taints, max pods and hugepages.',
    ),
  version: version
    .optional()
    .describe("Of Kubernetes. The default is the control plane's, once it has finished upgrading."),
  catalog: z
    .string()
    .min(1)
    .optional()
    .describe(
      "The InstanceCatalog that gives sizes, zones and prices. AWS and Azure templates default to their cloud's.",
    ),
  instanceType: z.string().min(1).optional().describe('Launch this type of the catalog and no other.'),
  cachedImages,
  maxPrice: price.optional().describe("The most that one machine may cost an hour, by the catalog's price."),
  instanceTypePath: fieldPath
    .optional()
    .describe(
      "The infrastructure machine's field that takes the type. Known for AWS, Azure, GCP and vSphere's supervisor.",
    ),
  sizePaths: z
    .strictObject({
      cpus: fieldPath.optional().describe('Takes the number of CPUs.'),
      memoryMiB: fieldPath.optional().describe('Takes the memory in MiB.'),
      diskGiB: fieldPath.optional().describe('Takes `ephemeral-storage` in GiB, if the type states it.'),
    })
    .optional()
    .describe(
      "The infrastructure machine's fields that take the catalog's figures as integers. Known for vSphere.",
    ),
  sizes: sizes.optional().describe('Types that have a template or a patch of their own.'),
  setFailureDomain: z
    .boolean()
    .default(true)
    .describe("Whether an offering's zone becomes the Machine's failure domain."),
  machineTimeout: clusterApiFields.machineTimeout,
});

const schema = z
  .object({ metadata, spec: spec.describe('What Machines are made from.'), status: conditionsOnly })
  .describe('A ClusterAPINodeClass launches Cluster API Machines of any size from one pair of templates.');

export type ClusterApiNodeClass = z.output<typeof schema>;

export const ClusterApiNodeClasses = defineKind({
  kind: 'ClusterAPINodeClass',
  plural: 'clusterapinodeclasses',
  schema,
  columns: [
    { name: 'Cluster', jsonPath: '.spec.cluster.name' },
    { name: 'Template', jsonPath: '.spec.infrastructureTemplateRef.name' },
    { name: 'Catalog', jsonPath: '.spec.catalog' },
  ],
});
