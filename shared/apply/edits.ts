import { type JsonPath, toPointer } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';

/** A new value for one place in an object. Without a value, the place is removed. */
export interface Edit {
  at: JsonPath;
  value?: unknown;
}

/** A copy with all the edits made at once, so that no removal shifts the index of another. */
export function edited(object: KubeObject, edits: readonly Edit[]): KubeObject {
  if (edits.length === 0) return object;
  const values = new Map(edits.map(({ at, value }) => [toPointer(at), value]));
  const copy = (node: unknown, pointer: string): unknown => {
    if (values.has(pointer)) return values.get(pointer);
    if (typeof node !== 'object' || node === null) return node;
    const members = Object.entries(node)
      .map(([key, inner]) => [key, copy(inner, pointer + toPointer([key]))])
      .filter(([, inner]) => inner !== undefined);
    return Array.isArray(node) ? members.map(([, inner]) => inner) : Object.fromEntries(members);
  };
  return copy(object, '') as KubeObject;
}
