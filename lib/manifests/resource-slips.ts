import type { RoleTemplate } from '../api/gang-owners.ts';
import type { PodTemplate } from '../api/pod-schema.ts';
import { isMeasuredInBytes, parseMilli } from '../model/quantity.ts';
import { isExtended, isHugepages } from '../model/resources.ts';
import type { FieldProblem } from './conform.ts';
import type { FieldPath } from './document.ts';
import type { Manifests } from './manifests.ts';
import type { Warn } from './problems.ts';

const REFUSED = 'so the API server would refuse it';

/** No workload needs this few bytes, and every count of mebibytes that lost its unit is below it. */
const FEW_BYTES = 1_000_000n;

function slip(name: string, request: string | undefined, limit: string | undefined): string | undefined {
  const written = request ?? limit ?? '0';
  const milli = parseMilli(written);
  if (isMeasuredInBytes(name) && /^\d+m?$/.test(written) && milli > 0n && milli < FEW_BYTES * 1000n) {
    const unit = written.endsWith('m') ? 'thousandths of a byte' : 'bytes';
    return `${written} is in ${unit}. Did you mean ${written.replace(/m?$/, 'Mi')}?`;
  }
  if (isExtended(name) && milli % 1000n !== 0n) return `${written} is not a whole number, ${REFUSED}`;
  const isExact = isExtended(name) || isHugepages(name);
  if (limit === undefined) return isExact ? `has no limit, ${REFUSED}: put it under limits` : undefined;
  if (isExact && milli !== parseMilli(limit))
    return `${written} differs from its limit of ${limit}, ${REFUSED}`;
  return milli > parseMilli(limit) ? `${written} is over its limit of ${limit}, ${REFUSED}` : undefined;
}

function resourceSlips(spec: PodTemplate['spec'], at: FieldPath): FieldProblem[] {
  return (['initContainers', 'containers'] as const).flatMap((list) =>
    (spec[list] ?? []).flatMap(({ resources: { requests = {}, limits = {} } = {} }, index) =>
      Object.keys({ ...requests, ...limits }).flatMap((name) => {
        const message = slip(name, requests[name], limits[name]);
        const field = name in requests ? 'requests' : 'limits';
        return message ? { path: [...at, list, index, 'resources', field, name], message } : [];
      }),
    ),
  );
}

/** A pod may state its own CPU, memory and hugepages. Anything else there was meant for a container. */
function podLevelSlips({ resources = {} }: PodTemplate['spec'], at: FieldPath): FieldProblem[] {
  return (['requests', 'limits'] as const).flatMap((field) =>
    Object.keys(resources[field] ?? {})
      .filter((name) => name !== 'cpu' && name !== 'memory' && !isHugepages(name))
      .map((name) => ({
        path: [...at, 'resources', field, name],
        message: `cannot be set for a whole pod, ${REFUSED}: indent resources under a container`,
      })),
  );
}

/** Each role's template lies beside its count. A leader that has none of its own shares the workers'. */
function rolesWritten(
  kind: string,
  roles: readonly RoleTemplate[],
): { spec: PodTemplate['spec']; at: FieldPath }[] {
  const bySpec = new Map(roles.map((each) => [each.template.spec, each]));
  return [...bySpec].map(([spec, { role, countField }]) => ({
    spec,
    at: [...countField.slice(0, -1), kind === 'LeaderWorkerSet' ? `${role}Template` : 'template', 'spec'],
  }));
}

/** What has a uid comes from a cluster, which took it. */
const isNew = ({ metadata }: { metadata: { uid?: string } }): boolean => !metadata.uid;

/** Points out amounts that can be planned as they are written, but cannot be what was meant. */
export function warnOfResourceSlips(
  { pods, workloads, daemonSets, gangOwners }: Manifests,
  warn: Warn,
): void {
  const inTemplate = ['spec', 'template', 'spec'];
  const specs = [
    ...pods.filter(isNew).map(({ origin, spec }) => ({ origin, spec, at: ['spec'] })),
    ...daemonSets
      .filter(isNew)
      .map(({ origin, spec }) => ({ origin, spec: spec.template.spec, at: inTemplate })),
    ...workloads.filter(isNew).map(({ origin, template, kind }) => ({
      origin,
      spec: template.spec,
      at: kind === 'CronJob' ? ['spec', 'jobTemplate', ...inTemplate] : inTemplate,
    })),
    ...gangOwners.flatMap(({ origin, owner }) =>
      owner.groups.flatMap(({ roles }) =>
        rolesWritten(owner.kind, roles).map((role) => ({ origin, ...role })),
      ),
    ),
  ];
  for (const { origin, spec, at } of specs) {
    for (const { path, message } of [...resourceSlips(spec, at), ...podLevelSlips(spec, at)])
      warn(() => origin.remark(path, message));
  }
}
