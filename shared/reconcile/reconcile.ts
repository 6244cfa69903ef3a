// One request for one parent, from its read to its status. Only a conflict starts the pass again.
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { describe, type LiveObject, type ObjectRef, objectKey, refOf } from '../kube/objects.ts';
import { isBraked } from './brake/brake.ts';
import type { Controller } from './context/controller.ts';
import { type Deadline, withDeadline } from './context/deadline.ts';
import { Conflict, isConflict, isInterruption, Unavailable } from './context/interruptions.ts';
import { planFor, renderAfterEffect } from './evaluate.ts';
import { pruneAbandoned } from './execute/abandoned.ts';
import { startTtls } from './execute/actions.ts';
import { execute } from './execute/execute.ts';
import { storeSecret } from './execute/store-secret.ts';
import { actionsOf, type Step } from './observe/change-set.ts';
import { ClusterReader } from './observe/cluster-reader.ts';
import { type Observed, observe, type SearchOptions } from './observe/observe.ts';
import { admitted } from './outside/admit-without-webhook.ts';
import { type EffectRun, runEffect } from './outside/effect.ts';
import { effectCondition, whyEffectIsDue } from './outside/effect-state.ts';
import { letGo } from './outside/finalize.ts';
import { type ParentName, parentRef } from './parent/identity.ts';
import { type Action, dueOf, STATUS } from './parent/ledger.ts';
import { lifecycleOf } from './parent/lifecycle.ts';
import { ledgerOf } from './parent/parent-kind.ts';
import { LONG_WAIT_MS } from './parent/schedule.ts';
import type { HookOptions } from './render/lookups.ts';
import { rolloutOf } from './rollout/rollout.ts';
import { joinWave, Stage } from './rollout/stage.ts';
import { conditionFor, PAUSED_CONDITION, type ParentCondition } from './status/conditions.ts';
import type { Echo } from './status/inert-writes.ts';
import { withPodTroubles } from './status/pod-troubles.ts';
import { readFurther } from './status/read-further.ts';
import { type Report, reportOf, reportWithout } from './status/report.ts';
import { saveStatus } from './status/save-status.ts';
import { type Access, childWriterFor } from './writer/access.ts';
import { ParentWriter, type Wake } from './writer/parent-writer.ts';

/** Asks for a reconcile. Nothing in it is trusted: it only says where to look. */
export interface Request extends ParentName {
  cause: string;
  /** Objects that may be children, though the inventory does not list them. */
  candidates?: readonly ObjectRef[];
  /** Look for such children by label. */
  thorough?: boolean;
  /** It comes from something other than a watch, which may know more than the store does. */
  readsLive?: boolean;
}

export interface Outcome {
  /** As it is now. Left out when it has gone, or is no longer one. */
  parent?: LiveObject;
  /** Why the parent is not ready. It is in the parent's status. */
  condition?: ParentCondition;
  /** The stack of what the function threw. */
  stack?: string;
  actions: readonly Action[];
  /** A due time that this reconcile set, and for which the host must arrange a timer. */
  wake?: Wake;
  /** Versions that it wrote, and whose events would tell the function nothing new. */
  echoes?: readonly Echo[];
  /** A transient error that is not in the parent's status. */
  interruption?: { error: unknown };
  /** Something that went wrong without harm to the result. */
  warning?: string;
}

/** One request, with all that outlasts a conflict. */
interface Run {
  controller: Controller;
  request: Request;
  deadline: Deadline;
  beganAt: number;
  /** The conflicts that have ended its passes so far. */
  conflicts: unknown[];
  steps: Step[];
  effect?: EffectRun;
  /** The effect ran because its time had come. */
  isTimed?: boolean;
  wake?: Wake;
}

type Ending = Omit<Outcome, 'actions' | 'wake'>;

const MAX_PASSES = 8;

/** Makes the cluster match one parent. It never throws. */
export function reconcile(controller: Controller, request: Request): Promise<Outcome> {
  return withDeadline(controller.fn.settings.timeoutMs, async (deadline) => {
    const run: Run = { controller, request, deadline, beganAt: controller.now(), conflicts: [], steps: [] };
    const ending = await untilNoConflict(run);
    const isOwed = run.wake && run.wake.due < Infinity && (ending.parent || ending.interruption);
    return { actions: actionsOf(run.steps), wake: isOwed ? run.wake : undefined, ...ending };
  });
}

async function untilNoConflict(run: Run): Promise<Ending> {
  while (run.conflicts.length < MAX_PASSES) {
    try {
      return await pass(run);
    } catch (error) {
      if (!isConflict(error)) return { interruption: { error } };
      run.conflicts.push(error);
    }
  }
  const subject = describe(parentRef(run.controller.fn, run.request));
  return { interruption: { error: new Unavailable(`${subject} or its children keep changing.`) } };
}

/** It throws what says nothing about the parent: a conflict, a failed read, or work that is another instance's. */
async function pass(run: Run): Promise<Ending> {
  const { controller, request, deadline, steps } = run;
  const { fn } = controller;
  const reader = new ClusterReader(clientOf(run), controller.store, request.readsLive || run.conflicts.length > 0);
  const found = await reader.get(parentRef(fn, request));
  const lifecycle = lifecycleOf(fn, found);
  const followUp = async (latest = found): Promise<boolean | undefined> =>
    rolloutOf(controller)?.followUp(request, latest, found && ledgerOf(fn, found)?.rollout);

  if (lifecycle.state === 'ignored') {
    await followUp();
    return { warning: lifecycle.warning };
  }
  if (lifecycle.state === 'gone') {
    const mayHaveLeftSome = request.thorough || steps.length > 0 || fn.owns.some(({ anywhere }) => anywhere);
    const changes = mayHaveLeftSome ? await pruneAbandoned(controller, reader, request) : undefined;
    steps.push(...(changes?.steps ?? []));
    if (changes?.failure) throw changes.failure.error;
    await followUp();
    return {};
  }
  if (lifecycle.state === 'leaving' && lifecycle.isBystander && !request.thorough && !request.candidates?.length)
    return {};

  const { state, parent } = lifecycle;
  const isFromServer = reader.sightings.get(objectKey(refOf(parent)))?.source === 'read';
  const parentWriter = new ParentWriter(controller, parent, isFromServer);
  const access: Access = { reader, parentWriter, deadline };
  const withoutChildren = (): Promise<Observed> => observeFor(run, access, { listed: [] });
  try {
    const reporting =
      state === 'live'
        ? converge(run, access).then(
            (report) => report && withPodTroubles(report, steps, clientOf(run), controller.now()),
          )
        : state === 'paused'
          ? withoutChildren().then((observed) => reportWithout(observed, PAUSED_CONDITION))
          : observeFor(run, access, { thorough: true }).then((observed) =>
              letGo(access, observed, hookOptionsFor(run, access), steps),
            );
    const report = await reporting.catch(async (error: unknown): Promise<Report> => {
      if (isInterruption(error)) throw error;
      return { ...reportWithout(await withoutChildren(), conditionFor(error, [parent])), error };
    });
    if (!report && state === 'leaving') await followUp();
    if (!report) return state === 'leaving' ? {} : { parent };

    const outcome = await saveStatus(parentWriter, report, {
      cause: request.cause,
      beganAt: run.beganAt,
      actions: actionsOf(steps),
    });
    // Only now that their completion is on record may Jobs be cleared away.
    await startTtls(childWriterFor(access), report.observed, report.finishedJobs ?? []);
    // Its own news may have begun its wave.
    if (await followUp(outcome.parent)) throw new Conflict();
    return outcome;
  } finally {
    run.wake = parentWriter.wake ?? run.wake;
  }
}

/** The steps for a live parent. Returns nothing while the brake forbids even a status. */
async function converge(run: Run, access: Access): Promise<Report | undefined> {
  const { controller, steps } = run;
  const { fn, now, hasExactTimers } = controller;

  // Observe.
  const read = await observeFor(run, access);
  if (!read.ledger.revision && isBraked(read.brake, STATUS, now())) {
    // Something removes each ledger that we write, so not even the wait can be stored.
    const due = dueOf({ rewrites: read.brake });
    run.wake = { due, isBrief: due - now() < LONG_WAIT_MS };
    return undefined;
  }
  const accepted = await admitted(access.parentWriter, read);
  if (fn.finalize) await access.parentWriter.setFinalizer(true);

  // Effect.
  const observed = await afterEffect(run, access, accepted);
  const heldBack = run.effect?.condition ?? effectCondition(observed);

  // Render.
  const options: HookOptions = {
    ...hookOptionsFor(run, access),
    storeSecret: (known, result) => (result.hasNewValues ? storeSecret(access, known, result) : undefined),
  };
  const rendered = await renderAfterEffect(observed, stageFor(run, access), options, heldBack);
  const { postponed } = run.effect ?? {};
  if (!rendered && postponed) throw postponed;
  if (!rendered) return heldBack && { ...reportWithout(observed, heldBack), error: run.effect?.error };
  steps.push(...rendered.lookups.steps);
  if (isInterruption(rendered.error)) throw rendered.error;

  // Plan.
  const plan = planFor(rendered);

  // Execute.
  const moving = await joinWave(access.parentWriter, plan);
  const changes = await execute(childWriterFor(access, rendered.lookups.seen.keys()), access.parentWriter, plan);
  steps.push(...changes.steps);
  const { error, ref } = changes.failure ?? {};
  // In the end, a child that keeps changing is news about the parent.
  const isReported = hasCode(error, 409) && ref && run.conflicts.length === MAX_PASSES - 1;
  if (isInterruption(error) && !isReported) throw error;
  if (postponed) throw postponed;

  // Status.
  const evidence = await readFurther(rendered, plan, changes);
  const moment = { now: now(), isExact: hasExactTimers };
  const report = reportOf({ rendered, plan, changes, earlier: run.effect?.steps, heldBack, ...evidence }, moment);
  return { ...report, moving, isTimed: run.isTimed, error: run.effect?.error ?? report.error };
}

/** Runs the effect if it is due, and has not run for this request. It may take long, so all is then read anew. */
async function afterEffect(run: Run, access: Access, read: Observed): Promise<Observed> {
  const withItsFailure = (observed: Observed): Observed => ({
    ...observed,
    ledger: { ...observed.ledger, effect: run.effect?.unstored ?? observed.ledger.effect },
  });
  const reason = run.effect ? undefined : await whyEffectIsDue(read, run.controller.now());
  if (!reason) return withItsFailure(read);

  run.isTimed = reason === 'poll';
  run.effect = await runEffect(access, read, hookOptionsFor(run, access), run.isTimed);
  run.steps.push(...run.effect.steps);
  run.deadline.grantGrace();
  const { error } = run.effect;
  if (isInterruption(error)) {
    // What ended it says nothing about the parent.
    run.effect = { steps: run.effect.steps };
    throw error;
  }
  access.reader.startOver(clientOf(run));
  return withItsFailure(await observeFor(run, access, { wasNew: read.isNew }));
}

const clientOf = ({ controller, deadline }: Run): KubeClient => controller.client.within({ signal: deadline.signal });

const stageFor = ({ controller }: Run, access: Access): Stage =>
  new Stage(rolloutOf(controller), childWriterFor(access));

const hookOptionsFor = (run: Run, access: Access): HookOptions => ({
  signal: run.deadline.signal,
  build: run.controller.build,
  now: run.controller.now(),
  wouldRestart: stageFor(run, access).wouldRestart,
});

function observeFor(run: Run, { reader, parentWriter }: Access, options?: SearchOptions): Promise<Observed> {
  const { controller, request, conflicts, steps } = run;
  const parent = parentWriter.latest;
  return observe(controller.fn, reader, parent, {
    candidates: request.candidates,
    thorough: request.thorough,
    // A parent that seemed new has met an object that exists.
    mayBeRestored: conflicts.some((conflict) => hasCode(conflict, 409)),
    entries: steps.flatMap(({ entry, child }) => (entry && child ? entry : [])),
    remembered: controller.brakes?.recall(parent.metadata.uid),
    ...options,
  });
}
