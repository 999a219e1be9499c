// What is done to a VM on its way to an image. The guest is `azure.guest`, which may answer a script with
// `{exitCode, output, error, duration}`, and `azure.wipeFails` keeps it from finishing a wipe.
import { actionsOf } from './access.ts';
import { deleteCaptured, putDefinition, putGallery, putManagedImage, putVersion } from './galleries.ts';
import { nameOf, parentOf, refuse, sameId, typeOf } from './wire.ts';

// The limits of learn.microsoft.com/azure/virtual-machines/linux/run-command-managed.
const MOST_COMMANDS = 25;
const MOST_OUTPUT = 4096;
const MINUTE = 60_000;

const isUp = ({ hidden }) => hidden.running && !hidden.power;
const commandsOf = (azure, vm) => azure.all('runCommands').filter(({ id }) => sameId(parentOf(id), vm.id));

/** What a script does beyond its own end. */
function actOn(azure, vm, script) {
  const { hidden } = vm;
  const later = (delay, action) =>
    azure.operate(delay, () => {
      if (isUp(vm)) action();
    });
  (hidden.disk ??= { scripts: [], isWiped: false }).scripts.push(script);
  const [, minutes] = /^shutdown -P \+(\d+)/m.exec(script) ?? [];
  if (minutes) {
    const timer = (hidden.shutdown = {});
    later(minutes * MINUTE, () => hidden.shutdown === timer && (hidden.power = 'stopped'));
  }
  if (!script.includes('-deprovision')) return;
  const [, delay = 0] = /systemd-run --on-active=(\d+)/.exec(script) ?? [];
  later(delay * 1000, () => {
    if (azure.wipeFails) return;
    hidden.disk.isWiped = true;
    if (script.includes('poweroff')) hidden.power = 'stopped';
  });
}

function putCommand(azure, id, { properties, ...rest }) {
  const vm = azure.get(parentOf(id));
  if (!isUp(vm))
    refuse(409, 'OperationNotAllowed', 'Cannot modify extensions in the VM when the VM is not running.');
  if (commandsOf(azure, vm).length >= MOST_COMMANDS)
    refuse(400, 'BadRequest', `A VM has at most ${MOST_COMMANDS} managed run commands.`);
  const { script } = properties.source;
  const { exitCode = 0, output = '', error = '', duration = 1000 } = azure.guest?.(script) ?? {};
  // The call succeeds whether or not the script does.
  const body = azure.add(id, properties, {
    ...rest,
    hidden: { view: { executionState: 'Running', exitCode: 0 } },
  });
  actOn(azure, vm, script);
  const limit = properties.timeoutInSeconds * 1000;
  azure.operate(Math.min(duration, limit), () => {
    // A deprovisioned agent reports nothing more.
    if (vm.hidden.disk.isWiped) return;
    const ended = exitCode === 0 ? 'Succeeded' : 'Failed';
    body.hidden.view = {
      executionState: duration > limit ? 'TimedOut' : ended,
      exitCode,
      output: output.slice(-MOST_OUTPUT),
      error: error.slice(-MOST_OUTPUT),
    };
  });
  return { status: 201, body, operation: azure.operate(0, () => {}) };
}

function putSchedule(azure, id, { properties, ...rest }) {
  const vm = azure.get(properties.targetResourceId);
  const [, hours, minutes] = /^(\d\d)(\d\d)$/.exec(properties.dailyRecurrence.time) ?? [];
  if (!hours || properties.timeZoneId !== 'UTC' || !id.endsWith(`/shutdown-computevm-${vm.name}`))
    refuse(400, 'InvalidScheduleId', 'The schedule is invalid.');
  const body = azure.add(id, properties, rest);
  const day = 24 * 60 * MINUTE;
  const delay = ((hours * 60 + Number(minutes)) * MINUTE - (azure.clock.now() % day) + day) % day;
  azure.operate(delay, () => {
    if (azure.find(id) === body) vm.hidden.power = 'deallocated';
  });
  return { status: 200, body };
}

function removeAtOnce(azure, resource) {
  azure.remove(resource);
  return { status: 204 };
}

const ACTIONS = {
  deallocate: (azure, { hidden }) => ({
    status: 202,
    operation: azure.operate(azure.times.delete, () => void (hidden.power = 'deallocated')),
  }),
  generalize(azure, { hidden }) {
    if (!hidden.power) refuse(409, 'OperationNotAllowed', 'The VM must be stopped before it is generalized.');
    hidden.generalized = true;
    return { status: 200 };
  },
};

const WRITES = {
  'Microsoft.Compute/galleries': { PUT: putGallery },
  'Microsoft.Compute/galleries/images': { PUT: putDefinition },
  'Microsoft.Compute/galleries/images/versions': { PUT: putVersion, DELETE: deleteCaptured },
  'Microsoft.Compute/images': { PUT: putManagedImage, DELETE: deleteCaptured },
  'Microsoft.Compute/virtualMachines/runCommands': { PUT: putCommand, DELETE: removeAtOnce },
  'Microsoft.DevTestLab/schedules': { PUT: putSchedule, DELETE: removeAtOnce },
};

/** Undefined for a call that is none of these. */
export function routeBuilders(azure, { method, path, query, resource, body }) {
  if (method === 'POST' && ACTIONS[resource])
    return ACTIONS[resource](azure, azure.get(path.replace(/\/\w+$/, '')));
  if (method === 'GET' && resource === 'runCommands' && query.$expand) {
    const command = azure.get(path);
    const properties = { ...command.properties, instanceView: command.hidden.view };
    return { status: 200, body: { ...command, properties } };
  }
  // Azure/azure-cli issues 31191 and 33280.
  if (body?.properties?.securityProfile?.securityType === 'Standard' && query['api-version'] < '2025-11-01')
    refuse(
      400,
      'BadRequest',
      "The value 'Standard' needs the feature Microsoft.Compute/UseStandardSecurityType.",
    );
  if (method === 'DELETE' && resource === 'virtualMachines' && azure.find(path))
    for (const command of commandsOf(azure, azure.find(path))) azure.remove(command);
  const write = WRITES[typeOf(path)]?.[method];
  if (!write) return undefined;
  if (method === 'PUT') return write(azure, path, body);
  return azure.find(path) ? write(azure, azure.find(path)) : { status: 204 };
}

/** As `actionsOf`. To capture a VM or to schedule its shutdown takes the right to write it. */
export function bakeActionsOf(azure, { method, path, body }) {
  const { kind } = azure.operations.get(nameOf(path)) ?? {};
  if (kind) return [`Microsoft.Compute/locations/${kind}/read`];
  if (method === 'POST') return [`${typeOf(path)}/action`];
  return actionsOf({ method, path, body: { ...body, tags: undefined } }).map((action) =>
    action.replace(/virtualMachines\/undefined$/, 'virtualMachines/write'),
  );
}
