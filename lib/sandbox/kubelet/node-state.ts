import type { V1Node, V1Taint } from '@kubernetes/client-node';
import { parseResources, type Resources } from '../../model/resources.ts';
import type { Wire } from '../../model/wire.ts';

/** What the simulated kubelet remembers of a Node. */
export interface NodeState {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string | undefined;
  readonly providerId: string | undefined;
  readonly ready:
    { readonly status: string; readonly reason?: string; readonly message?: string } | undefined;
  readonly taints: readonly Wire<V1Taint>[];
  readonly allocatable: Resources;
}

export function nodeState({ metadata, spec, status }: Wire<V1Node>): NodeState {
  return {
    name: metadata?.name ?? '',
    uid: metadata?.uid ?? '',
    resourceVersion: metadata?.resourceVersion,
    providerId: spec?.providerID,
    ready: status?.conditions?.find(({ type }) => type === 'Ready'),
    taints: spec?.taints ?? [],
    allocatable: parseResources(status?.allocatable),
  };
}

export function isReady(node: NodeState | undefined): boolean {
  return node?.ready?.status === 'True';
}

const HEALTH_TAINTS: Record<string, string> = {
  False: 'node.kubernetes.io/not-ready',
  Unknown: 'node.kubernetes.io/unreachable',
};

/** The taints that the node lifecycle controller would leave, if they differ from the Node's. */
export function correctedTaints({ ready, taints }: NodeState): Wire<V1Taint>[] | undefined {
  const due = HEALTH_TAINTS[ready?.status ?? ''];
  const kept = taints.filter(({ key }) => key === due || !Object.values(HEALTH_TAINTS).includes(key));
  if (due && !kept.some(({ key }) => key === due)) return [...kept, { key: due, effect: 'NoSchedule' }];
  return kept.length < taints.length ? kept : undefined;
}
