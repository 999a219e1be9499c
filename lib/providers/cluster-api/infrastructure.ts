// Turns an infrastructure template into the machine of one offering.
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { nestedField, isFields, patched, withField, type Fields } from './fields.ts';
import type { CapiTemplate } from './kinds.ts';

type ClassSpec = ClusterApiNodeClass['spec'];
type Size = NonNullable<ClassSpec['sizes']>[number];
type SizePaths = NonNullable<ClassSpec['sizePaths']>;

const MEBIBYTE = 2 ** 20;
const GIBIBYTE = 2 ** 30;

interface Dialect {
  readonly typePath?: string;
  readonly sizePaths?: SizePaths;
  /** Returns what else must change for the size to take effect. */
  readonly resized?: (template: Fields, sized: Fields) => Fields;
  /** The fields that ask for spot, or with no bid for on-demand. Undefined removes one. */
  readonly market?: (template: Fields, bid: { maxPrice?: string } | undefined) => Fields;
  /** A failure domain names something that the Cluster has defined, and there may be none. */
  readonly domainsAreDefined?: true;
}

const merged = (own: unknown, bid: object | undefined, defaults?: object): Fields | undefined =>
  bid && { ...defaults, ...(isFields(own) ? own : {}), ...bid };

const SUPERVISOR_GROUP = 'vmware.infrastructure.cluster.x-k8s.io';
const SUPERVISOR: Dialect = { typePath: 'spec.className', domainsAreDefined: true };

const DIALECTS = new Map<string, Dialect>([
  [
    'AWSMachineTemplate',
    {
      typePath: 'spec.instanceType',
      market: ({ spotMarketOptions, marketType }, bid) => ({
        spotMarketOptions: merged(spotMarketOptions, bid),
        marketType: bid || marketType === 'Spot' ? undefined : marketType,
      }),
    },
  ],
  [
    'AzureMachineTemplate',
    {
      typePath: 'spec.vmSize',
      // CAPZ's default is to deallocate an evicted VM, which keeps its Node and the bill for its disks.
      market: ({ spotVMOptions }, bid) => ({
        spotVMOptions: merged(spotVMOptions, bid, { evictionPolicy: 'Delete' }),
      }),
    },
  ],
  [
    'GCPMachineTemplate',
    {
      typePath: 'spec.instanceType',
      market: (_, bid) => ({ provisioningModel: bid && 'Spot', preemptible: undefined }),
    },
  ],
  [
    'VSphereMachineTemplate',
    {
      sizePaths: { cpus: 'spec.numCPUs', memoryMiB: 'spec.memoryMiB', diskGiB: 'spec.diskGiB' },
      resized: (template, { memoryMiB, diskGiB }) => ({
        // vSphere sizes memory in steps of 4 MiB.
        ...(typeof memoryMiB === 'number' && { memoryMiB: Math.ceil(memoryMiB / 4) * 4 }),
        // A linked clone, which is the default, keeps the disk of the VM that it is cloned from.
        ...(diskGiB !== template.diskGiB && { cloneMode: 'fullClone' }),
      }),
      domainsAreDefined: true,
    },
  ],
  ['DockerMachineTemplate', { domainsAreDefined: true }],
  ['DevMachineTemplate', { domainsAreDefined: true }],
  ['Metal3MachineTemplate', { domainsAreDefined: true }],
]);

/** What is known of the class's kind of template. The class's own paths replace both ways of writing a size. */
export function dialectOf({ infrastructureTemplateRef, instanceTypePath, sizePaths }: ClassSpec): Dialect {
  const { apiGroup, kind } = infrastructureTemplateRef;
  const known = (apiGroup === SUPERVISOR_GROUP ? SUPERVISOR : DIALECTS.get(kind)) ?? {};
  return instanceTypePath || sizePaths ? { ...known, typePath: instanceTypePath, sizePaths } : known;
}

export function sizeEntry({ sizes }: ClassSpec, instanceType: string): Size | undefined {
  return sizes?.find((size) => size.instanceType === instanceType);
}

export interface InfrastructureTemplates {
  readonly infrastructure: CapiTemplate<Fields>;
  /** The infrastructure templates that the class's `sizes` name, by their names. */
  readonly sizeTemplates: ReadonlyMap<string, CapiTemplate<Fields>>;
}

/** The template that machines of this type are cloned from. */
export function templateOf(
  spec: ClassSpec,
  { infrastructure, sizeTemplates }: InfrastructureTemplates,
  instanceType: string,
): CapiTemplate<Fields> & { readonly name: string } {
  const name = sizeEntry(spec, instanceType)?.templateName ?? spec.infrastructureTemplateRef.name;
  return { ...(sizeTemplates.get(name) ?? infrastructure), name };
}

const stepsOf = (path: string): string[] => path.split('.').slice(1);

/** The integers that this type's machines are given, by their paths. */
export function sizeFigures(spec: ClassSpec, { capacity }: InstanceType): Record<string, number> {
  const { cpus, memoryMiB, diskGiB } = dialectOf(spec).sizePaths ?? {};
  const figure = (path: string | undefined, amount: number | undefined, unit: number): object | undefined =>
    path && amount ? { [path]: Math.ceil(amount / unit) } : undefined;
  return {
    ...figure(cpus, capacity.cpu, 1000),
    ...figure(memoryMiB, capacity.memory, MEBIBYTE),
    ...figure(diskGiB, capacity['ephemeral-storage'], GIBIBYTE),
  };
}

function withType(spec: ClassSpec, template: Fields, name: string): Fields {
  const { typePath } = dialectOf(spec);
  return typePath ? withField(template, stepsOf(typePath), name, 'spec.instanceTypePath') : template;
}

function withMarket(spec: ClassSpec, machine: Fields, capacityType: string): Fields {
  const bid = spec.maxPrice === undefined ? {} : { maxPrice: String(spec.maxPrice) };
  const market = dialectOf(spec).market?.(machine, capacityType === 'spot' ? bid : undefined);
  return Object.fromEntries(
    Object.entries({ ...machine, ...market }).filter(([, value]) => value !== undefined),
  );
}

/** The template with the type's name or figures, and then its patch. */
export function sizedSpec(spec: ClassSpec, template: Fields, type: InstanceType): Fields {
  const sized = Object.entries(sizeFigures(spec, type)).reduce(
    (fields, [path, value]) => withField(fields, stepsOf(path), value, 'spec.sizePaths'),
    withType(spec, template, type.name),
  );
  const { sizePaths, resized } = dialectOf(spec);
  return patched(
    { ...sized, ...(sizePaths && resized?.(template, sized)) },
    sizeEntry(spec, type.name)?.patch ?? {},
  );
}

/** The spec of one infrastructure machine. The template's own size and spot setting count for nothing. */
export function infrastructureSpec(
  spec: ClassSpec,
  template: Fields,
  type: InstanceType,
  capacityType: string,
): Fields {
  return withMarket(spec, sizedSpec(spec, template, type), capacityType);
}

/** The template less what every launch overwrites. Claims store a digest of it, so its form must not change. */
export function unsizedSpec(spec: ClassSpec, template: Fields): Fields {
  const { cpus, memoryMiB } = dialectOf(spec).sizePaths ?? {};
  const blank = [cpus, memoryMiB].reduce(
    (fields, path) => (path ? withField(fields, stepsOf(path), 0, 'spec.sizePaths') : fields),
    withType(spec, template, ''),
  );
  return withMarket(spec, blank, 'on-demand');
}

/** The type that the template itself names. */
export function statedType(spec: ClassSpec, template: Fields): string | undefined {
  const { typePath } = dialectOf(spec);
  const name = typePath && nestedField(template, ...stepsOf(typePath));
  return typeof name === 'string' && name !== '' ? name : undefined;
}
