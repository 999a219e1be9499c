// The API server alone, as when the webhook is down.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { customResourceDefinitions } from '../../../lib/api/crds.ts';
import { startTestControlPlane } from '../../support/control-plane.ts';
import { ec2Class } from '../../support/ec2.ts';

let plane;

beforeAll(async () => {
  plane = await startTestControlPlane();
  const definition = customResourceDefinitions().find(({ spec }) => spec.names.kind === 'EC2NodeClass');
  const { code, stderr } = await plane.kubectl(['create', '-f', '-'], definition);
  if (code !== 0) throw new Error(stderr);
  await plane.kubectl(['wait', '--for=condition=Established', `crd/${definition.metadata.name}`]);
});
afterAll(() => plane?.stop());

const apply = (spec) => plane.kubectl(['create', '--dry-run=server', '-f', '-'], ec2Class(spec));
const root = (deviceName) => ({ deviceName, rootVolume: true, ebs: { volumeSize: '20Gi' } });

test.each([
  [{}],
  [{ associatePublicIPAddress: true, blockDeviceMappings: [root('/dev/xvda')] }],
  [{ launchTemplate: { name: 'own', version: 3 }, amiSelectorTerms: undefined, bootstrap: 'None' }],
  [{ launchTemplate: { id: 'lt-1', version: '$Latest' }, subnetSelectorTerms: undefined }],
])('%j is accepted', async (spec) => {
  expect(await apply(spec)).toMatchObject({ code: 0, stderr: '' });
});

test.each([
  [{ associatePublicIPAddress: true, additionalNetworkInterfaces: [{}, {}, {}] }, 'no public address'],
  [{ associatePublicIPAddress: true, efa: { mode: 'Always' } }, 'no public address'],
  [{ subnetSelectorTerms: undefined }, 'give at least one term'],
  [{ subnetSelectorTerms: [{}] }, 'exactly one of id, tags'],
  [{ subnetSelectorTerms: [{ tags: {} }] }, 'at least 1 properties'],
  [{ launchTemplate: { id: 'lt-1', name: 'own' } }, 'exactly one of id, name'],
  [{ amiSelectorTerms: [{ id: 'ami-1' }] }, 'say how the image boots'],
  [{ amiSelectorTerms: [{ id: 'ami-1' }, { alias: 'al2023@latest' }] }, 'the only term'],
  [{ userData: '#!/bin/sh', userDataFrom: { ssmParameter: '/a' } }, 'not both'],
  [{ role: 'nodes' }, 'give role or instanceProfile, not both'],
  [{ userData: '#!/bin/sh', bootstrap: 'None' }, 'None sends no boot data'],
  [{ blockDeviceMappings: [root('/dev/a'), root('/dev/b')] }, 'only one may be the rootVolume'],
])('%j is refused', async (spec, words) => {
  expect((await apply(spec)).stderr).toContain(words);
});
