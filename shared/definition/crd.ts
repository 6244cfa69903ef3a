import { UsageError } from '../kube/errors.ts';
import { groupOf, type KubeObject, type TypeRef } from '../kube/objects.ts';
import type { Column, FunctionDefinition, OwnResource, Scale } from './definition.ts';
import type { OperatorDefinition } from './operator.ts';
import { resourceSchema } from './schema/resource-schema.ts';
import { ANYTHING, fieldOf, type Structural } from './schema/structural.ts';
import { didYouMean } from './spelling.ts';
import { inVersion } from './versions.ts';

export const CRD: TypeRef = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** For an object whose removal would take users' resources with it. Helm, Argo CD and Flux then leave it in place. */
export const NEVER_PRUNED = {
  'helm.sh/resource-policy': 'keep',
  // Applied in the other way, a large CRD does not fit into its own annotation.
  'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false,ServerSideApply=true',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

export const crdNameOf = (kind: TypeRef & { plural: string }): string => `${kind.plural}.${groupOf(kind)}`;

/** The functions that have a kind of their own. If none has, the first, for which `crdOf` says why it has no CRD. */
export function definersIn({ name, functions }: OperatorDefinition): FunctionDefinition[] {
  if (functions.length === 0) throw new UsageError(`${name} has only webhooks, and so no CRD.`);
  const definers = functions.filter(({ resource }) => resource.own);
  return definers.length > 0 ? definers : functions.slice(0, 1);
}

/**
 * The CustomResourceDefinition of a function's own kind.
 * @param converter The `clientConfig` of its conversion webhook. Without one, `versions` are left out.
 */
export function crdOf({ name, resource }: FunctionDefinition, converter?: object): KubeObject {
  if (!resource.own) throw new UsageError(`The function ${name} has no CRD: ${resource.kind} is someone else's kind.`);
  const { group, kind, plural, shortNames, categories } = resource;
  const served = servedAs(resource);
  const converted = converter ? Object.keys(resource.versions) : [];
  const versions = [
    ...[resource.version, ...resource.alsoServed].map((version) => [version, served] as const),
    ...converted.map((version) => [version, servedAs(withKnownPaths(inVersion(resource, version)))] as const),
  ];
  return {
    ...CRD,
    metadata: { name: crdNameOf(resource), annotations: NEVER_PRUNED },
    spec: {
      group,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        ...(shortNames.length > 0 && { shortNames }),
        ...(categories.length > 0 && { categories }),
      },
      scope: resource.namespaced ? 'Namespaced' : 'Cluster',
      versions: versions.map(([version, details]) => ({
        name: version,
        served: true,
        storage: version === resource.version,
        ...details,
      })),
      ...(converted.length > 0 && {
        conversion: { strategy: 'Webhook', webhook: { clientConfig: converter, conversionReviewVersions: ['v1'] } },
      }),
    },
  };
}

/** Columns and `scale` are written for the stored version. Another has those that fit it. */
function withKnownPaths(resource: OwnResource): OwnResource {
  const fits = (part: Partial<OwnResource>): boolean => {
    try {
      return !!servedAs({ ...resource, columns: [], scale: undefined, ...part });
    } catch {
      return false;
    }
  };
  const { columns, scale } = resource;
  return {
    ...resource,
    columns: columns.filter((column) => fits({ columns: [column] })),
    scale: fits({ scale }) ? scale : undefined,
  };
}

function servedAs(resource: OwnResource): object {
  const schema = resourceSchema(resource);
  const condition = (type: string): Column => ({
    name: type,
    type: 'string',
    jsonPath: `.status.conditions[?(@.type=="${type}")].status`,
  });
  return {
    additionalPrinterColumns: [
      condition('Ready'),
      condition('Synced'),
      ...resource.columns.map((column) => typed(column, schema)),
      { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    ],
    subresources: { status: {}, ...(resource.scale && { scale: checked(resource.scale, schema) }) },
    schema: { openAPIV3Schema: schema },
  };
}

/** The server takes a misspelt path, and then shows nothing. */
function schemaAt(root: Structural, jsonPath: string, option: string): Structural {
  if (!/^\.(spec|status)(\.[\w-]+)+$/.test(jsonPath)) return ANYTHING;
  let schema = root;
  for (const key of jsonPath.split('.').slice(1)) {
    const field = fieldOf(schema, key) ?? (schema['x-kubernetes-preserve-unknown-fields'] && ANYTHING);
    if (!field) {
      const hint = didYouMean(key, Object.keys(schema.properties ?? {}));
      throw new UsageError(`resource.${option} names ${jsonPath}, which is not in the schema.${hint}`);
    }
    schema = field;
  }
  return schema;
}

function typed(column: Column, root: Structural): Column {
  const { type, format } = schemaAt(root, column.jsonPath, 'columns');
  const isScalar = type === 'integer' || type === 'number' || type === 'boolean';
  return { ...column, type: column.type ?? (isScalar ? type : format === 'date-time' ? 'date' : 'string') };
}

function checked(scale: Scale, root: Structural): Scale {
  for (const [option, jsonPath] of Object.entries(scale)) {
    const wanted = option === 'labelSelectorPath' ? 'string' : 'integer';
    const { type = wanted } = schemaAt(root, jsonPath, `scale.${option}`);
    if (type !== wanted)
      throw new UsageError(`resource.scale.${option} names ${jsonPath}, whose type is ${type}, not ${wanted}.`);
  }
  return scale;
}
