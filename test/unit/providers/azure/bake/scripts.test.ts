import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { azureSystem, lastAct, scheduled } from '../../../../../lib/providers/azure/bake/scripts.ts';
import { wipeScript } from '../../../../../lib/tools/bake/recipe.ts';
import { runAsCloudInit, runInScratchRoot, shellcheck } from '../../../../support/shell.ts';
import { bakery } from './fixtures.ts';

test('shellcheck finds nothing in what a builder runs', async () => {
  const { bake, baked } = await bakery();
  await bake();
  const scripts = [...baked()[0].hidden.disk.scripts, lastAct(wipeScript(azureSystem()))];
  expect(scripts.length).toBeGreaterThan(3);
  for (const script of scripts) expect(await shellcheck(script)).toBe('');
});

const logging = (...names) =>
  Object.fromEntries(names.map((name) => [name, `echo ${name} "$@" >>"$ROOT/steps"`]));
const TOOLS = { ...logging('systemctl', 'waagent', 'sync', 'wipe'), mv: 'exec mv "$@"' };
const AGENT = {
  'run/.keep': '',
  'var/lib/waagent/WALinuxAgent-2.15.0/agent': '',
  'var/lib/waagent/run-command-handler/download/0/script.sh': '',
  'var/lib/waagent/TransportPrivate.pem': '',
  'var/log/waagent.log': '',
};

test("the last act leaves only the agent's own code, and then powers off", () => {
  const { status, read, root } = runAsCloudInit(lastAct('wipe'), TOOLS, AGENT);
  expect(status).toBe(0);
  expect(read('steps')).toMatch(/^wipe\n.*waagent -force -deprovision\+user\nsync\nsystemctl poweroff\n$/s);
  expect(readdirSync(join(root, 'var/lib/waagent'))).toEqual(['WALinuxAgent-2.15.0']);
  expect(existsSync(join(root, 'var/log/waagent.log'))).toBe(false);
});

test.each(['wipe', 'waagent'])('it does not power off when %s fails', (failing) => {
  const { read } = runAsCloudInit(
    lastAct('wipe\nsync'),
    { ...TOOLS, [failing]: 'echo broken; exit 1' },
    AGENT,
  );
  expect(read('steps') ?? '').not.toContain('poweroff');
  expect(read('run/updraft-wipe.log')).toBe('broken\n');
});

test('the last act reaches the builder as it was written', () => {
  const script = `echo 'a "b"' $HOME \`c\` %s \\n\n`;
  const { read } = runAsCloudInit(scheduled(script), logging('systemd-run'), AGENT);
  expect(read('run/updraft-wipe.sh')).toBe(script);
});

test.each([
  ['mkdir -p containers; : >containers/provision.complete', ['waagent'], 'had joined AKS'],
  ['', [], 'has no waagent'],
])('a base that will not do is refused before any pull', (arrange, more, reason) => {
  const tools = {
    ...logging('systemctl', 'containerd', 'ctr', 'cloud-init', ...more),
    mkdir: 'exec mkdir "$@"',
  };
  const { status, stderr } = runInScratchRoot(
    `${arrange}\n${azureSystem().prepare.replace('/opt/azure/', '')}`,
    tools,
  );
  expect([status, stderr]).toEqual([1, expect.stringContaining(reason)]);
});
