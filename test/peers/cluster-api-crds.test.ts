// Launches under strict validation, against the CRDs that the providers publish. CAPI_PROVIDER_CRDS names a folder
// that holds them at any depth. docs/testing.md lists the kinds.
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { CustomResourceDefinitions, Namespaces } from '../../lib/kube/builtin-types.ts';
import { clonedKind, Clusters, Machines, resourceType } from '../../lib/providers/cluster-api/kinds.ts';
import { ClusterApiProvider } from '../../lib/providers/cluster-api/provider.ts';
import { systemClock } from '../../lib/runtime/clock.ts';
import { createLogger } from '../../lib/runtime/logger.ts';
import {
  BOOTSTRAP,
  classOf,
  DEMANDING,
  INFRASTRUCTURE,
  LARGE,
  requestOf,
  templateOf,
  typesOf,
  withSpec,
} from '../fakes/cluster-api/templates.ts';
import { startTestControlPlane } from '../support/control-plane.ts';
import { until } from '../support/wait.ts';

const folder = process.env.CAPI_PROVIDER_CRDS;
if (!folder) throw new Error("set CAPI_PROVIDER_CRDS to a folder of the providers' published CRDs");
const definitions = readdirSync(folder, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.yaml'))
  .map((file) => parse(readFileSync(join(folder, file), 'utf8')));

function definitionOf(apiGroup, kind) {
  const found = definitions.find(({ spec }) => spec.group === apiGroup && spec.names.kind === kind);
  if (!found) throw new Error(`${folder} has no CRD of ${kind}.${apiGroup}`);
  return found;
}

/** A row for each version that is served, since an older release of a provider labels an older one. */
const inEachVersion = (templates) =>
  Object.entries(templates).flatMap(([name, template]) =>
    definitionOf(template.apiGroup, template.kind)
      .spec.versions.filter(({ served }) => served)
      .map(({ name: version }) => ({ name, template, version })),
  );

const servedType = ({ spec }) => resourceType(`${spec.group}/${spec.versions.at(-1).name}`, spec.names.kind);

let plane;
const EXAMPLES = new URL('../../examples/cluster-api-templates/', import.meta.url);
const create = (object) =>
  plane.client.create(resourceType(object.apiVersion, object.kind), object, { strict: true });

beforeAll(async () => {
  plane = await startTestControlPlane({ controllerManager: false, scheduler: false });
  const { client } = plane;
  for (const definition of definitions) await client.create(CustomResourceDefinitions, definition);
  for (const type of definitions.map(servedType))
    await until(`${type.plural} to be served`, () => client.list(type));
  await client.create(Namespaces, { metadata: { name: 'fleet' } });
  await create({
    apiVersion: Clusters.apiVersion,
    kind: 'Cluster',
    metadata: { name: 'prod', namespace: 'fleet' },
    spec: { paused: false },
  });
  const status = { failureDomains: [{ name: 'a' }] };
  await client.patch(Clusters, { name: 'prod', namespace: 'fleet' }, { status }, { subresource: 'status' });
});
afterAll(() => plane?.stop());

/** Stores the template in this version, and labels its CRD as a provider's release does. */
async function install(template, name, version) {
  const metadata = { labels: { 'cluster.x-k8s.io/v1beta2': version } };
  for (const kind of [template.kind, clonedKind(template.kind)])
    await plane.client.patch(CustomResourceDefinitions, definitionOf(template.apiGroup, kind).metadata, {
      metadata,
    });
  await create(templateOf(template, name, version));
}

async function clonesOf({ spec }) {
  const lists = [spec.bootstrapTemplateRef, spec.infrastructureTemplateRef].map(({ apiGroup, kind }) =>
    plane.client.list(servedType(definitionOf(apiGroup, clonedKind(kind)))),
  );
  return (await Promise.all(lists)).flat();
}

/** Launches and ends a machine of each offering, and returns the outcomes. A Machine is created last, once both clones were accepted. */
async function launchAll(nodeClass, types, options) {
  const { client } = plane;
  const provider = new ClusterApiProvider({
    clusterName: 'ours',
    clock: systemClock,
    logger: createLogger('silent'),
    client,
    objects: client,
  });
  const resolved = await provider.resolve(nodeClass, types);
  expect(resolved).toMatchObject({ kind: 'resolved' });
  const [{ name, offerings }] = resolved.instanceTypes.slice(-1);
  const outcomes = [];
  for (const { zone, capacityType } of offerings) {
    const request = requestOf(nodeClass, resolved, `${name}/${zone}/${capacityType}`, options, randomUUID());
    const { parameters } = await provider.prepare(request);
    const outcome = await provider.launch(request, parameters);
    const machine = await client.get(Machines, { namespace: 'fleet', name: parameters.name });
    outcomes.push(machine ? 'created' : outcome.message);
    await until(
      'the machine to end',
      () => provider.terminate({ claimUid: request.claim.uid, parameters }),
      (state) => state === 'gone',
    );
    expect(await clonesOf(nodeClass)).toEqual([]);
  }
  return [...new Set(outcomes)];
}

async function launchFrom([machine, machineVersion], [config, configVersion], spec, options = DEMANDING) {
  const name = randomUUID();
  await install(machine, name, machineVersion);
  await install(config, name, configVersion);
  const nodeClass = classOf(machine, config, { version: 'v1.30.0+r1', maxPrice: 2.5, ...spec }, name);
  return launchAll(nodeClass, typesOf([LARGE]), options);
}

const { kubeadm, ...others } = BOOTSTRAP;
const AWS = [INFRASTRUCTURE.aws, 'v1beta2'];
const KUBEADM = [kubeadm, 'v1beta2'];

test.each(inEachVersion(INFRASTRUCTURE))(
  '$name $version takes its machines, with kubeadm',
  async ({ template, version }) => {
    expect(await launchFrom([template, version], KUBEADM)).toEqual(['created']);
  },
);

test.each(inEachVersion(others))('$name $version takes its configs', async ({ template, version }) => {
  expect(await launchFrom(AWS, [template, version])).toEqual(['created']);
  const { generateType } = template.spec;
  const bare = {
    ...template,
    spec: { generateType, ...(template === others.rke2 && { agentConfig: { format: 'ignition' } }) },
  };
  expect(await launchFrom(AWS, [bare, version], {}, {})).toEqual(['created']);
});

test('CAPA takes every offering that a template with a capacity reservation is left with', async () => {
  const reserved = withSpec(INFRASTRUCTURE.aws, { capacityReservationId: 'cr-1' });
  expect(await launchFrom([reserved, 'v1beta2'], KUBEADM)).toEqual(['created']);
});

test('a patch of a field that the CRD lacks is refused', async () => {
  const sizes = [{ instanceType: 'large', patch: { numCPUs: 4 } }];
  expect(await launchFrom(AWS, KUBEADM, { sizes })).toEqual([
    expect.stringContaining('unknown field "spec.numCPUs"'),
  ]);
});

test.each(readdirSync(EXAMPLES))("the templates of the example %s are their providers'", async (file) => {
  const objects = parseAllDocuments(readFileSync(new URL(file, EXAMPLES), 'utf8')).map((each) => each.toJS());
  const templates = objects.filter(({ kind }) => kind.endsWith('Template'));
  expect(templates).toHaveLength(2);
  for (const template of templates) await create(template);
});
