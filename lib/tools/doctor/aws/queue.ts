// Whether warnings of interruptions reach Updraft, and nobody else takes them first.
import {
  DescribeRuleCommand,
  ListRuleNamesByTargetCommand,
  TestEventPatternCommand,
} from '@aws-sdk/client-eventbridge';
import { GetQueueAttributesCommand, GetQueueUrlCommand } from '@aws-sdk/client-sqs';
import { Deployments } from '../../../kube/builtin-types.ts';
import { someOf } from '../../../model/messages.ts';
import { errorCode } from '../../../providers/ec2/calls.ts';
import { failing, ok, orElse, unknown, warn, type Diagnosis } from '../finding.ts';
import { flagOf, variableOf } from '../serve-settings.ts';
import { allowsCapacityType, orUnknown, type ExaminedAccount } from './examined-account.ts';
import { admitsService } from './policies.ts';

const MAKE_ONE = "Make a queue with deploy/terraform/eks, and set the chart's aws.interruptionQueue.";

/** One event of each kind that every cluster should hear of. */
const SAMPLES = [
  {
    source: 'aws.ec2',
    'detail-type': 'EC2 Spot Instance Interruption Warning',
    detail: { 'instance-action': 'terminate' },
  },
  {
    source: 'aws.ec2',
    'detail-type': 'EC2 Instance State-change Notification',
    detail: { state: 'shutting-down' },
  },
  {
    source: 'aws.health',
    'detail-type': 'AWS Health Event',
    detail: { service: 'EC2', eventTypeCategory: 'scheduledChange' },
  },
];

const nameOf = (queue: string): string => queue.slice(queue.lastIndexOf('/') + 1);

function withoutQueue({ pools, classes }: ExaminedAccount): Diagnosis[] {
  const daring = classes
    .filter(({ spec }) => spec.allowSpotWithoutQueue)
    .map(({ metadata }) => metadata.name);
  const problems = pools
    .filter((pool) => allowsCapacityType(pool, 'spot'))
    .map((pool) => {
      const subject = `NodePool/${pool.metadata.name} allows spot, and there is no interruption queue`;
      if (daring.includes(pool.spec.template.spec.nodeClassRef.name))
        return warn(`${subject}, so a reclaimed node ends undrained.`, MAKE_ONE);
      return allowsCapacityType(pool, 'on-demand') || allowsCapacityType(pool, 'reserved')
        ? warn(`${subject}, so it buys none.`, MAKE_ONE)
        : failing(`${subject}, so it can buy nothing.`, MAKE_ONE);
    });
  return orElse(problems, 'There is no interruption queue, and no pool allows spot.');
}

async function otherReaders({ client }: ExaminedAccount, name: string): Promise<Diagnosis[]> {
  const readers = (await client.list(Deployments)).filter(
    ({ spec }) =>
      spec?.replicas !== 0 &&
      spec?.template.spec?.containers.some((container) => {
        const queue = container.image?.includes('karpenter')
          ? (flagOf(container, '--interruption-queue') ?? variableOf(container, 'INTERRUPTION_QUEUE'))
          : variableOf(container, 'QUEUE_URL');
        return queue && nameOf(queue) === name;
      }),
  );
  return readers.map(({ metadata }) =>
    failing(
      `Deployment ${metadata?.namespace}/${metadata?.name} reads the queue ${name} too. A message is deleted once read, so each misses some warnings.`,
      MAKE_ONE,
    ),
  );
}

/** EventBridge itself says what a pattern matches. */
async function diagnoseRules(
  { aws: { events, region } }: ExaminedAccount,
  TargetArn: string,
  name: string,
): Promise<Diagnosis[]> {
  const { RuleNames = [] } = await events.send(new ListRuleNamesByTargetCommand({ TargetArn }));
  const envelope = {
    id: '0',
    account: TargetArn.split(':')[4],
    region,
    time: '2026-01-01T00:00:00Z',
    resources: [],
  };
  const missing = new Set(SAMPLES);
  for (const Name of RuleNames) {
    const { State, EventPattern } = await events.send(new DescribeRuleCommand({ Name }));
    if (State === 'DISABLED' || !EventPattern) continue;
    for (const sample of missing) {
      const Event = JSON.stringify({ ...envelope, ...sample });
      if ((await events.send(new TestEventPatternCommand({ EventPattern, Event }))).Result)
        missing.delete(sample);
    }
  }
  if (missing.size === 0) return [];
  const types = someOf([...missing].map((sample) => sample['detail-type']));
  const fix =
    'Add rules with the patterns in deploy/terraform/eks/event-patterns.json, and the queue as their target.';
  return [
    (missing.size === SAMPLES.length ? failing : warn)(
      `No enabled rule sends the queue ${name} these events: ${types}.`,
      fix,
    ),
  ];
}

async function diagnoseDelivery(account: ExaminedAccount, queue: string): Promise<Diagnosis[]> {
  const { sqs, region } = account.aws;
  // A URL comes from the cluster, so it is looked up by its owner and name: the user's credentials go only to AWS.
  const [QueueName = '', QueueOwnerAWSAccountId] = queue.split('/').reverse();
  const found = await sqs
    .send(new GetQueueUrlCommand({ QueueName, QueueOwnerAWSAccountId }))
    .catch((error: unknown) => {
      if (errorCode(error) !== 'QueueDoesNotExist') throw error;
    });
  if (!found) return [failing(`There is no queue ${QueueName} in ${region}.`, MAKE_ONE)];
  const { Attributes = {} } = await sqs.send(
    new GetQueueAttributesCommand({ QueueUrl: found.QueueUrl, AttributeNames: ['All'] }),
  );
  const problems = await orUnknown(
    `the rules of the queue ${QueueName}`,
    diagnoseRules(account, Attributes.QueueArn ?? '', QueueName),
  );
  if (Attributes.KmsMasterKeyId?.endsWith('alias/aws/sqs')) {
    const message = `The queue ${QueueName} is encrypted with the KMS key aws/sqs, which EventBridge may not use.`;
    problems.push(failing(message, "Encrypt it with SQS's own keys (SSE-SQS)."));
  }
  // A rule may also send with a role of its own, and then the queue needs no policy.
  if (!admitsService(Attributes.Policy, 'events')) {
    const message = `The policy of the queue ${QueueName} does not let EventBridge send to it.`;
    problems.push(
      warn(message, 'Allow events.amazonaws.com sqs:SendMessage, unless the rules send with a role.'),
    );
  }
  return problems;
}

export async function checkQueue(account: ExaminedAccount): Promise<Diagnosis[]> {
  const { serve, shadow } = account;
  const queue = serve?.interruptionQueue;
  if (!queue && serve && !serve.isPartial)
    return shadow ? [ok('Shadow mode reads no queue.')] : withoutQueue(account);
  if (!queue) {
    const message =
      "Updraft's Deployment is not there to read, or takes variables from elsewhere, so its queue is not known.";
    return [
      unknown(message, "Install the chart with aws.interruptionQueue, or read serve's flags yourself."),
    ];
  }
  const name = nameOf(queue);
  const problems = await Promise.all([
    orUnknown(`the queue ${name}`, diagnoseDelivery(account, queue)),
    orUnknown(`who else reads the queue ${name}`, otherReaders(account, name)),
  ]);
  return orElse(
    problems.flat(),
    `Rules deliver to the queue ${name}, and no other Deployment here names it.`,
  );
}
