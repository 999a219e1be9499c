import { ConfigMaps, Secrets } from '../kube/builtin-types.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';

/** A key of a Secret or ConfigMap. It has no namespace: only Updraft's own is ever read. */
export interface KeyRef {
  readonly name: string;
  readonly key: string;
}

/** What boot data needs to know of the cluster. A field is absent if it was neither given nor discovered. */
export interface ClusterFacts {
  readonly endpoint?: string;
  /** PEM. */
  readonly certificateAuthority?: string;
  readonly serviceCidr?: string;
  /** As in `1.34`. */
  readonly version?: string;
  /** The API server says that it is EKS's, so AWS knows the facts that are absent here. */
  readonly isEks?: true;
  /** The endpoint is the address of one API server, which may be replaced. */
  readonly isOneServer?: true;
}

/** All that a provider is given. `serve` backs it with the cluster, and `plan` with the input files. */
export interface Environment {
  readonly clusterName: string;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Set in `serve`, whose credentials are the ones that launch. Tools and shadow mode may only be able to read. */
  readonly launches?: boolean;
  /** Absent in `plan`, which only resolves and previews. */
  readonly client: KubeClient | undefined;
  /** Any object of the cluster, or of the input. */
  readonly objects: Pick<KubeClient, 'get' | 'list'>;
  /** Undefined when the object or the key does not exist. */
  readonly secret: (ref: KeyRef) => Promise<string | undefined>;
  readonly configMap: (ref: KeyRef) => Promise<string | undefined>;
  /** Writes one key of a ConfigMap, and makes that if need be. Only `serve` has it. */
  readonly keep?: (ref: KeyRef, text: string) => Promise<void>;
  clusterFacts(): Promise<ClusterFacts>;
  /** Something that the user should know, but that stops nothing. */
  warn(message: string): void;
}

function valueAt(map: Readonly<Record<string, string>> | undefined, key: string): string | undefined {
  return map && Object.hasOwn(map, key) ? map[key] : undefined;
}

function decoded(base64: string | undefined): string | undefined {
  return base64 && Buffer.from(base64, 'base64').toString();
}

/** Reads the Secrets and ConfigMaps of one namespace. */
export function keyReaders(
  objects: Pick<KubeClient, 'get'>,
  namespace: string,
): Pick<Environment, 'secret' | 'configMap'> {
  return {
    async secret({ name, key }) {
      const secret = await objects.get(Secrets, { namespace, name });
      // Only a file has stringData: the API server folds it into data.
      return valueAt(secret?.stringData, key) ?? decoded(valueAt(secret?.data, key));
    },
    async configMap({ name, key }) {
      const map = await objects.get(ConfigMaps, { namespace, name });
      return valueAt(map?.data, key) ?? decoded(valueAt(map?.binaryData, key));
    },
  };
}
