import { LRUCache } from 'lru-cache';
import type { AzureNodeClass, AzureSpec } from '../../api/azure-node-class.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { digest } from '../../model/digest.ts';
import type { Environment } from '../environment.ts';
import {
  Misconfiguration,
  orMisconfigured,
  type LaunchOutcome,
  type LaunchParameters,
  type LaunchRequest,
  type ListScope,
  type Machine,
  type MachineRef,
  type Preparation,
  type Provider,
  type Resolution,
} from '../provider.ts';
import { completeClass } from './aks/complete.ts';
import { azureAttemptOf, azureParameters, type AzureAttempt } from './attempt.ts';
import { catalogSizes, liveSizes, type SizeCandidate } from './candidates.ts';
import { AzureConnection, type AzureOptions } from './clients.ts';
import { checkedUserData, customData } from './custom-data.ts';
import { describeFault, faultOf, isDenied } from './faults.ts';
import { listMachines, Sweeper, terminateVm } from './fleet.ts';
import { exactImage, readImage } from './images.ts';
import { Launcher } from './launcher.ts';
import { AzurePrices } from './prices.ts';
import { cachedQuotas, withinQuotas, type QuotaReader } from './quota.ts';
import { release } from './removal.ts';
import { planAttempt, preview, type Preview } from './requests.ts';
import { resolveAzureClass, type ResolvedAzureClass } from './resolve.ts';
import { cachedSizes, type SizeReader } from './sizes.ts';

type Request = LaunchRequest<AzureNodeClass>;
type Catalog = readonly InstanceType[] | undefined;

const MOST_CLASSES = 200;

function storedAttempt(parameters: LaunchParameters): AzureAttempt {
  const attempt = azureAttemptOf(parameters);
  if (!attempt) throw new Error('an Azure launch needs the parameters that prepare gave');
  return attempt;
}

/** A read that Azure forbids, or whose subject does not exist, is the user's to mend. */
function blaming(field: string): (error: unknown) => never {
  return (error) => {
    const fault = faultOf(error);
    throw isDenied(fault) || fault.status === 404 ? new Misconfiguration(field, describeFault(fault)) : error;
  };
}

export class AzureProvider implements Provider<AzureNodeClass> {
  readonly hasLoadBalancers = true;
  readonly #environment: Environment;
  readonly #connection: AzureConnection;
  readonly #sizes: SizeReader;
  readonly #quotas: QuotaReader;
  readonly #sweeper: Sweeper;
  readonly #prices: AzurePrices;
  readonly #launcher: Launcher;
  /** A plan asks Azure only for what its input leaves open. */
  readonly #prefersOffline: boolean;
  /** By spec. A launch is made from the image that its plan and revision were made from. */
  readonly #resolved = new LRUCache<string, ResolvedAzureClass>({ max: MOST_CLASSES });

  constructor(environment: Environment, options: AzureOptions = {}) {
    const { clock, clusterName, client } = environment;
    this.#environment = environment;
    this.#connection = new AzureConnection(options, process.env, clock);
    this.#quotas = cachedQuotas(this.#connection, environment);
    this.#sweeper = new Sweeper(this.#connection, environment);
    this.#sizes = cachedSizes(this.#connection, clock);
    this.#prices = new AzurePrices({ clock, warn: (message) => environment.warn(message) });
    this.#launcher = new Launcher(clusterName);
    this.#prefersOffline = !client && !options.endpoint;
  }

  resolve(nodeClass: AzureNodeClass, catalog: Catalog): Promise<Resolution> {
    return orMisconfigured(async () => {
      const resolved = await this.#read(nodeClass, catalog);
      this.#resolved.set(digest(nodeClass.spec), resolved);
      return { kind: 'resolved' as const, ...resolved.resolvedClass };
    });
  }

  async #read({ metadata, spec: written }: AzureNodeClass, catalog: Catalog): Promise<ResolvedAzureClass> {
    const sources = { ...this.#environment, connection: this.#connection, variables: process.env };
    const { spec } = await completeClass(written, sources).catch(blaming('spec.aks'));
    const exact = exactImage(spec);
    if (this.#prefersOffline && catalog && exact) {
      this.#environment.warn(
        `AzureNodeClass ${metadata.name}: the plan uses InstanceCatalog ${spec.catalog} and asks Azure nothing, so the image and the subscription's restrictions are not checked`,
      );
      return resolveAzureClass({ spec, image: exact }, catalogSizes(catalog, spec.location, undefined));
    }
    const image = await readImage(this.#connection, spec).catch(blaming('spec.image'));
    const userData = this.#environment.client && (await checkedUserData(spec, this.#environment));
    return resolveAzureClass({ spec, image, userData }, await this.#candidates(spec, catalog));
  }

  async #candidates({ subscriptionID, location }: AzureSpec, catalog: Catalog): Promise<SizeCandidate[]> {
    const sizes = await this.#sizes(subscriptionID, location).catch(blaming('spec.subscriptionID'));
    const candidates = catalog
      ? catalogSizes(catalog, location, sizes)
      : liveSizes(sizes, await this.#prices.current(this.#connection.endpoints().prices, location));
    return withinQuotas(candidates, await this.#quotas(subscriptionID, location));
  }

  prepare(request: Request): Promise<Preparation> {
    const { nodeClass, instanceType } = request;
    return orMisconfigured(async (): Promise<Preparation> => {
      // The caller resolves a class before it launches, but need not have done so with this instance.
      const { settings, candidates, resolvedClass } =
        this.#resolved.get(digest(nodeClass.spec)) ??
        (await this.#read(nodeClass, nodeClass.spec.catalog ? [instanceType] : undefined));
      const candidate = candidates.find(({ type }) => type.name === instanceType.name);
      if (!candidate) throw new Misconfiguration('spec', `it no longer offers ${instanceType.name}`);
      const attempt = planAttempt(settings, candidate.size, request, this.#environment);
      const parameters = azureParameters(attempt, settings.image.id);
      return { kind: 'prepared', parameters, revision: resolvedClass.revision };
    });
  }

  async preview({ nodeClass }: Request, parameters: LaunchParameters): Promise<Preview> {
    return preview(storedAttempt(parameters), nodeClass.spec.bootstrap !== 'None');
  }

  async launch(request: Request, parameters: LaunchParameters): Promise<LaunchOutcome> {
    const attempt = storedAttempt(parameters);
    const { subscriptionID } = attempt.address;
    this.#sweeper.remember(attempt.address);
    return this.#launcher.step({
      clients: await this.#connection.prompt(subscriptionID),
      attempt,
      request,
      customData: () => customData(request.nodeClass.spec, request, this.#environment),
      // Without them, a spent quota rules out only the size that met it.
      sizes: () => this.#sizes(subscriptionID, attempt.vm.location).catch(() => new Map()),
    });
  }

  list(listScope: ListScope<AzureNodeClass>): Promise<Machine[]> {
    return listMachines(this.#connection, this.#environment.clusterName, listScope);
  }

  sweep(listScope: ListScope<AzureNodeClass>): Promise<string[]> {
    return this.#sweeper.sweep(listScope);
  }

  release({ providerId }: Machine): Promise<void> {
    return release(this.#connection, this.#environment.clusterName, providerId);
  }

  terminate(machine: MachineRef): Promise<'gone' | 'terminating'> {
    return terminateVm(this.#connection, this.#environment.clusterName, machine);
  }
}
