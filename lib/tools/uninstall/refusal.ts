import { findCondition, holds } from '../../api/conditions.ts';
import { RELEASED } from '../../api/node-claim.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { groupOf } from '../../capacity/node-group.ts';
import { someOf } from '../../model/messages.ts';
import { podsOfSecondScheduler, type Installation, type Tagged } from './inventory.ts';

export interface Intent {
  readonly mode: 'release' | 'drain';
  readonly clusterName: string;
  /** Whether this cluster's last leader went by that name. */
  readonly isLeadersName: boolean;
  readonly schedulerName: string | undefined;
}

/**
 * Finds claims with a Ready Node whose machine is not listed, which means that the cluster name or the account is
 * wrong.
 */
function unlistedClaims({ cluster }: Installation, tagged: readonly Tagged[]): ClaimRecord[] {
  const listed = new Set(tagged.map(({ machine }) => machine.providerId));
  return cluster.caches.claims.values().filter(
    (claim) =>
      cluster.hosts.hostOf(claim)?.node.ready &&
      !listed.has(claim.providerId ?? '') &&
      // A group's machine is released in either mode, and its owner may have ended it.
      groupOf(claim.shape) === undefined &&
      // A Node stays Ready for a while after its machine was told to end.
      findCondition(claim.conditions, 'Ready')?.reason !== 'Terminating',
  );
}

/** Another cluster's machines have neither claim nor Node here, and so would all be ended as strays. */
function areStrangers({ cluster }: Installation, tagged: readonly Tagged[]): boolean {
  const { hosts, caches } = cluster;
  const isKnown = ({ machine }: Tagged): boolean =>
    Boolean(hosts.hostOf(machine) ?? hosts.claimOf(machine)) ||
    caches.claims.get(machine.claim.name)?.uid === machine.claim.uid;
  return tagged.length > 0 && !tagged.some(isKnown);
}

/** Says why the uninstall must not start, if there is a reason. */
export async function whyNotUninstall(
  installation: Installation,
  tagged: readonly Tagged[],
  { mode, clusterName, isLeadersName, schedulerName }: Intent,
): Promise<string | undefined> {
  const stranded = await podsOfSecondScheduler(installation.client, schedulerName);
  if (stranded.length > 0) {
    return `pending pods name Updraft's scheduler, and nothing else would place them: ${someOf(stranded)}. Turn the second scheduler off in the chart, and then delete those pods.`;
  }
  if (!isLeadersName && areStrangers(installation, tagged)) {
    const ids = someOf(tagged.map(({ machine }) => machine.providerId));
    return `no machine tagged ${clusterName} has a Node or a claim here, so they may be another cluster's: ${ids}. Check --cluster-name and your kubeconfig.`;
  }
  const unlisted = unlistedClaims(installation, tagged);
  const names = (released: boolean): string =>
    someOf(
      unlisted.filter((claim) => holds(claim.conditions, RELEASED) === released).map(({ name }) => name),
    );
  if (names(false)) {
    return `the cloud lists no machine tagged ${clusterName} for ${names(false)}, whose nodes are Ready. Check --cluster-name, and the account and region.`;
  }
  if (mode === 'release' || unlisted.length === 0) return undefined;
  return `an earlier --release has untagged the machines of ${names(true)}, so they cannot be ended. Finish with --release.`;
}
