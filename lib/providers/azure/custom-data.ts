import type { WrittenAzureSpec } from '../../api/azure-node-class.ts';
import { bootSettings } from '../../capacity/boot-settings.ts';
import { bootData, userDataOf } from '../bootstrap/boot-data.ts';
import type { BootRequest } from '../bootstrap/boot-request.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration, type LaunchRequest } from '../provider.ts';
import { plannedKubelet } from '../reservations.ts';

/** Azure's limit, before base64. */
const MOST_BYTES = 65_535;

/** AKS's own boot script reads the variable. A node that cannot stream must not join with the label that says it can. */
const ARTIFACT_STREAMING = [
  'export ARTIFACT_STREAMING_ENABLED=true',
  'updraft_start_streaming() {',
  '  systemctl enable --now acr-mirror overlaybd-tcmu overlaybd-snapshotter || return',
  // From version 1.0, acr-mirror has a script in place of acr-config.
  '  if [ -x /opt/acr/tools/mirror/setup.sh ]; then /opt/acr/tools/mirror/setup.sh aks',
  '  else PATH="$PATH:/opt/acr/bin" acr-config --enable-containerd azurecr.io; fi',
  '}',
  'updraft_start_streaming || { echo "updraft: this image cannot start artifact streaming" >&2; exit 1; }',
].join('\n');

type Node = Pick<BootRequest, 'settings' | 'kubelet' | 'shape'>;

const LEAST_NODE: Node = {
  settings: { labels: {}, taints: [], maxPods: 1, hugepages: {} },
  shape: { instanceType: '', zone: '', capacityType: 'on-demand' },
};

async function render(
  spec: WrittenAzureSpec,
  node: Node,
  environment: Environment,
): Promise<{ own: string | undefined; text: string | undefined }> {
  if (spec.bootstrap === 'AKS') throw new Misconfiguration('spec.bootstrap', 'AKS has no boot data yet');
  const source = spec.userDataFrom ? 'spec.userDataFrom' : 'spec.userData';
  const own = await userDataOf(spec, environment);
  const rendered = bootData({
    ...node,
    family: spec.bootstrap,
    cluster: { ...(await environment.clusterFacts()), name: environment.clusterName },
    userData: own,
    prelude: spec.artifactStreaming.enabled ? ARTIFACT_STREAMING : undefined,
  });
  if (rendered.kind === 'misconfigured') {
    throw new Misconfiguration(
      rendered.field === 'spec.userData' ? source : rendered.field,
      rendered.message,
    );
  }
  const bytes = Buffer.byteLength(rendered.text ?? '');
  if (bytes > MOST_BYTES) {
    throw new Misconfiguration(
      source,
      `with the node's settings, the boot data has ${bytes} bytes, but Azure takes ${MOST_BYTES}: have a short script fetch the rest`,
    );
  }
  return { own, text: rendered.text };
}

/** The user's own boot data, once it is known that it would not fail every launch. */
export async function checkedUserData(
  spec: WrittenAzureSpec,
  environment: Environment,
): Promise<string | undefined> {
  return (await render(spec, LEAST_NODE, environment)).own;
}

/** In base64. Its source is read anew for each launch, since a token may have just been replaced. */
export async function customData(
  spec: WrittenAzureSpec,
  { claim, instanceType, shape }: LaunchRequest,
  environment: Environment,
): Promise<string | undefined> {
  const settings = bootSettings(shape, claim.name);
  const kubelet = plannedKubelet(spec, instanceType.capacity);
  const { text } = await render(spec, { settings, kubelet, shape }, environment);
  return text === undefined ? undefined : Buffer.from(text).toString('base64');
}
