import { parse as parseToml } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { readAl2023 } from '../../../lib/api/user-data/al2023.ts';
import { parsed } from '../../support/builders.ts';
import { autoModeClass, karpenterClass, translated } from './translating.ts';

const BOTTLEROCKET = { amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };
const OWN_IMAGE = { amiSelectorTerms: [{ id: 'ami-0abc' }] };
const SCRIPT = '#!/bin/bash\necho ready\n';
const nodeConfig = (kubelet, cluster?) =>
  JSON.stringify({ apiVersion: 'node.eks.aws/v1alpha1', kind: 'NodeConfig', spec: { kubelet, cluster } });

function specOf(nodeClass, nodeRole?) {
  const { objects, needs } = translated([nodeClass], nodeRole);
  expect(needs).toEqual([]);
  return parsed(objects[0]).spec;
}

describe("Karpenter's class", () => {
  test('keeps its local disks, its interfaces and its other fields', () => {
    const fields = {
      instanceStorePolicy: 'RAID0',
      networkInterfaces: [
        { networkCardIndex: 0, deviceIndex: 0, interfaceType: 'interface' },
        { networkCardIndex: 0, deviceIndex: 1, interfaceType: 'efa-only' },
      ],
      ipPrefixCount: 1,
      connectionTracking: { udpTimeout: 40 },
      cpuOptions: { nestedVirtualization: 'enabled' },
      placementGroupSelector: { name: 'close' },
      capacityReservationSelectorTerms: [{ tags: { team: 'ml' }, ownerID: '111122223333' }],
    };
    expect(specOf(karpenterClass(fields))).toMatchObject(fields);
  });

  test('keeps its role, and not the profile that Karpenter will delete', () => {
    const spec = specOf({ ...karpenterClass(), status: { instanceProfile: 'prod_1234567890' } }, 'other');
    expect([spec.role, spec.instanceProfile]).toEqual(['workers', undefined]);
  });

  test('sends the kubelet fields that Updraft lacks in a last NodeConfig', () => {
    const spec = specOf(
      karpenterClass({ userData: SCRIPT, kubelet: { podsPerCore: 4, registryPullQPS: 20 } }),
    );
    const [script, config] = readAl2023(spec.userData).parts;
    expect(spec.kubelet).toEqual({ podsPerCore: 4 });
    expect(script.body).toBe(SCRIPT);
    expect(parse(config.body).spec.kubelet.config).toEqual({ registryPullQPS: 20 });
  });

  test.each([
    ['AL2023', { userData: nodeConfig({ config: { kubeReserved: { memory: '2Gi' } } }) }],
    ['Bottlerocket', { ...BOTTLEROCKET, userData: '[settings.kubernetes.kube-reserved]\nmemory = "2Gi"' }],
  ])('keeps a reservation that is only in its %s user data', (_, fields) => {
    expect(specOf(karpenterClass(fields)).kubelet).toEqual({ kubeReserved: { memory: '2Gi' } });
  });

  test('is told that maxPods now decides the memory that is reserved', () => {
    expect(translated([karpenterClass({ kubelet: { maxPods: 110 } })]).notes).toContain('11Mi for each');
  });

  test("on AL2 runs the user's script, and then joins with the planned flags", () => {
    const spec = specOf(karpenterClass({ ...OWN_IMAGE, amiFamily: 'AL2', userData: SCRIPT }));
    expect(spec.bootstrap).toBe('Template');
    expect(spec.userData).toMatch(
      /echo ready[^]*bootstrap\.sh[^]*--kubelet-extra-args @@updraft\.kubeletFlags@@/,
    );
  });

  test('on a Custom image sends its script as it is, or nothing', () => {
    const custom = { ...OWN_IMAGE, amiFamily: 'Custom' };
    expect(specOf(karpenterClass({ ...custom, userData: SCRIPT }))).toMatchObject({
      bootstrap: 'Template',
      userData: SCRIPT,
    });
    expect(specOf(karpenterClass(custom)).bootstrap).toBe('None');
  });

  test.each([
    [{ context: 'c-1' }, /spec\.context/],
    [{ kubelet: { reservedSystemCPUs: '0-1' } }, /differ from their plan/],
    [{ kubelet: { maxPods: 'vcpus * 8' } }, /kubelet\.maxPods/],
    [{ kubelet: { evictionHard: { 'memory.available': '0' } } }, /above zero/],
    [{ ...BOTTLEROCKET, kubelet: { registryPullQPS: 20 } }, /registryPullQPS/],
    [{ userData: nodeConfig({ flags: ['--max-pods=20'] }) }, /overrule its --max-pods/],
    [{ ...BOTTLEROCKET, userData: '[settings.kubernetes.node-taints]\na = "b:NoSchedule"' }, /node-taints/],
    // Karpenter's own NodeConfig comes last and sets these (karpenter-provider-aws, bootstrap/nodeadm.go).
    [{ userData: nodeConfig({}, { name: 'old' }) }, /overwrote its cluster\.name/],
    [{ userData: nodeConfig({}, { cidr: '10.100.0.0/16' }) }, /overwrote its cluster\.cidr/],
    [
      { userData: nodeConfig({ config: { registerWithTaints: [{ key: 'a', effect: 'NoSchedule' }] } }) },
      /overwrote its registerWithTaints/,
    ],
    [{ userData: nodeConfig({ config: { reservedSystemCPUs: '0-1' } }) }, /reservedSystemCPUs .* their plan/],
    [{ userData: nodeConfig({ flags: ['--reserved-cpus=0-1'] }) }, /--reserved-cpus .* their plan/],
    [{ ...OWN_IMAGE, amiFamily: 'Custom', userData: `${SCRIPT}# @@updraft.labels@@` }, /as a placeholder/],
    [{ ...OWN_IMAGE, amiFamily: 'AL2', userData: `${SCRIPT}# @@updraft.labels@@` }, /as a placeholder/],
    [{ amiSelectorTerms: [{ alias: 'windows2022@latest' }] }, /cannot boot "windows2022"/],
    [{ amiSelectorTerms: [{ alias: 'al2@latest' }] }, /no alias for AL2/],
    [{ ...OWN_IMAGE, amiFamily: 'Ubuntu' }, /cannot boot "Ubuntu"/],
    [OWN_IMAGE, /amiFamily: is missing/],
    [{ ...BOTTLEROCKET, amiFamily: 'Custom', userData: SCRIPT }, /not TOML/],
    [{ amiFamily: 'Custom', userData: SCRIPT }, /no NodeConfig/],
    [
      { ...OWN_IMAGE, amiFamily: 'Custom', userData: `${SCRIPT}join karpenter.sh/unregistered` },
      /nothing would remove/,
    ],
  ])('with %j needs its user', (fields, why) => {
    expect(translated([karpenterClass(fields)]).needs[0]).toMatch(why);
  });
});

// The fields and their defaults are those of the EKS user guide, create-node-class.
describe("Auto Mode's class", () => {
  test('becomes Bottlerocket with its storage, and says what its user must now run', () => {
    const written = autoModeClass({
      ephemeralStorage: { size: '200Gi', iops: 6000, kmsKeyID: 'key' },
      snatPolicy: 'Random',
      networkPolicy: 'DefaultAllow',
      capacityReservationSelectorTerms: [{ tags: { team: 'ml' }, owner: '111122223333' }],
    });
    expect(specOf(written, 'workers')).toMatchObject({
      amiSelectorTerms: [{ alias: 'bottlerocket@latest' }],
      blockDeviceMappings: [
        { deviceName: '/dev/xvda', ebs: { encrypted: true, kmsKeyID: 'key' } },
        {
          deviceName: '/dev/xvdb',
          ebs: { volumeSize: '200Gi', iops: 6000, encrypted: true, kmsKeyID: 'key' },
        },
      ],
      capacityReservationSelectorTerms: [{ ownerID: '111122223333' }],
    });
    expect(translated([written]).notes).toMatch(/VPC CNI.*kube-proxy, CoreDNS[^]*EC2_LINUX/);
    expect(specOf(autoModeClass(), 'workers').blockDeviceMappings[1].ebs.volumeSize).toBe('80Gi');
  });

  test('keeps its proxy and its certificates as settings', () => {
    const spec = specOf(
      autoModeClass({
        advancedNetworking: {
          httpsProxy: 'http://proxy:3128',
          noProxy: ['.internal'],
          associatePublicIPAddress: false,
        },
        certificateBundles: [{ name: 'corp', data: 'UEVN' }],
      }),
      'workers',
    );
    expect(spec.associatePublicIPAddress).toBe(false);
    expect(parseToml(spec.userData).settings).toEqual({
      network: { 'https-proxy': 'http://proxy:3128', 'no-proxy': ['.internal'] },
      pki: { corp: { data: 'UEVN', trusted: true } },
    });
  });

  test.each([
    [{}, /spec\.role: is Auto Mode's/],
    [{ role: undefined, instanceProfile: 'eks-auto' }, /spec\.instanceProfile: is Auto Mode's/],
    [{ role: undefined }, /spec\.role: is missing/],
  ])('with %j and no other role needs its user', (fields, why) => {
    expect(translated([autoModeClass(fields)]).needs).toEqual([expect.stringMatching(why)]);
  });

  test('takes the role that is given for it', () => {
    for (const role of ['auto', undefined])
      expect(specOf(autoModeClass({ role }), 'workers').role).toBe('workers');
  });

  test.each([
    [{ networkPolicy: 'DefaultDeny' }, /ENFORCING_MODE/],
    [{ snatPolicy: 'Disabled' }, /EXTERNALSNAT/],
    [{ podSubnetSelectorTerms: [{ id: 'subnet-1' }] }, /custom networking/],
    [{ advancedSecurity: { fips: true } }, /FIPS/],
    [{ advancedNetworking: { ipv4PrefixSize: '32' } }, /ipv4PrefixSize/],
    [{ ephemeralStorage: { sise: '200Gi' } }, /ephemeralStorage/],
  ])('with %j needs its user', (fields, why) => {
    expect(translated([autoModeClass(fields)], 'workers').needs[0]).toMatch(why);
  });
});
