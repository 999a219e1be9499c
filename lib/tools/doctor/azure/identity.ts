// Whether the controller can sign in to Azure, and may do what a launch takes.
import type { ManagedCluster } from '@azure/arm-containerservice';
import { Deployments, ServiceAccounts } from '../../../kube/builtin-types.ts';
import { NAME } from '../../../kube/installation.ts';
import { groupBy } from '../../../model/grouped.ts';
import { someOf } from '../../../model/messages.ts';
import { groupOfId } from '../../../providers/azure/aks/find-cluster.ts';
import { failing, orElse, unknown, warn, type Diagnosis } from '../finding.ts';
import { variableOf } from '../serve-settings.ts';
import { federationsOf, managedIdentityOf, missingRights, type Right } from './access.ts';
import { groupIdOf, type ExaminedClass } from './examined-class.ts';

const CLIENT_ID = 'azure.workload.identity/client-id';
const USE = 'azure.workload.identity/use';

/** The whole of the managed cluster, of which a launch keeps only a part. */
export async function managedClusterOf({
  connection,
  spec,
  cluster,
}: ExaminedClass): Promise<ManagedCluster | undefined> {
  if (!cluster || !spec.aks) return undefined;
  const { containerService } = await connection.patient(spec.subscriptionID);
  return containerService.managedClusters.get(groupOfId(cluster.id)?.resourceGroup ?? '', spec.aks.cluster);
}

/** One or more rights for each scope that a class needs a role on. Shadow mode needs only those that read. */
function rightsOf(examined: ExaminedClass): Right[] {
  const { spec, cluster, shadow } = examined;
  const on = (scope: string | undefined, ...actions: string[]): Right[] =>
    scope ? actions.map((action) => [`Microsoft.${action}`, scope]) : [];
  const managing = (type: string): string[] => ['read', 'write', 'delete'].map((verb) => `${type}/${verb}`);
  const { id: image } = spec.image;
  const rights = [
    ...on(`/subscriptions/${spec.subscriptionID}`, 'Compute/skus/read'),
    ...on(
      groupIdOf(examined),
      ...managing('Compute/virtualMachines'),
      ...managing('Network/networkInterfaces'),
    ),
    ...on(spec.subnetID, 'Network/virtualNetworks/subnets/join/action'),
    ...on(spec.networkSecurityGroupID, 'Network/networkSecurityGroups/join/action'),
    ...spec.identities.flatMap((id) => on(id, 'ManagedIdentity/userAssignedIdentities/assign/action')),
    ...spec.dataDisks.flatMap(({ snapshotID }) => on(snapshotID, 'Compute/snapshots/read')),
    ...on(
      image,
      /\/galleries\//i.test(image ?? '') ? 'Compute/galleries/images/versions/read' : 'Compute/images/read',
    ),
    ...on(cluster?.id, 'ContainerService/managedClusters/read'),
    ...on(cluster && spec.subnetID.replace(/\/subnets\/[^/]+$/i, ''), 'Network/virtualNetworks/read'),
    ...on(
      cluster && groupIdOf(examined, cluster.nodeResourceGroup),
      'Network/networkSecurityGroups/read',
      'Network/loadBalancers/read',
      'Network/loadBalancers/backendAddressPools/join/action',
    ),
  ];
  return rights.filter(([action]) => !shadow || action.endsWith('/read'));
}

async function checkRights(examined: ExaminedClass, principalId: string): Promise<Diagnosis[]> {
  const missing = await missingRights(examined, principalId, rightsOf(examined));
  return groupBy(missing, ([, scope]) => scope).map((rights) => {
    const [[, scope]] = rights;
    const role = groupOfId(scope) ? 'Updraft' : "'Updraft catalog reader'";
    return failing(
      `${examined.subject} needs ${someOf(rights.map(([action]) => action))} on ${scope}, which no role of the controller's gives.`,
      `Bring the roles up to date with deploy/azure, and run az role assignment create --assignee ${principalId} --role ${role} --scope ${scope}`,
    );
  });
}

async function checkFederation(examined: ExaminedClass, identity: string): Promise<Diagnosis[]> {
  const cluster = await managedClusterOf(examined);
  if (cluster && !cluster.securityProfile?.workloadIdentity?.enabled)
    return [
      failing(
        `${cluster.name} has workload identity turned off.`,
        "Run az aks update --enable-oidc-issuer --enable-workload-identity, and restart Updraft's pods.",
      ),
    ];
  const subject = `system:serviceaccount:${examined.namespace}:${examined.serviceAccount}`;
  const issuer = cluster?.oidcIssuerProfile?.issuerURL;
  const federations = await federationsOf(examined, identity);
  // Entra compares both letter for letter, the issuer's last slash too.
  if (federations.some((each) => each.subject === subject && (!issuer || each.issuer === issuer))) return [];
  const place = `--identity-name ${identity.split('/').at(-1)} --resource-group ${groupOfId(identity)?.resourceGroup}`;
  return [
    failing(
      `The controller's identity has no federated credential for ${subject} of this cluster.`,
      `Run az identity federated-credential create --name updraft ${place} --issuer ${issuer ?? 'ISSUER'} --subject ${subject}`,
    ),
  ];
}

export async function checkIdentity(examined: ExaminedClass): Promise<Diagnosis[]> {
  const { client, namespace, serviceAccount, subject } = examined;
  const pod = (await client.get(Deployments, { namespace, name: NAME }))?.spec?.template;
  const serve = pod?.spec?.containers.find(({ args }) => args?.[0] === 'serve');
  const byHand = 'Compare its role assignments with docs/azure.md.';
  if (!serve) return [unknown("No Deployment shows the controller's identity.", byHand)];
  const account = await client.get(ServiceAccounts, { namespace, name: serviceAccount });
  const [annotated, variable] = [
    account?.metadata?.annotations?.[CLIENT_ID],
    variableOf(serve, 'AZURE_CLIENT_ID'),
  ];
  const [clientId, isFederated] = [variable ?? annotated, pod?.metadata?.labels?.[USE] === 'true'];
  const setValue = "Set the chart's value azure.clientId.";
  if (!clientId) {
    const isHidden =
      serve.envFrom?.length ||
      serve.env?.some(({ name }) => /^AZURE_(CLIENT_ID|TOKEN_CREDENTIALS)$/.test(name));
    return [
      isHidden
        ? unknown("The Deployment does not show the controller's client id.", byHand)
        : failing('The controller has no Azure identity.', setValue),
    ];
  }
  if (!variable && !isFederated)
    return [failing(`Updraft's pods lack the label ${USE}, so they are given no identity.`, setValue)];
  const identity = await managedIdentityOf(examined, clientId);
  if (!identity)
    return [
      warn(
        `You can see no managed identity of client id ${clientId} in the subscription, so its roles were not checked.`,
        `Check the id. If it is an application's or another subscription's: ${byHand}`,
      ),
    ];
  const problems = [
    ...(isFederated ? await checkFederation(examined, identity.id) : []),
    ...(await checkRights(examined, identity.principalId)),
  ];
  return orElse(
    problems,
    `The controller's identity, ${identity.id.split('/').at(-1)}, has roles on all that ${subject} uses.`,
  );
}
