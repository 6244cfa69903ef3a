// The watches of `--target kubernetes`, as a source of events for a function on Knative.
import { SERVERLESS_LABEL } from '../../definition/names.ts';
import { WORKLOADS } from '../../definition/release.ts';
import { Informer, type InformerHandlers, type WatchObserver } from '../../dispatch/informer/informer.ts';
import { type WatchSpec, watchSpecsOf } from '../../dispatch/informer/watch-specs.ts';
import { WorkQueue } from '../../dispatch/queue/work-queue.ts';
import type { ObjectChange } from '../../dispatch/routing/object-change.ts';
import { ParentIndex } from '../../dispatch/routing/parent-index.ts';
import { type Routed, requestsIn } from '../../dispatch/routing/route.ts';
import { decode } from '../../events/decode.ts';
import { encode, type Sender } from '../../events/encode.ts';
import { encodeChange } from '../../events/encode-change.ts';
import type { Sink } from '../../events/sink.ts';
import type { KubeClient } from '../../kube/client.ts';
import { MissingKindError, messageOf, unlessKindIsMissing } from '../../kube/errors.ts';
import { canonicalJson, valueAt } from '../../kube/json.ts';
import { objectKey } from '../../kube/objects.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import type { Log } from '../../telemetry/log.ts';
import { SweepGate } from './sweep-gate.ts';
import { asFunction, mayTravelWhole, type WatchedFunction } from './watched-function.ts';

export interface WatcherOptions {
  client: KubeClient;
  sink: Sink;
  /** A ContainerSource's `ceOverrides`. */
  extensions: Record<string, string>;
  watched?: readonly string[];
  log: Log;
  signal: AbortSignal;
  observe?: WatchObserver;
}

interface Outgoing {
  change: ObjectChange;
  isWhole: boolean;
}

const SENT_AT_ONCE = 16;
// Lists end close together, and one sweep serves them all.
const SWEEP_AFTER_LIST_MS = 200;
const SWEEP_AFTER_LOSS_MS = 5000;

/** Sends only the changes that concern one of the function's parents. What it may have missed, it makes good by a sweep. */
export class Watcher {
  readonly #fn: WatchedFunction;
  readonly #options: WatcherOptions;
  readonly #sender: Sender;
  readonly #outbox: WorkQueue<Outgoing, void>;
  readonly #informer: Informer;
  readonly #gate = new SweepGate();
  #owedSweep?: NodeJS.Timeout;
  #sending = 0;

  constructor(fn: WatchedFunction, options: WatcherOptions) {
    const { client, watched, extensions, log, signal, observe } = options;
    this.#fn = fn;
    this.#options = options;
    this.#sender = { functionName: fn.name, extensions };
    this.#outbox = new WorkQueue(
      SENT_AT_ONCE,
      (outgoing) => this.#send(outgoing),
      (_earlier, later) => later,
    );
    const { namespace } = client.connection;
    const controller: Controller = { fn: asFunction(fn), client, watched, namespace, now: () => client.serverTime() };
    // It has no store, and a child's metadata says whose it is.
    const specs = watchSpecsOf(controller).map((spec) =>
      spec.role === 'children' ? { ...spec, isWhole: false } : spec,
    );
    const handlers: InformerHandlers = {
      onChange: (spec, change, route) => this.#onChange(spec, change, route),
      onMissed: () => this.#oweSweep(SWEEP_AFTER_LIST_MS),
      // A kind that is not served has no changes to miss.
      onError: (error) => error instanceof MissingKindError || this.#gate.onChange(),
    };
    const index = new ParentIndex(controller.fn);
    this.#informer = new Informer(specs, { controller, log, signal, index, observe }, handlers);
  }

  get functionName(): string {
    return this.#fn.name;
  }

  whyUnready(): string | undefined {
    return this.#informer.whyUnready();
  }

  get isIdle(): boolean {
    return this.#sending === 0 && !this.#owedSweep;
  }

  /** Takes the ping of the sweep's schedule, or a sweep's reply. It tells the caller nothing, who may be anyone. */
  async handle(headers: Record<string, string>, body: string): Promise<void> {
    const { message } = decode(this.#fn.name, headers, body);
    if (message.about === 'rest') this.#gate.onRest(message);
    if (message.about !== 'sweep') return;
    await this.#readRelease().then(
      (release) => this.#gate.onRelease(release),
      () => this.#gate.onChange(),
    );
    if (this.whyUnready()) this.#gate.onChange();
    const epoch = this.#gate.epochToSweep(this.#options.client.serverTime());
    if (epoch) this.#sendSweep(epoch);
  }

  /** A new image or pinned traffic changes nothing that is watched. */
  async #readRelease(): Promise<string> {
    const { client } = this.#options;
    const { name, operator = name } = this.#fn;
    const ref = { ...WORKLOADS.knative, namespace: client.connection.namespace, name: operator };
    const service = await client.get(ref).catch(unlessKindIsMissing);
    return canonicalJson([
      service?.metadata.uid,
      service?.metadata.generation,
      valueAt(service, ['status', 'traffic']),
    ]);
  }

  #sendSweep(epoch?: string): void {
    this.#track(this.#options.sink.post(encode(this.#sender, { about: 'sweep', timers: [], epoch }, { hops: 0 })));
  }

  #onChange({ role, type }: WatchSpec, change: ObjectChange, route: Routed): void {
    // Also for a new due time, which is sent to nobody.
    if (role === 'parents') this.#gate.onChange();
    const { operation, ref, object } = change;
    const isSent = (role !== 'parents' || this.#fn.sendsParents) && !object?.metadata.labels?.[SERVERLESS_LABEL];
    if (!isSent || requestsIn(route).length === 0) return;
    this.#gate.onChange();
    const isWhole = role !== 'reads' && mayTravelWhole(type);
    const outgoing = { change: isWhole ? change : { operation, ref }, isWhole };
    const placement = { lane: route.self[0]?.lane, namespace: ref.namespace };
    const key = `${operation} ${role} ${objectKey(ref)}`;
    this.#track(this.#outbox.add(key, outgoing, placement));
  }

  async #send({ change, isWhole }: Outgoing): Promise<void> {
    const { client, sink, signal } = this.#options;
    if (!signal.aborted) await sink.post(encodeChange(this.#sender, change, isWhole, client.connection.server.origin));
  }

  #oweSweep(delayMs: number): void {
    const { signal } = this.#options;
    this.#gate.onChange();
    this.#owedSweep ??= setTimeout(() => {
      this.#owedSweep = undefined;
      if (!signal.aborted) this.#sendSweep();
    }, delayMs).unref();
  }

  #track(sending: Promise<void>): void {
    this.#sending++;
    const lose = (error: unknown): void => {
      if (!this.#owedSweep) this.#options.log({ level: 'warn', message: `${messageOf(error)} A sweep will follow.` });
      this.#oweSweep(SWEEP_AFTER_LOSS_MS);
    };
    void sending.catch(lose).finally(() => this.#sending--);
  }
}
