import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { withDeployment } from '../../../lib/tools/doctor/doctor.ts';
import { checkEc2 } from '../../../lib/tools/doctor/ec2.ts';
import { OWNER, REGION, tagList } from '../../fakes/aws/account.ts';
import { queueArn } from '../../fakes/aws/checkup.ts';
import { awsEnvironment, FakeAws } from '../../fakes/aws/server.ts';
import { ec2Class, NO_TERMS } from '../../support/ec2.ts';

const shipped = (path) =>
  JSON.parse(readFileSync(new URL(`../../../deploy/${path}`, import.meta.url), 'utf8'));
const pem = (body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`;
const allowing = (Service) => JSON.stringify({ Statement: [{ Effect: 'Allow', Principal: { Service } }] });
const ROLE = `arn:aws:iam::${OWNER}:role/platform/workers`;
const [STANDARD, STANDARD_SPOT, G] = ['L-1216C47A', 'L-34B43A08', 'L-DB2E81BA'];

function poolOf(name, requirements = {}, limits = { cpu: 32 }) {
  const spec = {
    nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' },
    requirements: Object.entries(requirements).map(([key, values]) => ({
      key: `updraft.dev/${key}`,
      operator: 'In',
      values,
    })),
  };
  return { metadata: { name }, spec: { template: { spec }, limits } };
}

let aws, cluster;

/** A sound installation, which each test breaks in one way. */
beforeEach(async () => {
  aws = await FakeAws.start({ throttles: false });
  const variables = awsEnvironment(aws.endpoint);
  for (const name of Object.keys({ ...process.env, ...variables }).filter((each) => each.startsWith('AWS_')))
    vi.stubEnv(name, variables[name]);
  aws.addCluster('prod', pem('b3Vycw=='), { accessConfig: { authenticationMode: 'API_AND_CONFIG_MAP' } });
  aws.addRole('workers', '/platform/');
  aws.roles.at(-1).AssumeRolePolicyDocument = encodeURIComponent(allowing('ec2.amazonaws.com'));
  aws.addProfile('workers', 'workers');
  aws.send('notices');
  Object.assign(aws, {
    accessEntries: [{ principalArn: ROLE, type: 'EC2_LINUX' }],
    queueAttributes: { Policy: allowing(['events.amazonaws.com']) },
    quotas: { [STANDARD]: 64, [STANDARD_SPOT]: 16 },
    volumes: [],
    rules: Object.entries(shipped('terraform/eks/event-patterns.json')).map(([Name, pattern]) => ({
      Name,
      State: 'ENABLED',
      EventPattern: JSON.stringify(pattern),
      target: queueArn('notices'),
    })),
  });
  cluster = {
    version: 'v1.34.1-eks-113cf36',
    serve: { args: ['serve', '--cluster-name=prod', '--interruption-queue', 'notices'] },
    spec: { instanceProfile: undefined, role: 'workers' },
    pools: [poolOf('web')],
    others: [],
    configMaps: { 'kube-root-ca.crt': { 'ca.crt': pem('b3Vycw==') } },
  };
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await aws.stop();
});

const deploymentOf = (name, container, replicas = 2) => ({
  metadata: { namespace: 'system', name },
  spec: { replicas, template: { spec: { containers: [container] } } },
});

async function examine() {
  const lists = {
    EC2NodeClass: cluster.spec ? [ec2Class(cluster.spec)] : [],
    NodePool: cluster.pools,
    NodeClaim: [],
    Deployment: cluster.others,
  };
  const client = {
    version: async () => cluster.version,
    list: async ({ kind }) => lists[kind],
    get: async ({ kind }, { name }) =>
      kind === 'Deployment'
        ? cluster.serve && deploymentOf(name, cluster.serve)
        : { data: cluster.configMaps[name] },
  };
  return checkEc2(await withDeployment({ client, clock: systemClock, variables: process.env }));
}

const problems = async () => (await examine()).filter(({ result }) => result !== 'ok');
const only = (check, result, words) => [{ check, result, message: expect.stringContaining(words) }];

function addNode(
  InstanceId,
  { tags = { 'kubernetes.io/cluster/prod': 'owned' }, userData = '', ...metadata } = {},
) {
  aws.instances.push({
    InstanceId,
    LaunchTime: 0,
    Tags: tagList({ 'updraft.dev/cluster': 'prod', 'updraft.dev/nodeclass': 'ec2', ...tags }),
    MetadataOptions: { HttpTokens: 'required', HttpPutResponseHopLimit: 1, ...metadata },
    userData: Buffer.from(userData),
  });
}

test("a sound installation passes every check, with just the calls of doctor's policy", async () => {
  addNode('i-1', { userData: 'apiServerEndpoint: https://0123.gr7.eks.example' });
  const checks = ['cluster', 'roles', 'subnets', 'queue', 'quota', 'nodes'];
  expect(await examine()).toMatchObject(checks.map((check) => ({ check: `aws-${check}`, result: 'ok' })));

  const NetworkInterfaces = [{ SubnetId: 'subnet-a' }];
  aws.addTemplate('workers', { IamInstanceProfile: { Arn: aws.profiles.at(-1).Arn }, NetworkInterfaces });
  cluster.spec = {
    ...NO_TERMS,
    instanceProfile: undefined,
    launchTemplate: { name: 'workers' },
    bootstrap: 'AL2023',
  };
  expect(await problems()).toEqual([]);
  const called = new Set(aws.calls.map(({ service, action }) => `${service}:${action}`));
  expect(called).toEqual(new Set(shipped('iam/doctor-policy.json').Statement[0].Action));
});

describe('AWS is not called', () => {
  test.each([
    ['with no class', () => (cluster.spec = undefined), []],
    ['with no region', () => vi.stubEnv('AWS_REGION', undefined), only('aws', 'unknown', 'names a region')],
    [
      'with no credentials',
      () => vi.stubEnv('AWS_ACCESS_KEY_ID', undefined),
      only('aws', 'unknown', 'no credentials'),
    ],
    ['with no name', () => (cluster.serve = undefined), only('aws', 'unknown', "the cluster's name")],
  ])('%s', async (_case, change, findings) => {
    change();
    expect(await examine()).toMatchObject(findings);
    expect(aws.calls).toEqual([]);
  });
});

test("the Deployment's region outranks the user's own", async () => {
  vi.stubEnv('AWS_REGION', 'eu-west-1');
  cluster.serve.env = [{ name: 'AWS_REGION', value: REGION }];
  expect((await examine())[0].message).toBe(`The EKS cluster prod in ${REGION} is this cluster.`);
});

test.each(
  shipped('iam/doctor-policy.json').Statement[0].Action.filter((each) => !/Template|Profile/.test(each)),
)('without %s, what needs it is unknown, and nothing fails', async (denied) => {
  addNode('i-1');
  aws.permits = ({ service, action }) => `${service}:${action}` !== denied;
  const found = await problems();
  expect(new Set(found.map(({ result }) => result))).toEqual(new Set(['unknown']));
  expect(found[0]).toMatchObject({
    message: expect.stringContaining(denied),
    fix: expect.stringContaining('doctor-policy.json'),
  });
});

// The EKS User Guide, "Nodes fail to join cluster".
describe("the cluster's name", () => {
  test.each([
    [{ name: 'prod-eu-1' }, 'see no EKS cluster prod'],
    [{ certificateAuthority: { data: btoa(pem('b3RoZXI=')) } }, 'another certificate authority'],
  ])('fails, alone, where EKS has %j', async (change, words) => {
    Object.assign(aws.clusters[0], change);
    expect(await examine()).toMatchObject(only('aws-cluster', 'fail', words));
  });

  test("may come from a class's user data", async () => {
    aws.clusters[0].name = 'prod-eu-1';
    const spec = { cluster: { name: 'prod-eu-1' } };
    cluster.spec.userData = stringify({ apiVersion: 'node.eks.aws/v1alpha1', kind: 'NodeConfig', spec });
    expect(await problems()).toEqual([]);
  });

  test('is not asked of EKS for another kind of cluster', async () => {
    cluster.version = 'v1.34.1';
    expect(await problems()).toEqual([]);
    expect(aws.calls.filter(({ service }) => service === 'eks')).toEqual([]);
  });
});

// The EKS User Guide, "Create access entries" and "Grant IAM users access to Kubernetes with a ConfigMap".
describe('the node role', () => {
  const PLAIN = ROLE.replace('platform/', '');
  function mapTo(rolearn, groups = ['system:bootstrappers', 'system:nodes']) {
    aws.accessEntries = [];
    cluster.configMaps['aws-auth'] = { mapRoles: stringify([{ rolearn, groups }]) };
  }
  const useProfile = (instanceProfile) => (cluster.spec = { instanceProfile });

  test.each([
    ['has no access entry and is not in aws-auth', () => (aws.accessEntries = [])],
    ['is of type STANDARD', () => (aws.accessEntries[0].type = 'STANDARD')],
    ['aws-auth does not make a node', () => mapTo(ROLE)],
    ['aws-auth does not make a node', () => mapTo(PLAIN, ['viewers'])],
    [
      'has no access entry, so',
      () => [mapTo(PLAIN), (aws.clusters[0].accessConfig.authenticationMode = 'API')],
    ],
    ['which is not in aws-auth', () => (aws.clusters[0].accessConfig.authenticationMode = 'CONFIG_MAP')],
    ['EC2 may not assume', () => (aws.roles.at(-1).AssumeRolePolicyDocument = allowing('eks.amazonaws.com'))],
    ['the role typo, which does not exist', () => (cluster.spec.role = 'typo')],
    ['profile typo, which does not exist', () => useProfile('typo')],
    ['holds no role', () => useProfile(aws.addProfile('empty').Arn)],
    ['no role, so they cannot join', () => useProfile(undefined)],
  ])('fails with "%s"', async (words, change) => {
    change();
    expect(await problems()).toMatchObject(only('aws-roles', 'fail', words));
  });

  test('may join by aws-auth, where its ARN has no path', async () => {
    mapTo(PLAIN);
    expect(await problems()).toEqual([]);
  });
});

test.each([
  ['fail', "subnet-b, outside the cluster's VPC", () => (aws.subnet('subnet-b').VpcId = 'vpc-2')],
  ['warn', 'subnet-b in us-east-1b has 3', () => (aws.subnet('subnet-b').AvailableIpAddressCount = 3)],
  ['fail', 'has 0', () => aws.subnets.forEach((subnet) => (subnet.AvailableIpAddressCount = 0))],
  ['fail', 'selects no subnet', () => (cluster.spec.subnetSelectorTerms = [{ tags: { cluster: 'typo' } }])],
])('subnets %s with "%s"', async (result, words, change) => {
  change();
  expect(await problems()).toMatchObject(only('aws-subnets', result, words));
});

describe('the queue', () => {
  const karpenter = (replicas) =>
    deploymentOf(
      'karpenter',
      { image: 'karpenter/controller', env: [{ name: 'INTERRUPTION_QUEUE', value: 'notices' }] },
      replicas,
    );
  function buyWithoutQueue(...types) {
    cluster.serve.args.length = 2;
    cluster.pools = [poolOf('web', { 'capacity-type': types }, { cpu: 8 })];
  }

  test.each([
    ['fail', 'There is no queue notices', () => aws.queues.clear()],
    ['fail', 'No enabled rule', () => (aws.rules = [])],
    ['warn', 'events: EC2 Spot Instance Interruption Warning.', () => (aws.rules[0].State = 'DISABLED')],
    ['warn', 'does not let EventBridge send', () => (aws.queueAttributes = {})],
    // The SQS Developer Guide, "Key management": a service can send only under a customer managed key.
    ['fail', 'aws/sqs', () => (aws.queueAttributes.KmsMasterKeyId = 'alias/aws/sqs')],
    ['fail', 'system/karpenter reads the queue notices too', () => (cluster.others = [karpenter(2)])],
    ['warn', 'so it buys none', () => buyWithoutQueue('spot', 'on-demand')],
    ['fail', 'so it can buy nothing', () => buyWithoutQueue('spot')],
    ['warn', 'ends undrained', () => [buyWithoutQueue('spot'), (cluster.spec.allowSpotWithoutQueue = true)]],
    ['unknown', 'is not known', () => [buyWithoutQueue('spot'), (cluster.serve.envFrom = [{}])]],
  ])('is %s with "%s"', async (result, words, change) => {
    change();
    expect(await problems()).toMatchObject(only('aws-queue', result, words));
  });

  test.each([
    ['given by URL', () => (cluster.serve.args[3] = `${aws.endpoint}/${OWNER}/notices`)],
    ['taken over from a Karpenter that has stopped', () => (cluster.others = [karpenter(0)])],
    ['absent, where no pool allows spot', () => buyWithoutQueue('on-demand')],
  ])('may be %s', async (_case, change) => {
    change();
    expect(await problems()).toEqual([]);
  });
});

// The EC2 Instance Types Guide, "Amazon EC2 instance type quotas".
test.each([
  [
    'warn',
    'may grow to 80 CPUs, but EC2 allows the whole account 64',
    [poolOf('a'), poolOf('b', {}, { cpu: 48 })],
  ],
  ['ok', 'the whole account 80', [poolOf('a', { 'capacity-type': ['spot', 'on-demand'] }, { cpu: 80 })]],
  ['ok', 'no limit on CPUs', [poolOf('a', {}, {})]],
  ['fail', G, [poolOf('a', { 'instance-category': ['g'] })]],
  ['fail', G, [poolOf('a', { 'instance-family': ['g99'] })]],
  ['warn', G, [poolOf('a', { 'instance-category': ['g'], 'capacity-type': ['reserved', 'on-demand'] })]],
])('the quota is %s with "%s"', async (result, words, pools) => {
  cluster.pools = pools;
  const findings = (await examine()).filter(({ check }) => check === 'aws-quota');
  expect(findings).toMatchObject(only('aws-quota', result, words));
});

test("the quota follows a type that the pool's template sets as a label", async () => {
  cluster.pools[0].spec.template.metadata = { labels: { 'node.kubernetes.io/instance-type': 'g5.xlarge' } };
  expect(await problems()).toMatchObject(only('aws-quota', 'fail', G));
});

describe('running nodes', () => {
  const lacking = async () =>
    Object.fromEntries(
      (await problems()).map(({ message, nodes }) => [message.split(/[ ,]/, 2).join(' '), nodes]),
    );

  beforeEach(() => {
    addNode('i-sound');
    addNode('i-hops', { HttpPutResponseHopLimit: 2 });
    addNode('i-token', { HttpTokens: 'optional' });
    addNode('i-untagged', { tags: {} });
    addNode('i-al2023', { userData: 'token: s3cret\n    apiServerEndpoint: https://10.0.1.7:443\n' });
    addNode('i-bottlerocket', { userData: gzipSync('api-server = "https://[fd00::7]:443"') });
    addNode('i-plain');
    addNode('i-elsewhere', { tags: { 'updraft.dev/cluster': 'other' }, HttpTokens: 'optional' });
    const volume = (InstanceId, Encrypted, tags = { 'updraft.dev/cluster': 'prod' }) => ({
      Encrypted,
      Tags: tagList(tags),
      Attachments: [{ InstanceId, Device: '/dev/xvda' }],
    });
    aws.volumes = [
      volume('i-plain', false),
      volume('i-sound', true),
      volume('i-sound', false, { pvc: 'data' }),
    ];
  });

  test('are named by what they lack, with the way to roll them and none of their boot data', async () => {
    expect(await lacking()).toEqual({
      'Boot data': ['i-al2023', 'i-bottlerocket'],
      'A volume': ['i-plain'],
      'Instance metadata': ['i-hops', 'i-token'],
      'The tag': ['i-untagged'],
    });
    const found = await problems();
    for (const { result, fix } of found) {
      expect(result).toBe('warn');
      expect(JSON.parse(/kubectl patch ec2nodeclass.updraft.dev ec2 .*'(.*)'/.exec(fix)[1])).toHaveProperty(
        'spec.tags.rolled',
      );
    }
    expect(JSON.stringify(found)).not.toMatch(/s3cret|10\.0\.1\.7/);
  });

  test.each([
    [{ metadataOptions: { httpPutResponseHopLimit: 2 } }, ['i-token'], ['i-plain']],
    [{ metadataOptions: { httpTokens: 'optional' } }, ['i-hops'], ['i-plain']],
    [{ metadataOptions: {}, blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs: { encrypted: false } }] }],
    [{ launchTemplate: { name: 'own' } }],
  ])('do not lack what the class leaves out with %j', async (spec, exposed?, plain?) => {
    Object.assign(cluster.spec, spec);
    const found = await lacking();
    expect([found['Instance metadata'], found['A volume']]).toEqual([exposed, plain]);
  });
});
