import { REGION } from './account.ts';
import { page } from './describe.ts';
import { refuse } from './wire.ts';

/** Beside the plain Linux product, a type has dearer ones that a careless filter lets in. */
const PRODUCTS = [
  [1, {}],
  [2, { operatingSystem: 'Windows' }],
  [3, { preInstalledSw: 'SQL Web' }],
  [1.1, { tenancy: 'Dedicated' }],
  [1.2, { capacitystatus: 'UnusedCapacityReservation' }],
  [1.3, { marketoption: 'CapacityBlock' }],
  [1.4, { regionCode: 'eu-west-1' }],
];

/** A type's `price` is in the currency of its `region`. China's list has no dollars. */
function productsOf({ InstanceType, BareMetal, price, region = REGION }) {
  const plain = {
    instanceType: InstanceType,
    productFamily: BareMetal ? 'Compute Instance (bare metal)' : 'Compute Instance',
    regionCode: region,
    operatingSystem: 'Linux',
    preInstalledSw: 'NA',
    capacitystatus: 'Used',
    marketoption: 'OnDemand',
    tenancy: 'Shared',
  };
  return PRODUCTS.map(([factor, differences]) => {
    const hourly = {
      unit: 'Hrs',
      pricePerUnit: { [region.startsWith('cn-') ? 'CNY' : 'USD']: (price * factor).toFixed(10) },
    };
    return {
      product: { attributes: { ...plain, ...differences } },
      terms: { OnDemand: { 'SKU.TERM': { priceDimensions: { 'SKU.TERM.RATE': hourly } } } },
    };
  });
}

export const pricingActions = {
  GetProducts(account, input) {
    if (input.ServiceCode !== 'AmazonEC2') refuse('NotFoundException', 'No such service.');
    const products = account.types
      .filter(({ price }) => price !== undefined)
      .flatMap(productsOf)
      .filter(({ product }) =>
        (input.Filters ?? []).every(({ Field, Value }) => product.attributes[Field] === Value),
      );
    const { items, NextToken } = page(account, products, input);
    return { FormatVersion: 'aws_v1', PriceList: items.map((item) => JSON.stringify(item)), NextToken };
  },
};
