// The ways in which a new launch is meant to differ from the release's. Running nodes keep theirs.

import { tagList } from '../../fakes/aws/account.ts';

const readBack = (count, file) =>
  `if ! { echo ${count} | tee ${file} && grep -qx ${count} ${file}; }; then ` +
  `{ printf 'updraft wanted ${count} hugepages of 2Mi, and got '; cat ${file} 2>/dev/null || echo 0; } >&2; fi; `;

const corrected = (text) =>
  text
    .replace(/(updraft\.dev\/unregistered(?::|\s+effect: |" = \[ ?":))NoExecute/g, '$1NoSchedule')
    .replace(/echo (\d+) \| tee (\S+2048kB\/nr_hugepages) && /, (_, count, file) => readBack(count, file))
    .replace(/^( +)nodefs.inodesFree: 5%\n/m, '$&$1imagefs.available: 15%\n$1imagefs.inodesFree: 5%\n');

const CONFIG_DIR = '/etc/kubernetes/kubelet.conf.d';

function withMaxPodsInAFile(spec) {
  const flags = spec.joinConfiguration.nodeRegistration.kubeletExtraArgs;
  const flag = flags.find(({ name }) => name === 'max-pods');
  const content = `{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration","maxPods":${flag.value}}\n`;
  Object.assign(flag, { name: 'config-dir', value: CONFIG_DIR });
  return { ...spec, files: [{ path: `${CONFIG_DIR}/99-updraft.conf`, content }] };
}

function withSafeDefaults({ TagSpecifications, ...input }) {
  const name = TagSpecifications[0].Tags.find(({ Key }) => Key === 'updraft.dev/nodeclaim').Value;
  const added = tagList({
    'kubernetes.io/cluster/ours': 'owned',
    'eks:eks-cluster-name': 'ours',
    Name: name,
  });
  return {
    ...input,
    BlockDeviceMappings: [{ DeviceName: '/dev/xvda', Ebs: { Encrypted: true, VolumeType: 'gp3' } }],
    MetadataOptions: {
      HttpEndpoint: 'enabled',
      HttpPutResponseHopLimit: 1,
      HttpTokens: 'required',
      InstanceMetadataTags: 'disabled',
    },
    TagSpecifications: TagSpecifications.map((each) => ({ ...each, Tags: [...each.Tags, ...added] })),
  };
}

/** A request or a launch's parameters without Karpenter's keys, which the release did not send. */
export function withoutTwins(sent) {
  const strip = (text) => text.replace(/karpenter\.[\w./-]+=[\w.-]*,/g, '');
  return JSON.parse(JSON.stringify(sent), (key, value) => {
    if (key === 'UserData') return btoa(strip(atob(value)));
    if (key === 'runInstances') return JSON.parse(value);
    if (key.startsWith('karpenter.')) return undefined;
    return typeof value === 'string' ? strip(value) : value;
  });
}

/** What today's launch should send or store, given what the release did. */
export function asOfToday(sent) {
  return JSON.parse(JSON.stringify(sent), (key, value) => {
    if (key === 'runInstances') return withSafeDefaults(JSON.parse(value));
    if (value?.TagSpecifications) return withSafeDefaults(value);
    if (value?.key === 'updraft.dev/unregistered') return { ...value, effect: 'NoSchedule' };
    if (key === 'UserData') return btoa(corrected(atob(value)));
    if (key === 'preKubeadmCommands') return value.map(corrected);
    return value?.joinConfiguration ? withMaxPodsInAFile(value) : value;
  });
}
