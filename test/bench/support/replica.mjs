import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProcess } from './calls.mjs';

const here = (path) => new URL(path, import.meta.url);

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function until(what, holds, seconds = 900) {
  for (const deadline = Date.now() + seconds * 1000; !(await holds()); await sleep(250))
    if (Date.now() > deadline) throw new Error(`waited ${seconds} s for ${what}`);
}

export const startMeasured = (url, args) => startProcess(url, args, ['--import', here('probe.mjs').href]);

/** Runs `work` with a stand-in cluster of so many nodes. */
export async function withStandIn(nodes, work) {
  const api = await startProcess(here('stand-in.mjs'), [nodes]);
  const folder = mkdtempSync(join(tmpdir(), 'updraft-bench-'));
  const kubeconfig = join(folder, 'kubeconfig');
  const cluster = { server: `http://127.0.0.1:${await api.call('port')}`, 'insecure-skip-tls-verify': true };
  const config = {
    clusters: [{ name: 'bench', cluster }],
    users: [{ name: 'bench', user: {} }],
    contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'bench' } }],
    'current-context': 'bench',
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  try {
    return await work({ api, kubeconfig, folder });
  } finally {
    await api.stop();
    rmSync(folder, { recursive: true });
  }
}

/** Runs `work` beside the built `serve`, once that leads a stand-in cluster of so many nodes. */
export const withReplica = (nodes, work) =>
  withStandIn(nodes, (standIn) => besideServe(standIn, nodes, work));

async function besideServe({ api, kubeconfig, folder }, nodes, work) {
  const port = await freePort();
  const flags = {
    'cluster-name': 'bench',
    kubeconfig,
    port,
    'health-port': await freePort(),
    'tls-host': '127.0.0.1',
    'trust-loopback': true,
    'log-level': 'error',
  };
  const args = ['serve', ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)];
  const serve = await startMeasured(here('../../../dist/server/main.js'), args);
  try {
    await until("the pool's status", async () => {
      await serve.call('usage');
      return (await api.call('get', 'nodepools', 'bench')).status?.nodes === nodes;
    });
    return await work({ api, serve, port, folder });
  } finally {
    await serve.stop();
  }
}
