// Stands in for a Broker on an in-memory channel, and for its Triggers.
import { setMaxListeners } from 'node:events';
import type { KubeObject } from '../../kube/objects.ts';
import { passes } from './filters.ts';
import { brokerRule, DEFAULT_DELIVERY, isoMilliseconds, withRetries } from './retries.ts';
import type { Resolve, TriggerSpec } from './specs.ts';
import { type EventAnswer, eventIn, isSuccess, post, type WireEvent } from './wire.ts';

/** One event on its way to one Trigger's subscriber, retries included. */
export interface Delivery {
  trigger: string;
  event: WireEvent;
  /** So far. */
  answers: EventAnswer[];
  /** False between attempts. */
  isSending: boolean;
}

export interface BrokerObserver {
  /** A delivery begins. The object is updated as it goes on. */
  onDelivery?(delivery: Delivery): void;
  /** An event is lost: it has failed for the last time, and no dead-letter sink took it. */
  onLoss?(event: WireEvent, answer: EventAnswer): void;
}

const ASYNC_ANNOTATION = 'messaging.knative.dev/async-handler';
const LONGEST_CHAIN = 255;

const answerOf = (code: number, body = ''): EventAnswer => ({ code, body, headers: new Headers() });

export class Broker {
  readonly pending = new Set<Delivery>();
  readonly #resolve: Resolve;
  readonly #observer: BrokerObserver;
  readonly #stopping = new AbortController();
  #triggers: readonly KubeObject[] = [];
  #isAsync = false;

  constructor(resolve: Resolve, observer: BrokerObserver = {}) {
    this.#resolve = resolve;
    this.#observer = observer;
    setMaxListeners(0, this.#stopping.signal);
  }

  /** Deliveries that have begun go on as they were. */
  configure(broker: KubeObject, triggers: readonly KubeObject[]): void {
    this.#isAsync = broker.metadata.annotations?.[ASYNC_ANNOTATION] === 'true';
    this.#triggers = triggers.filter(({ spec }) => (spec as TriggerSpec).broker === broker.metadata.name);
  }

  /** The ingress. */
  async fetch(request: Request): Promise<Response> {
    const event = eventIn({ headers: request.headers, body: await request.text() });
    const { code } = event ? await this.#accept(event, LONGEST_CHAIN) : answerOf(400);
    return new Response(null, { status: code });
  }

  /** Pending deliveries are lost, as they are when Knative's dispatcher restarts. */
  stop(): void {
    this.#stopping.abort();
  }

  async #accept({ attributes, body }: WireEvent, hops: number): Promise<EventAnswer> {
    if (hops === 0) return answerOf(400, `A chain of replies ends after ${LONGEST_CHAIN} deliveries.`);
    const event = { attributes: { ...attributes, knativearrivaltime: new Date().toISOString() }, body };
    const deliveries = this.#triggers
      .filter(({ spec }) => passes(event.attributes, (spec as TriggerSpec).filters))
      .map((trigger) => this.#deliver(trigger, event, hops));
    return answerOf(this.#isAsync || (await Promise.all(deliveries)).every(Boolean) ? 202 : 500);
  }

  async #deliver({ metadata, spec }: KubeObject, event: WireEvent, hops: number): Promise<boolean> {
    const { subscriber, delivery: policy = DEFAULT_DELIVERY } = spec as TriggerSpec;
    const { signal } = this.#stopping;
    const url = this.#resolve(subscriber);
    const headers = { 'kn-namespace': metadata.namespace ?? '' };
    const options = { headers: { ...headers, prefer: 'reply' }, signal, timeoutMs: isoMilliseconds(policy.timeout) };
    const retrying = (attempt: () => Promise<EventAnswer>): Promise<EventAnswer> =>
      withRetries(brokerRule(policy), signal, attempt);
    const delivery: Delivery = { trigger: metadata.name, event, answers: [], isSending: true };
    this.pending.add(delivery);
    try {
      this.#observer.onDelivery?.(delivery);
      let answer = await retrying(async () => {
        delivery.isSending = true;
        const given = judge(await post(url, event, options));
        delivery.isSending = false;
        delivery.answers.push(given);
        return given;
      });
      const reply = isSuccess(answer.code) && eventIn(answer);
      if (reply) answer = await retrying(() => this.#accept(reply, hops - 1));
      if (isSuccess(answer.code) || signal.aborted) return true;
      const { deadLetterSink: sink } = policy;
      const letter = deadLetter(event, url, answer);
      const kept = sink && (await retrying(() => post(this.#resolve(sink), letter, { headers, signal })));
      if (kept && isSuccess(kept.code)) return true;
      this.#observer.onLoss?.(event, answer);
      return false;
    } finally {
      this.pending.delete(delivery);
    }
  }
}

const judge = (answer: EventAnswer): EventAnswer =>
  isSuccess(answer.code) && answer.body !== '' && !eventIn(answer)
    ? answerOf(502, 'A 2xx must be empty or one CloudEvent.')
    : answer;

function deadLetter({ attributes, body }: WireEvent, destination: string, answer: EventAnswer): WireEvent {
  const cause = {
    knativeerrordest: destination,
    knativeerrorcode: String(answer.code || 500),
    knativeerrordata: Buffer.from(answer.body).toString('base64'),
  };
  return { attributes: { ...attributes, ...cause }, body };
}
