import type { KubeClient } from '../../shared/kube/client.ts';
import { hasCode } from '../../shared/kube/errors.ts';
import type { Dice, Tally } from './dice.ts';
import { CONFIG_MAP, TENANT } from './history.ts';

const PAGES = ['a', 'b', 'c', 'd'];
const MOVES = {
  'parent edited': 12,
  'parent deleted': 2,
  'parent recreated': 2,
  'child edited': 1,
  'child deleted': 1,
};
// Most leave the pods alone, since an edit that restarts them takes a new release along.
const GENTLE_MOVES = {
  'pages edited': 12,
  'parent edited': 1,
  'parent recreated': 1,
  'child edited': 2,
  'child deleted': 2,
};
const CASCADES = ['Background', 'Background', 'Foreground'];

interface Stage {
  client: KubeClient;
  namespace: string;
  mirror: string;
  tenants: number;
  deleters: Map<string, 'user' | 'function'>;
  tally: Tally;
}

/** Changes tenants and their children, straight at the API server. No `spec.release` is ever used twice. */
export class User {
  readonly #stage: Stage;
  readonly #dice: Dice;
  readonly #moves;
  #release = 0;

  constructor(stage: Stage, dice: Dice, isGentle = false) {
    this.#stage = stage;
    this.#dice = dice;
    this.#moves = dice.deal<string>(isGentle ? GENTLE_MOVES : MOVES);
  }

  async createAll() {
    for (let index = 0; index < this.#stage.tenants; index++) await this.edit(`t${index}`);
  }

  async move() {
    const { client, namespace, tenants, deleters, tally } = this.#stage;
    const move = this.#moves.next().value;
    // The lower of two draws, so that a few tenants change faster than they can be reconciled.
    const name = `t${Math.min(this.#dice.below(tenants), this.#dice.below(tenants))}`;
    const page = { ...CONFIG_MAP, namespace, name: `${name}-${PAGES[this.#dice.below(PAGES.length)]}` };
    try {
      if (move === 'parent recreated') this.#awaited.add(name);
      if (move === 'parent deleted' || move === 'parent recreated') await this.delete(name);
      if (move === 'parent edited') await this.edit(name);
      if (move === 'pages edited')
        await client.patch({ ...TENANT, namespace, name }, { spec: { pages: this.#pages() } });
      if (move === 'child edited') await client.patch(page, { data: { text: 'edited' } }, { manager: 'user' });
      const victim = move === 'child deleted' && (await client.get(page));
      if (victim) deleters.set(victim.metadata.uid, 'user');
      if (victim) await client.delete(victim);
      if (move !== 'parent recreated') tally.add(move);
    } catch (error) {
      if (!hasCode(error, 404) && !hasCode(error, 409)) throw error;
    }
  }

  /** Those to be created again the moment that they have gone, while their children are still there. */
  readonly #awaited = new Set<string>();

  async onGone(name: string) {
    if (!this.#awaited.delete(name)) return;
    await this.edit(name);
  }

  async delete(name: string, cascade = CASCADES[this.#dice.below(CASCADES.length)]) {
    const { client, namespace } = this.#stage;
    const path = await client.pathOf({ ...TENANT, namespace, name });
    await client.request({ method: 'DELETE', path: `${path}?propagationPolicy=${cascade}` });
  }

  #pages() {
    return PAGES.filter(() => this.#dice.below(3) > 0);
  }

  /** An edit after which the tenant wants the same children. */
  editRelease(name: string) {
    const { client, namespace } = this.#stage;
    return client.patch({ ...TENANT, namespace, name }, { spec: { release: ++this.#release } });
  }

  async edit(name: string) {
    const { client, namespace, mirror, tenants, tally } = this.#stage;
    const spec = {
      release: ++this.#release,
      pages: this.#pages(),
      mirror: this.#dice.below(4) > 0 ? mirror : undefined,
    };
    const ref = { ...TENANT, namespace, name };
    // An apply would not remove what a restore has written.
    const tenant = await client.patch(ref, { spec: { ...spec, mirror: spec.mirror ?? null } }).catch((error) => {
      if (!hasCode(error, 404)) throw error;
      return client.apply({ ...TENANT, metadata: { namespace, name }, spec }, { manager: 'user' });
    });
    if (tenant.metadata.generation === 1 && spec.release > tenants) tally.add('parent recreated');
    return tenant;
  }
}
