import type { PlacementGroup } from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { compareText } from '../../model/digest.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration } from '../provider.ts';
import {
  describeTerm,
  type Account,
  type Ec2LaunchTemplate,
  type Ec2SelectorTerm,
  type Subnet,
} from './account.ts';
import { readImages, type NodeImage } from './images.ts';
import type { MarketSettings } from './market.ts';
import { isPrimary, readLaunchTemplate } from './template.ts';
import { readUserData } from './user-data.ts';

/** A node class with everything that it refers to looked up, as at one moment. */
export interface ClassSettings {
  readonly spec: Ec2Spec;
  readonly live: boolean;
  readonly template?: Ec2LaunchTemplate;
  readonly subnets: readonly Subnet[];
  readonly groups: readonly string[];
  readonly efaGroups: readonly string[];
  /** An empty list stands for the node's own subnet or groups. */
  readonly additional: readonly { readonly subnets: readonly Subnet[]; readonly groups: readonly string[] }[];
  /** Those that the template gives its other interfaces. */
  readonly fixedSubnets: readonly Subnet[];
  readonly images: readonly NodeImage[];
  readonly placementGroup?: PlacementGroup & { readonly zone?: string };
  readonly tenancy: 'default' | 'dedicated';
  /** Of the cluster's Services and pods. */
  readonly ipFamily: 'ipv4' | 'ipv6';
  /** May hold a token. */
  readonly userData?: string;
}

export type Ec2Settings = ClassSettings & MarketSettings;

/** What any term matches, once each and in a steady order. */
async function select<T>(
  field: string,
  terms: readonly Ec2SelectorTerm[],
  find: (term: Ec2SelectorTerm) => Promise<T[]>,
  idOf: (found: T) => string,
): Promise<T[]> {
  const matches = await Promise.all(terms.map(find));
  const found = new Map(matches.flat().map((each) => [idOf(each), each]));
  const missing = terms.filter(({ id }, at) => found.size === 0 || (id && matches[at]?.length === 0));
  if (missing.length > 0) {
    throw new Misconfiguration(
      field,
      `nothing in this region matches ${missing.map(describeTerm).join(' or ')}`,
    );
  }
  return [...found.values()].sort((a, b) => compareText(idOf(a), idOf(b)));
}

const byId = (ids: readonly (string | undefined)[] = []): Ec2SelectorTerm[] =>
  ids.flatMap((id) => (id ? [{ id }] : []));
const firstGiven = (...lists: (readonly Ec2SelectorTerm[])[]): readonly Ec2SelectorTerm[] =>
  lists.find(({ length }) => length > 0) ?? [];

type Network = Pick<Ec2Settings, 'subnets' | 'groups' | 'efaGroups' | 'additional' | 'fixedSubnets'>;

async function readNetwork(
  account: Account,
  spec: Ec2Spec,
  template: Ec2LaunchTemplate | undefined,
): Promise<Network> {
  const subnets = (field: string, terms: readonly Ec2SelectorTerm[]): Promise<Subnet[]> =>
    select(
      `spec.${field}`,
      terms,
      (term) => account.subnets(term),
      ({ id }) => id,
    );
  const groups = (field: string, terms: readonly Ec2SelectorTerm[]): Promise<string[]> =>
    select(`spec.${field}`, terms, (term) => account.securityGroups(term), String);

  const { NetworkInterfaces: interfaces = [], SecurityGroupIds } = template?.data ?? {};
  const primary = interfaces.find(isPrimary);
  const subnetTerms = firstGiven(spec.subnetSelectorTerms, byId([primary?.SubnetId]));
  const groupTerms = firstGiven(
    spec.securityGroupSelectorTerms,
    byId(primary?.Groups),
    byId(SecurityGroupIds),
  );
  if (account.live && subnetTerms.length === 0) {
    throw new Misconfiguration('spec.subnetSelectorTerms', 'the launch template has no subnet: add a term');
  }
  const elsewhere = interfaces.filter(({ SubnetId }) => SubnetId !== primary?.SubnetId);
  return {
    subnets: await subnets('subnetSelectorTerms', firstGiven(subnetTerms, byId(["<the template's subnet>"]))),
    groups: await groups('securityGroupSelectorTerms', groupTerms),
    efaGroups: await groups('efa.securityGroupSelectorTerms', spec.efa.securityGroupSelectorTerms),
    fixedSubnets: await subnets('launchTemplate', byId(elsewhere.map(({ SubnetId }) => SubnetId))),
    additional: await Promise.all(
      spec.additionalNetworkInterfaces.map(async (each, at) => {
        const field = `additionalNetworkInterfaces[${at}]`;
        return {
          subnets: await subnets(`${field}.subnetSelectorTerms`, each.subnetSelectorTerms),
          groups: await groups(`${field}.securityGroupSelectorTerms`, each.securityGroupSelectorTerms),
        };
      }),
    ),
  };
}

async function readPlacementGroup(
  account: Account,
  { placementGroupSelector: own }: Ec2Spec,
  template: Ec2LaunchTemplate | undefined,
): Promise<Ec2Settings['placementGroup']> {
  const { GroupId: id, GroupName: name } = template?.data.Placement ?? {};
  const term = own ?? (id || name ? { id, name } : undefined);
  const group = term && (await account.placementGroup(term));
  if (!term || group) return group;
  const field = own ? 'spec.placementGroupSelector' : 'spec.launchTemplate';
  throw new Misconfiguration(field, `no placement group in this region matches ${describeTerm(term)}`);
}

export async function readEc2Settings(
  account: Account,
  spec: Ec2Spec,
  environment: Environment,
): Promise<ClassSettings> {
  const template = await readLaunchTemplate(account, spec);
  const { version } = await environment.clusterFacts();
  // In turn, so that a class with two faults always reports the same one.
  const network = await readNetwork(account, spec, template);
  const images = await readImages(account, spec, template, version);
  const placementGroup = await readPlacementGroup(account, spec, template);
  const userData = await readUserData(account, spec, template, environment);
  const tenancy =
    spec.tenancy ?? (template?.data.Placement?.Tenancy === 'dedicated' ? 'dedicated' : 'default');
  return {
    spec,
    live: account.live,
    template,
    ...network,
    images,
    placementGroup,
    tenancy,
    ipFamily: 'ipv4',
    userData,
  };
}

export function inZone(subnets: readonly Subnet[], zone: string): Subnet[] {
  return subnets.filter((subnet) => (subnet.zone ?? zone) === zone);
}

/** Whether every interface has a subnet there, and nothing binds the class to another zone. */
export function reachesZone(settings: Ec2Settings, zone: string): boolean {
  const { subnets, additional, fixedSubnets, placementGroup, template } = settings;
  const { AvailabilityZone, AvailabilityZoneId } = template?.data.Placement ?? {};
  const [own] = inZone(subnets, zone);
  return (
    own !== undefined &&
    additional.every((each) => each.subnets.length === 0 || inZone(each.subnets, zone).length > 0) &&
    inZone(fixedSubnets, zone).length === fixedSubnets.length &&
    [placementGroup?.zone, AvailabilityZone].every((bound) => !bound || bound === zone) &&
    (!AvailabilityZoneId || AvailabilityZoneId === own.zoneId)
  );
}
