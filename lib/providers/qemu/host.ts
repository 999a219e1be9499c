import { once } from 'node:events';
import { chmod, mkdir, rm } from 'node:fs/promises';
import http from 'node:http';
import { totalmem } from 'node:os';
import { join, resolve } from 'node:path';
import express, { type ErrorRequestHandler, type Express } from 'express';
import { z } from 'zod';
import { describeError } from '../../runtime/logger.ts';
import { cloudController, type CloudControllerConnection } from './cloud-controller.ts';
import { inspectImage, startGuest, type Guest } from './guest.ts';
import {
  HostClient,
  machineSpec,
  openSocketPath,
  type HostedMachine,
  type ImageInfo,
  type MachineSpec,
  type StartOutcome,
} from './host-api.ts';

export interface QemuHostOptions extends CloudControllerConnection {
  /** Holds the host's socket, and `machines/NODE-NAME/` for each machine. `serve --qemu-dir` names it too. */
  readonly dir: string;
  /** A directory with `vmlinuz` and `disk.qcow2`, for classes that name none. */
  readonly image: string;
  /** A tar file, which each guest gets as a read-only disk with the serial number `images`. */
  readonly containerImages?: string;
  /** The port on loopback that guests reach as 10.0.2.100:6443. */
  readonly apiServerPort: number;
  /** Registries on loopback that guests reach too. They reach nothing else. */
  readonly registries?: readonly string[];
  readonly kvm?: boolean;
  /** The most that all guests may have together. The default is this computer's memory. */
  readonly memoryMiB?: number;
}

export interface QemuHost {
  /** Resolves once every machine's process and disk are gone. */
  stop(): Promise<void>;
}

/** The machines that are starting or running. They are children of this process, so memory is their only record. */
class Machines {
  readonly #options: QemuHostOptions;
  readonly #onEnded: (name: string) => void;
  readonly #entries = new Map<string, { machine: HostedMachine; guest: Guest; gone: Promise<string> }>();

  constructor(options: QemuHostOptions, onEnded: (name: string) => void) {
    this.#options = options;
    this.#onEnded = onEnded;
  }

  get(name: string): HostedMachine | undefined {
    return this.#entries.get(name)?.machine;
  }

  list(): HostedMachine[] {
    return [...this.#entries.values()].map(({ machine }) => machine);
  }

  image(dir = this.#options.image): Promise<ImageInfo> {
    return inspectImage(resolve(dir));
  }

  /** Nothing is awaited before the machine is on record, so calls that race for one name start one machine. */
  async start(spec: MachineSpec, userData: string): Promise<StartOutcome> {
    const shortage = !this.#entries.has(spec.name) && this.#shortage(spec);
    if (shortage) return { kind: 'full', message: shortage };
    const { guest, gone } = this.#entries.get(spec.name) ?? this.#add(spec, userData);
    if (await guest.started) return { kind: 'started' };
    return { kind: 'failed', message: `QEMU did not start ${spec.name}. It ${await gone}` };
  }

  async remove(name: string): Promise<void> {
    const entry = this.#entries.get(name);
    entry?.guest.kill();
    await entry?.gone;
  }

  untag(name: string): void {
    const entry = this.#entries.get(name);
    if (entry) entry.machine = { ...entry.machine, tags: {} };
  }

  #shortage({ instanceType, memoryMiB: needed }: MachineSpec): string | undefined {
    const { memoryMiB: total = Math.floor(totalmem() / 2 ** 20) } = this.#options;
    const taken = this.list().reduce((sum, { memoryMiB }) => sum + memoryMiB, 0);
    return needed > total - taken
      ? `${instanceType} needs ${needed}Mi of memory, but this computer has ${total - taken}Mi left (${total}Mi - ${taken}Mi for other machines)`
      : undefined;
  }

  #add(spec: MachineSpec, userData: string): { guest: Guest; gone: Promise<string> } {
    const {
      dir,
      image,
      containerImages,
      apiServerPort,
      registries,
      kvm = false,
      clock,
      logger,
    } = this.#options;
    const { name } = spec;
    const guest = startGuest({
      dir: resolve(dir, 'machines', name),
      image: resolve(spec.image ?? image),
      containerImages: containerImages && resolve(containerImages),
      spec,
      userData,
      apiServerPort,
      registries,
      kvm,
      clock,
    });
    const gone = guest.ended.then((how) => {
      logger.info({ machine: name, qemu: how }, 'a machine has ended');
      this.#entries.delete(name);
      this.#onEnded(name);
      return how;
    });
    const entry = { machine: { ...spec, launchedAt: clock.now() }, guest, gone };
    this.#entries.set(name, entry);
    return entry;
  }
}

const startRequest = z.object({ spec: machineSpec, userData: z.string() });

const reportError: ErrorRequestHandler = (error, _request, response, _next) => {
  response.status(500).json(describeError(error));
};

/** The other end of `HostClient`. */
function hostApp(machines: Machines): Express {
  return express()
    .use(express.json({ limit: '2mb' }))
    .get('/image', async ({ query }, response) => {
      response.json(await machines.image(z.string().optional().parse(query.dir)));
    })
    .get('/machines', (_request, response) => {
      response.json(machines.list());
    })
    .post('/machines', async ({ body }, response) => {
      const { spec, userData } = startRequest.parse(body);
      response.json(await machines.start(spec, userData));
    })
    .delete('/machines/:name', async ({ params }, response) => {
      await machines.remove(params.name);
      response.json({});
    })
    .delete('/machines/:name/tags', ({ params }, response) => {
      machines.untag(params.name);
      response.json({});
    })
    .use(reportError);
}

/** Clears what a power cut left of an earlier host. */
async function prepareDirectory(dir: string): Promise<void> {
  const isServed = await new HostClient(dir).list().then(
    () => true,
    () => false,
  );
  if (isServed)
    throw new Error(`another sandbox runs its machines in ${dir}: stop it, or use another directory`);
  for (const stale of ['machines', 'host.sock']) await rm(join(dir, stale), { recursive: true, force: true });
  await mkdir(join(dir, 'machines'), { recursive: true, mode: 0o700 });
  // Whoever can reach the socket can start machines.
  await chmod(dir, 0o700);
}

/**
 * Makes this process the cloud that QemuNodeClasses launch into. `serve` only asks for machines, over a socket in
 * `dir`, so it may be killed at any point. The machines and their disks end with this process, however it ends.
 */
export async function startQemuHost(options: QemuHostOptions): Promise<QemuHost> {
  await prepareDirectory(options.dir);
  const machines: Machines = new Machines(options, (name) => controller.recheck(name));
  const controller = cloudController(options, (name) => machines.get(name));

  const socket = await openSocketPath(options.dir);
  const server = http.createServer(hostApp(machines));
  await once(server.listen(socket.path), 'listening');
  const running = new AbortController();
  const controlling = controller.run(running.signal);

  async function stop(): Promise<void> {
    running.abort();
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
    await Promise.all([
      controlling,
      socket.close(),
      ...machines.list().map(({ name }) => machines.remove(name)),
    ]);
  }

  let stopping: Promise<void> | undefined;
  return { stop: () => (stopping ??= stop()) };
}
