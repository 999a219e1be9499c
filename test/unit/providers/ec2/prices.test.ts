import { afterEach, beforeEach, expect, test } from 'vitest';
import { standInPrice } from '../../../../lib/capacity/prices.ts';
import { liveTypeCandidates } from '../../../../lib/providers/ec2/candidates.ts';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { hardwareOf } from '../../../../lib/providers/ec2/hardware.ts';
import { Ec2Prices } from '../../../../lib/providers/ec2/prices.ts';
import { HOUR, MINUTE } from '../../../../lib/runtime/clock.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { FakeClock } from '../../../support/fake-clock.ts';
import { until } from '../../../support/wait.ts';

let aws, clock, prices, warnings;

beforeEach(async () => {
  clock = new FakeClock();
  aws = await FakeAws.start({ clock });
  warnings = [];
  const clients = createAwsClients(aws.settings, clock);
  prices = new Ec2Prices({ clients, region: 'us-east-1', clock, warn: (message) => warnings.push(message) });
});
afterEach(() => aws.stop());

test('every page is read, and each type gets its plain Linux price', async () => {
  const { onDemand, spot } = await prices.current();
  for (const { InstanceType, price } of aws.types) expect(onDemand(InstanceType)).toBe(price);
  for (const { InstanceType, AvailabilityZone, SpotPrice } of aws.spotHistory) {
    expect(spot(InstanceType, AvailabilityZone)).toBe(Number(SpotPrice));
  }
  expect(warnings).toEqual([]);
});

test('the newest Linux spot price counts, in whatever order the history comes', async () => {
  const entry = (SpotPrice, age, ProductDescription = 'Linux/UNIX') => ({
    ...aws.spotHistory[0],
    SpotPrice,
    ProductDescription,
    Timestamp: clock.now() - age,
  });
  aws.spotHistory = [
    entry('0.3', HOUR),
    entry('0.2', MINUTE),
    entry('0.4', 2 * HOUR),
    entry('0.9', 0, 'Windows'),
  ];
  expect((await prices.current()).spot('t3.medium', 'us-east-1a')).toBe(0.2);
});

test('a price of zero is unknown, not free', async () => {
  aws.type('m5.large').price = 0;
  aws.spotHistory[0].SpotPrice = '0.000000';
  const { onDemand, spot } = await prices.current();
  expect([onDemand('m5.large'), spot('t3.medium', 'us-east-1a')]).toEqual([undefined, undefined]);
});

test('callers share one read, and spot prices go stale sooner than on-demand ones', async () => {
  await Promise.all([prices.current(), prices.current()]);
  expect(aws.callsTo('DescribeSpotPriceHistory').filter(({ input }) => !input.NextToken)).toHaveLength(1);
  aws.type('t3.medium').price = 1;
  aws.spotHistory[0].SpotPrice = '0.5';
  await clock.advance(HOUR);
  const later = await prices.current();
  expect([later.onDemand('t3.medium'), later.spot('t3.medium', 'us-east-1a')]).toEqual([0.0416, 0.5]);
  await clock.advance(12 * HOUR);
  expect((await prices.current()).onDemand('t3.medium')).toBe(1);
});

test('failing APIs give the dated built-in prices and no spot price, and are left alone for a while', async () => {
  aws.type('m5.large').price = 1;
  const mends = [
    aws.fail('GetProducts', 'AccessDeniedException'),
    aws.fail('DescribeSpotPriceHistory', 'UnauthorizedOperation'),
  ];
  const { onDemand, spot } = await prices.current();
  expect([onDemand('m5.large'), spot('m5.large', 'us-east-1a')]).toEqual([0.096, undefined]);
  expect(warnings.toSorted()).toEqual([
    expect.stringMatching(
      /on-demand prices \(AccessDenied.*built-in prices, which are us-east-1's of 20\d\d-/,
    ),
    expect.stringMatching(/spot prices \(Unauthorized.*no spot price is known/),
  ]);

  for (const mend of mends) mend();
  await prices.current();
  expect(aws.calls).toHaveLength(2);
  await clock.advance(5 * MINUTE);
  expect((await prices.current()).onDemand('m5.large')).toBe(1);
});

test('a read that fails on a later page keeps the whole of the last good answer', async () => {
  aws.type('t3.medium').price = 1;
  await prices.current();
  aws.type('t3.medium').price = 2;
  aws.fail('GetProducts', 'ExpiredNextTokenException', { when: ({ NextToken }) => NextToken });
  await clock.advance(13 * HOUR);
  const { onDemand } = await prices.current();
  expect([onDemand('t3.medium'), onDemand('trn1n.32xlarge')]).toEqual([1, 24.78]);
  expect(warnings).toEqual([expect.stringContaining('keeping those of 2026-01-01T00:00:00Z')]);
});

test('a price API that never answers holds up planning for a minute at most', async () => {
  aws.loseAnswer('GetProducts');
  const current = prices.current();
  await until('the call', () => aws.callsTo('GetProducts').length);
  await clock.advance(MINUTE);
  expect((await current).onDemand('m5.large')).toBe(0.096);
  expect(warnings).toContainEqual(expect.stringContaining('built-in prices'));
});

function pricesOf(region, options = {}) {
  const warn = (message) => warnings.push(message);
  return new Ec2Prices({ clients: createAwsClients(aws.settings, clock), region, clock, warn, ...options });
}

// karpenter-provider-aws, pkg/providers/pricing/pricing.go: China's list is in CNY, and GovCloud has no price API.
test('in China every price is converted from yuan, the built-in ones too', async () => {
  Object.assign(aws.type('t3.medium'), { region: 'cn-northwest-1', price: 0.7 });
  aws.spotHistory[0].SpotPrice = '0.14';
  const { onDemand, spot } = await pricesOf('cn-northwest-1').current();
  expect([onDemand('t3.medium'), spot('t3.medium', 'us-east-1a')]).toEqual([
    expect.closeTo(0.1, 6),
    expect.closeTo(0.02, 6),
  ]);

  aws.fail('GetProducts', 'AccessDeniedException');
  expect((await pricesOf('cn-northwest-1').current()).onDemand('c4.large')).toBeCloseTo(1.134 / 7, 6);
  expect(warnings).toEqual([expect.stringContaining("cn-north-1's")]);
});

test.each([
  ['us-gov-east-1', {}, 0.102],
  ['eu-west-1', { priceApi: 'off' }, 0.085],
])('%s with %j never calls the price API, and still reads spot prices', async (region, options, price) => {
  const { onDemand, spot } = await pricesOf(region, options).current();
  expect([onDemand('c5.large'), aws.callsTo('GetProducts'), warnings]).toEqual([price, [], []]);
  expect(onDemand('c5d.large')).toBeGreaterThan(price);
  expect(spot('t3.medium', 'us-east-1a')).toBeGreaterThan(0);
});

const typesIn = (zones) =>
  new Map(aws.types.map((info) => [info.InstanceType, { hardware: hardwareOf(info), zones }]));

// EC2's guide, "Specify a tenancy for your Spot Instances".
test('dedicated tenancy has its own prices, and spot only in the largest sizes', async () => {
  const list = await prices.current('dedicated');
  expect(list.onDemand('m5.large')).toBeCloseTo(0.096 * 1.1, 6);
  expect((await prices.current()).onDemand('m5.large')).toBe(0.096);
  const withSpot = liveTypeCandidates(typesIn(['us-east-1a']), list)
    .filter(({ offerings }) => offerings.some(({ capacityType }) => capacityType === 'spot'))
    .map(({ hardware }) => hardware.name);
  expect(withSpot.filter((name) => /^(t3|m5|m6a)\./.test(name))).toEqual(['m5.metal', 'm6a.xlarge']);
});

test("a Local or Wavelength Zone does not get its region's price", async () => {
  const zones = ['us-east-1a', 'us-east-1-bos-1a', 'us-east-1-wl1-bos-wlz-1'];
  const [{ offerings }] = liveTypeCandidates(typesIn(zones), await prices.current());
  const onDemand = offerings.filter(({ capacityType }) => capacityType === 'on-demand');
  expect(onDemand.map(({ priceUnknown }) => priceUnknown)).toEqual([undefined, true, true]);
});

test("a node in a Local Zone counts at twice its region's price, and not like the dearest machine there is", async () => {
  const list = await prices.current();
  const [{ hardware, offerings }] = liveTypeCandidates(typesIn(['us-east-1-bos-1a']), list);
  const own = { capacity: { cpu: 2000 }, offerings };
  const dearest = { capacity: { cpu: 192_000 }, offerings: [{ price: 98 }] };
  expect(standInPrice(own, [own, dearest])).toBe(2 * list.onDemand(hardware.name));
});
