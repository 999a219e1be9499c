// What the cluster itself says about EC2. AWS's SDK is loaded only if there is a class to check.
import { Ec2NodeClasses, type Ec2NodeClass } from '../../api/ec2-node-class.ts';
import type { Kind } from '../../api/kind.ts';
import { NodePools, type NodePool } from '../../api/node-pool.ts';
import { checkAgainst } from '../../fleet/checked.ts';
import type { CheckResult, Examined } from './finding.ts';

export interface Ec2Installation extends Examined {
  readonly classes: readonly Ec2NodeClass[];
  /** Those that launch from one of the classes. */
  readonly pools: readonly NodePool[];
}

export async function checkEc2(examined: Examined): Promise<CheckResult[]> {
  const valid = async <T>(kind: Kind<T>): Promise<T[]> =>
    (await examined.client.list(kind)).flatMap((each) => checkAgainst(kind)(each).valid ?? []);
  // The check of the pools reports what is invalid, or cannot be listed.
  const classes = await valid(Ec2NodeClasses).catch(() => []);
  if (classes.length === 0) return [];
  const pools = (await valid(NodePools)).filter(({ spec }) => {
    const { kind, name } = spec.template.spec.nodeClassRef;
    return kind === Ec2NodeClasses.kind && classes.some(({ metadata }) => metadata.name === name);
  });
  const { checkAws } = await import('./aws/checks.ts');
  return checkAws({ ...examined, classes, pools });
}
