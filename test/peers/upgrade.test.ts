// The released build makes a fleet on a real control plane, and this build takes it over. The tests are the steps of
// one upgrade, and run in order.
import { existsSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { KINDS } from '../../lib/api/kinds.ts';
import { NodeClaims } from '../../lib/api/node-claim.ts';
import { ConfigMaps, MutatingWebhookConfigurations, Secrets } from '../../lib/kube/builtin-types.ts';
import { bridge } from '../fakes/aws/bridge.ts';
import { awsEnvironment, FakeAws } from '../fakes/aws/server.ts';
import { ec2Class, enforcePolicy } from '../support/ec2.ts';
import { conditionOf, fleetOf } from '../support/fleet.ts';
import { until } from '../support/wait.ts';
import { app, BOOTING, DEMAND, examples, leanClass, SUPPLY } from './upgrade/fleet.ts';
import { inRelease, startRelease } from './upgrade/release.ts';

const namespace = 'updraft-system';
/** Several times the pools' `consolidateAfter`. */
const QUIET = 10_000;

let aws, cluster, fleet, kinds, left;

const claimsOf = async (pool) => (await fleet.claims()).filter(({ spec }) => spec.nodePool === pool);
const isInitialized = (claim) => conditionOf(claim, 'Initialized')?.status === 'True';
const isLeaving = ({ metadata, spec }) => Boolean(metadata.deletionTimestamp ?? spec.retirement);
const storedObjects = async () => (await Promise.all(kinds.map((kind) => cluster.client.list(kind)))).flat();
const dataOf = async (type, name) => (await cluster.client.get(type, { namespace, name })).data;

/** What an upgrade must leave alone. An object that is made again has another uid, and so differs. */
async function running() {
  const identities = (objects) =>
    objects.map((each) => `${each.metadata.name} ${each.metadata.uid}${isLeaving(each) ? ' leaving' : ''}`);
  return {
    claims: identities(await fleet.claims()),
    machines: identities(await fleet.machines()),
    instances: aws.instances.map(({ InstanceId, endedAt }) => [InstanceId, endedAt]),
    pods: identities((await fleet.pods()).filter(({ metadata }) => metadata.labels.app !== 'agent')),
  };
}

async function settle() {
  await until(
    'every pod to run',
    async () => (await fleet.pods()).filter(({ status }) => status.phase !== 'Running'),
    (waiting) => waiting.length === 0,
  );
}

/** The release may still repack what it has just launched, and that must not be taken for the upgrade's doing. */
async function untilStill() {
  await until('the fleet to stand still', async () => {
    const before = await running();
    await pause(5000);
    await settle();
    expect(await running()).toEqual(before);
    return true;
  });
}

beforeAll(async () => {
  kinds = KINDS.filter(({ plural }) =>
    existsSync(inRelease(`deploy/chart/definitions/${plural}.updraft.dev.yaml`)),
  );
  aws = await FakeAws.start();
  aws.send('notices');
  const serveArgs = ['--interruption-queue', 'notices'];
  cluster = await startRelease({ serveArgs, serveEnv: awsEnvironment(aws.endpoint) });
  bridge(aws, cluster.kubelet);
  fleet = fleetOf(cluster);
  await cluster.apply(SUPPLY);
  await cluster.apply(DEMAND);
  await cluster.apply(examples());
  await fleet.running('draining', 1);
  await settle();
  const [draining] = await claimsOf('draining');
  await cluster.client.delete(NodeClaims, draining.metadata);
  await untilStill();

  await cluster.apply(BOOTING);
  await until('a machine to be booting', async () => (await claimsOf('booting'))[0].status.providerID);
  const launched = aws.instances.length;
  aws.loseAnswer('RunInstances');
  await cluster.apply(app('unanswered', 1));
  await until('a launch whose answer is lost', () => aws.instances.length > launched);
  await cluster.stopOldServe();
  left = {
    objects: await storedObjects(),
    running: await running(),
    learned: await dataOf(ConfigMaps, 'updraft-learned-capacity'),
    certificates: await dataOf(Secrets, 'updraft-tls'),
  };
  fleet = fleetOf(cluster);
  enforcePolicy(aws, 'sandbox');
  await cluster.applyNewDefinitions();
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.serveLog().slice(-8000))));
afterAll(async () => {
  await cluster?.stop();
  await aws?.stop();
});

test('the release left claims that are running, booting, unanswered and draining', async () => {
  const claims = left.objects.filter(({ kind }) => kind === 'NodeClaim');
  const poolsWhere = (holds) => claims.filter(holds).map(({ spec }) => spec.nodePool);
  expect(new Set(poolsWhere(() => true)).size).toBe(14);
  expect(poolsWhere((claim) => !isInitialized(claim))).toEqual(['booting', 'unanswered']);
  expect(poolsWhere(({ status }) => !status?.providerID)).toEqual(['unanswered']);
  expect(poolsWhere(isLeaving)).toEqual(['draining']);
  expect(poolsWhere(({ spec }) => spec.shape.capacityType === 'spot')).toEqual(
    expect.arrayContaining(['spot', 'ec2-spot']),
  );
});

test('every stored object opens whole under the new definitions', async () => {
  // The API server prunes what a CRD does not declare as it reads, and so does a schema.
  expect(await storedObjects()).toMatchObject(left.objects);
  for (const { kind, spec, status = {} } of left.objects) {
    const { schema } = KINDS.find((each) => each.kind === kind);
    const parsed = schema.parse({ metadata: { name: 'stored' }, spec, status });
    expect(parsed, kind).toMatchObject({ spec, status });
  }
});

test('the new build finishes both launches, and launches, ends and evicts nothing', async () => {
  await cluster.startNewServe();
  await fleet.running('unanswered', 1);
  await fleet.running('booting', 1);
  await pause(QUIET);
  expect(await running()).toEqual(left.running);
  expect(fleet.planned()).toEqual([]);
  const claims = await fleet.claims();
  const names = (holds) => claims.filter(holds).map(({ metadata }) => metadata.name);
  expect(names((claim) => !isInitialized(claim))).toEqual([]);
  expect(names((claim) => conditionOf(claim, 'Outdated')?.status === 'True')).toEqual([]);
  const unready = (await storedObjects()).filter(
    (each) => each.kind !== 'NodeClaim' && conditionOf(each, 'Ready')?.status === 'False',
  );
  expect(unready).toEqual([]);
});

test('the certificates and the learned figures are kept', async () => {
  expect(await dataOf(Secrets, 'updraft-tls')).toMatchObject(left.certificates);
  const { webhooks } = await cluster.client.get(MutatingWebhookConfigurations, { name: 'updraft' });
  expect(webhooks[0].clientConfig.caBundle).toBe(left.certificates['ca.crt']);
  const learned = await dataOf(ConfigMaps, 'updraft-learned-capacity');
  expect(Object.keys(learned)).toEqual(expect.arrayContaining(Object.keys(left.learned)));
});

test("the user's files can be applied again, and the webhook answers", async () => {
  await cluster.apply([...SUPPLY, ...DEMAND]);
  await cluster.apply(examples());
  const nameless = ec2Class({ instanceProfile: undefined }, 'no-role');
  await expect(cluster.apply(nameless)).rejects.toThrow(/admission webhook/);
});

test('it launches with what the release learned, finishes the drain, and removes old nodes', async () => {
  const old = new Set((await fleet.claims()).map(({ metadata }) => metadata.uid));
  const [draining] = (await claimsOf('draining')).filter(isLeaving);
  const [spot] = await claimsOf('ec2-spot');
  await cluster.apply([app('lean', 3), app('ec2-spot', 0), app('spot', 1)]);
  await cluster.kubectl(['delete', 'pdb', 'draining']);

  await fleet.running('lean', 3);
  const added = (await claimsOf('lean')).filter(({ metadata }) => !old.has(metadata.uid));
  expect(added).toMatchObject([{ spec: { shape: { capacity: { memory: '15Gi' } } } }]);
  await until(
    'the drained claim to go',
    async () => !(await cluster.client.get(NodeClaims, draining.metadata)),
  );
  await fleet.running('draining', 1);
  await until('the empty nodes to go', async () => (await claimsOf('spot')).length === 1);
  await until(
    'the instance to end',
    () => aws.instances.find((each) => spot.status.providerID.endsWith(each.InstanceId)).endedAt,
  );
});

test('an edit of a class does replace the nodes that the release launched', async () => {
  const edited = [...(await claimsOf('lean')), ...(await claimsOf('ec2'))].map(
    ({ metadata }) => metadata.uid,
  );
  const bottlerocket = { tags: { team: 'web' }, amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };
  await cluster.apply([leanClass({ image: 'next' }), ec2Class(bottlerocket)]);
  await until(
    'the old claims to go',
    async () => (await fleet.claims()).filter(({ metadata }) => edited.includes(metadata.uid)).length,
    (count) => count === 0,
  );
  await fleet.running('lean', 3);
  await fleet.running('ec2', 1);
  expect(await fleet.event('Drifted')).toContain('node class');
});
