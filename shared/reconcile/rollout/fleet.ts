// Moves a rollout on. Any instance does so, and `stillpoint rollout` too, after news that may end a wave.
import type { RolloutSettings } from '../../definition/definition.ts';
import { fieldManagerOf, rolloutAnnotationOf } from '../../definition/names.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { type Controller, listScopes } from '../context/controller.ts';
import { parentRef, parseName } from '../parent/identity.ts';
import { lifecycleOf } from '../parent/lifecycle.ts';
import { ledgerOf, parentKindOf } from '../parent/parent-kind.ts';
import { createEvent } from '../writer/events.ts';
import { assertInstalled } from '../writer/installed-release.ts';
import { controlOf } from './controls.ts';
import { readState, type StoredState, writeState } from './state-store.ts';
import { initialState, nextState, type Participant, type RolloutState } from './waves.ts';

/** A function's rollout of one release. */
export interface Fleet {
  controller: Controller;
  release: string;
  settings: RolloutSettings;
}

export interface Progress {
  state: RolloutState;
  parents: Participant[];
}

// Each look that changes the state is followed by another, for the news that came while it was made.
const MAX_LOOKS = 8;

export const stateOf = ({ release, settings }: Fleet, { state }: StoredState): RolloutState =>
  state?.release === release ? state : initialState(release, settings);

export function participantOf(
  { controller, release }: Fleet,
  name: string,
  parent: LiveObject | undefined,
): Participant {
  const { fn, now } = controller;
  const stored = parent && lifecycleOf(fn, parent).state === 'live' ? ledgerOf(fn, parent)?.rollout : undefined;
  const record = stored?.release === release ? stored : undefined;
  return {
    name,
    record,
    isEligible: !!parent && record?.standing === 'waiting' && controlOf(parent, now()).says !== 'wait',
  };
}

export async function listParticipants(fleet: Fleet): Promise<Participant[]> {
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

/** @param change What someone asks for, or a sweep has found. */
export async function advance(
  fleet: Fleet,
  change: (state: RolloutState, parents: Participant[]) => RolloutState = (state) => state,
): Promise<Progress> {
  const { controller, settings } = fleet;
  for (let look = 1, isChanged = false; ; look++) {
    // The state first: its version then guards all that is decided from the list.
    const stored = await readState(controller);
    const [before, parents] = [stateOf(fleet, stored), await listParticipants(fleet)];
    const state = nextState(isChanged ? before : change(before, parents), parents, settings);
    if (sameJson(state, stored.state)) return { state, parents };
    await assertInstalled(controller, 'The rollout');
    try {
      await tell(fleet, before, { state, parents }, await writeState(controller, stored, state));
      isChanged = true;
    } catch (error) {
      if (!hasCode(error, 409) || look === MAX_LOOKS) throw error;
    }
    if (look === MAX_LOOKS) return { state, parents };
  }
}

/** Wakes the parents whose turn or whose reason for waiting has changed. The sweep finds any that this misses. */
async function tell(fleet: Fleet, before: RolloutState, { state, parents }: Progress, version: string): Promise<void> {
  const { controller, release } = fleet;
  const { fn, client, log } = controller;
  const isNewWave = state.wave !== before.wave;
  const isNewReason = !sameJson([state.halt, !state.isPaused], [before.halt, !before.isPaused]);
  const waiting = parents.filter(({ record }) => record?.standing === 'waiting').map(({ name }) => name);
  const warn = (error: unknown): undefined => void log?.({ level: 'warn', message: messageOf(error) });

  const news =
    state.halt && !before.halt
      ? {
          on: state.halt.parent,
          type: 'Warning' as const,
          reason: 'RolloutHalted',
          message: `The rollout of release ${release} has halted at ${state.halt.parent}: ${state.halt.reason}`,
        }
      : isNewWave && {
          on: state.members[0] ?? '',
          type: 'Normal' as const,
          reason: 'RolloutWave',
          message: `Wave ${state.wave} of release ${release} has begun, with ${state.members.length} of the ${waiting.length} parents that wait.`,
        };
  if (news) {
    const { on, ...event } = news;
    log?.({ level: event.type === 'Warning' ? 'warn' : 'info', message: event.message });
    await client
      .get(parentRef(fn, parseName(on)))
      .then((parent) => parent && createEvent(controller, parent, event))
      .catch(warn);
  }
  const patch = { metadata: { annotations: { [rolloutAnnotationOf(fn.name)]: version } } };
  await inParallel(isNewReason ? waiting : isNewWave ? state.members : [], (name) =>
    client.patch(parentRef(fn, parseName(name)), patch, { manager: fieldManagerOf(fn.name) }).catch(warn),
  );
}

export const pause = (fleet: Fleet): Promise<Progress> => advance(fleet, (state) => ({ ...state, isPaused: true }));

/** Those that have failed so far no longer halt it. */
export const resume = (fleet: Fleet): Promise<Progress> =>
  advance(fleet, (state, parents) => ({
    ...state,
    halt: undefined,
    isPaused: undefined,
    excused: parents.flatMap(({ name, record }) => (record?.standing === 'failed' ? name : [])),
  }));
