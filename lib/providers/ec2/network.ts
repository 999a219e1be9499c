import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { compareText } from '../../model/digest.ts';
import { Misconfiguration } from '../provider.ts';
import {
  describeTerm,
  type Account,
  type Ec2LaunchTemplate,
  type Ec2SelectorTerm,
  type SecurityGroup,
  type Subnet,
} from './account.ts';
import { isForbidden } from './permissions.ts';
import { isPrimary } from './template.ts';

/** The subnets and security groups of a class's interfaces. */
export interface Network {
  readonly subnets: readonly Subnet[];
  readonly groups: readonly string[];
  readonly efaGroups: readonly string[];
  /** An empty list stands for the node's own subnet or groups. */
  readonly additional: readonly { readonly subnets: readonly Subnet[]; readonly groups: readonly string[] }[];
  /** Those that the template gives its other interfaces. */
  readonly fixedSubnets: readonly Subnet[];
}

/** What any term matches, once each and in a steady order. */
async function select<T extends { readonly id: string }>(
  field: string,
  terms: readonly Ec2SelectorTerm[],
  find: (term: Ec2SelectorTerm) => Promise<T[]>,
): Promise<T[]> {
  const matches = await Promise.all(terms.map(find));
  const found = new Map(matches.flat().map((each) => [each.id, each]));
  const missing = terms.filter(({ id }, at) => found.size === 0 || (id && matches[at]?.length === 0));
  if (missing.length > 0) {
    throw new Misconfiguration(
      field,
      `nothing in this region matches ${missing.map(describeTerm).join(' or ')}`,
    );
  }
  return [...found.values()].sort((a, b) => compareText(a.id, b.id));
}

const byId = (ids: readonly (string | undefined)[] = []): Ec2SelectorTerm[] =>
  ids.flatMap((id) => (id ? [{ id }] : []));
const firstGiven = (...lists: (readonly Ec2SelectorTerm[])[]): readonly Ec2SelectorTerm[] =>
  lists.find(({ length }) => length > 0) ?? [];

const idsOf = (all: readonly { readonly id: string }[]): string[] => all.map(({ id }) => id);

/** The subnets that pass a test. One that fails is left out with a note, unless none would be left. */
function usable(
  field: string,
  subnets: readonly Subnet[],
  problemWith: (subnet: Subnet) => string | undefined,
  note: (message: string) => void,
): Subnet[] {
  const problems = subnets.flatMap((subnet) =>
    problemWith(subnet) ? [`${subnet.id} ${problemWith(subnet)}`] : [],
  );
  if (problems.length > 0 && problems.length === subnets.length)
    throw new Misconfiguration(field, problems.join('; '));
  for (const problem of problems) note(`${problem}, so it is not used`);
  return subnets.filter((subnet) => !problemWith(subnet));
}

/** EC2 refuses an interface whose group belongs to another VPC than its subnet, unless the group was associated with it. */
async function inVpcOf(
  account: Account,
  groups: readonly SecurityGroup[],
  subnets: readonly Subnet[],
  note: (message: string) => void,
): Promise<(subnet: Subnet) => string | undefined> {
  const strangers = groups.filter((group) => subnets.some(({ vpc }) => vpc !== group.vpc));
  const reach = await Promise.all(
    strangers.map(async (group) => {
      const others = await account.otherVpcs(group.id).catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        note(
          `the security group ${group.id} is in another VPC than some subnets, and without ec2:DescribeSecurityGroupVpcAssociations it is taken to be associated with theirs`,
        );
        return subnets.map(({ vpc }) => vpc);
      });
      return { ...group, vpcs: [group.vpc, ...others] };
    }),
  );
  return ({ vpc }) => {
    const group = reach.find(({ vpcs }) => !vpcs.includes(vpc));
    return group && `is in ${vpc}, but the security group ${group.id} is in ${group.vpc}`;
  };
}

export async function readNetwork(
  account: Account,
  {
    spec,
    template,
    ipFamily,
  }: { readonly spec: Ec2Spec; readonly template?: Ec2LaunchTemplate; readonly ipFamily: string },
  note: (message: string) => void,
): Promise<Network> {
  const subnets = (field: string, terms: readonly Ec2SelectorTerm[]): Promise<Subnet[]> =>
    select(`spec.${field}`, terms, (term) => account.subnets(term));
  const groups = (field: string, terms: readonly Ec2SelectorTerm[]): Promise<SecurityGroup[]> =>
    select(`spec.${field}`, terms, (term) => account.securityGroups(term));

  const { NetworkInterfaces: interfaces = [], SecurityGroupIds, SecurityGroups = [] } = template?.data ?? {};
  const primary = interfaces.find(isPrimary);
  const subnetTerms = firstGiven(spec.subnetSelectorTerms, byId([primary?.SubnetId]));
  const outerGroups = [...byId(SecurityGroupIds), ...SecurityGroups.map((name) => ({ name }))];
  const groupTerms = firstGiven(spec.securityGroupSelectorTerms, byId(primary?.Groups), outerGroups);
  if (account.live && subnetTerms.length === 0) {
    throw new Misconfiguration('spec.subnetSelectorTerms', 'the launch template has no subnet: add a term');
  }
  const selected = await subnets(
    'subnetSelectorTerms',
    firstGiven(subnetTerms, byId(["<the template's subnet>"])),
  );
  const ownGroups = await groups('securityGroupSelectorTerms', groupTerms);
  const outsideVpc = await inVpcOf(account, ownGroups, selected, note);
  const problemWith = (subnet: Subnet): string | undefined => {
    // An Outpost has few of its zone's types, so its subnets cannot stand in for the zone's.
    if (subnet.onOutpost && selected.some(({ onOutpost }) => !onOutpost))
      return 'is on an Outpost, unlike the other subnets';
    if (ipFamily === 'ipv6' && subnet.hasIpv6 === false)
      return "has no IPv6 range, which this cluster's nodes need";
    return outsideVpc(subnet);
  };

  const elsewhere = interfaces.filter(({ SubnetId }) => SubnetId !== primary?.SubnetId);
  return {
    subnets: usable('spec.subnetSelectorTerms', selected, problemWith, note),
    groups: idsOf(ownGroups),
    efaGroups: idsOf(await groups('efa.securityGroupSelectorTerms', spec.efa.securityGroupSelectorTerms)),
    fixedSubnets: await subnets('launchTemplate', byId(elsewhere.map(({ SubnetId }) => SubnetId))),
    additional: await Promise.all(
      spec.additionalNetworkInterfaces.map(async (each, at) => {
        const field = `additionalNetworkInterfaces[${at}]`;
        const places = await subnets(`${field}.subnetSelectorTerms`, each.subnetSelectorTerms);
        const given = await groups(`${field}.securityGroupSelectorTerms`, each.securityGroupSelectorTerms);
        const problem = await inVpcOf(account, given.length > 0 ? given : ownGroups, places, note);
        return {
          subnets: usable(`spec.${field}.subnetSelectorTerms`, places, problem, note),
          groups: idsOf(given),
        };
      }),
    ),
  };
}
