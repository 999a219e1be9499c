import type { Kind } from '../../api/kind.ts';
import { NodePools, type NodePool } from '../../api/node-pool.ts';
import { checkAgainst } from '../../fleet/checked.ts';
import type { Examined } from './finding.ts';

/** What the cluster itself says about one cloud. */
export interface CloudInstallation<Class> extends Examined {
  readonly classes: readonly Class[];
  /** Those that launch from one of the classes. */
  readonly pools: readonly NodePool[];
}

/** Undefined if the cluster has no valid class of this kind, so that the cloud's SDK need not be loaded. */
export async function cloudInstallation<Class extends { readonly metadata: { readonly name: string } }>(
  examined: Examined,
  classKind: Kind<Class>,
): Promise<CloudInstallation<Class> | undefined> {
  const valid = async <T>(kind: Kind<T>): Promise<T[]> =>
    (await examined.client.list(kind)).flatMap((each) => checkAgainst(kind)(each).valid ?? []);
  // The check of the pools reports what is invalid, or cannot be listed.
  const classes = await valid(classKind).catch(() => []);
  if (classes.length === 0) return undefined;
  const pools = (await valid(NodePools)).filter(({ spec }) => {
    const { kind, name } = spec.template.spec.nodeClassRef;
    return kind === classKind.kind && classes.some(({ metadata }) => metadata.name === name);
  });
  return { ...examined, classes, pools };
}
