// Azure Policy refuses a create with 403, as a missing right does, but it is often only the size that it forbids.
import { z } from 'zod';
import { HOUR } from '../../runtime/clock.ts';
import type { Misconfigured, Unavailable } from '../provider.ts';
import { describeFault, type Fault } from './faults.ts';
import type { Sizes } from './sizes.ts';

const DENIED_FOR = 3 * HOUR;
const SIZE_FIELD = /sku\.name|vmSize/i;

const condition = z.object({
  expression: z.string().catch(''),
  operator: z.string().catch(''),
  targetValue: z.array(z.string()).optional().catch(undefined),
});
const violation = z.object({
  info: z.object({
    policyAssignmentDisplayName: z.string().optional(),
    evaluationDetails: z.object({ evaluatedExpressions: z.array(condition) }).optional(),
  }),
});
const answer = z.object({ error: z.object({ additionalInfo: z.array(violation) }) });

function violationsOf({ body }: Fault): z.output<typeof violation>['info'][] {
  try {
    return answer.parse(JSON.parse(body?.() ?? '')).error.additionalInfo.map(({ info }) => info);
  } catch {
    return [];
  }
}

export const isPolicyDenial = ({ words }: Fault): boolean => /\bRequestDisallowedByPolicy\b/.test(words);

/** The policy's name comes first, since Azure gives it after text that may fill the message. */
export function describeDenial(fault: Fault): string {
  const [, quoted] = /"policyAssignment":\s*\{\s*"name":\s*"([^"]+)"/.exec(fault.words) ?? [];
  const name = violationsOf(fault)[0]?.policyAssignmentDisplayName ?? quoted;
  return `${name ? `the policy "${name}"` : 'a policy'} forbids it (${describeFault(fault)})`;
}

/** The sizes on the other side of a policy's list, be it one of allowed sizes or of forbidden ones. */
function forbiddenWith(denied: string, list: readonly string[], sizes: Sizes): string[] {
  const listed = new Set(list.map((name) => name.toLowerCase()));
  const isListed = (name: string): boolean => listed.has(name.toLowerCase());
  return [...sizes.keys()].filter((name) => name !== denied && isListed(name) === isListed(denied));
}

/** For a VM that a policy refused. `isFaultOfClass` is asked only if Azure does not say what the policy looked at. */
export function policyRefusalOf(
  fault: Fault,
  instanceType: string,
  sizes: Sizes,
  isFaultOfClass: () => boolean,
): Unavailable | Misconfigured {
  const conditions = violationsOf(fault).flatMap(
    (each) => each.evaluationDetails?.evaluatedExpressions ?? [],
  );
  const onSize = conditions.filter(({ expression }) => SIZE_FIELD.test(expression));
  const message = `${instanceType}: ${describeDenial(fault)}`;
  if (conditions.length > 0 ? onSize.length === 0 : isFaultOfClass())
    return { kind: 'misconfigured', field: 'spec', message };
  const others = onSize.flatMap(({ operator, targetValue }) =>
    targetValue && /^(not)?in$/i.test(operator) ? forbiddenWith(instanceType, targetValue, sizes) : [],
  );
  const also = others.map((name) => ({ instanceType: name }));
  return { kind: 'unavailable', scope: { instanceType }, also, retryAfter: DENIED_FOR, message };
}
