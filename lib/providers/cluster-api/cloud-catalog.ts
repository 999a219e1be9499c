// The types and prices of AWS and Azure, as far as they can be known with no credentials.
import { LRUCache } from 'lru-cache';
import { BUILTIN_CATALOG, builtinCatalog } from '../../capacity/builtin-catalog.ts';
import { catalogTypes, type InstanceType, type Offering } from '../../capacity/instance-type.ts';
import { hasStatus } from '../../kube/errors.ts';
import { Label, type CapacityType } from '../../model/labels.ts';
import { pickResources } from '../../model/resources.ts';
import { describeError } from '../../runtime/logger.ts';
import { commonSizes } from '../azure/common-sizes.ts';
import { endpointsOf } from '../azure/connection.ts';
import { zoneLabel } from '../azure/names.ts';
import { AzurePrices } from '../azure/prices.ts';
import { inDollars, listFor } from '../ec2/list-prices.ts';
import type { Environment } from '../environment.ts';
import { nestedField, type Fields } from './fields.ts';
import type { CapiCluster } from './kinds.ts';
import type { Management } from './management.ts';
import { CapiRefusal } from './refusal.ts';

const FIELD = 'spec.catalog';
const MOST_CLUSTERS = 16;
const MARKETS = ['on-demand', 'spot'] as const;

export interface CloudCatalog {
  /** Each is offered on demand and as spot in the Cluster's zones. */
  readonly types: readonly InstanceType[];
  /** The price of any type that the cloud's list has, which is more than `types` holds. */
  readonly priceOf: (
    instanceType: string,
    capacityType: CapacityType,
  ) => Pick<Offering, 'price' | 'priceUnknown'>;
  /** Where the figures may be off. */
  readonly notes: readonly string[];
}

interface ClusterPlace {
  readonly management: Management;
  readonly namespace: string;
  readonly cluster: CapiCluster;
}

/** Where a machine's spec, or an infrastructure pool's, has its type and its request for spot. */
const STATED: readonly (readonly [kinds: RegExp, type: string, spot: string])[] = [
  [/^AWS(Managed)?MachinePool$/, 'awsLaunchTemplate.instanceType', 'awsLaunchTemplate.spotMarketOptions'],
  [/^AWS/, 'instanceType', 'spotMarketOptions'],
  [/^AzureMachinePool$/, 'template.vmSize', 'template.spotVMOptions'],
  [/^AzureManagedMachinePool$/, 'sku', 'spotMaxPrice'],
  [/^Azure/, 'vmSize', 'spotVMOptions'],
  [/^GCP/, 'instanceType', 'preemptible'],
];
/** Each of these asks for spot with the value `Spot`, in either case. */
const MARKET_FIELDS = [
  'marketType',
  'awsLaunchTemplate.marketType',
  'capacityType',
  'scaleSetPriority',
  'provisioningModel',
];

/** What a template's `spec.template.spec`, or an infrastructure pool's `spec`, launches as it is. */
export function statedOffering(
  kind: string,
  spec: Fields,
): { readonly instanceType: string; readonly capacityType: CapacityType } | undefined {
  const read = (path: string): unknown => nestedField(spec, ...path.split('.'));
  const rows = STATED.filter(([kinds]) => kinds.test(kind));
  const instanceType = rows.map(([, type]) => read(type)).find(Boolean);
  const isSpot =
    rows.some(([, , spot]) => read(spot)) ||
    MARKET_FIELDS.map(read).some((value) => value === 'Spot' || value === 'spot');
  return typeof instanceType === 'string'
    ? { instanceType, capacityType: isSpot ? 'spot' : 'on-demand' }
    : undefined;
}

function offered(
  type: Omit<InstanceType, 'offerings'>,
  region: string,
  zones: readonly string[],
  priceOf: CloudCatalog['priceOf'],
): InstanceType {
  const offerings = zones.flatMap((zone) =>
    MARKETS.map((capacityType) => ({ zone, capacityType, ...priceOf(type.name, capacityType) })),
  );
  return { ...type, labels: { ...type.labels, [Label.region]: region }, offerings };
}

/** With no zones, as in a plan that has no Cluster, it is the built-in catalog's own region. */
function onAws(zones: readonly string[]): CloudCatalog {
  const builtin = catalogTypes(builtinCatalog());
  const home = builtin[0]?.labels[Label.region] ?? '';
  const region = /^[a-z-]+\d+/.exec(zones[0] ?? '')?.[0] ?? home;
  const list = listFor(region);
  const prices = inDollars(list);
  const priceOf: CloudCatalog['priceOf'] = (name, capacityType) => {
    const price = prices.get(name);
    // Spot never costs more than on-demand, and nothing else is known of it.
    return price && capacityType !== 'spot' ? { price } : { price: price ?? 0, priceUnknown: true };
  };
  const types = builtin
    .filter(({ name }) => prices.has(name))
    .map((type) => {
      const known = type.offerings.map(({ zone }) => zone);
      const here =
        region === home ? known.filter((zone) => zones.length === 0 || zones.includes(zone)) : zones;
      // CAPA attaches no EFA, and only a cluster with security groups for pods has their interfaces.
      const capacity = pickResources(type.capacity, (name) => !name.startsWith('vpc.amazonaws.com/'));
      return offered({ ...type, capacity }, region, here, priceOf);
    })
    .filter(({ offerings }) => offerings.length > 0);
  const source =
    region === home
      ? BUILTIN_CATALOG
      : `the built-in catalog, with ${list.region}'s on-demand prices of ${list.date}`;
  return {
    types,
    priceOf,
    notes: [
      `types come from ${source}, which has no spot prices: "updraft catalog" writes today's for ${region}`,
    ],
  };
}

/** Azure's failure domains are bare numbers, so the region comes from the Cluster's infrastructure object. */
async function azureLocation({ management, namespace, cluster }: ClusterPlace): Promise<string> {
  const ref = cluster.spec.infrastructureRef;
  const needed = 'is needed while the region is unknown';
  try {
    const type = ref && (await management.typeOf(ref));
    const object = type && (await management.objects.get(type, { namespace, name: ref.name }));
    const location = nestedField(object, 'spec', 'location');
    if (typeof location === 'string' && /^[a-z\d ]+$/i.test(location))
      return location.replaceAll(' ', '').toLowerCase();
  } catch (error) {
    throw hasStatus(error, 403) ? new CapiRefusal(FIELD, `${needed}: ${describeError(error)}`) : error;
  }
  const cause = management.client
    ? `Cluster ${cluster.metadata.name} has no AzureCluster with a location`
    : 'add the Cluster and its AzureCluster with -f';
  throw new CapiRefusal(FIELD, `${needed}: ${cause}`);
}

export class CloudCatalogs {
  readonly #azurePrices: AzurePrices;
  /** By the Cluster's zones. A class is resolved every few seconds, and these never change. */
  readonly #onAws = new LRUCache<string, CloudCatalog, readonly string[]>({
    max: MOST_CLUSTERS,
    memoMethod: (_key, _stale, { context }) => onAws(context),
  });

  constructor(environment: Environment) {
    this.#azurePrices = new AzurePrices(environment);
  }

  /** `kind` is that of an infrastructure template or pool. Undefined for other clouds. Throws a Refusal. */
  async typesOf(kind: string, place: ClusterPlace): Promise<CloudCatalog | undefined> {
    const { cluster, management } = place;
    const domains = cluster.status.failureDomains.map(({ name }) => name);
    if (kind.startsWith('Azure')) return this.#onAzure(await azureLocation(place), domains);
    if (!kind.startsWith('AWS')) return undefined;
    if (domains.length === 0 && management.client)
      throw new CapiRefusal(
        FIELD,
        `is needed while Cluster ${cluster.metadata.name} lists no failure domains, which tell its region and zones`,
      );
    return this.#onAws.memo(domains.join(), { context: domains });
  }

  async #onAzure(location: string, domains: readonly string[]): Promise<CloudCatalog> {
    const prices = await this.#azurePrices.current(endpointsOf({}, process.env).prices, location);
    const priceOf: CloudCatalog['priceOf'] = (name, capacityType) => {
      const price = prices(name, capacityType);
      return price ? { price } : { price: prices(name, 'on-demand') ?? 0, priceUnknown: true };
    };
    const zones = (domains.length > 0 ? domains : [undefined]).map((domain) => zoneLabel(location, domain));
    const all = commonSizes();
    // A region's price list has only the sizes that the region has.
    const sold = all.filter(({ name }) => prices(name, 'on-demand'));
    return {
      types: (sold.length > 0 ? sold : all).map((type) => offered(type, location, zones, priceOf)),
      priceOf,
      notes: sold.length > 0 ? [] : [`Azure's prices for ${location} could not be read`],
    };
  }
}
