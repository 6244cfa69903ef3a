import { ownedPart, statusOwners } from '../../apply/status-owners.ts';
import { finalizerOf } from '../../definition/names.ts';
import { hasCode, KubeError } from '../../kube/errors.ts';
import { type JsonObject, sameJson } from '../../kube/json.ts';
import { describe, type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import { Conflict } from '../context/interruptions.ts';
import { nextInSequence } from '../context/sequence.ts';
import { givenMetadata, hasFinalizer, managerFor } from '../parent/identity.ts';
import { dueOf, type Ledger } from '../parent/ledger.ts';
import { inventoryState, isStored, ledgerOf, parentKindOf } from '../parent/parent-kind.ts';
import type { DesiredStatus } from '../parent/parent-kind-interface.ts';
import { LONG_WAIT_MS } from '../parent/schedule.ts';
import type { Fence } from './child-writer.ts';
import { assertInstalled } from './installed-release.ts';

/** When a parent must be reconciled again. */
export interface Wake {
  due: number;
  isBrief: boolean;
}

const ATTEMPTS = 10;

/**
 * Every write to a parent, and the fence before a write to anything else. It follows the parent's resourceVersion
 * through our own writes and through others' writes of status. Any other change is a `Conflict`.
 */
export class ParentWriter implements Fence {
  readonly controller: Controller;
  readonly parentUid: string;
  /** What a write has had to leave out. */
  warning?: string;
  readonly #read: LiveObject;
  readonly #madeAt = nextInSequence();
  #latest: LiveObject;
  #wake?: Wake;
  #confirmation: { at: number; done: Promise<void> };
  #installed?: Promise<void>;
  #stamped?: Promise<void>;
  #receipts?: ReadonlySet<string>;

  /** @param isFromServer Whether the API server has just returned it, and not a store. */
  constructor(controller: Controller, parent: LiveObject, isFromServer: boolean) {
    this.controller = controller;
    this.parentUid = parent.metadata.uid;
    this.#read = parent;
    this.#latest = parent;
    this.#confirmation = { at: isFromServer ? nextInSequence() : 0, done: Promise.resolve() };
  }

  get latest(): LiveObject {
    return this.#latest;
  }

  /** Set if a write may have moved the due time. Whoever moves it owes the parent its timer. */
  get wake(): Wake | undefined {
    return this.#wake;
  }

  async confirmAfter(sighting: number): Promise<number> {
    if (this.#confirmation.at <= sighting) this.#confirmation = { at: nextInSequence(), done: this.#readAgain() };
    const { at, done } = this.#confirmation;
    await done;
    return at;
  }

  /** Throws a `Conflict` unless the parent still asks for what it did. */
  async confirm(): Promise<void> {
    await this.confirmAfter(Infinity);
  }

  async authorize(overwritten?: ObjectRef): Promise<void> {
    const { fn, release } = this.controller;
    if (!release) return;
    // A child without a receipt was restored, or written by an instance that died. Any release may have made it.
    this.#receipts ??= new Set(
      ledgerOf(fn, this.#read)?.children?.flatMap((one) => (one.receipt ? objectKey(one) : [])),
    );
    const isUnvouched = overwritten && parentKindOf(fn).keepsInventory && !this.#receipts.has(objectKey(overwritten));
    if (isUnvouched) await this.#assertInstalled();
    this.#stamped ??= this.#stampRelease(release.id);
    await this.#stamped;
  }

  /** Guarded by the resourceVersion, so that another controller's entry is never lost. */
  async setFinalizer(isWanted: boolean): Promise<void> {
    const { fn, client } = this.controller;
    await this.#despiteStatusWrites(async (parent) => {
      if (hasFinalizer(fn, parent) === isWanted) return;
      await this.#assertInCharge();
      const others = (parent.metadata.finalizers ?? []).filter((finalizer) => finalizer !== finalizerOf(fn.name));
      const value = isWanted ? [...others, finalizerOf(fn.name)] : others;
      const options = { manager: managerFor(fn, parent) };
      this.#follow(await client.patchUnchanged(parent, [{ op: 'add', path: '/metadata/finalizers', value }], options));
    });
  }

  /** Stores part of the ledger ahead of the status, for what must be on record before it is acted on. */
  async amend(part: Ledger): Promise<void> {
    await this.save((parent) => ({
      ledger: { ...ledgerOf(this.controller.fn, parent), ...part },
      status: { ...(parent.status as JsonObject) },
    }));
  }

  /** Returns whether there was anything to write. */
  save(desiredFor: (parent: LiveObject) => DesiredStatus): Promise<boolean> {
    return this.#despiteStatusWrites((parent) => this.#write(parent, desiredFor(parent)));
  }

  /** For what must not be lost: it outlasts transient errors and edits of the parent. Returns whether it met no edit. */
  async saveRegardless(desiredFor: (parent: LiveObject) => DesiredStatus): Promise<boolean> {
    const before = this.#latest;
    for (let attempt = 1; ; attempt++) {
      const isUnchanged = this.#asksTheSame(this.#latest, before);
      try {
        await this.#write(this.#latest, desiredFor(this.#latest));
        return isUnchanged;
      } catch (error) {
        if (!(error instanceof KubeError && error.transient && error.code !== 403) || attempt === ATTEMPTS) throw error;
      }
      const current = await this.controller.client.get(refOf(before));
      if (current?.metadata.uid !== this.parentUid) return false;
      this.#follow(current);
    }
  }

  async #write(parent: LiveObject, { ledger, status }: DesiredStatus): Promise<boolean> {
    const { fn, client, release, now } = this.controller;
    const stored = ledgerOf(fn, parent);
    const due = dueOf(ledger);
    const isMoved = due !== dueOf(stored);
    const isStamp = ledger.release !== undefined && ledger.release !== stored?.release;
    if (!isStamp && isStored(fn, parent, { ledger, status })) return false;
    const brief = isMoved ? due - now() < LONG_WAIT_MS || undefined : stored?.brief;
    await this.#assertInCharge();
    const owed = this.#wake;
    // Noted first, since a write whose answer is lost may have been stored. A timer for one that was not dies.
    if (isMoved) this.#wake = { due, isBrief: !!brief };
    try {
      const desired = { ledger: { ...ledger, brief, release: release?.id }, status };
      this.#follow(
        await parentKindOf(fn).write(client, parent, desired, (warning) => {
          this.warning = warning;
        }),
      );
      return true;
    } catch (error) {
      if (hasCode(error, 409) || (error instanceof KubeError && !error.transient)) this.#wake = owed;
      throw error;
    }
  }

  async #despiteStatusWrites<Value>(write: (parent: LiveObject) => Promise<Value>): Promise<Value> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await write(this.#latest);
      } catch (error) {
        if (!hasCode(error, 409) || attempt === ATTEMPTS) throw error;
      }
      await this.confirm();
    }
  }

  async #readAgain(): Promise<void> {
    const before = this.#latest;
    const current = await this.controller.client.get(refOf(before));
    if (current?.metadata.resourceVersion === before.metadata.resourceVersion) return;
    if (!current || !this.#asksTheSame(current, before)) throw new Conflict();
    this.#follow(current);
  }

  #follow(parent: LiveObject): void {
    this.#latest = parent;
    this.controller.store?.put(parent, this.#madeAt);
  }

  /** In all that a pass relies on. Others' status is not part of it: its change brings a request of its own. */
  #asksTheSame(one: LiveObject, other: LiveObject): boolean {
    const { fn } = this.controller;
    const premise = (parent: LiveObject): unknown => {
      const { uid, deletionTimestamp } = parent.metadata;
      const ours = ownedPart(parent.status, statusOwners(parent, managerFor(fn, parent)).ours);
      const asked = [uid, parentKindOf(fn).revisionOf(parent), givenMetadata(fn, parent), deletionTimestamp];
      return [asked, ledgerOf(fn, parent), ours];
    };
    return one === other || sameJson(premise(one), premise(other));
  }

  /** Puts this release on record before it changes anything, so that another one's `confirm` fails. */
  async #stampRelease(release: string): Promise<void> {
    await this.#assertInCharge();
    const ledger = ledgerOf(this.controller.fn, this.#latest);
    if (ledger && ledger.release !== release) await this.amend({ release });
  }

  /** Only the installed release takes a parent from another. Any may take a new one. */
  async #assertInCharge(): Promise<void> {
    const { fn, release } = this.controller;
    if (!release) return;
    const ledger = ledgerOf(fn, this.#latest);
    if (inventoryState(fn, ledger) !== 'new' && ledger?.release !== release.id) await this.#assertInstalled();
  }

  #assertInstalled(): Promise<void> {
    this.#installed ??= assertInstalled(this.controller, describe(refOf(this.#latest)));
    return this.#installed;
  }
}
