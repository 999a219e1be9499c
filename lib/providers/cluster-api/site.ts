import { Events } from '../../kube/builtin-types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ApiError, hasStatus, isAlreadyExists, isNotFound } from '../../kube/errors.ts';
import type { ResourceType } from '../../kube/resource-type.ts';
import type { Labels } from '../../model/labels.ts';
import type { Environment } from '../environment.ts';
import { pairs } from '../bootstrap/kubelet.ts';
import { Tag } from '../provider.ts';
import { pauseOf } from './blueprint.ts';
import type { Home } from './home.ts';
import {
  cloneSchema,
  Clusters,
  clusterSchema,
  KubeadmConfigs,
  Machines,
  machineSchema,
  resourceType,
  type Clone,
  type MachineObject,
} from './kinds.ts';
import type { Management } from './management.ts';
import { ownLabels, type Manifest } from './objects.ts';
import { CapiRefusal } from './refusal.ts';

export type Found = Clone & { readonly type: ResourceType };

/** After these, nothing was created, and asking again will not help. */
const REFUSALS = [400, 403, 404, 422];

/** Without these, Cluster API drains the Node again and waits for its volumes, both with no deadline. */
export const ALREADY_DRAINED = {
  'machine.cluster.x-k8s.io/exclude-node-draining': 'true',
  'machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach': 'true',
};

/** One Updraft's objects in one Cluster. It finds no others, so it can touch no others. */
export class CapiSite {
  readonly home: Home;
  readonly #management: Management;
  readonly #client: KubeClient;
  readonly #labels: Labels;
  readonly #logger: Environment['logger'];

  constructor(
    management: Management,
    home: Home,
    { clusterName, logger }: Pick<Environment, 'clusterName' | 'logger'>,
  ) {
    if (!management.client) throw new Error('Machines can only be reached through a cluster');
    this.home = home;
    this.#management = management;
    this.#client = management.client;
    this.#logger = logger;
    this.#labels = ownLabels(clusterName, home.cluster);
  }

  /** Read afresh before every write. */
  async state(): Promise<'open' | 'paused' | 'missing'> {
    const { cluster: name, namespace } = this.home;
    const cluster = await this.#client.get(Clusters, { name, namespace });
    if (!cluster) return 'missing';
    return pauseOf(clusterSchema.parse(cluster)) ? 'paused' : 'open';
  }

  async machine(name: string): Promise<MachineObject | undefined> {
    const object = await this.#client.get(Machines, { name, namespace: this.home.namespace });
    const machine = machineSchema.optional().parse(object);
    const isOurs = Object.entries(this.#labels).every(
      ([key, value]) => machine?.metadata.labels[key] === value,
    );
    return isOurs ? machine : undefined;
  }

  async machines(labels: Labels = {}): Promise<MachineObject[]> {
    return (await this.#list(Machines, labels)).map((object) => machineSchema.parse(object));
  }

  async clones(labels: Labels = {}, name?: string): Promise<Found[]> {
    const infrastructure = await this.#management.typeOf(this.home.infrastructure);
    const bootstrap = this.home.bootstrap
      ? await this.#management.typeOf(this.home.bootstrap)
      : KubeadmConfigs;
    const lists = [bootstrap, infrastructure]
      .filter((type) => type !== undefined)
      .map(async (type) =>
        (await this.#list(type, labels, name)).map((object) => ({ ...cloneSchema.parse(object), type })),
      );
    return (await Promise.all(lists)).flat();
  }

  /** The message of an object's latest event, if that is a warning. A role that may not read events sees none. */
  async standingWarning({ kind, name }: { kind: string; name: string }): Promise<string | undefined> {
    const fieldSelector = `involvedObject.kind=${kind},involvedObject.name=${name}`;
    const events = await this.#client
      .list(Events, { namespace: this.home.namespace, fieldSelector })
      .catch((err: unknown) => {
        if (!hasStatus(err, 403)) throw err;
        this.#logger.debug({ kind, name, err }, 'could not read events');
        return [];
      });
    const times = events.map(({ series, lastTimestamp, eventTime }) =>
      new Date(series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? 0).getTime(),
    );
    const latest = events[times.lastIndexOf(Math.max(...times))];
    return latest?.type === 'Warning' ? latest.message : undefined;
  }

  /** Strictly, or a mistyped instanceTypePath would be dropped and the template's own type launched. */
  async create(manifest: Manifest): Promise<void> {
    const { apiVersion, kind } = manifest;
    try {
      await this.#client.create(resourceType(apiVersion, kind), manifest, { strict: true });
    } catch (error) {
      if (isAlreadyExists(error)) return;
      if (!(error instanceof ApiError) || !REFUSALS.includes(error.status)) throw error;
      if (kind === Machines.kind) throw new CapiRefusal('spec.cluster', error.message);
      if (kind !== (this.home.bootstrap ?? KubeadmConfigs).kind)
        throw new CapiRefusal('spec.infrastructureTemplateRef', error.message);
      // The server quotes the values that it refuses, and boot data may hold a token.
      const message = `a ${kind} was refused with ${error.status} ${error.reason}: check Updraft's role, and try what "updraft plan --show-launch" prints`;
      throw new CapiRefusal('spec.bootstrapTemplateRef', message);
    }
  }

  /**
   * Updraft has drained the Node by now, for as long as its pool allows. Only here is Cluster API told so, so that a
   * Machine which someone else deletes is still drained.
   */
  async end({ metadata }: MachineObject): Promise<void> {
    const { name, annotations, deletionTimestamp } = metadata;
    if (!Object.keys(ALREADY_DRAINED).every((key) => key in annotations)) {
      const patch = { metadata: { annotations: ALREADY_DRAINED } };
      await this.#client
        .patch(Machines, { name, namespace: this.home.namespace }, patch)
        .catch((err: unknown) => {
          if (isNotFound(err)) return;
          if (!hasStatus(err, 403)) throw err;
          if (!deletionTimestamp)
            this.#logger.warn(
              { machine: name, err },
              'Cluster API will drain the node again: allow patch on machines',
            );
        });
    }
    await this.remove([{ metadata }]);
  }

  async remove(objects: readonly (Clone & { readonly type?: ResourceType })[]): Promise<void> {
    for (const { type = Machines, metadata } of objects) {
      const { name, uid, deletionTimestamp } = metadata;
      if (!deletionTimestamp)
        await this.#client.delete(type, { name, namespace: this.home.namespace }, { uid });
    }
  }

  /** The Machine goes last, so that a release that is cut short still finds its clones by it. */
  async release(name: string): Promise<void> {
    const machine = await this.machine(name);
    if (!machine) return;
    const none = Object.fromEntries(Object.values(Tag).map((key) => [key, null]));
    for (const { type } of [...(await this.clones({}, name)), { type: Machines }]) {
      if ((await this.state()) === 'paused')
        throw new Error(`Cluster ${this.home.cluster} is paused, so Machine ${name} cannot be released`);
      await this.#client.patch(
        type,
        { name, namespace: this.home.namespace },
        { metadata: { labels: none, annotations: none } },
      );
    }
  }

  #list(type: ResourceType, labels: Labels, name?: string): Promise<unknown[]> {
    return this.#client.list(type, {
      namespace: this.home.namespace,
      labelSelector: pairs({ ...labels, ...this.#labels }),
      fieldSelector: name && `metadata.name=${name}`,
    });
  }
}
