import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { InstanceType, Offering, ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { didYouMean, someOf } from '../../model/messages.ts';
import { NO_ZONE } from '../azure/names.ts';
import { leastOverheadOf } from '../reservations.ts';
import { infrastructureRevision, pauseOf, type MachineBlueprint } from './blueprint.ts';
import { checkBootstrap, templateFlags, whyFixed } from './bootstrap.ts';
import { lastItems } from './bootstrap-dialect.ts';
import { templateDiskPrice } from './disks.ts';
import { estimated } from './estimates.ts';
import { dialectOf, sizedSpec, sizeFigures, sizeEntry, templateOf } from './infrastructure.ts';
import { UNINITIALIZED_TAINT, type CapiCluster } from './kinds.ts';
import { CapiRefusal } from './refusal.ts';
import { suitsMarket, whyUnsuited, type SizedType } from './suitability.ts';

type ClassSpec = ClusterApiNodeClass['spec'];

/** Azure calls the zone `eastus-1` the failure domain `1`. A Cluster that lists no domains is taken to have any. */
function failureDomainOf({ status }: CapiCluster, zone: string): string | undefined {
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
  const isZoneless = spec.infrastructureTemplateRef.kind === 'AzureMachineTemplate' && zone === NO_ZONE;
  const hasNone =
    (isZoneless || dialectOf(spec).domainsAreDefined) && cluster.status.failureDomains.length === 0;
  return spec.setFailureDomain && !hasNone ? (failureDomainOf(cluster, zone) ?? zone) : undefined;
}

/** Given to each type and, if it names one, to the class: so naming a type drifts only the nodes of others. */
function typeRevision(instanceType: string): Revision {
  return revisionOf({ instanceType });
}

interface Rule {
  readonly field: string;
  readonly allows: (offering: Offering, sized: SizedType) => boolean;
  /** Completes "the catalog has no offering". */
  readonly wanted: string;
}

function rulesOf(spec: ClassSpec, cluster: CapiCluster, leftOut: Readonly<Record<string, string>>): Rule[] {
  const { instanceType, maxPrice, setFailureDomain, infrastructureTemplateRef } = spec;
  const domains = cluster.status.failureDomains.map(({ name }) => name).join(', ');
  return [
    {
      field: 'spec.instanceType',
      allows: (_, { type }) => instanceType === undefined || type.name === instanceType,
      wanted: instanceType === undefined ? 'at all' : `of ${instanceType}`,
    },
    {
      field: 'spec.infrastructureTemplateRef',
      allows: (_, { type }) => !Object.hasOwn(leftOut, type.name),
      wanted: `that suits the template: ${leftOut[instanceType ?? ''] ?? Object.values(leftOut)[0]}`,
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
      field: 'spec.infrastructureTemplateRef',
      allows: (offering, { machine }) => suitsMarket(spec, machine, offering),
      wanted:
        'that suits the template: a reserved one needs it to name a capacity reservation, and spot needs it to name none',
    },
    {
      field: 'spec.maxPrice',
      // Where spot has no known price, its ceiling is given, and the bid holds it to the limit.
      allows: ({ price, priceUnknown }) =>
        maxPrice === undefined || ((!priceUnknown || price > 0) && price <= Number(maxPrice)),
      wanted: `left that costs ${maxPrice} or less`,
    },
  ];
}

const catalogName = ({ catalog }: ClassSpec): string =>
  catalog ? `catalog ${catalog}` : 'the built-in catalog';

/** A class that cannot write a size launches its template as it is, and that can be the size of one type only. */
function checkSizes(spec: ClassSpec, catalog: readonly InstanceType[]): void {
  const names = catalog.map(({ name }) => name);
  const stray = spec.sizes?.find(({ instanceType }) => !names.includes(instanceType))?.instanceType;
  if (stray)
    throw new CapiRefusal(
      'spec.sizes',
      `${catalogName(spec)} has no type ${stray}.${didYouMean(stray, names)}`,
    );
  const { typePath, sizePaths = {} } = dialectOf(spec);
  if (typePath || spec.instanceType || Object.keys(sizePaths).length > 0) return;
  const alike = names.filter((name) => !sizeEntry(spec, name)?.templateName && !sizeEntry(spec, name)?.patch);
  if (alike.length > 1)
    throw new CapiRefusal(
      'spec.instanceTypePath',
      `is needed for ${spec.infrastructureTemplateRef.kind}, or ${someOf(alike)} would all be the same machine: name the field that takes the type, as in spec.flavor, or use sizePaths or sizes, or keep to one type`,
    );
}

/** A type with a template of its own drifts with that one, and not with the class's. */
function revisionFor(spec: ClassSpec, { type, template }: SizedType): Revision {
  const { templateName, patch } = sizeEntry(spec, type.name) ?? {};
  return {
    ...typeRevision(type.name),
    ...(templateName && infrastructureRevision(spec, template)),
    ...revisionOf({ size: { figures: sizeFigures(spec, type), patch } }),
  };
}

/** A ClusterClass does not edit a template of its own: it makes one with a new name, and deletes the old. */
function topologyNotes({ infrastructure, sizeTemplates, bootstrap }: MachineBlueprint): string[] {
  return [infrastructure, ...sizeTemplates.values(), bootstrap]
    .filter(({ stored }) => Object.hasOwn(stored.labels, 'topology.cluster.x-k8s.io/owned'))
    .map(
      ({ stored: { kind, name } }) =>
        `${kind} ${name} belongs to the Cluster's topology, whose next change deletes it and stops this class's launches: use a copy without the topology's labels`,
    );
}

/** The catalog, narrowed to what the class, its templates and its Cluster allow. Throws a Refusal if that is nothing. */
export function resolveCapiClass(
  spec: ClassSpec,
  blueprint: MachineBlueprint,
  catalog: readonly InstanceType[],
): ResolvedClass {
  const { cluster, bootstrap, revision, version } = blueprint;
  checkBootstrap(spec.bootstrapTemplateRef, bootstrap.spec, version);
  checkSizes(spec, catalog);
  const all = catalog.map((type): SizedType => {
    const template = templateOf(spec, blueprint, type.name);
    return { type, template, machine: sizedSpec(spec, template.spec, type) };
  });
  const leftOut = Object.fromEntries(
    all.flatMap((sized) => {
      const reason = whyUnsuited(spec, sized, catalog);
      return reason ? [[sized.type.name, `${sized.type.name} ${reason}`]] : [];
    }),
  );
  let left = all;
  for (const { field, allows, wanted } of rulesOf(spec, cluster, leftOut)) {
    left = left.map((sized) => {
      const offerings = sized.type.offerings.filter((offering) => allows(offering, sized));
      return { ...sized, type: { ...sized.type, offerings } };
    });
    if (left.every(({ type }) => type.offerings.length === 0))
      throw new CapiRefusal(field, `${catalogName(spec)} has no offering ${wanted}`);
  }
  // Once it is not listed, a machine of a type with its own template would be compared with the class's template.
  const listed = left.filter(
    ({ type }) =>
      type.offerings.length > 0 || (!spec.instanceType && sizeEntry(spec, type.name)?.templateName),
  );
  const flags = templateFlags(spec.bootstrapTemplateRef, bootstrap.spec);
  // A template that limits pods may do so for its network's sake, so the limit holds for every type.
  const podLimit = Number(lastItems(flags, 'max-pods')[0]) || Infinity;
  return {
    instanceTypes: listed.map((sized) => {
      const type = spec.catalog ? sized.type : estimated(spec, sized, flags);
      return {
        ...type,
        capacity: { ...type.capacity, pods: Math.min(type.capacity.pods ?? 0, podLimit) },
        diskPrice: type.diskPrice ?? templateDiskPrice(spec.infrastructureTemplateRef.kind, sized.machine),
        leastOverhead: leastOverheadOf({ catalog: catalogName(spec) }, type.capacity),
        revision: revisionFor(spec, sized),
      };
    }),
    revision: { ...revision, ...(spec.instanceType !== undefined && typeRevision(spec.instanceType)) },
    bootProfile: `cluster-api/${digest(revision)}`,
    startupTaints: [UNINITIALIZED_TAINT],
    fixedBoot: whyFixed(spec.bootstrapTemplateRef),
    leftOut,
    notes: topologyNotes(blueprint),
    paused: pauseOf(cluster),
  };
}
