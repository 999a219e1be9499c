import { expect, onTestFinished, test } from 'vitest';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { daemonSet, deployment } from '../../support/builders.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';
import { LAB } from '../manifests/reading.ts';
import { applied, diffOn } from './diffing.ts';

test("a slip in a DaemonSet is among a diff's warnings", async () => {
  const cluster = virtualCluster([...LAB, deployment('web', 1, { cpu: 1 })].map(applied));
  onTestFinished(() => cluster.stop());
  await cluster.run(5 * MINUTE);
  const { warnings } = await diffOn(cluster, [daemonSet('agent', { cpu: 1 }, { toleration: [] })]);
  expect(warnings).toContainEqual(
    expect.stringContaining('toleration: is ignored. Did you mean tolerations?'),
  );
});
