import { paginateDescribeSpotPriceHistory, type EC2Client } from '@aws-sdk/client-ec2';
import { paginateGetProducts, type PricingClient } from '@aws-sdk/client-pricing';
import { z } from 'zod';
import { HOUR, MINUTE, type Clock } from '../../runtime/clock.ts';
import { CachedTable, type PriceSource, type Table } from '../price-table.ts';
import { currencyOf, inDollars, listFor } from './list-prices.ts';
import type { ClassSettings } from './settings.ts';

const ON_DEMAND_LIFETIME = 12 * HOUR;
const SPOT_LIFETIME = 15 * MINUTE;

type Tenancy = ClassSettings['tenancy'];

/** Dollars an hour. Undefined when the price is not known, and never zero. */
export interface Ec2PriceList {
  readonly tenancy: Tenancy;
  readonly onDemand: (type: string) => number | undefined;
  readonly spot: (type: string, zone: string) => number | undefined;
}

export interface PriceOptions {
  readonly clients: { readonly ec2: EC2Client; readonly pricing: PricingClient };
  readonly region: string;
  readonly clock: Clock;
  readonly warn: (message: string) => void;
  /** `off` takes the built-in on-demand prices, for a network with no route to the price API. */
  readonly priceApi?: 'on' | 'off';
}

const dimension = z.object({ pricePerUnit: z.record(z.string(), z.string()) });
const term = z.object({ priceDimensions: z.record(z.string(), dimension) });
const productSchema = z.object({
  product: z.object({ attributes: z.object({ instanceType: z.string() }) }),
  terms: z.object({ OnDemand: z.record(z.string(), term) }),
});

const PLAIN_LINUX = {
  operatingSystem: 'Linux',
  preInstalledSw: 'NA',
  capacitystatus: 'Used',
  marketoption: 'OnDemand',
};
const PRODUCTS: Readonly<Record<Tenancy, readonly Record<string, string>[]>> = {
  // Metal comes first, so that the price under shared tenancy wins where a type has both.
  default: [{ productFamily: 'Compute Instance (bare metal)', tenancy: 'Dedicated' }, { tenancy: 'Shared' }],
  dedicated: [{ tenancy: 'Dedicated' }],
};

function priceIn(product: unknown, currency: string): { type: string; price: number } | undefined {
  const { data } = productSchema.safeParse(JSON.parse(String(product)));
  const price = Object.values(data?.terms.OnDemand ?? {})
    .flatMap(({ priceDimensions }) => Object.values(priceDimensions))
    .map(({ pricePerUnit }) => Number(pricePerUnit[currency]))
    .find((amount) => amount > 0);
  return data && price ? { type: data.product.attributes.instanceType, price } : undefined;
}

async function readOnDemand(
  tenancy: Tenancy,
  { clients, region }: PriceOptions,
  abortSignal: AbortSignal,
): Promise<Table> {
  const { code, perDollar } = currencyOf(region);
  const prices = new Map<string, number>();
  for (const family of PRODUCTS[tenancy]) {
    const Filters = Object.entries({ regionCode: region, ...PLAIN_LINUX, ...family }).map(
      ([Field, Value]) => ({ Type: 'TERM_MATCH' as const, Field, Value }),
    );
    const input = { ServiceCode: 'AmazonEC2', Filters };
    for await (const page of paginateGetProducts({ client: clients.pricing }, input, { abortSignal })) {
      const products = z.array(z.unknown()).parse(page.PriceList ?? []);
      for (const entry of products.map((product) => priceIn(product, code)))
        if (entry) prices.set(entry.type, entry.price / perDollar);
    }
  }
  if (prices.size === 0) throw new Error(`the price list has no ${code} prices for ${region}`);
  return prices;
}

async function readSpot({ clients, clock, region }: PriceOptions, abortSignal: AbortSignal): Promise<Table> {
  // A history that starts now holds the price in effect for each offering.
  const input = {
    StartTime: new Date(clock.now()),
    ProductDescriptions: ['Linux/UNIX', 'Linux/UNIX (Amazon VPC)'],
  };
  const history = [];
  for await (const page of paginateDescribeSpotPriceHistory({ client: clients.ec2 }, input, {
    abortSignal,
  })) {
    history.push(...(page.SpotPriceHistory ?? []));
  }
  const { perDollar } = currencyOf(region);
  return new Map(
    history
      .filter(({ SpotPrice }) => Number(SpotPrice) > 0)
      .toSorted((a, b) => (a.Timestamp?.getTime() ?? 0) - (b.Timestamp?.getTime() ?? 0))
      .map((entry) => [
        `${entry.InstanceType} ${entry.AvailabilityZone}`,
        Number(entry.SpotPrice) / perDollar,
      ]),
  );
}

function onDemandSource(tenancy: Tenancy, { region, priceApi }: PriceOptions): PriceSource<PriceOptions> {
  const list = listFor(region);
  // GovCloud and the other closed partitions have no price API, and their credentials are good nowhere else.
  const isRead = priceApi !== 'off' && !/^([a-z]+-(gov|iso[a-z]?)|eusc)-/.test(region);
  return {
    name: tenancy === 'dedicated' ? 'dedicated on-demand' : 'on-demand',
    lifetime: ON_DEMAND_LIFETIME,
    read: (options, signal) =>
      isRead ? readOnDemand(tenancy, options, signal) : Promise.resolve(inDollars(list)),
    fallback: () => inDollars(list),
    fallbackMeans: `using the built-in prices, which are ${list.region}'s of ${list.date}`,
  };
}

const SPOT: PriceSource<PriceOptions> = {
  name: 'spot',
  lifetime: SPOT_LIFETIME,
  read: readSpot,
  fallback: () => new Map(),
  fallbackMeans: 'no spot price is known',
};

/** A region's Linux prices. A price API that fails costs accuracy and a warning, and never a launch. */
export class Ec2Prices {
  /** A table is not read until it is asked for. */
  readonly #onDemand: Readonly<Record<Tenancy, CachedTable<PriceOptions>>>;
  readonly #spot: CachedTable<PriceOptions>;

  constructor(options: PriceOptions) {
    const table = (tenancy: Tenancy): CachedTable<PriceOptions> =>
      new CachedTable(onDemandSource(tenancy, options), options);
    this.#onDemand = { default: table('default'), dedicated: table('dedicated') };
    this.#spot = new CachedTable(SPOT, options);
  }

  async current(tenancy: Tenancy = 'default'): Promise<Ec2PriceList> {
    const [onDemand, spot] = await Promise.all([this.#onDemand[tenancy].get(), this.#spot.get()]);
    return {
      tenancy,
      onDemand: (type) => onDemand.get(type),
      spot: (type, zone) => spot.get(`${type} ${zone}`),
    };
  }
}
