// Moves a rollout on. Any instance does so, after news that may end a wave. `stillpoint rollout` pauses and resumes it.
import type { RolloutSettings } from '../../definition/definition.ts';
import { hasCode } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import { type Controller, listScopes } from '../context/controller.ts';
import { lifecycleOf } from '../parent/lifecycle.ts';
import { ledgerOf, parentKindOf } from '../parent/parent-kind.ts';
import { assertInstalled } from '../writer/installed-release.ts';
import { controlOf } from './controls.ts';
import { readState, type StoredState, writeState } from './state-store.ts';
import { tell } from './tell.ts';
import {
  initialState,
  NO_ROLLOUT,
  nextState,
  type Participant,
  type Progress,
  paused,
  type RolloutState,
  resumed,
} from './waves.ts';

/** A function's rollout of one release. */
export interface Fleet {
  controller: Controller;
  release: string;
  settings: RolloutSettings;
}

/** What a pass or a check may ask of it. */
export interface FleetView {
  readonly fleet: Fleet;
  state(): Promise<RolloutState>;
}

// Each look that changes the state is followed by another, for the news that came while it was made.
const MAX_LOOKS = 8;

export const stateOf = ({ release, settings }: Fleet, { state }: StoredState): RolloutState =>
  state?.release === release ? state : initialState(release, settings, state);

export function participantOf(
  { controller, release }: Omit<Fleet, 'settings'>,
  name: string,
  parent: LiveObject | undefined,
): Participant {
  const { fn, now } = controller;
  const stored = parent && lifecycleOf(fn, parent).state === 'live' ? ledgerOf(fn, parent)?.rollout : undefined;
  const record = stored?.release === release ? stored : undefined;
  const control = parent && record?.standing === 'waiting' ? controlOf(parent, now()) : undefined;
  const held = control?.says === 'wait' ? control : undefined;
  return { name, record, isEligible: !!control && !held, held };
}

export async function listParticipants(fleet: Omit<Fleet, 'settings'>): Promise<Participant[]> {
  const { fn, client, watched = [] } = fleet.controller;
  const parents: Participant[] = [];
  for (const namespace of listScopes(fleet.controller, fn.resource.namespaced)) {
    try {
      for await (const page of client.pages(fn.resource, {
        namespace,
        selector: toSelector(parentKindOf(fn).labels),
      })) {
        const chosen = page.filter((parent) => lifecycleOf(fn, parent).state !== 'leaving');
        parents.push(...chosen.map((parent) => participantOf(fleet, qualifiedName(parent.metadata), parent)));
      }
    } catch (error) {
      // A namespace that is deleted takes its Roles along.
      if (!hasCode(error, 403) || watched.length < 2) throw error;
    }
  }
  return parents;
}

export async function advance(fleet: Fleet): Promise<Progress> {
  const { controller, settings } = fleet;
  for (let look = 1; ; look++) {
    // The state first: its version then guards all that is decided from the list.
    const stored = await readState(controller);
    const [before, parents] = [stateOf(fleet, stored), await listParticipants(fleet)];
    const progress = { state: nextState(before, parents, settings), parents };
    if (sameJson(progress.state, stored.state)) return progress;
    await assertInstalled(controller, 'The rollout');
    try {
      await tell(controller, before, progress, await writeState(controller, stored, progress.state));
    } catch (error) {
      if (!hasCode(error, 409) || look === MAX_LOOKS) throw error;
    }
    if (look === MAX_LOOKS) return progress;
  }
}

/**
 * For a person, who takes the release as it is stored. It begins no wave, since the settings of their file may not be
 * the installed ones: the parents that it wakes do that.
 */
async function steer(controller: Controller, change: (progress: Progress) => RolloutState): Promise<Progress> {
  for (let look = 1; ; look++) {
    const stored = await readState(controller);
    const before = stored.state ?? NO_ROLLOUT;
    const parents = await listParticipants({ controller, release: before.release });
    const progress = { state: change({ state: before, parents }), parents };
    if (sameJson(progress.state, before)) return progress;
    try {
      await tell(controller, before, progress, await writeState(controller, stored, progress.state));
      return progress;
    } catch (error) {
      if (!hasCode(error, 409) || look === MAX_LOOKS) throw error;
    }
  }
}

export const progressOf = (controller: Controller): Promise<Progress> => steer(controller, ({ state }) => state);
export const pause = (controller: Controller): Promise<Progress> => steer(controller, paused);
export const resume = (controller: Controller): Promise<Progress> => steer(controller, resumed);
