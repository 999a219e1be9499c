// examples/kueue/queue.yaml under Kueue's real controller.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFailed, test } from 'vitest';
import { Jobs } from '../../lib/kube/builtin-types.ts';
import { ProvisioningRequests } from '../../lib/model/provisioning-request.ts';
import { catalog, instanceType, job, nodeClass, pool } from '../support/builders.ts';
import { conditionOf, fleetOf } from '../support/fleet.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';
import { startKueue } from './kueue/manager.ts';

const GPU = 'nvidia.com/gpu';
const apiVersion = 'kueue.x-k8s.io/v1beta2';
const Workloads = { apiVersion, kind: 'Workload', plural: 'workloads', namespaced: true };
const Configs = {
  apiVersion,
  kind: 'ProvisioningRequestConfig',
  plural: 'provisioningrequestconfigs',
  namespaced: false,
};

let sandbox, kueue, fleet;
beforeAll(async () => {
  sandbox = await startSandbox({ serve: false });
  kueue = await startKueue(sandbox);
  await sandbox.startServe();
  fleet = fleetOf(sandbox);
  await sandbox.apply(readFileSync(new URL('../../examples/kueue/queue.yaml', import.meta.url), 'utf8'));
  await sandbox.apply([
    catalog([instanceType('gpu', { cpu: 8, memory: '32Gi', [GPU]: 8 }, { zones: ['a', 'b'] })]),
    nodeClass({
      faults: [
        { zone: 'a', stock: 2 },
        { zone: 'b', stock: 3 },
      ],
      bootDelay: '2s',
      devicePluginDelay: '3s',
    }),
    pool('default', { taints: [{ key: GPU, effect: 'NoSchedule' }] }),
  ]);
});
afterAll(async () => {
  await kueue?.stop('SIGKILL');
  await sandbox?.stop();
});

/** Kueue's webhook would suspend the Job. */
function submit(name, count) {
  onTestFailed(() => console.error(kueue.output().slice(-6000), sandbox.serveLog().slice(-6000)));
  const { metadata, spec, ...rest } = job(name, count, { [GPU]: 8 });
  const labels = { 'kueue.x-k8s.io/queue-name': 'training' };
  return sandbox.apply({
    ...rest,
    metadata: { ...metadata, labels },
    spec: { ...spec, completionMode: 'Indexed', suspend: true },
  });
}

const workloadOf = async (name) =>
  (await sandbox.client.list(Workloads)).find(({ metadata }) => metadata.ownerReferences[0].name === name);

test('a Job has no pod until all of its nodes are up, and then runs on just those', async () => {
  await submit('train', 3);
  // The pods are read first, so each was there before the claims were read.
  const seen = await until(
    'a pod',
    async () => ({ pods: await fleet.pods('train'), claims: await fleet.claims() }),
    ({ pods }) => pods.length > 0,
  );
  const claims = seen.claims.filter(({ metadata }) => !metadata.deletionTimestamp);
  expect(claims.map((claim) => [claim.spec.shape.zone, conditionOf(claim, 'Initialized')?.status])).toEqual(
    Array.from({ length: 3 }, () => ['b', 'True']),
  );

  await fleet.running('train', 3);
  for (const { spec } of await fleet.pods('train'))
    expect(spec.nodeSelector['topology.kubernetes.io/zone']).toBe('b');
  await until(
    'the booking to end',
    () => sandbox.client.list(ProvisioningRequests),
    ([request]) => conditionOf(request, 'BookingExpired')?.reason === 'Consumed',
  );
  expect(conditionOf(await workloadOf('train'), 'Admitted').status).toBe('True');
  // Three were tried in zone a, which had two.
  expect(fleet.planned()).toHaveLength(6);
  await until('three machines', fleet.machines, (all) => all.length === 3);
});

test('a sold-out zone ends in a retry, with no machine and no pod', async () => {
  const retryStrategy = { backoffBaseSeconds: 10 };
  await sandbox.client.patch(Configs, { name: 'updraft' }, { spec: { retryStrategy } });
  await submit('late', 3);
  const { status } = await until(
    'a retry',
    () => workloadOf('late'),
    (workload) => workload?.status?.admissionChecks?.[0]?.state === 'Retry',
  );
  expect(status.admissionChecks[0].message).toMatch(/^Retrying after failure: .*sold out/);
  await until('no other claim', fleet.claims, (all) => all.length === 3);
  await until(
    'a second request',
    () => sandbox.client.list(ProvisioningRequests),
    (all) => all.some(({ metadata }) => /^job-late-.*-2$/.test(metadata.name)),
  );
  expect([(await fleet.machines()).length, await fleet.pods('late')]).toEqual([3, []]);
  expect((await sandbox.client.get(Jobs, { namespace: 'default', name: 'late' })).spec.suspend).toBe(true);
});
