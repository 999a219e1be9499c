// `plan` reads Karpenter's objects as `import` would write them. What `import` leaves to the user is a warning here,
// or an error where a pool or an overlay would otherwise be planned with another meaning.
import { Ec2NodeClasses } from '../../api/ec2-node-class.ts';
import { formatPath } from '../../api/fields.ts';
import { SimulatedNodeClasses } from '../../api/simulated-node-class.ts';
import { BUILTIN_CATALOG } from '../../capacity/builtin-catalog.ts';
import { BUILTIN_CLASS_NAME } from '../../capacity/pool-shapes.ts';
import { GROUP } from '../../model/labels.ts';
import { fieldAt, isMapping } from '../document.ts';
import type { RawObject } from '../objects.ts';
import { InputError, type Warn } from '../problems.ts';
import { nameOf, type Imported, type Remark } from './draft.ts';
import { isTranslatable, translate } from './translate.ts';

/** Stands for the built-in catalog in a pool's `nodeClassRef`. No real object can have this name. */
export const BUILTIN_CLASS = { kind: SimulatedNodeClasses.kind, name: BUILTIN_CLASS_NAME } as const;

/** No plan depends on the nodes' role. */
const PLACEHOLDER_ROLE = 'NODE-ROLE';

const isUnder = (field: string, { path }: Remark): boolean => formatPath(path).startsWith(field);

/** A plan can do without these parts of a pool. */
const isDispensable = (remark: Remark): boolean =>
  isUnder('spec.disruption', remark) || isUnder('spec.template.spec.nodeClassRef', remark);

function asOurs({ source, object, remarks }: Imported, warn: Warn): RawObject[] {
  const { origin, kind } = source;
  const needs = remarks.filter((remark) => remark.kind === 'needs');
  const faults = needs.filter(({ isFault }) => isFault);
  const errors = ['NodePool', 'NodeOverlay'].includes(kind)
    ? faults.filter((each) => !isDispensable(each))
    : [];
  if (errors.length > 0)
    throw new InputError(errors.map(({ path, message }) => origin.remark(path, message)));
  for (const { path, message } of needs) warn(() => origin.remark(path, message));
  if (!object || (faults.length > 0 && kind !== 'NodePool')) return [];
  if (faults.some((each) => isUnder('spec.disruption', each)) && isMapping(object.spec))
    delete object.spec.disruption;
  return [{ kind: String(object.kind), group: GROUP, value: object, origin }];
}

/** What only a pool of Azure's holds: the kind of its class, a key of Azure's or a size's name. */
const OF_AZURE = /"(AKS|Azure)NodeClass"|"(karpenter|kubernetes)\.azure\.com["/]|"Standard_[A-Z]+\d/;

const NO_AZURE_CLASS =
  "and the built-in catalog has only EC2's types. Add an AzureNodeClass of that name, such as `updraft import --aks-cluster NAME` makes of the AKSNodeClass";

const idOf = (raw: RawObject): string => `${raw.kind}/${nameOf(raw)}`;

/**
 * The objects of Karpenter's among `all`, as Updraft's. A class of Updraft's in the input stands in for one of the
 * same name, and a pool with no usable class gets the built-in catalog, unless it is Azure's.
 * Throws an InputError.
 */
export function translatedForPlan(all: readonly RawObject[], warn: Warn): RawObject[] {
  const isClass = ({ kind }: RawObject): boolean => kind.endsWith('NodeClass');
  const written = new Set(all.filter((raw) => (raw.group ?? GROUP) === GROUP && isClass(raw)).map(idOf));
  const objects = translate(all, { nodeRole: PLACEHOLDER_ROLE })
    .filter(({ source }) => isTranslatable(source))
    .flatMap((each) => asOurs(each, warn))
    .filter((raw) => !written.has(idOf(raw)));
  const classes = new Set([...written, ...objects.filter(isClass).map(idOf)]);
  for (const { kind, value, origin } of objects) {
    const node = fieldAt(value, 'spec', 'template', 'spec');
    if (kind !== 'NodePool' || !isMapping(node) || !isMapping(node.nodeClassRef)) continue;
    const { group, ...ref } = node.nodeClassRef;
    const named = [ref.kind, ref.name].filter((part) => typeof part === 'string');
    if (group === GROUP || classes.has(named.join('/'))) continue;
    const remark = (outcome: string): string =>
      origin.remark(
        ['spec', 'template', 'spec', 'nodeClassRef'],
        `the input has no ${named.join(' ')} that Updraft can use, ${outcome}`,
      );
    const isAzure =
      ref.kind !== Ec2NodeClasses.kind && OF_AZURE.test(JSON.stringify(fieldAt(value, 'spec', 'template')));
    if (isAzure) throw new InputError(remark(NO_AZURE_CLASS));
    node.nodeClassRef = BUILTIN_CLASS;
    warn(remark(`so the pool uses ${BUILTIN_CATALOG}`));
  }
  return objects;
}
