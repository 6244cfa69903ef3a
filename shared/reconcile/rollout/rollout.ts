// One process's part in its function's rollout. However many parents ask at once, it reads and looks one at a time.
import { hasCode } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import type { Controller } from '../context/controller.ts';
import type { ParentName } from '../parent/identity.ts';
import { type RolloutRecord, timeOf } from '../parent/ledger.ts';
import { assertInstalled } from '../writer/installed-release.ts';
import { advance, type Fleet, type FleetView, participantOf, stateOf } from './fleet.ts';
import { readState, type StoredState, writeState } from './state-store.ts';
import { Survey } from './survey.ts';
import { concernsFleet, countStandings, type Participant, type Progress, type RolloutState } from './waves.ts';

// For an instance that stores a verdict and dies: the event of that write brings another.
const NEWS_LASTS_MS = 10 * 60_000;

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
  return remembered(rollouts, staging, () => {
    // It outlasts the request that first asks for it, and must not carry that one's trace on.
    const client = controller.client.within({ headers: undefined });
    return new Rollout({ controller: { ...controller, client }, settings, release: staging.release });
  });
}

export class Rollout implements FleetView {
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
   * Call it once a pass has stored a parent's record, or has found the parent gone or going. Returns whether the
   * parent's wave has begun meanwhile.
   * @param before Its record before the pass.
   */
  async followUp(name: ParentName, parent: LiveObject | undefined, before?: RolloutRecord): Promise<boolean> {
    const self = participantOf(this.fleet, qualifiedName(name), parent);
    // One that is still undecided is always news.
    const isNews = (record?: RolloutRecord): boolean =>
      record?.release === this.fleet.release && this.fleet.controller.now() - timeOf(record.decidedAt) < NEWS_LASTS_MS;
    if (parent && !isNews(self.record) && !isNews(before)) return false;
    // One that is under way can neither end a wave nor halt it.
    if (self.record?.standing === 'moving') return false;
    const stored = await this.#read();
    const known = stateOf(this.fleet, stored);
    // A state that was lost awaits nobody, and one that begins paused must be stored before anyone can resume it.
    const isUnstored = !!self.record && known !== stored.state;
    const { state } = isUnstored || concernsFleet(known, self) ? await this.#advance() : { state: known };
    return self.isEligible && !state.halt && !state.isPaused && state.members.includes(self.name);
  }

  startSurvey(): Survey {
    return new Survey(this, (survey, parents) => this.#endSurvey(survey, parents));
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
    this.fleet.controller.staging?.onProgress?.({ isHalted: !!state.halt, standings: countStandings(parents) });
    return progress;
  }
}
