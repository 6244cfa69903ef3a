// Every field counts. For a field that changes no answer of `reconcile`, whole lives are compared: it may count in a
// hook, at creation, while a child is not ready, or with time.
import { sameJson } from '../../kube/json.ts';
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

export async function verdictOnField(
  { lab, runner, judge, edits, isValid }: Probing,
  field: string,
): Promise<FieldVerdict> {
  const { fn, operator, sample, outside } = lab;
  const own = edits.filter((edit) => edit.field === field).slice(0, MOST_VALUES);
  // The survey has tried the field beside others, but only on this function's `reconcile`.
  const hasMoreCode = !!fn.admit || (hasHooks(fn) && !!outside);
  const contexts = hasMoreCode ? neighboursFirst(edits, field).slice(0, MOST_CONTEXTS) : [];
  const trials: { context: Edit[]; edit: Edit; mode?: Step['mode'] }[] = [
    ...own.map((edit) => ({ context: [], edit })),
    ...own.slice(0, 2).map((edit) => ({ context: [], edit, mode: 'neverReady' as const })),
    ...contexts.flatMap((other) => own.slice(0, 2).map((edit) => ({ context: [other], edit }))),
  ];

  const tried = new Set<unknown>();
  let followsClock = false;
  for (const { context, edit, mode } of trials) {
    const base = edited(sample.spec, context);
    const [before, after] = [withPlaceFor(base, edit), edited(base, [edit])];
    if (sameJson(before, after) || !(await isValid(before)) || !(await isValid(after))) continue;
    const lifeOf = (spec: unknown): Story => ({ steps: [{ spec, mode }], isPatient: true });
    const ending = await runner.recall(lifeOf(after));
    if (await judge.differs(lifeOf(before), ending, [])) return { state: 'counts' };
    if (ending.state === 'synced') tried.add(edit.value);
    followsClock ||= ending.followsClock;
  }

  const unknown = (why: string): FieldVerdict => ({ state: 'unknown', why });
  if (tried.size === 0) return unknown('no other value of it was accepted and Synced');
  if (followsClock) return unknown('it changed nothing, but may at a later time');
  if (hasHooks(fn) && !outside) return unknown('it changed nothing in the cluster, and `outside` was not given');
  const isRead = operator.functions.some(({ reads }) => reads.some(({ kind }) => kind === fn.resource.kind));
  return isRead
    ? unknown('it changed nothing, but a parent that reads this one may use it')
    : { state: 'dead', tried: [...tried] };
}
