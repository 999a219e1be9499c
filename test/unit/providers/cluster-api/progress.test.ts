// The conditions are those that Cluster API sets in core/reconcilers/machine/machine_controller_status.go, and mirrors
// from CAPA's controllers/awsmachine_controller.go and CAPZ's azure/scope/machine.go.
import { describe, expect, test } from 'vitest';
import { machineSchema } from '../../../../lib/providers/cluster-api/kinds.ts';
import { LaunchErrors } from '../../../../lib/providers/cluster-api/launch-errors.ts';
import {
  bootDataFailureOf,
  failureOf,
  hasLostInstance,
} from '../../../../lib/providers/cluster-api/progress.ts';
import { MINUTE, timestamp } from '../../../../lib/runtime/clock.ts';
import { condition } from '../../../fakes/cluster-api/controller.ts';

const TIMEOUT = 10 * MINUTE;
const FAILED = { deprecated: { v1beta1: { failureReason: 'UpdateError' } } };

const machineWith = (status, { kind = 'AzureMachine', providerID } = {}) =>
  machineSchema.parse({
    metadata: { name: 'm', creationTimestamp: timestamp(0) },
    spec: { providerID, infrastructureRef: { apiGroup: '', kind, name: 'm' } },
    status,
  });
const infrastructure = (status, reason) => condition('InfrastructureReady', status, reason, 0);
const bootData = (status, minute = 0) => condition('BootstrapConfigReady', status, 'Any', minute * MINUTE);

test.each([
  [9, {}, undefined],
  [10, {}, 'has no Node after 10m, and is Pending'],
  [60, { nodeRef: { name: 'n' } }, undefined],
  [0, { phase: 'Failed' }, 'failed: it gives no reason'],
  [60, { conditions: [{ type: 'Paused', status: 'True' }] }, undefined],
  [60, { conditions: [condition('Paused', 'False', '', 55 * MINUTE)] }, undefined],
  [12, { conditions: [bootData('True', 9)] }, undefined],
])('after %i minutes, a Machine with %j has the fault %s', (minutes, status, fault) => {
  expect(failureOf(machineWith(status), TIMEOUT, minutes * MINUTE)?.message).toBe(
    fault && `Machine m ${fault}`,
  );
});

test.each([
  [9, 'False', undefined, undefined],
  [10, 'False', undefined, 'spec.bootstrapTemplateRef'],
  [10, 'Unknown', undefined, 'spec.bootstrapTemplateRef'],
  [10, 'True', undefined, undefined],
  [10, 'False', 'aws:///i-1', undefined],
])(
  'after %i minutes with BootstrapConfigReady %s and the id %s, the class is blamed at %s',
  (minutes, status, providerID, field) => {
    const machine = machineWith({ conditions: [bootData(status)] }, { providerID });
    expect(bootDataFailureOf(machine, TIMEOUT, minutes * MINUTE)?.field).toBe(field);
  },
);

describe('errors of a launch', () => {
  /** The minutes at which the Machine is given up, given the reason that is seen at each. */
  async function givenUpAt(reasons, kind, warning) {
    let now = 0;
    const errors = new LaunchErrors({ now: () => now });
    const minutes = [];
    for (const [minute, reason] of Object.entries(reasons)) {
      now = minute * MINUTE;
      const machine = machineWith({ conditions: [infrastructure('False', reason)] }, { kind });
      const error = await errors.observe(machine, { standingWarning: async () => warning });
      if (failureOf(machine, TIMEOUT, now, error)) minutes.push(Number(minute));
    }
    return minutes;
  }

  test("count from when they are first seen, whatever the Machine's age", async () => {
    expect(await givenUpAt({ 1: 'Creating', 3: 'Failed', 4: 'Failed', 5: 'Failed' })).toEqual([5]);
  });

  test('that pass are forgotten', async () => {
    expect(await givenUpAt({ 3: 'Failed', 4: 'Creating', 6: 'Failed', 7: 'Failed' })).toEqual([]);
  });

  // CAPG's controllers/gcpmachine_controller.go records a warning, and sets no condition.
  test.each([
    ['GCPMachine', 'ZONE_RESOURCE_POOL_EXHAUSTED', [3]],
    ['GCPMachine', undefined, []],
    ['AWSMachine', 'a passing warning', []],
  ])('of a %s with the event %s end it at %j', async (kind, warning, minutes) => {
    expect(await givenUpAt({ 1: 'NotReady', 2: 'NotReady', 3: 'NotReady' }, kind, warning)).toEqual(minutes);
  });
});

describe('a Machine that had a Node', () => {
  const node = (status, reason, minute = 0) => condition('NodeReady', status, reason, minute * MINUTE);
  const [up, down] = [infrastructure('True', 'Ready'), infrastructure('False', 'Failed')];
  const deleted = node('False', 'NodeDeleted');
  const isLost = (conditions, rest) =>
    hasLostInstance(machineWith({ nodeRef: { name: 'n' }, conditions, ...rest }), 10 * MINUTE);

  test.each([
    ['CAPA says that it was terminated', [infrastructure('False', 'InstanceTerminated')]],
    ['its infrastructure machine was deleted', [infrastructure('False', 'ObjectDeleted')]],
    ['its Node is deleted and its infrastructure is not ready', [down, deleted]],
    ['it has failed and its Node is deleted', [up, deleted], FAILED],
    ['it has failed and its Node has long been silent', [up, node('Unknown', 'NodeReadyUnknown', 5)], FAILED],
  ])('has lost its instance when %s', (_, conditions, rest) => expect(isLost(conditions, rest)).toBe(true));

  test.each([
    ['the cloud throttles its provider', [down, node('True', 'NodeReady')]],
    ['that happens while its Node is silent', [down, node('Unknown', 'NodeReadyUnknown')]],
    ['it has a failure but works', [down, node('True', 'NodeReady')], FAILED],
    ['it has a failure and its kubelet still reports', [down, node('False', 'NodeNotReady')], FAILED],
    ['it has a failure and its kubelet restarts', [down, node('Unknown', 'NodeReadyUnknown', 9)], FAILED],
    [
      'it has a failure and Cluster API cannot see its Node',
      [down, node('Unknown', 'ConnectionDown')],
      FAILED,
    ],
    ['someone deleted the Node of a sound instance', [up, deleted]],
  ])('keeps its instance when %s', (_, conditions, rest) => expect(isLost(conditions, rest)).toBe(false));
});
