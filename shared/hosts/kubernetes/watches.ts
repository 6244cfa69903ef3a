// What a function watches, and how each watch is faring.
import type { OwnedKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL } from '../../definition/names.ts';
import { explainError, type Instance } from '../../dispatch/instance.ts';
import { hasCode, MissingKindError } from '../../kube/errors.ts';
import { type InformerHandlers, inform } from '../../kube/informer.ts';
import { type Labels, toSelector } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';
import { type Controller, isConfined, listScopes } from '../../reconcile/context/controller.ts';
import { parentKindOf } from '../../reconcile/parent/parent-kind.ts';

export interface Watch {
  type: TypeRef;
  namespace?: string;
  labels: Labels;
  isOfParents: boolean;
}

export function watchesOf(controller: Controller): Watch[] {
  const { name, resource, owns, reads } = controller.fn;
  const watch = (kind: OwnedKind, labels: Labels): Watch[] =>
    listScopes(controller, kind.namespaced && isConfined(controller.fn, kind)).map((namespace) => ({
      type: kind,
      namespace,
      labels,
      isOfParents: false,
    }));
  const { labels } = parentKindOf(controller.fn);
  return [
    ...listScopes(controller, resource.namespaced).map((namespace) => ({
      type: resource,
      namespace,
      labels,
      isOfParents: true,
    })),
    ...owns.flatMap((kind) => watch(kind, { [FUNCTION_LABEL]: name })),
    ...reads.flatMap((kind) => (kind.watch ? watch(kind, kind.watch) : [])),
  ];
}

export interface WatchHandlers extends Pick<InformerHandlers, 'onListStart' | 'onObject'> {
  /** It has listed its kind, and so may have missed changes, or has found that there is no such kind. */
  onListed(): void;
}

export interface WatchState {
  /** Why it has not synced, or is refused. An API server that is away for a while does not count. */
  problem?: string;
  /** Resolves once it has first synced or failed. */
  answered?: Promise<void>;
}

/** Runs until the instance drains. */
export function startWatch(
  { controller, log, draining }: Pick<Instance, 'controller' | 'log' | 'draining'>,
  watch: Watch,
  handlers: WatchHandlers,
  changesOnly = false,
): WatchState {
  const { type, namespace, labels, isOfParents } = watch;
  let answer = (): void => {};
  const answered = new Promise<void>((resolve) => {
    answer = resolve;
  });
  const state: WatchState = { problem: `The watch of ${type.kind} has not synced.`, answered };
  let [isListing, lastError] = [true, ''];
  const synced = (): void => {
    answer();
    state.problem = undefined;
    if (isListing) handlers.onListed();
    isListing = false;
  };
  // Only a ledger in a status needs more than metadata, so no Secret's data ever arrives.
  const metadataOnly = !(isOfParents && parentKindOf(controller.fn).keepsInventory);
  void inform(
    controller.client,
    type,
    { namespace, selector: toSelector(labels), metadataOnly, changesOnly, signal: draining },
    {
      onObject: handlers.onObject,
      onListStart() {
        isListing = true;
        handlers.onListStart();
      },
      onSynced() {
        if (lastError) log({ level: 'info', message: `Watching ${type.kind}.` });
        lastError = '';
        synced();
      },
      onError(error) {
        answer();
        // An old resourceVersion is routine, and is mended by a new list.
        if (hasCode(error, 410)) return;
        const message = explainError(controller, error);
        const isMissing = error instanceof MissingKindError;
        if (message !== lastError) log({ level: hasCode(error, 403) ? 'error' : 'warn', message });
        lastError = message;
        // Only the parents that want such a kind fail for it.
        if (isMissing && !isOfParents) synced();
        else if (state.problem || isMissing || hasCode(error, 403)) state.problem = message;
      },
    },
  );
  return state;
}
