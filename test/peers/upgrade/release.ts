// A cluster that the released build sets up and runs, and its upgrade to this build.
import { readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { connect } from '../../../lib/kube/connect.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { configureWebhooks, installDefinitions } from '../../../lib/sandbox/install.ts';
import { ServeSupervisor } from '../../../lib/sandbox/serve-supervisor.ts';
import { kubectlFor, temporaryDirectory } from '../../support/control-plane.ts';
import { UPDRAFT } from '../../support/sandbox.ts';

export function inRelease(path) {
  const root = process.env.UPDRAFT_RELEASE;
  if (!root) throw new Error('UPDRAFT_RELEASE is not set: see docs/testing.md');
  return resolve(root, path);
}

/** The release's own sandbox, so that its CRDs, webhooks, certificate and scheduler configuration are the old ones. */
export async function startRelease({ serveArgs, serveEnv }) {
  const { startSandbox } = await import(pathToFileURL(inRelease('dist/lib/sandbox/sandbox.js')).href);
  const dir = await temporaryDirectory();
  const entry = inRelease('dist/server/main.js');
  const old = await startSandbox({
    dir,
    entry,
    extender: true,
    webhook: true,
    serve: true,
    serveArgs,
    serveEnv,
  });
  const { kubeconfig, endpoints } = old;
  const client = connect({ kubeconfig, clock: systemClock, qps: 2000, burst: 2000 });
  const serve = new ServeSupervisor({
    ...endpoints,
    entry: UPDRAFT,
    dir,
    kubeconfig,
    clock: systemClock,
    env: serveEnv,
  });
  const kubectl = kubectlFor(old.plane);
  return {
    client,
    kubectl,
    kubelet: old.kubelet,
    async apply(objects) {
      const { code, stderr } = await kubectl(['apply', '-f', '-'], objects);
      if (code !== 0) throw new Error(`kubectl apply failed: ${stderr}`);
    },
    /** Both builds write to it. */
    serveLog: () => readFileSync(join(dir, 'serve.log'), 'utf8'),
    stopOldServe: () => old.serve.stop('SIGKILL'),
    async applyNewDefinitions() {
      await installDefinitions(client, systemClock);
      await configureWebhooks(client, endpoints.port);
    },
    startNewServe: () => serve.start(serveArgs),
    async stop() {
      await serve.stop('SIGKILL');
      client.close();
      await old.stop();
      await rm(dir, { recursive: true, force: true });
    },
  };
}
