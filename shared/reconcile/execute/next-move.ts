// What to write next, given a batch's dry runs. It is pure.
import { waveOf } from '../../apply/order.ts';
import type { Change } from '../../apply/plan.ts';
import { describe, type ObjectRef, objectKey } from '../../kube/objects.ts';
import type { Trial } from './dry-run.ts';
import type { Predecessor } from './handover.ts';

export type Passed = Pick<Trial, 'ref' | 'child'> & { change: Change };

/**
 * As little as possible is written while a child may yet be refused: first what it needs in order to be judged, then
 * what is in its way. A child for which neither can be done now holds up no other.
 * @param trials None of them is refused.
 */
export function nextMove(
  trials: readonly Trial[],
  isBlocked: (ref: ObjectRef) => boolean,
): { going: Passed[]; makingWay: Predecessor[] } {
  const passed = trials.flatMap(({ ref, child, change }) => (change ? { ref, child, change } : []));
  const needed = new Set(trials.flatMap(({ waitsFor = [] }) => waitsFor));
  if (passed.some(({ child }) => needed.has(child))) {
    const firstWaiting = Math.min(...trials.flatMap(({ ref, waitsFor }) => (waitsFor ? waveOf(ref) : [])));
    // A webhook may look for a new Secret or ConfigMap, and creating one disturbs nothing.
    const isHarmless = ({ ref, change }: Passed): boolean =>
      change.action === 'none' || (change.action === 'create' && waveOf(ref) < firstWaiting);
    return { going: passed.filter((one) => needed.has(one.child) || isHarmless(one)), makingWay: [] };
  }

  const judged = new Set(trials.flatMap(({ child, waitsFor }) => (waitsFor ? [] : child)));
  const canMakeWay = ({ ref, removal, child }: Predecessor): boolean =>
    child ? judged.has(child) : !!removal && !isBlocked(ref);
  const makingWay = new Map<string, Predecessor>();
  for (const one of trials.flatMap(({ handover }) => (handover?.from.every(canMakeWay) ? handover.from : []))) {
    const key = objectKey(one.ref);
    makingWay.set(key, { ...one, frees: [...one.frees, ...(makingWay.get(key)?.frees ?? [])] });
  }
  return { going: makingWay.size > 0 ? [] : passed, makingWay: [...makingWay.values()] };
}

export function describeWait({ ref, waitsFor = [], handover }: Trial): string {
  const needs = waitsFor.map(({ desired }) => `${describe(desired.ref)} to be applied`);
  const ways = (handover?.from ?? []).map(
    ({ ref, child, frees }) => `${describe(ref)} to ${child ? `give up node port ${frees.join(', ')}` : 'be deleted'}`,
  );
  const doubt = handover?.preview ? '' : ', and cannot be checked before that';
  return `${describe(ref)} waits for ${[...needs, ...ways].join(' and ')}${doubt}`;
}
