import { structuredPatch } from 'diff';
import { toYaml } from '../../files/to-yaml.ts';
import { describe } from '../../kube/objects.ts';
import type { ChildPlan, FieldChange, ParentPlan } from './plan-report.ts';
import { type RolloutPlan, waveLines } from './plan-waves.ts';
import { type Colour, indented, oneLine, paint } from './terminal.ts';

const MARKS: Record<ChildPlan['action'], [string, Colour]> = {
  none: ['=', 'dim'],
  create: ['+', 'green'],
  update: ['~', 'yellow'],
  recreate: ['±', 'red'],
  prune: ['-', 'red'],
  delete: ['-', 'red'],
  release: ['~', 'yellow'],
  refuse: ['!', 'red'],
};

const SHORT_VALUE = 60;
/** Beyond this many changed lines, matching them up costs more than it helps. */
const MOST_EDITS = 2000;

export function planLines(kind: string, parents: ParentPlan[], rollouts: RolloutPlan[] = []): string[] {
  return [...parents.flatMap(parentLines), ...rollouts.flatMap(waveLines), summary(kind, parents)];
}

function parentLines(parent: ParentPlan): string[] {
  const { children, hindrance, effectWouldRun } = parent;
  const isRefused = children.some(({ action }) => action === 'refuse');
  const lines = [
    ...(effectWouldRun
      ? [paint('yellow', 'Its effect would run first, and may change what follows. A plan does not run it.')]
      : []),
    ...(hindrance
      ? [paint(hindrance.failed ? 'red' : 'yellow', oneLine(`${hindrance.reason}: ${hindrance.message}`))]
      : []),
    ...children.filter(({ action, message, held }) => action !== 'none' || message || held).flatMap(childLines),
    ...(isRefused ? [paint('red', 'A refusal holds back the other changes too.')] : []),
  ];
  return lines.length > 0 ? [paint('bold', oneLine(describe(parent))), ...indented(lines), ''] : [];
}

function childLines(child: ChildPlan): string[] {
  const { action, message, changes, held, object, restartsPods } = child;
  const [mark, colour] = MARKS[action];
  const verb = action !== 'none' ? action : held ? 'hold' : 'wait for';
  const heading = paint(colour, oneLine(`${mark} ${verb} ${describe(child)}`));
  const { apiVersion: _version, kind: _kind, ...body } = object ?? {};
  const details = [
    ...(message ? [oneLine(message)] : []),
    ...(object ? linesOf(body).map((line) => coloured(`+${line}`)) : []),
    ...changes.flatMap(changeLines),
    ...(held ? [paint('dim', 'Held, and so not written:'), ...indented(held.flatMap(changeLines))] : []),
  ];
  return [heading + restartNote(restartsPods), ...indented(details, 4)];
}

const restartNote = (restartsPods: boolean): string => (restartsPods ? paint('bold', '  (restarts pods)') : '');

function changeLines({ field, before, after, restartsPods }: FieldChange): string[] {
  const [old, fresh] = [before, after].map((value) => (value === undefined ? 'unset' : JSON.stringify(value))) as [
    string,
    string,
  ];
  const isShort = (text: string): boolean => text.length <= SHORT_VALUE && !text.includes('\\n');
  const heading = `${oneLine(field)}:`;
  if (isShort(old) && isShort(fresh)) {
    return [`${heading} ${paint('red', oneLine(old))} → ${paint('green', oneLine(fresh))}${restartNote(restartsPods)}`];
  }
  return [heading + restartNote(restartsPods), ...indented(lineDiff(linesOf(before), linesOf(after)).map(coloured))];
}

function linesOf(value: unknown): string[] {
  if (value === undefined) return [];
  const text = typeof value === 'string' ? value : toYaml([value as object]).trimEnd();
  // A change in white space alone must show too.
  return text
    .split('\n')
    .map((line) => line.replace(/\p{Cc}/gu, (character) => oneLine(JSON.stringify(character).slice(1, -1))));
}

function lineDiff(before: string[], after: string[]): string[] {
  const textOf = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');
  const patch = structuredPatch('', '', textOf(before), textOf(after), '', '', {
    context: 2,
    maxEditLength: MOST_EDITS,
  });
  if (!patch) return [...before.map((line) => `-${line}`), ...after.map((line) => `+${line}`)];
  const shown = patch.hunks.flatMap(({ lines }, index) => (index > 0 ? [' …', ...lines] : lines));
  return shown.at(-1) === ' ' ? shown.slice(0, -1) : shown;
}

const coloured = (line: string): string =>
  paint(line.startsWith('+') ? 'green' : line.startsWith('-') ? 'red' : 'dim', `${line.charAt(0)} ${line.slice(1)}`);

function summary(kind: string, parents: ParentPlan[]): string {
  if (parents.length === 0) return `There is no ${kind} to plan. Give one with -f.`;
  const children = parents.flatMap((parent) => parent.children);
  const counted = (items: unknown[], what: string): string[] => (items.length > 0 ? [`${items.length} ${what}`] : []);
  const parts = [
    ...['create', 'update', 'recreate', 'prune', 'delete', 'release'].flatMap((action) =>
      counted(
        children.filter((child) => child.action === action),
        `to ${action}`,
      ),
    ),
    ...counted(
      children.filter(({ restartsPods }) => restartsPods),
      'restarting pods',
    ),
    ...counted(
      children.filter(({ held }) => held),
      'held',
    ),
    ...counted(
      children.filter(({ action }) => action === 'refuse'),
      'refused',
    ),
    ...counted(
      parents.filter(({ hindrance }) => hindrance?.failed),
      'failed',
    ),
    ...counted(
      parents.filter(({ effectWouldRun }) => effectWouldRun),
      'with an effect to run',
    ),
  ];
  return `${parents.length} ${kind} checked: ${parts.join(', ') || 'nothing would change'}.`;
}
