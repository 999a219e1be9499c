import type { V1Container } from '@kubernetes/client-node';

/** What a Deployment of `updraft serve` states in plain values. */
export interface ServeSettings {
  readonly clusterName?: string;
  readonly region?: string;
  readonly interruptionQueue?: string;
  /** The Secret in kube-system that holds AKS's bootstrap token. */
  readonly bootstrapTokenSecret?: string;
  /** Some variables come from a Secret or a ConfigMap, so a setting that is absent here may still be set. */
  readonly isPartial: boolean;
}

export function variableOf({ env = [] }: V1Container, name: string): string | undefined {
  return env.findLast((each) => each.name === name)?.value || undefined;
}

/** The last use of a flag wins, with or without `=`. */
export function flagOf({ args = [] }: V1Container, name: string): string | undefined {
  const at = args.findLastIndex((each) => each === name || each.startsWith(`${name}=`));
  return args[at] === name ? args[at + 1] : args[at]?.slice(name.length + 1);
}

export function serveSettings(container: V1Container): ServeSettings {
  const queueVariable = 'UPDRAFT_INTERRUPTION_QUEUE';
  const { env = [], envFrom = [] } = container;
  return {
    clusterName: flagOf(container, '--cluster-name') ?? variableOf(container, 'UPDRAFT_CLUSTER_NAME'),
    region: variableOf(container, 'AWS_REGION') ?? variableOf(container, 'AWS_DEFAULT_REGION'),
    interruptionQueue: flagOf(container, '--interruption-queue') ?? variableOf(container, queueVariable),
    bootstrapTokenSecret: variableOf(container, 'AKS_BOOTSTRAP_TOKEN_SECRET'),
    isPartial: envFrom.length > 0 || env.some(({ name, valueFrom }) => name === queueVariable && valueFrom),
  };
}
