import { formatDuration } from '../../model/duration.ts';
import { CAPACITY_TYPES, Label } from '../../model/labels.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { OneOffering, Unavailable } from '../provider.ts';
import type { MachineObject } from './kinds.ts';

/** Providers retry a failed launch for ever, and an early failure may be a passing one. */
const PATIENCE_WITH_ERRORS = 2 * MINUTE;

const SHORTEST_REFUSAL = 3 * MINUTE;
const LONGEST_DETAIL = 300;

export function offeringOf({ metadata: { labels, annotations } }: MachineObject): OneOffering {
  return {
    instanceType: annotations[Label.instanceType] ?? '',
    zone: annotations[Label.zone] ?? '',
    capacityType: CAPACITY_TYPES.find((type) => type === labels[Label.capacityType]) ?? 'on-demand',
  };
}

function conditionOf(
  { status }: MachineObject,
  type: string,
): MachineObject['status']['conditions'][number] | undefined {
  return status.conditions.find((each) => each.type === type);
}

/** Its phase, and what it waits for. */
export function describeProgress(machine: MachineObject): string {
  const awaited = ['BootstrapConfigReady', 'InfrastructureReady']
    .map((type) => conditionOf(machine, type))
    .find((condition) => condition?.status === 'False');
  const detail = awaited ? ` (${awaited.type}: ${awaited.message || awaited.reason})` : '';
  return `is ${machine.status.phase}${detail.slice(0, LONGEST_DETAIL)}`;
}

function faultOf(machine: MachineObject, timeout: number, now: number): string | undefined {
  const { metadata, status } = machine;
  if (metadata.deletionTimestamp) return 'was deleted before it had a Node';
  const { failureReason, failureMessage = failureReason } = status.deprecated?.v1beta1 ?? {};
  if (failureMessage || status.phase === 'Failed')
    return `failed: ${failureMessage?.slice(0, LONGEST_DETAIL) ?? 'it gives no reason'}`;

  // Nothing is done for a paused Machine, so its time starts again afterwards.
  const pause = conditionOf(machine, 'Paused');
  if (status.nodeRef || pause?.status === 'True') return undefined;
  const since = Math.max(
    Date.parse(metadata.creationTimestamp),
    Date.parse(pause?.lastTransitionTime ?? '') || 0,
  );
  const infrastructure = conditionOf(machine, 'InfrastructureReady');
  const isErring = infrastructure?.status === 'False' && infrastructure.reason.endsWith('Failed');
  const limit = isErring ? Math.min(timeout, PATIENCE_WITH_ERRORS) : timeout;
  if (now < since + limit) return undefined;
  return `has no Node after ${formatDuration(limit)}, and ${describeProgress(machine)}`;
}

/** Cluster API has no error for a lack of capacity, so any Machine that does not come up speaks for its offering. */
export function failureOf(machine: MachineObject, timeout: number, now: number): Unavailable | undefined {
  const fault = faultOf(machine, timeout, now);
  if (fault === undefined) return undefined;
  return {
    kind: 'unavailable',
    scope: offeringOf(machine),
    // Longer than a timeout, or two offerings that never boot would take turns.
    retryAfter: Math.max(SHORTEST_REFUSAL, 2 * timeout),
    message: `Machine ${machine.metadata.name} ${fault}`,
  };
}
