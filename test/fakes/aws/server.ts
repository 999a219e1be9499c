import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { Account, OWNER, REGION } from './account.ts';
import { describeActions } from './describe.ts';
import { instanceActions } from './instances.ts';
import { sqsActions, ssmActions } from './json-services.ts';
import { lifecycleActions } from './lifecycle.ts';
import { pricingActions } from './pricing.ts';
import { supplyActions } from './supply.ts';
import { AwsError, decodeQuery, encodeXml, errorXml, refuse } from './wire.ts';

const ACTIONS = {
  ec2: { ...describeActions, ...instanceActions, ...lifecycleActions, ...supplyActions },
  ssm: ssmActions,
  sqs: sqsActions,
  pricing: pricingActions,
};
const TARGETS = { AmazonSSM: 'ssm', AmazonSQS: 'sqs', AWSPriceListService: 'pricing' };

/** EC2's request buckets, as burst and refill a second. There is one for each action. */
const BUCKETS = { RunInstances: [5, 2], TerminateInstances: [100, 5], other: [100, 20] };

export const CREDENTIALS = { accessKeyId: 'test', secretAccessKey: 'test' };

/** What makes a process talk to `endpoint`, and to nothing else. */
export const awsEnvironment = (endpoint) => ({
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('AWS_'))),
  AWS_ENDPOINT_URL: endpoint,
  AWS_REGION: REGION,
  AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
});

/** Like `awsEnvironment`, but the process trades a token for its credentials, as a pod with an IAM role does. */
export function podRoleEnvironment(endpoint) {
  const { AWS_ACCESS_KEY_ID: _id, AWS_SECRET_ACCESS_KEY: _key, ...rest } = awsEnvironment(endpoint);
  return {
    ...rest,
    AWS_ROLE_ARN: `arn:aws:iam::${OWNER}:role/updraft`,
    AWS_WEB_IDENTITY_TOKEN_FILE: '/dev/null',
  };
}

const ASSUMED_ROLE = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>test</AccessKeyId><SecretAccessKey>test</SecretAccessKey><SessionToken>test</SessionToken>
<Expiration>2100-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;

function parse({ headers }, body) {
  const [target, action] = headers['x-amz-target']?.split('.') ?? [];
  if (target) return { service: TARGETS[target], action, input: JSON.parse(body) };
  const form = new URLSearchParams(body);
  return { service: 'ec2', action: form.get('Action'), input: decodeQuery(form) };
}

/** EC2, SSM, SQS and the price list of one account, on one loopback port, for the real SDK. */
export class FakeAws extends Account {
  /** Every call: `{service, action, input, at}`, and `error` with its code if it was refused. */
  calls = [];
  throttles = true;
  /** Says whether a call is permitted. */
  permits = (_call) => true;
  #faults = [];
  #buckets = new Map();
  #server = createServer((request, response) => void this.#serve(request, response));

  static async start({ clock = systemClock, ...settings } = {}) {
    const aws = Object.assign(new FakeAws(clock), settings);
    aws.#server.keepAliveTimeout = 0;
    await once(aws.#server.listen(0, '127.0.0.1'), 'listening');
    aws.endpoint = `http://127.0.0.1:${aws.#server.address().port}`;
    /** For `createClients`. */
    aws.settings = { region: REGION, endpoint: aws.endpoint, credentials: CREDENTIALS };
    return aws;
  }

  async stop() {
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }

  callsTo = (action) => this.calls.filter((call) => call.action === action);

  /** Refuses calls, with no effect. The result mends it. */
  fail(action, code, { status = 400, message = `${code}, as the test asked`, ...which } = {}) {
    return this.#addFault({ action, error: new AwsError(code, message, status), ...which });
  }

  /** Lets calls take effect, and never answers them; with `reset`, it breaks the connection. */
  loseAnswer(action, which = {}) {
    return this.#addFault({ action, times: 1, ...which });
  }

  #addFault({ times = Infinity, when = () => true, ...rest }) {
    const fault = { times, when, ...rest };
    this.#faults.push(fault);
    return () => void (fault.times = 0);
  }

  #throttle({ service, action, at }) {
    if (service !== 'ec2' || !this.throttles) return;
    const [burst, refill] = BUCKETS[action] ?? BUCKETS.other;
    const before = this.#buckets.get(action) ?? { tokens: burst, at };
    const tokens = Math.min(burst, before.tokens + ((at - before.at) * refill) / 1000);
    if (tokens < 1 - 1e-9) refuse('RequestLimitExceeded', 'Request limit exceeded.', 503);
    this.#buckets.set(action, { tokens: tokens - 1, at });
  }

  async #serve(request, response) {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    if (body.includes('Action=AssumeRoleWithWebIdentity')) return void response.end(ASSUMED_ROLE);
    const call = { ...parse(request, body), at: this.clock.now() };
    const { service, action, input } = call;
    this.calls.push(call);
    const hangUp = new AbortController();
    response.on('close', () => hangUp.abort());
    const isXml = service === 'ec2';
    const reply = (status, content) =>
      response
        .writeHead(status, { 'content-type': isXml ? 'text/xml' : 'application/x-amz-json-1.1' })
        .end(content);

    try {
      this.#throttle(call);
      if (!this.permits(call)) {
        refuse(
          isXml ? 'UnauthorizedOperation' : 'AccessDeniedException',
          `Not authorized: ${service}:${action}`,
          403,
        );
      }
      const fault = this.#faults.find((each) => each.action === action && each.times > 0 && each.when(input));
      if (fault) fault.times--;
      if (fault?.error) throw fault.error;
      const act = ACTIONS[service][action] ?? refuse('InvalidAction', `This fake has no ${action}.`);
      const output = await act(this, input, hangUp.signal);
      if (!fault) reply(200, isXml ? encodeXml(action, output) : JSON.stringify(output));
      else if (fault.reset) response.destroy();
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      call.error = error.code;
      reply(
        error.status,
        isXml ? errorXml(error) : JSON.stringify({ __type: error.code, message: error.message }),
      );
    }
  }
}
