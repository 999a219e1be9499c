// Who may do what in Azure: identities, role assignments and locks. These few reads go through the pipeline of a client
// that the provider has anyway, in place of three more SDKs.
import { z } from 'zod';
import type { ExaminedClass } from './examined-class.ts';

const VERSIONS = { identities: '2023-01-31', roles: '2022-04-01', locks: '2016-09-01' };

const refusal = z.object({ error: z.object({ code: z.string(), message: z.string() }) });
const page = z.object({ value: z.array(z.unknown()), nextLink: z.string().nullish() });

async function get({ connection, spec }: ExaminedClass, address: string): Promise<unknown> {
  const { createPipelineRequest, RestError } = await import('@azure/core-rest-pipeline');
  const { network } = await connection.patient(spec.subscriptionID);
  const url = new URL(address, connection.endpoints().resourceManager);
  const response = await network.sendRequest(
    createPipelineRequest({ url: url.href, allowInsecureConnection: url.protocol === 'http:' }),
  );
  const body: unknown = JSON.parse(response.bodyAsText ?? 'null');
  if (response.status === 200) return body;
  const { code, message = `Azure answered ${response.status}` } = refusal.safeParse(body).data?.error ?? {};
  throw new RestError(message, { code, statusCode: response.status });
}

async function list<T>(
  examined: ExaminedClass,
  address: string,
  properties: z.ZodType<T>,
): Promise<(T & { id: string })[]> {
  const { value, nextLink } = page.parse(await get(examined, address));
  const items = z.array(z.object({ id: z.string(), properties: z.unknown() })).parse(value);
  const rest = nextLink ? await list(examined, nextLink, properties) : [];
  return [...items.map((item) => ({ ...properties.parse(item.properties), id: item.id })), ...rest];
}

/** The user-assigned managed identity of that client id, if the class's subscription has it. */
export async function managedIdentityOf(
  examined: ExaminedClass,
  clientId: string,
): Promise<{ id: string; principalId: string } | undefined> {
  const identities = await list(
    examined,
    `/subscriptions/${examined.spec.subscriptionID}/providers/Microsoft.ManagedIdentity/userAssignedIdentities?api-version=${VERSIONS.identities}`,
    z.object({ clientId: z.string().default(''), principalId: z.string().default('') }),
  );
  return identities.find((each) => each.clientId.toLowerCase() === clientId.toLowerCase());
}

export function federationsOf(
  examined: ExaminedClass,
  identity: string,
): Promise<{ issuer: string; subject: string }[]> {
  const address = `${identity}/federatedIdentityCredentials?api-version=${VERSIONS.identities}`;
  return list(examined, address, z.object({ issuer: z.string(), subject: z.string() }));
}

/** A scope holds itself and all below it. Of management groups, Azure lists only those above the subscription. */
function holds(scope: string, id: string): boolean {
  return !/^\/subscriptions\//i.test(scope) || `${id}/`.toLowerCase().startsWith(`${scope}/`.toLowerCase());
}

/** The locks that bind everything in a resource group. */
export async function locksOn(
  examined: ExaminedClass,
  group: string,
): Promise<{ id: string; level: string }[]> {
  const path = '/providers/Microsoft.Authorization/locks';
  const locks = await list(
    examined,
    `${group}${path}?api-version=${VERSIONS.locks}`,
    z.object({ level: z.string() }),
  );
  return locks.filter(({ id }) => holds(id.slice(0, id.toLowerCase().indexOf(path.toLowerCase())), group));
}

export type Right = readonly [action: string, scope: string];

const patterns = z.array(z.string()).default([]);
const definition = z.object({
  properties: z.object({ permissions: z.array(z.object({ actions: patterns, notActions: patterns })) }),
});

const isAmong = (action: string, written: readonly string[]): boolean =>
  written.some((each) =>
    new RegExp(`^${each.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`, 'i').test(action),
  );

/** Those of the rights that no role gives the principal or its groups. Conditions and deny assignments are not read. */
export async function missingRights(
  examined: ExaminedClass,
  principalId: string,
  rights: readonly Right[],
): Promise<Right[]> {
  const filter = encodeURIComponent(`assignedTo('${principalId}')`);
  const assignments = await list(
    examined,
    `/subscriptions/${examined.spec.subscriptionID}/providers/Microsoft.Authorization/roleAssignments?api-version=${VERSIONS.roles}&$filter=${filter}`,
    z.object({ scope: z.string(), roleDefinitionId: z.string() }),
  );
  let missing = [...rights];
  for (const role of new Set(assignments.map(({ roleDefinitionId }) => roleDefinitionId))) {
    const { permissions } = definition.parse(
      await get(examined, `${role}?api-version=${VERSIONS.roles}`),
    ).properties;
    const isGiven = ([action, id]: Right): boolean =>
      assignments.some(({ scope, roleDefinitionId }) => roleDefinitionId === role && holds(scope, id)) &&
      permissions.some(({ actions, notActions }) => isAmong(action, actions) && !isAmong(action, notActions));
    missing = missing.filter((right) => !isGiven(right));
  }
  return missing;
}
