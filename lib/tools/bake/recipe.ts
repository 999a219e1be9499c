// What every cloud's builder is told to do.
import { constants, createCipheriv, createPublicKey, publicEncrypt, randomBytes } from 'node:crypto';
import { BakeError, type Builder, type BuilderSystem } from '../../providers/baker.ts';
import { shellWord } from '../../providers/bootstrap/quoting.ts';

/** A container image, with its tag resolved. */
export interface PinnedImage {
  readonly repository: string;
  readonly tag?: string;
  readonly digest: string;
  /** `USER:TOKEN`, for a registry that needs one. */
  readonly login?: string;
  /** Its registry speaks HTTP without TLS. */
  readonly plainHttp?: boolean;
}

/** As a class's `cachedImages` lists it, so that pods which name the tag or the digest both count as cached. */
export function cachedName({ repository, tag, digest }: PinnedImage): string {
  return `${repository}${tag ? `:${tag}` : ''}@${digest}`;
}

/** In memory, so that it ends with the builder. */
const KEY_FILE = '/dev/shm/updraft-bake.key';
const MAKE_KEY = `umask 077\nopenssl genrsa -out ${KEY_FILE} 3072 2>/dev/null\nopenssl rsa -in ${KEY_FILE} -pubout 2>/dev/null`;

/**
 * A shell expression for a secret that only this builder can evaluate. Clouds record the scripts that they run, and
 * their agents write them to the disk that is captured, so a script holds the secret only in this form.
 */
function sealed(secret: string, publicKey: string): string {
  const [key, iv] = [randomBytes(32), randomBytes(16)];
  const padding = constants.RSA_PKCS1_OAEP_PADDING;
  const wrapped = publicEncrypt(
    { key: createPublicKey(publicKey), padding },
    Buffer.from(key.toString('hex')),
  );
  const cipher = createCipheriv('aes-256-cbc', key, iv);
  const text = Buffer.concat([cipher.update(secret), cipher.final()]);
  const decoded = (bytes: Buffer): string => `printf %s ${bytes.toString('base64')} | base64 -d`;
  const unwrap = `${decoded(wrapped)} | openssl pkeyutl -decrypt -inkey ${KEY_FILE} -pkeyopt rsa_padding_mode:oaep`;
  return `"$(${decoded(text)} | openssl enc -d -aes-256-cbc -iv ${iv.toString('hex')} -K "$(${unwrap})")"`;
}

async function publicKeyOf(builder: Builder): Promise<string> {
  const [key] =
    /-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----/.exec(await builder.run(strict(MAKE_KEY))) ?? [];
  if (!key)
    throw new BakeError(
      'the builder gave no key for the registry token: a private registry needs openssl on the base image',
    );
  return key;
}

const strict = (script: string): string => `set -eu\n${script}\n`;

/** The kubelet's garbage collection passes over a pinned image. */
const PINNED = 'io.cri-containerd.image=managed io.cri-containerd.pinned=pinned';

function pullScript(
  { ctr, snapshotter }: BuilderSystem,
  arch: string,
  image: PinnedImage,
  publicKey: string | undefined,
): string {
  const { repository, tag, digest, login, plainHttp } = image;
  const images = `${ctr} --namespace k8s.io images`;
  const [byDigest, byTag] = [shellWord(`${repository}@${digest}`), tag && shellWord(`${repository}:${tag}`)];
  const flags = [
    `--platform linux/${arch} --snapshotter ${shellWord(snapshotter)}`,
    plainHttp && '--plain-http',
    login && publicKey && `--user ${sealed(login, publicKey)}`,
  ];
  return [
    `${images} pull ${flags.filter(Boolean).join(' ')} ${byDigest} >/dev/null`,
    ...(byTag ? [`${images} tag --force ${byDigest} ${byTag} >/dev/null`] : []),
    ...[byDigest, byTag].flatMap((name) => (name ? [`${images} label ${name} ${PINNED} >/dev/null`] : [])),
  ].join('\n');
}

/** Pulls, unpacks and pins the images on a builder. */
export async function fill(
  builder: Builder,
  { system, arch }: { readonly system: BuilderSystem; readonly arch: string },
  images: readonly PinnedImage[],
  progress: (message: string) => void,
): Promise<void> {
  await builder.run(strict(system.prepare));
  const publicKey = images.some(({ login }) => login) ? await publicKeyOf(builder) : undefined;
  for (const [at, image] of images.entries()) {
    progress(`Pulling ${cachedName(image)} (${at + 1} of ${images.length})`);
    await builder.run(strict(pullScript(system, arch, image, publicKey)));
  }
}

export const wipeScript = ({ wipe }: BuilderSystem): string => strict(`rm -f ${KEY_FILE}\n${wipe}`);
