// Finds what a new release alone would restart, and holds that until the parent's turn. All else about the pass stays.
import { digest } from '../../apply/digest.ts';
import { podTemplatePath } from '../../apply/pod-template.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { valueAt } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { wouldRestart } from '../execute/would-restart.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import type { RolloutRecord } from '../parent/ledger.ts';
import type { Plan } from '../plan/plan.ts';
import { contentDigest, type PlannedChild, planChild } from '../plan/planned-child.ts';
import { type Desired, type DesiredChild, type Gate, isAmong, mayRestart } from '../render/desired.ts';
import { mountedKeys } from '../render/mounts.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import type { FleetView } from './fleet.ts';
import { holdFor, isRotation, neededKeys, type Parts, partsOf } from './parts.ts';
import { movingRecord } from './standing.ts';
import { isSurveyed } from './survey.ts';
import { gateFor, type RolloutState } from './waves.ts';

const DATA_FIELDS = ['data', 'binaryData'];

type Held = Pick<DesiredChild, 'hold' | 'staged'>;

/** One pass's questions about restarts, with or without a rollout. */
export class Stage {
  readonly #rollout: FleetView | undefined;
  readonly #client: ObjectClient | undefined;
  #state?: Promise<RolloutState>;

  /** @param client For dry runs. Left out where none may be made. */
  constructor(rollout: FleetView | undefined, client?: ObjectClient) {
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
    const isWhole = hasAllWorkloads(observed, desired);
    if (pending.length === 0) return { ...desired, rollout: { release, isWhole } };

    const gate = await this.#gate(observed);
    const judged = pending.map((one) => ({ ...one, hold: holdFor(one.planned, one.staged, gate) }));
    const [staying, going] = [judged.filter(({ hold }) => hold), judged.filter(({ hold }) => !hold)];
    const inUse = await this.#usedBy(observed, desired, staying);
    // A pod that restarts must find what its new template expects.
    const needed = new Set(going.flatMap(({ planned }) => mountedKeys(planned.desired)));
    const held = new Map<string, Held>(staying.map(({ planned, ...rest }) => [planned.desired.key, rest]));
    await inParallel(
      desired.children.filter(({ key }) => inUse.has(key) && !needed.has(key)),
      async (child) => {
        const staged = await this.#stagedKeys(observed, child);
        const fields = Object.keys(staged).flatMap((key) => DATA_FIELDS.map((field) => [field, key]));
        if (fields.length > 0)
          held.set(child.key, { hold: { fields }, staged: { ...held.get(child.key)?.staged, ...staged } });
      },
    );
    const hasHeldEdit = staying.some(({ planned, staged }) => staged.pods !== partsOf(planned).pods);
    return {
      ...desired,
      children: desired.children.map((child) => ({ ...child, ...held.get(child.key) })),
      rollout: { release, isWhole, gate: gate.isOpen || staying.length > 0 ? gate : undefined, hasHeldEdit, inUse },
    };
  }

  /** The keys of what the pods of held children use, as they run and as they are wanted. */
  async #usedBy(observed: Observed, { children }: Desired, held: { planned: PlannedChild }[]): Promise<Set<string>> {
    const workloads = held.map(({ planned }) => planned.desired);
    const wanted = new Set(workloads.flatMap(mountedKeys));
    const returned = new Set(children.map(({ key }) => key));
    const mayBeUsedToo = (key: string): boolean => {
      const { staged } = observed.inventory.get(key) ?? {};
      return !returned.has(key) || (!!staged && !staged.pods && !wanted.has(key));
    };
    // Nearly always so in a sweep, which then reads no child for this.
    if (this.#isRendered(observed) && ![...observed.children].some(([key, child]) => child && mayBeUsedToo(key)))
      return wanted;
    const running = await inParallel(workloads, async (child) => {
      const live = await observed.reader.get(child.ref);
      return live ? neededKeys(child, live) : [];
    });
    return new Set([...wanted, ...running.flat()]);
  }

  #isRendered({ ledger }: Observed): boolean {
    return ledger.rendered === this.#rollout?.fleet.release;
  }

  #readState(rollout: FleetView): Promise<RolloutState> {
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
    return !stored?.staged && isSurveyed(await this.#readState(rollout), observed.parent) ? undefined : partsOf(child);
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

/** Whether the release has had its say about every child that could restart. */
function hasAllWorkloads({ children }: Observed, { isComplete, isRepairOnly, invalid = [] }: Desired): boolean {
  const isLeftOut = [...children.values()].some((one) => one && podTemplatePath(one.ref) && isAmong(invalid, one.ref));
  return isComplete && !isRepairOnly && !isLeftOut;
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
