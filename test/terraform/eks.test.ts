// Applies deploy/terraform/eks once for each of three partitions, and reads back what it made.
import { readFileSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import * as iam from '@aws-sdk/client-iam';
import * as sqs from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { CREDENTIALS } from '../fakes/aws/server.ts';
import { render } from '../support/chart.ts';
import { temporaryDirectory } from '../support/control-plane.ts';
import { startMoto } from '../support/moto.ts';
import { ROOT } from '../support/pages.ts';
import { startEks } from './eks-stand-in.ts';
import { tofuIn } from './tofu.ts';

/** moto's own. */
const ACCOUNT = '123456789012';
const ISSUER = 'oidc.example/id/1';
const OTHER_ROLE = `arn:aws-cn:iam::${ACCOUNT}:role/platform/gpu-nodes`;
const keyNamed = (id) => `arn:aws-cn:kms:cn-northwest-1:${ACCOUNT}:key/${id}`;

const USUAL = { partition: 'aws', region: 'eu-west-1', name: 'prod', variables: {} };
const CHINA = {
  partition: 'aws-cn',
  region: 'cn-northwest-1',
  name: 'long'.repeat(25),
  ipFamily: 'ipv6',
  variables: {
    identity: 'irsa',
    namespace: 'nodes',
    additional_node_role_arns: [OTHER_ROLE],
    ebs_kms_key_arns: [keyNamed('disks')],
    parameter_path: 'platform/boot',
    parameter_kms_key_arns: [keyNamed('tokens')],
  },
};
const GOVERNMENT = {
  partition: 'aws-us-gov',
  region: 'us-gov-west-1',
  name: 'old',
  authenticationMode: 'CONFIG_MAP',
  variables: { create_access_entry: false, attach_cni_policy: false },
};
const CASES = [USUAL, CHINA, GOVERNMENT];

const clusterOf = ({ partition, region, name, ipFamily = 'ipv4', authenticationMode = 'API' }) => ({
  name,
  arn: `arn:${partition}:eks:${region}:${ACCOUNT}:cluster/${name}`,
  createdAt: 0,
  status: 'ACTIVE',
  identity: { oidc: { issuer: `https://${ISSUER}` } },
  kubernetesNetworkConfig: { ipFamily },
  accessConfig: { authenticationMode },
  resourcesVpcConfig: { clusterSecurityGroupId: 'sg-cluster' },
});

let moto, eks, dir, tofu, outputs;

function clientsOf({ region }) {
  const settings = { region, endpoint: moto.endpoint, credentials: CREDENTIALS };
  return {
    iam: new iam.IAMClient(settings),
    sqs: new sqs.SQSClient({ ...settings, useQueueUrlAsEndpoint: false }),
    events: new EventBridgeClient(settings),
  };
}

/** Writes a root module that calls ours once for each case. */
async function configure(cases) {
  const endpoints = { iam: moto.endpoint, sts: moto.endpoint, sqs: moto.endpoint, events: moto.endpoint };
  const each = (make) => Object.fromEntries(cases.map((one) => [one.partition, make(one)]));
  const root = {
    provider: {
      aws: cases.map(({ partition, region }) => ({
        alias: partition,
        region,
        skip_metadata_api_check: true,
        max_retries: 1,
        endpoints: { ...endpoints, eks: eks.endpoint },
      })),
    },
    module: each(({ partition, name, variables }) => ({
      source: relative(dir, join(ROOT, 'deploy/terraform/eks')),
      providers: { aws: `aws.${partition}` },
      cluster_name: name,
      ...variables,
    })),
    output: each(({ partition }) => ({ value: `\${module.${partition}}` })),
  };
  await writeFile(join(dir, 'main.tf.json'), JSON.stringify(root));
  await tofu('get');
}

beforeAll(async () => {
  [moto, eks, dir] = await Promise.all([
    startMoto({ MOTO_IAM_LOAD_MANAGED_POLICIES: 'true' }),
    startEks(CASES.map(clusterOf)),
    temporaryDirectory(),
  ]);
  tofu = await tofuIn(dir, moto.endpoint);
  const issuer = { Url: `https://${ISSUER}`, ThumbprintList: ['a'.repeat(40)] };
  await clientsOf(CHINA).iam.send(new iam.CreateOpenIDConnectProviderCommand(issuer));
  await configure(CASES);
  await tofu('apply', '-auto-approve', '-parallelism=30');
  outputs = JSON.parse((await tofu('output', '-json')).stdout);
});
afterAll(async () => {
  eks?.stop();
  await moto?.stop();
  await rm(dir, { recursive: true, force: true });
});

const outputOf = ({ partition }) => outputs[partition].value;
const valuesOf = (one) => parse(outputOf(one).helm_values);
const statementsOf = (document) => JSON.parse(decodeURIComponent(document)).Statement;

async function roleOf(one, which) {
  const client = clientsOf(one).iam;
  const RoleName = outputOf(one)[`${which}_role_arn`].split('/').at(-1);
  const { Role } = await client.send(new iam.GetRoleCommand({ RoleName }));
  const { AttachedPolicies } = await client.send(new iam.ListAttachedRolePoliciesCommand({ RoleName }));
  return {
    name: RoleName,
    trust: statementsOf(Role.AssumeRolePolicyDocument),
    attached: AttachedPolicies.map(({ PolicyArn }) => PolicyArn).sort((a, b) => a.localeCompare(b)),
  };
}

async function managedPolicy(one, PolicyArn) {
  const command = new iam.GetPolicyVersionCommand({ PolicyArn, VersionId: 'v1' });
  return statementsOf((await clientsOf(one).iam.send(command)).PolicyVersion.Document);
}

async function queueOf(one) {
  const QueueName = valuesOf(one).aws.interruptionQueue;
  return (await clientsOf(one).sqs.send(new sqs.GetQueueUrlCommand({ QueueName }))).QueueUrl;
}

describe.each(CASES)('in $partition', (one) => {
  const { partition, region, name } = one;

  test('the controller has the shipped policy, within the size that IAM takes', async () => {
    const { name: RoleName } = await roleOf(one, 'controller');
    const command = new iam.GetRolePolicyCommand({ RoleName, PolicyName: 'updraft' });
    const granted = statementsOf((await clientsOf(one).iam.send(command)).PolicyDocument);
    const queue = valuesOf(one).aws.interruptionQueue;
    const values = {
      PARTITION: partition,
      REGION: region,
      ACCOUNT,
      CLUSTER_NAME: name,
      NODE_ROLE: outputOf(one).node_role_name,
      QUEUE: queue,
      PARAMETER_PATH: one.variables.parameter_path ?? queue,
    };
    const shipped = readFileSync(join(ROOT, 'deploy/iam/ec2-policy.json'), 'utf8');
    expect(granted).toEqual(JSON.parse(shipped.replace(/\$\{(\w+)\}/g, (_, key) => values[key])).Statement);
    expect(new Set(JSON.stringify(granted).match(/arn:[\w-]+/g))).toEqual(new Set([`arn:${partition}`]));
    // The IAM User Guide, "IAM and AWS STS quotas": 64 characters for a role's name, 10,240 for its inline policies.
    expect(RoleName.length).toBeLessThanOrEqual(64);
    expect(JSON.stringify({ Version: '2012-10-17', Statement: granted }).length).toBeLessThanOrEqual(10_240);
  });

  test('the queue is encrypted, and takes messages only from its own rules, over TLS', async () => {
    const command = new sqs.GetQueueAttributesCommand({
      QueueUrl: await queueOf(one),
      AttributeNames: ['All'],
    });
    const { Policy, QueueArn, SqsManagedSseEnabled } = (await clientsOf(one).sqs.send(command)).Attributes;
    const rule = expect.stringMatching(`^arn:${partition}:events:${region}:${ACCOUNT}:rule/[\\w-]{1,64}$`);
    expect(SqsManagedSseEnabled).toBe('true');
    expect(JSON.parse(Policy).Statement).toMatchObject([
      {
        Effect: 'Allow',
        Principal: { Service: 'events.amazonaws.com' },
        Resource: QueueArn,
        Condition: { ArnEquals: { 'aws:SourceArn': [rule, rule, rule] } },
      },
      { Effect: 'Deny', Condition: { Bool: { 'aws:SecureTransport': 'false' } } },
    ]);
  });

  test("the chart takes the module's values", async () => {
    const { find } = await render(valuesOf(one));
    const [{ args, env }] = find('Deployment').spec.template.spec.containers;
    expect(args).toContain(`--cluster-name=${name}`);
    expect(args).toContain(`--interruption-queue=${(await queueOf(one)).split('/').at(-1)}`);
    expect(env).toContainEqual({ name: 'AWS_REGION', value: region });
    expect(find('ServiceAccount').metadata.annotations).toEqual(
      one === CHINA ? { 'eks.amazonaws.com/role-arn': outputOf(one).controller_role_arn } : {},
    );
  });
});

test('the rules deliver what ends an instance, and nothing else', async () => {
  const change = (state) => ['aws.ec2', 'EC2 Instance State-change Notification', { state }];
  const health = (service, eventTypeCategory) => [
    'aws.health',
    'AWS Health Event',
    { service, eventTypeCategory },
  ];
  const wanted = [
    ['aws.ec2', 'EC2 Spot Instance Interruption Warning', {}],
    ['aws.ec2', 'EC2 Instance Rebalance Recommendation', {}],
    ['aws.ec2', 'EC2 Capacity Reservation Instance Interruption Warning', {}],
    ['aws.ec2', 'Capacity Block Expiration Warning', {}],
    ...['stopping', 'stopped', 'shutting-down', 'terminated'].map(change),
    health('EC2', 'scheduledChange'),
  ];
  const unwanted = [
    ...['pending', 'running'].map(change),
    health('RDS', 'scheduledChange'),
    health('EC2', 'accountNotification'),
    ['aws.ec2', 'EBS Volume Notification', {}],
    ['example', 'EC2 Spot Instance Interruption Warning', {}],
  ];
  const clients = clientsOf(USUAL);
  for (const [Source, DetailType, detail] of [...unwanted, ...wanted]) {
    const Entries = [{ Source, DetailType, Detail: JSON.stringify(detail) }];
    await clients.events.send(new PutEventsCommand({ Entries }));
  }
  const poll = new sqs.ReceiveMessageCommand({ QueueUrl: await queueOf(USUAL), MaxNumberOfMessages: 10 });
  const delivered = (await clients.sqs.send(poll)).Messages.map(({ Body }) => JSON.parse(Body));
  expect(delivered.map((event) => [event.source, event['detail-type'], event.detail])).toEqual(wanted);
});

// The EKS User Guide, "Create IAM role with trust policy required by EKS Pod Identity".
test("with Pod Identity, only this cluster's ServiceAccount gets the controller's role", async () => {
  expect((await roleOf(USUAL, 'controller')).trust).toEqual([
    {
      Effect: 'Allow',
      Principal: { Service: 'pods.eks.amazonaws.com' },
      Action: ['sts:AssumeRole', 'sts:TagSession'],
      Condition: {
        StringEquals: {
          'aws:RequestTag/eks-cluster-arn': clusterOf(USUAL).arn,
          'aws:RequestTag/kubernetes-namespace': 'updraft-system',
          'aws:RequestTag/kubernetes-service-account': 'updraft',
        },
      },
    },
  ]);
  expect(eks.made('pod-identity-associations', 'prod')).toMatchObject([
    { namespace: 'updraft-system', serviceAccount: 'updraft', roleArn: outputOf(USUAL).controller_role_arn },
  ]);
});

// The EKS User Guide, "Assign IAM roles to Kubernetes service accounts".
test('with IRSA, only that ServiceAccount does too', async () => {
  expect((await roleOf(CHINA, 'controller')).trust).toEqual([
    {
      Effect: 'Allow',
      Principal: { Federated: `arn:aws-cn:iam::${ACCOUNT}:oidc-provider/${ISSUER}` },
      Action: 'sts:AssumeRoleWithWebIdentity',
      Condition: {
        StringEquals: {
          [`${ISSUER}:aud`]: 'sts.amazonaws.com',
          [`${ISSUER}:sub`]: 'system:serviceaccount:nodes:updraft',
        },
      },
    },
  ]);
  expect(eks.made('pod-identity-associations', CHINA.name)).toEqual([]);
});

test('the controller gets further roles and keys only where they are named', async () => {
  const extras = async (one) => {
    const statements = await managedPolicy(one, (await roleOf(one, 'controller')).attached[0]);
    return statements.flatMap(({ Action, Resource }) =>
      [Action].flat().map((action) => [action, ...Resource]),
    );
  };
  const spot = (partition) => [
    'iam:CreateServiceLinkedRole',
    `arn:${partition}:iam::${ACCOUNT}:role/aws-service-role/spot.amazonaws.com/*`,
  ];
  const forDisks = ['CreateGrant', 'Decrypt', 'DescribeKey', 'GenerateDataKeyWithoutPlaintext', 'ReEncrypt*'];
  expect(await extras(USUAL)).toEqual([spot('aws')]);
  expect(await extras(CHINA)).toEqual(
    expect.arrayContaining([
      ['iam:PassRole', OTHER_ROLE],
      ...forDisks.map((action) => [`kms:${action}`, keyNamed('disks')]),
      ['kms:Decrypt', keyNamed('tokens')],
      spot('aws-cn'),
    ]),
  );
});

// The EKS User Guide, "Amazon EKS node IAM role", and docs/iam-policy.md in amazon-vpc-cni-k8s.
test.each([
  ['aws', USUAL, 'ec2.amazonaws.com', [/AmazonEKS_CNI_Policy$/]],
  ['aws-cn', CHINA, 'ec2.amazonaws.com.cn', [/-cni-ipv6$/]],
  ['aws-us-gov', GOVERNMENT, 'ec2.amazonaws.com', []],
])("the node role in %s trusts EC2, and has a node's policies", async (_partition, one, Service, cni) => {
  const { trust, attached } = await roleOf(one, 'node');
  const usual = ['AmazonEC2ContainerRegistryPullOnly', 'AmazonEKSWorkerNodePolicy'].map(
    (policy) => `arn:${one.partition}:iam::aws:policy/${policy}`,
  );
  expect(trust).toEqual([{ Effect: 'Allow', Principal: { Service }, Action: 'sts:AssumeRole' }]);
  expect(attached).toEqual(expect.arrayContaining(usual));
  expect(attached.filter((arn) => !usual.includes(arn))).toEqual(
    cni.map((each) => expect.stringMatching(each)),
  );
});

test('the node role joins by an access entry, or by aws-auth where the cluster takes none', () => {
  expect(eks.made('access-entries', 'prod')).toMatchObject([
    { type: 'EC2_LINUX', principalArn: outputOf(USUAL).node_role_arn },
  ]);
  expect(eks.made('access-entries', 'old')).toEqual([]);
  expect(parse(outputOf(GOVERNMENT).aws_auth_role)).toMatchObject([
    { rolearn: outputOf(GOVERNMENT).node_role_arn, groups: ['system:bootstrappers', 'system:nodes'] },
  ]);
});

test("the starter class names the module's node role", () => {
  const starter = readFileSync(join(ROOT, 'examples/ec2/starter.yaml'), 'utf8');
  expect(starter).toContain(`role: ${outputOf(USUAL).node_role_name}`);
});

async function refusalOf(cases, ...command) {
  await configure(cases);
  const { stderr } = await tofu(...command).catch((error) => error);
  return stderr.replace(/\s+/g, ' ');
}

test("a role's name is refused in place of its ARN", async () => {
  const named = { ...USUAL, variables: { additional_node_role_arns: ['nodes'] } };
  expect(await refusalOf([named], 'validate')).toContain("each role's whole ARN");
});

test('what AWS would refuse is refused in the plan, with the way out', async () => {
  const keys = Array.from({ length: 100 }, (_, at) => keyNamed(at));
  const refusal = await refusalOf(
    [{ ...GOVERNMENT, variables: { ebs_kms_key_arns: keys } }],
    'plan',
    '-state=empty',
  );
  expect(refusal).toContain('The cluster takes no access entries');
  expect(refusal).toContain('IAM takes 6144');
});
