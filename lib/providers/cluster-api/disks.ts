// The disks that a machine template states, for the infrastructure providers whose disks have a known price.
import { z } from 'zod';
import { ebsPrice, managedDiskPrice } from '../disk-prices.ts';
import { nestedField } from './fields.ts';

const amount = z.number().optional();
const volume = z
  .object({ size: amount, type: z.string().optional(), iops: amount, throughput: amount })
  .transform(({ size, type, iops, throughput }) => ({
    VolumeSize: size,
    VolumeType: type || undefined,
    Iops: iops,
    Throughput: throughput,
  }));

const onAws = z
  .object({ rootVolume: volume.optional(), nonRootVolumes: z.array(volume).default([]) })
  .transform(({ rootVolume = {}, nonRootVolumes }) => ebsPrice([rootVolume, ...nonRootVolumes]));

const disk = z
  .object({
    diskSizeGB: amount,
    managedDisk: z.object({ storageAccountType: z.string().optional() }).optional(),
    diffDiskSettings: z.object({}).optional(),
  })
  .transform(({ diskSizeGB, managedDisk, diffDiskSettings }) => ({
    sizeGB: diffDiskSettings ? undefined : diskSizeGB,
    // Azure chooses a type that is not named by the VM's size, and this is the cheapest that it may choose.
    storageAccountType: managedDisk?.storageAccountType || 'Standard_LRS',
  }));

const onAzure = z
  .object({ osDisk: disk.optional(), dataDisks: z.array(disk).default([]) })
  .transform(({ osDisk, dataDisks }) => managedDiskPrice(osDisk ? [osDisk, ...dataDisks] : dataDisks));

const READERS = new Map<string, z.ZodType<number>>([
  ['AWSMachineTemplate', onAws],
  ['AzureMachineTemplate', onAzure],
]);

/** Dollars an hour, from the spec that a template gives its machines. */
export function templateDiskPrice(kind: string, machineSpec: unknown): number | undefined {
  return READERS.get(kind)?.safeParse(machineSpec).data || undefined;
}

/** Bytes. A size that the template leaves out is the image's, which is taken to be the cloud's usual least. */
export function rootDiskSize(kind: string, machineSpec: unknown): number {
  const [stated, least] =
    kind === 'AWSMachineTemplate'
      ? [nestedField(machineSpec, 'rootVolume', 'size'), 8]
      : [nestedField(machineSpec, 'osDisk', 'diskSizeGB'), 30];
  return (Number(stated) || least) * 2 ** 30;
}
