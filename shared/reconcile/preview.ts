// What a reconcile would do. Nothing here writes or runs an outside effect.
import { randomUUID } from 'node:crypto';
import { type Difference, differences } from '../apply/diff.ts';
import { contentOf } from '../apply/digest.ts';
import { normalize } from '../apply/normalize.ts';
import { isSecret } from '../apply/secrets.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import type { KubeClient } from '../kube/client.ts';
import { formatPath } from '../kube/json.ts';
import { type KubeObject, type LiveObject, type ObjectRef, objectKey, refOf } from '../kube/objects.ts';
import { inParallel } from '../kube/parallel.ts';
import { withDeadline } from './context/deadline.ts';
import { planFor, renderAfterEffect } from './evaluate.ts';
import { type DryRun, dryRunAll, isRefused } from './execute/dry-run.ts';
import { describeWait } from './execute/next-move.ts';
import { ClusterReader } from './observe/cluster-reader.ts';
import { observe } from './observe/observe.ts';
import { memoryReader, type Reader } from './observe/reader.ts';
import { effectCondition, whyEffectIsDue } from './outside/effect-state.ts';
import { lifecycleOf } from './parent/lifecycle.ts';
import { withMountsStamp } from './plan/mounts-stamp.ts';
import { isRepair, type Plan } from './plan/plan.ts';
import { obstacleOf } from './plan/planned-child.ts';
import type { Desired } from './render/desired.ts';
import { render } from './render/render.ts';
import { Stage } from './rollout/stage.ts';
import { conditionFor, type ParentCondition } from './status/conditions.ts';
import { whyFailed } from './status/report.ts';

/** An object from a file has no uid, generation or version yet. */
export const asLive = (object: KubeObject): LiveObject => ({
  ...object,
  metadata: { uid: '00000000-0000-0000-0000-000000000000', resourceVersion: '0', generation: 1, ...object.metadata },
});

/** People write a Secret with stringData, and a function reads its data. */
const asStored = (object: KubeObject): LiveObject =>
  asLive(isSecret(object) ? { ...normalize(object), metadata: object.metadata } : object);

/** Renders with no cluster. Lookups see only `objects`, and a value from `once` is generated but not stored. */
export const renderAlone = (
  fn: FunctionDefinition,
  parent: KubeObject,
  objects: KubeObject[] = [],
  now = Date.now(),
): Promise<Desired> =>
  renderFrom(fn, memoryReader(objects.map(asStored)), asLive(parent), now, { given: objects.map(refOf) });

export const renderLive = (
  fn: FunctionDefinition,
  client: KubeClient,
  parent: LiveObject,
  now = Date.now(),
): Promise<Desired> => renderFrom(fn, new ClusterReader(client), parent, now, { client });

function renderFrom(
  fn: FunctionDefinition,
  reader: Reader,
  parent: LiveObject,
  now: number,
  { given, client }: { given?: ObjectRef[]; client?: KubeClient },
): Promise<Desired> {
  return withDeadline(fn.settings.timeoutMs, async ({ signal }) => {
    const observed = await observe(fn, reader, parent, { thorough: true, entries: given });
    const { wouldRestart } = new Stage(undefined, client);
    const { desired, error, observed: read } = await render(observed, { signal, now, wouldRestart });
    if (!desired) throw error;
    for (const failure of desired.invalid ?? []) throw failure.error;
    const children = desired.children.filter(({ key }) => key !== objectKey(refOf(parent)));
    return { ...desired, children: children.map((child) => withMountsStamp(read, child)) };
  });
}

/** Secrets' values are not masked here. */
export interface PreviewStep {
  ref: ObjectRef;
  action: 'none' | 'create' | 'update' | 'recreate' | 'prune' | 'release' | 'delete' | 'refuse';
  live?: LiveObject;
  desired?: KubeObject;
  differences?: Difference[];
  /** What would be written too, were it not for `hold` or an effect that fails. */
  held?: Difference[];
  /** Why it is refused, or what it waits for first. */
  message?: string;
}

export interface Preview {
  steps: PreviewStep[];
  /** Why there are no steps, or not all: the parent is paused or leaving, or the function threw or said "not yet". */
  condition?: ParentCondition;
  /** The effect would run first, and its result may change the steps. */
  effectWouldRun: boolean;
  /** The Secrets that were read, whose values the steps may hold copies of. */
  secrets?: KubeObject[];
}

/** @param given As it is in the cluster, or as it would be after an edit, with the live uid and status. */
export function preview(fn: FunctionDefinition, unbounded: KubeClient, given: KubeObject): Promise<Preview> {
  return withDeadline(fn.settings.timeoutMs, async ({ signal }) => {
    const client = unbounded.within({ signal });
    const parent = asLive({ ...given, metadata: { uid: randomUUID(), ...given.metadata } });
    const { state } = lifecycleOf(fn, parent);
    if (state !== 'live') {
      const reason = state === 'paused' ? 'Paused' : 'Leaving';
      const message = `Nothing is applied: it is ${reason.toLowerCase()}.`;
      return { steps: [], condition: { kind: 'paused', reason, message }, effectWouldRun: false };
    }
    const observed = await observe(fn, new ClusterReader(client), parent, { thorough: true });
    const now = client.serverTime();
    const effectWouldRun = !!(await whyEffectIsDue(observed, now));
    // A throw stands until the effect succeeds, however often it is tried meanwhile.
    const isFailing =
      observed.ledger.effect?.fault !== undefined && observed.ledger.effect.revision === observed.revision;
    const failure = effectWouldRun && !isFailing ? undefined : effectCondition(observed);
    const rendered = await renderAfterEffect(observed, new Stage(undefined, client), { signal, now }, failure);
    if (!rendered) return { steps: [], condition: failure, effectWouldRun };
    const { desired, error, lookups } = rendered;
    if (!desired) return { steps: [], condition: explain(error, lookups.objects), effectWouldRun };
    const steps = await stepsOf(client, planFor(rendered), lookups.objects);
    const message = desired.message ?? 'The function says "not yet".';
    const notYet = desired.isComplete ? undefined : ({ kind: 'waiting', reason: 'Waiting', message } as const);
    const stalled = desired.stalled
      ? ({ kind: 'stalled', reason: 'Refused', message: desired.stalled } as const)
      : undefined;
    const secrets = [...lookups.objects, ...steps.flatMap(({ live }) => live ?? [])].filter(isSecret);
    return {
      steps,
      condition: failure ?? whyFailed(desired.invalid ?? [], lookups.objects) ?? stalled ?? notYet,
      effectWouldRun,
      secrets,
    };
  });
}

/** A fault of the connection is the caller's to report. */
function explain(error: unknown, objects: KubeObject[]): ParentCondition {
  const condition = conditionFor(error, objects);
  if (condition.reason === 'ApiError') throw error;
  return condition;
}

/** Those that wait are tried too, to show what is coming. */
async function stepsOf(client: KubeClient, plan: Plan, shown: KubeObject[]): Promise<PreviewStep[]> {
  const { observed, desired, children, stale } = plan;
  const all = [...children.values()];
  const open = all.filter(
    (child) =>
      (!child.isSettled || child.entry?.held) && !child.refusal && (child.observed || !child.desired.options.patch),
  );
  const dryRuns = new Map((await dryRunAll(client, plan, open)).map((dryRun) => [objectKey(dryRun.ref), dryRun]));
  const moved = new Set([...dryRuns.values()].flatMap(({ handover }) => handover?.from.map(({ child }) => child)));
  const applies = await inParallel(all, async (child): Promise<PreviewStep> => {
    const { ref, key, object } = child.desired;
    const dryRun = dryRuns.get(key);
    const { change, error = child.refusal } = dryRun ?? {};
    const live = child.observed && (dryRun?.intent.live ?? (await observed.reader.get(child.observed.ref)));
    const step = { ref, live, desired: object, message: child.isSettled ? undefined : obstacleOf(child, children) };
    if (change && change.action !== 'none' && desired.isRepairOnly && !isRepair(child)) {
      const held = 'differences' in change ? change.differences : [];
      return { ...step, action: 'none', held, message: 'It waits for the effect to succeed for this spec.' };
    }
    if (change?.action === 'none' && moved.has(child))
      return { ...step, action: 'update', message: 'It moves to a free node port.' };
    if (change)
      return {
        ...step,
        action: change.action,
        held: dryRun?.held,
        ...('differences' in change && { differences: change.differences }),
      };
    if (dryRun && !isRefused(dryRun))
      return { ...step, ...foresee(dryRun, live), message: step.message ?? describeWait(dryRun) };
    return error ? { ...step, action: 'refuse', message: explain(error, shown).message } : { ...step, action: 'none' };
  });
  const prunes = await inParallel(stale, async ({ ref, action }): Promise<PreviewStep> => {
    return { ref, live: await observed.reader.get(ref), action: action === 'pruned' ? 'prune' : 'release' };
  });
  const deletions = (desired.deletions ?? []).map(
    (live): PreviewStep => ({ ref: refOf(live), live, action: 'delete' }),
  );
  return [...applies, ...prunes, ...deletions];
}

/** For want of a dry run of the child as it is desired. */
function foresee(
  { intent: { desired }, handover }: DryRun,
  live?: LiveObject,
): Pick<PreviewStep, 'action' | 'differences'> {
  if (!live) return { action: 'create' };
  const estimated = differences(contentOf(live), contentOf(desired)).filter(({ after }) => after !== undefined);
  const tried = handover?.preview;
  if (!tried) return { action: 'update', differences: estimated };
  // That dry run left node ports to the server.
  const ports = estimated.filter((difference) => JSON.stringify(difference).includes('"nodePort"'));
  const found = [...('differences' in tried ? tried.differences : []), ...ports];
  const byField = new Map(found.map((difference) => [formatPath(difference.path), difference]));
  return { action: tried.action === 'recreate' ? 'recreate' : 'update', differences: [...byField.values()] };
}
