import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Wire } from '../model/wire.ts';
import { ConfigMaps } from './builtin-types.ts';
import { KubeClient } from './client.ts';
import { isNotFound } from './errors.ts';

/** Sets some keys, removes those that are null, and leaves the others. The ConfigMap is created if it does not exist. */
export function mergeIntoConfigMap(
  client: Pick<KubeClient, 'patch' | 'create'>,
  metadata: { readonly namespace: string; readonly name: string },
  data: Record<string, string | null>,
): Promise<Wire<V1ConfigMap>> {
  return client.patch(ConfigMaps, metadata, { data }).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
    return client.create(ConfigMaps, { metadata, data });
  });
}
