/** Sets of texts, by key. Most keys have one text, and a Set for it would take several times the memory. */
export class MultiMap {
  readonly #values = new Map<string, string | Set<string>>();

  has(key: string): boolean {
    return this.#values.has(key);
  }

  get(key: string): string[] {
    const values = this.#values.get(key) ?? [];
    return typeof values === 'string' ? [values] : [...values];
  }

  add(key: string, value: string): void {
    const values = this.#values.get(key) ?? value;
    if (typeof values !== 'string') values.add(value);
    else this.#values.set(key, values === value ? value : new Set([values, value]));
  }

  delete(key: string, value: string): void {
    const values = this.#values.get(key);
    if (typeof values === 'string' ? values === value : values?.delete(value) && values.size === 0)
      this.#values.delete(key);
  }
}
