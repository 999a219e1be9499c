import type { StorageProfile, VirtualMachine } from '@azure/arm-compute';
import { lunsOf } from '../../api/azure-node-class.ts';
import { timestamp } from '../../runtime/clock.ts';
import type { Environment } from '../environment.ts';
import { machineTags, type LaunchRequest } from '../provider.ts';
import { withCustomData, type AzureAttempt } from './attempt.ts';
import { BILLING_TAG } from './aks/billing.ts';
import { createAzureClients, type AzureTransport } from './clients.ts';
import { ephemeralPlacement, osDiskGB } from './exclusions.ts';
import { diskName, machineName, NIC, resourceIdOf, zonesFor } from './names.ts';
import { imageOfArch, type AzureSettings } from './resolve.ts';
import type { Size } from './sizes.ts';
import { classTags, PREPARED_AT, toAzureTags } from './tags.ts';

/** A price of -1 pays up to the on-demand price, so that only a want of capacity evicts. */
const SPOT = { priority: 'Spot', evictionPolicy: 'Delete', billingProfile: { maxPrice: -1 } };
/** Secure boot stays off, since it refuses unsigned drivers such as NVIDIA's. */
export const TRUSTED_LAUNCH = {
  securityType: 'TrustedLaunch',
  uefiSettings: { secureBootEnabled: false, vTpmEnabled: true },
};

function storageProfile(
  { spec, image, aks }: AzureSettings,
  size: Size | undefined,
  name: string,
): StorageProfile {
  const keys = aks?.cluster.diskEncryptionSetID;
  const encryption = keys ? { diskEncryptionSet: { id: keys } } : undefined;
  const diskSizeGB = osDiskGB(spec, image);
  const luns = lunsOf(spec);
  const backing = spec.osDisk.ephemeral
    ? {
        caching: 'ReadOnly' as const,
        managedDisk: encryption,
        diffDiskSettings: { option: 'Local', placement: size && ephemeralPlacement(size, diskSizeGB, image) },
      }
    : {
        caching: 'ReadWrite' as const,
        managedDisk: { storageAccountType: spec.osDisk.storageAccountType, ...encryption },
      };
  return {
    imageReference: image.reference,
    osDisk: {
      name: diskName(name),
      createOption: 'FromImage',
      deleteOption: 'Delete',
      diskSizeGB,
      ...backing,
    },
    dataDisks: spec.dataDisks.map(({ snapshotID, sizeGB, storageAccountType, caching }, index) => {
      const lun = luns[index] ?? index;
      return {
        lun,
        name: diskName(name, lun),
        ...(snapshotID
          ? { createOption: 'Copy', sourceResource: { id: snapshotID } }
          : { createOption: 'Empty' }),
        deleteOption: 'Delete',
        diskSizeGB: sizeGB,
        caching,
        managedDisk: { storageAccountType, ...encryption },
      };
    }),
  };
}

function identityOf(ids: readonly string[]): VirtualMachine['identity'] {
  if (ids.length === 0) return undefined;
  return { type: 'UserAssigned', userAssignedIdentities: Object.fromEntries(ids.map((id) => [id, {}])) };
}

/** Without an overlay, Azure CNI gives each pod one of the interface's addresses. At least one pod is on the host's. */
function ipConfigurations(
  { spec, aks }: AzureSettings,
  pods: number,
): AzureAttempt['nic']['ipConfigurations'] {
  const dynamic = { privateIPAllocationMethod: 'Dynamic', subnet: { id: spec.subnetID } };
  const forPods = aks?.cluster.podNetwork === 'node-subnet' ? pods - 1 : 0;
  return [
    {
      name: 'primary',
      primary: true,
      ...dynamic,
      loadBalancerBackendAddressPools: aks?.backendPools.map((id) => ({ id })),
    },
    ...Array.from({ length: forPods }, (_, index) => ({
      name: `pod${index + 1}`,
      primary: false,
      ...dynamic,
    })),
  ];
}

export function planAttempt(
  settings: AzureSettings,
  size: Size | undefined,
  request: LaunchRequest,
  { clusterName, clock }: Pick<Environment, 'clusterName' | 'clock'>,
): AzureAttempt {
  const { spec, aks } = settings;
  const image = imageOfArch(settings, request.instanceType);
  const { location, adminUsername, networkSecurityGroupID } = spec;
  const { claim, token, shape } = request;
  const name = machineName(claim.name, token);
  const address = {
    subscriptionID: spec.subscriptionID.toLowerCase(),
    resourceGroup: spec.resourceGroup.toLowerCase(),
    name,
  };
  const ours = { ...machineTags(clusterName, request), [PREPARED_AT]: timestamp(clock.now()) };
  const tags = { ...classTags(spec), ...(aks && BILLING_TAG), ...toAzureTags(ours) };
  const nic: AzureAttempt['nic'] = {
    location,
    tags,
    enableAcceleratedNetworking: size?.acceleratedNetworking,
    networkSecurityGroup: networkSecurityGroupID ? { id: networkSecurityGroupID } : undefined,
    ipConfigurations: ipConfigurations(settings, shape.capacity.pods ?? 0),
  };
  const key = { path: `/home/${adminUsername}/.ssh/authorized_keys`, keyData: spec.sshPublicKey.trim() };
  const vm: VirtualMachine = {
    location,
    zones: zonesFor(shape.zone),
    tags,
    identity: identityOf(spec.identities),
    plan: image.plan,
    hardwareProfile: { vmSize: shape.instanceType },
    storageProfile: storageProfile({ ...settings, image }, size, name),
    networkProfile: {
      networkInterfaces: [{ id: resourceIdOf(address, NIC), primary: true, deleteOption: 'Delete' }],
    },
    osProfile: {
      // The cloud controller finds a Node's VM by the Node's name.
      computerName: name,
      adminUsername,
      linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys: [key] } },
    },
    securityProfile: image.needsTrustedLaunch ? TRUSTED_LAUNCH : undefined,
    ...(shape.capacityType === 'spot' && SPOT),
  };
  return { address, nic, vm };
}

/** Never dialled: the transport below answers every request itself. */
const NOWHERE = 'http://127.0.0.1';

export interface Preview {
  readonly networkInterface: unknown;
  readonly virtualMachine: unknown;
}

/** The SDK reshapes what it is given, so only the SDK can say what it would send. */
export async function preview({ address, nic, vm }: AzureAttempt, hasCustomData: boolean): Promise<Preview> {
  const { subscriptionID: subscription, resourceGroup, name } = address;
  const bodies: unknown[] = [];
  const transport: AzureTransport = {
    sendRequest(request) {
      if (typeof request.body === 'string') bodies.push(JSON.parse(request.body));
      const bodyAsText = JSON.stringify({ properties: { provisioningState: 'Succeeded' } });
      return Promise.resolve({ request, status: 200, headers: request.headers, bodyAsText });
    },
  };
  const clients = await createAzureClients({
    subscription,
    endpoint: new URL(NOWHERE),
    maxRetries: 0,
    transport,
  });
  const masked = withCustomData(vm, hasCustomData ? '<masked>' : undefined);
  await clients.network.networkInterfaces.beginCreateOrUpdate(resourceGroup, name, nic);
  await clients.compute.virtualMachines.createOrUpdate(resourceGroup, name, masked).submitted();
  const [networkInterface, virtualMachine] = bodies;
  return { networkInterface, virtualMachine };
}
