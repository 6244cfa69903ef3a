import type { Instance } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import type { Timer } from '../../dispatch/timer.ts';
import { Alarm } from '../../events/alarm.ts';
import { type Encoded, encode } from '../../events/encode.ts';
import type { Envelope, OwnMessage } from '../../events/messages.ts';
import { Sink, type SinkAddress } from '../../events/sink.ts';
import { messageOf } from '../../kube/errors.ts';
import { inParallel } from '../../kube/parallel.ts';

export interface KnativeConfig {
  sink?: SinkAddress;
  extensions: Record<string, string>;
  /** Answer an early timer with 429 and Retry-After, rather than hold it. */
  retryAfter: boolean;
}

// Often enough that a lost timer is less than a minute late, and no more, since each ring lists the parents.
const BACK_UP_MS = 45_000;

/** The ways in which a function can have itself called again. The sweep backs up all of them, so none throws. */
export class Requeuer {
  readonly #instance: Instance;
  readonly #config: KnativeConfig;
  readonly #sink: Sink | undefined;
  readonly #alarm: Alarm;
  #hasMissedAlarm = false;

  constructor(instance: Instance, config: KnativeConfig) {
    this.#instance = instance;
    this.#config = config;
    this.#sink = config.sink && new Sink(config.sink);
    this.#alarm = new Alarm(instance.controller);
  }

  encode(message: OwnMessage, envelope: Envelope): Encoded {
    const sender = { functionName: this.#instance.controller.fn.name, extensions: this.#config.extensions };
    return encode(sender, message, envelope);
  }

  /** False if there is no sink, or it cannot be reached. */
  async post(message: OwnMessage, traceparent: string | undefined): Promise<boolean> {
    const posting = this.#sink?.post(this.encode(message, { traceparent, hops: 0 }));
    return (await posting?.then(() => true, this.#warn)) ?? false;
  }

  /** Posts requests to the sink, which spreads them over instances. Returns those that it could not, in order. */
  async spread(requests: QueuedRequest[], traceparent: string | undefined): Promise<QueuedRequest[]> {
    let isUp = true;
    const left = await inParallel(requests, async (request) => {
      const { namespace, name, cause, thorough } = request;
      if (isUp && (await this.post({ about: 'reconcile', namespace, name, cause, thorough }, traceparent))) return [];
      isUp = false;
      return [request];
    });
    return left.flat();
  }

  /** A brief wait is an event of its own, and a long one is the alarm's. Returns whether that was arranged. */
  schedule(timer: Timer, traceparent: string | undefined): Promise<boolean> {
    return timer.isBrief ? this.post({ about: 'timer', timers: [timer] }, traceparent) : this.ringBy([timer]);
  }

  async ringBy(timers: readonly Timer[]): Promise<boolean> {
    if (timers.length === 0) return true;
    const isInstalled = await this.#alarm
      .ringBy(timers.reduce((earliest, { due }) => Math.min(earliest, due), Infinity))
      .catch((error: unknown) => void this.#warn(error));
    if (isInstalled === false && !this.#hasMissedAlarm) {
      this.#hasMissedAlarm = true;
      this.#warn(
        "The function's alarm PingSource is not installed, so long waits last until a sweep. `stillpoint manifests` prints it.",
      );
    }
    return !!isInstalled;
  }

  /** Sets the alarm for the timers that are due after this time, and have no event of their own. */
  async rearm(timers: readonly Timer[], since: number): Promise<void> {
    await this.ringBy(timers.filter(({ due, isBrief }) => due > since && !(isBrief && this.#sink)));
  }

  /** Has the alarm ring a while after these timers, which an instance may be keeping in its memory. */
  backUp(timers: readonly Timer[]): Promise<boolean> {
    return this.ringBy(timers.map((timer) => ({ ...timer, due: timer.due + BACK_UP_MS })));
  }

  acknowledgeAlarm(): Promise<{ isFirstRing: boolean }> {
    return this.#alarm.acknowledge();
  }

  close(): void {
    this.#sink?.close();
  }

  readonly #warn = (problem: unknown): false => {
    this.#instance.log({ level: 'warn', message: messageOf(problem) });
    return false;
  };
}
