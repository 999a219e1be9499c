import type { WatchCache } from '../../kube/watch-cache.ts';
import { onAbort } from '../../runtime/abort.ts';

/** What every cache can do, whatever it holds. */
export type AnyCache = Pick<
  WatchCache<never, unknown>,
  'synced' | 'fresh' | 'run' | 'whenSynced' | 'onChange' | 'refreshed' | 'failed'
>;

/**
 * Keeps a cache from asking the API server for anything until `start` is called. From then until its first list it is
 * not fresh, so nothing is decided without it. Only a cache that starts before `first` has synced delays readiness.
 */
export function onDemand(cache: AnyCache, first: AnyCache): AnyCache & { readonly start: () => void } {
  let state: 'idle' | 'early' | 'late' = 'idle';
  let wake: (() => void) | undefined;
  return {
    refreshed: cache.refreshed,
    failed: cache.failed,
    onChange: (listener) => cache.onChange(listener),
    get synced() {
      return state !== 'early' || cache.synced;
    },
    get fresh() {
      return state === 'idle' || cache.fresh;
    },
    start() {
      if (state === 'idle') state = first.synced ? 'late' : 'early';
      wake?.();
    },
    async whenSynced(signal) {
      await first.whenSynced(signal);
      if (state === 'early') await cache.whenSynced(signal);
    },
    async run(signal) {
      if (state === 'idle' && !signal.aborted) {
        const started = new Promise<void>((resolve) => (wake = resolve));
        const stopListening = onAbort(signal, () => wake?.());
        await started;
        stopListening();
      }
      await cache.run(signal);
    },
  };
}
