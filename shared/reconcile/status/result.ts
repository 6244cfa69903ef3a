// What a pass has to say about its parent.
import { digest } from '../../apply/digest.ts';
import type { Readiness } from '../../apply/readiness.ts';
import { isSecret } from '../../apply/secrets.ts';
import { MissingKindError } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { describe, type KubeObject, type ObjectRef, objectKey, sameKind } from '../../kube/objects.ts';
import { after, type ChangeSet, type Failure } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { CHURN_MESSAGE, describeLoop, isBackingOff, LOOPING } from '../parent/hot-loop.ts';
import type { Ledger, Read } from '../parent/ledger.ts';
import type { Moment } from '../parent/schedule.ts';
import { obstacleOf } from '../plan/children.ts';
import { inventoryOf, type Plan, plan, undesiredChildren } from '../plan/plan.ts';
import { type Desired, NOT_YET } from '../render/desired.ts';
import type { Rendered } from '../render/render.ts';
import { conditionFor, type ParentCondition, type Verdict } from './conditions.ts';
import { nextChurn, withRewrites } from './rewrites.ts';

export interface Result extends Verdict, Pick<Desired, 'fields' | 'conditions' | 'waitMs' | 'wakeAt'> {
  observed: Observed;
  /** What the ledger must hold of the children and the reads. */
  record: Pick<Ledger, 'children' | 'finished' | 'recovering' | 'reads' | 'churn' | 'refused'>;
  /** While this changes, a changing status is progress. */
  inputs?: unknown;
  /** What the function saw, whose Secrets' values a refusal of its status may quote. */
  shown?: KubeObject[];
}

/** For a pass that did not call `reconcile`. */
export function resultWithout(observed: Observed, unsynced: ParentCondition, waitMs?: number): Result {
  const { ledger, hasInventory, isSameRevision } = observed;
  const record = {
    ...inventoryOf(plan(observed, NOT_YET, 0)),
    recovering: hasInventory ? undefined : (true as const),
    reads: unsynced.kind === 'paused' ? ledger.reads : watchedReads(observed, []),
    churn: isSameRevision ? ledger.churn : undefined,
  };
  return { observed, unsynced, waitMs, record };
}

export interface Done {
  rendered: Rendered;
  plan: Plan;
  changes: ChangeSet;
  /** See `Evidence.second`. */
  second?: Desired;
  /** The live Secrets whose values a failure of `changes` may quote. */
  secrets?: KubeObject[];
}

export function resultOf({ rendered, plan: before, changes, second, secrets = [] }: Done, moment: Moment): Result {
  const { observed, lookups, desired, error } = rendered;
  const { inputs } = lookups;
  if (!desired) {
    const result = resultWithout(observed, conditionFor(error, lookups.objects));
    // They are the evidence that a kind which is no longer served had objects.
    const earlier = error instanceof MissingKindError ? (observed.ledger.reads ?? []) : [];
    const current = lookups.reads.filter((read) => !earlier.some((one) => sameKind(one, read)));
    return { ...result, inputs, record: { ...result.record, reads: watchedReads(observed, [...earlier, ...current]) } };
  }
  const evidence = { ...moment, inputs, second };
  const { steps, failure } = changes;
  const current =
    steps.length > 0
      ? plan(after(observed, withRewrites(before, steps, evidence)), before.desired, moment.now)
      : before;
  const patched = desired.children.filter(({ options }) => options.patch).map(({ ref }) => ref);
  const isKnown = observed.hasInventory || current.mayPrune() || (observed.isNew && desired.isComplete && !failure);
  const record = {
    ...inventoryOf(current),
    recovering: isKnown ? undefined : (true as const),
    reads: watchedReads(observed, [...lookups.reads, ...patched]),
    churn: nextChurn(before, steps, evidence),
  };
  // A refused child does not end the function's polling.
  const { fields, conditions, waitMs, wakeAt } = desired;
  const failures = failure ? [failure] : [...(desired.invalid ?? []), ...(changes.failedGroups ?? [])];
  const inPlay = (): KubeObject[] => [...lookups.objects, ...desired.children.map(({ object }) => object), ...secrets];
  const failed = failures.length > 0 ? whyFailed(failures, inPlay()) : undefined;
  const refused = failed?.reason === 'Invalid' ? digestOfRefused(before, failures) : undefined;
  if (failure) return { observed, unsynced: failed, waitMs, wakeAt, inputs, record: { ...record, refused } };
  const health = healthOf(current);
  const refusal = desired.refusal && conditionFor(desired.refusal, inPlay());
  const unsynced = failed ?? refusal ?? whyUnsynced(current, record, changes);
  const verdict = { unsynced, unready: whyUnready(desired, health) };
  const faring = health.map(([, readiness]) => readiness);
  return {
    ...verdict,
    observed,
    fields,
    conditions,
    waitMs,
    wakeAt,
    record: { ...record, refused },
    inputs: [inputs, faring],
    shown: lookups.objects,
  };
}

/** The reads whose change must find the parent. Its own children find it through their marks. */
function watchedReads({ fn, ledger }: Observed, reads: Read[]): Read[] {
  const all = [...(ledger.effect?.reads ?? []), ...reads].filter(
    (read) => (read.name || read.labels) && fn.reads.some((kind) => sameKind(kind, read)),
  );
  return [...new Map(all.map((read) => [canonicalJson(read), read])).values()];
}

const SHOWN = 3;

function summary(kind: ParentCondition['kind'], reason: string, lines: string[]): ParentCondition | undefined {
  if (lines.length === 0) return undefined;
  const more = lines.length > SHOWN ? [`and ${lines.length - SHOWN} more`] : [];
  return { kind, reason, message: `${[...lines.slice(0, SHOWN), ...more].join('; ').replace(/\.$/, '')}.` };
}

/** If any of them may pass, the parent is tried again. */
export function whyFailed(failures: readonly Failure[], inPlay: KubeObject[]): ParentCondition | undefined {
  const conditions = failures
    .toSorted((a, b) => (`${a.group}` < `${b.group}` ? -1 : 1))
    .map(({ error, group }) => ({ ...conditionFor(error, inPlay), group }));
  const main = conditions.find(({ kind }) => kind === 'retrying') ?? conditions[0];
  if (main?.group === undefined) return main;
  const lines = conditions.map(({ group, message }) => `Group ${group}: ${message.replace(/\.$/, '')}`);
  return { ...main, ...summary(main.kind, main.reason, lines) };
}

function digestOfRefused({ children }: Plan, failures: readonly Failure[]): string {
  const objects = failures.map(({ ref }) => ref && children.get(objectKey(ref))?.desired.object);
  // A digest of a Secret's data would let a reader of the parent guess it.
  return digest(objects.map((object) => digest(object && isSecret(object) ? object.metadata : object)).sort());
}

function whyUnsynced(
  { desired, children, now }: Plan,
  { churn }: Result['record'],
  changes: ChangeSet,
): ParentCondition | undefined {
  const all = [...children.values()];
  const loops = all.flatMap(({ desired: { ref }, entry }) =>
    entry?.streak && isBackingOff(entry.streak, now) ? describeLoop(describe(ref), entry.streak) : [],
  );
  const waits = all.flatMap((child) => (!child.isSettled && obstacleOf(child, children)) || []);
  const notYet = desired.isComplete ? [] : [desired.message ?? 'The function has not returned its children yet'];
  return (
    summary('stalled', LOOPING, isBackingOff(churn, now) ? [CHURN_MESSAGE] : loops) ??
    summary('waiting', 'Waiting', [...notYet, ...waits, ...(changes.waits ?? [])])
  );
}

type Health = [ObjectRef, Readiness][];

function healthOf(current: Plan): Health {
  // Under "not yet" the children stay, and count. A sweep and a reconcile come upon them in different orders.
  const kept = current.desired.isComplete ? [] : undesiredChildren(current);
  return [
    ...[...current.children.values()].map(({ desired, readiness }): Health[0] => [desired.ref, readiness]),
    ...kept
      .toSorted((a, b) => (objectKey(a.ref) < objectKey(b.ref) ? -1 : 1))
      .map(({ ref, readiness }): Health[0] => [ref, readiness]),
  ];
}

function whyUnready({ ready, message, stalled }: Desired, health: Health): ParentCondition | undefined {
  if (stalled) return { kind: 'stalled', reason: 'Refused', message: stalled };
  if (ready) return undefined;
  const inState = (state: Readiness['state']): string[] =>
    health.filter(([, one]) => one.state === state).map(([ref, one]) => `${describe(ref)} ${one.message}`);
  const progress = ready === undefined ? inState('progressing') : ['The function reports that it is not ready'];
  return (
    summary('stalled', 'ChildFailed', inState('failed')) ??
    summary('waiting', 'Progressing', message && progress.length > 0 ? [message] : progress)
  );
}
