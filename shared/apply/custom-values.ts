// Nulls and empty objects in custom resources. Only the CRD says what they mean, and reading it takes cluster-wide
// rights, so the API server's complaints decide.
import type { PatchOperation } from '../kube/client.ts';
import type { Cause } from '../kube/errors.ts';
import { isRecord, type JsonObject, type JsonPath, parsePath, toPointer, valueAt } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { edited } from './edits.ts';

/** The place in the object that a cause names. A map's key may hold dots, which the server does not escape. */
function locate(root: unknown, steps: string[]): JsonPath | undefined {
  if (steps.length === 0) return [];
  for (let length = 1; length <= steps.length; length++) {
    const key = steps.slice(0, length).join('.');
    const inner = valueAt(root, [key]);
    const rest = inner === undefined ? undefined : locate(inner, steps.slice(length));
    if (rest) return [key, ...rest];
  }
  return undefined;
}

const placesWhere = (object: KubeObject, causes: Cause[], test: (value: unknown) => boolean): JsonPath[] =>
  causes
    .map(({ field }) => locate(object, parsePath(field)))
    .filter((path): path is JsonPath => path !== undefined && test(valueAt(object, path)));

/** The object without the nulls that its schema does not allow, or undefined if the causes name none. */
export function withoutRefusedNulls(desired: KubeObject, causes: Cause[]): KubeObject | undefined {
  const refused = placesWhere(desired, causes, (value) => value === null).map((at) => ({ at }));
  return refused.length > 0 ? edited(desired, refused) : undefined;
}

/** Or empty once its nulls are dropped. */
const isEmptyObject = (value: unknown): boolean =>
  isRecord(value) && Object.values(value).every((inner) => inner === null);

/** When `{}` replaces our last field in an object, an apply leaves null there (kubernetes/kubernetes#135841). */
export function emptyingPatch(desired: KubeObject, live: KubeObject, causes: Cause[]): PatchOperation[] {
  const nulled = causes.filter(({ message }) => message.includes('"null"'));
  return placesWhere(desired, nulled, isEmptyObject)
    .map((path) => pathInLive(desired, live, path))
    .filter((path) => isRecord(valueAt(live, path)))
    .map((path) => ({ op: 'replace', path: toPointer(path), value: {} }));
}

/** A named list item may stand at another index in the live object. */
function pathInLive(desired: unknown, live: unknown, [step, ...rest]: JsonPath): JsonPath {
  if (step === undefined) return [];
  const inner = valueAt(desired, [step]);
  const name = valueAt(inner, ['name']);
  const liveStep = Array.isArray(live) && name ? live.findIndex((item: JsonObject) => item?.name === name) : step;
  return [liveStep, ...pathInLive(inner, valueAt(live, [liveStep]), rest)];
}

function emptyObjectsIn(value: unknown, path: JsonPath = []): JsonPath[] {
  if (isEmptyObject(value)) return [path];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => emptyObjectsIn(inner, [...path, key]));
}

/** The same fault where the schema lets null stand or prunes it, as built-in kinds do. A second apply mends that. */
export function lostEmptyObject(desired: KubeObject, before: KubeObject, stored: KubeObject): boolean {
  const { metadata: _neverStoredEmpty, ...content } = desired;
  const at = (object: KubeObject, path: JsonPath): unknown => valueAt(object, pathInLive(desired, object, path));
  return emptyObjectsIn(content).some((path) => isRecord(at(before, path)) && !at(stored, path));
}
