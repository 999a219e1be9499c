import { isDeepStrictEqual } from 'node:util';
import type { HostDevices } from '../../capacity/node-view.ts';
import { classesByResource, type DeviceClassRecord } from '../../model/device-claims.ts';
import type { ResourceSliceRecord } from '../../model/devices.ts';
import { getOrInsert, Grouped } from '../../model/grouped.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { draOf, type Dra } from '../devices.ts';
import { hostDevicesOf } from '../host.ts';
import type { Caches } from './caches.ts';

type Sources = Pick<Caches, 'deviceClasses' | 'resourceClaims' | 'claimTemplates' | 'resourceSlices'>;

/** The live objects of Dynamic Resource Allocation, with the slices indexed by node. */
export class DeviceView {
  /** Fires with the name of a node whose devices may have changed. */
  readonly changed = new Listeners<[nodeName: string]>();
  readonly #caches: Sources;
  /** Slices that name no node are under the empty name. */
  readonly #slices = new Grouped<ResourceSliceRecord>();
  /** A Host is built anew for each change of its pods, and its devices are not matched again for that. */
  readonly #byNode = new Map<string, HostDevices>();
  #served: ReadonlyMap<string, DeviceClassRecord> = new Map();
  #dra: { readonly value: Dra | undefined } | undefined;

  constructor(caches: Sources) {
    this.#caches = caches;
    const forget = (): void => (this.#dra = undefined);
    for (const cache of [caches.resourceClaims, caches.claimTemplates]) cache.onChange(forget);
    caches.deviceClasses.onChange((now, before) => {
      if (isDeepStrictEqual(now, before)) return;
      forget();
      this.#served = classesByResource(
        new Map(caches.deviceClasses.values().map((each) => [each.name, each])),
      );
      for (const name of new Set(caches.resourceSlices.values().map(({ nodeName }) => nodeName)))
        this.#touch(name);
    });
    caches.resourceSlices.onChange((now, before) => {
      if (before) this.#slices.delete(before.nodeName ?? '', before);
      if (now) this.#slices.add(now.nodeName ?? '', now);
      this.#touch((now ?? before)?.nodeName);
    });
  }

  get dra(): Dra | undefined {
    const { deviceClasses, resourceClaims, claimTemplates } = this.#caches;
    this.#dra ??= {
      value: draOf(
        deviceClasses.values(),
        resourceClaims.values(),
        claimTemplates.values(),
        this.#slices.get(''),
      ),
    };
    return this.#dra.value;
  }

  /** Without a DeviceClass, no pod can get a device, and so slices count for nothing. */
  on(nodeName: string): HostDevices | undefined {
    if (this.#served.size === 0 || this.#slices.count(nodeName) === 0) return undefined;
    return getOrInsert(this.#byNode, nodeName, () =>
      hostDevicesOf(this.#slices.get(nodeName), { served: this.#served }),
    );
  }

  #touch(nodeName: string | undefined): void {
    if (nodeName === undefined) return void (this.#dra = undefined);
    this.#byNode.delete(nodeName);
    this.changed.notify(nodeName);
  }
}
