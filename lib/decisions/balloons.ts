import { BALLOON_PRIORITY_CLASS } from '../admission/balloon-pod.ts';
import type { Finding } from '../api/conditions.ts';
import { shareOfNode } from '../capacity/prices.ts';
import { countBalloon, type BalloonCount } from '../fleet/balloons.ts';
import type { BalloonState, Fleet } from '../fleet/fleet.ts';
import { priceOf } from '../fleet/prices.ts';
import { balloonRoomOf, preemptsBalloons, type BalloonRecord } from '../model/balloon.ts';
import { digest } from '../model/digest.ts';
import { roundPrice } from '../model/money.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Pod } from '../model/pod-shape.ts';
import { quotaShortage } from '../model/quota.ts';
import { firstShortage, subtract, sum } from '../model/resources.ts';
import { SECOND } from '../runtime/clock.ts';
import { holdingWantedDevices } from './balloon-devices.ts';
import { requeueForWindows, windowStatus } from './balloon-windows.ts';
import type { Command } from './command.ts';
import { notReady, ready, type Report } from './statuses.ts';

const MOST_CREATED_A_PASS = 100;

/** What the balloon controller knows beside the fleet. */
export interface BalloonMemory {
  /** Whether a pod was deleted a moment ago, though the fleet may still show it. */
  readonly wasDeleted: (uid: string) => boolean;
  /** A pod has just left, and its successor or preemptor must get its room before a balloon does. */
  readonly awaitsSuccessor: boolean;
}

/**
 * Finds the bound balloons whose room a matching pod has a slot on, but which the scheduler will not evict for that
 * pod.
 */
function inTheWay({ hosts }: Fleet, { pods, work }: BalloonCount): PodRecord[] {
  return [...work].flatMap(([name, matching]) => {
    const host = hosts.get(name);
    const waiting = matching.filter(({ nodeName, shape }) => !nodeName && !preemptsBalloons(shape));
    if (!host || waiting.length === 0) return [];
    const needed = sum(waiting.map(({ shape }) => shape.requests));
    const here = pods.filter(({ nodeName }) => nodeName === name);
    let staying = host.pods.filter(({ deletedAt, balloonUid }) => !deletedAt || !balloonUid);
    return here.filter((pod) => {
      const free = subtract(host.view.allocatable, sum(staying.map(({ shape }) => shape.requests)));
      if (!firstShortage(needed, free)) return false;
      staying = staying.filter(({ uid }) => uid !== pod.uid);
      return true;
    });
  });
}

/** The pods to remove: those in the way, then the surplus, pending ones first. */
function unwanted(fleet: Fleet, balloon: BalloonRecord, standing: BalloonCount): PodRecord[] {
  const { pods, work, wanted } = standing;
  const blocking = [
    ...new Set([...inTheWay(fleet, standing), ...holdingWantedDevices(fleet, balloon, pods)]),
  ];
  const rest = pods.filter((pod) => !blocking.includes(pod)).reverse();
  // While the scheduler may be picking victims, removing a balloon here as well would remove one too many.
  const isPreempting = [...work.values()]
    .flat()
    .some(({ nodeName, shape }) => !nodeName && preemptsBalloons(shape));
  const rank = ({ nodeName }: PodRecord): number => (!nodeName ? 0 : work.has(nodeName) ? 1 : 2);
  const surplus = rest
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, Math.max(0, rest.length - wanted))
    .filter(({ nodeName }) => !nodeName || !isPreempting);
  return [...blocking, ...surplus];
}

function priorityClassObstacle({ lookups }: Fleet): Finding | undefined {
  const { metadata, value, preemptionPolicy } = BALLOON_PRIORITY_CLASS;
  const found = lookups.priorityClasses.get(metadata.name);
  if (found?.value === value && found.preemptionPolicy === preemptionPolicy) return undefined;
  return notReady(
    'NoPriorityClass',
    `PriorityClass ${metadata.name} ${found ? 'differs' : 'is missing'}: create it with value ${value} and preemptionPolicy ${preemptionPolicy}`,
  );
}

function present(fleet: Fleet, state: BalloonState, isGone: (pod: PodRecord) => boolean): BalloonCount {
  return countBalloon(fleet, { ...state, pods: state.pods.filter((pod) => !isGone(pod)) });
}

/** Deletes the pods that are out of date, in the way or too many, and creates those that are missing. */
export function decideBalloon(
  fleet: Fleet,
  state: BalloonState,
  pod: Pod,
  { wasDeleted, awaitsSuccessor }: BalloonMemory,
): Command[] {
  const prefix = `${state.balloon.id.split('/')[1]}-${digest(pod).slice(0, 6)}-`;
  // If new pods could not be created, the existing ones are kept.
  const canCreate = priorityClassObstacle(fleet) === undefined;
  const isOld = ({ name }: PodRecord): boolean => canCreate && !name.startsWith(prefix);
  const count = present(fleet, state, (each) => wasDeleted(each.uid) || isOld(each));
  const surplus = unwanted(fleet, state.balloon, count);
  const old = state.pods.filter((each) => isOld(each) && !each.deletedAt && !wasDeleted(each.uid));
  const missing = Math.min(MOST_CREATED_A_PASS, count.wanted - count.pods.length + surplus.length);
  const commands = [...old, ...surplus].map((each): Command => ({ kind: 'delete-pod', pod: each }));
  if (missing <= 0 || !canCreate) return [...commands, ...requeueForWindows(fleet, state.balloon)];
  if (!awaitsSuccessor)
    commands.push({ kind: 'create-balloons', pod, prefix, balloonUid: state.balloon.uid, count: missing });
  return [...commands, { kind: 'requeue', at: fleet.now + SECOND / 4 }];
}

function hourlyCost(fleet: Fleet, balloon: BalloonRecord, { pods }: BalloonCount): number {
  const costs = pods.map(({ nodeName = '' }) => {
    const host = fleet.hosts.get(nodeName);
    return host?.claim
      ? shareOfNode(balloonRoomOf(balloon), host.view.allocatable) * priceOf(fleet, host.claim)
      : 0;
  });
  return roundPrice(Number(costs.reduce((total, cost) => total + cost, 0).toFixed(4)));
}

/** A quota refuses a pod before the scheduler could evict a balloon for it. */
function quotaFinding({ lookups }: Fleet, { shape }: BalloonRecord, { pods }: BalloonCount): Finding {
  const shortage = (pods.length > 0 ? [...lookups.quotas.values()] : [])
    .filter(({ namespace }) => namespace === shape.namespace)
    .map((quota) => quotaShortage(quota, shape.requests, pods.length))
    .find(Boolean);
  if (!shortage) return { type: 'QuotaExhausted', holds: false, reason: 'RoomLeft' };
  const message = `${shortage}, so a real pod of that size would be refused. Raise the quota, or scope it to leave out the balloons' PriorityClass.`;
  return { type: 'QuotaExhausted', holds: true, reason: 'UsedByBalloons', message };
}

const holdingRoom = ({ hosts }: Fleet, { pods }: BalloonCount): number =>
  pods.filter(({ nodeName = '' }) => hosts.get(nodeName)?.node.ready).length;

/** Whether all the room is held, and if not, why. `refusal` says why one of the pods could not be created. */
export function balloonProgress(
  fleet: Fleet,
  state: BalloonState,
  { wasDeleted }: BalloonMemory,
  refusal?: Finding,
): Finding {
  const obstacle = priorityClassObstacle(fleet) ?? refusal;
  if (obstacle) return obstacle;
  const { windows, replicas } = state.balloon;
  if (windows && replicas === 0) return ready('it keeps no room at this time', 'OutsideWindow');
  const standing = present(fleet, state, ({ uid }) => wasDeleted(uid));
  const holding = holdingRoom(fleet, standing);
  const counts = `${holding} holding room and ${standing.displaced} displaced, of ${replicas}`;
  return holding >= standing.wanted
    ? ready(counts)
    : notReady('Pending', `${counts}; the pods' events say what they wait for`);
}

export function balloonReport(
  fleet: Fleet,
  state: BalloonState,
  memory: BalloonMemory,
  refusal?: Finding,
): Report {
  const { balloon } = state;
  const standing = present(fleet, state, ({ uid }) => memory.wasDeleted(uid));
  const { pods, displaced } = standing;
  const holding = holdingRoom(fleet, standing);
  return {
    findings: [balloonProgress(fleet, state, memory, refusal), quotaFinding(fleet, balloon, standing)],
    fields: {
      replicas: pods.length + displaced,
      ready: holding,
      displaced,
      pending: pods.length - holding,
      hourlyCost: String(hourlyCost(fleet, balloon, standing)),
      ...windowStatus(fleet, state),
    },
  };
}
