import { expect, test, vi } from 'vitest';
import { ownTemplates } from '../../../../lib/providers/cluster-api/owners.ts';

const cluster = (apiVersion, uid) => ({ apiVersion, kind: 'Cluster', name: 'prod', uid });

test("a restored Cluster takes its namesake's place as an owner, and another project's Cluster stays", async () => {
  const foreign = cluster('provisioning.cattle.io/v1', 'foreign');
  const ownerReferences = [cluster('cluster.x-k8s.io/v1beta1', 'old'), foreign];
  const template = {
    apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta2',
    stored: { kind: 'AWSMachineTemplate', name: 'workers', uid: 'template', ownerReferences },
  };
  const blueprint = {
    cluster: { metadata: { name: 'prod', uid: 'new', annotations: {} }, spec: {} },
    infrastructure: template,
    sizeTemplates: new Map(),
    bootstrap: { stored: {} },
  };
  const patch = vi.fn(async () => {});
  await ownTemplates({ patch }, blueprint, 'fleet');
  expect(patch.mock.calls.map((call) => call[2].metadata.ownerReferences)).toEqual([
    [foreign, cluster('cluster.x-k8s.io/v1beta2', 'new')],
  ]);
});
