// Requests come as CloudEvents, and are scheduled through the sink, the alarm and replies.
import { ADAPTER_PREFIX } from '../../definition/names.ts';
import { explainError, type Instance } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import { errorIn, Worker } from '../../dispatch/queue/worker.ts';
import { asParent } from '../../dispatch/routing/route.ts';
import { type Timer, timerRequest } from '../../dispatch/timer.ts';
import type { Message, ObjectMessage, OwnMessage } from '../../events/messages.ts';
import { kindKey, type ObjectRef } from '../../kube/objects.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import type { EventAnswer, EventContext, Host } from '../host.ts';
import type { Conclusion, EventResult } from './event-result.ts';
import { EventRouter, type SlimChange } from './event-router.ts';
import { PingEvents } from './ping-events.ts';
import { type KnativeConfig, Requeuer } from './requeue.ts';
import { TimerEvents } from './timer-events.ts';

// The broker ends a chain of replies at 255.
const MAX_HOPS = 200;

export class KnativeHost implements Host {
  readonly #instance: Instance;
  readonly #config: KnativeConfig;
  readonly #requeue: Requeuer;
  readonly #timerEvents: TimerEvents;
  readonly #router: EventRouter;
  readonly #worker: Worker<Conclusion>;
  readonly #pingEvents: PingEvents;

  constructor(instance: Instance, config: KnativeConfig) {
    this.#instance = instance;
    this.#config = config;
    this.#requeue = new Requeuer(instance, config);
    this.#timerEvents = new TimerEvents(instance, config, this.#requeue);
    this.#router = new EventRouter(instance);
    this.#worker = new Worker(instance, (request, outcome) => this.#conclude(request, outcome));
    this.#pingEvents = new PingEvents(instance, this.#requeue, this.#worker);
  }

  async start(): Promise<void> {
    const { controller, log } = this.#instance;
    await controller.client
      .resolve(controller.fn.resource)
      .catch((error: unknown) => log({ level: 'warn', message: explainError(controller, error) }));
  }

  /** A missing CRD does not count: Knative would stop routing, and the 503 that names it would reach nobody. */
  whyUnready(): undefined {}

  async stop(): Promise<void> {
    await this.#timerEvents.idle();
    await this.#worker.idle();
    this.#router.close();
    this.#requeue.close();
  }

  /** Not async, so that the object in an event is let go while the event waits. */
  handle(message: Message, context: EventContext): Promise<EventAnswer> {
    const working =
      message.about === 'object' ? this.#onChange(this.#router.slim(message), context) : this.#work(message, context);
    return this.#answer(message.about, working, context);
  }

  async #answer(about: Message['about'], working: Promise<EventResult>, context: EventContext): Promise<EventAnswer> {
    const { done, carried = [], after, rest } = await working;
    const timers = [...carried, ...done.flatMap((one) => one.timers.splice(0))];
    const withoutReply = (): Promise<boolean> => this.#requeue.ringBy(timers);
    const replying = (next: OwnMessage): EventAnswer => ({
      reply: this.#requeue.encode(next, { ...context, hops: context.hops + 1 }),
      withoutReply,
    });
    if (after !== undefined) return replying({ about: 'sweep', after, timers });
    if (rest && timers.length === 0) return replying({ about: 'rest', ...rest });
    // A 503 cannot carry a reply. Where the failed parent has its own retry, going on with that matters more.
    const leavesRetryToTimer = about === 'sweep' || about === 'alarm' || (about === 'timer' && timers.length > 0);
    const error = done.find((one) => one.error && !(one.error.isRecorded && leavesRetryToTimer))?.error;
    const isHandedOver = (error || context.hops >= MAX_HOPS) && (await withoutReply());
    if (error) return { error: error.message };
    return timers.length === 0 || isHandedOver ? {} : replying({ about: 'timer', timers });
  }

  async #conclude(request: QueuedRequest, outcome: Outcome): Promise<Conclusion> {
    const { namespace, name, traceparent } = request;
    const { wake, interruption } = outcome;
    this.#router.onOutcome(outcome);
    const timer = wake && { namespace, name, ...wake };
    // A retry that stands was scheduled by the reconcile that stored it.
    const isScheduled = timer ? await this.#requeue.schedule(timer, traceparent) : !!this.#config.sink;
    // Were the broker to retry too, the backoff would count for nothing.
    const message = isScheduled && !interruption ? undefined : errorIn(this.#instance, outcome);
    return {
      error: message === undefined ? undefined : { message, isRecorded: !interruption },
      timers: timer?.isBrief && !isScheduled ? [timer] : [],
    };
  }

  async #work(message: Exclude<Message, ObjectMessage>, context: EventContext): Promise<EventResult> {
    const { traceparent, standBy } = context;
    switch (message.about) {
      case 'reconcile': {
        const { cause, thorough } = message;
        const parent = asParent(this.#instance.controller, message);
        standBy('backlog');
        return { done: await this.#run(parent ? [{ ...parent, cause, thorough, lane: 'backlog' }] : [], traceparent) };
      }
      case 'timer':
        standBy('timer');
        return this.#onTimers(message.timers, traceparent);
      case 'alarm':
        return this.#pingEvents.onAlarm(traceparent);
      case 'sweep': {
        const { after = '', epoch, timers } = message;
        return { ...(await this.#pingEvents.onSweep(after, traceparent, epoch)), carried: timers };
      }
      case 'rest':
      case 'nothing':
        return { done: [] };
    }
  }

  async #onChange(change: SlimChange, context: EventContext): Promise<EventResult> {
    if (isAdapter(change.ref, this.#instance.controller.namespace)) {
      context.standBy('joined');
      return this.#pingEvents.catchUp(context.traceparent);
    }
    let done: Conclusion[] | undefined;
    try {
      done = await this.#enqueue(change, context);
      return { done };
    } finally {
      if (!done || done.some(({ error }) => error)) this.#router.forget(change.ref);
    }
  }

  async #enqueue(change: SlimChange, { traceparent, standBy }: EventContext): Promise<Conclusion[]> {
    const { self, owners, dependants } = await this.#router.route(change, traceparent);
    const isMany = dependants.length > this.#instance.controller.fn.settings.concurrency;
    const requests = [
      ...self,
      ...owners,
      ...(isMany ? await this.#requeue.spread(dependants, traceparent) : dependants),
    ];
    if (requests.length > 0 && requests.every((request) => this.#worker.isBusyWith(request))) standBy('joined');
    return this.#run(requests, traceparent);
  }

  async #onTimers(timers: Timer[], traceparent: string | undefined): Promise<EventResult> {
    const run = (due: Timer[]): Promise<Conclusion[]> => this.#run(due.map(timerRequest), traceparent);
    const runUnattended = async (due: Timer[]): Promise<unknown> =>
      this.#requeue.ringBy((await run(due)).flatMap((one) => one.timers.splice(0)));
    const { due, carried } = await this.#timerEvents.wait(timers, traceparent, runUnattended);
    return { done: await run(due), carried };
  }

  #run(requests: QueuedRequest[], traceparent: string | undefined): Promise<Conclusion[]> {
    return this.#worker.runAll(requests.map((request) => ({ traceparent, ...request })));
  }
}

const isAdapter = (ref: ObjectRef, home: string): boolean =>
  kindKey(ref) === 'apps/Deployment' && ref.namespace === home && ref.name.startsWith(ADAPTER_PREFIX);
