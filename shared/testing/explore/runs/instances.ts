// The instances of a function, one after another. One that dies has no further request answered.
import type { KubeClient } from '../../../kube/client.ts';
import type { ObjectRef } from '../../../kube/objects.ts';
import { Unavailable } from '../../../reconcile/context/interruptions.ts';
import { InterceptedClient } from './intercepted-client.ts';
import type { Crash } from './story.ts';

// A reconcile that needs two writes in a row would otherwise never get through.
const MOST_DEATHS = 30;

export class Instances {
  /** Since the last call of `expect`. */
  writes: string[] = [];
  readonly #client: KubeClient;
  readonly #lockNamespace: string;
  readonly #hasHooks: boolean;
  #crash?: Crash;
  #deaths = 0;

  /** @param hasHooks Without one, nothing happens between two writes, and to die before one is to die after the last. */
  constructor(client: KubeClient, lockNamespace: string, hasHooks: boolean) {
    this.#client = client;
    this.#lockNamespace = lockNamespace;
    this.#hasHooks = hasHooks;
  }

  expect(crash: Crash | undefined): void {
    [this.#crash, this.#deaths, this.writes] = [crash, 0, []];
  }

  next(): { client: KubeClient; isDead(): boolean } {
    let isDead = false;
    const unlessDead = async <Answer>(send: () => Promise<Answer>): Promise<Answer> => {
      if (isDead) throw new Unavailable('The instance has died.');
      return send();
    };
    const client = new InterceptedClient(this.#client, {
      get: (_ref, send) => unlessDead(send),
      list: (_query, send) => unlessDead(send),
      write: async (ref, send) => {
        const death = isDead ? undefined : this.#deathAt(ref);
        if (!death) return unlessDead(send);
        isDead = true;
        this.#deaths++;
        if (death === 'after') await send().catch(() => {});
        return unlessDead(send);
      },
    });
    return { client, isDead: () => isDead };
  }

  #deathAt({ kind, namespace, name }: ObjectRef): 'before' | 'after' | undefined {
    // A Lease that is left behind only expires.
    if (kind === 'Lease' && namespace === this.#lockNamespace) return undefined;
    const count = this.writes.push(`${kind} ${name}`);
    if (this.#crash !== 'always') return this.#crash?.write === count ? this.#crash.when : undefined;
    if (this.#deaths >= MOST_DEATHS) return undefined;
    return this.#hasHooks && this.#deaths % 2 === 0 ? 'before' : 'after';
  }
}
