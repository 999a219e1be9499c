import { setMaxListeners } from 'node:events';
import { expect, test } from 'vitest';
import { claimSteps } from '../../../../../lib/controllers/claims/terminate.ts';
import { Term } from '../../../../../lib/controllers/services.ts';
import { Metrics } from '../../../../../lib/runtime/metrics.ts';
import { MINUTE, SECOND } from '../../../../../lib/runtime/clock.ts';
import { createLogger } from '../../../../../lib/runtime/logger.ts';
import { uninstall } from '../../../../../lib/tools/uninstall/uninstall.ts';
import { group } from '../../../../fakes/cluster-api/groups.ts';
import { deployment } from '../../../../support/builders.ts';
import { clusterOfGroups } from '../../../../support/virtual/groups.ts';

test.each(['release', 'drain'])(
  'uninstall --%s leaves the nodes in their group, and takes back a launch',
  async (mode) => {
    const world = await clusterOfGroups([
      group('workers', { min: 1, replicas: 1 }),
      deployment('web', 2, { cpu: 3 }),
    ]);
    const { api, clock } = world;
    world.start();
    await world.run(3 * MINUTE);
    world.capi.faults.set('workers', 'hangs');
    world.scale('web', 3);
    await world.run(30 * SECOND);
    expect(world.replicas('workers')).toBe(3);

    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const deps = {
      client: api,
      clock,
      logger: createLogger('silent'),
      namespace: 'updraft',
      cluster: world.cluster,
      providers: async () => world.cloud,
      events: { record() {} },
      metrics: new Metrics(),
    };
    const claims = claimSteps({ ...deps, term: new Term(clock, signal) });
    const outcome = uninstall(
      { ...deps, claims, signal },
      { mode, timeout: MINUTE, clusterName: 'ours', isLeadersName: true, say() {} },
    );
    await world.run(5 * MINUTE);
    expect(await outcome).toEqual({ kind: 'done' });
    expect([world.replicas('workers'), world.running('web'), world.evicted, world.claims()]).toEqual([
      2,
      2,
      [],
      [],
    ]);
    const annotated = [world.group('workers'), ...api.all('Machine')].flatMap(({ metadata }) =>
      Object.keys(metadata.annotations),
    );
    expect(annotated.filter((key) => key.startsWith('updraft.dev/'))).toEqual([]);
  },
);
