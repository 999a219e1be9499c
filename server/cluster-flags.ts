import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { InvalidArgumentError, Option } from 'commander';
import { SCOPES, type Scope } from '../lib/model/pod-record.ts';
import type { ClusterFacts } from '../lib/providers/environment.ts';
import { flag } from './flags.ts';

export interface ClusterFlags {
  readonly clusterEndpoint?: string;
  /** The file's content. */
  readonly clusterCaFile?: string;
  readonly serviceCidr?: string;
  readonly kubernetesVersion?: string;
}

function clusterName(text: string): string {
  if (/^[A-Za-z0-9][\w.-]{0,99}$/.test(text)) return text;
  throw new InvalidArgumentError(
    'Use up to 100 letters, digits, "-", "_" or ".", and begin with a letter or digit.',
  );
}

function endpoint(text: string): string {
  if (/^https:\/\/\S+$/.test(text) && URL.canParse(text)) return text;
  throw new InvalidArgumentError('Give a URL, as in https://api.example.com:6443.');
}

/** Only the certificates: the text goes to every node, and the file may hold the key too. */
function certificates(path: string): string {
  try {
    const blocks = readFileSync(path, 'utf8').match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g);
    if (!blocks) throw new Error('it has no BEGIN CERTIFICATE line');
    return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch (error) {
    const cause = error instanceof Error ? error.message : String(error);
    throw new InvalidArgumentError(`Give a file of certificates in PEM form: ${cause}.`);
  }
}

function range(text: string): string {
  const [, address = '', bits] = /^(.+)\/(\d+)$/.exec(text) ?? [];
  if (isIP(address) && Number(bits) <= (isIP(address) === 4 ? 32 : 128)) return text;
  throw new InvalidArgumentError('Give a range, as in 10.100.0.0/16.');
}

function version(text: string): string {
  const [, minor] = /^v?(\d+\.\d+)(\.\d+)?$/.exec(text) ?? [];
  if (minor) return minor;
  throw new InvalidArgumentError('Give a version, as in 1.34.');
}

export function clusterNameFlag(description: string): Option {
  return flag('--cluster-name <name>', description).argParser(clusterName);
}

/** What boot data needs of the cluster. `otherwise` says what stands in for a flag that is left out. */
export function clusterFlags(otherwise: string): Option[] {
  const fact = (flags: string, what: string, parse: (text: string) => string): Option =>
    flag(flags, `${what} (default: ${otherwise})`).argParser(parse);
  return [
    fact('--cluster-endpoint <url>', 'where new nodes reach the API server', endpoint),
    fact('--cluster-ca-file <file>', "the API server's certificate authority", certificates),
    fact('--service-cidr <range>', "the cluster's range of Service addresses", range),
    fact('--kubernetes-version <version>', 'chooses the images that go by version', version),
  ];
}

export function givenFacts(flags: ClusterFlags): ClusterFacts {
  return {
    endpoint: flags.clusterEndpoint,
    certificateAuthority: flags.clusterCaFile,
    serviceCidr: flags.serviceCidr,
    version: flags.kubernetesVersion,
  };
}

export interface LiveOptions extends ClusterFlags {
  readonly clusterName: string;
  readonly kubeconfig?: string;
  readonly updraftNamespace: string;
  readonly scope: Scope;
}

export function kubeconfigFlag(): Option {
  return new Option(
    '--kubeconfig <file>',
    "default: KUBECONFIG, the pod's service account, or ~/.kube/config",
  );
}

export function connectionFlags(): Option[] {
  return [
    kubeconfigFlag(),
    new Option('--updraft-namespace <name>', 'the one that updraft serve runs in').default('updraft-system'),
  ];
}

/** For a command that reads a live cluster, and touches no machine. */
export function liveFlags(): Option[] {
  return [
    ...connectionFlags(),
    flag('--scope <scope>', 'the one that updraft serve runs with').choices(SCOPES).default('all'),
    clusterNameFlag('the one that updraft serve runs with').default('CLUSTER-NAME'),
  ];
}
