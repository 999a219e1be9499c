// A machine with accelerators can be the cheapest there is, as spot or from a reservation. Pods that would leave its
// accelerators idle are kept off it, so that it stays for the pods that need it.
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { sum, type Resources } from '../model/resources.ts';
import type { Classifier } from './classes.ts';
import { allowances } from './limits.ts';
import type { Offer } from './offers.ts';
import { holderOf } from './packing/fit.ts';
import type { Item } from './packing/problem.ts';
import type { NamedShape, Pool } from './types.ts';

const ACCELERATOR = /^((nvidia|amd)\.com\/|habana\.ai\/|aws\.amazon\.com\/neuron)/;
const ACCELERATOR_DRIVER = /^(gpu|tpu|neuron)\./;
const TELLS_OF_ACCELERATORS = /gpu|accelerator|instance-(family|category|type)$/;
/** An offer that is dearer than this against ordinary ones is never bought for its CPU and memory alone. */
const TEMPTING = 1.25;

/** The offers of one pool in one zone. */
interface Site {
  readonly ordinary: readonly Offer[];
  /** The ids of the offers with accelerators that are cheap enough to be bought for other pods. */
  readonly tempting: readonly number[];
}

function isTempting({ shape, price }: Offer, ordinary: readonly Offer[]): boolean {
  const { cpu = 0, memory = 0 } = shape.allocatable;
  const undercuts = ({ shape: other, price: each }: Offer): boolean => {
    const { cpu: cpus = 0, memory: bytes = 0 } = other.allocatable;
    return (
      each * Math.ceil(Math.max(cpu / cpus, memory / bytes)) * TEMPTING <= price &&
      other.capacityType === shape.capacityType &&
      other.optIns.length <= shape.optIns.length
    );
  };
  return shape.capacityType === 'reserved' || !ordinary.some(undercuts);
}

function sitesOf(offers: readonly Offer[]): Site[] {
  const known = new Map<object, boolean>();
  const isAccelerated = ({ shape: { allocatable, devices } }: Offer): boolean =>
    devices?.some(({ driver }) => ACCELERATOR_DRIVER.test(driver)) ||
    getOrInsert(known, allocatable, () =>
      Object.keys(allocatable).some((name) => allocatable[name] && ACCELERATOR.test(name)),
    );
  const bySite = new Map<string, Offer[]>();
  for (const offer of offers) {
    // A pool that asks for variety needs all the types that it has.
    if (offer.pool.minValues.size === 0)
      pushTo(bySite, `${offer.pool.name} ${offer.shape.labels[Label.zone]}`, offer);
  }
  return [...bySite.values()].flatMap((all) => {
    const ordinary = all.filter((offer) => !isAccelerated(offer) && !offer.isGuessed);
    const tempting = all.filter((offer) => isAccelerated(offer) && isTempting(offer, ordinary));
    return ordinary.length > 0 && tempting.length > 0
      ? [{ ordinary, tempting: tempting.map(({ id }) => id) }]
      : [];
  });
}

const knownSites = new WeakMap<readonly Offer[], Site[]>();

/** Whether a pod may want such a machine though it requests none of its accelerators. */
export function mayWantAccelerators({ preferredNodeTerms, affinity }: PodShape): boolean {
  return (
    affinity.length > 0 ||
    preferredNodeTerms.some(({ term }) => term.labels.some(({ key }) => TELLS_OF_ACCELERATORS.test(key)))
  );
}

/** Packing wastes room, so a pool's limits must allow this many times what the pods request. */
const SLACK = 2;

/** A site's ordinary offers of which enough can be bought for all that the pods request. */
function plentiful({ ordinary }: Site, pools: readonly Pool[], { cpu = 0, memory = 0 }: Resources): Offer[] {
  const pool = pools.find(({ name }) => name === ordinary[0]?.pool.name);
  const limits = pool ? allowances(pool) : [];
  return ordinary.filter((offer) => {
    const { cpu: cpus = 0, memory: bytes = 0 } = offer.shape.allocatable;
    const nodes = SLACK * Math.max(1, Math.ceil(Math.max(cpu / cpus, memory / bytes)));
    return limits.every(({ left, takenBy }) => nodes * takenBy(offer) <= left);
  });
}

/**
 * Makes a function that closes the tempting offers to an item, wherever their pool has an ordinary offer in the zone
 * that holds it. A pool near its limits keeps all its offers open, so that no pod waits for the sake of this rule.
 */
export function acceleratorSparer(
  pools: readonly Pool[],
  offers: readonly Offer[],
  pods: readonly NamedShape[],
  classifier: Classifier,
): (item: Item) => Item {
  const sites = knownSites.get(offers) ?? sitesOf(offers);
  knownSites.set(offers, sites);
  if (sites.length === 0) return (item) => item;
  const requested = sum(pods.map(({ shape }) => shape.requests));
  const alternatives = sites.map((site) => plentiful(site, pools, requested));
  const spared = new Map<Item, Item>();
  return (item) =>
    getOrInsert(spared, item, () => {
      const holds = holderOf([{ item, count: 1 }]);
      // Most pods can use few pools, and the first test is much the cheaper.
      const served = sites.flatMap(({ tempting }, at) =>
        tempting.some((id) => item.allowed[id]) && alternatives[at]?.findLast(holds) ? at : [],
      );
      return classifier.barred(item, `sparing ${served.join()}`, () =>
        served.flatMap((at) => sites[at]?.tempting ?? []),
      );
    });
}
