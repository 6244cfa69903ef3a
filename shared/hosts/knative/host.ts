// Requests come as CloudEvents, and are scheduled through the sink, the alarm and replies.
import { ADAPTER_PREFIX } from '../../definition/names.ts';
import { explainError, type Instance, traced } from '../../dispatch/instance.ts';
import { parentPages, type Timer, timersOf } from '../../dispatch/parents.ts';
import { asParent, route } from '../../dispatch/route.ts';
import { sweep } from '../../dispatch/sweep.ts';
import { WorkQueue } from '../../dispatch/work-queue.ts';
import { errorIn, type Job, Worker } from '../../dispatch/worker.ts';
import type { Message, OwnMessage } from '../../events/messages.ts';
import { kindKey, type ObjectRef, qualifiedName } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import type { Answer, Delivery, Host } from '../host.ts';
import { Crowd } from './crowd.ts';
import { Indexes } from './indexes.ts';
import { type KnativeConfig, Requeue } from './requeue.ts';
import { awaitTimers } from './timers.ts';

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
  readonly #crowd: Crowd;
  readonly #indexes: Indexes;
  readonly #worker: Worker<Done>;
  /** One at a time, since each holds every child. */
  readonly #sweeps: WorkQueue<{ after: string; traceparent?: string }, Progress & { afterwards: Job[] }>;
  #catchingUp?: { start: number; progress: Promise<Progress> };

  constructor(instance: Instance, config: KnativeConfig) {
    this.#instance = instance;
    this.#config = config;
    this.#requeue = new Requeue(instance, config);
    this.#crowd = new Crowd(instance, config, this.#requeue);
    this.#indexes = new Indexes(instance);
    this.#worker = new Worker(instance, (job, outcome) => this.#conclude(job, outcome));
    this.#sweeps = new WorkQueue(
      1,
      ({ after, traceparent }) => this.#sweep(after, traceparent),
      (earlier) => earlier,
    );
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
    await this.#crowd.idle();
    await this.#worker.idle();
    this.#indexes.close();
    this.#requeue.close();
  }

  async handle(message: Message, delivery: Delivery): Promise<Answer> {
    const { done, carried = [], after } = await this.#work(message, delivery);
    const timers = [...carried, ...done.flatMap((one) => one.timers.splice(0))];
    const withoutReply = (): Promise<boolean> => this.#requeue.ringBy(timers);
    const replying = (next: OwnMessage): Answer => ({
      reply: this.#requeue.encode(next, { ...delivery, hops: delivery.hops + 1 }),
      withoutReply,
    });
    if (after !== undefined) return replying({ about: 'sweep', after, timers });
    // A 503 cannot carry a reply. Where the failed parent has its own retry, going on with that matters more.
    const leavesRetryToTimer =
      message.about === 'sweep' || message.about === 'alarm' || (message.about === 'timer' && timers.length > 0);
    const error = done.find((one) => one.error && !(one.error.isRecorded && leavesRetryToTimer))?.error;
    const isHandedOver = (error || delivery.hops >= MAX_HOPS) && (await withoutReply());
    if (error) return { error: error.message };
    return timers.length === 0 || isHandedOver ? {} : replying({ about: 'timer', timers });
  }

  async #conclude({ namespace, name, traceparent }: Job, outcome: Outcome): Promise<Done> {
    const { parent, wake, interruption } = outcome;
    if (parent) this.#indexes.note(parent);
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

  async #work(message: Message, { traceparent, standBy }: Delivery): Promise<Progress> {
    const { controller } = this.#instance;
    const run = async (jobs: Job[]): Promise<Progress> => {
      if (jobs.length > 0 && jobs.every((job) => this.#worker.isBusyWith(job))) standBy('joined');
      return { done: await this.#run(jobs.map((job) => ({ ...job, traceparent }))) };
    };
    switch (message.about) {
      case 'object': {
        if (isAdapter(message.ref, controller.namespace)) {
          standBy('joined');
          return this.#catchUp(traceparent);
        }
        const { direct, others } = await route(traced(controller, traceparent), message, () =>
          this.#indexes.for(message.ref),
        );
        if (others.length <= controller.fn.settings.concurrency) return run([...direct, ...others]);
        return run([...direct, ...(await this.#spread(others, traceparent))]);
      }
      case 'reconcile': {
        const parent = asParent(controller, message);
        return run(parent ? [{ ...parent, cause: message.cause, thorough: message.thorough }] : []);
      }
      case 'timer':
        return this.#onTimers(message.timers, { traceparent, standBy });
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

  async #onTimers(
    timers: Timer[],
    { traceparent, standBy }: Pick<Delivery, 'traceparent' | 'standBy'>,
  ): Promise<Progress> {
    const wait = (): ReturnType<typeof awaitTimers> => awaitTimers(this.#instance, this.#config, timers, traceparent);
    const run = (due: Timer[]): Promise<Done[]> => this.#run(due.map((timer) => toJob(timer, traceparent)));
    const unattended = async (): Promise<unknown> => {
      const done = await run((await wait()).due);
      return this.#requeue.ringBy(done.flatMap((one) => one.timers.splice(0)));
    };
    standBy('timer');
    const [only, ...further] = timers;
    const mayKeep = only && further.length === 0 && this.#crowd.isCrowded;
    if (mayKeep && (await this.#crowd.keep(only, unattended))) return { done: [] };
    const { due, carried } = await this.#crowd.hold(wait());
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
    for await (const page of parentPages(traced(controller, traceparent))) timers.push(...timersOf(controller, page));
    await this.#requeue.rearm(timers, horizon);
    await this.#requeue.backUp(timers.filter(({ due, isBrief }) => isBrief && due > horizon));
    const ringing = timers.filter(({ due }) => due <= horizon);
    const last = ringing.reduce((latest, { due }) => Math.max(latest, due), 0);
    if (last > clock.now()) await clock.sleep(last - clock.now() + 1, draining);
    const jobs = ringing.map((timer) => toJob(timer, traceparent));
    return this.#takeTurn(await this.#spread(jobs, traceparent), clock.now() + TURN_MS);
  }

  async #sweep(after: string, traceparent: string | undefined): Promise<Progress & { afterwards: Job[] }> {
    const { clock } = this.#instance;
    const [done, afterwards]: [Done[], Job[]] = [[], []];
    let end: number | undefined;
    for await (const page of sweep(this.#instance, after, traceparent)) {
      await this.#requeue.rearm(page.timers, clock.now());
      const jobs = await this.#spread(page.jobs, traceparent);
      afterwards.push(...(await this.#spread(page.afterwards, traceparent)));
      if (jobs.length === 0) continue;
      end ??= clock.now() + TURN_MS;
      const turn = await this.#takeTurn(jobs, end);
      done.push(...turn.done);
      if (turn.after !== undefined) return { done, after: turn.after, afterwards };
    }
    return { done, afterwards };
  }

  /** Posts jobs to the sink, which spreads them over instances. Returns those that it could not, in order. */
  async #spread(jobs: Job[], traceparent: string | undefined): Promise<Job[]> {
    let isUp = true;
    const left = await inParallel(jobs, async (job) => {
      const { namespace, name, cause, thorough } = job;
      if (isUp && (await this.#requeue.post({ about: 'reconcile', namespace, name, cause, thorough }, traceparent)))
        return [];
      isUp = false;
      return [job];
    });
    return left.flat();
  }

  /** Runs jobs, in order, for as long as one event may take. */
  async #takeTurn(jobs: Job[], end: number): Promise<Progress> {
    const { clock, controller, draining } = this.#instance;
    let started = 0;
    const work = async (job: Job): Promise<Done[]> => {
      if (job !== jobs[started] || (started > 0 && (clock.now() > end || draining.aborted))) return [];
      started++;
      return this.#run([job]);
    };
    const done = (await inParallel(jobs, work, controller.fn.settings.concurrency)).flat();
    const last = jobs[started - 1];
    return { done, after: last && started < jobs.length ? qualifiedName(last) : undefined };
  }

  async #run(jobs: Job[]): Promise<Done[]> {
    return (await Promise.all(jobs.map((job) => this.#worker.run(job)))).flatMap((done) => done ?? []);
  }
}

const isAdapter = (ref: ObjectRef, home: string): boolean =>
  kindKey(ref) === 'apps/Deployment' && ref.namespace === home && ref.name.startsWith(ADAPTER_PREFIX);

const toJob = ({ namespace, name }: Timer, traceparent: string | undefined): Job => ({
  namespace,
  name,
  cause: 'timer',
  traceparent,
});
