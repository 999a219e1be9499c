// Whether each class gives its nodes a role, and whether the cluster lets that role join.
import { DescribeAccessEntryCommand, type Cluster } from '@aws-sdk/client-eks';
import { GetInstanceProfileCommand, GetRoleCommand, type Role } from '@aws-sdk/client-iam';
import { parse } from 'yaml';
import { z } from 'zod';
import { bootstrapOf, type Ec2NodeClass, type Ec2Spec } from '../../../api/ec2-node-class.ts';
import { signInOf } from '../../../api/user-data/sign-in.ts';
import { ConfigMaps } from '../../../kube/builtin-types.ts';
import { errorCode, unlessMissing } from '../../../providers/ec2/calls.ts';
import { liveAccount } from '../../../providers/ec2/live-account.ts';
import { failing, ok, unknown, warn, type Diagnosis } from '../finding.ts';
import { orUnknown, type ExaminedAccount } from './examined-account.ts';
import { admitsService } from './policies.ts';

const mapRoles = z.array(z.object({ rolearn: z.string().optional(), groups: z.array(z.string()).nullish() }));

function unlessNoSuchEntity<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) => {
    if (errorCode(error).startsWith('NoSuchEntity')) return undefined;
    throw error;
  });
}

/** Text says what is wrong, and undefined that the class names no role at all. */
async function roleOf({ aws }: ExaminedAccount, spec: Ec2Spec): Promise<Role | string | undefined> {
  if (spec.role) {
    const found = await unlessNoSuchEntity(aws.iam.send(new GetRoleCommand({ RoleName: spec.role })));
    return found?.Role ?? `the role ${spec.role}, which does not exist`;
  }
  const template =
    !spec.instanceProfile && spec.launchTemplate
      ? await liveAccount(aws).template(spec.launchTemplate)
      : undefined;
  const { Name, Arn } = template?.data.IamInstanceProfile ?? {};
  const name = (spec.instanceProfile ?? Name ?? Arn)?.split('/').at(-1);
  if (!name) return undefined;
  const found = await unlessNoSuchEntity(
    aws.iam.send(new GetInstanceProfileCommand({ InstanceProfileName: name })),
  );
  return (
    found?.InstanceProfile?.Roles?.[0] ??
    `the instance profile ${name}, which ${found ? 'holds no role' : 'does not exist'}`
  );
}

async function diagnoseAwsAuth(
  { client }: ExaminedAccount,
  subject: string,
  arn: string,
): Promise<Diagnosis | undefined> {
  const text = (await client.get(ConfigMaps, { namespace: 'kube-system', name: 'aws-auth' }))?.data?.mapRoles;
  const mapped = mapRoles.parse(parse(text ?? '') ?? []);
  // The authenticator sees a role's ARN without its path.
  const plain = arn.replace(/:role\/.*\//, ':role/');
  const isNode = mapped.some(
    ({ rolearn, groups }) =>
      rolearn?.toLowerCase() === plain.toLowerCase() && groups?.includes('system:nodes'),
  );
  if (isNode) return ok(`${subject}, which aws-auth lets join.`);
  if (!mapped.some(({ rolearn }) => rolearn === arn || rolearn === plain)) return undefined;
  return failing(
    `${subject}, which aws-auth does not make a node.`,
    `In the ConfigMap kube-system/aws-auth, map ${plain}, with no path, to the groups system:bootstrappers and system:nodes.`,
  );
}

async function diagnoseAccess(
  account: ExaminedAccount,
  eks: Cluster,
  subject: string,
  arn: string,
  byRole: boolean,
): Promise<Diagnosis> {
  const mode = eks.accessConfig?.authenticationMode ?? 'CONFIG_MAP';
  const describe = new DescribeAccessEntryCommand({ clusterName: eks.name, principalArn: arn });
  const type =
    mode === 'CONFIG_MAP'
      ? undefined
      : (await unlessMissing(account.aws.eks.send(describe)))?.accessEntry?.type;
  const create = `aws eks create-access-entry --region ${account.aws.region} --cluster-name ${eks.name} --principal-arn ${arn} --type EC2_LINUX`;
  if (type === 'EC2_LINUX') return ok(`${subject}, which has an access entry of type EC2_LINUX.`);
  // An access entry outranks aws-auth. The type EC2 admits only nodes that are named by their instance id.
  if (type) {
    return (byRole && type !== 'EC2' ? failing : warn)(
      `${subject}, whose access entry is of type ${type}, and not EC2_LINUX.`,
      `Give the nodes a role of their own. If nothing else uses this one, delete its entry and run: ${create}`,
    );
  }
  const mapped = mode === 'API' ? undefined : await diagnoseAwsAuth(account, subject, arn);
  if (mapped) return mapped;
  const lack =
    { API: 'has no access entry', CONFIG_MAP: 'is not in aws-auth' }[String(mode)] ??
    'has no access entry and is not in aws-auth';
  return (byRole ? failing : warn)(
    `${subject}, which ${lack}, so nodes that sign in with it cannot join.`,
    mode === 'CONFIG_MAP'
      ? `Change the cluster's authentication mode to API_AND_CONFIG_MAP, and run: ${create}`
      : `Run: ${create}`,
  );
}

async function diagnoseRole(
  account: ExaminedAccount,
  { metadata, spec }: Ec2NodeClass,
): Promise<Diagnosis[]> {
  const id = `EC2NodeClass/${metadata.name}`;
  const { byRole } = signInOf(bootstrapOf(spec), spec.userData);
  const role = await roleOf(account, spec);
  const fix = "Set its spec.role to the name of the nodes' role, which deploy/terraform/eks makes.";
  if (typeof role === 'string') return [failing(`${id} gives its nodes ${role}.`, fix)];
  if (!role && byRole) return [failing(`${id} gives its nodes no role, so they cannot join.`, fix)];
  if (!role) return [ok(`${id} gives its nodes no role, and leaves joining to its boot data.`)];

  const subject = `${id} gives its nodes the role ${role.RoleName}`;
  if (!admitsService(decodeURIComponent(role.AssumeRolePolicyDocument ?? ''), 'ec2'))
    return [
      failing(
        `${subject}, which EC2 may not assume.`,
        "Allow EC2's service principal sts:AssumeRole in the role's trust policy.",
      ),
    ];
  if (account.eks) return [await diagnoseAccess(account, account.eks, subject, role.Arn ?? '', byRole)];
  if (!account.isEks) return [ok(`${subject}.`)];
  return [
    unknown(
      `${subject}. Whether that may join is not known, since the cluster was not described.`,
      'Mend aws-cluster first.',
    ),
  ];
}

export async function checkRoles(account: ExaminedAccount): Promise<Diagnosis[]> {
  const each = account.classes.map((nodeClass) =>
    orUnknown(`the role of EC2NodeClass/${nodeClass.metadata.name}`, diagnoseRole(account, nodeClass)),
  );
  return (await Promise.all(each)).flat();
}
