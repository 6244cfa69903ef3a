// Puts our part of a status in beside what others wrote.
import { isRecord, type JsonObject, recordsAt } from '../../kube/json.ts';
import type { Condition } from '../../kube/objects.ts';
import type { StatusOwners } from '../parent/status-owners.ts';

const within = ({ ours, theirs }: StatusOwners, element: string): StatusOwners => ({
  ours: ours[element] ?? {},
  theirs: theirs[element] ?? {},
});

const isTheirs = ({ ours, theirs }: StatusOwners, element: string): boolean => !!theirs[element] && !ours[element];

export function mergeFields(stored: JsonObject, wanted: JsonObject, owners: StatusOwners): JsonObject {
  const kept = Object.entries(stored).flatMap(([key, value]) => {
    const next = Object.hasOwn(wanted, key) ? wanted[key] : undefined;
    if (isRecord(value) && isRecord(next)) return [[key, mergeFields(value, next, within(owners, `f:${key}`))]];
    return next === undefined && isTheirs(owners, `f:${key}`) ? [[key, value]] : [];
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
    !owners ||
    wanted.some((one) => one.type === type) ||
    isTheirs(within(owners, 'f:conditions'), `k:${JSON.stringify({ type })}`);
  return [...new Map([...stored.filter(stays), ...wanted].map((condition) => [condition.type, condition])).values()];
}
