// All that one run has written. It is kept apart from the parent's own inventory, so that a child which that loses is seen.
import { PARENT_LABEL } from '../../../definition/names.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { sameJson } from '../../../kube/json.ts';
import { type LiveObject, type ObjectRef, objectKey } from '../../../kube/objects.ts';
import { inParallel } from '../../../kube/parallel.ts';
import { stateOf } from './ending.ts';
import { InterceptedClient } from './intercepted-client.ts';

export class Inventory {
  /** The administrator's client, whose writes are noted. */
  readonly admin: KubeClient;
  /** Counts every new version of an object. */
  versions = 0;
  /** Counts those that are more than bookkeeping. */
  changes = 0;
  readonly goneUids = new Set<string>();
  readonly #direct: KubeClient;
  readonly #isComplete: boolean;
  /** The last version of each, and whether it is still there. */
  readonly #entries = new Map<string, { ref: ObjectRef; last: LiveObject; exists: boolean }>();

  /** @param isComplete Nothing writes past it, so that it can answer a read of what it holds. */
  constructor(admin: KubeClient, isComplete: boolean) {
    this.#direct = admin;
    this.#isComplete = isComplete;
    this.admin = this.noting(admin);
  }

  get live(): LiveObject[] {
    return [...this.#entries.values()].flatMap(({ last, exists }) => (exists ? last : []));
  }

  /** With those that have gone. */
  get ever(): LiveObject[] {
    return [...this.#entries.values()].map(({ last }) => last);
  }

  get(ref: ObjectRef): LiveObject | undefined {
    const entry = this.#entries.get(objectKey(ref));
    return entry?.exists ? entry.last : undefined;
  }

  noting(client: KubeClient): KubeClient {
    return new InterceptedClient(client, {
      get: async (ref, send) => {
        const held = this.#isComplete ? this.get(ref) : undefined;
        if (held?.apiVersion === ref.apiVersion) return structuredClone(held);
        const live = await send();
        if (this.#entries.has(objectKey(ref))) this.#note(ref, live);
        return live;
      },
      list: (_query, send) => send(),
      write: async (ref, send) => {
        const answer = await send();
        // A deletion may wait for a finalizer, and a write may have removed the last.
        this.#note(ref, answer && !answer.metadata.deletionTimestamp ? answer : await this.#direct.get(ref));
        return answer;
      },
    });
  }

  /** Reads again what a hook may have changed with a client of its own. */
  async refresh(): Promise<void> {
    if (this.#isComplete) return;
    const present = [...this.#entries.values()].filter(({ exists }) => exists);
    await inParallel(present, async ({ ref }) => this.#note(ref, await this.#direct.get(ref)));
  }

  #note(ref: ObjectRef, live: LiveObject | undefined): void {
    const before = this.get(ref);
    // Answers to requests that were sent together come in any order.
    if (live && before && Number(live.metadata.resourceVersion) <= Number(before.metadata.resourceVersion)) return;
    const last = live ? structuredClone(live) : before;
    if (!last) return;
    if (before && before.metadata.uid !== live?.metadata.uid) this.goneUids.add(before.metadata.uid);
    this.#entries.set(objectKey(ref), { ref, last, exists: !!live });
    if (isLock(last)) return;
    this.versions++;
    if (!live || !before || !sameJson(stateOf(before), stateOf(live))) this.changes++;
  }
}

/** The Lease under which an effect runs. A function may have Leases among its children too. */
export const isLock = ({ kind, metadata }: LiveObject): boolean => kind === 'Lease' && !metadata.labels?.[PARENT_LABEL];
