import { setImmediate } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { Ec2Provider } from '../../../../lib/providers/ec2/provider.ts';
import { sleep } from '../../../../lib/runtime/clock.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { inBackground } from '../../../support/background.ts';
import { pods, pool } from '../../../support/builders.ts';
import { ec2Class } from '../../../support/ec2.ts';
import { createStandIns, serve } from '../../../support/virtual/worker.ts';
import { environmentOf } from './harness.ts';

/** How long each call to AWS takes on the virtual clock. */
const LATENCY = 100;

/** The whole worker and the real provider, between a cluster in memory and the fake account, on the virtual clock. */
export async function ec2Worker(poolOptions = {}) {
  const world = createStandIns();
  const { api, clock } = world;
  const aws = await FakeAws.start({ clock, pageSize: 1000 });
  const clients = createAwsClients(aws.settings, clock);
  const inFlight = new Set();
  let isStopping = false;
  const delaying = (next) => async (input) => {
    if (!isStopping) await sleep(clock, LATENCY);
    const call = next(input);
    inFlight.add(call);
    return call.finally(() => inFlight.delete(call));
  };
  for (const client of Object.values(clients)) client.middlewareStack?.add(delaying, { step: 'serialize' });
  world.cloud = new Ec2Provider(environmentOf(clock), { clients });
  api.put(ec2Class());
  api.put(pool('default', { nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' }, ...poolOptions }));

  /** Time stands still while a call is on the wire. */
  async function run(duration, isDone = () => false) {
    for (let passed = 0; passed < duration && !isDone(); passed += LATENCY) {
      await clock.advance(LATENCY);
      while (inFlight.size > 0) await Promise.allSettled(inFlight).then(() => setImmediate());
    }
  }

  const stop = inBackground((signal) => serve(world, signal));
  onTestFinished(async () => {
    isStopping = true;
    let isOver = false;
    const stopping = stop().finally(() => (isOver = true));
    await run(Infinity, () => isOver);
    await stopping;
    await aws.stop();
  });

  /** Adds pods that each fill an m5.large. */
  function addPending(name, count) {
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
    for (const each of pods(name, count, { cpu: '1500m' }))
      api.put({ ...each, status: { phase: 'Pending', conditions } });
  }

  const ready = () => api.find('NodePool', 'default').status.conditions.find(({ type }) => type === 'Ready');
  return Object.assign(world, { aws, run, addPending, ready });
}

export const ONLY_M5_LARGE = {
  requirements: [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values: ['m5.large'] }],
};
