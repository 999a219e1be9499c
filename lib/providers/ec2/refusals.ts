import { EC2ServiceException, type Instance, type RunInstancesRequest } from '@aws-sdk/client-ec2';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import { HOUR, MINUTE } from '../../runtime/clock.ts';
import type { Misconfigured, OfferingScope, Unavailable } from '../provider.ts';
import { subnetsOf } from './attempt.ts';
import { errorCode, safeMessage } from './calls.ts';
import type { Hardware } from './hardware.ts';
import { machineOf } from './instances.ts';

/**
 * The node class's fault, as far as one answer can show. `doubt` names what else gets the same answer:
 * - `type`: a rule against this instance type alone, such as a policy on `ec2:InstanceType`;
 * - `profile`: an instance profile so new that EC2 has not heard of it;
 * - `template`: the loss of a launch template that Updraft derived, and can derive again.
 */
export type Ec2Fault = Misconfigured & { readonly doubt?: 'type' | 'profile' | 'template' };

/** What an error of RunInstances means. */
export type Ec2Refusal =
  | Unavailable
  | Ec2Fault
  /** These subnets or this reservation have no room, but others may. */
  | { readonly kind: 'full'; readonly ids: readonly string[]; readonly message: string }
  /** EC2 did not look at the request, and the same one may pass later. */
  | { readonly kind: 'throttled'; readonly message: string }
  | { readonly kind: 'unknown'; readonly message: string };

const SOLD_OUT_FOR = 3 * MINUTE;
const QUOTA_SPENT_FOR = 5 * MINUTE;
const UNSUPPORTED_FOR = HOUR;
/** A key's policy or a snapshot may be mended with no edit to the node class. */
const BROKEN_FOR = MINUTE;

const THROTTLED = /^(RequestLimitExceeded|Throttling|ThrottlingException|RequestResourceCountExceeded)$/;
const SOLD_OUT = /^(Insufficient\w*Capacity|UnfulfillableCapacity|SpotMaxPriceTooLow)$/;
const CPU_QUOTA = /^(VcpuLimitExceeded|MaxSpotInstanceCountExceeded|InstanceLimitExceeded)$/;
/** These stop every type alike, and pass with no edit to the node class. */
const ACCOUNT_WIDE = /^((NetworkInterface|Volume|MaxIOPS)LimitExceeded|PendingVerification|Blocked)$/;
const SUBNET_FULL = /^Insufficient(FreeAddressesInSubnet|CidrBlocks)$/;
const RESERVATION_GONE = /^(ReservationCapacityExceeded|InvalidCapacityReservation.*)$/;

const FIELDS: readonly (readonly [RegExp, string])[] = [
  [/user.?data/i, 'spec.userData'],
  [/Not authorized for images|^OptInRequired/, 'spec.amiSelectorTerms'],
  [/UnauthorizedOperation|AuthFailure/, 'spec'],
  [/^TagLimitExceeded/, 'spec.tags'],
  [/launch ?template/i, 'spec.launchTemplate'],
  [/InvalidAMI/, 'spec.amiSelectorTerms'],
  [/InvalidSubnet/, 'spec.subnetSelectorTerms'],
  [/placement ?group/i, 'spec.placementGroupSelector'],
  [/InvalidGroup|security ?group/i, 'spec.securityGroupSelectorTerms'],
  [/BlockDevice|Snapshot/, 'spec.blockDeviceMappings'],
  [/instance ?profile/i, 'spec.instanceProfile'],
];

/** EC2 counts vCPUs for each of these groups of families, and for all the rest together. */
export function quotaOf(type: string): string {
  return /^(dl|f|g|hpc|inf|p|trn|u|x)(?=[\dr-])/.exec(type.replace(/^vt/, 'g'))?.[1] ?? 'standard';
}

/** A quota too small for one type is too small for any that is as large. */
function asLarge({ instanceType, capacityType }: PromisedNode, all: readonly Hardware[]): OfferingScope[] {
  const cpus = ({ cores, threadsPerCore }: Hardware): number => cores * threadsPerCore;
  const refused = all.find(({ name }) => name === instanceType);
  return all
    .filter((each) => refused && each !== refused && cpus(each) >= cpus(refused))
    .filter(({ name }) => quotaOf(name) === quotaOf(instanceType))
    .map(({ name }) => ({ instanceType: name, capacityType }));
}

/** A denial names the resource that was denied. Only a rule on the instance can tell one type from another. */
function mayBeAboutType(code: string, message: string): boolean {
  if (code !== 'UnauthorizedOperation') return !code.startsWith('AuthFailure');
  const resource = /on resource: (\S+)/.exec(message)?.[1];
  return resource === undefined || resource.includes(':instance/');
}

function faultOf(code: string, message: string, { LaunchTemplate }: RunInstancesRequest): Ec2Fault {
  const field = FIELDS.find(([words]) => words.test(message))?.[1] ?? 'spec';
  const fault = { kind: 'misconfigured', field, message } as const;
  if (message.includes('Invalid IAM Instance Profile')) return { ...fault, doubt: 'profile' };
  const isDerived = LaunchTemplate?.LaunchTemplateName?.startsWith('updraft-');
  if (isDerived && /^InvalidLaunchTemplate.*NotFound/.test(code)) return { ...fault, doubt: 'template' };
  return field === 'spec' && mayBeAboutType(code, message) ? { ...fault, doubt: 'type' } : fault;
}

export function ec2RefusalOf(
  error: unknown,
  input: RunInstancesRequest,
  shape: PromisedNode,
  hardware: readonly Hardware[],
): Ec2Refusal {
  const [code, message] = [errorCode(error), safeMessage(error)];
  const { instanceType, zone, capacityType } = shape;
  const unavailable = (scope: OfferingScope, retryAfter: number): Unavailable => ({
    kind: 'unavailable',
    scope,
    retryAfter,
    message,
  });
  const reservation =
    input.CapacityReservationSpecification?.CapacityReservationTarget?.CapacityReservationId;

  if (THROTTLED.test(code)) return { kind: 'throttled', message: 'EC2 is throttling launches' };
  // The SDK corrects its clock by this answer, and renews credentials that have run out.
  if (code === 'RequestExpired') return { kind: 'throttled', message };
  // A full spread group has the code of a stock-out, but no other type would get into it.
  if (SOLD_OUT.test(code) && /spread placement group/i.test(message))
    return unavailable({ zone }, SOLD_OUT_FOR);
  if (SOLD_OUT.test(code)) return unavailable({ instanceType, zone, capacityType }, SOLD_OUT_FOR);
  if (CPU_QUOTA.test(code)) {
    return {
      ...unavailable({ instanceType, capacityType }, QUOTA_SPENT_FOR),
      also: asLarge(shape, hardware),
    };
  }
  if (SUBNET_FULL.test(code)) {
    const all = subnetsOf(input);
    const named = all.filter((id) => message.match(/subnet-[\w-]+/g)?.includes(id));
    return { kind: 'full', ids: named.length > 0 ? named : all.slice(0, 1), message };
  }
  if (RESERVATION_GONE.test(code)) {
    if (reservation) return { kind: 'full', ids: [reservation], message };
    return unavailable({ instanceType, zone, capacityType }, SOLD_OUT_FOR);
  }
  // After a timeout or a server's error the machine may exist, and after a mismatch it does.
  const status = error instanceof EC2ServiceException ? (error.$metadata.httpStatusCode ?? 0) : 0;
  if (status < 400 || status >= 500 || status === 408 || code.startsWith('Idempotent')) {
    return { kind: 'unknown', message };
  }
  if (/boot.?mode|uefi/i.test(message)) return unavailable({ instanceType }, UNSUPPORTED_FOR);
  if (code === 'Unsupported') return unavailable({ instanceType, zone, capacityType }, UNSUPPORTED_FOR);
  if (code === 'AuthFailure.ServiceLinkedRoleCreationNotPermitted') {
    return unavailable({ capacityType }, QUOTA_SPENT_FOR);
  }
  // A cluster group is bound to the zone of its first instance, and a spread group takes seven in each.
  if (/placement ?group/i.test(message) && /zone|limit/i.test(message))
    return unavailable({ zone }, SOLD_OUT_FOR);
  if (ACCOUNT_WIDE.test(code)) return unavailable({}, QUOTA_SPENT_FOR);
  if (/^Tag|SecurityGroup/.test(code)) return faultOf(code, message, input);
  if (message.includes('not eligible for Free Tier')) return unavailable({ instanceType }, UNSUPPORTED_FOR);
  if (code.endsWith('LimitExceeded')) return unavailable({ instanceType }, QUOTA_SPENT_FOR);
  if (message.includes(instanceType)) return unavailable({ instanceType }, QUOTA_SPENT_FOR);
  // An account can turn this on for every launch, which no template shows.
  if (message.includes('is not a valid tag key')) {
    const advice = 'disable instance metadata tags in a launch template, or in the defaults of the account';
    return { kind: 'misconfigured', field: 'spec.launchTemplate', message: `${message}: ${advice}` };
  }
  const fault = faultOf(code, message, input);
  if (fault.doubt === 'profile') return fault;
  // What only the EFAs bring on must not stop the launches that have none.
  if (shape.variant && code.startsWith('InvalidParameter')) {
    return unavailable({ instanceType }, QUOTA_SPENT_FOR);
  }
  return fault;
}

const KEY_ADVICE =
  "The usual cause is a KMS key for its volumes that is disabled or that Updraft's role may not use, which can be the " +
  "account's default key for EBS. Allow kms:CreateGrant, Decrypt, DescribeKey, GenerateDataKeyWithoutPlaintext and " +
  'ReEncrypt* on it';

/** RunInstances can succeed and the instance end at once. This says why, for one that is no longer starting or running. */
export function ec2BootFailureOf(instance: Instance): Unavailable | undefined {
  const { InstanceId, State, StateReason } = instance;
  if (!State?.Name || State.Name === 'pending' || State.Name === 'running') return undefined;
  const { instanceType, zone, capacityType } = machineOf(instance);
  const reason = StateReason?.Message ?? StateReason?.Code ?? 'EC2 gives no reason';
  const message = `instance ${InstanceId} ended before it joined (${reason})`;
  const failure = { kind: 'unavailable', scope: {}, retryAfter: BROKEN_FOR, message } as const;
  // The code can be Client.InternalError where the message is more exact.
  if (reason.includes('VolumeLimitExceeded')) return { ...failure, retryAfter: QUOTA_SPENT_FOR };
  if (reason.includes('InvalidSnapshot')) return failure;
  if (/Client\.InternalError|KMS/.test(reason)) return { ...failure, message: `${message}. ${KEY_ADVICE}` };
  return { ...failure, scope: { instanceType, zone, capacityType }, retryAfter: SOLD_OUT_FOR };
}
