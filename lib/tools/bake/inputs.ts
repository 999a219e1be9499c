// The class and the images that the user means.
import type { V1Pod } from '@kubernetes/client-node';
import { nodeClassId, type NodeClass } from '../../api/node-class.ts';
import { InputError } from '../../manifests/problems.ts';
import { compareText } from '../../model/digest.ts';
import { parseImage, type ImageReference } from '../../model/image-reference.ts';
import type { Wire } from '../../model/wire.ts';

/** `wanted` is NAME or KIND/NAME, and may be left out where there is one class. */
export function chooseClass<Class extends NodeClass & { readonly kind: string }>(
  classes: readonly Class[],
  wanted: string | undefined,
): Class {
  const idOf = ({ kind, metadata }: Class): string => nodeClassId({ kind, name: metadata.name });
  const [chosen, another] = classes.filter(
    (each) => wanted === undefined || wanted === each.metadata.name || wanted === idOf(each),
  );
  if (chosen && !another) return chosen;
  if (classes.length === 0) throw new InputError('the input holds no node class');
  const problem = chosen ? 'several node classes' : `no node class ${wanted}`;
  throw new InputError(
    `the input holds ${problem}: give --class with one of ${classes.map(idOf).join(', ')}`,
  );
}

export function namedImages(names: readonly string[]): ImageReference[] {
  const parsed = names.map((name) => {
    const image = parseImage(name);
    return typeof image === 'string'
      ? `${JSON.stringify(name.slice(0, 100))} is not an image reference: ${image}`
      : image;
  });
  const problems = parsed.filter((each) => typeof each === 'string');
  if (problems.length > 0) throw new InputError(problems);
  return parsed.filter((each) => typeof each !== 'string');
}

/**
 * An image ID is `REPOSITORY@DIGEST` for an image that was pulled. A bare digest is that of the image's configuration,
 * and one under another repository may be unknown to this one, so neither is of use.
 */
function runningDigest({ repository }: ImageReference, imageId = ''): string | undefined {
  const running = parseImage(imageId.replace(/^[\w-]+:\/\//, ''));
  return typeof running !== 'string' && running.repository === repository ? running.digest : undefined;
}

function imagesOfPod({ spec, status }: Wire<V1Pod>): ImageReference[] {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(({ name, image = '' }) => {
    const written = parseImage(image);
    // No node can run such a container.
    if (typeof written === 'string') return [];
    const { imageID } = statuses.find((each) => each.name === name) ?? {};
    return [{ ...written, digest: written.digest ?? runningDigest(written, imageID) }];
  });
}

/** The images of the pods that have not ended, those of the newest pod first. */
export function runningImages(pods: readonly Wire<V1Pod>[]): ImageReference[] {
  const created = ({ metadata }: Wire<V1Pod>): string => metadata?.creationTimestamp ?? '';
  const images = pods
    .filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed')
    .sort((a, b) => compareText(created(b), created(a)))
    .flatMap(imagesOfPod);
  const tagOf = ({ repository, tag }: ImageReference): string => `${repository}:${tag ?? ''}`;
  // A pod that waits takes the digest that its running peers have.
  const known = new Set(images.filter(({ digest }) => digest).map(tagOf));
  const wanted = images.filter((image) => image.digest !== undefined || !known.has(tagOf(image)));
  return [...new Map(wanted.map((image) => [`${tagOf(image)}@${image.digest}`, image])).values()];
}
