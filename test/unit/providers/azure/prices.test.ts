import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { AzurePrices, priceTable } from '../../../../lib/providers/azure/prices.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import { FakeAzure } from '../../../fakes/azure/server.ts';

/** Prices on a clock that notes each pause between tries, and cuts it short. */
function hurried(surroundings = {}) {
  const [pauses, warnings] = [[], []];
  const after = (delay, action) =>
    systemClock.after(delay < 60_000 && pauses.push(delay) ? 0 : delay, action);
  const prices = new AzurePrices({
    clock: { ...systemClock, after },
    warn: (message) => warnings.push(message),
    ...surroundings,
  });
  return {
    pauses,
    warnings,
    read: (endpoint) => prices.current(new URL(`${endpoint}/api/retail/prices`), 'westus2'),
  };
}

test.each(['NCCadsv5 Srs Win', 'ECasv7 Series Windows VM'])(
  'the product "%s" is not taken for Linux',
  (productName) => {
    const row = {
      armSkuName: 'A',
      type: 'Consumption',
      skuName: 'A',
      meterName: 'A',
      effectiveStartDate: '',
    };
    const rows = [
      { ...row, productName: 'A Series', retailPrice: 1 },
      { ...row, productName, retailPrice: 2 },
    ];
    expect([...priceTable(rows, 0).values()]).toEqual([1]);
  },
);

test('a page that is throttled, fails or breaks off is read again, and the pages before it are not', async () => {
  const azure = await FakeAzure.start();
  onTestFinished(() => azure.stop());
  const which = { times: 1, when: ({ query }) => query.$skip === '20' };
  azure.throttle('GET prices', 7, which);
  azure.fail('GET prices', 'InternalServerError', { status: 500, ...which });
  azure.loseAnswer('GET prices', 'reset', which);
  const { read, pauses, warnings } = hurried();
  expect((await read(azure.endpoint))('Standard_NC24ads_A100_v4', 'on-demand')).toBe(3.673);
  expect([pauses, warnings]).toEqual([[7000, 2000, 3000], []]);
  expect(azure.calls.filter(({ query }) => !query.$skip)).toHaveLength(1);
});

test('the last list outlives a restart, and one that cannot be stored or read back costs only itself', async () => {
  const azure = await FakeAzure.start();
  onTestFinished(() => azure.stop());
  const stored = new Map();
  const cluster = {
    keep: async ({ key }, text) => void stored.set(key, text),
    configMap: async ({ key }) => stored.get(key),
  };
  const priceAfterRestart = async (surroundings) =>
    (await hurried(surroundings).read(azure.endpoint))('Standard_NC24ads_A100_v4', 'on-demand');
  expect(await priceAfterRestart({ keep: () => Promise.reject(new Error('forbidden')) })).toBe(3.673);
  await priceAfterRestart(cluster);

  azure.fail('GET prices', 'BadRequest', { status: 400 });
  expect(await priceAfterRestart(cluster)).toBe(3.673);
  stored.set('azure.westus2', '{');
  expect(await priceAfterRestart(cluster)).toBeUndefined();
});

test('prices are asked for through HTTPS_PROXY, and a proxy that refuses costs a warning', async () => {
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.end('HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n');
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const { port } = proxy.address();
  // The proxy's own socket again, spelled so that no NO_PROXY covers it: the SDK reads that list once in a process.
  const address = `[::ffff:7f00:1]:${port}`;
  vi.stubEnv('HTTPS_PROXY', `http://127.0.0.1:${port}`);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    proxy.close();
  });
  const { read, warnings } = hurried();
  await read(`https://${address}`);
  expect([tunnels, warnings]).toEqual([[address], [expect.stringContaining('answered 403')]]);
});
