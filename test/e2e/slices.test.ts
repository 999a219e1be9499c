import { expect, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../lib/admission/balloon-pod.ts';
import { Balloons } from '../../lib/api/balloon.ts';
import { ResourceClaims } from '../../lib/kube/builtin-types.ts';
import { parseDuration } from '../../lib/model/duration.ts';
import { balloon, catalog, instanceType, nodeClass, pod, podTemplate, pool } from '../support/builders.ts';
import { ask, claimTemplate, deviceClass, DRIVER, fromTemplate } from '../support/device-objects.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

/** How long after a node turns Ready its slices come. */
const DELAY = process.env.UPDRAFT_SLICE_DELAY ?? '4s';
const timeout = parseDuration(DELAY) + 45_000;

let sandbox, fleet;
useSandbox({ extender: false }, (started) => ({ sandbox, fleet } = started));

test(
  'late slices buy no second node, and a balloon gives up its device to a pod',
  async () => {
    const SIZE = { cpu: 8, memory: '32Gi' };
    await sandbox.apply([
      catalog([
        instanceType('plain', SIZE),
        instanceType('gpu', SIZE, {
          price: 5,
          devices: [{ driver: DRIVER, count: 2, attributes: { model: 'big', cuda: { version: '8.0.0' } } }],
        }),
      ]),
      nodeClass({ devicePluginDelay: DELAY }),
      pool(),
      deviceClass(),
      claimTemplate('gpu', [ask(1, { selectors: [`device.attributes['${DRIVER}'].model == 'big'`] })]),
      { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
    ]);
    const template = { spec: podTemplate('room', { cpu: 1 }, fromTemplate('gpu')).spec };
    const selector = { matchLabels: { app: 'second' } };
    await sandbox.apply([
      pod('first', { cpu: 1 }, fromTemplate('gpu')),
      balloon('room', 1, {}, { template, selector }),
    ]);
    await fleet.event('Waiting', /DRA driver gpu.example.com has not published/);
    await fleet.running('first', 1, { timeout });
    const standing = (field) =>
      until(
        `one balloon to be ${field}`,
        () => sandbox.client.get(Balloons, { namespace: 'default', name: 'room' }),
        ({ status }) => status?.[field] === 1,
      );
    await standing('ready');

    await sandbox.apply(pod('second', { cpu: 1 }, fromTemplate('gpu')));
    await fleet.running('second', 1);
    await standing('displaced');
    const claims = await sandbox.client.list(ResourceClaims);
    const allocated = claims.flatMap(({ status }) => status?.allocation?.devices.results ?? []);
    expect(allocated.map(({ device }) => device).sort()).toEqual(['device-0', 'device-1']);
    expect(fleet.planned()).toHaveLength(1);
  },
  timeout + 60_000,
);
