// A VM that powers itself off is still billed. Azure's auto-shutdown deallocates it, and needs nothing of the guest.
import { createPipelineRequest, RestError, type HttpMethods } from '@azure/core-rest-pipeline';
import { z } from 'zod';
import type { AzureConnection } from '../clients.ts';
import { isPlain } from '../connection.ts';
import type { Provisioned } from './calls.ts';
import type { Workshop } from './places.ts';

const refusal = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

export const scheduleOf = ({ name }: Workshop): string => `shutdown-computevm-${name}`;

/** A schedule belongs to DevTest Labs, whose whole client is not worth loading for one resource. */
export class AutoShutdown {
  readonly #connection: AzureConnection;
  readonly #group: string;
  readonly #workshop: Workshop;

  constructor(connection: AzureConnection, workshop: Workshop) {
    this.#connection = connection;
    this.#group = `/subscriptions/${workshop.subscription}/resourceGroups/${workshop.group}`;
    this.#workshop = workshop;
  }

  /** `at` must be less than a day ahead, since a schedule has only a time of day. */
  async set(at: number, location: string, tags: Readonly<Record<string, string>>): Promise<void> {
    const properties = {
      status: 'Enabled',
      taskType: 'ComputeVmShutdownTask',
      timeZoneId: 'UTC',
      dailyRecurrence: { time: new Date(at).toISOString().slice(11, 16).replace(':', '') },
      targetResourceId: `${this.#group}/providers/Microsoft.Compute/virtualMachines/${this.#workshop.name}`,
    };
    await this.#send('PUT', { location, tags, properties });
  }

  async read(): Promise<Provisioned> {
    await this.#send('GET');
    return {};
  }

  delete(): Promise<void> {
    return this.#send('DELETE');
  }

  async #send(method: HttpMethods, body?: unknown): Promise<void> {
    const path = `${this.#group}/providers/Microsoft.DevTestLab/schedules/${scheduleOf(this.#workshop)}`;
    const url = new URL(`${path}?api-version=2018-09-15`, this.#connection.endpoints().resourceManager);
    const request = createPipelineRequest({
      url: url.href,
      method,
      body: JSON.stringify(body),
      allowInsecureConnection: isPlain(url),
    });
    request.headers.set('content-type', 'application/json');
    const { network } = await this.#connection.prompt(this.#workshop.subscription);
    const response = await network.sendRequest(request);
    if (response.status < 300) return;
    const isJson = response.headers.get('content-type')?.includes('json') && response.bodyAsText;
    const { code, message = `status ${response.status}` } =
      refusal.safeParse(isJson ? JSON.parse(isJson) : undefined).data?.error ?? {};
    throw new RestError(message, { code, statusCode: response.status, response });
  }
}
