// What is made from a VM: managed images, and galleries with their definitions and versions.
import { checkTags, nameOf, parentOf, refuse, sameId } from './wire.ts';

const securityTypeOf = ({ features = [] }) => features.find(({ name }) => name === 'SecurityType')?.value;

/** Creating, and then Succeeded, unless `finish` gives an error. */
function create(azure, id, { properties, ...rest }, duration, finish = () => undefined, hidden = {}) {
  checkTags(rest.tags);
  if (!rest.location) refuse(400, 'LocationRequired', 'The location property is required.');
  if (azure.find(id)?.properties.provisioningState === 'Creating')
    refuse(409, 'Conflict', `An operation on ${nameOf(id)} is under way.`);
  const body = azure.add(id, { ...properties, provisioningState: 'Creating' }, { ...rest, hidden });
  const operation = azure.operate(duration, () => {
    const error = finish();
    if (body.properties.provisioningState === 'Creating')
      body.properties.provisioningState = error ? 'Failed' : 'Succeeded';
    return error;
  });
  if (/\/galleries\//.test(id)) operation.kind = 'capsOperations';
  return { status: 201, body, operation };
}

export function deleteCaptured(azure, resource) {
  resource.properties.provisioningState = 'Deleting';
  return { status: 202, operation: azure.operate(azure.times.delete, () => void azure.remove(resource)) };
}

export function putGallery(azure, id, sent) {
  if (!/^[a-z\d]([\w.]{0,78}[a-z\d])?$/i.test(nameOf(id)))
    refuse(400, 'InvalidParameter', 'The entity name galleryName is invalid.');
  return create(azure, id, sent, azure.times.network);
}

export function putDefinition(azure, id, sent) {
  azure.get(parentOf(id));
  const { osType, osState, identifier = {} } = sent.properties;
  const { publisher, offer, sku } = identifier;
  if (!osType || !osState || !publisher || !offer || !sku || sku.length > 64 || nameOf(id).length > 80)
    refuse(400, 'InvalidParameter', 'The definition is incomplete.');
  const properties = { hyperVGeneration: 'V1', architecture: 'x64', ...sent.properties };
  return create(azure, id, { ...sent, properties }, azure.times.network);
}

/** What a VM gives to an image. `disk` is what its guest did. */
function captured(azure, id) {
  const { properties, hidden } = azure.get(id);
  if (!hidden.generalized) refuse(409, 'OperationNotAllowed', `The source VM ${id} is not generalized.`);
  return {
    hyperVGeneration: hidden.image.hyperVGeneration,
    architecture: hidden.image.architecture,
    isTrusted: properties.securityProfile?.securityType === 'TrustedLaunch',
    sizeInGB: properties.storageProfile.osDisk.diskSizeGB,
    disk: structuredClone(hidden.disk),
  };
}

export function putManagedImage(azure, id, sent) {
  const { sourceVirtualMachine, hyperVGeneration = 'V1' } = sent.properties;
  const content = captured(azure, sourceVirtualMachine.id);
  const notAllowed = (message) => refuse(409, 'OperationNotAllowed', message);
  // hashicorp/packer issue 13189.
  if (content.isTrusted)
    notAllowed(
      'Creation of managed images are not supported for virtual machine with TrustedLaunch security type.',
    );
  // hashicorp/packer-plugin-azure issue 210.
  if (content.architecture === 'Arm64')
    notAllowed(
      "Creating an image with sourceVirtualMachine source that has CPU Architecture 'Arm64' is not supported.",
    );
  if (content.hyperVGeneration !== hyperVGeneration) notAllowed('The hypervisor generations differ.');
  return create(azure, id, sent, azure.times.create, undefined, { content });
}

export function putVersion(azure, id, sent) {
  const definition = azure.get(parentOf(id)).properties;
  const invalid = (message) => refuse(400, 'InvalidParameter', message);
  if (!/^\d+\.\d+\.\d+$/.test(nameOf(id))) invalid('The version must be three integers.');
  if (azure.find(id)) refuse(409, 'PropertyChangeNotAllowed', "A version's source cannot be changed.");
  const { storageProfile, publishingProfile } = sent.properties;
  const { virtualMachineId, id: imageId } = storageProfile.source;
  const type = securityTypeOf(definition);
  // hashicorp/packer-plugin-azure issue 304, and microsoft/STL issue 4682.
  if (virtualMachineId && type?.endsWith('Supported'))
    invalid(
      `Currently only Vhd Blob, User Image and Gallery Image Version sources are supported for '${type}' images.`,
    );
  const content = virtualMachineId ? captured(azure, virtualMachineId) : azure.get(imageId).hidden.content;
  if (content.isTrusted !== (type === 'TrustedLaunch'))
    invalid('The security types of source and image differ.');
  for (const trait of ['hyperVGeneration', 'architecture'])
    if (content[trait] !== definition[trait]) invalid(`The ${trait} of the source is not the definition's.`);
  if (definition.osState !== 'Generalized') invalid('The source is generalized, and the definition is not.');
  const regions = publishingProfile.targetRegions.map(({ name }) => name);
  if (!regions.some((name) => sameId(name, sent.location)))
    invalid('The target regions must hold the location.');

  const properties = {
    publishingProfile,
    storageProfile: { ...storageProfile, osDiskImage: { sizeInGB: content.sizeInGB } },
  };
  const finish = () => {
    const source = azure.find(virtualMachineId ?? imageId);
    const isGone = !source || source.properties.provisioningState === 'Deleting';
    return isGone ? { code: 'NotFound', message: 'The source was not found.' } : azure.replicationFailure;
  };
  const hidden = { regions, excludeFromLatest: publishingProfile.excludeFromLatest, disk: content.disk };
  return create(
    azure,
    id,
    { ...sent, properties },
    azure.times.replicate ?? azure.times.create,
    finish,
    hidden,
  );
}
