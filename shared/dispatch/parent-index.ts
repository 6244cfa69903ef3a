// From an object to the parents whose ledgers name it, so that an event costs only the parents that it concerns.
import type { FunctionDefinition } from '../definition/definition.ts';
import type { Labels } from '../kube/labels.ts';
import { hasLabels } from '../kube/labels.ts';
import { kindKey, type LiveObject, type ObjectRef, objectKey, qualifiedName, sameKind } from '../kube/objects.ts';
import { remembered } from '../reconcile/observe/reader.ts';
import { homeOf, nameOf, type ParentName, parentId, parseName } from '../reconcile/parent/identity.ts';
import type { Read } from '../reconcile/parent/ledger.ts';
import { parentKindOf } from '../reconcile/parent/parent-kind.ts';

interface Entry {
  version: number;
  /** Where it stands in the index. */
  keys: string[];
  lists?: Read[];
}

const listKey = (type: Read | ObjectRef, namespace: string | undefined): string =>
  `list ${kindKey(type)}/${namespace ?? ''}`;
const idKey = (id: string): string => `id ${id}`;
const homeKey = (namespace: string | undefined): string => `home ${namespace}`;

export class ParentIndex {
  readonly #fn: FunctionDefinition;
  readonly #hasChildren: boolean;
  readonly #entries = new Map<string, Entry>();
  readonly #parents = new Map<string, Set<string>>();

  /** @param hasChildren False where every change of a child comes with its metadata, a deletion included. */
  constructor(fn: FunctionDefinition, hasChildren = true) {
    this.#fn = fn;
    this.#hasChildren = hasChildren;
  }

  set(parent: LiveObject): void {
    const name = qualifiedName(parent.metadata);
    const version = Number(parent.metadata.resourceVersion);
    // The answer to our own write may be ahead of the watch.
    if (version < (this.#entries.get(name)?.version ?? 0)) return;
    this.delete(name);
    const store = parentKindOf(this.#fn);
    const { children = [], reads = [] } = store.ledgerOf(parent) ?? {};
    const lists = reads.filter((read) => !read.name);
    const isAtHome = this.#hasChildren && !store.keepsInventory && hasLabels(parent.metadata.labels, store.labels);
    const keys = [
      ...(this.#fn.owns.length > 0 ? [idKey(parentId(nameOf(parent)))] : []),
      ...(this.#hasChildren ? children.map(objectKey) : []),
      ...reads.flatMap((read) => (read.name ? objectKey(read as ObjectRef) : listKey(read, read.namespace))),
      ...(isAtHome ? [homeKey(homeOf(parent))] : []),
    ];
    if (keys.length === 0) return;
    this.#entries.set(name, { version, keys, lists: lists.length > 0 ? lists : undefined });
    for (const key of keys) remembered(this.#parents, key, () => new Set()).add(name);
  }

  delete(name: string): void {
    for (const key of this.#entries.get(name)?.keys ?? []) {
      const parents = this.#parents.get(key);
      if (parents?.delete(name) && parents.size === 0) this.#parents.delete(key);
    }
    this.#entries.delete(name);
  }

  /** For a child that has lost its owner reference, as a restored one has. */
  withId(id: string): ParentName[] {
    return [...(this.#parents.get(idKey(id)) ?? [])].map(parseName);
  }

  /** @param labelsNow The object's labels, or undefined if it has gone. */
  async concerned(ref: ObjectRef, labelsNow: () => Promise<Labels | undefined>): Promise<ParentName[]> {
    const at = (key: string): string[] => [...(this.#parents.get(key) ?? [])];
    const listers = [...at(listKey(ref, ref.namespace)), ...at(listKey(ref, undefined))];
    // Someone else's kind lists only some of its children, so any parent there may be the one that has just lost this.
    const neighbours = this.#fn.reads.some((kind) => sameKind(kind, ref)) ? [] : at(homeKey(ref.namespace));
    const labels = listers.length + neighbours.length > 0 ? await labelsNow() : undefined;
    const covers = ({ found, ...read }: Read): boolean =>
      sameKind(read, ref) &&
      (read.namespace ?? ref.namespace) === ref.namespace &&
      (!found || found.includes(qualifiedName(ref)) || (!!labels && hasLabels(labels, read.labels)));
    const readers = listers.filter((name) => this.#entries.get(name)?.lists?.some(covers));
    return [...new Set([...at(objectKey(ref)), ...readers, ...(labels ? [] : neighbours)])].map(parseName);
  }
}
