import type { KubeClient } from '../../kube/client.ts';
import type { Scope } from '../../model/pod-record.ts';
import { printable } from '../../report/printable.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { ServeSettings } from './serve-settings.ts';

export interface ExaminedInstallation {
  readonly client: KubeClient;
  readonly clock: Clock;
  readonly namespace: string;
  readonly serviceAccount: string;
  readonly probeNamespace: string;
  readonly scope: Scope;
  /** From the flag or the Lease, if either has it. */
  readonly clusterName?: string;
  /** The user's own, which say how to reach AWS. */
  readonly variables: NodeJS.ProcessEnv;
}

/** With what the chart's Deployment tells of it. */
export interface Examined extends ExaminedInstallation {
  readonly shadow: boolean;
  /** The Secret with the serving certificate. */
  readonly tlsSecret: string;
  readonly serve?: ServeSettings;
}

/** `unknown` is for what could not be checked. */
export type Diagnosis =
  | { readonly result: 'ok'; readonly message: string; readonly fix?: undefined }
  | {
      readonly result: 'warn' | 'fail' | 'unknown';
      readonly message: string;
      readonly fix: string;
      /** All the nodes that it is about, where the message names only some. */
      readonly nodes?: readonly string[];
    };

export type CheckResult = Diagnosis & { readonly check: string };

export const ok = (message: string): Diagnosis => ({ result: 'ok', message });
export const warn = (message: string, fix: string): Diagnosis => ({ result: 'warn', message, fix });
export const failing = (message: string, fix: string): Diagnosis => ({ result: 'fail', message, fix });
export const unknown = (message: string, fix: string): Diagnosis => ({ result: 'unknown', message, fix });

export const orElse = (problems: Diagnosis[], message: string): Diagnosis[] =>
  problems.length > 0 ? problems : [ok(message)];

export function findingsText(findings: readonly CheckResult[]): string {
  const width = Math.max(...findings.map(({ check }) => check.length));
  const line = (result: string, check: string, text: string): string =>
    `${result.padEnd(7)}  ${check.padEnd(width)}  ${printable(text)}\n`;
  return findings
    .map(
      ({ result, check, message, fix }) =>
        line(result, check, message) + (fix ? line('', '', `Fix: ${fix}`) : ''),
    )
    .join('');
}
