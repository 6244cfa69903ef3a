export interface LruOptions<Value> {
  /** By default, each value weighs 1. */
  weigh?(value: Value): number;
  /** Told of each value that has to make room. */
  onDrop?(value: Value): void;
}

/** A map that drops what was least recently used, once its values weigh more than its capacity. */
export class Lru<Key, Value> {
  readonly #weigh: (value: Value) => number;
  readonly #onDrop: LruOptions<Value>['onDrop'];
  readonly #values = new Map<Key, Value>();
  #room: number;

  constructor(capacity: number, { weigh = () => 1, onDrop }: LruOptions<Value> = {}) {
    this.#room = capacity;
    this.#weigh = weigh;
    this.#onDrop = onDrop;
  }

  /** How much more it can take before it drops anything. */
  get room(): number {
    return this.#room;
  }

  /** It does not count as a use. */
  has(key: Key): boolean {
    return this.#values.has(key);
  }

  get(key: Key): Value | undefined {
    const value = this.#values.get(key);
    if (value !== undefined && this.#values.delete(key)) this.#values.set(key, value);
    return value;
  }

  set(key: Key, value: Value): void {
    this.delete(key);
    this.#values.set(key, value);
    this.#room -= this.#weigh(value);
    if (this.#room >= 0) return;
    for (const [oldest, dropped] of this.#values) {
      this.delete(oldest);
      this.#onDrop?.(dropped);
      if (this.#room >= 0) return;
    }
  }

  delete(key: Key): void {
    const value = this.#values.get(key);
    if (value !== undefined) this.#room += this.#weigh(value);
    this.#values.delete(key);
  }

  keys(): Iterable<Key> {
    return this.#values.keys();
  }

  values(): Iterable<Value> {
    return this.#values.values();
  }
}
