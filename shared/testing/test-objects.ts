// How tests give and name objects.
import { fileURLToPath } from 'node:url';
import type { FunctionDefinition, KindName } from '../definition/definition.ts';
import type { IsTyped, Kind, Live } from '../definition/types/kinds.ts';
import { isParentOf } from '../files/as-created.ts';
import { readManifests } from '../files/read-manifests.ts';
import { builtinType } from '../kube/builtin-kinds.ts';
import { UsageError } from '../kube/errors.ts';
import { type Condition, type KubeObject, sameKind, type TypeRef } from '../kube/objects.ts';

/** An object as it would be written in a file. */
export interface TestObject extends TypeRef {
  metadata: { name: string; namespace?: string; [field: string]: unknown } | KubeObject['metadata'];
  [field: string]: unknown;
}

type Custom = Live<TypeRef> & { spec: Record<string, unknown>; status?: { conditions?: Condition[] } };

type IsCustom<Name> = Name extends TypeRef ? (IsTyped<Name> extends true ? false : true) : false;

/** A built-in kind, or a `CustomKind`, has its fields' types. */
export type Found<Name> = Name extends Kind ? (IsCustom<Name> extends true ? Custom : Live<Name>) : Custom;

/** The objects in a YAML or JSON file, read as kubectl would. */
export async function readObjects(file: string | URL): Promise<[TestObject, ...TestObject[]]> {
  const manifests = await readManifests([file instanceof URL ? fileURLToPath(file) : file]);
  return manifests.map(({ object }) => object) as [TestObject, ...TestObject[]];
}

export const declaredKinds = (functions: readonly FunctionDefinition[]): (TypeRef & { namespaced: boolean })[] =>
  functions.flatMap(({ resource, owns, reads }) => [resource, ...owns, ...reads]);

/** Several functions may share someone else's kind, each with labels of its own. */
export const functionFor = (
  functions: readonly FunctionDefinition[],
  parent: KubeObject,
): FunctionDefinition | undefined =>
  functions.find((fn) => isParentOf(fn, parent)) ?? functions.find(({ resource }) => sameKind(resource, parent));

/** What a kind's name means: one of `known`, or else a built-in kind. */
export function typeNamed(name: KindName, known: readonly TypeRef[]): TypeRef {
  if (typeof name !== 'string') return { apiVersion: name.apiVersion, kind: name.kind };
  const matches = known.filter(({ kind }) => kind === name);
  const type = matches[0] ?? builtinType(name);
  if (type && matches.every((match) => sameKind(match, type))) return { apiVersion: type.apiVersion, kind: name };
  const problem = type ? `Two kinds are called ${name}` : `No function declares the kind ${name}`;
  throw new UsageError(`${problem}. Name it as { apiVersion, kind }.`);
}
