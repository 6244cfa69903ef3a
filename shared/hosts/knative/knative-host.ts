// Requests come as CloudEvents, and are scheduled through the sink, the alarm and replies.
import { ADAPTER_PREFIX } from '../../definition/names.ts';
import { explainError, type Instance, traced } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import { WorkQueue } from '../../dispatch/queue/work-queue.ts';
import { errorIn, Worker } from '../../dispatch/queue/worker.ts';
import { asParent } from '../../dispatch/routing/route.ts';
import { Lister } from '../../dispatch/sweep/lister.ts';
import { sweep } from '../../dispatch/sweep/sweep.ts';
import { type Timer, timerRequest, timersOf } from '../../dispatch/timer.ts';
import type { Message, ObjectMessage, OwnMessage } from '../../events/messages.ts';
import { kindKey, type ObjectRef, qualifiedName } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import type { Answer, EventContext, Host } from '../host.ts';
import { EventRouter, type SlimChange } from './event-router.ts';
import { type KnativeConfig, Requeue } from './requeue.ts';
import { TimerEvents } from './timer-events.ts';

interface Done {
  /** A transient error whose retry nobody holds. If it `isRecorded`, a timer or the sweep will find it. */
  error?: { message: string; isRecorded: boolean };
  /** A timer that only a reply can carry. Of the events that merged into a reconcile, the first takes it. */
  timers: Timer[];
}

interface Progress {
  done: Done[];
  /** Timers that came with the event and are not due yet. */
  carried?: Timer[];
  /** Where a sweep that ran out of time is to go on. */
  after?: string;
}

// The broker ends a chain of replies at 255.
const MAX_HOPS = 200;
// Well within the time for which a Trigger waits for its answer.
const TURN_MS = 20_000;
// How far this instance's clock may be behind that of the PingSource.
const ALARM_SKEW_MS = 2500;
// An adapter is Ready a little before it watches. The several events of one restart mostly share a step.
const ADAPTER_SETTLES_MS = 5000;
const CATCH_UP_STEP_MS = 10_000;

export class KnativeHost implements Host {
  readonly #instance: Instance;
  readonly #config: KnativeConfig;
  readonly #requeue: Requeue;
  readonly #timerEvents: TimerEvents;
  readonly #router: EventRouter;
  readonly #worker: Worker<Done>;
  /** One at a time, since each holds every child. */
  readonly #sweeps: WorkQueue<{ after: string; traceparent?: string }, Progress & { afterwards: QueuedRequest[] }>;
  #catchingUp?: { start: number; progress: Promise<Progress> };

  constructor(instance: Instance, config: KnativeConfig) {
    this.#instance = instance;
    this.#config = config;
    this.#requeue = new Requeue(instance, config);
    this.#timerEvents = new TimerEvents(instance, config, this.#requeue);
    this.#router = new EventRouter(instance, (parent) => this.#worker.running(parent));
    this.#worker = new Worker(instance, (request, outcome) => this.#conclude(request, outcome));
    this.#sweeps = new WorkQueue(1, ({ after, traceparent }) => this.#sweep(after, traceparent));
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
  handle(message: Message, context: EventContext): Promise<Answer> {
    const working =
      message.about === 'object' ? this.#onChange(this.#router.slim(message), context) : this.#work(message, context);
    return this.#answer(message.about, working, context);
  }

  async #answer(about: Message['about'], working: Promise<Progress>, context: EventContext): Promise<Answer> {
    const { done, carried = [], after } = await working;
    const timers = [...carried, ...done.flatMap((one) => one.timers.splice(0))];
    const withoutReply = (): Promise<boolean> => this.#requeue.ringBy(timers);
    const replying = (next: OwnMessage): Answer => ({
      reply: this.#requeue.encode(next, { ...context, hops: context.hops + 1 }),
      withoutReply,
    });
    if (after !== undefined) return replying({ about: 'sweep', after, timers });
    // A 503 cannot carry a reply. Where the failed parent has its own retry, going on with that matters more.
    const leavesRetryToTimer = about === 'sweep' || about === 'alarm' || (about === 'timer' && timers.length > 0);
    const error = done.find((one) => one.error && !(one.error.isRecorded && leavesRetryToTimer))?.error;
    const isHandedOver = (error || context.hops >= MAX_HOPS) && (await withoutReply());
    if (error) return { error: error.message };
    return timers.length === 0 || isHandedOver ? {} : replying({ about: 'timer', timers });
  }

  async #conclude(request: QueuedRequest, outcome: Outcome): Promise<Done> {
    const { namespace, name, traceparent } = request;
    const { wake, interruption } = outcome;
    this.#router.onOutcome(request, outcome);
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

  async #work(message: Exclude<Message, ObjectMessage>, context: EventContext): Promise<Progress> {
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
      case 'alarm': {
        const { isFirstRing } = await this.#requeue.acknowledgeAlarm();
        return isFirstRing ? this.#onSweep('', traceparent) : this.#onAlarm(traceparent);
      }
      case 'sweep':
        return { ...(await this.#onSweep(message.after ?? '', traceparent)), carried: message.timers };
      case 'nothing':
        return { done: [] };
    }
  }

  async #onChange(change: SlimChange, context: EventContext): Promise<Progress> {
    if (isAdapter(change.ref, this.#instance.controller.namespace)) {
      context.standBy('joined');
      return this.#catchUp(context.traceparent);
    }
    let done: Done[] | undefined;
    try {
      done = await this.#enqueue(change, context);
      return { done };
    } finally {
      if (!done || done.some(({ error }) => error)) this.#router.forget(change.ref);
    }
  }

  async #enqueue(change: SlimChange, { traceparent, standBy }: EventContext): Promise<Done[]> {
    const { self, owners, dependants } = await this.#router.route(change, traceparent);
    const isMany = dependants.length > this.#instance.controller.fn.settings.concurrency;
    const requests = [...self, ...owners, ...(isMany ? await this.#spread(dependants, traceparent) : dependants)];
    if (requests.length > 0 && requests.every((request) => this.#worker.isBusyWith(request))) standBy('joined');
    return this.#run(requests, traceparent);
  }

  async #onTimers(timers: Timer[], traceparent: string | undefined): Promise<Progress> {
    const run = (due: Timer[]): Promise<Done[]> => this.#run(due.map(timerRequest), traceparent);
    const runUnattended = async (due: Timer[]): Promise<unknown> =>
      this.#requeue.ringBy((await run(due)).flatMap((one) => one.timers.splice(0)));
    const { due, carried } = await this.#timerEvents.wait(timers, traceparent, runUnattended);
    return { done: await run(due), carried };
  }

  /** An adapter that restarts drops its backlog, and says nothing of what changed meanwhile. */
  #catchUp(traceparent: string | undefined): Promise<Progress> {
    const { clock, draining } = this.#instance;
    const start = Math.ceil((clock.now() + ADAPTER_SETTLES_MS) / CATCH_UP_STEP_MS) * CATCH_UP_STEP_MS;
    const sweepThen = async (): Promise<Progress> => {
      while (clock.now() < start) await clock.sleep(start - clock.now(), draining);
      return this.#onSweep('', traceparent);
    };
    if (this.#catchingUp?.start !== start) this.#catchingUp = { start, progress: sweepThen() };
    return this.#catchingUp.progress;
  }

  async #onSweep(after: string, traceparent: string | undefined): Promise<Progress> {
    const { afterwards, done, ...rest } = await this.#sweeps.add(after, { after, traceparent });
    const last = await this.#takeTurn(afterwards, this.#instance.clock.now() + TURN_MS);
    return { ...rest, done: [...done, ...last.done] };
  }

  async #onAlarm(traceparent: string | undefined): Promise<Progress> {
    const { controller, clock, draining } = this.#instance;
    const horizon = clock.now() + ALARM_SKEW_MS;
    const timers: Timer[] = [];
    const lister = new Lister(traced(controller, traceparent));
    for await (const page of lister.parents()) timers.push(...timersOf(controller, page));
    await this.#requeue.rearm(timers, horizon);
    await this.#requeue.backUp(timers.filter(({ due, isBrief }) => isBrief && due > horizon));
    const ringing = timers.filter(({ due }) => due <= horizon);
    const last = ringing.reduce((latest, { due }) => Math.max(latest, due), 0);
    if (last > clock.now()) await clock.sleep(last - clock.now() + 1, draining);
    const requests = ringing.map((timer) => ({ ...timerRequest(timer), traceparent }));
    const turn = await this.#takeTurn(await this.#spread(requests, traceparent), clock.now() + TURN_MS);
    const failure = lister.transientFailure;
    return { ...turn, done: [...turn.done, ...incomplete(failure && explainError(controller, failure.error))] };
  }

  async #sweep(after: string, traceparent: string | undefined): Promise<Progress & { afterwards: QueuedRequest[] }> {
    const { clock } = this.#instance;
    const [done, afterwards]: [Done[], QueuedRequest[]] = [[], []];
    let end: number | undefined;
    for await (const page of sweep(this.#instance, after, traceparent)) {
      await this.#requeue.rearm(page.timers, clock.now());
      const requests = await this.#spread(page.requests, traceparent);
      afterwards.push(...(await this.#spread(page.afterwards, traceparent)));
      done.push(...incomplete(page.error));
      if (requests.length === 0) continue;
      end ??= clock.now() + TURN_MS;
      const turn = await this.#takeTurn(requests, end);
      done.push(...turn.done);
      if (turn.after !== undefined) return { done, after: turn.after, afterwards };
    }
    return { done, afterwards };
  }

  /** Posts requests to the sink, which spreads them over instances. Returns those that it could not, in order. */
  async #spread(requests: QueuedRequest[], traceparent: string | undefined): Promise<QueuedRequest[]> {
    let isUp = true;
    const left = await inParallel(requests, async (request) => {
      const { namespace, name, cause, thorough } = request;
      if (isUp && (await this.#requeue.post({ about: 'reconcile', namespace, name, cause, thorough }, traceparent)))
        return [];
      isUp = false;
      return [request];
    });
    return left.flat();
  }

  /** Runs requests, in order, for as long as one event may take. */
  async #takeTurn(requests: QueuedRequest[], end: number): Promise<Progress> {
    const { clock, controller, draining } = this.#instance;
    let started = 0;
    const work = async (request: QueuedRequest): Promise<Done[]> => {
      if (request !== requests[started] || (started > 0 && (clock.now() > end || draining.aborted))) return [];
      started++;
      return this.#run([request], request.traceparent);
    };
    const done = (await inParallel(requests, work, controller.fn.settings.concurrency)).flat();
    const last = requests[started - 1];
    return { done, after: last && started < requests.length ? qualifiedName(last) : undefined };
  }

  #run(requests: QueuedRequest[], traceparent: string | undefined): Promise<Done[]> {
    return this.#worker.runAll(requests.map((request) => ({ traceparent, ...request })));
  }
}

/** For a list that failed. What could be listed has been dealt with. */
const incomplete = (message: string | undefined): Done[] =>
  message === undefined ? [] : [{ error: { message, isRecorded: false }, timers: [] }];

const isAdapter = (ref: ObjectRef, home: string): boolean =>
  kindKey(ref) === 'apps/Deployment' && ref.namespace === home && ref.name.startsWith(ADAPTER_PREFIX);
