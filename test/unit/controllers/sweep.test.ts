import { expect, test } from 'vitest';
import { HOUR, MINUTE } from '../../../lib/runtime/clock.ts';
import { catalog, instanceType, nodeClass } from '../../support/builders.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

test('a cloud is swept after its last class has gone, until nothing is left of the class', async () => {
  const world = virtualCluster([catalog([instanceType('m', { cpu: 4, memory: '16Gi' })]), nodeClass()]);
  const answers = [['a profile'], []];
  let sweepsWithNoClass = 0;
  world.cloud.sweep = async ({ nodeClasses }) => (nodeClasses.length > 0 ? [] : answers[sweepsWithNoClass++]);
  await world.run(MINUTE);
  world.api.remove('SimulatedNodeClass', 'lab');
  await world.run(HOUR);
  expect(sweepsWithNoClass).toBe(2);
  await world.stop();
});
