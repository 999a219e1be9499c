import type { Environment } from '../lib/providers/environment.ts';
import type { QemuOptions } from '../lib/providers/qemu/provider.ts';
import { lazyProviders, type Providers } from '../lib/providers/provider.ts';

export interface ProviderOptions extends QemuOptions {
  /** The name or URL of an SQS queue. */
  readonly interruptionQueue?: string;
  readonly priceApi?: 'on' | 'off';
}

/** One entry for each kind of node class. Every command gets its providers here. */
export function createProviders(environment: Environment, options: ProviderOptions = {}): Providers {
  return lazyProviders({
    async AzureNodeClass() {
      const { AzureProvider } = await import('../lib/providers/azure/provider.ts');
      return new AzureProvider(environment);
    },
    async ClusterAPIGroupNodeClass() {
      const { ClusterApiGroupProvider } = await import('../lib/providers/cluster-api/groups/provider.ts');
      return new ClusterApiGroupProvider(environment);
    },
    async ClusterAPINodeClass() {
      const { ClusterApiProvider } = await import('../lib/providers/cluster-api/provider.ts');
      return new ClusterApiProvider(environment);
    },
    async EC2NodeClass() {
      const { Ec2Provider } = await import('../lib/providers/ec2/provider.ts');
      return new Ec2Provider(environment, options);
    },
    async QemuNodeClass() {
      const { QemuProvider } = await import('../lib/providers/qemu/provider.ts');
      return new QemuProvider(environment, options);
    },
    async SimulatedNodeClass() {
      const { SimulatedProvider } = await import('../lib/providers/simulated/provider.ts');
      return new SimulatedProvider({ client: environment.client, cluster: environment.clusterName });
    },
  });
}
