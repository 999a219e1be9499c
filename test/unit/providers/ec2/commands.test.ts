import { readFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { base64 } from '../../../fakes/aws/account.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { nodeClass, pod, pool } from '../../../support/builders.ts';
import { updraftAt } from '../../../support/ec2.ts';

const EXAMPLES = new URL('../../../../examples/ec2/', import.meta.url);

let aws;

beforeEach(async () => {
  aws = await FakeAws.start({ pageSize: 20 });
});
afterEach(() => aws.stop());

const updraft = (args, input?, variables?) => updraftAt(aws.endpoint, args.split(' '), input, variables);

test('the live catalog has the prices of today, none where it is unknown, and plan reads it', async () => {
  aws.type('p4d.24xlarge').price = 20;
  aws.type('dl1.24xlarge').price = undefined;
  const { stdout } = await updraft('catalog --name lab --family p4d,dl1 --zone us-east-1b');
  const catalog = parse(stdout);
  const [dl1, p4d] = catalog.spec.instanceTypes;
  expect(dl1.offerings[0]).toEqual({ zone: 'us-east-1b', capacityType: 'on-demand' });
  expect(p4d).toMatchObject({
    capacity: { cpu: '96', memory: '1152Gi', pods: '737', 'nvidia.com/gpu': '8' },
    offerings: [{ price: 20 }, { capacityType: 'spot', price: 7.685175 }],
  });

  const planned = await updraft('plan -f - -o json', [
    catalog,
    nodeClass(),
    pool(),
    pod('job', { 'vpc.amazonaws.com/efa': 4 }),
  ]);
  expect(JSON.parse(planned.stdout).nodes).toMatchObject([{ instanceType: 'p4d.24xlarge', hourlyPrice: 20 }]);
});

test('the built-in catalog needs no AWS', async () => {
  const { stdout } = await updraft('catalog --builtin --type m5.large', '', { AWS_REGION: '' });
  expect(parse(stdout).spec.instanceTypes).toMatchObject([{ name: 'm5.large' }]);
  expect(aws.calls).toEqual([]);
});

test.each([
  ['catalog', 'set AWS_REGION, or use --builtin'],
  ['catalog --builtin --family m5,m55', '--family m55 matches nothing on offer. Did you mean m5?'],
  ['catalog --builtin --arch x86_64', 'Use one of amd64, arm64.'],
  ['catalog --builtin --family m5 --arch arm64', 'no type passes all of the filters'],
])('%s writes nothing, and says why', async (args, reason) => {
  const outcome = await updraft(args, '', { AWS_REGION: '' });
  expect(outcome).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(reason) });
});

test('a list of types that breaks off gives no catalog', async () => {
  aws.fail('DescribeInstanceTypeOfferings', 'UnauthorizedOperation', { when: ({ NextToken }) => NextToken });
  expect(await updraft('catalog')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('Unauthorized'),
  });
});

test('the EC2 examples get the nodes that they describe', async () => {
  const comments = readFileSync(new URL('terraform-template.yaml', EXAMPLES), 'utf8');
  const script = /<<-SCRIPT\n(.*?)# +SCRIPT/s.exec(comments)[1].replace(/^# +/gm, '');
  aws.addTemplate('workers', {
    ImageId: 'ami-al2023x86',
    NetworkInterfaces: [{ Groups: ['sg-nodes'] }],
    UserData: base64(script),
  });
  aws.addPlacementGroup('training', 'cluster');
  aws.addGroup('cluster', { 'aws:eks:cluster-name': 'prod' });

  const { code, stdout, stderr } = await updraft(
    `plan -f ${EXAMPLES.pathname} -o json --show-launch --kubernetes-version 1.34`,
  );
  expect(code, stdout + stderr).toBe(0);
  const { nodes, warnings } = JSON.parse(stdout);
  const launches = (name) => nodes.filter((node) => node.pool === name).map(({ launch }) => launch);
  const trainer = {
    InstanceType: 'p5.48xlarge',
    Placement: { GroupName: 'training' },
    NetworkInterfaces: { length: 32 },
  };
  expect(warnings).toEqual([]);
  expect(launches('training')).toMatchObject([trainer, trainer]);
  expect(launches('multus')).toMatchObject([
    { CpuOptions: { ThreadsPerCore: 1 }, NetworkInterfaces: { length: 2 } },
  ]);
  expect(launches('workers')[0]).toMatchObject({ LaunchTemplate: { Version: '1' } });
});
