import { describe, type KubeObject, qualifiedName } from '../kube/objects.ts';
import { type ParentName, parentRef } from '../reconcile/parent/identity.ts';
import { type Outcome, type Request, reconcile } from '../reconcile/reconcile.ts';
import { describeAction, regenerationWarning } from '../reconcile/status/announce.ts';
import { shorten } from '../reconcile/status/conditions.ts';
import type { LogEntry } from '../telemetry/log.ts';
import { traceIdOf } from '../telemetry/trace.ts';
import { Echoes } from './echoes.ts';
import { explainError, type Instance, traced } from './instance.ts';
import { WorkQueue } from './work-queue.ts';

export interface Job extends Request {
  traceparent?: string;
  /** The version of an object that asked for it. If this process wrote that, there is nothing to do. */
  unlessEchoOf?: KubeObject;
  /** It waits for every job that is not. */
  isBacklog?: boolean;
}

/** What the host makes of a reconcile. It is called once, however many jobs merged into that. */
export type Conclude<Done> = (job: Job, outcome: Outcome) => Promise<Done>;

// Enough for a burst of events for one parent. Beyond it a search by label is cheaper than a read of each.
const MAX_CANDIDATES = 50;

function merge(earlier: Job, later: Job): Job {
  const candidates = [...(earlier.candidates ?? []), ...(later.candidates ?? [])];
  return {
    ...earlier,
    candidates: candidates.slice(0, MAX_CANDIDATES),
    thorough: earlier.thorough || later.thorough || candidates.length > MAX_CANDIDATES,
    isOrphaning: earlier.isOrphaning || later.isOrphaning,
  };
}

/** Reconciles parents, a bounded number at a time and each in at most one run and one rerun. */
export class Worker<Done> {
  readonly #instance: Instance;
  readonly #conclude: Conclude<Done>;
  readonly #echoes = new Echoes();
  readonly #queue: WorkQueue<Job, Done | undefined>;

  /** @param isCancelled Whether to drop the jobs that have not begun. */
  constructor(instance: Instance, conclude: Conclude<Done>, isCancelled: () => boolean = () => false) {
    this.#instance = instance;
    this.#conclude = conclude;
    const work = async (job: Job): Promise<Done | undefined> => (isCancelled() ? undefined : this.#perform(job));
    this.#queue = new WorkQueue(instance.controller.fn.settings.concurrency, work, merge);
  }

  async run({ unlessEchoOf, ...job }: Job): Promise<Done | undefined> {
    const key = qualifiedName(job);
    if (!unlessEchoOf) return this.#queue.add(key, job, job.isBacklog);
    // An event can overtake the answer to the write that caused it.
    await this.#queue.running(key);
    if (this.#echoes.take(unlessEchoOf, this.#instance.clock.now())) {
      this.#instance.metrics.add('stillpoint_echoes_total');
      return undefined;
    }
    return this.#queue.add(key, job);
  }

  /** Whether a job for this parent would only join another. */
  isBusyWith(parent: ParentName): boolean {
    return this.#queue.has(qualifiedName(parent));
  }

  idle(): Promise<void> {
    return this.#queue.idle();
  }

  async #perform(job: Job): Promise<Done> {
    const { controller, tracer, clock, log, metrics } = this.#instance;
    const started = performance.now();
    const span = tracer.start(`reconcile ${controller.fn.resource.kind}`, job.traceparent);
    const outcome = await reconcile(traced(controller, span.traceparent), job);
    for (const written of outcome.echoes ?? []) this.#echoes.expect(written, clock.now());
    for (const { action, kind } of outcome.actions) metrics.add('stillpoint_child_changes_total', { action, kind });
    const done = await this.#conclude({ ...job, traceparent: span.traceparent }, outcome);

    const subject = describe(parentRef(controller.fn, job));
    for (const message of [outcome.warning, regenerationWarning(outcome.actions)?.message]) {
      if (message) log({ level: 'warn', message, parent: subject });
    }
    const error = errorIn(this.#instance, outcome);
    const entry: LogEntry = outcome.interruption
      ? { level: 'error', outcome: 'failed', message: error ?? '' }
      : toLogEntry(outcome, job.namespace);
    const elapsed = performance.now() - started;
    const { cause } = job;
    metrics.add('stillpoint_reconciles_total', { outcome: entry.outcome ?? '' });
    metrics.observeDuration(elapsed / 1000);
    span.end({ 'stillpoint.parent': subject, 'stillpoint.cause': cause, 'stillpoint.outcome': entry.outcome }, error);
    log({ ...entry, parent: subject, cause, durationMs: Math.round(elapsed), traceId: traceIdOf(span.traceparent) });
    return done;
  }
}

/** The transient error in which a reconcile ended. */
export function errorIn({ controller }: Instance, { interruption, condition }: Outcome): string | undefined {
  if (interruption) return explainError(controller, interruption.error);
  return condition?.kind === 'retrying' ? condition.message : undefined;
}

const OUTCOMES = { retrying: 'failed', stalled: 'refused', paused: 'paused' } as const;

function toLogEntry({ parent, condition, actions, stack }: Outcome, home: string | undefined): LogEntry {
  const changes = actions.length > 0 ? actions.map((action) => describeAction(action, home)) : undefined;
  const reason = condition?.reason;
  if (condition && condition.kind !== 'waiting') {
    const level = condition.kind === 'retrying' ? 'error' : condition.kind === 'stalled' ? 'warn' : 'info';
    return { level, outcome: OUTCOMES[condition.kind], reason, message: shorten(condition.message), changes, stack };
  }
  if (changes) return { level: 'info', outcome: 'changed', reason, message: shorten(changes.join(', ')), changes };
  if (condition && reason !== 'Progressing')
    return { level: 'info', outcome: 'waiting', reason, message: condition.message };
  return { level: 'info', outcome: parent ? 'unchanged' : 'gone', reason, message: condition?.message ?? '' };
}
