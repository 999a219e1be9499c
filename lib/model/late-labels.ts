// The kubelet, the cloud controller and CSI drivers copy some well-known labels to keys of their own once a node
// is up. Volumes and older charts select by those keys, so a node that is planned or booting must count as having them.
import { Label, labelValue, twinSource, type Labels } from './labels.ts';
import { allows, type Requirement } from './selector.ts';
import { twinValue } from './twin-labels.ts';

/** Kubernetes' older keys, each with the one that replaced it. */
const DEPRECATED_LABELS: ReadonlyMap<string, string> = new Map([
  ['beta.kubernetes.io/arch', Label.arch],
  ['beta.kubernetes.io/os', Label.os],
  ['beta.kubernetes.io/instance-type', Label.instanceType],
  ['failure-domain.beta.kubernetes.io/region', Label.region],
  ['failure-domain.beta.kubernetes.io/zone', Label.zone],
]);

const AZURE_DISK_ZONE = 'topology.disk.csi.azure.com/zone';

const COPIED_FROM = new Map<string, string>([
  ...DEPRECATED_LABELS,
  ['topology.ebs.csi.aws.com/zone', Label.zone],
  [AZURE_DISK_ZONE, Label.zone],
]);

/** This is not a valid label value, so no selector can name it. */
const FUTURE_HOSTNAME = '?';

/** The well-known label of which this one is a copy, if it is one. */
export const copiedFrom = (key: string): string | undefined => COPIED_FROM.get(key) ?? twinSource(key);

function lateValue(labels: Labels, key: string): string | undefined {
  if (key === Label.hostname) return FUTURE_HOSTNAME;
  // Outside any zone, the zone label holds the number of a fault domain, and Azure's disk driver reports no zone.
  if (key === AZURE_DISK_ZONE && /^\d+$/.test(labels[Label.zone] ?? '')) return '';
  const source = COPIED_FROM.get(key);
  return source ? labelValue(labels, source) : twinValue(labels, key);
}

/** A label's value, or the one that a node of Updraft's is yet to be given. */
export function eventualValue(labels: Labels, key: string): string | undefined {
  return labelValue(labels, key) ?? (labels[Label.managed] === 'true' ? lateValue(labels, key) : undefined);
}

/** Whether a node meets the requirement, counting the labels that one of Updraft's is yet to be given. */
export function willSatisfy(requirement: Requirement, labels: Labels): boolean {
  return allows(requirement, eventualValue(labels, requirement.key));
}
