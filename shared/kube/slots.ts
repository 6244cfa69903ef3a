/**
 * Spreads a burst of requests over a few sockets. A request that is slow gives up its slot, so that those which hang,
 * as on an admission webhook, cannot keep the others waiting.
 */
export class Slots {
  #free: number;
  readonly #slowMs: number;
  readonly #waiting: (() => void)[] = [];

  constructor(count: number, slowMs: number) {
    this.#free = count;
    this.#slowMs = slowMs;
  }

  async run<Result>(request: () => Promise<Result>): Promise<Result> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let isHeld = true;
    const release = (): void => {
      if (!isHeld) return;
      isHeld = false;
      clearTimeout(timer);
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    };
    const timer = setTimeout(release, this.#slowMs);
    return request().finally(release);
  }
}
