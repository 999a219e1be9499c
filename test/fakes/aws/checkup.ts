// The actions that only `updraft doctor` calls. A test sets what they read on the account: `accessEntries`, `volumes`,
// `rules`, `queueAttributes` and `quotas`.
import { OWNER, REGION } from './account.ts';
import { roleNamed } from './cluster.ts';
import { answer } from './describe.ts';
import { refuse } from './wire.ts';

export const queueArn = (name) => `arn:aws:sqs:${REGION}:${OWNER}:${name}`;

/** The EventBridge User Guide, "Creating event patterns": every field must match, by any of the values listed. */
const matches = (pattern, event) =>
  Object.entries(pattern).every(([key, wanted]) =>
    Array.isArray(wanted) ? wanted.includes(event?.[key]) : matches(wanted, event?.[key]),
  );

/** The SDK's comment on `TestEventPatternRequest.Event` lists these. */
const MANDATORY = ['id', 'account', 'source', 'time', 'region', 'resources', 'detail-type'];

export const checkupActions = {
  eks: {
    DescribeAccessEntry: ({ accessEntries = [] }, { principalArn }) => ({
      accessEntry:
        accessEntries.find((each) => each.principalArn === principalArn) ??
        refuse('ResourceNotFoundException', 'The specified principalArn could not be found.', 404),
    }),
  },

  iam: { GetRole: (account, { RoleName }) => ({ Role: roleNamed(account, RoleName) }) },

  ec2: {
    DescribeVolumes: (account, input) =>
      answer(account, 'Volumes', account.volumes ?? [], input, { encrypted: 'Encrypted' }),

    DescribeInstanceAttribute({ instances }, { InstanceId }) {
      const { userData } =
        instances.find((each) => each.InstanceId === InstanceId) ??
        refuse('InvalidInstanceID.NotFound', `The instance ID '${InstanceId}' does not exist`);
      return { InstanceId, UserData: { Value: userData.toString('base64') } };
    },
  },

  sqs: {
    GetQueueAttributes: ({ queueAttributes }, { QueueUrl }) => ({
      Attributes: { QueueArn: queueArn(QueueUrl.split('/').at(-1)), ...queueAttributes },
    }),
  },

  events: {
    ListRuleNamesByTarget: ({ rules = [] }, { TargetArn }) => ({
      RuleNames: rules.filter(({ target }) => target === TargetArn).map(({ Name }) => Name),
    }),

    DescribeRule: ({ rules }, { Name }) => rules.find((each) => each.Name === Name),

    TestEventPattern(_account, { EventPattern, Event }) {
      const event = JSON.parse(Event);
      if (MANDATORY.some((field) => !(field in event)))
        refuse('ValidationException', 'Parameter Event is not valid.');
      return { Result: matches(JSON.parse(EventPattern), event) };
    },
  },

  servicequotas: {
    GetServiceQuota: ({ quotas = {} }, { QuotaCode }) => ({
      Quota: { QuotaCode, QuotaName: 'Some instances', Value: quotas[QuotaCode] ?? 0 },
    }),
  },
};
