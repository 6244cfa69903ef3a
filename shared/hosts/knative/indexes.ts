// An event for a kind in `reads` names no parent. While such events keep coming, a watch keeps an index of the parents.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Instance } from '../../dispatch/instance.ts';
import { ParentIndex } from '../../dispatch/parent-index.ts';
import { WorkQueue } from '../../dispatch/work-queue.ts';
import { hasCode } from '../../kube/errors.ts';
import { inform } from '../../kube/informer.ts';
import { type LiveObject, type ObjectRef, qualifiedName } from '../../kube/objects.ts';
import { isConfined, listScopes } from '../../reconcile/context/controller.ts';
import { parentKindOf } from '../../reconcile/parent/parent-kind.ts';

interface Watch {
  index: ParentIndex;
  synced: Promise<void>;
  isSynced: boolean;
  idle: NodeJS.Timeout;
  stop(): void;
}

const EVERYWHERE = '';
// Beyond this, one watch of the whole cluster is cheaper.
const MAX_NAMESPACES = 8;
const IDLE_MS = 120_000;
// For the changes that a new watch replays, which an event that came during its list may depend on.
const CATCH_UP_MS = 100;

export class Indexes {
  readonly #instance: Instance;
  readonly #watches = new Map<string, Watch>();
  /** For RBAC that allows no watch. Simultaneous events share a list that began after they came. */
  readonly #lists: WorkQueue<string, ParentIndex>;
  #mayWatch = true;

  constructor(instance: Instance) {
    this.#instance = instance;
    this.#lists = new WorkQueue(
      2,
      (scope) => this.#list(scope),
      (scope) => scope,
    );
  }

  /** Those that hold every parent which a change of this object can concern. */
  for(ref: ObjectRef): Promise<ParentIndex[]> {
    const { controller } = this.#instance;
    const hasRoom = controller.watched || (!this.#watches.has(EVERYWHERE) && this.#watches.size < MAX_NAMESPACES);
    const isLocal = ref.namespace && isConfined(controller.fn, ref) && (hasRoom || this.#watches.has(ref.namespace));
    const scopes = isLocal ? [ref.namespace] : listScopes(controller, controller.fn.resource.namespaced);
    return Promise.all(scopes.map((scope) => this.#indexOf(scope ?? EVERYWHERE)));
  }

  /** Our own writes count at once. */
  note(parent: LiveObject): void {
    for (const scope of [EVERYWHERE, parent.metadata.namespace])
      this.#watches.get(scope ?? EVERYWHERE)?.index.set(parent);
  }

  close(): void {
    for (const { stop } of this.#watches.values()) stop();
  }

  async #indexOf(scope: string): Promise<ParentIndex> {
    if (!this.#mayWatch) return this.#lists.add(scope, scope);
    const joined = this.#watches.get(scope);
    const { index, synced, isSynced, idle } = joined ?? this.#watch(scope);
    idle.refresh();
    try {
      await synced;
      if (joined && !isSynced) await sleep(CATCH_UP_MS);
      return index;
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      this.#mayWatch = false;
      return this.#indexOf(scope);
    }
  }

  #watch(scope: string): Watch {
    const { fn, client } = this.#instance.controller;
    const index = new ParentIndex(fn);
    const ending = new AbortController();
    const stop = (): void => {
      if (!ending.signal.aborted) this.#watches.delete(scope);
      ending.abort();
    };
    const synced = new Promise<void>((resolve, reject) => {
      const options = {
        namespace: scope || undefined,
        metadataOnly: !parentKindOf(fn).keepsInventory,
        signal: ending.signal,
      };
      inform(client, fn.resource, options, {
        onListStart() {},
        onObject: (operation, parent) =>
          operation === 'delete' ? index.delete(qualifiedName(parent.metadata)) : index.set(parent),
        onSynced() {
          watch.isSynced = true;
          resolve();
        },
        // After a gap the index cannot be trusted, so the next event makes a new one.
        onError(error) {
          reject(error);
          stop();
        },
      }).then(() => reject(new Error('The watch of the parents has ended.')));
    });
    const watch: Watch = { index, synced, isSynced: false, idle: setTimeout(stop, IDLE_MS).unref(), stop };
    this.#watches.set(scope, watch);
    return watch;
  }

  async #list(scope: string): Promise<ParentIndex> {
    const { fn, client } = this.#instance.controller;
    const index = new ParentIndex(fn);
    for await (const page of client.pages(fn.resource, { namespace: scope || undefined })) {
      for (const parent of page) index.set(parent);
    }
    return index;
  }
}
