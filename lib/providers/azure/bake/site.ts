import type { GalleryImageVersion } from '@azure/arm-compute';
import type { Clock } from '../../../runtime/clock.ts';
import {
  BakeError,
  type Baked,
  type BakeRun,
  type BakeSite,
  type Builder,
  type CloudResource,
} from '../../baker.ts';
import type { AzureConnection } from '../clients.ts';
import type { Definition } from '../gallery.ts';
import { isRegion } from '../names.ts';
import { AutoShutdown, scheduleOf } from './auto-shutdown.ts';
import { BuilderVm } from './builder.ts';
import { accepted, Calls, REPLICATION_LIMIT, STEP_LIMIT, type Creation, type Provisioned } from './calls.ts';
import {
  definitionArch,
  checkDefinition,
  definitionLike,
  needsManagedImage,
  nextVersion,
  versionsIn,
} from './definition.ts';
import { removeLeftovers } from './leftovers.ts';
import { baseGiBOf, builderDiskGiB, type BakePlan } from './machine.ts';
import { bakeTagOf, bakeTags, builderDiskOf, definitionIdOf, pathOf } from './places.ts';
import { azureSystem } from './scripts.ts';

/** Microsoft advises one for each 20 VMs that are created at once, and at least three in production. */
const REPLICAS = 3;

export class AzureSite implements BakeSite {
  readonly arch: BakeSite['arch'];
  readonly base: string;
  readonly system = azureSystem();
  readonly #connection: AzureConnection;
  readonly #clock: Clock;
  readonly #plan: BakePlan;
  readonly #baked: (id: string, sizeGB: number) => Baked;

  constructor(
    connection: AzureConnection,
    clock: Clock,
    plan: BakePlan,
    baked: (id: string, sizeGB: number) => Baked,
  ) {
    this.arch = definitionArch(plan.baseTraits);
    this.base = plan.base.id;
    this.#connection = connection;
    this.#clock = clock;
    this.#plan = plan;
    this.#baked = baked;
  }

  async resources(): Promise<{ temporary: CloudResource[]; kept: CloudResource[] }> {
    const { workshop, output, size, diskGiB, baseTraits, location } = this.#plan;
    const calls = new Calls(this.#clock);
    const { galleries, galleryImages } = (await this.#connection.prompt(output.subscription)).compute;
    const definition = await calls.find('the definition', () => galleryImages.get(...pathOf(output)));
    const gallery =
      definition ?? (await calls.find('the gallery', () => galleries.get(output.group, output.gallery)));
    const [name, id] = [`${workshop.group}/${workshop.name}`, definitionIdOf(output)];
    const version = nextVersion(await versionsIn(this.#connection, calls, output));
    return {
      temporary: [
        { kind: 'network interface', name },
        { kind: 'virtual machine', name: `${name} (${size.name})` },
        {
          kind: 'managed disk',
          name: `${workshop.group}/${builderDiskOf(workshop)} (${diskGiB ? `${diskGiB} GiB` : `${baseGiBOf(this.#plan)} GiB, and room for the images`})`,
        },
        { kind: 'auto-shutdown schedule', name: `${workshop.group}/${scheduleOf(workshop)}` },
        ...(needsManagedImage(definition ?? definitionLike(baseTraits, output))
          ? [{ kind: 'managed image', name }]
          : []),
      ],
      kept: [
        ...(gallery ? [] : [{ kind: 'gallery', name: id.replace(/\/images\/[^/]+$/, '') }]),
        ...(definition ? [] : [{ kind: 'gallery definition', name: id }]),
        { kind: 'gallery version', name: `${id}/versions/${version} (${REPLICAS} replicas in ${location})` },
      ],
    };
  }

  async finished(fingerprint: string): Promise<Baked | undefined> {
    const { output, location, source } = this.#plan;
    const version = (await versionsIn(this.#connection, new Calls(this.#clock), output)).find(
      (each) =>
        each.provisioningState === 'Succeeded' &&
        bakeTagOf(each, 'fingerprint') === fingerprint &&
        // The next bake starts from the version's source, so a version with another would send it astray.
        bakeTagOf(each, 'source')?.toLowerCase() === source.toLowerCase() &&
        each.publishingProfile?.targetRegions?.some(({ name }) => isRegion(name, location)),
    );
    return version && this.#resultOf(version);
  }

  async start(run: BakeRun): Promise<Builder> {
    const { workshop, size } = this.#plan;
    const diskGiB = builderDiskGiB(this.#plan, run);
    const calls = new Calls(this.#clock, run.signal);
    const definition = await this.#ensureDefinition(calls, run);
    const clients = await this.#connection.prompt(workshop.subscription);
    const schedule = new AutoShutdown(this.#connection, workshop);
    const vm = new BuilderVm({ ...clients, schedule }, calls, this.#clock, this.#plan, run);
    run.progress(
      `Starting the builder ${workshop.group}/${workshop.name}, a ${size.name} with ${diskGiB} GiB`,
    );
    await vm.create(definition, diskGiB);
    return {
      run: (script) => vm.run(script),
      capture: async (wipe) => this.#publish(calls, run, definition, await vm.retire(wipe)),
    };
  }

  /** It comes before the builder, so that a missing right costs no pull. */
  async #ensureDefinition(calls: Calls, { progress }: BakeRun): Promise<Definition> {
    const { output, baseTraits, tags } = this.#plan;
    const { galleries, galleryImages } = (await this.#connection.prompt(output.subscription)).compute;
    const ensure = async <Resource extends Provisioned>(
      creation: Omit<Creation<Resource>, 'limit'>,
    ): Promise<Resource> => {
      const found = await calls.find(creation.what, creation.read);
      if (found && found.provisioningState !== 'Failed') {
        return calls.wait(creation.what, STEP_LIMIT, async () => {
          const now = await calls.make(`read ${creation.what}`, creation.read);
          return now.provisioningState !== 'Creating' && now;
        });
      }
      progress(`Creating ${creation.what}`);
      return calls.create({ ...creation, limit: STEP_LIMIT });
    };
    const { location } = await ensure({
      what: `the gallery ${output.gallery}`,
      read: () => galleries.get(output.group, output.gallery),
      write: () =>
        accepted(
          galleries.createOrUpdate(output.group, output.gallery, { location: this.#plan.location, tags }),
        ),
    });
    const wanted = { ...definitionLike(baseTraits, output), location, tags };
    const definition = await ensure({
      what: `the definition ${output.definition}`,
      read: () => galleryImages.get(...pathOf(output)),
      write: () => accepted(galleryImages.createOrUpdate(...pathOf(output), wanted)),
    });
    // Azure may have filled in a default of its own.
    checkDefinition(output, definition, baseTraits);
    return definition;
  }

  async #managedImage(
    calls: Calls,
    { hyperVGeneration }: Definition,
    vmId: string,
  ): Promise<string | undefined> {
    const {
      workshop: { subscription, group, name },
      location,
    } = this.#plan;
    const { images } = (await this.#connection.prompt(subscription)).compute;
    const tags = { ...this.#plan.tags, ...bakeTags({ bake: name }) };
    const request = { location, tags, hyperVGeneration, sourceVirtualMachine: { id: vmId } };
    const image = await calls.create({
      what: 'the intermediate image',
      limit: STEP_LIMIT,
      write: () => accepted(images.createOrUpdate(group, name, request)),
      read: () => images.get(group, name),
    });
    return image.id;
  }

  async #publish(
    calls: Calls,
    { fingerprint, progress }: BakeRun,
    definition: Definition,
    vmId: string,
  ): Promise<Baked> {
    const { output, workshop, location, source } = this.#plan;
    const { galleryImageVersions } = (await this.#connection.prompt(output.subscription)).compute;
    const from = needsManagedImage(definition)
      ? { id: await this.#managedImage(calls, definition, vmId) }
      : { virtualMachineId: vmId };
    const name = nextVersion(await versionsIn(this.#connection, calls, output));
    const request: GalleryImageVersion = {
      location,
      tags: {
        ...this.#plan.tags,
        ...bakeTags({ bake: workshop.name, run: this.#plan.runId, fingerprint, source }),
      },
      storageProfile: { source: from },
      publishingProfile: {
        // A class that follows the definition would otherwise roll its nodes before anyone had asked.
        excludeFromLatest: true,
        targetRegions: [{ name: location, regionalReplicaCount: REPLICAS }],
      },
    };
    progress(`Publishing version ${name} of ${output.definition} in ${location}`);
    const version = await calls.create({
      what: `version ${name} of ${output.definition}`,
      limit: REPLICATION_LIMIT,
      write: () => accepted(galleryImageVersions.createOrUpdate(...pathOf(output), name, request)),
      read: () => galleryImageVersions.get(...pathOf(output), name),
    });
    if (bakeTagOf(version, 'run') !== this.#plan.runId)
      throw new BakeError(`someone else published version ${name} at the same time: run the command again`);
    return this.#resultOf(version);
  }

  #resultOf({ name, storageProfile }: GalleryImageVersion): Baked {
    const { output } = this.#plan;
    return this.#baked(
      `${definitionIdOf(output)}/versions/${name}`,
      storageProfile?.osDiskImage?.sizeInGB ?? 0,
    );
  }

  cleanUp(progress: BakeRun['progress']): Promise<void> {
    return removeLeftovers(this.#connection, new Calls(this.#clock), this.#plan.workshop, progress);
  }
}
