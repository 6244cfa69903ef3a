// The store of a host that watches. It knows the version of every object that a watch covers, and within a budget
// their bodies. The versions are what let it refuse an answer or an event that comes late.
import { liveDigest } from '../../apply/digest.ts';
import { hasLabels } from '../../kube/labels.ts';
import { kindKey, type LiveObject, type ObjectRef, qualifiedName } from '../../kube/objects.ts';
import type { Operation } from '../../kube/reflector.ts';
import type { Store } from '../../reconcile/context/store.ts';
import { isTooDeep } from '../depth.ts';
import { Lru } from '../lru.ts';
import type { WatchSpec } from './watch-specs.ts';

/** How far one watch has come. */
interface Feed {
  spec: WatchSpec;
  /** The version of its last list. Infinity while it lists. */
  listedAt: number;
  /** It has delivered every change up to this version. */
  position: number;
  isSynced: boolean;
}

interface Entry {
  /** The watch that will tell of its next change. */
  feed: Feed;
  version: number;
  /** Its content is known to be the same from this version on. */
  contentSince: number;
  /** The uid of the parent for which that content is fenced. */
  fencedFor?: string;
}

/** What is known of one kind. Both maps go by qualified name. */
interface KindEntries {
  feeds: Feed[];
  entries: Map<string, Entry>;
  /**
   * Objects of which the server has told us more than a watch has, with the least version that can still be current.
   * An event might be from before that, so only a `put` gives them a body again.
   */
  evicted: Lru<string, number>;
}

// Far more than can be evicted while a watch lags.
const MOST_EVICTED = 10_000;
// One large object must not push out many small ones.
const LARGEST_SHARE = 1 / 16;

/** V8 takes two bytes for each character of a string that has any wide one. */
const bytesOf = (text: string): number => (Buffer.byteLength(text) === text.length ? 1 : 2) * text.length;
const versionOf = ({ metadata }: LiveObject): number => Number(metadata.resourceVersion);
const reaches = ({ spec }: Feed, namespace: string | undefined): boolean =>
  !spec.namespace || spec.namespace === namespace;

/** Where watches overlap, the first one speaks for the object. */
const feedOf = ({ feeds }: KindEntries, { metadata }: LiveObject): Feed | undefined =>
  feeds.find((feed) => reaches(feed, metadata.namespace) && hasLabels(metadata.labels, feed.spec.labels));

/** A list makes the store forget, so it cannot tell what has become of such a version. */
const predatesList = ({ feeds }: KindEntries, live: LiveObject): boolean =>
  feeds.some((feed) => reaches(feed, live.metadata.namespace) && versionOf(live) <= feed.listedAt);

export class WatchedStore implements Store {
  readonly #kinds = new Map<string, KindEntries>();
  /** As text, which takes a fraction of the memory of objects. */
  readonly #bodies: Lru<Entry, string>;
  readonly #largestBytes: number;

  constructor(specs: readonly WatchSpec[], budgetBytes: number) {
    this.#bodies = new Lru(budgetBytes, bytesOf);
    this.#largestBytes = budgetBytes * LARGEST_SHARE;
    for (const spec of specs) {
      const key = kindKey(spec.type);
      const kind: KindEntries = this.#kinds.get(key) ?? {
        feeds: [],
        entries: new Map(),
        evicted: new Lru(MOST_EVICTED),
      };
      kind.feeds.push({ spec, listedAt: Infinity, position: 0, isSynced: false });
      this.#kinds.set(key, kind);
    }
  }

  get(ref: ObjectRef): LiveObject | undefined {
    const kind = this.#kinds.get(kindKey(ref));
    const entry = kind?.entries.get(qualifiedName(ref));
    if (!kind || entry?.feed.spec.type.apiVersion !== ref.apiVersion) return undefined;
    return kind.feeds.every((feed) => feed.isSynced || !reaches(feed, ref.namespace)) ? this.#bodyOf(entry) : undefined;
  }

  put(live: LiveObject): void {
    const kind = this.#kinds.get(kindKey(live));
    if (!kind) return;
    const [name, version, feed] = [qualifiedName(live.metadata), versionOf(live), feedOf(kind, live)];
    const known = kind.entries.get(name);
    if (version < Math.max(known?.version ?? 0, kind.evicted.get(name) ?? 0)) return;
    // A version that the watch has passed, and that is not on record, has been replaced or deleted since.
    const isCurrent = feed && (version === known?.version || (version > feed.position && !predatesList(kind, live)));
    if (!isCurrent || feed.spec.type.apiVersion !== live.apiVersion) {
      this.#evict(kind, name, version);
      return;
    }
    kind.evicted.delete(name);
    const entry = known?.version === version ? known : { feed, version, contentSince: version };
    if (entry !== known) this.#replace(kind, name, entry);
    this.#hold(entry, live);
  }

  evict(ref: ObjectRef): void {
    const kind = this.#kinds.get(kindKey(ref));
    if (kind) this.#evict(kind, qualifiedName(ref), (kind.entries.get(qualifiedName(ref))?.version ?? 0) + 1);
  }

  markFenced(child: LiveObject, parentUid: string): void {
    const entry = this.#withContentOf(child);
    if (entry) entry.fencedFor = parentUid;
  }

  isFenced(child: LiveObject, parentUid: string): boolean {
    return this.#withContentOf(child)?.fencedFor === parentUid;
  }

  /** Forgets all that this watch has told, versions included, since etcd may have gone back in time. */
  onListStart(spec: WatchSpec): void {
    const { kind, feed } = this.#find(spec);
    feed.listedAt = Infinity;
    feed.isSynced = false;
    for (const [name, entry] of kind.entries) if (entry.feed === feed) this.#remove(kind, name);
    for (const name of kind.evicted.keys()) {
      if (spec.namespace && !name.startsWith(`${spec.namespace}/`)) continue;
      this.#remove(kind, name);
      kind.evicted.delete(name);
    }
  }

  onObject(spec: WatchSpec, operation: Operation, live: LiveObject): void {
    const { kind, feed } = this.#find(spec);
    const [name, version] = [qualifiedName(live.metadata), versionOf(live)];
    if (operation !== 'list') feed.position = version;
    const known = kind.entries.get(name);
    // An aggregated API may have versions that are no numbers, and so have no order.
    if (Number.isNaN(version) || version < (known?.version ?? 0)) return;
    if (operation === 'delete') {
      this.#evict(kind, name, version);
      this.#remove(kind, name);
    } else if (version !== known?.version && feedOf(kind, live) === feed) {
      if (operation !== 'list' && predatesList(kind, live)) this.#evict(kind, name, version + 1);
      const keepsBody = spec.isWhole && spec.role !== 'reads' && kind.evicted.get(name) === undefined;
      const isUnchanged = keepsBody && known?.feed === feed && this.#hasContent(known, live);
      const entry = isUnchanged ? { ...known, version } : { feed, version, contentSince: version };
      this.#replace(kind, name, entry);
      if (keepsBody) this.#hold(entry, live);
    }
  }

  onSynced(spec: WatchSpec, resourceVersion: string): void {
    const { feed } = this.#find(spec);
    feed.position = Number(resourceVersion);
    feed.isSynced = true;
    if (feed.listedAt < Infinity) return;
    feed.listedAt = feed.position;
    if (spec.role === 'parents') this.#clearMarks();
  }

  onError(spec: WatchSpec): void {
    this.#find(spec).feed.isSynced = false;
  }

  #find(spec: WatchSpec): { kind: KindEntries; feed: Feed } {
    const kind = this.#kinds.get(kindKey(spec.type));
    const feed = kind?.feeds.find((each) => each.spec === spec);
    if (!kind || !feed) throw new Error(`The store was not given this watch of ${spec.type.kind}.`);
    return { kind, feed };
  }

  #bodyOf(entry: Entry): LiveObject | undefined {
    const text = this.#bodies.get(entry);
    return text === undefined ? undefined : JSON.parse(text);
  }

  #hold(entry: Entry, live: LiveObject): void {
    if (this.#bodies.get(entry) || isTooDeep(live)) return;
    const text = JSON.stringify(live);
    if (bytesOf(text) <= this.#largestBytes) this.#bodies.set(entry, text);
  }

  #hasContent(entry: Entry, live: LiveObject): boolean {
    const held = this.#bodyOf(entry);
    return !!held && !isTooDeep(live) && liveDigest(held) === liveDigest(live);
  }

  /** Goes by versions and not by digests, since content that was changed and changed back came from a newer parent. */
  #withContentOf(child: LiveObject): Entry | undefined {
    const kind = this.#kinds.get(kindKey(child));
    const [name, version] = [qualifiedName(child.metadata), versionOf(child)];
    const entry = kind?.evicted.get(name) === undefined ? kind?.entries.get(name) : undefined;
    return entry && entry.contentSince <= version && version <= entry.version ? entry : undefined;
  }

  #clearMarks(): void {
    for (const { entries } of this.#kinds.values()) for (const entry of entries.values()) entry.fencedFor = undefined;
  }

  #replace(kind: KindEntries, name: string, entry: Entry): void {
    const old = kind.entries.get(name);
    if (old) this.#bodies.delete(old);
    kind.entries.set(name, entry);
  }

  #remove(kind: KindEntries, name: string): void {
    const entry = kind.entries.get(name);
    if (entry) this.#bodies.delete(entry);
    kind.entries.delete(name);
  }

  #evict(kind: KindEntries, name: string, leastVersion: number): void {
    const entry = kind.entries.get(name);
    if (entry) this.#replace(kind, name, { ...entry, fencedFor: undefined });
    kind.evicted.set(name, Math.max(leastVersion, kind.evicted.get(name) ?? 0));
  }
}
