import { ownedPart, statusOwners } from '../../apply/status-owners.ts';
import { finalizerOf } from '../../definition/names.ts';
import { hasCode, KubeError } from '../../kube/errors.ts';
import { type JsonObject, sameJson } from '../../kube/json.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import { Conflict } from '../context/interruptions.ts';
import { givenMetadata, hasFinalizer, managerFor } from './identity.ts';
import { dueOf, type Ledger } from './ledger.ts';
import { type DesiredStatus, isStored, type ParentKind, parentKindOf } from './parent-kind.ts';
import { assertInstalled } from './release.ts';
import { LONG_WAIT_MS } from './schedule.ts';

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
export class ParentWriter {
  readonly controller: Controller;
  readonly #store: ParentKind;
  readonly #readBefore: ReadonlySet<string>;
  #latest: LiveObject;
  #wake?: Wake;
  #installed?: Promise<void>;

  /** @param readBefore The objects that were read before the parent was. */
  constructor(controller: Controller, parent: LiveObject, readBefore: readonly ObjectRef[] = []) {
    this.#readBefore = new Set(readBefore.map(objectKey));
    this.controller = controller;
    this.#store = parentKindOf(controller.fn);
    this.#latest = parent;
  }

  get latest(): LiveObject {
    return this.#latest;
  }

  /** Set if a write may have moved the due time. Whoever moves it owes the parent its timer. */
  get wake(): Wake | undefined {
    return this.#wake;
  }

  /** Keeps an older spec from overwriting what a newer one wrote. Call it after reading the children concerned. */
  async confirm(concerned?: readonly ObjectRef[]): Promise<void> {
    if (concerned?.every((ref) => this.#readBefore.has(objectKey(ref)))) return;
    const before = this.#latest;
    const current = await this.controller.client.get(refOf(before));
    if (current?.metadata.resourceVersion === before.metadata.resourceVersion) return;
    if (!current || !sameJson(this.#premise(current), this.#premise(before))) throw new Conflict();
    this.#latest = current;
  }

  /** Puts this release on record before it changes anything, so that another one's `confirm` fails. */
  async claim(): Promise<void> {
    await this.#assertInCharge();
    const [ledger, release] = [this.#store.ledgerOf(this.#latest), this.controller.release?.id];
    if (release && ledger && ledger.release !== release) await this.amend({ release });
  }

  /** For a write that the ledger does not vouch for, so that the release which it names is no proof. */
  assertInstalled(): Promise<void> {
    this.#installed ??= assertInstalled(this.controller, this.#latest);
    return this.#installed;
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
      this.#latest = await client.patchUnchanged(parent, [{ op: 'add', path: '/metadata/finalizers', value }], options);
    });
  }

  /** Stores part of the ledger ahead of the status, for what must be on record before it is acted on. */
  async amend(part: Ledger): Promise<void> {
    await this.save((parent) => ({
      ledger: { ...this.#store.ledgerOf(parent), ...part },
      status: { ...(parent.status as JsonObject) },
    }));
  }

  /** Returns whether there was anything to write. */
  save(desiredFor: (parent: LiveObject) => DesiredStatus): Promise<boolean> {
    return this.#despiteStatusWrites((parent) => this.#write(parent, desiredFor(parent)));
  }

  /** For what must not be lost: it outlasts edits of the parent, and transient errors. */
  async saveRegardless(desiredFor: (parent: LiveObject) => DesiredStatus): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        return void (await this.#write(this.#latest, desiredFor(this.#latest)));
      } catch (error) {
        if (!(error instanceof KubeError && error.transient && error.code !== 403) || attempt === ATTEMPTS) throw error;
      }
      const current = await this.controller.client.get(refOf(this.#latest));
      if (current?.metadata.uid !== this.#latest.metadata.uid) return;
      this.#latest = current;
    }
  }

  async #write(parent: LiveObject, { ledger, status }: DesiredStatus): Promise<boolean> {
    const { client, release, now } = this.controller;
    const stored = this.#store.ledgerOf(parent);
    const due = dueOf(ledger);
    const isMoved = due !== dueOf(stored);
    const isClaim = ledger.release !== undefined && ledger.release !== stored?.release;
    if (!isClaim && isStored(this.controller.fn, parent, { ledger, status })) return false;
    const brief = isMoved ? due - now() < LONG_WAIT_MS || undefined : stored?.brief;
    await this.#assertInCharge();
    const owed = this.#wake;
    // Noted first, since a write whose answer is lost may have been stored. A timer for one that was not dies.
    if (isMoved) this.#wake = { due, isBrief: !!brief };
    try {
      this.#latest = await this.#store.write(client, parent, {
        ledger: { ...ledger, brief, release: release?.id },
        status,
      });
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

  /** All of the parent that a pass relies on. Others' status is not part of it: its change brings a request of its own. */
  #premise(parent: LiveObject): unknown {
    const { fn } = this.controller;
    const { uid, deletionTimestamp } = parent.metadata;
    const ours = ownedPart(parent.status, statusOwners(parent, managerFor(fn, parent)).ours);
    const asked = [uid, this.#store.revisionOf(parent), givenMetadata(fn, parent), deletionTimestamp];
    return [asked, this.#store.ledgerOf(parent), ours];
  }

  /** Only the installed release takes a parent from another. Any may take one that has no ledger. */
  async #assertInCharge(): Promise<void> {
    const ledger = this.#store.ledgerOf(this.#latest);
    const isUnclaimed = this.#store.keepsInventory && !ledger;
    if (!isUnclaimed && ledger?.release !== this.controller.release?.id) await this.assertInstalled();
  }
}
