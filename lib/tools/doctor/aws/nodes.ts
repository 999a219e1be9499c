// The running nodes that lack what a new launch of their class would get. An upgrade replaces none by itself.
import { isIP } from 'node:net';
import { gunzipSync } from 'node:zlib';
import {
  DescribeInstanceAttributeCommand,
  paginateDescribeVolumes,
  type Instance,
} from '@aws-sdk/client-ec2';
import pLimit from 'p-limit';
import { bootstrapOf, type Ec2NodeClass, type Ec2Spec } from '../../../api/ec2-node-class.ts';
import { NodeClaims } from '../../../api/node-claim.ts';
import { checkAgainst } from '../../../fleet/checked.ts';
import { counted, someOf } from '../../../model/messages.ts';
import { allPages, unlessMissing } from '../../../providers/ec2/calls.ts';
import { clusterInstances, tagsOf } from '../../../providers/ec2/instances.ts';
import { isClusterTag } from '../../../providers/ec2/tags.ts';
import { sendsNoMetadataOptions } from '../../../providers/ec2/template.ts';
import { isGzip } from '../../../providers/ec2/user-data.ts';
import { Tag } from '../../../providers/provider.ts';
import { orElse, warn, type Diagnosis } from '../finding.ts';
import { orUnknown, type ExaminedAccount } from './examined-account.ts';

const READS_AT_ONCE = 10;
/** As nodeadm and Bottlerocket name the API server. */
const API_SERVER =
  /\b(?:apiServerEndpoint|api-server)["']?\s*[:=]\s*["']?https:\/\/(?:\[([\da-f:]+)\]|([\w.-]+))/gi;

interface RunningNode {
  readonly name: string;
  readonly instance: Instance;
  readonly nodeClass: Ec2NodeClass;
}

/** A launch template, or an empty `metadataOptions`, leaves the options to the user. */
function exposesMetadata({ instance, nodeClass: { spec } }: RunningNode): boolean {
  const { metadataOptions: asked } = spec;
  const { HttpEndpoint, HttpTokens, HttpPutResponseHopLimit = 1 } = instance.MetadataOptions ?? {};
  if (spec.launchTemplate || sendsNoMetadataOptions(spec) || HttpEndpoint === 'disabled') return false;
  return (
    (HttpTokens !== 'required' && asked?.httpTokens !== 'optional') ||
    HttpPutResponseHopLimit > (asked?.httpPutResponseHopLimit ?? 1)
  );
}

function lacksClusterTag({ instance }: RunningNode): boolean {
  return !Object.keys(tagsOf(instance)).some(isClusterTag);
}

function wouldEncrypt({ launchTemplate, blockDeviceMappings }: Ec2Spec, device: string | undefined): boolean {
  return (
    !launchTemplate &&
    blockDeviceMappings.find(({ deviceName }) => deviceName === device)?.ebs?.encrypted !== false
  );
}

/** Only the volumes of a launch have Updraft's tag, so those of pods are left out. */
async function unencrypted(
  { aws, clusterName }: ExaminedAccount,
  nodes: RunningNode[],
): Promise<RunningNode[]> {
  const Filters = [
    { Name: `tag:${Tag.cluster}`, Values: [clusterName] },
    { Name: 'encrypted', Values: ['false'] },
  ];
  const attachments = await allPages(
    paginateDescribeVolumes({ client: aws.ec2, pageSize: 500 }, { Filters }),
    (page) => page.Volumes?.flatMap(({ Attachments = [] }) => Attachments),
  );
  return nodes.filter(({ instance, nodeClass }) =>
    attachments.some(
      ({ InstanceId, Device }) => InstanceId === instance.InstanceId && wouldEncrypt(nodeClass.spec, Device),
    ),
  );
}

/** Boot data may hold a token, so nothing of it leaves this function. */
async function joinsByAddress({ aws }: ExaminedAccount, { InstanceId }: Instance): Promise<boolean> {
  const answer = await unlessMissing(
    aws.ec2.send(new DescribeInstanceAttributeCommand({ InstanceId, Attribute: 'userData' })),
  );
  const bytes = Buffer.from(answer?.UserData?.Value ?? '', 'base64');
  const text = (isGzip(bytes) ? gunzipSync(bytes) : bytes).toString();
  return [...text.matchAll(API_SERVER)].some(([, ipv6, host = '']) => isIP(ipv6 ?? host) !== 0);
}

/** Outside EKS, an address may well be a load balancer's, which stays. */
async function pinned(account: ExaminedAccount, nodes: RunningNode[]): Promise<RunningNode[]> {
  const suspects = nodes.filter(
    ({ nodeClass }) => account.isEks && ['AL2023', 'Bottlerocket'].includes(bootstrapOf(nodeClass.spec)),
  );
  const limit = pLimit(READS_AT_ONCE);
  try {
    const answers = await Promise.all(
      suspects.map(({ instance }) => limit(() => joinsByAddress(account, instance))),
    );
    return suspects.filter((_, at) => answers[at]);
  } finally {
    limit.clearQueue();
  }
}

async function runningNodes({ aws, client, classes, clusterName }: ExaminedAccount): Promise<RunningNode[]> {
  const claims = (await client.list(NodeClaims)).flatMap(
    (each) => checkAgainst(NodeClaims)(each).valid ?? [],
  );
  const nodeNames = new Map(claims.map(({ metadata, status }) => [metadata.name, status?.nodeName]));
  const instances = await clusterInstances(aws.ec2, clusterName, { 'instance-state-name': ['running'] });
  return instances.flatMap((instance) => {
    const tags = tagsOf(instance);
    const nodeClass = classes.find(({ metadata }) => metadata.name === tags[Tag.nodeClass]);
    const name = nodeNames.get(tags[Tag.nodeClaim] ?? '') ?? instance.InstanceId ?? '';
    return nodeClass ? [{ name, instance, nodeClass }] : [];
  });
}

export async function checkNodes(account: ExaminedAccount): Promise<Diagnosis[]> {
  const running = await runningNodes(account);
  const now = new Date(account.clock.now()).toISOString().slice(0, 16);
  const report = (lack: string, found: RunningNode[], first = ''): Diagnosis[] =>
    account.classes.flatMap((each) => {
      const nodes = found.filter(({ nodeClass }) => nodeClass === each).map(({ name }) => name);
      if (nodes.length === 0) return [];
      const { name } = each.metadata;
      const patch = `kubectl patch ec2nodeclass.updraft.dev ${name} --type merge -p '{"spec":{"tags":{"rolled":"${now}"}}}'`;
      const message = `${lack}, on ${counted(nodes.length, 'node')} of EC2NodeClass/${name}: ${someOf(nodes)}.`;
      return [
        {
          ...warn(
            message,
            `${first}A new tag replaces the class's nodes within their pools' budgets: ${patch}`,
          ),
          nodes,
        },
      ];
    });
  const read = await Promise.all([
    orUnknown(
      'boot data',
      pinned(account, running).then((found) =>
        report("Boot data holds one API server's IP address, which EKS drops at its next update", found),
      ),
    ),
    orUnknown(
      'volumes',
      unencrypted(account, running).then((found) => report('A volume is not encrypted', found)),
    ),
  ]);
  const problems = [
    ...read.flat(),
    ...report(
      "Instance metadata, with the node's credentials, needs no token or allows more than one hop",
      running.filter(exposesMetadata),
      "First give a role of their own to pods that use the node's. ",
    ),
    ...report('The tag kubernetes.io/cluster/NAME is missing', running.filter(lacksClusterTag)),
  ];
  return orElse(
    problems,
    `Of ${counted(running.length, 'running node')}, none lacks a default of new launches.`,
  );
}
