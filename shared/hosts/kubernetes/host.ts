// Requests come from the function's own watches, and are scheduled with timers that the parents' ledgers set.
import { sweepIntervalOf } from '../../definition/check-settings.ts';
import { explainError, type Instance } from '../../dispatch/instance.ts';
import { ParentIndex } from '../../dispatch/parent-index.ts';
import { type ObjectChange, route } from '../../dispatch/route.ts';
import { sweep } from '../../dispatch/sweep.ts';
import { WorkQueue } from '../../dispatch/work-queue.ts';
import { type Job, Worker } from '../../dispatch/worker.ts';
import type { Message } from '../../events/messages.ts';
import { type LiveObject, qualifiedName, refOf } from '../../kube/objects.ts';
import { parseName } from '../../reconcile/parent/identity.ts';
import { dueOf } from '../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { retryWait } from '../../reconcile/parent/schedule.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import type { Answer, Host } from '../host.ts';
import { Timers } from './timers.ts';
import { startWatch, type Watch, type WatchHandlers, type WatchState, watchesOf } from './watches.ts';

// Watches that break together list again together, and one sweep serves them all.
const SWEEP_AFTER_LIST_MS = 100;
// What could not even be stored is tried again at least every half minute or so.
const MAX_DOUBLINGS = 6;

export class KubernetesHost implements Host {
  readonly #instance: Instance;
  readonly #worker: Worker<void>;
  readonly #sweeps: WorkQueue<undefined, void>;
  readonly #indexes = new Map<Watch, ParentIndex>();
  readonly #timers: Record<'parents' | 'retries' | 'sweep', Timers>;
  /** Interruptions in a row, by parent. */
  readonly #attempts = new Map<string, number>();
  #watches: WatchState[] = [{ problem: 'The watches have not started.' }];
  #failedSweeps = 0;

  constructor(instance: Instance) {
    const { clock, draining } = instance;
    const timers = (): Timers => new Timers(() => clock.now());
    this.#instance = instance;
    this.#timers = { parents: timers(), retries: timers(), sweep: timers() };
    this.#worker = new Worker(
      instance,
      async (job, outcome) => this.#conclude(job, outcome),
      () => draining.aborted,
    );
    this.#sweeps = new WorkQueue(
      1,
      () => this.#sweep(),
      () => undefined,
    );
  }

  async start(): Promise<void> {
    this.#watches = watchesOf(this.#instance.controller).map((watch) => this.#watch(watch));
  }

  whyUnready(): string | undefined {
    return this.#watches.find(({ problem }) => problem)?.problem;
  }

  /** No event is needed, but one may still ask for a reconcile or a sweep, and is answered when that is done. */
  async handle(message: Message): Promise<Answer> {
    if (message.about === 'object') await this.#onChange(message);
    if (message.about === 'sweep') await this.#sweeps.add('', undefined).then(() => this.#worker.idle());
    return {};
  }

  async stop(): Promise<void> {
    await this.#worker.idle();
    for (const timers of Object.values(this.#timers)) timers.clear();
  }

  #watch(watch: Watch): WatchState {
    const { controller, clock, log } = this.#instance;
    let index = new ParentIndex(controller.fn, false);
    const handlers: WatchHandlers = {
      onListStart: () => {
        index = new ParentIndex(controller.fn, false);
        if (watch.isOfParents) this.#indexes.set(watch, index);
      },
      onObject: (operation, object) => {
        if (watch.isOfParents && operation === 'delete') index.delete(qualifiedName(object.metadata));
        else if (watch.isOfParents) this.#note(index, object, operation === 'list');
        // What a list holds is the sweep's to check, at a fraction of the cost.
        if (operation === 'list') return;
        this.#onChange({ operation, ref: refOf(object), object: metadataOf(object) }).catch((error: unknown) => {
          log({ level: 'error', message: explainError(controller, error) });
          this.#sweepAt(clock.now() + retryWait(MAX_DOUBLINGS, 0));
        });
      },
      onListed: () => void this.#sweepAfterLists(),
    };
    return startWatch(this.#instance, watch, handlers, !watch.isOfParents);
  }

  /** The first lists end far apart, and each would start a sweep. */
  async #sweepAfterLists(): Promise<void> {
    await Promise.all(this.#watches.map(({ answered }) => answered));
    this.#sweepAt(this.#instance.clock.now() + SWEEP_AFTER_LIST_MS);
  }

  #note(index: ParentIndex, parent: LiveObject, isListed: boolean): void {
    const { controller, clock } = this.#instance;
    index.set(parent);
    const due = dueOf(ledgerOf(controller.fn, parent));
    // After a restart, those that have passed are a backlog, which the sweep finds.
    if (due > clock.now() || !isListed) this.#wakeAt(qualifiedName(parent.metadata), due);
  }

  #wakeAt(key: string, due: number): void {
    this.#timers.parents.set(key, due, this.#onTimer);
  }

  readonly #onTimer = (key: string): void => void this.#worker.run({ ...parseName(key), cause: 'timer' });

  async #onChange(change: ObjectChange): Promise<void> {
    const { direct, others } = await route(this.#instance.controller, change, async () => [...this.#indexes.values()]);
    // An edit goes ahead of the crowd that read one object, too.
    const isBacklog = others.length > this.#instance.controller.fn.settings.concurrency;
    await Promise.all([...direct, ...others.map((job) => ({ ...job, isBacklog }))].map((job) => this.#worker.run(job)));
  }

  #conclude(job: Job, { parent, wake, interruption }: Outcome): void {
    const { clock } = this.#instance;
    const key = qualifiedName(job);
    // The watch will say the same, unless the parent has lost its labels and is being finalized.
    if (wake) this.#wakeAt(key, wake.due);
    if (!parent && !interruption) this.#wakeAt(key, Infinity);
    const attempts = interruption ? Math.min((this.#attempts.get(key) ?? 0) + 1, MAX_DOUBLINGS) : 0;
    if (attempts > 0) this.#attempts.set(key, attempts);
    else this.#attempts.delete(key);
    const due = attempts > 0 ? clock.now() + retryWait(attempts, Math.random()) : Infinity;
    this.#timers.retries.set(key, due, () => void this.#worker.run({ ...job, cause: 'retry' }));
  }

  #sweepAt(due: number): void {
    if (!this.#instance.draining.aborted) this.#timers.sweep.set('', due, () => void this.#sweeps.add('', undefined));
  }

  async #sweep(): Promise<void> {
    const { controller, clock, log, draining } = this.#instance;
    this.#sweepAt(clock.now() + sweepIntervalOf(controller.fn.settings));
    try {
      const slow: Job[] = [];
      for await (const { jobs, afterwards, timers } of sweep(this.#instance)) {
        if (draining.aborted) return;
        for (const job of jobs) void this.#worker.run(job);
        for (const timer of timers)
          if (timer.due > clock.now()) this.#timers.parents.add(qualifiedName(timer), timer.due, this.#onTimer);
        slow.push(...afterwards);
      }
      for (const job of slow) void this.#worker.run(job);
      this.#failedSweeps = 0;
    } catch (error) {
      log({ level: 'error', message: explainError(controller, error), cause: 'sweep' });
      this.#sweepAt(clock.now() + retryWait(++this.#failedSweeps, Math.random()));
    }
  }
}

/** All that routing needs. */
const metadataOf = ({ apiVersion, kind, metadata }: LiveObject): LiveObject => ({
  apiVersion,
  kind,
  metadata: { ...metadata, managedFields: undefined },
});
