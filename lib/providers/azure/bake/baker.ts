import { randomUUID } from 'node:crypto';
import { resourceId } from '../../../api/azure-node-class-fields.ts';
import type { AzureNodeClass, WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import { BakeError, type Baked, type BakeOptions, type Baker, type BakeSite } from '../../baker.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';
import { completeClass, type CompletedClass } from '../aks/complete.ts';
import { groupOfId } from '../aks/find-cluster.ts';
import { AzureConnection, type AzureOptions } from '../clients.ts';
import { describeFault, faultOf, unlessNotFound } from '../faults.ts';
import { cachedSizes } from '../sizes.ts';
import { readBase } from './base.ts';
import { definitionArch, checkDefinition } from './definition.ts';
import { baseGiBOf, builderSize, checkDiskSize, LARGEST_DISK_GIB, type BakePlan } from './machine.ts';
import { pathOf, placesOf } from './places.ts';
import { AzureSite } from './site.ts';

/** The default of a class's osDisk.sizeGB. */
const USUAL_DISK_GB = 128;

function checkBakeable({ artifactStreaming }: WrittenAzureSpec, { builderIdentity }: BakeOptions): void {
  if (artifactStreaming.enabled) {
    throw new Misconfiguration(
      'spec.artifactStreaming',
      'its nodes use the overlaybd snapshotter, which is set up only when a node joins, so they could not use the layers that a builder unpacks: turn it off for a class with a baked image',
    );
  }
  const identity = resourceId('Microsoft.ManagedIdentity/userAssignedIdentities/N').optional();
  const [problem] = identity.safeParse(builderIdentity).error?.issues ?? [];
  if (problem) throw new Misconfiguration('--builder-identity', problem.message);
}

/**
 * The class's other kinds of image are removed. A disk that could not hold this one grows by as much as the image did,
 * since a kubelet on a full disk evicts its pods.
 */
function bakedFor({ image, osDisk }: WrittenAzureSpec, plan: BakePlan, id: string, imageGiB: number): Baked {
  const removed = Object.fromEntries(Object.keys(image ?? {}).map((field) => [field, null]));
  const had = osDisk.sizeGB ?? USUAL_DISK_GB;
  const room = Math.max(0, Math.min(had, USUAL_DISK_GB) - baseGiBOf(plan));
  const sizeGB = Math.min(imageGiB + room, LARGEST_DISK_GIB);
  return { id, change: { image: { ...removed, id }, ...(had < imageGiB && { osDisk: { sizeGB } }) } };
}

/** AKS's subnet has no way out of its own. The builder stays out of the pool that Services send traffic to. */
function outboundPoolsOf({ spec, cluster }: CompletedClass): string[] {
  if (!cluster?.leavesByLoadBalancer) return [];
  const group = `/subscriptions/${spec.subscriptionID}/resourceGroups/${cluster.nodeResourceGroup}`;
  return [
    `${group}/providers/Microsoft.Network/loadBalancers/kubernetes/backendAddressPools/aksOutboundBackendPool`,
  ];
}

/** Bakes a version of a gallery image. */
export class AzureBaker implements Baker<AzureNodeClass> {
  readonly #environment: Environment;
  readonly #connection: AzureConnection;

  constructor(environment: Environment, options: AzureOptions = {}) {
    this.#environment = environment;
    this.#connection = new AzureConnection(options, process.env);
  }

  async site(nodeClass: AzureNodeClass, options: BakeOptions): Promise<BakeSite> {
    checkBakeable(nodeClass.spec, options);
    const plan = await this.#plan(nodeClass, options).catch((error: unknown) => {
      const fault = faultOf(error);
      throw fault.status === undefined
        ? error
        : new BakeError(`could not read from Azure: ${describeFault(fault)}`);
    });
    return new AzureSite(this.#connection, this.#environment.clock, plan, (id, sizeGB) =>
      bakedFor(nodeClass.spec, plan, id, sizeGB),
    );
  }

  async #plan({ metadata, spec: written, status }: AzureNodeClass, options: BakeOptions): Promise<BakePlan> {
    const connection = this.#connection;
    const subscriptionID = written.subscriptionID ?? status?.subscriptionID;
    const sources = { ...this.#environment, connection, variables: process.env };
    const completed = await completeClass({ ...written, subscriptionID }, sources);
    const { spec, cluster } = completed;
    const { subscriptionID: subscription, location, subnetID, networkSecurityGroupID, tags } = spec;
    const { image, traits, source, current } = await readBase(connection, written, completed, options);
    checkDiskSize(image, options);
    const arch = definitionArch(traits);
    const clusterGroup = cluster && groupOfId(cluster.id)?.resourceGroup;
    const { workshop, output } = placesOf({
      className: metadata.name,
      arch,
      subscription,
      nodeGroup: spec.resourceGroup,
      cluster:
        cluster && clusterGroup ? { group: clusterGroup, nodeGroup: cluster.nodeResourceGroup } : undefined,
      current,
      output: options.output,
    });
    const { galleryImages } = (await connection.patient(output.subscription)).compute;
    const definition = await unlessNotFound(galleryImages.get(...pathOf(output)));
    if (definition) checkDefinition(output, definition, traits);
    const sizes = await cachedSizes(connection, this.#environment.clock)(subscription, location);

    const warn = (message: string): void =>
      this.#environment.warn(`AzureNodeClass ${metadata.name}: ${message}`);
    if (!written.image) {
      const other = arch === 'amd64' ? 'arm64' : 'amd64';
      warn(
        `with the baked image it launches only ${arch} nodes. If its pools have ${other} nodes, give those a class of their own first`,
      );
    }
    if (cluster?.proxy)
      warn("the builder does not use the cluster's HTTP proxy, so it must reach the registries directly");
    return {
      runId: randomUUID(),
      workshop,
      output,
      location,
      base: image,
      baseTraits: traits,
      source,
      size: builderSize(sizes, definition ?? traits, options),
      diskGiB: options.diskGiB,
      subnetID,
      networkSecurityGroupID,
      outboundPools: outboundPoolsOf(completed),
      identity: options.builderIdentity,
      tags,
    };
  }
}
