import type { KubeClient, ListOptions } from '../../kube/client.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import type { TypeRef } from '../../kube/objects.ts';

export interface Watched extends ListOptions {
  type: TypeRef;
  /** The resourceVersion of each object, by uid, as far as the source has dealt with it. */
  seen: Map<string, string>;
}

/** Whether the watches have seen everything as it is now. */
export async function haveSeenAll(client: KubeClient, watches: readonly Watched[]): Promise<boolean> {
  const verdicts = watches.map(async ({ type, seen, ...options }) => {
    const objects = (await client.list(type, options).catch(unlessKindIsMissing)) ?? [];
    return objects.length === seen.size && objects.every(({ metadata: m }) => seen.get(m.uid) === m.resourceVersion);
  });
  return (await Promise.all(verdicts)).every(Boolean);
}
