import type { TokenCredential } from '@azure/identity';
import { Misconfiguration } from '../provider.ts';

export interface AzureEndpoints {
  readonly resourceManager: URL;
  /** Absent when a stand-in for Azure has no prices, so that nothing beyond it is dialled. */
  readonly prices: URL | undefined;
}

export interface EndpointOptions {
  /** Azure Resource Manager. The default is AZURE_RESOURCE_MANAGER_ENDPOINT, or the public cloud's. */
  readonly endpoint?: string;
  /** With or without /api/retail/prices. The default is AZURE_RETAIL_PRICES_ENDPOINT, or the public one. */
  readonly pricesEndpoint?: string;
}

const PRICES_PATH = '/api/retail/prices';

function isLoopback({ hostname }: URL): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

/** Such an endpoint is on loopback, and gets no token. */
export function isPlain(url: URL): boolean {
  return url.protocol === 'http:';
}

function parse(variable: string, text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && (url.protocol === 'https:' || (isPlain(url) && isLoopback(url)))) return url;
  throw new Misconfiguration(
    'spec',
    `${variable} must be an https URL: plain http is taken only on loopback`,
  );
}

export function endpointsOf(options: EndpointOptions, variables: NodeJS.ProcessEnv): AzureEndpoints {
  const resourceManager = parse(
    'AZURE_RESOURCE_MANAGER_ENDPOINT',
    options.endpoint ?? (variables.AZURE_RESOURCE_MANAGER_ENDPOINT || 'https://management.azure.com'),
  );
  const usual = isLoopback(resourceManager) ? undefined : 'https://prices.azure.com';
  const given = options.pricesEndpoint ?? (variables.AZURE_RETAIL_PRICES_ENDPOINT || usual);
  const prices = given === undefined ? undefined : parse('AZURE_RETAIL_PRICES_ENDPOINT', given);
  if (prices?.pathname === '/') prices.pathname = PRICES_PATH;
  return { resourceManager, prices };
}

export type Identity =
  | {
      readonly kind: 'workload';
      readonly tenantId: string;
      readonly clientId: string;
      readonly tokenFilePath: string;
    }
  | { readonly kind: 'secret'; readonly tenantId: string; readonly clientId: string; readonly secret: string }
  | { readonly kind: 'managed'; readonly clientId: string | undefined }
  | { readonly kind: 'cli'; readonly tenantId: string | undefined };

const NO_IDENTITY =
  'no Azure identity is set. To act as the account of `az login`, set AZURE_TOKEN_CREDENTIALS=AzureCliCredential. ' +
  'Or set AZURE_TENANT_ID and AZURE_CLIENT_ID with AZURE_FEDERATED_TOKEN_FILE or ' +
  'AZURE_CLIENT_SECRET, or AZURE_CLIENT_ID alone for a managed identity (for a system-assigned one, ' +
  'AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential). A plan needs none if the class names a catalog and ' +
  'an exact image';

/** One identity, or a refusal. A chain that tries one after another could end up acting as someone else. */
export function identityOf(variables: NodeJS.ProcessEnv): Identity {
  const { AZURE_TENANT_ID: tenantId, AZURE_CLIENT_ID: clientId } = variables;
  const { AZURE_FEDERATED_TOKEN_FILE: tokenFilePath, AZURE_CLIENT_SECRET: secret } = variables;
  // Whoever names the CLI means it, even in a shell that still has an application's variables.
  if (variables.AZURE_TOKEN_CREDENTIALS === 'AzureCliCredential')
    return { kind: 'cli', tenantId: tenantId || undefined };
  if (tenantId && clientId && tokenFilePath) return { kind: 'workload', tenantId, clientId, tokenFilePath };
  if (tenantId && clientId && secret) return { kind: 'secret', tenantId, clientId, secret };
  const isManaged = clientId || variables.AZURE_TOKEN_CREDENTIALS === 'ManagedIdentityCredential';
  if (isManaged && !tokenFilePath && !secret) return { kind: 'managed', clientId: clientId || undefined };
  throw new Misconfiguration('spec', NO_IDENTITY);
}

/** The library reads AZURE_AUTHORITY_HOST itself, for sovereign clouds. */
export async function loadCredential(identity: Identity): Promise<TokenCredential> {
  const library = await import('@azure/identity');
  if (identity.kind === 'workload') return new library.WorkloadIdentityCredential(identity);
  if (identity.kind === 'cli') return new library.AzureCliCredential({ tenantId: identity.tenantId });
  if (identity.kind === 'managed')
    return new library.ManagedIdentityCredential({ clientId: identity.clientId });
  return new library.ClientSecretCredential(identity.tenantId, identity.clientId, identity.secret);
}
