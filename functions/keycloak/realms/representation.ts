// Compares and merges the admin API's JSON. A field that the resource leaves out is Keycloak's, or an administrator's.

export interface Representation {
  id?: string;
  attributes?: Record<string, unknown>;
}

/** How Keycloak shows a password. */
const MASK = '**********';

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The paths of the desired fields that have another value. */
export function differences(desired: unknown, live: unknown, path: string[] = []): string[] {
  if (!isObject(desired)) return agrees(desired, live) ? [] : [path.join('.')];
  return Object.entries(desired).flatMap(([key, value]) =>
    differences(value, isObject(live) ? live[key] : undefined, [...path, key]),
  );
}

function agrees(desired: unknown, live: unknown): boolean {
  if (Array.isArray(desired)) {
    // Most of Keycloak's lists are sets.
    const held: unknown[] = Array.isArray(live) ? live : [];
    const same = (wanted: unknown, one: unknown): boolean => differences(wanted, one).length === 0;
    return (
      desired.every((wanted) => held.some((one) => same(wanted, one))) &&
      held.every((one) => desired.some((wanted) => same(wanted, one)))
    );
  }
  // It holds maps as text, and leaves out some fields that are empty or false.
  if (live === undefined || live === null) return !desired;
  return live === MASK || String(desired) === String(live);
}

/** An update resets some of the fields that it leaves out, so it carries them all. */
export function merged<Value>(live: unknown, desired: Value): Value {
  if (!isObject(live) || !isObject(desired)) return desired;
  const fields = Object.entries(desired).map(([key, value]) => [key, merged(live[key], value)]);
  return { ...live, ...Object.fromEntries(fields) };
}
