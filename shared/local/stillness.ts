// Which deliveries mean that the cluster is still at work, and which only wait.
import { EVENT_TYPE_PREFIX } from '../definition/names.ts';
import { recordsAt } from '../kube/json.ts';
import type { Delivery } from './knative/broker.ts';
import type { WireEvent } from './knative/wire.ts';

/** A function that keeps failing is retried for minutes, with its failure in the parent's status all along. */
const PROMPT_ATTEMPTS = 3;

export function isWork({ event, answers, isSending }: Delivery, now: number): boolean {
  if (!isSending && answers.length >= PROMPT_ATTEMPTS) return false;
  if (event.attributes.type !== `${EVENT_TYPE_PREFIX}timer`) return true;
  return recordsAt(JSON.parse(event.body), ['timers']).some(({ due }) => Date.parse(String(due)) <= now);
}

export function describeEvent({ attributes: { type, kind, name, subject } }: WireEvent): string {
  const about = kind ? `${kind} ${name}` : subject;
  return about ? `${type} for ${about}` : String(type);
}
