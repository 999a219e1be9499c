import { z } from 'zod';
import { GROUP } from '../model/labels.ts';
import { UNTYPED } from './fields.ts';
import { VERSION, type PrinterColumn, type Kind } from './kind.ts';
import { KINDS } from './kinds.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

export interface CustomResourceDefinition {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string };
  readonly spec: object;
}

/** Rewrites, in place, what the API server refuses in a structural schema. */
function makeStructural(schema: JsonSchema): void {
  if (schema.additionalProperties === false) delete schema.additionalProperties;
  if (schema[UNTYPED]) delete schema.anyOf;
  if (schema[UNTYPED]) delete schema.additionalProperties;
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
}

function openApiSchema(kind: Kind): JsonSchema {
  const schema = z.toJSONSchema(kind.schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => makeStructural(jsonSchema),
  });
  const { metadata: _metadata, ...properties } = schema.properties ?? {};
  const required = schema.required?.filter((name) => name !== 'metadata');
  return {
    type: 'object',
    description: schema.description,
    ...(required?.length ? { required } : {}),
    properties,
    ...(kind.rules && { 'x-kubernetes-validations': kind.rules }),
  };
}

const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

const READY_COLUMNS: readonly PrinterColumn[] = [
  { name: 'Ready', jsonPath: ready('status') },
  { name: 'Reason', jsonPath: ready('reason') },
  { name: 'Message', jsonPath: ready('message'), wide: true },
];

const SCALE = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };

export function definitionName({ plural }: Kind): string {
  return `${plural}.${GROUP}`;
}

function definition(kind: Kind): CustomResourceDefinition {
  const columns = [...kind.columns, ...READY_COLUMNS].map(({ name, jsonPath, type = 'string', wide }) => ({
    name,
    type,
    jsonPath,
    ...(wide ? { priority: 1 } : {}),
  }));
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: definitionName(kind) },
    spec: {
      group: GROUP,
      names: {
        kind: kind.kind,
        plural: kind.plural,
        singular: kind.kind.toLowerCase(),
        categories: ['updraft'],
      },
      scope: kind.namespaced ? 'Namespaced' : 'Cluster',
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {}, ...(kind.scalable ? { scale: SCALE } : {}) },
          additionalPrinterColumns: [
            ...columns,
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: { openAPIV3Schema: openApiSchema(kind) },
        },
      ],
    },
  };
}

export function customResourceDefinitions(): CustomResourceDefinition[] {
  return KINDS.map(definition);
}
