// Whether a new node would have a bootstrap token that the API server takes. No finding quotes a token's secret half.
import { TOKEN_PATTERN } from '../../../api/user-data/kubeadm.ts';
import { Secrets } from '../../../kube/builtin-types.ts';
import { failing, ok, unknown, warn, type Diagnosis } from '../finding.ts';
import type { ExaminedClass } from './examined-class.ts';

const TOKEN = new RegExp(`\\b${TOKEN_PATTERN}\\b`);

async function read(
  { client }: ExaminedClass,
  namespace: string,
  name: string,
): Promise<Record<string, string> | undefined> {
  const secret = await client.get(Secrets, { namespace, name });
  return (
    secret &&
    Object.fromEntries(
      Object.entries(secret.data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
    )
  );
}

/** The API server knows a token by its Secret in kube-system ("Authenticating with Bootstrap Tokens", on kubernetes.io). */
async function checkKnown(
  examined: ExaminedClass,
  name: string,
  secretHalf: string | undefined,
  fix: string,
): Promise<Diagnosis> {
  const known = await read(examined, 'kube-system', name);
  const token = `The token of ${examined.subject}, kube-system/${name},`;
  if (!known) return failing(`${token} does not exist, so no node can join.`, fix);
  if (secretHalf !== undefined && known['token-secret'] !== secretHalf)
    return failing(`${token} differs from the class's copy.`, fix);
  if (known['usage-bootstrap-authentication'] !== 'true')
    return failing(`${token} may not be used to sign in.`, fix);
  if (!known.expiration) return ok(`${token} is valid, and does not expire.`);
  return Date.parse(known.expiration) > examined.clock.now()
    ? warn(`${token} expires at ${known.expiration}, after which no node can join.`, fix)
    : failing(`${token} expired at ${known.expiration}.`, fix);
}

export async function checkToken(examined: ExaminedClass): Promise<Diagnosis[]> {
  const { spec, namespace, serve, subject, shadow } = examined;
  const ref = spec.userDataFrom?.secretKeyRef;
  if (shadow || !['AKS', 'Kubeadm'].includes(spec.bootstrap)) return [];
  if (ref) {
    const fix = `Put a current token into the key ${ref.key} of the Secret ${namespace}/${ref.name}.`;
    const text = (await read(examined, namespace, ref.name))?.[ref.key];
    const [token] = TOKEN.exec(text ?? '') ?? [];
    const [id, secretHalf] = token?.split('.') ?? [];
    // For AKS the key holds the token and nothing else.
    if (id && (spec.bootstrap === 'Kubeadm' || token === text?.trim()))
      return [await checkKnown(examined, `bootstrap-token-${id}`, secretHalf, fix)];
    // kubeadm's configuration can sign a node in by other means.
    if (text && spec.bootstrap === 'Kubeadm') return [];
    return [failing(`The Secret ${ref.name} holds no token for ${subject}.`, fix)];
  }
  if (spec.bootstrap !== 'AKS') return [];
  const fix =
    "Set the chart's azure.bootstrapTokenSecret to a name from: kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token";
  if (serve?.bootstrapTokenSecret)
    return [await checkKnown(examined, serve.bootstrapTokenSecret, undefined, fix)];
  return [
    serve
      ? failing(`${subject} has no bootstrap token, so no node can join.`, fix)
      : unknown(`No Deployment shows the bootstrap token of ${subject}.`, fix),
  ];
}
