import { LRUCache } from 'lru-cache';
import { upTo } from '../model/grouped.ts';
import type { LaunchRequest } from './provider.ts';

const FAMILIES_TO_BLAME_CLASS = 5;
const MOST_CLASSES = 20_000;

/** What the launches of one version of a node class have shown. */
interface Evidence {
  readonly launchedTypes: Set<string>;
  readonly refusedFamilies: Set<string>;
}

/** Tells a policy that forbids some types from one that forbids all that a node class launches, which look alike. */
export class TypeDenials {
  readonly #familyOf: (instanceType: string) => string;
  readonly #classes = new LRUCache<string, Evidence>(upTo(MOST_CLASSES));

  constructor(familyOf: (instanceType: string) => string) {
    this.#familyOf = familyOf;
  }

  launched(request: LaunchRequest): void {
    const { launchedTypes, refusedFamilies } = this.#evidence(request);
    launchedTypes.add(request.shape.instanceType);
    refusedFamilies.clear();
  }

  /**
   * Counts a denial. A policy may allow few types, so denials say nothing against a class that has launched others.
   * That ends when one of those is denied too, since something has then changed.
   */
  isFaultOfClass(request: LaunchRequest): boolean {
    const { instanceType } = request.shape;
    const { launchedTypes, refusedFamilies } = this.#evidence(request);
    if (launchedTypes.has(instanceType)) {
      launchedTypes.clear();
      refusedFamilies.clear();
    }
    refusedFamilies.add(this.#familyOf(instanceType));
    if (launchedTypes.size > 0 || refusedFamilies.size < FAMILIES_TO_BLAME_CLASS) return false;
    refusedFamilies.clear();
    return true;
  }

  #evidence({ nodeClass: { metadata } }: LaunchRequest): Evidence {
    const key = [metadata.name, metadata.uid, metadata.generation].join('/');
    const evidence = this.#classes.get(key) ?? { launchedTypes: new Set(), refusedFamilies: new Set() };
    this.#classes.set(key, evidence);
    return evidence;
  }
}
