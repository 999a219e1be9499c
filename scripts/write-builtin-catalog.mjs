// Writes the facts about EC2 that Updraft ships: the built-in catalog, the list prices and the branch interfaces.
// Hardware comes from the EC2 data in moto, and the rest from a checkout of karpenter-provider-aws.
//
//   npm run build && node scripts/write-builtin-catalog.mjs (PYTHON_WITH_MOTO | MOTO/ec2/resources) CHECKOUT
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Label } from '../dist/lib/model/labels.js';
import { EFA, hardwareOf } from '../dist/lib/providers/ec2/hardware.js';

const REGION = 'us-east-1';
// Of these families it offers only an FPGA and a GPU type, which every zone spread would have to buy.
const LEFT_OUT_ZONE = 'us-east-1e';

const WHOLE_FAMILIES = `
  c5 c5n c6a c6g c6i c6id c6in c7a c7g c7i c8g
  m5 m6a m6g m6i m6id m7a m7g m7i m7i-flex m8g m8i
  r5 r6a r6g r6i r7a r7g r7i r8g
  i4i t3 t3a dl1 g4ad g5g g6e g6f inf1 inf2 p4d p5en trn1`
  .trim()
  .split(/\s+/);
const SINGLE_TYPES = /^((g4dn|g5|g6)\.([248]|12|48)?xlarge|p5\.48xlarge|f1\.2xlarge|hpc7g\.16xlarge)$/;

const [motoPath, checkout] = process.argv.slice(2);
if (!checkout) {
  throw new Error(
    "Give a Python that has moto or the path of moto's ec2/resources, and then a checkout of karpenter-provider-aws.",
  );
}

const byName = (a, b) => a.localeCompare(b, 'en', { numeric: true });
const familyOf = (name) => name.split('.')[0];
const isMetal = (name) => name.includes('.metal');
const source = (value) =>
  JSON.stringify(value)
    .replace(/"([a-z]\w*)":/gi, '$1:')
    .replace(/[,:]/g, '$& ')
    .replaceAll('"', "'");
const write = (path, text) => writeFileSync(new URL(`../${path}`, import.meta.url), text);
const readCheckout = (path) => readFileSync(join(checkout, 'pkg/providers', path), 'utf8');

function resourcesFolder(path) {
  if (statSync(path).isDirectory()) return path;
  const moto = execFileSync(path, ['-c', 'import moto; print(moto.__path__[0])'], { encoding: 'utf8' });
  return join(moto.trim(), 'ec2', 'resources');
}

/** The lines of a table by family and then by size, from matches of a type's name and a figure. */
function tableLines(matches, indent) {
  const families = new Map();
  for (const [, name, figure] of [...matches].sort((a, b) => byName(a[1], b[1]))) {
    const [family, size] = name.split('.');
    if (size && Number(figure) > 0) families.set(family, { ...families.get(family), [size]: Number(figure) });
  }
  return [...families]
    .map(([family, sizes]) => `${indent}${source({ [family]: sizes }).slice(1, -1)},`)
    .join('\n');
}

/** A file has a list for each of some regions. */
function priceLists(partition) {
  const text = readCheckout(`pricing/zz_generated.pricing_${partition}.go`);
  const [, date] = /generated at ([\d-]+)T/.exec(text);
  return [...text.matchAll(/^\t"([a-z\d-]+)": \{$(.*?)^\t\}/gms)].map(([, region, body]) => ({
    region,
    date,
    prices: [...body.matchAll(/"(\S+)":\s+([\d.]+)/g)],
  }));
}

const lists = ['aws', 'aws_us_gov', 'aws_cn'].flatMap(priceLists);
const own = lists.find(({ region }) => region === REGION);
const prices = new Map(own.prices.map(([, name, price]) => [name, Number(price)]));
const branches = [
  ...readCheckout('instancetype/zz_generated.vpclimits.go').matchAll(
    /"(\S+)": \{[^{]*IsTrunkingCompatible:\s+true,\s+BranchInterface:\s+(\d+)/g,
  ),
];

const folder = resourcesFolder(motoPath);
const readMoto = (path) => JSON.parse(gunzipSync(readFileSync(join(folder, path))).toString());
const moto = readdirSync(join(folder, '../../..')).find((name) => /^moto-.*\.dist-info$/.test(name));
const offerings = readMoto(`instance_type_offerings/availability-zone/${REGION}.json.gz`).filter(
  ({ Location }) => Location !== LEFT_OUT_ZONE,
);
const zonesOf = (name) =>
  offerings
    .flatMap(({ InstanceType, Location }) => (InstanceType === name ? [Location.slice(REGION.length)] : []))
    .sort(byName)
    .join('');

const types = Object.values(readMoto('instance_types.json.gz'))
  .filter(({ InstanceType: name }) => WHOLE_FAMILIES.includes(familyOf(name)) || SINGLE_TYPES.test(name))
  .filter(({ InstanceType: name }) => prices.has(name) && zonesOf(name))
  .map(hardwareOf)
  .sort((a, b) => byName(a.name, b.name));

const factsOf = ({ labels }) =>
  Object.entries(Label).flatMap(([fact, key]) => (key in labels ? [[fact, labels[key]]] : []));

/** The facts that all of a family's types have, each with the value that most of them have. */
function usualFacts(family) {
  const members = types.filter(({ name }) => familyOf(name) === family).map(factsOf);
  const usual = members[0].flatMap(([fact]) => {
    const values = members.map((facts) => Object.fromEntries(facts)[fact]);
    const common = values.find((value) => values.filter((each) => each === value).length * 2 > values.length);
    return common === undefined || values.includes(undefined) ? [] : [[fact, common]];
  });
  return Object.fromEntries(usual);
}

const families = new Map(types.map(({ name }) => [familyOf(name), usualFacts(familyOf(name))]));

/** The list gives bare metal its price under dedicated tenancy. Otherwise it costs what its virtual twin does. */
function priceOf({ name, cores, memory }) {
  const isTwin = (each) =>
    familyOf(each.name) === familyOf(name) &&
    each.cores === cores &&
    each.memory === memory &&
    !isMetal(each.name);
  return prices.get((isMetal(name) && types.find(isTwin)?.name) || name);
}

function row(hardware) {
  const { name, arch, cores, threadsPerCore, memory, cards, addressesPerInterface, efaCards } = hardware;
  const devices = { ...hardware.devices, ...(efaCards.length > 0 && { [EFA]: efaCards.length }) };
  const usual = families.get(familyOf(name));
  return [
    name,
    arch,
    cores * threadsPerCore,
    memory / 2 ** 20,
    cards[0],
    addressesPerInterface,
    zonesOf(name),
    priceOf(hardware),
    Number(branches.find(([, each]) => each === name)?.[2] ?? 0),
    Object.fromEntries(factsOf(hardware).filter(([fact, value]) => usual[fact] !== value)),
    ...(Object.keys(devices).length > 0 ? [devices] : []),
  ];
}

write(
  'lib/capacity/builtin-catalog-data.ts',
  `// Generated by scripts/write-builtin-catalog.mjs.
// Hardware and zones: ${moto?.replace('.dist-info', '') ?? 'moto'} (Apache-2.0). AWS's on-demand Linux list prices and branch interfaces:
// as published in karpenter-provider-aws (Apache-2.0).
import type { Label } from '../model/labels.ts';

export const REGION = '${REGION}';
export const PRICES_DATE = '${own.date}';

/** Values of labels, by their names in \`Label\`. */
export type HardwareFacts = Readonly<Partial<Record<keyof typeof Label, string>>>;

export type Row = readonly [
  name: string,
  arch: 'amd64' | 'arm64',
  cpus: number,
  memoryMiB: number,
  interfacesOnDefaultCard: number,
  addressesPerInterface: number,
  zoneLetters: string,
  price: number,
  branchInterfaces: number,
  unlikeItsFamily: HardwareFacts,
  devices?: Readonly<Record<string, number>>,
];

// prettier-ignore
export const FAMILY_FACTS: Readonly<Record<string, HardwareFacts>> = {
${[...families].map(([family, facts]) => `  ${source({ [family]: facts }).slice(1, -1)},`).join('\n')}
};

// prettier-ignore
export const ROWS: readonly Row[] = [
${types.map((hardware) => `  ${source(row(hardware))},`).join('\n')}
];
`,
);

const header = (what) => `// Generated by scripts/write-builtin-catalog.mjs.
// ${what}, as published in karpenter-provider-aws (Apache-2.0).
`;
const BY_TYPE = 'Readonly<Record<string, Readonly<Record<string, number>>>>';

write(
  'lib/providers/ec2/branch-interfaces-data.ts',
  `${header("The limits of AWS's VPC resource controller")}
/** How many pods with security groups of their own a type holds, by family and size. No API of EC2's tells. */
// prettier-ignore
export const BRANCH_INTERFACES: ${BY_TYPE} = {
${tableLines(branches, '  ')}
};
`,
);

const listSource = ({ region, date, prices: each }) =>
  `  { region: '${region}', date: '${date}', prices: {\n${tableLines(each, '    ')}\n  } },`;

write(
  'lib/providers/ec2/list-prices-data.ts',
  `${header("AWS's on-demand Linux list prices")}
export interface ListPrices {
  readonly region: string;
  readonly date: string;
  /** For an hour, in the currency of the region's partition, by family and size. */
  readonly prices: ${BY_TYPE};
}

// prettier-ignore
export const LIST_PRICES: readonly [ListPrices, ...ListPrices[]] = [
${lists.map(listSource).join('\n')}
];
`,
);
