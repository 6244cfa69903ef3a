// A rollout's progress as it is shown. `rollout status -o json` prints these shapes.
import { countStandings, type Progress, type RolloutState } from '../../reconcile/rollout/waves.ts';
import { type Colour, few, indented, oneLine, paint } from './terminal.ts';

export interface RolloutReport extends Pick<RolloutState, 'wave' | 'halt'> {
  function: string;
  /** Left out until a release has put itself on record. */
  release?: string;
  phase: 'Halted' | 'Paused' | 'Progressing' | 'Held' | 'Complete';
  /** All of the function's, whether or not the release restarts their pods. */
  parents: number;
  standings: ReturnType<typeof countStandings>;
  moving: string[];
  failed: { parent: string; message: string }[];
  /** By their own annotations. */
  held: { parent: string; reason: string; message: string }[];
}

export function reportOnRollout(functionName: string, { state, parents }: Progress): RolloutReport {
  const standings = countStandings(parents);
  const isMoving = standings.moving > 0 || parents.some(({ isEligible }) => isEligible);
  const unhindered = isMoving ? 'Progressing' : standings.waiting > 0 ? 'Held' : 'Complete';
  return {
    function: functionName,
    release: state.release || undefined,
    phase: state.halt ? 'Halted' : state.isPaused ? 'Paused' : unhindered,
    wave: state.wave,
    halt: state.halt,
    parents: parents.length,
    standings,
    moving: parents.flatMap(({ name, record }) => (record?.standing === 'moving' ? name : [])),
    failed: parents.flatMap(({ name, record }) =>
      record?.standing === 'failed' ? { parent: name, message: record.failure ?? '' } : [],
    ),
    held: parents.flatMap(({ name, held }) =>
      held ? { parent: name, reason: held.reason, message: held.message } : [],
    ),
  };
}

const HEADINGS: Record<RolloutReport['phase'], [string, Colour]> = {
  Halted: ['has halted', 'red'],
  Paused: ['is paused', 'yellow'],
  Progressing: ['is in progress', 'bold'],
  Held: ['waits for parents that are held', 'yellow'],
  Complete: ['is complete', 'green'],
};

const MOST_LISTED = 10;

/** @param resuming The command that resumes it. */
export function rolloutLines(report: RolloutReport, resuming: string): string[] {
  const { release, phase, wave, halt, standings, moving, failed, held } = report;
  if (!release) {
    const paused = phase === 'Paused' ? [`The next begins paused. To undo that: ${resuming}`] : [];
    return [`${report.function}: no rollout is on record.`, ...indented(paused)];
  }
  const [words, colour] = HEADINGS[phase];
  const where = wave > 0 && phase !== 'Complete' && phase !== 'Held' ? `, in wave ${wave}` : '';
  const unaffected = Object.values(standings).reduce((rest, count) => rest - count, report.parents);
  const counts = Object.entries({ ...standings, 'with no restart pending': unaffected }).flatMap(([what, count]) =>
    count > 0 ? `${count} ${what}` : [],
  );
  // The one at which it halted may have gone since.
  const failures = [
    ...(halt ? [{ parent: halt.parent, message: halt.reason }] : []),
    ...failed.filter(({ parent }) => parent !== halt?.parent),
  ];
  const listed = (what: string, all: { parent: string; message: string }[]): string[] => [
    ...all.slice(0, MOST_LISTED).map(({ parent, message }) => `${parent} ${what}: ${message}`),
    ...(all.length > MOST_LISTED ? [`and ${all.length - MOST_LISTED} more`] : []),
  ];
  const details = [
    `Of ${report.parents} ${report.parents === 1 ? 'parent' : 'parents'}: ${counts.join(', ') || 'none waiting'}.`,
    ...(moving.length > 0 ? [`Moving: ${few(moving)}`] : []),
    ...listed('has failed', failures),
    ...listed('is held', held),
    ...(halt ? ['Deploy the earlier release or a mended one, which reaches the failed parents at once.'] : []),
    ...(halt || phase === 'Paused' ? [`To go on with this one: ${resuming}`] : []),
  ];
  return [
    paint(colour, oneLine(`${report.function}: the rollout of release ${release} ${words}${where}.`)),
    ...indented(details.map(oneLine)),
  ];
}
