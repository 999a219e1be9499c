import { routeBuilders } from './builders.ts';
import { deleteDisk, putDisk } from './disks.ts';
import { putExtension } from './extensions.ts';
import { readPublished } from './images.ts';
import { deleteInterface, putInterface } from './interfaces.ts';
import { deleteMachine, instanceView, putMachine } from './machines.ts';
import { usagesOf } from './quotas.ts';
import { pricesOf, skusOf } from './sizes.ts';
import { GROUP, SUBSCRIPTION } from './subscription.ts';
import { nameOf, refuse, sameId, typeOf } from './wire.ts';

const WRITES = {
  extensions: { PUT: putExtension },
  virtualMachines: { PUT: putMachine, DELETE: deleteMachine },
  networkInterfaces: { PUT: putInterface, DELETE: deleteInterface },
  disks: { PUT: putDisk, DELETE: deleteDisk },
};

/** Only `field eq 'value'`, joined by `and`. */
function filterOf({ query }) {
  return (query.$filter?.split(' and ') ?? []).map(
    (term) =>
      /^(\w+) eq '([^']*)'$/.exec(term.trim())?.slice(1) ??
      refuse(400, 'BadRequest', `Invalid $filter: ${term}`),
  );
}

function page(azure, { path, query }, items) {
  const start = Number(query.$skip ?? 0);
  const end = start + azure.pageSize;
  const next = `${azure.endpoint}${path}?${new URLSearchParams({ ...query, $skip: end })}`;
  return { value: items.slice(start, end), nextLink: end < items.length ? next : undefined };
}

function prices(azure, call) {
  const terms = filterOf(call);
  const rows = pricesOf(azure.sizes).filter((row) =>
    terms.every(([field, value]) => row[field === 'priceType' ? 'type' : field] === value),
  );
  const { value, nextLink = null } = page(azure, call, rows);
  return { BillingCurrency: 'USD', Items: value, NextPageLink: nextLink, Count: value.length };
}

/** A list, or one thing. */
function read(azure, call) {
  const { path, query, resource } = call;
  if (/\/(community|shared)Galleries\//i.test(path)) return readPublished(azure, path);
  if (resource === 'usages') return usagesOf(azure);
  if (resource === 'instanceView') return instanceView(azure.get(path.replace(/\/instanceView$/, '')));
  if (resource === 'operations')
    return azure.operations.get(nameOf(path)) ?? refuse(404, 'NotFound', 'The operation was not found.');
  if (resource === 'skus') {
    const [[, location] = []] = filterOf(call);
    return skusOf(azure.sizes).filter(({ locations }) => !location || sameId(locations[0], location));
  }
  if (nameOf(path) !== resource) {
    const found = azure.get(path);
    if (query.$expand !== 'instanceView') return found;
    return { ...found, properties: { ...found.properties, instanceView: instanceView(found) } };
  }
  if (query.$expand) refuse(400, 'BadRequest', 'A list can be expanded only for a scale set.');
  if (resource === 'versions') return azure.versionsOf(azure.get(path.replace(/\/versions$/, '')).id);
  const scope = `${path.split('/providers/')[0]}/`.toLowerCase();
  return azure.all(resource).filter(({ id }) => id.toLowerCase().startsWith(scope));
}

export const resourceOf = (path) => (path === '/api/retail/prices' ? 'prices' : nameOf(typeOf(path)));

/** Gives `{status, body}`, and the `operation` that the call started, if any. */
export function route(azure, call) {
  const { method, path, query, resource, headers } = call;
  if (resource === 'prices') return { status: 200, body: prices(azure, call) };
  if (!query['api-version']) refuse(400, 'MissingApiVersionParameter', 'The api-version is required.');
  const [, subscription, group] = /^\/subscriptions\/([^/]+)(?:\/resourceGroups\/([^/]+))?/i.exec(path) ?? [];
  if (subscription !== SUBSCRIPTION)
    refuse(404, 'SubscriptionNotFound', `The subscription '${subscription}' could not be found.`);
  if (group && ![GROUP, 'network', 'images', 'clusters'].some((each) => sameId(each, group)))
    refuse(404, 'ResourceGroupNotFound', `Resource group '${group}' could not be found.`);

  const ofBuilders = routeBuilders(azure, call);
  if (ofBuilders) return ofBuilders;
  if (method === 'GET') {
    const found = read(azure, call);
    return { status: 200, body: Array.isArray(found) ? page(azure, call, found) : found };
  }
  if (
    method === 'PATCH' &&
    Object.keys(call.body).every((field) => field === 'tags' || field === 'properties')
  )
    return { status: 200, body: Object.assign(azure.get(path), { tags: call.body.tags }) };
  const write =
    WRITES[resource]?.[method] ?? refuse(405, 'NotSupported', `This fake has no ${method} ${resource}.`);
  const existing = azure.find(path);
  if (method === 'DELETE') return existing ? write(azure, existing) : { status: 204 };
  // Network resources ignore this header.
  if (existing && resource === 'virtualMachines' && headers['if-none-match'] === '*')
    refuse(412, 'PreconditionFailed', 'The resource already exists.');
  return write(azure, existing?.id ?? path, call.body);
}
