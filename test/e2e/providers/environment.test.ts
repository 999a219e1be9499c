import { afterAll, beforeAll, expect, test } from 'vitest';
import { ConfigMaps, Namespaces, Secrets } from '../../../lib/kube/builtin-types.ts';
import { dialledBy, loadKubeConfig } from '../../../lib/kube/connect.ts';
import { liveEnvironment } from '../../../lib/providers/environment-live.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { startTestControlPlane } from '../../support/control-plane.ts';
import { FakeClock } from '../../support/fake-clock.ts';
import { HAS_SERVICE_CIDRS } from '../../support/kube-version.ts';
import { until } from '../../support/wait.ts';

let plane;
const namespace = 'updraft-system';
const environment = (settings = {}) =>
  liveEnvironment({
    client: plane.client,
    clock: new FakeClock(),
    logger: createLogger('silent'),
    namespace,
    clusterName: 'prod',
    ...settings,
  });

beforeAll(async () => {
  plane = await startTestControlPlane();
  await plane.client.create(Namespaces, { metadata: { name: namespace } });
});
afterAll(() => plane.stop());

test("only Updraft's own Secrets are read, and a new token is seen soon", async () => {
  const put = (name, where, token) =>
    plane.client.apply(Secrets, { metadata: { name, namespace: where }, data: { token: btoa(token) } });
  const clock = new FakeClock();
  const { secret } = environment({ clock });
  await Promise.all([put('join', namespace, 'old'), put('other', 'default', 'theirs')]);
  expect(await secret({ name: 'other', key: 'token' })).toBeUndefined();
  expect(await secret({ name: 'join', key: 'token' })).toBe('old');
  await put('join', namespace, 'new');
  expect(await secret({ name: 'join', key: 'token' })).toBe('old');
  await clock.advance(MINUTE);
  expect(await secret({ name: 'join', key: 'token' })).toBe('new');
});

test('serve keeps a key beside the others of a ConfigMap, and a tool keeps nothing', async () => {
  const { keep } = environment({ launches: true });
  for (const key of ['one', 'two']) await keep({ name: 'kept', key }, key);
  expect((await plane.client.get(ConfigMaps, { namespace, name: 'kept' })).data).toEqual({
    one: 'one',
    two: 'two',
  });
  expect(environment().keep).toBeUndefined();
});

test('flags outrank cluster-info, which outranks the kubeconfig, which outranks what a pod can see', async () => {
  const put = (where, name, data) =>
    plane.client.apply(ConfigMaps, { metadata: { name, namespace: where }, data });
  const facts = (settings?) => environment(settings).clusterFacts();
  await put(namespace, 'kube-root-ca.crt', { 'ca.crt': 'ROOT' });
  const slice = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    plural: 'endpointslices',
    namespaced: true,
  };
  await plane.client.apply(slice, {
    metadata: { name: 'kubernetes', namespace: 'default' },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['192.0.2.1'] }],
    ports: [{ name: 'https', port: 6443 }],
  });
  if (HAS_SERVICE_CIDRS) await until('the service range', async () => (await facts()).serviceCidr);
  expect(await facts()).toEqual({
    endpoint: 'https://192.0.2.1:6443',
    isOneServer: true,
    certificateAuthority: 'ROOT',
    serviceCidr: HAS_SERVICE_CIDRS ? '127.77.0.0/16' : undefined,
    version: expect.stringMatching(/^1\.\d+$/),
  });

  const config = loadKubeConfig(plane.kubeconfig);
  const dialled = dialledBy(config, {});
  expect(dialledBy(config, { KUBERNETES_SERVICE_HOST: '127.0.0.1' })).toEqual({});
  expect(await facts({ dialled })).toMatchObject({
    endpoint: plane.client.server,
    certificateAuthority: expect.stringContaining('BEGIN CERTIFICATE'),
  });

  const cluster = { server: 'https://join.example.com', 'certificate-authority-data': btoa('INFO') };
  await put('kube-public', 'cluster-info', { kubeconfig: JSON.stringify({ clusters: [{ cluster }] }) });
  expect(await facts({ dialled })).toMatchObject({ endpoint: cluster.server });
  expect(await facts({ dialled, given: { endpoint: 'https://given' } })).toMatchObject({
    endpoint: 'https://given',
    certificateAuthority: 'INFO',
  });
});
