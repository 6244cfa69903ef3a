// What a pass has to say about its parent.
import { digest } from '../../apply/digest.ts';
import type { Readiness } from '../../apply/readiness.ts';
import { isSecret } from '../../apply/secrets.ts';
import { MissingKindError } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { describe, type KubeObject, type ObjectRef, objectKey, sameKind } from '../../kube/objects.ts';
import { describeLoop, isBraked, LOOPING, withRewrites } from '../brake/brake.ts';
import { after, type ChangeSet, type Failure, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { CHILDREN, type Ledger, type Read, type RolloutRecord, STATUS } from '../parent/ledger.ts';
import type { Moment } from '../parent/schedule.ts';
import { inventoryOf, type Plan, plan, undesiredChildren } from '../plan/plan.ts';
import { obstacleOf } from '../plan/planned-child.ts';
import { describeLingering } from '../plan/stale.ts';
import { type Desired, type DesiredChild, NOT_YET, type Staging } from '../render/desired.ts';
import type { Rendered } from '../render/render.ts';
import { conditionFor, endsInCommand, type ParentCondition, type Verdict } from './conditions.ts';
import { type InertWrites, inertWrites } from './inert-writes.ts';
import { rewritesIn } from './rewrites.ts';

export interface Report extends Verdict, Pick<Desired, 'fields' | 'conditions' | 'waitMs' | 'wakeAt'> {
  observed: Observed;
  /** What the ledger must hold of the children and the reads. */
  record: Pick<Ledger, 'children' | 'finished' | 'recovering' | 'reads' | 'readsStatus' | 'rewrites' | 'refused'>;
  /** What was thrown, if anything was. */
  error?: unknown;
  /** While this changes, a changing status is progress. */
  inputs?: unknown;
  /** What the function saw, whose Secrets' values a refusal of its status, or of a pod, may quote. */
  shown?: KubeObject[];
  /** Run-once Jobs that have completed, and want a TTL. */
  finishedJobs?: DesiredChild[];
  /** `reconcile` has replaced values that the effect may have passed on. */
  isEffectOutdated?: boolean;
  inert?: InertWrites;
  staging?: Staging;
  /** The record with which this pass joined a wave. */
  moving?: RolloutRecord;
  /** The effect's time had come, which explains any change. */
  isTimed?: boolean;
}

/** For a pass that did not call `reconcile`. */
export function reportWithout(observed: Observed, unsynced: ParentCondition, waitMs?: number): Report {
  const { ledger, hasInventory, brake } = observed;
  const record = {
    ...inventoryOf(plan(observed, NOT_YET, 0)),
    recovering: hasInventory ? undefined : (true as const),
    reads: unsynced.kind === 'paused' ? ledger.reads : watchedReads(observed, []),
    rewrites: brake,
  };
  return { observed, unsynced, waitMs, record };
}

/** All that the steps before have made. */
export interface Done {
  rendered: Rendered;
  plan: Plan;
  changes: ChangeSet;
  /** What the effect's `once` wrote. */
  earlier?: readonly Step[];
  /** Why the effect has not succeeded. */
  heldBack?: ParentCondition;
  /** What the function returned when it was asked again, if `needsSecondRender`. */
  second?: Desired;
  /** The live Secrets whose values a failure of `changes` may quote. */
  secrets?: KubeObject[];
}

export function reportOf(done: Done, moment: Moment): Report {
  const { rendered, changes, heldBack } = done;
  const { desired, lookups } = rendered;
  const report = desired ? reportOnChildren(done, desired, moment) : reportOnThrow(rendered);
  const isSpecHeld = heldBack && heldBack.kind !== 'waiting' && desired?.isRepairOnly;
  const unsynced = isSpecHeld
    ? { ...heldBack, message: `The new spec waits until the effect succeeds for it. ${heldBack.message}` }
    : together(heldBack, report.unsynced);
  const isSteady = !heldBack && unsynced?.kind !== 'retrying';
  return {
    ...report,
    record: { readsStatus: lookups.sawStatus || undefined, ...report.record },
    unsynced,
    staging: desired?.rollout,
    error: changes.failure?.error ?? rendered.error,
    isEffectOutdated: lookups.steps.some(({ action }) => action === 'regenerated'),
    inert: isSteady
      ? inertWrites(rendered, [...(done.earlier ?? []), ...lookups.steps, ...changes.steps], report.record.reads)
      : undefined,
  };
}

/** An effect's `failed` hides neither a child's refusal nor its retry. */
function together(effect: ParentCondition | undefined, rest: ParentCondition | undefined): ParentCondition | undefined {
  if (!effect?.hasTimer || !rest || rest.kind === 'waiting') return effect ?? rest;
  return { ...rest, message: `${rest.message.replace(/\.$/, '')}. The effect has failed too: ${effect.message}` };
}

function reportOnThrow({ observed, lookups, error }: Rendered): Report {
  const report = reportWithout(observed, conditionFor(error, lookups.objects));
  // They are the evidence that a kind which is no longer served had objects.
  const earlier = error instanceof MissingKindError ? (observed.ledger.reads ?? []) : [];
  const current = lookups.reads.filter((read) => !earlier.some((one) => sameKind(one, read)));
  const reads = watchedReads(observed, [...earlier, ...current]);
  return { ...report, inputs: lookups.inputs, shown: lookups.objects, record: { ...report.record, reads } };
}

function reportOnChildren(done: Done, desired: Desired, moment: Moment): Report {
  const { rendered, plan: before, changes, earlier = [], second, secrets = [] } = done;
  const { observed, lookups } = rendered;
  const [{ inputs }, { steps, failure }] = [lookups, changes];
  const regenerated = [...earlier, ...lookups.steps].filter(({ action }) => action === 'regenerated');
  const rewrites = rewritesIn(before, [...regenerated, ...steps], { now: moment.now, inputs, second });
  const brake = withRewrites(observed.brake, rewrites, moment);
  const current = steps.length > 0 ? plan({ ...after(observed, steps), brake }, before.desired, moment.now) : before;
  const patched = desired.children.filter(({ options }) => options.patch).map(({ ref }) => ref);
  const isKnown = observed.hasInventory || current.mayPrune() || (observed.isNew && desired.isComplete && !failure);
  const inventory = inventoryOf(current);
  const subjects = new Set([STATUS, CHILDREN, ...current.children.keys(), ...inventory.children.map(objectKey)]);
  const record = {
    recovering: isKnown ? undefined : (true as const),
    reads: watchedReads(observed, [...lookups.reads, ...patched]),
    rewrites: Object.fromEntries(Object.entries(brake).filter(([subject]) => subjects.has(subject))),
    ...inventory,
  };
  // A refused child does not end the function's polling.
  const { fields, conditions, waitMs, wakeAt } = desired;
  const failures = failure ? [failure] : [...(desired.invalid ?? []), ...(changes.failedGroups ?? [])];
  const inPlay = (): KubeObject[] => [...lookups.objects, ...desired.children.map(({ object }) => object), ...secrets];
  const failed = failures.length > 0 ? whyFailed(failures, inPlay()) : undefined;
  const refused = failed?.reason === 'Invalid' ? digestOfRefused(before, failures) : undefined;
  const finishedJobs = [...before.children.values()].flatMap((child) =>
    child.desired.ttl !== undefined && child.entry?.finished && child.observed ? child.desired : [],
  );
  const always = { observed, waitMs, wakeAt, finishedJobs, record: { ...record, refused } };
  if (failure) return { ...always, unsynced: failed, inputs, shown: inPlay() };
  const health = healthOf(current);
  const refusal = desired.refusal && conditionFor(desired.refusal, inPlay());
  return {
    unsynced: failed ?? refusal ?? whyUnsynced(current, changes),
    unready: whyUnready(desired, health),
    fields,
    conditions,
    inputs: [inputs, health.map(([, readiness]) => readiness)],
    shown: inPlay(),
    ...always,
  };
}

// Beyond this many reads, any object of their kinds wakes the parent, so that its ledger stays small.
const MAX_READS = 500;

/** The reads whose change must find the parent. Its own children find it through their marks. */
function watchedReads({ fn, ledger }: Observed, reads: Read[]): Read[] {
  const all = [...(ledger.effect?.reads ?? []), ...reads].filter(
    (read) => (read.name || read.labels) && fn.reads.some((kind) => sameKind(kind, read)),
  );
  const kept =
    all.length > MAX_READS ? all.map(({ apiVersion, kind }): Read => ({ apiVersion, kind, labels: {} })) : all;
  return [...new Map(kept.map((read) => [canonicalJson(read), read])).values()];
}

const SHOWN = 3;

function summary(kind: ParentCondition['kind'], reason: string, lines: string[]): ParentCondition | undefined {
  if (lines.length === 0) return undefined;
  const more = lines.length > SHOWN ? [`and ${lines.length - SHOWN} more`] : [];
  const text = [...lines.slice(0, SHOWN), ...more].join('; ').replace(/\.$/, '');
  // A full stop would be copied with a command.
  return { kind, reason, message: endsInCommand(text) ? text : `${text}.` };
}

/** If any of them may pass, the parent is tried again. */
export function whyFailed(failures: readonly Failure[], inPlay: KubeObject[]): ParentCondition | undefined {
  const sorted = failures.toSorted((a, b) => (`${a.group}` < `${b.group}` ? -1 : 1));
  // One error may stop several groups, and is then of none.
  const conditions = [...new Set(sorted.map(({ error }) => error))].map((error) => {
    const [first, another] = sorted.filter((failure) => failure.error === error);
    return { ...conditionFor(error, inPlay), group: another ? '' : first?.group };
  });
  const main = conditions.find(({ kind }) => kind === 'retrying') ?? conditions[0];
  if (main?.group === undefined) return main;
  const lines = conditions.map(
    ({ group, message }) => `${group ? `Group ${group}: ` : ''}${message.replace(/\.$/, '')}`,
  );
  return { ...main, ...summary(main.kind, main.reason, lines) };
}

function digestOfRefused({ children }: Plan, failures: readonly Failure[]): string {
  const objects = failures.map(({ ref }) => ref && children.get(objectKey(ref))?.desired.object);
  // A digest of a Secret's data would let a reader of the parent guess it.
  return digest(objects.map((object) => digest(object && isSecret(object) ? object.metadata : object)).sort());
}

function whyUnsynced(
  { observed, desired, children, prune, now }: Plan,
  changes: ChangeSet,
): ParentCondition | undefined {
  const { brake, forbidden } = observed;
  const all = [...children.values()];
  const loops = isBraked(brake, CHILDREN, now)
    ? [describeLoop(brake, CHILDREN, '')]
    : all.flatMap(({ desired: { key, ref } }) =>
        isBraked(brake, key, now) ? describeLoop(brake, key, describe(ref)) : [],
      );
  const stranded = [...forbidden.values()].map(
    (ref) =>
      `${describe(ref)} is no longer returned, but the function has lost its right to it. Declare ${ref.kind} again for one release`,
  );
  const lingering = prune.length > 0 ? (describeLingering(observed) ?? []) : [];
  const waits = all.flatMap((child) => (!child.isSettled && obstacleOf(child, children)) || []);
  const notYet = desired.isComplete ? [] : [desired.message ?? 'The function has not returned its children yet'];
  return (
    summary('stalled', LOOPING, loops) ??
    summary('stalled', 'Forbidden', stranded) ??
    summary('waiting', 'Waiting', [...notYet, ...waits, ...(changes.waits ?? [])].concat(lingering))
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
