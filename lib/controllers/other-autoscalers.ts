import { Label } from '../model/labels.ts';
import type { Scope } from '../model/pod-record.ts';
import type { Controller } from './controller.ts';
import type { Uses } from './services.ts';

/** Logs each time that scope `all` narrows because another autoscaler is running, at start too, and when it widens. */
export function otherAutoscalers(
  { clock, cluster, logger }: Uses<'clock' | 'cluster' | 'logger'>,
  scope: Scope,
): Controller {
  let wasRunning = false;
  return {
    name: 'other-autoscalers',
    watch(enqueue) {
      if (scope !== 'all') return [];
      enqueue('');
      return cluster.caches.otherAutoscalers.map((cache) => cache.onChange(() => enqueue('')));
    },
    async reconcile() {
      const other = cluster.otherAutoscaler;
      if (other && !wasRunning) {
        logger.warn(
          { autoscaler: other.description },
          `another autoscaler is running, so only pods that opt in are served: give them the label ${Label.managed}: "true", or stop it`,
        );
      }
      if (!other && wasRunning) logger.info('the other autoscaler has stopped, so all pods are served');
      wasRunning = other !== undefined;
      return other && { after: other.aliveUntil - clock.now() };
    },
  };
}
