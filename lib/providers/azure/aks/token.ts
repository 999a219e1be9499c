import type { WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import { TOKEN_PATTERN } from '../../../api/user-data/kubeadm.ts';
import { Secrets } from '../../../kube/builtin-types.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { userDataOf } from '../../bootstrap/boot-data.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';

type Sources = Pick<Environment, 'secret' | 'configMap' | 'objects' | 'clock'>;

const TOKEN = new RegExp(`^${TOKEN_PATTERN}$`);
const HOW_TO_NAME =
  "set the chart's azure.bootstrapTokenSecret to the name that `kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token` shows";

/** RBAC cannot select Secrets by type, so Updraft is given the name of one, and the right to read only that. */
async function clustersToken({ objects, clock }: Sources, name: string | undefined): Promise<string> {
  const refuse = (problem: string): never => {
    throw new Misconfiguration(
      'spec.aks',
      `${problem}: ${HOW_TO_NAME}, or give one in userDataFrom.secretKeyRef`,
    );
  };
  if (!name) return refuse('a node needs a bootstrap token to join');
  const secret = await objects
    .get(Secrets, { namespace: 'kube-system', name })
    .catch((error: unknown) =>
      hasStatus(error, 403)
        ? refuse(`Updraft may not read the Secret kube-system/${name}`)
        : Promise.reject(error),
    );
  const value = (key: string): string => Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
  const token = `${value('token-id')}.${value('token-secret')}`;
  if (!TOKEN.test(token)) refuse(`kube-system has no bootstrap token ${name}`);
  if (Date.parse(value('expiration')) <= clock.now()) refuse(`the bootstrap token ${name} has expired`);
  return token;
}

/** The class's own token, or else AKS's. No refusal quotes it. */
export async function bootstrapToken(
  spec: WrittenAzureSpec,
  sources: Sources,
  variables: NodeJS.ProcessEnv,
): Promise<string> {
  const own = (await userDataOf(spec, sources))?.trim();
  if (own === undefined) return clustersToken(sources, variables.AKS_BOOTSTRAP_TOKEN_SECRET);
  if (TOKEN.test(own)) return own;
  throw new Misconfiguration(
    'spec.userDataFrom',
    'for bootstrap AKS the key must hold a bootstrap token and nothing else, as in abcdef.0123456789abcdef',
  );
}
