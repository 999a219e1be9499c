import type { z } from 'zod';
import { GROUP } from '../model/labels.ts';

export const VERSION = 'v1';
export const API_VERSION = `${GROUP}/${VERSION}`;

export interface PrinterColumn {
  readonly name: string;
  readonly jsonPath: string;
  readonly type?: 'string' | 'integer' | 'date';
  /** Shown only by `-o wide`. */
  readonly wide?: boolean;
}

/** One of Updraft's kinds. The client takes it as a resource type. */
export interface Kind<T = unknown> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly schema: z.ZodType<T>;
  readonly columns: readonly PrinterColumn[];
  /** Written by Updraft alone, so its fields may change and the webhook does not check it. */
  readonly internal?: boolean;
  /** Has `spec.replicas` and `status.replicas`, for `kubectl scale`. */
  readonly scalable?: boolean;
  /** CEL rules on the whole object. Unlike the webhook, they also see a write to the scale subresource. */
  readonly rules?: readonly { readonly rule: string; readonly message: string }[];
}

export function defineKind<T>(
  kind: Omit<Kind<T>, 'apiVersion' | 'namespaced'> & { namespaced?: boolean },
): Kind<T> {
  return { apiVersion: API_VERSION, namespaced: false, ...kind };
}
