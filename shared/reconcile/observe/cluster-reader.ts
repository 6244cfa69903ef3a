import type { OwnedKind } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, unlessKindIsMissing } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { groupOf, type LiveObject, type ObjectRef, objectKey, refOf, type TypeRef } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { nextInSequence } from '../context/sequence.ts';
import type { Store } from '../context/store.ts';
import type { ListScope, Reader } from './reader.ts';

const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** The last that a pass has learnt of one object. */
export interface Sighting {
  /** Undefined if it does not exist. */
  live: LiveObject | undefined;
  /** See `nextInSequence`. */
  at: number;
  source: 'store' | 'read' | 'write';
}

/**
 * Reads each object once, so that the function and the engine see the same version of it. It lasts one pass. With a
 * store it asks that first, unless it `isLive`, and tells it all that the API server answers.
 */
export class ClusterReader implements Reader {
  #client: KubeClient;
  readonly #store: Store | undefined;
  readonly #isLive: boolean;
  readonly #objects = new Map<string, Promise<LiveObject | undefined>>();
  readonly #lists = new Map<string, Promise<LiveObject[]>>();
  readonly #sightings = new Map<string, Sighting>();

  constructor(client: KubeClient, store?: Store, isLive = false) {
    this.#client = client;
    this.#store = store;
    this.#isLive = isLive;
  }

  /** By `objectKey`. */
  get sightings(): ReadonlyMap<string, Sighting> {
    return this.#sightings;
  }

  holds(ref: ObjectRef): boolean {
    return this.#objects.has(keyOf(ref)) || (!this.#isLive && !!this.#store?.get(ref));
  }

  get(ref: ObjectRef): Promise<LiveObject | undefined> {
    return remembered(this.#objects, keyOf(ref), async () => {
      const held = this.#isLive ? undefined : this.#store?.get(ref);
      return held ? this.#sight(ref, held, 'store') : this.#read(ref);
    });
  }

  list(type: TypeRef, { namespace, labels }: ListScope): Promise<LiveObject[]> {
    return remembered(this.#lists, canonicalJson([type.apiVersion, type.kind, namespace, labels]), async () => {
      const askedAt = nextInSequence();
      const found = await this.#client.list(type, { namespace, selector: toSelector(labels) });
      for (const live of found) {
        this.#store?.put(live, askedAt);
        this.#sight(refOf(live), live, 'read');
        remembered(this.#objects, keyOf(refOf(live)), async () => live);
      }
      return found;
    });
  }

  /** Asks the API server again, and gives this answer from now on. */
  async refresh(ref: ObjectRef): Promise<LiveObject | undefined> {
    const live = await this.#read(ref);
    this.#objects.set(keyOf(ref), Promise.resolve(live));
    return live;
  }

  /** Forgets what it has read, which a long call to the outside has left behind. */
  startOver(client: KubeClient): void {
    for (const memory of [this.#objects, this.#lists, this.#sightings]) memory.clear();
    this.#client = client;
  }

  /** What a write returned is as good as a read. */
  noteWrite(live: LiveObject): void {
    this.#objects.set(keyOf(refOf(live)), Promise.resolve(this.#sight(refOf(live), live, 'write')));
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

  async #read(ref: ObjectRef): Promise<LiveObject | undefined> {
    const askedAt = nextInSequence();
    const live = await this.#client.get(ref);
    if (live) this.#store?.put(live, askedAt);
    else this.#store?.evict(ref);
    return this.#sight(ref, live, 'read');
  }

  #sight(ref: ObjectRef, live: LiveObject | undefined, source: Sighting['source']): LiveObject | undefined {
    this.#sightings.set(objectKey(ref), { live, source, at: nextInSequence() });
    return live;
  }
}

/** Two versions of a kind may show one object differently. */
const keyOf = (ref: ObjectRef): string => `${ref.apiVersion} ${objectKey(ref)}`;
