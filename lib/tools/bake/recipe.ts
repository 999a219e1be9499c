// What every cloud's builder is told to do.
import { constants, createCipheriv, createPublicKey, publicEncrypt, randomBytes } from 'node:crypto';
import { BakeError, type Builder, type BuilderSystem } from '../../providers/baker.ts';
import { shellWord } from '../../providers/bootstrap/quoting.ts';
import { describeError } from '../../runtime/logger.ts';

/** A container image, with its tag resolved. */
export interface PinnedImage {
  readonly repository: string;
  readonly tag?: string;
  readonly digest: string;
  /** `USER:TOKEN`, for a registry that needs one. With no user, the token is an OAuth refresh token. */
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
const MAKE_KEY = `command -v openssl >/dev/null || exit 0
umask 077
openssl genrsa -out ${KEY_FILE} 2048 2>/dev/null
openssl rsa -in ${KEY_FILE} -pubout 2>/dev/null`;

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
  const sealedLogin = login && publicKey && sealed(login, publicKey);
  const flags = [
    `$here --platform linux/${arch} --snapshotter ${shellWord(snapshotter)}`,
    plainHttp && '--plain-http',
    // ctr splits `--user` at its first colon only if a name comes before it.
    sealedLogin && (login.startsWith(':') ? '--refresh "${login#:}"' : '--user "$login"'),
  ];
  return [
    // Without --local, containerd 2 pulls through its transfer service, which unpacks only for the snapshotters in
    // its own settings. 1.7 takes the flag, and 1.6 has neither the flag nor the service.
    `case "$(${images} pull --help)" in *--local*) here=--local ;; *) here= ;; esac`,
    ...(sealedLogin ? [`login=${sealedLogin}`] : []),
    `${images} pull ${flags.filter(Boolean).join(' ')} ${byDigest} >/dev/null`,
    ...(byTag ? [`${images} tag --force ${byDigest} ${byTag} >/dev/null`] : []),
    ...[byDigest, byTag].flatMap((name) => (name ? [`${images} label ${name} ${PINNED} >/dev/null`] : [])),
  ].join('\n');
}

/**
 * Takes out of a builder's or a registry's words each form of these logins, and what they may have been traded for:
 * a bearer token, or the signature in a layer's URL.
 */
export function scrubbed(text: string, logins: readonly (string | undefined)[]): string {
  const secrets = logins.flatMap((login) => {
    if (!login) return [];
    const token = login.slice(login.indexOf(':') + 1);
    return [Buffer.from(login).toString('base64'), encodeURIComponent(token), token].filter(Boolean);
  });
  return secrets
    .reduce((rest, secret) => rest.replaceAll(secret, '<masked>'), text)
    .replaceAll(/(Bearer |Basic )[\w.~+/=-]{16,}/g, '$1<masked>')
    .replaceAll(/(https?:\/\/[^\s"?]+\?)[^\s"]+/g, '$1<masked>');
}

/** Pulls, unpacks and pins the images on a builder. */
export async function fill(
  builder: Builder,
  { system, arch }: { readonly system: BuilderSystem; readonly arch: string },
  images: readonly PinnedImage[],
  progress: (message: string) => void,
): Promise<void> {
  const logins = images.map(({ login }) => login);
  await builder.run(strict(system.prepare));
  const publicKey = logins.some(Boolean) ? await publicKeyOf(builder) : undefined;
  for (const [at, image] of images.entries()) {
    progress(`Pulling ${cachedName(image)} (${at + 1} of ${images.length})`);
    await builder.run(strict(pullScript(system, arch, image, publicKey))).catch((error: unknown) => {
      throw new BakeError(`${cachedName(image)} was not pulled: ${scrubbed(describeError(error), logins)}`);
    });
  }
}

export const wipeScript = ({ wipe }: BuilderSystem): string => strict(`rm -f ${KEY_FILE}\n${wipe}`);
