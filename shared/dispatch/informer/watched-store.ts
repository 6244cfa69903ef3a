// The store of a host that watches. All that it keeps is bounded, so it cannot remember the version of every object. It
// remembers how far it has forgotten, and that is enough to refuse an answer or an event that comes late.
import { liveDigest } from '../../apply/digest.ts';
import { hasLabels } from '../../kube/labels.ts';
import { kindKey, type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { nextInSequence } from '../../reconcile/context/sequence.ts';
import type { Store } from '../../reconcile/context/store.ts';
import { isTooDeep } from '../depth.ts';
import { Lru } from '../lru.ts';
import type { ObjectChange } from '../routing/object-change.ts';
import type { WatchSpec } from './watch-specs.ts';

/** Something that the store was told. */
interface News {
  version: number;
  /** See `nextInSequence`. */
  at: number;
}

/** How one watch stands. */
interface Feed {
  spec: WatchSpec;
  state: 'starting' | 'synced' | 'broken';
  /** The latest that it has dropped, or that happened before the watch began. Older news may be outdated by that. */
  forgotten: News;
}

/** The newest version of one object that the store has heard of. */
interface Entry extends News {
  /** All of its kind. */
  feeds: Feed[];
  namespace: string | undefined;
}

interface Held extends Entry {
  apiVersion: string;
  /** Text takes a fraction of the memory of objects. */
  text: string;
  /** Its content is known to be the same from this version on. */
  contentSince: number;
  /** The uid of the parent for which that content is fenced. */
  fencedFor: string | undefined;
}

interface Noted extends Entry {
  /** When the server said that it has gone or moved on. Only the answer to a later request can tell what followed. */
  evictedAt: number | undefined;
}

// Far more than change during one request. A watch that lags by more can bring back an evicted object, until it catches up.
const MOST_NOTED = 10_000;
// One large object must not push out many small ones.
const LARGEST_SHARE = 1 / 16;

/** V8 takes two bytes for each character of a string that has any wide one. */
const bytesOf = (text: string): number => (Buffer.byteLength(text) === text.length ? 1 : 2) * text.length;
const versionOf = ({ metadata }: LiveObject): number => Number(metadata.resourceVersion);
const reaches = ({ spec }: Feed, namespace: string | undefined): boolean =>
  !spec.namespace || spec.namespace === namespace;

/** Where watches overlap, the first one speaks for the object. */
const speakerFor = (feeds: Feed[], { metadata }: LiveObject): Feed | undefined =>
  feeds.find((feed) => reaches(feed, metadata.namespace) && hasLabels(metadata.labels, feed.spec.labels));

const givesBodies = ({ spec }: Feed): boolean => spec.isWhole && spec.role !== 'reads';

const isPastForgotten = (feeds: Feed[], { metadata }: LiveObject, scale: keyof News, value: number): boolean =>
  feeds.every(
    (feed) => !reaches(feed, metadata.namespace) || (feed.state !== 'starting' && value > feed.forgotten[scale]),
  );

function forgetUpTo({ version, at }: News, { forgotten }: Feed): void {
  forgotten.version = Math.max(forgotten.version, version);
  forgotten.at = Math.max(forgotten.at, at);
}

function forget(entry: Entry): void {
  for (const feed of entry.feeds) if (reaches(feed, entry.namespace)) forgetUpTo(entry, feed);
}

export class WatchedStore implements Store {
  /** By `kindKey`. */
  readonly #feeds = new Map<string, Feed[]>();
  /** An object is in at most one of these two, by its `objectKey`. */
  readonly #held: Lru<string, Held>;
  readonly #noted: Lru<string, Noted>;
  readonly #largestBytes: number;

  constructor(specs: readonly WatchSpec[], budgetBytes: number, mostNoted = MOST_NOTED) {
    this.#held = new Lru<string, Held>(budgetBytes, { weigh: ({ text }) => bytesOf(text), onDrop: forget });
    this.#noted = new Lru<string, Noted>(mostNoted, { onDrop: forget });
    this.#largestBytes = budgetBytes * LARGEST_SHARE;
    for (const spec of specs) {
      const feed: Feed = { spec, state: 'starting', forgotten: { version: 0, at: 0 } };
      remembered(this.#feeds, kindKey(spec.type), () => []).push(feed);
    }
  }

  get(ref: ObjectRef): LiveObject | undefined {
    const held = this.#held.get(objectKey(ref));
    if (held?.apiVersion !== ref.apiVersion) return undefined;
    const isFed = held.feeds.every((feed) => feed.state === 'synced' || !reaches(feed, ref.namespace));
    return isFed ? JSON.parse(held.text) : undefined;
  }

  put(live: LiveObject, askedAt: number): void {
    const [feeds, ref, version] = [this.#feeds.get(kindKey(live)), refOf(live), versionOf(live)];
    if (!feeds || !this.#isNews(ref, version)) return;
    // Any later change came after the question. So if a watch has told of one, that is still on record.
    const isCurrent =
      speakerFor(feeds, live)?.spec.type.apiVersion === live.apiVersion &&
      isPastForgotten(feeds, live, 'at', askedAt) &&
      askedAt > (this.#noted.get(objectKey(ref))?.evictedAt ?? 0);
    if (isCurrent) this.#hold(feeds, live);
    else this.#note(feeds, ref, version);
  }

  offer(live: LiveObject, askedAt: number): void {
    const speaker = speakerFor(this.#feeds.get(kindKey(live)) ?? [], live);
    const hasRoom = this.#held.room >= this.#largestBytes;
    if (hasRoom && speaker && givesBodies(speaker) && !this.#held.has(objectKey(refOf(live)))) this.put(live, askedAt);
  }

  evict(ref: ObjectRef): void {
    const feeds = this.#feeds.get(kindKey(ref));
    if (feeds) this.#note(feeds, ref, this.#versionOf(ref), nextInSequence());
  }

  markFenced(child: LiveObject, parentUid: string): void {
    const held = this.#withContentOf(child);
    if (held) held.fencedFor = parentUid;
  }

  isFenced(child: LiveObject, parentUid: string): boolean {
    return this.#withContentOf(child)?.fencedFor === parentUid;
  }

  /** Forgets all that this watch could cover, versions included, since etcd may have gone back in time. */
  onStart(spec: WatchSpec): void {
    const feed = this.#find(spec);
    feed.state = 'starting';
    feed.forgotten.version = 0;
    const prefix = `${kindKey(spec.type)}/${spec.namespace ? `${spec.namespace}/` : ''}`;
    for (const entries of [this.#held, this.#noted])
      for (const key of entries.keys()) if (key.startsWith(prefix)) entries.delete(key);
  }

  onSynced(spec: WatchSpec, resourceVersion: string): void {
    const feed = this.#find(spec);
    if (feed.state === 'starting') {
      forgetUpTo({ version: Number(resourceVersion), at: nextInSequence() }, feed);
      if (spec.role === 'parents') for (const held of this.#held.values()) held.fencedFor = undefined;
    }
    feed.state = 'synced';
  }

  onError(spec: WatchSpec): void {
    const feed = this.#find(spec);
    if (feed.state === 'synced') feed.state = 'broken';
  }

  onChange(spec: WatchSpec, operation: ObjectChange['operation'], live: LiveObject): void {
    const [feeds, ref, version] = [this.#feeds.get(kindKey(spec.type)) ?? [], refOf(live), versionOf(live)];
    if (operation === 'delete') {
      // It may only have lost the labels that this watch asks for, and still exist at this version.
      if (version >= this.#versionOf(ref)) this.#note(feeds, ref, version, nextInSequence());
      return;
    }
    const speaker = speakerFor(feeds, live);
    if (speaker?.spec !== spec || !this.#isNews(ref, version)) return;
    const isCurrent =
      givesBodies(speaker) &&
      isPastForgotten(feeds, live, 'version', version) &&
      !this.#noted.get(objectKey(ref))?.evictedAt;
    if (isCurrent) this.#hold(feeds, live, this.#held.get(objectKey(ref)));
    else this.#note(feeds, ref, version);
  }

  #find(spec: WatchSpec): Feed {
    const feed = this.#feeds.get(kindKey(spec.type))?.find((each) => each.spec === spec);
    if (!feed) throw new Error(`The store was not given this watch of ${spec.type.kind}.`);
    return feed;
  }

  /** The newest on record, or 0. */
  #versionOf(ref: ObjectRef): number {
    return (this.#held.get(objectKey(ref)) ?? this.#noted.get(objectKey(ref)))?.version ?? 0;
  }

  /** An aggregated API may have versions that are no numbers, and so have no order. They are never news. */
  #isNews(ref: ObjectRef, version: number): boolean {
    const known = this.#versionOf(ref);
    return version > known || (version === known && !this.#held.has(objectKey(ref)));
  }

  /** @param previous Given only if no version lies between the two. */
  #hold(feeds: Feed[], live: LiveObject, previous?: Held): void {
    const [ref, version] = [refOf(live), versionOf(live)];
    const text = isTooDeep(live) ? undefined : JSON.stringify(live);
    if (!text || bytesOf(text) > this.#largestBytes) {
      this.#note(feeds, ref, version);
      return;
    }
    const { contentSince = version, fencedFor } =
      previous && liveDigest(JSON.parse(previous.text)) === liveDigest(live) ? previous : {};
    const [key, { apiVersion, namespace }] = [objectKey(ref), ref];
    this.#noted.delete(key);
    this.#held.set(key, { feeds, namespace, version, at: nextInSequence(), apiVersion, text, contentSince, fencedFor });
  }

  #note(feeds: Feed[], ref: ObjectRef, version: number, evictedAt?: number): void {
    const key = objectKey(ref);
    const noted = { feeds, namespace: ref.namespace, version, at: nextInSequence() };
    this.#held.delete(key);
    this.#noted.set(key, { evictedAt: evictedAt ?? this.#noted.get(key)?.evictedAt, ...noted });
  }

  /** Goes by versions and not by digests, since content that was changed and changed back came from a newer parent. */
  #withContentOf(child: LiveObject): Held | undefined {
    const [held, version] = [this.#held.get(objectKey(refOf(child))), versionOf(child)];
    return held && held.contentSince <= version && version <= held.version ? held : undefined;
  }
}
