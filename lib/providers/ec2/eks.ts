import { DescribeClusterCommand, type Cluster, type EKSClient } from '@aws-sdk/client-eks';
import { isIPv6 } from 'node:net';
import type { SignIn } from '../../api/user-data/sign-in.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { ClusterFacts, Environment } from '../environment.ts';
import { Misconfiguration } from '../provider.ts';
import { safeMessage, unlessMissing } from './calls.ts';

const DESCRIPTION_LIFE = 10 * MINUTE;

/** The cluster that a class's nodes join. */
export interface JoinedCluster extends ClusterFacts {
  readonly name: string;
  /** Why EKS could not supply the facts that are absent. */
  readonly problem?: string;
}

export function ipFamilyOf({ serviceCidr = '' }: ClusterFacts): 'ipv4' | 'ipv6' {
  return isIPv6(serviceCidr.split('/')[0] ?? '') ? 'ipv6' : 'ipv4';
}

function factsOf({
  endpoint,
  certificateAuthority,
  kubernetesNetworkConfig: network,
}: Cluster): ClusterFacts {
  return {
    endpoint,
    certificateAuthority: Buffer.from(certificateAuthority?.data ?? '', 'base64').toString() || undefined,
    serviceCidr: network?.ipFamily === 'ipv6' ? network.serviceIpv6Cidr : network?.serviceIpv4Cidr,
  };
}

/** While an authority is rotated, either side may hold two certificates. */
export function shareCertificate(ours: string, theirs: string): boolean {
  const certificates = (pem: string): string[] =>
    pem
      .replace(/\s/g, '')
      .split(/-{5}[A-Z]+-{5}/)
      .filter(Boolean);
  return certificates(ours).some((each) => certificates(theirs).includes(each));
}

/** Completes what the cluster says of itself with what EKS says of it. */
export class EksClusters {
  readonly #environment: Environment;
  readonly #client: EKSClient | undefined;
  readonly #described = new Map<string, { readonly facts: ClusterFacts; readonly at: number }>();

  constructor(environment: Environment, client: EKSClient | undefined) {
    this.#environment = environment;
    this.#client = client;
  }

  async read({ byRole, clusterName }: SignIn): Promise<JoinedCluster> {
    const name = clusterName ?? this.#environment.clusterName;
    const own = { ...(await this.#environment.clusterFacts()), name };
    if (!own.isEks || !this.#client) return own;
    const eks = await this.#describe(this.#client, name).catch(safeMessage);
    if (typeof eks === 'string') return { ...own, problem: `eks:DescribeCluster failed (${eks})` };

    const isOurs =
      eks &&
      (!own.certificateAuthority ||
        shareCertificate(own.certificateAuthority, eks.certificateAuthority ?? ''));
    if (isOurs) {
      return {
        ...own,
        endpoint: own.endpoint ?? eks.endpoint,
        certificateAuthority: own.certificateAuthority ?? eks.certificateAuthority,
        serviceCidr: own.serviceCidr ?? eks.serviceCidr,
      };
    }
    const problem = eks
      ? `the EKS cluster ${name} is another cluster than this one`
      : `EKS has no cluster ${name} in this region`;
    // EKS Distro reports the same kind of version, but runs at an endpoint of the user's own.
    if (!byRole || (own.endpoint && !/\.eks\.|\.api\.aws/.test(own.endpoint))) return { ...own, problem };
    const source = clusterName ? 'the name in the user data' : '--cluster-name';
    throw new Misconfiguration(
      'spec',
      `${problem}, so no node could join: ${source} must be the EKS cluster's exact name`,
    );
  }

  /** While EKS fails, its last answer stands. */
  async #describe(client: EKSClient, name: string): Promise<ClusterFacts | undefined> {
    const [known, now] = [this.#described.get(name), this.#environment.clock.now()];
    if (known && now < known.at + DESCRIPTION_LIFE) return known.facts;
    try {
      const cluster = (await unlessMissing(client.send(new DescribeClusterCommand({ name }))))?.cluster;
      if (!cluster) return undefined;
      this.#described.set(name, { facts: factsOf(cluster), at: now });
      return factsOf(cluster);
    } catch (error) {
      if (known) return known.facts;
      throw error;
    }
  }
}
