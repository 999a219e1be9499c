import { z } from 'zod';
import { isLoopbackRegistry, registryOf } from '../../model/image-reference.ts';
import { BakeError } from '../../providers/baker.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { Logins } from './logins.ts';

const MOST_REDIRECTS = 5;
/** The largest manifest that the OCI distribution specification asks a registry to take. */
const MOST_BYTES = 4 * 2 ** 20;

const tokenAnswer = z.object({ token: z.string().optional(), access_token: z.string().optional() });

const basic = (login: string): string => `Basic ${Buffer.from(login).toString('base64')}`;

async function bodyOf(response: Response): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > MOST_BYTES) throw new BakeError('the registry sent a document of over 4 MiB');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A parser's own error would quote the text, which may hold a token. */
export function documentOf<T>(schema: z.ZodType<T>, bytes: Buffer, what: string): T {
  try {
    return schema.parse(JSON.parse(bytes.toString()));
  } catch {
    throw new BakeError(`the registry's answer is not ${what}`);
  }
}

interface Answer {
  readonly status: number;
  readonly body: Buffer;
  /** Only that of the host which was asked. One that a redirect led to may not ask for the login. */
  readonly challenge: string | undefined;
}

/** Reads one repository. The login goes only to its registry and to the token service which that names. */
export class RegistryClient {
  /** Set once the registry has asked for a login, if there is one. */
  login: string | undefined;
  readonly plainHttp: boolean;
  readonly #host: string;
  readonly #path: string;
  readonly #logins: Logins;
  readonly #signal: AbortSignal;
  #authorization: string | undefined;

  constructor(repository: string, logins: Logins, signal: AbortSignal) {
    this.#host = registryOf(repository);
    this.#path = repository.slice(this.#host.length + 1);
    this.plainHttp = isLoopbackRegistry(this.#host);
    this.#logins = logins;
    this.#signal = signal;
  }

  /** `resource` is `manifests/REFERENCE` or `blobs/DIGEST`. */
  async get(resource: string, accept = '*/*'): Promise<Buffer> {
    const host = this.#host === 'docker.io' ? 'registry-1.docker.io' : this.#host;
    const url = new URL(`${this.plainHttp ? 'http' : 'https'}://${host}/v2/${this.#path}/${resource}`);
    let answer = await this.#send(url, { accept, authorization: this.#authorization });
    if (answer.status === 401 && answer.challenge) {
      this.#authorization = await this.#authorize(answer.challenge);
      answer = await this.#send(url, { accept, authorization: this.#authorization });
    }
    if (answer.status !== 200) throw this.#refusal(answer.status);
    return answer.body;
  }

  #refusal(status: number): BakeError {
    const host = this.#host;
    if (status === 404) return new BakeError(`${host} has no such image`);
    if (status !== 401 && status !== 403) return new BakeError(`${host} answered with status ${status}`);
    return new BakeError(
      this.login
        ? `${host} refused the login (status ${status}): it may have expired, or may not pull ${this.#path}`
        : `${host} has no such public image: check the name, run \`docker login ${host}\`, or set REGISTRY and REGISTRY_LOGIN`,
    );
  }

  async #authorize(challenge: string): Promise<string | undefined> {
    const login = (this.login = await this.#logins(this.#host));
    if (!/^bearer\s/i.test(challenge)) return login && basic(login);

    const parameter = (name: string): string =>
      new RegExp(`[\\s,]${name}="?((?<=")[^"]*|[^\\s,"]*)`, 'i').exec(challenge)?.[1] ?? '';
    if (!URL.canParse(parameter('realm'))) throw new BakeError(`${this.#host} names no token service`);
    const realm = new URL(parameter('realm'));
    const wanted = { service: parameter('service'), scope: `repository:${this.#path}:pull` };
    let answer;
    if (login?.startsWith(':')) {
      const grant = { grant_type: 'refresh_token', refresh_token: login.slice(1), client_id: 'updraft' };
      answer = await this.#send(realm, { form: new URLSearchParams({ ...wanted, ...grant }) });
    } else {
      for (const [name, value] of Object.entries(wanted)) realm.searchParams.set(name, value);
      answer = await this.#send(realm, { authorization: login && basic(login) });
    }
    if (answer.status !== 200) throw this.#refusal(answer.status);
    const { token, access_token: accessToken } = documentOf(tokenAnswer, answer.body, 'a token');
    return `Bearer ${token || accessToken}`;
  }

  /** Follows redirects itself, so that each step is checked before it is taken. */
  async #send(
    first: URL,
    request: { accept?: string; authorization?: string; form?: URLSearchParams },
  ): Promise<Answer> {
    const { accept = '*/*', authorization, form } = request;
    let url = first;
    for (let step = 0; step <= MOST_REDIRECTS; step++) {
      if (url.protocol !== 'https:' && !(this.plainHttp && isLoopbackRegistry(url.host)))
        throw new BakeError(`${this.#host} leads to ${url.protocol}//${url.host}, which has no TLS`);
      const isHome = url.origin === first.origin;
      const response = await fetch(url, {
        ...(isHome && form && { method: 'POST', body: form }),
        headers: { accept, ...(isHome && authorization && { authorization }) },
        redirect: 'manual',
        signal: AbortSignal.any([this.#signal, AbortSignal.timeout(MINUTE)]),
      });
      const { status, headers } = response;
      const [body, location] = [await bodyOf(response), headers.get('location')];
      if (status < 300 || status > 399 || !location)
        return { status, body, challenge: (isHome && headers.get('www-authenticate')) || undefined };
      url = new URL(location, url);
    }
    throw new BakeError(`${this.#host} redirected more than ${MOST_REDIRECTS} times`);
  }
}
