// A finding as a bug report.
import { type Difference, differences } from '../../apply/diff.ts';
import { redact } from '../../apply/secrets.ts';
import { formatPath } from '../../kube/json.ts';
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

export function failureOf(finding: Finding, sample: unknown): Failure {
  const { case: failing, ending, reference, differences: all = [] } = finding;
  // The conditions follow from the rest, and the message below tells more.
  const causes = all.filter(({ path }) => path[0] !== 'the status' || path[1] !== 'conditions');
  const found = causes.length > 0 ? causes : all;
  const secrets = [...ending.secrets, ...(reference?.secrets ?? [])];
  const show = (value: unknown): string => shorten(redact(text(value), secrets), LONGEST_VALUE);

  const specs = failing.specs.map((edits) => edited(sample, edits));
  const steps = specs.map((spec, index) => {
    const changes = differences(specs[index - 1] ?? sample, spec, ['spec']).map(
      ({ path, before, after }) => `${formatPath(path)}: ${show(before)} → ${show(after)}`,
    );
    const action = index > 0 ? 'Change' : changes.length > 0 ? 'Create the sample, with' : 'Create the sample';
    return [[action, changes.join(', ')].filter(Boolean).join(' '), ...remarksOn(failing, index, ending)].join('. ');
  });
  const oracle = failing.oracle === 'No history' && ending.state === 'threw' ? 'Errors' : failing.oracle;
  const outcome = reference
    ? [
        `It ends differently from ${failing.oracle === 'Crashes' ? 'the same steps with no crash' : 'a new parent with that spec'}:`,
        ...found.slice(0, SHOWN_DIFFERENCES).map((difference) => `  ${describeDifference(difference, show)}`),
        ...(found.length > SHOWN_DIFFERENCES ? [`  and ${found.length - SHOWN_DIFFERENCES} more`] : []),
      ]
    : [];
  return {
    oracle,
    fields: [...new Set(failing.specs.flat().map(({ field }) => field))],
    lines: [
      ...steps.map((step, index) => `  ${index + 1}. ${step}.`),
      ...outcome,
      ...describeEnding(ending),
      ...(oracle === 'No history' ? [STICKY] : []),
    ],
  };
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
  show: (value: unknown) => string,
): string {
  if (path.length === 0 && (before === undefined || after === undefined) && !String(part).startsWith('the '))
    return `${part} ${after === undefined ? 'is missing' : 'should not exist'}`;
  const place = path.length > 0 ? `${part}: ${formatPath(path)}` : part;
  if (String(part).startsWith('Secret ') && path[0] !== 'metadata') return `${place} differs`;
  const [wanted, got] = firstDifferingLines(before, after);
  return `${place} is ${show(got)}, and should be ${show(wanted)}`;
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

function describeEnding({ state, message, stack = '' }: Ending): string[] {
  const frames = stack.split('\n').filter(Boolean).slice(0, SHOWN_FRAMES);
  return message ? [`${ENDINGS[state]}: ${shorten(message)}`, ...frames] : [];
}
