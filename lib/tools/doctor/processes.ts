// Who is running: Updraft's leader, its scheduler, and anybody else who buys nodes.
import { NAME } from '../../kube/installation.ts';
import {
  AUTOSCALER_LEASES,
  AUTOSCALER_STATUS,
  autoscalerOfLease,
  autoscalerOfStatus,
  runningAutoscaler,
  type OtherAutoscaler,
} from '../../model/other-autoscaler.ts';
import { ConfigMaps, Deployments, Leases, Nodes, Pods } from '../../kube/builtin-types.ts';
import { Label } from '../../model/labels.ts';
import { someOf } from '../../model/messages.ts';
import { parseVersion } from '../../model/version.ts';
import { SECOND, sleep } from '../../runtime/clock.ts';
import { failing, ok, orElse, unknown, warn, type Diagnosis, type ExaminedInstallation } from './finding.ts';

const OTHER_AUTOSCALERS = ['karpenter', 'cluster-autoscaler'];
const KARPENTER_POOL = 'karpenter.sh/nodepool';
const SCHEDULER = 'kube-scheduler';
const CALLS = 'updraft_http_requests_total{route="/scheduler/filter"}';

/** `helm upgrade` refuses to leave Updraft's pods with only Karpenter's nodes, but a rendered chart cannot check. */
export async function checkPlacement({ client, namespace }: ExaminedInstallation): Promise<Diagnosis[]> {
  const labelSelector = `app.kubernetes.io/name in (${NAME},${NAME}-scheduler)`;
  const waiting = (await client.list(Pods, { namespace, labelSelector }))
    .filter(({ status }) => status?.conditions?.some(({ reason }) => reason === 'Unschedulable'))
    .filter(({ spec }) =>
      spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms.some(
        ({ matchExpressions }) => matchExpressions?.some(({ key }) => key === KARPENTER_POOL),
      ),
    )
    .map(({ metadata }) => metadata?.name ?? '');
  if (waiting.length === 0) return [];
  const karpenters = await client.list(Nodes, { labelSelector: `${KARPENTER_POOL},!${Label.managed}` });
  if (karpenters.length === 0) return [];
  return [
    warn(
      `No node takes ${someOf(waiting)}, since Updraft's pods keep off Karpenter's nodes and no other fits.`,
      "Add a node group for them, or set the chart's allowKarpenterNodes=true.",
    ),
  ];
}

/** It waits to see a renewal, since this machine's clock may not agree with the leader's. */
export async function checkLeader({ client, clock, namespace }: ExaminedInstallation): Promise<Diagnosis[]> {
  const read = async (): Promise<NonNullable<typeof Leases.object>['spec']> =>
    (await client.get(Leases, { namespace, name: NAME }))?.spec;
  const fix = `Start updraft serve, or read its log: kubectl -n ${namespace} logs deploy/${NAME}. In shadow mode there is no leader.`;
  const first = await read();
  if (!first?.holderIdentity)
    return [failing(`Nobody holds Lease ${namespace}/${NAME}, so no node is launched.`, fix)];
  const seconds = Math.min(first.leaseDurationSeconds ?? 15, 60);
  for (const deadline = clock.now() + seconds * SECOND; clock.now() < deadline;) {
    await sleep(clock, SECOND / 2);
    const { holderIdentity, renewTime } = (await read()) ?? {};
    if (holderIdentity && renewTime !== first.renewTime)
      return [ok(`${holderIdentity} is renewing the Lease.`)];
  }
  return [failing(`${first.holderIdentity} holds the Lease, but did not renew it in ${seconds}s.`, fix)];
}

interface Running {
  readonly id: string;
  readonly images: readonly { name: string; tag: string }[];
  readonly ready: number;
}

async function deployments({ client }: ExaminedInstallation, within?: string): Promise<Running[]> {
  return (await client.list(Deployments, { namespace: within }))
    .filter(({ spec }) => spec?.replicas !== 0)
    .map(({ metadata, spec, status }) => ({
      id: `${metadata?.namespace}/${metadata?.name}`,
      images: (spec?.template.spec?.containers ?? []).map(({ image = '' }) => ({
        name: image.replace(/[:@][^/]*$/, ''),
        tag: /:([^/:]+)$/.exec(image.replace(/@.*/, ''))?.[1] ?? '',
      })),
      ready: status?.readyReplicas ?? 0,
    }));
}

const imageOf = ({ images }: Running, program: string): Running['images'][number] | undefined =>
  images.find(({ name }) => name.includes(program));

/** Kubernetes supports a scheduler of the API server's minor version, or of the one before. */
function diagnoseSkew(scheduler: Running, serverVersion: string): Diagnosis[] {
  const tag = imageOf(scheduler, SCHEDULER)?.tag ?? '';
  const [own, server] = [tag, serverVersion].map((text) => parseVersion(text)?.numbers[1]);
  const fix = `Run helm upgrade with no tag in scheduler.image, or with a tag of the API server's minor version.`;
  const subject = `The second scheduler, ${scheduler.id},`;
  if (own === undefined || server === undefined)
    return [unknown(`${subject} has no image tag to compare with the API server's ${serverVersion}.`, fix)];
  if (own > server) {
    const message = `${subject} is ${tag}, newer than the API server's ${serverVersion}, and may schedule nothing.`;
    return [failing(message, fix)];
  }
  if (own < server - 1) {
    const message = `${subject} is ${tag}, ${server - own} minor versions behind the API server's ${serverVersion}. Kubernetes supports one.`;
    return [warn(message, fix)];
  }
  return [];
}

export async function checkExtender(installation: ExaminedInstallation): Promise<Diagnosis[]> {
  const own = await deployments(installation, installation.namespace);
  const scheduler = own.find((each) => imageOf(each, SCHEDULER));
  const skew = scheduler ? diagnoseSkew(scheduler, await installation.client.version()) : [];
  if (scheduler?.ready === 0) {
    const message = `The second scheduler, ${scheduler.id}, has no ready replica, so pods that name it stay pending.`;
    return [...skew, failing(message, 'Read its events and its log.')];
  }
  const known = scheduler
    ? `The second scheduler, ${scheduler.id}, is ready.`
    : 'There is no second scheduler.';
  return [
    ...skew,
    unknown(
      `${known} The API does not show whether a scheduler calls the extender.`,
      `Create a pod that asks for something that an overlay caps, and see ${CALLS} rise in some replica's /metrics. If it does not, add the extender to your scheduler's configuration, or use the chart's scheduler.`,
    ),
  ];
}

/** What the worker would conclude from the objects that it watches. */
async function detectedAutoscaler({
  client,
  clock,
}: ExaminedInstallation): Promise<OtherAutoscaler | undefined> {
  const leases = await Promise.all(
    [...AUTOSCALER_LEASES.keys()].map((name) =>
      client.list(Leases, { fieldSelector: `metadata.name=${name}` }),
    ),
  );
  const status = await client.get(ConfigMaps, AUTOSCALER_STATUS);
  return runningAutoscaler(
    [...leases.flat().map(autoscalerOfLease), autoscalerOfStatus(status ?? {})],
    clock.now(),
  );
}

export async function checkAutoscalers(installation: ExaminedInstallation): Promise<Diagnosis[]> {
  const { scope } = installation;
  if (scope === 'selected') return [ok('In scope selected, Updraft serves only pods that opt in.')];
  const detected = await detectedAutoscaler(installation);
  if (detected) {
    const effect = scope === 'all' ? 'Updraft serves only pods that opt in' : 'both may buy for the same pod';
    const fix =
      scope === 'all'
        ? 'If you want that, run updraft serve with --scope selected. If not, remove the other, or use --scope always.'
        : 'Use --scope all, unless the other can buy for none of the pods that Updraft serves.';
    return [warn(`Another autoscaler is running, ${detected.description}, so ${effect}.`, fix)];
  }
  const others = (await deployments(installation)).filter((each) =>
    OTHER_AUTOSCALERS.some((name) => imageOf(each, name)),
  );
  const fix = 'Run updraft serve with --scope selected or --shadow, or scale the other to 0.';
  return orElse(
    others.map(({ id, ready }) =>
      (ready > 0 ? failing : warn)(
        `Deployment ${id} is another autoscaler, with ${ready} ready. Updraft sees no Lease of it, so both would buy for the same pod.`,
        fix,
      ),
    ),
    'No Lease, status or Deployment shows Karpenter or the cluster autoscaler.',
  );
}
