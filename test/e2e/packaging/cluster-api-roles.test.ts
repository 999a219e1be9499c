import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { render } from '../../support/chart.ts';
import { grantsOf, RBAC } from '../../fakes/cluster-api/management.ts';

async function rendered(clusterApi, rest) {
  const { objects } = await render({ clusterApi: { enabled: true, ...clusterApi }, ...rest });
  return (name) => grantsOf(objects, name);
}

test('the chart grants what rbac.yaml does, but for the patches of a release, which its user makes', async () => {
  const file = parseAllDocuments(readFileSync(RBAC, 'utf8')).map((document) => document.toJS());
  const chart = await rendered({ groups: true, infrastructureMachinePools: ['awsmachinepools'] });
  const isForRelease = (grant) => /^patch (awsmachines|kubeadmconfigs)\./.test(grant);
  for (const name of ['updraft-machines', 'updraft-groups', 'updraft-machine-kinds'])
    expect(chart(name)).toEqual(grantsOf(file, name).filter((grant) => !isForRelease(grant)));
});

test('a kind may name its group, and CAPG and CAPZ get what they alone need', async () => {
  const supervisor = 'vmware.infrastructure.cluster.x-k8s.io';
  const chart = await rendered({
    infrastructureMachines: [`vspheremachines.${supervisor}`, 'gcpmachines', 'azuremachines'],
    bootstrapConfigs: ['rke2configs'],
  });
  expect(chart('updraft-machines')).toEqual(
    expect.arrayContaining([
      `create vspheremachines.${supervisor}`,
      `patch vspheremachinetemplates.${supervisor}`,
      'get rke2configtemplates.bootstrap.cluster.x-k8s.io',
      'list events.',
      'get azureclusters.infrastructure.cluster.x-k8s.io',
    ]),
  );
  expect(chart('updraft-machine-kinds').join()).toContain(`vspheremachinetemplates.${supervisor}`);
  expect(chart('updraft-groups')).toEqual([]);
});

test('shadow mode only reads, and groupsOnly creates nothing', async () => {
  const verbsOf = (chart) =>
    new Set(['updraft-machines', 'updraft-groups'].flatMap(chart).map((grant) => grant.split(' ')[0]));
  expect(verbsOf(await rendered({ groups: true }, { shadow: true }))).toEqual(new Set(['get', 'list']));
  expect(verbsOf(await rendered({ groupsOnly: true }))).toEqual(new Set(['get', 'list', 'patch', 'delete']));
});
