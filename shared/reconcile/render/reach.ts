// Which kinds and namespaces a function may reach.
import type { KindName, LookupOptions, OwnedKind } from '../../definition/definition.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { isNamespaceName, isObjectName, type ObjectRef, sameKind } from '../../kube/objects.ts';
import type { Family } from '../observe/ownership.ts';
import { homeOf } from '../parent/identity.ts';

export function findKind<Kind extends OwnedKind>(kinds: readonly Kind[], name: KindName): Kind | undefined {
  const matches = kinds.filter((kind) => (typeof name === 'string' ? kind.kind === name : sameKind(kind, name)));
  const [first] = matches;
  if (first && !matches.every((kind) => sameKind(kind, first))) {
    throw invalidResult(`Two declared kinds are called ${first.kind}. Name one as { apiVersion, kind }.`);
  }
  return first;
}

export function declaredKind<Kind extends OwnedKind>(kinds: readonly Kind[], name: KindName, list: string): Kind {
  const kind = findKind(kinds, name);
  if (kind) return kind;
  throw invalidResult(
    `The function looks up ${typeof name === 'string' ? name : name?.kind}. Add that kind to ${list}.`,
  );
}

/** The namespace that is meant, for a namespaced kind. A parent stays in its own unless the kind says `anywhere`. */
export function namespaceFor({ fn, parent }: Family, kind: OwnedKind, asked: unknown): string | undefined {
  const home = homeOf(parent);
  if (!asked) return home;
  if (!isNamespaceName(asked))
    throw invalidResult(`${JSON.stringify(asked)} cannot be the namespace of a ${kind.kind}.`);
  if (asked === home || kind.anywhere || !fn.resource.namespaced) return asked;
  throw invalidResult(
    `A ${kind.kind} in the namespace ${asked} is outside the parent's own. Declare the kind with \`anywhere: true\`.`,
  );
}

/** Undefined for all of them. */
export function namespaceToList(
  family: Family,
  kind: OwnedKind,
  { namespace, allNamespaces }: LookupOptions,
): string | undefined {
  if (!allNamespaces) return namespaceFor(family, kind, namespace);
  if (namespace) throw invalidResult(`A list of ${kind.kind} takes \`namespace\` or \`allNamespaces\`, and not both.`);
  if (kind.anywhere || !family.fn.resource.namespaced) return undefined;
  throw invalidResult(`To list ${kind.kind} in all namespaces, declare the kind with \`anywhere: true\`.`);
}

export function refFor(family: Family, kind: OwnedKind, namespaced: boolean, name: unknown, asked: unknown): ObjectRef {
  const { apiVersion } = kind;
  if (!isObjectName(name)) {
    throw invalidResult(`${JSON.stringify(name)?.slice(0, 300) ?? 'Nothing'} cannot be the name of a ${kind.kind}.`);
  }
  if (!namespaced) return { apiVersion, kind: kind.kind, name };
  const namespace = namespaceFor(family, kind, asked);
  if (!namespace) throw invalidResult(`${kind.kind} ${name} needs a namespace, since its parent has none.`);
  return { apiVersion, kind: kind.kind, namespace, name };
}
