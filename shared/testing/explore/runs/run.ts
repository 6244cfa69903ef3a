// Plays one story in a namespace of its own. It calls `reconcile` until all is still, so it needs no events and no waits.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { allocationsOf } from '../../../apply/allocations.ts';
import { isDenial } from '../../../apply/refusal.ts';
import { isSecret } from '../../../apply/secrets.ts';
import type { FunctionDefinition } from '../../../definition/definition.ts';
import { NAMESPACE } from '../../../deploy/installed-kinds.ts';
import { isParentOf } from '../../../files/as-created.ts';
import { KubeError, messageOf } from '../../../kube/errors.ts';
import { sameJson } from '../../../kube/json.ts';
import { type KubeObject, type LiveObject, type ObjectRef, objectKey, refOf, sameKind } from '../../../kube/objects.ts';
import { applyAll } from '../../../local/apply-all.ts';
import { withDeadline } from '../../../reconcile/context/deadline.ts';
import { marksOf } from '../../../reconcile/observe/child.ts';
import { nameOf, parentId } from '../../../reconcile/parent/identity.ts';
import { dueOf } from '../../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../../reconcile/parent/parent-kind.ts';
import { type Outcome, reconcile } from '../../../reconcile/reconcile.ts';
import { Controllers } from './controllers.ts';
import { partsOf, type Remains, stateOf } from './ending.ts';
import { Instances } from './instances.ts';
import { Inventory, isLock } from './inventory.ts';
import type { Lab } from './lab.ts';
import { isError, standingOf, worstOf } from './standing.ts';
import { type Ending, OUTSIDE, type Standing, type Step, type Story, UNREADABLE } from './story.ts';

type Reconciled = Outcome & { fn: FunctionDefinition; isGiven: boolean };

const MOST_ROUNDS = 150;
const MOST_IDLE_TIMERS = 3;
/** The clock jumps to a timer, but an outside system may need a real moment. */
const TIMER_PAUSE_MS = 30;
const CLOCK_SLACK_MS = 2000;

export const hasHooks = ({ effect, finalize }: FunctionDefinition): boolean => !!(effect || finalize);

/** Whether the schema, a rule or `admit` says no to a parent. */
export const isRejected = (error: unknown): error is KubeError =>
  error instanceof KubeError && (error.code === 422 || error.code === 400 || isDenial(error));

export class Run {
  readonly #lab: Lab;
  readonly #name = `case-${randomBytes(4).toString('hex')}`;
  readonly #inventory: Inventory;
  readonly #controllers: Controllers;
  readonly #instances: Instances;
  readonly #sample: KubeObject;
  readonly #given: KubeObject[];
  #now: number;
  /** The events of all that ever existed are on their way, as after a crash. */
  #hasOldEvents = false;

  constructor(lab: Lab) {
    const { fn, sample, objects, operator } = lab;
    const withHooks = operator.functions.some(hasHooks);
    this.#lab = lab;
    this.#now = lab.startedAt;
    this.#inventory = new Inventory(lab.admin, !withHooks);
    this.#controllers = new Controllers(this.#inventory);
    this.#instances = new Instances(this.#inventory.noting(lab.account), lab.namespace, withHooks);
    const home = sample.metadata.namespace;
    const moved = (object: KubeObject): KubeObject =>
      home && object.metadata.namespace === home
        ? { ...object, metadata: { ...object.metadata, namespace: this.#name } }
        : object;
    const isNameFixed = fn.resource.own && fn.resource.nameSchema?.safeParse(this.#name).success === false;
    const name = home || isNameFixed ? sample.metadata.name : this.#name;
    this.#sample = moved({ ...sample, metadata: { ...sample.metadata, name } });
    this.#given = objects.map(moved);
  }

  /** @param inspect Is shown the parent at rest after the last step. */
  async play(story: Story, inspect?: (parent: LiveObject) => Promise<void>): Promise<Ending> {
    const { admin } = this.#inventory;
    if (this.#sample.metadata.namespace) await this.#lab.admin.create({ ...NAMESPACE, metadata: { name: this.#name } });
    await applyAll(admin, this.#given);
    if (this.#given.length > 0) await this.#settle();

    let standing: Standing = { state: 'synced', message: '' };
    for (const step of story.steps) {
      const refusal = await this.#write(step);
      if (refusal) return { ...refusal, parts: {}, tags: {}, secrets: [], writes: [], followsClock: false };
      this.#instances.expect(step === story.steps.at(-1) ? story.crash : undefined);
      if (step.mode !== 'unseen') standing = await this.#settle(step);
    }
    if (story.isReplayed) {
      this.#hasOldEvents = true;
      standing = await this.#settle();
    }
    const children = (): unknown => this.#others().map(stateOf);
    const before = children();
    for (let turn = 0; story.isPatient && turn < MOST_IDLE_TIMERS && this.#toNextTimer(); turn++)
      standing = await this.#settle(story.steps.at(-1));
    const followsClock = !sameJson(before, children());

    await this.#inventory.refresh();
    await inspect?.(this.#parent());
    const remains = await this.#remains(story, standing);
    const secrets = this.#inventory.ever.filter(isSecret);
    const deletion = this.#lab.fn.finalize ? await this.#delete(remains) : undefined;
    const { state, message, stack } = !isError(standing) && deletion?.state === 'threw' ? deletion : standing;
    const { writes } = this.#instances;
    return { state, message, stack, ...partsOf(remains), secrets, writes, followsClock, deletion };
  }

  /** Frees what a later run may need: the addresses of Services, and if runs take turns, all that it has made. */
  async clear(): Promise<void> {
    const given = [this.#sample, ...this.#given].map((object) => objectKey(refOf(object)));
    const isOurs = (live: LiveObject): boolean =>
      !!marksOf(live).functionName || given.includes(objectKey(refOf(live)));
    const inTheWay = this.#inventory.live.filter((live) =>
      this.#lab.isExclusive ? isOurs(live) : allocationsOf(live).length > 0,
    );
    for (const isNamespace of [false, true]) {
      const wave = inTheWay.filter((live) => sameKind(live, NAMESPACE) === isNamespace);
      await Promise.all(wave.map((live) => this.#controllers.remove(live)));
    }
  }

  async #write({ spec }: Step): Promise<Standing | undefined> {
    const { admin } = this.#inventory;
    const ref = refOf(this.#sample);
    try {
      if (this.#inventory.get(ref)) await admin.patch(ref, [{ op: 'add', path: '/spec', value: spec }]);
      else await admin.create({ ...this.#sample, spec });
      return undefined;
    } catch (error) {
      if (isRejected(error)) return { state: 'refused', message: error.message };
      throw error;
    }
  }

  async #settle(step?: Step): Promise<Standing> {
    const inventory = this.#inventory;
    for (let round = 0, idleTimers = 0; round < MOST_ROUNDS; round++) {
      const { versions, changes } = inventory;
      const outcomes = await this.#reconcileAll();
      if (!outcomes) continue;
      // Each further try would take the whole timeout again.
      if (outcomes.some(({ condition, isGiven }) => !isGiven && condition?.reason === 'Timeout'))
        return this.#standingAfter(outcomes);
      await this.#controllers.run(step?.mode === 'neverReady');
      const isRetrying = outcomes.some(({ condition }) => condition?.kind === 'retrying');
      if (inventory.changes > changes) idleTimers = 0;
      // Each retry writes its count, which is no reason for another.
      if (inventory.changes > changes || (inventory.versions > versions && !isRetrying)) continue;

      const mayMend = outcomes.some(
        ({ condition, interruption }) => interruption || (condition && condition.kind !== 'stalled'),
      );
      const isInterrupted = outcomes.some(({ interruption }) => interruption);
      if (mayMend && idleTimers++ < MOST_IDLE_TIMERS && (this.#toNextTimer() || isInterrupted)) {
        await sleep(TIMER_PAUSE_MS * idleTimers ** 2);
        continue;
      }
      return this.#standingAfter(outcomes);
    }
    return { state: 'unknown', message: `It was still changing after ${MOST_ROUNDS} reconciles.` };
  }

  #standingAfter(outcomes: Reconciled[]): Standing {
    const judged = outcomes.filter(({ isGiven }) => !isGiven).map(({ fn, ...outcome }) => standingOf(fn, outcome));
    const worst = worstOf(judged) ?? { state: 'synced', message: '' };
    return { ...worst, message: worst.message.replaceAll(this.#name, '<case>') };
  }

  /** Nothing if an instance has died. */
  async #reconcileAll(): Promise<Reconciled[] | undefined> {
    const outcomes = [];
    for (const [fn, parent] of this.#parents(this.#inventory.ever)) {
      const { client, isDead } = this.#instances.next();
      const { namespace } = this.#lab;
      const controller = { fn, client, namespace, build: 'explored', hasExactTimers: true, now: () => this.#now };
      const candidates = this.#hasOldEvents ? this.#childrenEverOf(fn, parent) : undefined;
      const outcome = await reconcile(controller, { ...nameOf(parent), cause: 'explore', candidates });
      if (isDead()) {
        this.#hasOldEvents = true;
        await this.#controllers.expireLocks();
        return undefined;
      }
      const isGiven = this.#given.some((object) => objectKey(refOf(object)) === objectKey(refOf(parent)));
      outcomes.push({ ...outcome, fn, isGiven });
    }
    this.#hasOldEvents = false;
    return outcomes;
  }

  #childrenEverOf(fn: FunctionDefinition, parent: LiveObject): ObjectRef[] {
    const marks = this.#inventory.ever.map(marksOf);
    const id = parentId(nameOf(parent));
    return marks.filter((child) => child.functionName === fn.name && child.parentId === id).map(({ ref }) => ref);
  }

  #toNextTimer(): boolean {
    const due = Math.min(...this.#parents(this.#inventory.live).map(([fn, parent]) => dueOf(ledgerOf(fn, parent))));
    if (due < Infinity) this.#now = Math.max(this.#now, due);
    return due < Infinity;
  }

  /** A child, or an object that was given, may be the parent of another function of the operator. */
  #parents(objects: LiveObject[]): [FunctionDefinition, LiveObject][] {
    return objects.flatMap((live) =>
      this.#lab.operator.functions.flatMap((fn): [FunctionDefinition, LiveObject][] =>
        isParentOf(fn, live) ? [[fn, live]] : [],
      ),
    );
  }

  #parent(): LiveObject {
    const parent = this.#inventory.get(refOf(this.#sample));
    if (!parent) throw new Error(`Something has deleted the ${this.#sample.kind} that was being explored.`);
    return parent;
  }

  #others(): LiveObject[] {
    const parent = this.#parent();
    return this.#inventory.live.filter((live) => live !== parent && !isLock(live));
  }

  async #remains({ steps }: Story, { message }: Standing): Promise<Remains> {
    const [parent, parents] = [this.#parent(), this.#parents(this.#inventory.live)];
    const ledger = ledgerOf(this.#lab.fn, parent);
    const asked = { message, reads: ledger?.reads, wait: ledger?.effect?.wait };
    return {
      parent,
      objects: this.#others(),
      parents: parents.map(([, live]) => live),
      entries: parents.flatMap(([fn, live]) => ledgerOf(fn, live)?.children ?? []),
      extras: [
        [OUTSIDE, await this.#outside(parent)],
        ['what it waits for', asked, 'aside'],
      ],
      name: this.#name,
      specs: JSON.stringify(steps),
      span: [this.#lab.startedAt - CLOCK_SLACK_MS, Math.max(this.#now, Date.now()) + CLOCK_SLACK_MS],
    };
  }

  /** Lets `finalize` clean up, and adds what is then left to the remains. */
  async #delete({ parent, extras }: Remains): Promise<Ending['deletion']> {
    await this.#inventory.admin.delete(parent);
    const standing = await this.#settle();
    const isGone = !this.#inventory.get(refOf(parent));
    extras.push(['after deletion', { isGone, outside: await this.#outside(parent) }]);
    return { ...standing, isGone };
  }

  /** As JSON, and a copy, since the caller may return its own state. To ask for what is not there may be an error. */
  async #outside(parent: LiveObject): Promise<unknown> {
    const { fn, outside } = this.#lab;
    const plain = (_key: string, value: unknown): unknown =>
      value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value].sort() : value;
    return withDeadline(fn.settings.timeoutMs, async ({ signal }) => {
      const late = once(signal, 'abort').then(() =>
        Promise.reject(new Error('It did not answer within settings.timeout.')),
      );
      const held = await Promise.race([outside?.(structuredClone(parent)), late]);
      return held === undefined ? undefined : JSON.parse(JSON.stringify(held, plain));
    }).catch((error: unknown) => ({ [UNREADABLE]: messageOf(error) }));
  }
}
