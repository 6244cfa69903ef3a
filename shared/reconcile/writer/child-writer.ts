import type { ResourceInfo } from '../../kube/builtin-kinds.ts';
import type { KubeClient, ObjectClient, PatchOperation, WriteOptions } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import {
  type KubeObject,
  type LiveObject,
  type ObjectRef,
  objectKey,
  refOf,
  type TypeRef,
} from '../../kube/objects.ts';
import { Conflict } from '../context/interruptions.ts';
import { nextInSequence } from '../context/sequence.ts';
import type { Store } from '../context/store.ts';
import type { ClusterReader } from '../observe/cluster-reader.ts';

/** What stands between a decision and its write. */
export interface Fence {
  /** Left out for a parent that has gone. */
  readonly parentUid?: string;
  /**
   * Has the parent read from the API server, unless it has been since this sighting. Returns when that was, and throws
   * a `Conflict` if the parent has changed.
   */
  confirmAfter(sighting: number): Promise<number>;
  /** Throws unless this release may write. */
  authorize(overwritten?: ObjectRef): Promise<void>;
}

export interface ChildWriterOptions {
  client: KubeClient;
  reader: ClusterReader;
  fence: Fence;
  store?: Store;
  /** The keys of the objects that the function looked up. */
  lookedUp?: Iterable<string>;
}

/**
 * The only client that `execute` has. It fences each write itself: an object is changed only at a version that was
 * seen before the parent was last read from the API server. So an older spec never overwrites what a newer one wrote.
 */
export class ChildWriter implements ObjectClient {
  readonly #options: ChildWriterOptions;
  /** Another instance may have written from newer lookups, which the parent would not show. */
  readonly #mayLag: boolean;
  #markedAt = 0;

  constructor(options: ChildWriterOptions) {
    const { reader, lookedUp = [] } = options;
    this.#options = options;
    this.#mayLag = [...lookedUp].some((key) => reader.sightings.get(key)?.source === 'store');
  }

  get(ref: ObjectRef): Promise<LiveObject | undefined> {
    return this.#options.reader.refresh(ref);
  }

  resolve(type: TypeRef): Promise<ResourceInfo> {
    return this.#options.client.resolve(type);
  }

  hasSubresource(type: TypeRef, subresource: string): Promise<boolean> {
    return this.#options.client.hasSubresource(type, subresource);
  }

  apply(object: KubeObject, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(refOf(object), options, (client) => client.apply(object, options));
  }

  create(object: KubeObject, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(refOf(object), options, (client) => client.create(object, options));
  }

  patch(ref: ObjectRef, patch: PatchOperation[] | object, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(ref, options, (client) => client.patch(ref, patch, options));
  }

  patchUnchanged(live: LiveObject, operations: PatchOperation[], options?: WriteOptions): Promise<LiveObject> {
    return this.#write(refOf(live), options, (client) => client.patchUnchanged(live, operations, options));
  }

  /** It cannot be undone, so no mark in the store is enough for it. */
  async delete(live: LiveObject, options?: { orphan?: boolean }): Promise<void> {
    const { client, store } = this.#options;
    await this.#passFence(refOf(live), false);
    await client.delete(live, options).finally(() => store?.evict(refOf(live)));
  }

  async #write(
    ref: ObjectRef,
    options: WriteOptions | undefined,
    send: (client: KubeClient) => Promise<LiveObject>,
  ): Promise<LiveObject> {
    const { client, reader, store, fence } = this.#options;
    if (options?.dryRun) return send(client);
    await this.#passFence(ref, true);
    try {
      const askedAt = nextInSequence();
      const live = await send(client);
      reader.noteWrite(live);
      store?.put(live, askedAt);
      if (fence.parentUid) store?.markFenced(live, fence.parentUid);
      return live;
    } catch (error) {
      if (hasCode(error, 409)) store?.evict(ref);
      throw error;
    }
  }

  async #passFence(ref: ObjectRef, isMarkEnough: boolean): Promise<void> {
    const { reader, store, fence } = this.#options;
    const { live, at = 0, source } = reader.sightings.get(objectKey(ref)) ?? {};
    const isMarked = isMarkEnough && live && fence.parentUid && store?.isFenced(live, fence.parentUid);
    if (isMarked || source === 'write') {
      // No new read, but one that is under way may yet find that the parent has changed.
      await fence.confirmAfter(-1);
    } else {
      if (live && this.#mayLag) throw new Conflict();
      this.#markSeenBefore(await fence.confirmAfter(at));
    }
    await fence.authorize(live && source !== 'write' ? ref : undefined);
  }

  #markSeenBefore(confirmedAt: number): void {
    const { reader, store, fence } = this.#options;
    if (!store || !fence.parentUid || this.#mayLag || this.#markedAt === confirmedAt) return;
    this.#markedAt = confirmedAt;
    for (const { live, at } of reader.sightings.values())
      if (live && at < confirmedAt) store.markFenced(live, fence.parentUid);
  }
}
