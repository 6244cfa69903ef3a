// Which cases are run, and in what order. The same seed gives the same ones, and more cases only add to them.
import { isEmpty } from '../../apply/diff.ts';
import { canonicalJson } from '../../kube/json.ts';
import type { Crash, Step, Story } from './runs/story.ts';
import { Chance } from './specs/chance.ts';
import { type Edit, edited } from './specs/edits.ts';

export type Oracle = 'Errors' | 'Every field counts' | 'No history' | 'Recovery' | 'Crashes' | 'Missed events';

export interface Case extends Pick<Story, 'crash' | 'isReplayed'> {
  oracle: Exclude<Oracle, 'Every field counts'>;
  /** The spec of each step, as edits of the sample. */
  specs: Edit[][];
  /** For `Errors`: no child ever gets ready. */
  isNeverReady?: boolean;
}

export interface Material {
  seed: number;
  sample: unknown;
  /** Each passes zod by itself. */
  edits: Edit[];
  /** Those that must leave no trace, which is all but the sticky ones. */
  moving: Edit[];
  /** Specs that are likely to fail. */
  suspects: Edit[][];
  isValid(spec: unknown): Promise<boolean>;
  /** Every way to die once in the last step. */
  crashesIn(specs: Edit[][]): Promise<Crash[]>;
}

/** After this many in a row that are invalid or have been run, a source has no more. */
const MOST_MISSES = 50;
const WIDEST_CHANGE = 8;

const SECOND_STEP: Partial<Record<Oracle, Step['mode']>> = { Recovery: 'neverReady', 'Missed events': 'unseen' };

export function storyOf({ oracle, specs, crash, isReplayed, isNeverReady }: Case, sample: unknown): Story {
  const modes = [isNeverReady ? ('neverReady' as const) : undefined, isReplayed ? undefined : SECOND_STEP[oracle]];
  return {
    steps: specs.map((edits, index) => ({ spec: edited(sample, edits), mode: modes[index] })),
    crash,
    isReplayed,
  };
}

/** Whether it must end as a new parent does, which a sticky field need not. */
export const forbidsHistory = ({ oracle }: Case): boolean => oracle === 'No history' || oracle === 'Recovery';

/** The case that must end the same: a new parent, or the changes that the function hears of, undisturbed. */
export function referenceOf(subject: Case): Case {
  const { oracle, specs, isReplayed } = subject;
  if (forbidsHistory(subject)) return { oracle: 'Errors', specs: specs.slice(-1) };
  return { oracle: 'Errors', specs: oracle === 'Missed events' && !isReplayed ? specs.toSpliced(1, 1) : specs };
}

/** Like the reference, but it ends at the same `metadata.generation` as the case. */
export function peerOf(subject: Case, sample: unknown): Story {
  const { steps } = storyOf(subject, sample);
  const isUnseen = (index: number): boolean => forbidsHistory(subject) && index < steps.length - 1;
  return { steps: steps.map(({ spec }, index) => ({ spec, mode: isUnseen(index) ? 'unseen' : undefined })) };
}

export async function* casesOf(material: Material): AsyncGenerator<Case> {
  const seen = new Set<string>();
  async function* fresh(source: Iterable<Case> | AsyncIterable<Case>): AsyncGenerator<Case> {
    let misses = 0;
    for await (const next of source) {
      const story = storyOf(next, material.sample);
      const [key, specs] = [canonicalJson(story), story.steps.map(({ spec }) => canonicalJson(spec))];
      const isNew = !seen.has(key) && specs.every((spec, index) => spec !== specs[index - 1]);
      seen.add(key);
      if (isNew && (await Promise.all(story.steps.map(({ spec }) => material.isValid(spec)))).every(Boolean)) {
        misses = 0;
        yield next;
      } else if (++misses === MOST_MISSES) return;
    }
  }

  yield* fresh([[], ...material.suspects].map((edits): Case => ({ oracle: 'Errors', specs: [edits] })));
  // Each gives this many in a round.
  const shares: [AsyncGenerator<Case>, number][] = [
    [fresh(singleEdits(material)), 6],
    [fresh(combinations(material)), 2],
    [fresh(recoveries(material)), 1],
    [fresh(constantCrashes(material)), 1],
    [fresh(singleCrashes(material)), 1],
    [fresh(missedEvents(material)), 1],
  ];
  for (let isAnyLeft = true; isAnyLeft; ) {
    isAnyLeft = false;
    for (const source of shares.flatMap(([each, share]) => Array<typeof each>(share).fill(each))) {
      const { done, value } = await source.next();
      if (!done) yield value;
      isAnyLeft ||= !done;
    }
  }
}

/** Shuffled, but with one edit of every field before a second of any. */
function byTurns(edits: Edit[], chance: Chance): Edit[] {
  const turns = new Map<string, number>();
  const ranked = chance.shuffled(edits).map((edit) => {
    turns.set(edit.field, (turns.get(edit.field) ?? 0) + 1);
    return { edit, turn: turns.get(edit.field) ?? 0 };
  });
  return ranked.sort((a, b) => a.turn - b.turn).map(({ edit }) => edit);
}

function* singleEdits({ seed, edits, moving }: Material): Generator<Case> {
  for (const edit of byTurns(edits, new Chance(seed, 'single edits'))) {
    yield { oracle: 'Errors', specs: [[edit]] };
    const oracle = moving.includes(edit) ? 'No history' : 'Errors';
    yield { oracle, specs: [[], [edit]] };
    yield { oracle, specs: [[edit], []] };
  }
}

/**
 * Pairs of specs without end. They change many fields at once, which covers most in few cases; then one, which no
 * refusal of another can hide; and then a few, from somewhere other than the sample. A sticky field often refuses a
 * change, so none is among the many.
 */
function* changes({ seed, edits, moving }: Material, user: string, allowed: Edit[]): Generator<[Edit[], Edit[]]> {
  const chance = new Chance(seed, user);
  const eitherWay = (one: Edit[], other: Edit[]): [Edit[], Edit[]] =>
    chance.below(2) === 0 ? [one, other] : [other, one];
  const singles = byTurns(allowed, chance);
  const filling = moving.filter(({ value }) => !isEmpty(value) || value === false);
  const width = Math.min(new Set(filling.map(({ field }) => field)).size, WIDEST_CHANGE);
  while (allowed.length > 0) {
    if (width > 0) yield eitherWay([], byTurns(filling, chance).slice(0, width));
    const single = singles.shift();
    if (single) yield [[], [single]];
    const from = chance.some(edits, 0, 2);
    yield eitherWay(from, [...from, ...chance.some(allowed, 1, 3)]);
  }
}

function* combinations(material: Material): Generator<Case> {
  yield { oracle: 'Errors', specs: [[]], isNeverReady: true };
  for (const [from, to] of changes(material, 'combinations', material.moving)) {
    if (from.length + to.length === 1) continue;
    yield { oracle: 'Errors', specs: [to] };
    yield { oracle: 'No history', specs: [from, to] };
  }
}

function* recoveries(material: Material): Generator<Case> {
  for (const [from, to] of changes(material, 'recoveries', material.moving))
    yield { oracle: 'Recovery', specs: [from, to, from] };
}

/** One such case dies at every write of a change, so it finds in one run what single crashes find in a dozen. */
function* constantCrashes(material: Material): Generator<Case> {
  yield { oracle: 'Crashes', specs: [[]], crash: 'always' };
  for (const specs of changes(material, 'constant crashes', material.edits))
    yield { oracle: 'Crashes', specs, crash: 'always' };
}

async function* singleCrashes(material: Material): AsyncGenerator<Case> {
  const chance = new Chance(material.seed, 'crash points');
  const some = async (specs: Edit[][], most: number): Promise<Case[]> => {
    const isValid = await Promise.all(specs.map((edits) => material.isValid(edited(material.sample, edits))));
    const crashes = isValid.every(Boolean) ? await material.crashesIn(specs) : [];
    // Without a point, a case that is passed over lets an endless source come to its end.
    const points = crashes.length > 0 ? chance.shuffled(crashes).slice(0, most) : ['always' as const];
    return points.map((crash) => ({ oracle: 'Crashes', specs, crash }));
  };
  yield* await some([[]], Infinity);
  for (const specs of changes(material, 'single crashes', material.edits)) yield* await some(specs, 3);
}

function* missedEvents(material: Material): Generator<Case> {
  const chance = new Chance(material.seed, 'second edits');
  yield { oracle: 'Missed events', specs: [[]], isReplayed: true };
  for (const [from, to] of changes(material, 'missed events', material.edits)) {
    const last = chance.below(4) === 0 ? from : [...to, ...chance.some(material.edits, 1, 1)];
    yield { oracle: 'Missed events', specs: [from, to, last] };
    if (chance.below(3) === 0) yield { oracle: 'Missed events', specs: [from, to], isReplayed: true };
  }
}

/** Cases that are shorter by one thing, the plainest first. A fault that needs no failed rollout is named without. */
export function simplerThan(failing: Case): Case[] {
  const { oracle, specs } = failing;
  const plain = oracle === 'Recovery' ? [specs.slice(1), specs.slice(0, 2), specs] : [];
  const edits = [...new Set(specs.flat())];
  const without = (edit: Edit, step?: number): Case => ({
    ...failing,
    specs: specs.map((each, index) => ((step ?? index) === index ? each.filter((other) => other !== edit) : each)),
  });
  // The first and last spec of a recovery must stay the same.
  const steps = oracle === 'Recovery' ? [1] : [...specs.keys()];
  return [
    ...plain.map((each): Case => ({ oracle: 'No history', specs: each })),
    ...(specs.length === 2 && oracle !== 'No history' ? [{ ...failing, specs: specs.slice(1) }] : []),
    ...edits.map((edit) => without(edit)),
    ...edits.flatMap((edit) => {
      const isShared = specs.filter((each) => each.includes(edit)).length > 1;
      return steps.flatMap((step) => (isShared && specs[step]?.includes(edit) ? without(edit, step) : []));
    }),
  ];
}
