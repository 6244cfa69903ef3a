// The first step: a parent, its inventory and its children, as they are.
import type { FunctionDefinition, OwnedKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL, PARENT_LABEL } from '../../definition/names.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { nameOf, type ParentName, parentId, parentRef } from '../parent/identity.ts';
import type { ChildEntry, Ledger } from '../parent/ledger.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import { type ObservedChild, observeChild, type Regard } from './child.ts';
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
  /** Never reconciled, so its children are created without being read first. */
  isNew: boolean;
  /** Every child has been observed, so one that was not is absent. */
  isListed: boolean;
  /** By `objectKey`, as are the children. */
  inventory: ReadonlyMap<string, ChildEntry>;
  /** Every object that may be a child. Undefined for one that was found absent. */
  children: ReadonlyMap<string, ObservedChild | undefined>;
}

export interface Leads {
  /** Objects that may be children, though the inventory does not list them. */
  candidates?: readonly ObjectRef[];
  /** Look for such children by label. */
  thorough?: boolean;
  /** Entries that an earlier pass made, and could not store. */
  entries?: readonly ChildEntry[];
  /** Every object with the parent's labels, if the caller has them already. */
  listed?: readonly ObservedChild[];
}

// From this many children of one kind, a list is cheaper than a read of each.
export const LIST_FROM = 8;

export async function observe(
  fn: FunctionDefinition,
  reader: Reader,
  parent: LiveObject,
  { candidates = [], thorough, entries = [], listed }: Leads = {},
): Promise<Observed> {
  const store = parentKindOf(fn);
  const [stored, revision, name] = [store.ledgerOf(parent), store.revisionOf(parent), nameOf(parent)];
  const ledger = stored ?? {};
  const isSameRevision = (ledger.revision ?? (store.keepsInventory ? '' : revision)) === revision;
  const isNew = store.keepsInventory && !stored && !thorough && !listed;
  const hasInventory = store.keepsInventory && !!stored && !stored.recovering;

  const inventory = new Map<string, ChildEntry>();
  for (const entry of [...(ledger.children ?? []), ...entries].flatMap((one) => inReach(fn, name, one))) {
    const { streak, finished } = inventory.get(objectKey(entry)) ?? entry;
    inventory.set(objectKey(entry), { ...entry, finished, streak: isSameRevision ? streak : undefined });
  }
  const base = {
    fn,
    parent,
    reader,
    revision,
    ledger,
    isSameRevision,
    isNew,
    isListed: !!listed,
    hasInventory,
    inventory,
  };
  if (listed) {
    const children = new Map(
      listed.flatMap((child) => inReach(fn, name, child.ref).map((ref) => [objectKey(ref), child])),
    );
    const patched = [...inventory.values()].filter(({ patch }) => patch);
    return withChildren({ ...base, children }, patched);
  }
  const isSearched = thorough || !(hasInventory || isNew);
  const found = isSearched ? await Promise.all(fn.owns.map((kind) => labelledChildren(fn, reader, name, kind))) : [];
  const unlisted = [...candidates, ...found.flat().map(refOf)].flatMap((ref) => inReach(fn, name, ref));
  return withChildren({ ...base, children: new Map() }, [...unlisted, ...inventory.values()]);
}

/** With these objects read too. */
export async function withChildren(observed: Observed, wanted: readonly (ObjectRef & Regard)[]): Promise<Observed> {
  if (wanted.length === 0) return observed;
  const { fn, parent, reader } = observed;
  const unique = [...new Map(wanted.map((ref) => [objectKey(ref), ref]))];
  const numerous = fn.owns.filter((kind) => unique.filter(([, ref]) => sameKind(ref, kind)).length >= LIST_FROM);
  await Promise.all(numerous.map((kind) => labelledChildren(fn, reader, nameOf(parent), kind)));
  const read = await inParallel(unique, async ([key, ref]) => {
    const live = await reader.get(ref).catch(unlessKindIsMissing);
    return [key, live && observeChild(live, ref)] as const;
  });
  return { ...observed, children: new Map([...observed.children, ...read]) };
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

/** In the version that the function declares. A kind that it no longer declares is dropped, as its RBAC has gone too. */
export function inReach(fn: FunctionDefinition, parent: ParentName, entry: ChildEntry): ChildEntry[] {
  if (entry.patch && objectKey(entry) === objectKey(parentRef(fn, parent)) && parentKindOf(fn).sharesStatus)
    return [entry];
  const kind = (entry.patch ? fn.reads : fn.owns).find((declared) => sameKind(declared, entry));
  if (!kind || (parent.namespace && !kind.anywhere && entry.namespace !== parent.namespace)) return [];
  return [{ ...entry, apiVersion: kind.apiVersion }];
}
