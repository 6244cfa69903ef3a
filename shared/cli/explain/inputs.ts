// Sorts the objects of -f into the functions' parents, what a webhook would see, and the rest.
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { OperatorDefinition } from '../../definition/operator.ts';
import { didYouMean } from '../../definition/spelling.ts';
import { intercepts } from '../../definition/webhook.ts';
import { admit, isParentOf } from '../../files/as-created.ts';
import { type Manifest, readManifests } from '../../files/read-manifests.ts';
import { UsageError } from '../../kube/errors.ts';
import { toSelector } from '../../kube/labels.ts';
import { groupOf, type KubeObject, objectKey, refOf, sameKind, type TypeRef } from '../../kube/objects.ts';

export type ParentInput = Manifest & { fn: FunctionDefinition };

export interface Inputs {
  /** With their defaults, and once for each function that reconciles them. */
  parents: ParentInput[];
  others: Manifest[];
  /** Those among `others` that a webhook would see. */
  intercepted: Manifest[];
}

export interface Namespaces {
  /** From --namespace. As in kubectl, a parent may not name another. */
  given?: string;
  fallback: string;
}

export async function readInputs(
  { name, functions, webhooks }: OperatorDefinition,
  files: string[],
  namespaces: Namespaces,
): Promise<Inputs> {
  const declared = [
    ...[...functions, ...webhooks].map(({ resource }) => resource),
    ...functions.flatMap(({ owns, reads }) => [...owns, ...reads]),
  ];
  // As with kubectl apply, the last of two objects with one name stands.
  const parents = new Map<string, ParentInput>();
  const others: Manifest[] = [];
  for (const { object: written, source } of await readManifests(files)) {
    const kind = declared.find((one) => sameKind(one, written));
    if (!kind) assertNoMisspelling(written, declared, source);
    const object = kind ? placed(written, kind.namespaced, namespaces.given ?? namespaces.fallback) : written;
    const reconcilers = functions.filter((fn) => isParentOf(fn, object));
    if (reconcilers.length === 0) {
      others.push({ object, source });
      continue;
    }
    const { namespace = namespaces.given } = object.metadata;
    if (namespaces.given && namespace !== namespaces.given) {
      throw new UsageError(`${source}: metadata.namespace is ${namespace}, but --namespace is ${namespaces.given}.`);
    }
    for (const fn of reconcilers) {
      parents.set(`${fn.name} ${objectKey(refOf(object))}`, {
        fn,
        object: await admit(fn, { object, source }),
        source,
      });
    }
  }
  const intercepted = others.filter(({ object }) => webhooks.some((webhook) => intercepts(webhook, object)));
  if (parents.size + intercepted.length > 0) return { parents: [...parents.values()], others, intercepted };
  const wanted = [...functions, ...webhooks].map(({ resource }) => {
    const selector = 'labels' in resource ? toSelector(resource.labels) : '';
    return typeName(resource) + (selector ? ` with the labels ${selector}` : '');
  });
  const found = [...new Set(others.map(({ object }) => typeName(object)))].join(', ');
  const verb = webhooks.length > 0 ? 'takes' : 'reconciles';
  throw new UsageError(`${name} ${verb} ${wanted.join(' and ')}, but ${files.join(', ')} holds only ${found}.`);
}

const typeName = ({ apiVersion, kind }: TypeRef): string => `${kind} (${apiVersion})`;

function placed(object: KubeObject, isNamespaced: boolean, fallback: string): KubeObject {
  const { namespace = fallback, ...metadata } = object.metadata;
  return { ...object, metadata: isNamespaced ? { ...metadata, namespace } : metadata };
}

/** A file may hold kinds that the function does not use, but one that nearly matches would be skipped in silence. */
function assertNoMisspelling(object: KubeObject, declared: TypeRef[], source: string): void {
  const isNear = (a: string, b: string): boolean => didYouMean(a, [b]) !== '';
  const meant = declared.find((type) =>
    type.kind === object.kind
      ? isNear(groupOf(object), groupOf(type))
      : groupOf(type) === groupOf(object) && isNear(object.kind, type.kind),
  );
  if (meant) throw new UsageError(`${source}: ${typeName(object)} is unknown. Did you mean ${typeName(meant)}?`);
}
