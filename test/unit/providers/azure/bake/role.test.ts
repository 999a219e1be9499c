import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { bakeActionsOf } from '../../../../fakes/azure/builders.ts';
import { addManagedCluster } from '../../../../fakes/azure/managed-cluster.ts';
import { IDENTITY, SECURITY_GROUP, SHARED } from '../../../../fakes/azure/subscription.ts';
import { azureClass, shippedActions } from '../../../../support/azure.ts';
import { bakery, onAks, OUTPUT, withSecurity } from './fixtures.ts';

const actionsIn = (name) =>
  JSON.parse(readFileSync(new URL(`../../../../../deploy/azure/${name}.json`, import.meta.url), 'utf8'))
    .Actions;
const ACTIONS = ['bake-role', 'bake-subscription-role'].flatMap(actionsIn);

test('the roles allow every call of a bake, and no action besides', async () => {
  const { azure, bake, leftovers } = await bakery();
  addManagedCluster(azure);
  await bake(onAks());
  azure.addDefinition(OUTPUT, withSecurity('TrustedLaunchSupported'));
  azure.replicationFailure = { code: 'ReplicationFailed', message: 'No.' };
  const shared = azureClass({
    image: { sharedGalleryImageID: SHARED },
    networkSecurityGroupID: SECURITY_GROUP,
  });
  await expect(bake(shared, { output: OUTPUT, builderIdentity: IDENTITY })).rejects.toThrow(
    'ReplicationFailed',
  );
  azure.soldOut.push({});
  await expect(bake()).rejects.toThrow('AllocationFailed');

  expect(leftovers()).toEqual([]);
  expect(new Set(azure.calls.flatMap((call) => bakeActionsOf(azure, call)))).toEqual(new Set(ACTIONS));
});

test("serve's roles can neither run a command on a VM nor publish an image", () => {
  const ofBaking = /runCommands|generalize|schedules|(galleries|images|versions)\/(write|delete)/;
  expect(ACTIONS.filter((action) => ofBaking.test(action))).not.toEqual([]);
  expect(shippedActions().filter((action) => ofBaking.test(action))).toEqual([]);
});
