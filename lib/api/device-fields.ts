// What a Dynamic Resource Allocation driver will publish on a node, as overlays, catalogs and claims write it.
import { z } from 'zod';
import { checked, checkedMap, quantity, UNTYPED } from './fields.ts';

/** More than any machine has, and few enough to match every selector against. */
export const MAX_DEVICES = 1024;
// The limits of a ResourceSlice.
const MAX_FACTS = 32;
const MAX_VALUE_LENGTH = 64;

const DOMAIN = '[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?';
const DRIVER = new RegExp(`^${DOMAIN}$`);
const FACT_NAME = new RegExp(`^(${DOMAIN}/)?[A-Za-z_]\\w{0,31}$`);
const SEMVER = /^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[\dA-Za-z.-]+)?(\+[\dA-Za-z.-]+)?$/;

function nameProblem(name: string): string | undefined {
  return FACT_NAME.test(name)
    ? undefined
    : `no driver can publish "${name}": write up to 32 letters, digits and underscores, as in productName or example.com/model`;
}

const attribute = z
  .union([z.string(), z.int(), z.boolean(), z.strictObject({ version: z.string() })], {
    error: 'must be text, a whole number, true, false, or a version written as {version: 8.0.0}',
  })
  .meta({ [UNTYPED]: true });

export type AttributeValue = z.output<typeof attribute>;

function valueProblem(value: AttributeValue): string | undefined {
  const text = typeof value === 'object' ? value.version : String(value);
  if (text.length > MAX_VALUE_LENGTH) return `has at most ${MAX_VALUE_LENGTH} characters`;
  return typeof value === 'object' && !SEMVER.test(text)
    ? `"${text}" is not a semantic version: write all three numbers with no leading zero, as in 8.0.0`
    : undefined;
}

const deviceGroup = checked(
  z.strictObject({
    driver: checked(z.string(), (name) =>
      DRIVER.test(name) ? undefined : `"${name}" is not a driver's name: write one such as gpu.nvidia.com`,
    ).describe('The driver, as its ResourceSlices name it.'),
    count: z.int().min(0).max(MAX_DEVICES).default(1).describe('How many such devices a node has.'),
    attributes: checkedMap(attribute, (name, value) => nameProblem(name) ?? valueProblem(value))
      .default({})
      .describe('Each is text, an integer, a boolean, or a version written as `{version: 8.0.0}`.'),
    capacity: checkedMap(quantity, nameProblem).default({}).describe('What each device has, such as memory.'),
  }),
  ({ attributes, capacity }) =>
    Object.keys(attributes).length + Object.keys(capacity).length > MAX_FACTS
      ? `a device has at most ${MAX_FACTS} attributes and capacities together`
      : undefined,
);

export function deviceTotal(groups: readonly { readonly count: number }[]): number {
  return groups.reduce((total, { count }) => total + count, 0);
}

export const deviceGroups = checked(z.array(deviceGroup).max(MAX_DEVICES), (groups) =>
  deviceTotal(groups) > MAX_DEVICES
    ? `lists ${deviceTotal(groups)} devices, but a node may have at most ${MAX_DEVICES}`
    : undefined,
);

/** The same in a field that only Updraft writes, where the groups of several sources may add up to more. */
export const storedDeviceGroups = z.array(
  z.object({
    driver: z.string().describe('The driver.'),
    count: z.int().min(0).max(MAX_DEVICES).describe('How many such devices there are.'),
    attributes: z.record(z.string(), attribute).describe('The attributes of each.'),
    capacity: z.record(z.string(), quantity).describe('What each has.'),
    unmodelled: z.enum(['partitions', 'consumable capacity']).optional().describe('How pods share them.'),
  }),
);

/** Some devices of one driver that are alike. */
export type DeviceGroup = z.output<typeof storedDeviceGroups>[number];
