// A process that stands in for the API server of a fleet. It has no scheduler and no kubelets, and checks no write.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { constants, setPriority } from 'node:os';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import jsonPatch from 'fast-json-patch';
import { answerCalls } from './calls.mjs';
import { asText, fleet, pendingPod, PODS_PER_NODE } from './fleet-objects.mjs';

const PATH = /^\/(?:api|apis\/[^/]+)\/v\w+(?:\/namespaces\/[^/]+(?=\/))?\/([^/]+)(?:\/([^/]+))?/;

// A real API server has cores of its own, so this one takes only what `serve` leaves.
setPriority(constants.priority.PRIORITY_LOW);

const { stored, generated } = fleet(Number(process.argv[2]));
const kinds = new Map();
let writes = {};
let version = 1;

function kindOf(plural) {
  if (!kinds.has(plural)) kinds.set(plural, { objects: new Map(), watches: new Set(), log: [] });
  return kinds.get(plural);
}

const stamped = (object, at) => ({
  ...object,
  metadata: { ...object.metadata, resourceVersion: String(at) },
});

function emit(plural, type, given) {
  const object = stamped(given, ++version);
  const line = `${asText({ type, object })}\n`;
  const { watches, log } = kindOf(plural);
  log.push({ version, line });
  for (const watch of watches) watch.write(line);
  return object;
}

function store(plural, type, given) {
  const object = emit(plural, type, given);
  kindOf(plural).objects.set(object.metadata.name, object);
  return object;
}

function merged(object, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...object };
  for (const [key, value] of Object.entries(patch))
    result[key] = value === null ? undefined : merged(result[key], value);
  return result;
}

function list(plural, query) {
  const all = query.has('labelSelector') ? [] : [...kindOf(plural).objects.values()];
  const { count, at } = generated[plural] ?? { count: all.length };
  const from = Number(query.get('continue'));
  const to = Math.min(count, from + (Number(query.get('limit')) || count));
  const items = Array.from({ length: to - from }, (_, n) => (at ? stamped(at(from + n), 1) : all[from + n]));
  const next = to < count ? String(to) : '';
  return { next, text: asText({ items, metadata: { resourceVersion: String(version), continue: next } }) };
}

const prepared = new Map();

/** The next page is made while the client reads this one. */
function sendPage(response, plural, query) {
  const keyOf = () => `${plural}/${query.get('continue')}`;
  const page = prepared.get(keyOf()) ?? list(plural, query);
  prepared.delete(keyOf());
  response.end(page.text, () => {
    query.set('continue', page.next);
    if (page.next) prepared.set(keyOf(), list(plural, query));
  });
}

async function respond(request, response) {
  const { pathname, searchParams: query } = new URL(request.url, 'http://127.0.0.1');
  const [, plural, name] = PATH.exec(pathname) ?? [];
  const { objects, watches, log } = kindOf(plural);
  const send = (code, body) => response.writeHead(code).end(JSON.stringify(body));
  if (pathname === '/version') return send(200, { gitVersion: 'v1.34.3' });
  if (query.has('watch')) {
    response.flushHeaders();
    for (const each of log)
      if (each.version > Number(query.get('resourceVersion'))) response.write(each.line);
    watches.add(response);
    setTimeout(() => watches.delete(response) && response.end(), query.get('timeoutSeconds') * 1000);
    return;
  }
  if (request.method !== 'GET') writes[plural] = (writes[plural] ?? 0) + 1;
  if (request.method === 'POST') {
    const { metadata, ...rest } = await json(request);
    const given = { uid: randomUUID(), creationTimestamp: new Date().toISOString(), generation: 1 };
    const object = store(plural, 'ADDED', { ...rest, metadata: { ...given, ...metadata } });
    server.emit(plural);
    return send(201, object);
  }
  if (plural && !name) return sendPage(response, plural, query);
  if (!objects.has(name)) return send(404, { kind: 'Status', reason: 'NotFound', code: 404 });
  if (request.method === 'GET' || request.method === 'DELETE') return send(200, objects.get(name));
  const change = await json(request);
  const changed = Array.isArray(change)
    ? jsonPatch.applyPatch(objects.get(name), change, false, false).newDocument
    : merged(objects.get(name), change);
  return send(200, store(plural, 'MODIFIED', changed));
}

for (const [plural, objects] of Object.entries(stored))
  for (const object of objects) kindOf(plural).objects.set(object.metadata.name, stamped(object, 1));
const server = http.createServer((request, response) => void respond(request, response));
server.keepAliveTimeout = 0;
await once(server.listen(0, '127.0.0.1'), 'listening');

const generations = new Map();
let turn = 0;

/** Ten events: a Deployment's pod is replaced, seven pods report their status, and so does a node. */
function churnOnce() {
  const { pods, nodes } = generated;
  const node = (++turn * 7919) % nodes.count;
  const index = (node + 1) * PODS_PER_NODE - 1;
  const generation = generations.get(index) ?? 0;
  generations.set(index, generation + 1);
  emit('pods', 'ADDED', pods.at(index, generation + 1));
  emit('pods', 'DELETED', pods.at(index, generation));
  for (let n = 0; n < 7; n++) {
    const other = ((node + n * 61) % nodes.count) * PODS_PER_NODE + ((turn + n * 4) % (PODS_PER_NODE - 1));
    emit('pods', 'MODIFIED', pods.at(other));
  }
  emit('nodes', 'MODIFIED', nodes.at(node));
  return 10;
}

answerCalls({
  port: () => server.address().port,
  get: (plural, name) => kindOf(plural).objects.get(name),
  add: (plural, object) => store(plural, 'ADDED', object),
  /** By kind, since the last call. */
  takeWrites() {
    const taken = writes;
    writes = {};
    return taken;
  },
  async churn(perSecond, seconds) {
    const startedAt = performance.now();
    let events = 0;
    while (events < perSecond * seconds) {
      events += churnOnce();
      await sleep(Math.max(0, startedAt + (1000 * events) / perSecond - performance.now()));
    }
    return events;
  },
  /** Milliseconds from a pod with no owner turning unschedulable to the next claim. */
  async lonePod(name, requests) {
    const startedAt = performance.now();
    emit('pods', 'ADDED', pendingPod(name, name, requests));
    await once(server, 'nodeclaims', { signal: AbortSignal.timeout(60_000) });
    return performance.now() - startedAt;
  },
  /** Makes the pods of these Deployments pending. */
  async burst(apps) {
    for (const [index, { replicas }] of apps.entries())
      store('replicasets', 'ADDED', {
        metadata: { name: `app-${index}`, namespace: 'team-0' },
        spec: { replicas },
      });
    for (const [index, { cpu, memory, replicas }] of apps.entries()) {
      const requests = { cpu: `${cpu}m`, memory: `${memory}Mi` };
      for (let n = 0; n < replicas; n++)
        emit('pods', 'ADDED', pendingPod(`app-${index}-${n}`, `app-${index}`, requests, 'ReplicaSet'));
      await sleep(0);
    }
  },
  /** How many pods have a slot on a claim that is launched. */
  launchedSlots: () =>
    [...kindOf('nodeclaims').objects.values()]
      .flatMap(({ spec, status }) => (status?.providerID ? spec.slots : []))
      .reduce((total, { count }) => total + count, 0),
});
