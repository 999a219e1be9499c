import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { createHttpHeaders } from '@azure/core-rest-pipeline';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { actionsOf } from './access.ts';
import { resourceOf, route } from './routes.ts';
import { LOCATION } from './sizes.ts';
import { Subscription, SUBSCRIPTION } from './subscription.ts';
import { ArmError, refuse, typeOf } from './wire.ts';

/** What makes a process talk to `endpoint`, and to nothing else. */
export const azureEnvironment = (endpoint) => ({
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('AZURE_'))),
  AZURE_RESOURCE_MANAGER_ENDPOINT: endpoint,
  AZURE_RETAIL_PRICES_ENDPOINT: `${endpoint}/api/retail/prices`,
});

/** Resource Manager and the retail prices, on one loopback port, for the real SDK. */
export class FakeAzure extends Subscription {
  /** Every call: `{name, method, resource, path, query, body, at}`, and `error` with its code if it was refused. */
  calls = [];
  pageSize = 10;
  /** The actions of the caller's role. Without one, all is allowed. */
  role;
  #faults = [];
  #server = createServer((request, response) => void this.#serve(request, response));

  static async start({ clock = systemClock, times = {}, ...settings } = {}) {
    const azure = Object.assign(new FakeAzure(clock), settings);
    Object.assign(azure.times, times);
    azure.#server.keepAliveTimeout = 0;
    await once(azure.#server.listen(0, '127.0.0.1'), 'listening');
    azure.endpoint = `http://127.0.0.1:${azure.#server.address().port}`;
    return azure;
  }

  async stop() {
    this.abandonOperations();
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }

  /** A call's name is as in `PUT virtualMachines`. */
  callsTo = (name) => this.calls.filter((call) => call.name === name);

  /** Refuses calls, with no effect. The result mends it. */
  fail(name, code, { status = 400, message = `${code}, as the test asked`, headers = {}, ...which } = {}) {
    return this.#addFault({ name, error: new ArmError(status, code, message, headers), ...which });
  }

  throttle(name, seconds, which = {}) {
    const message =
      'The server rejected the request because too many requests have been received for this subscription.';
    const headers = { 'retry-after': seconds };
    return this.fail(name, 'OperationNotAllowed', { status: 429, message, headers, ...which });
  }

  /** Lets calls take effect, then answers `how`: 'timeout' with a 504, 'reset', or 'never'. */
  loseAnswer(name, how, which = {}) {
    return this.#addFault({ name, how, times: 1, ...which });
  }

  #addFault({ times = Infinity, when = () => true, ...rest }) {
    const fault = { times, when, ...rest };
    this.#faults.push(fault);
    return () => void (fault.times = 0);
  }

  #answer(call) {
    const denied = this.role && actionsOf(call).find((action) => !this.role.includes(action));
    if (denied)
      refuse(
        403,
        'AuthorizationFailed',
        `The client does not have authorization to perform action '${denied}'.`,
      );
    const fault = this.#faults.find(
      ({ name, times, when }) => [call.name, '*'].includes(name) && times > 0 && when(call),
    );
    if (fault) fault.times--;
    if (fault?.error) throw fault.error;
    const answer = route(this, call);
    if (fault?.how === 'timeout')
      refuse(504, 'GatewayTimeout', 'The gateway did not receive a response in time.');
    return { ...answer, lost: fault?.how };
  }

  async #serve(request, response) {
    const sent = await text(request).catch(() => undefined);
    if (sent === undefined) return;
    const { status, content, headers, lost } = this.#respond(request, sent);
    if (!lost) response.writeHead(status, headers).end(content);
    else if (lost === 'reset') response.destroy();
  }

  /** Answers in this process, for tests that make thousands of calls. No answer can be lost on this way. */
  transport = {
    sendRequest: async (request) => {
      const { method, url, body } = request;
      const { status, content, headers } = this.#respond(
        { method, url, headers: request.headers.toJSON() },
        body,
      );
      return { request, status, headers: createHttpHeaders(headers), bodyAsText: content };
    },
  };

  #respond({ method, url: target, headers }, sent) {
    const url = new URL(target, this.endpoint);
    const [path, query] = [decodeURIComponent(url.pathname), Object.fromEntries(url.searchParams)];
    const [resource, body] = [resourceOf(path), sent ? JSON.parse(sent) : undefined];
    const call = {
      name: `${method} ${resource}`,
      method,
      resource,
      path,
      query,
      headers,
      body,
      at: this.clock.now(),
    };
    this.calls.push(call);
    const reply = (status, content, more) => ({
      status,
      headers: { 'content-type': 'application/json', ...more },
      content: JSON.stringify(content),
    });

    try {
      const { status, body: content, operation, lost } = this.#answer(call);
      const [namespace] = typeOf(path).split('/');
      const poll = `${this.endpoint}/subscriptions/${SUBSCRIPTION}/providers/${namespace}/locations/${LOCATION}/operations/${operation?.name}?api-version=${query['api-version']}`;
      return { ...reply(status, content, operation && { 'azure-asyncoperation': poll }), lost };
    } catch (error) {
      if (!(error instanceof ArmError)) throw error;
      call.error = error.code;
      return reply(error.status, { error: { code: error.code, message: error.message } }, error.headers);
    }
  }
}
