// The variables and functions that Kubernetes gives a device selector, on top of the CEL library.
import { createRequire } from 'node:module';
import type * as Cel from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import type * as Re2 from 're2js';
import type * as Semver from 'semver';
import type { Device, DeviceAttribute } from '../../model/devices.ts';
import { getOrInsert, upTo } from '../../model/grouped.ts';
import { parseMilli } from '../../model/quantity.ts';
import { CHARACTERS_A_STEP, metered } from './cel-rewrite.ts';

const MOST_PATTERNS_KEPT = 100;
/** RE2 refuses repetitions that multiply to more than this. */
const MOST_REPEATS = 1000;
/** The library takes a stack trace for each error, and quotes the expression in it. */
const ERROR_STEPS = 100;
const COMPARISONS_A_STEP = 2000;
/** What takes RE2 long to compile: a Unicode class, and a range beyond Latin-1 whose case it folds letter by letter. */
const DEAR_SYNTAX = [
  { syntax: /\\p/gi, steps: 500 },
  { syntax: /-(?:\\x\{|[\u0100-\uffff])/g, steps: 10_000, onlyWith: /\(\?[a-zA-Z]*i/ },
];

interface Libraries {
  '@marcbachmann/cel-js': typeof Cel;
  re2js: typeof Re2;
  semver: typeof Semver;
}

class Quantity {
  readonly milli: bigint;

  constructor(milli: bigint) {
    this.milli = milli;
  }
}

/** Takes steps from the evaluation's allowance, or gives some back, and throws once that is spent. */
export type ChargeSteps = (steps: number) => void;

export interface CelEnvironment {
  /** Throws if the expression is not valid. So does the function that it returns, if an evaluation fails. */
  compile(expression: string): (device: Device) => unknown;
}

function succeeds(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

function addMetering(env: Cel.Environment, charge: ChargeSteps): void {
  function sized(value: unknown): unknown {
    const isText = typeof value === 'string' || value instanceof Uint8Array;
    charge(isText ? Math.ceil(value.length / CHARACTERS_A_STEP) + 1 : 1);
    if (isText || typeof value !== 'object' || value === null) return value;
    for (const each of value instanceof Map ? value : Object.entries(value)) each.forEach(sized);
    return value;
  }
  env.registerFunction('_sized(dyn): dyn', sized);
  env.registerFunction('_loop(dyn, int): dyn', (range: object, steps: bigint) => {
    charge((range instanceof Map ? range.size : Object.keys(range).length) * Number(steps));
    return range;
  });
  env.registerFunction('_deposit(): bool', () => {
    charge(ERROR_STEPS);
    return true;
  });
  env.registerFunction('_refund(dyn): dyn', (value: unknown) => {
    charge(-ERROR_STEPS);
    return value;
  });
  env.registerFunction('_searched(string): string', (text: string) => {
    charge(text.length ** 2 / COMPARISONS_A_STEP);
    return text;
  });
  // The library reads a duration with a pattern that backtracks, in cubic time.
  env.registerFunction('_durationText(string): string', (text: string) => {
    charge(text.length ** 3 / COMPARISONS_A_STEP);
    return text;
  });
}

function addStrings(env: Cel.Environment, { RE2JS }: typeof Re2, charge: ChargeSteps): void {
  const patterns = new LRUCache<string, Re2.RE2JS>(upTo(MOST_PATTERNS_KEPT));
  function matcher(text: string, source: string): ReturnType<Re2.RE2JS['matcher']> {
    // A repetition is compiled to that many copies, so it is paid for beforehand.
    const repeats = [...source.matchAll(/(\d{1,4}),?\}/g)].reduce((all, [, n]) => all * (Number(n) || 1), 1);
    charge(source.length * (1 + Math.min(repeats, MOST_REPEATS) / CHARACTERS_A_STEP));
    for (const { syntax, steps, onlyWith } of DEAR_SYNTAX)
      if (!onlyWith || onlyWith.test(source)) charge(steps * (source.match(syntax)?.length ?? 0));
    const pattern = patterns.get(source) ?? RE2JS.compile(source);
    patterns.set(source, pattern);
    charge((pattern.programSize() * text.length) / CHARACTERS_A_STEP);
    return pattern.matcher(text);
  }
  function join(parts: readonly string[], separator = ''): string {
    charge((parts.length * separator.length) / CHARACTERS_A_STEP);
    return parts.join(separator);
  }
  env
    .registerFunction('string._matches(string): bool', (text: string, source: string) =>
      matcher(text, source).find(),
    )
    .registerFunction('string.find(string): string', (text: string, source: string) => {
      const found = matcher(text, source);
      return found.find() ? found.group() : '';
    })
    .registerFunction('string._lowerAscii(): string', (text: string) =>
      text.replace(/[A-Z]+/g, (run) => run.toLowerCase()),
    )
    .registerFunction('string._upperAscii(): string', (text: string) =>
      text.replace(/[a-z]+/g, (run) => run.toUpperCase()),
    )
    .registerFunction('list._join(): string', (parts: string[]) => join(parts))
    .registerFunction('list._join(string): string', join)
    .registerFunction('string.replace(string, string): string', (text: string, from: string, to: string) =>
      join(from === '' ? ['', ...Array.from(text), ''] : text.split(from), to),
    );
}

function addOrder<T>(env: Cel.Environment, type: string, compare: (a: T, b: T) => number): void {
  env
    .registerFunction(`${type}.compareTo(${type}): int`, (a: T, b: T) => BigInt(compare(a, b)))
    .registerFunction(`${type}.isGreaterThan(${type}): bool`, (a: T, b: T) => compare(a, b) > 0)
    .registerFunction(`${type}.isLessThan(${type}): bool`, (a: T, b: T) => compare(a, b) < 0)
    .registerOperator(`${type} == ${type}`, (a: T, b: T) => compare(a, b) === 0);
}

function addQuantities(env: Cel.Environment): void {
  const signOf = (milli: bigint): number => Math.sign(Number(milli));
  env
    .registerType('Quantity', Quantity)
    .registerFunction('quantity(string): Quantity', (text: string) => new Quantity(parseMilli(text)))
    .registerFunction('isQuantity(string): bool', (text: string) => succeeds(() => parseMilli(text)))
    .registerFunction('Quantity.sign(): int', ({ milli }: Quantity) => BigInt(signOf(milli)))
    .registerFunction('Quantity.isInteger(): bool', ({ milli }: Quantity) => milli % 1000n === 0n)
    .registerFunction('Quantity.asApproximateFloat(): double', ({ milli }: Quantity) => Number(milli) / 1000)
    .registerFunction('Quantity.asInteger(): int', ({ milli }: Quantity) => {
      if (milli % 1000n !== 0n) throw new Error('the quantity is not a whole number');
      return milli / 1000n;
    });
  for (const [name, sign] of Object.entries({ add: 1n, sub: -1n })) {
    const apply = ({ milli }: Quantity, other: Quantity | bigint): Quantity =>
      new Quantity(milli + sign * (other instanceof Quantity ? other.milli : other * 1000n));
    for (const type of ['Quantity', 'int'])
      env.registerFunction(`Quantity.${name}(${type}): Quantity`, apply);
  }
  addOrder<Quantity>(env, 'Quantity', (a, b) => signOf(a.milli - b.milli));
}

function addVersions(env: Cel.Environment, { SemVer }: typeof Semver): void {
  function version(text: string, normalize = false): Semver.SemVer {
    if (!normalize && !/^\d/.test(text)) throw new Error(`"${text}" is not a semantic version`);
    const short = normalize ? /^v?(\d+)(?:\.(\d+))?$/.exec(text) : null;
    return new SemVer(short ? `${short[1]}.${short[2] ?? 0}.0` : text, { loose: normalize });
  }
  env.registerType('Semver', SemVer);
  for (const parameters of ['string', 'string, bool']) {
    env
      .registerFunction(`semver(${parameters}): Semver`, version)
      .registerFunction(`isSemver(${parameters}): bool`, (text: string, normalize?: boolean) =>
        succeeds(() => version(text, normalize)),
      );
  }
  for (const part of ['major', 'minor', 'patch'] as const)
    env.registerFunction(`Semver.${part}(): int`, (each: Semver.SemVer) => BigInt(each[part]));
  addOrder<Semver.SemVer>(env, 'Semver', (a, b) => a.compare(b));
}

function byDomain<T>(
  driver: string,
  values: Readonly<Record<string, T>>,
  convert: (value: T) => unknown,
): Map<string, Map<string, unknown>> {
  const domains = new Map<string, Map<string, unknown>>();
  for (const [name, value] of Object.entries(values)) {
    const slash = name.indexOf('/');
    const domain = getOrInsert(domains, slash < 0 ? driver : name.slice(0, slash), () => new Map());
    domain.set(name.slice(slash + 1), convert(value));
  }
  // In Kubernetes, a domain that the device lacks reads as empty, though it is not `in` the map.
  const own = domains.get.bind(domains);
  return Object.assign(domains, { get: (name: string) => own(name) ?? new Map<string, unknown>() });
}

/** Loads the libraries, which a cluster without selectors never needs. A plan cannot wait for an `import()`. */
export function celEnvironment(charge: ChargeSteps): CelEnvironment {
  const require: <Name extends keyof Libraries>(name: Name) => Libraries[Name] = createRequire(
    import.meta.url,
  );
  const { Environment } = require('@marcbachmann/cel-js');
  const semver = require('semver');
  const env = new Environment({
    enableOptionalTypes: true,
    homogeneousAggregateLiterals: false,
    limits: { maxDepth: 1000 },
  })
    .registerVariable('device', 'map')
    // The library's `in` would find the empty domains of `byDomain`.
    .registerFunction('_members(dyn): dyn', (all: unknown) => (all instanceof Map ? [...all.keys()] : all));
  addMetering(env, charge);
  addStrings(env, require('re2js'), charge);
  addQuantities(env);
  addVersions(env, semver);

  const attributeValue = ({ int, bool, string, version }: DeviceAttribute): unknown =>
    version ? new semver.SemVer(version) : int === undefined ? (bool ?? string) : BigInt(int);
  const inputs = new WeakMap<Device, Map<string, unknown>>();
  function inputOf(device: Device): Map<string, unknown> {
    const { driver, attributes, capacity, unmodelled } = device;
    const input =
      inputs.get(device) ??
      new Map<string, unknown>([
        ['driver', driver],
        ['attributes', byDomain(driver, attributes, attributeValue)],
        ['capacity', byDomain(driver, capacity, (text) => new Quantity(parseMilli(text)))],
        ['allowMultipleAllocations', unmodelled === 'consumable capacity'],
      ]);
    inputs.set(device, input);
    return input;
  }

  return {
    compile(expression) {
      const { text, steps } = metered(env.parse(expression).ast, expression);
      const evaluate = env.parse(text);
      const { error } = evaluate.check();
      if (error) throw error;
      return (device): unknown => {
        charge(steps);
        return evaluate({ device: inputOf(device) });
      };
    },
  };
}
