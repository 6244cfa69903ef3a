// The watches of one replica fall behind, each kind by a delay of its own. Its other requests are answered at once.
import { once } from 'node:events';
import { Transform } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Recorded } from '../support/proxy.ts';
import type { Dice, Tally } from './dice.ts';

// In milliseconds. The longest outlasts a reconcile's timeout.
const DELAYS = { 0: 2, 300: 1, 2000: 1, 6000: 1 };

export class Lag {
  readonly #dice: Dice;
  readonly #tally: Tally;
  /** By the plural of the kind. Each has its own deck, so that even a short run sees it far behind. */
  readonly #kinds = new Map<string, { deck: Generator<string, never>; delayMs: number }>();
  readonly #holds = new Map<string, Promise<unknown>>();
  #isOver = false;

  constructor(dice: Dice, tally: Tally) {
    this.#dice = dice;
    this.#tally = tally;
  }

  shift() {
    for (const kind of this.#kinds.values()) kind.delayMs = Number(kind.deck.next().value);
  }

  /** What is held back already still comes late. */
  end() {
    this.#isOver = true;
  }

  /** Holds back all events of one kind. Returns the way to let them pass. */
  hold(plural: string) {
    const opening = new AbortController();
    this.#holds.set(plural, once(opening.signal, 'abort'));
    return () => opening.abort();
  }

  /** For the answer to a watch. It keeps the order of the events. */
  streamFor({ url, path }: Recorded) {
    if (!/[?&]watch=/.test(url)) return undefined;
    const plural = path.split('/').at(-1);
    const kind = this.#kinds.get(plural) ?? { deck: this.#dice.deal(DELAYS), delayMs: 0 };
    this.#kinds.set(plural, kind);
    let queue = Promise.resolve();
    const stream = new Transform({
      transform: (chunk, _encoding, next) => {
        const delayMs = this.#isOver ? 0 : kind.delayMs;
        if (delayMs > 0) this.#tally.add(`watch of ${plural} lagged`);
        queue = Promise.all([queue, sleep(delayMs), this.#holds.get(plural)]).then(() => void stream.push(chunk));
        next();
      },
      flush: (next) => void queue.then(() => next()),
    });
    return stream;
  }
}
