import type { NodeClass } from '../api/node-class.ts';
import { NodePools, type NodePool } from '../api/node-pool.ts';
import { SimulatedNodeClasses } from '../api/simulated-node-class.ts';
import { BUILTIN_CATALOG } from '../capacity/builtin-catalog.ts';
import { catalogTypes, type InstanceType, type ResolvedClass } from '../capacity/instance-type.ts';
import { getOrInsert } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import { didYouMean, someOf } from '../model/messages.ts';
import type { Misconfigured, Providers, Resolution } from '../providers/provider.ts';
import { resolveSimulated } from '../providers/simulated/resolve.ts';
import { describeError } from '../runtime/logger.ts';
import { withBuiltinSpot } from './builtin-spot.ts';
import { BUILTIN_CLASS } from './karpenter/for-plan.ts';
import type { Located, Manifests } from './manifests.ts';
import { InputError, type Warn } from './problems.ts';

export interface ResolvedPool {
  readonly pool: NodePool;
  readonly written: Located<NodeClass>;
  readonly nodeClass: ResolvedClass;
  /** Its types, zones and prices are those of the built-in catalog. */
  readonly isBuiltin: boolean;
}

type Named = Located<{ readonly metadata: { readonly name: string } }>;

/** Follows a reference from `field` of `from`. */
function lookUp<T extends Named>(
  all: readonly T[],
  kind: string,
  name: string,
  from: Named,
  field: string,
): T {
  const ofKind = all.filter((each) => each.kind === kind);
  const found = ofKind.find(({ metadata }) => metadata.name === name);
  if (found) return found;
  const names = ofKind.map(({ metadata }) => metadata.name);
  const others = names.length > 0 ? `, or name one that is: ${someOf(names)}` : '';
  const hint = didYouMean(name, names) || ` Add its file with -f${others}.`;
  throw new InputError(from.origin.remark(field.split('.'), `${kind} ${name} is not in the input.${hint}`));
}

function builtinClass(): Located<NodeClass> {
  return {
    ...SimulatedNodeClasses.schema.parse({ metadata: BUILTIN_CLASS }),
    kind: BUILTIN_CLASS.kind,
    origin: { position: () => BUILTIN_CLASS.name, remark: (_path, message) => message },
  };
}

/** Whether some pod selects or spreads by the capacity type, under Updraft's key or Karpenter's. */
function caresForCapacityType({ pods, workloads }: Manifests): boolean {
  return [...pods, ...workloads.map(({ template }) => template)].some(({ spec }) =>
    JSON.stringify([spec.nodeSelector, spec.affinity, spec.topologySpreadConstraints]).includes(
      '/capacity-type"',
    ),
  );
}

/** Each pool of the input with its node class, or one pool over the built-in catalog. */
function withClasses(manifests: Manifests, warn: Warn): Pick<ResolvedPool, 'pool' | 'written'>[] {
  const builtin = builtinClass();
  if (manifests.pools.length === 0) {
    warn(`the input has no NodePool, so the plan uses one named default over ${BUILTIN_CATALOG}`);
    const requirements = caresForCapacityType(manifests)
      ? [{ key: Label.capacityType, operator: 'Exists' }]
      : [];
    const spec = { template: { spec: { nodeClassRef: BUILTIN_CLASS, requirements } } };
    return [{ pool: NodePools.schema.parse({ metadata: { name: 'default' }, spec }), written: builtin }];
  }
  return manifests.pools.map((pool) => {
    const { kind, name } = pool.spec.template.spec.nodeClassRef;
    if (name === BUILTIN_CLASS.name) return { pool, written: builtin };
    return {
      pool,
      written: lookUp(manifests.nodeClasses, kind, name, pool, 'spec.template.spec.nodeClassRef'),
    };
  });
}

function catalogOf(nodeClass: Located<NodeClass>, { catalogs }: Manifests): InstanceType[] | undefined {
  const { catalog } = nodeClass.spec;
  return catalog
    ? catalogTypes(lookUp(catalogs, 'InstanceCatalog', catalog, nodeClass, 'spec.catalog'))
    : undefined;
}

const isMisconfigured = (answer: { kind: string }): answer is Misconfigured =>
  answer.kind === 'misconfigured';

function refusal({ origin }: Named, { field, message }: Misconfigured): InputError {
  const hint = field.endsWith('KeyRef') ? '. Add its file with -f.' : '';
  return new InputError(origin.remark(field.split('.'), message + hint));
}

/** Puts a question to a class's provider. A refusal or a failure is an InputError at the class. */
export async function asking<T extends { readonly kind: string }>(
  nodeClass: Named,
  question: () => Promise<T | Misconfigured>,
): Promise<T> {
  const answer = await question().catch((error: unknown) => {
    throw new InputError(nodeClass.origin.remark([], `its provider failed: ${describeError(error)}`));
  });
  if (isMisconfigured(answer)) throw refusal(nodeClass, answer);
  return answer;
}

/**
 * Each pool with what its node class can launch. Only the classes that a pool names are resolved. A class of one of
 * the `offlineKinds` that names no catalog has the built-in one.
 */
export async function resolvePools(
  manifests: Manifests,
  providers: Providers,
  offlineKinds: readonly string[],
  warn: Warn,
): Promise<ResolvedPool[]> {
  const resolved = new Map<NodeClass, ResolvedClass>();
  async function resolve(written: Located<NodeClass>): Promise<ResolvedClass> {
    const [catalog, provider] = [catalogOf(written, manifests), await providers(written.kind)];
    return asking<{ kind: 'resolved' } & ResolvedClass>(written, () => provider.resolve(written, catalog));
  }
  const pools: ResolvedPool[] = [];
  for (const { pool, written } of withClasses(manifests, warn)) {
    const nodeClass = resolved.get(written) ?? (await resolve(written));
    resolved.set(written, nodeClass);
    const isBuiltin = offlineKinds.includes(written.kind) && !written.spec.catalog;
    pools.push({ pool, written, nodeClass, isBuiltin });
  }
  return withBuiltinSpot(pools, warn);
}

/** The same with no provider and no waiting, for an input whose classes are all simulated. */
export function resolveSimulatedPools(manifests: Manifests, warn: Warn): ResolvedPool[] {
  const resolved = new Map<NodeClass, Resolution>();
  const pools = withClasses(manifests, warn).map(({ pool, written }) => {
    if (written.kind !== SimulatedNodeClasses.kind) throw new Error(`a ${written.kind} needs its provider`);
    const resolution = getOrInsert(resolved, written, () =>
      resolveSimulated(SimulatedNodeClasses.schema.parse(written), catalogOf(written, manifests)),
    );
    if (resolution.kind !== 'resolved') throw refusal(written, resolution);
    return { pool, written, nodeClass: resolution, isBuiltin: !written.spec.catalog };
  });
  return withBuiltinSpot(pools, warn);
}
