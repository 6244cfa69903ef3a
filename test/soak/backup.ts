// Loses a tenant with all that it has, and brings it back as a backup tool might.
import { FUNCTION_LABEL } from '../../shared/definition/names.ts';
import type { KubeClient } from '../../shared/kube/client.ts';
import { hasCode } from '../../shared/kube/errors.ts';
import { type LiveObject, refOf } from '../../shared/kube/objects.ts';
import { withCurrent } from '../../shared/testing/with-current.ts';
import type { Dice, Tally } from './dice.ts';
import { CHILD_KINDS, LOST, RESTORED, TENANT, tenantOf } from './history.ts';

const WAYS = {
  'restored children first': 2,
  'restored parent first': 1,
  'restored in any order': 1,
  'restored with stale owners': 1,
};

interface Stage {
  client: KubeClient;
  namespace: string;
  mirror: string;
  deleters: Map<string, 'user' | 'function'>;
  tally: Tally;
  /** Gives the function time to act on half a restore. */
  pause(): Promise<void>;
}

export class Backup {
  readonly #stage: Stage;
  readonly #dice: Dice;
  readonly #ways;

  constructor(stage: Stage, dice: Dice) {
    this.#stage = stage;
    this.#dice = dice;
    this.#ways = dice.deal(WAYS);
  }

  async loseAndRestore(name: string) {
    const { client, namespace, tally, pause } = this.#stage;
    const tenant = await client.get({ ...TENANT, namespace, name });
    const children = await this.#childrenOf(name);
    if (!tenant || tenant.metadata.deletionTimestamp || children.length === 0) return;
    await this.#lose(tenant);

    const way = this.#ways.next().value;
    const shuffled = [...children];
    const order = children.map(() => shuffled.splice(this.#dice.below(shuffled.length), 1)[0]);
    const places = { 'restored children first': order.length, 'restored parent first': 0 };
    order.splice(places[way] ?? this.#dice.below(order.length + 1), 0, tenant);
    for (const object of order) {
      if (object === tenant) await pause();
      await this.#restore(object, way === 'restored with stale owners');
      if (object === tenant) await pause();
    }
    tally.add(way);
  }

  async #childrenOf(name: string) {
    const { client, namespace, mirror } = this.#stage;
    const lists = [namespace, mirror].flatMap((namespace) =>
      CHILD_KINDS.map((type) => client.list(type, { namespace, selector: FUNCTION_LABEL })),
    );
    return (await Promise.all(lists)).flat().filter((child) => tenantOf(child) === name);
  }

  /** No finalizer runs. */
  async #lose(tenant: LiveObject) {
    const { client, deleters } = this.#stage;
    await withCurrent(client, refOf(tenant), async () => {
      const metadata = { finalizers: null, annotations: { [LOST]: 'true' } };
      await client.patch(refOf(tenant), { metadata });
      await client.request({ method: 'DELETE', path: await client.pathOf(refOf(tenant)) });
    });
    // The function may have put its finalizer back in between.
    await client.patch(refOf(tenant), { metadata: { finalizers: null } }).catch(ignoring(404));
    for (const child of await this.#childrenOf(tenant.metadata.name)) {
      deleters.set(child.metadata.uid, 'user');
      await client.request({ method: 'DELETE', path: await client.pathOf(refOf(child)) }).catch(ignoring(404));
    }
  }

  /** An object that exists already is left as it is. */
  async #restore({ status: _status, ...object }: LiveObject, keepsOwners: boolean) {
    const { namespace, name, labels, annotations, finalizers, ownerReferences } = object.metadata;
    const metadata = {
      ...{ namespace, name, labels, finalizers },
      annotations: { ...annotations, [RESTORED]: 'true' },
      ownerReferences: keepsOwners ? ownerReferences : undefined,
    };
    await this.#stage.client.create({ ...object, metadata }, { manager: 'backup' }).catch(ignoring(409));
  }
}

const ignoring = (code: number) => (error: unknown) => {
  if (!hasCode(error, code)) throw error;
};
