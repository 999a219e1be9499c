import {
  DeleteMessageCommand,
  GetQueueUrlCommand,
  ReceiveMessageCommand,
  type Message,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { z } from 'zod';
import type { Notice } from '../notice.ts';
import type { Provider } from '../provider.ts';
import type { AwsClients } from './clients.ts';
import { reservedInstances } from './reservations.ts';

/** The most that SQS allows of each. */
const LONG_POLL = { WaitTimeSeconds: 20, MaxNumberOfMessages: 10 };
/** A spot warning gives two minutes, so a message that was not heeded must come back well within them. */
const HIDDEN_SECONDS = 20;
const ENDING_STATES = ['stopping', 'stopped', 'shutting-down', 'terminated'];

const eventSchema = z.object({
  source: z.string(),
  'detail-type': z.string(),
  detail: z.object({
    'instance-id': z.string().optional(),
    'capacity-reservation-id': z.string().optional(),
    state: z.string().optional(),
    service: z.string().optional(),
    eventTypeCategory: z.string().optional(),
    eventTypeCode: z.string().optional(),
    affectedEntities: z.array(z.object({ entityValue: z.string() })).optional(),
  }),
});

type Event = z.output<typeof eventSchema>;

function parseEvent(body: string): Event | undefined {
  try {
    return eventSchema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

/** What an EventBridge event announces. `instancesIn` gives the ids of the cluster's instances in a reservation. */
async function noticesIn(
  event: Event,
  instancesIn: (reservation: string) => Promise<string[]>,
): Promise<Notice[]> {
  const {
    'instance-id': machineId,
    'capacity-reservation-id': block = '',
    state = '',
    ...health
  } = event.detail;
  const notice = (message: string, reclaimsCapacity: boolean): Notice[] =>
    machineId ? [{ machineId, message, reclaimsCapacity }] : [];

  switch (`${event.source}: ${event['detail-type']}`) {
    case 'aws.ec2: EC2 Spot Instance Interruption Warning':
      return notice('EC2 is reclaiming this spot instance in two minutes', true);
    case 'aws.ec2: EC2 Instance Rebalance Recommendation':
      return notice('EC2 may soon reclaim this spot instance', true).map((each) => ({
        ...each,
        isAdvisory: true,
      }));
    case 'aws.ec2: Capacity Block Expiration Warning':
      return (await instancesIn(block)).map((id) => ({
        machineId: id,
        message: `its Capacity Block ${block} is about to end`,
        reclaimsCapacity: true,
      }));
    case 'aws.ec2: EC2 Capacity Reservation Instance Interruption Warning':
      return notice("EC2 is reclaiming this instance's capacity reservation", true);
    case 'aws.ec2: EC2 Instance State-change Notification':
      return ENDING_STATES.includes(state) ? notice(`the instance is ${state}`, false) : [];
    case 'aws.health: AWS Health Event':
      if (health.service !== 'EC2' || health.eventTypeCategory !== 'scheduledChange') return [];
      return (health.affectedEntities ?? []).map(({ entityValue }) => ({
        machineId: entityValue,
        message: `AWS has scheduled ${health.eventTypeCode ?? 'maintenance'} for this instance`,
        reclaimsCapacity: false,
      }));
    default:
      return [];
  }
}

async function queueUrl(
  sqs: SQSClient,
  queue: string,
  abortSignal: AbortSignal,
): Promise<string | undefined> {
  if (/^https?:\/\//.test(queue)) return queue;
  try {
    return (await sqs.send(new GetQueueUrlCommand({ QueueName: queue }), { abortSignal })).QueueUrl;
  } catch (cause) {
    throw new Error(`could not find the interruption queue "${queue}"`, { cause });
  }
}

/**
 * Each call is one long poll of `queue`, a name or a URL. A message is deleted once all its notices are heeded, or if
 * it holds none. If `heed` rejects, that message stays, the others are dealt with, and then the call rejects too.
 */
export function noticeReceiver(
  { sqs, ec2 }: AwsClients,
  queue: string,
  cluster: string,
): NonNullable<Provider['receiveNotices']> {
  let QueueUrl: string | undefined;
  const instancesIn = async (reservation: string): Promise<string[]> =>
    (await reservedInstances(ec2, cluster)).get(reservation) ?? [];

  return async (heed, abortSignal) => {
    QueueUrl ??= await queueUrl(sqs, queue, abortSignal);
    const poll = new ReceiveMessageCommand({ QueueUrl, ...LONG_POLL, VisibilityTimeout: HIDDEN_SECONDS });
    const requestTimeout = 2 * LONG_POLL.WaitTimeSeconds * 1000;
    const { Messages = [] } = await sqs.send(poll, { abortSignal, requestTimeout });

    async function handle({ Body = '', ReceiptHandle }: Message): Promise<void> {
      const event = parseEvent(Body);
      const notices = event ? await noticesIn(event, instancesIn) : [];
      await Promise.all(notices.map((notice) => heed(notice)));
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }), { abortSignal });
    }

    const outcomes = await Promise.allSettled(Messages.map(handle));
    const failure = outcomes.find((outcome) => outcome.status === 'rejected');
    if (failure) throw new Error('a notice stays in the interruption queue', { cause: failure.reason });
    // SQS may hand over fewer messages than it has, so any at all is a sign of more.
    return Messages.length > 0 ? 'more' : undefined;
  };
}
