// Bounds the work and the bytes that an instance holds, so that a flood is refused and memory stays flat.
import { ComeBackLater, type EventContext, type StandbyReason } from '../hosts/host.ts';

export const MAX_BODY_BYTES = 4 * 1024 * 1024;
export const MAX_EVENTS_IN_FLIGHT = 512;
// For each reason, so that a flood for one parent keeps no timer out, and a backlog no edit.
const MAX_STANDING_BY = 2048;
const MAX_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES;

export class TooLarge extends Error {
  override name = 'TooLarge';
  override message = 'The event is larger than 4 MiB.';
}

const busy = (): ComeBackLater => new ComeBackLater('The function is at its limit of work in flight.', 1);

export interface Ticket {
  read(request: Request): Promise<string>;
  /** An event that only waits gives its place to one that works. */
  standBy: EventContext['standBy'];
  release(): void;
}

export class InFlightLimit {
  readonly #counts = { working: 0, timer: 0, joined: 0, backlog: 0 };
  #bytes = 0;

  enter(): Ticket {
    if (this.#counts.working >= MAX_EVENTS_IN_FLIGHT) throw busy();
    let pool: 'working' | StandbyReason = 'working';
    let size = 0;
    this.#counts.working++;
    const reserve = (more: number): void => {
      size += more;
      this.#bytes += more;
      if (size > MAX_BODY_BYTES) throw new TooLarge();
      if (more > 0 && this.#bytes > MAX_BYTES_IN_FLIGHT) throw busy();
    };
    return {
      read: (request) => readBody(request, reserve),
      standBy: (reason) => {
        if (this.#counts[reason] >= MAX_STANDING_BY) throw busy();
        this.#counts[pool]--;
        this.#counts[reason]++;
        pool = reason;
        reserve(-size);
      },
      release: () => {
        this.#counts[pool]--;
        this.#bytes -= size;
      },
    };
  }
}

async function readBody(request: Request, reserve: (bytes: number) => void): Promise<string> {
  const declared = request.headers.get('content-length');
  if (declared) {
    reserve(Number(declared) || 0);
    return request.text();
  }
  const chunks: Uint8Array[] = [];
  // Cancelling the stream would close the connection before the refusal is sent.
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    reserve(chunk.length);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
