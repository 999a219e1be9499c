// The on-demand prices that Updraft ships, which need no account and no SDK.
import type { Table } from '../price-table.ts';
import { LIST_PRICES, type ListPrices } from './list-prices-data.ts';

/** Disks, overlays and limits are in dollars, so China's prices are converted. The rate is fixed and only roughly right. */
const YUAN_PER_DOLLAR = 7;

/** A partition quotes every price in one currency, spot prices included. */
export const currencyOf = (region: string): { code: string; perDollar: number } =>
  region.startsWith('cn-') ? { code: 'CNY', perDollar: YUAN_PER_DOLLAR } : { code: 'USD', perDollar: 1 };

/** The region's own built-in list, or else one of its partition, or else the first. */
export function listFor(region: string): ListPrices {
  const partition = /^(cn|us-gov)-/.exec(region)?.[0];
  return (
    LIST_PRICES.find((list) => list.region === region) ??
    LIST_PRICES.find((list) => partition && list.region.startsWith(partition)) ??
    LIST_PRICES[0]
  );
}

export function inDollars({ region, prices }: ListPrices): Table {
  const { perDollar } = currencyOf(region);
  return new Map(
    Object.entries(prices).flatMap(([family, sizes]) =>
      Object.entries(sizes).map(([size, price]) => [`${family}.${size}`, price / perDollar] as const),
    ),
  );
}
