// Puts our part of a status in beside what others wrote. An apply would replace a list of conditions that has no keys.
import { isRecord, type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import type { Condition } from '../kube/objects.ts';
import type { StatusOwners } from './status-owners.ts';

/** @param isWhole We own this object as one value, and so every field in it. */
export function mergeFields(stored: JsonObject, wanted: JsonObject, owners: StatusOwners, isWhole = false): JsonObject {
  const kept = Object.entries(stored).flatMap(([key, value]) => {
    const [ours, theirs, next] = [owners.ours[`f:${key}`], owners.theirs[`f:${key}`], valueAt(wanted, [key])];
    if (next === undefined && !theirs) return ours || isWhole ? [] : [[key, value]];
    if (!isRecord(value) || !isRecord(next ?? {})) return next === undefined ? [[key, value]] : [];
    const inside = { ours: ours ?? {}, theirs: theirs ?? {} };
    const isOneValue = ours ? Object.keys(ours).length === 0 : isWhole;
    return [[key, mergeFields(value, (next ?? {}) as JsonObject, inside, isOneValue)]];
  });
  return { ...wanted, ...Object.fromEntries(kept) };
}

export const conditionsIn = (status: unknown): Condition[] =>
  recordsAt(status, ['conditions']) as unknown as Condition[];

/**
 * Each keeps its place, or two controllers would sort them back and forth.
 * @param owners Left out, no stored condition is dropped.
 */
export function mergeConditions(stored: Condition[], wanted: Condition[], owners?: StatusOwners): Condition[] {
  const stays = ({ type }: Condition): boolean =>
    wanted.some((one) => one.type === type) ||
    !(
      owners?.ourConditions?.includes(type) ||
      owners?.ours['f:conditions']?.[`k:${JSON.stringify({ type })}`]?.['f:status']
    );
  return [...new Map([...stored.filter(stays), ...wanted].map((condition) => [condition.type, condition])).values()];
}

/** A transition time moves only when the status does. */
export function transitionTime({ type, status }: Condition, stored: readonly Condition[], now: number): string {
  const before = stored.find((one) => one?.type === type);
  return (
    (before?.status === status && before.lastTransitionTime) || new Date(now).toISOString().replace(/\.\d+Z$/, 'Z')
  );
}

/** At any depth, as a Gateway has conditions for each listener. */
function withTransitionTimes(wanted: unknown, stored: unknown, now: number, field?: string): unknown {
  if (isRecord(wanted)) {
    const members = Object.entries(wanted);
    return Object.fromEntries(
      members.map(([key, one]) => [key, withTransitionTimes(one, valueAt(stored, [key]), now, key)]),
    );
  }
  if (!Array.isArray(wanted)) return wanted;
  const before = Array.isArray(stored) ? stored : [];
  return wanted.map((item, index) => {
    if (field === 'conditions' && item?.type && item.status)
      return { lastTransitionTime: transitionTime(item, before, now), ...item };
    return withTransitionTimes(item, item?.name ? before.find((one) => one?.name === item.name) : before[index], now);
  });
}

export function mergeStatus(stored: JsonObject, given: JsonObject, owners: StatusOwners, now: number): JsonObject {
  const wanted = withTransitionTimes(given, stored, now) as JsonObject;
  const conditions = mergeConditions(conditionsIn(stored), conditionsIn(wanted), owners);
  const hasConditions = conditions.length > 0 || stored.conditions !== undefined;
  return { ...mergeFields(stored, wanted, owners), conditions: hasConditions ? conditions : undefined };
}
