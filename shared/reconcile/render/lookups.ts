import { digest, liveDigest } from '../../apply/digest.ts';
import { decodeSecret } from '../../apply/secrets.ts';
import type { KindName, LookupOptions, OnceOptions, OwnedKind, ReadKind } from '../../definition/definition.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { builtinResource } from '../../kube/builtin-kinds.ts';
import { MissingKindError } from '../../kube/errors.ts';
import { canonicalJson, type JsonObject } from '../../kube/json.ts';
import { hasLabels, invalidLabel } from '../../kube/labels.ts';
import {
  type KubeObject,
  kindKey,
  type LiveObject,
  objectKey,
  qualifiedName,
  refOf,
  sameKind,
} from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { after, type Step } from '../observe/change-set.ts';
import { marksOf, observeChild } from '../observe/child.ts';
import { labelledChildren, type Observed } from '../observe/observe.ts';
import { isVisible, namesParent } from '../observe/ownership.ts';
import { givenMetadata, nameOf, withoutLedgers } from '../parent/identity.ts';
import type { Read } from '../parent/ledger.ts';
import { authorFields } from '../parent/own-kind.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { DesiredChild } from './desired.ts';
import { toDesiredAlone } from './desired-child.ts';
import { withMounts } from './mounts.ts';
import { type OnceResult, resolveOnce } from './once.ts';
import { declaredKind, findKind, namespaceToList, refFor } from './reach.ts';

/** What an author's code runs with, beside what was observed. */
export interface HookOptions {
  signal: AbortSignal;
  now: number;
  /** See `Controller.build`. */
  build?: string;
  /** The hook is `finalize`. */
  isLeaving?: boolean;
  wouldRestart(observed: Observed, child: DesiredChild): Promise<boolean>;
  /** Writes a generated Secret. Left out where nothing may be written. */
  storeSecret?(observed: Observed, result: OnceResult): Promise<Step> | undefined;
}

// Beyond this a list is not recorded by name, and any object of its kind wakes the parent.
const MAX_FOUND = 100;
const LIST_OPTIONS = ['labels', 'namespace', 'allNamespaces'];
const SECRET = { apiVersion: 'v1', kind: 'Secret' };

/** Answers the questions of one call of a hook, and notes what it asked. */
export class Lookups {
  readonly observed: Observed;
  readonly options: HookOptions;
  readonly #reads = new Map<string, Read>();
  /** The answers of `live`, `get` and `list`, in the order of their asking. */
  readonly #answers: Promise<LiveObject[]>[] = [];
  #lastOnce: Promise<unknown> = Promise.resolve();
  readonly #onceCalls = new Map<string, number>();
  /** By key, the objects that the function was shown. Undefined for one that it asked for in vain. */
  readonly seen = new Map<string, LiveObject | undefined>();
  /** Further objects whose values may turn up in its messages. */
  readonly quotable: KubeObject[] = [];
  readonly liveKinds = new Set<string>();
  /** By key, the children that `wouldRestart` was called for, and its answers. */
  readonly askedAbout = new Map<string, { child: DesiredChild; restarts: boolean }>();
  readonly generated = new Map<string, DesiredChild>();
  /** What `once` wrote. */
  readonly steps: Step[] = [];
  sawStatus = false;
  /** Set once the hook has been called. It may outlast its signal. */
  call?: Promise<unknown>;

  constructor(observed: Observed, options: HookOptions) {
    this.observed = observed;
    this.options = options;
  }

  noteCall<Value>(call: Promise<Value>): Promise<Value> {
    this.call = call;
    return call;
  }

  /** In an order that does not depend on which request came back first. */
  get reads(): Read[] {
    return [...this.#reads].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, read]) => read);
  }

  /** All that the function has been shown, whose Secrets' values it may quote. */
  get objects(): KubeObject[] {
    const generated = [...this.generated.values()].map(({ object }) => object);
    return [this.observed.parent, ...this.seen.values(), ...generated, ...this.quotable].flatMap(
      (object) => object ?? [],
    );
  }

  /**
   * A digest of what the function looked at, less what follows from our own writes. When it changes, a changed result
   * is progress; when it does not, a changed result is a loop.
   */
  get inputs(): string {
    return digest([this.sights, this.observed.ledger.effect?.cause]);
  }

  /** The same, less what comes from the effect. */
  get sights(): string {
    const seen = [...this.seen].map(([key, live]) => {
      if (!live) return [key];
      const shown = withoutLedgers(live);
      const status = { ...(shown.status as JsonObject), observedGeneration: undefined };
      return [key, this.#isChild(live) ? status : [liveDigest(shown), status]];
    });
    const { fn, parent } = this.observed;
    const othersStatus = this.sawStatus && parentKindOf(fn).othersStatus(parent);
    return digest([givenMetadata(fn, parent), Object.fromEntries(seen), othersStatus]);
  }

  /** Whether a write to this object could change what the function returns, or make its effect due. */
  mayDependOn(object: LiveObject): boolean {
    const { fn, parent, ledger } = this.observed;
    if (object.metadata.uid === parent.metadata.uid && findKind(fn.reads, object)?.patch) return true;
    const isOfIt = (read: Read): boolean =>
      sameKind(read, object) && (!read.name || read.name === object.metadata.name);
    return this.seen.has(objectKey(refOf(object))) || [...this.reads, ...(ledger.effect?.reads ?? [])].some(isOfIt);
  }

  live(kindName: KindName): Promise<LiveObject[]> {
    return this.#showing(this.#live(kindName));
  }

  async #live(kindName: KindName): Promise<LiveObject[]> {
    const { fn, parent, reader, inventory, children, isNew } = this.observed;
    const kind = declaredKind(fn.owns, kindName, '`owns`');
    const type = { apiVersion: kind.apiVersion, kind: kind.kind };
    this.#reads.set(canonicalJson(['live', kind]), { ...type, found: [] });
    this.liveKinds.add(kindKey(kind));
    // A parent that seems new may have been restored without its status.
    const found = isNew
      ? (await labelledChildren(fn, reader, nameOf(parent), kind)).map((live) => observeChild(live))
      : [];
    const candidates = new Map([...found.map((child) => [objectKey(child.ref), child] as const), ...children]);
    const refs = [...candidates].flatMap(([key, child]) =>
      child && sameKind(child.ref, kind) && isVisible(this.observed, child, inventory.get(key)) ? child.ref : [],
    );
    const isServed = refs.length > 0 || (await reader.isNamespaced(kind)) !== undefined;
    if (!isServed) await this.#unlessInstalled(kind, new MissingKindError(kind));
    const lives = (await inParallel(refs, (ref) => reader.get({ ...ref, ...type }))).flatMap((live) => live ?? []);
    return lives.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  }

  async get(kindName: KindName, name: string, options: { namespace?: string } = {}): Promise<LiveObject | undefined> {
    const [live] = await this.#answer(kindName, async (kind, isNamespaced) => {
      const ref = refFor(this.observed, kind, isNamespaced, name, options.namespace);
      this.#reads.set(objectKey(ref), ref);
      this.seen.set(objectKey(ref), undefined);
      const found = await this.observed.reader.get(ref);
      if (!found || !(hasLabels(found.metadata.labels, kind.labels) || this.#isChild(found))) return [];
      // Should the kind stop being served, this shows that it had objects.
      if (!builtinResource(kind)) this.#reads.set(objectKey(ref), { ...ref, found: [qualifiedName(ref)] });
      return [found];
    });
    return live;
  }

  list(kindName: KindName, options: LookupOptions = {}): Promise<LiveObject[]> {
    return this.#answer(kindName, async (kind, isNamespaced) => {
      // With one misspelt, the list would be of other objects, and the function would prune or delete by it.
      const unknown = Object.keys(options).find((option) => !LIST_OPTIONS.includes(option));
      if (unknown) throw invalidResult(`\`list\` has no option \`${unknown}\`. Use ${LIST_OPTIONS.join(', ')}.`);
      const namespace = isNamespaced ? namespaceToList(this.observed, kind, options) : undefined;
      const labels = { ...options.labels, ...kind.labels };
      const invalid = invalidLabel(labels) ?? Object.entries(labels).find(([, value]) => typeof value !== 'string');
      if (invalid) throw invalidResult(`${invalid.join('=')} cannot be a label, in a list of ${kind.kind}.`);
      const read: Read = { apiVersion: kind.apiVersion, kind: kind.kind, namespace, labels };
      this.#reads.set(canonicalJson(read), { ...read, found: [] });
      const listed = await this.observed.reader.list(kind, { namespace, labels });
      const found = listed.filter(({ metadata }) => hasLabels(metadata.labels, options.labels));
      const names = found.length <= MAX_FOUND ? found.map(({ metadata }) => qualifiedName(metadata)) : undefined;
      this.#reads.set(canonicalJson(read), { ...read, found: names });
      return found;
    });
  }

  async wouldRestart(given: unknown): Promise<boolean> {
    const child = await withMounts(
      this,
      await toDesiredAlone(this.observed, given, 'The child given to `wouldRestart`'),
    );
    const { apiVersion, kind, name, namespace } = child.ref;
    // So that its change brings the function back.
    await this.get({ apiVersion, kind }, name, { namespace });
    const restarts = await this.options.wouldRestart(after(this.observed, this.steps), child);
    this.askedAbout.set(child.key, { child, restarts });
    return restarts;
  }

  /** One at a time, since each may write to the parent. */
  once(name: string, generate: () => unknown, options: OnceOptions = {}): Promise<Record<string, string>> {
    const asked = [...this.#answers];
    const storing = this.#lastOnce.then(() => this.#once(name, generate, options, asked));
    this.#lastOnce = storing.catch(() => {});
    return storing;
  }

  async #once(
    name: string,
    generate: () => unknown,
    options: OnceOptions,
    asked: Promise<LiveObject[]>[],
  ): Promise<Record<string, string>> {
    const { fn, parent, reader, revision } = this.observed;
    const { build, signal, isLeaving, storeSecret } = this.options;
    signal.throwIfAborted();
    // The Secret may have been deleted first, and a made-up value would pass for the real one.
    if (isLeaving)
      throw invalidResult('`finalize` cannot call `once`. Read the Secret with `get`, and allow for its having gone.');
    const ref = refFor(this.observed, declaredKind(fn.owns, SECRET, '`owns`'), true, name, options.namespace);
    const answers = (await Promise.all(asked)).flat().map((live) => liveDigest(withoutLedgers(live)));
    const ordinal = this.#onceCalls.get(objectKey(ref)) ?? 0;
    this.#onceCalls.set(objectKey(ref), ordinal + 1);
    const basis = digest([build, String(generate), ordinal, revision, this.#givens(), answers]);
    const withStatus = digest([basis, authorFields(parent.status)]);
    const ids = { known: [basis, withStatus], made: () => (this.sawStatus ? withStatus : basis) };
    const [earlier, live] = [this.generated.get(objectKey(ref)), await reader.get(ref)];
    const result = await resolveOnce(this.observed, { ref, generate, options, ids, live, ordinal, earlier });
    const { secret } = result;
    this.generated.set(secret.key, secret);
    const step = await storeSecret?.(after(this.observed, this.steps), result);
    if (step) this.steps.push(step);
    return decodeSecret(secret.object);
  }

  #answer(
    name: KindName,
    find: (kind: OwnedKind & Partial<ReadKind>, isNamespaced: boolean) => Promise<LiveObject[]>,
  ): Promise<LiveObject[]> {
    const { fn, reader } = this.observed;
    const answering = (async (): Promise<LiveObject[]> => {
      const kind = declaredKind([...fn.reads, ...fn.owns], name, '`reads`');
      const isNamespaced = (await reader.isNamespaced(kind)) ?? kind.namespaced;
      return find(kind, isNamespaced).catch((error: unknown) => this.#unlessInstalled(kind, error));
    })();
    return this.#showing(answering);
  }

  #showing(answering: Promise<LiveObject[]>): Promise<LiveObject[]> {
    this.#answers.push(answering);
    return answering.then((found) => found.map((live) => this.#show(live)));
  }

  /** A kind that is not installed has no objects. One that is merely not served says nothing about them. */
  async #unlessInstalled(kind: OwnedKind, error: unknown): Promise<[]> {
    const { ledger, reader } = this.observed;
    const hadObjects =
      ledger.reads?.some((read) => sameKind(read, kind) && (read.found ? read.found.length > 0 : !read.name)) ||
      ledger.children?.some((entry) => sameKind(entry, kind));
    if (error instanceof MissingKindError && (await reader.isUninstalled(kind, !!hadObjects))) return [];
    throw error;
  }

  #isChild(live: LiveObject): boolean {
    const { fn, parent } = this.observed;
    return !!findKind(fn.owns, live) && namesParent(fn, nameOf(parent), marksOf(live));
  }

  /** What the function is given that the revision may not cover. */
  #givens(): unknown[] {
    const { fn, parent, ledger } = this.observed;
    const fromEffect = (ledger.effect?.fields ?? []).map((field) => (parent.status as JsonObject | undefined)?.[field]);
    return [givenMetadata(fn, parent), fromEffect];
  }

  /** A copy, since the engine goes on to use the original. */
  #show(live: LiveObject): LiveObject {
    this.seen.set(objectKey(refOf(live)), live);
    const { managedFields: _bulky, ...metadata } = live.metadata;
    return structuredClone({ ...live, metadata });
  }
}
