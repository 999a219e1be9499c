import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { UPDRAFT } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

function updraft(...args) {
  const child = spawn(process.execPath, [UPDRAFT, ...args], { env: { ...process.env, NO_COLOR: '1' } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  onTestFinished(async () => {
    if (child.kill()) await ended;
  });
  const says = (pattern) => until(String(pattern), () => pattern.exec(output)?.[0], Boolean);
  return { child, ended, says };
}

const ADDRESS = /http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}\//;
const update = async (address) => (await fetch(`${address}update`)).json();

test('the demo stays up on its page, and status --web shows the same cluster until Ctrl-C', async () => {
  const demo = updraft('demo', '--web');
  const demoAddress = await demo.says(ADDRESS);
  expect((await update(demoAddress)).regions.headline).toContain('There are no nodes.');
  const kubeconfig = await demo.says(/(?<=--kubeconfig )\S+(?= scale)/);

  const status = updraft('status', '--web', '--kubeconfig', kubeconfig);
  const address = await status.says(ADDRESS);
  const { stale, regions } = await update(address);
  expect([stale, regions.nodes]).toEqual([false, expect.stringContaining('p4d.24xlarge')]);
  const links = [...(await (await fetch(address)).text()).matchAll(/(?:src|href)="(.*?)"/g)];
  expect(await Promise.all(links.map(async ([, link]) => (await fetch(address + link)).status))).toEqual([
    200, 200, 200, 200, 200,
  ]);

  const { port } = new URL(address);
  expect(await updraft('status', '--port', port, '--kubeconfig', kubeconfig).ended).toEqual({
    code: 1,
    output: expect.stringMatching(`^error: port ${port} is in use`),
  });

  demo.child.kill('SIGINT');
  expect([(await demo.ended).code, existsSync(kubeconfig)]).toEqual([0, false]);
  await until('the page to know that the API server is lost', async () => (await update(address)).stale);
  status.child.kill('SIGINT');
  expect((await status.ended).code).toBe(0);
});
