// Deleting an object in order to create it again, without losing its data or its pods.
import { setTimeout as sleep } from 'node:timers/promises';
import { KEEP_ANNOTATION } from '../definition/names.ts';
import type { ObjectClient } from '../kube/client.ts';
import { isRecord, type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject, refOf } from '../kube/objects.ts';
import { replicasOf, withLiveReplicas } from './decided.ts';
import { appliedFields } from './managed-fields.ts';
import { isCustom } from './normalize.ts';

const STATEFUL_SET = 'apps/StatefulSet';
const POLL_MS = 100;
const MAX_POLLS = 100;

type Loss = (desired: KubeObject, live: LiveObject, manager: string) => string | false;

const othersKeys: Loss = (desired, live, manager) => {
  const [key] = ['data', 'binaryData'].flatMap((field) =>
    Object.keys(live[field] ?? {}).filter(
      (key) =>
        valueAt(desired, [field, key]) === undefined && !appliedFields(live, manager)[`f:${field}`]?.[`f:${key}`],
    ),
  );
  return !!key && `its key ${key}, which someone else has stored, would be lost`;
};

const LOSSES: Record<string, Loss> = {
  '/ConfigMap': othersKeys,
  // The control plane fills a token in again.
  '/Secret': (desired, live, manager) =>
    live.type !== 'kubernetes.io/service-account-token' && othersKeys(desired, live, manager),
  '/Namespace': () => 'all that is in it would be deleted',
  'apiextensions.k8s.io/CustomResourceDefinition': () => 'every object of its kind would be deleted',
  '/PersistentVolumeClaim': (_, live) => !!valueAt(live, ['spec', 'volumeName']) && 'its data would be lost',
  '/PersistentVolume': (_, live) => !!valueAt(live, ['spec', 'claimRef']) && 'its data would be lost',
  [STATEFUL_SET]: (desired, live) => {
    const labels = valueAt(live, ['spec', 'template', 'metadata', 'labels']);
    if (valueAt(live, ['status', 'replicas']) && !selects(valueAt(desired, ['spec', 'selector']), labels)) {
      return 'the new selector would not match the running pods; give them its labels first';
    }
    // An instance that died between the delete and the create would take the number with it.
    const isScaleUnknown = replicasOf(desired) === undefined && Number(replicasOf(live)) > 1;
    const whenScaled = valueAt(desired, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled']);
    return isScaleUnknown && whenScaled === 'Delete' && 'without `replicas`, `whenScaled: Delete` could delete claims';
  },
};

/** Why the object must not be recreated, if there is a reason. */
export function lossByRecreating(desired: KubeObject, live: LiveObject, manager: string): string | undefined {
  const isRetained = isCustom(live) && !!desired.metadata.annotations?.[KEEP_ANNOTATION];
  if (isRetained) return 'it is retained, and its controller may delete what it stands for';
  return LOSSES[kindKey(live)]?.(desired, live, manager) || undefined;
}

function selects(selector: unknown, labels: unknown): boolean {
  const matchLabels = valueAt(selector, ['matchLabels']);
  const holds = ({ key, operator, values }: JsonObject): boolean => {
    const value = valueAt(labels, [String(key)]);
    const isMet = operator === 'In' || operator === 'NotIn' ? [values].flat().includes(value) : value !== undefined;
    return isMet === (operator === 'In' || operator === 'Exists');
  };
  return (
    Object.entries(isRecord(matchLabels) ? matchLabels : {}).every(
      ([key, value]) => valueAt(labels, [key]) === value,
    ) && recordsAt(selector, ['matchExpressions']).every(holds)
  );
}

/** Deletes the live object, and returns what to create in its place. */
export async function makeWay(client: ObjectClient, desired: KubeObject, live: LiveObject): Promise<KubeObject> {
  const successor = await withLiveReplicas(client, desired, live);
  // The next StatefulSet adopts the pods and rolls them one by one, and `whenDeleted: Delete` takes no claim.
  await client.delete(live, { orphan: kindKey(live) === STATEFUL_SET });
  // A later reconcile could create it too, but would not know the scale.
  const isScaleAtStake = successor !== desired && replicasOf(live) !== 1;
  for (let polls = 0; isScaleAtStake && polls < MAX_POLLS; polls++) {
    if ((await client.get(refOf(live)))?.metadata.uid !== live.metadata.uid) break;
    await sleep(POLL_MS);
  }
  return successor;
}
