import type { OwnedKind } from '../../definition/definition.ts';
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf, sameKind, type TypeRef } from '../../kube/objects.ts';

export interface ListScope {
  namespace?: string;
  labels: Labels;
}

/** Where facts come from: the API server, a sweep's lists, or files. A kind that is not served is a `MissingKindError`. */
export interface Reader {
  /** It holds only what someone has given it, so an object that it lacks may well exist. */
  isPartial?: true;
  /** Whether `get` would cost no request. */
  holds?(ref: ObjectRef): boolean;
  get(ref: ObjectRef): Promise<LiveObject | undefined>;
  list(type: TypeRef, scope: ListScope): Promise<LiveObject[]>;
  /** Undefined for a kind that is not served. */
  isNamespaced(kind: OwnedKind): Promise<boolean | undefined>;
  /** Whether a kind that is not served is known to have no objects. */
  isUninstalled(kind: OwnedKind, hadObjects: boolean): Promise<boolean>;
}

export const memoryReader = (objects: readonly LiveObject[]): Reader => ({
  isPartial: true,
  get: async (ref) => objects.find((object) => objectKey(refOf(object)) === objectKey(ref)),
  list: async (type, { namespace, labels }) =>
    objects.filter(
      ({ metadata, ...object }) =>
        sameKind(object, type) &&
        (!namespace || metadata.namespace === namespace) &&
        hasLabels(metadata.labels, labels),
    ),
  isNamespaced: async ({ namespaced }) => namespaced,
  isUninstalled: async () => true,
});
