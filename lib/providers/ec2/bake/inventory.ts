import {
  CreateTagsCommand,
  DeleteSnapshotCommand,
  DeregisterImageCommand,
  paginateDescribeImages,
  paginateDescribeSnapshots,
  TerminateInstancesCommand,
  type EC2Client,
  type Filter,
  type Image,
  type Instance,
  type Snapshot,
  type Tag,
} from '@aws-sdk/client-ec2';
import { z } from 'zod';
import { MINUTE, type Clock } from '../../../runtime/clock.ts';
import type { BakeRun } from '../../baker.ts';
import { allPages } from '../calls.ts';
import { describeInstances } from '../instances.ts';
import { waitFor } from './waiting.ts';

/** None of these is the cluster's tag, so `serve` takes no builder for a stray node. */
export const BakeTag = {
  /** The cluster, class and architecture. All that a bake makes has it from the start. */
  owner: 'updraft.dev/bake',
  fingerprint: 'updraft.dev/bake-fingerprint',
  /** On an image: the term that selected its base, as JSON. */
  source: 'updraft.dev/bake-source',
  /** Added last. Whatever lacks it is a leftover. */
  finished: 'updraft.dev/bake-finished',
} as const;

export const tagOf = ({ Tags = [] }: { readonly Tags?: readonly Tag[] }, key: string): string | undefined =>
  Tags.find(({ Key }) => Key === key)?.Value;

/** How long reads may miss what was just made. */
const READ_LAG = MINUTE;
const NOT_TERMINATED = ['pending', 'running', 'stopping', 'stopped', 'shutting-down'];

/** The only attempt was refused, so the call made nothing. */
const refusal = z.object({ $fault: z.literal('client'), $metadata: z.object({ attempts: z.literal(1) }) });

/** What the bakes of one class and architecture have made, whichever process ran them. */
export class Inventory {
  readonly owner: string;
  readonly #client: EC2Client;
  readonly #clock: Clock;
  readonly #filters: Filter[];
  /** A read that lags may show these without their last tag. */
  readonly #kept = new Set<string | undefined>();
  /** Until then, an empty answer does not prove that nothing is left. */
  #settlesAt = 0;

  constructor(client: EC2Client, clock: Clock, owner: string) {
    this.owner = owner;
    this.#client = client;
    this.#clock = clock;
    this.#filters = [{ Name: `tag:${BakeTag.owner}`, Values: [owner] }];
  }

  /** Every call that makes something goes through here, since it may take effect even if it fails. */
  async making<T>(call: Promise<T>): Promise<T> {
    const [outcome] = await Promise.allSettled([call]);
    if (outcome.status === 'fulfilled' || !refusal.safeParse(outcome.reason).success)
      this.#settlesAt = this.#clock.now() + READ_LAG;
    return call;
  }

  builders(): Promise<Instance[]> {
    return describeInstances(this.#client, {
      [`tag:${BakeTag.owner}`]: [this.owner],
      'instance-state-name': NOT_TERMINATED,
    });
  }

  async images(): Promise<Image[]> {
    const pages = paginateDescribeImages(
      { client: this.#client },
      { Owners: ['self'], Filters: this.#filters },
    );
    return (await allPages(pages, (page) => page.Images)).filter(({ State }) => State !== 'deregistered');
  }

  snapshots(): Promise<Snapshot[]> {
    const input = { OwnerIds: ['self'], Filters: this.#filters };
    return allPages(paginateDescribeSnapshots({ client: this.#client }, input), (page) => page.Snapshots);
  }

  /**
   * Marks a whole result, which no clean-up removes from then on. This bake's clean-up lasts until reads show the mark,
   * or the next bake could take a result that is already in use for a leftover.
   */
  async keep(Resources: string[]): Promise<void> {
    const Tags = [{ Key: BakeTag.finished, Value: 'true' }];
    await waitFor(this.#clock, { what: 'the tag of a finished result', limit: 5 * MINUTE }, () =>
      this.making(this.#client.send(new CreateTagsCommand({ Resources, Tags }))),
    );
    for (const id of Resources) this.#kept.add(id);
  }

  /** A builder's volumes and interface end with it. */
  async cleanUp(progress: BakeRun['progress']): Promise<void> {
    const client = this.#client;
    const announced = new Set<string>();
    const announce = (what: string): void => {
      if (!announced.has(what)) progress(`Removing ${what}`);
      announced.add(what);
    };
    const isLeft = (id: string | undefined, resource: Image | Snapshot): boolean =>
      !tagOf(resource, BakeTag.finished) && !this.#kept.has(id);
    const removals = [
      async () => {
        const builders = await this.builders();
        for (const { InstanceId = '', State } of builders) {
          announce(`the builder ${InstanceId}`);
          if (State?.Name !== 'shutting-down')
            await client.send(new TerminateInstancesCommand({ InstanceIds: [InstanceId] }));
        }
        return builders.length;
      },
      async () => {
        const images = (await this.images()).filter((each) => isLeft(each.ImageId, each));
        for (const { ImageId } of images) {
          announce(`the unfinished image ${ImageId}`);
          await client.send(new DeregisterImageCommand({ ImageId }));
        }
        return images.length;
      },
      async () => {
        const snapshots = (await this.snapshots()).filter((each) => isLeft(each.SnapshotId, each));
        for (const { SnapshotId } of snapshots) {
          announce(`the unfinished snapshot ${SnapshotId}`);
          await client.send(new DeleteSnapshotCommand({ SnapshotId }));
        }
        return snapshots.length;
      },
    ];
    await waitFor(this.#clock, { what: 'the clean-up', limit: 30 * MINUTE }, async () => {
      const isSettled = this.#clock.now() >= this.#settlesAt;
      // One kind that cannot be removed must not keep the others.
      const outcomes: PromiseSettledResult<number>[] = [];
      for (const remove of removals) outcomes.push(...(await Promise.allSettled([remove()])));
      const failure = outcomes.find((each) => each.status === 'rejected');
      if (failure) throw failure.reason;
      return isSettled && outcomes.every((each) => each.status === 'fulfilled' && each.value === 0);
    });
  }
}
