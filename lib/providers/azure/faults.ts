import type { VirtualMachine } from '@azure/arm-compute';
import { z } from 'zod';
import { SECOND } from '../../runtime/clock.ts';
import { describeError } from '../../runtime/logger.ts';

/** What Azure said went wrong, wherever it said it. Its words are safe to log. */
export interface Fault {
  /** Absent when there was no answer, or the fault is an operation's. */
  readonly status?: number;
  /** Every code and message, since a failed operation has its code only in its message. */
  readonly words: string;
  readonly retryAfter?: number;
  /** The answer as it came, which may quote boot data: read it, and never pass it on. */
  readonly body?: () => string;
}

const LONGEST_WORDS = 1200;
const LONGEST_MESSAGE = 400;

const detail = z.object({ code: z.string().optional(), message: z.string().optional() });
const headers = z.custom<{ get(name: string): string | undefined }>(
  (value) => typeof value === 'object' && value !== null && 'get' in value,
);
const restError = z.object({
  code: z.string().optional().catch(undefined),
  statusCode: z.number().optional().catch(undefined),
  response: z.object({ headers, bodyAsText: z.string().nullish() }).optional().catch(undefined),
  details: z
    .object({ error: z.object({ details: z.array(detail) }) })
    .optional()
    .catch(undefined),
});

/** Azure quotes the values that it refuses, and a guest that fails to boot may quote its script. */
function safe(code: string | undefined, message: string): string {
  const words = code && !message.startsWith(code) ? `${code}: ${message}` : message;
  const [guestCode] = /OSProvisioning\w+/.exec(words) ?? [];
  if (guestCode) return `${guestCode}: the image did not finish its first boot`;
  if (/custom.?data/i.test(words)) return `${code ?? 'InvalidParameter'}: Azure refused the customData`;
  return words.replace(/[A-Za-z0-9+/]{60,}=*/g, '[removed]').slice(0, LONGEST_WORDS);
}

export function retryAfterOf(answered: z.output<typeof headers> | undefined): number | undefined {
  const seconds = Number(answered?.get('retry-after'));
  return seconds > 0 ? seconds * SECOND : undefined;
}

export function faultOf(error: unknown): Fault {
  const { code, statusCode, response, details } = restError.safeParse(error).data ?? {};
  const more = (details?.error.details ?? []).map((each) => ` ${each.code}: ${each.message}`).join('');
  return {
    status: statusCode,
    words: safe(code, describeError(error) + more),
    retryAfter: retryAfterOf(response?.headers),
    body: () => response?.bodyAsText ?? '',
  };
}

/** The VM keeps the reason that its create failed, so no operation's address need be stored. */
export function faultOfVm({ instanceView }: VirtualMachine): Fault {
  const failed = /^ProvisioningState\/failed\/?/i;
  const { code = '', message = 'Azure gave no reason' } =
    instanceView?.statuses?.find((status) => failed.test(status.code ?? '')) ?? {};
  return { words: safe(code.replace(failed, '') || undefined, message) };
}

export function describeFault({ words }: Fault): string {
  return words.replace(/\s+/g, ' ').slice(0, LONGEST_MESSAGE);
}

export function isThrottled({ status, words }: Fault): boolean {
  return status === 429 || /too ?many ?requests|RequestsThrottled/i.test(words);
}

export function isDenied({ status }: Fault): boolean {
  return status === 401 || status === 403;
}

/** Undefined when Azure says that the thing, or its resource group, does not exist. */
export async function unlessNotFound<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (faultOf(error).status === 404) return undefined;
    throw error;
  }
}

/** Every item of every page, or an error: never a part. */
export async function allItems<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const read: Item[] = [];
  try {
    for await (const item of items) read.push(item);
  } catch (error) {
    // Compute's pager words every refusal alike, and leaves the code out of its message.
    if (error instanceof Error && 'code' in error) Object.assign(error, { message: faultOf(error).words });
    throw error;
  }
  return read;
}
