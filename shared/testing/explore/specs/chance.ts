import { hash } from 'node:crypto';

/** Choices that follow from a seed. Each user has its own stream, so that none depends on how much another has drawn. */
export class Chance {
  readonly #stream: string;
  #draws = 0;

  constructor(seed: number, user: string) {
    this.#stream = `${seed} ${user}`;
  }

  below(limit: number): number {
    return Number.parseInt(hash('sha256', `${this.#stream} ${this.#draws++}`).slice(0, 12), 16) % limit;
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const ranked = items.map((item) => ({ item, rank: this.below(2 ** 40) }));
    return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
  }

  /** From `least` to `most` of the items, as far as there are any. */
  some<Item>(items: readonly Item[], least: number, most: number): Item[] {
    const count = items.length > 0 ? least + this.below(most - least + 1) : 0;
    return [...new Set(Array.from({ length: count }, () => items[this.below(items.length)] as Item))];
  }
}
