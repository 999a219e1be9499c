import { expect, test } from 'vitest';
import { endpointsOf, identityOf } from '../../../../lib/providers/azure/connection.ts';

const APP = { AZURE_TENANT_ID: 'tenant', AZURE_CLIENT_ID: 'client' };

test.each([
  [{ ...APP, AZURE_FEDERATED_TOKEN_FILE: '/token' }, 'workload'],
  [{ ...APP, AZURE_CLIENT_SECRET: 'secret' }, 'secret'],
  [{ AZURE_CLIENT_ID: 'client' }, 'managed'],
  [{ AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential' }, 'managed'],
  [{ AZURE_TOKEN_CREDENTIALS: 'AzureCliCredential' }, 'cli'],
  [{ ...APP, AZURE_CLIENT_SECRET: 'secret', AZURE_TOKEN_CREDENTIALS: 'AzureCliCredential' }, 'cli'],
])('%j names the %s identity', (variables, kind) => expect(identityOf(variables).kind).toBe(kind));

test.each([
  {},
  { AZURE_TOKEN_CREDENTIALS: 'dev' },
  { AZURE_CLIENT_ID: 'client', AZURE_CLIENT_SECRET: 'secret' },
])("%j is refused, and does not fall back on the machine's identity", (variables) =>
  expect(() => identityOf(variables)).toThrow('no Azure identity is set'),
);

test.each(['http://arm.example', 'http://127.0.0.1.example', 'arm.example'])(
  'the endpoint %s is refused',
  (endpoint) => {
    expect(() => endpointsOf({ endpoint }, {})).toThrow('only on loopback');
  },
);

test('a stand-in on loopback is not paired with the public price list', () => {
  const variables = { AZURE_RESOURCE_MANAGER_ENDPOINT: 'http://127.0.0.1:8000' };
  expect(endpointsOf({}, variables).prices).toBeUndefined();
  expect(endpointsOf({ pricesEndpoint: 'http://127.0.0.1:8000' }, variables).prices.pathname).toBe(
    '/api/retail/prices',
  );
});
