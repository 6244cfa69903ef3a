// Requests come from the function's own watches, and are scheduled with timers that the parents' ledgers set.
import { Census } from '../../dispatch/census.ts';
import { Informer, type WatchObserver } from '../../dispatch/informer/informer.ts';
import { type WatchSpec, watchSpecsOf } from '../../dispatch/informer/watch-specs.ts';
import { WatchedStore } from '../../dispatch/informer/watched-store.ts';
import type { Instance } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import { Worker } from '../../dispatch/queue/worker.ts';
import { readChanged } from '../../dispatch/routing/object-change.ts';
import { ParentIndex } from '../../dispatch/routing/parent-index.ts';
import { isInReach, requestsIn, route } from '../../dispatch/routing/route.ts';
import { type Timer, timerRequest, timersOf } from '../../dispatch/timer.ts';
import type { Message } from '../../events/messages.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import type { Operation } from '../../kube/reflector.ts';
import { parseName } from '../../reconcile/parent/identity.ts';
import { retryWait } from '../../reconcile/parent/schedule.ts';
import type { Outcome } from '../../reconcile/reconcile.ts';
import type { EventAnswer, Host } from '../host.ts';
import { type ReplicaIdentity, Replicas } from './replicas.ts';
import { Sweeper } from './sweeper.ts';
import { Timers } from './timers.ts';

// What could not even be stored is tried again at least every half minute or so.
const MAX_DOUBLINGS = 6;
const PROMPT_ATTEMPTS = 3;

/** For `dev` and the test kit, which must know when all is still. */
export interface WatchTap {
  observe: WatchObserver;
  /** While it is, no change causes a request. */
  isMuted(): boolean;
}

export interface DeploymentHostOptions {
  storeBytes: number;
  replica?: ReplicaIdentity;
  tap?: WatchTap;
}

export class DeploymentHost implements Host {
  readonly #instance: Instance;
  readonly #specs: WatchSpec[];
  readonly #store: WatchedStore;
  readonly #index: ParentIndex;
  readonly #census: Census;
  readonly #replicas: Replicas;
  readonly #worker: Worker<void>;
  readonly #sweeper: Sweeper;
  /** The due times that ledgers hold. */
  readonly #timers: Timers;
  /** For reconciles that ended in an error which is in no ledger. */
  readonly #retries: Timers;
  readonly #interrupted = new Map<string, { request: QueuedRequest; attempts: number }>();
  readonly #tap?: WatchTap;
  #informer?: Informer;

  constructor(instance: Instance, { storeBytes, replica, tap }: DeploymentHostOptions) {
    const { controller, clock, draining } = instance;
    this.#instance = instance;
    this.#tap = tap;
    this.#specs = watchSpecsOf(controller);
    this.#store = new WatchedStore(this.#specs, storeBytes);
    this.#index = new ParentIndex(controller.fn);
    this.#census = new Census(controller.fn);
    this.#census.publish(instance.metrics);
    const withStore = { ...instance, controller: { ...controller, store: this.#store } };
    this.#replicas = new Replicas(instance, replica, () => this.#sweeper.soon());
    this.#worker = new Worker(
      withStore,
      (request, outcome) => this.#conclude(request, outcome),
      (parent) => !draining.aborted && this.#replicas.isOurs(parent),
    );
    this.#sweeper = new Sweeper(withStore, {
      onRequest: (request) => void this.#worker.run(request),
      onTimer: (timer) => this.#ensure(timer),
    });
    this.#timers = new Timers(clock, (key) => this.#worker.run(timerRequest(parseName(key))));
    this.#retries = new Timers(clock, (key) => this.#retry(key));
  }

  async start(): Promise<void> {
    const { controller, log, draining } = this.#instance;
    await this.#replicas.start();
    let hasStarted = false;
    this.#informer = new Informer(
      this.#specs,
      { controller, log, signal: draining, index: this.#index, store: this.#store, observe: this.#tap?.observe },
      {
        onListStart: (spec) => {
          if (spec.role === 'parents') this.#census.clear(spec.namespace);
        },
        onObject: (spec, operation, object) => this.#note(spec, operation, object),
        onChange: (_spec, _change, route) => {
          if (this.#tap?.isMuted()) return;
          for (const request of requestsIn(route)) void this.#worker.run(request);
        },
        onMissed: () => hasStarted && this.#sweeper.soon(),
      },
    );
    // The watches start far apart, and one sweep serves them all.
    void this.#informer.started.then(() => {
      hasStarted = true;
      if (!draining.aborted) void this.#sweeper.now();
    });
  }

  /** What is under way or due, in words. Of the retries that no ledger holds, only the first few count. */
  get work(): string[] {
    const { controller, clock } = this.#instance;
    const retried = [...this.#interrupted].flatMap(([key, { attempts }]) => (attempts < PROMPT_ATTEMPTS ? key : []));
    const parents = [...this.#worker.busyWith, ...this.#timers.dueBy(clock.now()), ...retried];
    return [
      ...parents.map((key) => `${controller.fn.resource.kind} ${key}`),
      ...(this.#sweeper.isBusy ? [`the sweep of ${controller.fn.name}`] : []),
    ];
  }

  whyUnready(): string | undefined {
    return this.#informer ? this.#informer.whyUnready() : 'The watches have not started.';
  }

  /** No event is needed, but one may still ask for a reconcile or a sweep, and is answered when that is done. */
  async handle(message: Message): Promise<EventAnswer> {
    const { controller } = this.#instance;
    if (message.about === 'sweep') await this.#sweeper.now().then(() => this.#worker.idle());
    if (message.about === 'object' && isInReach(controller, message)) {
      const change = { ...message, object: message.object ?? (await readChanged(controller, message.ref)) };
      const requests = requestsIn(route(controller, change, [this.#index]));
      await this.#worker.runAll(requests.map((request) => ({ ...request, readsLive: true })));
    }
    return {};
  }

  async stop(): Promise<void> {
    for (const each of [this.#sweeper, this.#timers, this.#retries]) each.stop();
    await this.#worker.idle();
  }

  #note({ role }: WatchSpec, operation: Operation, object: LiveObject): void {
    const { controller } = this.#instance;
    if (role !== 'parents') return;
    if (operation === 'delete') {
      this.#census.delete(object.metadata);
      return;
    }
    this.#census.set(object);
    const [timer] = timersOf(controller, [object]);
    if (operation !== 'list') this.#timers.set(qualifiedName(object.metadata), timer?.due ?? Infinity);
    else if (timer) this.#ensure(timer);
  }

  /** Those that have passed, as after a restart, are a backlog, which the sweep finds. */
  #ensure(timer: Timer): void {
    if (timer.due > this.#instance.clock.now()) this.#timers.ringBy(qualifiedName(timer), timer.due);
  }

  #conclude(request: QueuedRequest, { parent, wake, interruption }: Outcome): void {
    const { controller, clock } = this.#instance;
    const key = qualifiedName(request);
    // The watch will say the same, unless the parent has lost its labels and is being finalized.
    if (wake) this.#timers.ringBy(key, wake.due);
    else if (parent) for (const timer of timersOf(controller, [parent])) this.#ensure(timer);
    else if (!interruption) this.#timers.set(key, Infinity);

    const earlier = this.#interrupted.get(key);
    if (!interruption) {
      this.#interrupted.delete(key);
      this.#retries.set(key, Infinity);
      return;
    }
    const attempts = Math.min((earlier?.attempts ?? 0) + 1, MAX_DOUBLINGS);
    this.#interrupted.set(key, { request, attempts });
    this.#retries.set(key, clock.now() + retryWait(attempts, Math.random()));
  }

  #retry(key: string): void {
    const request = this.#interrupted.get(key)?.request;
    if (request && this.#replicas.isOurs(key)) void this.#worker.run({ ...request, cause: 'retry', lane: 'timer' });
    else this.#interrupted.delete(key);
  }
}
