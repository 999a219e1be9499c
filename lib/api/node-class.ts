import { AzureNodeClasses, type AzureNodeClass } from './azure-node-class.ts';
import { ClusterApiGroupNodeClasses, type ClusterApiGroupNodeClass } from './cluster-api-group-node-class.ts';
import { ClusterApiNodeClasses, type ClusterApiNodeClass } from './cluster-api-node-class.ts';
import { Ec2NodeClasses, type Ec2NodeClass } from './ec2-node-class.ts';
import type { Kind } from './kind.ts';
import { QemuNodeClasses, type QemuNodeClass } from './qemu-node-class.ts';
import { SimulatedNodeClasses, type SimulatedNodeClass } from './simulated-node-class.ts';

export type NodeClass =
  | AzureNodeClass
  | ClusterApiGroupNodeClass
  | ClusterApiNodeClass
  | Ec2NodeClass
  | QemuNodeClass
  | SimulatedNodeClass;

/** One kind for each provider. */
export const NODE_CLASS_KINDS: readonly Kind<NodeClass>[] = [
  AzureNodeClasses,
  ClusterApiGroupNodeClasses,
  ClusterApiNodeClasses,
  Ec2NodeClasses,
  QemuNodeClasses,
  SimulatedNodeClasses,
];

export interface NodeClassRef {
  readonly kind: string;
  readonly name: string;
}

export function nodeClassId({ kind, name }: NodeClassRef): string {
  return `${kind}/${name}`;
}
