import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { catalog, instanceType, nodeClass, pods, pool } from '../support/builders.ts';
import { ask, claimTemplate, deviceClass, DRIVER, fromTemplate } from '../support/device-objects.ts';
import { HAS_DRA } from '../support/kube-version.ts';
import { deviceScenario } from '../support/scenarios/device-scenario.ts';
import { enact } from '../support/scenarios/enact.ts';
import { planned } from '../support/scenarios/planned.ts';
import { seeded } from '../support/scenarios/random.ts';
import { scenario, seeds } from '../support/scenarios/scenario.ts';
import { bindBesideStandIn } from '../support/scenarios/stand-in-choices.ts';
import { startSteeredCluster } from '../support/scenarios/steered-cluster.ts';

let steered;
beforeAll(async () => {
  steered = await startSteeredCluster();
});
afterAll(() => steered?.stop());

describe('the real scheduler, with each pod kept to its planned node', () => {
  it.for(seeds(15))('binds every pod of the plan for seed %i', async (seed) => {
    const { objects, features } = scenario(seed);
    const faults = await enact(steered, objects, planned(objects), seeded(seed));
    expect(faults, [features.join(' '), ...faults].join('\n')).toEqual([]);
  });

  it('leaves a pod unbound when the node is smaller than the plan says', async () => {
    const cluster = (cpu) => [
      catalog([instanceType('only', { cpu, memory: '8Gi' })]),
      nodeClass(),
      pool(),
      ...pods('web', 1, { cpu: 3 }),
    ];
    expect(await enact(steered, cluster(2), planned(cluster(4)), seeded(1), 2000)).toEqual([
      expect.stringContaining('default/web-0 is not bound'),
    ]);
  });
});

describe.runIf(HAS_DRA)('the real scheduler, with Dynamic Resource Allocation', () => {
  it.for(seeds(5))('allocates every planned claim for seed %i', async (seed) => {
    const { objects, features } = deviceScenario(seed);
    const faults = await enact(steered, objects, planned(objects), seeded(seed));
    expect(faults, [features.join(' '), ...faults].join('\n')).toEqual([]);
  });

  it('leaves a pod unbound when the node has fewer devices than the plan says', async () => {
    const cluster = (count) => [
      catalog([
        instanceType(
          'only',
          { cpu: 4, memory: '8Gi' },
          { devices: Array(count).fill({ driver: DRIVER, attributes: {}, capacity: {} }) },
        ),
      ]),
      nodeClass(),
      pool(),
      deviceClass(),
      claimTemplate('two', [ask(2)]),
      ...pods('train', 1, { cpu: 1 }, fromTemplate('two')),
    ];
    expect(await enact(steered, cluster(1), planned(cluster(2)), seeded(1), 1500)).toEqual([
      expect.stringContaining('default/train-0 is not bound'),
      'default/train-0 has only 0 allocated claims',
    ]);
  });
});

it("the replay's scheduler scores highest the nodes that the real one chooses", async () => {
  const bindings = await bindBesideStandIn(steered, seeded(1));
  // The real scheduler may try the first pod before it has heard of every node.
  expect(bindings.slice(1).filter(({ node, choices }) => !choices.includes(node))).toEqual([]);
  expect(bindings.filter(({ choices }) => choices.length === 1).length).toBeGreaterThan(20);
});
