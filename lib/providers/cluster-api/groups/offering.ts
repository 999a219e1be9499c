// A group as the planner sees it: a type with one offering.
import { describeIssues } from '../../../api/fields.ts';
import type { InstanceType, Offering } from '../../../capacity/instance-type.ts';
import { Nodes } from '../../../kube/builtin-types.ts';
import { digest } from '../../../model/digest.ts';
import { Label } from '../../../model/labels.ts';
import { nodeRecord, type Node } from '../../../model/node-record.ts';
import { pickResources } from '../../../model/resources.ts';
import type { Environment } from '../../environment.ts';
import type { CloudCatalog, CloudCatalogs } from '../cloud-catalog.ts';
import { templateDiskPrice } from '../disks.ts';
import type { CapiCluster, CapiControlPlane, GroupKind } from '../kinds.ts';
import { CapiRefusal } from '../refusal.ts';
import {
  boundsOf,
  isLive,
  isOutdated,
  whyNotChoosy,
  whyNotGrown,
  whyNotShrunk,
  type CapiGroup,
  type GroupMachine,
} from './group.ts';
import { boundMachine, ledgerOf, unaskedFor } from './ledger.ts';
import type { GroupSite } from './site.ts';
import {
  annotatedLabels,
  infrastructureSchema,
  registrationSchema,
  sizingOf,
  typeAndMarketOf,
} from './sizing.ts';

/** With two, what someone did to one node is not taken for the group's. */
const SAMPLED_NODES = 2;

export interface GroupSources {
  readonly environment: Environment;
  readonly site: GroupSite;
  readonly catalog: readonly InstanceType[];
  readonly clouds: CloudCatalogs;
}

export async function referenced(
  { management, place }: GroupSite,
  ref: GroupKind & { name: string },
): Promise<unknown> {
  const type = await management.typeOf(ref);
  return type && management.objects.get(type, { namespace: place.cluster.namespace, name: ref.name });
}

async function sampleNodes({ objects }: Environment, machines: readonly GroupMachine[]): Promise<Node[]> {
  const names = machines.flatMap(
    (each) => (isLive(each) && !isOutdated(each) && each.status.nodeRef?.name) || [],
  );
  const nodes: Node[] = [];
  for (const name of names.sort().slice(0, 2 * SAMPLED_NODES)) {
    const node = nodes.length < SAMPLED_NODES ? await objects.get(Nodes, { name }) : undefined;
    if (node && nodeRecord(node).ready) nodes.push(node);
  }
  return nodes;
}

/** Empty if the group spans zones or names none, since the cloud then decides. Azure's domain `1` is the zone `eastus-1`. */
function zoneOf(group: CapiGroup, seen: string | undefined, known: readonly InstanceType[]): string {
  const { failureDomains, template } = group.spec;
  const stated = annotatedLabels(group)[Label.zone];
  if (stated !== undefined) return stated;
  const domain = template.spec.failureDomain ?? (failureDomains.length === 1 ? failureDomains[0] : undefined);
  if (domain === undefined) return '';
  if (!/^\d+$/.test(domain)) return domain;
  return (
    seen ??
    known.flatMap(({ offerings }) => offerings).find(({ zone }) => zone.endsWith(`-${domain}`))?.zone ??
    ''
  );
}

/** The price in the group's zone, or else the highest that the type has in that market. */
function priceOf(
  entry: InstanceType | undefined,
  { zone, capacityType }: Pick<Offering, 'zone' | 'capacityType'>,
): Pick<Offering, 'price' | 'priceUnknown'> {
  const priced = (entry?.offerings ?? []).filter(
    (each) => each.capacityType === capacityType && !each.priceUnknown,
  );
  if (priced.length === 0) return { price: 0, priceUnknown: true };
  return {
    price: priced.find((each) => each.zone === zone)?.price ?? Math.max(...priced.map(({ price }) => price)),
  };
}

/** A group can be scaled with no price, so an unknown region stops nothing. */
function cloudOf(
  { clouds, site, environment }: GroupSources,
  cluster: CapiCluster,
  kind: string,
): Promise<CloudCatalog | undefined> {
  const place = { management: site.management, namespace: site.place.cluster.namespace, cluster };
  return clouds.typesOf(kind, place).catch((error: unknown) => {
    if (!(error instanceof CapiRefusal)) throw error;
    environment.warn(`groups have no prices: ${error.field} ${error.message}`);
    return undefined;
  });
}

/** The cloud's type, less the disk and the pod limit, which are the group's own to choose. */
function hardwareOf(cloud: CloudCatalog | undefined, name: string): InstanceType | undefined {
  const type = cloud?.types.find((each) => each.name === name);
  const isHardware = (resource: string): boolean => resource !== 'pods' && resource !== 'ephemeral-storage';
  return (
    type && {
      ...type,
      capacity: pickResources(type.capacity, isHardware),
      overhead: pickResources(type.overhead, isHardware),
    }
  );
}

/** The group as a type with one offering, or why it cannot be one. */
export async function groupAsType(
  sources: GroupSources,
  group: CapiGroup,
  machines: readonly GroupMachine[],
  { cluster, controlPlane }: { cluster: CapiCluster; controlPlane: CapiControlPlane | undefined },
): Promise<InstanceType | string> {
  const { environment, site, catalog } = sources;
  const { infrastructureRef, bootstrap } = group.spec.template.spec;
  const { name: variant } = group.metadata;
  const object = await referenced(site, infrastructureRef);
  const described = `${infrastructureRef.kind} ${infrastructureRef.name}`;
  if (object === undefined && site.management.client) return `refers to ${described}, which does not exist`;
  const { data: infrastructure, error } = infrastructureSchema.safeParse(object ?? {});
  if (error) return `refers to ${described}, which cannot be read: ${describeIssues(error)}`;
  // A file seldom has a status, so a plan goes by the pool's kind alone.
  const hasMachines = Boolean(infrastructure.infrastructureMachineKind) || !site.management.client;
  const indiscriminate = whyNotChoosy(group, hasMachines);
  if (indiscriminate) return indiscriminate;

  const config =
    bootstrap.configRef?.kind.startsWith('KubeadmConfig') && (await referenced(site, bootstrap.configRef));
  const registration = registrationSchema.safeParse(config).data;
  const evidence = { group, infrastructure, registration, nodes: await sampleNodes(environment, machines) };
  const { instanceType: name, capacityType } = typeAndMarketOf(evidence);
  const entry = [variant, name].flatMap((wanted) => catalog.find((each) => each.name === wanted) ?? [])[0];
  const cloud = entry ? undefined : await cloudOf(sources, cluster, infrastructureRef.kind);
  const sizing = sizingOf(evidence, entry ?? hardwareOf(cloud, name));
  if (!sizing)
    return `has no known size: ${described} reports no status.capacity, so annotate the group with capacity.cluster-autoscaler.kubernetes.io/cpu and /memory`;

  const { taints, needsNode, labels, ...resources } = sizing;
  const { [Label.zone]: seenZone, [Label.instanceType]: _type, ...otherLabels } = labels;
  const bought = { zone: zoneOf(group, seenZone, cloud?.types ?? catalog), capacityType };
  const { min, max } = boundsOf(group);
  const size = group.spec.replicas;
  // The planner takes each claim that has no Node off the stock, so those must not be missing from it already.
  const booting = Object.values(ledgerOf(group).launches).filter(
    (each) => !boundMachine(each, machines)?.status.nodeRef,
  );
  const withheld = whyNotGrown(group, controlPlane);
  return {
    name,
    variant,
    ...resources,
    labels: { ...otherLabels, [Label.nodeGroup]: variant },
    diskPrice: entry?.diskPrice ?? templateDiskPrice(infrastructureRef.kind, infrastructure.machine),
    attachLimits: entry?.attachLimits,
    ...(entry?.devices && { devices: entry.devices }),
    offerings: [
      {
        ...bought,
        ...(cloud?.priceOf(name, capacityType) ?? priceOf(entry, bought)),
        labels: { [Label.nodeGroup]: variant },
        ...(max < Infinity && {
          available: Math.max(
            0,
            max - size + booting.length + unaskedFor(group, machines, environment.clock.now()).count,
          ),
        }),
        ...(withheld && { withheld }),
      },
    ],
    group: {
      name: variant,
      taints,
      size,
      minimum: Math.max(min, Number(needsNode)),
      maximum: max < Infinity ? max : undefined,
      held: whyNotShrunk(group, machines),
      template: digest(group.spec.template.spec),
    },
  };
}
