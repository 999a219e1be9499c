// The kinds by which gang schedulers learn a group's minimum, each read into one form.
import { z } from 'zod';
import { quantities, text } from './pod-schema.ts';

export interface PodGroupRecord {
  /** `namespace/Kind:name`, where the part after the slash is what a pod's `Marker` names. */
  readonly id: string;
  readonly minimum: number;
  readonly topologyKey?: string | undefined;
  /** Set until Volcano runs the group. Its owner creates pods only some time after the phase has left `Pending`. */
  readonly queued?: QueuedGroup | undefined;
}

export interface QueuedGroup {
  /** The owner's kind, as in a pod's `Position`. */
  readonly kind: string;
  readonly name: string;
  readonly namespace: string;
  readonly since: number;
  readonly queue: string;
  readonly resources: Readonly<Record<string, string>>;
}

const count = z.int().min(0);
/** A custom resource keeps a quantity that was written as a number. */
const amounts = z.record(z.string(), z.coerce.string()).optional().pipe(quantities);
const metadata = z.object({
  name: z.string(),
  namespace: z.string().default('default'),
  creationTimestamp: z.string().nullish(),
  ownerReferences: z
    .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }))
    .default([]),
});
const idOf = (kind: string, { namespace, name }: z.output<typeof metadata>): string =>
  `${namespace}/${kind}:${name}`;

const volcano = z
  .object({
    metadata,
    spec: z.object({ minMember: count.default(1), queue: text, minResources: amounts }).prefault({}),
    status: z.object({ phase: text }).nullish(),
  })
  .transform(({ metadata: own, spec, status }): PodGroupRecord[] => {
    const owner = own.ownerReferences.find(({ controller }) => controller);
    const isQueued = ['Pending', 'Inqueue'].includes(status?.phase || 'Pending');
    const queued = owner && {
      kind: owner.kind === 'Job' ? 'VolcanoJob' : owner.kind,
      name: owner.name,
      namespace: own.namespace,
      since: Date.parse(own.creationTimestamp ?? '') || 0,
      queue: spec.queue || 'default',
      resources: spec.minResources ?? {},
    };
    return [{ id: idOf('Volcano', own), minimum: spec.minMember, queued: isQueued ? queued : undefined }];
  });

const coscheduling = z
  .object({ metadata, spec: z.object({ minMember: count.default(1) }).prefault({}) })
  .transform(({ metadata: own, spec }): PodGroupRecord[] => [
    { id: idOf('Coscheduling', own), minimum: spec.minMember },
  ]);

/** The other policy, `basic`, asks for no minimum. */
const policy = z.object({ gang: z.object({ minCount: count }).default({ minCount: 1 }) }).prefault({});

const podGroup = z
  .object({
    metadata,
    spec: z.object({
      schedulingPolicy: policy,
      schedulingConstraints: z
        .object({ topology: z.array(z.object({ key: z.string() })).optional() })
        .nullish(),
    }),
  })
  .transform(({ metadata: own, spec }): PodGroupRecord[] => [
    {
      id: idOf('PodGroup', own),
      minimum: spec.schedulingPolicy.gang.minCount,
      topologyKey: spec.schedulingConstraints?.topology?.[0]?.key,
    },
  ]);

const workload = z
  .object({ metadata, spec: z.object({ podGroups: z.array(z.object({ name: z.string(), policy })) }) })
  .transform(({ metadata: own, spec }): PodGroupRecord[] =>
    spec.podGroups.map((each) => ({
      id: `${idOf('Workload', own)}:${each.name}`,
      minimum: each.policy.gang.minCount,
    })),
  );

export interface PodGroupKind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** What a `Marker` has before the colon. */
  readonly marker: string;
  /** Reads a whole object of the kind. */
  readonly schema: z.ZodType<PodGroupRecord[]>;
}

function groupKind(
  apiVersion: string,
  marker: string,
  schema: PodGroupKind['schema'],
  kind = 'PodGroup',
): PodGroupKind {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, marker, schema };
}

export const POD_GROUP_KINDS: readonly PodGroupKind[] = [
  groupKind('scheduling.volcano.sh/v1beta1', 'Volcano', volcano),
  groupKind('scheduling.x-k8s.io/v1alpha1', 'Coscheduling', coscheduling),
  groupKind('scheduling.k8s.io/v1alpha1', 'Workload', workload, 'Workload'),
  ...['v1alpha2', 'v1alpha3', 'v1beta1'].map((version) =>
    groupKind(`scheduling.k8s.io/${version}`, 'PodGroup', podGroup),
  ),
];

export const VolcanoQueues = {
  apiVersion: 'scheduling.volcano.sh/v1beta1',
  kind: 'Queue',
  plural: 'queues',
  namespaced: false,
};

export const volcanoQueue = z.object({
  spec: z.object({ capability: amounts }).prefault({}),
  status: z.object({ state: text, allocated: amounts }).prefault({}),
});
export type VolcanoQueue = z.output<typeof volcanoQueue>;
