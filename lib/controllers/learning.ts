import { LEARNED_CONFIG_MAP } from '../fleet/live/caches.ts';
import { mergeIntoConfigMap } from '../kube/config-maps.ts';
import type { Controller } from './controller.ts';
import type { Uses } from './services.ts';

/** Saves learned capacity, images and devices, so that they outlive both this process and the nodes that they came from. */
export function learning({
  client,
  cluster,
  logger,
  namespace,
}: Uses<'client' | 'cluster' | 'logger' | 'namespace'>): Controller {
  const sources = [cluster.learned, cluster.cachedImages, cluster.learnedDevices];
  return {
    name: 'learning',
    watch(enqueue) {
      enqueue(LEARNED_CONFIG_MAP);
      return sources.map(({ changed }) => changed.add(() => enqueue(LEARNED_CONFIG_MAP)));
    },
    async reconcile(name) {
      const data = Object.fromEntries(sources.flatMap((source) => Object.entries(source.unsaved())));
      if (Object.keys(data).length === 0) return;
      const saved = await mergeIntoConfigMap(client, { namespace, name }, data);
      cluster.caches.learned.observe(saved);
      logger.info({ entries: Object.keys(data) }, 'saved learned capacity');
    },
  };
}
