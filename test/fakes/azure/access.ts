// The actions that Azure checks a caller's roles for.
import { typeOf } from './wire.ts';

const VERBS = { GET: 'read', PUT: 'write', PATCH: 'write', DELETE: 'delete' };

/** A write also needs a right to each resource that its body names. */
const LINKED = {
  subnets: 'join/action',
  networkSecurityGroups: 'join/action',
  backendAddressPools: 'join/action',
  networkInterfaces: 'join/action',
  userAssignedIdentities: 'assign/action',
  images: 'read',
  versions: 'read',
  snapshots: 'read',
  disks: 'write',
  diskEncryptionSets: 'read',
};

/** A disk that is copied from a snapshot needs these on it too (kubernetes/kubernetes, issue 93020). */
const COPYING = ['disks', 'snapshots'].map((type) => `Microsoft.Compute/${type}/beginGetAccess/action`);

export function actionsOf({ method, path, body }) {
  // Prices are open to all.
  if (path.startsWith('/api/')) return [];
  const [, gallery, versions = ''] =
    /\/((?:community|shared)Galleries)\/[^/]+\/images\/[^/]+(\/versions)?/.exec(path) ?? [];
  if (gallery) return [`Microsoft.Compute/locations/${gallery}/images${versions}/read`];
  const named = JSON.stringify(body ?? {}).match(/(?<=")\/subscriptions\/[^"]+/g) ?? [];
  const linked = named.map(typeOf).map((type) => `${type}/${LINKED[type.split('/').at(-1)]}`);
  const copies = body?.properties?.storageProfile?.dataDisks?.some(
    ({ createOption }) => createOption === 'Copy',
  );
  return [`${typeOf(path)}/${VERBS[method]}`, ...linked, ...(copies ? COPYING : [])];
}
