import { isRecord, type JsonObject, type JsonPath, sameJson, valueAt } from '../kube/json.ts';
import type { FieldSet, KubeObject, LiveObject, ManagedFieldsEntry } from '../kube/objects.ts';

/** A field as managedFields spell it, such as `['f:spec', 'f:ports', 'k:{"port":80,"protocol":"TCP"}']`. */
export type FieldPath = readonly string[];

const CLIENT_SIDE_APPLY = 'kubectl-client-side-apply';

const isAppliedBy = (entry: ManagedFieldsEntry, manager: string): boolean =>
  entry.manager === manager && entry.operation === 'Apply' && !entry.subresource;

export const appliedEntry = (live: LiveObject, manager: string): ManagedFieldsEntry | undefined =>
  live.metadata.managedFields?.find((entry) => isAppliedBy(entry, manager));

export const appliedFields = (live: LiveObject, manager: string): FieldSet =>
  appliedEntry(live, manager)?.fieldsV1 ?? {};

/** `.` stands for the holder itself. */
export const membersOf = (set: FieldSet): [string, FieldSet][] =>
  Object.entries(set).filter(([element]) => element !== '.');

export function union(a: FieldSet, b: FieldSet): FieldSet {
  const merged = { ...a };
  for (const [element, inner] of Object.entries(b)) merged[element] = union(merged[element] ?? {}, inner);
  return merged;
}

export const allManagedFields = (live: LiveObject): FieldSet =>
  (live.metadata.managedFields ?? []).reduce((all, entry) => union(all, entry.fieldsV1 ?? {}), {});

function without(set: FieldSet, [element = '', ...rest]: FieldPath): FieldSet {
  const { [element]: inner, ...others } = set;
  if (!inner || rest.length === 0) return others;
  const remaining = without(inner, rest);
  // An empty set would claim the holder itself, which it did not before.
  const wasEmptied = Object.keys(remaining).length === 0 && Object.keys(inner).length > 0;
  return wasEmptied ? others : { ...others, [element]: remaining };
}

const setOf = (path: FieldPath): FieldSet => path.reduceRight((inner, element) => ({ [element]: inner }), {});

function giveTo(manager: string, apiVersion: string, entries: ManagedFieldsEntry[], fields: FieldSet) {
  const ours = entries.find((entry) => isAppliedBy(entry, manager));
  const entry: ManagedFieldsEntry = { manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', ...ours };
  return [...entries.filter((other) => other !== ours), { ...entry, fieldsV1: union(entry.fieldsV1 ?? {}, fields) }];
}

/** The managedFields in which these fields are ours alone, so that an apply which leaves them out removes them. */
export function withTakenFields(live: LiveObject, manager: string, paths: FieldPath[]): ManagedFieldsEntry[] {
  const released = (live.metadata.managedFields ?? []).map((entry) => ({
    ...entry,
    fieldsV1: paths.reduce(without, entry.fieldsV1 ?? {}),
  }));
  return giveTo(manager, live.apiVersion, released, paths.map(setOf).reduce(union, {}));
}

/** The managedFields in which what `kubectl apply` set is ours. Otherwise a key that we drop later would stay. */
export function withClientSideFields(live: LiveObject, manager: string): ManagedFieldsEntry[] | undefined {
  const entries = live.metadata.managedFields ?? [];
  const kubectl = entries.find((entry) => entry.manager === CLIENT_SIDE_APPLY && entry.apiVersion === live.apiVersion);
  if (!kubectl) return undefined;
  // Owning `replicas` and leaving it out would scale the workload to 1.
  const fields = without(kubectl.fieldsV1 ?? {}, ['f:spec', 'f:replicas']);
  const others = entries.filter((entry) => entry !== kubectl);
  return giveTo(manager, live.apiVersion, others, fields);
}

const keyFields = (element: string): [string, unknown][] => Object.entries(JSON.parse(element.slice(2)));

/** Whether a list item has this key. A field that it leaves out, such as a protocol, is taken as the default. */
export const hasKey = (item: JsonObject, element: string): boolean =>
  keyFields(element).every(([field, value]) => (item[field] ?? (field === 'protocol' ? 'TCP' : value)) === value);

/** The element that stands for a live list item, given the managed fields of its list. */
export const elementOf = (item: JsonObject, list: FieldSet): string | undefined =>
  Object.keys(list).find((element) => element.startsWith('k:') && hasKey(item, element));

/** Where a managed field stands in an object, if it is there. */
export function locate(value: unknown, [element, ...rest]: FieldPath): JsonPath | undefined {
  if (element === undefined) return value === undefined ? undefined : [];
  const isItem = (item: unknown): boolean =>
    element.startsWith('k:') ? isRecord(item) && hasKey(item, element) : sameJson(item, JSON.parse(element.slice(2)));
  const step = Array.isArray(value) && !element.startsWith('f:') ? value.findIndex(isItem) : element.slice(2);
  const inside = locate(valueAt(value, [step]), rest);
  return inside && [step, ...inside];
}

/** The other manager that owns a field, given as in a `Difference`. */
export function rivalManager(
  live: KubeObject,
  path: readonly (string | number)[],
  manager: string,
): string | undefined {
  return live.metadata.managedFields?.find((entry) => entry.manager !== manager && covers(entry.fieldsV1, live, path))
    ?.manager;
}

function covers(set: FieldSet | undefined, value: unknown, path: readonly (string | number)[]): boolean {
  const [step, ...rest] = path;
  if (!set || step === undefined || Object.keys(set).length === 0) return set !== undefined;
  if (!Array.isArray(value)) return covers(set[`f:${step}`], valueAt(value, [step]), rest);
  const item = typeof step === 'number' ? value[step] : value.find((candidate) => `name=${candidate?.name}` === step);
  return isRecord(item) && covers(set[elementOf(item, set) ?? ''], item, rest);
}
