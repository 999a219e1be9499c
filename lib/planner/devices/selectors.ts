// Evaluates device selectors. Work is counted in steps and not in time, so a verdict is the same on any machine.
import { LRUCache } from 'lru-cache';
import type { Device } from '../../model/devices.ts';
import { getOrInsert, upTo } from '../../model/grouped.ts';
import { celEnvironment, type CelEnvironment } from './cel-environment.ts';

/** The API server's own limit. */
const LONGEST_EXPRESSION = 10 * 1024;
const MOST_PROGRAMS_KEPT = 500;
/** For one selector on one device. A usual selector takes a few dozen. */
const MOST_STEPS = 10_000;
/** For one selector in one plan, and on top of that for each device that it meets. */
const SELECTOR_STEPS = { base: 200_000, each: 500 };
/** All the selectors of a namespace's claims may take this many times what one may. */
const NAMESPACE_SHARE = 10;
/** For each character of a selector, once in a plan. */
const COMPILING_STEPS = 10;
const LONGEST_QUOTE = 100;

export interface SelectorFault {
  readonly reason: string;
  /** It is the selector's fault alone, so no other device is worth trying. */
  readonly isFatal: boolean;
}

type Verdict = boolean | SelectorFault;
type Program = ((device: Device) => unknown) | SelectorFault;

let environment: CelEnvironment | undefined;
let spent = 0;
const programs = new LRUCache<string, Program>(upTo(MOST_PROGRAMS_KEPT));

/** It is made once, since a loop that absorbs it gets it again for each element. */
const OUT_OF_STEPS = new Error('out of steps');

function charge(steps: number): void {
  // No refund revives an evaluation that has run out.
  if (spent <= MOST_STEPS) spent += steps;
  if (spent > MOST_STEPS) throw OUT_OF_STEPS;
}

const shortened = (text: string): string =>
  text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text;

function fault(expression: string, what: string, isFatal: boolean): SelectorFault {
  const start = expression.trim().slice(0, 10 * LONGEST_QUOTE);
  const reason = `the selector \`${shortened(start.replace(/\s+/g, ' '))}\` ${what}`;
  // A fault is kept for each device. Without a copy, its slices would keep the library's long message alive.
  return { reason: structuredClone(reason), isFatal };
}

/** The library adds the rewritten expression below its message. */
const summaryOf = (error: unknown): string =>
  shortened((error instanceof Error ? error.message : String(error)).split('\n')[0] ?? '');

function compile(expression: string): Program {
  if (expression.length > LONGEST_EXPRESSION)
    return fault(expression, `is longer than ${LONGEST_EXPRESSION} characters. Shorten it.`, true);
  environment ??= celEnvironment(charge);
  try {
    return environment.compile(expression);
  } catch (error) {
    return fault(
      expression,
      `cannot be evaluated (${summaryOf(error)}). Correct it, or do without the function if it is one that Updraft lacks.`,
      true,
    );
  }
}

function evaluate(expression: string, device: Device): { verdict: Verdict; steps: number } {
  const program = programs.get(expression) ?? compile(expression);
  programs.set(expression, program);
  if (typeof program !== 'function') return { verdict: program, steps: 0 };
  spent = 0;
  let verdict: Verdict;
  try {
    const result = program(device);
    verdict =
      typeof result === 'boolean'
        ? result
        : fault(expression, 'gives neither true nor false. Correct it.', false);
  } catch (error) {
    const what = `fails on a device of ${device.driver} (${summaryOf(error)}), and the scheduler gives up at such an error. Guard it with has(), or give a predicted device the attribute in a NodeOverlay's spec.devices.`;
    verdict = fault(expression, what, false);
  }
  // `||` and `exists` may have absorbed the error that was to stop it.
  if (spent > MOST_STEPS)
    verdict = fault(expression, `takes more than ${MOST_STEPS} steps on one device. Simplify it.`, true);
  return { verdict, steps: Math.min(spent, MOST_STEPS) };
}

const evaluations = new WeakMap<Device, Map<string, ReturnType<typeof evaluate>>>();

interface SelectorRecord {
  steps: number;
  fatal?: SelectorFault;
  readonly verdicts: Map<Device, Verdict>;
}

/** What one namespace's selectors, or those of the classes, have cost. */
interface Account {
  steps: number;
  readonly devices: Set<Device>;
  readonly selectors: Map<string, SelectorRecord>;
}

/** The selectors of one plan. A result that is kept from an earlier plan is charged like a new one. */
export class DeviceSelectors {
  readonly #accounts = new Map<string, Account>();

  /** `namespace` pays for the work. It is empty for a class's selector. */
  test(expression: string, device: Device, namespace: string): Verdict {
    const account = getOrInsert(this.#accounts, namespace, (): Account => ({
      steps: 0,
      devices: new Set(),
      selectors: new Map(),
    }));
    const isNew = !account.selectors.has(expression);
    const own = getOrInsert(account.selectors, expression, (): SelectorRecord => ({
      steps: 0,
      verdicts: new Map(),
    }));
    const known = own.fatal ?? own.verdicts.get(device);
    if (known !== undefined) return known;

    const allowed = SELECTOR_STEPS.base + SELECTOR_STEPS.each * account.devices.add(device).size;
    if (own.steps > allowed)
      return (own.fatal = fault(
        expression,
        `takes more than ${allowed} steps on all devices. Simplify it.`,
        true,
      ));
    if (account.steps > allowed * NAMESPACE_SHARE) {
      const what = `is not evaluated, since others beside it took more than ${allowed * NAMESPACE_SHARE} steps. Use fewer or simpler selectors in the namespace.`;
      return fault(expression, what, true);
    }

    const kept = evaluations.get(device) ?? new Map<string, ReturnType<typeof evaluate>>();
    evaluations.set(device, kept);
    if (kept.size >= MOST_PROGRAMS_KEPT) kept.clear();
    const { verdict, steps } = getOrInsert(kept, expression, () => evaluate(expression, device));
    own.steps += steps;
    account.steps += steps + (isNew ? expression.length * COMPILING_STEPS : 0);
    own.verdicts.set(device, verdict);
    if (typeof verdict === 'object' && verdict.isFatal) own.fatal = verdict;
    return verdict;
  }
}
