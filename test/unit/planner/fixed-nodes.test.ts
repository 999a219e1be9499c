import { expect, test } from 'vitest';
import { draOf } from '../../../lib/fleet/devices.ts';
import { withFixedNodes } from '../../../lib/fleet/fixed-nodes.ts';
import { readingOf } from '../../../lib/manifests/fleet.ts';
import { claimTemplateRecord, deviceClassRecord } from '../../../lib/model/device-claims.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { catalog, instanceType, nodeClass, overlay, pods, pool } from '../../support/builders.ts';
import { ask, claimTemplate, deviceClass, DRIVER, fromTemplate } from '../../support/device-objects.ts';
import { snapshotOf } from '../../support/snapshot.ts';

test('fixed nodes that are yet to be launched take as many claims as they will have devices', () => {
  const objects = [
    catalog([instanceType('gpu', { cpu: 16, memory: '64Gi' })]),
    nodeClass(),
    overlay('gpus', { devices: [{ driver: DRIVER, count: 2 }] }),
    pool('fixed', { replicas: 2 }),
    ...pods('train', 5, { cpu: 1 }, fromTemplate('one')),
  ];
  const read = snapshotOf([{ name: 'all.json', text: JSON.stringify(objects) }]);
  const dra = draOf(
    [deviceClassRecord(deviceClass())],
    [],
    [claimTemplateRecord(claimTemplate('one', [ask()]))],
    [],
  );
  const { fleet, snapshot } = readingOf({ ...read, fleet: { ...read.fleet, dra } }, []);
  const fixed = withFixedNodes(fleet, snapshot);
  const { nodes, unplaced } = fixed.complete(plan(fixed.snapshot));
  expect([nodes.map((node) => node.pods.length), unplaced.length]).toEqual([[2, 2], 1]);
});
