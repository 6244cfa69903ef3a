import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient, ListOptions } from './client.ts';
import { hasCode, KubeError, MissingKindError } from './errors.ts';
import type { LiveObject, TypeRef } from './objects.ts';

export interface InformOptions extends Omit<ListOptions, 'pageSize'> {
  signal: AbortSignal;
  /** Report nothing as `list`, and ask only for the version to watch from. */
  changesOnly?: boolean;
}

/** Called one at a time. A promise that `onObject` or `onSynced` returns holds up the next call. */
export interface InformerHandlers {
  /** Everything that exists follows as `list`. What was deleted since the last call is simply not among it. */
  onListStart(): void;
  onObject(operation: 'list' | 'add' | 'update' | 'delete', object: LiveObject): unknown;
  /** The server has accepted a watch, after a list or after an error. An error alone starts no new list. */
  onSynced(): unknown;
  /** The informer goes on, and calls `onSynced` when it is well again. */
  onError(error: unknown): void;
}

const OPERATIONS = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' } as const;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 5000;
// Short, because this is also how long a connection that died without a word goes unnoticed.
const WATCH_SECONDS = 45;

/** Lists and watches a kind until the signal aborts. Keeps no objects. */
export async function inform(
  client: KubeClient,
  type: TypeRef,
  { signal, ...scope }: InformOptions,
  handlers: InformerHandlers,
): Promise<void> {
  const scoped = client.within({ signal });
  let resourceVersion: string | undefined;
  let isSynced = false;
  let backoff = FIRST_BACKOFF_MS;
  while (!signal.aborted) {
    const startedAt = performance.now();
    try {
      resourceVersion ??= await list(scoped, type, { ...scope, signal }, handlers);
      const timeoutSeconds = Math.round(jittered(WATCH_SECONDS));
      await scoped.watch(type, { ...scope, resourceVersion, timeoutSeconds }, async (events) => {
        if (!isSynced) await handlers.onSynced();
        isSynced = true;
        for await (const event of events) {
          signal.throwIfAborted();
          if (event.type !== 'BOOKMARK') await handlers.onObject(OPERATIONS[event.type], event.object);
          resourceVersion = event.object.metadata.resourceVersion;
          backoff = FIRST_BACKOFF_MS;
        }
      });
      // A watch that ends at once is backed off too, or a proxy that cuts streams would cause a hot loop.
      if (performance.now() - startedAt > LONGEST_BACKOFF_MS) {
        backoff = FIRST_BACKOFF_MS;
        continue;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (needsNewList(error)) resourceVersion = undefined;
      isSynced = false;
      handlers.onError(error);
    }
    await sleep(jittered(backoff), undefined, { signal }).catch(() => {});
    backoff = Math.min(2 * backoff, LONGEST_BACKOFF_MS);
  }
}

/** Returns the version to watch from. */
async function list(
  client: KubeClient,
  type: TypeRef,
  { signal, changesOnly, ...scope }: InformOptions,
  handlers: InformerHandlers,
): Promise<string> {
  let resourceVersion: string | undefined;
  for await (const page of client.versionedPages(type, { ...scope, pageSize: changesOnly ? 1 : undefined })) {
    if (resourceVersion === undefined) handlers.onListStart();
    resourceVersion = page.resourceVersion;
    if (changesOnly) break;
    for (const object of page.items) {
      signal.throwIfAborted();
      await handlers.onObject('list', object);
    }
  }
  return resourceVersion ?? '';
}

/** A version is too large after etcd has been restored from a backup. */
const needsNewList = (error: unknown): boolean =>
  error instanceof MissingKindError ||
  (error instanceof KubeError && error.causes.some(({ reason }) => reason === 'ResourceVersionTooLarge')) ||
  hasCode(error, 410) ||
  hasCode(error, 404);

const jittered = (value: number): number => value * (0.8 + 0.4 * Math.random());
