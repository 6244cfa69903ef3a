// A status is shared between controllers. Its managedFields say who wrote what.
import { isRecord } from '../kube/json.ts';
import type { FieldSet, LiveObject } from '../kube/objects.ts';
import { allManagedFields, elementOf } from './managed-fields.ts';

export interface StatusOwners {
  ours: FieldSet;
  theirs: FieldSet;
  /** For a list of conditions that has no keys. */
  ourConditions?: string[];
}

/** @param ourField A field of the status that only we write, so that whoever else has written it restored ours. */
export function statusOwners(live: LiveObject, manager: string, ourField?: string): StatusOwners {
  const fieldsOf = (isOurs: boolean): FieldSet => {
    const managedFields = live.metadata.managedFields?.filter((entry) => {
      const fields = entry.fieldsV1?.['f:status'];
      return fields && (entry.manager === manager || !!(ourField && fields[`f:${ourField}`])) === isOurs;
    });
    return allManagedFields({ ...live, metadata: { ...live.metadata, managedFields } })['f:status'] ?? {};
  };
  return { ours: fieldsOf(true), theirs: fieldsOf(false) };
}

/** The values of the fields in a set. */
export function ownedPart(value: unknown, set: FieldSet): unknown[] {
  const members: [string | undefined, unknown][] = Array.isArray(value)
    ? value.map((item) => [isRecord(item) ? elementOf(item, set) : undefined, item])
    : Object.entries(isRecord(value) ? value : {}).map(([key, inner]) => [`f:${key}`, inner]);
  return members.flatMap(([element = '', inner]) => {
    const owned = set[element];
    if (!owned) return [];
    return [[element, Object.keys(owned).length > 0 ? ownedPart(inner, owned) : inner]];
  });
}
