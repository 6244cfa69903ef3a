// Makes a change of a rollout's state known: to people in an Event, and to the parents that it concerns.
import type { AuthorEvent } from '../../definition/definition.ts';
import { fieldManagerOf, rolloutAnnotationOf } from '../../definition/names.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Controller } from '../context/controller.ts';
import { parentRef, parseName } from '../parent/identity.ts';
import { createEvent } from '../writer/events.ts';
import type { Progress, RolloutState } from './waves.ts';

/**
 * The sweep finds any parent that this misses, so a failure is only logged.
 * @param version The resourceVersion of the new state.
 */
export async function tell(
  controller: Controller,
  before: RolloutState,
  progress: Progress,
  version: string,
): Promise<void> {
  const { fn, client, log } = controller;
  const warn = (error: unknown): void => {
    if (!hasCode(error, 404)) log?.({ level: 'warn', message: messageOf(error) });
  };
  const news = newsIn(before, progress.state);
  if (news) {
    log?.({ level: news.event.type === 'Warning' ? 'warn' : 'info', message: news.event.message });
    await client
      .get(parentRef(fn, parseName(news.on)))
      .then((parent) => parent && createEvent(controller, parent, news.event))
      .catch(warn);
  }
  const patch = { metadata: { annotations: { [rolloutAnnotationOf(fn.name)]: version } } };
  await inParallel(toWake(before, progress), (name) =>
    client.patch(parentRef(fn, parseName(name)), patch, { manager: fieldManagerOf(fn.name) }).catch(warn),
  );
}

function newsIn(
  before: RolloutState,
  { release, halt, wave, members }: RolloutState,
): { on: string; event: AuthorEvent } | undefined {
  if (halt && !before.halt) {
    const message = `The rollout of release ${release} has halted at ${halt.parent}: ${halt.reason}`;
    return { on: halt.parent, event: { type: 'Warning', reason: 'RolloutHalted', message } };
  }
  const [first, ...others] = members;
  if (!first || wave === before.wave) return undefined;
  const message = `Wave ${wave} of release ${release} has begun, with ${first}${others.length > 0 ? ` and ${others.length} more` : ''}.`;
  return { on: first, event: { type: 'Normal', reason: 'RolloutWave', message } };
}

/** Those whose turn has come, or whose reason for waiting has changed. */
function toWake(before: RolloutState, { state, parents }: Progress): string[] {
  if (sameJson([state.halt, !state.isPaused], [before.halt, !before.isPaused]))
    return state.wave === before.wave ? [] : state.members;
  return parents.flatMap(({ name, record }) => (record?.standing === 'waiting' ? name : []));
}
