// What CRDs say of their kinds.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { kindName } from '../../definition/check-kinds.ts';
import type { Manifest } from '../../files/manifest.ts';
import { UsageError } from '../../kube/errors.ts';

/** The keywords that decide a field's type. The API server takes a null for a keyword that is left out. */
const fieldSchema = z.object({
  type: z.enum(['object', 'array', 'string', 'integer', 'number', 'boolean']).nullish(),
  description: z.string().nullish(),
  default: z.unknown().optional(),
  nullable: z.boolean().nullish(),
  enum: z.array(z.unknown()).nullish(),
  required: z.array(z.string()).nullish(),
  'x-kubernetes-int-or-string': z.boolean().nullish(),
  'x-kubernetes-embedded-resource': z.boolean().nullish(),
  'x-kubernetes-preserve-unknown-fields': z.boolean().nullish(),
  get properties() {
    return z.record(z.string(), fieldSchema).nullish();
  },
  get additionalProperties() {
    return z.union([fieldSchema, z.boolean()]).nullish();
  },
  get items() {
    return fieldSchema.nullish();
  },
});

const crdSchema = z.object({
  apiVersion: z.literal('apiextensions.k8s.io/v1'),
  spec: z.object({
    group: z.string(),
    scope: z.enum(['Namespaced', 'Cluster']),
    names: z.object({ kind: z.string(), plural: z.string() }),
    versions: z.array(
      z.object({
        name: z.string(),
        served: z.boolean(),
        storage: z.boolean(),
        schema: z.object({ openAPIV3Schema: fieldSchema }),
      }),
    ),
  }),
});

export type FieldSchema = z.output<typeof fieldSchema>;

export interface DefinedKind {
  apiVersion: string;
  kind: string;
  plural: string;
  scope: 'Namespaced' | 'Cluster';
  schema: FieldSchema;
}

/** By name. Other objects are passed over, so that a product's whole release file will do. */
export function customKindsIn(manifests: readonly Manifest[]): DefinedKind[] {
  const found = new Map<string, { defined: DefinedKind; source: string }>();
  for (const crd of manifests.filter(({ object }) => object.kind === 'CustomResourceDefinition')) {
    const defined = definedBy(crd);
    const earlier = found.get(defined.kind);
    if (earlier && !isDeepStrictEqual(earlier.defined, defined)) {
      throw new UsageError(
        `${earlier.source} and ${crd.source} define ${defined.kind} differently. Make a module for each.`,
      );
    }
    found.set(defined.kind, { defined, source: crd.source });
  }
  if (found.size === 0) throw new UsageError('None of the objects is a CustomResourceDefinition.');
  return [...found.values()].map(({ defined }) => defined).sort((a, b) => (a.kind < b.kind ? -1 : 1));
}

function definedBy({ object, source }: Manifest): DefinedKind {
  const { data, error } = crdSchema.safeParse(object);
  if (error) {
    const [{ path, message }] = error.issues as [z.core.$ZodIssue];
    throw new UsageError(`${source}: ${z.core.toDotPath(path)}: ${message}.`);
  }
  const { group, scope, names, versions } = data.spec;
  const served = versions.filter((version) => version.served);
  // The stored version is read and written with no conversion.
  const version = served.find(({ storage }) => storage) ?? served.at(-1);
  if (!version) throw new UsageError(`${source}: no version of ${names.kind} is served.`);
  return {
    apiVersion: `${group}/${version.name}`,
    kind: kindName(names.kind, `${source}: spec.names.kind`),
    plural: names.plural,
    scope,
    schema: version.schema.openAPIV3Schema,
  };
}
