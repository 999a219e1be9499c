// Kueue's own manager and CRDs on a sandbox's API server. None of its admission webhooks is registered.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { Secrets } from '../../../lib/kube/builtin-types.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { startChild } from '../../../lib/sandbox/child.ts';
import { freePort, LOOPBACK, probe } from '../../../lib/sandbox/loopback.ts';
import { until } from '../../support/wait.ts';
import { define } from '../cluster-api/managers.ts';

const NAMESPACE = 'kueue-system';
const SECRET = { namespace: NAMESPACE, name: 'kueue-webhook-server-cert' };

function pathFrom(variable) {
  const path = process.env[variable];
  if (!path) throw new Error(`${variable} is not set: see docs/testing.md`);
  return path;
}

const readYaml = (file) => parse(readFileSync(file, 'utf8'));

/** It ends with this process at the latest. */
export async function startKueue(sandbox) {
  const [command, crds] = [pathFrom('KUEUE_BIN'), pathFrom('KUEUE_CRDS')];
  const [port, healthPort] = [await freePort(), await freePort()];
  // Kueue looks for this kind only as it starts.
  await define(sandbox.client, readYaml(pathFrom('PROVISIONING_REQUEST_CRD')));
  // It also waits until it has put its authority into a conversion webhook, which one version alone never calls.
  const webhook = {
    conversionReviewVersions: ['v1'],
    clientConfig: { url: `https://${LOOPBACK}:${port}/convert` },
  };
  for (const file of readdirSync(crds)) {
    const { metadata, spec } = readYaml(join(crds, file));
    const versions = spec.versions.filter(({ storage }) => storage);
    await define(sandbox.client, {
      metadata,
      spec: { ...spec, versions, conversion: { strategy: 'Webhook', webhook } },
    });
  }
  await sandbox.apply([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } },
    { apiVersion: 'v1', kind: 'Secret', metadata: SECRET },
  ]);

  const dir = join(sandbox.dir, 'kueue');
  mkdirSync(dir, { mode: 0o700 });
  const configuration = {
    apiVersion: 'config.kueue.x-k8s.io/v1beta2',
    kind: 'Configuration',
    namespace: NAMESPACE,
    webhook: { host: LOOPBACK, port, certDir: dir },
    health: { healthProbeBindAddress: `${LOOPBACK}:${healthPort}` },
    metrics: { bindAddress: '0' },
    leaderElection: { leaderElect: false },
    integrations: { frameworks: ['batch/job'] },
    featureGates: { VisibilityOnDemand: false },
  };
  writeFileSync(join(dir, 'config.yaml'), stringify(configuration));
  const args = [`--kubeconfig=${sandbox.kubeconfig}`, `--config=${join(dir, 'config.yaml')}`];
  const child = startChild(
    { name: 'kueue', command, args, logFile: join(dir, 'kueue.log'), env: {} },
    systemClock,
  );
  // In a pod, the kubelet would mount the certificate that Kueue issues itself.
  const mounted = until(
    "Kueue's certificate",
    () => sandbox.client.get(Secrets, SECRET),
    ({ data }) => data?.['tls.crt'],
  ).then(({ data }) => {
    for (const name of ['tls.key', 'tls.crt'])
      writeFileSync(join(dir, name), Buffer.from(data[name], 'base64'));
  });
  await Promise.all([
    mounted,
    child.ready(async () => (await probe(`http://${LOOPBACK}:${healthPort}/readyz`)) !== undefined),
  ]);
  return child;
}
