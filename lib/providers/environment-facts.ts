import { parse } from 'yaml';
import { z } from 'zod';
import { ConfigMaps } from '../kube/builtin-types.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus } from '../kube/errors.ts';
import type { ObjectRef, ResourceType } from '../kube/resource-type.ts';
import { isEksVersion } from '../model/version.ts';
import type { ClusterFacts } from './environment.ts';

export interface FactSources {
  readonly client: KubeClient;
  readonly namespace: string;
  /** From flags. These outrank all else. */
  readonly given?: ClusterFacts;
  /** From the kubeconfig. A pod's own leads to a Service, which a booting node cannot reach: leave that out. */
  readonly dialled?: ClusterFacts;
}

const EndpointSlices: ResourceType = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};
const ServiceCIDRs: ResourceType = {
  apiVersion: 'networking.k8s.io/v1',
  kind: 'ServiceCIDR',
  plural: 'servicecidrs',
  namespaced: false,
};

const published = z.object({
  clusters: z.array(
    z.object({
      cluster: z.object({
        server: z.string().optional(),
        'certificate-authority-data': z.string().optional(),
      }),
    }),
  ),
});
const endpointSlice = z.object({
  endpoints: z.array(z.object({ addresses: z.array(z.string()) })),
  ports: z.array(z.object({ port: z.number() })),
});
const serviceCidr = z.object({ spec: z.object({ cidrs: z.array(z.string()) }) });

/** What Updraft may not read is as good as absent. Any other failure throws, and is tried again. */
async function readable<T>(
  client: KubeClient,
  type: ResourceType<T>,
  ref: ObjectRef,
): Promise<T | undefined> {
  try {
    return await client.get(type, ref);
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

/** kubeadm publishes a kubeconfig for nodes that are about to join. */
async function fromClusterInfo(client: KubeClient): Promise<ClusterFacts> {
  const info = await readable(client, ConfigMaps, { namespace: 'kube-public', name: 'cluster-info' });
  const config: unknown = parse(info?.data?.kubeconfig ?? '', { logLevel: 'silent' });
  const cluster = published.safeParse(config).data?.clusters[0]?.cluster;
  const authority = cluster?.['certificate-authority-data'];
  return {
    endpoint: cluster?.server,
    certificateAuthority: authority && Buffer.from(authority, 'base64').toString(),
  };
}

async function fromEndpointSlice(
  client: KubeClient,
  warn: (message: string) => void,
): Promise<string | undefined> {
  const read = await readable(client, EndpointSlices, { namespace: 'default', name: 'kubernetes' });
  const slice = endpointSlice.safeParse(read).data;
  const [address] = slice?.endpoints.flatMap(({ addresses }) => addresses).sort() ?? [];
  const port = slice?.ports[0]?.port;
  if (!address || !port) return undefined;
  const endpoint = `https://${address.includes(':') ? `[${address}]` : address}:${port}`;
  warn(`new nodes join through ${endpoint}, one API server, which may be replaced: set --cluster-endpoint`);
  return endpoint;
}

/** Each fact from the first place that has it. A place is not read when those before it have answered. */
export async function discoverFacts(
  { client, namespace, given = {}, dialled = {} }: FactSources,
  warn: (message: string) => void,
): Promise<ClusterFacts> {
  const info = given.endpoint && given.certificateAuthority ? {} : await fromClusterInfo(client);
  const serverVersion = await client.version();
  // EKS replaces the addresses in its EndpointSlice at each upgrade, and a kubeconfig may lead to a tunnel.
  const isEks = isEksVersion(serverVersion);
  const known = (fact: 'endpoint' | 'certificateAuthority'): string | undefined =>
    given[fact] || info[fact] || (isEks ? undefined : dialled[fact]);
  const oneServer = known('endpoint') || isEks ? undefined : await fromEndpointSlice(client, warn);
  const rootAuthority = async (): Promise<string | undefined> =>
    (await readable(client, ConfigMaps, { namespace, name: 'kube-root-ca.crt' }))?.data?.['ca.crt'];
  const serviceRange = async (): Promise<string | undefined> =>
    serviceCidr.safeParse(await readable(client, ServiceCIDRs, { name: 'kubernetes' })).data?.spec.cidrs[0];
  return {
    endpoint: known('endpoint') || oneServer,
    certificateAuthority: known('certificateAuthority') || (await rootAuthority()),
    serviceCidr: given.serviceCidr || (await serviceRange()),
    version: given.version || /\d+\.\d+/.exec(serverVersion)?.[0],
    ...(isEks && { isEks }),
    ...(oneServer && { isOneServer: true }),
  };
}
