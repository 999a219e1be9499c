// The gallery definition that a bake publishes to. A VM takes its traits from the definition, and not from the disk.
import type { GalleryImage, GalleryImageVersion } from '@azure/arm-compute';
import { Misconfiguration } from '../../provider.ts';
import type { AzureConnection } from '../clients.ts';
import { allItems } from '../faults.ts';
import type { Definition } from '../gallery.ts';
import type { Calls } from './calls.ts';
import { pathOf, type DefinitionRef } from './places.ts';

const featureOf = ({ features }: Definition, name: string): string | undefined =>
  features?.find((each) => each.name === name)?.value;

const securityTypeOf = (definition: Definition): string =>
  featureOf(definition, 'SecurityType') ?? 'Standard';

export const definitionArch = ({ architecture }: Definition): 'amd64' | 'arm64' =>
  architecture?.toLowerCase() === 'arm64' ? 'arm64' : 'amd64';

export const controllersOf = (definition: Definition): string[] =>
  (featureOf(definition, 'DiskControllerTypes') ?? 'SCSI').split(/, ?/).toSorted();

export const isTrustedLaunch = (definition: Definition): boolean =>
  securityTypeOf(definition) === 'TrustedLaunch';

/** A definition of a type such as TrustedLaunchSupported takes no VM as a version's source. */
export const needsManagedImage = (definition: Definition): boolean =>
  securityTypeOf(definition).endsWith('Supported');

const TRAITS: Readonly<Record<string, (definition: Definition) => string>> = {
  'OS type': ({ osType = 'Linux' }) => osType,
  'OS state': ({ osState = 'Generalized' }) => osState,
  generation: ({ hyperVGeneration = 'V1' }) => hyperVGeneration,
  architecture: definitionArch,
  DiskControllerTypes: (definition) => controllersOf(definition).join(','),
  'purchase plan': ({ purchasePlan: plan }) =>
    plan ? `${plan.publisher}/${plan.product}/${plan.name}` : 'none',
};

function securityObjection(definition: Definition, base: Definition): string | undefined {
  const [type, ofBase] = [securityTypeOf(definition), securityTypeOf(base)];
  if (type === 'ConfidentialVM') return 'is for confidential VMs, which Updraft does not launch';
  const agrees = isTrustedLaunch(definition) ? ofBase.startsWith('TrustedLaunch') : !isTrustedLaunch(base);
  if (!agrees) return `has the security type ${type}, but the base image has ${ofBase}`;
  return needsManagedImage(definition) && definitionArch(base) === 'arm64'
    ? `has the security type ${type}, which takes a VM only by way of a managed image, and Azure makes none for arm64`
    : undefined;
}

export function checkDefinition(
  { definition: name }: DefinitionRef,
  found: Definition,
  base: Definition,
): void {
  const objections = Object.entries(TRAITS).flatMap(([trait, read]) =>
    read(found).toLowerCase() === read(base).toLowerCase()
      ? []
      : `has the ${trait} ${read(found)}, but the base image has ${read(base)}`,
  );
  const objection = objections[0] ?? securityObjection(found, base);
  if (!objection) return;
  throw new Misconfiguration(
    '--output',
    `the definition ${name} ${objection}: name one that does not exist, and it is created to match`,
  );
}

export function definitionLike(
  base: Definition,
  { definition }: DefinitionRef,
): Omit<GalleryImage, 'location'> {
  const { hyperVGeneration, architecture, purchasePlan, features } = base;
  const canRepeatSecurity = !needsManagedImage(base) || definitionArch(base) === 'amd64';
  return {
    osType: 'Linux',
    osState: 'Generalized',
    hyperVGeneration,
    architecture,
    purchasePlan,
    features: features?.flatMap(({ name, value }) =>
      name !== 'SecurityType' || canRepeatSecurity ? { name, value } : [],
    ),
    // No two definitions of a gallery may have the same three, and a SKU has at most 64 characters.
    identifier: { publisher: 'updraft', offer: definition.slice(0, 64), sku: definition.slice(-64) },
  };
}

export async function versionsIn(
  connection: AzureConnection,
  calls: Calls,
  ref: DefinitionRef,
): Promise<GalleryImageVersion[]> {
  const { galleryImageVersions } = (await connection.prompt(ref.subscription)).compute;
  const listed = await calls.find(`the versions of ${ref.definition}`, () =>
    allItems(galleryImageVersions.listByGalleryImage(...pathOf(ref))),
  );
  return listed ?? [];
}

/** Each part of a version is a 32-bit integer. */
const LARGEST_PART = 2 ** 31 - 1;

/** One patch above the highest, whatever its state. */
export function nextVersion(versions: readonly Pick<GalleryImageVersion, 'name'>[]): string {
  const highest = versions
    .flatMap(({ name }) => name ?? [])
    .toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true }))
    .at(-1);
  if (!highest) return '1.0.0';
  const [major = 0, minor = 0, patch = 0] = highest.split('.').map(Number);
  return patch < LARGEST_PART ? `${major}.${minor}.${patch + 1}` : `${major}.${minor + 1}.0`;
}
