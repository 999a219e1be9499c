import { z } from 'zod';
import { coreConditions, podTemplate } from '../api/pod-schema.ts';
import { GANG_LABEL, GANG_SIZE_ANNOTATION, GANG_TOPOLOGY_ANNOTATION } from '../model/gang.ts';
import { MOST_EXPECTED_PODS } from '../model/pod-record.ts';
import {
  ATOMIC_CLASS,
  consumedRequest,
  gangNameOf,
  requestHasEnded,
  MOST_POD_SETS,
  ProvisioningRequests,
} from '../model/provisioning-request.ts';
import { checkObject } from './check-object.ts';
import { coreMetadata } from './core-schemas.ts';
import { fieldAt } from './document.ts';
import type { Located, Manifests } from './manifests.ts';
import type { RawObject } from './objects.ts';
import { InputError, type Warn } from './problems.ts';
import type { Workload } from './workloads.ts';

const request = z.object({
  metadata: coreMetadata,
  spec: z.object({
    provisioningClassName: z.string(),
    parameters: z.record(z.string(), z.string()).optional(),
    podSets: z
      .array(z.object({ podTemplateRef: z.object({ name: z.string() }), count: z.int().min(1) }))
      .min(1)
      .max(MOST_POD_SETS),
  }),
  status: z.object({ conditions: coreConditions }).optional(),
});

const idOf = ({ value }: RawObject): string =>
  [fieldAt(value, 'metadata', 'namespace') || 'default', fieldAt(value, 'metadata', 'name')].join('/');

/** One workload for each pod set, all of one gang. */
function podSetsOf(
  raw: RawObject,
  templates: ReadonlyMap<string, RawObject>,
  warn: Warn,
): Located<Workload>[] {
  const { kind, origin } = raw;
  const { metadata, spec, status } = checkObject(request, raw, warn);
  if (metadata.deletionTimestamp || requestHasEnded(status?.conditions)) return [];
  if (spec.provisioningClassName !== ATOMIC_CLASS) {
    const why = `is not ${ATOMIC_CLASS}, so Updraft buys nothing for it and its pods are not planned`;
    warn(() => origin.remark(['spec', 'provisioningClassName'], why));
    return [];
  }
  const size = spec.podSets.reduce((total, { count }) => total + count, 0);
  if (size > MOST_EXPECTED_PODS) {
    const why = `have ${size} pods, and a request may have at most ${MOST_EXPECTED_PODS}`;
    throw new InputError(origin.remark(['spec', 'podSets'], why));
  }
  const topologyKey = spec.parameters?.topologyKey;
  const annotations = {
    [GANG_SIZE_ANNOTATION]: String(size),
    ...(topologyKey && { [GANG_TOPOLOGY_ANNOTATION]: topologyKey }),
  };
  let firstIndex = 0;
  return spec.podSets.map(({ podTemplateRef: { name }, count }, index) => {
    const path = ['spec', 'podSets', index];
    const source = templates.get(`${metadata.namespace}/${name}`);
    if (!source) {
      const why = `names PodTemplate ${metadata.namespace}/${name}, which is not in the input. Add it.`;
      throw new InputError(origin.remark([...path, 'podTemplateRef', 'name'], why));
    }
    const written = checkObject(z.object({ template: podTemplate }), source, warn).template;
    const labels = { ...written.metadata.labels, [GANG_LABEL]: gangNameOf(metadata.name) };
    const template = { metadata: { labels, annotations }, spec: written.spec };
    firstIndex += count;
    return {
      kind,
      origin,
      metadata,
      template,
      count,
      countField: [...path, 'count'],
      firstIndex: firstIndex - count,
    };
  });
}

/**
 * Returns the input's workloads with those of its ProvisioningRequests. The same pods are never counted twice: a request
 * takes the place of the workloads that consume it, and consumers that exist as Pods take the place of the request.
 */
export function withRequestedPods({ others, pods, workloads }: Manifests, warn: Warn): Located<Workload>[] {
  const requests = others.filter(
    ({ kind, group }) =>
      kind === ProvisioningRequests.kind &&
      (group === undefined || ProvisioningRequests.apiVersion.startsWith(`${group}/`)),
  );
  if (requests.length === 0) return workloads;
  const templates = new Map(
    others.filter(({ kind }) => kind === 'PodTemplate').map((raw) => [idOf(raw), raw]),
  );
  const consumed = new Set(
    pods.map(({ metadata }) => `${metadata.namespace}/${consumedRequest(metadata.annotations) ?? ''}`),
  );
  const requested = requests.flatMap((raw) =>
    consumed.has(idOf(raw)) ? [] : podSetsOf(raw, templates, warn),
  );
  const planned = new Set(requested.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
  const isCounted = ({ metadata, template }: Workload): boolean =>
    planned.has(`${metadata.namespace}/${consumedRequest(template.metadata.annotations) ?? ''}`);
  return [...workloads.filter((each) => !isCounted(each)), ...requested];
}
