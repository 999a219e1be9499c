import { randomUUID } from 'node:crypto';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { NodeClass } from '../../lib/api/node-class.ts';
import { NodeOverlays } from '../../lib/api/node-overlay.ts';
import { NodePools } from '../../lib/api/node-pool.ts';
import type { InstanceType } from '../../lib/capacity/instance-type.ts';
import { compileOverlays } from '../../lib/capacity/overlay.ts';
import { poolShapes } from '../../lib/capacity/pool-shapes.ts';
import {
  prepare,
  type LaunchParameters,
  type LaunchRequest,
  type MachineRef,
  type OneOffering,
  type Preparation,
  type Provider,
} from '../../lib/providers/provider.ts';
import { until } from './wait.ts';

const FUSE = 'smarter-devices/fuse';

export interface ProviderHarness<Class extends NodeClass> {
  /** A new provider, as after a restart. All that it returns share one cloud. */
  provider(cluster: string): Provider<Class>;
  nodeClass: { kind: string; object: Class };
  /** With the class, it must give at least two on-demand offerings. */
  catalog?: readonly InstanceType[];
  /** What every claim stores of where its machine lives, if `terminate` needs that. */
  listScope?: LaunchParameters;
  /** Asks the cloud itself whether a machine runs, whatever its tags. */
  exists(providerId: string): Promise<boolean> | boolean;
  /** Makes the cloud refuse this offering from now on. It may return a changed class to launch with. */
  sellOut(offering: OneOffering): Promise<Class | void> | Class | void;
}

/** What every provider promises. `setUp` runs before each test, and gives a cloud with no machines. */
export function providerContract<Class extends NodeClass>(
  name: string,
  setUp: () => Promise<ProviderHarness<Class>> | ProviderHarness<Class>,
) {
  describe(`the provider contract: ${name}`, () => {
    let harness: ProviderHarness<Class>;
    let ours: Provider<Class>;
    let theirs: Provider<Class>;

    beforeEach(async () => {
      harness = await setUp();
      [ours, theirs] = [harness.provider('ours'), harness.provider('theirs')];
    });

    afterEach(async () => {
      for (const provider of [ours, theirs]) {
        for (const { providerId, parameters } of await list(provider))
          await end(provider, { providerId, ...(parameters && { parameters }) });
      }
    });

    const list = (provider: Provider<Class>) =>
      provider.list({ nodeClasses: [harness.nodeClass.object], parameters: [] });

    async function resolved() {
      const resolution = await ours.resolve(harness.nodeClass.object, harness.catalog);
      if (resolution.kind !== 'resolved') throw new Error(`${resolution.field}: ${resolution.message}`);
      return resolution;
    }

    /** A request for the pool's cheapest shape, or the next ones by `rank`. */
    async function request({ rank = 0, overlay = {} } = {}): Promise<LaunchRequest<Class>> {
      const { kind, object: nodeClass } = harness.nodeClass;
      const nodeClassRef = { kind, name: nodeClass.metadata.name };
      const pool = NodePools.schema.parse({
        metadata: { name: 'ci' },
        spec: { template: { spec: { nodeClassRef } } },
      });
      const specs = Object.keys(overlay).length > 0 ? [overlay] : [];
      const overlays = specs.map((spec) =>
        NodeOverlays.schema.parse({ metadata: { name: 'devices' }, spec }),
      );
      const types = await resolved();
      const { shapes } = poolShapes(pool, types, compileOverlays(overlays));
      const shape = shapes.toSorted((a, b) => a.price - b.price)[rank];
      const instanceType = types.instanceTypes.find(
        (type) => type.name === shape?.instanceType && type.variant === shape.variant,
      );
      if (!shape || !instanceType) throw new Error(`the class offers only ${shapes.length} shapes`);
      const uid = randomUUID();
      const claim = { name: `ci-${uid.slice(0, 8)}`, uid };
      return { claim, token: `${uid}-0`, pool: 'ci', nodeClass, instanceType, shape };
    }

    /** By token, as a claim keeps them. */
    const preparations = new Map<string, Promise<Preparation>>();

    async function settle(provider: Provider<Class>, launching: LaunchRequest<Class>) {
      const preparing = preparations.get(launching.token) ?? prepare(provider, launching);
      preparations.set(launching.token, preparing);
      const preparation = await preparing;
      if (preparation.kind !== 'prepared') return preparation;
      return until(
        'a launch to settle',
        () => provider.launch(launching, preparation.parameters),
        ({ kind }) => kind !== 'unknown' && kind !== 'pending',
        { timeout: 30_000 },
      );
    }

    async function launch(provider: Provider<Class>, launching: LaunchRequest<Class>) {
      const outcome = await settle(provider, launching);
      if (outcome.kind !== 'launched') throw new Error(`not launched: ${JSON.stringify(outcome)}`);
      return outcome.providerId;
    }

    const terminate = (provider: Provider<Class>, machine: MachineRef) =>
      provider.terminate({ parameters: harness.listScope, ...machine });

    const end = (provider: Provider<Class>, machine: MachineRef) =>
      until(
        'a machine to end',
        () => terminate(provider, machine),
        (state) => state === 'gone',
        { timeout: 30_000 },
      );

    const listed = async (provider: Provider<Class>) =>
      (await list(provider)).map(({ providerId }) => providerId);

    test('resolving gives the same usable types each time, and launches nothing', async () => {
      const resolution = await resolved();
      expect(resolution.instanceTypes).not.toEqual([]);
      for (const { capacity } of resolution.instanceTypes) {
        for (const resource of ['cpu', 'memory', 'pods']) expect(capacity[resource]).toBeGreaterThan(0);
      }
      expect(await resolved()).toEqual(resolution);
      expect(await list(ours)).toEqual([]);
    });

    test('a machine is listed with its offering and its owner, also after a restart', async () => {
      const launching = await request();
      const providerId = await launch(ours, launching);
      const { instanceType, zone, capacityType } = launching.shape;
      const machines = await list(harness.provider('ours'));
      expect(machines).toMatchObject([
        { providerId, instanceType, zone, capacityType, pool: 'ci', claim: launching.claim },
      ]);
      expect(machines[0]?.nodeClass).toBe(launching.nodeClass.metadata.name);
      expect(machines[0]?.launchedAt).toBeGreaterThan(0);
    });

    test('an overlay of 100 FUSE that the cloud knows nothing of still launches one machine', async () => {
      const launching = await request({ overlay: { capacity: { [FUSE]: 100 } } });
      expect(launching.shape.allocatable[FUSE]).toBe(100);
      const providerId = await launch(ours, launching);
      expect(await listed(ours)).toEqual([providerId]);
    });

    test('one token gives one machine, when repeated at once and after a restart', async () => {
      const launching = await request();
      const ids = await Promise.all(
        [ours, ours, harness.provider('ours')].map((each) => launch(each, launching)),
      );
      ids.push(await launch(harness.provider('ours'), launching));
      expect([...new Set(ids)]).toEqual(await listed(ours));
      expect(await list(ours)).toHaveLength(1);
    });

    test('two claims get two machines, and ending one leaves the other', async () => {
      const [first, second] = [await launch(ours, await request()), await launch(ours, await request())];
      expect(await list(ours)).toHaveLength(2);
      await end(ours, { providerId: first });
      expect(await listed(ours)).toEqual([second]);
    });

    test('a sold-out offering launches nothing, and leaves the next one open', async () => {
      const [launching, next] = [await request(), await request({ rank: 1 })];
      const { instanceType, zone, capacityType } = launching.shape;
      const nodeClass = (await harness.sellOut({ instanceType, zone, capacityType })) ?? launching.nodeClass;

      const outcome = await settle(ours, { ...launching, nodeClass });
      if (outcome.kind !== 'unavailable') throw new Error(`not refused: ${JSON.stringify(outcome)}`);
      expect(outcome.scope).toMatchObject({ instanceType });
      const group = launching.instanceType.group?.name;
      expect({ instanceType, zone, capacityType, group }).toMatchObject(
        JSON.parse(JSON.stringify(outcome.scope)),
      );
      expect(outcome.retryAfter).toBeGreaterThan(0);
      expect(await list(ours)).toEqual([]);

      const { claim } = launching;
      const providerId = await launch(ours, { ...next, nodeClass, claim, token: `${claim.uid}-1` });
      expect(await listed(ours)).toEqual([providerId]);
    });

    test('a repeat finds its machine although the offering has since sold out', async () => {
      const launching = await request();
      const providerId = await launch(ours, launching);
      const { instanceType, zone, capacityType } = launching.shape;
      const nodeClass = (await harness.sellOut({ instanceType, zone, capacityType })) ?? launching.nodeClass;
      expect(await launch(harness.provider('ours'), { ...launching, nodeClass })).toBe(providerId);
    });

    test('ending a machine that is gone is no error', async () => {
      const providerId = await launch(ours, await request());
      await end(ours, { providerId });
      expect(await terminate(ours, { providerId })).toBe('gone');
      expect(await terminate(ours, { claimUid: randomUUID() })).toBe('gone');
      expect(await list(ours)).toEqual([]);
    });

    test('a machine whose launch was never recorded is ended by its claim', async () => {
      const launching = await request();
      await launch(ours, launching);
      const other = await launch(ours, await request());
      await end(harness.provider('ours'), { claimUid: launching.claim.uid });
      expect(await listed(ours)).toEqual([other]);
    });

    test('a released machine keeps running, and is no longer listed or ended', async () => {
      const [providerId, other] = [await launch(ours, await request()), await launch(ours, await request())];
      const machine = (await list(ours)).find((each) => each.providerId === providerId);
      await theirs.release(machine);
      expect(await list(ours)).toHaveLength(2);
      await ours.release(machine);
      await ours.release(machine);
      expect(await listed(ours)).toEqual([other]);
      expect(await ours.terminate(machine)).toBe('gone');
      expect(await harness.exists(providerId)).toBe(true);
    });

    test("another cluster's machines are neither seen nor touched", async () => {
      const launching = await request();
      const providerId = await launch(theirs, launching);
      expect(await list(ours)).toEqual([]);
      expect(await terminate(ours, { providerId })).toBe('gone');
      expect(await terminate(ours, { claimUid: launching.claim.uid })).toBe('gone');
      expect(await listed(theirs)).toEqual([providerId]);
    });
  });
}
