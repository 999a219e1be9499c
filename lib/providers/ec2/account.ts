import type {
  CapacityReservation,
  Image,
  PlacementGroup,
  ResponseLaunchTemplateData,
} from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { describeError } from '../../runtime/logger.ts';

export interface Ec2SelectorTerm {
  readonly id?: string;
  readonly name?: string;
  readonly owner?: string;
  readonly tags?: Readonly<Record<string, string>>;
}

export interface Ec2LaunchTemplate {
  /** Always a numeric version, once EC2 has been asked. */
  readonly ref: {
    readonly LaunchTemplateId?: string;
    readonly LaunchTemplateName?: string;
    readonly Version: string;
  };
  readonly data: ResponseLaunchTemplateData;
}

export interface Subnet {
  readonly id: string;
  /** Absent from a placeholder, which stands for a subnet in any zone. */
  readonly zone?: string;
  readonly zoneId?: string;
  readonly freeAddresses: number;
  readonly vpc?: string;
  readonly onOutpost?: boolean;
  readonly hasIpv6?: boolean;
}

export interface SecurityGroup {
  readonly id: string;
  readonly vpc?: string;
}

/** What a node class may refer to. Each answer is whole, and empty when nothing matches. */
export interface Account {
  /** False when the answers are placeholders. */
  readonly live: boolean;
  template(selector: NonNullable<Ec2Spec['launchTemplate']>): Promise<Ec2LaunchTemplate | undefined>;
  subnets(term: Ec2SelectorTerm): Promise<Subnet[]>;
  securityGroups(term: Ec2SelectorTerm): Promise<SecurityGroup[]>;
  /** The VPCs beside its own that a group was associated with. */
  otherVpcs(groupId: string): Promise<string[]>;
  images(term: Ec2SelectorTerm): Promise<Image[]>;
  parameter(name: string): Promise<string | undefined>;
  /** With the zone that its instances are in, if it is bound to one. */
  placementGroup(term: Ec2SelectorTerm): Promise<(PlacementGroup & { readonly zone?: string }) | undefined>;
  reservations(term: Ec2SelectorTerm): Promise<CapacityReservation[]>;
}

export function describeTerm({ id, name, tags = {} }: Ec2SelectorTerm): string {
  const pairs = Object.entries(tags).map(([key, value]) => `${key}=${value}`);
  return id ?? (name === undefined ? `tags ${pairs.join(',')}` : `name ${name}`);
}

/** For `updraft plan` with no region: the ids that a class states, and `<placeholders>` for the rest. */
export function offlineAccount(): Account {
  const idOf = (what: string, term: Ec2SelectorTerm): string =>
    term.id ?? `<${what} with ${describeTerm(term)}>`;
  return {
    live: false,
    template: ({ id, name, version = '$Default' }) =>
      Promise.resolve({
        ref: { LaunchTemplateId: id, LaunchTemplateName: name, Version: String(version) },
        data: {},
      }),
    subnets: (term) => Promise.resolve([{ id: idOf('subnet', term), freeAddresses: Infinity }]),
    securityGroups: (term) => Promise.resolve([{ id: idOf('security group', term) }]),
    otherVpcs: () => Promise.resolve([]),
    images: (term) =>
      Promise.resolve([
        { ImageId: idOf('image', term), Architecture: 'x86_64' },
        { ImageId: idOf('image', term), Architecture: 'arm64' },
      ]),
    parameter: (name) => Promise.resolve(`<value of ${name}>`),
    placementGroup: ({ id, name }) => Promise.resolve({ GroupId: id, GroupName: name }),
    reservations: () => Promise.resolve([]),
  };
}

/** For `updraft plan`, which buys nothing, and so can do without these two reads if it says so. */
export function forgivingAccount(account: Account, warn: (message: string) => void): Account {
  return {
    ...account,
    placementGroup: (term) =>
      account.placementGroup(term).catch((error: unknown) => {
        warn(
          `could not read its placement group (${describeError(error)}): it may allow fewer types and zones`,
        );
        return offlineAccount().placementGroup(term);
      }),
    reservations: (term) =>
      account.reservations(term).catch((error: unknown) => {
        warn(`could not read its reservations (${describeError(error)}): the plan uses none`);
        return [];
      }),
  };
}
