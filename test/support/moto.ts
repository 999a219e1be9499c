import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { systemClock } from '../../lib/runtime/clock.ts';
import { installFromConda } from '../../lib/sandbox/binaries/conda.ts';
import { findProgram, pathDirectories } from '../../lib/sandbox/binaries/search.ts';
import { startChild } from '../../lib/sandbox/child.ts';
import { freePort, LOOPBACK, retryPortRace } from '../../lib/sandbox/loopback.ts';
import { awsEnvironment } from '../fakes/aws/server.ts';
import { temporaryDirectory } from './control-plane.ts';

const VERSION = '5.1.22';
const PROGRAM = 'moto_server';

/** moto's own images boot by UEFI only, which types such as p4d cannot. EKS's boot either way. */
export const IMAGE = {
  ami_id: 'ami-0123abcd',
  name: 'nodes',
  architecture: 'x86_64',
  boot_mode: 'uefi-preferred',
};

/** Looks in UPDRAFT_MOTO_BIN, on PATH and in the cache; failing that, installs it from conda-forge. */
async function resolveMoto(env = process.env) {
  const chosen = env.UPDRAFT_MOTO_BIN;
  const found = findProgram(PROGRAM, [...(chosen ? [chosen] : []), ...pathDirectories(env)]);
  if (found) return found;
  if (chosen)
    throw new Error(`${PROGRAM} is not in UPDRAFT_MOTO_BIN (${chosen}). Unset it to have moto installed.`);
  const packages = [`moto=${VERSION}`, 'flask', 'flask-cors', 'jsonpath-ng'];
  const entry = { name: `moto-${VERSION}-events`, programs: [PROGRAM], env };
  try {
    return join(await installFromConda({ ...entry, packages, report: console.log }), PROGRAM);
  } catch (cause) {
    throw new Error(`Could not install moto. Name the directory of ${PROGRAM} in UPDRAFT_MOTO_BIN.`, {
      cause,
    });
  }
}

/** moto, which is somebody else's reading of AWS's APIs, on a free loopback port. */
export async function startMoto(variables = {}) {
  const [command, dir] = await Promise.all([resolveMoto(), temporaryDirectory()]);
  const images = join(dir, 'images.json');
  await writeFile(images, JSON.stringify([IMAGE]));
  return retryPortRace(async () => {
    const port = await freePort();
    const endpoint = `http://${LOOPBACK}:${port}`;
    const args = ['--host', LOOPBACK, '--port', String(port)];
    const env = { ...awsEnvironment(endpoint), MOTO_AMIS_PATH: images, ...variables };
    const child = startChild(
      { name: 'moto', command, args, env, logFile: join(dir, 'moto.log') },
      systemClock,
    );
    await child.ready(() => child.output().includes('Running on'));
    return {
      endpoint,
      async stop() {
        await child.stop('SIGKILL');
        await rm(dir, { recursive: true, force: true });
      },
    };
  });
}
