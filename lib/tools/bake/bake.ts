import { compareText, digest } from '../../model/digest.ts';
import {
  BakeError,
  type Baked,
  type BakeOptions,
  type BakeRun,
  type BakeSite,
} from '../../providers/baker.ts';
import { describeError } from '../../runtime/logger.ts';
import { cachedName, fill, wipeScript, type PinnedImage } from './recipe.ts';

export function fingerprintOf(
  { base, arch, system }: BakeSite,
  images: readonly PinnedImage[],
  { diskGiB, output }: BakeOptions,
): string {
  return digest([base, arch, system.snapshotter, images.map(cachedName).sort(compareText), diskGiB, output]);
}

async function build(site: BakeSite, images: readonly PinnedImage[], run: BakeRun): Promise<Baked> {
  run.signal.throwIfAborted();
  const builder = await site.start(run);
  await fill(builder, site, images, run.progress);
  run.progress('Wiping the builder and capturing its disk');
  return builder.capture(wipeScript(site.system));
}

/**
 * Bakes the images, unless an earlier bake has. A killed bake cannot clear up, so each begins by removing what an
 * earlier one left, and ends by removing what it made itself, whether or not it succeeded.
 */
export async function bake(site: BakeSite, images: readonly PinnedImage[], run: BakeRun): Promise<Baked> {
  await site.cleanUp(run.progress);
  const earlier = await site.finished(run.fingerprint);
  if (earlier) {
    run.progress(`${earlier.id} already holds these images`);
    return earlier;
  }
  const [built] = await Promise.allSettled([
    build(site, images, run).catch((error: unknown) => {
      // What an interrupted step throws is only an effect of the signal.
      throw run.signal.aborted
        ? new BakeError(`the bake was stopped by ${describeError(run.signal.reason)}`)
        : error;
    }),
  ]);
  const [cleaned] = await Promise.allSettled([site.cleanUp(run.progress)]);
  if (cleaned.status === 'rejected') {
    const outcome = built.status === 'fulfilled' ? `${built.value.id} was made` : describeError(built.reason);
    throw new BakeError(
      `${outcome}. The builder could not be removed (${describeError(cleaned.reason)}): run the command again, or with --clean-up.`,
    );
  }
  if (built.status === 'rejected') throw built.reason;
  return built.value;
}
