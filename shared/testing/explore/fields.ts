// Every field counts. For a field that changes no answer of `reconcile`, whole lives are compared: it may count in a
// hook, at creation, while a child is not ready, or with time.
import { sameJson } from '../../kube/json.ts';
import { sameKind } from '../../kube/objects.ts';
import type { Judge } from './judge.ts';
import type { Lab } from './runs/lab.ts';
import { hasHooks } from './runs/run.ts';
import type { Runner } from './runs/runner.ts';
import type { Step, Story } from './runs/story.ts';
import { type Edit, edited, withPlaceFor } from './specs/edits.ts';
import { neighboursFirst } from './survey.ts';

export interface Probing {
  lab: Lab;
  runner: Runner;
  judge: Judge;
  edits: Edit[];
  isValid(spec: unknown): Promise<boolean>;
}

/** With the values that were tried, or with why it cannot be told. */
export type FieldVerdict =
  { state: 'counts' } | { state: 'dead'; tried: unknown[] } | { state: 'unknown'; why: string };

const MOST_VALUES = 6;
const MOST_CONTEXTS = 12;
const MOST_UNSYNCED = 2;

export async function verdictOnField(
  { lab, runner, judge, edits, isValid }: Probing,
  field: string,
): Promise<FieldVerdict> {
  const { fn, sample, outside } = lab;
  const own = edits.filter((edit) => edit.field === field).slice(0, MOST_VALUES);
  // The survey has tried the field beside others, but only on this function's `reconcile`.
  const hasMoreCode = !!fn.admit || (hasHooks(fn) && !!outside);
  const contexts = hasMoreCode ? neighboursFirst(edits, field).slice(0, MOST_CONTEXTS) : [];
  const trials: { context: Edit[]; edit: Edit; mode?: Step['mode'] }[] = [
    ...own.map((edit) => ({ context: [], edit })),
    ...own.slice(0, 2).map((edit) => ({ context: [], edit, mode: 'neverReady' as const })),
    ...contexts.flatMap((other) => own.slice(0, 2).map((edit) => ({ context: [other], edit }))),
  ];

  const blindSpot = blindSpotOf(lab);
  const tried = new Set<unknown>();
  let [followsClock, unsynced] = [false, 0];
  for (const { context, edit, mode } of trials) {
    // More trials could not make it a finding.
    if (tried.size === 0 ? unsynced === MOST_UNSYNCED : blindSpot) break;
    const base = edited(sample.spec, context);
    const [before, after] = [withPlaceFor(base, edit), edited(base, [edit])];
    if (sameJson(before, after) || !(await isValid(before)) || !(await isValid(after))) continue;
    const lifeOf = (spec: unknown): Story => ({ steps: [{ spec, mode }], isPatient: true });
    const ending = await runner.recall(lifeOf(after));
    if (await judge.differs(lifeOf(before), ending, [])) return { state: 'counts' };
    if (ending.state === 'synced') tried.add(edit.value);
    else unsynced++;
    followsClock ||= ending.followsClock;
  }

  if (tried.size === 0) return { state: 'unknown', why: 'no other value of it was accepted and Synced' };
  const why = followsClock ? 'it changed nothing, but may at a later time' : blindSpot;
  return why ? { state: 'unknown', why } : { state: 'dead', tried: [...tried] };
}

/** Where a field may count unseen. */
function blindSpotOf({ fn, operator, outside }: Lab): string | undefined {
  if (hasHooks(fn) && !outside) return 'it changed nothing in the cluster, and `outside` was not given';
  const isRead = operator.functions.some(({ reads }) => reads.some((kind) => sameKind(kind, fn.resource)));
  return isRead ? 'it changed nothing, but a parent that reads this one may use it' : undefined;
}
