import { LRUCache } from 'lru-cache';
import { mergeIntoConfigMap } from '../kube/config-maps.ts';
import { HOUR, MINUTE, SECOND, type Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import { keyReaders, type ClusterFacts, type Environment, type KeyRef } from './environment.ts';
import { discoverFacts, type FactSources } from './environment-facts.ts';

/** Long enough for a burst of launches to share one read, and short enough for a rotated token. */
const KEY_LIFE = 10 * SECOND;
const FACT_LIFE = MINUTE;
const MOST_KEPT = 256;

export interface LiveSettings extends FactSources {
  readonly clusterName: string;
  readonly launches?: boolean;
  readonly clock: Clock;
  readonly logger: Logger;
}

/** Callers share a read that is under way, and a failure is not kept. */
function cached<T>(clock: Clock, ttl: number): (key: string, read: () => Promise<T>) => Promise<T> {
  const reads = new LRUCache<string, Promise<T>>({ max: MOST_KEPT, ttl, perf: clock, ttlResolution: 0 });
  return (key, read) => {
    const known = reads.get(key);
    if (known) return known;
    const reading = read();
    reads.set(key, reading);
    reading.catch(() => reads.delete(key));
    return reading;
  };
}

/** The environment of a running cluster. It reads nothing until a provider asks. */
export function liveEnvironment(settings: LiveSettings): Environment {
  const { client, clock, logger, clusterName, namespace } = settings;
  const { secret, configMap } = keyReaders(client, namespace);
  const keys = cached<string | undefined>(clock, KEY_LIFE);
  const facts = cached<ClusterFacts>(clock, FACT_LIFE);
  const said = new LRUCache<string, true>({ max: MOST_KEPT, ttl: HOUR, perf: clock, ttlResolution: 0 });

  // Node classes are resolved again and again, and say the same each time.
  function warn(message: string): void {
    if (said.has(message)) return;
    said.set(message, true);
    logger.warn(message);
  }

  const keep = ({ name, key }: KeyRef, text: string): Promise<void> =>
    mergeIntoConfigMap(client, { namespace, name }, { [key]: text }).then(() => undefined);

  return {
    clusterName,
    launches: settings.launches,
    clock,
    logger,
    client,
    objects: client,
    secret: (ref) => keys(`Secret/${ref.name}/${ref.key}`, () => secret(ref)),
    configMap: (ref) => keys(`ConfigMap/${ref.name}/${ref.key}`, () => configMap(ref)),
    keep: settings.launches ? keep : undefined,
    clusterFacts: () => facts('cluster', () => discoverFacts(settings, warn)),
    warn,
  };
}
