// Whether nodes would sign in to this cluster, from a network that has room for them.
import { DescribeClusterCommand, type Cluster } from '@aws-sdk/client-eks';
import { bootstrapOf, type Ec2NodeClass } from '../../../api/ec2-node-class.ts';
import { signInOf } from '../../../api/user-data/sign-in.ts';
import { ConfigMaps } from '../../../kube/builtin-types.ts';
import { counted, someOf } from '../../../model/messages.ts';
import type { Subnet } from '../../../providers/ec2/account.ts';
import { unlessMissing } from '../../../providers/ec2/calls.ts';
import { shareCertificate } from '../../../providers/ec2/eks.ts';
import { liveAccount } from '../../../providers/ec2/live-account.ts';
import { isPrimary } from '../../../providers/ec2/template.ts';
import { failing, ok, orElse, warn, type Diagnosis } from '../finding.ts';
import { orUnknown, unreadable, type ExaminedAccount } from './examined-account.ts';

/** An m5.large and its pods take up to 30 addresses: 3 interfaces of 10. */
const FEW_ADDRESSES = 30;

interface ClusterCheck {
  readonly diagnoses: Diagnosis[];
  readonly eks?: Cluster;
}

async function checkName(account: ExaminedAccount, name: string, isNeeded: boolean): Promise<ClusterCheck> {
  const { aws, client, namespace } = account;
  const eks = (await unlessMissing(aws.eks.send(new DescribeClusterCommand({ name }))))?.cluster;
  const ours = (await client.get(ConfigMaps, { namespace, name: 'kube-root-ca.crt' }))?.data?.['ca.crt'];
  const theirs = Buffer.from(eks?.certificateAuthority?.data ?? '', 'base64').toString();
  if (eks && !ours) return { eks, diagnoses: [ok(`EKS has a cluster ${name} in ${aws.region}.`)] };
  if (ours && shareCertificate(ours, theirs))
    return { eks, diagnoses: [ok(`The EKS cluster ${name} in ${aws.region} is this cluster.`)] };

  const problem = eks
    ? `The EKS cluster ${name} in ${aws.region} has another certificate authority than this cluster`
    : `Your credentials see no EKS cluster ${name} in ${aws.region}`;
  const fix =
    "Check that your credentials are for the cluster's account. If they are, set the chart's clusterName to the EKS cluster's exact name, or name the cluster in the class's userData if nodes already run.";
  const diagnosis = isNeeded
    ? failing(`${problem}, and nodes that sign in under that name cannot join.`, fix)
    : warn(`${problem}, so nodes join only if their boot data names the right one.`, fix);
  return { diagnoses: [diagnosis] };
}

export async function checkCluster(account: ExaminedAccount): Promise<ClusterCheck> {
  if (!account.isEks)
    return { diagnoses: [ok("This cluster is not EKS's, so it needs no EKS name or access entry.")] };
  const isNeeded = new Map<string, boolean>();
  for (const { spec } of account.classes) {
    const { byRole, clusterName = account.clusterName } = signInOf(bootstrapOf(spec), spec.userData);
    // Boot data that is kept elsewhere may name the cluster too.
    const isCertain = byRole && !spec.userDataFrom && (spec.userData !== undefined || !spec.launchTemplate);
    isNeeded.set(clusterName, isCertain || isNeeded.get(clusterName) === true);
  }
  const checks = await Promise.all(
    [...isNeeded].map(([name, needed]) =>
      checkName(account, name, needed).catch((error: unknown): ClusterCheck => ({
        diagnoses: [unreadable(`the EKS cluster ${name}`, error)],
      })),
    ),
  );
  return { diagnoses: checks.flatMap(({ diagnoses }) => diagnoses), eks: checks.find(({ eks }) => eks)?.eks };
}

async function subnetsOf({ aws }: ExaminedAccount, { spec }: Ec2NodeClass): Promise<Subnet[]> {
  const account = liveAccount(aws);
  const { launchTemplate, subnetSelectorTerms: terms } = spec;
  const template = terms.length === 0 && launchTemplate ? await account.template(launchTemplate) : undefined;
  const id = template?.data.NetworkInterfaces?.find(isPrimary)?.SubnetId;
  const found = await Promise.all((id ? [{ id }] : terms).map((term) => account.subnets(term)));
  return [...new Map(found.flat().map((subnet) => [subnet.id, subnet])).values()];
}

async function diagnoseSubnets(account: ExaminedAccount, nodeClass: Ec2NodeClass): Promise<Diagnosis[]> {
  const [subject, subnets] = [`EC2NodeClass/${nodeClass.metadata.name}`, await subnetsOf(account, nodeClass)];
  if (subnets.length === 0)
    return [
      failing(`${subject} selects no subnet in ${account.aws.region}.`, 'Correct its subnetSelectorTerms.'),
    ];

  const problems: Diagnosis[] = [];
  const vpc = account.eks?.resourcesVpcConfig?.vpcId;
  const foreign = subnets.filter((subnet) => vpc && subnet.vpc !== vpc).map(({ id }) => id);
  if (foreign.length > 0) {
    const message = `${subject} selects ${someOf(foreign)}, outside the cluster's VPC, ${vpc}.`;
    problems.push(failing(message, "Narrow its subnetSelectorTerms to the cluster's VPC."));
  }
  // With IPv6, pods take none of a subnet's IPv4 addresses.
  const least = account.eks?.kubernetesNetworkConfig?.ipFamily === 'ipv6' ? 1 : FEW_ADDRESSES;
  const roomyZones = new Set(
    subnets.filter(({ freeAddresses }) => freeAddresses >= least).map(({ zone }) => zone),
  );
  const tight = subnets
    .filter(({ zone }) => !roomyZones.has(zone))
    .map(({ id, zone, freeAddresses }) => `${id} in ${zone} has ${freeAddresses}`);
  if (tight.length > 0) {
    const message = `${subject} is short of free addresses, of which a node and its pods may take ${least} or more: ${someOf(tight)}.`;
    const isFull = subnets.every(({ freeAddresses }) => freeAddresses === 0);
    problems.push(
      (isFull ? failing : warn)(message, 'Select another subnet in that zone, or free some addresses.'),
    );
  }
  const free = subnets.reduce((sum, { freeAddresses }) => sum + freeAddresses, 0);
  const room = Number.isFinite(free) ? `, with ${free} free addresses` : '';
  return orElse(
    problems,
    `${subject} has ${counted(subnets.length, 'subnet')} in ${counted(roomyZones.size, 'zone')}${room}.`,
  );
}

export async function checkSubnets(account: ExaminedAccount): Promise<Diagnosis[]> {
  const each = account.classes.map((nodeClass) =>
    orUnknown(`the subnets of EC2NodeClass/${nodeClass.metadata.name}`, diagnoseSubnets(account, nodeClass)),
  );
  return (await Promise.all(each)).flat();
}
