// A release that restarts nothing writes to no parent, so nothing on a parent says that its next change is an edit and
// not the release's. A sweep says so for all of them at once.
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import { toStoredTime } from '../parent/ledger.ts';
import { ledgerOf } from '../parent/parent-kind.ts';
import { type Fleet, type FleetView, participantOf } from './fleet.ts';
import type { Participant, RolloutState } from './waves.ts';

const MAX_UNSURVEYED = 20_000;

type OnEnd = (survey: RolloutState['survey'], parents: Participant[]) => Promise<void>;

const surveyId = (parent: LiveObject): string => parentId(nameOf(parent)).slice(0, 10);

/** Whether a sweep found that this release, by itself, changes nothing of the parent. */
export function isSurveyed({ survey }: RolloutState, parent: LiveObject): boolean {
  const existed = survey && Date.parse(parent.metadata.creationTimestamp ?? '') <= Date.parse(survey.at);
  return !!existed && !survey.except.includes(surveyId(parent));
}

export class Survey implements FleetView {
  readonly fleet: Fleet;
  readonly #view: FleetView;
  readonly #onEnd: OnEnd;
  readonly #at: string;
  readonly #doubted = new Set<string>();
  readonly #participants: Participant[] = [];
  #state?: Promise<RolloutState>;
  #hasVouched = false;

  constructor(view: FleetView, onEnd: OnEnd) {
    this.fleet = view.fleet;
    this.#view = view;
    this.#onEnd = onEnd;
    this.#at = toStoredTime(view.fleet.controller.now());
  }

  /** Read once for all the checks. They move nobody, and whoever changes the state wakes the parents concerned. */
  state(): Promise<RolloutState> {
    this.#state ??= this.#view.state();
    return this.#state;
  }

  /** Call it for every parent, before its check. */
  note(parent: LiveObject): void {
    const ledger = ledgerOf(this.fleet.controller.fn, parent);
    if (ledger?.rendered !== this.fleet.release) this.#doubted.add(surveyId(parent));
    if (ledger?.rollout) this.#participants.push(participantOf(this.fleet, qualifiedName(parent.metadata), parent));
  }

  /** Its check has found all as this release wants it. */
  vouchFor(parent: LiveObject, mayRestart: boolean): void {
    if (this.#doubted.delete(surveyId(parent)) && mayRestart) this.#hasVouched = true;
  }

  /** @param isWhole Whether every parent was listed. */
  end(isWhole: boolean): Promise<void> {
    const isWorthStoring = isWhole && this.#hasVouched && this.#doubted.size <= MAX_UNSURVEYED;
    return this.#onEnd(isWorthStoring ? { at: this.#at, except: [...this.#doubted] } : undefined, this.#participants);
  }
}
