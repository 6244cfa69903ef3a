// One process's part in its function's rollout. However many parents ask at once, it reads and looks one at a time.
import { hasCode } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import type { Controller } from '../context/controller.ts';
import { nameOf, type ParentName, parentId } from '../parent/identity.ts';
import { type RolloutRecord, timeOf, toStoredTime } from '../parent/ledger.ts';
import { ledgerOf } from '../parent/parent-kind.ts';
import { assertInstalled } from '../writer/installed-release.ts';
import { advance, type Fleet, type Progress, participantOf, stateOf } from './fleet.ts';
import { readState, type StoredState, writeState } from './state-store.ts';
import { concernsFleet, type Participant, type RolloutState } from './waves.ts';

// For an instance that stores a verdict and dies: the event of that write brings another.
const NEWS_LASTS_MS = 10 * 60_000;
const MAX_UNSURVEYED = 20_000;

const surveyId = (parent: LiveObject): string => parentId(nameOf(parent)).slice(0, 10);

/** Each caller gets a run that began after its call. Calls during one run share the next. */
function coalesced<Value>(work: () => Promise<Value>): () => Promise<Value> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<Value> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return work();
    });
    last = next.catch(() => {});
    return next;
  };
}

const rollouts = new WeakMap<object, Rollout>();

/** Undefined where releases are not staged. */
export function rolloutOf(controller: Controller): Rollout | undefined {
  const { staging, fn } = controller;
  const settings = fn.settings.rollout;
  if (!staging || !settings) return undefined;
  return remembered(rollouts, staging, () => new Rollout({ controller, settings, release: staging.release }));
}

export class Rollout {
  readonly fleet: Fleet;
  readonly #read: () => Promise<StoredState>;
  readonly #advance: () => Promise<Progress>;

  constructor(fleet: Fleet) {
    this.fleet = fleet;
    this.#read = coalesced(() => readState(fleet.controller));
    this.#advance = coalesced(async () => this.#published(await advance(fleet)));
  }

  async state(): Promise<RolloutState> {
    return stateOf(this.fleet, await this.#read());
  }

  /**
   * Call it once a pass has stored a parent's record, or has found the parent gone. Returns whether the parent's wave
   * has begun meanwhile.
   * @param before Its record before the pass.
   */
  async followUp(name: ParentName, parent: LiveObject | undefined, before?: RolloutRecord): Promise<boolean> {
    const self = participantOf(this.fleet, qualifiedName(name), parent);
    const isNews = (record?: RolloutRecord): boolean =>
      record?.release === this.fleet.release && this.fleet.controller.now() - timeOf(record.decidedAt) < NEWS_LASTS_MS;
    if (parent && !isNews(self.record) && !isNews(before)) return false;
    const stored = await this.#read();
    const known = stateOf(this.fleet, stored);
    // A rollout that begins paused is stored too, or nobody could resume it.
    const isUnstored = self.record?.standing === 'waiting' && known !== stored.state;
    const { state } = isUnstored || concernsFleet(known, self) ? await this.#advance() : { state: known };
    return self.isEligible && !state.halt && !state.isPaused && state.members.includes(self.name);
  }

  /** Whether a sweep found that this release, by itself, changes nothing of the parent. */
  isSurveyed({ survey }: RolloutState, parent: LiveObject): boolean {
    const existed = survey && Date.parse(parent.metadata.creationTimestamp ?? '') <= Date.parse(survey.at);
    return !!existed && !survey.except.includes(surveyId(parent));
  }

  startSurvey(): Survey {
    return new Survey(this.fleet, (survey, parents) => this.#endSurvey(survey, parents));
  }

  async #endSurvey(found: RolloutState['survey'], parents: Participant[]): Promise<void> {
    const { controller, release } = this.fleet;
    // With no parent that holds or restarts anything, there is nothing to read.
    if (!found && parents.length === 0) return this.#publishedNothing();
    const stored = await this.#read();
    const state = stateOf(this.fleet, stored);
    const doubted = new Set(found?.except);
    // A parent that has been vouched for stays so, though a later sweep meets it in the middle of an edit.
    const survey =
      state.survey && found
        ? { ...state.survey, except: state.survey.except.filter((id) => doubted.has(id)) }
        : (found ?? state.survey);
    if (!sameJson(survey, state.survey) || (stored.state && stored.state.release !== release)) {
      await assertInstalled(controller, 'The rollout');
      await writeState(controller, stored, { ...state, survey }).catch((error: unknown) => {
        if (!hasCode(error, 409)) throw error;
      });
    }
    const isActive =
      state.awaiting || parents.some(({ record }) => record && !['proved', 'inconclusive'].includes(record.standing));
    if (isActive) await this.#advance();
    else this.#published({ state, parents });
  }

  #publishedNothing(): void {
    this.#published({ state: stateOf(this.fleet, {}), parents: [] });
  }

  #published(progress: Progress): Progress {
    const { state, parents } = progress;
    const count = (standing: string): number => parents.filter(({ record }) => record?.standing === standing).length;
    const standings = ['waiting', 'moving', 'proved', 'inconclusive', 'failed'].map((one) => [one, count(one)]);
    this.fleet.controller.staging?.onProgress?.({ isHalted: !!state.halt, standings: Object.fromEntries(standings) });
    return progress;
  }
}

/**
 * A release that restarts nothing writes to no parent, so nothing on a parent says that its next change is an edit and
 * not the release's. A sweep says so for all of them at once.
 */
export class Survey {
  readonly #fleet: Fleet;
  readonly #onEnd: (survey: RolloutState['survey'], parents: Participant[]) => Promise<void>;
  readonly #at: string;
  readonly #doubted = new Set<string>();
  readonly #participants: Participant[] = [];
  #hasVouched = false;

  constructor(fleet: Fleet, onEnd: (survey: RolloutState['survey'], parents: Participant[]) => Promise<void>) {
    this.#fleet = fleet;
    this.#onEnd = onEnd;
    this.#at = toStoredTime(fleet.controller.now());
  }

  /** Call it for every parent, before its check. */
  note(parent: LiveObject): void {
    const ledger = ledgerOf(this.#fleet.controller.fn, parent);
    if (ledger?.rendered !== this.#fleet.release) this.#doubted.add(surveyId(parent));
    if (ledger?.rollout) this.#participants.push(participantOf(this.#fleet, qualifiedName(parent.metadata), parent));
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
