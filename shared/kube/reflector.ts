import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient, ListOptions } from './client.ts';
import { KubeError, MissingKindError } from './errors.ts';
import type { LiveObject, TypeRef } from './objects.ts';
import { pacer } from './pace.ts';

export interface ReflectorOptions extends Omit<ListOptions, 'pageSize'> {
  signal: AbortSignal;
  /** For a caller that has no use for what exists already: each list is as if empty, and costs next to nothing. */
  changesOnly?: boolean;
}

export type Operation = 'list' | 'add' | 'update' | 'delete';

/** Called one at a time. A promise that `onObject` or `onSynced` returns holds up the next call. */
export interface ReflectorHandlers {
  /** A list is about to be asked for. All that exists follows as `list`, and what has been deleted is not among it. */
  onListStart(): void;
  onObject(operation: Operation, object: LiveObject): unknown;
  /** The server has accepted a watch from this version, after a list or after an error. */
  onSynced(resourceVersion: string): unknown;
  /** The reflector goes on, and calls `onSynced` when it is well again. */
  onError(error: unknown): void;
}

const OPERATIONS = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' } as const;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 5000;
// Short, because this is also how long a connection that died without a word goes unnoticed.
const WATCH_SECONDS = 45;

/** Lists and watches a kind until the signal aborts. It keeps no objects. */
export const reflect = (
  client: KubeClient,
  type: TypeRef,
  options: ReflectorOptions,
  handlers: ReflectorHandlers,
): Promise<void> => new Reflector(client, type, options, handlers).run();

class Reflector {
  readonly #client: KubeClient;
  readonly #type: TypeRef;
  readonly #options: ReflectorOptions;
  readonly #handlers: ReflectorHandlers;
  /** The version from which the next watch starts. Without one, a list comes first. */
  #position = '';
  #isSynced = false;
  /** Whether the server has accepted the latest watch. */
  #wasAccepted = false;
  #backoff = FIRST_BACKOFF_MS;

  constructor(client: KubeClient, type: TypeRef, options: ReflectorOptions, handlers: ReflectorHandlers) {
    this.#client = client.within({ signal: options.signal });
    this.#type = type;
    this.#options = options;
    this.#handlers = handlers;
  }

  async run(): Promise<void> {
    const { signal } = this.#options;
    while (!signal.aborted) {
      const startedAt = performance.now();
      try {
        this.#wasAccepted = false;
        if (!(await this.#canResume())) await this.#list();
        while (await this.#watch());
      } catch (error) {
        if (signal.aborted) return;
        // During an outage etcd may have been restored, and then have passed our position again.
        if (hasExpired(error) || (!this.#wasAccepted && isOutage(error))) this.#position = '';
        this.#isSynced = false;
        this.#handlers.onError(error);
      }
      // A watch that ends at once is backed off too, or a proxy that cuts streams would cause a hot loop.
      if (this.#wasAccepted && performance.now() - startedAt > LONGEST_BACKOFF_MS) this.#backoff = FIRST_BACKOFF_MS;
      await sleep(jittered(this.#backoff), undefined, { signal }).catch(() => {});
      this.#backoff = Math.min(2 * this.#backoff, LONGEST_BACKOFF_MS);
    }
  }

  /** After etcd is restored from a backup our position is in the future. The server accepts such a watch, and is silent. */
  async #canResume(): Promise<boolean> {
    if (!this.#position) return false;
    return Number(await this.#client.latestVersion(this.#type, this.#options)) >= Number(this.#position);
  }

  async #list(): Promise<void> {
    this.#position = '';
    this.#isSynced = false;
    this.#handlers.onListStart();
    const { changesOnly } = this.#options;
    this.#position = await (changesOnly ? this.#client.latestVersion(this.#type, this.#options) : this.#deliverAll());
  }

  /** Returns the version of the list. */
  async #deliverAll(): Promise<string> {
    let listedAt = '';
    const pace = pacer();
    for await (const { items, resourceVersion } of this.#client.versionedPages(this.#type, this.#options)) {
      listedAt = resourceVersion;
      for (const object of items) {
        await pace();
        this.#options.signal.throwIfAborted();
        await this.#handlers.onObject('list', object);
      }
    }
    return listedAt;
  }

  /** Whether it ran for its whole time. A server that shuts down ends it early, and so may a proxy. */
  async #watch(): Promise<boolean> {
    const timeoutSeconds = Math.round(jittered(WATCH_SECONDS));
    const end = performance.now() + (timeoutSeconds - 1) * 1000;
    const options = { ...this.#options, resourceVersion: this.#position, timeoutSeconds };
    this.#wasAccepted = false;
    await this.#client.watch(this.#type, options, async (events) => {
      this.#wasAccepted = true;
      if (!this.#isSynced) await this.#handlers.onSynced(this.#position);
      this.#isSynced = true;
      for await (const { type, object } of events) {
        options.signal.throwIfAborted();
        if (type !== 'BOOKMARK') await this.#handlers.onObject(OPERATIONS[type], object);
        this.#position = object.metadata.resourceVersion;
        this.#backoff = FIRST_BACKOFF_MS;
      }
    });
    return performance.now() >= end;
  }
}

/** The server has no history from our position. */
const hasExpired = (error: unknown): boolean =>
  error instanceof MissingKindError ||
  (error instanceof KubeError &&
    ([404, 410].includes(error.code) || error.causes.some(({ reason }) => reason === 'ResourceVersionTooLarge')));

const isOutage = (error: unknown): boolean => error instanceof KubeError && (error.code === 0 || error.code >= 500);

const jittered = (value: number): number => value * (0.8 + 0.4 * Math.random());
