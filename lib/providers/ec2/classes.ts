import { LRUCache } from 'lru-cache';
import type { Ec2NodeClass } from '../../api/ec2-node-class.ts';
import { BUILTIN_CATALOG } from '../../capacity/builtin-catalog.ts';
import { REGION } from '../../capacity/builtin-catalog-data.ts';
import { presentRevision, type InstanceType } from '../../capacity/instance-type.ts';
import { digest } from '../../model/digest.ts';
import type { Environment } from '../environment.ts';
import {
  machineTags,
  Misconfiguration,
  orMisconfigured,
  type LaunchRequest,
  type ListScope,
  type Preparation,
  type Resolution,
} from '../provider.ts';
import { forgivingAccount, offlineAccount, type Account } from './account.ts';
import { ec2Parameters } from './attempt.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import {
  builtinCandidates,
  catalogTypeCandidates,
  liveTypeCandidates,
  type TypeCandidate,
} from './candidates.ts';
import type { AwsClients } from './clients.ts';
import { EksClusters } from './eks.ts';
import type { Rest } from './fleet.ts';
import { managedProfileName } from './instance-profiles.ts';
import { liveAccount } from './live-account.ts';
import { Ec2Market } from './market.ts';
import { Prerequisites } from './prerequisites.ts';
import { Ec2Prices } from './prices.ts';
import { cachedTypes, type RegionalTypes } from './region.ts';
import { addressRevision, resolveEc2Class, type ResolvedEc2Class } from './resolve.ts';
import { runInput } from './run-input.ts';
import { readEc2Settings, type ClassSettings } from './settings.ts';
import { standInOwner, tagSpecifications } from './tags.ts';
import { renderUserData, tryUserData } from './user-data.ts';

type Request = LaunchRequest<Ec2NodeClass>;
type PriceApi = 'on' | 'off' | undefined;

export const NO_REGION = 'no AWS region is set: start Updraft with AWS_REGION';
const MOST_CLASSES = 200;

interface Connection {
  readonly clients: AwsClients;
  readonly account: Account;
  readonly types: () => Promise<RegionalTypes>;
  readonly prices: Ec2Prices;
  readonly prerequisites: Prerequisites;
}

function connect(clients: AwsClients, environment: Environment, priceApi: PriceApi): Connection {
  const { clock } = environment;
  return {
    clients,
    account: liveAccount(clients),
    types: cachedTypes(clients, clock),
    prerequisites: new Prerequisites(clients, environment),
    prices: new Ec2Prices({
      clients,
      region: clients.region,
      clock,
      priceApi,
      warn: (message) => environment.warn(message),
    }),
  };
}

function blueprintOf(
  blueprints: readonly InstanceBlueprint[],
  { shape }: Request,
): InstanceBlueprint | undefined {
  return blueprints.find(
    ({ hardware, variant }) => hardware.name === shape.instanceType && variant === shape.variant,
  );
}

/** Resolves node classes, and makes the request for each launch from what its class resolved to. */
export class Ec2Classes {
  readonly #environment: Environment;
  readonly #market: Ec2Market;
  readonly #clusters: EksClusters;
  /** Absent when there is no region. */
  readonly #aws: Connection | undefined;
  /** By spec. A launch is made from what its plan and revision were made from, and costs no further reads. */
  readonly #resolved = new LRUCache<string, ResolvedEc2Class>({ max: MOST_CLASSES });

  constructor(
    environment: Environment,
    clients: AwsClients | undefined,
    market: Ec2Market,
    priceApi?: PriceApi,
  ) {
    this.#environment = environment;
    this.#market = market;
    this.#clusters = new EksClusters(environment, clients?.eks);
    this.#aws = clients && connect(clients, environment, priceApi);
  }

  resolve(nodeClass: Ec2NodeClass, catalog: readonly InstanceType[] | undefined): Promise<Resolution> {
    return orMisconfigured(async () => {
      const resolved = await this.#read(nodeClass, catalog);
      this.#resolved.set(digest(nodeClass.spec), resolved);
      return { kind: 'resolved' as const, ...resolved.resolvedClass };
    });
  }

  async #read(
    { metadata, spec }: Ec2NodeClass,
    catalog: readonly InstanceType[] | undefined,
  ): Promise<ResolvedEc2Class> {
    const environment = this.#environment;
    const notes: string[] = [];
    const note = (message: string): void => {
      notes.push(message);
      environment.warn(`EC2NodeClass ${metadata.name}: ${message}`);
    };
    if (!this.#aws && environment.client) throw new Misconfiguration('spec', NO_REGION);
    if (!this.#aws) {
      const source = catalog ? `InstanceCatalog ${spec.catalog}` : BUILTIN_CATALOG;
      note(
        `AWS_REGION is not set, so the plan uses ${source}, and knows nothing of the account's templates, subnets, images or reservations`,
      );
    }
    const region = this.#aws?.clients.region ?? (catalog ? '' : REGION);
    const strict = this.#aws?.account ?? offlineAccount();
    const account = environment.client ? strict : forgivingAccount(strict, note);
    const prerequisites = environment.launches ? this.#aws?.prerequisites : undefined;

    const own = await readEc2Settings(spec, { account, clusters: this.#clusters, environment, note });
    // Too many tags would fail every launch.
    tagSpecifications(own, standInOwner(environment.clusterName), 'on-demand');
    if (environment.client) tryUserData(own);
    if (own.cluster.problem) note(own.cluster.problem);
    const settings = {
      ...own,
      ...(await this.#market.read(account, own)),
      ...(await prerequisites?.provide(own)),
      profile: spec.role
        ? managedProfileName(region, environment.clusterName, spec.role)
        : spec.instanceProfile,
    };
    const resolved = resolveEc2Class(settings, await this.#candidates(catalog, own), region);
    if (settings.cannotDerive && spec.efa.mode === 'OnRequest')
      note(`no EFA is offered: ${settings.cannotDerive}`);
    const doubt = await prerequisites?.dryRun(settings, resolved.blueprints);
    if (doubt) note(doubt);

    // A tool may know another endpoint than `serve` does. A node is never replaced by one that is worse off.
    const address = environment.launches && !own.cluster.isOneServer ? addressRevision(own) : {};
    const revision = { ...resolved.resolvedClass.revision, ...address };
    return {
      ...resolved,
      resolvedClass: { ...resolved.resolvedClass, revision, notes: [...notes, ...(settings.notes ?? [])] },
    };
  }

  async #candidates(
    catalog: readonly InstanceType[] | undefined,
    { tenancy }: ClassSettings,
  ): Promise<TypeCandidate[]> {
    if (catalog) return catalogTypeCandidates(catalog, await this.#aws?.types());
    if (!this.#aws) return builtinCandidates();
    return liveTypeCandidates(...(await Promise.all([this.#aws.types(), this.#aws.prices.current(tenancy)])));
  }

  /** The caller resolves a class before it launches, but need not have done so with this instance. */
  async #resolvedFor({ nodeClass, instanceType }: Request): Promise<ResolvedEc2Class> {
    const known = this.#resolved.get(digest(nodeClass.spec));
    return known ?? this.#read(nodeClass, nodeClass.spec.catalog ? [instanceType] : undefined);
  }

  prepare(request: Request): Promise<Preparation> {
    return orMisconfigured(async (): Promise<Preparation> => {
      const { settings, blueprints, resolvedClass } = await this.#resolvedFor(request);
      const { token, shape } = request;
      const blueprint = blueprintOf(blueprints, request);
      if (!blueprint) throw new Misconfiguration('spec', `it no longer offers ${shape.instanceType}`);
      const place = this.#market.room.choose(settings, blueprint.layout, shape, request.pods);
      if (place.kind === 'unavailable') return place;
      const { clusterName, clock } = this.#environment;
      const owner = machineTags(clusterName, request);
      const input = runInput(settings, blueprint, { token, capacityType: shape.capacityType, owner, place });
      return {
        kind: 'prepared',
        parameters: ec2Parameters({ input, preparedAt: clock.now() }),
        crowding: place.crowding,
        revision: { ...presentRevision(resolvedClass, shape), ...addressRevision(settings) },
      };
    });
  }

  /** The parts of a launch that its claim does not store. */
  rest(request: Request): Promise<Rest> {
    return orMisconfigured(async () => {
      const { settings, blueprints } = await this.#resolvedFor(request);
      // The class may have stopped offering the type since the request was stored.
      const blueprint = blueprintOf(blueprints, request);
      const userData = await renderUserData(request, settings, blueprint?.image, this.#environment);
      if (blueprint) await this.#aws?.prerequisites.beforeLaunch(settings, blueprint);
      const hardware = blueprints.filter(({ variant }) => !variant).map((each) => each.hardware);
      return { kind: 'ready' as const, userData, hardware };
    });
  }

  /** Deletes the profiles and templates that nothing needs any more. None has to wait for a later sweep. */
  async sweep(scope: ListScope<Ec2NodeClass>): Promise<string[]> {
    await this.#aws?.prerequisites.collect(scope);
    return [];
  }
}
