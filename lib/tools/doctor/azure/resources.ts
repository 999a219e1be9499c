// The resource group, the subnet and the image that a class's VMs are made in and from.
import { labelValueProblem } from '../../../api/label-fields.ts';
import { counted } from '../../../model/messages.ts';
import { unlessNotFound } from '../../../providers/azure/faults.ts';
import { readImage } from '../../../providers/azure/images.ts';
import { GROUP_LABEL } from '../../../providers/azure/resolve.ts';
import { failing, ok, orElse, warn, type Diagnosis } from '../finding.ts';
import { locksOn, missingRights } from './access.ts';
import { diagnoseError, groupIdOf, type ExaminedClass } from './examined-class.ts';
import { managedClusterOf } from './identity.ts';

/**
 * The cloud controller looks for a Node's VM in its own group, or in the one of the Node's label, and deletes a new Node
 * whose VM it does not find (`GetNodeResourceGroup` in kubernetes-sigs/cloud-provider-azure).
 */
async function checkSearched(examined: ExaminedClass): Promise<Diagnosis[]> {
  const { spec, cluster, subject } = examined;
  const group = spec.resourceGroup.toLowerCase();
  if (group === cluster?.nodeResourceGroup.toLowerCase()) return [];
  if (spec.bootstrap === 'None' || labelValueProblem(group)) {
    const cause =
      spec.bootstrap === 'None'
        ? 'bootstrap None gives nodes no label'
        : 'its name does not fit in the label';
    const message = `${subject} uses the group ${group}, and ${cause} ${GROUP_LABEL}. Unless it is the cloud controller's own, that deletes each new Node.`;
    return [
      (cluster ? failing : warn)(
        message,
        "Use the cloud controller's group, which on AKS is the node resource group.",
      ),
    ];
  }
  const identity = (await managedClusterOf(examined))?.identity;
  const principalId =
    identity?.principalId ?? Object.values(identity?.userAssignedIdentities ?? {})[0]?.principalId;
  if (!principalId) return [];
  const scope = groupIdOf(examined);
  // The disk driver attaches a volume by writing the VM.
  const rights = ['read', 'write'].map(
    (verb) => [`Microsoft.Compute/virtualMachines/${verb}`, scope] as const,
  );
  if ((await missingRights(examined, principalId, rights)).length === 0) return [];
  return [
    failing(
      `${subject} uses the group ${group}, whose VMs AKS's cloud controller and disk driver may not read and write.`,
      `Remove resourceGroup from the class, or run az role assignment create --assignee ${principalId} --role Contributor --scope ${scope}`,
    ),
  ];
}

async function checkLocks(examined: ExaminedClass): Promise<Diagnosis[]> {
  const { spec, subject } = examined;
  const locks = await unlessNotFound(locksOn(examined, groupIdOf(examined)));
  if (!locks)
    return [
      failing(
        `${subject} uses the group ${spec.resourceGroup}, which does not exist.`,
        "Create it, or mend the class's resourceGroup.",
      ),
    ];
  return locks.map(({ id, level }) =>
    failing(
      `The group ${spec.resourceGroup} is under a ${level} lock, so no VM of ${subject} can be ${level === 'ReadOnly' ? 'created or ' : ''}deleted.`,
      `Run az lock delete --ids ${id}`,
    ),
  );
}

export async function checkGroup(examined: ExaminedClass): Promise<Diagnosis[]> {
  const { spec, subject } = examined;
  const orUnknown = (what: string, checking: Promise<Diagnosis[]>): Promise<Diagnosis[]> =>
    checking.catch((error: unknown) => [diagnoseError(subject, what, error)]);
  const problems = await Promise.all([
    orUnknown("the group's locks", checkLocks(examined)),
    orUnknown("the cloud controller's rights on the group", checkSearched(examined)),
  ]);
  return orElse(problems.flat(), `${subject} uses the group ${spec.resourceGroup}, which is not locked.`);
}

/** Azure keeps the first four addresses of a range, and the last. */
const RESERVED_ADDRESSES = 5;
const USUAL_PODS_IN_SUBNET = 30;
const FEW_NODES = 10;

export async function checkSubnet({
  connection,
  spec,
  cluster,
  subject,
}: ExaminedClass): Promise<Diagnosis[]> {
  const [, , subscription = '', , group = '', , , , virtualNetwork = '', , name = ''] =
    spec.subnetID.split('/');
  const { network } = await connection.patient(subscription);
  const subnet = await unlessNotFound(network.subnets.get(group, virtualNetwork, name));
  if (!subnet)
    return [
      failing(
        `${subject} uses the subnet ${spec.subnetID}, which does not exist.`,
        "Mend the class's subnetID.",
      ),
    ];
  const ranges = (subnet.addressPrefixes ?? [subnet.addressPrefix ?? '']).filter((range) =>
    range.includes('.'),
  );
  const all = ranges.reduce(
    (sum, range) => sum + 2 ** (32 - Number(range.split('/')[1])) - RESERVED_ADDRESSES,
    0,
  );
  const free = all - (subnet.ipConfigurations?.length ?? 0);
  const each =
    1 + (cluster?.podNetwork === 'node-subnet' ? (spec.kubelet?.maxPods ?? USUAL_PODS_IN_SUBNET) : 0);
  const nodes = Math.floor(free / each);
  const message = `The subnet ${name} has ${free} of ${all} addresses free, and a node of ${subject} takes ${each}: room for ${counted(nodes, 'node')}.`;
  if (nodes >= FEW_NODES) return [ok(message)];
  return [
    (nodes > 0 ? warn : failing)(message, "Name a larger subnet of that network in the class's subnetID."),
  ];
}

export async function checkImage({ connection, spec, subject }: ExaminedClass): Promise<Diagnosis[]> {
  const { id } = await readImage(connection, spec);
  return [ok(`${subject} boots ${id}.`)];
}
