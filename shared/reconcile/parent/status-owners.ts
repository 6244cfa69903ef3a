// A parent's status is shared with other controllers. Its managedFields say who wrote what.
import { allManagedFields, elementOf } from '../../apply/managed-fields.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { fieldManagerOf } from '../../definition/names.ts';
import { isRecord } from '../../kube/json.ts';
import type { FieldSet, LiveObject } from '../../kube/objects.ts';

export interface StatusOwners {
  ours: FieldSet;
  theirs: FieldSet;
}

export function statusOwners(fn: FunctionDefinition, parent: LiveObject): StatusOwners {
  const fieldsOf = (isOurs: boolean): FieldSet => {
    const managedFields = parent.metadata.managedFields?.filter(
      ({ manager, fieldsV1 }) => fieldsV1?.['f:status'] && (manager === fieldManagerOf(fn.name)) === isOurs,
    );
    return allManagedFields({ ...parent, metadata: { ...parent.metadata, managedFields } })['f:status'] ?? {};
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
