import type { Answer, ApiRequest } from './exchange.ts';

const DEFAULT_MS = 1000;
// Against a proxy's mistake. The API server asks for 32 s at most.
const LONGEST_MS = 600_000;
const MOST_REMEMBERED = 10_000;

/** The waits that the server has asked for. They outlast the request, since its caller will try again too. */
export class RetryAfter {
  /** By `performance.now()`, in the order in which they were asked for. */
  readonly #ends = new Map<string, number>();

  remainingMs(request: ApiRequest): number {
    if (this.#ends.size === 0) return 0;
    return Math.max(0, Math.ceil((this.#ends.get(keyOf(request)) ?? 0) - performance.now()));
  }

  learn(request: ApiRequest, { statusCode = 0, headers }: Answer['response']): void {
    const header = headers['retry-after'];
    if (statusCode !== 429 && !(statusCode >= 500 && header)) return;
    const now = performance.now();
    this.#ends.delete(keyOf(request));
    for (const [key, end] of this.#ends) {
      if (end > now && this.#ends.size < MOST_REMEMBERED) break;
      this.#ends.delete(key);
    }
    this.#ends.set(keyOf(request), now + Math.min(millisecondsOf(header, headers.date), LONGEST_MS));
  }
}

/** Without the query, which differs between two tries at one watch. */
const keyOf = ({ method, path }: ApiRequest): string => `${method} ${path.split('?', 1)[0]}`;

/** The header has seconds, or a date. */
function millisecondsOf(header = '', date = ''): number {
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.parse(date);
  return Number.isNaN(ms) ? DEFAULT_MS : ms;
}
