// Who may move to a new release, and when. Every decision of a staged rollout is here, and is pure.
import type { RolloutSettings } from '../../definition/definition.ts';
import { type KubeObject, qualifiedName } from '../../kube/objects.ts';
import type { RolloutRecord } from '../parent/ledger.ts';
import type { Gate } from '../render/desired.ts';
import { controlOf } from './controls.ts';

/** Of one function. It is stored in users' clusters: fields may be added, never redefined. */
export interface RolloutState {
  release: string;
  /** The number of the latest wave, and its parents by qualified name. */
  wave: number;
  members: string[];
  /** How many members of earlier waves have stayed Ready on this release. */
  proofs: number;
  /** The parent whose verdict is the next reason to look at the fleet. */
  awaiting?: string;
  halt?: { parent: string; reason: string };
  /** Those that had failed when someone resumed. */
  excused?: string[];
  isPaused?: boolean;
  /** A person has paused it, and not the settings, so the next release begins paused too. */
  staysPaused?: true;
  /** A sweep found that the release alone changes nothing of the parents that then existed, but for these ids. */
  survey?: { at: string; except: string[] };
}

export const NO_ROLLOUT: RolloutState = { release: '', wave: 0, members: [], proofs: 0 };

/** @param earlier Of the release before. */
export const initialState = (release: string, settings: RolloutSettings, earlier?: RolloutState): RolloutState => ({
  ...NO_ROLLOUT,
  release,
  isPaused: settings.paused || earlier?.staysPaused,
  staysPaused: earlier?.staysPaused,
});

/** Whether a parent with a change from the release may take it now. */
export function gateFor(parent: KubeObject, record: RolloutRecord | undefined, state: RolloutState, now: number): Gate {
  const control = controlOf(parent, now);
  const closed = (reason: string, message: string, letsEditsThrough = true): Gate => ({
    isOpen: false,
    reason,
    message,
    letsEditsThrough,
  });
  if (record?.release === state.release && record.movedAt) return { isOpen: true, isMember: false };
  if (control.says === 'now') return { isOpen: true, isMember: false };
  // It is down already, so there is no hour at which a restart would do less harm.
  const isHurt = record?.isHurt || record?.standing === 'failed';
  if (control.says === 'wait' && !(isHurt && control.reason === 'OutsideWindow')) return { ...control, isOpen: false };
  if (isHurt) return { isOpen: true, isMember: true };
  if (state.halt) {
    const until = 'The rollout has halted until another release, or `stillpoint rollout resume`.';
    return closed('Halted', `${until} ${state.halt.parent} has failed: ${state.halt.reason}`, false);
  }
  if (state.isPaused) return closed('Paused', 'The rollout is paused until `stillpoint rollout resume`.');
  return state.members.includes(qualifiedName(parent.metadata))
    ? { isOpen: true, isMember: true }
    : closed('Waiting', 'It waits for its wave.');
}

/** One parent, as the rollout sees it. One that is paused or is being deleted has no record. */
export interface Participant {
  name: string;
  /** For this release. */
  record?: RolloutRecord;
  /** It waits, and its own annotations do not hold it. */
  isEligible: boolean;
  /** It waits, and they do. */
  held?: { reason: string; message: string };
}

export interface Progress {
  state: RolloutState;
  parents: Participant[];
}

export function countStandings(parents: readonly Participant[]): Record<RolloutRecord['standing'], number> {
  const counts = { waiting: 0, moving: 0, proved: 0, inconclusive: 0, failed: 0 };
  for (const { record } of parents) if (record && record.standing in counts) counts[record.standing]++;
  return counts;
}

// So that the state stays far below the size of a ConfigMap.
const LARGEST_WAVE = 2500;

/** Each member that stays Ready earns the next wave one more, which makes 1, 2, 4… */
export function waveSize({ maxWave }: RolloutSettings, proofs: number, parents: number): number {
  const most = 'share' in maxWave ? Math.ceil(parents * maxWave.share) : maxWave.count;
  return Math.max(1, Math.min(proofs + 1, most, LARGEST_WAVE));
}

/** Those that are Ready first, since only they can prove the release. */
export const inWaveOrder = <One extends Pick<Participant, 'name'> & { record?: { wasReady?: boolean } }>(
  waiting: One[],
): One[] =>
  waiting.toSorted((a, b) => Number(!a.record?.wasReady) - Number(!b.record?.wasReady) || (a.name < b.name ? -1 : 1));

const isUnderWay = ({ name, record, isEligible }: Participant, members: ReadonlySet<string>): boolean =>
  record?.standing === 'moving' || (isEligible && members.has(name));

const halts = ({ name, record }: Participant, { excused = [] }: RolloutState): boolean =>
  record?.standing === 'failed' && !excused.includes(name);

/** What the parents' own records say counts too, so a state that was lost forgets no failure, and starts from one. */
export function nextState(
  state: RolloutState,
  parents: readonly Participant[],
  settings: RolloutSettings,
): RolloutState {
  const failed = parents.find((parent) => halts(parent, state));
  const halt = state.halt ?? (failed && { parent: failed.name, reason: failed.record?.failure ?? '' });
  if (halt || state.isPaused) return { ...state, halt };

  const members = new Set(state.members);
  const underWay = parents.filter((parent) => isUnderWay(parent, members));
  if (underWay.length > 0) return { ...state, awaiting: lastToFinish(underWay, state.awaiting) };

  const proofs =
    state.proofs + parents.filter(({ name, record }) => members.has(name) && record?.standing === 'proved').length;
  const waiting = inWaveOrder(parents.filter(({ isEligible }) => isEligible));
  const next = waiting.slice(0, waveSize(settings, proofs, parents.length)).map(({ name }) => name);
  return { ...state, proofs, wave: state.wave + Number(next.length > 0), members: next, awaiting: next.at(-1) };
}

export const paused = ({ state }: Progress): RolloutState => ({ ...state, isPaused: true, staysPaused: true });

/** Those that have failed so far do not halt it again. With nobody awaited, any parent that waits moves it on. */
export function resumed({ state, parents }: Progress): RolloutState {
  const { halt, isPaused, staysPaused: _stays, awaiting: _awaiting, ...rest } = state;
  if (!halt && !isPaused) return state;
  const failed = parents.flatMap(({ name, record }) => (record?.standing === 'failed' ? name : []));
  // One that is paused just now shows no record.
  return { ...rest, excused: [...new Set([...(state.excused ?? []), ...(halt ? [halt.parent, ...failed] : [])])] };
}

/** A guess. A wrong one costs one more look at the fleet. */
function lastToFinish(underWay: Participant[], awaiting: string | undefined): string | undefined {
  if (underWay.some(({ name }) => name === awaiting)) return awaiting;
  const dueOf = ({ record }: Participant): string => record?.due ?? '~';
  return underWay.reduce((last, one) => (dueOf(one) >= dueOf(last) ? one : last)).name;
}

/** Whether this parent's news could change the state. Only then is the whole fleet listed. */
export function concernsFleet(state: RolloutState, parent: Participant): boolean {
  if (state.halt) return false;
  if (halts(parent, state)) return true;
  if (state.isPaused) return false;
  if (!state.awaiting) return parent.isEligible;
  return state.awaiting === parent.name && !isUnderWay(parent, new Set(state.members));
}
