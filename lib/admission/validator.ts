import { KINDS } from '../api/kinds.ts';
import { agreedSize } from '../model/gang.ts';
import { GROUP } from '../model/labels.ts';
import { inScope, roleOf } from '../model/pod-record.ts';
import { podShape, type PodShape } from '../model/pod-shape.ts';
import { Feasibility } from './feasibility.ts';
import { mutatedPod, type MutateOptions } from './mutate-pod.ts';
import type { AdmissionRequest, AdmissionResult } from './review.ts';
import { validateKind } from './validate-kind.ts';
import type { AdmissionView } from './view.ts';
import { checkSelectors, workloadOf, type AdmittedWorkload } from './workloads.ts';

/**
 * A problem with a gang is only a warning, because the pod may still run on existing nodes and the other members
 * may be about to go.
 */
function gangWarnings({ gang }: PodShape, view: Pick<AdmissionView, 'memberOf'>): string[] {
  if (!gang || gang.implied) return [];
  const sibling = view.memberOf(gang.id);
  const size = agreedSize(sibling ? [gang.size, sibling.size] : [gang.size]);
  return typeof size === 'number' ? [] : [`No node will be launched while gang ${gang.id} ${size.fault}`];
}

export const IMPOSSIBLE_POD_POLICIES = ['warn', 'deny'] as const;

export interface AdmissionOptions extends MutateOptions {
  /** What to do about a pod that nothing could ever run. The default is `warn`. */
  readonly impossiblePods?: (typeof IMPOSSIBLE_POD_POLICIES)[number];
}

/** The validating webhook. */
export class Validator {
  readonly #view: AdmissionView;
  readonly #options: AdmissionOptions;
  readonly #feasibility: Feasibility;

  constructor(view: AdmissionView, options: AdmissionOptions) {
    this.#view = view;
    this.#options = options;
    this.#feasibility = new Feasibility(view);
  }

  /** Throws on a pod or a workload that it cannot read. */
  validate(request: AdmissionRequest): AdmissionResult {
    const { kind, operation, subResource } = request;
    if (subResource || (operation !== 'CREATE' && operation !== 'UPDATE')) return {};
    if (kind.group === GROUP) {
      const own = KINDS.find((each) => each.kind === kind.kind);
      return own ? validateKind(own, request, this.#view) : {};
    }
    if (!this.#view.synced() || (kind.kind === 'Pod' && operation === 'UPDATE')) return {};
    return this.#validateWorkload(request);
  }

  #validateWorkload({ kind, namespace, object, oldObject }: AdmissionRequest): AdmissionResult {
    const workload = workloadOf(kind, object);
    if (!workload || workload.pod.spec?.nodeName || roleOf(workload.pod) !== 'workload') return {};
    const shape = this.#shapeOf(workload, namespace);
    // Another autoscaler may have a node for it.
    const { scope = 'all' } = this.#options;
    if (!inScope(shape, scope === 'all' && this.#view.hasOtherAutoscaler() ? 'selected' : scope)) return {};

    const before = oldObject ? workloadOf(kind, oldObject) : undefined;
    const asksNoMore = before && workload.replicas <= before.replicas;
    if (asksNoMore && this.#shapeOf(before, namespace).key === shape.key) return {};

    const [first, ...rest] = this.#feasibility.obstacles(shape);
    const warnings = [...gangWarnings(shape, this.#view), ...this.#feasibility.deviceWarnings(shape)];
    if (first === undefined) return warnings.length > 0 ? { warnings } : {};
    checkSelectors(workload);
    const subject = kind.kind === 'Pod' ? 'this pod' : `the pods of this ${kind.kind}`;
    const lines = [`No node and no pool could ever run ${subject}: ${first}`, ...rest];
    const shrinks = workload.replicas === 0 || workload.replicas < (before?.replicas ?? 0);
    const refuses =
      this.#options.impossiblePods === 'deny' && !shrinks && !workload.provisional && this.#knowsEveryPool();
    return refuses ? { refusal: lines.join(' ') } : { warnings: [...warnings, ...lines] };
  }

  #shapeOf({ pod }: AdmittedWorkload, namespace: string | undefined): PodShape {
    return podShape(mutatedPod({ ...pod, metadata: { ...pod.metadata, namespace } }, this.#options));
  }

  #knowsEveryPool(): boolean {
    return this.#view
      .pools()
      .every(({ pool }) => this.#view.resolvedClass(pool.spec.template.spec.nodeClassRef));
  }
}
