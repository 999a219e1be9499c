import { API_VERSION } from '../api/kind.ts';

export interface EventTarget {
  apiVersion: string;
  kind: string;
  name: string;
  namespace?: string;
  uid: string;
}

export interface EventNote {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** A pod that does not exist yet has its events sent to the object that expects it. */
export function podTarget(pod: {
  readonly name: string;
  readonly uid: string;
  readonly shape: { readonly namespace: string };
  readonly expectedBy?: EventTarget;
}): EventTarget {
  const { name, uid, shape, expectedBy } = pod;
  return expectedBy ?? { apiVersion: 'v1', kind: 'Pod', name, namespace: shape.namespace, uid };
}

export function claimTarget({ name, uid }: { name: string; uid: string }): EventTarget {
  return { apiVersion: API_VERSION, kind: 'NodeClaim', name, uid };
}

export function poolTarget({ name, uid = '' }: { name: string; uid?: string }): EventTarget {
  return { apiVersion: API_VERSION, kind: 'NodePool', name, uid };
}
