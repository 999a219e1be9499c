import type { NodeClass } from '../lib/api/node-class.ts';
import { Pods } from '../lib/kube/builtin-types.ts';
import { fileEnvironment } from '../lib/manifests/environment.ts';
import { readManifests } from '../lib/manifests/manifests.ts';
import { InputError, type Warn } from '../lib/manifests/problems.ts';
import { readSources } from '../lib/manifests/sources.ts';
import { registryOf, type ImageReference } from '../lib/model/image-reference.ts';
import type { BakeOptions, Baker, BakeRun } from '../lib/providers/baker.ts';
import type { Environment } from '../lib/providers/environment.ts';
import type { BaseImage } from '../lib/providers/qemu/bake/baker.ts';
import { systemClock as clock } from '../lib/runtime/clock.ts';
import { createLogger } from '../lib/runtime/logger.ts';
import { KUBERNETES_VERSION, resolveNodeBinaries } from '../lib/sandbox/binaries/kubernetes.ts';
import { chosenVersion, versionOf } from '../lib/sandbox/binaries/search.ts';
import { GUEST_RECIPE, resolveGuestImage } from '../lib/sandbox/real-nodes/guest-image.ts';
import { requireTools } from '../lib/sandbox/real-nodes/tools.ts';
import { bakeImages } from '../lib/tools/bake/command.ts';
import { chooseClass, namedImages, runningImages } from '../lib/tools/bake/inputs.ts';
import { registryLogins } from '../lib/tools/bake/logins.ts';
import { givenFacts } from './cluster-flags.ts';
import type { FileOptions } from './read-files.ts';

export interface BakeFlags extends FileOptions, Omit<BakeOptions, 'diskGiB'> {
  readonly filename: readonly string[];
  readonly class?: string;
  readonly images?: readonly string[];
  readonly fromNamespace?: readonly string[];
  readonly kubeconfig?: string;
  readonly diskGib?: number;
  readonly dryRun?: true;
  readonly cleanUp?: true;
}

/** It is built only when a builder boots, so that a dry run installs nothing. */
function sandboxGuest(env: NodeJS.ProcessEnv): BaseImage {
  return {
    name: `the sandbox's guest image ${chosenVersion(env) ?? KUBERNETES_VERSION}-${GUEST_RECIPE}`,
    async directory({ progress: report, signal }) {
      requireTools(env);
      const binaries = await resolveNodeBinaries({ report, signal });
      const version = await versionOf(binaries.kubelet);
      return resolveGuestImage({ ...binaries, version, env, report, signal });
    },
  };
}

/** Only the SDK of the class's own cloud is loaded. */
async function bakerFor(
  kind: string,
  environment: Environment,
  images: readonly ImageReference[],
): Promise<Baker<NodeClass>> {
  switch (kind) {
    case 'AzureNodeClass':
      return new (await import('../lib/providers/azure/bake/baker.ts')).AzureBaker(environment);
    case 'EC2NodeClass':
      return new (await import('../lib/providers/ec2/bake/baker.ts')).Ec2Baker(environment);
    case 'QemuNodeClass': {
      const { QemuBaker } = await import('../lib/providers/qemu/bake/baker.ts');
      const registries = [...new Set(images.map(({ repository }) => registryOf(repository)))];
      return new QemuBaker(environment, { registries, defaultImage: sandboxGuest(process.env) });
    }
    default:
      throw new InputError(
        `a ${kind} has no image to bake: use an AzureNodeClass, EC2NodeClass or QemuNodeClass`,
      );
  }
}

async function imagesIn({ fromNamespace = [], kubeconfig }: BakeFlags): Promise<ImageReference[]> {
  if (fromNamespace.length === 0) return [];
  const client = (await import('../lib/kube/connect.ts')).connect({ kubeconfig, clock });
  try {
    const pods = await Promise.all(fromNamespace.map((namespace) => client.list(Pods, { namespace })));
    const idle = fromNamespace.find((_, at) => runningImages(pods[at] ?? []).length === 0);
    if (idle) throw new InputError(`no pod runs or waits in namespace ${idle}`);
    return runningImages(pods.flat());
  } finally {
    client.close();
  }
}

/**
 * Returns what goes to standard output. `interruption` is called once the input is read, so that a signal before then
 * ends the process at once.
 */
export async function runBake(
  flags: BakeFlags,
  progress: BakeRun['progress'],
  interruption: () => AbortSignal,
): Promise<string> {
  const warn: Warn = (warning) => progress(`warning: ${typeof warning === 'string' ? warning : warning()}`);
  const manifests = readManifests(await readSources(flags.filename, process.stdin), warn);
  const nodeClass = chooseClass(manifests.nodeClasses, flags.class);
  const logins = registryLogins(process.env);
  const images = flags.cleanUp ? [] : [...namedImages(flags.images ?? []), ...(await imagesIn(flags))];

  const settings = {
    clusterName: flags.clusterName,
    namespace: flags.updraftNamespace,
    given: givenFacts(flags),
    clock,
    logger: createLogger('silent'),
  };
  const environment = {
    ...fileEnvironment(manifests.others, settings, warn),
    // A plan may assume a version of Kubernetes, but a bake would put that version's kubelet on every node.
    clusterFacts: () => Promise.resolve(settings.given),
  };
  const baker = await bakerFor(nodeClass.kind, environment, images);
  const { arch, builderType, diskGib: diskGiB, base, output, builderIdentity } = flags;
  const options = { arch, builderType, diskGiB, base, output, builderIdentity };
  const site = await baker.site(nodeClass, options);
  if (flags.cleanUp) {
    await site.cleanUp(progress);
    progress(`No builder of ${nodeClass.metadata.name} is left for ${site.arch}.`);
    return '';
  }
  const dryRun = flags.dryRun ?? false;
  return bakeImages(site, { nodeClass, images, options, logins, dryRun, progress, signal: interruption() });
}
