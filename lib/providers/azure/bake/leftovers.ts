// Removes what a bake made on its way, whichever process made it.
import type { GalleryImageVersion } from '@azure/arm-compute';
import { describeError } from '../../../runtime/logger.ts';
import { BakeError, type BakeRun } from '../../baker.ts';
import type { AzureConnection } from '../clients.ts';
import { accepted, REPLICATION_LIMIT, type Calls, type LeftoverRemoval } from './calls.ts';
import { AutoShutdown } from './auto-shutdown.ts';
import { versionsIn } from './definition.ts';
import {
  bakeTagOf,
  builderDiskOf,
  definitionOf,
  pathOf,
  type DefinitionRef,
  type Workshop,
} from './places.ts';

/** A version that is still being made reads from its source, and may yet prove whole, so it is waited for. */
async function removeFailedVersions(
  connection: AzureConnection,
  calls: Calls,
  ref: DefinitionRef,
  isOurs: (version: GalleryImageVersion) => boolean,
  progress: BakeRun['progress'],
): Promise<void> {
  const { galleryImageVersions } = (await connection.prompt(ref.subscription)).compute;
  for (const version of await versionsIn(connection, calls, ref)) {
    const { name = '', provisioningState = '' } = version;
    if (!isOurs(version) || !['Creating', 'Failed', 'Deleting'].includes(provisioningState)) continue;
    const what = `version ${name} of ${ref.definition}`;
    const read = (): Promise<GalleryImageVersion> => galleryImageVersions.get(...pathOf(ref), name);
    if (provisioningState === 'Creating') progress(`Waiting for Azure to end its work on ${what}`);
    const state = await calls.wait(what, REPLICATION_LIMIT, async () => {
      const now = (await calls.find(what, read))?.provisioningState ?? 'Gone';
      return now !== 'Creating' && now;
    });
    if (state === 'Succeeded') continue;
    progress(`Removing ${what}, which failed`);
    const write = (): ReturnType<typeof accepted> =>
      accepted(galleryImageVersions.delete(...pathOf(ref), name));
    await calls.remove({ what, read, write });
  }
}

export async function removeLeftovers(
  connection: AzureConnection,
  calls: Calls,
  workshop: Workshop,
  progress: BakeRun['progress'],
): Promise<void> {
  const { group, name } = workshop;
  const { compute, network } = await connection.prompt(workshop.subscription);
  const schedule = new AutoShutdown(connection, workshop);
  const remove = async (leftover: LeftoverRemoval): Promise<void> => {
    if (!(await calls.find(leftover.what, leftover.read))) return;
    progress(`Removing ${leftover.what}`);
    await calls.remove(leftover);
  };
  const nic = {
    what: `the interface ${name}`,
    read: () => network.networkInterfaces.get(group, name),
    write: () => network.networkInterfaces.beginDelete(group, name),
  };
  const disk = builderDiskOf(workshop);
  const steps = [
    async () => {
      const record = await calls.find(nic.what, nic.read);
      const [ref, run] = [definitionOf(bakeTagOf(record, 'output')), bakeTagOf(record, 'run')];
      // An older version of this class can be Failed too, as after a copy to another region, while nodes boot from it.
      const isOurs = (version: GalleryImageVersion): boolean => bakeTagOf(version, 'run') === run;
      if (ref && run) await removeFailedVersions(connection, calls, ref, isOurs, progress);
    },
    () =>
      remove({
        what: `the intermediate image ${name}`,
        read: () => compute.images.get(group, name),
        write: () => accepted(compute.images.delete(group, name)),
      }),
    () =>
      remove({
        what: `the builder ${name}`,
        read: () => compute.virtualMachines.get(group, name),
        write: () => accepted(compute.virtualMachines.delete(group, name)),
      }),
    () =>
      remove({
        what: `the disk ${disk}`,
        read: () => compute.disks.get(group, disk),
        write: () => accepted(compute.disks.delete(group, disk)),
      }),
  ];
  // One step that fails must not leave the builder running. The interface then stays, as the record of the rest.
  const failures: string[] = [];
  for (const step of steps) await step().catch((error: unknown) => failures.push(describeError(error)));
  if (failures.length > 0) throw new BakeError(failures.join('; '));
  await remove({
    what: `the auto-shutdown of ${name}`,
    read: () => schedule.read(),
    write: () => schedule.delete(),
  });
  await remove(nic);
}
