// Applies all of an object but what would restart its pods or recreate it.
import { MOUNTS_ANNOTATION } from '../definition/names.ts';
import { isPermanent } from '../definition/permanent-error.ts';
import type { ObjectClient } from '../kube/client.ts';
import { isRecord, type JsonPath, parsePath, sameJson, valueAt, withValueAt } from '../kube/json.ts';
import type { FieldSet, KubeObject, LiveObject } from '../kube/objects.ts';
import { type Change, type Intent, planChange } from './change.ts';
import { type Difference, differences } from './diff.ts';
import { contentOf } from './digest.ts';
import {
  allManagedFields,
  appliedEntry,
  appliedFields,
  elementOf,
  membersOf,
  withClientSideFields,
} from './managed-fields.ts';
import { runningPodsPath } from './pod-template.ts';

/** Held even where the server would take it, or written although the rest of its template is held. */
export interface Hold {
  fields?: JsonPath[];
  mountsStamp?: string;
}

export interface HeldChange {
  change: Change;
  /** What is not written. Left out if there was nothing to hold. */
  held?: Difference[];
}

const isUnder = (path: JsonPath, root: JsonPath): boolean => root.every((step, index) => path[index] === step);

// The server may name one immutable field at a time.
const MAX_ROUNDS = 4;

export async function planHolding(client: ObjectClient, intent: Intent, hold: Hold): Promise<HeldChange> {
  const { desired, live, manager } = intent;
  if (!live) return { change: await planChange(client, intent) };
  const whole = await planChange(client, intent).catch(unlessRefused);
  const paths = [...restartingPaths(desired, whole), ...(hold.fields ?? [])];
  if (paths.length === 0) return { change: whole ?? (await planChange(client, intent)) };

  const applied = appliedPart(live, manager);
  for (let round = 1; ; round++) {
    const rest = paths.reduce((object, path) => withValueAt(object, path, valueAt(applied, path)), desired);
    const change = await planChange(client, { ...intent, desired: stamped(rest, hold.mountsStamp) });
    if (change.action !== 'recreate') return { change, held: heldDifferences(intent, whole, paths) };
    const all = Object.keys(desired).filter((field) => !['apiVersion', 'kind', 'metadata'].includes(field));
    if (round > MAX_ROUNDS)
      return { change: { ...intent, live, action: 'none' }, held: heldDifferences(intent, whole, [[]]) };
    paths.push(...(round < MAX_ROUNDS ? restartingPaths(desired, change) : all.map((field) => [field])));
  }
}

/** Whether applying it would restart the pods of an object that exists, or recreate it. */
export const restarts = async (client: ObjectClient, intent: Intent): Promise<boolean> =>
  !!intent.live && restartingPaths(intent.desired, await planChange(client, intent).catch(unlessRefused)).length > 0;

/** The same with no server to ask. A field that is dropped goes unnoticed. */
export function seemsToRestart(desired: KubeObject, live: KubeObject): boolean {
  const path = runningPodsPath(desired);
  return !!path && differences(valueAt(live, path), valueAt(desired, path)).some(({ after }) => after !== undefined);
}

function unlessRefused(error: unknown): undefined {
  if (!isPermanent(error)) throw error;
}

/** @param change Undefined if it was refused. The pods' part may be the reason, as it is for nearly any edit of a Pod. */
function restartingPaths(desired: KubeObject, change: Change | undefined): JsonPath[] {
  const pods = runningPodsPath(desired);
  const immutable = change?.action === 'recreate' ? (change.immutableFields ?? []).map(parsePath) : [];
  // Without a dry run's answer, the differences are only an estimate.
  const mayDiffer =
    change?.action === 'update'
      ? change.differences.some(({ path }) => pods && isUnder(path, pods))
      : change?.action !== 'none';
  return [...(pods && mayDiffer ? [pods] : []), ...immutable.map((path) => path.slice(0, path[0] === 'spec' ? 2 : 1))];
}

function heldDifferences({ desired, live }: Intent, whole: Change | undefined, paths: JsonPath[]): Difference[] {
  const estimate = (): Difference[] =>
    differences(live && contentOf(live), contentOf(desired)).filter(({ after }) => after !== undefined);
  const all = whole && 'differences' in whole ? whole.differences : estimate();
  return all.filter(({ path }) => paths.some((root) => isUnder(path, root)));
}

function stamped(object: KubeObject, stamp: string | undefined): KubeObject {
  const pods = runningPodsPath(object);
  return stamp && pods ? withValueAt(object, [...pods, 'metadata', 'annotations', MOUNTS_ANNOTATION], stamp) : object;
}

/** The fields that we manage, with their live values. To apply all of the live object would take over others' too. */
function appliedPart(live: LiveObject, manager: string): unknown {
  // What `kubectl apply` set becomes ours only when the object does.
  const adopted = appliedEntry(live, manager) ? undefined : withClientSideFields(live, manager);
  const managedFields = adopted ?? live.metadata.managedFields;
  const fields = appliedFields({ ...live, metadata: { ...live.metadata, managedFields } }, manager);
  return Object.keys(fields).length > 0 ? partOf(live, fields, allManagedFields(live)) : {};
}

/** @param anyones What all managers have of this value. */
function partOf(value: unknown, set: FieldSet, anyones: FieldSet = {}): unknown {
  // An empty set stands for an atomic value, or for one that we left empty and that others may have filled.
  if (Object.keys(set).length === 0 && membersOf(anyones).length === 0) return value;
  if (isRecord(value)) {
    const members = membersOf(set).map(([element, inner]) => [
      element.slice(2),
      partOf(value[element.slice(2)], inner, anyones[element]),
    ]);
    return Object.fromEntries(members.filter(([, member]) => member !== undefined));
  }
  if (!Array.isArray(value)) return value;
  return value.flatMap((item) => {
    const element = isRecord(item) ? elementOf(item, set) : undefined;
    if (element) {
      const fields = partOf(item, { '.': {}, ...set[element] }, anyones[element]) as object;
      return [{ ...JSON.parse(element.slice(2)), ...fields }];
    }
    return Object.keys(set).some((one) => one.startsWith('v:') && sameJson(item, JSON.parse(one.slice(2))))
      ? [item]
      : [];
  });
}
