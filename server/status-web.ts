// Serves the live page of `status --web`.
import { randomBytes } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Cluster } from '../lib/fleet/live/cluster.ts';
import { onAbort, whenAborted } from '../lib/runtime/abort.ts';
import { MINUTE, systemClock as clock } from '../lib/runtime/clock.ts';
import { createLogger, describeError } from '../lib/runtime/logger.ts';
import { readHistory } from '../lib/tools/history/history.ts';
import { removedMachines } from '../lib/tools/web/bill.ts';
import { StatusFeed } from '../lib/tools/web/feed.ts';
import { livePageFiles } from '../lib/tools/web/files.ts';
import type { LiveOptions } from './cluster-flags.ts';
import { withConnection } from './live.ts';
import { statusSite } from './routes/status-web.ts';
import { interruption, print, printErrors } from './terminal.ts';
import { tuneV8 } from './v8-settings.ts';

const HOST = '127.0.0.1';

class PortError extends Error {}

interface PageOptions extends LiveOptions {
  readonly port?: number | undefined;
}

interface StatusPage {
  readonly address: string;
  /** Aborts when a browser first shows the cluster. */
  readonly opened: AbortSignal;
}

async function bind(server: Server, port: number): Promise<void> {
  try {
    await once(server.listen(port, HOST), 'listening');
  } catch (error) {
    const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const problem = isTaken ? 'is in use' : `cannot be opened (${describeError(error)})`;
    throw new PortError(`port ${port} ${problem}. Give another --port, or leave it out to get a free one.`);
  }
}

/** Resolves once the cluster has been read, or `signal` aborts. It rejects with the first failure before that. */
function firstReading(cluster: Cluster, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    onAbort(signal, resolve);
    const check = (): void => (cluster.synced && cluster.pools.settled ? resolve() : undefined);
    cluster.pools.changed.add(check);
    for (const { refreshed, failed } of cluster.caches.all) {
      refreshed.add(check);
      failed.add(reject);
    }
  });
}

/** Serves for as long as `work` takes. It throws if the cluster cannot be read at first, and outlasts later failures. */
export function withStatusPage(
  options: PageOptions,
  stop: AbortSignal,
  work: (page: StatusPage) => Promise<void>,
): Promise<void> {
  return withConnection(options, async ({ config, client, providers }) => {
    const { scope, updraftNamespace: namespace, port = 0 } = options;
    const cluster = new Cluster({ client, clock, logger: createLogger('silent'), namespace }, providers);
    const opened = new AbortController();
    const feed = new StatusFeed({
      clock,
      scope,
      isFresh: () => cluster.fresh,
      snapshot() {
        opened.abort();
        return cluster.snapshot(scope);
      },
      ping: () => client.version(),
      removed: async () => removedMachines(await readHistory({ client, namespace, now: clock.now() })),
    });
    const token = randomBytes(16).toString('hex');
    let toldAt = -Infinity;
    function onError(error: unknown): void {
      // The page asks every second and every watch fails alike, so one problem would fill the terminal.
      if (clock.now() - toldAt < MINUTE) return;
      toldAt = clock.now();
      printErrors([describeError(error)]);
    }
    const server = createServer(
      statusSite({ token, files: livePageFiles(config.getCurrentContext()), feed, onError }),
    );
    await bind(server, port);

    const done = new AbortController();
    const signal = AbortSignal.any([stop, done.signal]);
    setMaxListeners(0, signal);
    const read = firstReading(cluster, signal);
    const running = cluster.run(signal);
    try {
      await read;
      // The page can only say that the API server is lost. An expired login is one of many causes.
      for (const { failed } of cluster.caches.all) failed.add(onError);
      const address = `http://${HOST}:${(server.address() as AddressInfo).port}/${token}/`;
      if (!signal.aborted) await work({ address, opened: opened.signal });
    } finally {
      done.abort();
      server.close().closeAllConnections();
      await running;
    }
  });
}

/** Prints the page's address, and serves it until Ctrl-C. */
export async function showStatusPage(options: PageOptions): Promise<void> {
  tuneV8();
  const stop = interruption();
  try {
    await withStatusPage(options, stop, ({ address }) => {
      print(`Open ${address}\nThe page only reads the cluster. Press Ctrl-C to stop.\n`);
      return whenAborted(stop);
    });
  } catch (error) {
    if (!(error instanceof PortError)) throw error;
    printErrors([error.message]);
    process.exitCode = 1;
  }
}
