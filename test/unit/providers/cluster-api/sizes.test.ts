import { describe, expect, test } from 'vitest';
import { presentRevision } from '../../../../lib/capacity/instance-type.ts';
import { changedParts, revisionOf } from '../../../../lib/capacity/revision.ts';
import {
  entry,
  INFRASTRUCTURE,
  LARGE,
  offlineClass,
  SMALL,
  withSpec,
} from '../../../fakes/cluster-api/templates.ts';

const { aws, azure, gcp, vsphere, supervisor, docker, metal3 } = INFRASTRUCTURE;
const lab = { ...docker, kind: 'LabMachineTemplate', spec: { vm: { cores: 1, tags: ['a'], old: true } } };
const BIG = 'large/a/on-demand';
const specOf = async (options, id) => (await offlineClass(options).preview(id)).infrastructure.spec;
const namesOf = async (options) =>
  (await offlineClass(options).resolve()).instanceTypes.map(({ name }) => name);

// cluster-api-provider-vsphere, api/govmomi/v1beta2/types.go and api/supervisor/v1beta2/vspheremachine_types.go.
describe('vSphere, with no setting', () => {
  test("takes the type's CPUs and memory, and keeps the template's disk if the type states none", async () => {
    expect(await specOf({ machine: vsphere })).toEqual({ ...vsphere.spec, numCPUs: 4, memoryMiB: 16_384 });
  });

  test('makes a full clone for another disk, since a linked one ignores diskGiB', async () => {
    expect(await specOf({ machine: vsphere }, BIG)).toMatchObject({
      numCPUs: 16,
      diskGiB: 200,
      cloneMode: 'fullClone',
    });
  });

  test('rounds up, and memory to 4 MiB', async () => {
    const catalog = [entry('small', { cpu: '2500m', memory: '1001Mi' })];
    expect(await specOf({ machine: vsphere, catalog })).toMatchObject({ numCPUs: 3, memoryMiB: 1004 });
  });

  test("names the supervisor's class", async () => {
    expect(await specOf({ machine: supervisor }, BIG)).toEqual({ ...supervisor.spec, className: 'large' });
  });
});

test.each([vsphere, supervisor, docker, metal3])(
  'a $kind gets only a failure domain that the Cluster lists',
  async (machine) => {
    const domainWith = async (domains) =>
      (await offlineClass({ machine, domains, catalog: [SMALL] }).preview()).machine.spec.failureDomain;
    expect([await domainWith([]), await domainWith(['a'])]).toEqual([undefined, 'a']);
  },
);

describe('a size', () => {
  test.each([docker, metal3])('is nothing for a $kind of one type', async (machine) => {
    expect(await specOf({ machine, catalog: [SMALL] })).toEqual(machine.spec);
    expect(await specOf({ machine, spec: { instanceType: 'small' } })).toEqual(machine.spec);
  });

  test('is numbers at sizePaths', async () => {
    const sizePaths = { cpus: 'spec.vm.cores', memoryMiB: 'spec.memory', diskGiB: 'spec.disk.size' };
    expect(await specOf({ machine: lab, spec: { sizePaths } }, BIG)).toEqual({
      vm: { ...lab.spec.vm, cores: 16 },
      memory: 65_536,
      disk: { size: 200 },
    });
  });

  test('is a merge patch, for its own type alone', async () => {
    const options = {
      machine: lab,
      spec: { sizes: [{ instanceType: 'large', patch: { vm: { tags: ['b'], old: null } } }] },
    };
    expect(await specOf(options, BIG)).toEqual({ vm: { cores: 1, tags: ['b'] } });
    expect(await specOf(options)).toEqual(lab.spec);
  });

  test('is a template of its own, which still gets the type and the market', async () => {
    const options = {
      own: { gpu: { ami: { id: 'ami-2' } } },
      spec: { sizes: [{ instanceType: 'large', templateName: 'gpu' }] },
    };
    const { infrastructure } = await offlineClass(options).preview('large/a/spot');
    expect(infrastructure.spec).toEqual({
      ami: { id: 'ami-2' },
      instanceType: 'large',
      spotMarketOptions: {},
    });
    expect(infrastructure.metadata.annotations['cluster.x-k8s.io/cloned-from-name']).toBe('gpu');
  });

  test.each([
    ['spec.instanceTypePath', /small(,| and) large would all be the same machine/, { machine: docker }],
    [
      'spec.sizes',
      /has no type larg\. Did you mean/,
      { spec: { sizes: [{ instanceType: 'larg', patch: {} }] } },
    ],
    [
      'spec.sizes',
      /fleet\/gone is not in the input/,
      { spec: { sizes: [{ instanceType: 'large', templateName: 'gone' }] } },
    ],
    [
      'spec.sizePaths',
      /tags is not a number/,
      { machine: lab, spec: { sizePaths: { cpus: 'spec.vm.tags' } } },
    ],
  ])('is refused at %s: %s', async (field, message, options) => {
    expect(await offlineClass(options).resolve()).toMatchObject({
      field,
      message: expect.stringMatching(message),
    });
  });
});

describe('drift', () => {
  const sizes = [{ instanceType: 'large', templateName: 'big' }];
  const own = { machine: lab, own: { big: { vm: { cores: 16 } } }, spec: { sizes } };
  const cheap = { ...SMALL, offerings: [{ zone: 'a', price: '0.1' }] };
  test.each([
    [
      'its figures change',
      { machine: vsphere },
      { catalog: [entry('large', { cpu: 32, memory: '64Gi' })] },
      ['size'],
    ],
    [
      'another type changes',
      { machine: vsphere },
      { catalog: [LARGE, entry('small', { cpu: 2, memory: '4Gi' })] },
      [],
    ],
    [
      "the template's own figures change",
      { machine: vsphere },
      { machine: withSpec(vsphere, { numCPUs: 8 }) },
      [],
    ],
    [
      'a catalog is corrected where a name is the size',
      {},
      { catalog: [entry('large', { cpu: 15, memory: '60Gi' })] },
      [],
    ],
    [
      'it gains a patch',
      {},
      { spec: { sizes: [{ instanceType: 'large', patch: { publicIP: true } }] } },
      ['size'],
    ],
    ['its own template changes', own, { own: { big: { vm: { cores: 32 } } } }, ['infrastructure template']],
    [
      "the class's template changes and it has its own",
      own,
      { machine: withSpec(lab, { image: 'new' }) },
      [],
    ],
    [
      'it has its own template and is no longer offered',
      own,
      { catalog: [cheap, LARGE], spec: { sizes, maxPrice: 0.5 } },
      [],
    ],
  ])('of a machine when %s', async (_, before, change, parts) => {
    const { provider, request } = offlineClass(before);
    const launch = await request(BIG);
    const { revision } = await provider.prepare(launch);
    const now = await offlineClass({ ...before, ...change }).resolve();
    expect(changedParts(revision, presentRevision(now, launch.shape))).toEqual(parts);
  });
});

// cluster-api-provider-azure, internal/api/v1beta1/azuremachine_default.go.
test('an evicted Azure spot VM is deleted, unless the template says otherwise', async () => {
  const policyOf = async (machine) =>
    (await specOf({ machine }, 'small/a/spot')).spotVMOptions.evictionPolicy;
  expect(await policyOf(azure)).toBe('Delete');
  expect(await policyOf(withSpec(azure, { spotVMOptions: { evictionPolicy: 'Deallocate' } }))).toBe(
    'Deallocate',
  );
});

test.each([
  [withSpec(azure, { spotVMOptions: {} }), {}, { ...azure.spec, vmSize: '' }],
  [supervisor, { instanceTypePath: 'spec.className' }, { ...supervisor.spec, className: '' }],
  [vsphere, { instanceTypePath: 'spec.template' }, { ...vsphere.spec, template: '' }],
])('a machine that the first release made from a $kind has not drifted', async (machine, spec, digested) => {
  const stored = revisionOf({ 'infrastructure template': digested, instanceType: 'small' });
  const now = presentRevision(await offlineClass({ machine, spec }).resolve(), { instanceType: 'small' });
  expect(now).toMatchObject(stored);
});

// cluster-api-provider-aws, api/v1beta2/awsmachine_types.go and webhooks/awsmachine_webhook.go.
describe('a capacity reservation', () => {
  const catalog = [entry('small', SMALL.capacity, { markets: ['on-demand', 'spot', 'reserved'] })];
  test.each([
    [aws, {}, ['on-demand', 'spot']],
    [aws, { capacityReservationId: 'cr-1' }, ['on-demand', 'reserved']],
    [aws, { capacityReservationPreference: 'CapacityReservationsOnly' }, ['on-demand', 'reserved']],
    [aws, { capacityReservationPreference: 'Open' }, ['on-demand', 'spot', 'reserved']],
    [azure, {}, ['on-demand', 'spot']],
    [azure, { capacityReservationGroupID: 'group' }, ['on-demand', 'reserved']],
    [metal3, {}, ['on-demand', 'reserved']],
  ])('in a $kind with %j leaves %j', async (template, spec, markets) => {
    const offerings = await offlineClass({ machine: withSpec(template, spec), catalog }).offerings();
    expect(offerings).toEqual(markets.map((each) => `small/a/${each}`));
  });

  test("holds only the template's own type", async () => {
    expect(
      await namesOf({ machine: withSpec(aws, { instanceType: 'large', capacityReservationId: 'cr-1' }) }),
    ).toEqual(['large']);
  });

  test('may be given to one type by a patch', async () => {
    const sizes = [{ instanceType: 'large', patch: { capacityReservationId: 'cr-1' } }];
    expect(await offlineClass({ spec: { sizes } }).offerings()).toEqual([
      'small/a/on-demand',
      'small/a/spot',
      BIG,
    ]);
  });
});

describe('a type that does not suit the template', () => {
  const arm = entry('arm', SMALL.capacity, { labels: { 'kubernetes.io/arch': 'arm64' } });
  const pinned = { ami: { id: 'ami-1' } };
  const onArm = { nodeInfo: { architecture: 'arm64' } };
  test.each([
    ['an AMI that CAPA looks up', aws, ['small', 'arm']],
    ['a pinned AMI', withSpec(aws, pinned), ['small']],
    ['a pinned AMI on Graviton', withSpec(aws, { ...pinned, instanceType: 'c7gn.large' }), ['arm']],
    ['a pinned AMI on a GPU', withSpec(aws, { ...pinned, instanceType: 'g4dn.xlarge' }), ['small']],
    ['an AMI that CAPA reports', withSpec(aws, pinned, onArm), ['arm']],
    ['Azure', azure, ['small']],
    ['Azure on Arm', withSpec(azure, { vmSize: 'Standard_D2pds_v5' }), ['arm']],
    ['GCP on Arm', withSpec(gcp, { instanceType: 't2a-standard-2' }), ['arm']],
  ])('is left out by the architecture of %s', async (_, machine, names) => {
    expect(await namesOf({ machine, catalog: [SMALL, arm] })).toEqual(names);
  });

  test("stays when the template's type is a placeholder, or a patch gives it an image", async () => {
    const machine = withSpec(aws, pinned);
    expect(await namesOf({ machine, catalog: [arm] })).toEqual(['arm']);
    const sizes = [{ instanceType: 'arm', patch: { ami: { id: 'ami-2' } } }];
    expect(await namesOf({ machine, catalog: [SMALL, arm], spec: { sizes } })).toEqual(['small', 'arm']);
  });

  // cluster-api-provider-azure, azure/services/virtualmachines/spec.go.
  test.each([
    [azure, { cpu: 1, memory: '4Gi' }, 'is under the 2 CPUs and 2Gi that CAPZ needs'],
    [azure, { cpu: 2, memory: '1Gi' }, 'is under the 2 CPUs and 2Gi that CAPZ needs'],
    [vsphere, { cpu: 1, memory: '4Gi' }, 'is under the 2 CPUs that CAPV needs'],
    [
      withSpec(vsphere, { numCoresPerSocket: 4 }),
      { cpu: 6, memory: '4Gi' },
      "has 6 CPUs, which do not fill sockets of the template's 4 cores",
    ],
  ])('is left out of a $kind with %j, which says why', async (machine, capacity, reason) => {
    const odd = entry('odd', capacity);
    const { instanceTypes, leftOut } = await offlineClass({ machine, catalog: [odd, SMALL] }).resolve();
    expect([instanceTypes.map(({ name }) => name), leftOut]).toEqual([['small'], { odd: `odd ${reason}` }]);
    expect((await offlineClass({ machine, catalog: [odd] }).resolve()).message).toContain(reason);
  });
});

// cluster-api, the topology controller's reconcile_state.go: a changed template is replaced by one with a new name.
test('a template that a ClusterClass made works, with a note that it will not last', async () => {
  const machine = { ...aws, labels: { 'topology.cluster.x-k8s.io/owned': '' } };
  expect((await offlineClass({ machine }).resolve()).notes).toEqual([
    expect.stringContaining("AWSMachineTemplate workers belongs to the Cluster's topology"),
  ]);
  expect((await offlineClass().resolve()).notes).toEqual([]);
});
