import type { BootFamily, Kubelet } from '../../api/boot-fields.ts';
import type { BootSettings } from '../../capacity/boot-settings.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import type { Version } from '../../model/version.ts';
import type { ClusterFacts } from '../environment.ts';
import type { Misconfigured } from '../provider.ts';

export interface BootRequest {
  readonly family: BootFamily;
  readonly settings: BootSettings;
  /** With the reservations and thresholds that the plan assumed. The most pods come from `settings`. */
  readonly kubelet?: Kubelet;
  readonly cluster: ClusterFacts & { readonly name: string };
  readonly shape: Pick<PromisedNode, 'instanceType' | 'zone' | 'capacityType'>;
  readonly userData?: string;
  /** AL2023 and Bottlerocket join the machine's local NVMe disks, and keep the node's data there. */
  readonly localDisks?: 'RAID0';
  /** Bottlerocket's release. One that is not known is taken to be recent. */
  readonly release?: Version;
  /**
   * POSIX shell that Kubeadm and Template run first. Where the boot data is one shell script, it runs in that
   * shell, so it may export a variable, or exit to keep the machine from joining.
   */
  readonly prelude?: string;
  /** POSIX shell that Kubeadm runs after the user's script, which may have set up the container runtime. */
  readonly beforeJoin?: string;
}

/** The text may hold a token, so it goes to the cloud and nowhere else. */
export type BootData = { readonly kind: 'rendered'; readonly text: string | undefined } | Misconfigured;

export function badUserData(problem: string): Misconfigured {
  return { kind: 'misconfigured', field: 'spec.userData', message: `the user data ${problem}` };
}

const FACTS = {
  endpoint: ["the API server's address", '--cluster-endpoint'],
  certificateAuthority: ["the cluster's certificate authority", '--cluster-ca-file'],
  serviceCidr: ["the cluster's service range", '--service-cidr'],
} as const;
export type Fact = keyof typeof FACTS;

export function missingFact(fact: Fact): Misconfigured {
  const [what, flag] = FACTS[fact];
  const message = `the boot data needs ${what}, which could not be discovered: start Updraft with ${flag}`;
  return { kind: 'misconfigured', field: 'spec.bootstrap', message };
}

/** A fact as boot data spells it: the certificate in base64. */
export function factText(cluster: ClusterFacts, fact: Fact): string | undefined {
  const value = cluster[fact];
  return value && fact === 'certificateAuthority' ? Buffer.from(value).toString('base64') : value;
}
