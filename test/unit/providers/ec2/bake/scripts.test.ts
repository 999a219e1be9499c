import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { commandText } from '../../../../../lib/providers/ec2/bake/builder.ts';
import { runInScratchRoot, shellcheck } from '../../../../support/shell.ts';
import { account, bakeOn, BOTTLEROCKET, FAMILIES, siteOf, TORCH } from './harness.ts';

const FAST =
  'apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {featureGates: {FastImagePull: true}}';

test.each(Object.entries({ ...FAMILIES, soci: { userData: FAST } }))(
  'the scripts for %s pass shellcheck',
  async (_name, spec) => {
    const { system } = await siteOf(await account(), spec);
    const wrapped = [commandText(system, "echo '$1'"), commandText({ ...system, enter: String }, 'true')];
    for (const script of [system.prepare, system.wipe, ...wrapped])
      expect(await shellcheck(`#!/bin/sh\n${script}\n`)).toBe('');
  },
);

/** Runs commands in a real shell, as a Bottlerocket builder would. What would reach the host is only written down. */
function builderShell() {
  const { root } = runInScratchRoot('true', {});
  const real = ['base64', 'cat', 'flock', 'openssl', 'rm', 'tail'].map((name) => [name, `exec ${name} "$@"`]);
  const commands = {
    ...Object.fromEntries(real),
    sh: 'PATH=$ROOT/stand-ins exec /bin/sh "$@"',
    apiclient: 'shift 2; [ "$1" = true ] || PATH=$ROOT/stand-ins exec "$@"',
    nsenter: `shift 3; echo "$*" >>${root}/host`,
  };
  return {
    host: () => readFileSync(join(root, 'host'), 'utf8'),
    run(script) {
      const { status, stdout, stderr } = runInScratchRoot(script.replaceAll('/dev/shm', root), commands);
      return { status, output: stdout + stderr, powersOff: script.includes('updraft-bake-leave') };
    },
  };
}

test("a registry's token reaches ctr on a Bottlerocket host, and no call to AWS", async () => {
  const shell = builderShell();
  const aws = await account({ shell: (script) => shell.run(script) });
  const login = "robot:it's-a-$ecret";
  await bakeOn(aws, BOTTLEROCKET, { images: [{ ...TORCH, login }] });
  expect(shell.host()).toContain(`--user ${login} ${TORCH.repository}@${TORCH.digest}`);
  expect(JSON.stringify([aws.calls, aws.commands])).not.toContain('a-$ecret');
  const lines = shell.host().trim().split('\n');
  expect(lines[0]).toMatch(/^systemd-run .*--on-active=4h \/usr\/bin\/systemctl poweroff$/);
  expect(lines.at(-1)).toMatch(
    /stop host-containers@control.*rm -rf \/local\/host-containers\/control.*poweroff$/,
  );
});

test('a command that is delivered twice runs once, and both give its status and the end of its output', async () => {
  const shell = builderShell();
  const { system } = await siteOf(await account(), BOTTLEROCKET);
  const text = commandText(system, 'nsenter -t 1 -a once; printf %30000s; echo the cause >&2; exit 3');
  for (const { status, output } of [shell.run(text), shell.run(text)]) {
    expect(status).toBe(3);
    expect(output.slice(0, 24_000).trim()).toBe('the cause');
  }
  expect(shell.host().match(/once/g)).toHaveLength(1);
});
