// A class's `tags` reach its running VMs, their interfaces and their disks in place. Tags that others added stay.
import { isDeepStrictEqual } from 'node:util';
import type { VirtualMachine } from '@azure/arm-compute';
import pLimit from 'p-limit';
import type { AzureNodeClass } from '../../api/azure-node-class.ts';
import type { ListScope } from '../provider.ts';
import { azureAttemptOf } from './attempt.ts';
import type { PacedClients } from './clients.ts';
import { describeFault, faultOf, isDenied, unlessNotFound } from './faults.ts';
import { ownDisksOf, type Holdings } from './inventory.ts';
import type { ResourceGroupRef } from './names.ts';
import {
  azureTagsOf,
  CLASS_KEYS,
  clusterOf,
  KEY_DIGITS,
  keyDigest,
  keysTag,
  ownerOf,
  sendableTags,
  type TaggedResource,
  type Tags,
} from './tags.ts';

const AT_ONCE = 4;
/** Updraft's own tags and AKS's, which no class can take away. */
const RESERVED = /^(updraft\.dev_|compute\.aks\.)/i;

/**
 * All the tags that the resource should have, or undefined if it has them. `launchedWith` stands in for the record of
 * the class's keys on a resource that has none.
 */
function retagged(
  resource: TaggedResource,
  wanted: Tags,
  launchedWith: Tags,
): Record<string, string> | undefined {
  const recorded = azureTagsOf(resource)[CLASS_KEYS];
  const before =
    recorded?.match(new RegExp(`.{${KEY_DIGITS}}`, 'g')) ??
    (recorded === undefined ? Object.keys(launchedWith).map(keyDigest) : []);
  const added = { ...wanted, ...keysTag(wanted) };
  const replaced = new Set(Object.keys(added).map((key) => key.toLowerCase()));
  const kept = Object.entries(resource.tags ?? {}).filter(
    ([key]) => !replaced.has(key.toLowerCase()) && (RESERVED.test(key) || !before.includes(keyDigest(key))),
  );
  const tags = { ...Object.fromEntries(kept), ...added };
  // A missing record alone is not worth a write.
  const present = { ...keysTag(wanted), ...resource.tags };
  return isDeepStrictEqual(azureTagsOf({ tags }), azureTagsOf({ tags: present })) ? undefined : tags;
}

interface Part {
  readonly kind: 'disk' | 'interface' | 'VM';
  readonly listed: TaggedResource | undefined;
  readonly read: () => Promise<TaggedResource & { readonly etag?: string }>;
  readonly write: (tags: Tags, etag: string | undefined) => Promise<unknown>;
}

function partsOf(
  { compute, network }: PacedClients,
  group: string,
  vm: VirtualMachine,
  { nics, disks }: Holdings,
): Part[] {
  const { name = '' } = vm;
  return [
    ...ownDisksOf(vm).map((disk): Part => ({
      kind: 'disk',
      listed: disks.find((each) => each.name === disk),
      read: () => compute.disks.get(group, disk),
      write: (tags) => compute.disks.update(group, disk, { tags }).submitted(),
    })),
    {
      kind: 'interface',
      listed: nics.find((each) => each.name === name),
      read: () => network.networkInterfaces.get(group, name),
      write: (tags) => network.networkInterfaces.updateTags(group, name, { tags }),
    },
    {
      kind: 'VM',
      listed: vm,
      read: () => compute.virtualMachines.get(group, name),
      write: (tags, ifMatch) =>
        compute.virtualMachines.update(group, name, { tags }, { ifMatch }).submitted(),
    },
  ];
}

export interface Retagging {
  readonly clients: PacedClients;
  readonly cluster: string;
  readonly place: ResourceGroupRef;
  readonly holdings: Holdings;
  readonly listScope: ListScope<AzureNodeClass>;
  readonly warn: (message: string) => void;
}

/** Goes as far as the allowance has room for, and the next sweep goes on. A failure is a warning. */
export async function retag({
  clients,
  cluster,
  place,
  holdings,
  listScope,
  warn,
}: Retagging): Promise<void> {
  const classes = new Map(
    listScope.nodeClasses.map(({ metadata, spec }) => [metadata.name, sendableTags(spec.tags)]),
  );
  const attempts = listScope.parameters.flatMap((parameters) => azureAttemptOf(parameters) ?? []);
  const launches = new Map(attempts.map(({ address, vm }) => [address.name, vm.tags]));
  const denied = new Set<Part['kind']>();

  async function retagMachine(vm: VirtualMachine): Promise<void> {
    const { name = '' } = vm;
    const wanted = classes.get(ownerOf(vm).nodeClass);
    if (!wanted || !clients.pacer.hasSpare()) return;
    const change = (resource: TaggedResource): Tags | undefined =>
      retagged(resource, wanted, launches.get(name) ?? {});
    for (const { kind, listed, read, write } of partsOf(clients, place.resourceGroup, vm, holdings)) {
      if (!listed || !change(listed) || denied.has(kind)) continue;
      try {
        // A write replaces every tag, so it starts from a new read, in which a release or another's tag may show.
        const present = await unlessNotFound(read());
        if (!present || clusterOf(present) !== clusterOf(listed)) return;
        // A create cannot tag its disks, so a disk is marked as the machine's along with its first tags.
        const marks = Object.entries(kind === 'disk' ? (vm.tags ?? {}) : {}).filter(([key]) =>
          /^updraft\.dev_/i.test(key),
        );
        const tags = change(present);
        if (tags) await write({ ...Object.fromEntries(marks), ...tags }, present.etag);
      } catch (error) {
        const fault = faultOf(error);
        if (isDenied(fault)) denied.add(kind);
        warn(`could not set the class's tags on the ${kind} of ${name}: ${describeFault(fault)}`);
      }
    }
  }

  const running = holdings.vms.filter(
    (vm) => clusterOf(vm) === cluster && vm.provisioningState === 'Succeeded',
  );
  const limit = pLimit(AT_ONCE);
  await Promise.all(running.map((vm) => limit(retagMachine, vm)));
}
