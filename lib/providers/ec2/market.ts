import type { CapacityReservation } from '@aws-sdk/client-ec2';
import type { Environment } from '../environment.ts';
import type { ScheduledNotice } from '../notice.ts';
import type { Provider } from '../provider.ts';
import type { Account } from './account.ts';
import type { AwsClients } from './clients.ts';
import { noticeReceiver } from './notices.ts';
import { blockEndNotices, readReservations } from './reservations.ts';
import { SubnetRoom } from './room.ts';
import type { ClassSettings } from './settings.ts';
import { cachedSpotScores, type SpotPlacementScores } from './spot-scores.ts';

const NO_QUEUE =
  'no spot is bought, because without an interruption queue its nodes would end with no drain: start Updraft with --interruption-queue, or set allowSpotWithoutQueue on the EC2NodeClass';

/** What decides the ways in which a class may buy its machines. */
export interface MarketSettings {
  readonly reservations: readonly CapacityReservation[];
  /** Why no spot may be launched. */
  readonly spotWithheld?: string | undefined;
  readonly spotScores?: SpotPlacementScores | undefined;
  /** For the class's Ready condition. */
  readonly notes: readonly string[];
}

/** What EC2 has room for, and its word on the machines that it takes back. */
export class Ec2Market {
  readonly room: SubnetRoom;
  readonly receiveNotices: Provider['receiveNotices'];
  readonly scheduledNotices: (() => Promise<ScheduledNotice[]>) | undefined;
  readonly #environment: Environment;
  readonly #spotScores: (() => Promise<SpotPlacementScores | undefined>) | undefined;

  constructor(environment: Environment, clients: AwsClients | undefined, queue: string | undefined) {
    const { clock, clusterName, launches } = environment;
    this.#environment = environment;
    this.#spotScores = clients && launches ? cachedSpotScores(clients, environment) : undefined;
    this.room = new SubnetRoom(clock);
    this.receiveNotices = clients && queue ? noticeReceiver(clients, queue, clusterName) : undefined;
    this.scheduledNotices = clients && (() => blockEndNotices(clients, clusterName));
  }

  async read(account: Account, settings: ClassSettings): Promise<MarketSettings> {
    const { clock, launches } = this.#environment;
    const reserved = await readReservations(account, settings, clock.now());
    for (const note of reserved.notes) this.#environment.warn(note);
    // A command that launches nothing cannot know of the queue, and assumes one.
    if (launches && !this.receiveNotices && !settings.spec.allowSpotWithoutQueue)
      return { ...reserved, spotWithheld: NO_QUEUE };
    return { ...reserved, spotScores: await this.#spotScores?.() };
  }
}
