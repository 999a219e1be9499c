import type { CoreV1Event, V1Deployment, V1Node, V1Pod } from '@kubernetes/client-node';
import type { NodeClaim } from '../../api/node-claim.ts';
import { Label } from '../../model/labels.ts';
import { formatPrice } from '../../model/money.ts';
import { describeAmount } from '../../model/quantity.ts';
import { podRequests } from '../../model/pod-requests.ts';
import { isDevice, isHugepages, parseResources, type Resources } from '../../model/resources.ts';
import type { Wire } from '../../model/wire.ts';
import { isReady, nodeState } from '../kubelet/node-state.ts';

/** The demo's cluster at one moment. */
export interface Scene {
  deployments: Wire<V1Deployment>[];
  pods: Wire<V1Pod>[];
  claims: NodeClaim[];
  nodes: Wire<V1Node>[];
}

/** Something that has happened. It is told once, when its key is first seen. */
export interface Beat {
  key: string;
  pool: string;
  text: string;
  isEnding?: boolean;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

function describeSpecial(resources: Resources): string {
  return Object.entries(resources)
    .filter(([name, amount]) => amount > 0 && (isDevice(name) || isHugepages(name)))
    .map(([name, amount]) => describeAmount(name, amount))
    .join(', ');
}

export function isAvailable({ spec, status }: Wire<V1Deployment>): boolean {
  return (status?.readyReplicas ?? 0) >= (spec?.replicas ?? 1);
}

export function poolOf({ spec }: Wire<V1Deployment>): string {
  return spec?.template.spec?.nodeSelector?.[Label.nodePool] ?? '';
}

function request(deployment: Wire<V1Deployment>): Beat {
  const { metadata, spec } = deployment;
  const wanted = describeSpecial(podRequests(spec?.template.spec ?? { containers: [] }));
  const text = `${metadata?.name} wants ${count(spec?.replicas ?? 1, 'pod')} with ${wanted}`;
  return { key: `${metadata?.name} wants`, pool: poolOf(deployment), text };
}

function machineBeats({ metadata: { name }, spec, status }: NodeClaim, nodes: Scene['nodes']): Beat[] {
  const { instanceType, price } = spec.shape;
  const beat = (step: string, text: string): Beat => ({ key: `${name} ${step}`, pool: spec.nodePool, text });
  if (!status?.providerID) return [];

  const planned = spec.slots.reduce((total, slot) => total + slot.count, 0);
  const launch = beat(
    'launched',
    `launched ${name}: ${instanceType} at ${formatPrice(price)}, for ${count(planned, 'pod')}`,
  );
  const node = nodes.map(nodeState).find(({ providerId }) => providerId === status.providerID);
  if (!node) return [launch];
  if (!isReady(node)) return [launch, beat('joined', `${name} has joined the cluster`)];

  const promised = parseResources(spec.shape.allocatable);
  const missing = Object.keys(promised).filter(
    (each) => isDevice(each) && promised[each] && !node.allocatable[each],
  );
  if (missing.length === 0)
    return [launch, beat('complete', `${name} reports ${describeSpecial(node.allocatable)}`)];
  return [
    launch,
    beat('ready', `${name} is Ready without ${missing.join(' or ')}; waiting, not buying another`),
  ];
}

/** What the init containers of a Deployment's pods left as their termination messages, a line at a time. */
function podBeats(deployment: Wire<V1Deployment>, pods: Scene['pods']): Beat[] {
  return podsOf(deployment, pods).flatMap(({ metadata, status }) =>
    (status?.initContainerStatuses ?? [])
      .flatMap(({ state }) => state?.terminated?.message?.trim().split('\n') ?? [])
      .map((line) => ({
        key: `${metadata?.name} ${line}`,
        pool: poolOf(deployment),
        text: `its pod says: ${line}`,
      })),
  );
}

function podsOf(deployment: Wire<V1Deployment>, pods: Scene['pods']): Scene['pods'] {
  return pods.filter(({ metadata }) => metadata?.name?.startsWith(`${deployment.metadata?.name}-`));
}

/** Everything that the scene shows to have happened, causes first. */
export function beats({ deployments, pods, claims, nodes }: Scene): Beat[] {
  return [
    ...deployments.map(request),
    ...claims.flatMap((claim) => machineBeats(claim, nodes)),
    ...deployments.flatMap((deployment) => podBeats(deployment, pods)),
    ...deployments.filter(isAvailable).map((deployment) => ({
      key: `${deployment.metadata?.name} runs`,
      pool: poolOf(deployment),
      text: `${deployment.metadata?.name} is running`,
      isEnding: true,
    })),
  ];
}

/** A row for each pool: its name, its pods, its machines and their price. */
export function bill({ deployments, claims }: Scene): string[][] {
  return deployments.map((deployment) => {
    const shapes = claims
      .filter(({ spec }) => spec.nodePool === poolOf(deployment))
      .map(({ spec }) => spec.shape);
    const types = shapes.map(({ instanceType }) => instanceType).sort();
    return [
      poolOf(deployment),
      String(deployment.status?.readyReplicas ?? 0),
      [...new Set(types)]
        .map((type) => `${types.filter((each) => each === type).length} × ${type}`)
        .join(', '),
      formatPrice(shapes.reduce((total, { price }) => total + price, 0)),
    ];
  });
}

/** For each Deployment that is short of pods, the last word on one of those that wait. */
export function shortfalls({ deployments, pods }: Scene, events: Wire<CoreV1Event>[]): string[] {
  return deployments
    .filter((deployment) => !isAvailable(deployment))
    .map((deployment) => {
      const { metadata, spec, status } = deployment;
      const waiting = podsOf(deployment, pods).find((pod) => pod.status?.phase !== 'Running');
      const said = events.filter(({ involvedObject }) => involvedObject.uid === waiting?.metadata?.uid);
      const lastByReason = new Map(said.map(({ reason, message }) => [reason, `\n  ${reason}: ${message}`]));
      const running = `${status?.readyReplicas ?? 0} of ${count(spec?.replicas ?? 1, 'pod')} running`;
      return `${metadata?.name}: ${running}${[...lastByReason.values()].join('')}`;
    });
}
