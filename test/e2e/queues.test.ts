import { expect, test } from 'vitest';
import { CustomResourceDefinitions } from '../../lib/kube/builtin-types.ts';
import { ProvisioningRequests } from '../../lib/model/provisioning-request.ts';
import { catalog, instanceType, job, nodeClass, pod, pool } from '../support/builders.ts';
import { consuming, provisioningRequest, trueConditions } from '../support/provisioning-requests.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const GPUS = { 'nvidia.com/gpu': 8 };
const DEFINITION = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'provisioningrequests.autoscaling.x-k8s.io' },
  spec: {
    group: 'autoscaling.x-k8s.io',
    scope: 'Namespaced',
    names: { kind: 'ProvisioningRequest', plural: 'provisioningrequests' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

let sandbox, fleet;
useSandbox({ serve: false }, (started) => ({ sandbox, fleet } = started));

const reaches = (name, type) =>
  until(
    `${name} to be ${type}`,
    async () =>
      trueConditions(await sandbox.client.get(ProvisioningRequests, { namespace: 'default', name })),
    (conditions) => type in conditions,
  );

// Every other file runs with no such CRD at all.
test('booked room goes to its consumers alone, and all else goes on once the CRD is deleted', async () => {
  await sandbox.apply(DEFINITION);
  await sandbox.kubectl(['wait', '--for=condition=Established', `crd/${DEFINITION.metadata.name}`]);
  await sandbox.startServe();
  await sandbox.apply([
    catalog([instanceType('gpu', { cpu: 8, memory: '32Gi', ...GPUS })]),
    nodeClass(),
    pool('default', { taints: [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }] }),
    ...provisioningRequest('train', 2, GPUS),
  ]);
  await reaches('train', 'Provisioned');
  const booked = (await fleet.nodes()).map(({ metadata }) => metadata.name);
  const nodesOf = async (app) => (await fleet.pods(app)).map(({ spec }) => spec.nodeName).sort();

  await sandbox.apply(pod('stranger', GPUS));
  await fleet.running('stranger', 1);
  await sandbox.apply(job('train', 2, GPUS, consuming('train')));
  await fleet.running('train', 2);
  expect(await nodesOf('train')).toEqual(booked);
  expect((await reaches('train', 'BookingExpired')).BookingExpired).toBe('Consumed');

  await sandbox.apply(provisioningRequest('orphan', 1, GPUS));
  await reaches('orphan', 'Provisioned');
  await sandbox.client.delete(CustomResourceDefinitions, DEFINITION.metadata);
  await until('open nodes', fleet.nodes, (all) => all.every(({ spec }) => spec.taints.length === 1));
  await sandbox.apply([pod('heir', GPUS), pod('buyer', GPUS)]);
  await Promise.all([fleet.running('heir', 1), fleet.running('buyer', 1)]);
  expect(fleet.planned()).toHaveLength(5);
});
