import type { FunctionDefinition } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Conflict } from '../context/interruptions.ts';
import type { ChangeSet } from '../observe/change-set.ts';
import { observeChild } from '../observe/child.ts';
import { labelledChildren } from '../observe/observe.ts';
import { namesParent } from '../observe/ownership.ts';
import { ClusterReader } from '../observe/reader.ts';
import { type ParentName, parentRef } from '../parent/identity.ts';
import { isAbandoned } from '../plan/stale.ts';
import { despiteStatusWrites, Journal } from './journal.ts';

/** Deletes what a parent left behind when it went without our finalizer, or while a child was being created. */
export function pruneAbandoned(fn: FunctionDefinition, client: KubeClient, parent: ParentName): Promise<ChangeSet> {
  return Journal.of(async (journal) => {
    const reader = new ClusterReader(client);
    const found = await Promise.all(fn.owns.map((kind) => labelledChildren(fn, reader, parent, kind)));
    const abandoned = found.flat().flatMap((live) => {
      const child = observeChild(live);
      return namesParent(fn, parent, child) && isAbandoned(child) ? [{ live, ref: child.ref }] : [];
    });
    if (abandoned.length > 0 && (await client.get(parentRef(fn, parent)))) throw new Conflict();
    await journal.each(abandoned, async ({ live, ref }) => {
      await despiteStatusWrites(client, live, (current) => client.delete(current));
      return { ref, action: 'pruned' };
    });
  });
}
