import type { KubeClient } from '../kube/client.ts';
import type { LiveObject, TypeRef } from '../kube/objects.ts';
import { type ReflectorOptions, reflect } from '../kube/reflector.ts';

export interface FollowedChange {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: LiveObject;
}

/** Everything that exists. It comes first, and again after a gap whose changes the server no longer has. */
export interface Listing {
  type: 'LISTED';
  objects: LiveObject[];
}

const CHANGE_TYPES = { add: 'ADDED', update: 'MODIFIED', delete: 'DELETED' } as const;

/**
 * A reflector for the stand-ins, which want each list whole, and a start that can fail: it resolves after the first listing,
 * and rejects on an error before that.
 */
export function follow(
  client: KubeClient,
  type: TypeRef,
  options: ReflectorOptions,
  handle: (change: Listing | FollowedChange) => void | Promise<void>,
): Promise<void> {
  const failedStart = new AbortController();
  const signal = AbortSignal.any([options.signal, failedStart.signal]);
  let listed: LiveObject[] | undefined;
  let hasStarted = false;
  return new Promise((resolve, reject) => {
    reflect(
      client,
      type,
      { ...options, signal },
      {
        onListStart() {
          listed = [];
        },
        onObject: (operation, object) =>
          operation === 'list' ? listed?.push(object) : handle({ type: CHANGE_TYPES[operation], object }),
        async onSynced() {
          if (listed) await handle({ type: 'LISTED', objects: listed });
          listed = undefined;
          hasStarted = true;
          resolve();
        },
        onError(error) {
          if (hasStarted) return;
          reject(error);
          failedStart.abort();
        },
      },
    ).then(resolve, reject);
  });
}
