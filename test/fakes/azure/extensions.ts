import { parentOf, refuse } from './wire.ts';

/** An extension is a child of its VM, and ends with it. */
export function putExtension(azure, id, { location, properties = {} }) {
  const vm = azure.get(parentOf(id));
  if (!vm.hidden.running)
    refuse(409, 'OperationNotAllowed', 'Cannot modify extensions in the VM when the VM is not running.');
  if (!location || !properties.publisher || !properties.type || !properties.typeHandlerVersion)
    refuse(400, 'InvalidParameter', 'An extension needs a location, a publisher, a type and a version.');
  const extension = { id, location, properties: { ...properties, provisioningState: 'Succeeded' } };
  vm.resources = [...(vm.resources ?? []).filter((each) => each.id !== id), extension];
  return { status: 200, body: extension };
}
