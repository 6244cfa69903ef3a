// A finding as a bug report.
import { type Difference, differences } from '../../apply/diff.ts';
import { redact } from '../../apply/secrets.ts';
import { formatPath } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { shorten } from '../../reconcile/status/conditions.ts';
import type { Case, Oracle } from './cases.ts';
import type { Finding } from './judge.ts';
import type { Ending } from './runs/story.ts';
import { edited } from './specs/edits.ts';

export interface Failure {
  oracle: Oracle;
  /** Such as `spec.replicas`. */
  fields: string[];
  lines: string[];
}

/** What `exploreFunction` rejects with when it has found a fault. */
export class ExplorationError extends Error {
  override name = 'ExplorationError';
  readonly oracle: Oracle;
  readonly fields: string[];
  readonly seed: number;
  /** With this many cases and the same seed, it is found again. */
  readonly cases: number;
  /** The message, without the line that replays it. */
  readonly report: string;

  constructor(name: string, { oracle, fields, lines }: Failure, seed: number, cases: number) {
    const where = fields.length > 0 ? fields.join(', ') : 'the sample';
    const report = [`${name} fails the oracle "${oracle}", with ${where} (seed ${seed}).`, ...lines].join('\n');
    super(`${report}\nTo replay it, give exploreFunction the same options with { seed: ${seed}, cases: ${cases} }.`);
    this.oracle = oracle;
    this.fields = fields;
    this.seed = seed;
    this.cases = cases;
    this.report = report;
  }
}

const SHOWN_DIFFERENCES = 8;
const SHOWN_FRAMES = 3;
const LONGEST_VALUE = 160;
const SHARED_CONTEXT = 40;
/** Of Stillpoint's own code, as a stack writes it with or without `file://`. */
const OUR_FOLDER = new URL('../../', import.meta.url).pathname;
const STICKY = 'If the earlier value is meant to leave a trace, give the field .meta({ sticky: true }).';

const text = (value: unknown): string => (value === undefined ? 'left out' : JSON.stringify(value));

export const deadFields = (tried: Map<string, unknown[]>): Failure => ({
  oracle: 'Every field counts',
  fields: [...tried.keys()],
  lines: [
    'No value changes a child, the status or the outside system.',
    ...[...tried].map(
      ([field, values]) => `  ${field} was tried as ${shorten(values.map(text).join(', '), LONGEST_VALUE)}`,
    ),
    'Use the field, or take it out of the schema. If it is meant to change nothing, list it under `ignore`.',
  ],
});

export function failureOf(finding: Finding, sample: unknown, known: KubeObject[]): Failure {
  const { case: failing, ending, reference, differences: all = [] } = finding;
  // The conditions follow from the rest, and the message below tells more.
  const causes = all.filter(({ path }) => path[0] !== 'the status' || path[1] !== 'conditions');
  const found = causes.length > 0 ? causes : all;
  const secrets = [...known, ...ending.secrets, ...(reference?.secrets ?? [])];
  const hide = (words: string): string => redact(words, secrets);
  const show = (value: unknown): string => shorten(hide(text(value)), LONGEST_VALUE);

  const specs = failing.specs.map((edits) => edited(sample, edits));
  const steps = specs.map((spec, index) => {
    const changes = differences(specs[index - 1] ?? sample, spec, ['spec']).map(
      ({ path, before, after }) => `${formatPath(path)}: ${show(before)} → ${show(after)}`,
    );
    const action = index > 0 ? 'Change' : changes.length > 0 ? 'Create the sample, with' : 'Create the sample';
    return [[action, changes.join(', ')].filter(Boolean).join(' '), ...remarksOn(failing, index, ending)].join('. ');
  });
  if (ending.deletion?.state === 'threw' && ending.deletion.stack === ending.stack) steps.push('Delete it');
  const hasErred = ending.state === 'threw' || ending.state === 'looping';
  const oracle = failing.oracle === 'No history' && hasErred ? 'Errors' : failing.oracle;
  const outcome = reference
    ? [
        `It ends differently from ${describeReference(failing)}:`,
        ...found.slice(0, SHOWN_DIFFERENCES).map((difference) => `  ${describeDifference(difference, hide)}`),
        ...(found.length > SHOWN_DIFFERENCES ? [`  and ${found.length - SHOWN_DIFFERENCES} more`] : []),
      ]
    : [];
  return {
    oracle,
    fields: [...new Set(failing.specs.flat().map(({ field }) => field))],
    lines: [
      ...steps.map((step, index) => `  ${index + 1}. ${step}.`),
      ...outcome,
      ...describeEnding(ending, hide),
      ...(oracle === 'No history' ? [STICKY] : []),
    ],
  };
}

function describeReference({ oracle, isReplayed }: Case): string {
  if (oracle === 'Crashes') return 'the same steps with no crash';
  if (oracle !== 'Missed events') return 'a new parent with that spec';
  return isReplayed ? 'the same steps with no old events' : 'a parent that is given the last spec in one change';
}

function remarksOn(
  { oracle, specs, crash, isReplayed, isNeverReady }: Case,
  step: number,
  { writes }: Ending,
): string[] {
  const isLast = step === specs.length - 1;
  if (crash === 'always') return isLast ? ['One instance after another dies at its first write'] : [];
  if (crash)
    return isLast ? [`The instance dies ${crash.when} write ${crash.write}, of ${writes[crash.write - 1]}`] : [];
  if (isNeverReady) return ['Its children never get ready'];
  if (isReplayed) return isLast ? ['Then old events come again'] : [];
  if (step === 1 && oracle === 'Recovery') return ['What that changes never gets ready'];
  return step === 1 && oracle === 'Missed events' ? ['The function does not hear of it before the next change'] : [];
}

function describeDifference(
  { path: [part, ...path], before, after }: Difference,
  hide: (words: string) => string,
): string {
  if (path.length === 0 && (before === undefined || after === undefined) && !String(part).startsWith('the '))
    return `${part} ${after === undefined ? 'is missing' : 'should not exist'}`;
  const place = path.length > 0 ? `${part}: ${formatPath(path)}` : part;
  if (String(part).startsWith('Secret ') && path[0] !== 'metadata') return `${place} differs`;
  const [wanted = '', got = ''] = firstDifferingLines(before, after).map((value) => hide(text(value)));
  return `${place} is ${excerpt(got, wanted)}, and should be ${excerpt(wanted, got)}`;
}

/** Of a long text, the part where it departs from the other. */
function excerpt(words: string, other: string): string {
  const departure = [...words.split(''), undefined].findIndex((letter, index) => letter !== other[index]);
  const start = Math.max(words.length, other.length) > LONGEST_VALUE ? departure - SHARED_CONTEXT : 0;
  return shorten(start > 0 ? `…${words.slice(start)}` : words, LONGEST_VALUE);
}

function firstDifferingLines(before: unknown, after: unknown): unknown[] {
  if (typeof before !== 'string' || typeof after !== 'string') return [before, after];
  const [ours, theirs] = [before.split('\n'), after.split('\n')];
  const index = [...ours, undefined].findIndex((line, at) => line !== theirs[at]);
  return [ours[index], theirs[index]];
}

const ENDINGS: Record<Ending['state'], string> = {
  threw: 'The function throws',
  invalid: 'What the function returns is refused',
  looping: 'The parent never comes to rest',
  refused: 'The parent is stalled',
  waiting: 'The parent waits',
  synced: 'The parent is not ready',
  unknown: 'The parent is not Synced',
};

function describeEnding({ state, message, stack = '' }: Ending, hide: (words: string) => string): string[] {
  const isAuthors = (frame: string): boolean =>
    !frame.includes(OUR_FOLDER) && !/[( ]node:|<anonymous>\)$|^$/.test(frame);
  const frames = stack.split('\n').filter(isAuthors).slice(0, SHOWN_FRAMES);
  return message ? [`${ENDINGS[state]}: ${shorten(hide(message))}`, ...frames] : [];
}
