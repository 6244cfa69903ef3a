// An apply removes a field that we stop returning only if no one else lists it, and Helm or kubectl list all that they
// created. Such a field is claimed, so that it goes.
import type { ObjectClient, PatchOperation } from '../kube/client.ts';
import type { Cause } from '../kube/errors.ts';
import { type JsonPath, parsePath, sameJson, toPointer, valueAt } from '../kube/json.ts';
import type { FieldSet, KubeObject, LiveObject, ManagedFieldsEntry } from '../kube/objects.ts';
import { edited } from './edits.ts';
import { allManagedFields, appliedFields, type FieldPath, locate, membersOf } from './managed-fields.ts';
import { podTemplatePath } from './pod-template.ts';
import { isRejection } from './write.ts';

interface Subject {
  live: LiveObject;
  manager: string;
  partial?: boolean;
  isSameDesire?: boolean;
}

interface Drop {
  path: FieldPath;
  /** The outermost field around it of which we return nothing any more. */
  holder: FieldPath;
}

/** The fields to claim, and what the apply gives once they are ours alone. It makes only dry runs. */
export async function planDrops(
  client: ObjectClient,
  subject: Subject,
  preview: LiveObject,
): Promise<{ takenFields: FieldPath[]; preview: LiveObject }> {
  const { live, manager } = subject;
  for (let drops = subject.partial ? [] : findDrops(subject, preview); drops.length > 0; ) {
    const takenFields = drops.map(({ path }) => path);
    const target = edited(
      preview,
      takenFields.map((path) => ({ at: locate(preview, path) as JsonPath })),
    );
    try {
      return {
        takenFields,
        preview: await client.patchUnchanged(live, patchTo(live, target), { manager, dryRun: true }),
      };
    } catch (error) {
      if (!isRejection(error)) throw error;
      drops = afterRefusal(drops, error.causes);
    }
  }
  return { takenFields: [], preview };
}

function findDrops({ live, manager, isSameDesire }: Subject, preview: LiveObject): Drop[] {
  const [kept, listed] = [appliedFields(preview, manager), allManagedFields(preview)];
  const search = (ours: FieldSet, parent: FieldPath, outer?: FieldPath): Drop[] =>
    membersOf(ours).flatMap(([element, inner]) => {
      const path = [...parent, element];
      const theirs = valueAt(listed, path) as FieldSet | undefined;
      if (!theirs) return [];
      if (valueAt(kept, path)) return search(inner, path);
      const at = locate(preview, path);
      if (!at) return [];
      const holder = outer ?? path;
      // A list item goes whole. From a map goes only what we had put there, and the map itself if that empties it.
      if (!element.startsWith('f:') || membersOf(theirs).length + membersOf(inner).length === 0)
        return [{ path, holder }];
      const inside = search(inner, path, holder);
      const gone = inside.filter((drop) => drop.path.length === path.length + 1);
      return gone.length === Object.keys(valueAt(preview, at) ?? {}).length ? [{ path, holder }] : inside;
    });
  const keepers = (preview.metadata.managedFields ?? []).filter((entry) => isKeeper(entry, manager));
  const template = podTemplatePath(live);
  // Our entry may still list what was dropped long ago, and that is no reason to restart pods.
  const isResting = template && isSameDesire !== false && sameJson(valueAt(live, template), valueAt(preview, template));
  return search(appliedFields(live, manager), []).filter(
    ({ path }) =>
      !startsWith(namesOf(path), ['metadata', 'finalizers']) &&
      !(isResting && startsWith(namesOf(path), template)) &&
      !keepers.some(({ fieldsV1 }) => valueAt(fieldsV1, path)),
  );
}

/** A manager that wants its fields today: an autoscaler, the control plane, or another function's patch. */
const isKeeper = ({ manager, subresource }: ManagedFieldsEntry, ours: string): boolean =>
  !!subresource || (manager !== ours && /^(stillpoint-|kube-|clusterrole-aggregation-)/.test(manager));

const namesOf = (path: FieldPath): string[] =>
  path.filter((step) => step.startsWith('f:')).map((step) => step.slice(2));

const startsWith = (path: JsonPath, start: JsonPath): boolean => start.every((step, at) => path[at] === step);

/** What cannot stand without our part goes with it, as the defaults of a probe do. What cannot be removed stays. */
function afterRefusal(drops: Drop[], causes: Cause[]): Drop[] {
  const named = causes.map(({ field }) => parsePath(field).filter((step) => !/^\d+$/.test(step)));
  const isMaimed = ({ path, holder }: Drop): boolean =>
    path.length > holder.length && named.some((field) => startsWith(field, namesOf(holder)));
  if (drops.some(isMaimed)) return drops.map((drop) => (isMaimed(drop) ? { ...drop, path: drop.holder } : drop));
  const others = drops.filter(({ path }) => !named.some((field) => startsWith(namesOf(path), field)));
  return others.length < drops.length ? others : [];
}

const patchTo = (live: KubeObject, target: KubeObject): PatchOperation[] =>
  Object.keys({ ...live, ...target }).map((key) =>
    key in target
      ? { op: 'add', path: toPointer([key]), value: target[key] }
      : { op: 'remove', path: toPointer([key]) },
  );

/** Whether we begin to return what someone else has set. Unless an apply records that, it could never be dropped. */
export function joinsOthers(live: LiveObject, preview: LiveObject, manager: string): boolean {
  const joins = (wanted: FieldSet, ours: FieldSet | undefined, listed: FieldSet): boolean =>
    membersOf(wanted).some(([element, inner]) => {
      const theirs = listed[element];
      return !!theirs && (membersOf(theirs).length > 0 ? joins(inner, ours?.[element], theirs) : !ours?.[element]);
    });
  return joins(appliedFields(preview, manager), appliedFields(live, manager), allManagedFields(live));
}
