import type { ComputeManagementClient, ComputeManagementClientOptionalParams } from '@azure/arm-compute';
import type { ContainerServiceClient } from '@azure/arm-containerservice';
import type { NetworkManagementClient, NetworkManagementClientOptionalParams } from '@azure/arm-network';
import type { TokenCredential } from '@azure/identity';
import { LRUCache } from 'lru-cache';
import { SECOND, systemClock, type Clock } from '../../runtime/clock.ts';
import {
  endpointsOf,
  identityOf,
  isPlain,
  loadCredential,
  type AzureEndpoints,
  type EndpointOptions,
} from './connection.ts';
import { retryAfterOf } from './faults.ts';
import { callKindOf, Pacer } from './pacer.ts';
import { VmPolls } from './polls.ts';

export interface AzureOptions extends EndpointOptions {
  /** The default follows the AZURE_* variables. None is used with a plain-HTTP endpoint. */
  readonly credential?: TokenCredential;
  /** What carries the requests. The default is the SDK's own. */
  readonly transport?: AzureTransport;
}

/** For one subscription. */
export interface AzureClients {
  readonly compute: ComputeManagementClient;
  readonly network: NetworkManagementClient;
  readonly containerService: ContainerServiceClient;
}

/** With what keeps the steps of launches and removals within the subscription's allowance. */
export interface PacedClients extends AzureClients {
  readonly pacer: Pacer;
  readonly polls: VmPolls;
}

export type AzureTransport = NonNullable<NetworkManagementClientOptionalParams['httpClient']>;
type Policy = Parameters<NetworkManagementClient['pipeline']['addPolicy']>[0];

const REQUEST_TIMEOUT = 60 * SECOND;
const READ_RETRIES = 3;
const MOST_CLIENTS = 100;

/** The clients insist on a credential, even where the policy that would ask it is removed. */
const NO_CREDENTIAL: TokenCredential = { getToken: () => Promise.resolve(null) };

/** Answers name the next page and the operation to poll. The token must not follow them to another host. */
function confinedTo({ origin }: URL): Policy {
  return {
    name: 'confined',
    sendRequest(request, next) {
      const asked = new URL(request.url).origin;
      if (asked !== origin) return Promise.reject(new Error(`an answer from ${origin} points to ${asked}`));
      request.timeout = REQUEST_TIMEOUT;
      return next(request);
    },
  };
}

const MACHINE_PART = /\/(virtualMachines|networkInterfaces|disks)(\/[^/]+)?$/i;

/** Charges every try of a call. Network also answers 429 for one resource that is busy, which holds up no other. */
function chargedTo(pacer: Pacer): Policy {
  return {
    name: 'charged',
    async sendRequest(request, next) {
      const kind = callKindOf(request.method);
      pacer.charge(kind);
      const response = await next(request);
      const isThrottled = response.status === 429 && !response.bodyAsText?.includes('RetryableError');
      if (isThrottled && MACHINE_PART.test(new URL(request.url).pathname))
        pacer.pause(kind, retryAfterOf(response.headers));
      return response;
    },
  };
}

interface ClientSettings {
  readonly subscription: string;
  readonly endpoint: URL;
  readonly maxRetries: number;
  readonly credential?: TokenCredential;
  readonly transport?: AzureTransport;
  readonly pacer?: Pacer;
}

/** The packages take most of a second to load, so a plan that asks Azure nothing never loads them. */
export async function createAzureClients(settings: ClientSettings): Promise<AzureClients> {
  const { subscription, endpoint, maxRetries, credential = NO_CREDENTIAL, transport } = settings;
  const [
    { ComputeManagementClient: Compute },
    { NetworkManagementClient: Network },
    { ContainerServiceClient: ContainerService },
  ] = await Promise.all([
    import('@azure/arm-compute'),
    import('@azure/arm-network'),
    import('@azure/arm-containerservice'),
  ]);
  const scopes = [`${endpoint.origin}/.default`];
  const options = {
    endpoint: endpoint.origin,
    allowInsecureConnection: isPlain(endpoint),
    retryOptions: { maxRetries },
    httpClient: transport,
  } satisfies ComputeManagementClientOptionalParams;
  const clients = {
    compute: new Compute(credential, subscription, { ...options, credentials: { scopes } }),
    network: new Network(credential, subscription, { ...options, credentialScopes: scopes }),
    containerService: new ContainerService(credential, subscription, { ...options, credentials: { scopes } }),
  };
  for (const { pipeline } of Object.values(clients)) {
    if (!settings.credential) pipeline.removePolicy({ name: 'bearerTokenAuthenticationPolicy' });
    if (isPlain(endpoint)) pipeline.removePolicy({ name: 'proxyPolicy' });
    pipeline.addPolicy(confinedTo(endpoint), { afterPhase: 'Sign' });
    if (settings.pacer) pipeline.addPolicy(chargedTo(settings.pacer), { afterPhase: 'Sign' });
  }
  return clients;
}

/** The way to Azure. Nothing is loaded, checked or dialled until a client is asked for. */
export class AzureConnection {
  readonly #options: AzureOptions;
  readonly #variables: NodeJS.ProcessEnv;
  readonly #clients = new LRUCache<string, Promise<PacedClients>>({ max: MOST_CLIENTS });
  readonly #pacers = new LRUCache<string, Pacer>({ max: MOST_CLIENTS });
  readonly #clock: Clock;
  #credential: Promise<TokenCredential> | undefined;

  constructor(options: AzureOptions, variables: NodeJS.ProcessEnv, clock = systemClock) {
    this.#clock = clock;
    this.#options = options;
    this.#variables = variables;
  }

  endpoints(): AzureEndpoints {
    return endpointsOf(this.#options, this.#variables);
  }

  /** These wait out throttling and passing faults, so that one page does not spoil a long list. */
  patient(subscription: string): Promise<AzureClients> {
    return this.#get(subscription, READ_RETRIES);
  }

  /** These neither wait nor retry: the claim's controller does both, and holds up no worker for it. */
  prompt(subscription: string): Promise<PacedClients> {
    return this.#get(subscription, 0);
  }

  async #get(subscription: string, maxRetries: number): Promise<PacedClients> {
    const endpoint = this.endpoints().resourceManager;
    const credential = isPlain(endpoint)
      ? undefined
      : (this.#options.credential ??
        (await (this.#credential ??= loadCredential(identityOf(this.#variables)))));
    const pacer = this.#pacers.get(subscription.toLowerCase()) ?? new Pacer(this.#clock);
    this.#pacers.set(subscription.toLowerCase(), pacer);
    const key = `${subscription} ${maxRetries}`;
    const { transport } = this.#options;
    const clients =
      this.#clients.get(key) ??
      createAzureClients({ subscription, endpoint, maxRetries, credential, transport, pacer }).then(
        (made) => ({
          ...made,
          pacer,
          polls: new VmPolls(this.#clock, made.compute),
        }),
      );
    this.#clients.set(key, clients);
    return clients;
  }
}
