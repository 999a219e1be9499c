import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { balloon, deployment } from '../../support/builders.ts';
import { snapshotOf } from '../../support/snapshot.ts';

const pendingIn = (...objects) =>
  snapshotOf([{ name: 'in.yaml', text: stringify(objects) }]).snapshot.pods.map(({ id }) => id);

test.each([
  ['Floor', ['default/job-0', 'default/job-1', 'default/room-0']],
  ['Spare', ['default/job-0', 'default/job-1', 'default/room-0', 'default/room-1']],
])('a plan counts a %s of two, beside two pods that fill one balloon', (mode, ids) => {
  expect(pendingIn(balloon('room', 2, { cpu: 4 }, { mode }), deployment('job', 2, { cpu: 2 }))).toEqual(ids);
});

test('a Balloon that requests nothing is bad input', () => {
  expect(() => pendingIn(balloon('room', 1, {}))).toThrow('spec.template.spec: requests nothing');
});

test('a Balloon with a schedule is planned with its window open, and the plan says so', () => {
  const weekdays = balloon('office', 2, { cpu: 4 }, { schedule: '0 8 * * mon-fri', duration: '10h' });
  const { snapshot, warnings } = snapshotOf([{ name: 'in.yaml', text: stringify(weekdays) }]);
  expect(snapshot.pods).toHaveLength(2);
  expect(warnings).toContainEqual(expect.stringContaining('its window is open'));
});
