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
import { addBillingExtension } from './aks/billing.ts';
import { OFFLINE_ASSUMPTIONS } from './aks/offline.ts';
import { azureAttemptOf, azureParameters, type AzureAttempt } from './attempt.ts';
import { catalogSizes, liveSizes, type SizeCandidate } from './candidates.ts';
import { AzureConnection, type AzureOptions } from './clients.ts';
import { aksCustomData, customData } from './custom-data.ts';
import { listMachines, Sweeper, terminateVm } from './fleet.ts';
import { Launcher } from './launcher.ts';
import { withClusterPlaces } from './places.ts';
import { AzurePrices } from './prices.ts';
import { cachedQuotas, withinQuotas, type QuotaReader } from './quota.ts';
import { release } from './removal.ts';
import { planAttempt, preview, type Preview } from './requests.ts';
import { imageOfArch, resolveAzureClass, upgradedParts, type ResolvedAzureClass } from './resolve.ts';
import { blaming, offlineSettings, readAzureSettings } from './settings.ts';
import { cachedSizes, type SizeReader } from './sizes.ts';

type Request = LaunchRequest<AzureNodeClass>;
type Catalog = readonly InstanceType[] | undefined;

const MOST_CLASSES = 200;

function storedAttempt(parameters: LaunchParameters): AzureAttempt {
  const attempt = azureAttemptOf(parameters);
  if (!attempt) throw new Error('an Azure launch needs the parameters that prepare gave');
  return attempt;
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
    this.#prices = new AzurePrices({
      clock,
      configMap: environment.configMap,
      keep: environment.keep,
      warn: (message) => environment.warn(message),
    });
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

  async #read({ metadata, spec }: AzureNodeClass, catalog: Catalog): Promise<ResolvedAzureClass> {
    const assumed = this.#prefersOffline && catalog && offlineSettings(spec, catalog);
    if (assumed) {
      this.#environment.warn(
        `AzureNodeClass ${metadata.name}: the plan uses InstanceCatalog ${spec.catalog} and asks Azure nothing, so the image and the subscription's restrictions are not checked${spec.aks ? `, and ${OFFLINE_ASSUMPTIONS}` : ''}`,
      );
      return resolveAzureClass(assumed, catalogSizes(catalog, assumed.spec.location, undefined));
    }
    const settings = await readAzureSettings(spec, this.#connection, this.#environment);
    return resolveAzureClass(settings, await this.#candidates(settings.spec, catalog));
  }

  /** The caller resolves a class before it launches, but need not have done so with this instance. */
  async #classOf({ nodeClass, instanceType }: Request): Promise<ResolvedAzureClass> {
    return (
      this.#resolved.get(digest(nodeClass.spec)) ??
      this.#read(nodeClass, nodeClass.spec.catalog ? [instanceType] : undefined)
    );
  }

  async #candidates({ subscriptionID, location }: AzureSpec, catalog: Catalog): Promise<SizeCandidate[]> {
    const sizes = await this.#sizes(subscriptionID, location).catch(blaming('spec.subscriptionID'));
    const candidates = catalog
      ? catalogSizes(catalog, location, sizes)
      : liveSizes(sizes, await this.#prices.current(this.#connection.endpoints().prices, location));
    return withinQuotas(candidates, await this.#quotas(subscriptionID, location));
  }

  prepare(request: Request): Promise<Preparation> {
    const { instanceType } = request;
    return orMisconfigured(async (): Promise<Preparation> => {
      const { settings, candidates, resolvedClass } = await this.#classOf(request);
      const candidate = candidates.find(({ type }) => type.name === instanceType.name);
      if (!candidate) throw new Misconfiguration('spec', `it no longer offers ${instanceType.name}`);
      const attempt = planAttempt(settings, candidate.size, request, this.#environment);
      const parameters = {
        ...azureParameters(attempt, imageOfArch(settings, instanceType).id),
        ...(settings.aks && { kubernetesVersion: settings.aks.cluster.version }),
      };
      const revision = { ...resolvedClass.revision, ...upgradedParts(settings, instanceType) };
      return { kind: 'prepared', parameters, revision };
    });
  }

  async preview({ nodeClass }: Request, parameters: LaunchParameters): Promise<Preview> {
    return preview(storedAttempt(parameters), nodeClass.spec.bootstrap !== 'None');
  }

  async launch(request: Request, parameters: LaunchParameters): Promise<LaunchOutcome> {
    const attempt = storedAttempt(parameters);
    const { subscriptionID } = attempt.address;
    this.#sweeper.remember(attempt.address);
    const clients = await this.#connection.prompt(subscriptionID);
    const outcome = await this.#launcher.step({
      clients,
      attempt,
      request,
      customData: () => this.#customData(request, parameters),
      // Without them, a spent quota rules out only the size that met it.
      sizes: () => this.#sizes(subscriptionID, attempt.vm.location).catch(() => new Map()),
    });
    if (outcome.kind !== 'launched' || !request.nodeClass.spec.aks) return outcome;
    return (
      (await addBillingExtension(clients, attempt, (message) => this.#environment.warn(message))) ?? outcome
    );
  }

  async #customData(request: Request, { kubernetesVersion }: LaunchParameters): Promise<string | undefined> {
    const { spec } = request.nodeClass;
    const settings = spec.aks && (await this.#classOf(request)).settings;
    if (!settings?.aks) return customData(spec, request, this.#environment);
    // The claim's image and revision go with the version that it was prepared for.
    const cluster = { ...settings.aks.cluster, version: kubernetesVersion ?? settings.aks.cluster.version };
    return aksCustomData(settings.spec, { ...settings.aks, cluster }, request, this.#environment);
  }

  #placed(listScope: ListScope<AzureNodeClass>): Promise<ListScope<AzureNodeClass>> {
    return withClusterPlaces(listScope, {
      ...this.#environment,
      connection: this.#connection,
      variables: process.env,
    });
  }

  async list(listScope: ListScope<AzureNodeClass>): Promise<Machine[]> {
    return listMachines(this.#connection, this.#environment.clusterName, await this.#placed(listScope));
  }

  async sweep(listScope: ListScope<AzureNodeClass>): Promise<string[]> {
    return this.#sweeper.sweep(await this.#placed(listScope));
  }

  release({ providerId }: Machine): Promise<void> {
    return release(this.#connection, this.#environment.clusterName, providerId);
  }

  terminate(machine: MachineRef): Promise<'gone' | 'terminating'> {
    return terminateVm(this.#connection, this.#environment.clusterName, machine);
  }
}
