import { ask, claimTemplate, deviceClass, DRIVER, resourceClaim, resourceSlice } from '../device-objects.ts';
import { ofKind } from '../checker/pods.ts';
import { seeded } from './random.ts';
import { scenario } from './scenario.ts';

const NIC = 'nic.example.com';
const EXTENDED = 'example.com/dra-gpu';
const GPU = `device.attributes['${DRIVER}']`;
const ROOT = 'example.com/root';

const SELECTORS = [
  `${GPU}.model == 'big'`,
  `${GPU}.model.matches('(?i)^SM')`,
  `${GPU}.index < 2`,
  `${GPU}.index % 2 == 1`,
  `has(${GPU}.fast) && ${GPU}.fast`,
  `${GPU}.firmware.isGreaterThan(semver('1.9.0'))`,
  `device.capacity['${DRIVER}'].memory.compareTo(quantity('40960Mi')) >= 0`,
  `!has(device.attributes['other.example.com'].model) && [0, 1, 3].exists(n, n == ${GPU}.index)`,
];

/** A type's devices, one group for each, in an order that favours no claim. */
function devicesOfType(random) {
  const [perRoot, models] = [random.pick([1, 2, 2, 4]), random.some(['small', 'big'])];
  const gpus = Array.from({ length: random.pick([1, 2, 4, 4, 6, 8]) }, (_, index) => {
    const model = random.pick(models);
    const attributes = {
      model,
      index,
      firmware: { version: model === 'big' ? '1.10.0' : '1.9.0' },
      [ROOT]: Math.floor(index / perRoot),
      ...(random.chance(0.5) && { fast: true }),
    };
    return { driver: DRIVER, attributes, capacity: { memory: model === 'big' ? '40Gi' : '16Gi' } };
  });
  const nics = random.times(0, 3, () => ({
    driver: NIC,
    attributes: { [ROOT]: random.int(0, 1) },
    capacity: {},
  }));
  return random.shuffled([...gpus, ...nics]);
}

const mapValues = (record, map) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));
const typed = (value) =>
  typeof value === 'object'
    ? value
    : { [{ string: 'string', number: 'int', boolean: 'bool' }[typeof value]]: value };

/** What the drivers of a node of this type publish. */
export function slicesFor(objects, nodeName, instanceType) {
  const [catalog] = ofKind(objects, 'InstanceCatalog');
  const { devices = [] } = catalog.spec.instanceTypes.find(({ name }) => name === instanceType);
  return [DRIVER, NIC].flatMap((driver) => {
    const own = devices
      .filter((each) => each.driver === driver)
      .map(({ attributes, capacity }) => ({
        attributes: mapValues(attributes, typed),
        capacity: mapValues(capacity, (value) => ({ value })),
      }));
    return own.length > 0 ? [resourceSlice(nodeName, own, driver)] : [];
  });
}

/** A claim's requests and constraints. */
function claimed(random) {
  const one = (count = random.pick([1, 1, 1, 2, 3])) =>
    ask(count, { selectors: random.chance(0.45) ? [random.pick(SELECTORS)] : [] });
  const sameRoot = [{ matchAttribute: ROOT }];
  return random.pick([
    () => [[one()]],
    () => [[one()]],
    () => [[one('All')]],
    () => [[one(), one(1)]],
    () => [[random.times(2, 3, () => one())]],
    () => [[[one('All'), one()], one(1)]],
    () => [[one(2)], sameRoot],
    () => [[one(2), one(1)], [{ requests: ['r0'], matchAttribute: `${DRIVER}/model` }]],
    () => [[one(), ask(1, { deviceClassName: NIC })], sameRoot],
    () => [[[one(4), one(2), one(1)]], sameRoot],
  ])();
}

/** A claim that has a node's first GPU already. Its consumer is no pod, so Kubernetes leaves it allocated. */
function allocatedOn(nodeName) {
  const matchFields = [{ key: 'metadata.name', operator: 'In', values: [nodeName] }];
  const results = [{ request: 'r0', driver: DRIVER, pool: nodeName, device: 'device-0' }];
  return {
    ...resourceClaim(`on-${nodeName}`, [ask()]),
    status: {
      allocation: { devices: { results }, nodeSelector: { nodeSelectorTerms: [{ matchFields }] } },
      reservedFor: [{ apiGroup: 'example.com', resource: 'holders', name: 'holder', uid: 'holder' }],
    },
  };
}

/** A scenario whose types have devices, which most of its pending pods claim. */
export function deviceScenario(seed: number) {
  const random = seeded(`devices ${seed}`);
  const features = ['existing', 'daemonSets', 'limits', 'taints', 'spread'].filter(() => random.chance(0.35));
  const objects = structuredClone(scenario(seed, { features, mostReplicas: 4 }).objects);
  for (const [index, type] of ofKind(objects, 'InstanceCatalog')[0].spec.instanceTypes.entries())
    if (index === 0 || random.chance(0.7)) type.devices = devicesOfType(random);
  objects.push(deviceClass(DRIVER, { extendedResourceName: EXTENDED }), deviceClass(NIC));

  const allocated = [];
  for (const { metadata } of ofKind(objects, 'Node')) {
    const slices = slicesFor(objects, metadata.name, metadata.labels['node.kubernetes.io/instance-type']);
    objects.push(...slices);
    if (slices.length > 0 && random.chance(0.6)) allocated.push(allocatedOn(metadata.name));
  }
  objects.push(...allocated);

  const pending = ofKind(objects, 'Pod').filter(({ spec }) => !spec.nodeName);
  for (const app of new Set(pending.map(({ metadata }) => metadata.labels.app))) {
    const members = pending.filter(({ metadata }) => metadata.labels.app === app);
    const { namespace } = members[0].metadata;
    const add = (claim) => objects.push({ ...claim, metadata: { ...claim.metadata, namespace } });
    const way = random.pick([
      'template',
      'template',
      'template',
      'template',
      'shared',
      'both',
      'allocated',
      'extended',
    ]);
    const resourceClaims = [];
    if (way === 'template' || way === 'both' || (way === 'allocated' && allocated.length === 0)) {
      add(claimTemplate(app, ...claimed(random)));
      resourceClaims.push({ name: 'own', resourceClaimTemplateName: app });
    }
    if (way === 'shared' || way === 'both') {
      add(resourceClaim(app, ...claimed(random)));
      resourceClaims.push({ name: 'shared', resourceClaimName: app });
    }
    if (way === 'allocated' && allocated.length > 0 && namespace === 'default')
      resourceClaims.push({ name: 'held', resourceClaimName: random.pick(allocated).metadata.name });
    const limits = {
      [random.pick([EXTENDED, `deviceclass.resource.kubernetes.io/${DRIVER}`])]: random.int(1, 2),
    };
    for (const pod of members) {
      pod.spec = structuredClone({ ...pod.spec, resourceClaims });
      const resources = (pod.spec.containers[0].resources ??= {});
      if (way === 'extended')
        for (const side of ['limits', 'requests']) resources[side] = { ...resources[side], ...limits };
    }
  }
  return { features, objects };
}
