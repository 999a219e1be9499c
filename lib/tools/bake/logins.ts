// Where the login for a registry comes from. No error quotes a file or a helper, since either may hold a token.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { InputError } from '../../manifests/problems.ts';
import { BakeError } from '../../providers/baker.ts';
import { MINUTE } from '../../runtime/clock.ts';

/** Gives `USER:TOKEN` for a registry's host, or `:TOKEN` for an OAuth refresh token. */
export type Logins = (host: string) => Promise<string | undefined>;

/** The name under which Docker keeps Docker Hub's login. */
const DOCKER_HUB = 'https://index.docker.io/v1/';

const helperName = z.string().regex(/^[\w.-]*$/);
const entry = z.object({
  auth: z.string().optional(),
  username: z.string().optional(),
  password: z.string().optional(),
  identitytoken: z.string().optional(),
});
const dockerConfig = z.object({
  auths: z.record(z.string(), entry).nullish(),
  credHelpers: z.record(z.string(), helperName).nullish(),
  credsStore: helperName.nullish(),
});
type DockerConfig = z.output<typeof dockerConfig>;
const helperAnswer = z.object({ Username: z.string(), Secret: z.string() });

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Docker's keys may be URLs. */
function hostOf(key: string): string {
  const host = key.replace(/^https?:\/\//, '').replace(/\/.*/, '');
  return /^(index|registry-1)\.docker\.io$/.test(host) ? 'docker.io' : host;
}

function valueFor<T>(host: string, map: Readonly<Record<string, T>> | null | undefined): T | undefined {
  const entries = Object.entries(map ?? {});
  return (entries.find(([key]) => key === host) ?? entries.find(([key]) => hostOf(key) === host))?.[1];
}

async function readConfig(file: string): Promise<DockerConfig> {
  if (!existsSync(file)) return {};
  const bytes = await readFile(file).catch(({ code }: NodeJS.ErrnoException) => {
    throw new InputError(`${file} cannot be read: ${code}`);
  });
  const text = new TextDecoder().decode(bytes);
  const { data, error } = dockerConfig.safeParse(parsed(text.trim() || '{}'));
  if (data) return data;
  const field = error.issues[0]?.path.join('.');
  throw new InputError(`${file} is not Docker's config: ${field ? `check ${field}` : 'write a JSON object'}`);
}

function fromHelper(helper: string, host: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const program = `docker-credential-${helper}`;
  return new Promise((resolve, reject) => {
    const child = execFile(program, ['get'], { env, timeout: 2 * MINUTE }, (error, stdout) => {
      const { data } = helperAnswer.safeParse(parsed(stdout));
      if (!error && data) {
        const user = data.Username === '<token>' ? '' : data.Username;
        return resolve(data.Secret ? `${user}:${data.Secret}` : undefined);
      }
      // The helpers' protocol has no other sign of an unknown host than these words.
      if (stdout.includes('credentials not found')) return resolve(undefined);
      const problem =
        error?.code === 'ENOENT' ? 'is not on PATH' : `gave no login: try \`echo ${host} | ${program} get\``;
      return reject(new BakeError(`${program}, which Docker's config names for ${host}, ${problem}`));
    });
    child.stdin?.on('error', () => {}).end(host === 'docker.io' ? DOCKER_HUB : host);
  });
}

function stored({ auth, username, password, identitytoken }: z.output<typeof entry>): string | undefined {
  if (identitytoken) return `:${identitytoken}`;
  if (auth) return Buffer.from(auth, 'base64').toString();
  return username && password ? `${username}:${password}` : undefined;
}

/** REGISTRY_LOGIN for the host in REGISTRY, and otherwise what `docker pull` would use. Each host is looked up once. */
export function registryLogins(env: NodeJS.ProcessEnv): Logins {
  const { REGISTRY: registry = '', REGISTRY_LOGIN: given } = env;
  if (given && !/^[^:]+:./s.test(given)) throw new InputError('REGISTRY_LOGIN must be USER:TOKEN');
  if (given && !registry) throw new InputError('set REGISTRY to the host that REGISTRY_LOGIN is for');
  const file = join(env.DOCKER_CONFIG || join(env.HOME || homedir(), '.docker'), 'config.json');

  async function find(host: string): Promise<string | undefined> {
    if (given && hostOf(registry) === host) return given;
    const { auths, credHelpers, credsStore } = await readConfig(file);
    const helper = valueFor(host, credHelpers) ?? credsStore;
    const login = (helper && (await fromHelper(helper, host, env))) || stored(valueFor(host, auths) ?? {});
    if (login === undefined || /^[^:]*:./s.test(login)) return login;
    throw new InputError(`${file}: the login for ${host} is not USER:TOKEN in base64`);
  }

  const found = new Map<string, Promise<string | undefined>>();
  return (host) => {
    const login = found.get(host) ?? find(host);
    found.set(host, login);
    return login;
  };
}
