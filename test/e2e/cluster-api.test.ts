import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ClusterApiNodeClasses } from '../../lib/api/cluster-api-node-class.ts';
import { NodeClaims } from '../../lib/api/node-claim.ts';
import { Deployments, Nodes, Secrets } from '../../lib/kube/builtin-types.ts';
import { NAMESPACE } from '../../lib/sandbox/webhooks.ts';
import { FakeClusterApi } from '../fakes/cluster-api/controller.ts';
import { example } from '../fakes/cluster-api/example.ts';
import { manage } from '../fakes/cluster-api/management.ts';
import { inBackground } from '../support/background.ts';
import { deployment, overlay, pod, podBudget } from '../support/builders.ts';
import { kubeconfigOf, render } from '../support/chart.ts';
import { startTestControlPlane } from '../support/control-plane.ts';
import { conditionOf } from '../support/fleet.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const TYPE = 'node.kubernetes.io/instance-type';

let sandbox, fleet;
useSandbox({}, (ready) => ({ sandbox, fleet } = ready));

async function start(management, spec) {
  await management.reset();
  const fake = new FakeClusterApi(management.client, sandbox);
  inBackground((signal) => fake.run(signal));
  const { nodeClass, catalog, pool } = example(spec);
  return { fake, setup: [catalog, nodeClass, pool] };
}

const CAPACITY_TYPE = 'updraft.dev/capacity-type';
const sorted = (values) => values.toSorted((a, b) => a.localeCompare(b));

describe('a cluster that manages itself', () => {
  async function install() {
    const management = await manage({ ...sandbox, kubeconfig: sandbox.plane.kubeconfig });
    const { objects } = await render({ clusterApi: { enabled: true, namespace: 'fleet' } });
    await sandbox.apply(objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)));
    return { management, kubeconfig: await kubeconfigOf(sandbox) };
  }

  let installed;
  /** `serve` has the chart's roles and no more. */
  async function selfManaged(spec) {
    const { management, kubeconfig } = await (installed ??= install());
    await sandbox.killServe(['--kubeconfig', kubeconfig]);
    onTestFinished(() => expect(sandbox.serveLog().match(/.*forbidden.*/gi)).toBeNull());
    return { management, ...(await start(management, { kubeconfigSecretRef: undefined, ...spec })) };
  }

  test('a 2-CPU and a 60-CPU pod get different types from one template, and a pause stops all', async () => {
    const { management, fake, setup } = await selfManaged();
    fake.holdsTaint = true;
    await sandbox.apply([
      ...setup,
      overlay('pages', { capacity: { 'hugepages-2Mi': '64Mi' } }),
      ...example().pods,
    ]);
    await until(
      "both claims to wait for Cluster API's taint",
      fleet.claims,
      (claims) =>
        claims.length === 2 &&
        claims.every((claim) => /uninitialized/.test(conditionOf(claim, 'Initialized')?.message)),
    );
    fake.holdsTaint = false;
    await fleet.running('sizes', 2);
    const [claims, machines] = [await fleet.claims(), await management.machines()];
    expect(sorted(claims.map(({ status }) => status.instanceType))).toEqual(['m6i.16xlarge', 'm6i.xlarge']);
    expect(sorted(machines.map(({ metadata }) => metadata.labels[TYPE]))).toEqual([
      'm6i.16xlarge',
      'm6i.xlarge',
    ]);
    for (const { status } of await fleet.nodes()) expect(status.allocatable['hugepages-2Mi']).toBe('64Mi');

    await management.pause(true);
    await sandbox.apply(pod('late', { cpu: 30 }));
    await fleet.event('NoNodePlanned', /Cluster prod is paused by spec.paused/);
    await until('the pause to reach the class', async () => {
      const nodeClass = await sandbox.client.get(ClusterApiNodeClasses, { name: 'prod' });
      return conditionOf(nodeClass, 'Ready').reason === 'Paused';
    });
    const small = claims.find(({ status }) => status.instanceType === 'm6i.xlarge').metadata;
    await sandbox.client.delete(NodeClaims, small);
    await until('the claim to wait', async () =>
      conditionOf(await sandbox.client.get(NodeClaims, small), 'Paused'),
    );
    await fleet.running('sizes', 2);
    expect(await management.machines()).toHaveLength(2);

    await management.pause(false);
    await fleet.running('late', 1);
    await until('the small Machine to go', management.machines, (all) =>
      all.every(({ metadata }) => metadata.labels[TYPE] === 'm6i.16xlarge'),
    );
  });

  test('a Machine that fails, and one that never joins, are cleaned up and the pod gets a third offering', async () => {
    const { management, fake, setup } = await selfManaged({ machineTimeout: '8s' });
    fake.faults.push(
      { instanceType: 'm6i.xlarge', zone: 'us-east-1a', fate: 'fails' },
      { instanceType: 'm6i.xlarge', zone: 'us-east-1b', fate: 'neverJoins' },
    );
    await sandbox.apply([...setup, pod('web', { cpu: 2 })]);
    await fleet.event('FallingBack', /failed: InsufficientInstanceCapacity; trying m6i.xlarge/);
    await fleet.event('LaunchFailed', /has no Node after 8s/);
    await fleet.running('web', 1);
    await until(
      "only the last Machine's objects",
      () => management.objects(),
      (left) => left.length === 3,
    );
    expect(await management.machines()).toMatchObject([{ metadata: { labels: { [TYPE]: 'm6i.16xlarge' } } }]);
  });

  // CAPA's controllers/awsmachine_controller.go marks a reclaimed Machine, and leaves it for a health check.
  test('a spot pool at its limit recovers from a wave of reclaims, on another offering', async () => {
    const { management, fake, setup } = await selfManaged({ instanceType: 'm6i.xlarge' });
    const { spec } = setup[2];
    spec.limits = { nodes: 3 };
    spec.template.spec.requirements = [{ key: CAPACITY_TYPE, operator: 'Exists' }];
    await sandbox.apply([...setup, deployment('web', 3, { cpu: 3 })]);
    await fleet.running('web', 3);
    const [spared, ...reclaimed] = await management.machines();
    for (const machine of reclaimed) {
      await fake.reclaim(machine);
      const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
      await sandbox.client.patch(
        Nodes,
        { name: machine.metadata.name },
        { status },
        { subresource: 'status' },
      );
    }
    const markets = async () =>
      sorted((await management.machines()).map(({ metadata }) => metadata.labels[CAPACITY_TYPE])).join();
    await until('two on-demand Machines', markets, (all) => all === 'on-demand,on-demand,spot');
    await fleet.running('web', 3);
    expect(await fleet.event('MachineGone')).toContain('is stopped or no longer exists');
    expect(await management.objects()).toContain(`Machine/${spared.metadata.name}`);
  });
});

describe('a separate management cluster', () => {
  let plane, management;
  beforeAll(async () => {
    plane = await startTestControlPlane();
    management = await manage(plane);
  });
  afterAll(() => plane?.stop());

  test('an upgrade rolls five nodes once the control plane is done, and breaks no PodDisruptionBudget', async () => {
    const { setup } = await start(management, { instanceType: 'm6i.xlarge' });
    const metadata = { namespace: NAMESPACE, name: 'management' };
    await sandbox.client.create(Secrets, { metadata, stringData: { value: management.kubeconfig } });
    await management.controlPlane('v1.34.3', ['v1.33.5', 'v1.34.3']);
    setup[2].spec.disruption = { budgets: [{ nodes: '2' }] };
    await sandbox.apply([...setup, deployment('web', 5, { cpu: 3 }), podBudget('web', { minAvailable: 4 })]);
    const web = { namespace: 'default', name: 'web' };
    const ready = async () => (await sandbox.client.get(Deployments, web)).status.readyReplicas;
    const versions = async () => (await management.machines()).map(({ spec }) => spec.version).join();
    const five = (version) => Array(5).fill(version).join();
    await until('five ready pods', ready, (count) => count === 5);
    expect(await versions()).toBe(five('v1.33.5'));

    await management.controlPlane('v1.34.3');
    let fewest = 5;
    const watched = async () => ((fewest = Math.min(fewest, await ready())), versions());
    await until('five new Machines', watched, (all) => all === five('v1.34.3'), { timeout: 180_000 });
    expect(fewest).toBeGreaterThanOrEqual(4);
    expect(await fleet.event('Drifted')).toBe('its node class has a new version');
    expect(fleet.planned()).toHaveLength(10);
    expect(await management.objects()).toHaveLength(15);

    const [, token] = /token: (.*)/.exec(management.kubeconfig);
    expect(sandbox.serveLog() + JSON.stringify(await fleet.claims())).not.toContain(token.slice(-40));
  });
});
