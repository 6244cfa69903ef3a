interface Item<Request, Result> {
  request: Request;
  result: Promise<Result>;
  start(): void;
}

/**
 * Runs work for a bounded number of keys at a time, and for each key one at a time. Requests that arrive meanwhile
 * merge into one more run, and share its result.
 */
export class WorkQueue<Request, Result> {
  readonly #concurrency: number;
  readonly #work: (request: Request) => Promise<Result>;
  readonly #merge: (earlier: Request, later: Request) => Request;
  readonly #waiting = new Map<string, Item<Request, Result>>();
  readonly #running = new Map<string, Promise<unknown>>();
  /** The keys that wait, in two lines. The backlog's moves only while the other is empty. */
  readonly #urgent = new Set<string>();
  readonly #backlog = new Set<string>();

  constructor(
    concurrency: number,
    work: (request: Request) => Promise<Result>,
    merge: (earlier: Request, later: Request) => Request,
  ) {
    this.#concurrency = concurrency;
    this.#work = work;
    this.#merge = merge;
  }

  add(key: string, request: Request, isBacklog = false): Promise<Result> {
    const earlier = this.#waiting.get(key);
    const item = earlier ?? this.#itemFor(request);
    if (earlier) earlier.request = this.#merge(earlier.request, request);
    this.#waiting.set(key, item);
    if (!isBacklog) this.#backlog.delete(key);
    if (!this.#urgent.has(key)) (isBacklog ? this.#backlog : this.#urgent).add(key);
    this.#advance();
    return item.result;
  }

  has(key: string): boolean {
    return this.#waiting.has(key) || this.#running.has(key);
  }

  /** Settles when the run that is under way for the key ends. Undefined if there is none, or another is waiting. */
  running(key: string): Promise<unknown> | undefined {
    return this.#waiting.has(key) ? undefined : this.#running.get(key);
  }

  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running.values());
  }

  #itemFor(request: Request): Item<Request, Result> {
    let start = (): void => {};
    const turn = new Promise<void>((resolve) => {
      start = resolve;
    });
    const item: Item<Request, Result> = { request, start, result: turn.then(() => this.#work(item.request)) };
    return item;
  }

  #advance(): void {
    for (const line of [this.#urgent, this.#backlog]) {
      for (const key of line) {
        if (this.#running.size >= this.#concurrency) return;
        if (this.#running.has(key)) continue;
        const item = this.#waiting.get(key) as Item<Request, Result>;
        line.delete(key);
        this.#waiting.delete(key);
        const release = (): void => {
          this.#running.delete(key);
          this.#advance();
        };
        this.#running.set(key, item.result.then(release, release));
        item.start();
      }
    }
  }
}
