import { hash } from 'node:crypto';
import { appliedFields } from '../../apply/managed-fields.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import {
  fieldManagerOf,
  finalizerOf,
  historyAnnotationOf,
  ledgerAnnotationOf,
  PAUSED_ANNOTATION,
  rolloutAnnotationOf,
  unconvertedAnnotationOf,
} from '../../definition/names.ts';
import type { PatchOperation } from '../../kube/client.ts';
import { isRecord, toPointer } from '../../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject, type ObjectRef, qualifiedName } from '../../kube/objects.ts';

/** All that an event can tell of a parent. */
export interface ParentName {
  namespace?: string;
  name: string;
}

export const parentRef = ({ resource }: FunctionDefinition, { namespace, name }: ParentName): ObjectRef => ({
  apiVersion: resource.apiVersion,
  kind: resource.kind,
  ...(resource.namespaced && { namespace }),
  name,
});

export const nameOf = ({ metadata: { namespace, name } }: KubeObject): ParentName =>
  namespace ? { namespace, name } : { name };

/** The reverse of `qualifiedName`. */
export function parseName(qualified: string): ParentName {
  const slash = qualified.indexOf('/');
  return slash < 0 ? { name: qualified } : { namespace: qualified.slice(0, slash), name: qualified.slice(slash + 1) };
}

/** Made from the name and not the uid, so that a recreated parent finds what its predecessor retained. */
export const parentId = (parent: ParentName): string => hash('sha256', qualifiedName(parent)).slice(0, 20);

/** Each parent patches under its own name, so that one's release leaves the other's fields. */
export const managerFor = (fn: FunctionDefinition, parent: KubeObject, isPatch?: unknown): string =>
  `${fieldManagerOf(fn.name)}${isPatch ? `-${parentId(nameOf(parent))}` : ''}`;

/** Where children go unless they say otherwise. */
export const homeOf = (parent: KubeObject): string | undefined =>
  kindKey(parent) === '/Namespace' ? parent.metadata.name : parent.metadata.namespace;

export const isPaused = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[PAUSED_ANNOTATION]?.toLowerCase() === 'true';

export const hasFinalizer = (fn: FunctionDefinition, { metadata }: KubeObject): boolean =>
  metadata.finalizers?.includes(finalizerOf(fn.name)) ?? false;

const OUR_PREFIXES = [
  ledgerAnnotationOf(''),
  historyAnnotationOf(''),
  rolloutAnnotationOf(''),
  unconvertedAnnotationOf(''),
];

/** Without the bookkeeping of any function. */
export const usersAnnotations = ({ metadata }: KubeObject): Record<string, string> =>
  Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => !OUR_PREFIXES.some((prefix) => key.startsWith(prefix)),
    ),
  );

/** Parents that look each other up would otherwise take turns to answer each other's bookkeeping. */
export function withoutLedgers(live: LiveObject): LiveObject {
  const status = isRecord(live.status) ? { ...live.status, stillpoint: undefined } : live.status;
  return { ...live, metadata: Object.assign({}, live.metadata, { annotations: usersAnnotations(live) }), status };
}

/** The labels and annotations that others gave a parent. What the function patches onto it is no request of theirs. */
export function givenMetadata(
  fn: FunctionDefinition,
  parent: KubeObject,
): Pick<KubeObject['metadata'], 'labels' | 'annotations'> {
  const patched = appliedFields(parent as LiveObject, managerFor(fn, parent, true))['f:metadata'];
  const given = (field: string, all: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !patched?.[field]?.[`f:${key}`]));
  const { labels } = parent.metadata;
  const kept = given('f:labels', labels);
  return {
    labels: Object.keys(kept).length > 0 ? kept : undefined,
    annotations: given('f:annotations', usersAnnotations(parent)),
  };
}

/** Sets an annotation, or with no value removes it. */
export const annotating = ({ metadata }: KubeObject, key: string, value: string | undefined): PatchOperation =>
  metadata.annotations
    ? { op: value === undefined ? 'remove' : 'add', path: toPointer(['metadata', 'annotations', key]), value }
    : { op: 'add', path: '/metadata/annotations', value: { [key]: value } };
