import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { compareText } from '../../../../lib/model/digest.ts';
import { MINUTE } from '../../../../lib/runtime/clock.ts';
import { capiCluster, group } from '../../../fakes/cluster-api/groups.ts';
import { grantsOf, RBAC } from '../../../fakes/cluster-api/management.ts';
import { deployment } from '../../../support/builders.ts';
import { clusterOfGroups } from '../../../support/virtual/groups.ts';

const ref = (role, kind) => ({ apiGroup: `${role}.cluster.x-k8s.io`, kind, name: 'prod' });
const definition = ({ apiGroup, kind }) => ({
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${apiGroup}`, labels: { 'cluster.x-k8s.io/v1beta2': 'v1beta2' } },
});

test("the groups' role allows every call that is made of Cluster API, and no other", async () => {
  const controlPlaneRef = ref('controlplane', 'KubeadmControlPlane');
  const [template, config] = ['KubeadmConfigTemplate', 'KubeadmConfig'].map((kind) => ref('bootstrap', kind));
  const world = await clusterOfGroups([
    [controlPlaneRef, template, config].map(definition),
    capiCluster({ controlPlaneRef }),
    group('set', {
      max: 1,
      infrastructure: 'AWSMachineTemplate',
      template: { bootstrap: { configRef: template } },
    }),
    group('pool', {
      max: 1,
      kind: 'MachinePool',
      infrastructure: 'AWSMachinePool',
      annotations: { 'updraft.dev/honors-delete-machine': 'true' },
      template: { bootstrap: { configRef: config } },
    }),
    deployment('web', 2, { cpu: 3 }),
  ]);
  const used = new Set();
  const recorded =
    (verb) =>
    (type, ...rest) => {
      const [apiGroup] = type.apiVersion.split('/');
      if (apiGroup.endsWith('cluster.x-k8s.io')) used.add(`${verb} ${type.plural}.${apiGroup}`);
      return world.api[verb](type, ...rest);
    };
  world.start(
    Object.fromEntries(['get', 'list', 'create', 'patch', 'delete'].map((verb) => [verb, recorded(verb)])),
  );
  await world.clock.advance(3 * MINUTE);
  expect(world.running('web')).toBe(2);

  // At its minimum a group is not lowered, so there a deleted claim has its Machine deleted.
  const minimum = { 'cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size': '1' };
  world.api.edit('MachineDeployment', 'set', { metadata: { annotations: minimum } });
  for (const { metadata } of world.api.all('NodeClaim')) world.api.remove('NodeClaim', metadata.name);
  await world.clock.advance(3 * MINUTE);

  const role = parseAllDocuments(readFileSync(RBAC, 'utf8')).map((document) => document.toJS());
  expect([...used].toSorted(compareText)).toEqual(grantsOf(role, 'updraft-groups'));
});
