// Decides, without a write or a dry run, whether reconciling a parent would do anything.
import type { LiveObject } from '../kube/objects.ts';
import type { Controller } from './context/controller.ts';
import { isInterruption } from './context/interruptions.ts';
import { planFor, renderAfterEffect } from './evaluate.ts';
import type { ObservedChild } from './observe/child.ts';
import { type Observed, observe } from './observe/observe.ts';
import type { Reader } from './observe/reader.ts';
import { needsAdmitting } from './outside/admit-without-webhook.ts';
import { effectCondition, whyEffectIsDue } from './outside/effect-state.ts';
import { hasFinalizer } from './parent/identity.ts';
import { dueOf, PAUSED } from './parent/ledger.ts';
import { lifecycleOf } from './parent/lifecycle.ts';
import { inventoryState, isStored, ledgerOf, parentKindOf } from './parent/parent-kind.ts';
import { removalsOnLeaving } from './plan/stale.ts';
import { Stage } from './rollout/stage.ts';
import type { Survey } from './rollout/survey.ts';
import { nextStatus } from './status/next-status.ts';
import { withPodTroubles } from './status/pod-troubles.ts';
import { reportOf, reportWithout } from './status/report.ts';

export type Need = 'new' | 'changed' | 'drifted' | 'orphaned' | 'terminating' | 'due' | 'unrecorded';

/** @param listed The objects with the parent's labels. */
export async function check(
  controller: Controller,
  reader: Reader,
  parent: LiveObject,
  listed: readonly ObservedChild[],
  signal: AbortSignal,
  survey?: Survey,
): Promise<Need | undefined> {
  const { fn, now } = controller;
  const ledger = ledgerOf(fn, parent);
  const observing = (): Promise<Observed> => observe(fn, reader, parent, { listed });
  const lifecycle = lifecycleOf(fn, parent);
  switch (lifecycle.state) {
    case 'gone':
    case 'ignored':
      return undefined;
    case 'paused':
      return ledger?.outcome === PAUSED ? undefined : 'changed';
    case 'leaving': {
      const hasRemains = lifecycle.isMarked || (listed.length > 0 && removalsOnLeaving(await observing()).length > 0);
      return hasRemains ? 'terminating' : undefined;
    }
    case 'live': {
      // Without receipts, only a dry run can tell.
      if (!parentKindOf(fn).keepsInventory) return 'unrecorded';
      if (inventoryState(fn, ledger) === 'new') return 'new';
      if (dueOf(ledger) <= now()) return 'due';
      const isEdited = ledger?.revision !== parentKindOf(fn).revisionOf(parent);
      if (isEdited || (fn.finalize && !hasFinalizer(fn, parent))) return 'changed';
      return checkSettled(controller, await observing(), signal, survey);
    }
  }
}

async function checkSettled(
  controller: Controller,
  observed: Observed,
  signal: AbortSignal,
  survey?: Survey,
): Promise<Need | undefined> {
  const { fn, parent } = observed;
  const moment = { now: controller.now() };
  if (needsAdmitting(controller, observed) || (await whyEffectIsDue(observed, moment.now))) return 'changed';
  const heldBack = effectCondition(observed);
  const rendered = await renderAfterEffect(
    observed,
    new Stage(survey),
    { signal, build: controller.build, ...moment },
    heldBack,
  );
  const plan = rendered && planFor(rendered);
  if (isInterruption(rendered?.error) || plan?.finalizer || plan?.desired.rollout?.gate?.isOpen) return 'changed';
  if (plan && plan.apply.length + plan.mendOwners.length + (plan.desired.deletions?.length ?? 0) > 0) return 'drifted';
  if (plan?.prune.length) return 'orphaned';

  const report = plan
    ? reportOf({ rendered, plan, changes: { steps: [] }, heldBack }, moment)
    : heldBack && reportWithout(observed, heldBack);
  const explained = report && (await withPodTroubles(report, [], controller.client.within({ signal }), moment.now));
  if (!explained || !isStored(fn, parent, nextStatus(parent, explained, moment))) return 'changed';
  const { isComplete, rollout } = rendered?.desired ?? {};
  if (rollout ? rollout.isWhole && !rollout.gate : isComplete) survey?.vouchFor(parent, !!rollout);
  return undefined;
}
