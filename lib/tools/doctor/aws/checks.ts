import { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { ServiceQuotasClient } from '@aws-sdk/client-service-quotas';
import { isEksVersion } from '../../../model/version.ts';
import { awsSettings, createAwsClients, type AwsSettings } from '../../../providers/ec2/clients.ts';
import type { Clock } from '../../../runtime/clock.ts';
import type { Ec2Installation } from '../ec2.ts';
import { unknown, type CheckResult, type Diagnosis } from '../finding.ts';
import { checkCluster, checkSubnets } from './cluster.ts';
import { orUnknown, type ExaminedAccount } from './examined-account.ts';
import { checkNodes } from './nodes.ts';
import { checkQueue } from './queue.ts';
import { checkQuota } from './quota.ts';
import { checkRoles } from './roles.ts';

const CHECKS: readonly (readonly [string, string, (account: ExaminedAccount) => Promise<Diagnosis[]>])[] = [
  ['aws-roles', 'the node roles', checkRoles],
  ['aws-subnets', 'the subnets', checkSubnets],
  ['aws-queue', 'the interruption queue', checkQueue],
  ['aws-quota', 'the vCPU quotas', checkQuota],
  ['aws-nodes', 'the running nodes', checkNodes],
];

const under = (check: string, diagnoses: Diagnosis[]): CheckResult[] =>
  diagnoses.map((each) => ({ check, ...each }));

function connect(settings: AwsSettings, clock: Clock): ExaminedAccount['aws'] {
  const clients = createAwsClients(settings, clock);
  // They share the handler for its timeouts, and the credentials so that those are fetched once.
  const { requestHandler, credentials } = clients.ec2.config;
  const shared = { region: settings.region, endpoint: settings.endpoint, requestHandler, credentials };
  return { ...clients, events: new EventBridgeClient(shared), quotas: new ServiceQuotasClient(shared) };
}

/** Only reads. The region is the one that `serve` runs with, and the credentials and the endpoint are the user's own. */
export async function checkAws(installation: Ec2Installation): Promise<CheckResult[]> {
  const { client, clock, serve, variables } = installation;
  const skipped = (cause: string, fix: string): CheckResult[] =>
    under('aws', [unknown(`Nothing was checked in AWS, since ${cause}.`, fix)]);
  const settings = awsSettings({ ...variables, AWS_REGION: serve?.region ?? variables.AWS_REGION });
  if (!settings)
    return skipped("neither Updraft's Deployment nor your environment names a region", 'Set AWS_REGION.');
  const clusterName = installation.clusterName ?? serve?.clusterName;
  if (!clusterName) return skipped("no Lease or Deployment shows the cluster's name", 'Give --cluster-name.');
  const aws = connect(settings, clock);
  if (!(await aws.ec2.config.credentials().catch(() => undefined)))
    return skipped(
      'you have no credentials for it, or they have expired',
      "Sign in to the cluster's account, or set AWS_PROFILE.",
    );

  const account = { ...installation, clusterName, aws, isEks: isEksVersion(await client.version()) };
  const { diagnoses, eks } = await checkCluster(account);
  // The credentials may be another account's, where everything else would seem to be missing too.
  if (diagnoses.some(({ result }) => result === 'fail')) return under('aws-cluster', diagnoses);
  const others = CHECKS.map(async ([check, what, run]) =>
    under(check, await orUnknown(what, run({ ...account, eks }))),
  );
  return [...under('aws-cluster', diagnoses), ...(await Promise.all(others)).flat()];
}
