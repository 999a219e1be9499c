import { afterEach, beforeEach, expect, test } from 'vitest';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { noticeReceiver } from '../../../../lib/providers/ec2/notices.ts';
import { SECOND } from '../../../../lib/runtime/clock.ts';
import { event } from '../../../fakes/aws/account.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { FakeClock } from '../../../support/fake-clock.ts';
import { until } from '../../../support/wait.ts';

const about = (type, detail = {}) => event(type, { 'instance-id': 'i-1', ...detail });
const interruption = (id) => about('EC2 Spot Instance Interruption Warning', { 'instance-id': id });
const stateChange = (state) => about('EC2 Instance State-change Notification', { state });
function health(detail) {
  const affectedEntities = [{ entityValue: 'i-1' }, { entityValue: 'i-2' }];
  const scheduled = { service: 'EC2', eventTypeCategory: 'scheduledChange', affectedEntities };
  return event('AWS Health Event', { ...scheduled, ...detail }, 'aws.health');
}

let aws, clock;

beforeEach(async () => {
  clock = new FakeClock();
  aws = await FakeAws.start({ clock });
  aws.send('notices');
});
afterEach(() => aws.stop());

const receiverOf = (queue) => noticeReceiver(createAwsClients(aws.settings, clock), queue, 'ours');

async function receive({
  queue = 'notices',
  heed = async () => {},
  signal = new AbortController().signal,
} = {}) {
  const heeded = [];
  const record = (notice) =>
    heed(notice).then(() => void heeded.push([notice.machineId, notice.reclaimsCapacity]));
  await receiverOf(queue)(record, signal);
  return heeded;
}

// prettier-ignore
test.each([
  ['a spot interruption', interruption('i-1'), [['i-1', true]]],
  ['the end of a reservation', about('EC2 Capacity Reservation Instance Interruption Warning'), [['i-1', true]]],
  ...['stopping', 'stopped', 'shutting-down', 'terminated'].map((state) => [state, stateChange(state), [['i-1', false]]]),
  ['scheduled maintenance', health({}), [['i-1', false], ['i-2', false]]],
  ['a start', stateChange('running'), []],
  ["another service's maintenance", health({ service: 'RDS' }), []],
  ['a health issue', health({ eventTypeCategory: 'issue' }), []],
  ['an event from another source', { ...interruption('i-1'), source: 'my.app' }, []],
  ['text that is not JSON', '{"source', []],
  ['JSON that is no event', 'null', []],
])('%s is dealt with and leaves the queue', async (_, body, notices) => {
  aws.send('notices', body);
  expect(await receive()).toEqual(notices);
  expect(aws.queues.get('notices')).toEqual([]);
});

test('a notice that could not be heeded comes again, and holds up no other', async () => {
  for (const id of ['i-1', 'i-2']) aws.send('notices', interruption(id));
  const heed = async ({ machineId }) => {
    if (machineId === 'i-1') throw new Error('the API server is away');
  };
  await expect(receive({ heed })).rejects.toMatchObject({ cause: { message: 'the API server is away' } });
  await clock.advance(20 * SECOND);
  expect(await receive()).toEqual([['i-1', true]]);
});

test('a poll of a queue given by URL waits for a message', async () => {
  const receiving = receive({ queue: `${aws.endpoint}/111122223333/notices` });
  await until('the poll', () => aws.calls.length);
  aws.send('notices', interruption('i-1'));
  expect(await receiving).toEqual([['i-1', true]]);
  expect(aws.calls.map(({ action }) => action)).toEqual(['ReceiveMessage', 'DeleteMessage']);
});

test('a poll ends when its term does', async () => {
  const term = new AbortController();
  const receiving = receive({ signal: term.signal });
  await until('the poll', () => aws.callsTo('ReceiveMessage').length);
  term.abort();
  await expect(receiving).rejects.toMatchObject({ name: 'AbortError' });
});

test('a missing queue is named', async () => {
  await expect(receive({ queue: 'typo' })).rejects.toThrow('could not find the interruption queue "typo"');
});

test('a rebalance recommendation is only advice', async () => {
  aws.send('notices', about('EC2 Instance Rebalance Recommendation'));
  const heeded = [];
  await receiverOf('notices')(async (notice) => void heeded.push(notice), new AbortController().signal);
  expect(heeded).toMatchObject([{ machineId: 'i-1', reclaimsCapacity: true, isAdvisory: true }]);
});

// Karpenter too polls again at once: karpenter-provider-aws, pkg/controllers/interruption/controller.go.
test('a poll that had messages asks for the next at once, and the URL is looked up only for the first', async () => {
  for (let count = 0; count < 25; count++) aws.send('notices', stateChange('running'));
  const receiver = receiverOf('notices');
  const poll = () => receiver(async () => {}, new AbortController().signal);
  expect([await poll(), await poll(), await poll()]).toEqual(['more', 'more', 'more']);
  expect(aws.queues.get('notices')).toEqual([]);

  const idle = poll();
  await until('the poll', () => aws.callsTo('ReceiveMessage').length === 4);
  await clock.advance(20 * SECOND);
  expect(await idle).toBeUndefined();
  expect(aws.callsTo('GetQueueUrl')).toHaveLength(1);
});
