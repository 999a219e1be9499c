import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const KINDS = { 'access-entries': 'accessEntry', 'pod-identity-associations': 'association' };

/** Describes `clusters`, and stores their access entries and Pod Identity associations, which moto does not have. */
export async function startEks(clusters) {
  const made = [];
  function answer(method, [name, kind, id], body) {
    if (!kind) return { cluster: clusters.find((cluster) => cluster.name === name) };
    if (method === 'POST') {
      const associationId = `a-${made.length}`;
      made.push({ kind, clusterName: name, associationId, ...JSON.parse(body) });
      return { [KINDS[kind]]: made.at(-1) };
    }
    return { [KINDS[kind]]: made.find((each) => [each.principalArn, each.associationId].includes(id)) };
  }
  async function serve(request, response) {
    const path = request.url.split('/').slice(2).map(decodeURIComponent);
    const found = answer(request.method, path, await text(request));
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(found));
  }
  const server = createServer((request, response) => void serve(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    made: (kind, cluster) => made.filter((each) => each.kind === kind && each.clusterName === cluster),
    stop: () => server.close().closeAllConnections(),
  };
}
