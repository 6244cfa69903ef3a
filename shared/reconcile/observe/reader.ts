import type { OwnedKind } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, unlessKindIsMissing } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { hasLabels, type Labels, toSelector } from '../../kube/labels.ts';
import {
  groupOf,
  type LiveObject,
  type ObjectRef,
  objectKey,
  refOf,
  sameKind,
  type TypeRef,
} from '../../kube/objects.ts';

export interface ListScope {
  namespace?: string;
  labels: Labels;
}

/** Where facts come from: the API server, a sweep's lists, or files. A kind that is not served is a `MissingKindError`. */
export interface Reader {
  /** It holds only what someone has given it, so an object that it lacks may well exist. */
  isPartial?: true;
  get(ref: ObjectRef): Promise<LiveObject | undefined>;
  list(type: TypeRef, scope: ListScope): Promise<LiveObject[]>;
  /** Undefined for a kind that is not served. */
  isNamespaced(kind: OwnedKind): Promise<boolean | undefined>;
  /** Whether a kind that is not served is known to have no objects. */
  isUninstalled(kind: OwnedKind, hadObjects: boolean): Promise<boolean>;
}

const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** Reads each object once, so that the function and the engine see the same version of it. It lasts one pass. */
export class ClusterReader implements Reader {
  readonly #client: KubeClient;
  readonly #objects = new Map<string, Promise<LiveObject | undefined>>();
  readonly #lists = new Map<string, Promise<LiveObject[]>>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  get(ref: ObjectRef): Promise<LiveObject | undefined> {
    return remembered(this.#objects, keyOf(ref), () => this.#client.get(ref));
  }

  list(type: TypeRef, { namespace, labels }: ListScope): Promise<LiveObject[]> {
    return remembered(this.#lists, canonicalJson([type.apiVersion, type.kind, namespace, labels]), async () => {
      const found = await this.#client.list(type, { namespace, selector: toSelector(labels) });
      for (const live of found) remembered(this.#objects, keyOf(refOf(live)), async () => live);
      return found;
    });
  }

  isNamespaced(type: TypeRef): Promise<boolean | undefined> {
    return this.#client.resolve(type).then(({ namespaced }) => namespaced, unlessKindIsMissing);
  }

  async isUninstalled(kind: OwnedKind, hadObjects: boolean): Promise<boolean> {
    if (await this.#client.isServedInAnyVersion(kind)) return false;
    if (!hadObjects) return true;
    // A CRD may serve no version at all, and keep its objects.
    try {
      return !(await this.#client.get({ ...CRD, name: `${kind.plural}.${groupOf(kind)}` }));
    } catch (error) {
      if (hasCode(error, 403)) return false;
      throw error;
    }
  }

  /** What a write returned is as good as a read. */
  remember(live: LiveObject): void {
    this.#objects.set(keyOf(refOf(live)), Promise.resolve(live));
  }
}

/** Two versions of a kind may show one object differently. */
const keyOf = (ref: ObjectRef): string => `${ref.apiVersion} ${objectKey(ref)}`;

export function remembered<Value>(cache: Map<string, Value>, key: string, load: () => Value): Value {
  const value = cache.get(key) ?? load();
  cache.set(key, value);
  return value;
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
