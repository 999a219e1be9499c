import supertest from 'supertest';
import { expect, test } from 'vitest';
import { startSite, TOKEN } from '../../support/status-site.ts';
import { launchedFor } from '../controllers/world.ts';

const UPDATE = `/${TOKEN}/update`;

async function start() {
  const site = await startSite(await launchedFor(1, { cpu: 1 }));
  return { ...site, http: supertest(site.server) };
}

test('serves the page and its updates at the address with the token, under a strict policy', async () => {
  const { http, port } = await start();
  const { headers } = await http.get(`/${TOKEN}/`).expect(200, 'page').expect('Content-Type', /html/);
  expect(headers['content-security-policy']).toMatch(/^default-src 'none';.*frame-ancestors 'none'$/);
  expect(headers['content-security-policy']).not.toMatch(/unsafe|http|\*/);
  expect(headers).toMatchObject({ 'referrer-policy': 'no-referrer', 'cache-control': 'no-store' });
  await http.get(`/${TOKEN}`).expect(302).expect('Location', `/${TOKEN}/`);
  await http
    .get(`/${TOKEN}/`)
    .set({ 'Sec-Fetch-Site': 'cross-site', 'Sec-Fetch-Dest': 'document' })
    .expect(200);
  await http.get(`/${TOKEN}/other.js`).expect(404);
  await http
    .get(UPDATE)
    .set('Origin', `http://127.0.0.1:${port}`)
    .expect(200, /default-1/);
  await http
    .get(UPDATE)
    .set('Host', 'localhost:9000')
    .expect(200, /default-1/);
});

test.each([
  ['no token', '/update', {}],
  ['no token', '/', {}],
  ['part of the token', `/${TOKEN.slice(1)}/update`, {}],
  ['more than the token', `/${TOKEN}0/update`, {}],
  ['another host', UPDATE, { Host: 'example.test' }],
  ['a host that begins like loopback', UPDATE, { Host: '127.0.0.1.example.test' }],
  ['a host that ends like loopback', UPDATE, { Host: 'notlocalhost' }],
  ['another origin', UPDATE, { Origin: 'http://example.test' }],
  ['the origin of another port', UPDATE, { Origin: 'http://127.0.0.1:1' }],
  ['an opaque origin', UPDATE, { Origin: 'null' }],
  ["another site's script tag", UPDATE, { 'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Dest': 'script' }],
])('refuses %s, and reads nothing for it', async (_what, path, headers) => {
  const { http, source } = await start();
  const response = await http.get(path).set(headers).expect(403);
  expect(JSON.stringify([response.text, response.headers])).not.toContain(TOKEN);
  expect(source.snapshots).toBe(0);
});

test.each(['post', 'put', 'patch', 'delete', 'options', 'head'])('refuses %s', async (method) => {
  const { http } = await start();
  expect(await http[method](UPDATE)).toMatchObject({ status: 405, headers: { allow: 'GET' } });
});

test.each(['page=-1&order=constructor&span=year&filter=a&filter=b', 'page=99'])(
  '%s still shows the nodes',
  async (query) => {
    const { http } = await start();
    expect((await http.get(`${UPDATE}?${query}`)).body.regions.nodes).toContain('row:default-1');
  },
);

test('a failure goes to the terminal and not to the page, and the next update works', async () => {
  const { http, source, errors } = await start();
  const snapshot = source.snapshot.bind(source);
  source.snapshot = () => {
    throw new Error('private');
  };
  await http.get(UPDATE).expect(500, 'The cluster could not be read.\n');
  expect(errors).toEqual([new Error('private')]);
  source.snapshot = snapshot;
  await http.get(UPDATE).expect(200);
});
