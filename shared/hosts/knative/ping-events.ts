// The sweep and the alarm, which go through all parents. What they find is spread over the instances. Without a sink
// it is reconciled here, for as long as one event may take.
import { Census } from '../../dispatch/census.ts';
import { explainError, type Instance, traced } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import { WorkQueue } from '../../dispatch/queue/work-queue.ts';
import type { Worker } from '../../dispatch/queue/worker.ts';
import { Lister } from '../../dispatch/sweep/lister.ts';
import { sweep } from '../../dispatch/sweep/sweep.ts';
import { type Timer, timerRequest, timersOf } from '../../dispatch/timer.ts';
import { qualifiedName } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { assertInstalled } from '../../reconcile/writer/installed-release.ts';
import type { Conclusion, EventResult } from './event-result.ts';
import type { Requeuer } from './requeue.ts';

type Swept = EventResult & { afterwards: QueuedRequest[]; restsUntil?: number };

// Well within the time for which a Trigger waits for its answer.
const TURN_MS = 20_000;
// How far this instance's clock may be behind that of the PingSource.
const ALARM_SKEW_MS = 2500;
// An adapter is Ready a little before it watches. The several events of one restart mostly share a step.
const ADAPTER_SETTLES_MS = 5000;
const CATCH_UP_STEP_MS = 10_000;

export class PingEvents {
  readonly #instance: Instance;
  readonly #requeue: Requeuer;
  readonly #worker: Worker<Conclusion>;
  /** One at a time, since each holds every child. */
  readonly #sweeps: WorkQueue<{ after: string; traceparent?: string }, Swept>;
  #catchingUp?: { start: number; progress: Promise<EventResult> };

  constructor(instance: Instance, requeue: Requeuer, worker: Worker<Conclusion>) {
    this.#instance = instance;
    this.#requeue = requeue;
    this.#worker = worker;
    this.#sweeps = new WorkQueue(1, ({ after, traceparent }) => this.#sweep(after, traceparent));
  }

  async onSweep(after: string, traceparent: string | undefined, epoch?: string): Promise<EventResult> {
    const swept = await this.#sweeps.add(after, { after, traceparent });
    const last = await this.#takeTurn(swept.afterwards, this.#instance.clock.now() + TURN_MS);
    const until = swept.restsUntil;
    const rest = epoch && until && (await this.#isInstalled()) ? { epoch, until } : undefined;
    return { done: [...swept.done, ...last.done], after: swept.after, rest };
  }

  async onAlarm(traceparent: string | undefined): Promise<EventResult> {
    const { controller, clock, draining } = this.#instance;
    const { isFirstRing } = await this.#requeue.acknowledgeAlarm();
    if (isFirstRing) return this.onSweep('', traceparent);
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
    const turn = await this.#takeTurn(await this.#requeue.spread(requests, traceparent), clock.now() + TURN_MS);
    const failure = lister.transientFailure;
    return { ...turn, done: [...turn.done, ...incomplete(failure && explainError(controller, failure.error))] };
  }

  /** An adapter that restarts drops its backlog, and says nothing of what changed meanwhile. */
  catchUp(traceparent: string | undefined): Promise<EventResult> {
    const { clock, draining } = this.#instance;
    const start = Math.ceil((clock.now() + ADAPTER_SETTLES_MS) / CATCH_UP_STEP_MS) * CATCH_UP_STEP_MS;
    const sweepThen = async (): Promise<EventResult> => {
      while (clock.now() < start) await clock.sleep(start - clock.now(), draining);
      return this.onSweep('', traceparent);
    };
    if (this.#catchingUp?.start !== start) this.#catchingUp = { start, progress: sweepThen() };
    return this.#catchingUp.progress;
  }

  /** A replaced Revision may still get some traffic. That it finds nothing to do says nothing of its successor. */
  #isInstalled(): Promise<boolean> {
    return assertInstalled(this.#instance.controller, 'The sweep').then(
      () => true,
      () => false,
    );
  }

  async #sweep(after: string, traceparent: string | undefined): Promise<Swept> {
    const { clock, controller, metrics } = this.#instance;
    const census = new Census(controller.fn);
    let isWhole = true;
    const [done, afterwards]: [Conclusion[], QueuedRequest[]] = [[], []];
    let end: number | undefined;
    let restsUntil: number | undefined;
    for await (const page of sweep(this.#instance, after, traceparent)) {
      for (const parent of page.parents) census.set(parent);
      if (page.error) isWhole = false;
      restsUntil = page.restsUntil;
      await this.#requeue.rearm(page.timers, clock.now());
      const requests = await this.#requeue.spread(page.requests, traceparent);
      afterwards.push(...(await this.#requeue.spread(page.afterwards, traceparent)));
      done.push(...incomplete(page.error));
      if (requests.length === 0) continue;
      end ??= clock.now() + TURN_MS;
      const turn = await this.#takeTurn(requests, end);
      done.push(...turn.done);
      if (turn.after !== undefined) return { done, after: turn.after, afterwards };
    }
    if (isWhole) census.publish(metrics);
    return { done, afterwards, restsUntil };
  }

  /** Runs requests, in order, for as long as one event may take. */
  async #takeTurn(requests: QueuedRequest[], end: number): Promise<EventResult> {
    const { clock, controller, draining } = this.#instance;
    let started = 0;
    const work = async (request: QueuedRequest): Promise<Conclusion[]> => {
      if (request !== requests[started] || (started > 0 && (clock.now() > end || draining.aborted))) return [];
      started++;
      return this.#worker.runAll([request]);
    };
    const done = (await inParallel(requests, work, controller.fn.settings.concurrency)).flat();
    const last = requests[started - 1];
    return { done, after: last && started < requests.length ? qualifiedName(last) : undefined };
  }
}

/** For a list that failed. What could be listed has been dealt with. */
const incomplete = (message: string | undefined): Conclusion[] =>
  message === undefined ? [] : [{ error: { message, isRecorded: false }, timers: [] }];
