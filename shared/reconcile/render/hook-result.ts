// Checks the parts of a function's result that go to the parent's status.
import { toPlain } from '../../apply/plain.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { toMilliseconds } from '../../definition/duration.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { isRecord, type JsonObject } from '../../kube/json.ts';
import type { Condition } from '../../kube/objects.ts';
import { parentKindOf } from '../parent/parent-kind.ts';

export const ROLLOUT_CONDITION = 'RolloutPending';
const OWN_CONDITIONS = ['Synced', 'Ready', 'Reconciling', 'Stalled', ROLLOUT_CONDITION];

const SHORTEST_WAIT_MS = 1000;

export const toWait = (duration: unknown): number | undefined =>
  duration === undefined ? undefined : Math.max(SHORTEST_WAIT_MS, toMilliseconds(duration, 'requeueAfter'));

/** The function has already answered for a time that is not after its `now`. */
export function toWakeTime(at: unknown, now: number): number | undefined {
  if (at === undefined || at === null) return undefined;
  const time = at instanceof Date ? at.getTime() : Number.NaN;
  if (Number.isNaN(time)) throw invalidResult('`requeueAt` must be a valid Date.');
  return time > now ? Math.max(time, now + SHORTEST_WAIT_MS) : undefined;
}

/** @param isShared It goes into the status of someone else's kind, as a patch. */
export async function toStatusFields(
  fn: FunctionDefinition,
  status: unknown,
  isShared = false,
): Promise<JsonObject | undefined> {
  if (status === undefined) return undefined;
  if (!isRecord(status)) throw invalidResult('`status` must be an object.');
  const plain = toPlain(status, 'status') as JsonObject;
  return isShared ? plain : parentKindOf(fn).parseStatus(plain);
}

const CAMEL_CASE = /^[A-Za-z]([\w,:]*\w)?$/;

export const toReason = (reason: unknown, otherwise: string): string =>
  typeof reason === 'string' && CAMEL_CASE.test(reason) ? reason : otherwise;

/** @param isShared Stillpoint sets no conditions on someone else's kind, so every type is free. */
export function toConditions(conditions: unknown, isShared = false): Condition[] {
  if (!Array.isArray(conditions)) throw invalidResult('`conditions` must be a list.');
  const taken = new Set(isShared ? [] : OWN_CONDITIONS);
  return conditions.filter(Boolean).map(({ type, status, reason, message }): Condition => {
    const word = typeof status === 'boolean' ? (status ? 'True' : 'False') : status;
    if (typeof type !== 'string' || !type || !['True', 'False', 'Unknown'].includes(word)) {
      throw invalidResult('A condition needs a type, and a status of true, false or "Unknown".');
    }
    if (taken.has(type)) throw invalidResult(`The condition ${type} is Stillpoint's own, or is returned twice.`);
    taken.add(type);
    return { type, status: word, reason: toReason(reason, toReason(type, 'Reported')), message: String(message ?? '') };
  });
}
