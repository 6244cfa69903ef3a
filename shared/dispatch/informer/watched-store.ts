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
  /** When the server said, without a version, that it has gone or moved on. Any event might be from before that. */
  evictedAt: number | undefined;
}

// Far more than change during one request.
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

function forget({ feeds, version, at }: Entry): void {
  for (const { forgotten } of feeds) {
    forgotten.version = Math.max(forgotten.version, version);
    forgotten.at = Math.max(forgotten.at, at);
  }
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
    const [feeds, key, version] = [this.#feeds.get(kindKey(live)), objectKey(refOf(live)), versionOf(live)];
    if (!feeds || !this.#isNews(key, version)) return;
    // Any later change came after the question. So if a watch has told of one, that is still on record.
    const isCurrent =
      speakerFor(feeds, live)?.spec.type.apiVersion === live.apiVersion &&
      isPastForgotten(feeds, live, 'at', askedAt) &&
      askedAt > (this.#noted.get(key)?.evictedAt ?? 0);
    if (isCurrent) this.#hold(feeds, key, live);
    else this.#note(feeds, key, version);
  }

  offer(live: LiveObject, askedAt: number): void {
    const speaker = speakerFor(this.#feeds.get(kindKey(live)) ?? [], live);
    const hasRoom = this.#held.room >= this.#largestBytes;
    if (hasRoom && speaker && givesBodies(speaker) && !this.#held.has(objectKey(refOf(live)))) this.put(live, askedAt);
  }

  evict(ref: ObjectRef): void {
    const [feeds, key] = [this.#feeds.get(kindKey(ref)), objectKey(ref)];
    if (feeds) this.#note(feeds, key, (this.#held.get(key) ?? this.#noted.get(key))?.version ?? 0, nextInSequence());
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
      forget({ feeds: [feed], version: Number(resourceVersion), at: nextInSequence() });
      if (spec.role === 'parents') for (const held of this.#held.values()) held.fencedFor = undefined;
    }
    feed.state = 'synced';
  }

  onError(spec: WatchSpec): void {
    const feed = this.#find(spec);
    if (feed.state === 'synced') feed.state = 'broken';
  }

  onChange(spec: WatchSpec, operation: ObjectChange['operation'], live: LiveObject): void {
    const [feeds, key] = [this.#feeds.get(kindKey(spec.type)) ?? [], objectKey(refOf(live))];
    // A deletion shows the object as it last was.
    const version = versionOf(live) + Number(operation === 'delete');
    const speaker = speakerFor(feeds, live);
    if (!this.#isNews(key, version) || (operation !== 'delete' && speaker?.spec !== spec)) return;
    const isCurrent =
      operation !== 'delete' &&
      speaker &&
      givesBodies(speaker) &&
      isPastForgotten(feeds, live, 'version', version) &&
      !this.#noted.get(key)?.evictedAt;
    if (isCurrent) this.#hold(feeds, key, live, this.#held.get(key));
    else this.#note(feeds, key, version);
  }

  #find(spec: WatchSpec): Feed {
    const feed = this.#feeds.get(kindKey(spec.type))?.find((each) => each.spec === spec);
    if (!feed) throw new Error(`The store was not given this watch of ${spec.type.kind}.`);
    return feed;
  }

  /** An aggregated API may have versions that are no numbers, and so have no order. They are never news. */
  #isNews(key: string, version: number): boolean {
    const held = this.#held.get(key);
    return held ? version > held.version : version >= (this.#noted.get(key)?.version ?? 0);
  }

  /** @param previous Given only if no version lies between the two. */
  #hold(feeds: Feed[], key: string, live: LiveObject, previous?: Held): void {
    const version = versionOf(live);
    const text = isTooDeep(live) ? undefined : JSON.stringify(live);
    if (!text || bytesOf(text) > this.#largestBytes) {
      this.#note(feeds, key, version);
      return;
    }
    const { contentSince = version, fencedFor } =
      previous && liveDigest(JSON.parse(previous.text)) === liveDigest(live) ? previous : {};
    const { apiVersion } = live;
    this.#noted.delete(key);
    this.#held.set(key, { feeds, version, at: nextInSequence(), apiVersion, text, contentSince, fencedFor });
  }

  #note(feeds: Feed[], key: string, version: number, evictedAt = this.#noted.get(key)?.evictedAt): void {
    this.#held.delete(key);
    this.#noted.set(key, { feeds, version, at: nextInSequence(), evictedAt });
  }

  /** Goes by versions and not by digests, since content that was changed and changed back came from a newer parent. */
  #withContentOf(child: LiveObject): Held | undefined {
    const [held, version] = [this.#held.get(objectKey(refOf(child))), versionOf(child)];
    return held && held.contentSince <= version && version <= held.version ? held : undefined;
  }
}
