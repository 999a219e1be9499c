// stored/ holds what a release left behind. If a test here fails, an upgrade would disturb running fleets.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CertificateKeeper } from '../../../certs/keeper.ts';
import { renew } from '../../../certs/renew.ts';
import { findShape } from '../../../lib/capacity/label-choices.ts';
import { priceOf } from '../../../lib/fleet/prices.ts';
import { driftOf } from '../../../lib/fleet/outdated.ts';
import { podShape } from '../../../lib/model/pod-shape.ts';
import { ownerFromTags } from '../../../lib/providers/provider.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { FakeClock } from '../../support/fake-clock.ts';
import { MemoryApi } from '../../../lib/replay/virtual/api.ts';
import { asOfToday, withoutTwins } from './intended-changes.ts';
import { CLOUDS } from './clouds.ts';
import { launchToday, PLANNED_POD, poolOf, record, workerFor } from './release.ts';

const NODES = 200;

/** `RECORD=1` writes a file that is missing, and never replaces one. */
async function storedBy(name) {
  const file = new URL(`stored/${name}.json`, import.meta.url);
  if (process.env.RECORD && !existsSync(file))
    writeFileSync(file, JSON.stringify(await record(CLOUDS[name], await CLOUDS[name].connect()), null, 2));
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** Copies of the stored nodes, each under a name of its own. */
function fill({ api, cloud }, { learned, launches }, nodes = NODES) {
  api.put(learned);
  for (let index = 0; index < nodes; index++) {
    const launch = launches[index % launches.length];
    const { name, uid } = launch.claim.metadata;
    const text = JSON.stringify(launch)
      .replaceAll(name, `default-${100 + index}`)
      .replaceAll(uid, `claim-${index}`);
    const { claim, node, tags } = JSON.parse(text);
    api.put(claim);
    api.put({ ...node, metadata: { ...node.metadata, uid: `node-${index}` } });
    const providerId = claim.status.providerID;
    cloud.machines.set(providerId, {
      ...claim.spec.shape,
      providerId,
      launchedAt: 0,
      ...ownerFromTags(tags),
    });
  }
}

describe.each(Object.keys(CLOUDS))('after an upgrade with unchanged config, on %s', (name) => {
  test(`none of ${NODES} nodes is replaced, until the config does change`, async () => {
    const stored = await storedBy(name);
    const { provider } = await CLOUDS[name].connect();
    const world = await workerFor(stored.config, provider, (empty) => fill(empty, stored));
    await world.clock.advance(MINUTE);
    const claims = () => world.cluster.caches.claims.values();
    const disturbed = () => claims().filter(({ retirement, deletedAt }) => retirement ?? deletedAt);
    expect(claims().map((claim) => driftOf(claim, poolOf(world), world.cluster.overlays.compiled))).toEqual(
      Array(NODES).fill(undefined),
    );
    expect([disturbed(), world.cloud.asked, world.cloud.machines.size]).toEqual([[], [], NODES]);
    expect(world.api.find('ConfigMap', stored.learned.metadata.name).data).toEqual(stored.learned.data);

    world.api.edit('NodePool', 'default', { spec: { template: { metadata: { labels: { team: 'ml' } } } } });
    await world.clock.advance(MINUTE / 2);
    expect(world.told('NodeClaim', 'Drifted')).toContain("its pool's labels changed");
  });

  test('a running node costs what a new one of its shape would', async () => {
    const stored = await storedBy(name);
    const { provider } = await CLOUDS[name].connect();
    const world = await workerFor(stored.config, provider, (empty) => fill(empty, stored));
    const fleet = world.cluster.snapshot('always');
    const { shapes } = poolOf(world).shapes;
    expect(fleet.claims.map((claim) => priceOf(fleet, claim))).toEqual(
      fleet.claims.map(({ shape }) => findShape(shapes, shape.id).price),
    );
  });

  test('a launch is the same request, and what was learned still applies', async () => {
    const { config, learned, launches } = await storedBy(name);
    const cloud = await CLOUDS[name].connect();
    const world = await workerFor(config, cloud.provider, ({ api }) => api.put(learned));
    for (const { claim, tags, sent } of launches) {
      const { metadata, spec } = claim;
      const today = await launchToday(
        world,
        cloud,
        spec.shape.id,
        {
          name: metadata.name,
          uid: metadata.uid,
        },
        spec.shape.labels,
      );
      expect(today.shape.labels).toMatchObject(spec.shape.labels);
      expect(withoutTwins(today.sent)).toEqual(asOfToday(sent));
      expect(today.tags).toEqual(tags);
      expect(withoutTwins(today.parameters)).toEqual(asOfToday(spec.launch.parameters));
      expect(spec.slots.map(({ shape }) => shape)).toEqual([podShape(PLANNED_POD).key]);
      // A part may be added, but one that is dropped or renamed would no longer drift.
      // That is meant for tags, which are changed in place.
      const { tags: _tags, ...drifting } = spec.launch.revision;
      expect(today.revision).toMatchObject(drifting);
      expect([...world.cluster.learned.figures.keys()]).toContain(today.shape.learningKey);
    }
  });
});

test("after an upgrade, Cluster API nodes outlast a provider's new default and a move, but not an edit", async () => {
  const stored = await storedBy('cluster-api');
  const { provider, awsTemplate } = await CLOUDS['cluster-api'].connect();
  Object.assign(awsTemplate.metadata, { uid: 'first', generation: 1 });
  const world = await workerFor(stored.config, provider, (empty) => fill(empty, stored, 2));
  async function driftAfter(metadata, spec) {
    Object.assign(awsTemplate.metadata, metadata);
    Object.assign(awsTemplate.spec.template.spec, spec);
    await world.clock.advance(1.5 * MINUTE);
    return world.told('NodeClaim', 'Drifted');
  }
  expect(await driftAfter({}, { tenancy: 'default' })).toEqual([]);
  expect(await driftAfter({ uid: 'moved' }, {})).toEqual([]);
  expect(await driftAfter({ generation: 2 }, { tenancy: 'host' })).toContain(
    'its node class has a new infrastructure template',
  );
});

test("after an upgrade, the certificates under the Secret's four keys are kept", async () => {
  const [clock, hosts] = [new FakeClock(), ['updraft.updraft-system.svc']];
  const { cert, key, ca, caKey } = await renew({ cert: '', key: '', ca: '', caKey: '' }, hosts, clock.now());
  const data = { 'tls.crt': btoa(cert), 'tls.key': btoa(key), 'ca.crt': btoa(ca), 'ca.key': btoa(caKey) };
  const client = new MemoryApi(clock);
  client.put({ kind: 'Secret', metadata: { name: 'updraft-tls' }, data });
  const names = {
    namespace: 'updraft-system',
    secretName: 'updraft-tls',
    webhookConfigurationName: 'updraft',
  };
  const keeper = new CertificateKeeper({ client, clock, logger: createLogger('silent'), hosts, ...names });
  expect(await keeper.ensure()).toMatchObject({ cert, key, ca });
  expect(client.writes).toEqual([]);
});
