// The fields with which a disruption budget or a Balloon applies only at certain times.
import { z } from 'zod';
import { scheduleProblem, timeZoneProblem } from '../model/schedule.ts';
import { checked, duration } from './fields.ts';

export const windowFields = z.object({
  schedule: checked(z.string(), scheduleProblem)
    .optional()
    .describe('When it starts to apply: a cron schedule. Without one, it always applies.'),
  duration: duration.optional().describe('How long it then applies.'),
  timeZone: checked(z.string(), timeZoneProblem)
    .optional()
    .describe("The schedule's time zone, such as Europe/Berlin. The default is UTC."),
});

export function windowProblem(fields: z.output<typeof windowFields>): string | undefined {
  if ((fields.schedule === undefined) !== (fields.duration === undefined))
    return 'give schedule and duration together';
  return fields.timeZone !== undefined && fields.schedule === undefined
    ? 'timeZone needs a schedule and a duration'
    : undefined;
}
