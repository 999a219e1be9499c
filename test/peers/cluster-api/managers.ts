// Cluster API's own core and kubeadm bootstrap managers, with their CRDs and webhooks, on a sandbox's API server.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { issueAuthority, issueServing } from '../../../certs/issue.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { CustomResourceDefinitions } from '../../../lib/kube/builtin-types.ts';
import { startChild } from '../../../lib/sandbox/child.ts';
import { freePort, LOOPBACK, probe } from '../../../lib/sandbox/loopback.ts';
import { until } from '../../support/wait.ts';

/** Each binary's name in CAPI_BIN_DIR, and the folder of its manifests in CAPI_SOURCE_DIR. */
const MANAGERS = { core: 'core/config', kubeadm: 'bootstrap/kubeadm/config' };

/** A release's manifests have this label, which the CRDs in the source lack. */
export const CONTRACT = { 'cluster.x-k8s.io/v1beta2': 'v1beta2' };

function pathFrom(variable) {
  const path = process.env[variable];
  if (!path) throw new Error(`${variable} is not set: see docs/testing.md`);
  return path;
}

export async function define(client, definition) {
  const { metadata } = await client.create(CustomResourceDefinitions, definition);
  await until(`${metadata.name} to be established`, async () => {
    const { status } = await client.get(CustomResourceDefinitions, metadata);
    return status.conditions.some((each) => each.type === 'Established' && each.status === 'True');
  });
}

async function startManager(sandbox, name, authority) {
  const config = join(pathFrom('CAPI_SOURCE_DIR'), MANAGERS[name]);
  const [port, healthPort] = [await freePort(), await freePort()];
  const clientConfig = (path) => ({
    url: `https://${LOOPBACK}:${port}${path}`,
    caBundle: Buffer.from(authority.cert).toString('base64'),
  });

  const webhook = { conversionReviewVersions: ['v1'], clientConfig: clientConfig('/convert') };
  for (const file of readdirSync(join(config, 'crd/bases'))) {
    const { metadata, spec } = parse(readFileSync(join(config, 'crd/bases', file), 'utf8'));
    await define(sandbox.client, {
      metadata: { ...metadata, labels: CONTRACT },
      spec: { ...spec, conversion: { strategy: 'Webhook', webhook } },
    });
  }

  const args = [
    `--kubeconfig=${sandbox.kubeconfig}`,
    // A manager that lacks this flag would listen on every address. It refuses the flag, and so never starts.
    `--webhook-host=${LOOPBACK}`,
    `--webhook-port=${port}`,
    `--webhook-cert-dir=${join(sandbox.dir, 'cluster-api')}`,
    `--health-addr=${LOOPBACK}:${healthPort}`,
    '--diagnostics-address=0',
  ];
  const command = join(pathFrom('CAPI_BIN_DIR'), name);
  const logFile = join(sandbox.dir, `cluster-api/${name}.log`);
  const child = startChild({ name, command, args, logFile, env: {} }, systemClock);
  await child.ready(async () => (await probe(`http://${LOOPBACK}:${healthPort}/readyz`)) !== undefined);

  const configurations = parseAllDocuments(readFileSync(join(config, 'webhook/manifests.yaml'), 'utf8'))
    .map((document) => document.toJS())
    .map(({ webhooks, ...rest }) => ({
      ...rest,
      metadata: { name: `cluster-api-${name}` },
      webhooks: webhooks.map((each) => ({
        ...each,
        clientConfig: clientConfig(each.clientConfig.service.path),
      })),
    }));
  await sandbox.apply(configurations);
  return child;
}

/** Both managers, with their default feature gates and preflight checks. They end with this process at the latest. */
export async function startManagers(sandbox) {
  const authority = await issueAuthority(Date.now());
  const serving = await issueServing(authority, [LOOPBACK], Date.now());
  const dir = join(sandbox.dir, 'cluster-api');
  mkdirSync(dir, { mode: 0o700 });
  writeFileSync(join(dir, 'tls.crt'), serving.cert);
  writeFileSync(join(dir, 'tls.key'), serving.key);
  const children = [];
  for (const name of Object.keys(MANAGERS)) children.push(await startManager(sandbox, name, authority));
  return {
    log: () => children.map((child) => child.output().slice(-8000)).join('\n'),
    stop: () => Promise.all(children.map((child) => child.stop('SIGKILL'))),
  };
}
