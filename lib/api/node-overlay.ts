import { z } from 'zod';
import { parseAmount } from '../model/quantity.ts';
import { CORE_RESOURCES, isExtended, isHugepages } from '../model/resources.ts';
import { conditionsOnly } from './conditions.ts';
import { deviceGroups } from './device-fields.ts';
import {
  checked,
  checkedMap,
  metadata,
  numberOrString,
  price,
  quantityProblem,
  UNTYPED,
  weight,
} from './fields.ts';
import { defineKind } from './kind.ts';
import { nodeSelector, requirement, settableLabels } from './label-fields.ts';
import { resourceList, resourceNameProblem, wholeAmountProblem } from './resource-fields.ts';

const PERCENT = /^\d+(\.\d+)?%$/;

/** The kubelet is sent one entry for each device, in a single message of at most 4 MiB. */
export const MAX_HOST_DEVICES = 10_000;

/** Paths are compared as text with the device plugin's list, so each file has one spelling. */
export function devicePathProblem(path: string): string | undefined {
  const isClean = /^\/dev(\/[\w.:@+-]+)+$/.test(path) && !/\/\.\.?(\/|$)/.test(path);
  return isClean
    ? undefined
    : `${JSON.stringify(path)} must be a file under /dev, such as /dev/fuse, with no "..", pattern or extra slash`;
}

function capacityProblem(name: string, value: string | number): string | undefined {
  if (CORE_RESOURCES.includes(name)) {
    return `${name} comes from the machine: change it with spec.capacityAdjustment, or hold some back with spec.overhead`;
  }
  const text = String(value);
  const problem = resourceNameProblem(name);
  if (problem || !text.endsWith('%'))
    return problem ?? quantityProblem(value) ?? wholeAmountProblem(name, value);
  if (!isHugepages(name))
    return 'only hugepages may be a percentage: give a count, or use spec.capacityAdjustment';
  return PERCENT.test(text) && parseFloat(text) < 100
    ? undefined
    : `"${text}" must be a share of memory below 100%`;
}

/** YAML reads an unquoted +2 as the number 2, so a number needs no sign. */
function changeProblem(
  value: string | number,
  amountProblem: (size: string) => string | undefined,
): string | undefined {
  const text = String(value);
  if (typeof value === 'string' && !/^[+-]/.test(text))
    return `"${text}" needs a sign: write +${text} or -${text}`;
  const size = text.replace(/^[+-]/, '');
  if (!size.endsWith('%')) return amountProblem(size);
  if (!PERCENT.test(size)) return `"${text}" is not a percentage: write one such as -10%`;
  return parseFloat(text) < -100 ? `${text} takes more than there is: write -100% at most` : undefined;
}

const spec = z
  .strictObject({
    requirements: z
      .array(requirement)
      .max(100)
      .default([])
      .describe('The offerings to change. None means all.'),
    selector: nodeSelector.optional().describe('The same as a label selector. With both, both must hold.'),
    weight: weight.describe(
      'For each key the heaviest overlay wins, and then the name later in the alphabet.',
    ),
    capacity: checkedMap(numberOrString, capacityProblem)
      .default({})
      .describe('Sets a device count, or hugepages as a size or a percentage of memory.'),
    advertise: z
      .array(z.string())
      .default([])
      .describe(
        'Resources of `capacity` that no device plugin reports. Updraft writes them to matching Nodes.',
      ),
    // It has no default, which the API server would add to overlays that an older replica must still read.
    hostDevices: checkedMap(z.string(), (name, path) =>
      isExtended(name)
        ? devicePathProblem(path)
        : `${name} is not a device's name, which has a domain, as in example.com/fuse`,
    )
      .optional()
      .describe(
        "Resources of `capacity` that Updraft's own device plugin serves, each with the device file that a container gets.",
      ),
    devices: deviceGroups
      .optional()
      .describe(
        "What DRA drivers will publish on matching nodes. It replaces the type's own devices of each driver that it names.",
      ),
    capacityAdjustment: checkedMap(
      numberOrString,
      (name, value) =>
        resourceNameProblem(name) ??
        changeProblem(value, (size) => quantityProblem(size) ?? wholeAmountProblem(name, size)),
    )
      .default({})
      .describe('Changes a resource that the type has, by a signed amount or percentage.'),
    overhead: resourceList.default({}).describe("Taken from allocatable, on top of the type's own overhead."),
    labels: settableLabels.default({}).describe('Node labels to add or redefine.'),
    price: price.optional().meta({ [UNTYPED]: true, description: 'Replaces the price, in dollars an hour.' }),
    pricePercent: checked(numberOrString, (value) =>
      /^\d+(\.\d+)?%?$/.test(String(value))
        ? undefined
        : `"${value}" must be a number: 90 pays 90% of the price`,
    )
      .optional()
      .meta({ [UNTYPED]: true, description: 'The share of the list price that is paid.' }),
    priceAdjustment: checked(numberOrString, (value) =>
      changeProblem(value, (size) => price.safeParse(size).error?.issues[0]?.message),
    )
      .optional()
      .meta({ [UNTYPED]: true, description: 'Changes the price by a signed amount or percentage.' }),
    commitment: z
      .strictObject({
        hourly: price.meta({ [UNTYPED]: true, description: 'Dollars an hour that are committed.' }),
      })
      .optional()
      .describe(
        "Makes the overlay a savings plan: its price is the plan's rate, for as many on-demand nodes as the commitment pays for.",
      ),
  })
  .superRefine((overlay, context) => {
    const complain = (path: PropertyKey[], message: string): void =>
      context.addIssue({ code: 'custom', path, message });
    const [first, second] = (['price', 'pricePercent', 'priceAdjustment'] as const).filter(
      (field) => overlay[field] !== undefined,
    );
    if (second) complain([second], `cannot stand beside spec.${first}: keep one of them`);
    if (overlay.commitment && !first)
      complain(
        ['commitment'],
        "needs the plan's rate: add spec.pricePercent, spec.price or spec.priceAdjustment",
      );
    overlay.advertise.forEach((name, index) => {
      if (!isExtended(name))
        complain(['advertise', index], `${name} is reported by the kubelet: remove it from here`);
      else if (!(name in overlay.capacity))
        complain(['advertise', index], `add ${name} to spec.capacity with its count`);
    });
    for (const name of Object.keys(overlay.hostDevices ?? {})) {
      const count = overlay.capacity[name];
      if (count === undefined) complain(['hostDevices', name], `add ${name} to spec.capacity with its count`);
      else if (overlay.advertise.includes(name))
        complain(['hostDevices', name], `the device plugin reports ${name}: remove it from spec.advertise`);
      else if (parseAmount(name, count) > MAX_HOST_DEVICES)
        complain(['capacity', name], `the device plugin serves at most ${MAX_HOST_DEVICES}, not ${count}`);
    }
  });

const schema = z
  .object({ metadata, spec: spec.describe('Which offerings to change, and how.'), status: conditionsOnly })
  .describe("A NodeOverlay corrects what a provider says of its machines' resources, labels and prices.");

export type NodeOverlay = z.output<typeof schema>;

export const NodeOverlays = defineKind({
  kind: 'NodeOverlay',
  plural: 'nodeoverlays',
  schema,
  columns: [{ name: 'Weight', jsonPath: '.spec.weight', type: 'integer' }],
});
