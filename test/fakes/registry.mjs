// A container registry on loopback, after the OCI distribution specification and Docker's token authentication
// (https://distribution.github.io/distribution/spec/auth/token/). It is JavaScript so that a benchmark can load it.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';

const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

const TYPES = {
  oci: {
    index: 'application/vnd.oci.image.index.v1+json',
    manifest: 'application/vnd.oci.image.manifest.v1+json',
    config: 'application/vnd.oci.image.config.v1+json',
    layer: 'application/vnd.oci.image.layer.v1.tar+gzip',
  },
  docker: {
    index: 'application/vnd.docker.distribution.manifest.list.v2+json',
    manifest: 'application/vnd.docker.distribution.manifest.v2+json',
    config: 'application/vnd.docker.container.image.v1+json',
    layer: 'application/vnd.docker.image.rootfs.diff.tar.gzip',
  },
};

/**
 * `login` is `USER:TOKEN`, or `:TOKEN` for a refresh token. `scheme` is `bearer`, `basic` or `none`. `intercept` may
 * answer a request in the registry's place, and then returns true.
 */
export async function startRegistry({ login, scheme = login ? 'bearer' : 'none', intercept } = {}) {
  const contents = new Map();
  const requests = [];
  const bearer = randomBytes(24).toString('hex');
  const basic = login && `Basic ${Buffer.from(login).toString('base64')}`;

  async function issueToken(request, response) {
    const refreshToken = new URLSearchParams(await text(request)).get('refresh_token');
    if (request.method === 'POST' && login === `:${refreshToken}`)
      return response.end(JSON.stringify({ access_token: bearer }));
    if (request.method === 'POST') return response.writeHead(404).end();
    if (request.headers.authorization !== basic) return response.writeHead(401).end();
    return response.end(JSON.stringify({ token: bearer }));
  }

  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url, 'http://registry');
    const { authorization, accept = '' } = request.headers;
    requests.push({ url: request.url, authorization });
    if (intercept?.(request, response)) return;
    if (pathname === '/token') return void issueToken(request, response);
    if (scheme !== 'none' && authorization !== (scheme === 'basic' ? basic : `Bearer ${bearer}`)) {
      const challenge =
        scheme === 'basic' ? 'Basic realm="fake"' : `Bearer realm="http://${host}/token",service="fake"`;
      return void response.writeHead(401, { 'www-authenticate': challenge }).end();
    }
    const found = contents.get(pathname);
    if (!found || (pathname.includes('/manifests/') && !accept.includes(found.mediaType)))
      return void response.writeHead(404).end('{"errors":[{"code":"MANIFEST_UNKNOWN"}]}');
    const { mediaType, digest, bytes } = found;
    const headers = { 'content-type': mediaType, 'content-length': bytes.length };
    response.writeHead(200, { ...headers, 'docker-content-digest': digest }).end(bytes);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;

  /** Stores an image whose layers are tar files, and returns its digest. With `index`, it has one for each platform. */
  function push(name, { layers = [], platforms = ['linux/amd64'], index = false, format = 'oci' } = {}) {
    const [repository, tag] = name.split(':');
    const types = TYPES[format];
    const store = (folder, mediaType, content) => {
      const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
      const digest = digestOf(bytes);
      contents.set(`/v2/${repository}/${folder}/${digest}`, { mediaType, digest, bytes });
      return { mediaType, digest, size: bytes.length };
    };
    const document = (mediaType, fields) =>
      store('manifests', mediaType, { schemaVersion: 2, mediaType, ...fields });
    const manifests = platforms.map((each) => {
      const [os, architecture] = each.split('/');
      const rootfs = { type: 'layers', diff_ids: layers.map(digestOf) };
      const config = { os, architecture, rootfs, config: { Labels: { name } } };
      const manifest = document(types.manifest, {
        config: store('blobs', types.config, config),
        layers: layers.map((tar) => store('blobs', types.layer, gzipSync(tar, { level: 1 }))),
      });
      return { ...manifest, platform: { os, architecture } };
    });
    const { digest } = index ? document(types.index, { manifests }) : manifests[0];
    const path = `/v2/${repository}/manifests`;
    contents.set(`${path}/${tag}`, contents.get(`${path}/${digest}`));
    return digest;
  }

  async function stop() {
    if (!server.listening) return;
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
  }

  return { host, bearer, requests, push, stop };
}
