// Who asked for what, which the versions of an object do not show.
import { PARENT_LABEL } from '../../shared/definition/names.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import type { Recorded } from '../support/proxy.ts';

export interface Create {
  object: KubeObject;
  /** How far the history had come when that process last asked for an object of this name. */
  lookedAt: number;
  /** And when it sent the create. */
  sentAt: number;
  request: Pick<Recorded, 'code'>;
}

export class Audit {
  /** Who asked to delete each uid. Whatever else was deleted, the garbage collector took. */
  readonly deleters = new Map<string, 'user' | 'function'>();
  /** Of children, by the function. */
  creates: Create[] = [];
  /** The versions at which the soak had just deleted or restored the state of a rollout. */
  readonly stateLosses: number[] = [];
  readonly #looks = new Map<string, number>();

  /** @param at How far the history has come. The API server is at least that far. */
  note(request: Recorded, sender: number, at: number) {
    const { method, path, write, body } = request;
    const key = `${sender} ${path}`;
    if (method === 'GET') this.#looks.set(key, at);
    const uid = method === 'DELETE' && body?.preconditions?.uid;
    if (uid && !this.deleters.has(uid)) this.deleters.set(uid, 'function');
    // An apply may create too, so only the answer tells.
    if (write && body?.metadata?.labels?.[PARENT_LABEL] && !body.metadata.uid)
      this.creates.push({ object: body, lookedAt: this.#looks.get(key) ?? 0, sentAt: at, request });
  }

  /** Returns the way back to this moment, for an etcd that is restored. */
  backUp() {
    const [deleters, creates] = [[...this.deleters], [...this.creates]];
    return () => {
      this.deleters.clear();
      for (const [uid, deleter] of deleters) this.deleters.set(uid, deleter);
      this.creates = creates;
      this.#looks.clear();
    };
  }
}
