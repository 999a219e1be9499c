import { Label } from '../model/labels.ts';
import type { NodeShape, PromisedNode } from './node-shape.ts';

/** How many more machines each limited offering has. Pools and variants that share an offering share its count. */
export type Stock = ReadonlyMap<string, number>;

export type OfferingRef = Pick<PromisedNode, 'instanceType' | 'zone' | 'capacityType' | 'labels'>;

export function stockKey({ instanceType, zone, capacityType, labels }: OfferingRef): string {
  return labels[Label.reservationId] ?? labels[Label.nodeGroup] ?? `${instanceType}/${zone}/${capacityType}`;
}

const stocks = new WeakMap<readonly NodeShape[], Stock>();

export function stockOf(shapes: readonly NodeShape[]): Stock {
  const known = stocks.get(shapes);
  if (known) return known;
  const stock = new Map<string, number>();
  stocks.set(shapes, stock);
  for (const shape of shapes) if (shape.available !== undefined) stock.set(stockKey(shape), shape.available);
  return stock;
}

export function afterDrawing(stock: Stock, machines: readonly { readonly shape: OfferingRef }[]): Stock {
  if (stock.size === 0) return stock;
  const after = new Map(stock);
  for (const key of machines.map(({ shape }) => stockKey(shape))) {
    const left = after.get(key);
    if (left) after.set(key, left - 1);
  }
  return after;
}
