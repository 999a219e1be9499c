// A template of each provider, with labels, taints and limits of its own, and a class that is made of any two.
import { catalogTypes } from '../../../lib/capacity/instance-type.ts';
import { compileOverlays } from '../../../lib/capacity/overlay.ts';
import { poolShapes } from '../../../lib/capacity/pool-shapes.ts';
import { ClusterApiProvider } from '../../../lib/providers/cluster-api/provider.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { overlay, parsed, pool } from '../../support/builders.ts';

const infrastructure = (kind, spec, apiGroup = 'infrastructure.cluster.x-k8s.io') => ({
  apiGroup,
  kind,
  spec,
});
const bootstrap = (kind, spec) => ({ apiGroup: 'bootstrap.cluster.x-k8s.io', kind, spec });

export const INFRASTRUCTURE = {
  aws: infrastructure('AWSMachineTemplate', { instanceType: 't3.large' }),
  azure: infrastructure('AzureMachineTemplate', {
    vmSize: 'Standard_D2s_v3',
    osDisk: { osType: 'Linux', diskSizeGB: 128 },
  }),
  gcp: infrastructure('GCPMachineTemplate', { instanceType: 'n2-standard-2' }),
  vsphere: infrastructure('VSphereMachineTemplate', {
    template: 'ubuntu',
    network: { devices: [{ networkName: 'lab', dhcp4: true }] },
    cloneMode: 'linkedClone',
    numCPUs: 2,
    memoryMiB: 8192,
    diskGiB: 25,
  }),
  supervisor: infrastructure(
    'VSphereMachineTemplate',
    { className: 'best-effort-small', imageName: 'ubuntu' },
    'vmware.infrastructure.cluster.x-k8s.io',
  ),
  docker: infrastructure('DevMachineTemplate', { backend: { docker: { customImage: 'kindest/node' } } }),
  metal3: infrastructure('Metal3MachineTemplate', {
    image: { url: 'http://example.com/a.raw', checksum: 'abc' },
  }),
};

const OWN_TAINT = { key: 'own', effect: 'NoSchedule' };
const agent = { nodeLabels: ['own=yes', 'team=theirs'], nodeTaints: ['own:NoSchedule'] };

/** Each gives its nodes the labels own=yes and team=theirs, the taint `own`, 58 pods and `--v=2`. */
export const BOOTSTRAP = {
  kubeadm: bootstrap('KubeadmConfigTemplate', {
    preKubeadmCommands: ['prepare'],
    joinConfiguration: {
      nodeRegistration: {
        taints: [OWN_TAINT],
        kubeletExtraArgs: Object.entries({
          'node-labels': 'own=yes,team=theirs',
          'max-pods': '58',
          v: '2',
        }).map(([name, value]) => ({ name, value })),
      },
    },
  }),
  nodeadm: bootstrap('NodeadmConfigTemplate', {
    preNodeadmCommands: ['prepare'],
    kubelet: {
      config: { maxPods: 58, registerWithTaints: [OWN_TAINT] },
      flags: ['--node-labels own=yes,team=theirs', '--v=2'],
    },
  }),
  eks: bootstrap('EKSConfigTemplate', {
    preBootstrapCommands: ['prepare'],
    kubeletExtraArgs: {
      'node-labels': 'own=yes,team=theirs',
      'register-with-taints': 'own:NoSchedule',
      'max-pods': '58',
      v: '2',
    },
  }),
  rke2: bootstrap('RKE2ConfigTemplate', {
    preRKE2Commands: ['prepare'],
    agentConfig: { ...agent, kubelet: { extraArgs: ['--max-pods=58', 'v=2'] } },
  }),
  k3s: bootstrap('KThreesConfigTemplate', {
    preK3sCommands: ['prepare'],
    agentConfig: {
      nodeLabels: ['own=yes'],
      kubeletArgs: ['node-labels=team=theirs', 'register-with-taints=own:NoSchedule', 'max-pods=58', 'v=2'],
    },
  }),
  talos: bootstrap('TalosConfigTemplate', {
    generateType: 'worker',
    configPatches: [
      {
        op: 'add',
        path: '/machine/kubelet/extraArgs',
        value: { 'node-labels': 'own=yes,team=theirs', v: '2' },
      },
    ],
    strategicPatches: [
      JSON.stringify({
        machine: { kubelet: { extraConfig: { maxPods: 58, registerWithTaints: [OWN_TAINT] } } },
      }),
    ],
  }),
};

export const entry = (name, capacity, { markets = ['on-demand', 'spot'], ...rest } = {}) => ({
  name,
  capacity,
  offerings: markets.map((capacityType) => ({ zone: 'a', capacityType, price: '1' })),
  ...rest,
});
export const SMALL = entry('small', { cpu: 4, memory: '16Gi' });
export const LARGE = entry('large', { cpu: 16, memory: '64Gi', 'ephemeral-storage': '200Gi' });

export const typesOf = (instanceTypes) =>
  catalogTypes(
    parsed({
      apiVersion: 'updraft.dev/v1',
      kind: 'InstanceCatalog',
      metadata: { name: 'lab' },
      spec: { instanceTypes },
    }),
  );

export const templateOf = ({ apiGroup, kind, spec, status, labels }, name, version = 'v1beta2') => ({
  apiVersion: `${apiGroup}/${version}`,
  kind,
  metadata: { name, namespace: 'fleet', labels },
  spec: { template: { spec } },
  status,
});

export function classOf(machine, config, spec = {}, name = 'workers') {
  const ref = ({ apiGroup, kind }) => ({ apiGroup, kind, name });
  return parsed({
    apiVersion: 'updraft.dev/v1',
    kind: 'ClusterAPINodeClass',
    metadata: { name: 'lab' },
    spec: {
      cluster: { name: 'prod', namespace: 'fleet' },
      infrastructureTemplateRef: ref(machine),
      bootstrapTemplateRef: ref(config),
      version: 'v1.34.3+r1',
      catalog: 'lab',
      ...spec,
    },
  });
}

/** A pool's labels and taints, and an overlay with hugepages of two sizes. */
export const DEMANDING = {
  labels: { team: 'ml', 'node-role.kubernetes.io/worker': 'true' },
  taints: [{ key: 'team', value: 'ml', effect: 'NoSchedule' }],
  overlays: [overlay('pages', { capacity: { 'hugepages-1Gi': '2Gi', 'hugepages-2Mi': '64Mi' } })],
};

export function requestOf(nodeClass, resolved, id, { overlays = [], ...options } = {}, uid = 'uid') {
  if (resolved.kind !== 'resolved') throw new Error(`${resolved.field}: ${resolved.message}`);
  const requirements = [{ key: 'updraft.dev/capacity-type', operator: 'Exists' }];
  const { shapes } = poolShapes(
    parsed(pool('prod', { requirements, ...options })),
    resolved,
    compileOverlays(overlays.map(parsed)),
  );
  const shape = shapes.find((each) => each.id === id);
  const instanceType = resolved.instanceTypes.find(({ name }) => name === shape.instanceType);
  return { claim: { name: 'prod-1', uid }, token: `${uid}-0`, pool: 'prod', nodeClass, instanceType, shape };
}

/** A class whose objects are read as `plan` reads them. `own` holds further infrastructure templates' specs by name. */
export function offlineClass({
  machine = INFRASTRUCTURE.aws,
  config = BOOTSTRAP.kubeadm,
  own = {},
  spec = {},
  catalog = [SMALL, LARGE],
  domains = [],
  location,
} = {}) {
  const objects = [
    templateOf(machine, 'workers'),
    templateOf(config, 'workers'),
    ...Object.entries(own).map(([name, each]) =>
      templateOf({ ...machine, status: undefined, spec: each }, name),
    ),
    {
      kind: 'Cluster',
      metadata: { name: 'prod' },
      spec: { infrastructureRef: { apiGroup: machine.apiGroup, kind: 'AzureCluster', name: 'prod' } },
      status: { failureDomains: domains.map((name) => ({ name })) },
    },
    { kind: 'AzureCluster', metadata: { name: 'prod' }, spec: { location } },
  ];
  const provider = new ClusterApiProvider({
    clusterName: 'ours',
    clock: systemClock,
    warn: () => {},
    objects: {
      get: async (type, { name }) =>
        objects.find(({ kind, metadata }) => kind === type.kind && metadata.name === name),
    },
  });
  const nodeClass = classOf(machine, config, catalog ? spec : { ...spec, catalog: undefined });
  const resolve = () => provider.resolve(nodeClass, catalog ? typesOf(catalog) : undefined);
  const request = async (id = 'small/a/on-demand', options) =>
    requestOf(nodeClass, await resolve(), id, options);
  return {
    provider,
    resolve,
    request,
    /** What is on offer, as `type/zone/capacityType`. */
    offerings: async () =>
      (await resolve()).instanceTypes.flatMap(({ name, offerings }) =>
        offerings.map(({ zone, capacityType }) => `${name}/${zone}/${capacityType}`),
      ),
    async preview(id, options) {
      const [bootstrapConfig, infrastructureMachine, capiMachine] = JSON.parse(
        JSON.stringify(await provider.preview(await request(id, options))),
      );
      return { config: bootstrapConfig, infrastructure: infrastructureMachine, machine: capiMachine };
    },
  };
}

export const withSpec = (template, spec, status) => ({
  ...template,
  spec: { ...template.spec, ...spec },
  status,
});
