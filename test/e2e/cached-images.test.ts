import { expect, test } from 'vitest';
import { Pods } from '../../lib/kube/builtin-types.ts';
import { Label } from '../../lib/model/labels.ts';
import { startRegistry } from '../fakes/registry.mjs';
import { podOf, qemuPool, startBake } from '../support/baked-nodes.mjs';
import { catalog, deployment, instanceType, nodeClass, pool } from '../support/builders.ts';
import { useSandbox } from '../support/shared-sandbox.ts';

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

/** Each pod fills a node. */
async function poolThatRuns(name, image, options = {}) {
  const containers = [{ name: 'main', image, resources: { limits: { cpu: 3 } } }];
  await sandbox.apply(deployment(name, 1, {}, { containers, ...options }));
  await fleet.running(name, 1);
  const [{ spec }] = await fleet.pods(name);
  return (await fleet.nodes()).find(({ metadata }) => metadata.name === spec.nodeName).metadata.labels[
    Label.nodePool
  ];
}

test('images that a fresh node reports steer the next launch', async () => {
  await sandbox.apply([
    catalog([instanceType('standard', { cpu: 4, memory: '16Gi' })]),
    nodeClass(),
    nodeClass({ imagesOnDisk: ['torch:2'] }, 'baked'),
    pool('bare'),
    pool('warm', { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'baked' } }),
  ]);
  expect(await poolThatRuns('before', 'torch:2')).toBe('bare');
  await poolThatRuns('first', 'web:1', { nodeSelector: { [Label.nodePool]: 'warm' } });
  expect(await poolThatRuns('after', 'docker.io/library/torch:2')).toBe('warm');
  expect(await poolThatRuns('other', 'web:1')).toBe('bare');
});

test('`bake --from-namespace` takes the digests that run there', async ({ onTestFinished }) => {
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  const [app, proxy] = [`${registry.host}/app`, `${registry.host}/proxy`];
  const running = registry.push('app:old');
  registry.push('app:1');
  const sidecar = registry.push('proxy:2');
  const pod = podOf('web', [`${app}:1`]);
  const initContainers = [{ name: 'proxy', image: `${proxy}:2`, restartPolicy: 'Always' }];
  await sandbox.apply({ ...pod, spec: { ...pod.spec, initContainers, schedulerName: 'none' } });
  const containerStatuses = [{ name: 'c0', image: `${app}:1`, imageID: `${app}@${running}` }];
  await sandbox.client.patch(
    Pods,
    pod.metadata,
    { status: { containerStatuses } },
    { subresource: 'status' },
  );

  const flags = ['--dry-run', '--kubeconfig', sandbox.plane.kubeconfig, '--from-namespace'];
  const [busy, idle] = await Promise.all(
    ['default', 'nowhere'].map((namespace) => startBake(qemuPool('lab'), [...flags, namespace]).ended),
  );
  expect(busy.stdout, busy.stderr).toContain(
    `Images:\n  ${app}:1@${running}\n  ${proxy}:2@${sidecar}\nWould`,
  );
  expect(idle).toMatchObject({ status: 2, stderr: 'error: no pod runs or waits in namespace nowhere\n' });
});
