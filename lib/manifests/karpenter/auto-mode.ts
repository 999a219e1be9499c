// EKS Auto Mode's NodeClass, as the EKS user guide's page create-node-class gives it. Its nodes run a Bottlerocket
// image with the cluster's add-ons built in, so the nearest class of ours is the public Bottlerocket image.
import { stringify } from 'smol-toml';
import { isMapping, listOf } from '../document.ts';
import type { Draft, Imported, Mapping } from './draft.ts';
import { finishEc2Class } from './node-classes.ts';

/** Fields that configure Auto Mode's own CNI, each with the value that the VPC CNI has by default. */
const CNI_FIELDS = [
  ['snatPolicy', 'Random', 'AWS_VPC_K8S_CNI_EXTERNALSNAT=true'],
  ['networkPolicy', 'DefaultAllow', 'NETWORK_POLICY_ENFORCING_MODE=strict'],
  ['networkPolicyEventLogs', 'Disabled', 'nodeAgent.enablePolicyEventLogs'],
  ['podSubnetSelectorTerms', undefined, 'custom networking, with reservedENIs: 1 in this class,'],
  ['podSecurityGroupSelectorTerms', undefined, 'custom networking, with reservedENIs: 1 in this class,'],
] as const;

/** Moves a field, and removes the map that held it once that is empty. */
function takeFrom(draft: Draft, parent: string, field: string): unknown {
  const value = draft.take(parent, field);
  const rest = draft.get(parent);
  if (isMapping(rest) && Object.keys(rest).length === 0) draft.take(parent);
  return value;
}

function translateStorage(draft: Draft): void {
  const [volumeSize = '80Gi', iops, throughput, kmsKeyID] = ['size', 'iops', 'throughput', 'kmsKeyID'].map(
    (field) => takeFrom(draft, 'ephemeralStorage', field),
  );
  const volume = { volumeType: 'gp3', encrypted: true, kmsKeyID };
  draft.spec.blockDeviceMappings = [
    { deviceName: '/dev/xvda', ebs: { volumeSize: '4Gi', ...volume } },
    { deviceName: '/dev/xvdb', ebs: { volumeSize, ...volume, iops, throughput } },
  ];
  // RAID0 is not set for the user, as it would also move pods to local disks that are smaller than they asked for.
  draft.remark(
    'note',
    ['ephemeralStorage'],
    "is now an EBS volume on every type. Auto Mode used a type's local NVMe disks if they were larger: to use them, set instanceStorePolicy: RAID0",
  );
}

function bottlerocketSettings(draft: Draft): Mapping {
  const [proxy, noProxy] = ['httpsProxy', 'noProxy'].map((field) =>
    takeFrom(draft, 'advancedNetworking', field),
  );
  const bundles = listOf(draft.get('certificateBundles'));
  const pki = bundles.flatMap((bundle) =>
    isMapping(bundle) && typeof bundle.name === 'string' && typeof bundle.data === 'string'
      ? [[bundle.name, { data: bundle.data, trusted: true }] as const]
      : [],
  );
  if (pki.length > 0 && pki.length === bundles.length) draft.take('certificateBundles');
  const network = {
    ...(proxy !== undefined && { 'https-proxy': proxy }),
    ...(noProxy !== undefined && { 'no-proxy': [noProxy].flat().filter((host) => host !== null) }),
  };
  return {
    ...(Object.keys(network).length > 0 && { network }),
    ...(pki.length > 0 && { pki: Object.fromEntries(pki) }),
  };
}

/** A role can have only one access entry (EKS user guide, creating-access-entries). */
function translateIdentity(draft: Draft, nodeRole: string | undefined): void {
  const written = ['role', 'instanceProfile'].filter((field) => draft.get(field) !== undefined);
  for (const field of written) {
    if (nodeRole) draft.take(field);
    else
      draft.remark(
        'needs',
        [field],
        "is Auto Mode's, whose access entry of type EC2 lets no node of Updraft's join: name another role with --node-role",
      );
  }
  draft.remark(
    'note',
    ['role'],
    'must have an access entry of type EC2_LINUX, and the worker node, ECR and CNI policies',
  );
}

export function importAutoModeClass(draft: Draft, nodeRole: string | undefined): Imported {
  const { spec } = draft;
  spec.amiSelectorTerms = [{ alias: 'bottlerocket@latest' }];
  draft.remark(
    'note',
    [],
    'Auto Mode ran these on its nodes, and you must now install those that you use: the VPC CNI with its network policy agent, kube-proxy, CoreDNS, the EBS CSI driver, the Pod Identity agent, and the Neuron and EFA device plugins. A node holds as many pods as its interfaces have addresses: for up to 110, turn on prefix delegation and set kubelet.maxPods',
  );
  translateIdentity(draft, nodeRole);
  translateStorage(draft);
  for (const [field, usual, setting] of CNI_FIELDS) {
    if (spec[field] === usual) draft.drop([field], 'the VPC CNI does the same by default');
    else draft.lose([field], `set ${setting} in the VPC CNI, where it applies to all nodes`);
  }
  spec.associatePublicIPAddress ??= takeFrom(draft, 'advancedNetworking', 'associatePublicIPAddress');
  const settings = bottlerocketSettings(draft);
  if (Object.keys(settings).length > 0) spec.userData = stringify({ settings });
  if (takeFrom(draft, 'advancedSecurity', 'fips'))
    draft.remark(
      'needs',
      ['advancedSecurity', 'fips'],
      'is left out: select a FIPS image of Bottlerocket by its ssmParameter',
    );
  for (const group of ['advancedNetworking', 'advancedSecurity', 'advancedCompute']) {
    const rest = spec[group];
    if (!isMapping(rest)) continue;
    for (const field of Object.keys(rest))
      draft.lose(
        [group, field],
        "Updraft has no such field: set it in the VPC CNI, spec.kubelet or Bottlerocket's userData",
      );
    draft.take(group);
  }

  const terms = listOf(spec.capacityReservationSelectorTerms).filter(isMapping);
  for (const term of terms) Object.assign(term, { ownerID: term.ownerID ?? term.owner, owner: undefined });
  // Auto Mode uses open reservations until a class selects some (EKS user guide, auto-odcr).
  if (terms.length > 0) spec.capacityReservationPreference = 'none';
  return finishEc2Class(draft, nodeRole);
}
