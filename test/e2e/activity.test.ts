import { execFile, spawn } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../lib/sandbox/loopback.ts';
import { catalog, deployment, instanceType, nodeClass, podBudget, pool } from '../support/builders.ts';
import { scrapedFrom, testAlerts } from '../support/promtool.ts';
import { UPDRAFT } from '../support/sandbox.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const LAB = [
  catalog([instanceType('small', { cpu: 2, memory: '8Gi' })]),
  nodeClass({ image: 'v1' }),
  pool(),
  deployment('web', 2, { cpu: '1500m' }),
];

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

const kubectl = async (line) => (await sandbox.kubectl(line.split(' '))).stdout;
const updraft = (...args) =>
  new Promise<string>((resolve) => {
    const all = [UPDRAFT, ...args, '--kubeconfig', sandbox.plane.kubeconfig];
    execFile(process.execPath, all, (_error, stdout) => resolve(stdout));
  });
const findings = async (...checks) =>
  JSON.parse(await updraft('doctor', '-o', 'json')).findings.filter(({ check }) => checks.includes(check));

/** The rows of the table that the API server makes for kubectl, by the columns' headings. */
async function table(plural) {
  const [head, ...lines] = (await kubectl(`get ${plural}.updraft.dev`)).trimEnd().split('\n');
  const columns = [...head.matchAll(/(\S+) */g)];
  return lines.map((line) =>
    Object.fromEntries(
      columns.map(({ 0: whole, 1: name, index }) => [name, line.slice(index, index + whole.length).trim()]),
    ),
  );
}
const shows = (plural, rows) =>
  until(`the table of ${plural}`, async () => {
    expect(await table(plural)).toEqual(
      expect.arrayContaining(rows.map((row) => expect.objectContaining(row))),
    );
    return true;
  });

/** Starts another replica, and returns the port of its metrics. */
async function startReplica(identity) {
  const [port, healthPort] = [await freePort(), await freePort()];
  const flags = `--cluster-name sandbox --host 127.0.0.1 --tls-host 127.0.0.1 --port ${port} --health-port ${healthPort}`;
  const args = [
    UPDRAFT,
    'serve',
    ...flags.split(' '),
    '--identity',
    identity,
    '--kubeconfig',
    sandbox.plane.kubeconfig,
  ];
  const child = spawn(process.execPath, args, { stdio: 'ignore' });
  onTestFinished(() => void child.kill('SIGKILL'));
  await until(
    `${identity} to be ready`,
    async () => (await fetch(`http://127.0.0.1:${healthPort}/readyz`)).ok,
  );
  return healthPort;
}

async function scrape(port) {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  return [...text.matchAll(/^(updraft_\S+) (\S+)$/gm)].map(([, series, value]) => ({
    series,
    value: Number(value),
  }));
}

test('a paused pool with outdated nodes says so everywhere, and its roll ends once it is resumed', async () => {
  await sandbox.apply(LAB);
  await Promise.all([fleet.running('web', 2), fleet.initialized(2)]);
  await kubectl('annotate nodepool.updraft.dev default updraft.dev/paused=removals');
  await shows('nodepools', [{ PAUSED: 'removals', OUTDATED: '' }]);
  await sandbox.apply(nodeClass({ image: 'v2' }));

  await shows('nodepools', [{ PAUSED: 'removals', OUTDATED: '2/2', REPLACING: '0', 'HELD-BY': 'Paused' }]);
  await shows(
    'nodeclaims',
    ['default-1', 'default-2'].map((NAME) => ({ NAME, OUTDATED: 'Drifted' })),
  );
  const [status, found] = await Promise.all([updraft('status'), findings('pauses', 'rolls')]);
  expect(status).toMatch(/^default +paused +\d+\w+ +removals are paused/m);
  expect(status).toMatch(/^default +rolling +\d+\w+ +2 of 2 outdated \(Drifted\), 0 being replaced/m);
  expect(status.match(/ready, outdated/g)).toHaveLength(2);
  expect(found).toMatchObject([
    { result: 'warn', fix: expect.stringContaining('updraft.dev/paused-') },
    { result: 'warn', message: expect.stringContaining('2 of 2 outdated') },
  ]);
  await Promise.all(['Paused', 'Rolling', 'RollBlocked'].map((reason) => fleet.event(reason)));
  expect(fleet.logged('a pool is paused')).toMatchObject([{ pool: 'default' }]);

  await kubectl('annotate nodepool.updraft.dev default updraft.dev/paused-');
  await Promise.all([fleet.event('Resumed'), fleet.event('RollFinished')]);
  await shows('nodepools', [{ PAUSED: '', OUTDATED: '', 'HELD-BY': '' }]);
});

test('a drain that a budget blocks is told everywhere, and alerts on what two real replicas export', async () => {
  const huge = deployment('huge', 1, { cpu: 64 });
  await sandbox.apply([...LAB, huge, podBudget('web', { maxUnavailable: 0 })]);
  const [follower] = await Promise.all([
    startReplica('second'),
    fleet.running('web', 2),
    fleet.initialized(2),
  ]);
  await kubectl('delete nodeclaim.updraft.dev default-1 --wait=false');

  await fleet.event(
    'DrainBlocked',
    /PodDisruptionBudget default\/web allows no eviction of pod default\/web-/,
  );
  const pod = expect.stringMatching(/^default\/web-/);
  await shows('nodeclaims', [
    {
      NAME: 'default-1',
      'BLOCKED-BY': 'PodDisruptionBudget',
      POD: pod,
      'BLOCKED-FOR': expect.stringMatching(/^\d+[sm]/),
    },
    { NAME: 'default-2', 'BLOCKED-BY': '' },
  ]);
  await kubectl('annotate nodepool.updraft.dev default updraft.dev/paused=launches');
  await shows('nodepools', [{ BLOCKED: '1', PAUSED: 'launches' }]);
  expect(fleet.logged('a drain is blocked')).toMatchObject([{ claim: 'default-1', pod }]);
  const [status, found] = await Promise.all([updraft('status', '-o', 'json'), findings('drains')]);
  const { blockedDrains } = JSON.parse(status);
  expect(blockedDrains).toMatchObject([{ claim: 'default-1', cause: 'PodDisruptionBudget', pod }]);
  expect(found).toMatchObject([
    { result: 'warn', message: expect.stringMatching(/blocked for \d.*default\/web-/) },
  ]);

  // Each replica's series are held still for five hours. promtool's clock starts at 0, so times are moved there.
  const scraped = { a: await scrape(sandbox.endpoints.healthPort), b: await scrape(follower) };
  expect(scraped.b.filter(({ series }) => series.startsWith('updraft_pool_'))).toEqual([]);
  const start = Math.floor(Date.now() / 1000);
  const input = (pods) =>
    pods.flatMap((each) =>
      scraped[each].map(({ series, value }) => ({
        series: scrapedFrom(each, series),
        values: `${series.includes('_timestamp_') ? value - start : value}+0x300`,
      })),
    );
  const firing = (at, ...names) => ({
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: at,
    exp_samples: names.map((name) => ({ labels: `{alertname="Updraft${name}"}`, value: 1 })),
  });
  const both = [firing('5m'), firing('5h', 'DrainBlocked', 'PodsUnplaced', 'PoolPaused')];
  const groups = [
    { interval: '1m', input_series: input(['a', 'b']), promql_expr_test: both },
    { interval: '1m', input_series: input(['b']), promql_expr_test: [firing('10m', 'NoLeader')] },
  ];
  expect(await testAlerts(groups)).toBe('');
});
