import type { AzureSpec, WrittenAzureSpec } from '../../api/azure-node-class.ts';
import { bootSettings } from '../../capacity/boot-settings.ts';
import { bootData, userDataOf } from '../bootstrap/boot-data.ts';
import { missingFact, type BootRequest } from '../bootstrap/boot-request.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration, type LaunchRequest } from '../provider.ts';
import { plannedKubelet } from '../reservations.ts';
import { aksBoothook } from './aks/node-config.ts';
import { aksKubelet, type AksSettings } from './aks/node.ts';
import { bootstrapToken } from './aks/token.ts';
import { STREAMING_FOR_KUBEADM, STREAMING_FOR_TEMPLATE } from './streaming.ts';

/** Azure's limit, before base64. */
const MOST_BYTES = 65_535;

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
  if (spec.bootstrap === 'AKS') throw new Error('the boot data of an AKS class needs its cluster');
  const { enabled: streams } = spec.artifactStreaming;
  const source = spec.userDataFrom ? 'spec.userDataFrom' : 'spec.userData';
  const own = await userDataOf(spec, environment);
  const rendered = bootData({
    ...node,
    family: spec.bootstrap,
    cluster: { ...(await environment.clusterFacts()), name: environment.clusterName },
    userData: own,
    prelude: streams && spec.bootstrap === 'Template' ? STREAMING_FOR_TEMPLATE : undefined,
    beforeJoin: streams ? STREAMING_FOR_KUBEADM : undefined,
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

/** The secret and the certificate that an AKS node joins with. Throws a Misconfiguration if either is missing. */
export async function aksCredentials(
  spec: WrittenAzureSpec,
  environment: Environment,
): Promise<{ token: string; certificateAuthority: string }> {
  const { certificateAuthority } = await environment.clusterFacts();
  const { field, message } = missingFact('certificateAuthority');
  if (!certificateAuthority) throw new Misconfiguration(field, message);
  return { certificateAuthority, token: await bootstrapToken(spec, environment, process.env) };
}

/** In base64. The token is read anew for each launch. */
export async function aksCustomData(
  spec: AzureSpec,
  aks: AksSettings,
  { claim, instanceType, shape }: LaunchRequest,
  environment: Environment,
): Promise<string> {
  const text = aksBoothook({
    spec,
    aks,
    size: shape.instanceType,
    settings: bootSettings(shape, claim.name),
    kubelet: aksKubelet(spec.kubelet, instanceType.capacity),
    ...(await aksCredentials(spec, environment)),
  });
  const bytes = Buffer.byteLength(text);
  if (bytes <= MOST_BYTES) return Buffer.from(text).toString('base64');
  throw new Misconfiguration(
    'spec.aks',
    `with the node's labels and the cluster's trusted certificates, the boot data has ${bytes} bytes, but Azure takes ${MOST_BYTES}`,
  );
}
