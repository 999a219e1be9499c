import { expect, test } from 'vitest';
import { VirtualClock } from '../../../lib/replay/virtual/clock.ts';
import { HOUR, SECOND } from '../../../lib/runtime/clock.ts';
import { deployment, gang, job, nodeClass, pool } from '../../support/builders.ts';
import { running, sized } from './fixtures.ts';

test.each([1, 2, 3, 4, 5, 6])(
  'scaling, new images and restarts in any order come to rest (%i)',
  async (seed) => {
    const chance = new VirtualClock();
    for (let skipped = 0; skipped < 100 * seed; skipped++) chance.random();
    const upTo = (most) => Math.floor(chance.random() * (most + 1));
    let replicas = 4;
    const cluster = await running(
      [sized('s', 4, 0.2)],
      [
        pool('default', {
          replicas,
          limits: { nodes: 5 },
          disruption: { budgets: [{ nodes: 1 + (seed % 3) }] },
        }),
        deployment('web', 3, { cpu: 1 }),
        job('train', 2, { cpu: 3 }, { runFor: '5m', ...gang('train', 2) }),
      ],
    );
    const { api, cloud } = cluster;
    const isUp = ({ status }) =>
      status?.conditions?.some((each) => each.type === 'Initialized' && each.status === 'True');
    const harms = [];
    api.onChange('NodeClaim', (now, before) => {
      if (cloud.machines.size > 6) harms.push(`${cloud.machines.size} machines`);
      if (!now?.metadata.deletionTimestamp || before.metadata.deletionTimestamp || !isUp(now)) return;
      const left = api.all('NodeClaim').filter((each) => isUp(each) && !each.metadata.deletionTimestamp);
      if (left.length < replicas) harms.push(`${now.metadata.name} left ${left.length} of ${replicas}`);
    });
    for (let step = 0; step < 20; step++) {
      const act = upTo(4);
      if (act < 2) api.edit('NodePool', 'default', { spec: { replicas: (replicas = 1 + upTo(4)) } });
      else if (act < 4) cluster.apply(nodeClass({ image: `v${upTo(2)}` }));
      else await cluster.stop().then(() => cluster.start());
      await cluster.run((1 + upTo(70)) * SECOND);
    }
    await cluster.run(2 * HOUR);
    const written = api.writes.length;
    await cluster.run(HOUR);
    expect([harms, api.writes.slice(written), cloud.machines.size]).toEqual([[], [], replicas]);
    expect(cluster.claims().filter((name) => cluster.condition(name, 'Outdated')?.status === 'True')).toEqual(
      [],
    );
    expect(api.find('Job', 'train').status).toMatchObject({ succeeded: 2, failed: 0 });
    expect(cluster.podsOf('web').filter(({ spec }) => spec.nodeName)).toHaveLength(3);
  },
);
