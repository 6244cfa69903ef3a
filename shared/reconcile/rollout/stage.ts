// Finds what a new release alone would restart, and holds that until the parent's turn. All else about the pass stays.
import { digest, receiptFor, sameDesire } from '../../apply/digest.ts';
import type { Hold } from '../../apply/hold.ts';
import { runningPodsPath } from '../../apply/pod-template.ts';
import { MOUNTS_ANNOTATION } from '../../definition/names.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { type JsonObject, sameJson, valueAt, withValueAt } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { wouldRestart } from '../execute/would-restart.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import type { ChildEntry, RolloutRecord } from '../parent/ledger.ts';
import type { Plan } from '../plan/plan.ts';
import { contentDigest, type PlannedChild, planChild } from '../plan/planned-child.ts';
import { type Desired, type DesiredChild, type Gate, mayRestart } from '../render/desired.ts';
import { mountedKeys } from '../render/mounts.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import type { Rollout } from './rollout.ts';
import { movingRecord } from './standing.ts';
import { gateFor, type RolloutState } from './waves.ts';

const DATA_FIELDS = ['data', 'binaryData'];
const STAMP_PATH = ['metadata', 'annotations', MOUNTS_ANNOTATION];

type Parts = NonNullable<ChildEntry['staged']>;

/** One pass's questions about restarts, with or without a rollout. */
export class Stage {
  readonly #rollout: Rollout | undefined;
  readonly #client: ObjectClient | undefined;
  #state?: Promise<RolloutState>;

  /** @param client For dry runs. Left out where none may be made. */
  constructor(rollout: Rollout | undefined, client?: ObjectClient) {
    this.#rollout = rollout;
    this.#client = client;
  }

  /** For the function: while the rollout holds a child, it would not restart. */
  readonly wouldRestart = async (before: Observed, child: DesiredChild): Promise<boolean> => {
    const observed = await withChildren(before, [child.ref]);
    const planned = planChild(observed, child);
    if (!(await wouldRestart(this.#client, observed, planned))) return false;
    const staged = await this.#stagedParts(observed, planned, async () => true);
    return !staged || !holdFor(planned, staged, await this.#gate(observed));
  };

  async stage(observed: Observed, desired: Desired): Promise<Desired> {
    const restartable = this.#rollout ? desired.children.filter(mayRestart) : [];
    if (!this.#rollout || restartable.length === 0) return desired;
    const found = await inParallel(restartable, async (child) => {
      const planned = planChild(observed, child);
      const restarts = async (): Promise<boolean> =>
        !isRotation(observed, planned, desired) && wouldRestart(this.#client, observed, planned);
      const staged = await this.#stagedParts(observed, planned, restarts);
      return staged ? [{ planned, staged }] : [];
    });
    const pending = found.flat();
    const { release } = this.#rollout.fleet;
    const isWhole = desired.isComplete && !desired.isRepairOnly && !desired.invalid?.length;
    if (pending.length === 0) return { ...desired, rollout: { release, isWhole } };

    const gate = await this.#gate(observed);
    const held = new Map<string, Pick<DesiredChild, 'hold' | 'staged'>>();
    const going = pending.filter(({ planned, staged }) => {
      const hold = holdFor(planned, staged, gate);
      if (hold) held.set(planned.desired.key, { hold, staged });
      return !hold;
    });
    const hasHeldEdit = pending.some(
      ({ planned, staged }) => held.has(planned.desired.key) && staged.pods !== partsOf(planned).pods,
    );
    const isHolding = held.size > 0;
    const needed = new Set(going.flatMap(({ planned }) => mountedKeys(planned.desired)));
    const used = new Set(
      pending.flatMap(({ planned }) => mountedKeys(planned.desired)).filter((key) => !needed.has(key)),
    );
    await inParallel(
      desired.children.filter(({ key }) => used.has(key)),
      async (child) => {
        const staged = await this.#stagedKeys(observed, child);
        const fields = Object.keys(staged).flatMap((key) => DATA_FIELDS.map((field) => [field, key]));
        if (fields.length > 0)
          held.set(child.key, { hold: { fields }, staged: { ...held.get(child.key)?.staged, ...staged } });
      },
    );
    return {
      ...desired,
      children: desired.children.map((child) => ({ ...child, ...held.get(child.key) })),
      rollout: { release, isWhole, gate: gate.isOpen || isHolding ? gate : undefined, hasHeldEdit },
    };
  }

  #isRendered({ ledger }: Observed): boolean {
    return ledger.rendered === this.#rollout?.fleet.release;
  }

  #readState(rollout: Rollout): Promise<RolloutState> {
    this.#state ??= rollout.state();
    return this.#state;
  }

  async #gate({ parent, ledger }: Observed): Promise<Gate> {
    const rollout = this.#rollout;
    if (!rollout) return { isOpen: true, isMember: false };
    return gateFor(parent, ledger.rollout, await this.#readState(rollout), rollout.fleet.controller.now());
  }

  /** What the release wanted of this child when it first met it, if that would restart it. In doubt, it is the release's. */
  async #stagedParts(
    observed: Observed,
    child: PlannedChild,
    restarts: () => Promise<boolean>,
  ): Promise<Parts | undefined> {
    const rollout = this.#rollout;
    const stored = observed.inventory.get(child.desired.key);
    // One that is missing is created as returned, and one that is adopted belongs to a parent that is new to it.
    const isOurs =
      child.observed && !child.observed.terminating && (stored || child.observed.functionName === observed.fn.name);
    if (!rollout || !isOurs) return undefined;
    if (this.#isRendered(observed)) return stored?.staged?.pods ? stored.staged : undefined;
    if (!stored?.staged && (child.isSameDesire || stored?.content === contentDigest(child.desired))) return undefined;
    if (!(await restarts())) return undefined;
    return !stored?.staged && rollout.isSurveyed(await this.#readState(rollout), observed.parent)
      ? undefined
      : partsOf(child);
  }

  /** The keys of a ConfigMap or Secret that the release changes. One that has changed again since, as in a rotation, is not. */
  async #stagedKeys(observed: Observed, { key, ref, object }: DesiredChild): Promise<Parts> {
    const [child, stored] = [observed.children.get(key), observed.inventory.get(key)];
    if (!child) return {};
    // Keyed with the uid, which a reader of the parent does not know.
    const digestAt = (holder: KubeObject | undefined, name: string): string =>
      digest(
        DATA_FIELDS.map((field) => valueAt(holder, [field, name])),
        child.uid,
      );
    if (this.#isRendered(observed))
      return Object.fromEntries(
        Object.entries(stored?.staged ?? {}).filter(([name, was]) => was === digestAt(object, name)),
      );
    const live = await observed.reader.get(ref);
    const names = [object, live].flatMap((holder) =>
      DATA_FIELDS.flatMap((field) => Object.keys(holder?.[field] ?? {})),
    );
    const changed = names.filter((name) => digestAt(object, name) !== digestAt(live, name));
    return Object.fromEntries(changed.map((name) => [name, digestAt(object, name)]));
  }
}

/** That a member moves is on record before it does, so that it is judged, and mended, even if this instance dies. */
export async function joinWave(
  parentWriter: ParentWriter,
  { observed, desired, now }: Plan,
): Promise<RolloutRecord | undefined> {
  const { release, gate } = desired.rollout ?? {};
  if (!release || !gate?.isOpen || !gate.isMember) return undefined;
  const rollout = movingRecord(release, observed.ledger.rollout, now);
  await parentWriter.amend({ rollout });
  return rollout;
}

/** Digests of what a restart would be for. `pods` leaves out the stamp of `rollOnChange`, which is `mounts`. */
function partsOf({ desired, observed }: PlannedChild): Parts {
  const { metadata: _metadata, ...content } = desired.object;
  const path = runningPodsPath(desired.object);
  if (!path) return { pods: digest(content, observed?.uid) };
  const pods = valueAt(content, path) as JsonObject;
  const mounts = valueAt(pods, STAMP_PATH) as string | undefined;
  const claims = valueAt(content, ['spec', 'volumeClaimTemplates']);
  return { pods: digest([withValueAt(pods, STAMP_PATH, undefined), claims], observed?.uid), ...(mounts && { mounts }) };
}

/** Whether all that has changed is the content of something that its pods mount, and that the function does not return. */
function isRotation(
  observed: Observed,
  { desired, observed: live, entry }: PlannedChild,
  { children }: Desired,
): boolean {
  const path = runningPodsPath(desired.object);
  if (!path || !desired.mounts || !live || entry?.held) return false;
  const before = withValueAt(desired.object, [...path, ...STAMP_PATH], live.mountsStamp);
  const mounted = new Set(desired.mounts.map(({ key }) => key));
  const isUnchanged = (child: DesiredChild): boolean =>
    !mounted.has(child.key) || !!child.generated || !!planChild(observed, child).isSameDesire;
  return sameDesire(receiptFor(before, live), entry?.receipt) && children.every(isUnchanged);
}

/** Undefined if the child goes. */
function holdFor(child: PlannedChild, staged: Parts, gate: Gate): Hold | undefined {
  if (gate.isOpen) return undefined;
  const now = partsOf(child);
  if (gate.letsEditsThrough && !sameJson([now.pods, now.mounts], [staged.pods, staged.mounts])) return undefined;
  // A rotation does not wait: the old pods are restarted for it. The suffix makes them restart again for what is held.
  return { mountsStamp: now.mounts !== staged.mounts && now.pods === staged.pods ? `${now.mounts}.held` : undefined };
}
