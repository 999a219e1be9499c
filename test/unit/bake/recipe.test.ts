import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { systemdBuilder } from '../../../lib/providers/bootstrap/builder-system.ts';
import { fill, wipeScript } from '../../../lib/tools/bake/recipe.ts';
import { runInScratchRoot, shellcheck } from '../../support/shell.ts';

const DIGEST = `sha256:${'a'.repeat(64)}`;
const IMAGE = { repository: 'a.test/ml/app', tag: '1', digest: DIGEST };
const BY_DIGEST = `a.test/ml/app@${DIGEST}`;
const TOKEN = `it's "$(odd)" \\ * ${'long'.repeat(700)}`;

/** A real sh and openssl, with a `ctr` that notes its arguments. A directory stands in for the builder's memory. */
function localBuilder({ help = '--local', onPull = '', tools = ['openssl', 'base64', 'rm'] } = {}) {
  const memory = mkdtempSync(join(tmpdir(), 'updraft-'));
  onTestFinished(() => rmSync(memory, { recursive: true }));
  const log = join(memory, 'calls');
  const commands = {
    ...Object.fromEntries(tools.map((name) => [name, `exec ${name} "$@"`])),
    ctr: `[ "$5" = --help ] && echo "${help}" && exit
      { printf '%s\\t' "$@"; echo; } >>${log}
      ${onPull}`,
  };
  const scripts = [];
  async function run(script) {
    scripts.push(script);
    const { status, stdout, stderr } = runInScratchRoot(script.replaceAll('/dev/shm', memory), commands);
    if (status !== 0) throw new Error(stdout + stderr);
    return stdout;
  }
  const system = { ctr: 'ctr', snapshotter: 'soci', prepare: '', wipe: '' };
  return {
    scripts,
    run,
    fill: (images) => fill({ run }, { system, arch: 'arm64' }, images, () => {}),
    wipe: () => run(wipeScript(system)),
    hasKey: () => existsSync(join(memory, 'updraft-bake.key')),
    calls: () =>
      readFileSync(log, 'utf8')
        .split('\t\n')
        .slice(0, -1)
        .map((line) => line.split('\t')),
  };
}

// The flags are those of cmd/ctr/commands/images in containerd 1.6.20, 1.7.27 and 2.3.4.
test.each([
  ['1.7 and 2', '--label --local', '--local '],
  ['1.6', '--label', ''],
])(
  'on containerd %s, an image is pulled by digest, unpacked, and pinned under both names',
  async (_, help, local) => {
    const builder = localBuilder({ help });
    await builder.fill([IMAGE]);
    const pin = 'io.cri-containerd.image=managed io.cri-containerd.pinned=pinned';
    expect(builder.calls().map((words) => words.join(' '))).toEqual(
      [
        `pull ${local}--platform linux/arm64 --snapshotter soci ${BY_DIGEST}`,
        `tag --force ${BY_DIGEST} a.test/ml/app:1`,
        `label ${BY_DIGEST} ${pin}`,
        `label a.test/ml/app:1 ${pin}`,
      ].map((call) => `--namespace k8s.io images ${call}`),
    );
    expect(builder.hasKey()).toBe(false);
  },
);

test.each([
  [`robot:${TOKEN}`, ['--user', `robot:${TOKEN}`]],
  [`:${TOKEN}`, ['--refresh', TOKEN]],
])(
  "a login reaches its own pull whole, and no script is of use without the builder's key (%#)",
  async (login, flag) => {
    const builder = localBuilder();
    await builder.fill([
      { ...IMAGE, login },
      { repository: 'b.test/open', digest: DIGEST },
    ]);
    const [own, other] = builder.calls().filter((words) => words[3] === 'pull');
    expect(own.slice(-3)).toEqual([...flag, BY_DIGEST]);
    expect(other.join()).not.toMatch(/--user|--refresh/);
    expect(builder.scripts.join()).not.toMatch(/longlong|bG9uZ2xvbmds/);

    const pull = builder.scripts.find((script) => script.includes(BY_DIGEST));
    const before = builder.calls();
    expect(builder.hasKey()).toBe(true);
    await builder.wipe();
    expect(builder.hasKey()).toBe(false);
    await expect(builder.run(pull)).rejects.toThrow('updraft-bake.key');
    expect(builder.calls()).toEqual(before);
  },
);

test('a failed pull names the image, and masks each form of the token', async () => {
  const onPull = `{ echo "$@"; printf robot:s3cret/token | base64; echo s3cret%2Ftoken Bearer abcdefghijklmnopqrstuvwxyz
    echo 'GET "https://store.test/layer?sig=signed": 403'; } >&2; exit 1`;
  const failing = localBuilder({ onPull }).fill([{ ...IMAGE, login: 'robot:s3cret/token' }]);
  const { message } = await failing.catch((error) => error);
  expect(message).toMatch(/^a.test\/ml\/app:1@\S+ was not pulled: .*layer\?<masked>": 403/s);
  expect(message).not.toMatch(/s3cret|cm9ib3Q6|abcdefgh|signed/);
});

test('a base without openssl is named as the cause', async () => {
  const failing = localBuilder({ tools: [] }).fill([{ ...IMAGE, login: 'a:b' }]);
  await expect(failing).rejects.toThrow('needs openssl on the base image');
});

test('the scripts pass shellcheck', async () => {
  const builder = localBuilder();
  await builder.fill([{ ...IMAGE, login: 'a:b' }]);
  const system = systemdBuilder();
  const all = ['#!/bin/sh', system.prepare, ...builder.scripts, wipeScript(system)];
  expect(await shellcheck(all.join('\n'))).toBe('');
});
