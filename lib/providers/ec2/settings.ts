import type { PlacementGroup } from '@aws-sdk/client-ec2';
import { bootstrapOf, lacksRole, NO_ROLE, type Ec2Spec } from '../../api/ec2-node-class.ts';
import { signInOf } from '../../api/user-data/sign-in.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration } from '../provider.ts';
import { describeTerm, type Account, type Ec2LaunchTemplate, type Subnet } from './account.ts';
import { EksClusters, ipFamilyOf, type JoinedCluster } from './eks.ts';
import { readImages, type NodeImage } from './images.ts';
import type { MarketSettings } from './market.ts';
import { readNetwork, type Network } from './network.ts';
import { readLaunchTemplate } from './template.ts';
import { readUserData } from './user-data.ts';

/** A node class with everything that it refers to looked up, as at one moment. */
export interface ClassSettings extends Network {
  readonly spec: Ec2Spec;
  readonly live: boolean;
  readonly template?: Ec2LaunchTemplate;
  readonly images: readonly NodeImage[];
  readonly placementGroup?: PlacementGroup & { readonly zone?: string };
  readonly tenancy: 'default' | 'dedicated';
  /** Of the cluster's Services and pods. */
  readonly ipFamily: 'ipv4' | 'ipv6';
  readonly cluster: JoinedCluster;
  /** The name or ARN of the profile that the request names. */
  readonly profile?: string;
  /** Why no launch template may be derived from the class's own. */
  readonly cannotDerive?: string;
  /** May hold a token. */
  readonly userData?: string;
}

export type Ec2Settings = ClassSettings & MarketSettings;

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

export interface ClassSources {
  readonly account: Account;
  readonly clusters: EksClusters;
  readonly environment: Environment;
  /** Takes what the user should know, but that stops nothing. */
  readonly note: (message: string) => void;
}

/** It reads in turn, so that a class with two faults always reports the same one. */
export async function readEc2Settings(
  spec: Ec2Spec,
  { account, clusters, environment, note }: ClassSources,
): Promise<ClassSettings> {
  const template = await readLaunchTemplate(account, spec);
  const userData = await readUserData(account, spec, template, environment);
  const signIn = signInOf(bootstrapOf(spec), userData);
  const isRoleless = account.live
    ? signIn.byRole && !spec.role && !spec.instanceProfile && !template?.data.IamInstanceProfile
    : lacksRole(spec);
  if (isRoleless && environment.client) throw new Misconfiguration('spec.role', NO_ROLE);
  if (isRoleless) note(`spec.role: ${NO_ROLE}`);

  const cluster = await clusters.read(signIn);
  const ipFamily = ipFamilyOf(cluster);
  const network = await readNetwork(account, { spec, template, ipFamily }, note);
  const images = await readImages(account, spec, template, cluster.version, environment.clock.now());
  const placementGroup = await readPlacementGroup(account, spec, template);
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
    ipFamily,
    cluster,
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
