import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { Account, OWNER, REGION } from './account.ts';
import { bakeActions } from './bake.ts';
import { checkupActions } from './checkup.ts';
import { eksActions, iamActions } from './cluster.ts';
import { describeActions } from './describe.ts';
import { instanceActions } from './instances.ts';
import { sqsActions, ssmActions } from './json-services.ts';
import { lifecycleActions } from './lifecycle.ts';
import { pricingActions } from './pricing.ts';
import { supplyActions } from './supply.ts';
import { templateActions } from './templates.ts';
import { AwsError, decodeCall, protocolOf, received, refuse } from './wire.ts';

const ACTIONS = {
  ec2: {
    ...describeActions,
    ...instanceActions,
    ...lifecycleActions,
    ...supplyActions,
    ...templateActions,
    ...bakeActions.ec2,
  },
  eks: eksActions,
  iam: iamActions,
  ssm: { ...ssmActions, ...bakeActions.ssm },
  sqs: sqsActions,
  pricing: pricingActions,
};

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

/** EC2, EKS, IAM, SSM, SQS and the price list of one account, on one loopback port, for the real SDK. */
export class FakeAws extends Account {
  /** Every call: `{service, action, input, at}`, and `error` with its code if it was refused. */
  calls = [];
  throttles = true;
  /** Returns true for a call that is permitted, and otherwise false or the denial's words. */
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

  callsTo = (action) => this.calls.filter((call) => call.action === action && !call.input.DryRun);
  dryRuns = (action) => this.calls.filter((call) => call.action === action && call.input.DryRun);

  /** Refuses calls, with no effect; or with `dryRun: true`, dry runs. The result mends it. */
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

  async #act(call, signal?) {
    const { service, action, input } = call;
    this.#throttle(call);
    const permitted = this.permits(call);
    if (permitted !== true)
      refuse(protocolOf(service).denial, permitted || `Not authorized: ${service}:${action}`, 403);
    const fault = this.#faults.find(
      (each) => each.action === action && each.times > 0 && each.dryRun === input.DryRun && each.when(input),
    );
    if (fault) fault.times--;
    if (fault?.error) throw fault.error;
    const act =
      ACTIONS[service]?.[action] ??
      checkupActions[service]?.[action] ??
      refuse('InvalidAction', `This fake has no ${action}.`);
    return { output: await act(this, input, signal), fault };
  }

  /**
   * Answers a client's calls in this process, for tests that make thousands. Nothing is signed or sent, so the SDK
   * repeats no call, and no answer can be lost.
   */
  answerDirectly(service, client) {
    const middleware =
      (_next, { commandName }) =>
      async ({ input }) => {
        const action = commandName.replace(/Command$/, '');
        const call = { service, action, input: JSON.parse(JSON.stringify(input)), at: this.clock.now() };
        // The SDK adds this as it serializes.
        if (action === 'RunInstances') call.input.ClientToken ??= randomUUID();
        this.calls.push(call);
        try {
          const { output } = await this.#act(call);
          return { output: received(service, action, output) };
        } catch (error) {
          if (!(error instanceof AwsError)) throw error;
          const { code, message, status } = error;
          call.error = code;
          throw Object.assign(new Error(message), {
            name: code,
            $fault: status < 500 ? 'client' : 'server',
            $metadata: { httpStatusCode: status, attempts: 1 },
          });
        }
      };
    client.middlewareStack.add(middleware, { step: 'initialize', priority: 'low' });
  }

  async #serve(request, response) {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    if (body.includes('Action=AssumeRoleWithWebIdentity')) return void response.end(ASSUMED_ROLE);
    const call = { ...decodeCall(request, body), at: this.clock.now() };
    const { service, action } = call;
    this.calls.push(call);
    const hangUp = new AbortController();
    response.on('close', () => hangUp.abort());
    const protocol = protocolOf(service);
    const reply = (status, content) =>
      response.writeHead(status, { 'content-type': protocol.type }).end(content);
    try {
      const { output, fault } = await this.#act(call, hangUp.signal);
      if (!fault) reply(200, protocol.answer(action, output));
      else if (fault.reset) response.destroy();
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      call.error = error.code;
      reply(error.status, protocol.error(error));
    }
  }
}
