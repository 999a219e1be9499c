import { expect, test } from 'vitest';
import { fileEnvironment } from '../../../lib/manifests/environment.ts';
import { readManifests } from '../../../lib/manifests/manifests.ts';
import { resolvePools } from '../../../lib/manifests/pools.ts';
import { userDataOf } from '../../../lib/providers/bootstrap/boot-data.ts';
import { LAB, yaml } from './reading.ts';

const manifestsOf = (text) => readManifests([{ name: 'a.yaml', text, discovered: false }], () => {});
const environment = (given = {}, warn = () => {}) =>
  fileEnvironment(
    manifestsOf(`
- {apiVersion: v1, kind: Secret, metadata: {name: join}, data: {a: ${btoa('one')}}, stringData: {b: 007}}
- {apiVersion: v1, kind: Secret, metadata: {name: foreign, namespace: web}, stringData: {a: two}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: join, namespace: updraft-system}, data: {a: three}}
- {apiVersion: example.com/v1beta1, kind: Template, metadata: {name: t, namespace: fleet}, spec: {size: 1.50}}
`).others,
    { namespace: 'updraft-system', given },
    warn,
  );

test("providers read the Secrets and ConfigMaps of Updraft's namespace from the input", async () => {
  const read = (source, name, key) =>
    userDataOf({ userDataFrom: { [source]: { name, key } } }, environment());
  expect(await read('secretKeyRef', 'join', 'a')).toBe('one');
  expect(await read('secretKeyRef', 'join', 'b')).toBe('007');
  expect(await read('configMapKeyRef', 'join', 'a')).toBe('three');
  await expect(read('secretKeyRef', 'join', 'constructor')).rejects.toMatchObject({
    field: 'spec.userDataFrom.secretKeyRef',
  });
  await expect(read('secretKeyRef', 'foreign', 'a')).rejects.toThrow('no Secret foreign');
});

test('any other object is found by group, kind, namespace and name', async () => {
  const get = (apiVersion, namespace) =>
    environment().objects.get({ apiVersion, kind: 'Template', namespaced: true }, { name: 't', namespace });
  expect((await get('example.com/v1', 'fleet')).spec).toEqual({ size: 1.5 });
  expect([await get('example.org/v1', 'fleet'), await get('example.com/v1', 'web')]).toEqual([
    undefined,
    undefined,
  ]);
});

test('facts come from flags, or are visibly made up', async () => {
  const warnings = [];
  const facts = await environment({ serviceCidr: '10.0.0.0/16' }, (text) =>
    warnings.push(text),
  ).clusterFacts();
  expect({ ...facts }).toMatchObject({ serviceCidr: '10.0.0.0/16', endpoint: 'https://CLUSTER-ENDPOINT' });
  expect(warnings).toEqual([expect.stringContaining('--kubernetes-version')]);
});

test("a provider's failure is reported at its node class", async () => {
  const providers = async () => ({ resolve: () => Promise.reject(new Error('no credentials')) });
  await expect(resolvePools(manifestsOf(yaml(LAB)), providers, [], () => {})).rejects.toThrow(
    /a.yaml:\d+: SimulatedNodeClass lab: its provider failed: no credentials/,
  );
});
