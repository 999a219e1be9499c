// Karpenter's and Auto Mode's objects as Updraft's. `import` prints the result, and `plan` reads it.
import { GROUP } from '../../model/labels.ts';
import { fieldAt } from '../document.ts';
import type { RawObject } from '../objects.ts';
import { InputError } from '../problems.ts';
import { importAksClass } from './aks.ts';
import { importAutoModeClass } from './auto-mode.ts';
import { importBuffer } from './buffers.ts';
import { Draft, type Imported } from './draft.ts';
import { importEc2Class, importKwokClass } from './node-classes.ts';
import { classOf, dedicatedName, importOverlay, importPool, isDedicated } from './pools.ts';

/** What the user gives, since none of their objects holds it. */
export interface Supplied {
  /** For Auto Mode's classes, and for any of EC2's that names no role. */
  readonly nodeRole?: string;
  /** The AKS cluster's name or resource id. */
  readonly aksCluster?: string;
}

interface Input extends Supplied {
  readonly raw: RawObject;
  readonly all: readonly RawObject[];
}

type Importer = (draft: Draft, input: Input) => Imported;

const IMPORTERS = new Map<string, Importer>([
  [
    'karpenter.sh/NodePool',
    (draft, { raw, all }) => importPool(draft, all, raw.value.apiVersion === 'karpenter.sh/v1beta1'),
  ],
  ['karpenter.sh/NodeOverlay', importOverlay],
  ['karpenter.k8s.aws/EC2NodeClass', (draft, { nodeRole }) => importEc2Class(draft, nodeRole)],
  ['eks.amazonaws.com/NodeClass', (draft, { nodeRole }) => importAutoModeClass(draft, nodeRole)],
  ['karpenter.azure.com/AKSNodeClass', (draft, { aksCluster }) => importAksClass(draft, aksCluster)],
  ['karpenter.kwok.sh/KWOKNodeClass', importKwokClass],
  ['autoscaling.x-k8s.io/CapacityBuffer', (draft, { raw, all }) => importBuffer(draft, raw, all)],
]);

const importerOf = ({ group, kind }: RawObject): Importer | undefined => IMPORTERS.get(`${group}/${kind}`);

export const isTranslatable = (raw: RawObject): boolean => importerOf(raw) !== undefined;

function untranslatable(draft: Draft, { raw }: Input): Imported {
  if (raw.kind === 'NodeClaim') draft.remark('dropped', [], "Karpenter's machines stay Karpenter's");
  else if (raw.kind === 'ClusterAPINodeClass')
    draft.remark(
      'needs',
      [],
      `it names no Cluster, so write ClusterAPIGroupNodeClass ${draft.name} by hand, with spec.cluster, and with any scalableResourceSelector as spec.selector. Then take Karpenter's member label off the groups`,
    );
  else
    draft.remark(
      'needs',
      [],
      `Updraft translates no ${raw.kind} of this apiVersion: mend a slip in either, or write its counterpart by hand`,
    );
  return draft.giveUp();
}

/** A kind of theirs under a mistyped group, or a mistyped kind in their group, must not be passed over. */
function isTheirs({ group, kind }: RawObject): boolean {
  if (group?.startsWith('karpenter.')) return true;
  return group !== GROUP && /^(ec2|aks)?node(pool|class|overlay)/i.test(kind);
}

/**
 * Translates the objects of theirs among `all`. Other kinds are only looked at, to check a buffer's template.
 * Throws an InputError.
 */
export function translate(all: readonly RawObject[], supplied: Supplied): Imported[] {
  const pools = all
    .filter((raw) => raw.kind === 'NodePool' && isTranslatable(raw))
    .map((raw) => new Draft(raw));
  const dedicated = new Set(pools.filter(isDedicated).map((pool) => classOf(pool, all)));
  return all.flatMap((raw) => {
    const importer = importerOf(raw) ?? (isTheirs(raw) ? untranslatable : undefined);
    if (!importer) return [];
    if (!fieldAt(raw.value, 'metadata', 'name'))
      throw new InputError(raw.origin.remark(['metadata', 'name'], 'is missing'));
    const imported = importer(new Draft(raw), { ...supplied, raw, all });
    if (!dedicated.has(raw) || imported.remarks.some(({ isFault }) => isFault)) return [imported];
    const copy = new Draft(raw);
    copy.name = dedicatedName(copy.name);
    copy.spec.tenancy = 'dedicated';
    return [imported, { ...importer(copy, { ...supplied, raw, all }), remarks: [] }];
  });
}
