// Brings a parent back as a backup tool would, with a new uid and no status, and sees what it has lost by that.
import { PAUSED_ANNOTATION } from '../definition/names.ts';
import { SECRET } from '../deploy/installed-kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { formatPath, type JsonObject, sameJson, valueAt } from '../kube/json.ts';
import { describe, type KubeObject, kindKey, type LiveObject, refOf, sameKind } from '../kube/objects.ts';
import { marksOf, RETAINED } from '../reconcile/observe/child.ts';
import { ledgerInStatus } from '../reconcile/parent/own-kind.ts';
import type { DesiredChild } from '../reconcile/render/desired.ts';
import { withCurrent } from './with-current.ts';

const BACKUP = { manager: 'stillpoint.backup' };
/** Deleting another kind could take with it what the function does not own, and so could not bring back. */
const CREATED_ANEW = ['/ConfigMap', '/Secret'];

/** The children come first, without owner references. No finalizer runs. */
export async function restore(client: KubeClient, parent: LiveObject): Promise<void> {
  // Otherwise a timer could have the function take its children back before it goes.
  await client.patch(refOf(parent), { metadata: { annotations: { [PAUSED_ANNOTATION]: 'true' } } }, BACKUP);
  for (const child of ledgerInStatus(parent)?.children ?? []) {
    if (!child.patch && (await client.get(child))) await withCurrent(client, child, (live) => disown(client, live));
  }
  await withCurrent(client, refOf(parent), async (live) => {
    await client.delete(await client.replace({ ...live, metadata: { ...live.metadata, finalizers: [] } }, BACKUP));
  });
  await client.create(backupOf(parent), BACKUP);
}

async function disown(client: KubeClient, live: LiveObject): Promise<void> {
  if (CREATED_ANEW.includes(kindKey(live)) && !live.metadata.finalizers?.length) {
    await client.delete(live);
    await client.create(backupOf(live), BACKUP);
  } else {
    // One empty entry is how the API server is asked to forget the managers.
    await client.patch(refOf(live), { metadata: { ownerReferences: null, managedFields: [{}] } }, BACKUP);
  }
}

function backupOf({ status: _status, metadata, ...content }: LiveObject): KubeObject {
  const { namespace, name, labels, annotations, finalizers } = metadata;
  return { ...content, metadata: { namespace, name, labels, annotations, finalizers } };
}

/**
 * Only children that hold state count: any other may follow the parent's uid, at the cost of a rollout.
 * @param hasEffect The effect has run again, and may rightly have issued new values.
 */
export function losses(before: DesiredChild[], after: DesiredChild[], hasEffect: boolean): string[] {
  return before.filter(holdsState).flatMap(({ key, ref, object }) => {
    const now = after.find((child) => child.key === key)?.object;
    if (!now) return `${describe(ref)} is no longer returned`;
    const changed = Object.entries((object.data ?? {}) as JsonObject)
      .filter(([field, value]) => !hasEffect && !sameJson(value, valueAt(now, ['data', field])))
      .map(([field]) => formatPath(['data', field]));
    return changed.length > 0 ? `${describe(ref)} has other values: ${changed.join(', ')}` : [];
  });
}

const holdsState = ({ object, options }: DesiredChild): boolean =>
  !options.patch &&
  (sameKind(object, SECRET) ||
    marksOf(object).keep === RETAINED ||
    valueAt(object, ['spec', 'volumeClaimTemplates', 0]) !== undefined);
