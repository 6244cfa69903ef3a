import { type Lane, Lanes } from './lanes.ts';

/** Where a request waits. A key always has the same namespace. */
export interface Placement {
  lane?: Lane;
  namespace?: string;
}

interface Waiting<Request, Result> {
  request: Request;
  namespace: string;
  lanes: Lane[];
  result: Promise<Result>;
  resolve(result: Promise<Result>): void;
}

/**
 * Runs work for a bounded number of keys at a time, and for each key one at a time. Requests that arrive meanwhile
 * merge into one more run and share its promise, so the queue holds one request for a key however many it is given.
 */
export class WorkQueue<Request, Result> {
  readonly #concurrency: number;
  readonly #work: (request: Request) => Promise<Result>;
  readonly #merge: (earlier: Request, later: Request) => Request;
  readonly #waiting = new Map<string, Waiting<Request, Result>>();
  readonly #running = new Map<string, Promise<unknown>>();
  /** The keys that wait and are not running. */
  readonly #lanes = new Lanes();

  constructor(
    concurrency: number,
    work: (request: Request) => Promise<Result>,
    merge: (earlier: Request, later: Request) => Request = (earlier) => earlier,
  ) {
    this.#concurrency = concurrency;
    this.#work = work;
    this.#merge = merge;
  }

  add(key: string, request: Request, { lane = 'change', namespace = '' }: Placement = {}): Promise<Result> {
    const earlier = this.#waiting.get(key);
    const waiting = earlier ?? this.#wait(request, namespace, lane);
    if (earlier) earlier.request = this.#merge(earlier.request, request);
    if (!waiting.lanes.includes(lane)) waiting.lanes.push(lane);
    this.#waiting.set(key, waiting);
    if (!this.#running.has(key)) this.#lineUp(key);
    return waiting.result;
  }

  /** The keys whose work is under way. While there is none, nothing waits either. */
  get runningKeys(): string[] {
    return [...this.#running.keys()];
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

  /** There may be one for every parent, so it holds no more than it must. */
  #wait(request: Request, namespace: string, lane: Lane): Waiting<Request, Result> {
    let resolve: Waiting<Request, Result>['resolve'] = () => {};
    const result = new Promise<Result>((given) => {
      resolve = given;
    });
    return { request, namespace, lanes: [lane], result, resolve };
  }

  #lineUp(key: string): void {
    const waiting = this.#waiting.get(key);
    if (waiting) for (const lane of waiting.lanes) this.#lanes.add(lane, waiting.namespace, key);
    while (this.#running.size < this.#concurrency) {
      const next = this.#lanes.take();
      if (next === undefined) return;
      this.#run(next);
    }
  }

  #run(key: string): void {
    const { request, result, resolve } = this.#waiting.get(key) as Waiting<Request, Result>;
    const release = (): void => {
      this.#running.delete(key);
      this.#lineUp(key);
    };
    this.#waiting.delete(key);
    this.#running.set(key, result.then(release, release));
    resolve(Promise.resolve(request).then(this.#work));
  }
}
