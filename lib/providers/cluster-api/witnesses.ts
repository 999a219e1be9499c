// A provider's upgrade changes how a template reads, with nobody's edit: its CRD or its webhook fills in new defaults,
// or it is served in a new API version. These signs tell that from an edit, so that it rolls no node.
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { ResolvedClass } from '../../capacity/instance-type.ts';
import { witnessesOf, type Revision } from '../../capacity/revision.ts';
import type { MachineBlueprint } from './blueprint.ts';
import { isFields, type Fields } from './fields.ts';
import { templateOf, unsizedSpec } from './infrastructure.ts';
import type { CapiTemplate } from './kinds.ts';

type ClassSpec = ClusterApiNodeClass['spec'];

/** What the managers' field sets hold under one field. */
function under(sets: readonly Fields[], field: string): Fields[] {
  return sets.map((set) => set[`f:${field}`]).filter(isFields);
}

/** Keeps the fields that some manager owns. A list, and a mapping that is owned as a whole, are kept whole. */
function ownedPart(fields: Fields, sets: readonly Fields[]): Fields {
  return Object.fromEntries(
    Object.entries(fields).flatMap(([field, value]) => {
      const inner = under(sets, field);
      if (inner.length === 0) return [];
      const isWhole = inner.some((set) => Object.keys(set).length === 0);
      return [[field, isFields(value) && !isWhole ? ownedPart(value, inner) : value]];
    }),
  );
}

/**
 * The template without the defaults that came later, which have no manager. The managers' record is trusted only if it
 * names the fields of this API version, and goes back to the object's creation or to an apply of it.
 */
function writtenSpec({ apiVersion, spec, stored }: CapiTemplate<Fields>): Fields {
  const writers = stored.managedFields.filter(({ fieldsV1 }) => 'f:spec' in fieldsV1);
  const specs = under(
    writers.map(({ fieldsV1 }) => fieldsV1),
    'spec',
  );
  const isComplete =
    specs.some((set) => '.' in set) || writers.some(({ operation }) => operation === 'Apply');
  const isTrusted = isComplete && writers.every((writer) => writer.apiVersion === apiVersion);
  return isTrusted ? ownedPart(spec, under(under(specs, 'template'), 'spec')) : spec;
}

/**
 * The witnesses of the part that is a digest of `compared(template.spec)`. The generation outlasts whatever happens
 * as the object is read, and the written fields outlast a default that a webhook stores at its next write.
 */
export function templateWitnesses(
  part: string,
  template: CapiTemplate<Fields>,
  compared: (spec: Fields) => unknown = (spec) => spec,
): Revision {
  const { uid, generation } = template.stored;
  if (uid === undefined) return {};
  return witnessesOf(part, {
    // The class has a say in what is compared, and a change to that is an edit too.
    generation: [uid, generation, compared({})],
    written: [uid, compared(writtenSpec(template))],
  });
}

/** The witnesses of the two templates that a machine of this type is made from, or else of the class's own. */
export function machineWitnesses(
  spec: ClassSpec,
  blueprint: MachineBlueprint,
  instanceType?: string,
): Revision {
  const template =
    instanceType === undefined ? blueprint.infrastructure : templateOf(spec, blueprint, instanceType);
  return {
    ...templateWitnesses('infrastructure template', template, (fields) => unsizedSpec(spec, fields)),
    ...templateWitnesses('bootstrap template', blueprint.bootstrap),
  };
}

export function withWitnesses(
  resolved: ResolvedClass,
  spec: ClassSpec,
  blueprint: MachineBlueprint,
): ResolvedClass {
  const hasOwnTemplate = (type: string): boolean =>
    templateOf(spec, blueprint, type).name !== spec.infrastructureTemplateRef.name;
  return {
    ...resolved,
    revision: { ...resolved.revision, ...machineWitnesses(spec, blueprint) },
    instanceTypes: resolved.instanceTypes.map((type) =>
      hasOwnTemplate(type.name)
        ? { ...type, revision: { ...type.revision, ...machineWitnesses(spec, blueprint, type.name) } }
        : type,
    ),
  };
}
