// What a preview says of an edit with no cloud to ask is compared with what the class's real provider then says.
import { describe, expect, test } from 'vitest';
import { KINDS } from '../../../lib/api/kinds.ts';
import { presentRevision } from '../../../lib/capacity/instance-type.ts';
import { changedParts } from '../../../lib/capacity/revision.ts';
import { classStateOf, foreseeClass } from '../../../lib/fleet/live/edits.ts';
import { ClusterApiProvider } from '../../../lib/providers/cluster-api/provider.ts';
import { fieldsThatMayDrift, writtenChange } from '../../../lib/providers/written-parts.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { TYPES } from '../../fakes/cluster-api/requests.ts';
import { azureClass, azureCloud } from '../../support/azure.ts';
import { parsed } from '../../support/builders.ts';
import { ec2Class } from '../../support/ec2.ts';
import { cloud, MULTUS } from '../providers/ec2/harness.ts';

function clusterApiProvider() {
  const { awsTemplate, configTemplate } = example();
  const objects = {
    AWSMachineTemplate: awsTemplate,
    KubeadmConfigTemplate: configTemplate,
    Plane: { spec: { version: 'v1.34.3' }, status: { version: 'v1.34.3' } },
    Cluster: {
      metadata: { name: 'prod' },
      spec: { controlPlaneRef: { apiGroup: 'example.com', kind: 'Plane', name: 'prod' } },
    },
  };
  const get = async ({ kind }) => objects[kind];
  return new ClusterApiProvider({ clusterName: 'ours', clock: systemClock, objects: { get } });
}

const cachedImages = ['app:1'];
const CLASSES = {
  EC2NodeClass: {
    manifest: ec2Class,
    provider: async () => {
      const { aws, provider } = await cloud();
      aws.addReservation('cr-0123456789abcdef0', 'm5.large', 'us-east-1a', 1);
      return provider;
    },
    edits: {
      cachedImages,
      subnetSelectorTerms: MULTUS.subnetSelectorTerms,
      capacityReservationSelectorTerms: [{ id: 'cr-0123456789abcdef0' }],
      capacityReservationPreference: 'none',
      allowSpotWithoutQueue: true,
      securityGroupSelectorTerms: MULTUS.securityGroupSelectorTerms,
      additionalNetworkInterfaces: [MULTUS],
      amiSelectorTerms: [{ alias: 'bottlerocket@latest' }],
      reservedENIs: 1,
      kubelet: { maxPods: 20 },
      userData: '#!/bin/sh\ntrue',
      instanceStorePolicy: 'RAID0',
      associatePublicIPAddress: true,
      detailedMonitoring: true,
      metadataOptions: { httpPutResponseHopLimit: 3 },
      tags: { team: 'a' },
    },
  },
  AzureNodeClass: {
    manifest: azureClass,
    provider: async () => (await azureCloud()).provider,
    edits: {
      cachedImages,
      tags: { team: 'a' },
      kubelet: { maxPods: 20 },
      osDisk: { sizeGB: 300 },
      sshPublicKey: 'ssh-ed25519 BBBB',
      adminUsername: 'other',
    },
  },
  ClusterAPINodeClass: {
    manifest: (spec) => example(spec).nodeClass,
    provider: clusterApiProvider,
    types: TYPES,
    edits: {
      cachedImages,
      maxPrice: 1,
      machineTimeout: '5m',
      instanceType: 'm6i.xlarge',
      version: 'v1.33.0',
      sizes: [{ instanceType: 'm6i.xlarge', patch: { publicIP: true } }],
    },
  },
};

describe.each(Object.entries(CLASSES))('%s', (kind, { manifest, provider, types, edits }) => {
  const stored = parsed(manifest());

  test('a field that is called harmless is tried below, and any other is reported', () => {
    const fields = Object.keys(KINDS.find((each) => each.kind === kind).schema.shape.spec.shape);
    const touched = (field) => ({ ...stored, spec: { ...stored.spec, [field]: [{}] } });
    const silent = fields.filter((field) => {
      if (fieldsThatMayDrift(kind, stored, touched(field)).length === 0) return true;
      const { revision, lookedUp } = writtenChange(kind, stored, touched(field));
      return lookedUp.length + Object.keys(revision).length === 0;
    });
    expect(Object.keys(edits)).toEqual(expect.arrayContaining(silent));
  });

  test('an edit outdates the types that were foreseen, or puts them in doubt', async () => {
    const real = await provider();
    const resolve = async (nodeClass) => classStateOf(nodeClass, await real.resolve(nodeClass, types));
    const present = await resolve(stored);
    const outdatedBy = (state) =>
      present.instanceTypes
        .map(({ name, variant }) => ({ instanceType: name, variant }))
        .filter((ref) => changedParts(presentRevision(present, ref), presentRevision(state, ref)).length > 0);
    // The webhook starts from the provider's last answer, and a dump from a catalog that has no revisions.
    const estimate = {
      kind: 'ready',
      instanceTypes: present.instanceTypes.map((type) => ({ ...type, revision: undefined })),
    };
    const catalog = types && { spec: { instanceTypes: [] } };

    for (const [field, value] of Object.entries(edits)) {
      const edited = parsed(manifest({ [field]: value }));
      const truth = await resolve(edited);
      expect([field, truth.message]).toEqual([field, undefined]);
      for (const start of [present, estimate]) {
        const edit = { ref: { kind, name: 'any' }, stored, edited, storedCatalog: catalog, catalog };
        const { state, doubts } = foreseeClass(edit, start);
        const expected = doubts.length > 0 ? [] : outdatedBy(truth);
        expect({ field, outdated: outdatedBy(state) }).toEqual({ field, outdated: expected });
      }
    }
  });
});
