import type { Encoded } from '../events/encode.ts';
import type { Envelope, Message } from '../events/messages.ts';

export interface EventAnswer {
  /** A transient error, for which the sender must try again. */
  error?: string;
  /** An event that the sender must deliver next. */
  reply?: Encoded;
  /** Passes on what it can of the reply by other means, where it cannot be sent. */
  withoutReply?(): Promise<unknown>;
}

export type StandbyReason = 'timer' | 'joined' | 'backlog';

export interface EventContext extends Envelope {
  /** Says that the event only waits: for a time, for a reconcile that it has joined, or in the backlog. */
  standBy(reason: StandbyReason): void;
}

/** Where one function's requests come from, and how one is scheduled. */
export interface Host {
  /** Never throws. */
  start(): Promise<void>;
  /** Why it cannot do its work yet. */
  whyUnready(): string | undefined;
  handle(message: Message, context: EventContext): Promise<EventAnswer>;
  /** Call it once the instance is draining. Resolves when the reconciles under way have ended. */
  stop(): Promise<void>;
}

/** Answered with 429. */
export class ComeBackLater extends Error {
  override name = 'ComeBackLater';
  readonly seconds: number;

  constructor(message: string, seconds: number) {
    super(message);
    this.seconds = seconds;
  }
}
