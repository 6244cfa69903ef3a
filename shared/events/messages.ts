// What an event can mean. Events of our own may be in a broker during an upgrade, so their data only ever gains fields.
import { EVENT_TYPE_PREFIX } from '../definition/names.ts';
import type { ObjectChange } from '../dispatch/routing/object-change.ts';
import type { Timer } from '../dispatch/timer.ts';
import type { ParentName } from '../reconcile/parent/identity.ts';

export interface ObjectMessage extends ObjectChange {
  about: 'object';
}

export interface RequestMessage extends ParentName {
  about: 'reconcile';
  cause: string;
  thorough?: boolean;
}

/** Through a sink, one timer. As a reply, every timer that the event before it left over. */
export interface TimerMessage {
  about: 'timer';
  timers: Timer[];
}

export interface SweepMessage {
  about: 'sweep';
  /** Go on with the parents whose qualified names come after this. */
  after?: string;
  timers: Timer[];
  /** From the built-in source, which would like to hear if there was nothing to do. */
  epoch?: string;
}

/** The reply to such a sweep: no other is needed until then, unless something changes. */
export interface RestMessage {
  about: 'rest';
  epoch: string;
  until: number;
}

export type OwnMessage = RequestMessage | TimerMessage | SweepMessage | RestMessage;

export type Message = ObjectMessage | OwnMessage | { about: 'alarm' } | { about: 'nothing' };

export interface Envelope {
  traceparent?: string;
  /** How many replies in a row led to this event. The broker hides its own count. */
  hops: number;
}

export const typeOf = ({ about }: Pick<OwnMessage, 'about'>): string => `${EVENT_TYPE_PREFIX}${about}`;

export const HOPS_EXTENSION = 'stillpointhops';
