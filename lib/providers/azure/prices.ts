import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { CapacityType } from '../../model/labels.ts';
import { HOUR, SECOND, sleep, type Clock } from '../../runtime/clock.ts';
import { CachedTable, type PriceSource, type PriceSurroundings, type Table } from '../price-table.ts';
import { isPlain } from './connection.ts';
import { retryAfterOf } from './faults.ts';

const MOST_REGIONS = 50;
const TRIES = 4;
const PAGE_TIMEOUT = 15 * SECOND;

/** Dollars an hour. Undefined when the price is not known, and never zero. */
export type AzurePriceList = (size: string, capacityType: CapacityType) => number | undefined;

interface PriceOptions extends PriceSurroundings {
  readonly endpoint: URL | undefined;
  readonly location: string;
}

const text = z.string().catch('');
const item = z.object({
  armSkuName: text,
  retailPrice: z.number().catch(0),
  productName: text,
  skuName: text,
  meterName: text,
  effectiveStartDate: text,
  type: z.string().catch('Consumption'),
});
const page = z.object({ Items: z.array(item), NextPageLink: z.string().nullish() });
export type PriceItem = z.output<typeof item>;

const keyOf = (size: string, capacityType: CapacityType): string => `${size.toLowerCase()} ${capacityType}`;

/** One size has meters for Windows, for Cloud Services and for Batch's low priority too. The latest in effect wins. */
export function priceTable(items: readonly PriceItem[], now: number): Table {
  const start = ({ effectiveStartDate }: PriceItem): number => Date.parse(effectiveStartDate) || 0;
  return new Map(
    items
      .filter((each) => each.type === 'Consumption' && each.retailPrice > 0 && start(each) <= now)
      .filter(({ productName }) => !/\b(Windows|Win)\b|Cloud ?Services$/i.test(productName))
      .filter(({ meterName }) => !meterName.endsWith(' Low Priority'))
      .toSorted((a, b) => start(a) - start(b))
      .map((each) => [
        keyOf(each.armSkuName, each.skuName.endsWith(' Spot') ? 'spot' : 'on-demand'),
        each.retailPrice,
      ]),
  );
}

/** Goes through the SDK's transport, and so through the same proxy. Throttling and passing faults are tried again. */
async function readPage(url: URL, clock: Clock, abortSignal: AbortSignal): Promise<string> {
  const sdk = await import('@azure/core-rest-pipeline');
  const pipeline = sdk.createEmptyPipeline();
  pipeline.addPolicy(sdk.decompressResponsePolicy());
  if (!isPlain(url)) pipeline.addPolicy(sdk.proxyPolicy());
  const settings = {
    url: url.href,
    abortSignal,
    timeout: PAGE_TIMEOUT,
    allowInsecureConnection: isPlain(url),
  };
  for (let tried = 1; ; tried++) {
    const isLast = (): boolean => tried === TRIES || abortSignal.aborted;
    const response = await pipeline
      .sendRequest(sdk.createDefaultHttpClient(), sdk.createPipelineRequest(settings))
      .catch((error: unknown) => (isLast() ? Promise.reject(error) : undefined));
    if (response?.status === 200) return response.bodyAsText ?? '';
    if (response && (isLast() || (response.status < 500 && response.status !== 429)))
      throw new Error(`the price API answered ${response.status}`);
    await sleep(clock, retryAfterOf(response?.headers) ?? tried * SECOND, abortSignal);
  }
}

async function read({ endpoint, location, clock }: PriceOptions, signal: AbortSignal): Promise<Table> {
  if (!endpoint) throw new Error('AZURE_RETAIL_PRICES_ENDPOINT is not set');
  const filter = `serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '${location}'`;
  const items: PriceItem[] = [];
  let url: URL | undefined = new URL(
    `?api-version=2023-01-01-preview&$filter=${encodeURIComponent(filter)}`,
    endpoint,
  );
  while (url) {
    if (url.origin !== endpoint.origin) throw new Error(`the next page is on another host, ${url.host}`);
    const body = await readPage(url, clock, signal);
    const { data } = page.safeParse(JSON.parse(body));
    if (!data) throw new Error('the price API answered with no list');
    items.push(...data.Items);
    url = data.NextPageLink ? new URL(data.NextPageLink) : undefined;
  }
  const table = priceTable(items, clock.now());
  if (table.size === 0) throw new Error(`the price list has no prices for ${location}`);
  return table;
}

const RETAIL: PriceSource<PriceOptions> = {
  name: 'Azure retail',
  // Even spot prices change only about once a month.
  lifetime: 6 * HOUR,
  read,
  storedAs: ({ location }) => `azure.${location}`,
  fallback: () => new Map(),
  fallbackMeans: 'no price is known, so sizes are chosen by their resources',
};

/** Linux prices by region. A price API that fails costs accuracy and a warning, and never a launch. */
export class AzurePrices {
  readonly #surroundings: PriceSurroundings;
  readonly #regions = new LRUCache<string, CachedTable<PriceOptions>>({ max: MOST_REGIONS });

  constructor(surroundings: PriceSurroundings) {
    this.#surroundings = surroundings;
  }

  async current(endpoint: URL | undefined, location: string): Promise<AzurePriceList> {
    const cached =
      this.#regions.get(location) ?? new CachedTable(RETAIL, { ...this.#surroundings, endpoint, location });
    this.#regions.set(location, cached);
    const table = await cached.get();
    return (size, capacityType) => table.get(keyOf(size, capacityType));
  }
}
