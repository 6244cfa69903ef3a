// The first step: a parent, its inventory and its children, as they are.
import type { FunctionDefinition, OwnedKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL, PARENT_LABEL } from '../../definition/names.ts';
import { hasCode, unlessKindIsMissing } from '../../kube/errors.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { latestOf } from '../brake/brake.ts';
import type { Remembered } from '../brake/brake-memory.ts';
import { nameOf, type ParentName, parentId } from '../parent/identity.ts';
import type { Brake, ChildEntry, Ledger } from '../parent/ledger.ts';
import { inventoryState, parentKindOf } from '../parent/parent-kind.ts';
import { type ObservedChild, type ObserveOptions, observeChild } from './child.ts';
import type { Family } from './ownership.ts';
import type { Reader } from './reader.ts';

export interface Observed extends Family {
  parent: LiveObject;
  reader: Reader;
  revision: string;
  /** As it was stored. */
  ledger: Ledger;
  /** Whether the ledger was written for this revision, so that a change now is a rewrite. */
  isSameRevision: boolean;
  /** What has been rewritten for this revision. */
  brake: Brake;
  /** Never reconciled, so it has no children to look for, and creates them with no dry run. */
  isNew: boolean;
  /** Every child has been observed, so one that was not is absent. */
  isListed: boolean;
  /** By `objectKey`, as are the children. */
  inventory: ReadonlyMap<string, ChildEntry>;
  /** Every object that may be a child. Undefined for one that was found absent. */
  children: ReadonlyMap<string, ObservedChild | undefined>;
  /** Children on record that the function has stopped declaring, and has no right to read. */
  forbidden: ReadonlyMap<string, ObjectRef>;
}

export interface SearchOptions {
  /** Objects that may be children, though the inventory does not list them. */
  candidates?: readonly ObjectRef[];
  /** Look for such children by label. */
  thorough?: boolean;
  /** Do that if it has no ledger. */
  mayBeRestored?: boolean;
  /** It had no ledger when this pass began. What the effect has stored since says nothing of its children. */
  wasNew?: boolean;
  /** What this process knows of the parent's last rewrites. */
  remembered?: Remembered;
  /** Entries that an earlier pass made, and could not store. */
  entries?: readonly ChildEntry[];
  /** Every object with the parent's labels, if the caller has them already. */
  listed?: readonly ObservedChild[];
}

// From this many children of one kind, a list is cheaper than a read of each.
const LIST_FROM = 8;

export async function observe(
  fn: FunctionDefinition,
  reader: Reader,
  parent: LiveObject,
  { candidates = [], thorough, mayBeRestored, wasNew, remembered, entries = [], listed }: SearchOptions = {},
): Promise<Observed> {
  const { ledgerOf, revisionOf } = parentKindOf(fn);
  const [stored, revision, name] = [ledgerOf(parent), revisionOf(parent), nameOf(parent)];
  const [ledger, state] = [stored ?? {}, inventoryState(fn, stored)];
  const isNew = (wasNew ?? state === 'new') && !thorough && !mayBeRestored && !listed;
  // Where there is nothing to remember, a parent that has been reconciled has no ledger either.
  const isSameRevision =
    (ledger.revision ?? remembered?.revision ?? (!stored && state === 'partial' ? revision : '')) === revision;
  const recalled = remembered?.revision === revision ? remembered.brake : {};

  const inventory = new Map<string, ChildEntry>();
  for (const entry of [...(ledger.children ?? []), ...entries].flatMap((one) => asDeclared(fn, name, one))) {
    const earlier = inventory.get(objectKey(entry));
    inventory.set(objectKey(entry), earlier ? { ...entry, finished: earlier.finished } : entry);
  }
  const unread: Observed = {
    fn,
    parent,
    reader,
    revision,
    ledger,
    isSameRevision,
    brake: isSameRevision ? latestOf(ledger.rewrites ?? {}, recalled) : {},
    isNew,
    isListed: !!listed,
    hasInventory: state === 'complete',
    inventory,
    children: new Map(listed?.flatMap((child) => inReach(fn, name, child.ref).map((ref) => [objectKey(ref), child]))),
    forbidden: new Map(),
  };
  // No list shows these.
  if (listed)
    return withChildren(
      unread,
      [...inventory.values()].filter((one) => one.patch || !isDeclared(fn, name, one)),
    );
  const isSearched = thorough || !(unread.hasInventory || isNew);
  const found = isSearched ? await Promise.all(fn.owns.map((kind) => labelledChildren(fn, reader, name, kind))) : [];
  const unlisted = [...candidates, ...found.flat().map(refOf)].flatMap((ref) => inReach(fn, name, ref));
  return withChildren(unread, [...unlisted, ...inventory.values()]);
}

/** With these objects read too. */
export async function withChildren(
  observed: Observed,
  wanted: readonly (ChildEntry | (ObjectRef & ObserveOptions))[],
): Promise<Observed> {
  if (wanted.length === 0) return observed;
  const { fn, parent, reader, inventory } = observed;
  const unique = [...new Map(wanted.map((ref) => [objectKey(ref), ref]))];
  const unread = unique.length < LIST_FROM ? [] : unique.filter(([, ref]) => !reader.holds?.(ref));
  const numerous = fn.owns.filter((kind) => unread.filter(([, ref]) => sameKind(ref, kind)).length >= LIST_FROM);
  await Promise.all(numerous.map((kind) => labelledChildren(fn, reader, nameOf(parent), kind)));
  const forbidden = new Map(observed.forbidden);
  const read = await inParallel(unique, async ([key, ref]) => {
    const live = await reader.get(ref).catch((error: unknown) => {
      const entry = inventory.get(key);
      if (!hasCode(error, 403) || !entry || isDeclared(fn, nameOf(parent), entry)) return unlessKindIsMissing(error);
      forbidden.set(key, entry);
    });
    return [key, live && observeChild(live, ref)] as const;
  });
  return { ...observed, forbidden, children: new Map([...observed.children, ...read]) };
}

export async function labelledChildren(
  fn: FunctionDefinition,
  reader: Reader,
  parent: ParentName,
  kind: OwnedKind,
): Promise<LiveObject[]> {
  const labels = { [FUNCTION_LABEL]: fn.name, [PARENT_LABEL]: parentId(parent) };
  const namespace = kind.anywhere ? undefined : parent.namespace;
  return (await reader.list(kind, { labels, namespace }).catch(unlessKindIsMissing)) ?? [];
}

/** In the version that the function declares, if it declares the kind and may go there. */
function inReach(fn: FunctionDefinition, parent: ParentName, entry: ChildEntry): ChildEntry[] {
  const kind = (entry.patch ? fn.reads : fn.owns).find((declared) => sameKind(declared, entry));
  if (!kind || (parent.namespace && !kind.anywhere && entry.namespace !== parent.namespace)) return [];
  return [{ ...entry, apiVersion: kind.apiVersion }];
}

const isDeclared = (fn: FunctionDefinition, parent: ParentName, entry: ChildEntry): boolean =>
  inReach(fn, parent, entry).length > 0;

/**
 * A child stays on record when the function stops declaring its kind, since it is yet to be pruned. A patched object
 * bears no mark that would vouch for its entry, so one outside the parent's namespace does not.
 */
function asDeclared(fn: FunctionDefinition, parent: ParentName, entry: ChildEntry): ChildEntry[] {
  const [declared] = inReach(fn, parent, entry);
  if (declared) return [declared];
  return entry.patch && parent.namespace && entry.namespace !== parent.namespace ? [] : [entry];
}
