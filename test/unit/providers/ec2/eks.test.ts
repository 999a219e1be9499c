// The sources are the EKS guide's "Nodes fail to join cluster" and "Networking requirements", and nodeadm's
// internal/api/validation.go and internal/kubelet/kubeconfig.template.yaml.
import { parse as parseToml } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { discoverFacts } from '../../../../lib/providers/environment-facts.ts';
import { HOUR } from '../../../../lib/runtime/clock.ts';
import { extraTypes } from '../../../fakes/aws/instance-types.ts';
import { cloud, SERVING, tagsIn, userDataIn } from './harness.ts';

const pem = (...bodies) =>
  bodies.map((body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`).join('');
const ENDPOINT = 'https://0123.gr7.us-east-1.eks.example';
const BOTTLEROCKET = { amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };
const IPV6 = { kubernetesNetworkConfig: { ipFamily: 'ipv6', serviceIpv6Cidr: 'fd12:3456:789a::/108' } };

/** `serve` in an EKS cluster, which tells its pods only its version and its authority. */
async function eks(name = 'ours', fields = {}) {
  const facts = { isEks: true, version: '1.31', certificateAuthority: pem('T1VSUw==') };
  const all = await cloud({ ...SERVING, clusterFacts: async () => facts });
  all.aws.addCluster(name, pem('T1VSUw=='), fields);
  const boot = async (spec?) => userDataIn(await all.sent((await all.offer(spec)).request()));
  return { ...all, facts, boot };
}

test.each([
  ['v1.31.4-eks-2d5f260', { endpoint: undefined, isEks: true }],
  ['v1.31.4', { endpoint: 'https://192.0.2.1:443', isOneServer: true }],
])('the address of one API server is used only outside EKS: %s', async (version, expected) => {
  const slice = { endpoints: [{ addresses: ['192.0.2.1'] }], ports: [{ port: 443 }] };
  const client = {
    version: async () => version,
    get: async ({ kind }) => (kind === 'EndpointSlice' ? slice : undefined),
  };
  expect(await discoverFacts({ client, namespace: 'updraft-system' }, () => {})).toMatchObject(expected);
});

test('a node joins through the endpoint and with the service range that EKS gives, and has the cluster tags', async () => {
  const { aws, boot } = await eks();
  const data = await boot();
  expect(data).toContain(`apiServerEndpoint: ${ENDPOINT}`);
  expect(data).toContain('cidr: 172.20.0.0/16');
  expect(tagsIn(aws.instances[0].input, 'instance')).toMatchObject({
    'kubernetes.io/cluster/ours': 'owned',
    'eks:eks-cluster-name': 'ours',
    Name: 'ci-1',
  });
});

test('flags outrank EKS, and stand in for it when it may not be asked', async () => {
  const { aws, facts, resolve, boot } = await eks();
  aws.fail('DescribeCluster', 'AccessDeniedException', { status: 403 });
  expect(await resolve()).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringMatching(/eks:DescribeCluster failed.*--cluster-endpoint/),
  });
  Object.assign(facts, { endpoint: 'https://given.example', serviceCidr: '10.100.0.0/16' });
  expect((await resolve()).notes).toEqual(
    expect.arrayContaining([expect.stringContaining('eks:DescribeCluster')]),
  );
  expect(await boot()).toContain('apiServerEndpoint: https://given.example');
});

test("EKS's last answer outlives an outage", async () => {
  const { aws, clock, resolve, boot } = await eks();
  await resolve();
  aws.fail('DescribeCluster', 'AccessDeniedException', { status: 403 });
  await clock.advance(HOUR);
  expect(await boot()).toContain(ENDPOINT);
});

describe("the cluster's name", () => {
  test('must be one that EKS has', async () => {
    const { resolve, facts } = await eks('ours-eu-1');
    const refusal = {
      kind: 'misconfigured',
      message: expect.stringMatching(/no cluster ours in this region.*--cluster-name/),
    };
    expect(await resolve()).toMatchObject(refusal);
    facts.endpoint = ENDPOINT;
    expect(await resolve(BOTTLEROCKET)).toMatchObject(refusal);
  });

  test("must not be another cluster's, though an authority may be in rotation", async () => {
    const { resolve, facts } = await eks();
    facts.certificateAuthority = pem('TkVX');
    expect((await resolve()).message).toContain('is another cluster than this one');
    facts.certificateAuthority = pem('TkVX', 'T1VSUw==');
    expect((await resolve()).kind).toBe('resolved');
  });

  test('may come from the user data', async () => {
    const { aws, boot } = await eks('ours-eu-1');
    const userData =
      'apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {cluster: {name: ours-eu-1}}\n';
    expect(await boot({ userData })).toContain(ENDPOINT);
    expect(tagsIn(aws.instances[0].input, 'instance')).toHaveProperty(
      ['kubernetes.io/cluster/ours-eu-1'],
      'owned',
    );
  });
});

test('nodes that joined through one API server drift once there is an endpoint, and never the other way', async () => {
  const { environment, offer, provider } = await cloud(SERVING);
  const launched = async () => (await provider.prepare((await offer()).request())).revision;
  const sound = await launched();
  environment.facts.isOneServer = true;
  const pinned = await launched();
  for (const revision of [sound, pinned])
    expect(changedParts(revision, (await offer()).revision())).toEqual([]);
  delete environment.facts.isOneServer;
  expect(changedParts(pinned, (await offer()).revision())).toEqual(['API server address']);
  expect(changedParts(sound, (await offer()).revision())).toEqual([]);
});

// Bottlerocket's sources/api/pluto otherwise guesses an IPv4 address.
test.each([
  [{}, {}, '172.20.0.10'],
  [IPV6, {}, 'fd12:3456:789a::a'],
  [{}, { kubelet: { clusterDNS: ['169.254.20.10'] } }, ['169.254.20.10']],
  [{}, { userData: '[settings.kubernetes]\ncluster-dns-ip = "10.0.0.53"' }, '10.0.0.53'],
])('Bottlerocket is told where DNS is: %j %j', async (cluster, spec, address) => {
  const { aws, boot } = await eks('ours', cluster);
  for (const subnet of aws.subnets) subnet.Ipv6CidrBlockAssociationSet = [{ Ipv6CidrBlock: '2001:db8::/64' }];
  expect(parseToml(await boot({ ...BOTTLEROCKET, ...spec })).settings.kubernetes['cluster-dns-ip']).toEqual(
    address,
  );
});

// nodeadm's getNodeIp fails on an interface with no IPv6 address.
test('in an IPv6 cluster each node gets an IPv6 address, on a Nitro type and in a subnet that has a range', async () => {
  const { aws, resolve, offer, sent } = await eks('ours', IPV6);
  aws.types.push(...extraTypes('c4.large'));
  expect((await resolve()).message).toContain('subnet-a has no IPv6 range');
  aws.subnet('subnet-a').Ipv6CidrBlockAssociationSet = [{ Ipv6CidrBlock: '2001:db8::/64' }];
  const { request, resolved, names } = await offer();
  expect(resolved.status.subnets.map(({ id }) => id)).toEqual(['subnet-a']);
  expect(names).not.toContain('c4.large');

  expect(await sent(request())).toMatchObject({ Ipv6AddressCount: 1, EnablePrimaryIpv6: true });
  await sent(request('p4d.24xlarge', { variant: 'efa' }));
  expect(aws.instances[1].NetworkInterfaces.map(({ hasIpv6 }) => hasIpv6)).toEqual([
    true,
    false,
    false,
    false,
  ]);
});
