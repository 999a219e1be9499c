/** A container image's name, with all that may be left out filled in. */
export interface ImageReference {
  /** With its registry, as in `docker.io/library/app`. */
  readonly repository: string;
  /** `latest` if neither a tag nor a digest was written. */
  readonly tag?: string;
  readonly digest?: string;
}

const LONGEST_REPOSITORY = 255;
/** A repository, a tag of 128 characters and a SHA-512 digest. */
export const LONGEST_REFERENCE = 520;

const HOST = /^([a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*|\[[a-f\d:]+\])(:\d+)?$/i;
const PATH_STEP = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(sha256:[a-f\d]{64}|sha384:[a-f\d]{96}|sha512:[a-f\d]{128})$/;

function cutAt(text: string, at: number): [string, string | undefined] {
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

function hostAndPath(name: string): [string, string] {
  const [first, rest] = cutAt(name, name.indexOf('/'));
  const hasHost = rest !== undefined && (first === 'localhost' || /[.:A-Z]/.test(first));
  const [host, path] = hasHost ? [first, rest] : ['docker.io', name];
  if (host !== 'docker.io' && host !== 'index.docker.io') return [host, path];
  return ['docker.io', path.includes('/') ? path : `library/${path}`];
}

/** Reads a reference as container runtimes do, or says what is wrong with it. */
export function parseImage(text: string): ImageReference | string {
  if (text.length > LONGEST_REFERENCE) return `it has over ${LONGEST_REFERENCE} characters`;
  if (/^(sha256:)?[a-f\d]{64}$/.test(text)) return 'it is an image ID, with no repository';
  const [tagged, digest] = cutAt(text, text.indexOf('@'));
  const [name, tag] = cutAt(tagged, tagged.indexOf(':', tagged.lastIndexOf('/') + 1));
  const [host, path] = hostAndPath(name);
  const repository = `${host}/${path}`;
  if (!HOST.test(host)) return 'its registry must be a host name, with a port if need be';
  if (!path.split('/').every((step) => PATH_STEP.test(step)))
    return 'its repository must be lower-case letters and digits, joined by . _ - or /';
  if (repository.length > LONGEST_REPOSITORY)
    return `its repository has over ${LONGEST_REPOSITORY} characters`;
  if (tag !== undefined && !TAG.test(tag))
    return 'its tag must be 1 to 128 letters, digits and _ . -, and not start with . or -';
  if (digest === undefined) return { repository, tag: tag ?? 'latest' };
  return DIGEST.test(digest) ? { repository, tag, digest } : 'its digest must be sha256: and 64 hex digits';
}

/** Returns the name that a runtime looks for on disk. If the reference has a digest, its tag is ignored. */
export function normalizeImage(text: string): string | undefined {
  const image = parseImage(text);
  if (typeof image === 'string') return undefined;
  return image.digest ? `${image.repository}@${image.digest}` : `${image.repository}:${image.tag}`;
}

/** Every name by which a pod finds an image that was pulled as `text`. */
export function namesOfImage(text: string): string[] {
  const image = parseImage(text);
  if (typeof image === 'string') return [];
  const { repository, tag, digest } = image;
  return [...(tag ? [`${repository}:${tag}`] : []), ...(digest ? [`${repository}@${digest}`] : [])];
}

/** The host of a repository's registry, with its port. */
export function registryOf(repository: string): string {
  return repository.slice(0, repository.indexOf('/'));
}

/** True for a registry on this computer, which is the only kind that is spoken to without TLS. */
export function isLoopbackRegistry(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/.test(host);
}
