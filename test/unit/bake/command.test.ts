import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { bakeImages } from '../../../lib/tools/bake/command.ts';
import { namedImages, runningImages } from '../../../lib/tools/bake/inputs.ts';
import { startRegistry } from '../../fakes/registry.mjs';
import { qemuPool, startBake } from '../../support/baked-nodes.mjs';
import { nodeClass } from '../../support/builders.ts';
import { temporaryDirectory } from '../../support/control-plane.ts';

let registry, dir, app, digest;
beforeAll(async () => {
  [registry, dir] = await Promise.all([startRegistry(), temporaryDirectory()]);
  [app, digest] = [`${registry.host}/app:1`, registry.push('app:1')];
});
afterAll(async () => {
  await registry.stop();
  rmSync(dir, { recursive: true });
});

describe('a bake', () => {
  /** `steps` gives what a step does besides being noted. */
  function bakeWith(steps = {}, { images = [app], cachedImages } = {}) {
    const [done, said, stopping] = [[], [], new AbortController()];
    const step = (name, result) => async () => {
      done.push(name);
      return (await steps[name]?.(stopping, done)) ?? result;
    };
    const baked = { id: 'new', change: { image: { id: 'new', old: null } } };
    const site = {
      arch: 'amd64',
      base: 'base',
      system: { ctr: 'ctr', snapshotter: 'overlayfs', prepare: '', wipe: '' },
      finished: step('finished'),
      cleanUp: step('cleanUp'),
      start: step('start', { run: step('run', ''), capture: step('capture', baked) }),
    };
    const output = bakeImages(site, {
      nodeClass: { kind: 'AzureNodeClass', metadata: { name: 'gpu' }, spec: { cachedImages } },
      images: namedImages(images),
      options: {},
      progress: (line) => said.push(line),
      signal: stopping.signal,
    });
    return { done, said, output };
  }
  const fail = () => Promise.reject(new Error('broken'));

  test('prints a merge patch, says how to apply it, and warns of what the list loses', async () => {
    const { done, said, output } = bakeWith({}, { cachedImages: [app, 'other:1'] });
    expect(JSON.parse(await output)).toEqual({
      spec: { image: { id: 'new', old: null }, cachedImages: [`${app}@${digest}`] },
    });
    expect(done).toEqual(['cleanUp', 'finished', 'start', 'run', 'run', 'capture', 'cleanUp']);
    expect(said[0]).toContain('will no longer list other:1.');
    expect(said.at(-1)).toContain('kubectl patch azurenodeclass.updraft.dev/gpu --type merge');
  });

  test.each(['start', 'run', 'capture'])('cleans up after a failure or a signal in %s', async (name) => {
    const interrupted = (stopping) => (stopping.abort('SIGINT'), fail());
    for (const [action, problem] of [
      [fail, 'broken'],
      [interrupted, 'the bake was stopped by SIGINT'],
    ]) {
      const { done, output } = bakeWith({ [name]: action });
      await expect(output).rejects.toThrow(problem);
      expect(done.slice(-2)).toEqual([name, 'cleanUp']);
    }
  });

  test('starts no builder once it has been told to stop', async () => {
    const { done, output } = bakeWith({ finished: (stopping) => stopping.abort('SIGTERM') });
    await expect(output).rejects.toThrow('stopped by SIGTERM');
    expect(done).not.toContain('start');
  });

  test('names its result and the way out when the builder cannot be removed', async () => {
    const { output } = bakeWith({ cleanUp: (_, done) => done.includes('capture') && fail() });
    await expect(output).rejects.toThrow(/^new was made.*broken.*--clean-up/);
  });

  test('refuses more images than a class can list, before it does anything', async () => {
    const names = Array.from({ length: 101 }, (_, at) => `many:${at}`);
    for (const name of names) registry.push(name);
    const images = names.map((name) => `${registry.host}/${name}`);
    const { done, output } = bakeWith({}, { images });
    await expect(output).rejects.toThrow('holds 100 images, and these are 101');
    expect(done).toEqual([]);
    expect(JSON.parse(await bakeWith({}, { images: images.slice(1) }).output).spec.cachedImages).toHaveLength(
      100,
    );
  });
});

test('the images of a namespace are those of its live pods, by the digests that run, newest first', () => {
  const [one, two] = ['1', '2'].map((digit) => `sha256:${digit.repeat(64)}`);
  const pod = (day, image, imageID, phase = 'Running') => ({
    metadata: { creationTimestamp: `2026-01-0${day}T00:00:00Z` },
    spec: { containers: [{ name: 'main', image }] },
    status: { phase, containerStatuses: [{ name: 'main', imageID }] },
  });
  expect(
    runningImages([
      pod(1, 'app:1', `docker.io/library/app@${one}`),
      pod(2, 'app:1', `docker-pullable://app@${two}`),
      pod(3, 'app:1', '', 'Pending'),
      pod(1, 'a.test/imported:1', one),
      pod(1, 'a.test/copied:1', `b.test/original@${one}`),
      pod(1, 'ended:1', '', 'Succeeded'),
      pod(1, 'Not A Name', '', 'Pending'),
    ]),
  ).toEqual(namedImages([`app:1@${two}`, `app:1@${one}`, 'a.test/imported:1', 'a.test/copied:1']));
});

describe('updraft bake', () => {
  const two = [...qemuPool('a'), ...qemuPool('b')];
  const bake = (objects, args) => startBake(objects, [...args, '--output', dir]).ended;

  test('a dry run lists what it would create and leaves even leftovers, which --clean-up removes', async () => {
    mkdirSync(join(dir, '.b.baking'));
    const { status, stdout } = await bake(two, ['--class', 'b', '--images', app, '--dry-run']);
    expect(status).toBe(0);
    expect(stdout).toContain(`Images:\n  ${app}@${digest}\n`);
    expect(stdout).toContain(`Would create and keep:\n  guest image ${dir}/b-`);
    expect(readdirSync(dir)).toEqual(['.b.baking']);

    expect(await bake(two, ['--class', 'QemuNodeClass/b', '--clean-up'])).toMatchObject({
      status: 0,
      stdout: '',
    });
    expect(readdirSync(dir)).toEqual([]);
  });

  test.each([
    [two, () => [], 2, 'name the images with --images'],
    [two, () => ['--images', app], 2, 'give --class with one of QemuNodeClass/a, QemuNodeClass/b'],
    [[nodeClass()], () => ['--images', app], 2, 'a SimulatedNodeClass has no image to bake'],
    [qemuPool('a'), () => ['--images', 'Bad Name'], 2, '"Bad Name" is not an image reference'],
    [qemuPool('a', { image: '/nowhere' }), () => ['--images', app], 2, 'spec.image: /nowhere is not a guest'],
    [qemuPool('a'), () => ['--images', `${app}0`], 1, 'has no such image'],
  ])('a fault gets its exit code and its cause (%#)', async (objects, args, status, problem) => {
    expect(await bake(objects, args())).toEqual({
      status,
      stdout: '',
      stderr: expect.stringContaining(problem),
    });
  });
});
