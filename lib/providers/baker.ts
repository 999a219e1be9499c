import type { NodeClass } from '../api/node-class.ts';

/** What the user chose for a bake, beside its class and its images. Each cloud has a default for all of it. */
export interface BakeOptions {
  readonly arch?: 'amd64' | 'arm64';
  readonly builderType?: string;
  readonly diskGiB?: number;
  /** The image to start from, in place of the one that the class selects. */
  readonly base?: string;
  /** Where the result goes: an Azure gallery definition, or a directory for QEMU. */
  readonly output?: string;
  /** The instance profile or managed identity of the builder. */
  readonly builderIdentity?: string;
}

/** How a builder's operating system is driven. Each script is POSIX shell, and runs as root. */
export interface BuilderSystem {
  /** The command line that runs containerd's `ctr`. */
  readonly ctr: string;
  /** The one that the class's nodes will use. Layers that were unpacked for another are of no use to them. */
  readonly snapshotter: string;
  /** Leaves containerd running, and no kubelet. */
  readonly prepare: string;
  /** Removes all that identifies the builder, or that would let a node act as it. */
  readonly wipe: string;
}

/** A running machine that has joined no cluster. */
export interface Builder {
  /**
   * Runs a script, and returns the end of what it printed. Throws a BakeError with that text if it fails. The script
   * and its output may stay in the cloud's records and on the builder's disk, so neither may hold a secret.
   */
  run(script: string): Promise<string>;
  /** Runs `wipe` as the builder's last act, stops the builder, and captures its disk. */
  capture(wipe: string): Promise<Baked>;
}

export interface Baked {
  /** The id or path of what was made. */
  readonly id: string;
  /** A merge patch for the class's spec that makes its nodes boot from it. */
  readonly change: Readonly<Record<string, unknown>>;
}

export interface CloudResource {
  /** As in `EC2 instance`. */
  readonly kind: string;
  readonly name: string;
}

export interface BakeRun {
  /** The same for the same base, images and options, so that a repeat finds a finished result. */
  readonly fingerprint: string;
  /** The size of the images' layers as their registries hold them, which is compressed. */
  readonly imageBytes?: number;
  readonly progress: (message: string) => void;
  /** Every wait ends soon after this aborts, by throwing. */
  readonly signal: AbortSignal;
}

/** One class's bake on one cloud, with all that it refers to read. */
export interface BakeSite {
  readonly arch: 'amd64' | 'arm64';
  /** The exact image that the builder boots. */
  readonly base: string;
  readonly system: BuilderSystem;
  /** What a bake would create. It only reads. */
  resources(
    fingerprint: string,
  ): Promise<{ readonly temporary: readonly CloudResource[]; readonly kept: readonly CloudResource[] }>;
  /** The whole result of an earlier bake with this fingerprint. It only reads. */
  finished(fingerprint: string): Promise<Baked | undefined>;
  start(run: BakeRun): Promise<Builder>;
  /**
   * Removes every builder, disk, interface and unfinished result of this class and architecture, whichever process made
   * them, and waits until they have gone. It keeps finished results, and does not heed the bake's signal.
   */
  cleanUp(progress: BakeRun['progress']): Promise<void>;
}

/** A cloud's part of `updraft bake`. It is apart from the Provider, so that `serve` holds none of its code or rights. */
export interface Baker<Class extends NodeClass = NodeClass> {
  /** Only reads. It throws a Misconfiguration for whatever would fail later, so that no pull is wasted. */
  site(nodeClass: Class, options: BakeOptions): Promise<BakeSite>;
}

/** A failure that the user can read as it is. */
export class BakeError extends Error {}
