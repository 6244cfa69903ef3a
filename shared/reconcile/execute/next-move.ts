// What to write next, given a batch's dry runs. It is pure.

import type { Change } from '../../apply/change.ts';
import { waveOf } from '../../apply/order.ts';
import { describe, type ObjectRef, objectKey } from '../../kube/objects.ts';
import type { DryRun } from './dry-run.ts';
import type { Predecessor } from './handover.ts';

export type Passed = Pick<DryRun, 'ref' | 'child' | 'held'> & { change: Change };

/**
 * As little as possible is written while a child may yet be refused: first what it needs in order to be judged, then
 * what is in its way. A child for which neither can be done now holds up no other.
 * @param dryRuns None of them is refused.
 */
export function nextMove(
  dryRuns: readonly DryRun[],
  isBlocked: (ref: ObjectRef) => boolean,
): { going: Passed[]; makingWay: Predecessor[] } {
  const passed = dryRuns.flatMap(({ ref, child, change, held }) => (change ? { ref, child, change, held } : []));
  const needed = new Set(dryRuns.flatMap(({ waitsFor = [] }) => waitsFor));
  if (passed.some(({ child }) => needed.has(child))) {
    const firstWaiting = Math.min(...dryRuns.flatMap(({ ref, waitsFor }) => (waitsFor ? waveOf(ref) : [])));
    // A webhook may look for a new Secret or ConfigMap, and creating one disturbs nothing.
    const isHarmless = ({ ref, change }: Passed): boolean =>
      change.action === 'none' || (change.action === 'create' && waveOf(ref) < firstWaiting);
    return { going: passed.filter((one) => needed.has(one.child) || isHarmless(one)), makingWay: [] };
  }

  const judged = new Set(dryRuns.flatMap(({ child, waitsFor }) => (waitsFor ? [] : child)));
  const canMakeWay = ({ ref, removal, child }: Predecessor): boolean =>
    child ? judged.has(child) : !!removal && !isBlocked(ref);
  const makingWay = new Map<string, Predecessor>();
  for (const one of dryRuns.flatMap(({ handover }) => (handover?.from.every(canMakeWay) ? handover.from : []))) {
    const key = objectKey(one.ref);
    makingWay.set(key, { ...one, frees: [...one.frees, ...(makingWay.get(key)?.frees ?? [])] });
  }
  return { going: makingWay.size > 0 ? [] : passed, makingWay: [...makingWay.values()] };
}

export function describeWait({ ref, waitsFor = [], handover }: DryRun): string {
  const needs = waitsFor.map(({ desired }) => `${describe(desired.ref)} to be applied`);
  const ways = (handover?.from ?? []).map(
    ({ ref, child, frees }) => `${describe(ref)} to ${child ? `give up node port ${frees.join(', ')}` : 'be deleted'}`,
  );
  const doubt = handover?.preview ? '' : ', and cannot be checked before that';
  return `${describe(ref)} waits for ${[...needs, ...ways].join(' and ')}${doubt}`;
}
