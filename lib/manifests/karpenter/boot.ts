// How an EC2NodeClass of Karpenter's boots: its image family, its user data and its kubelet settings.
import { parse, stringify } from 'yaml';
import { kubelet } from '../../api/boot-fields.ts';
import { NODE_CONFIG_TYPE, readAl2023 } from '../../api/user-data/al2023.ts';
import { readBottlerocket } from '../../api/user-data/bottlerocket.ts';
import { cloudInitParts, decodedBody, mediaType, textPart, writeMime } from '../../api/user-data/mime.ts';
import { fieldAt, isMapping, listOf } from '../document.ts';
import { plain, type Draft, type Mapping } from './draft.ts';

const ALIAS_FAMILIES = new Map([
  ['al2', 'AL2'],
  ['al2023', 'AL2023'],
  ['bottlerocket', 'Bottlerocket'],
]);

/** The settings that Updraft always writes and Karpenter only when told, with their names on Bottlerocket and as flags. */
const RESERVATIONS = [
  ['kubeReserved', 'kube-reserved'],
  ['systemReserved', 'system-reserved'],
  ['evictionHard', 'eviction-hard'],
] as const;

/** Kubelet fields that change a node's room or its registration, of which a plan would know nothing. */
const UNPLANNED_FIELDS = new Set([
  'reservedSystemCPUs',
  'reservedMemory',
  'mergeDefaultEvictionSettings',
  'localStorageCapacityIsolation',
  'registerWithTaints',
  'registerNode',
  'providerID',
]);

const userDataOf = ({ spec }: Draft): string => (typeof spec.userData === 'string' ? spec.userData : '');

/** The fields of `spec.kubelet` that only Karpenter's class has. */
function extraKubeletFields({ spec }: Draft): string[] {
  return Object.keys(isMapping(spec.kubelet) ? spec.kubelet : {}).filter(
    (field) => !Object.hasOwn(kubelet.unwrap().shape, field),
  );
}

/** Updraft's own reservations would overrule one that is only in the user data, so it is repeated in `spec.kubelet`. */
function liftReservation(draft: Draft, field: string, written: unknown): void {
  const { spec } = draft;
  if (!isMapping(written)) return;
  spec.kubelet ??= {};
  if (!isMapping(spec.kubelet)) return;
  const stated = spec.kubelet[field];
  spec.kubelet[field] = { ...written, ...(isMapping(stated) && stated) };
  draft.remark(
    'note',
    ['userData'],
    `its ${field} is copied to spec.kubelet, from which Updraft plans and boots`,
  );
}

/** Karpenter's own settings came after the user's and replaced this one, where Updraft would let it stand. */
function refuseOverwritten(draft: Draft, name: string): void {
  draft.remark('needs', ['userData'], `Karpenter overwrote its ${name}, and Updraft would use it: remove it`);
}

/** Names what a NodeConfig of the user's would now do that it did not before, or that no plan would know of. */
function checkNodeConfig(draft: Draft, spec: unknown): void {
  for (const field of ['name', 'apiServerEndpoint', 'certificateAuthority', 'cidr'])
    if (fieldAt(spec, 'cluster', field)) refuseOverwritten(draft, `cluster.${field}`);
  const config = (field: string): unknown => fieldAt(spec, 'kubelet', 'config', field);
  if (listOf(config('registerWithTaints')).length > 0) refuseOverwritten(draft, 'registerWithTaints');
  const flags = listOf(fieldAt(spec, 'kubelet', 'flags')).join(' ');
  const unplanned = [
    ...[...UNPLANNED_FIELDS].filter((field) => field !== 'registerWithTaints' && config(field) !== undefined),
    ...['--reserved-cpus', '--reserved-memory'].filter((flag) => flags.includes(flag)),
  ];
  for (const name of unplanned)
    draft.remark('needs', ['userData'], `its ${name} would make nodes differ from their plan`);
}

function al2023(draft: Draft): void {
  const own = readAl2023(userDataOf(draft));
  // The class's schema says what is wrong with it.
  if (typeof own === 'string') return;
  const specs = own.parts
    .filter((part) => mediaType(part) === NODE_CONFIG_TYPE)
    .map((part) => fieldAt(plain(parse(decodedBody(part), { logLevel: 'silent' })), 'spec'));
  for (const spec of specs) checkNodeConfig(draft, spec);
  const configs = specs.map((spec) => fieldAt(spec, 'kubelet'));
  for (const [field] of RESERVATIONS)
    for (const each of configs.toReversed()) liftReservation(draft, field, fieldAt(each, 'config', field));
  const flags = configs.flatMap((each) => listOf(fieldAt(each, 'flags'))).join(' ');
  for (const [field, flag] of [...RESERVATIONS, ['maxPods', 'max-pods']]) {
    if (flags.includes(`--${flag}`))
      draft.remark(
        'needs',
        ['userData'],
        `Updraft would overrule its --${flag}: move that to spec.kubelet.${field}`,
      );
  }
  if (
    draft.get('kubelet', 'maxPods') !== undefined &&
    draft.get('kubelet', 'kubeReserved', 'memory') === undefined
  ) {
    draft.remark(
      'note',
      ['kubelet', 'maxPods'],
      'Updraft reserves 255Mi of memory and 11Mi for each of these pods, where Karpenter counted the pods that the interfaces allow. To keep a size, set kubeReserved.memory',
    );
  }

  const config: Mapping = {};
  for (const field of extraKubeletFields(draft)) {
    if (UNPLANNED_FIELDS.has(field))
      draft.lose(['kubelet', field], 'it would make nodes differ from their plan');
    else config[field] = draft.take('kubelet', field);
  }
  if (Object.keys(config).length === 0) return;
  const nodeConfig = {
    apiVersion: 'node.eks.aws/v1alpha1',
    kind: 'NodeConfig',
    spec: { kubelet: { config } },
  };
  // It comes last, as Karpenter's own part did, since nodeadm lets the last one win.
  draft.spec.userData = writeMime([
    ...own.parts,
    textPart(NODE_CONFIG_TYPE, stringify(nodeConfig, { version: '1.1' })),
  ]);
  draft.remark(
    'note',
    ['kubelet'],
    `moved to a NodeConfig in userData, unchecked: ${Object.keys(config).join(', ')}`,
  );
}

function bottlerocket(draft: Draft): void {
  const own = readBottlerocket(userDataOf(draft));
  if (typeof own === 'string') return;
  const settings = own.settings?.kubernetes;
  for (const [field, name] of RESERVATIONS) {
    // Here Karpenter replaces the whole table with the class's.
    if (draft.get('kubelet', field) === undefined) liftReservation(draft, field, settings?.[name]);
  }
  for (const name of ['node-taints', 'cluster-name', 'api-server', 'cluster-certificate']) {
    if (settings?.[name] !== undefined) refuseOverwritten(draft, name);
  }
}

/** bootstrap.sh (awslabs/amazon-eks-ami, templates/al2) works out the DNS address from the service range. */
function al2Script(usesLocalDisks: boolean): string {
  return `#!/bin/bash
set -e
@@updraft.hugepagesScript@@
range=@@updraft.serviceCIDR@@
case $range in
  *:*) export SERVICE_IPV6_CIDR=$range ;;
  *) export SERVICE_IPV4_CIDR=$range ;;
esac
/etc/eks/bootstrap.sh @@updraft.clusterName@@ \\
  --apiserver-endpoint @@updraft.clusterEndpoint@@ \\
  --b64-cluster-ca @@updraft.clusterCA@@ \\
  --use-max-pods false ${usesLocalDisks ? '--local-disks raid0 ' : ''}\\
  --kubelet-extra-args @@updraft.kubeletFlags@@
`;
}

/** Updraft has no AL2 family, so the call that Karpenter added after the user's scripts is written out. */
function al2(draft: Draft): void {
  const text = userDataOf(draft).trimStart();
  const parts = text ? cloudInitParts(text) : [];
  if (!Array.isArray(parts))
    return draft.fault(
      ['userData'],
      parts ?? 'is not a MIME document, a script that starts with #!, or a #cloud-config',
    );
  const script = al2Script(draft.spec.instanceStorePolicy === 'RAID0');
  draft.spec.userData = writeMime([...parts, textPart('text/x-shellscript', script)]);
  draft.remark(
    'note',
    ['userData'],
    "now ends with the call to AL2's /etc/eks/bootstrap.sh that Karpenter added",
  );
}

function custom(draft: Draft, imageFamily: string | undefined): void {
  const text = userDataOf(draft);
  for (const field of extraKubeletFields(draft))
    draft.drop(['kubelet', field], 'Karpenter passes no kubelet setting to a Custom image');
  if (imageFamily === 'Bottlerocket' && (!text || typeof readBottlerocket(text) === 'string'))
    draft.remark('needs', ['userData'], 'is not TOML, which alone Bottlerocket reads, so no node would join');
  else if (imageFamily === 'AL2023' && !/node\.eks\.aws|nodeadm/.test(text))
    draft.remark('needs', ['userData'], 'has no NodeConfig, without which no AL2023 node joins');
  else {
    draft.remark(
      'note',
      ['userData'],
      'is sent as it is, and must join the cluster by itself. Updraft labels and taints the Node. For the kubelet to reserve what is planned, pass it @@updraft.kubeletFlags@@',
    );
  }
}

export function translateBoot(draft: Draft): void {
  const { spec } = draft;
  const terms = listOf(spec.amiSelectorTerms);
  const [alias] = terms.map((term) => fieldAt(term, 'alias')).filter((each) => typeof each === 'string');
  const aliasName = alias?.split('@')[0];
  const imageFamily = ALIAS_FAMILIES.get(aliasName ?? '') ?? aliasName;
  const written = draft.take('amiFamily');
  const family = written ?? imageFamily;
  const boot = (bootstrap: string): void => void (spec.bootstrap = bootstrap);

  if (userDataOf(draft).includes('karpenter.sh/unregistered')) {
    draft.remark(
      'needs',
      ['userData'],
      'has the taint karpenter.sh/unregistered, which nothing would remove: write updraft.dev/unregistered',
    );
  }
  if ((family === 'AL2' || family === 'Custom') && userDataOf(draft).includes('@@updraft.')) {
    draft.remark(
      'needs',
      ['userData'],
      'has @@updraft., which was plain text and would now be filled in as a placeholder: check that you mean that',
    );
  }
  if (imageFamily === 'AL2')
    draft.fault(
      ['amiSelectorTerms'],
      'Updraft has no alias for AL2: select the image by ssmParameter, name or id, and set amiFamily: AL2',
    );

  if (family === 'AL2023' || family === 'Bottlerocket') {
    if (written) boot(family);
    (family === 'AL2023' ? al2023 : bottlerocket)(draft);
  } else if (family === 'AL2') {
    boot('Template');
    al2(draft);
  } else if (family === 'Custom') {
    boot(userDataOf(draft) ? 'Template' : 'None');
    custom(draft, imageFamily);
  } else if (family === undefined) {
    draft.fault(['amiFamily'], 'is missing, and no alias says how the image boots');
  } else {
    draft.fault(
      [written ? 'amiFamily' : 'amiSelectorTerms'],
      `Updraft cannot boot ${JSON.stringify(family)}: it takes AL2023, Bottlerocket, AL2 and Custom, on Linux`,
    );
  }
  if (isMapping(spec.kubelet) && Object.keys(spec.kubelet).length === 0) draft.take('kubelet');
}
