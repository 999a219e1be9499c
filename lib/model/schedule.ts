// Windows that a cron schedule opens. Croner matches the fields against a wall clock, and time zones are applied here,
// since around a change of the clocks its own can skip an opening or return one in the past.
import { Cron } from 'croner';
import { parseDuration } from './duration.ts';
import { getOrInsert } from './grouped.ts';

export interface Windows {
  readonly schedule: string;
  /** Elapsed time, whatever the clocks do meanwhile. */
  readonly duration: number;
  readonly timeZone?: string | undefined;
}

/** Reads the three fields of a budget or a Balloon. One with no schedule has no windows, and always applies. */
export function windowsOf(fields: {
  readonly schedule?: string | undefined;
  readonly duration?: string | undefined;
  readonly timeZone?: string | undefined;
}): Windows | undefined {
  const { schedule, duration = '0', timeZone } = fields;
  return schedule === undefined ? undefined : { schedule, duration: parseDuration(duration), timeZone };
}

// With no function to run, a Cron starts no timer.
const parse = (schedule: string): Cron => new Cron(schedule, { utcOffset: 0 });

export function scheduleProblem(schedule: string): string | undefined {
  const advice = `"${schedule}" is not a cron schedule: write five fields, as in "0 9 * * mon-fri", or @daily`;
  try {
    return /^(@\w+|([^\s:]+\s+){4}[^\s:]+)$/.test(schedule) && parse(schedule).nextRun(new Date(0))
      ? undefined
      : advice;
  } catch {
    return advice;
  }
}

const offsetFormats = new Map<string, Intl.DateTimeFormat>();

/** How far a zone's clocks are ahead of UTC at an instant. It throws on an unknown zone. */
function offsetAt(timeZone: string | undefined, instant: number): number {
  if (timeZone === undefined) return 0;
  const format = getOrInsert(
    offsetFormats,
    timeZone.toLowerCase(),
    () => new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }),
  );
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(format.format(instant)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

export function timeZoneProblem(timeZone: string): string | undefined {
  try {
    offsetAt(timeZone, 0);
    return undefined;
  } catch {
    return `"${timeZone}" is not a time zone: write a name of the IANA database, such as Europe/Berlin`;
  }
}

/** No zone changes its clocks and changes them back within this time. */
const STEADY = parseDuration('168h');

/** The first instant after `from`, and up to `to`, at which a zone's clocks change. */
function clockChange(timeZone: string | undefined, from: number, to: number): number | undefined {
  if (timeZone === undefined) return undefined;
  const offset = offsetAt(timeZone, from);
  for (let before = from; before < to; before += STEADY) {
    let after = Math.min(to, before + STEADY);
    if (offsetAt(timeZone, after) === offset) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (offsetAt(timeZone, middle) === offset) before = middle;
      else after = middle;
    }
    return after;
  }
  return undefined;
}

/**
 * The first opening later than `after`, or infinity. A time that the clocks skip opens a window as they jump, and
 * one that they repeat opens one both times.
 */
export function nextOpening({ schedule, timeZone }: Windows, after: number): number {
  const cron = parse(schedule);
  let from = Math.max(0, Math.floor(after));
  let offset = offsetAt(timeZone, from);
  let shown = from + offset;
  for (;;) {
    const due = cron.nextRun(new Date(shown))?.getTime();
    if (due === undefined) return Infinity;
    const change = clockChange(timeZone, from, due - offset);
    if (change === undefined) return due - offset;
    [from, offset] = [change, offsetAt(timeZone, change)];
    if (due <= change + offset) return change;
    shown = change + offset - 1;
  }
}

/** Whether the schedule fired within the last `duration`. Windows that overlap are thus one. */
export function isInWindow(windows: Windows, now: number): boolean {
  return nextOpening(windows, now - windows.duration) <= now;
}

/** The next instant at which `isInWindow` may change its answer. */
export function nextWindowEdge(windows: Windows, now: number): number {
  const opening = nextOpening(windows, now - windows.duration);
  return opening > now ? opening : opening + windows.duration;
}
