import { parse } from 'smol-toml';
import { expect, test } from 'vitest';
import { tagsOf } from '../../../../fakes/aws/account.ts';
import { ec2Provider, NO_TERMS, requestsFor } from '../../../../support/ec2.ts';
import { account, bakeOn, BOTTLEROCKET, siteOf, TORCH } from './harness.ts';

const GIB = 2 ** 30;
const nodeConfig = (spec) =>
  `apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: ${JSON.stringify(spec)}`;

/** Gives each flavor of AL2023 an image of its own, as in `ami-nvidiax86`. */
function withFlavors(aws) {
  const usual = aws.parameter.bind(aws);
  for (const id of ['ami-nvidiax86', 'ami-neuronx86']) aws.addImage(id);
  aws.parameter = (name) => {
    const [, arch, flavor] = /2023\/(x86_64|arm64)\/(nvidia|neuron)/.exec(name) ?? [];
    return flavor ? (arch === 'x86_64' ? `ami-${flavor}x86` : undefined) : usual(name);
  };
  return aws;
}

/** The instance that `serve` launches from a class. */
async function node(aws, spec, instanceType = 'm5.large') {
  const provider = ec2Provider(aws);
  const request = (await requestsFor(provider, spec))({ instanceType });
  expect(await provider.launch(request, (await provider.prepare(request)).parameters)).toHaveProperty(
    'providerId',
  );
  return aws.instances.at(-1);
}

async function imagesOfNodes(aws, spec) {
  const ids = [];
  for (const type of ['m5.large', 'g5.xlarge', 'm7g.large']) ids.push((await node(aws, spec, type)).ImageId);
  return ids;
}

test("the builder takes its place from the class's template, and nothing that would join a cluster", async () => {
  const aws = await account();
  aws.addTemplate('workers', {
    ImageId: 'ami-al2023x86',
    UserData: Buffer.from('#!/bin/sh\njoin').toString('base64'),
    IamInstanceProfile: { Name: 'nodes' },
    KeyName: 'operators',
    NetworkInterfaces: [{ DeviceIndex: 0, SubnetId: 'subnet-c', Groups: ['sg-efa'] }],
    BlockDeviceMappings: [
      { DeviceName: '/dev/xvda', Ebs: { VolumeSize: 80, KmsKeyId: 'key', DeleteOnTermination: false } },
    ],
  });
  const tags = { team: 'ml', 'kubernetes.io/cluster/ours': 'owned' };
  const site = await siteOf(aws, {
    ...NO_TERMS,
    launchTemplate: { name: 'workers' },
    bootstrap: 'AL2023',
    tags,
  });
  expect((await site.resources('f')).kept.map(({ kind }) => kind)).toEqual(['AMI', 'EBS snapshot']);
  expect(aws.calls.filter(({ action }) => !/^(Describe|Get)/.test(action))).toEqual([]);
  await site.start({ fingerprint: 'f', progress() {}, signal: new AbortController().signal });

  const [builder] = aws.alive();
  expect(builder.settings).toMatchObject({
    ImageId: 'ami-al2023x86',
    IamInstanceProfile: { Name: 'updraft-bake' },
    NetworkInterfaces: [{ SubnetId: 'subnet-c', Groups: ['sg-efa'], DeleteOnTermination: true }],
    MetadataOptions: { HttpTokens: 'required', HttpPutResponseHopLimit: 1 },
    BlockDeviceMappings: [
      { Ebs: { VolumeSize: 80, Encrypted: true, KmsKeyId: 'key', DeleteOnTermination: true } },
    ],
    InstanceInitiatedShutdownBehavior: 'terminate',
  });
  expect(builder.settings.KeyName).toBeUndefined();
  expect(String(builder.userData)).toMatch(
    /^#!\/bin\/sh\nsystemd-run .*4h \/usr\/bin\/systemctl poweroff.*\n$/,
  );
  expect(Object.keys(tagsOf(builder))).toEqual(['team', 'Name', 'updraft.dev/bake']);
  expect(await ec2Provider(aws).list({ nodeClasses: [], parameters: [] })).toEqual([]);
});

test('each bake changes the image of its own architecture and flavor, and of no other', async () => {
  const aws = withFlavors(await account());
  const warnings = [];
  const plain = await bakeOn(aws, {}, { warnings });
  expect(plain.change.bootstrap).toBe('AL2023');
  expect(warnings).toContainEqual(expect.stringContaining('only amd64 standard types'));
  expect(await imagesOfNodes(aws, plain.change)).toEqual([plain.id, 'ami-nvidiax86', 'ami-al2023arm']);

  const gpu = await bakeOn(aws, plain.change, { builderType: 'g5.xlarge' });
  expect(aws.instances.at(-1).ImageId).toBe('ami-nvidiax86');
  const arm = await bakeOn(aws, gpu.change, { arch: 'arm64' });
  expect(await imagesOfNodes(aws, arm.change)).toEqual([plain.id, gpu.id, arm.id]);
});

test('a term that also matches the baked architecture is not kept, since a newer image would outrank the bake', async () => {
  const aws = await account();
  const { id, change } = await bakeOn(aws, { amiSelectorTerms: [{ name: 'al2023*' }], bootstrap: 'AL2023' });
  expect(change.amiSelectorTerms).toEqual([{ id }, { id: 'ami-al2023arm' }]);
});

test("a repeat finds the result, and a new bake starts from the original source's newest image", async () => {
  const aws = await account();
  aws.parameters.set('/nodes/image', 'ami-al2023x86');
  const first = await bakeOn(aws, {
    amiSelectorTerms: [{ ssmParameter: '/nodes/image' }],
    bootstrap: 'AL2023',
  });
  expect(await bakeOn(aws, first.change)).toEqual(first);
  aws.addImage('ami-newer');
  aws.parameters.set('/nodes/image', 'ami-newer');
  const second = await bakeOn(aws, first.change);
  await bakeOn(aws, second.change, { images: [{ ...TORCH, tag: '2.6' }] });
  expect(aws.instances.map(({ ImageId }) => ImageId)).toEqual(['ami-al2023x86', 'ami-newer', 'ami-newer']);
});

test("the volume grows to hold the images, and the class's grows with it, keeping its other devices", async () => {
  const aws = await account();
  const scratch = { deviceName: '/dev/xvdc', ebs: { volumeSize: '10Gi' } };
  const root = { deviceName: '/dev/xvda', ebs: { volumeSize: '30Gi', iops: 4000, encrypted: false } };
  const spec = { blockDeviceMappings: [root, scratch] };
  const baked = await bakeOn(aws, spec, { imageBytes: 10 * GIB });
  expect(baked.change.blockDeviceMappings).toEqual([
    { deviceName: '/dev/xvda', ebs: { volumeSize: '60Gi', iops: 4000, encrypted: true } },
    scratch,
  ]);
  expect(await bakeOn(aws, spec)).toEqual(baked);
  expect((await node(aws, baked.change)).disks).toEqual({ '/dev/xvda': 60, '/dev/xvdc': 10 });
});

test('a Bottlerocket class keeps its alias and gets the data snapshot, and a new bake starts without it', async () => {
  const aws = await account();
  const warnings = [];
  const { id, change } = await bakeOn(aws, BOTTLEROCKET, { diskGiB: 70, warnings });
  expect(aws.snapshots).toMatchObject([{ SnapshotId: id, device: '/dev/xvdb', Encrypted: true }]);
  expect(warnings).toEqual([
    expect.stringContaining('other architecture'),
    expect.stringContaining('volumeInitializationRate'),
  ]);
  expect((await node(aws, { ...BOTTLEROCKET, ...change })).settings.BlockDeviceMappings).toEqual([
    { DeviceName: '/dev/xvda', Ebs: { VolumeType: 'gp3', Encrypted: true } },
    { DeviceName: '/dev/xvdb', Ebs: { VolumeType: 'gp3', Encrypted: true, VolumeSize: 70, SnapshotId: id } },
  ]);
  await bakeOn(aws, { ...BOTTLEROCKET, ...change }, { images: [{ ...TORCH, tag: '2.6' }] });
  expect(JSON.stringify(aws.instances.at(-1).settings)).not.toContain(id);
});

// amazon-eks-ami, nodeadm/internal/containerd/config.go, and Bottlerocket's `settings.container-runtime.snapshotter`.
test.each([
  [{}, 'overlayfs'],
  [{ userData: nodeConfig({ featureGates: { FastImagePull: true } }) }, 'soci'],
  [{ userData: nodeConfig({ featureGates: { FastImagePull: false } }) }, 'overlayfs'],
  [{ userData: nodeConfig({ containerd: { config: '[plugins.cri]\nsnapshotter = "soci"' } }) }, 'soci'],
  [BOTTLEROCKET, 'overlayfs'],
  [{ ...BOTTLEROCKET, userData: '[settings.container-runtime]\nsnapshotter = "soci"' }, 'soci'],
])('the snapshotter for %j is %s', async (spec, snapshotter) => {
  expect((await siteOf(await account(), spec)).system.snapshotter).toBe(snapshotter);
});

test("a Bottlerocket builder gets the class's snapshotter, and none of its other settings", async () => {
  const aws = await account();
  const userData =
    '[settings.container-runtime]\nsnapshotter = "soci"\n[settings.kubernetes]\nbootstrap-token = "secret"';
  await bakeOn(aws, { ...BOTTLEROCKET, userData });
  expect(parse(String(aws.instances[0].userData)).settings).toEqual({
    'host-containers': { admin: { enabled: true } },
    kubernetes: { 'hostname-override': 'updraft-bake' },
    'container-runtime': { snapshotter: 'soci' },
  });
});

// amazon-eks-ami's setup-local-disks copies the directory first. Bottlerocket's ephemeral_storage.rs only binds over it.
test('RAID0 is slow on AL2023, but hides nothing', async () => {
  const warnings = [];
  await siteOf(await account(), { instanceStorePolicy: 'RAID0' }, { warnings });
  expect(warnings).toContainEqual(expect.stringContaining('copies every baked image'));
});

const BINDS = '[settings.bootstrap-commands.disks]\ncommands = [["apiclient", "ephemeral-storage", "bind"]]';

test.each([
  [{ ...BOTTLEROCKET, instanceStorePolicy: 'RAID0' }, {}, 'spec.instanceStorePolicy', 'would hide'],
  [{ ...BOTTLEROCKET, userData: BINDS }, {}, 'spec.userData', 'would hide'],
  [
    { userData: nodeConfig({ containerd: { config: 'root = "/mnt/images"' } }) },
    {},
    'spec.userData',
    '/mnt/images',
  ],
  [
    { userData: nodeConfig({ containerd: { config: '[a]\nsnapshotter = "nydus"' } }) },
    {},
    'spec.userData',
    'nydus',
  ],
  [{ bootstrap: 'None' }, {}, 'spec.bootstrap', 'only AL2023 and Bottlerocket'],
  [BOTTLEROCKET, { base: 'ami-al2023x86' }, 'spec.bootstrap', 'no volume /dev/xvdb'],
  [{}, { base: 'ami-al2023arm' }, '--base', 'no image for the builder'],
  [{}, { base: 'latest' }, '--base', 'ami-'],
  [{}, { base: 'ami-gone' }, '--base', 'ami-gone'],
  [{}, { builderType: 'm5.*' }, '--builder-type', 'offers m5.*'],
  [{}, { builderType: 'm5.large', arch: 'arm64' }, '--builder-type', 'is amd64'],
  [{}, { diskGiB: 8 }, '--disk-gib', 'the 20 GiB'],
  [{}, { output: 'here' }, '--output', 'remove it'],
])('%j with %j is refused before anything is made', async (spec, options, field, words) => {
  const aws = await account();
  await expect(bakeOn(aws, spec, options)).rejects.toMatchObject({
    field,
    message: expect.stringContaining(words),
  });
  expect(aws.instances).toEqual([]);
});
