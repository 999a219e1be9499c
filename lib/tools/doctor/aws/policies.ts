import { z } from 'zod';

const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.union([z.array(item), item.transform((one) => [one])]);

const statement = z.object({
  Effect: z.string(),
  Principal: z
    .union([
      z.literal('*'),
      z.object({ Service: list(z.string()).optional(), AWS: list(z.string()).optional() }),
    ])
    .optional(),
});
const policy = z.object({ Statement: list(statement) });

/** Whether a trust or resource policy allows a service, such as `ec2`, anything at all. Conditions are not weighed. */
export function admitsService(document: string | undefined, service: string): boolean {
  const statements = document ? policy.parse(JSON.parse(document)).Statement : [];
  return statements.some(
    ({ Effect, Principal = {} }) =>
      Effect === 'Allow' &&
      (Principal === '*' ||
        Principal.AWS?.includes('*') ||
        Principal.Service?.some((name) => name.startsWith(`${service}.`))),
  );
}
