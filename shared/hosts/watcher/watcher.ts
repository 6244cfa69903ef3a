// The watches of `--target kubernetes`, as a source of events for a function on Knative.
import { SERVERLESS_LABEL } from '../../definition/names.ts';
import { ParentIndex } from '../../dispatch/parent-index.ts';
import { type ObjectChange, route } from '../../dispatch/route.ts';
import { WorkQueue } from '../../dispatch/work-queue.ts';
import { encode, type Sender } from '../../events/encode.ts';
import { encodeChange } from '../../events/encode-change.ts';
import type { Sink } from '../../events/sink.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf } from '../../kube/errors.ts';
import { type LiveObject, objectKey, qualifiedName, refOf } from '../../kube/objects.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import type { Log } from '../../telemetry/log.ts';
import { startWatch, type Watch, type WatchHandlers, type WatchState, watchesOf } from '../kubernetes/watches.ts';
import { asFunction, mayTravelWhole, type Outline } from './outline.ts';

export interface WatcherOptions {
  client: KubeClient;
  sink: Sink;
  /** A ContainerSource's `ceOverrides`. */
  extensions: Record<string, string>;
  watched?: readonly string[];
  log: Log;
  signal: AbortSignal;
  /** Is told of everything that a watch sees, after the watcher. */
  observe?(watch: Watch): Partial<WatchHandlers>;
}

interface News extends ObjectChange {
  object: LiveObject;
  isWhole: boolean;
}

const SENT_AT_ONCE = 16;
// Lists end close together, and one sweep serves them all.
const SWEEP_AFTER_LIST_MS = 200;
const SWEEP_AFTER_LOSS_MS = 5000;

/** Sends only the changes that concern one of the function's parents. What it may have missed, it makes good by a sweep. */
export class Watcher {
  readonly #outline: Outline;
  readonly #options: WatcherOptions;
  readonly #controller: Controller;
  readonly #sender: Sender;
  readonly #indexes = new Map<Watch, ParentIndex>();
  readonly #outbox: WorkQueue<News, void>;
  readonly #watches: WatchState[];
  #owedSweep?: NodeJS.Timeout;
  #sending = 0;

  constructor(outline: Outline, options: WatcherOptions) {
    const { client, watched, extensions } = options;
    this.#outline = outline;
    this.#options = options;
    this.#controller = {
      fn: asFunction(outline),
      client,
      watched,
      namespace: client.connection.namespace,
      now: Date.now,
    };
    this.#sender = { functionName: outline.name, extensions };
    this.#outbox = new WorkQueue(
      SENT_AT_ONCE,
      (news) => this.#pass(news),
      (_earlier, later) => later,
    );
    this.#watches = watchesOf(this.#controller).map((watch) => this.#watch(watch));
  }

  whyUnready(): string | undefined {
    return this.#watches.find(({ problem }) => problem)?.problem;
  }

  get isIdle(): boolean {
    return this.#sending === 0 && !this.#owedSweep;
  }

  #watch(watch: Watch): WatchState {
    const { log, signal, observe } = this.#options;
    const observer = observe?.(watch);
    const isWhole =
      (watch.isOfParents || this.#outline.owns.some((kind) => kind === watch.type)) && mayTravelWhole(watch.type);
    const isSent = !watch.isOfParents || this.#outline.sendsParents;
    return startWatch({ controller: this.#controller, log, draining: signal }, watch, {
      onListStart: () => {
        if (watch.isOfParents) this.#indexes.set(watch, new ParentIndex(this.#controller.fn, false));
        observer?.onListStart?.();
      },
      onObject: (operation, object) => {
        if (operation === 'delete') this.#indexes.get(watch)?.delete(qualifiedName(object.metadata));
        else this.#indexes.get(watch)?.set(object);
        if (isSent && operation !== 'list' && !object.metadata.labels?.[SERVERLESS_LABEL]) {
          const ref = refOf(object);
          this.#track(
            this.#outbox.add(`${operation} ${isWhole} ${objectKey(ref)}`, { operation, ref, object, isWhole }),
          );
        }
        observer?.onObject?.(operation, object);
      },
      onListed: () => this.#oweSweep(SWEEP_AFTER_LIST_MS),
    });
  }

  async #pass({ isWhole, ...change }: News): Promise<void> {
    const { client, sink, signal } = this.#options;
    if (signal.aborted) return;
    const { direct, others } = await route(this.#controller, change, async () => [...this.#indexes.values()]);
    if (direct.length + others.length === 0) return;
    await sink.post(encodeChange(this.#sender, change, isWhole, client.connection.server.origin));
  }

  #oweSweep(delayMs: number): void {
    const { sink, signal } = this.#options;
    this.#owedSweep ??= setTimeout(() => {
      this.#owedSweep = undefined;
      if (!signal.aborted) this.#track(sink.post(encode(this.#sender, { about: 'sweep', timers: [] }, { hops: 0 })));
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
