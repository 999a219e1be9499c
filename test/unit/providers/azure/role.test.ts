import { expect, test } from 'vitest';
import { actionsOf } from '../../../fakes/azure/access.ts';
import {
  COMMUNITY,
  IDENTITY,
  idOf,
  MANAGED_IMAGE,
  SECURITY_GROUP,
  SHARED,
  SNAPSHOT,
} from '../../../fakes/azure/subscription.ts';
import { aksCloud } from '../../../support/aks.ts';
import { azureClass, azureCloud, shippedActions } from '../../../support/azure.ts';
import { parsed } from '../../../support/builders.ts';

/** The calls of a launch into an AKS cluster that has a key of its own, under the shipped roles. */
async function callsOnAks() {
  const { azure, launch } = await aksCloud({ diskEncryptionSetID: idOf('Compute/diskEncryptionSets/ours') });
  expect((await launch()).outcome.kind).toBe('launched');
  return azure.calls;
}

test('the role allows every call that the provider makes, and no action besides', async () => {
  const { azure, requests, launch, provider, listScope, end, sweep } = await azureCloud();
  azure.role = shippedActions();
  const everything = {
    identities: [IDENTITY],
    networkSecurityGroupID: SECURITY_GROUP,
    dataDisks: [{ snapshotID: SNAPSHOT }],
  };
  const request = await requests(everything);
  await launch(request({ capacityType: 'spot' }));
  await launch((await requests({ image: { id: MANAGED_IMAGE } }))());
  await launch((await requests({ image: { communityGalleryImageID: COMMUNITY } }))());
  await launch((await requests({ image: { sharedGalleryImageID: SHARED } }))());
  expect(azure.counts()).toEqual({ vms: 4, nics: 4, disks: 5 });
  await provider.sweep({ nodeClasses: [parsed(azureClass({ tags: { team: 'ml' } }))], parameters: [] });
  const [released] = await provider.list(listScope);
  await provider.release(released);
  azure.soldOut.push({});
  await launch(request());
  for (const machine of await provider.list(listScope)) await end(machine);
  await sweep();

  const calls = [...azure.calls, ...(await callsOnAks())];
  expect(calls.filter(({ error }) => error === 'AuthorizationFailed')).toEqual([]);
  expect(azure.counts()).toEqual({ vms: 1, nics: 1, disks: 2 });
  expect(new Set(calls.flatMap(actionsOf))).toEqual(new Set(shippedActions()));
});

test('a right that is missing is named', async () => {
  const { azure, requests, launch } = await azureCloud();
  const join = 'Microsoft.Network/virtualNetworks/subnets/join/action';
  azure.role = shippedActions().filter((action) => action !== join);
  expect(await launch((await requests())())).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringContaining(join),
  });
});
