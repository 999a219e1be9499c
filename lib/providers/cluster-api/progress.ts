import { formatDuration } from '../../model/duration.ts';
import { CAPACITY_TYPES, Label } from '../../model/labels.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { Misconfigured, OneOffering, Unavailable } from '../provider.ts';
import type { MachineObject } from './kinds.ts';

/** Providers retry a failed launch for ever, and one failure may be a passing one. */
const PATIENCE_WITH_ERRORS = 2 * MINUTE;
/** By default, Kubernetes evicts the pods of a Node that has been silent for this long. */
const LONGEST_SILENCE = 5 * MINUTE;
/** The reasons of InfrastructureReady that leave no doubt: two of CAPA's, and Cluster API's own. */
const ENDED = ['InstanceTerminated', 'InstanceStopped', 'ObjectDeleted'];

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

/** When the condition last changed, or 0 if it does not say. */
function changedAt(machine: MachineObject, type: string): number {
  return Date.parse(conditionOf(machine, type)?.lastTransitionTime ?? '') || 0;
}

function reportedFailure({ status }: MachineObject): string | undefined {
  const { failureReason, failureMessage = failureReason } = status.deprecated?.v1beta1 ?? {};
  if (!failureMessage && status.phase !== 'Failed') return undefined;
  return failureMessage?.slice(0, LONGEST_DETAIL) ?? 'it gives no reason';
}

/**
 * Whether the Machine has outlived its instance. Cluster API leaves such a Machine for a health check to remove.
 * Neither a failure nor a false InfrastructureReady is proof alone: CAPZ reports both of a VM that still runs, and
 * a failure is never taken back. So the Node must agree.
 */
export function hasLostInstance(machine: MachineObject, now: number): boolean {
  const infrastructure = conditionOf(machine, 'InfrastructureReady');
  const isDown = infrastructure?.status === 'False';
  if (isDown && ENDED.includes(infrastructure.reason)) return true;
  const hasFailed = reportedFailure(machine) !== undefined;
  const node = conditionOf(machine, 'NodeReady');
  if (!node || !machine.status.nodeRef) return hasFailed;
  if (node.reason === 'NodeDeleted') return hasFailed || isDown;
  const isSilent = node.reason === 'NodeReadyUnknown';
  return hasFailed && isSilent && now >= changedAt(machine, 'NodeReady') + LONGEST_SILENCE;
}

/** The error that the infrastructure provider met in its last try, if the Machine shows it. */
export function launchErrorOf(machine: MachineObject): string | undefined {
  const { status, reason = '', message } = conditionOf(machine, 'InfrastructureReady') ?? {};
  return status === 'False' && reason.endsWith('Failed') ? message || reason : undefined;
}

/** A provider's error, and since when Updraft has seen it fail with no break. */
export interface LaunchError {
  readonly message: string;
  readonly since: number;
}

function awaitsBootData(machine: MachineObject): boolean {
  const status = conditionOf(machine, 'BootstrapConfigReady')?.status ?? 'True';
  return status !== 'True' && !machine.spec.providerID;
}

function faultOf(
  machine: MachineObject,
  timeout: number,
  now: number,
  error?: LaunchError,
): string | undefined {
  const { metadata, status } = machine;
  if (metadata.deletionTimestamp) return 'was deleted before it had a Node';
  const failure = reportedFailure(machine);
  if (failure) return `failed: ${failure}`;
  if (status.nodeRef || conditionOf(machine, 'Paused')?.status === 'True') return undefined;

  // Nothing is launched for a Machine that is paused or has no boot data, so its time starts again afterwards.
  const hasBootData = conditionOf(machine, 'BootstrapConfigReady')?.status === 'True';
  const since = Math.max(
    Date.parse(metadata.creationTimestamp),
    changedAt(machine, 'Paused'),
    hasBootData ? changedAt(machine, 'BootstrapConfigReady') : 0,
  );
  if (error && now >= Math.max(since, error.since) + PATIENCE_WITH_ERRORS)
    return `has failed to launch for ${formatDuration(PATIENCE_WITH_ERRORS)}: ${error.message.slice(0, LONGEST_DETAIL)}`;
  if (now < since + timeout) return undefined;
  return `has no Node after ${formatDuration(timeout)}, and ${describeProgress(machine)}`;
}

/** Cluster API has no error for a lack of capacity, so any Machine that does not come up speaks for its offering. */
export function failureOf(
  machine: MachineObject,
  timeout: number,
  now: number,
  error?: LaunchError,
): Unavailable | undefined {
  const fault = faultOf(machine, timeout, now, error);
  if (fault === undefined) return undefined;
  return {
    kind: 'unavailable',
    scope: offeringOf(machine),
    // Longer than a timeout, or two offerings that never boot would take turns.
    retryAfter: Math.max(SHORTEST_REFUSAL, 2 * timeout),
    message: `Machine ${machine.metadata.name} ${fault}`,
  };
}

/** A Machine that fails for want of boot data never asked for an instance, so its class is at fault and no offering. */
export function bootDataFailureOf(
  machine: MachineObject,
  timeout: number,
  now: number,
): Misconfigured | undefined {
  const isWaiting = awaitsBootData(machine) && !machine.metadata.deletionTimestamp;
  const fault = isWaiting && faultOf(machine, timeout, now);
  if (!fault) return undefined;
  const message = `no boot data was made: Machine ${machine.metadata.name} ${fault}. Check the Secrets that the template reads, and the bootstrap provider's log`;
  return { kind: 'misconfigured', field: 'spec.bootstrapTemplateRef', message };
}
