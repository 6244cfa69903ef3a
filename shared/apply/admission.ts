// A webhook that runs only on creation leaves its value in a field that is still ours, and the next apply would undo it.
// Nothing records that, so the server is asked what a creation would give today.
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { type JsonPath, sameJson, valueAt } from '../kube/json.ts';
import type { FieldSet, KubeObject, LiveObject } from '../kube/objects.ts';
import { isEmpty } from './diff.ts';
import { edited } from './edits.ts';
import { appliedFields, type FieldPath, locate, membersOf } from './managed-fields.ts';
import { createOnly, isRejection } from './write.ts';

interface Subject {
  desired: KubeObject;
  live: LiveObject;
  manager: string;
  isSameDesire?: boolean;
}

/** @param applied What the apply would make of the object: the dry run's answer, or failing that the desired one. */
export async function withAdmittedValues(
  client: KubeClient,
  subject: Subject,
  applied: KubeObject,
): Promise<KubeObject> {
  const { desired, live, manager, isSameDesire } = subject;
  const overwritten = leavesOf(appliedFields(live, manager)).flatMap((path): { path: FieldPath; at: JsonPath }[] => {
    const at = locate(desired, path);
    return at && !isEmpty(valueAt(desired, at)) && !agreeAt(path, applied, live) ? [{ path, at }] : [];
  });
  const fresh = overwritten.length > 0 && (await admit(client, desired, manager));
  if (!fresh) return desired;
  // A webhook may answer differently each time, as one that resolves a tag does.
  const isAsCreated = isSameDesire && (live.metadata.generation ?? 1) === 1;
  const kept = overwritten.filter(
    ({ path }) => agreeAt(path, fresh, live) || (isAsCreated && !agreeAt(path, fresh, applied)),
  );
  return edited(
    desired,
    kept.map(({ path, at }) => ({ at, value: fieldAt(live, path) })),
  );
}

const leavesOf = (set: FieldSet, path: FieldPath = []): FieldPath[] =>
  membersOf(set).flatMap(([element, inner]) =>
    membersOf(inner).length > 0
      ? leavesOf(inner, [...path, element])
      : element.startsWith('f:')
        ? [[...path, element]]
        : [],
  );

function fieldAt(object: KubeObject, path: FieldPath): unknown {
  const at = locate(object, path);
  return at && valueAt(object, at);
}

const agreeAt = (path: FieldPath, a: KubeObject, b: KubeObject): boolean =>
  sameJson(fieldAt(a, path), fieldAt(b, path));

/** Under its own name the answer would be only a 409. Undefined if a twin is refused, as by a quota. */
async function admit(client: KubeClient, desired: KubeObject, manager: string): Promise<LiveObject | undefined> {
  const twin = { ...desired, metadata: { ...desired.metadata, name: `${desired.metadata.name.slice(0, 40)}dryrun` } };
  try {
    return await createOnly(client, twin, { manager, dryRun: true });
  } catch (error) {
    if (isRejection(error) || hasCode(error, 403) || hasCode(error, 409)) return undefined;
    throw error;
  }
}
