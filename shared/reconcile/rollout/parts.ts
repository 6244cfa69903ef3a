// The parts of a child that a rollout holds, and what lets them go. Pure.
import { digest, receiptFor, sameDesire } from '../../apply/digest.ts';
import type { Hold } from '../../apply/hold.ts';
import { runningPodsPath } from '../../apply/pod-template.ts';
import { MOUNTS_ANNOTATION } from '../../definition/names.ts';
import { type JsonObject, recordsAt, sameJson, valueAt, withValueAt } from '../../kube/json.ts';
import { type KubeObject, objectKey } from '../../kube/objects.ts';
import type { Observed } from '../observe/observe.ts';
import type { ChildEntry } from '../parent/ledger.ts';
import { type PlannedChild, planChild } from '../plan/planned-child.ts';
import type { Desired, DesiredChild, Gate } from '../render/desired.ts';
import { mountedKeys } from '../render/mounts.ts';

const STAMP_PATH = ['metadata', 'annotations', MOUNTS_ANNOTATION];

export type Parts = NonNullable<ChildEntry['staged']>;

/** Digests of what a restart would be for. `pods` leaves out the stamp of `rollOnChange`, which is `mounts`. */
export function partsOf({ desired, observed }: PlannedChild): Parts {
  const { metadata: _metadata, ...content } = desired.object;
  const path = runningPodsPath(desired.object);
  if (!path) return { pods: digest(content, observed?.uid) };
  const pods = valueAt(content, path) as JsonObject;
  const mounts = valueAt(pods, STAMP_PATH) as string | undefined;
  const claims = valueAt(content, ['spec', 'volumeClaimTemplates']);
  return { pods: digest([withValueAt(pods, STAMP_PATH, undefined), claims], observed?.uid), ...(mounts && { mounts }) };
}

/** Whether all that has changed is the content of something that its pods mount, and that the function does not return. */
export function isRotation(
  observed: Observed,
  { desired, observed: live, entry }: PlannedChild,
  { children }: Desired,
): boolean {
  const path = runningPodsPath(desired.object);
  if (!path || !desired.mounts || !live || entry?.held) return false;
  const before = withValueAt(desired.object, [...path, ...STAMP_PATH], live.mountsStamp);
  const mounted = new Set(desired.mounts.map(({ key }) => key));
  const isUnchanged = (child: DesiredChild): boolean =>
    !mounted.has(child.key) || !!child.generated || !!planChild(observed, child).isSameDesire;
  return sameDesire(receiptFor(before, live), entry?.receipt) && children.every(isUnchanged);
}

/** Undefined if the child goes. */
export function holdFor(child: PlannedChild, staged: Parts, gate: Gate): Hold | undefined {
  if (gate.isOpen) return undefined;
  const now = partsOf(child);
  if (gate.letsEditsThrough && !sameJson([now.pods, now.mounts], [staged.pods, staged.mounts])) return undefined;
  // A rotation does not wait: the old pods are restarted for it. The suffix makes them restart again for what is held.
  return { mountsStamp: now.mounts !== staged.mounts && now.pods === staged.pods ? `${now.mounts}.held` : undefined };
}

/** The `objectKey` of all that the pods of a live child cannot start without. */
export function neededKeys(child: DesiredChild, live: KubeObject): string[] {
  const podSpec = valueAt(live, live.kind === 'Pod' ? ['spec'] : ['spec', 'template', 'spec']);
  const keyOf = (kind: string, name: unknown): string[] =>
    typeof name === 'string' ? [objectKey({ apiVersion: 'v1', kind, namespace: child.ref.namespace, name })] : [];
  return [
    ...mountedKeys({ ...child, object: live }),
    ...keyOf('ServiceAccount', valueAt(podSpec, ['serviceAccountName'])),
    ...recordsAt(podSpec, ['imagePullSecrets']).flatMap(({ name }) => keyOf('Secret', name)),
    ...recordsAt(podSpec, ['volumes']).flatMap((volume) =>
      keyOf('PersistentVolumeClaim', valueAt(volume, ['persistentVolumeClaim', 'claimName'])),
    ),
  ];
}
