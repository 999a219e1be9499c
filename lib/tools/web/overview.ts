import { countBalloon } from '../../fleet/balloons.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { getOrInsert } from '../../model/grouped.ts';
import { compareText } from '../../model/digest.ts';
import { roundPrice } from '../../model/money.ts';
import type { Scope } from '../../model/pod-record.ts';
import type { Resources } from '../../model/resources.ts';
import type { NodeStatus } from '../status/nodes.ts';
import { statusOf, type Status } from '../status/status.ts';

export interface BalloonSummary {
  readonly id: string;
  readonly mode: string;
  /** What one replica holds. */
  readonly room: Resources;
  readonly replicas: number;
  readonly holding: number;
  /** The replicas whose room matching pods have taken. */
  readonly displaced: number;
  readonly isOutsideWindow: boolean;
}

/** What is promised is reported, awaited from a node that is booting, or else missing. */
export interface DeviceTotal extends Record<'promised' | 'reported' | 'awaited' | 'missing', number> {
  readonly name: string;
}

/** All that the page shows of one instant. */
export interface Overview {
  readonly fleet: Fleet;
  readonly status: Status;
  readonly hourlyCost: number;
  readonly balloons: readonly BalloonSummary[];
  readonly devices: readonly DeviceTotal[];
}

export const lacksDevices = ({ devices }: NodeStatus): boolean =>
  devices.some(({ promised, reported }) => reported < promised);

function balloonSummaries(fleet: Fleet): BalloonSummary[] {
  const missing = ({ replicas, holding, displaced }: BalloonSummary): number =>
    replicas - holding - displaced;
  return [...fleet.balloons.values()]
    .map((state) => {
      const { id, mode, shape, replicas, windows } = state.balloon;
      const { pods, displaced } = countBalloon(fleet, state);
      const holding = pods.filter(({ nodeName = '' }) => fleet.hosts.get(nodeName)?.node.ready).length;
      const isOutsideWindow = windows !== undefined && replicas === 0;
      return { id, mode, room: shape.requests, replicas, holding, displaced, isOutsideWindow };
    })
    .sort((a, b) => missing(b) - missing(a) || compareText(a.id, b.id));
}

function deviceTotals(nodes: readonly NodeStatus[]): DeviceTotal[] {
  const totals = new Map<string, DeviceTotal>();
  // A node that is being shut down has no promise left to keep.
  for (const { state, devices } of nodes.filter(({ state }) => state !== 'leaving')) {
    for (const { name, promised, reported } of devices) {
      const total = getOrInsert(totals, name, () => ({
        name,
        promised: 0,
        reported: 0,
        awaited: 0,
        missing: 0,
      }));
      // One node's surplus must not hide another's shortage.
      const kept = Math.min(reported, promised);
      total.promised += promised;
      total.reported += kept;
      total[state === 'booting' ? 'awaited' : 'missing'] += promised - kept;
    }
  }
  return [...totals.values()].sort(
    (a, b) => Math.sign(b.missing) - Math.sign(a.missing) || compareText(a.name, b.name),
  );
}

export async function overviewOf(fleet: Fleet, scope: Scope): Promise<Overview> {
  const status = await statusOf(fleet, scope);
  return {
    fleet,
    status,
    hourlyCost: roundPrice(status.pools.reduce((total, { hourlyCost }) => total + hourlyCost, 0)),
    balloons: balloonSummaries(fleet),
    devices: deviceTotals(status.nodes),
  };
}
