import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { attachDisks, checkDisks, managedDisksOf } from './disks.ts';
import { imageOf } from './images.ts';
import { reserve } from './interfaces.ts';
import { checkQuotas } from './quotas.ts';
import { isRestricted, LOCATION, ZONES } from './sizes.ts';
import { checkTags, refuse, sameId } from './wire.ts';

const MOST_CUSTOM_DATA = 65_535;

const invalid = (parameter) =>
  refuse(400, 'InvalidParameter', `The value of parameter ${parameter} is invalid.`);

function checkSystem({ osProfile }, image) {
  if (image.osState === 'Specialized') {
    if (osProfile)
      refuse(400, 'InvalidParameter', 'Parameter OSProfile is not allowed with a specialized image.');
    return;
  }
  const {
    computerName,
    adminUsername,
    customData = '',
    linuxConfiguration,
  } = osProfile ?? invalid('osProfile');
  if (!/^[a-z\d][a-z\d.-]{0,63}$/i.test(computerName ?? '')) invalid('osProfile.computerName');
  if (!adminUsername || ['admin', 'root'].includes(adminUsername)) invalid('adminUsername');
  const bytes = Buffer.from(customData, 'base64');
  if (bytes.toString('base64') !== customData || bytes.length > MOST_CUSTOM_DATA)
    invalid('osProfile.customData');
  const [key] = linuxConfiguration?.ssh?.publicKeys ?? [];
  if (!/^ssh-(rsa|ed25519) /.test(key?.keyData ?? '')) invalid('linuxConfiguration.ssh.publicKeys.keyData');
  if (key.path !== `/home/${adminUsername}/.ssh/authorized_keys`)
    invalid('linuxConfiguration.ssh.publicKeys.path');
}

function checkSize({ name, capabilities, restrictions }, { zones = [], properties }, image, nics) {
  if (zones.length > 1 || zones.some((zone) => !ZONES.includes(zone))) invalid('zones');
  const isSpot = properties.priority === 'Spot';
  if (isRestricted({ restrictions }, zones[0]) || (isSpot && capabilities.LowPriorityCapable !== 'True'))
    refuse(
      409,
      'SkuNotAvailable',
      `The requested VM size ${name} is currently not available in location '${LOCATION}'.`,
    );
  if (!isSpot && (properties.evictionPolicy || properties.billingProfile)) invalid('evictionPolicy');
  if (!capabilities.HyperVGenerations.includes(image.hyperVGeneration))
    refuse(
      400,
      'BadRequest',
      `The selected VM size '${name}' cannot boot Hypervisor Generation '${image.hyperVGeneration[1]}'.`,
    );
  if (capabilities.CpuArchitectureType !== image.architecture)
    refuse(
      400,
      'BadRequest',
      `Cannot create a VM of size '${name}' from an image of CPU Architecture '${image.architecture}'.`,
    );
  const isAccelerated = nics.some((nic) => nic.properties.enableAcceleratedNetworking);
  if (isAccelerated && capabilities.AcceleratedNetworkingEnabled !== 'True')
    refuse(
      400,
      'VMSizeIsNotPermittedToEnableAcceleratedNetworking',
      `VM size ${name} is not compatible with it.`,
    );
}

function interfacesOf(azure, id, { networkProfile }) {
  return (networkProfile?.networkInterfaces ?? invalid('networkProfile')).map((reference) => {
    const nic = azure.find(reference.id) ?? refuse(404, 'NotFound', `Resource ${reference.id} not found.`);
    const { provisioningState, virtualMachine } = nic.properties;
    if (virtualMachine && !sameId(virtualMachine.id, id))
      refuse(
        400,
        'NicInUse',
        `Network Interface ${nic.id} is used by existing resource ${virtualMachine.id}.`,
      );
    if (provisioningState !== 'Succeeded')
      refuse(429, 'RetryableError', `Resource ${nic.id} is in ${provisioningState} state.`);
    return nic;
  });
}

function allocationFailure(azure, { zones, properties }) {
  const offering = {
    instanceType: properties.hardwareProfile.vmSize,
    zone: zones?.[0] && `${LOCATION}-${zones[0]}`,
    capacityType: properties.priority === 'Spot' ? 'spot' : 'on-demand',
  };
  const scope = azure.soldOut.find((each) =>
    Object.entries(offering).every(([key, value]) => (each[key] ?? value) === value),
  );
  const { code = offering.zone ? 'ZonalAllocationFailed' : 'AllocationFailed' } = scope ?? {};
  const { message = 'Allocation failed. We do not have sufficient capacity for the requested VM size.' } =
    scope ?? {};
  return scope && { code, message };
}

/** Every write of a VM that is not running tries again to find it a host. */
function provision(azure, vm, state) {
  vm.properties.provisioningState = state;
  return azure.operate(azure.times.create, () => {
    if (vm.properties.provisioningState === 'Deleting')
      return {
        code: 'OperationPreempted',
        message: 'Operation execution has been preempted by a more recent operation.',
      };
    const { hidden } = vm;
    hidden.failure = hidden.running ? undefined : allocationFailure(azure, vm);
    vm.properties.provisioningState = hidden.failure ? 'Failed' : 'Succeeded';
    if (!hidden.failure && !hidden.running) {
      hidden.running = true;
      azure.emit('started', vm);
    }
    return hidden.failure;
  });
}

const FIXED = {
  customData: ({ properties }) => properties.osProfile?.customData,
  zones: ({ zones }) => zones,
  priority: ({ properties }) => properties.priority,
  imageReference: ({ properties }) => properties.storageProfile.imageReference,
  'osDisk.name': ({ properties }) => properties.storageProfile.osDisk.name,
};

function update(azure, vm, sent) {
  if (vm.properties.provisioningState === 'Deleting')
    refuse(
      409,
      'OperationNotAllowed',
      `Operation 'PUT' is not allowed on VM '${vm.name}' since it is marked for deletion.`,
    );
  for (const [name, read] of Object.entries(FIXED)) {
    if (!isDeepStrictEqual(read(sent), read(vm.hidden.sent)))
      refuse(409, 'PropertyChangeNotAllowed', `Changing property '${name}' is not allowed.`);
  }
  vm.tags = sent.tags;
  vm.properties.hardwareProfile = sent.properties.hardwareProfile;
  return { status: 200, operation: provision(azure, vm, 'Updating'), body: vm };
}

export function putMachine(azure, id, sent) {
  checkTags(sent.tags);
  const { properties, ...rest } = structuredClone(sent);
  if (!sameId(rest.location, LOCATION)) invalid('location');
  if (!/\/[a-z\d][\w.-]{0,63}$/i.test(id) || /[.-]$/.test(id)) invalid('name');
  if (azure.find(id)) return update(azure, azure.find(id), sent);

  const size = azure.size(properties.hardwareProfile?.vmSize) ?? invalid('vmSize');
  const image = imageOf(azure, properties.storageProfile?.imageReference);
  const nics = interfacesOf(azure, id, properties);
  for (const nic of nics) reserve(azure, nic, id);
  for (const identity of Object.keys(rest.identity?.userAssignedIdentities ?? {})) {
    if (!azure.find(identity)) refuse(400, 'FailedIdentityOperation', `Identity ${identity} was not found.`);
  }
  checkSystem(properties, image);
  checkSize(size, sent, image, nics);
  checkDisks(azure, properties, size, image);
  checkQuotas(azure, size, properties);

  delete properties.osProfile?.customData;
  const made = { vmId: randomUUID(), timeCreated: new Date(azure.clock.now()).toISOString() };
  const vm = azure.add(id, { ...properties, ...made }, { ...rest, hidden: { sent, image, size } });
  attachDisks(azure, vm, image);
  for (const nic of nics) nic.properties.virtualMachine = { id };
  return { status: 201, operation: provision(azure, vm, 'Creating'), body: vm };
}

/** It takes the worse case for a VM that never ran: `deleteOption` is ignored, and all is left behind. */
function removeMachine(azure, vm) {
  if (azure.find(vm.id) !== vm) return;
  azure.remove(vm);
  const { running } = vm.hidden;
  for (const { id, properties } of vm.properties.networkProfile.networkInterfaces) {
    const nic = azure.get(id);
    delete nic.properties.virtualMachine;
    if (running) delete nic.hidden.reservation;
    if (running && properties?.deleteOption === 'Delete') azure.remove(nic);
  }
  for (const { managedDisk, deleteOption } of managedDisksOf(vm.properties.storageProfile)) {
    const disk = azure.get(managedDisk.id);
    delete disk.managedBy;
    disk.properties.diskState = 'Unattached';
    if (running && deleteOption === 'Delete') azure.remove(disk);
  }
  azure.emit('deleted', vm);
}

export function deleteMachine(azure, vm) {
  vm.properties.provisioningState = 'Deleting';
  return { status: 202, operation: azure.operate(azure.times.delete, () => removeMachine(azure, vm)) };
}

export function instanceView({ properties, hidden: { failure, running, power = 'running' } }) {
  const state = properties.provisioningState.toLowerCase();
  const provisioning =
    state === 'failed'
      ? { code: `ProvisioningState/failed/${failure.code}`, level: 'Error', message: failure.message }
      : { code: `ProvisioningState/${state}`, level: 'Info' };
  return { statuses: [provisioning, ...(running ? [{ code: `PowerState/${power}`, level: 'Info' }] : [])] };
}
