import { NodeOverlays } from '../../api/node-overlay.ts';
import { expiryProblem, NodePools } from '../../api/node-pool.ts';
import {
  AUTO_MODE_DOMAIN,
  GROUP,
  Label,
  SKU_LABELS,
  SkuLabel,
  WELL_KNOWN_LABELS,
} from '../../model/labels.ts';
import { isHugepages } from '../../model/resources.ts';
import { OPERATORS, satisfies } from '../../model/selector.ts';
import { fieldAt, isMapping, listOf } from '../document.ts';
import { translateAksKeys } from './aks.ts';
import { upgradeFromBeta } from './beta.ts';
import { nameOf, type Draft, type Imported, type Mapping } from './draft.ts';
import type { RawObject } from '../objects.ts';
import { translateRequirements, twinOf } from './requirements.ts';

const CLASS_KINDS = new Map([
  ['NodeClass', 'EC2NodeClass'],
  ['AKSNodeClass', 'AzureNodeClass'],
  // Karpenter's kind of this name scales MachineDeployments, where Updraft's makes standalone Machines.
  ['ClusterAPINodeClass', 'ClusterAPIGroupNodeClass'],
  ['KWOKNodeClass', 'SimulatedNodeClass'],
]);

const NODE = ['template', 'spec'];
const REQUIREMENTS = [...NODE, 'requirements'];
const LABELS = ['template', 'metadata', 'labels'];
const CLASS_REF = [...NODE, 'nodeClassRef'];
const COMPUTE_TYPE = `${AUTO_MODE_DOMAIN}/compute-type`;

/** The pool's requirements on one of our labels, under whichever key they are written. */
function requirementsOn(draft: Draft, key: string): Mapping[] {
  return listOf(draft.get(...REQUIREMENTS))
    .filter(isMapping)
    .filter((each) => twinOf(String(each.key)) === key);
}

function allows(draft: Draft, key: string, value: string): boolean {
  return requirementsOn(draft, key).every((each) => {
    const operator = OPERATORS.find((known) => known === each.operator);
    return (
      !operator || satisfies({ key, operator, values: listOf(each.values).map(String) }, { [key]: value })
    );
  });
}

const listsValuesOf = (draft: Draft, ...keys: string[]): boolean =>
  keys.some((key) => requirementsOn(draft, key).some(({ operator }) => operator === 'In'));

function addRequirement(draft: Draft, key: string, operator: string, ...values: string[]): void {
  const node = draft.get(...NODE);
  if (!isMapping(node)) return;
  node.requirements ??= [];
  if (Array.isArray(node.requirements)) node.requirements.push({ key, operator, values });
}

/** Karpenter takes a template's label for a requirement too, so one that describes the machine becomes that. */
function translateLabels(draft: Draft): void {
  const labels = draft.get(...LABELS);
  for (const [key, value] of Object.entries(isMapping(labels) ? labels : {})) {
    const twin = twinOf(key);
    if (twin === key && !SKU_LABELS.includes(key)) continue;
    if (twin === undefined) draft.lose([...LABELS, key], "no node of Updraft's may have this label");
    else {
      draft.take(...LABELS, key);
      addRequirement(draft, key, 'In', String(value));
    }
  }
}

function translateKeys(draft: Draft): void {
  for (const { path, key } of translateRequirements(draft, REQUIREMENTS)) {
    if (key === COMPUTE_TYPE)
      draft.drop(path, "it holds for all of Auto Mode's nodes, and so narrows nothing");
    else {
      draft.take(...path);
      draft.fault(
        path,
        `is left out: no node of Updraft's has ${key}, so the pool now allows more types or zones. Narrow it by family, type or zone`,
      );
    }
  }
  listOf(draft.get(...REQUIREMENTS)).forEach((each, index) => {
    if (!isMapping(each) || typeof each.key !== 'string') return;
    const isOwn = !WELL_KNOWN_LABELS.includes(twinOf(each.key) ?? '');
    const isOpen = each.operator !== 'In' && each.operator !== 'DoesNotExist';
    if (!isOwn || !isOpen || listsValuesOf(draft, each.key) || draft.get(...LABELS, each.key) !== undefined)
      return;
    draft.remark(
      'needs',
      [...REQUIREMENTS, index],
      `Karpenter gives ${each.key} whichever value a pod asks for, and Updraft only one that is listed: list them with In`,
    );
  });
}

/** Auto Mode launches no type with one CPU, and no size below medium (EKS user guide, automode-learn-instances). */
function keepAutoModeFloor(draft: Draft): void {
  addRequirement(draft, `${AUTO_MODE_DOMAIN}/instance-cpu`, 'Gt', '1');
  const sizes = ['nano', 'micro', 'small'];
  if (
    !listsValuesOf(draft, Label.instanceType, Label.size) &&
    sizes.some((size) => allows(draft, Label.size, size))
  )
    addRequirement(draft, `${AUTO_MODE_DOMAIN}/instance-size`, 'NotIn', ...sizes);
  draft.remark(
    'note',
    REQUIREMENTS,
    `Auto Mode's smallest machine is now a requirement. Nodes carry its hardware labels, but not ${COMPUTE_TYPE}, which would keep the VPC CNI off them: remove that from any pod that selects it`,
  );
}

function explainMachines(draft: Draft, isEc2: boolean): void {
  if (requirementsOn(draft, Label.capacityType).length === 0) {
    addRequirement(draft, Label.capacityType, 'In', 'reserved', 'spot', 'on-demand');
    draft.remark(
      'note',
      REQUIREMENTS,
      'every capacity type is now listed, since with none Karpenter buys spot and Updraft does not',
    );
  }
  if (isEc2 && allows(draft, Label.capacityType, 'spot')) {
    draft.remark(
      'note',
      REQUIREMENTS,
      "spot is bought only once Updraft has an interruption queue of its own. It cannot share Karpenter's, since a message is deleted when it is read",
    );
  }
  if (!allows(draft, Label.os, 'linux'))
    draft.remark('needs', REQUIREMENTS, 'Updraft launches only Linux nodes');

  const namesTypes = listsValuesOf(draft, Label.instanceType, Label.family, SkuLabel.series);
  const onRequest = [
    !namesTypes && requirementsOn(draft, Label.arch).length === 0 && 'arm64',
    !namesTypes &&
      !listsValuesOf(draft, Label.category, SkuLabel.family) &&
      allows(draft, Label.category, 't') &&
      allows(draft, SkuLabel.family, 'B') &&
      'burstable',
  ].filter(Boolean);
  if (onRequest.length > 0) {
    draft.remark(
      'note',
      REQUIREMENTS,
      `${onRequest.join(' and ')} types are now bought only for pods that ask for them. To allow them for all, list them with In`,
    );
  }
}

/** Karpenter launches a dedicated machine wherever a claim rules out the default tenancy. */
export function isDedicated(draft: Draft): boolean {
  const labels = draft.get(...LABELS);
  const byLabel = Object.entries(isMapping(labels) ? labels : {}).some(
    ([key, value]) => twinOf(key) === Label.tenancy && value === 'dedicated',
  );
  return byLabel || !allows(draft, Label.tenancy, 'default');
}

export const dedicatedName = (name: string): string => `${name}-dedicated`;

/** The class that a pool names, if it is in the input. */
export function classOf(pool: Draft, all: readonly RawObject[]): RawObject | undefined {
  const [kind, name] = [pool.get(...CLASS_REF, 'kind'), pool.get(...CLASS_REF, 'name')];
  return all.find((each) => each.kind === kind && each.group !== GROUP && nameOf(each) === String(name));
}

function translateClassRef(draft: Draft, node: Mapping, all: readonly RawObject[]): void {
  const ref = node.nodeClassRef;
  if (!isMapping(ref) || ref.group === GROUP) return;
  const [kind, name] = [String(ref.kind), String(ref.name)];
  const isGiven = classOf(draft, all) !== undefined;
  const ours = CLASS_KINDS.get(kind) ?? ref.kind;
  if (!isGiven && CLASS_KINDS.get(kind) === 'EC2NodeClass') {
    draft.remark(
      'note',
      CLASS_REF,
      `NodeClass ${name} is not in the input, and Updraft has no built-in class. The pool launches nothing until you import that too: kubectl get nodeclasses.${AUTO_MODE_DOMAIN} ${name} -o yaml`,
    );
  } else if (!isGiven && ref.kind !== undefined) {
    draft.remark(
      'note',
      CLASS_REF,
      `${kind} ${name} is not in the input. The pool launches nothing until you import that too`,
    );
  }
  const hasCopy = isGiven && isDedicated(draft);
  node.nodeClassRef = { kind: ours, name: hasCopy ? dedicatedName(name) : ref.name };

  if (requirementsOn(draft, Label.tenancy).length === 0 || !allows(draft, Label.tenancy, 'dedicated')) return;
  if (hasCopy)
    draft.remark(
      'note',
      CLASS_REF,
      `tenancy is a class's field, so the pool gets a copy, ${dedicatedName(name)}`,
    );
  else if (isDedicated(draft))
    draft.remark(
      'needs',
      CLASS_REF,
      `the pool needs a class with tenancy: dedicated. Import it together with ${kind} ${name}`,
    );
  else
    draft.remark(
      'needs',
      REQUIREMENTS,
      'a class has one tenancy, so pods that ask for dedicated get no node: give them a pool and a class of their own',
    );
}

function translateTaints(draft: Draft): void {
  for (const field of ['taints', 'startupTaints']) {
    const taints = listOf(draft.get(...NODE, field));
    taints.forEach((_, index) =>
      draft.drop([...NODE, field, index, 'timeAdded'], 'each node has its own time'),
    );
    const index = taints.findIndex((taint) => fieldAt(taint, 'key') === 'karpenter.sh/unregistered');
    if (index >= 0) draft.drop([...NODE, field, index], 'only Karpenter would remove this taint');
  }
}

function keepLifetimes(draft: Draft, node: Mapping, isAutoMode: boolean): void {
  // Auto Mode's are those of the EKS user guide, create-node-pool.
  const defaults = isAutoMode
    ? { expireAfter: '336h', terminationGracePeriod: '24h' }
    : { expireAfter: '720h' };
  for (const [field, value] of Object.entries(defaults)) {
    if (node[field] !== undefined) continue;
    node[field] = value;
    draft.remark(
      'note',
      [...NODE, field],
      `set to ${isAutoMode ? "Auto Mode's" : "Karpenter's"} default, since Updraft has no limit by default`,
    );
  }
}

function translateDisruption(draft: Draft): void {
  // Karpenter's API server fills these in on a static pool too, where neither tool reads them.
  for (const field of draft.get('replicas') === undefined ? [] : ['consolidationPolicy', 'consolidateAfter'])
    draft.drop(['disruption', field], 'a pool with replicas is not consolidated');
  const policy = ['disruption', 'consolidationPolicy'];
  if (draft.get(...policy) === 'Balanced') {
    draft.take(...policy);
    draft.remark(
      'note',
      policy,
      'Balanced becomes the default policy, which weighs a saving against disruption.evictionCost for each pod',
    );
  }
  if (draft.get('disruption', 'consolidateAfter') === undefined && draft.get('replicas') === undefined)
    draft.remark(
      'note',
      ['disruption', 'consolidateAfter'],
      "is Updraft's default of 1m, where Karpenter's is 0s",
    );
  listOf(draft.get('disruption', 'budgets')).forEach((budget, index) => {
    if (!isMapping(budget)) return;
    budget.nodes ??= '10%';
    if (budget.reasons !== undefined || ![0, '0', '0%'].some((none) => none === budget.nodes)) return;
    budget.reasons = ['Empty', 'Underutilized', 'Drifted'];
    draft.remark(
      'note',
      ['disruption', 'budgets', index],
      "now lists Karpenter's three reasons, or it would also keep expired and unhealthy nodes from being replaced",
    );
  });
}

export function importPool(draft: Draft, all: readonly RawObject[], isBeta: boolean): Imported {
  const [template, node] = [draft.get('template'), draft.get(...NODE)];
  if (isMapping(template) && isMapping(node)) {
    if (isBeta) upgradeFromBeta(draft, node, all);
    translateAksKeys(draft, template, node);
    const kind = fieldAt(node, 'nodeClassRef', 'kind');
    const isAutoMode = kind === 'NodeClass';
    translateLabels(draft);
    translateKeys(draft);
    if (isAutoMode) keepAutoModeFloor(draft);
    explainMachines(draft, isAutoMode || kind === 'EC2NodeClass');
    translateClassRef(draft, node, all);
    translateTaints(draft);
    keepLifetimes(draft, node, isAutoMode);
    draft.lose([...NODE, 'kubelet'], "these settings belong in the node class's spec.kubelet");
  }
  translateDisruption(draft);
  return draft.finish(NodePools, (pool) => {
    if (expiryProblem(pool))
      draft.remark(
        'needs',
        [...NODE, 'expireAfter'],
        'is too short for a node to do any work: write at least 10m',
      );
  });
}

export function importOverlay(draft: Draft): Imported {
  const [twinless] = translateRequirements(draft, ['requirements']);
  if (twinless) {
    // Without the requirement it would change the price or capacity of types that it was never meant for.
    draft.fault(
      twinless.path,
      `no node of Updraft's has ${twinless.key}, so the overlay is left out: select by family or type`,
    );
    return draft.giveUp();
  }
  const capacity = draft.get('capacity');
  if (isMapping(capacity) && Object.keys(capacity).some(isHugepages))
    draft.remark(
      'note',
      ['capacity'],
      'Updraft reserves these hugepages at boot: take any reservation out of your userData',
    );
  return draft.finish(NodeOverlays);
}
