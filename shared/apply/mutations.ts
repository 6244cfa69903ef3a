// A webhook that runs only on creation leaves its value in a field that is still ours, and the next apply would undo it.
// Nothing records that, so the server is asked what a creation would give today.
import type { ObjectClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { type JsonPath, sameJson, valueAt } from '../kube/json.ts';
import type { FieldSet, KubeObject, LiveObject } from '../kube/objects.ts';
import { isEmpty } from './diff.ts';
import { edited } from './edits.ts';
import { appliedEntry, appliedFields, type FieldPath, locate, membersOf } from './managed-fields.ts';
import { createOnly, isRejection } from './write.ts';

interface Subject {
  desired: KubeObject;
  live: LiveObject;
  manager: string;
  isSameDesire?: boolean;
}

/** @param preview The dry run of the apply, or undefined if it was refused. */
export async function withAdmittedValues(
  client: ObjectClient,
  subject: Subject,
  preview?: LiveObject,
): Promise<KubeObject> {
  const { desired, live, manager, isSameDesire } = subject;
  const applied = preview ?? desired;
  const isOurs = (path: FieldPath): boolean => !!valueAt(appliedFields(live, manager), path);
  // A value that someone else has set since is drift.
  const overwrittenIn = (written: LiveObject): FieldPath[] =>
    unitsOf(appliedFields(written, manager), live).filter(
      (path) =>
        !isEmpty(fieldAt(desired, path)) && !agreeAt(path, applied, live) && (isOurs(path) || !locate(live, path)),
    );
  const isInDoubt = appliedEntry(live, manager) && (!preview || overwrittenIn(preview).length > 0);
  const fresh = isInDoubt && (await admit(client, desired, manager));
  if (!fresh) return desired;
  // A webhook may answer differently each time, as one that resolves a tag does.
  const isAsCreated = isSameDesire && (live.metadata.generation ?? 1) === 1;
  const kept = overwrittenIn(fresh).filter(
    (path) => agreeAt(path, fresh, live) || (isAsCreated && isOurs(path) && !agreeAt(path, fresh, applied)),
  );
  return edited(
    desired,
    kept.map((path) => ({ at: locate(desired, path) as JsonPath, value: fieldAt(live, path) })),
  );
}

/** Whether a list or a map that is applied whole holds more than we applied, which the next apply would take out. */
export const holdsAdditions = (applied: KubeObject, live: LiveObject, manager: string): boolean =>
  unitsOf(appliedFields(live, manager), live).some(
    (path) => !isEmpty(fieldAt(applied, path)) && !agreeAt(path, applied, live),
  );

/** Our single fields, and whole maps or items where the live object lacks them. */
const unitsOf = (ours: FieldSet, live: LiveObject, parent: FieldPath = []): FieldPath[] =>
  membersOf(ours).flatMap(([element, inner]) => {
    const path = [...parent, element];
    if (!locate(live, path)) return [path];
    return membersOf(inner).length > 0 || !element.startsWith('f:') ? unitsOf(inner, live, path) : [path];
  });

function fieldAt(object: KubeObject, path: FieldPath): unknown {
  const at = locate(object, path);
  return at && valueAt(object, at);
}

const agreeAt = (path: FieldPath, a: KubeObject, b: KubeObject): boolean =>
  sameJson(fieldAt(a, path), fieldAt(b, path));

/** Under its own name the answer would be only a 409. Undefined if a twin is refused, as by a quota. */
async function admit(client: ObjectClient, desired: KubeObject, manager: string): Promise<LiveObject | undefined> {
  const twin = { ...desired, metadata: { ...desired.metadata, name: `${desired.metadata.name.slice(0, 40)}dryrun` } };
  try {
    return await createOnly(client, twin, { manager, dryRun: true });
  } catch (error) {
    if (isRejection(error) || hasCode(error, 403) || hasCode(error, 409)) return undefined;
    throw error;
  }
}
