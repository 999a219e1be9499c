// The routes and the feed of `status --web`, over a cluster in memory.
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { StatusFeed } from '../../lib/tools/web/feed.ts';
import { statusSite } from '../../server/routes/status-web.ts';

export const TOKEN = '0123456789abcdef';

/** A test may replace the members of `source`. `snapshots` counts the times that the fleet was read. */
export function feedOver(world) {
  const source = {
    clock: world.clock,
    scope: 'all',
    snapshots: 0,
    isFresh: () => true,
    ping: async () => 'v1',
    removed: async () => undefined,
    snapshot() {
      source.snapshots++;
      return world.cluster.snapshot('all');
    },
  };
  return { source, feed: new StatusFeed(source) };
}

export async function startSite(
  world,
  { files = new Map([['index.html', 'page']]), token = TOKEN, port = 0 } = {},
) {
  const { source, feed } = feedOver(world);
  const errors = [];
  const server = statusSite({ token, files, feed, onError: (error) => errors.push(error) }).listen(
    port,
    '127.0.0.1',
  );
  await once(server, 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  const bound = server.address().port;
  return { server, source, errors, stop, port: bound, address: `http://127.0.0.1:${bound}/${token}/` };
}
