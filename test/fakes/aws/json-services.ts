// SSM and SQS, which speak JSON.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { OWNER } from './account.ts';
import { refuse } from './wire.ts';

function parameterOf(account, Name) {
  const Value = account.parameter(Name);
  return Value === undefined ? undefined : { Name, Value, Type: 'String', Version: 1 };
}

export const ssmActions = {
  GetParameter: (account, { Name }) => ({
    Parameter: parameterOf(account, Name) ?? refuse('ParameterNotFound', ''),
  }),
};

const queueNamed = (account, name) =>
  account.queues.get(name) ?? refuse('QueueDoesNotExist', 'The specified queue does not exist.');
const queueAt = (account, url) => queueNamed(account, url.split('/').at(-1));

export const sqsActions = {
  GetQueueUrl(account, { QueueName }) {
    queueNamed(account, QueueName);
    return { QueueUrl: `${account.endpoint}/${OWNER}/${QueueName}` };
  },

  async ReceiveMessage(account, input, hangUp) {
    const { MaxNumberOfMessages = 1, WaitTimeSeconds = 0, VisibilityTimeout = 30 } = input;
    if (MaxNumberOfMessages > 10 || WaitTimeSeconds > 20) refuse('InvalidParameterValue', 'Out of range.');
    const visible = () =>
      queueAt(account, input.QueueUrl).filter(({ visibleAt }) => visibleAt <= account.clock.now());
    if (visible().length === 0 && WaitTimeSeconds > 0) {
      const waited = new AbortController();
      const cancel = account.clock.after(WaitTimeSeconds * 1000, () => waited.abort());
      hangUp.addEventListener('abort', () => waited.abort());
      await once(account, 'message', { signal: waited.signal }).catch(() => {});
      cancel();
    }
    const Messages = (hangUp.aborted ? [] : visible()).slice(0, MaxNumberOfMessages).map((message) => {
      message.visibleAt = account.clock.now() + VisibilityTimeout * 1000;
      message.ReceiptHandle = account.newId('receipt');
      return { ...message, MD5OfBody: createHash('md5').update(message.Body).digest('hex') };
    });
    return Messages.length > 0 ? { Messages } : {};
  },

  DeleteMessage(account, { QueueUrl, ReceiptHandle }) {
    const queue = queueAt(account, QueueUrl);
    const index = queue.findIndex((message) => message.ReceiptHandle === ReceiptHandle);
    if (index >= 0) queue.splice(index, 1);
    return {};
  },
};
