import type { CapacityReservation } from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import type { Environment } from '../environment.ts';
import type { LaunchOutcome, Provider } from '../provider.ts';
import type { Account } from './account.ts';
import type { AwsClients } from './clients.ts';
import { receiveNotices } from './notices.ts';
import { SubnetRoom } from './room.ts';
import type { ClassSettings } from './settings.ts';

/** What decides the ways in which a class may buy its machines. */
export interface MarketSettings {
  readonly reservations: readonly CapacityReservation[];
}

/** One that has ended is no fault: launches go on without it. */
async function readReservations(account: Account, spec: Ec2Spec): Promise<CapacityReservation[]> {
  const reads = spec.capacityReservationSelectorTerms.map(async (term) =>
    (await account.reservations(term)).filter(
      ({ State, OwnerId, InstanceMatchCriteria, InstancePlatform = 'Linux/UNIX' }) =>
        State === 'active' &&
        InstancePlatform === 'Linux/UNIX' &&
        (term.ownerID ?? OwnerId) === OwnerId &&
        (term.instanceMatchCriteria ?? InstanceMatchCriteria) === InstanceMatchCriteria,
    ),
  );
  const found = (await Promise.all(reads)).flat();
  return [...new Map(found.map((each) => [each.CapacityReservationId, each])).values()];
}

export class Ec2Market {
  readonly room: SubnetRoom;
  readonly receiveNotices: Provider['receiveNotices'];
  readonly #environment: Environment;

  constructor(environment: Environment, clients: AwsClients | undefined, queue: string | undefined) {
    this.#environment = environment;
    this.room = new SubnetRoom(environment.clock);
    this.receiveNotices =
      clients && queue ? (heed, signal) => receiveNotices(clients, queue, heed, signal) : undefined;
  }

  /** Learns from how a launch went. */
  observe(_shape: PromisedNode, _outcome: LaunchOutcome): void {}

  async read(account: Account, { spec, placementGroup }: ClassSettings): Promise<MarketSettings> {
    const reservations = (await readReservations(account, spec)).filter(
      ({ PlacementGroupArn: arn, ...each }) => {
        if (!arn || arn.endsWith(`/${placementGroup?.GroupName}`)) return true;
        const group = arn.slice(arn.lastIndexOf('/') + 1);
        this.#environment.warn(
          `reservation ${each.CapacityReservationId} is not used: it is in the placement group ${group}, which placementGroupSelector must name`,
        );
        return false;
      },
    );
    return { reservations };
  }
}
