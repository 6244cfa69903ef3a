// What a sweep that finds nothing proves: that the next one will find nothing either, unless a watch shows a change.
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { type LiveObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import type { ObservedChild } from '../../reconcile/observe/child.ts';
import { dueOf, PAUSED, SYNCED } from '../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { watchSpecsOf } from '../informer/watch-specs.ts';

/** For what nobody can foresee, such as a function that goes by the time of day and sets no timer. */
export const LONGEST_REST_MS = 60 * 60_000;

/**
 * Until when no sweep could help this parent. One that is stalled or in a rollout waits for things that send no event, and
 * nor does a pod whose trouble changes.
 */
export function restOf({ fn }: Controller, parent: LiveObject, children: readonly ObservedChild[]): number {
  const ledger = ledgerOf(fn, parent);
  const isSettled = !ledger || ledger.outcome === SYNCED || ledger.outcome === PAUSED;
  const isInRollout = ledger?.rollout?.standing === 'waiting' || ledger?.rollout?.standing === 'moving';
  return isSettled && !isInRollout && !children.some(({ workload }) => workload) ? dueOf(ledger) : 0;
}

/** Gives a test of whether every object of a kind that has some labels is watched. */
export function coverageOf(controller: Controller): (type: TypeRef, labels: Labels) => boolean {
  const specs = watchSpecsOf(controller).filter(({ role }) => role !== 'parents');
  return (type, labels) => specs.some((spec) => sameKind(spec.type, type) && hasLabels(labels, spec.labels));
}
