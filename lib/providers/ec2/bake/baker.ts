import { CreateImageCommand, CreateSnapshotCommand, type Instance, type Tag } from '@aws-sdk/client-ec2';
import type { Ec2NodeClass } from '../../../api/ec2-node-class.ts';
import { digest, sortedByKey } from '../../../model/digest.ts';
import { HOUR, MINUTE } from '../../../runtime/clock.ts';
import {
  BakeError,
  type Baked,
  type BakeOptions,
  type Baker,
  type BakeRun,
  type BakeSite,
  type Builder,
} from '../../baker.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';
import { errorCode } from '../calls.ts';
import { awsSettings, createAwsClients, type AwsClients } from '../clients.ts';
import { readBuilderBlueprint } from './blueprint.ts';
import { BuilderInstance, type BakeContext } from './builder.ts';
import { changeFor, notesOn } from './change.ts';
import { BakeTag, Inventory, tagOf } from './inventory.ts';
import { waitFor } from './waiting.ts';

const CAPTURE_LIMIT = 12 * HOUR;
/** A result that reads do not show for this long is not there. */
const UNSEEN_LIMIT = 10 * MINUTE;
const LONGEST_TAG_VALUE = 256;

class Ec2Site implements BakeSite {
  readonly arch: BakeSite['arch'];
  readonly base: string;
  readonly system: BakeSite['system'];
  readonly #context: BakeContext;

  constructor(context: BakeContext) {
    const { hardware, base, system } = context.blueprint;
    this.arch = hardware.arch;
    this.base = base.ImageId ?? '';
    this.system = system;
    this.#context = context;
  }

  /** The class, too, has a say in the result: it gives the volumes' keys. */
  #identity(fingerprint: string): string {
    return digest([fingerprint, this.#context.blueprint.volumes]);
  }

  #name(fingerprint: string): string {
    return `updraft-${this.#context.inventory.owner}-${this.#identity(fingerprint)}`;
  }

  resources(fingerprint: string): ReturnType<BakeSite['resources']> {
    const { hardware, subnets, volumes, disk, system, profile } = this.#context.blueprint;
    const name = this.#name(fingerprint);
    return Promise.resolve({
      temporary: [
        { kind: 'EC2 instance', name: `${hardware.name} from ${this.base}, with the profile ${profile}` },
        { kind: 'network interface', name: `in ${subnets[0]?.id}` },
        ...volumes.map(({ DeviceName = '' }) => ({
          kind: 'EBS volume',
          name: DeviceName === disk.device ? `${DeviceName}, at least ${disk.sizeFor()} GiB` : DeviceName,
        })),
      ],
      kept: [...(system.result === 'image' ? [{ kind: 'AMI', name }] : []), { kind: 'EBS snapshot', name }],
    });
  }

  async finished(fingerprint: string): Promise<Baked | undefined> {
    const { blueprint, inventory } = this.#context;
    const isIt = (each: { Tags?: Tag[] }): boolean =>
      tagOf(each, BakeTag.fingerprint) === this.#identity(fingerprint) &&
      tagOf(each, BakeTag.finished) !== undefined;
    const baked = (id = '', gib = 0): Baked => ({ id, change: changeFor(blueprint, id, gib) });
    if (blueprint.system.result === 'snapshot') {
      const snapshot = (await inventory.snapshots()).find(isIt);
      return snapshot && baked(snapshot.SnapshotId, snapshot.VolumeSize);
    }
    const image = (await inventory.images()).find(isIt);
    const root = image?.BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === blueprint.disk.device);
    return image && baked(image.ImageId, root?.Ebs?.VolumeSize);
  }

  async start(run: BakeRun): Promise<Builder> {
    const { blueprint, inventory } = this.#context;
    const builder = await BuilderInstance.start(this.#context, run);
    return {
      run: (script) => builder.run(script),
      capture: async (wipe) => {
        const stopped = await builder.wipeAndStop(wipe);
        const [id, ...parts] = await (blueprint.system.result === 'image'
          ? this.#image(stopped, run)
          : this.#snapshot(stopped, run));
        await inventory.keep([id, ...parts]);
        return { id, change: changeFor(blueprint, id, blueprint.disk.sizeFor(run.imageBytes)) };
      },
    };
  }

  /** The class's tags are left off, since a term that selects by them would take the result up unasked. */
  #tags(fingerprint: string): Tag[] {
    return [
      { Key: 'Name', Value: this.#name(fingerprint) },
      { Key: BakeTag.owner, Value: this.#context.inventory.owner },
      { Key: BakeTag.fingerprint, Value: this.#identity(fingerprint) },
    ];
  }

  /** The ids of the image and of its snapshots, once it is available. */
  async #image({ InstanceId }: Instance, run: BakeRun): Promise<[string, ...string[]]> {
    const { clients, clock, blueprint, inventory } = this.#context;
    const { fingerprint, progress, signal } = run;
    const [Name, Tags] = [this.#name(fingerprint), this.#tags(fingerprint)];
    const term = JSON.stringify(blueprint.base.term);
    const source = term.length <= LONGEST_TAG_VALUE ? term : JSON.stringify({ id: this.base });
    const command = new CreateImageCommand({
      InstanceId,
      Name,
      Description: `${this.base} with cached container images`,
      TagSpecifications: [
        { ResourceType: 'image', Tags: [...Tags, { Key: BakeTag.source, Value: source }] },
        { ResourceType: 'snapshot', Tags },
      ],
    });
    progress(`Making the image ${Name}`);
    // A name is unique, so a call that is repeated after a lost answer meets the image that it made.
    await waitFor(clock, { what: 'EC2 to start the image', limit: 5 * MINUTE, signal }, () =>
      inventory.making(clients.ec2.send(command)).catch((error: unknown) => {
        if (errorCode(error) !== 'InvalidAMIName.Duplicate') throw error;
        return true;
      }),
    );
    const seenBy = clock.now() + UNSEEN_LIMIT;
    return waitFor(clock, { what: `the image ${Name}`, limit: CAPTURE_LIMIT, signal }, async () => {
      const image = (await inventory.images()).find((each) => each.Name === Name);
      if (!image && clock.now() > seenBy)
        throw new BakeError(`the image ${Name} has gone, or one that is disabled or untagged has its name`);
      if (!image || image.State === 'pending') return false;
      const { ImageId = '', State, StateReason, BlockDeviceMappings = [] } = image;
      if (State !== 'available')
        throw new BakeError(`the image ${ImageId} is ${State}: ${StateReason?.Message}`);
      return [ImageId, ...BlockDeviceMappings.flatMap(({ Ebs }) => Ebs?.SnapshotId ?? [])];
    });
  }

  async #snapshot({ BlockDeviceMappings = [] }: Instance, run: BakeRun): Promise<[string]> {
    const { clients, clock, blueprint, inventory } = this.#context;
    const { fingerprint, progress, signal } = run;
    const command = new CreateSnapshotCommand({
      VolumeId: BlockDeviceMappings.find(({ DeviceName }) => DeviceName === blueprint.disk.device)?.Ebs
        ?.VolumeId,
      Description: `The data volume of ${this.base} with cached container images`,
      TagSpecifications: [{ ResourceType: 'snapshot', Tags: this.#tags(fingerprint) }],
    });
    // One whose answer was lost is never marked as finished, so the clean-up removes it.
    const { SnapshotId = '' } = await waitFor(
      clock,
      { what: 'EC2 to start the snapshot', limit: 5 * MINUTE, signal },
      () => inventory.making(clients.ec2.send(command)),
    );
    progress(`Making the snapshot ${SnapshotId}`);
    const seenBy = clock.now() + UNSEEN_LIMIT;
    await waitFor(clock, { what: `the snapshot ${SnapshotId}`, limit: CAPTURE_LIMIT, signal }, async () => {
      const snapshot = (await inventory.snapshots()).find((each) => each.SnapshotId === SnapshotId);
      if (!snapshot && clock.now() > seenBy) throw new BakeError(`the snapshot ${SnapshotId} has gone`);
      if (snapshot?.State === 'error')
        throw new BakeError(`the snapshot ${SnapshotId} failed: ${snapshot.StateMessage}`);
      return snapshot?.State === 'completed';
    });
    return [SnapshotId];
  }

  cleanUp(progress: BakeRun['progress']): Promise<void> {
    return this.#context.inventory.cleanUp(progress);
  }
}

/** Bakes an AMI for an AL2023 class, and a snapshot of the data volume for a Bottlerocket one. */
export class Ec2Baker implements Baker<Ec2NodeClass> {
  readonly #environment: Environment;
  readonly #clients: AwsClients | undefined;

  constructor(environment: Environment, clients?: AwsClients) {
    const settings = awsSettings(process.env);
    this.#environment = environment;
    this.#clients = clients ?? (settings && createAwsClients(settings, environment.clock));
  }

  async site({ metadata, spec }: Ec2NodeClass, options: BakeOptions): Promise<BakeSite> {
    const [environment, clients] = [this.#environment, this.#clients];
    if (!clients) throw new Misconfiguration('spec', 'no AWS region is set: set AWS_REGION');
    const { clock, clusterName } = environment;
    const blueprint = await readBuilderBlueprint(spec, options, clients, environment);
    for (const note of notesOn(blueprint)) environment.warn(note);
    // The cluster's name may be left out, and then only its security groups tell a class from another cluster's.
    const { securityGroupSelectorTerms: terms, launchTemplate: template } = spec;
    const groups = terms.map((term) => ({ ...term, tags: sortedByKey(term.tags ?? {}) }));
    const identity = digest([clusterName, metadata.name, groups, template?.id ?? template?.name]);
    // An image's name holds this, and has at most 128 characters.
    const owner = [metadata.name.slice(0, 40), blueprint.hardware.arch, identity];
    const inventory = new Inventory(clients.ec2, clock, owner.join('-'));
    return new Ec2Site({ clients, clock, blueprint, inventory });
  }
}
