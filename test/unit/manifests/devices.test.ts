import { expect, test } from 'vitest';
import { plan } from '../../../lib/planner/plan.ts';
import { dumpedNode, pod, pods } from '../../support/builders.ts';
import {
  ask,
  claimTemplate,
  deviceClass,
  DRIVER,
  fromClaim,
  fromTemplate,
  resourceClaim,
  resourceSlice,
} from '../../support/device-objects.ts';
import { LAB, problems, read } from './reading.ts';

const NODE = [dumpedNode('n'), resourceSlice('n', [{}, {}]), deviceClass(), claimTemplate('one', [ask()])];
const RUNNING = pod('running', { cpu: '100m' }, { ...fromClaim('held'), nodeName: 'n' });
const PENDING = pods('a', 2, { cpu: '100m' }, fromTemplate('one'));

test("a dump's slices give a Node its devices, and its allocated claims take them", () => {
  const results = [{ request: 'r0', driver: DRIVER, pool: 'n', device: 'device-1' }];
  const reservedFor = [{ apiGroup: 'example.com', resource: 'holders', name: 'no-pod', uid: 'no-pod' }];
  const held = {
    ...resourceClaim('held', [ask()]),
    status: { allocation: { devices: { results } }, reservedFor },
  };
  const input = read(LAB, [...NODE, held, RUNNING, ...PENDING]);
  const { existing, unplaced } = plan(input);
  expect([existing[0].pods.length, unplaced.length, input.warnings]).toEqual([1, 1, []]);
});

test('a dump without its claims gets a warning', () => {
  expect(read(LAB, [...NODE, RUNNING]).warnings).toEqual([
    expect.stringContaining('all devices count as free on n'),
  ]);
});

test.each([
  [[{ name: 'gpu', deviceClassName: DRIVER }], 'deviceClassName goes under exactly'],
  [[{ name: 'gpu', exactly: ask(0) }], 'count'],
  [[{ name: 'gpu', exactly: { ...ask(), selectors: [{ expression: 'true' }] } }], 'is not a known field'],
])('a malformed request is an error (%#)', (requests, message) => {
  const claim = { ...resourceClaim('c', []), spec: { devices: { requests } } };
  expect(problems(LAB, [claim]).join()).toContain(message);
});
