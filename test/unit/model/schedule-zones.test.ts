import { expect, test } from 'vitest';
import { isInWindow, nextOpening, nextWindowEdge } from '../../../lib/model/schedule.ts';
import { HOUR } from '../../../lib/runtime/clock.ts';

const at = Date.parse;

// Berlin's clocks change at 01:00 UTC on 29 March and 25 October 2026, and New York's go back at 06:00 UTC on 1 November.
test.each([
  ['0 8 * * *', 'Europe/Berlin', '2026-03-28T00:00Z', '2026-03-28T07:00Z'],
  ['0 8 * * *', 'Europe/Berlin', '2026-03-28T07:00Z', '2026-03-29T06:00Z'],
  ['30 2 * * *', 'Europe/Berlin', '2026-03-28T12:00Z', '2026-03-29T01:00Z'],
  ['30 2 * * *', 'Europe/Berlin', '2026-03-29T01:00Z', '2026-03-30T00:30Z'],
  ['30 2 * * *', 'Europe/Berlin', '2026-10-24T12:00Z', '2026-10-25T00:30Z'],
  ['30 2 * * *', 'Europe/Berlin', '2026-10-25T00:30Z', '2026-10-25T01:30Z'],
  ['0 * * * *', 'America/New_York', '2026-11-01T05:00Z', '2026-11-01T06:00Z'],
  ['*/20 * * * *', 'America/New_York', '2026-11-01T06:10Z', '2026-11-01T06:20Z'],
  ['0 0 1 7 *', 'Australia/Lord_Howe', '2026-07-02T00:00Z', '2027-06-30T13:30Z'],
  ['0 8 * * mon', 'Asia/Kathmandu', '2026-01-01T00:00Z', '2026-01-05T02:15Z'],
  ['0 8 * * mon', undefined, '2026-01-01T00:00Z', '2026-01-05T08:00Z'],
])('"%s" in %s, after %s, opens at %s', (schedule, timeZone, after, opening) => {
  expect(new Date(nextOpening({ schedule, timeZone }, at(after)))).toEqual(new Date(opening));
});

test('a window lasts its duration across a change of the clocks', () => {
  const night = { schedule: '0 22 * * *', duration: 8 * HOUR, timeZone: 'Europe/Berlin' };
  expect(nextWindowEdge(night, at('2026-03-28T23:00Z'))).toBe(at('2026-03-29T05:00Z'));
});

test('windows that overlap stay open until the last one ends', () => {
  const windows = { schedule: '0 8,10 * * *', duration: 3 * HOUR };
  const open = [7, 8, 11, 12, 13].filter((hour) => isInWindow(windows, Date.UTC(2026, 0, 1, hour)));
  expect(open).toEqual([8, 11, 12]);
});
