/** The API server's clock, as an offset from this machine's. */
export class ServerClock {
  #offset = 0;

  now(): number {
    return Date.now() + this.#offset;
  }

  /**
   * A Date header is cut to the second, and was written at some point since `sentAt`, so it only bounds the offset.
   * Moving no further than the bounds demand keeps the clock steady, and leaves one that is right alone.
   */
  learn(dateHeader: string | undefined, sentAt: number): void {
    const date = Date.parse(dateHeader ?? '');
    if (!Number.isNaN(date)) this.#offset = Math.min(Math.max(this.#offset, date - Date.now()), date + 1000 - sentAt);
  }
}
