import type { WatchSpec } from '../../dispatch/informer/watch-specs.ts';
import type { KubeClient, ListOptions } from '../../kube/client.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import { toSelector } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';
import type { ReflectorHandlers } from '../../kube/reflector.ts';

export interface Watched extends ListOptions {
  type: TypeRef;
  /** The resourceVersion of each object, by uid, as far as the source has dealt with it. */
  seen: Map<string, string>;
}

/** Adds a watch to `watches`, and gives the handlers that keep what it has seen. */
export function noting(
  watches: Watched[],
  { type, namespace, labels }: WatchSpec,
  onSeen?: () => void,
): Pick<ReflectorHandlers, 'onListStart' | 'onObject'> {
  const seen: Watched['seen'] = new Map();
  watches.push({ type, namespace, selector: toSelector(labels), seen });
  return {
    onListStart: () => seen.clear(),
    onObject(operation, { metadata: { uid, resourceVersion } }) {
      if (operation === 'delete') seen.delete(uid);
      else seen.set(uid, resourceVersion);
      onSeen?.();
    },
  };
}

/** Whether the watches have seen everything as it is now. */
export async function haveSeenAll(client: KubeClient, watches: readonly Watched[]): Promise<boolean> {
  const verdicts = watches.map(async ({ type, seen, ...options }) => {
    const objects = (await client.list(type, options).catch(unlessKindIsMissing)) ?? [];
    return objects.length === seen.size && objects.every(({ metadata: m }) => seen.get(m.uid) === m.resourceVersion);
  });
  return (await Promise.all(verdicts)).every(Boolean);
}
