// A field that is removed from a resource goes back to what it was before the resource set it. Otherwise taking out
// `registrationAllowed: true` would leave the door open.
import { isObject, merged, type Representation } from './representation.ts';

/** An attribute with the earlier value of each field that the resource sets, as JSON. Null stands for none. */
export const EARLIER = 'stillpoint.dev/earlier';

type Path = string[];
type Earlier = [Path, unknown][];

const pathsIn = (fields: unknown, path: Path = []): Path[] =>
  isObject(fields) ? Object.entries(fields).flatMap(([key, value]) => pathsIn(value, [...path, key])) : [path];

const valueAt = (fields: unknown, path: Path): unknown =>
  path.reduce((value, key) => (isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined), fields);

const nested = (path: Path, value: unknown): unknown => path.reduceRight((inner, key) => ({ [key]: inner }), value);

/** Null removes an entry of a map, but to a field of its own it means "no change". */
function noneFor(path: Path, current: unknown): unknown {
  if (path.length > 1) return null;
  if (Array.isArray(current)) return [];
  if (typeof current === 'string') return '';
  return current === true ? false : null;
}

export const earlierIn = (live: Representation): Earlier => JSON.parse(String(live.attributes?.[EARLIER] ?? '[]'));

/** The record to store before these fields are set. */
export function recordFor(fields: object, before: object, earlier: Earlier = []): string {
  const known = new Map(earlier.map((entry) => [JSON.stringify(entry[0]), entry]));
  return JSON.stringify(
    pathsIn(fields).map((path) => known.get(JSON.stringify(path)) ?? [path, valueAt(before, path) ?? null]),
  );
}

/** With the fields that are on record, but no longer wanted, put back. */
export const undone = <Held extends Representation>(live: Held, fields: object, earlier: Earlier): Held =>
  earlier
    .filter(([path]) => valueAt(fields, path) === undefined)
    .reduce(
      (whole, [path, value]) => merged(whole, nested(path, value ?? noneFor(path, valueAt(live, path))) as Held),
      live,
    );
