import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { presentRevision } from '../../../lib/capacity/instance-type.ts';
import { changedParts } from '../../../lib/capacity/revision.ts';
import { CustomResourceDefinitions, Events } from '../../../lib/kube/builtin-types.ts';
import { homeOf } from '../../../lib/providers/cluster-api/home.ts';
import { Management } from '../../../lib/providers/cluster-api/management.ts';
import { ClusterApiProvider } from '../../../lib/providers/cluster-api/provider.ts';
import { CapiSite } from '../../../lib/providers/cluster-api/site.ts';
import { MINUTE, systemClock, timestamp } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { FakeClusterApi } from '../../fakes/cluster-api/controller.ts';
import { AwsTemplates, Clusters, ConfigTemplates, Machines } from '../../fakes/cluster-api/definitions.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { grantsOf, manage, PROD, RBAC, WORKERS } from '../../fakes/cluster-api/management.ts';
import { requestFor, TYPES } from '../../fakes/cluster-api/requests.ts';
import { inBackground } from '../../support/background.ts';
import { parsed } from '../../support/builders.ts';
import { startTestControlPlane } from '../../support/control-plane.ts';
import { until } from '../../support/wait.ts';

let plane, management, fake;
const nodeClass = (spec) => parsed(example(spec).nodeClass);
const everything = (spec) => ({ nodeClasses: [nodeClass(spec)], parameters: [] });

/** It comes in under deploy/cluster-api/rbac.yaml, unless the class names no kubeconfig. */
const provider = ({ ahead = 0, client = plane.client } = {}) =>
  new ClusterApiProvider({
    clusterName: 'ours',
    launches: true,
    clock: { ...systemClock, now: () => systemClock.now() + ahead },
    logger: createLogger('silent'),
    client,
    objects: client,
    secret: async () => management.kubeconfig,
  });

async function launched(through = provider(), spec = {}) {
  const request = await requestFor(through, nodeClass(spec));
  const { parameters, revision } = await through.prepare(request);
  const outcome = await until(
    'a launch to settle',
    () => through.launch(request, parameters),
    ({ kind }) => kind !== 'pending',
  );
  return { request, revision, ref: { providerId: outcome.providerId, parameters } };
}

const ended = (ref, through = provider()) =>
  until(
    'a machine to end',
    () => through.terminate(ref),
    (state) => state === 'gone',
  );
const notes = async () => (await provider().resolve(nodeClass(), TYPES)).notes ?? [];
const owners = () =>
  Promise.all(
    [AwsTemplates, ConfigTemplates].map(
      async (type) => (await plane.client.get(type, WORKERS)).metadata.ownerReferences,
    ),
  );

beforeAll(async () => {
  plane = await startTestControlPlane();
  management = await manage(plane);
});
beforeEach(async () => {
  await management.reset();
  fake = new FakeClusterApi(plane.client);
  inBackground((signal) => fake.run(signal));
});
afterAll(() => plane?.stop());

// CAPZ's controllers/azurejson_machinetemplate_controller.go waits for this owner.
describe("the templates' owner", () => {
  const OTHER = { apiVersion: 'v1', kind: 'ConfigMap', name: 'other', uid: 'other' };
  beforeEach(() => plane.client.patch(AwsTemplates, WORKERS, { metadata: { ownerReferences: [OTHER] } }));

  async function expectOwned() {
    const { uid } = (await plane.client.get(Clusters, PROD)).metadata;
    const cluster = { apiVersion: Clusters.apiVersion, kind: 'Cluster', name: 'prod', uid };
    expect([await owners(), await notes()]).toEqual([[[OTHER, cluster], [cluster]], []]);
  }

  test('is added by a launch, and by nothing that only reads', async () => {
    await provider().prepare(await requestFor(provider(), nodeClass()));
    expect(await owners()).toEqual([[OTHER], undefined]);
    await launched();
    await expectOwned();
  });

  test('is added for a class that launches nothing, once its Cluster is not paused', async () => {
    await management.pause(true);
    await provider().sweep(everything());
    expect(await notes()).toHaveLength(2);
    await management.pause(false);
    await provider().sweep(everything());
    await expectOwned();
  });

  test('is left to the command in the status by a role with no patch, which still launches and ends', async () => {
    const Roles = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      plural: 'roles',
      namespaced: true,
    };
    for (const { metadata, rules } of await plane.client.list(Roles, { namespace: 'fleet' })) {
      onTestFinished(() => plane.client.patch(Roles, metadata, { rules }));
      const fewer = rules.map((rule) => ({ ...rule, verbs: rule.verbs.filter((verb) => verb !== 'patch') }));
      await plane.client.patch(Roles, metadata, { rules: fewer });
    }
    await ended((await launched()).ref);
    expect(await notes()).toHaveLength(2);
    for (const note of await notes())
      await plane.kubectl(note.split(': kubectl ')[1].replaceAll("'", '').split(' '));
    await expectOwned();
  });
});

test('a Machine that gets no boot data is deleted, and blames the class', async () => {
  fake.faults.push({ instanceType: 'm6i.xlarge', zone: 'us-east-1a', fate: 'getsNoBootData' });
  const request = await requestFor(provider(), nodeClass());
  const { parameters } = await provider().prepare(request);
  await provider().launch(request, parameters);
  await until('its condition', async () => (await management.machines())[0].status);
  expect(await provider({ ahead: 11 * MINUTE }).launch(request, parameters)).toMatchObject({
    kind: 'misconfigured',
    field: 'spec.bootstrapTemplateRef',
  });
  await until('nothing to be left', async () => (await management.objects()).length === 0);
});

// Cluster API's reconcileDelete, in core/reconcilers/machine/machine_controller.go, drains with no deadline.
test('a Machine that is deleted by hand is drained by Cluster API, and one that Updraft ends is not', async () => {
  fake.drainsForever = true;
  const [byHand, ours] = [await launched(), await launched()];
  const { name } = byHand.ref.parameters;
  await plane.client.delete(Machines, { namespace: 'fleet', name });
  await ended(ours.ref);
  expect(await management.machines()).toMatchObject([{ metadata: { name } }]);
  await ended(byHand.ref);
});

test("an object's warning stands until a later event", async () => {
  const environment = { clusterName: 'ours', logger: createLogger('silent') };
  const site = new CapiSite(new Management(plane, systemClock), homeOf(nodeClass()), environment);
  const machine = { kind: 'GCPMachine', name: 'one' };
  const record = (name, type, at, object = machine) =>
    plane.client.create(Events, {
      metadata: { namespace: 'fleet', name },
      involvedObject: { ...object, namespace: 'fleet' },
      type,
      message: name,
      lastTimestamp: timestamp(at * MINUTE),
    });
  await record('sold-out', 'Warning', 1);
  await record('anothers', 'Normal', 2, { ...machine, name: 'two' });
  expect(await site.standingWarning(machine)).toBe('sold-out');
  await record('pending', 'Normal', 3);
  expect(await site.standingWarning(machine)).toBeUndefined();
});

test("every right in the standalone Machines' role is used", async () => {
  const used = new Set();
  const recorded =
    (verb) =>
    (type, ...rest) => {
      used.add(`${verb} ${type.plural}.${type.apiVersion.split('/')[0]}`);
      return plane.client[verb](type, ...rest);
    };
  const client = Object.fromEntries(
    ['get', 'list', 'create', 'patch', 'delete'].map((verb) => [verb, recorded(verb)]),
  );
  const [through, own] = [provider({ client }), { kubeconfigSecretRef: undefined }];
  await ended((await launched(through, own)).ref, through);
  await launched(through, own);
  await through.release((await through.list(everything(own)))[0]);
  const request = await requestFor(through, nodeClass(own));
  for (const clone of (await through.preview(request)).slice(0, 2))
    await plane.client.create({ ...clone, plural: `${clone.kind.toLowerCase()}s`, namespaced: true }, clone);
  await provider({ client, ahead: 11 * MINUTE }).sweep(everything(own));

  const role = parseAllDocuments(readFileSync(RBAC, 'utf8')).map((document) => document.toJS());
  used.delete('get customresourcedefinitions.apiextensions.k8s.io');
  expect(used).toEqual(new Set(grantsOf(role, 'updraft-machines')));
});

test("a provider's upgrade that adds a default rolls no node, and an edit after it does", async () => {
  const { request, revision } = await launched();
  const drift = async () =>
    changedParts(revision, presentRevision(await provider().resolve(nodeClass(), TYPES), request.shape));
  const name = 'awsmachinetemplates.infrastructure.cluster.x-k8s.io';
  const { versions } = (await plane.client.get(CustomResourceDefinitions, { name })).spec;
  const open = (properties) => ({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true, properties });
  const spec = open({ template: open({ spec: open({ tenancy: { type: 'string', default: 'default' } }) }) });
  const upgraded = versions.map((each) => ({ ...each, schema: { openAPIV3Schema: open({ spec }) } }));
  await plane.client.patch(CustomResourceDefinitions, { name }, { spec: { versions: upgraded } });
  onTestFinished(() => plane.client.patch(CustomResourceDefinitions, { name }, { spec: { versions } }));
  await until(
    'the default',
    async () => (await plane.client.get(AwsTemplates, WORKERS)).spec.template.spec.tenancy,
  );
  expect(await drift()).toEqual([]);

  const edit = (fields) =>
    plane.client.patch(AwsTemplates, WORKERS, { spec: { template: { spec: fields } } });
  // This spends the generation, so only the written fields are left to tell.
  await edit({ instanceType: 't3.small' });
  expect(await drift()).toEqual([]);
  await edit({ tenancy: 'dedicated' });
  expect(await drift()).toEqual(['infrastructure template']);
});
