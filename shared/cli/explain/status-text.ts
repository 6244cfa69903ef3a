import { toSelector } from '../../kube/labels.ts';
import { describe, qualifiedName } from '../../kube/objects.ts';
import { type ChangeRecord, type Read, SYNCED } from '../../reconcile/parent/ledger.ts';
import { describeAction } from '../../reconcile/status/announce.ts';
import type { ChildReport, FunctionReport, StatusReport } from './status-report.ts';
import { type Colour, indented, oneLine, paint } from './terminal.ts';

const MARKS: Record<ChildReport['state'], [string, Colour]> = {
  ready: ['✓', 'green'],
  progressing: ['…', 'yellow'],
  failed: ['✗', 'red'],
  missing: ['✗', 'red'],
  unknown: ['?', 'dim'],
};

const NEVER_RECONCILED = 'No Stillpoint function has reconciled it. Is one running, and watching this namespace?';

export function statusLines(report: StatusReport, now: number): string[] {
  const { functions, stale, deleting } = report;
  const heading = paint('bold', oneLine(describe(report)));
  if (functions.length === 0) return [heading, NEVER_RECONCILED];
  return [
    heading,
    ...(deleting ? [paint('yellow', 'It is being deleted.')] : []),
    ...(stale ? [paint('yellow', 'Its latest spec has not been reconciled yet, so what follows is older.')] : []),
    ...functions.flatMap((one) => [
      ...(one.name ? ['', oneLine(`Function ${one.name}: ${one.outcome ?? SYNCED}`)] : []),
      ...one.children.map((child, index, all) => `${index < all.length - 1 ? '├─' : '└─'} ${childLine(child, report)}`),
      ...(one.name ? [] : section('Conditions', conditionLines(report))),
      ...section('Wakes when these change', one.reads.map(readLine)),
      ...section('Next timer', [timerLine(one, now)]),
      ...section(
        'Latest changes',
        one.changes.flatMap((change) => changeLines(change, report.namespace, now)),
      ),
      ...section(
        'Latest Events',
        one.events.map(({ at, reason, message }) => oneLine(`${relative(at, now)}, ${reason}: ${message}`)),
      ),
    ]),
  ];
}

const section = (title: string, lines: string[]): string[] =>
  lines.length > 0 ? ['', paint('bold', title), ...indented(lines)] : [];

function childLine(child: ChildReport, parent: StatusReport): string {
  const [mark, colour] = MARKS[child.state];
  const name = child.namespace === parent.namespace ? child.name : qualifiedName(child);
  const subject = oneLine(`${child.kind} ${name}${child.patched ? ' (patched, not owned)' : ''}`);
  return `${paint(colour, mark)} ${subject} ${paint(colour, oneLine(child.message ?? 'is ready'))}`;
}

/** Reconciling only repeats Ready, and Stalled matters only while it holds. */
function conditionLines({ conditions }: StatusReport): string[] {
  const telling = conditions.filter(
    ({ type, status }) => type !== 'Reconciling' && (type !== 'Stalled' || status === 'True'),
  );
  const width = Math.max(...telling.map(({ type }) => type.length));
  return telling.map(({ type, status, reason, message }, index) => {
    const isRepeat = !!message && telling.findIndex((other) => other.message === message) < index;
    const why = [reason !== type && reason, !isRepeat && message].filter(Boolean).join(': ');
    const colour = type === 'Stalled' ? 'red' : status === 'True' ? 'green' : 'yellow';
    return `${oneLine(type.padEnd(width))}  ${paint(colour, oneLine(status).padEnd(5))}  ${oneLine(why)}`.trimEnd();
  });
}

function readLine({ kind, namespace, name, labels = {} }: Read): string {
  if (name) return oneLine(`${kind} ${qualifiedName({ namespace, name })}`);
  const selector = toSelector(labels);
  return oneLine(`any ${kind}${selector && ` with ${selector}`}${namespace ? ` in ${namespace}` : ''}`);
}

function timerLine({ due, attempts }: FunctionReport, now: number): string {
  if (!due) return 'None.';
  const purpose = attempts ? `, to retry after ${attempts} failed ${attempts === 1 ? 'attempt' : 'attempts'}` : '';
  return oneLine(`${due} (${Date.parse(due) < now ? 'due ' : ''}${relative(due, now)})${purpose}`);
}

function changeLines({ at, cause, actions, more }: ChangeRecord, home: string | undefined, now: number): string[] {
  const lines = [...actions.map((action) => describeAction(action, home)), ...(more ? [`and ${more} more`] : [])];
  return [`${paint('dim', relative(at, now))}, because: ${oneLine(cause)}`, ...indented(lines.map(oneLine))];
}

const UNITS: [Intl.RelativeTimeFormatUnit, number][] = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
];

function relative(time: string, now: number): string {
  const gap = Date.parse(time) - now;
  if (Number.isNaN(gap)) return 'at an unknown time';
  const [unit, size] = UNITS.find(([, length]) => Math.abs(gap) >= 2 * length) ?? ['second', 1000];
  return new Intl.RelativeTimeFormat('en').format(Math.round(gap / size), unit);
}
