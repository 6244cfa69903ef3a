import { describe, qualifiedName } from '../../kube/objects.ts';
import { stillHold } from '../../reconcile/observe/premises.ts';
import { type ParentName, parentRef } from '../../reconcile/parent/identity.ts';
import { type Outcome, reconcile } from '../../reconcile/reconcile.ts';
import { describeAction, regenerationWarning } from '../../reconcile/status/announce.ts';
import { shorten } from '../../reconcile/status/conditions.ts';
import type { LogEntry } from '../../telemetry/log.ts';
import { traceIdOf } from '../../telemetry/trace.ts';
import { explainError, type Instance, traced } from '../instance.ts';
import { Echoes } from './echoes.ts';
import { mergeRequests, type QueuedRequest } from './queued-request.ts';
import { WorkQueue } from './work-queue.ts';

/** What the host makes of a reconcile. It is called once, however many requests merged into that. */
export type Conclude<Conclusion> = (request: QueuedRequest, outcome: Outcome) => Conclusion | Promise<Conclusion>;

/** Reconciles parents, a bounded number at a time and each in at most one run and one rerun. */
export class Worker<Conclusion> {
  readonly #instance: Instance;
  readonly #conclude: Conclude<Conclusion>;
  readonly #queue: WorkQueue<QueuedRequest, Conclusion | undefined>;
  readonly #isWanted: (parent: string) => boolean;
  readonly #echoes = new Echoes();
  /** By their last run. */
  readonly #batches = new WeakMap<object, { runs: unknown[]; all: Promise<Conclusion[]> }>();

  /** @param isWanted Asked with a parent's qualified name when a request comes, and again at its turn. */
  constructor(instance: Instance, conclude: Conclude<Conclusion>, isWanted: (parent: string) => boolean = () => true) {
    this.#isWanted = isWanted;
    this.#instance = instance;
    this.#conclude = conclude;
    this.#queue = new WorkQueue(
      instance.controller.fn.settings.concurrency,
      (request) => this.#atItsTurn(request),
      mergeRequests,
    );
  }

  /** Not async, so that requests which merge get the same promise, and hold no memory of their own. */
  run(request: QueuedRequest): Promise<Conclusion | undefined> {
    const key = qualifiedName(request);
    if (!this.#isWanted(key)) return Promise.resolve(undefined);
    // An event can overtake the answer to the write that caused it.
    const running = request.version && this.#queue.running(key);
    return running ? running.then(() => this.#unlessEcho(key, request)) : this.#unlessEcho(key, request);
  }

  /** Callers that wait for the very same runs get the same promise too, as the events of one shared object do. */
  runAll(requests: readonly QueuedRequest[]): Promise<Conclusion[]> {
    const runs = requests.map((request) => this.run(request));
    const last = runs.at(-1);
    if (!last) return Promise.resolve([]);
    const joined = this.#batches.get(last);
    if (joined?.runs.length === runs.length && joined.runs.every((run, at) => run === runs[at])) return joined.all;
    const all = Promise.all(runs).then((results) => results.filter((done) => done !== undefined));
    this.#batches.set(last, { runs, all });
    return all;
  }

  /** The qualified names of the parents that are being reconciled. */
  get busyWith(): string[] {
    return this.#queue.runningKeys;
  }

  /** Whether a request for this parent would only join another. */
  isBusyWith(parent: ParentName): boolean {
    return this.#queue.has(qualifiedName(parent));
  }

  idle(): Promise<void> {
    return this.#queue.idle();
  }

  #unlessEcho(key: string, request: QueuedRequest): Promise<Conclusion | undefined> {
    const { clock, metrics } = this.#instance;
    const premises = request.version ? this.#echoes.take(request.version, clock.now()) : undefined;
    if (premises?.length !== 0) return this.#queue.add(key, premises ? { ...request, premises } : request, request);
    metrics.add('stillpoint_echoes_total');
    return Promise.resolve(undefined);
  }

  /** What marks a request as a possible echo ends here, or a retry of it could be found needless. */
  async #atItsTurn({ premises, version: _checked, ...request }: QueuedRequest): Promise<Conclusion | undefined> {
    const { controller, metrics } = this.#instance;
    if (!this.#isWanted(qualifiedName(request))) return undefined;
    if (!premises || !(await stillHold(traced(controller, request.traceparent), premises)))
      return this.#perform(request);
    metrics.add('stillpoint_echoes_total');
    return undefined;
  }

  async #perform(request: QueuedRequest): Promise<Conclusion> {
    const { controller, clock, tracer, log, metrics } = this.#instance;
    const started = performance.now();
    const span = tracer.start(`reconcile ${controller.fn.resource.kind}`, request.traceparent);
    const outcome = await reconcile(traced(controller, span.traceparent), request);
    for (const echo of outcome.echoes ?? []) this.#echoes.expect(echo, clock.now());
    for (const { action, kind } of outcome.actions) metrics.add('stillpoint_child_changes_total', { action, kind });
    const done = await this.#conclude({ ...request, traceparent: span.traceparent }, outcome);

    const subject = describe(parentRef(controller.fn, request));
    for (const message of [outcome.warning, regenerationWarning(outcome.actions)?.message]) {
      if (message) log({ level: 'warn', message, parent: subject });
    }
    const error = errorIn(this.#instance, outcome);
    const entry: LogEntry = outcome.interruption
      ? { level: 'error', outcome: 'failed', message: error ?? '' }
      : toLogEntry(outcome, request.namespace);
    const elapsed = performance.now() - started;
    const { cause } = request;
    metrics.add('stillpoint_reconciles_total', { outcome: entry.outcome ?? '' });
    metrics.observeDuration(elapsed / 1000);
    span.end({ 'stillpoint.parent': subject, 'stillpoint.cause': cause, 'stillpoint.outcome': entry.outcome }, error);
    // A poll that finds nothing is no news, and there may be thousands a minute.
    const level = entry.outcome === 'unchanged' && request.lane === 'timer' ? 'debug' : entry.level;
    const traceId = traceIdOf(span.traceparent);
    log(Object.assign(entry, { level, parent: subject, cause, durationMs: Math.round(elapsed), traceId }));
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
