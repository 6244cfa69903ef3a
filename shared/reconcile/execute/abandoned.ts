import type { Controller } from '../context/controller.ts';
import { Conflict } from '../context/interruptions.ts';
import { nextInSequence } from '../context/sequence.ts';
import type { ChangeSet } from '../observe/change-set.ts';
import { observeChild } from '../observe/child.ts';
import type { ClusterReader } from '../observe/cluster-reader.ts';
import { labelledChildren } from '../observe/observe.ts';
import { namesParent } from '../observe/ownership.ts';
import { type ParentName, parentRef } from '../parent/identity.ts';
import { isAbandoned } from '../plan/stale.ts';
import { ChildWriter, type Fence } from '../writer/child-writer.ts';
import { despiteStatusWrites, Journal } from './journal.ts';

/** Deletes what a parent left behind when it went without our finalizer, or while a child was being created. */
export function pruneAbandoned(controller: Controller, reader: ClusterReader, parent: ParentName): Promise<ChangeSet> {
  const { fn, client, store } = controller;
  const whileGone: Fence = {
    async confirmAfter() {
      const at = nextInSequence();
      if (await client.get(parentRef(fn, parent))) throw new Conflict();
      return at;
    },
    async authorize() {},
  };
  const writer = new ChildWriter({ client, reader, store, fence: whileGone });
  return Journal.of(async (journal) => {
    const found = await Promise.all(fn.owns.map((kind) => labelledChildren(fn, reader, parent, kind)));
    const abandoned = found.flat().flatMap((live) => {
      const child = observeChild(live);
      return namesParent(fn, parent, child) && isAbandoned(child) ? [{ live, ref: child.ref }] : [];
    });
    await journal.each(abandoned, async ({ live, ref }) => {
      await despiteStatusWrites(writer, live, (current) => writer.delete(current));
      return { ref, action: 'pruned' };
    });
  });
}
