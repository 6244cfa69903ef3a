// An event for a kind in `reads` names no parent. While such events keep coming, an informer keeps an index of them.
import { setTimeout as sleep } from 'node:timers/promises';
import { Informer } from '../../dispatch/informer/informer.ts';
import { parentsIn } from '../../dispatch/informer/watch-specs.ts';
import { ParentIndex } from '../../dispatch/routing/parent-index.ts';
import { hasCode } from '../../kube/errors.ts';
import type { LiveObject, ObjectRef } from '../../kube/objects.ts';
import { type Controller, isConfined, listScopes } from '../../reconcile/context/controller.ts';

interface Running {
  index: ParentIndex;
  /** Rejects if the informer fails before that. */
  synced: Promise<void>;
  isSynced: boolean;
  idle: NodeJS.Timeout;
  stop(): void;
}

// Beyond this, one watch of the whole cluster is cheaper.
const MAX_NAMESPACES = 8;
const IDLE_MS = 120_000;
// For the changes that a new watch replays, which an event that came during its list may depend on.
const CATCH_UP_MS = 100;

export class ParentInformers {
  readonly #controller: Controller;
  /** By namespace. Undefined stands for all of them. */
  readonly #running = new Map<string | undefined, Running>();

  constructor(controller: Controller) {
    this.#controller = controller;
  }

  /** Those that hold every parent which a change of this object can concern. */
  async indexesFor(ref: ObjectRef): Promise<ParentIndex[]> {
    const { fn, watched } = this.#controller;
    const hasRoom = watched || (!this.#running.has(undefined) && this.#running.size < MAX_NAMESPACES);
    const isLocal = ref.namespace && isConfined(fn, ref) && (hasRoom || this.#running.has(ref.namespace));
    const namespaces = isLocal ? [ref.namespace] : listScopes(this.#controller, fn.resource.namespaced);
    const results = await Promise.allSettled(namespaces.map((namespace) => this.#indexOf(namespace)));
    const indexes = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
    for (const result of results) {
      // A namespace that is deleted takes its Roles along, and the others are still served.
      if (result.status === 'rejected' && !(hasCode(result.reason, 403) && indexes.length > 0)) throw result.reason;
    }
    return indexes;
  }

  /** Our own writes count at once. */
  note(parent: LiveObject): void {
    for (const namespace of new Set([undefined, parent.metadata.namespace]))
      this.#running.get(namespace)?.index.set(parent);
  }

  close(): void {
    for (const { stop } of this.#running.values()) stop();
  }

  async #indexOf(namespace: string | undefined): Promise<ParentIndex> {
    const joined = this.#running.get(namespace);
    const { index, synced, isSynced, idle } = joined ?? this.#start(namespace);
    idle.refresh();
    await synced;
    if (joined && !isSynced) await sleep(CATCH_UP_MS);
    return index;
  }

  #start(namespace: string | undefined): Running {
    const controller = this.#controller;
    const index = new ParentIndex(controller.fn, { withChildren: true });
    const ending = new AbortController();
    const { signal } = ending;
    const stop = (reason: unknown = new Error('The watch of the parents has ended.')): void => {
      if (!signal.aborted) this.#running.delete(namespace);
      ending.abort(reason);
    };
    // Only a ledger in a status needs more than metadata.
    const spec = { ...parentsIn(controller, namespace), isWhole: controller.fn.resource.own };
    const synced = new Promise<void>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      // The event that waits reports an error. After a gap the index cannot be trusted, so the next event makes a new one.
      const handlers = { onError: stop, onListStart: () => this.#running.get(namespace)?.isSynced && stop() };
      void new Informer([spec], { controller, log: () => {}, signal, index }, handlers).started.then(() => {
        running.isSynced = true;
        resolve();
      });
    });
    const running: Running = { index, synced, isSynced: false, idle: setTimeout(stop, IDLE_MS).unref(), stop };
    this.#running.set(namespace, running);
    return running;
  }
}
