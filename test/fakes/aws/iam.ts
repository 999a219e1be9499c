// As much of IAM as a policy of Allow statements needs, by AWS's Service Authorization Reference.
import { OWNER, REGION, tagsOf } from './account.ts';
import { holderOf } from './bake.ts';
import { wildcard } from './describe.ts';
import { tagsFor, withTemplate } from './instances.ts';

const ec2 = (resource, owner = OWNER) => `arn:aws:ec2:${REGION}:${owner}:${resource}`;
const keyed = (prefix, tags) =>
  Object.fromEntries(Object.entries(tags).map(([key, value]) => [`${prefix}/${key}`, value]));

/** RunInstances is checked once for each resource that it uses or creates. */
function launchNeeds(account, input) {
  const settings = withTemplate(account, input);
  const { IamInstanceProfile: profile, TagSpecifications = [] } = settings;
  const used = {
    subnet: true,
    'security-group': true,
    'launch-template': input.LaunchTemplate,
    'key-pair': settings.KeyName,
    'placement-group': settings.Placement?.GroupName ?? settings.Placement?.GroupId,
    'capacity-reservation': settings.CapacityReservationSpecification?.CapacityReservationTarget,
  };
  const tagged = TagSpecifications.map(({ ResourceType }) => ResourceType);
  const run = (resource, context = {}) => ({ action: 'ec2:RunInstances', resource, context });
  const role = account.profiles.find(
    ({ InstanceProfileName, Arn }) => InstanceProfileName === profile?.Name || Arn === profile?.Arn,
  )?.Roles[0];
  return [
    run(ec2('image/id', '')),
    ...Object.keys(used).flatMap((kind) => (used[kind] ? [run(ec2(`${kind}/id`))] : [])),
    ...['instance', 'volume', 'network-interface', ...tagged].map((kind) =>
      run(ec2(`${kind}/*`), keyed('aws:RequestTag', tagsFor(settings, kind))),
    ),
    ...tagged.map((kind) => ({
      action: 'ec2:CreateTags',
      resource: ec2(`${kind}/*`),
      context: { 'ec2:CreateAction': 'RunInstances' },
    })),
    ...(role ? [passing(role)] : []),
    ...(settings.ImageId?.startsWith('resolve:ssm:') ? [resolving(settings.ImageId)] : []),
  ];
}

const passing = ({ Arn }) => ({
  action: 'iam:PassRole',
  resource: Arn,
  context: { 'iam:PassedToService': 'ec2.amazonaws.com' },
});

function profileNeeds(account, action, { InstanceProfileName: name, Path, PathPrefix, RoleName }) {
  const known = account.profiles.find(({ InstanceProfileName }) => InstanceProfileName === name);
  const resource =
    known?.Arn ?? `arn:aws:iam::${OWNER}:instance-profile${Path ?? PathPrefix ?? '/'}${name ?? ''}`;
  const role = account.roles.find((each) => each.RoleName === RoleName) ?? {
    Arn: `arn:aws:iam::${OWNER}:role/${RoleName}`,
  };
  return [{ action, resource }, ...(action === 'iam:AddRoleToInstanceProfile' ? [passing(role)] : [])];
}

function parameter(name) {
  return `arn:aws:ssm:${REGION}:${name.startsWith('/aws/service/') ? '' : OWNER}:parameter/${name.replace(/^\//, '')}`;
}

const resolving = (image) => ({
  action: 'ssm:GetParameters',
  resource: parameter(image.slice('resolve:ssm:'.length)),
});

/** What the calls that only a bake makes need. Undefined for any other call. */
function bakeNeeds(account, action, name, input) {
  const all = [...account.instances, ...account.images, ...(account.snapshots ?? [])];
  const existing = (id, context = {}) => {
    const kind = { i: 'instance', ami: 'image', snap: 'snapshot', vol: 'volume' }[id.split('-')[0]];
    const record = all.find((each) => (each.InstanceId ?? each.SnapshotId ?? each.ImageId) === id);
    const tags = kind === 'volume' ? holderOf(account, id)?.volumeTags : record && tagsOf(record);
    const resource = ec2(`${kind}/${id}`, kind === 'image' || kind === 'snapshot' ? '' : OWNER);
    return { action, resource, context: { ...keyed('aws:ResourceTag', tags ?? {}), ...context } };
  };
  const made = (kind) => [
    { action, resource: ec2(`${kind}/*`, ''), context: keyed('aws:RequestTag', tagsFor(input, kind)) },
    { action: 'ec2:CreateTags', resource: ec2(`${kind}/*`, ''), context: { 'ec2:CreateAction': name } },
  ];
  const needs = {
    CreateImage: () => [existing(input.InstanceId), ...made('image'), ...made('snapshot')],
    CreateSnapshot: () => [existing(input.VolumeId), ...made('snapshot')],
    CreateTags: () =>
      input.Resources.map((id) => existing(id, { 'aws:TagKeys': Object.keys(tagsOf(input)) })),
    DeregisterImage: () => [existing(input.ImageId)],
    DeleteSnapshot: () => [existing(input.SnapshotId)],
    ModifyInstanceAttribute: () => [
      existing(input.InstanceId, {
        'ec2:Attribute/InstanceInitiatedShutdownBehavior': input.InstanceInitiatedShutdownBehavior?.Value,
      }),
    ],
    SendCommand: () => [
      { action, resource: `arn:aws:ssm:${REGION}::document/${input.DocumentName}` },
      ...input.InstanceIds.map((id) => existing(id)),
    ],
    GetCommandInvocation: () => [{ action, resource: '*' }],
    DescribeInstanceInformation: () => [{ action, resource: '*' }],
  };
  return needs[name]?.();
}

/** The permissions that a call needs, each as `{action, resource, context}`. */
function needsOf(account, { service, action: name, input }) {
  const action = `${service}:${name}`;
  const ofBake = bakeNeeds(account, action, name, input);
  if (ofBake) return ofBake;
  if (name === 'RunInstances') return launchNeeds(account, input);
  if (name === 'TerminateInstances' || name === 'DeleteTags') {
    return (input.InstanceIds ?? input.Resources).map((id) => {
      const tags = tagsOf(account.instances.find(({ InstanceId }) => InstanceId === id) ?? {});
      return {
        action,
        resource: ec2(`instance/${id}`),
        context: { ...keyed('aws:ResourceTag', tags), 'aws:TagKeys': input.Tags?.map(({ Key }) => Key) },
      };
    });
  }
  if (name === 'CreateLaunchTemplate') {
    const resource = ec2('launch-template/*');
    return [
      { action, resource, context: keyed('aws:RequestTag', tagsFor(input, 'launch-template')) },
      { action: 'ec2:CreateTags', resource, context: { 'ec2:CreateAction': name } },
    ];
  }
  if (name === 'DeleteLaunchTemplate') {
    const template = account.templates.find(
      ({ LaunchTemplateId }) => LaunchTemplateId === input.LaunchTemplateId,
    );
    return [
      {
        action,
        resource: ec2(`launch-template/${input.LaunchTemplateId}`),
        context: keyed('aws:ResourceTag', tagsOf(template ?? {})),
      },
    ];
  }
  if (service === 'iam') return profileNeeds(account, action, input);
  if (service === 'eks')
    return [{ action, resource: `arn:aws:eks:${REGION}:${OWNER}:cluster/${input.name}` }];
  if (service === 'ssm') return [{ action, resource: parameter(input.Name) }];
  if (service !== 'sqs') return [{ action, resource: '*' }];
  return [
    {
      action,
      resource: `arn:aws:sqs:${REGION}:${OWNER}:${input.QueueName ?? input.QueueUrl.split('/').at(-1)}`,
    },
  ];
}

const matches = (patterns, text) => [patterns].flat().some((pattern) => wildcard(pattern).test(text));

const OPERATORS = {
  StringEquals: (wanted, value) => [wanted].flat().includes(value),
  'ForAllValues:StringLike': (wanted, values = []) => values.every((value) => matches(wanted, value)),
  Null: (wanted, value) => String(value === undefined) === wanted,
};

function allows({ Statement }, { action, resource, context }) {
  const known = { 'aws:RequestedRegion': REGION, ...context };
  return Statement.some(({ Effect, Action, Resource, Condition = {} }) => {
    if (Effect !== 'Allow' || Object.keys(Condition).some((operator) => !OPERATORS[operator]))
      throw new Error('the fake cannot judge this policy');
    const holds = Object.entries(Condition).every(([operator, tests]) =>
      Object.entries(tests).every(([key, wanted]) => OPERATORS[operator](wanted, known[key])),
    );
    return holds && matches(Action, action) && matches(Resource, resource);
  });
}

/** True, or the denial in IAM's words, which name the first need that the policy does not meet. */
export function judge(account, policy, call) {
  call.needs = needsOf(account, call);
  const unmet = call.needs.find((need) => !allows(policy, need));
  if (!unmet) return true;
  const { action, resource } = unmet;
  return `User: arn:aws:sts::${OWNER}:assumed-role/updraft/pod is not authorized to perform: ${action} on resource: ${resource} because no identity-based policy allows the ${action} action.`;
}
