import { z } from 'zod';
import { conditions } from './conditions.ts';

const id = z.string().describe('Its id.');
const text = (description: string): z.ZodOptional<z.ZodString> => z.string().optional().describe(description);
const list = <Shape extends z.ZodRawShape>(shape: Shape, description: string) =>
  z.array(z.object(shape)).optional().describe(description);

/** Beside the conditions, it shows what the class resolved to when it was last Ready. */
export const ec2Status = z.object({
  conditions,
  amis: list(
    {
      id,
      name: text('Its name.'),
      architecture: text('x86_64 or arm64.'),
      deprecated: z.boolean().optional().describe('Its owner has deprecated it.'),
    },
    'The images that new nodes get.',
  ),
  subnets: list(
    { id, zone: text('Its zone.'), zoneID: text("Its zone's id.") },
    "The subnets of the nodes' primary interfaces.",
  ),
  securityGroups: list({ id }, "The groups of the nodes' primary interfaces."),
  capacityReservations: list(
    {
      id,
      instanceType: text('The type that it holds.'),
      availabilityZone: text('Its zone.'),
      endTime: text('When it ends.'),
    },
    'The reservations that were selected.',
  ),
  instanceProfile: text('The name or ARN of the profile that new nodes get.'),
  launchTemplate: z
    .object({ id, version: z.string().describe('Its version number.') })
    .optional()
    .describe('The template that was read.'),
});
export type Ec2Status = z.output<typeof ec2Status>;
