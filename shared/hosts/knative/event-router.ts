// From an event about an object to requests. An instance sees only some events, and not in order, so all that it
// remembers serves to save work: in doubt, the parent is reconciled.
import { type Instance, traced } from '../../dispatch/instance.ts';
import { Lru } from '../../dispatch/lru.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import {
  EDIT,
  type Fingerprint,
  fingerprintOf,
  type Relevance,
  relevanceOf,
} from '../../dispatch/routing/fingerprint.ts';
import { metadataOf, type ObjectChange, readChanged } from '../../dispatch/routing/object-change.ts';
import type { ParentIndex } from '../../dispatch/routing/parent-index.ts';
import { isInReach, isOwned, isStray, type Routed, route } from '../../dispatch/routing/route.ts';
import { hasLabels } from '../../kube/labels.ts';
import { type ObjectRef, objectKey, sameKind } from '../../kube/objects.ts';
import type { ParentName } from '../../reconcile/parent/identity.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import { ParentInformers } from './parent-informers.ts';

/** An event's change, without the bulk of its object. */
export interface SlimChange extends ObjectChange {
  fingerprint?: Fingerprint;
}

/** An object as it was when its dependants were last woken, and the latest resourceVersion among them. */
interface Waking {
  fingerprint: Fingerprint;
  version: number;
}

const MOST_REMEMBERED = 10_000;

export class EventRouter {
  readonly #instance: Instance;
  readonly #informers: ParentInformers;
  /** Each parent as its last event showed it. These two go by `objectKey`. */
  readonly #parents = new Lru<string, Fingerprint>(MOST_REMEMBERED);
  readonly #wakings = new Lru<string, Waking>(MOST_REMEMBERED);

  constructor(instance: Instance) {
    this.#instance = instance;
    this.#informers = new ParentInformers(instance.controller);
  }

  slim({ operation, ref, object }: ObjectChange): SlimChange {
    const fingerprint =
      object && operation !== 'delete' ? fingerprintOf(this.#instance.controller.fn, object) : undefined;
    return { operation, ref, object: object && metadataOf(object), fingerprint };
  }

  async route(event: SlimChange, traceparent: string | undefined): Promise<Routed> {
    const controller = traced(this.#instance.controller, traceparent);
    const { fn } = controller;
    const { ref, operation } = event;
    const relevance = this.#relevanceOf(event);
    const read = async (): Promise<SlimChange> =>
      this.slim({ operation, ref, object: await readChanged(controller, ref) });

    // A Reference event says nothing of the owner, nor of the labels for which a parent may have listed.
    const isReachable = isInReach(controller, event);
    const isUnread = isReachable && !event.object && operation !== 'delete';
    const asChild = isUnread && isOwned(fn, event) ? await read() : undefined;
    const needsIndex = isReachable && (isStray(fn, asChild ?? event) || this.#mayBeRead(event));
    const indexes = needsIndex ? await this.#informers.indexesFor(ref) : [];
    const change = asChild ?? (isUnread && indexes.some((index) => index.mayBeRead(ref)) ? await read() : event);

    const { self, owners, dependants } = route(controller, change, indexes, relevance);
    return { self, owners, dependants: this.#unlessBookkeeping(change, dependants, indexes) };
  }

  onOutcome({ parent }: Outcome): void {
    if (parent) this.#informers.note(parent);
  }

  /** An event for this object has failed, so the next one must not be taken for a repeat of it. */
  forget(ref: ObjectRef): void {
    this.#parents.delete(objectKey(ref));
    this.#wakings.delete(objectKey(ref));
  }

  close(): void {
    this.#informers.close();
  }

  #relevanceOf({ ref, fingerprint }: SlimChange): Relevance {
    if (!sameKind(ref, this.#instance.controller.fn.resource)) return EDIT;
    const before = this.#parents.get(objectKey(ref));
    if (fingerprint) this.#parents.set(objectKey(ref), fingerprint);
    else this.#parents.delete(objectKey(ref));
    return { ...relevanceOf(before, fingerprint), toOthers: true };
  }

  #mayBeRead({ ref, object, operation }: ObjectChange): boolean {
    const kind = this.#instance.controller.fn.reads.find((declared) => sameKind(declared, ref));
    return !!kind && (!object || operation === 'delete' || hasLabels(object.metadata.labels, kind.labels));
  }

  /**
   * The object may have changed and changed back, with another instance hearing of it in between. A dependant that
   * acted on that has written its status since, so only those that have not are spared.
   */
  #unlessBookkeeping(
    { ref, fingerprint }: SlimChange,
    dependants: QueuedRequest[],
    indexes: ParentIndex[],
  ): QueuedRequest[] {
    const last = this.#wakings.get(objectKey(ref));
    this.#wakings.delete(objectKey(ref));
    if (!fingerprint || !this.#instance.controller.fn.resource.own) return dependants;
    const versionOf = (parent: ParentName): number => Math.max(...indexes.map((index) => index.versionOf(parent)));
    const version = dependants.reduce((latest, parent) => Math.max(latest, versionOf(parent)), 0);
    this.#wakings.set(objectKey(ref), { fingerprint, version });
    if (!last || relevanceOf(last.fingerprint, fingerprint).toOthers) return dependants;
    return dependants.filter((parent) => versionOf(parent) > last.version);
  }
}
