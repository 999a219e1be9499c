import type { AzureNodeClass } from '../../api/azure-node-class.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { Environment } from '../environment.ts';
import type { Machine, MachineRef, ListScope } from '../provider.ts';
import { azureAttemptOf, vmDisksOf } from './attempt.ts';
import type { AzureConnection } from './clients.ts';
import { faultOf, isDenied, isThrottled } from './faults.ts';
import { holdingsOf, listed, machinesIn, remnantsIn } from './inventory.ts';
import { placeOf, readProviderId, type ResourceGroupRef } from './names.ts';
import { remove, type Removal } from './removal.ts';
import { retag } from './retag.ts';
import { clusterOf, ownerOf } from './tags.ts';

/** Longer than a launch takes from its interface to its VM. One that is slower makes the interface again. */
const SWEEP_AFTER = 5 * MINUTE;

function placesOf({ nodeClasses, parameters }: ListScope<AzureNodeClass>): ResourceGroupRef[] {
  const named = [...nodeClasses.map(({ spec }) => spec), ...parameters].flatMap(
    (each) => placeOf(each) ?? [],
  );
  return [
    ...new Map(named.map((place) => [`${place.subscriptionID}/${place.resourceGroup}`, place])).values(),
  ];
}

export async function listMachines(
  connection: AzureConnection,
  cluster: string,
  listScope: ListScope<AzureNodeClass>,
): Promise<Machine[]> {
  const lists = placesOf(listScope).map(async (place) => {
    const { compute } = await connection.patient(place.subscriptionID);
    return machinesIn(await listed(compute.virtualMachines.list(place.resourceGroup)), place, cluster);
  });
  return (await Promise.all(lists)).flat();
}

/** Deletes what launches left behind, and brings the tags of running machines up to date. */
export class Sweeper {
  readonly #connection: AzureConnection;
  readonly #environment: Pick<Environment, 'clusterName' | 'clock' | 'warn'>;
  /** The groups that may hold something of this cluster's, also after the last class that named one has gone. */
  readonly #used = new Map<string, ResourceGroupRef>();

  constructor(connection: AzureConnection, environment: Pick<Environment, 'clusterName' | 'clock' | 'warn'>) {
    this.#connection = connection;
    this.#environment = environment;
  }

  remember({ subscriptionID, resourceGroup }: ResourceGroupRef): void {
    this.#used.set(`${subscriptionID}/${resourceGroup}`, { subscriptionID, resourceGroup });
  }

  /** Neither a remnant that will not go nor a group that cannot be read keeps the others. */
  async sweep(listScope: ListScope<AzureNodeClass>): Promise<string[]> {
    const errors: unknown[] = [];
    const found: string[] = [];
    const parameters = [...listScope.parameters, ...[...this.#used.values()].map((place) => ({ ...place }))];
    this.#used.clear();
    for (const place of placesOf({ ...listScope, parameters })) {
      try {
        found.push(...(await this.#sweepGroup(place, listScope, errors)));
      } catch (error) {
        if (!isDenied(faultOf(error))) this.remember(place);
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
    return found;
  }

  async #sweepGroup(
    place: ResourceGroupRef,
    listScope: ListScope<AzureNodeClass>,
    errors: unknown[],
  ): Promise<string[]> {
    const { clusterName: cluster, clock } = this.#environment;
    const holdings = await holdingsOf(await this.#connection.patient(place.subscriptionID), place);
    const clients = await this.#connection.prompt(place.subscriptionID);
    for (const name of remnantsIn(holdings, cluster, clock.now() - SWEEP_AFTER)) {
      await remove(clients, { cluster, address: { ...place, name }, remnantsOnly: true }).catch(
        (error: unknown) => {
          if (!passes(error)) errors.push(error);
        },
      );
    }
    await retag({
      clients,
      cluster,
      place,
      holdings,
      listScope,
      warn: (message) => this.#environment.warn(message),
    });

    const vms = holdings.vms.filter((vm) => clusterOf(vm) === cluster);
    const remnants = remnantsIn(holdings, cluster, Infinity);
    if (vms.length + remnants.length > 0) this.remember(place);
    // A VM that is being deleted is no longer listed as a machine, and may yet leave its interface behind.
    return [
      ...remnants,
      ...vms.flatMap(({ name = '', provisioningState }) => (provisioningState === 'Deleting' ? [name] : [])),
    ];
  }
}

/** Azure will take the same delete later. */
function passes(error: unknown): boolean {
  const fault = faultOf(error);
  return (
    isThrottled(fault) ||
    /NicReservedForAnotherVm|NicInUse|AnotherOperationInProgress|RetryableError/.test(fault.words)
  );
}

/** By the interface too, which is the first thing made, and by a VM that is already being deleted. */
async function search(
  connection: AzureConnection,
  cluster: string,
  place: ResourceGroupRef,
  uid: string,
): Promise<Removal[]> {
  const { vms, nics } = await holdingsOf(await connection.patient(place.subscriptionID), place);
  const names = [...vms, ...nics]
    .filter((part) => clusterOf(part) === cluster && ownerOf(part).claim.uid === uid)
    .flatMap(({ name }) => name ?? []);
  return [...new Set(names)].map((name) => ({ cluster, address: { ...place, name } }));
}

async function removalsOf(
  connection: AzureConnection,
  cluster: string,
  machine: MachineRef,
): Promise<Removal[]> {
  const attempt = azureAttemptOf(machine.parameters);
  const own = attempt && clusterOf(attempt.vm) === cluster ? attempt : undefined;
  if ('providerId' in machine) {
    const address = readProviderId(machine.providerId);
    if (!address) return [];
    const disks = own?.address.name === address.name ? vmDisksOf(own.vm) : undefined;
    return [{ cluster, address, disks }];
  }
  if (own && ownerOf(own.vm).claim.uid === machine.claimUid) {
    return [{ cluster, address: own.address, disks: vmDisksOf(own.vm) }];
  }
  // A claim stores its place before it launches, so one with none has no machine.
  const place = placeOf(machine.parameters);
  return place ? search(connection, cluster, place, machine.claimUid) : [];
}

export async function terminateVm(
  connection: AzureConnection,
  cluster: string,
  machine: MachineRef,
): Promise<'gone' | 'terminating'> {
  try {
    const removals = (await removalsOf(connection, cluster, machine)).map(async (removal) =>
      remove(await connection.prompt(removal.address.subscriptionID), removal),
    );
    return (await Promise.all(removals)).includes('terminating') ? 'terminating' : 'gone';
  } catch (error) {
    if (passes(error)) return 'terminating';
    throw error;
  }
}
