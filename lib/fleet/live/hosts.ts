import { isLeaving, type ClaimRecord } from '../../capacity/claim-record.ts';
import { reservationsOf, type Reservations } from '../../capacity/reservations.ts';
import { Grouped } from '../../model/grouped.ts';
import { isOnHold } from '../../model/hold.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { Host } from '../host.ts';
import type { Caches } from './caches.ts';
import { DeviceView } from './devices.ts';
import type { Overlays } from './overlays.ts';

/** Counts by which a controller can tell at once that it has nothing to do. */
export type Tally = Readonly<
  Record<'surgingPods' | 'heldNodes' | 'gangClaims' | 'leavingClaims' | 'claimsWithSlots', number>
>;

/** Azure reads an id without regard to case, and its node manager keeps whichever case the VM's metadata has. */
const machineKey = (providerId: string): string =>
  providerId.startsWith('azure://') ? providerId.toLowerCase() : providerId;

/** Joins Nodes, claims and pods. The work for one event does not grow with the cluster. */
export class Hosts {
  /** Fires with the name of a node whose record, claim, pods or devices changed, or that is gone. */
  readonly changed = new Listeners<[name: string]>();
  readonly devices: DeviceView;
  readonly #caches: Pick<Caches, 'nodes' | 'claims' | 'pods'>;
  readonly #overlays: Overlays;
  readonly #built = new Map<string, Host>();
  #byName: ReadonlyMap<string, Host> | undefined;
  readonly #podsByNode = new Grouped<PodRecord>();
  readonly #unbound = new Set<PodRecord>();
  readonly #claimsBySlot = new Grouped<ClaimRecord>();
  // Node names are reused, so a machine is known by its provider id.
  readonly #nodesByMachine = new Grouped<string>();
  readonly #claimsByMachine = new Grouped<ClaimRecord>();
  readonly #tally = { surgingPods: 0, heldNodes: 0, gangClaims: 0, leavingClaims: 0, claimsWithSlots: 0 };

  constructor(caches: Caches, overlays: Overlays) {
    this.#caches = caches;
    this.#overlays = overlays;
    this.devices = new DeviceView(caches);
    this.devices.changed.add((name) => this.#touch([name]));
    caches.pods.onChange((now, before) => this.#podChanged(now, before));
    caches.nodes.onChange((now, before) => this.#nodeChanged(now, before));
    caches.claims.onChange((now, before) => this.#claimChanged(now, before));
    overlays.changed.add(() => {
      this.#built.clear();
      this.#byName = undefined;
    });
  }

  get(name: string): Host | undefined {
    const built = this.#built.get(name);
    const node = built ? undefined : this.#caches.nodes.get(name);
    if (!node) return built;
    const [pods, devices] = [this.#podsByNode.get(name), this.devices.on(name)];
    const host = new Host(node, this.claimOf(node), pods, this.#overlays.effectsOf, undefined, devices);
    this.#built.set(name, host);
    return host;
  }

  all(): Host[] {
    return [...this.byName().values()];
  }

  /** A snapshot, which later changes leave alone. */
  byName(): ReadonlyMap<string, Host> {
    if (this.#byName) return this.#byName;
    const hosts = new Map<string, Host>();
    for (const name of this.#caches.nodes.keys()) {
      const host = this.get(name);
      if (host) hosts.set(name, host);
    }
    return (this.#byName = hosts);
  }

  claimOf({ providerId }: Pick<NodeRecord, 'providerId'>): ClaimRecord | undefined {
    return providerId ? this.#claimsByMachine.get(machineKey(providerId))[0] : undefined;
  }

  /** Returns the claim's host, or undefined until the machine's Node exists. */
  hostOf({ providerId }: Pick<ClaimRecord, 'providerId'>): Host | undefined {
    const name = providerId ? this.#nodesByMachine.get(machineKey(providerId)).at(-1) : undefined;
    return name === undefined ? undefined : this.get(name);
  }

  reservationsOf(claim: ClaimRecord): Reservations {
    return this.hostOf(claim)?.reservations ?? reservationsOf(claim);
  }

  /** The claims, with a Node or without, that have a free slot for this pod shape. */
  claimsHolding(shapeKey: string): ClaimRecord[] {
    return this.#claimsBySlot
      .get(shapeKey)
      .filter((claim) => this.reservationsOf(claim).freeSlots.has(shapeKey));
  }

  get tally(): Tally {
    return this.#tally;
  }

  unboundPods(): PodRecord[] {
    return [...this.#unbound];
  }

  #podChanged(now: PodRecord | undefined, before: PodRecord | undefined): void {
    this.#tally.surgingPods += Number(now?.surge !== undefined) - Number(before?.surge !== undefined);
    if (before?.nodeName) this.#podsByNode.delete(before.nodeName, before);
    else if (before) this.#unbound.delete(before);
    if (now?.nodeName) this.#podsByNode.add(now.nodeName, now);
    else if (now) this.#unbound.add(now);
    this.#touch([before?.nodeName, now?.nodeName]);
  }

  #nodeChanged(now: NodeRecord | undefined, before: NodeRecord | undefined): void {
    this.#tally.heldNodes +=
      Number(now !== undefined && isOnHold(now)) - Number(before !== undefined && isOnHold(before));
    if (before?.providerId !== now?.providerId) {
      if (before?.providerId) this.#nodesByMachine.delete(machineKey(before.providerId), before.name);
      if (now?.providerId) this.#nodesByMachine.add(machineKey(now.providerId), now.name);
    }
    this.#touch([(now ?? before)?.name]);
  }

  #claimChanged(now: ClaimRecord | undefined, before: ClaimRecord | undefined): void {
    if (before) this.#index(before, 'delete');
    if (now) this.#index(now, 'add');
    this.#touch(
      [before, now].flatMap((claim) => this.#nodesByMachine.get(machineKey(claim?.providerId ?? ''))),
    );
  }

  #index(claim: ClaimRecord, action: 'add' | 'delete'): void {
    const change = action === 'add' ? 1 : -1;
    if (claim.gang) this.#tally.gangClaims += change;
    if (isLeaving(claim)) this.#tally.leavingClaims += change;
    if (claim.slots.length > 0) this.#tally.claimsWithSlots += change;
    if (claim.providerId) this.#claimsByMachine[action](machineKey(claim.providerId), claim);
    for (const slot of claim.slots) this.#claimsBySlot[action](slot.shape, claim);
  }

  #touch(names: readonly (string | undefined)[]): void {
    for (const name of new Set(names)) {
      if (name === undefined) continue;
      this.#built.delete(name);
      this.#byName = undefined;
      this.changed.notify(name);
    }
  }
}
