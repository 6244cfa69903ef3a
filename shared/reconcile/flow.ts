// One pass over a parent, from one read of it: observe, render, plan, execute, status.
import { setTimeout as sleep } from 'node:timers/promises';
import { isSecret } from '../apply/secrets.ts';
import { messageOf } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import type { LiveObject } from '../kube/objects.ts';
import { inParallel } from '../kube/parallel.ts';
import { isConflict, isInterruption } from './context/interruptions.ts';
import { evaluate } from './evaluate.ts';
import { type Access, execute } from './execute/execute.ts';
import { storeSecret } from './execute/store-secret.ts';
import { startTtl } from './execute/writes.ts';
import { after, type ChangeSet, type Step } from './observe/change-set.ts';
import { type Leads, type Observed, observe } from './observe/observe.ts';
import { type EffectRun, isEffectDue, runEffect, storedFailure } from './outside/effect.ts';
import { finalize } from './outside/finalize.ts';
import { hasFinalizer, isPaused } from './parent/identity.ts';
import { isLeaving, parentKindOf } from './parent/parent-kind.ts';
import type { Plan } from './plan/plan.ts';
import type { DesiredChild } from './render/desired.ts';
import type { Surroundings } from './render/lookups.ts';
import { type Rendered, render } from './render/render.ts';
import { conditionFor, PAUSED_CONDITION } from './status/conditions.ts';
import { type Result, resultOf, resultWithout } from './status/result.ts';
import { needsSecondRender } from './status/rewrites.ts';

export interface PassOptions extends Leads {
  signal: AbortSignal;
  isOrphaning?: boolean;
  /** A conflict over one child is reported, and not tried again. */
  isLast: boolean;
  /** How the effect failed in an earlier pass. It is not called again for that. */
  effectFailure?: EffectRun['failure'];
}

export interface Pass {
  steps: readonly Step[];
  /** To be written to the parent. Without it, `error` is an interruption. */
  result?: Result;
  error?: unknown;
  warning?: string;
  /** Something was stored that the next pass must start from. */
  again?: boolean;
  effectFailure?: EffectRun['failure'];
  /** Versions that were written, and whose events would tell the function nothing new. */
  echoes?: LiveObject[];
  /** The same holds for the write of `result`. */
  isStatusInert?: boolean;
  /** What may be done only once `result` is stored. */
  afterwards?(): Promise<unknown>;
}

export async function passOver(access: Access, options: PassOptions): Promise<Pass> {
  const { reader, writer } = access;
  const { fn } = writer.controller;
  const parent = writer.latest;
  const isDeleted = !!parent.metadata.deletionTimestamp;
  let isGoing: boolean;
  try {
    isGoing = isLeaving(fn, parent);
  } catch (error) {
    // It may be a bystander, which must not be written to.
    return { steps: [], warning: messageOf(error) };
  }
  if (isDeleted ? !hasFinalizer(fn, parent) : isPaused(parent) && isGoing) return { steps: [] };
  const unread = (): Promise<Observed> => observe(fn, reader, parent, { ...options, listed: [] });
  if (!isDeleted && isPaused(parent)) return { steps: [], result: resultWithout(await unread(), PAUSED_CONDITION) };
  try {
    if (isGoing) {
      const observed = await observe(fn, reader, parent, { ...options, thorough: true });
      return await finalize(access, observed, options.signal, options.isOrphaning);
    }
    if (fn.finalize) await writer.setFinalizer(true);
    return await converge(access, await observe(fn, reader, parent, options), options);
  } catch (error) {
    if (isInterruption(error)) return { steps: [], error };
    return { steps: [], error, result: resultWithout(await unread(), conditionFor(error, [parent])) };
  }
}

async function converge(access: Access, read: Observed, options: PassOptions): Promise<Pass> {
  const { now, build, hasExactTimers } = access.writer.controller;
  const surroundings: Surroundings = { signal: options.signal, build, now: now() };

  const effect = await settleEffect(access, read, surroundings, options.effectFailure);
  if (effect && !effect.failure) return { steps: effect.steps, again: true };
  const { failure: effectFailure, steps: early = [] } = effect ?? {};
  if (effectFailure && isInterruption(effectFailure.error)) return { steps: early, error: effectFailure.error };
  const observed = after(
    { ...read, ledger: { ...read.ledger, effect: effectFailure?.record ?? read.ledger.effect } },
    early,
  );
  const unsynced = effectFailure?.condition ?? storedFailure(observed);

  const store: Surroundings['store'] = async (...given) =>
    given[1].hasNewValues ? storeSecret(access, ...given) : undefined;
  const evaluation = await evaluate(observed, { ...surroundings, store }, unsynced);
  if (!evaluation)
    return { steps: early, error: effectFailure?.error, result: unsynced && resultWithout(observed, unsynced) };
  const { rendered, plan } = evaluation;
  const stored = [...early, ...rendered.lookups.steps];
  if (isInterruption(rendered.error)) return { steps: stored, error: rendered.error, effectFailure };
  if (observed.ledger.effect && rendered.lookups.steps.some(({ action }) => action === 'regenerated')) {
    // An effect whose record is older than the noting of such Secrets may have passed the lost values on.
    await access.writer.amend({ effect: { ...observed.ledger.effect, revision: undefined } });
    return { steps: stored, again: true };
  }

  const changes = await execute(access, plan);
  const steps = [...stored, ...changes.steps];
  const { error = rendered.error, ref } = changes.failure ?? {};
  if (isInterruption(error) && !(isConflict(error) && ref && options.isLast)) return { steps, error, effectFailure };

  const done = { rendered, plan, changes, ...(await evidenceFor(rendered, plan, changes, surroundings)) };
  const result = resultOf(done, { now: now(), isExact: hasExactTimers });
  return {
    steps,
    error: effectFailure?.error ?? error,
    effectFailure,
    result: { ...result, unsynced: unsynced ?? result.unsynced },
    afterwards: () => inParallel(finishedJobs(plan), (job) => startTtl(access.client, plan.observed, job)),
    ...(!unsynced && result.unsynced?.kind !== 'retrying' && inertWrites(rendered, steps, result)),
  };
}

const finishedJobs = ({ children }: Plan): DesiredChild[] =>
  [...children.values()].flatMap(({ desired, entry, observed }) =>
    desired.ttl !== undefined && entry?.finished && observed ? desired : [],
  );

/** Undefined if the effect need not run. */
async function settleEffect(
  access: Access,
  observed: Observed,
  surroundings: Surroundings,
  earlier: EffectRun['failure'],
): Promise<EffectRun | undefined> {
  if (earlier?.record?.revision === observed.revision) return { steps: [], failure: earlier };
  const isDue = await isEffectDue(observed, access.writer.controller.now());
  return isDue ? runEffect(access, observed, surroundings) : undefined;
}

async function evidenceFor(
  { observed }: Rendered,
  plan: Plan,
  { steps, failure }: ChangeSet,
  surroundings: Surroundings,
): Promise<{ second?: Rendered['desired']; secrets?: LiveObject[] }> {
  const ref = failure?.ref && isSecret(failure.ref) ? failure.ref : undefined;
  const live = ref && (await observed.reader.get(ref).catch(() => undefined));
  // So that a timestamp differs.
  const second = needsSecondRender(plan, steps) ? await sleep(2).then(() => render(observed, surroundings)) : undefined;
  return { second: second?.desired, secrets: live ? [live] : [] };
}

function inertWrites(
  { observed, lookups, desired }: Rendered,
  steps: readonly Step[],
  { record }: Result,
): Pick<Pass, 'echoes' | 'isStatusInert'> {
  if (!desired || desired.deletions?.length) return {};
  // With no ledger to conflict on, only the echo shows that another instance wrote from a newer lookup.
  const mayBeStale = !parentKindOf(observed.fn).keepsInventory && (lookups.reads.length > 0 || lookups.sawStatus);
  const isInert = (live: LiveObject): boolean => !mayBeStale && !lookups.mayDependOn(live);
  // These writes must bring one more look. A creation's own event may not, and an object that changed before its read
  // was on record woke nobody.
  const isLookOwed =
    steps.some(({ action, live }) => action === 'created' && live && !isInert(live)) ||
    !sameJson(record.reads, observed.ledger.reads ?? []);
  return {
    echoes: steps.flatMap(({ action, live }) => (action && live && isInert(live) ? live : [])),
    isStatusInert: !lookups.sawStatus && !isLookOwed,
  };
}
