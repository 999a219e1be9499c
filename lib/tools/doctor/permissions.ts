import { z } from 'zod';
import { Balloons } from '../../api/balloon.ts';
import { CapacityBuffers } from '../../api/capacity-buffer.ts';
import { NodeClaims } from '../../api/node-claim.ts';
import { NODE_CLASS_KINDS } from '../../api/node-class.ts';
import { NodeOverlays } from '../../api/node-overlay.ts';
import { NodePools } from '../../api/node-pool.ts';
import { createCaches, LEARNED_CONFIG_MAP } from '../../fleet/live/caches.ts';
import { historyPageName } from '../../fleet/live/history-pages.ts';
import { BUFFER_TARGETS } from '../../kube/buffer-targets.ts';
import * as builtin from '../../kube/builtin-types.ts';
import { NAME } from '../../kube/installation.ts';
import type { ResourceType } from '../../kube/resource-type.ts';
import { groupBy } from '../../model/grouped.ts';
import { ProvisioningRequests } from '../../model/provisioning-request.ts';
import { createLogger } from '../../runtime/logger.ts';
import { failing, ok, warn, type Diagnosis, type Examined, type ExaminedInstallation } from './finding.ts';

const Reviews: ResourceType = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SubjectAccessReview',
  plural: 'subjectaccessreviews',
  namespaced: false,
};
const answer = z.object({ status: z.object({ allowed: z.boolean() }) });

interface Access {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string | undefined;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

function may(verbs: string[], { apiVersion, plural }: ResourceType, where: Partial<Access> = {}): Access[] {
  const group = apiVersion.includes('/') ? apiVersion.replace(/\/.*/, '') : '';
  return verbs.map((verb) => ({ verb, group, resource: plural, ...where }));
}

/** Taken from the caches themselves, which are built here and never run. */
function watches({ client, clock, namespace }: ExaminedInstallation): Access[] {
  const { watched } = createCaches({ client, clock, namespace, logger: createLogger('silent') });
  return watched.flatMap(({ type, namespace: within, selectors }) => {
    const name = /^metadata\.name=(.+)/.exec(selectors?.fieldSelector ?? '')?.[1];
    return may(['list', 'watch'], type, { namespace: within, name });
  });
}

/** What the worker does besides, on any provider. */
function actions({ namespace }: ExaminedInstallation): Access[] {
  const withStatus = [builtin.Nodes, NodePools, NodeClaims, NodeOverlays, Balloons, ...NODE_CLASS_KINDS];
  return [
    ...withStatus.flatMap((type) => may(['patch'], type, { subresource: 'status' })),
    ...may(['get', 'create', 'patch', 'delete'], NodeClaims),
    ...may(['get', 'patch'], NodePools),
    ...may(['patch'], ProvisioningRequests, { subresource: 'status' }),
    ...may(['patch'], CapacityBuffers, { subresource: 'status' }),
    ...[CapacityBuffers, ...Object.values(BUFFER_TARGETS)].flatMap((type) => may(['get'], type)),
    ...may(['get', 'patch', 'delete'], builtin.Nodes),
    ...may(['get', 'create', 'patch', 'delete'], builtin.Pods),
    ...may(['create'], builtin.Pods, { subresource: 'eviction' }),
    ...may(['create', 'patch'], builtin.Events),
    ...may(['get', 'list', 'watch'], builtin.CustomResourceDefinitions, {
      name: `${NodeClaims.plural}.updraft.dev`,
    }),
    ...[builtin.Leases, builtin.ConfigMaps].flatMap((type) => may(['create'], type, { namespace })),
    ...may(['get', 'update'], builtin.Leases, { namespace, name: NAME }),
    ...may(['patch'], builtin.ConfigMaps, { namespace, name: LEARNED_CONFIG_MAP }),
    ...may(['get', 'patch'], builtin.ConfigMaps, { namespace, name: historyPageName(0) }),
  ];
}

function describe(denied: readonly Access[]): string {
  const target = ({ resource, group, subresource, namespace }: Access): string =>
    [resource, group && `.${group}`, subresource && `/${subresource}`, namespace && ` in ${namespace}`].join(
      '',
    );
  return groupBy(denied, target)
    .map((alike) => `${alike.map(({ verb }) => verb).join(', ')} ${target(alike[0])}`)
    .join('; ');
}

export async function checkPermissions(installation: Examined): Promise<Diagnosis[]> {
  const { client, namespace, serviceAccount: name } = installation;
  const account = `ServiceAccount ${namespace}/${name}`;
  if (!(await client.get(builtin.ServiceAccounts, { namespace, name }))) {
    const fix = 'If Updraft runs in the cluster, give --updraft-namespace and --service-account.';
    return [warn(`There is no ${account}, so no permission was checked.`, fix)];
  }
  const user = `system:serviceaccount:${namespace}:${name}`;
  const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${namespace}`];
  const needed = [...watches(installation), ...(installation.shadow ? [] : actions(installation))];
  const allowed = await Promise.all(
    needed.map(async (resourceAttributes) => {
      const review = { metadata: {}, spec: { user, groups, resourceAttributes } };
      return answer.parse(await client.create(Reviews, review)).status.allowed;
    }),
  );
  const denied = needed.filter((_access, i) => !allowed[i]);
  if (denied.length === 0) return [ok(`${account} has the ${needed.length} permissions that were checked.`)];
  return [
    failing(
      `${account} may not: ${describe(denied)}.`,
      "Apply this version's chart, or add these to its roles.",
    ),
  ];
}
