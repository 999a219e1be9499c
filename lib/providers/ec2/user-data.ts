import { gunzipSync, gzipSync } from 'node:zlib';
import { userDataProblem } from '../../api/boot-fields.ts';
import { bootstrapOf, type Ec2Spec } from '../../api/ec2-node-class.ts';
import { bootSettings, withFewerTwins } from '../../capacity/boot-settings.ts';
import { bootData, userDataOf } from '../bootstrap/boot-data.ts';
import type { BootRequest } from '../bootstrap/boot-request.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration, type LaunchRequest } from '../provider.ts';
import { plannedKubelet } from '../reservations.ts';
import type { Account, Ec2LaunchTemplate } from './account.ts';
import { bottlerocketRelease, type NodeImage } from './images.ts';
import type { ClassSettings } from './settings.ts';

/** EC2's limit, before base64. */
const MOST_BYTES = 16 * 1024;
const MOST_UNPACKED_BYTES = 64 * MOST_BYTES;

export const isGzip = (bytes: Buffer): boolean => bytes[0] === 0x1f && bytes[1] === 0x8b;

/** Terraform's cloudinit_config compresses by default. */
function unpacked(base64: string): string {
  const bytes = Buffer.from(base64, 'base64');
  if (!isGzip(bytes)) return bytes.toString();
  try {
    return gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED_BYTES }).toString();
  } catch {
    throw new Misconfiguration(
      'spec.launchTemplate',
      'its user data is compressed, and damaged or too large',
    );
  }
}

function sourceOf({ userData, userDataFrom }: Ec2Spec): string {
  if (userDataFrom) return 'spec.userDataFrom';
  return userData === undefined ? 'spec.launchTemplate' : 'spec.userData';
}

async function textOf(
  account: Account,
  spec: Ec2Spec,
  environment: Environment,
): Promise<string | undefined> {
  const name = spec.userDataFrom?.ssmParameter;
  if (name) {
    const text = await account.parameter(name);
    if (text !== undefined) return text;
    throw new Misconfiguration(
      'spec.userDataFrom.ssmParameter',
      `there is no parameter ${name} in this region`,
    );
  }
  return userDataOf(spec, environment);
}

/** The user's own boot data: the class's, or else the template's. A plan without an account needs none. */
export async function readUserData(
  account: Account,
  spec: Ec2Spec,
  template: Ec2LaunchTemplate | undefined,
  environment: Environment,
): Promise<string | undefined> {
  const family = bootstrapOf(spec);
  if (family === 'None' || !account.live) return undefined;
  const inTemplate = template?.data.UserData;
  const text = (await textOf(account, spec, environment)) ?? (inTemplate ? unpacked(inTemplate) : undefined);
  if (text === undefined && family === 'Template') {
    throw new Misconfiguration(
      'spec.bootstrap',
      'Template needs a script, but the launch template has no user data',
    );
  }
  const problem = text && userDataProblem(family, text);
  if (problem) throw new Misconfiguration(sourceOf(spec), `the user data ${problem}`);
  if (text) packed({ spec, template }, text, 'the user data');
  return text;
}

/** Text that is too long is compressed, for the EKS images and for an image whose template shows that it reads gzip. */
function packed(
  { spec, template }: Pick<ClassSettings, 'spec' | 'template'>,
  text: string,
  what: string,
): Buffer {
  const plain = Buffer.from(text);
  if (plain.length <= MOST_BYTES) return plain;
  const readsGzip =
    bootstrapOf(spec) !== 'Template' || isGzip(Buffer.from(template?.data.UserData ?? '', 'base64'));
  const bytes = readsGzip ? gzipSync(plain, { level: 9 }) : plain;
  if (bytes.length <= MOST_BYTES) return bytes;
  throw new Misconfiguration(
    sourceOf(spec),
    `${what} has ${bytes.length} bytes${readsGzip ? ' when compressed' : ''}, but EC2 takes ${MOST_BYTES}: have a short script fetch the rest`,
  );
}

type Node = Pick<BootRequest, 'settings' | 'kubelet' | 'shape' | 'userData'>;

function render(settings: ClassSettings, image: NodeImage | undefined, node: Node): Buffer | undefined {
  const { spec, cluster } = settings;
  const rendered = bootData({
    ...node,
    family: bootstrapOf(spec),
    cluster,
    localDisks: spec.instanceStorePolicy,
    release: bottlerocketRelease(spec, image),
  });
  if (rendered.kind === 'misconfigured') {
    const cause = rendered.field === 'spec.bootstrap' && cluster.problem ? `${cluster.problem}, and ` : '';
    throw new Misconfiguration(rendered.field, cause + rendered.message);
  }
  return rendered.text === undefined
    ? undefined
    : packed(settings, rendered.text, "with the node's settings, the user data");
}

const LEAST_NODE: Node = {
  settings: { labels: {}, taints: [], maxPods: 1, hugepages: {} },
  shape: { instanceType: '', zone: '', capacityType: 'on-demand' },
};

/** Finds what would fail every launch, such as a missing fact of the cluster, before a pod depends on one. */
export function tryUserData(settings: ClassSettings): void {
  const { spec, images, userData } = settings;
  render(settings, images[0], { ...LEAST_NODE, kubelet: spec.kubelet, userData });
}

/** In base64. A Secret is read anew for each launch, since its token may have just been replaced. */
export async function renderUserData(
  { claim, instanceType, shape }: LaunchRequest,
  settings: ClassSettings,
  image: NodeImage | undefined,
  environment: Environment,
): Promise<string | undefined> {
  const { spec, userData } = settings;
  const fresh = spec.userDataFrom?.secretKeyRef && (await userDataOf(spec, environment));
  const node = {
    settings: bootSettings(shape, claim.name),
    kubelet: plannedKubelet(spec, instanceType.capacity),
    shape,
    userData: fresh ?? userData,
  };
  try {
    return render(settings, image, node)?.toString('base64');
  } catch {
    // Karpenter's keys may be what takes it past the limit, and the Node gets those as it registers. Any other fault repeats.
    return render(settings, image, { ...node, settings: withFewerTwins(node.settings) })?.toString('base64');
  }
}
