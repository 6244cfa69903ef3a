// Checks the parts of a function's result that go to the parent's status.
import type { ZodObject } from 'zod';
import { toPlain } from '../../apply/plain.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { toMilliseconds } from '../../definition/duration.ts';
import { isRecord, type JsonObject } from '../../kube/json.ts';
import type { Condition } from '../../kube/objects.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import { parseWith } from './call.ts';
import { invalidResult } from './kinds.ts';

export const OWN_CONDITIONS = ['Synced', 'Ready', 'Reconciling', 'Stalled'];
export const OWN_STATUS_FIELDS = ['observedGeneration', 'conditions', 'stillpoint'];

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

export const authorFields = (status: unknown): JsonObject =>
  Object.fromEntries(
    Object.entries(isRecord(status) ? status : {}).filter(([key]) => !OWN_STATUS_FIELDS.includes(key)),
  );

/** Each field is parsed alone: `effect` and `reconcile` each return some, so none can be required. */
export async function toStatusFields(
  fn: FunctionDefinition,
  status: unknown,
  isShared = false,
): Promise<JsonObject | undefined> {
  if (status === undefined) return undefined;
  const { schemas } = parentKindOf(fn);
  if (!isRecord(status)) throw invalidResult('`status` must be an object.');
  if (isShared) return toPlain(status, 'status') as JsonObject;
  if (!schemas) {
    throw invalidResult(
      `The function returned a status, but that of a ${fn.resource.kind} is not ours. \`reconcile\` may, if the resource has \`status: true\`.`,
    );
  }
  // Ours are passed over and not refused, so that `{ ...parent.status }` works.
  const fields = authorFields(toPlain(status, 'status'));
  const definition = (schemas.status as ZodObject | undefined)?.def;
  for (const [key, value] of Object.entries(fields)) {
    const schema = definition?.shape ? (definition.shape[key] ?? definition.catchall) : undefined;
    if (definition?.shape && !schema) throw invalidResult(`status.${key} is not in the function's status schema.`);
    if (schema) fields[key] = await parseWith(schema, value, `status.${key}`, 'InvalidResult');
  }
  return fields;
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
