// The cloud-init data that Cluster API's bootstrap controller makes from Updraft's KubeadmConfig, on a real kubelet.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { ClusterApiNodeClasses } from '../../lib/api/cluster-api-node-class.ts';
import { Nodes } from '../../lib/kube/builtin-types.ts';
import { HostClient, QEMU_ID_PREFIX } from '../../lib/providers/qemu/host-api.ts';
import { API_SERVER } from '../../lib/sandbox/real-nodes/join.ts';
import { example } from '../fakes/cluster-api/example.ts';
import { guestsOf } from '../nodes/guest.ts';
import { inBackground } from '../support/background.ts';
import { catalog, instanceType, overlay, pod, pool } from '../support/builders.ts';
import { fleetOf } from '../support/fleet.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';
import { startCluster } from './cluster-api/cluster.ts';
import { StandInInfrastructure } from './cluster-api/infrastructure.ts';

vi.setConfig({ testTimeout: 1_500_000, hookTimeout: 900_000 });

const NAME = 'qemu-00000000000000ca';
const TAINT = { key: 'example.com/team', value: 'dpdk', effect: 'NoSchedule' };

/** The sandbox's image leaves out these modules of cloud-init, which any image for Cluster API runs. */
const MODULES = `#cloud-config
cloud_init_modules: [write_files, set_hostname]
cloud_final_modules: [runcmd, scripts-user]
`;

/** The boot data goes in unchanged, as the second part. cloud-init tells each part's type by its first line. */
function withModules(userData) {
  const parts = [MODULES, userData].map((part) => `--PART\nContent-Type: text/plain\n\n${part}\n`);
  return `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=PART\n\n${parts.join('')}--PART--\n`;
}

function qemuCloud(host) {
  return {
    async start({ spec }, { zone, userData }) {
      const size = { cpus: 1, memoryMiB: 2048, diskMiB: 20_480 };
      const machine = {
        name: NAME,
        instanceType: spec.instanceType,
        zone,
        capacityType: 'on-demand',
        tags: {},
      };
      expect(await host.start({ ...machine, ...size }, withModules(userData))).toEqual({ kind: 'started' });
      return QEMU_ID_PREFIX + NAME;
    },
    stop: () => host.remove(NAME),
  };
}

/** The sandbox binds these roles to a group of its own, and `kubeadm init` to the group of Cluster API's tokens. */
async function allowKubeadmTokens() {
  const roles = [
    'join',
    'system:node-bootstrapper',
    'system:certificates.k8s.io:certificatesigningrequests:nodeclient',
  ];
  for (const role of roles) {
    const flags = [`--clusterrole=${role}`, '--group=system:bootstrappers:kubeadm:default-node-token'];
    expect(
      await sandbox.kubectl(['create', 'clusterrolebinding', `kubeadm:${role}`, ...flags]),
    ).toMatchObject({ code: 0 });
  }
}

let sandbox, cluster;
beforeAll(async () => {
  sandbox = await startSandbox({ realNodes: true, devicePlugin: false, extender: false, serve: false });
  const [cert, key] = ['crt', 'key'].map((end) =>
    readFileSync(join(sandbox.dir, `pki/nodes-ca.${end}`), 'utf8'),
  );
  const version = await sandbox.client.version();
  cluster = await startCluster(sandbox, { authority: { cert, key }, endpoint: API_SERVER, version });
  await allowKubeadmTokens();
  await sandbox.startServe(cluster.serveArgs);
});
afterAll(async () => {
  await cluster?.managers.stop();
  await sandbox?.stop();
});

test('kubeadm joins a node with the planned labels, taints, max pods and hugepages', async ({
  onTestFailed,
}) => {
  const fleet = fleetOf(sandbox);
  const infrastructure = new StandInInfrastructure(
    sandbox.client,
    qemuCloud(new HostClient(join(sandbox.dir, 'qemu'))),
  );
  inBackground((signal) => infrastructure.run(signal));
  onTestFailed(async () => {
    console.error(sandbox.serveLog().slice(-5000), cluster.managers.log());
    console.error((await sandbox.kubectl(['get', 'machines,nodeclaims,nodes,pods,events', '-A'])).stdout);
    for (const guest of guestsOf(sandbox)) console.error(guest.console().slice(-8000));
  });

  const { nodeClass, awsTemplate, configTemplate } = example({
    kubeconfigSecretRef: undefined,
    catalog: 'lab',
    machineTimeout: '14m',
  });
  const small = instanceType(
    'small',
    { cpu: 1, memory: '1900Mi', pods: 17 },
    { overhead: { cpu: '100m', memory: '1Gi' } },
  );
  const toucher = pod(
    'toucher',
    { cpu: '100m', memory: '32Mi', 'hugepages-2Mi': '64Mi' },
    {
      tolerations: [TAINT],
      volumes: [{ name: 'pages', emptyDir: { medium: 'HugePages' } }],
      terminationGracePeriodSeconds: 1,
    },
  );
  Object.assign(toucher.spec.containers[0], {
    image: 'localhost/busybox:1',
    command: ['sh', '-c', 'fallocate -l 67108864 /mnt/pages && exec sleep 99999'],
    volumeMounts: [{ name: 'pages', mountPath: '/mnt' }],
  });
  await sandbox.apply([
    awsTemplate,
    configTemplate,
    nodeClass,
    catalog([small]),
    pool('prod', {
      nodeClassRef: { kind: ClusterApiNodeClasses.kind, name: 'prod' },
      labels: { 'example.com/team': 'dpdk' },
      taints: [TAINT],
      disruption: { consolidateAfter: '3s' },
    }),
    overlay('pages', { capacity: { 'hugepages-2Mi': '128Mi' } }),
    toucher,
  ]);

  await fleet.running('toucher', 1, { timeout: 900_000, interval: 2000 });
  const [guest] = guestsOf(sandbox);
  // Updraft mends a Node's labels and taints, so only the guest can show that the boot data carried them.
  const flags = await guest.run('cat /var/lib/kubelet/kubeadm-flags.env');
  expect(flags).toMatch(/--node-labels=\S*example.com\/team=dpdk/);
  expect(flags).toMatch(/--register-with-taints=\S*example.com\/team=dpdk:NoSchedule/);
  expect(flags).toMatch(/--register-with-taints=\S*updraft.dev\/unregistered/);
  const { metadata, spec, status } = await sandbox.client.get(Nodes, { name: NAME });
  expect(metadata.labels).toMatchObject({ 'example.com/team': 'dpdk', 'updraft.dev/nodepool': 'prod' });
  expect(spec.taints).toEqual([TAINT]);
  expect(status.allocatable).toMatchObject({ cpu: '900m', pods: '17', 'hugepages-2Mi': '128Mi' });
  await until(
    'the pod to hold half of the 64 pages',
    () => guest.run('grep HugePages_ /proc/meminfo'),
    (text) => /Total:\s+64\b.*Free:\s+32\b/s.test(text),
  );
  await fleet.initialized(1);

  await sandbox.kubectl(['delete', 'pod', 'toucher']);
  await until('the claim to go', fleet.claims, (claims) => claims.length === 0, {
    timeout: 300_000,
    interval: 1000,
  });
  expect(guestsOf(sandbox)).toEqual([]);
  expect(infrastructure.started).toHaveLength(1);
});
