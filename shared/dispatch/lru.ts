/** A map that drops what was least recently used, once its values weigh more than its capacity. */
export class Lru<Key, Value> {
  readonly #capacity: number;
  readonly #weigh: (value: Value) => number;
  readonly #values = new Map<Key, Value>();
  #weight = 0;

  constructor(capacity: number, weigh: (value: Value) => number = () => 1) {
    this.#capacity = capacity;
    this.#weigh = weigh;
  }

  get(key: Key): Value | undefined {
    const value = this.#values.get(key);
    if (value !== undefined && this.#values.delete(key)) this.#values.set(key, value);
    return value;
  }

  set(key: Key, value: Value): void {
    this.delete(key);
    this.#values.set(key, value);
    this.#weight += this.#weigh(value);
    if (this.#weight <= this.#capacity) return;
    for (const oldest of this.#values.keys()) {
      this.delete(oldest);
      if (this.#weight <= this.#capacity) return;
    }
  }

  delete(key: Key): void {
    const value = this.#values.get(key);
    if (value !== undefined) this.#weight -= this.#weigh(value);
    this.#values.delete(key);
  }

  keys(): Iterable<Key> {
    return this.#values.keys();
  }
}
