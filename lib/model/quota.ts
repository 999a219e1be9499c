import type { V1ResourceQuota } from '@kubernetes/client-node';
import { formatAmount, parseAmount } from './quantity.ts';
import type { Resources } from './resources.ts';
import type { Wire } from './wire.ts';

export interface QuotaRecord {
  readonly name: string;
  readonly namespace: string;
  /** The quota's limits. They are empty for a quota with scopes, which may not apply to the pods in question. */
  readonly hard: Readonly<Record<string, string>>;
  readonly used: Readonly<Record<string, string>>;
}

export function quotaRecord({ metadata, spec, status }: Wire<V1ResourceQuota>): QuotaRecord {
  const isScoped = Boolean(spec?.scopeSelector ?? spec?.scopes?.length);
  return {
    name: metadata?.name ?? '',
    namespace: metadata?.namespace ?? '',
    hard: isScoped ? {} : (status?.hard ?? {}),
    used: status?.used ?? {},
  };
}

interface QuotaGap {
  /** As the quota writes it, such as `requests.cpu`. */
  readonly key: string;
  readonly resource: string;
  readonly left: number;
}

/** The first of a quota's limits that has no room for pods which ask for `requests` in all. */
export function quotaGap({ hard, used }: QuotaRecord, requests: Resources): QuotaGap | undefined {
  for (const [key, limit] of Object.entries(hard)) {
    const resource = key.replace(/^(requests\.|limits\.|count\/)/, '');
    const asked = requests[resource];
    if (!asked) continue;
    const left = Math.max(0, parseAmount(resource, limit) - parseAmount(resource, used[key] ?? 0));
    if (left < asked) return { key, resource, left };
  }
  return undefined;
}

/** Says where a quota has no room for one more pod that asks for `requests`, of which `count` are balloons. */
export function quotaShortage(quota: QuotaRecord, requests: Resources, count: number): string | undefined {
  const gap = quotaGap(quota, requests);
  if (!gap) return undefined;
  const { key, resource, left } = gap;
  const [held, free] = [(requests[resource] ?? 0) * count, left].map((each) => formatAmount(resource, each));
  return `balloons use ${held} of the ${quota.hard[key]} ${key} in ResourceQuota ${quota.name}, and ${free} is left`;
}
