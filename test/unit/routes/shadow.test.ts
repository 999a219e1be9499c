import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import express from 'express';
import supertest from 'supertest';
import { expect, onTestFinished, test } from 'vitest';
import { registerShadowMetrics } from '../../../lib/controllers/shadow/report.ts';
import { Metrics } from '../../../lib/runtime/metrics.ts';
import { answerErrors } from '../../../server/routes/route.ts';
import { shadowRoute } from '../../../server/routes/shadow.ts';

const TOKEN = 'a-token-of-enough-letters';
const side = { count: 1, hourlyCost: 2, unpriced: 0, nodes: [{ name: 'n', pods: ['payroll/a'] }] };
const REPORT = {
  stillPending: 0,
  updraft: side,
  cluster: side,
  unplaced: [{ pod: 'payroll/b', reason: 'gang payroll/g' }],
};

async function tokenFile(content) {
  const dir = await mkdtemp(join(tmpdir(), 'updraft-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  await writeFile(join(dir, 'token'), content);
  return join(dir, 'token');
}

async function start(flags, logged = []) {
  const server = express()
    .get('/shadow', await shadowRoute(() => REPORT, flags))
    .use(answerErrors({ error: ({ err, ...fields }) => logged.push(err.stack, fields) }))
    .listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return (query = '') => supertest(server).get(`/shadow${query}`);
}

test('anyone gets the figures, and only the present token gets the names of pods', async () => {
  const shadowTokenFile = await tokenFile(`${TOKEN}\n`);
  const get = await start({ shadowTokenFile });
  const { body, text } = await get().expect(200);
  expect(body).toMatchObject({ updraft: { hourlyCost: 2 }, unplaced: [{}] });
  expect(text).not.toContain('payroll');
  await get(`?token=${TOKEN}`).expect(200, REPORT);
  for (const wrong of ['', 'wrong', `${TOKEN}&token=${TOKEN}`]) await get(`?token=${wrong}`).expect(403);
  await writeFile(shadowTokenFile, `new-${TOKEN}`);
  await get(`?token=${TOKEN}`).expect(403);
});

test('with no token file, only trust in loopback gives names', async () => {
  await (await start({}))('?token=').expect(403);
  await (await start({ trustLoopback: true }))().expect(200, REPORT);
});

test('a file with no usable token stops the start', async () => {
  await expect(start({ shadowTokenFile: await tokenFile('\n') })).rejects.toThrow('at least 16');
});

test('a token file that goes missing opens nothing, and the log does not get the token', async () => {
  const [shadowTokenFile, logged] = [await tokenFile(TOKEN), []];
  const get = await start({ shadowTokenFile }, logged);
  await rm(shadowTokenFile);
  const { text } = await get(`?token=${TOKEN}`).expect(500);
  expect(logged[0]).toContain('cannot read --shadow-token-file');
  expect(text + JSON.stringify(logged)).not.toMatch(new RegExp(`payroll|${TOKEN}`));
});

test('the metrics name no pod', async () => {
  const { registry } = new Metrics();
  registerShadowMetrics(registry, () => REPORT);
  const text = await registry.metrics();
  expect(text).toContain('updraft_shadow_pods{state="unplaced"} 1');
  expect(text).not.toContain('payroll');
});
