import { conditionsIn, transitionTime } from '../../apply/merge-status.ts';
import { redact } from '../../apply/secrets.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import { KubeError, MissingKindError, messageWithCauses } from '../../kube/errors.ts';
import type { Condition, KubeObject } from '../../kube/objects.ts';
import { isConflict, OutOfTime } from '../context/interruptions.ts';
import { PAUSED, SYNCED } from '../parent/ledger.ts';
import { toReason } from '../render/hook-result.ts';

/** Why a parent is not ready. Its four conditions are made from these. */
export interface ParentCondition {
  /** `stalled` needs a person; `retrying` is tried again with backoff; `waiting` mends by itself. */
  kind: 'waiting' | 'retrying' | 'stalled' | 'paused';
  reason: string;
  message: string;
  /** Set if only groups of children have failed: the first of them. */
  group?: string;
  /** The effect has set the time of its own retry. */
  hasTimer?: boolean;
}

export interface Verdict {
  /** Why the children are not as desired. */
  unsynced?: ParentCondition;
  /** Why the parent is not healthy, even if they are. */
  unready?: ParentCondition;
  /** Sentences that say why its pods do not run. */
  podTroubles?: string;
}

export const PAUSED_CONDITION: ParentCondition = {
  kind: 'paused',
  reason: PAUSED,
  message: 'Remove the annotation stillpoint.dev/paused to go on.',
};

/** @param objects What was in play, so that the values of its Secrets stay out of the message. */
export function conditionFor(error: unknown, objects: readonly KubeObject[]): ParentCondition {
  const message = redact(messageWithCauses(error), objects);
  if (isPermanent(error)) return { kind: 'stalled', reason: toReason(error.reason, 'Refused'), message };
  if (error instanceof MissingKindError) return { kind: 'retrying', reason: 'MissingKind', message };
  if (isConflict(error)) return { kind: 'retrying', reason: 'Conflict', message };
  if (error instanceof KubeError) {
    if (!error.transient) return { kind: 'stalled', reason: 'Invalid', message };
    return { kind: 'retrying', reason: error.code === 403 ? 'Forbidden' : 'ApiError', message };
  }
  return { kind: 'retrying', reason: error instanceof OutOfTime ? 'Timeout' : 'FunctionError', message };
}

/** The one that matters most. A failed Job explains more than the wait for it does. */
export function mainCondition({ unsynced, unready, podTroubles }: Verdict): ParentCondition | undefined {
  const main = unsynced?.kind === 'waiting' && unready?.kind === 'stalled' ? unready : (unsynced ?? unready);
  if (!main || !podTroubles) return main;
  const first = shorten(main.message.replace(/\.$/, ''), MAX_MESSAGE_LENGTH - podTroubles.length - 2);
  return { ...main, message: `${first}. ${podTroubles}` };
}

const MAX_MESSAGE_LENGTH = 1000;

// Half a command is of no use.
const MAX_LENGTH_WITH_COMMAND = 8000;

export const endsInCommand = (message: string): boolean => /: kubectl (?:[^;'\\]|'[^']*'|\\.)*$/.test(message);

export const shorten = (
  message: string,
  length = endsInCommand(message) ? MAX_LENGTH_WITH_COMMAND : MAX_MESSAGE_LENGTH,
): string => (message.length > length ? `${message.slice(0, length - 1).replace(/\p{Cs}$/u, '')}…` : message);

const explained = (type: string, status: Condition['status'], { reason, message }: ParentCondition): Condition => ({
  type,
  status,
  reason,
  message,
});

export function ownConditions(verdict: Verdict): Condition[] {
  const { unsynced } = verdict;
  const main = mainCondition(verdict);
  const negative = main?.kind === 'paused' ? 'Unknown' : 'False';
  const quiet = (type: string): Condition => ({ type, status: 'False', reason: main?.reason ?? 'Ready', message: '' });
  return [
    unsynced
      ? explained(SYNCED, negative, unsynced)
      : { type: SYNCED, status: 'True', reason: SYNCED, message: 'The children are as desired.' },
    main ? explained('Ready', negative, main) : { type: 'Ready', status: 'True', reason: 'Ready', message: '' },
    main?.kind === 'waiting' || main?.kind === 'retrying'
      ? explained('Reconciling', 'True', main)
      : quiet('Reconciling'),
    main?.kind === 'stalled' ? explained('Stalled', 'True', main) : quiet('Stalled'),
  ];
}

export const stamped = (condition: Condition, parent: KubeObject, now: number): Condition =>
  Object.assign({}, condition, {
    message: shorten(condition.message ?? ''),
    observedGeneration: parent.metadata.generation,
    lastTransitionTime: transitionTime(condition, conditionsIn(parent.status), now),
  });
