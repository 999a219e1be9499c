import { execFile } from 'node:child_process';
import { copyFile, link, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { QemuNodeClass } from '../../../api/qemu-node-class.ts';
import { isLoopbackRegistry } from '../../../model/image-reference.ts';
import { MINUTE, type Clock } from '../../../runtime/clock.ts';
import {
  BakeError,
  type Baked,
  type BakeOptions,
  type Baker,
  type BakeRun,
  type BakeSite,
  type Builder,
  type BuilderSystem,
} from '../../baker.ts';
import { systemdBuilder } from '../../bootstrap/builder-system.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';
import { inspectImage, registryProxies, startGuest, type Guest } from '../guest.ts';
import { SerialShell } from './serial-shell.ts';

/** A guest image that may not have been built yet. */
export interface BaseImage {
  readonly name: string;
  directory(run: BakeRun): Promise<string>;
}

export interface QemuBakerOptions {
  /** The hosts that the images name. The builder reaches nothing else. */
  readonly registries: readonly string[];
  /** For a class that names no image. */
  readonly defaultImage: BaseImage;
}

/** The disk of a type that names none. A larger image would not fit such a type. */
const DISK_GIB = 20;
const HARDWARE = { cpus: 1, memoryMiB: 2048 };
const BOOT_OR_STOP_TIMEOUT = 15 * MINUTE;

const bakedAt = (image: string): Baked => ({ id: image, change: { image } });

async function ownImage(directory: string, field: string, diskGiB: number): Promise<BaseImage> {
  const image = await inspectImage(directory);
  if (image.kind === 'unusable') throw new Misconfiguration(field, image.message);
  if (image.diskMiB > diskGiB * 1024)
    throw new Misconfiguration('--disk-gib', `${diskGiB}Gi cannot hold the base image's ${image.diskMiB}Mi`);
  // A directory can be filled anew, which must not pass for the same base.
  const { mtime } = await stat(join(directory, 'disk.qcow2'));
  return { name: `${directory} of ${mtime.toISOString()}`, directory: () => Promise.resolve(directory) };
}

interface SiteSettings {
  readonly name: string;
  readonly output: string;
  readonly image: BaseImage;
  readonly diskGiB: number;
  readonly registries: readonly string[];
  readonly clock: Clock;
}

/** All that is unfinished lies in one directory, and the result appears beside it by a rename. */
class QemuSite implements BakeSite {
  readonly arch = 'amd64';
  readonly base: string;
  readonly system: BuilderSystem;
  readonly #settings: SiteSettings;
  readonly #work: string;
  #guest: Guest | undefined;

  constructor(settings: SiteSettings) {
    this.#settings = settings;
    this.#work = join(settings.output, `.${settings.name}.baking`);
    this.base = settings.image.name;
    // The shell answers before the boot has ended. A builder's always ends degraded, as it has no images to import.
    const booted = 'systemctl is-system-running --wait >/dev/null || true';
    this.system = systemdBuilder({ prepare: `${booted}\n${registryProxies(settings.registries)}` });
  }

  #result(fingerprint: string): string {
    return join(this.#settings.output, `${this.#settings.name}-${fingerprint}`);
  }

  resources(fingerprint: string): ReturnType<BakeSite['resources']> {
    return Promise.resolve({
      temporary: [{ kind: 'virtual machine', name: this.#work }],
      kept: [{ kind: 'guest image', name: this.#result(fingerprint) }],
    });
  }

  async finished(fingerprint: string): Promise<Baked | undefined> {
    const result = this.#result(fingerprint);
    return (await inspectImage(result)).kind === 'usable' ? bakedAt(result) : undefined;
  }

  async start(run: BakeRun): Promise<Builder> {
    const { diskGiB, registries, clock } = this.#settings;
    const image = await this.#settings.image.directory(run);
    await mkdir(this.#work, { recursive: true });
    run.signal.throwIfAborted();
    run.progress('Booting the builder');
    const dir = join(this.#work, 'builder');
    const guest = (this.#guest = startGuest({
      dir,
      spec: { name: 'builder', ...HARDWARE, diskMiB: diskGiB * 1024 },
      userData: '',
      image,
      containerImages: undefined,
      apiServerPort: undefined,
      registries,
      kvm: false,
      clock,
    }));
    run.signal.addEventListener('abort', () => guest.kill());
    if (!(await guest.started))
      throw new BakeError(`QEMU did not start the builder. It ${await guest.ended}`);

    // A socket's path may have only 108 bytes, so this one leads through a handle of the directory.
    const handle = await open(dir, 'r');
    const shell = new SerialShell(`/proc/self/fd/${handle.fd}/shell.sock`);
    const booted = shell.whenReady(clock).finally(() => handle.close());
    await this.#inTime('no shell answered on its second serial port', booted);
    return {
      run: (script) => shell.run(script),
      capture: async (wipe) => {
        await shell.run(wipe);
        // The guest's directory goes with the guest.
        await link(join(dir, 'disk.qcow2'), join(this.#work, 'disk.qcow2'));
        // An interactive shell ignores SIGTERM, and systemd would wait 90 seconds for it.
        shell.type('exec systemctl poweroff');
        const how = await this.#inTime('it did not power off', guest.ended);
        if (!how.startsWith('exited with status 0')) throw new BakeError(`the builder ${how}`);
        return this.#publish(image, run);
      },
    };
  }

  async #inTime<T>(failure: string, work: Promise<T>): Promise<T> {
    let cancel: (() => void) | undefined;
    const late = new Promise<never>((_, reject) => {
      const message = `gave up on the builder after ${BOOT_OR_STOP_TIMEOUT / MINUTE} minutes: ${failure}`;
      cancel = this.#settings.clock.after(BOOT_OR_STOP_TIMEOUT, () => reject(new BakeError(message)));
    });
    return Promise.race([work, late]).finally(cancel);
  }

  /** The builder's disk holds only its changes. The result holds the base too, and so needs it no longer. */
  async #publish(base: string, { fingerprint, signal }: BakeRun): Promise<Baked> {
    const [image, result] = [join(this.#work, 'image'), this.#result(fingerprint)];
    await mkdir(image);
    await copyFile(join(base, 'vmlinuz'), join(image, 'vmlinuz'));
    const convert = ['convert', '-f', 'qcow2', '-O', 'qcow2', 'disk.qcow2', 'image/disk.qcow2'];
    await promisify(execFile)('qemu-img', convert, { cwd: this.#work, signal });
    await rm(result, { recursive: true, force: true });
    await rename(image, result);
    return bakedAt(result);
  }

  /** A builder ends with the process that started it, so only files can be left of another's. */
  async cleanUp(progress: BakeRun['progress']): Promise<void> {
    this.#guest?.kill();
    await this.#guest?.ended;
    if (!existsSync(this.#work)) return;
    progress(`Removing ${this.#work}`);
    await rm(this.#work, { recursive: true, force: true });
  }
}

/** Bakes a guest image on this computer. */
export class QemuBaker implements Baker<QemuNodeClass> {
  readonly #clock: Clock;
  readonly #options: QemuBakerOptions;

  constructor({ clock }: Environment, options: QemuBakerOptions) {
    this.#clock = clock;
    this.#options = options;
  }

  async site({ metadata, spec }: QemuNodeClass, options: BakeOptions): Promise<BakeSite> {
    const { arch = 'amd64', base = spec.image, diskGiB = DISK_GIB, output = '.' } = options;
    const { registries, defaultImage } = this.#options;
    if (arch !== 'amd64') throw new Misconfiguration('--arch', 'a QEMU guest is amd64');
    if (options.builderType) throw new Misconfiguration('--builder-type', 'a QEMU builder has no type');
    if (options.builderIdentity)
      throw new Misconfiguration('--builder-identity', 'a QEMU builder has no identity');
    const remote = registries.find((registry) => !isLoopbackRegistry(registry));
    if (remote) {
      throw new Misconfiguration(
        '--images',
        `a QEMU builder reaches only registries on this computer, and not ${remote}: copy the image to one, such as localhost:5000`,
      );
    }
    const field = options.base ? '--base' : 'spec.image';
    return new QemuSite({
      name: metadata.name,
      output: resolve(output),
      image: base ? await ownImage(resolve(base), field, diskGiB) : defaultImage,
      diskGiB,
      registries,
      clock: this.#clock,
    });
  }
}
