// From an object to the parents whose ledgers name it, so that an event costs only the parents that it concerns.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { kindKey, type LiveObject, type ObjectRef, objectKey, qualifiedName, sameKind } from '../../kube/objects.ts';
import { homeOf, nameOf, type ParentName, parentId, parseName } from '../../reconcile/parent/identity.ts';
import type { Read } from '../../reconcile/parent/ledger.ts';
import { parentKindOf } from '../../reconcile/parent/parent-kind.ts';
import { MultiMap } from './multi-map.ts';

interface IndexedParent {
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
  readonly #withChildren: boolean;
  /** By qualified name. */
  readonly #parents = new Map<string, IndexedParent>();
  readonly #names = new MultiMap();

  /** @param withChildren For events that name a deleted child and not its owner, as Knative's do for a Secret. */
  constructor(fn: FunctionDefinition, { withChildren = false } = {}) {
    this.#fn = fn;
    this.#withChildren = withChildren;
  }

  set(parent: LiveObject): void {
    const version = Number(parent.metadata.resourceVersion);
    // The answer to our own write may be ahead of the watch.
    if (version < this.versionOf(parent.metadata)) return;
    this.delete(parent.metadata);
    const kind = parentKindOf(this.#fn);
    const { children = [], reads = [] } = kind.ledgerOf(parent) ?? {};
    const lists = reads.filter((read) => !read.name);
    const isAtHome = this.#withChildren && !kind.keepsInventory && hasLabels(parent.metadata.labels, kind.labels);
    // Unlike a spread, `concat` leaves no spare room in the array.
    const keys = reads
      .map((read) => (read.name ? objectKey(read as ObjectRef) : listKey(read, read.namespace)))
      .concat(
        this.#fn.owns.length > 0 ? idKey(parentId(nameOf(parent))) : [],
        this.#withChildren ? children.map(objectKey) : [],
        isAtHome ? homeKey(homeOf(parent)) : [],
      );
    if (keys.length === 0) return;
    const name = qualifiedName(parent.metadata);
    this.#parents.set(name, { version, keys, lists: lists.length > 0 ? lists : undefined });
    for (const key of keys) this.#names.add(key, name);
  }

  delete(parent: ParentName): void {
    const name = qualifiedName(parent);
    for (const key of this.#parents.get(name)?.keys ?? []) this.#names.delete(key, name);
    this.#parents.delete(name);
  }

  /** Forgets the parents in one namespace, or in all. */
  clear(namespace?: string): void {
    for (const name of this.#parents.keys()) {
      if (!namespace || name.startsWith(`${namespace}/`)) this.delete(parseName(name));
    }
  }

  /** Its resourceVersion, or 0 if it is not here. */
  versionOf(parent: ParentName): number {
    return this.#parents.get(qualifiedName(parent))?.version ?? 0;
  }

  /** For a child that has lost its owner reference, as a restored one has. */
  withId(id: string): ParentName[] {
    return this.#names.get(idKey(id)).map(parseName);
  }

  /** Whether a parent has asked for it by name, or for a list that it could be in. */
  mayBeRead(ref: ObjectRef): boolean {
    return [objectKey(ref), listKey(ref, ref.namespace), listKey(ref, undefined)].some((key) => this.#names.has(key));
  }

  /** @param labels The object's, or undefined if it has gone. */
  dependantsOf(ref: ObjectRef, labels: Labels | undefined): ParentName[] {
    const covers = ({ found, ...read }: Read): boolean =>
      sameKind(read, ref) &&
      (read.namespace ?? ref.namespace) === ref.namespace &&
      (!found || found.includes(qualifiedName(ref)) || (!!labels && hasLabels(labels, read.labels)));
    const listers = [
      ...this.#names.get(listKey(ref, ref.namespace)),
      ...this.#names.get(listKey(ref, undefined)),
    ].filter((name) => this.#parents.get(name)?.lists?.some(covers));
    // Someone else's kind lists only some of its children, so any parent there may be the one that has just lost this.
    const mayBeUnlisted = !labels && !this.#fn.reads.some((kind) => sameKind(kind, ref));
    const neighbours = mayBeUnlisted ? this.#names.get(homeKey(ref.namespace)) : [];
    return [...new Set([...this.#names.get(objectKey(ref)), ...listers, ...neighbours])].map(parseName);
  }
}
