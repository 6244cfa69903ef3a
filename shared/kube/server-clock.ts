/** The least and the most that the server's clock can be ahead of `performance.now()`, which is never stepped. */
interface Bounds {
  least: number;
  most: number;
}

// The fastest that NTP slews a clock. What was learnt grows vaguer at this rate.
const DRIFT = 0.0005;
const ROUNDING_MS = 2;
// Less disagreement than this is jitter, as between two API servers. More means that a clock was set.
const STEP_MS = 1000;

const clamp = (value: number, { least, most }: Bounds): number => Math.min(Math.max(value, least), most);

/**
 * The API server's clock: this machine's, held within what the server's answers allow. It is within a second after
 * one answer, and further answers narrow that.
 */
export class ServerClock {
  #bounds: Bounds = { least: -Infinity, most: Infinity };
  #learntAt = 0;

  now(): number {
    const elapsed = performance.now();
    return Math.round(elapsed + clamp(Date.now() - elapsed, this.#boundsAt(elapsed)));
  }

  /** A Date header is cut to the second, and was written since `sentAt`, which is by `performance.now()`. */
  learn(dateHeader: string | undefined, sentAt: number): void {
    const date = Date.parse(dateHeader ?? '');
    if (Number.isNaN(date)) return;
    const elapsed = performance.now();
    const told = { least: date - elapsed - ROUNDING_MS, most: date + 1000 - sentAt + ROUNDING_MS };
    const { least, most } = this.#boundsAt(elapsed);
    const isStepped = told.least > most + STEP_MS || told.most < least - STEP_MS;
    this.#bounds = isStepped ? told : { least: clamp(least, told), most: clamp(most, told) };
    this.#learntAt = elapsed;
  }

  #boundsAt(elapsed: number): Bounds {
    const drift = DRIFT * (elapsed - this.#learntAt);
    return { least: this.#bounds.least - drift, most: this.#bounds.most + drift };
  }
}
