import { Deployments } from '../../kube/builtin-types.ts';
import { hasStatus, isNotFound } from '../../kube/errors.ts';
import { NAME } from '../../kube/installation.ts';
import { describeError } from '../../runtime/logger.ts';
import { checkDrains, checkOfPools, diagnoseBreakers, diagnosePauses, diagnoseRolls } from './activity.ts';
import { checkAzure } from './azure/checks.ts';
import { checkCertificates } from './certificates.ts';
import { checkDefinitions } from './definitions.ts';
import { checkEc2 } from './ec2.ts';
import {
  unknown,
  type CheckResult,
  type Diagnosis,
  type Examined,
  type ExaminedInstallation,
} from './finding.ts';
import { checkOverlays, checkPools } from './objects.ts';
import { checkPermissions } from './permissions.ts';
import { checkAutoscalers, checkExtender, checkLeader, checkPlacement } from './processes.ts';
import { serveSettings } from './serve-settings.ts';
import { checkMutation, checkValidation } from './webhooks.ts';

/** Without a Deployment to read, it is taken for a full installation that issues its own certificate. */
export async function withDeployment(installation: ExaminedInstallation): Promise<Examined> {
  const { client, namespace } = installation;
  const deployment = await client.get(Deployments, { namespace, name: NAME }).catch(() => undefined);
  const { containers = [], volumes = [] } = deployment?.spec?.template.spec ?? {};
  const serve = containers.find(({ args }) => args?.[0] === 'serve');
  return {
    ...installation,
    serve: serve && serveSettings(serve),
    shadow: containers.some(({ args }) => args?.includes('--shadow')),
    tlsSecret: volumes.find(({ name }) => name === 'serving')?.secret?.secretName ?? `${NAME}-tls`,
  };
}

const CHECKS: Record<string, (installation: Examined) => Promise<Diagnosis[]>> = {
  crds: checkDefinitions,
  permissions: checkPermissions,
  placement: checkPlacement,
  leader: checkLeader,
  'mutating-webhook': checkMutation,
  'validating-webhook': checkValidation,
  certificates: checkCertificates,
  extender: checkExtender,
  pools: checkPools,
  pauses: checkOfPools(diagnosePauses),
  rolls: checkOfPools(diagnoseRolls),
  breakers: checkOfPools(diagnoseBreakers),
  drains: checkDrains,
  overlays: checkOverlays,
  autoscalers: checkAutoscalers,
};

/** Shadow mode has none of what the others look at, and is meant to run beside another autoscaler. */
const IN_SHADOW = ['crds', 'permissions', 'placement', 'pools', 'overlays'];

function unchecked(error: unknown): Diagnosis {
  const message = `Could not check: ${describeError(error)}`;
  if (hasStatus(error, 403)) return unknown(message, 'Run this again as a user who may make that request.');
  return unknown(message, isNotFound(error) ? 'Create what is missing, the CRDs first.' : 'Run this again.');
}

/** Throws if the API server does not answer. After that, no check's failure stops another. */
export async function examine(installation: ExaminedInstallation): Promise<CheckResult[]> {
  await installation.client.version();
  const examined = await withDeployment(installation);
  const checks = Object.entries(CHECKS).filter(([check]) => !examined.shadow || IN_SHADOW.includes(check));
  const findings = checks.map(async ([check, run]) => {
    const diagnoses = await run(examined).catch((error: unknown) => [unchecked(error)]);
    return diagnoses.map((diagnosis) => ({ check, ...diagnosis }));
  });
  const inAws = checkEc2(examined).catch((error: unknown) => [{ check: 'aws', ...unchecked(error) }]);
  const inAzure = checkAzure(examined).catch((error: unknown) => [{ check: 'azure', ...unchecked(error) }]);
  return (await Promise.all([...findings, inAws, inAzure])).flat();
}
