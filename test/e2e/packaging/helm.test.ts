import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { customResourceDefinitions } from '../../../lib/api/crds.ts';
import { Metrics } from '../../../lib/runtime/metrics.ts';
import { schedulerArgs, schedulerConfig } from '../../../lib/sandbox/component-config.ts';
import { mutatingConfiguration, validatingConfiguration } from '../../../lib/sandbox/webhooks.ts';
import { withDeployment } from '../../../lib/tools/doctor/doctor.ts';
import { devicePluginCommand } from '../../../server/commands/device-plugin.ts';
import { serveCommand } from '../../../server/commands/serve.ts';
import { expiryGauge } from '../../../server/credentials.ts';
import { answerMetrics, requestMetrics } from '../../../server/routes/route-metrics.ts';
import { CHART, helm, render } from '../../support/chart.ts';

const EVERYTHING = {
  'scheduler.enabled': true,
  'clusterApi.enabled': true,
  'devicePlugin.enabled': true,
  monitoring: { serviceMonitor: true, alerts: true, dashboard: true },
};
const CA = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
const rulesOf = (objects) => objects.flatMap(({ rules = [] }) => rules);

function unknownFlags({ find }) {
  const [, ...flags] = find('Deployment').spec.template.spec.containers[0].args;
  return serveCommand().parseOptions(flags).unknown;
}

let full;
beforeAll(async () => void (full = await render(EVERYTHING)), 300_000);

test('with no values, template and lint say what to set', async () => {
  await expect(helm(['template', CHART])).rejects.toThrow('--set clusterName=');
  const { stdout, stderr } = await helm(['lint', CHART]);
  expect(stdout + stderr).toContain('--set clusterName=');
});

test.each([
  [{ replica: 3 }, 'replica'],
  [{ clusterName: 'two words' }, 'clusterName'],
  [{ clusterName: 'a'.repeat(101) }, 'clusterName'],
  [{ 'image.repository': '' }, '--set image.repository='],
  [{ clusterEndpoint: 'cluster.example' }, 'clusterEndpoint'],
  [{ 'aws.region': 'us-east-1a' }, 'region'],
  [{ 'aws.roleArn': 'updraft' }, 'roleArn'],
  [{ 'azure.clientId': 'updraft' }, 'clientId'],
  [{ 'aws.interruptionQueue': 'arn:aws:sqs:us-east-1:111122223333:a' }, 'interruptionQueue'],
  [{ 'aws.region': 'us-east-1', env: [{ name: 'AWS_REGION', value: 'a' }] }, 'remove AWS_REGION from env'],
  [{ 'scheduler.enabled': true, tls: { secretName: 'a', caBundle: CA } }, 'set tls.clientCaSecretName'],
  [{ tls: { secretName: 'a' } }, 'nothing gives the webhooks its CA'],
  [{ tls: { certManagerCertificate: 'b' } }, 'Without tls.secretName'],
  [{ tls: { secretName: 'a', certManagerCertificate: 'b', caBundle: CA } }, 'not both'],
  [{ tls: { secretName: 'a', caBundle: 'bm90IFBFTQ==' } }, 'caBundle'],
  [{ devicePlugin: { enabled: true, paths: [] } }, 'With no devicePlugin.paths'],
  [{ 'devicePlugin.paths': ['/etc/hostname'] }, 'devicePlugin'],
  [{ 'devicePlugin.paths': ['/dev/../etc/hostname'] }, 'devicePlugin'],
  [{ 'ports.https': 8080 }, 'give each its own port'],
])('values %j are refused', async (values, words) => {
  await expect(render(values)).rejects.toMatchObject({ stderr: expect.stringContaining(words) });
});

test("the values for EKS reach serve and its ServiceAccount, and a cluster's name may be as long as EKS allows", async () => {
  const clusterName = `${'a'.repeat(99)}_`;
  const roleArn = 'arn:aws-cn:iam::111122223333:role/platform/updraft';
  const chart = await render({
    clusterName,
    clusterEndpoint: 'https://cluster.example',
    aws: { region: 'cn-northwest-1', roleArn, interruptionQueue: 'notices' },
    'serviceAccount.annotations': { team: 'a' },
  });
  const [{ args, env }] = chart.find('Deployment').spec.template.spec.containers;
  const serve = serveCommand().exitOverride();
  serve.parseOptions(args.slice(1));
  expect(serve.opts()).toMatchObject({
    clusterName,
    clusterEndpoint: 'https://cluster.example',
    interruptionQueue: 'notices',
  });
  expect(env).toContainEqual({ name: 'AWS_REGION', value: 'cn-northwest-1' });
  expect(chart.find('ServiceAccount').metadata.annotations).toEqual({
    'eks.amazonaws.com/role-arn': roleArn,
    team: 'a',
  });
});

test("Azure's token is the one Secret of kube-system that serve may read, and not in shadow mode", async () => {
  const value = 'bootstrap-token-abcdef';
  const [chart, shadow] = await Promise.all(
    [false, true].map((on) => render({ 'azure.bootstrapTokenSecret': value, shadow: on })),
  );
  expect(chart.find('Role', 'updraft-bootstrap-token')).toMatchObject({
    metadata: { namespace: 'kube-system' },
    rules: [{ resources: ['secrets'], resourceNames: [value], verbs: ['get'] }],
  });
  expect(chart.find('RoleBinding', 'updraft-bootstrap-token').subjects).toMatchObject([
    { name: 'updraft', namespace: 'updraft-system' },
  ]);
  expect(chart.find('Deployment').spec.template.spec.containers[0].env).toContainEqual({
    name: 'AKS_BOOTSTRAP_TOKEN_SECRET',
    value,
  });
  expect(shadow.text).not.toContain(value);
});

// Both names are those of Azure/azure-workload-identity, "Service Account Labels and Annotations".
test("Azure's client id gives workload identity to serve alone, and a new one brings new pods", async () => {
  const ids = ['00000000-0000-4000-8000-00000000000a', '00000000-0000-4000-8000-00000000000b'];
  const [chart, next] = await Promise.all(ids.map((id) => render({ 'azure.clientId': id })));
  const podOf = ({ find }) => find('Deployment').spec.template.metadata;
  expect(podOf(chart).labels['azure.workload.identity/use']).toBe('true');
  expect(chart.find('ServiceAccount').metadata.annotations).toEqual({
    'azure.workload.identity/client-id': ids[0],
  });
  expect(chart.text.match(/azure\.workload\.identity/g)).toHaveLength(2);
  expect(podOf(next).annotations).not.toEqual(podOf(chart).annotations);
});

test.each([
  [false, ['updraft.dev/managed', 'karpenter.sh/nodepool']],
  [true, ['updraft.dev/managed']],
])('with allowKarpenterNodes %s, its pods keep off nodes that have %j', async (allowKarpenterNodes, keys) => {
  const { find } = await render({ ...EVERYTHING, allowKarpenterNodes });
  const term = { matchExpressions: keys.map((key) => ({ key, operator: 'DoesNotExist' })) };
  for (const name of ['updraft', 'updraft-scheduler']) {
    expect(find('Deployment', name).spec.template.spec.affinity.nodeAffinity).toEqual({
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] },
    });
  }
  // The failsafe must still run when the nodes that it has to open are the only ones left.
  expect(
    find('CronJob', 'updraft-failsafe').spec.jobTemplate.spec.template.spec.affinity.nodeAffinity,
  ).toEqual({
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: term }],
  });
  expect(find('DaemonSet', 'updraft-device-plugin').spec.template.spec).not.toHaveProperty('affinity');
});

test('rendering twice gives the same text, with no certificate in it', async () => {
  expect((await render(EVERYTHING)).text).toBe(full.text);
  expect(full.text).not.toMatch(/caBundle|^kind: Secret/m);
});

test.each([[[]], [['example.com/seat']]])(
  'with no webhook to mark pods, the extender is asked about all of them (ignoring %j)',
  async (ignoredResources) => {
    const { find } = await render({
      scheduler: { enabled: true, ignoredResources },
      'webhooks.enabled': false,
    });
    const [first, ...others] = parse(find('ConfigMap', 'updraft-scheduler').data['config.yaml']).extenders;
    expect([first.filterVerb, first.managedResources]).toEqual(['filter', undefined]);
    expect(others.flatMap(({ managedResources }) => managedResources)).toEqual(
      ignoredResources.map((name) => ({ name, ignoredByScheduler: true })),
    );
  },
);

test('the chart installs what the sandbox does', () => {
  for (const definition of customResourceDefinitions())
    expect(full.find(definition.kind, definition.metadata.name).spec).toEqual(definition.spec);
  expect(full.find('PriorityClass', 'updraft-balloon')).toMatchObject(BALLOON_PRIORITY_CLASS);
  const settings = ({ webhooks }) => webhooks.map((webhook) => ({ ...webhook, clientConfig: null }));
  expect(settings(full.find('MutatingWebhookConfiguration'))).toEqual(settings(mutatingConfiguration(1)));
  expect(settings(full.find('ValidatingWebhookConfiguration'))).toEqual(settings(validatingConfiguration(1)));

  const { extenders } = parse(full.find('ConfigMap', 'updraft-scheduler').data['config.yaml']);
  expect(parse(read('deploy/scheduler/config.yaml')).extenders).toEqual(extenders);
  const [{ urlPrefix, tlsConfig }] = extenders;
  const [local] = schedulerConfig('', { port: 1, caPem: '' }).extenders;
  expect(extenders).toEqual([{ ...local, urlPrefix, tlsConfig }]);
});

test('no role has a wildcard or joins another, and only its own namespace shows Secrets', () => {
  expect(JSON.stringify(rulesOf(full.objects))).not.toContain('*');
  expect(full.text).not.toContain('aggregate-to');
  const secretive = full.objects.filter(({ rules }) =>
    rules?.some(({ resources }) => resources.includes('secrets')),
  );
  expect(secretive).toMatchObject([{ kind: 'Role', metadata: { namespace: 'updraft-system' } }]);
});

test('shadow mode can only read, and has no webhook, scheduler or device plugin', async () => {
  const shadow = await render({ ...EVERYTHING, shadow: true });
  expect(new Set(rulesOf(shadow.objects).flatMap(({ verbs }) => verbs))).toEqual(
    new Set(['get', 'list', 'watch']),
  );
  expect(shadow.text).not.toMatch(/WebhookConfiguration|updraft-scheduler|updraft-device-plugin|failsafe/);
  expect(shadow.find('Deployment').spec.template.spec.containers[0].args).toContain('--shadow');
  expect(unknownFlags(shadow)).toEqual([]);
});

test('with cert-manager, serve reads files, and may write neither Secrets nor webhooks', async () => {
  const chart = await render({
    tls: { secretName: 'a', certManagerCertificate: 'b', clientCaSecretName: 'c' },
  });
  expect(chart.text).toMatch(/--tls-cert-file=[^]*--tls-key-file=[^]*--client-ca-file=/);
  expect(unknownFlags(chart)).toEqual([]);
  expect(chart.find('MutatingWebhookConfiguration').metadata.annotations).toEqual({
    'admissions.enforcer/disabled': 'true',
    'cert-manager.io/inject-ca-from': 'updraft-system/b',
  });
  const touching = rulesOf(chart.objects).filter(({ resources }) => /secrets|webhook/.test(resources.join()));
  expect(touching).toEqual([{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }]);
});

test('with a certificate of your own, both webhooks trust the CA that you give', async () => {
  const { objects } = await render({ tls: { secretName: 'a', caBundle: CA } });
  const bundles = objects.flatMap(({ webhooks = [] }) => webhooks.map((each) => each.clientConfig.caBundle));
  expect(bundles).toEqual([btoa(CA), btoa(CA)]);
});

test('every metric in the alerts and the dashboard exists, and every alert is documented', () => {
  const metrics = new Metrics();
  for (const register of [requestMetrics, answerMetrics, expiryGauge]) register(metrics.registry);
  const served = metrics.registry
    .getMetricsAsArray()
    .flatMap(({ name, type }) => (type === 'histogram' ? [`${name}_bucket`, `${name}_count`] : [name]));
  const { rules } = full.find('PrometheusRule').spec.groups[0];
  const { panels } = JSON.parse(full.find('ConfigMap', 'updraft-dashboard').data['updraft.json']);
  for (const { expr } of [...rules, ...panels.flatMap(({ targets }) => targets)])
    for (const name of expr.match(/updraft_\w+/g)) expect(served).toContain(name);
  for (const { alert } of rules) expect(read('docs/operations.md')).toContain(alert);
});

test.each([
  ['v1.30.14-eks-3abbec1', undefined, 'registry.k8s.io/kube-scheduler:v1.30.14', '/healthz'],
  ['v1.31.2-gke.1518000', undefined, 'registry.k8s.io/kube-scheduler:v1.31.2', '/readyz'],
  ['v1.33.1+k3s1', 'mirror.test:5000/kube-scheduler', 'mirror.test:5000/kube-scheduler:v1.33.1', '/readyz'],
  ['1.32', undefined, 'registry.k8s.io/kube-scheduler:v1.32.0', '/readyz'],
  ['v1.31.2', 'kube-scheduler:v1.30.9', 'kube-scheduler:v1.30.9', '/healthz'],
  ['v1.34.3', 'kube-scheduler@sha256:12ab', 'kube-scheduler@sha256:12ab', '/readyz'],
])('on %s, scheduler.image %s runs %s and asks %s', async (version, given, image, path) => {
  const { find } = await render({ scheduler: { enabled: true, image: given } }, [
    `--kube-version=${version}`,
  ]);
  expect(find('Deployment', 'updraft-scheduler').spec.template.spec.containers).toMatchObject([
    { image, readinessProbe: { httpGet: { path } } },
  ]);
});

test.each(['1.32.9', '1.33.0', '1.34.3', '1.35.0'])(
  "on %s, its scheduler has the sandbox's feature gates",
  async (version) => {
    const { find } = await render({ scheduler: { enabled: true } }, [`--kube-version=v${version}-eks-1`]);
    const gates = (args) => args.filter((each) => each.startsWith('--feature-gates'));
    const [{ command }] = find('Deployment', 'updraft-scheduler').spec.template.spec.containers;
    expect(gates(command)).toEqual(gates(schedulerArgs('', version)));
  },
);

test.each([
  [{}, false],
  [{ enabled: true }, true],
  [{ selfManaged: true }, true],
])('with scheduler %j, whether pods are marked for the extender is %s', async (scheduler, isMarked) => {
  expect((await render({ scheduler })).text.includes('--mark-for-extender')).toBe(isMarked);
});

test("on the host's network, it takes the given ports, and an upgrade needs no spare node", async () => {
  const { find } = await render({ ...EVERYTHING, hostNetwork: true, ports: { https: 9443, metrics: 9080 } });
  const { strategy, template } = find('Deployment').spec;
  expect(strategy.rollingUpdate).toEqual({ maxUnavailable: 1, maxSurge: 0 });
  expect(template.spec).toMatchObject({
    hostNetwork: true,
    containers: [
      {
        args: expect.arrayContaining(['--port=9443', '--health-port=9080']),
        ports: [{ containerPort: 9443 }, { containerPort: 9080 }],
      },
    ],
  });
  const others = [find('Deployment', 'updraft-scheduler'), find('DaemonSet', 'updraft-device-plugin')];
  for (const { spec } of [...others, full.find('Deployment')])
    expect(spec.template.spec).not.toHaveProperty('hostNetwork');
});

test('with no system priority class, there is no quota', async () => {
  const { text } = await render({ priorityClassName: '' });
  expect(text).not.toContain('kind: ResourceQuota');
});

test("the device plugin's file is complete, and gives it the listed paths and no privilege", async () => {
  const devicePlugin = { enabled: true, paths: ['/dev/fuse'], kubeletDir: '/data/kubelet/' };
  const { objects, find } = await render({ devicePlugin }, ['--show-only=templates/device-plugin.yaml']);
  expect(new Set(objects.map(({ kind }) => kind))).toEqual(
    new Set(['ServiceAccount', 'ClusterRole', 'ClusterRoleBinding', 'DaemonSet']),
  );
  expect(rulesOf(objects)).toEqual([
    { apiGroups: ['updraft.dev'], resources: ['nodeoverlays'], verbs: ['get', 'list', 'watch'] },
    { apiGroups: [''], resources: ['nodes'], verbs: ['get', 'list', 'watch'] },
  ]);
  const { containers, volumes } = find('DaemonSet', 'updraft-device-plugin').spec.template.spec;
  expect(containers[0].args).toEqual([
    'device-plugin',
    '--node-name=$(NODE_NAME)',
    '--plugin-dir=/data/kubelet/device-plugins',
    '--host-root=/host',
    '--allow-path=/dev/fuse',
  ]);
  const flags = containers[0].args.slice(1).map((flag) => flag.replace('$(NODE_NAME)', 'node-1'));
  expect(devicePluginCommand().parseOptions(flags).unknown).toEqual([]);
  expect(containers[0].securityContext).toEqual({
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ['ALL'] },
  });
  expect(volumes.map(({ hostPath }) => hostPath.path)).toEqual(['/data/kubelet/device-plugins', '/dev']);
});

test("with cert-manager, doctor checks the certificate that is in the chart's Deployment", async () => {
  const { find } = await render({ tls: { secretName: 'issued', certManagerCertificate: 'updraft' } });
  const client = { get: async () => find('Deployment') };
  expect(await withDeployment({ client })).toMatchObject({ shadow: false, tlsSecret: 'issued' });
});
