import { isRecord, type JsonObject, type JsonPath, sameJson, valueAt } from '../kube/json.ts';

export interface Difference {
  /** An item in a list of named items is given by its name, so that an insertion is one difference. */
  path: JsonPath;
  before?: unknown;
  after?: unknown;
}

/** A zero, or a map or list with nothing in it. The server may not store one. */
export const isEmpty = (value: unknown): boolean =>
  !value || (typeof value === 'object' && Object.keys(value).length === 0);

/** Every field in which two values differ, order included. */
export function differences(before: unknown, after: unknown, path: JsonPath = []): Difference[] {
  if (isRecord(before) && isRecord(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) => differences(valueAt(before, [key]), valueAt(after, [key]), [...path, key]));
  }
  if (Array.isArray(before) && Array.isArray(after)) return listDifferences(before, after, path);
  return before === after ? [] : [{ path, before, after }];
}

function listDifferences(before: unknown[], after: unknown[], path: JsonPath): Difference[] {
  const [old, fresh] = [byName(before), byName(after)];
  if (!old || !fresh) {
    if (before.length !== after.length) return [{ path, before, after }];
    return before.flatMap((item, index) => differences(item, after[index], [...path, index]));
  }
  const [oldOrder, newOrder] = [sharedNames(old, fresh), sharedNames(fresh, old)];
  const reordered = sameJson(oldOrder, newOrder) ? [] : [{ path, before: oldOrder, after: newOrder }];
  const names = new Set([...old.keys(), ...fresh.keys()]);
  const changed = [...names].flatMap((name) => differences(old.get(name), fresh.get(name), [...path, `name=${name}`]));
  return [...reordered, ...changed];
}

const sharedNames = (list: Map<string, unknown>, other: Map<string, unknown>): string[] =>
  [...list.keys()].filter((name) => other.has(name));

function byName(items: unknown[]): Map<string, JsonObject> | undefined {
  const named = new Map<string, JsonObject>();
  for (const item of items) if (isRecord(item) && typeof item.name === 'string') named.set(item.name, item);
  return named.size === items.length ? named : undefined;
}
