import { LRUCache } from 'lru-cache';
import type { Ec2NodeClass } from '../../api/ec2-node-class.ts';
import { BUILTIN_CATALOG } from '../../capacity/builtin-catalog.ts';
import { REGION } from '../../capacity/builtin-catalog-data.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { digest } from '../../model/digest.ts';
import type { Environment } from '../environment.ts';
import {
  Misconfiguration,
  orMisconfigured,
  type LaunchRequest,
  type ListScope,
  type Preparation,
  type Resolution,
} from '../provider.ts';
import { forgivingAccount, offlineAccount, type Account } from './account.ts';
import { ec2Parameters } from './attempt.ts';
import {
  builtinCandidates,
  catalogTypeCandidates,
  liveTypeCandidates,
  type TypeCandidate,
} from './candidates.ts';
import type { AwsClients } from './clients.ts';
import type { Rest } from './fleet.ts';
import { liveAccount } from './live-account.ts';
import { Ec2Market } from './market.ts';
import { Ec2Prices } from './prices.ts';
import { cachedTypes, type RegionalTypes } from './region.ts';
import { resolveEc2Class, type ResolvedEc2Class } from './resolve.ts';
import { runInput } from './run-input.ts';
import { readEc2Settings } from './settings.ts';
import { hasOuterGroups, MOVE_GROUPS } from './template.ts';
import { renderUserData, tryUserData } from './user-data.ts';

type Request = LaunchRequest<Ec2NodeClass>;

export const NO_REGION = 'no AWS region is set: start Updraft with AWS_REGION';
const MOST_CLASSES = 200;

interface Connection {
  readonly clients: AwsClients;
  readonly account: Account;
  readonly types: () => Promise<RegionalTypes>;
  readonly prices: Ec2Prices;
}

function connect(clients: AwsClients, environment: Environment): Connection {
  const { clock } = environment;
  return {
    clients,
    account: liveAccount(clients),
    types: cachedTypes(clients, clock),
    prices: new Ec2Prices({
      clients,
      region: clients.region,
      clock,
      warn: (message) => environment.warn(message),
    }),
  };
}

/** Resolves node classes, and makes the request for each launch from what its class resolved to. */
export class Ec2Classes {
  readonly #environment: Environment;
  readonly #market: Ec2Market;
  /** Absent when there is no region. */
  readonly #aws: Connection | undefined;
  /** By spec. A launch is made from what its plan and revision were made from, and costs no further reads. */
  readonly #resolved = new LRUCache<string, ResolvedEc2Class>({ max: MOST_CLASSES });

  constructor(environment: Environment, clients: AwsClients | undefined, market: Ec2Market) {
    this.#environment = environment;
    this.#market = market;
    this.#aws = clients && connect(clients, environment);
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
    const warn = (message: string): void =>
      this.#environment.warn(`EC2NodeClass ${metadata.name}: ${message}`);
    if (!this.#aws && this.#environment.client) throw new Misconfiguration('spec', NO_REGION);
    if (!this.#aws) {
      const source = catalog ? `InstanceCatalog ${spec.catalog}` : BUILTIN_CATALOG;
      warn(
        `AWS_REGION is not set, so the plan uses ${source}, and knows nothing of the account's templates, subnets, images or reservations`,
      );
    }
    const account = this.#aws?.account ?? offlineAccount();
    const reader = this.#environment.client ? account : forgivingAccount(account, warn);
    const own = await readEc2Settings(reader, spec, this.#environment);
    const settings = { ...own, ...(await this.#market.read(reader, own)) };
    if (spec.efa.mode === 'OnRequest' && hasOuterGroups(settings.template)) {
      warn(
        `no EFA is offered, as the launch template has security groups outside an interface: ${MOVE_GROUPS}, or set efa.mode to Never`,
      );
    }
    if (this.#environment.client) await tryUserData(settings, this.#environment);
    const region = this.#aws?.clients.region ?? (catalog ? '' : REGION);
    return resolveEc2Class(settings, await this.#candidates(catalog), region);
  }

  async #candidates(catalog: readonly InstanceType[] | undefined): Promise<TypeCandidate[]> {
    if (catalog) return catalogTypeCandidates(catalog, await this.#aws?.types());
    if (!this.#aws) return builtinCandidates();
    return liveTypeCandidates(...(await Promise.all([this.#aws.types(), this.#aws.prices.current()])));
  }

  /** The caller resolves a class before it launches, but need not have done so with this instance. */
  async #resolvedFor({ nodeClass, instanceType }: Request): Promise<ResolvedEc2Class> {
    const known = this.#resolved.get(digest(nodeClass.spec));
    return known ?? this.#read(nodeClass, nodeClass.spec.catalog ? [instanceType] : undefined);
  }

  prepare(request: Request): Promise<Preparation> {
    return orMisconfigured(async (): Promise<Preparation> => {
      const { settings, blueprints } = await this.#resolvedFor(request);
      const { instanceType, variant } = request.shape;
      const blueprint = blueprints.find(
        (each) => each.hardware.name === instanceType && each.variant === variant,
      );
      if (!blueprint) throw new Misconfiguration('spec', `it no longer offers ${instanceType}`);
      const place = this.#market.room.choose(settings, blueprint.layout, request.shape);
      if (place.kind === 'unavailable') return place;
      const { clusterName, clock } = this.#environment;
      const input = runInput(settings, blueprint, place, request, clusterName);
      return { kind: 'prepared', parameters: ec2Parameters({ input, preparedAt: clock.now() }) };
    });
  }

  /** The parts of a launch that its claim does not store. */
  rest(request: Request): Promise<Rest> {
    return orMisconfigured(async () => {
      const { settings, blueprints } = await this.#resolvedFor(request);
      const userData = await renderUserData(request, settings, this.#environment);
      const hardware = blueprints.filter(({ variant }) => !variant).map((each) => each.hardware);
      return { kind: 'ready' as const, userData, hardware };
    });
  }

  /** Deletes what was made for classes that no longer need it, and names what must wait for a later sweep. */
  sweep(_scope: ListScope<Ec2NodeClass>): Promise<string[]> {
    return Promise.resolve([]);
  }
}
