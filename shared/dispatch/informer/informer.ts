// Runs a reflector for each watch. What they deliver goes into the store and the index, and is then routed.
import { toSelector } from '../../kube/labels.ts';
import { describe, type LiveObject, qualifiedName, refOf } from '../../kube/objects.ts';
import { type Operation, type ReflectorHandlers, reflect } from '../../kube/reflector.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import type { Log } from '../../telemetry/log.ts';
import { explainError } from '../instance.ts';
import { type Fingerprint, fingerprintOf, relevanceOf } from '../routing/fingerprint.ts';
import type { ObjectChange } from '../routing/object-change.ts';
import type { ParentIndex } from '../routing/parent-index.ts';
import { type Routed, route } from '../routing/route.ts';
import { firstProblem, WatchHealth } from './watch-health.ts';
import { needsList, type WatchSpec } from './watch-specs.ts';
import type { WatchedStore } from './watched-store.ts';

export interface InformerOptions {
  controller: Controller;
  log: Log;
  signal: AbortSignal;
  index: ParentIndex;
  store?: WatchedStore;
  observe?: WatchObserver;
}

/** Gives handlers that are told of all that a watch covers, whether or not routing needs it. */
export type WatchObserver = (spec: WatchSpec) => Pick<ReflectorHandlers, 'onListStart' | 'onObject'>;

export interface InformerHandlers {
  onListStart?(spec: WatchSpec): void;
  /** For each change, and for what exists at the start if the watch `needsList`. */
  onObject?(spec: WatchSpec, operation: Operation, object: LiveObject): void;
  /** What a list holds is no change. It is the sweep's to check, at a fraction of the cost. */
  onChange?(spec: WatchSpec, change: ObjectChange, route: Routed): void;
  /** Changes may have been missed: a watch has started anew or found that there is no such kind, or an event has failed. */
  onMissed?(): void;
  onError?(error: unknown): void;
}

export class Informer {
  /** Resolves once each watch has synced or failed. */
  readonly started: Promise<unknown>;
  readonly #options: InformerOptions;
  readonly #handlers: InformerHandlers;
  readonly #watches: WatchHealth[];

  /** It runs until the signal aborts. */
  constructor(specs: readonly WatchSpec[], options: InformerOptions, handlers: InformerHandlers) {
    this.#options = options;
    this.#handlers = handlers;
    this.#watches = specs.map((spec) => new WatchHealth(spec, options));
    this.started = Promise.all(this.#watches.map((watch) => new Promise<void>((answer) => this.#run(watch, answer))));
  }

  whyUnready(): string | undefined {
    return firstProblem(this.#watches);
  }

  #run(health: WatchHealth, answer: () => void): void {
    const { controller, log, signal, index, store, observe } = this.#options;
    const { spec } = health;
    const observer = observe?.(spec);
    const { type, namespace, labels, role, isWhole } = spec;
    const fingerprints = new Map<string, Fingerprint>();
    let hasListed = false;
    const handlers: ReflectorHandlers = {
      onListStart: () => {
        hasListed = true;
        fingerprints.clear();
        store?.onStart(spec);
        if (role === 'parents') index.clear(namespace);
        this.#handlers.onListStart?.(spec);
        observer?.onListStart();
      },
      onObject: (operation, object) => {
        try {
          if (operation !== 'list' || needsList(spec)) this.#deliver(spec, operation, object, fingerprints);
        } catch (error) {
          // Thrown on, it would have the watch deliver this object again for ever, and nothing after it.
          log({ level: 'error', message: `${describe(refOf(object))}: ${explainError(controller, error)}` });
          this.#handlers.onMissed?.();
        }
        observer?.onObject(operation, object);
      },
      onSynced: (resourceVersion) => {
        store?.onSynced(spec, resourceVersion);
        health.onSynced();
        if (hasListed) this.#handlers.onMissed?.();
        hasListed = false;
        answer();
      },
      onError: (error) => {
        const { isUninstalled } = health;
        store?.onError(spec);
        health.onError(error);
        if (health.isUninstalled && !isUninstalled) this.#handlers.onMissed?.();
        this.#handlers.onError?.(error);
        answer();
      },
    };
    const changesOnly = !needsList(spec) && !observer;
    const scope = { namespace, selector: toSelector(labels), metadataOnly: !isWhole, changesOnly, signal };
    void reflect(controller.client, type, scope, handlers);
  }

  #deliver(spec: WatchSpec, operation: Operation, object: LiveObject, fingerprints: Map<string, Fingerprint>): void {
    const { controller, index, store } = this.#options;
    if (operation !== 'list') store?.onChange(spec, operation, object);
    if (spec.role === 'parents' && operation === 'delete') index.delete(object.metadata);
    else if (spec.role === 'parents') index.set(object);
    this.#handlers.onObject?.(spec, operation, object);
    if (!this.#handlers.onChange) return;

    const name = qualifiedName(object.metadata);
    const before = fingerprints.get(name);
    const after = operation === 'delete' ? undefined : fingerprintOf(controller.fn, object);
    if (after) fingerprints.set(name, after);
    else fingerprints.delete(name);
    if (operation === 'list') return;
    const change = { operation, ref: refOf(object), object };
    this.#handlers.onChange(spec, change, route(controller, change, [index], relevanceOf(before, after)));
  }
}
