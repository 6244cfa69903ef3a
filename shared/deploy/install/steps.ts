// One object's way from what is installed to what is wanted, through the same engine as a function's children.
import { applyChange } from '../../apply/apply.ts';
import { type Change, planChange } from '../../apply/change.ts';
import { differences } from '../../apply/diff.ts';
import { normalize } from '../../apply/normalize.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { type JsonObject, sameJson, valueAt } from '../../kube/json.ts';
import { hasLabels } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf, sameKind } from '../../kube/objects.ts';
import { type Installation, identityOf } from '../installation.ts';
import { CRD, SERVICE, TRIGGER } from '../installed-kinds.ts';
import { isPolicy } from '../policies/policy.ts';
import { isAlarm } from '../sources.ts';
import { refuseCrdLosses } from './crd-losses.ts';

export type InstallStep = Change | { action: 'delete'; live: LiveObject };

// Functions' managers are `stillpoint-NAME`, which this cannot be.
const MANAGER = 'stillpoint';
const CONFLICT_ATTEMPTS = 5;

export const objectOf = (step: InstallStep): KubeObject => (step.action === 'delete' ? step.live : step.desired);

/** Knative's controllers write to our objects at any time, so a conflict means only: read again. */
async function despiteConflicts<Result>(attempt: (isFirst: boolean) => Promise<Result>): Promise<Result> {
  for (let count = 1; ; count++) {
    try {
      return await attempt(count === 1);
    } catch (error) {
      if (!hasCode(error, 409) || count === CONFLICT_ATTEMPTS) throw error;
    }
  }
}

/** `isTestable` is false for an object whose dry run needs something that does not exist yet. */
export function planStep(
  client: KubeClient,
  object: KubeObject,
  installation: Installation,
  isTestable = true,
): Promise<Change> {
  return despiteConflicts(async () => {
    const live = await client.get(refOf(object));
    if (live) refuseHarm(live, object, installation);
    const intent = { desired: normalize(live ? withLiveAlarm(object, live) : object), live, manager: MANAGER };
    // The server compiles a policy for each dry run, which is slow. Ours spell out its defaults, and can be compared.
    if (!live && (!isTestable || isPolicy(object))) return { ...intent, action: 'create' };
    if (live && isPolicy(object) && isAsWanted(live, object)) return { ...intent, live, action: 'none' };
    // Serving's webhook dry-runs a pod, which needs its account. The round after that is made plans it again.
    if (live && !isTestable && sameKind(object, SERVICE)) return { ...intent, live, action: 'none' };
    // Knative's webhook refuses another broker in words that name no field.
    const brokers = differences(valueAt(live, ['spec', 'broker']), valueAt(object, ['spec', 'broker']), [
      'spec',
      'broker',
    ]);
    if (live && sameKind(object, TRIGGER) && brokers.length > 0) {
      return { ...intent, live, action: 'recreate', differences: brokers };
    }
    return planChange(client, intent);
  });
}

const isAsWanted = (live: LiveObject, { metadata: { labels = {}, annotations = {} }, spec }: KubeObject): boolean =>
  sameJson(live.spec, spec) &&
  hasLabels(live.metadata.labels, labels) &&
  hasLabels(live.metadata.annotations, annotations);

export function takeStep(client: KubeClient, step: InstallStep, installation: Installation): Promise<void> {
  return despiteConflicts(async (isFirst) => {
    if (step.action !== 'delete') {
      await applyChange(client, isFirst ? step : await planStep(client, step.desired, installation));
      return;
    }
    const live = await client.get(refOf(step.live));
    if (live?.metadata.uid === step.live.metadata.uid) await client.delete(live);
  });
}

/** The schedule of an alarm is the function's: it is the earliest time at which a parent is due. */
function withLiveAlarm(object: KubeObject, live: LiveObject): KubeObject {
  if (!isAlarm(object)) return object;
  return { ...object, spec: { ...(object.spec as JsonObject), schedule: valueAt(live, ['spec', 'schedule']) } };
}

function refuseHarm(live: LiveObject, desired: KubeObject, installation: Installation): void {
  const name = describe(refOf(live));
  if (live.metadata.deletionTimestamp) throw new UsageError(`${name} is being deleted. Try again once it has gone.`);
  if (sameKind(live, CRD)) refuseCrdLosses(live, desired);
  // What outlives an installation does not bear its labels.
  const isOurs = ({ metadata }: KubeObject): boolean => hasLabels(metadata.labels, identityOf(installation));
  if (isOurs(desired) && !isOurs(live)) {
    throw new UsageError(
      `${name} exists and is not part of the installation "${installation.name}". Use another namespace, or rename the function.`,
    );
  }
}
