import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { namedImages } from '../../../lib/tools/bake/inputs.ts';
import { registryLogins } from '../../../lib/tools/bake/logins.ts';
import { cachedName } from '../../../lib/tools/bake/recipe.ts';
import { compressedBytes, resolveImages } from '../../../lib/tools/bake/resolve.ts';
import { startRegistry } from '../../fakes/registry.mjs';

const LOGIN = 'robot:s3cret:with/odd+characters';
const base64 = (text) => Buffer.from(text).toString('base64');

async function registryWith(options) {
  const registry = await startRegistry(options);
  onTestFinished(registry.stop);
  return registry;
}

function resolve({ host }, names, { login, arch = 'amd64' } = {}) {
  const images = namedImages(names.map((name) => `${host}/${name}`));
  return resolveImages(images, { arch, logins: async () => login, signal: new AbortController().signal });
}

describe('resolving', () => {
  test.each([
    ['oci', false],
    ['oci', true],
    ['docker', false],
    ['docker', true],
  ])(
    'a tag gives the digest of its %s document (index: %s), if the architecture is there',
    async (format, index) => {
      const registry = await registryWith();
      const platforms = ['linux/arm64', 'windows/amd64', 'unknown/unknown'];
      const digest = registry.push('ml/app:1', { format, index, platforms });
      expect(await resolve(registry, ['ml/app:1'], { arch: 'arm64' })).toMatchObject([{ tag: '1', digest }]);
      await expect(resolve(registry, ['ml/app:1'])).rejects.toThrow(
        `ml/app:1: it is built for linux/arm64${index ? ', windows/amd64' : ''}, not linux/amd64`,
      );
    },
  );

  test('each name is baked once, a tag names one digest, and a shared layer counts once', async () => {
    const registry = await registryWith();
    const layers = [Buffer.from('shared')];
    const [now, old] = [registry.push('app:1', { layers }), registry.push('app:0', { layers })];
    const images = await resolve(registry, ['app:1', `app:1@${old}`, `app@${now}`, 'app:1']);
    expect(images.map(cachedName)).toEqual([`${registry.host}/app:1@${now}`, `${registry.host}/app@${old}`]);
    expect(compressedBytes(images)).toBe([...images[0].layers.values()][0]);
  });

  test('every missing image is named', async () => {
    const registry = await registryWith();
    await expect(resolve(registry, ['a:1', 'b'])).rejects.toThrow(/a:1: .* no such image\n.*b:latest: /);
  });

  test.each([
    ['app:1', '<html>', 'is not a Docker or OCI image'],
    ['app:1', ' '.repeat(2 ** 22 + 1), 'over 4 MiB'],
    [`app@sha256:${'0'.repeat(64)}`, '{}', 'does not have the digest'],
  ])('a wrong answer for %s is refused (%#)', async (name, body, problem) => {
    const registry = await registryWith({ intercept: (_, response) => response.end(body) });
    await expect(resolve(registry, [name])).rejects.toThrow(problem);
  });

  test.each([
    ['bearer', LOGIN],
    ['basic', LOGIN],
    ['bearer', ':a-refresh-token'],
  ])('a %s registry takes the login %s, and a refusal says what to do', async (scheme, login) => {
    const registry = await registryWith({ scheme, login });
    const digest = registry.push('app:1');
    expect(await resolve(registry, ['app:1'], { login })).toMatchObject([{ digest, login, plainHttp: true }]);
    await expect(resolve(registry, ['app:1'], { login: 'robot:wrong' })).rejects.toThrow('refused the login');
    await expect(resolve(registry, ['app:1'])).rejects.toThrow(`docker login ${registry.host}`);
  });

  test('a registry that asks for no login gets none, and neither does the builder', async () => {
    const registry = await registryWith();
    registry.push('app:1');
    expect((await resolve(registry, ['app:1'], { login: LOGIN }))[0].login).toBeUndefined();
    expect(registry.requests.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test.each(['none', 'basic', 'bearer'])(
    'a redirect takes no login to a host with %s authentication',
    async (scheme) => {
      const store = await registryWith({ scheme, login: LOGIN });
      const intercept = ({ url }, response) =>
        url.includes('/blobs/') && response.writeHead(307, { location: `http://${store.host}${url}` }).end();
      const registry = await registryWith({ scheme: 'basic', login: LOGIN, intercept });
      for (const each of [store, registry]) each.push('app:1');
      const [{ status }] = await Promise.allSettled([resolve(registry, ['app:1'], { login: LOGIN })]);
      expect(status).toBe(scheme === 'none' ? 'fulfilled' : 'rejected');
      expect(store.requests).toEqual([{ url: expect.stringContaining('/blobs/'), authorization: undefined }]);
    },
  );

  test('a redirect takes no refresh token to another host', async () => {
    const methods = [];
    const other = await registryWith({ intercept: ({ method }) => void methods.push(method) });
    const intercept = ({ url }, response) =>
      url === '/token' && response.writeHead(307, { location: `http://${other.host}/token` }).end();
    const registry = await registryWith({ login: ':refresh', intercept });
    await resolve(registry, ['app:1'], { login: ':refresh' }).catch(() => {});
    expect(methods).toEqual(['GET']);
  });

  test('without TLS, only a name that is known to be loopback is dialled', async () => {
    // This address leads to the test's own server too, but is not one of those names.
    const other = await registryWith();
    const realm = `http://${other.host.replace('127.0.0.1', '[::ffff:127.0.0.1]')}/token`;
    const intercept = (_, response) =>
      response.writeHead(401, { 'www-authenticate': `Bearer realm="${realm}"` }).end();
    const registry = await registryWith({ intercept });
    await expect(resolve(registry, ['app:1'], { login: LOGIN })).rejects.toThrow('which has no TLS');
    expect(other.requests).toEqual([]);
  });
});

describe('logins', () => {
  function loginsWith(config, { helpers = {}, ...env } = {}) {
    const dir = mkdtempSync(join(tmpdir(), 'updraft-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    writeFileSync(join(dir, 'config.json'), typeof config === 'string' ? config : JSON.stringify(config));
    for (const [name, body] of Object.entries<string>(helpers))
      writeFileSync(join(dir, `docker-credential-${name}`), `#!/bin/sh\nread -r host\n${body}`, {
        mode: 0o755,
      });
    return registryLogins({ DOCKER_CONFIG: dir, PATH: dir, ...env });
  }

  test("Docker's config gives each host its own, and the environment comes first", async () => {
    const auths = {
      'https://index.docker.io/v1/': { auth: base64('hub:1') },
      'a.test': { username: 'a', password: '2' },
      'https://b.test': { auth: base64('0000:'), identitytoken: '3' },
      'c.test': { auth: base64('old:old') },
    };
    const logins = loginsWith(`\uFEFF${JSON.stringify({ auths })}`, {
      REGISTRY: 'c.test',
      REGISTRY_LOGIN: 'c:4',
    });
    const hosts = ['docker.io', 'a.test', 'b.test', 'c.test', 'a.test:5000'];
    expect(await Promise.all(hosts.map(logins))).toEqual(['hub:1', 'a:2', ':3', 'c:4', undefined]);
  });

  test("a host's own helper comes before the store", async () => {
    const helpers = {
      own: `echo '{"Username":"<token>","Secret":"refresh"}'`,
      store: `[ "$host" = b.test ] && echo credentials not found in native keychain && exit 1
        printf '{"Username":"u","Secret":"%s"}' "$host"`,
    };
    const logins = loginsWith({ credsStore: 'store', credHelpers: { 'a.test': 'own' } }, { helpers });
    expect(await Promise.all(['a.test', 'b.test', 'docker.io'].map(logins))).toEqual([
      ':refresh',
      undefined,
      'u:https://index.docker.io/v1/',
    ]);
  });

  test.each([
    ['{"auths": s3cret}', {}, 'write a JSON object'],
    [{ auths: { 'a.test': { auth: base64('s3cret') } } }, {}, 'is not USER:TOKEN'],
    [{ credsStore: '../s3cret' }, {}, 'check credsStore'],
    [{ credsStore: 'gone' }, {}, 'is not on PATH'],
    [{ credsStore: 'bad' }, { helpers: { bad: 'echo s3cret; echo s3cret >&2; exit 1' } }, 'gave no login'],
    [{}, { REGISTRY: 'a.test', REGISTRY_LOGIN: 's3cret' }, 'must be USER:TOKEN'],
    [{}, { REGISTRY_LOGIN: 'u:s3cret' }, 'set REGISTRY'],
  ])('a fault in %j with %j is named, and quotes no token', async (config, env, problem) => {
    const error = await (async () => loginsWith(config, env)('a.test'))().catch((thrown) => thrown);
    expect(error.message).toContain(problem);
    expect(error.message).not.toContain('s3cret');
  });
});
