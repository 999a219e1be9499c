import { z } from 'zod';
import type { BootFamily } from '../boot-fields.ts';
import { readAl2023 } from './al2023.ts';
import { readBottlerocket } from './bottlerocket.ts';

/** How the kubelet of an EKS image proves itself to the cluster. */
export interface SignIn {
  /** It signs a token with the node's IAM role and the cluster's name, so it joins only if both are right. */
  readonly byRole: boolean;
  /** The cluster's name, if the user data gives one. */
  readonly clusterName?: string;
}

const nameIn = (value: unknown): string | undefined => z.string().min(1).safeParse(value).data;

export function signInOf(family: BootFamily, userData = ''): SignIn {
  if (family === 'AL2023') {
    const own = readAl2023(userData);
    const configs = typeof own === 'string' ? [] : own.nodeConfigs;
    return {
      byRole: true,
      clusterName: configs.map(({ spec }) => nameIn(spec?.cluster?.name)).findLast(Boolean),
    };
  }
  if (family !== 'Bottlerocket') return { byRole: false };
  const own = readBottlerocket(userData);
  const given = typeof own === 'string' ? undefined : own.settings?.kubernetes;
  return { byRole: !given?.['bootstrap-token'], clusterName: nameIn(given?.['cluster-name']) };
}
