import { isDeepStrictEqual } from 'node:util';
import { nodeClassId } from '../../api/node-class.ts';
import type { NodePool } from '../../api/node-pool.ts';
import type { LearnedCapacity } from '../../capacity/learned.ts';
import type { Overlay } from '../../capacity/overlay.ts';
import { poolShapes, type PoolShapes } from '../../capacity/pool-shapes.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { specChanged } from '../checked.ts';
import type { ClassState, PoolState } from '../pools.ts';
import type { CachedImages } from './cached-images.ts';
import type { CheckedCache } from './caches.ts';
import type { Learned } from './learned.ts';
import { DeviceLearning } from './learned-devices.ts';
import type { NodeClasses } from './node-classes.ts';
import type { Overlays } from './overlays.ts';

interface Sources {
  readonly cache: CheckedCache<NodePool>;
  readonly nodeClasses: NodeClasses;
  readonly overlays: Overlays;
  readonly learned: Learned;
  readonly cachedImages: CachedImages;
  readonly learnedDevices: DeviceLearning;
}

const none = (problem: string): PoolShapes => ({ shapes: [], excluded: [], problem });

/** A pool's shapes, and what they were worked out from beside the pool itself. */
interface Calculation {
  readonly shapes: PoolShapes;
  /** Compared by identity. */
  readonly inputs: readonly unknown[];
  readonly learned: LearnedCapacity;
}

/** Whether the figures differ for any type that the pool has, or might have with other figures. */
function hasLearned(
  { shapes, excluded }: PoolShapes,
  before: LearnedCapacity,
  now: LearnedCapacity,
): boolean {
  if (before === now) return false;
  const keys = [...before.keys(), ...now.keys()];
  const changed = new Set(keys.filter((key) => !isDeepStrictEqual(before.get(key), now.get(key))));
  return (
    changed.size > 0 && (excluded.length > 0 || shapes.some(({ learningKey }) => changed.has(learningKey)))
  );
}

/** The valid pools, with the shapes that each could launch. */
export class Pools {
  /** Some pool's shapes may have changed. */
  readonly changed = new Listeners();
  readonly #sources: Sources;
  readonly #shapes = new Map<string, Calculation>();
  #all: readonly PoolState[] | undefined;

  constructor(sources: Sources) {
    this.#sources = sources;
    sources.cache.onChange((now, before) => {
      this.#all = undefined;
      if (!specChanged(now, before)) return;
      this.#shapes.delete((now ?? before)?.metadata.name ?? '');
      this.changed.notify();
    });
    const { nodeClasses, overlays, learned, cachedImages, learnedDevices } = sources;
    for (const source of [nodeClasses, overlays, learned, cachedImages, learnedDevices])
      source.changed.add(() => {
        this.#all = undefined;
        this.changed.notify();
      });
  }

  get(name: string): PoolState | undefined {
    const pool = this.#sources.cache.get(name)?.valid;
    if (!pool) return undefined;
    const classState = this.#sources.nodeClasses.get(pool.spec.template.spec.nodeClassRef);
    const shapes = this.#shapesOf(pool, classState);
    return { name, pool, classState, shapes, overlays: this.#sources.overlays.version };
  }

  all(): readonly PoolState[] {
    return (this.#all ??= [...this.#sources.cache.keys()].flatMap((name) => this.get(name) ?? []));
  }

  /** False while some pool waits for its provider's first answer, so that "no pool fits" would be a guess. */
  get settled(): boolean {
    return this.all().every(({ classState }) => classState.kind !== 'resolving');
  }

  #shapesOf(pool: NodePool, classState: ClassState): PoolShapes {
    const { overlays, learned, cachedImages, learnedDevices } = this.#sources;
    const { metadata, spec } = pool;
    const inputs =
      classState.kind === 'ready'
        ? [
            classState,
            overlays.compiled,
            cachedImages.of(spec.template.spec.nodeClassRef),
            learnedDevices.versionIn(metadata.name),
          ]
        : [JSON.stringify(classState)];
    const known = this.#shapes.get(metadata.name);
    const isCurrent =
      known !== undefined &&
      known.inputs.every((input, at) => input === inputs[at]) &&
      !hasLearned(known.shapes, known.learned, learned.figures);
    const shapes = isCurrent ? known.shapes : this.calculate(pool, classState, overlays.compiled);
    this.#shapes.set(metadata.name, { shapes, inputs, learned: learned.figures });
    return shapes;
  }

  /** Keeps nothing, so a preview may ask about objects that are not stored. */
  calculate(pool: NodePool, classState: ClassState, overlays: readonly Overlay[]): PoolShapes {
    const id = nodeClassId(pool.spec.template.spec.nodeClassRef);
    if (pool.metadata.deletionTimestamp) return none('it is being deleted');
    if (classState.kind === 'resolving') return none(`${id} is being resolved`);
    if (classState.kind === 'unusable') return none(`its node class is not ready: ${classState.message}`);
    const { learned, cachedImages, learnedDevices } = this.#sources;
    const images = cachedImages.of(pool.spec.template.spec.nodeClassRef);
    return poolShapes(pool, classState, overlays, learned.figures, images, learnedDevices.devices);
  }
}
