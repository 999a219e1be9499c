import { AzureNodeClasses, type AzureNodeClass } from '../../../api/azure-node-class.ts';
import { completeClass } from '../../../providers/azure/aks/complete.ts';
import { AzureConnection } from '../../../providers/azure/clients.ts';
import { identityOf, isPlain } from '../../../providers/azure/connection.ts';
import { Misconfiguration } from '../../../providers/provider.ts';
import { cloudInstallation, type CloudInstallation } from '../cloud-installation.ts';
import { ok, unknown, type CheckResult, type Diagnosis, type Examined } from '../finding.ts';
import { diagnoseError, type ExaminedClass } from './examined-class.ts';
import { checkIdentity } from './identity.ts';
import { checkCoreQuota } from './quota.ts';
import { checkGroup, checkImage, checkSubnet } from './resources.ts';
import { checkToken } from './token.ts';

const CHECKS: readonly (readonly [string, string, (examined: ExaminedClass) => Promise<Diagnosis[]>])[] = [
  ['azure-identity', "the controller's identity", checkIdentity],
  ['azure-group', 'the resource group', checkGroup],
  ['azure-token', 'the bootstrap token', checkToken],
  ['azure-subnet', 'the subnet', checkSubnet],
  ['azure-image', 'the image', checkImage],
  ['azure-quota', 'the quota', checkCoreQuota],
];

async function checkClass(
  installation: CloudInstallation<AzureNodeClass>,
  connection: AzureConnection,
  { metadata: { name }, spec: written }: AzureNodeClass,
): Promise<CheckResult[]> {
  const subject = `${AzureNodeClasses.kind}/${name}`;
  const pools = installation.pools.filter(({ spec }) => spec.template.spec.nodeClassRef.name === name);
  let examined: ExaminedClass;
  try {
    const { client, variables } = installation;
    examined = {
      ...installation,
      ...(await completeClass(written, { connection, client, variables })),
      connection,
      subject,
      pools,
    };
  } catch (error) {
    // Every other check needs what the cluster would have told.
    return [{ check: 'azure-cluster', ...diagnoseError(subject, 'the AKS cluster', error) }];
  }
  const { cluster } = examined;
  const ofCluster =
    cluster &&
    ok(
      `${subject} names this cluster, ${written.aks?.cluster}, whose network (${cluster.podNetwork}) Updraft supports.`,
    );
  const others = CHECKS.map(async ([check, what, run]) => {
    const diagnoses = await run(examined).catch((error: unknown) => [diagnoseError(subject, what, error)]);
    return diagnoses.map((each) => ({ check, ...each }));
  });
  return [
    ...(ofCluster ? [{ check: 'azure-cluster', ...ofCluster }] : []),
    ...(await Promise.all(others)).flat(),
  ];
}

/** Only reads, as the user's own identity. The connection loads Azure's SDK when a class first needs it. */
export async function checkAzure(examined: Examined): Promise<CheckResult[]> {
  const installation = await cloudInstallation(examined, AzureNodeClasses);
  if (!installation) return [];
  const connection = new AzureConnection({}, examined.variables);
  const { resourceManager } = connection.endpoints();
  try {
    if (!isPlain(resourceManager)) identityOf(examined.variables);
  } catch (error) {
    if (!(error instanceof Misconfiguration)) throw error;
    const fix = 'Run az login, and then this with AZURE_TOKEN_CREDENTIALS=AzureCliCredential.';
    return [
      {
        check: 'azure',
        ...unknown('Nothing was checked in Azure, since you have chosen no identity for it.', fix),
      },
    ];
  }
  const findings: CheckResult[] = [];
  // In turn, since the reads count against the user's allowance at Resource Manager.
  for (const nodeClass of installation.classes)
    findings.push(...(await checkClass(installation, connection, nodeClass)));
  return findings;
}
