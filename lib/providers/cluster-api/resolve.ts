import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { InstanceType, Offering, ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { leastOverheadOf } from '../reservations.ts';
import { pauseOf, type MachineBlueprint } from './blueprint.ts';
import { templateDiskPrice } from './disks.ts';
import { lastItems } from './bootstrap-dialect.ts';
import { checkBootstrap, templateFlags } from './bootstrap.ts';
import { dialectOf } from './infrastructure.ts';
import { UNINITIALIZED_TAINT, type CapiCluster } from './kinds.ts';
import { CapiRefusal } from './refusal.ts';

type ClassSpec = ClusterApiNodeClass['spec'];

/** Azure calls the zone `eastus-1` the failure domain `1`. A Cluster that lists no domains is taken to have any. */
export function failureDomainOf({ status }: CapiCluster, zone: string): string | undefined {
  const domains = status.failureDomains.map(({ name }) => name);
  if (domains.length === 0 || domains.includes(zone)) return zone;
  return domains.find((domain) => /^\d+$/.test(domain) && zone.endsWith(`-${domain}`));
}

/** The failure domain that a Machine in this zone is given, if any. */
export function machineFailureDomain(
  spec: ClassSpec,
  cluster: CapiCluster,
  zone: string,
): string | undefined {
  const hasNone = dialectOf(spec).domainsAreDefined && cluster.status.failureDomains.length === 0;
  return spec.setFailureDomain && !hasNone ? (failureDomainOf(cluster, zone) ?? zone) : undefined;
}

/** Given to each type and, if it names one, to the class: so naming a type drifts only the nodes of others. */
export function typeRevision(instanceType: string): Revision {
  return revisionOf({ instanceType });
}

interface Rule {
  readonly field: string;
  readonly allows: (offering: Offering, type: InstanceType) => boolean;
  /** Completes "the catalog has no offering". */
  readonly wanted: string;
}

function rulesOf(spec: ClassSpec, cluster: CapiCluster): Rule[] {
  const { instanceType, maxPrice, setFailureDomain, infrastructureTemplateRef } = spec;
  const domains = cluster.status.failureDomains.map(({ name }) => name).join(', ');
  return [
    {
      field: 'spec.instanceType',
      allows: (_, { name }) => instanceType === undefined || name === instanceType,
      wanted: instanceType === undefined ? 'at all' : `of ${instanceType}`,
    },
    {
      field: 'spec.catalog',
      allows: ({ zone }) => !setFailureDomain || failureDomainOf(cluster, zone) !== undefined,
      wanted: `in the Cluster's failure domains (${domains})`,
    },
    {
      field: 'spec.catalog',
      allows: ({ capacityType }) => capacityType !== 'spot' || dialectOf(spec).market !== undefined,
      wanted: `but spot, which Updraft cannot ask of a ${infrastructureTemplateRef.kind}`,
    },
    {
      field: 'spec.maxPrice',
      allows: ({ price, priceUnknown }) =>
        maxPrice === undefined || (!priceUnknown && price <= Number(maxPrice)),
      wanted: `left that costs ${maxPrice} or less`,
    },
  ];
}

/** The catalog, narrowed to what the class and its Cluster allow. Throws a Refusal if that is nothing. */
export function resolveCapiClass(
  spec: ClassSpec,
  { cluster, infrastructure, bootstrap, revision, version }: MachineBlueprint,
  catalog: readonly InstanceType[],
): ResolvedClass {
  checkBootstrap(spec.bootstrapTemplateRef, bootstrap.spec, version);
  let types = catalog;
  for (const { field, allows, wanted } of rulesOf(spec, cluster)) {
    types = types
      .map((type) => ({ ...type, offerings: type.offerings.filter((offering) => allows(offering, type)) }))
      .filter(({ offerings }) => offerings.length > 0);
    if (types.length === 0) throw new CapiRefusal(field, `catalog ${spec.catalog} has no offering ${wanted}`);
  }
  const diskPrice = templateDiskPrice(spec.infrastructureTemplateRef.kind, infrastructure.spec);
  const podLimit =
    Number(lastItems(templateFlags(spec.bootstrapTemplateRef, bootstrap.spec), 'max-pods')[0]) || Infinity;
  return {
    instanceTypes: types.map((type) => ({
      ...type,
      capacity: { ...type.capacity, pods: Math.min(type.capacity.pods ?? 0, podLimit) },
      diskPrice: type.diskPrice ?? diskPrice,
      leastOverhead: leastOverheadOf({ catalog: spec.catalog }, type.capacity),
      revision: typeRevision(type.name),
    })),
    revision: { ...revision, ...(spec.instanceType !== undefined && typeRevision(spec.instanceType)) },
    bootProfile: `cluster-api/${digest(revision)}`,
    startupTaints: [UNINITIALIZED_TAINT],
    paused: pauseOf(cluster),
  };
}
