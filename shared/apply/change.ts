import type { ObjectClient, PatchOperation } from '../kube/client.ts';
import { type Cause, KubeError } from '../kube/errors.ts';
import { type JsonObject, valueAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject } from '../kube/objects.ts';
import { findContradictions } from './contradictions.ts';
import { emptyingPatch } from './custom-values.ts';
import { holdsOurScale, withLiveReplicas, withoutFilledIn } from './decided.ts';
import { type Difference, differences } from './diff.ts';
import { contentOf } from './digest.ts';
import { joinsOthers, planDrops } from './dropped-fields.ts';
import { reorderingPatch } from './list-order.ts';
import { appliedEntry, type FieldPath, withClientSideFields } from './managed-fields.ts';
import { withAdmittedValues } from './mutations.ts';
import { withFreshPullPolicies } from './normalize.ts';
import { failsOnOldVersion } from './old-managed-fields.ts';
import { lossByRecreating } from './recreate.ts';
import { immutableChange, immutableFields, invalidObject, saysImmutable } from './refusal.ts';
import { planStatus, type StatusIntent } from './shared-status.ts';
import { assertValidAlone } from './valid-alone.ts';
import { createOnly, invalidField, isRejection, updateOnly } from './write.ts';

export interface Intent extends Pick<StatusIntent, 'ownsLists' | 'ourConditions'> {
  /** Already normalized. */
  desired: KubeObject;
  /** Just read, or undefined if absent. */
  live: LiveObject | undefined;
  manager: string;
  /** A change to an immutable field deletes the object and creates it again. */
  recreate?: boolean;
  /** `desired` holds only some fields of someone else's object, whose other fields are never touched. */
  partial?: boolean;
  /** `desired` is exactly what was last applied to this very object. Undefined if that is not known. */
  isSameDesire?: boolean;
  /** All that will change, if that is known without a dry run. */
  replaced?: Difference[];
}

/** What must happen to the live object before an apply can succeed. No dry run can see past it. */
export interface Repair {
  /** Others' fields that contradict ours, or that we had returned too and have dropped. */
  takenFields?: FieldPath[];
  emptying?: PatchOperation[];
  /** The object was made by client-side `kubectl apply`, whose fields become ours. */
  takeOver?: boolean;
  /** Its managedFields name a version that the server cannot convert it to. */
  migrate?: boolean;
}

export interface Update extends Intent {
  action: 'update';
  live: LiveObject;
  /** From the server's dry run. Under a repair that blocks the dry run, they are estimated from `desired`. */
  differences: Difference[];
  repair?: Repair;
  /** Of a partial object. If it `isAlone`, nothing else changes. */
  status?: StatusIntent & { isAlone: boolean };
}

export type Change =
  | (Intent & { action: 'none'; live: LiveObject })
  | (Intent & { action: 'create'; preview?: LiveObject })
  | (Intent & { action: 'recreate'; live: LiveObject; differences: Difference[]; immutableFields?: string[] })
  | Update;

/** Asks the API server, by dry run, what an apply would do. It writes nothing. A refusal is a `PermanentError`. */
export async function planChange(client: ObjectClient, intent: Intent): Promise<Change> {
  const { live, manager, partial, ownsLists, ourConditions } = intent;
  if (!partial || !live) return planContent(client, intent);
  const { status: wanted = {}, ...desired } = intent.desired;
  const { apiVersion: _apiVersion, kind: _kind, metadata, ...fields } = desired;
  const hasContent = Object.keys({ ...fields, ...metadata }).some((key) => key !== 'name' && key !== 'namespace');
  const change: Change =
    hasContent || appliedEntry(live, manager)
      ? await planContent(client, { ...intent, desired })
      : { ...intent, desired, live, action: 'none' };
  const status = {
    wanted: wanted as JsonObject,
    manager,
    ownsLists,
    ourConditions,
    read: live.status,
    isAlone: change.action === 'none',
  };
  const found = await planStatus(client, live, status);
  if (found.length === 0) return change;
  const others = 'differences' in change ? change.differences : [];
  return { ...change, live, action: 'update', differences: [...others, ...found], status };
}

async function planContent(client: ObjectClient, intent: Intent): Promise<Change> {
  const { live, manager } = intent;
  if (!live) {
    const preview = await createOnly(client, intent.desired, { manager, dryRun: true }).catch((error: unknown) => {
      throw isRejection(error) ? invalidObject(intent.desired, error) : error;
    });
    return { ...intent, action: 'create', preview };
  }
  const kept = withoutFilledIn(withFreshPullPolicies(intent.desired, live), live, manager);
  const desired = !intent.partial && holdsOurScale(live, manager) ? await withLiveReplicas(client, kept, live) : kept;
  if (intent.replaced) return { ...intent, desired, live, action: 'update', differences: intent.replaced };
  const { existing, answer } = await tryKeepingAdmitted(client, { ...intent, desired, live });
  if (!(answer instanceof KubeError)) return planUpdate(client, existing, answer);
  if (failsOnOldVersion(answer, live)) return blindUpdate(existing, { migrate: true });
  const { repair, causes } = await findWayAround(client, existing, intent.desired, answer);
  if (repair) return blindUpdate(existing, repair);
  const loss = intent.recreate ? lossByRecreating(intent.desired, live, manager) : undefined;
  if (!intent.recreate || loss) throw immutableChange(existing.desired, live, causes, loss);
  const fields = causes.flatMap((cause) => immutableFields(existing.desired, live, cause));
  return { ...intent, live, action: 'recreate', differences: estimate(existing), immutableFields: fields };
}

type Existing = Intent & { live: LiveObject };

const changesTo = (live: LiveObject, next: KubeObject): Difference[] => differences(contentOf(live), contentOf(next));

const estimate = ({ live, desired }: Existing): Difference[] =>
  changesTo(live, desired).filter(({ after }) => after !== undefined);

const needsTakeOver = ({ live, manager, partial }: Existing): boolean =>
  !partial && !appliedEntry(live, manager) && !!withClientSideFields(live, manager);

const blindUpdate = (existing: Existing, repair: Repair): Update => ({
  ...existing,
  action: 'update',
  differences: estimate(existing),
  repair: { ...repair, takeOver: needsTakeOver(existing) },
});

/** What an apply would give, or why the object itself stands in its way. */
async function tryUpdate(client: ObjectClient, { desired, live, manager }: Existing): Promise<LiveObject | KubeError> {
  if (kindKey(live) === '/Service' && stopsBeingHeadless(desired, live, manager)) {
    return invalidField('spec.clusterIP', 'FieldValueInvalid', 'may not change once set');
  }
  return updateOnly(client, desired, live, { manager, dryRun: true }).catch((error: unknown) => {
    if (isRejection(error) || failsOnOldVersion(error, live)) return error as KubeError;
    throw error;
  });
}

async function tryKeepingAdmitted(
  client: ObjectClient,
  first: Existing,
): Promise<{ existing: Existing; answer: LiveObject | KubeError }> {
  const answer = await tryUpdate(client, first);
  const isRefused = answer instanceof KubeError;
  // If the function asks for something new and one field changes, that is the one.
  const isExplained = !isRefused && first.isSameDesire === false && changesTo(first.live, answer).length === 1;
  if (first.partial || isExplained) return { existing: first, answer };
  const existing = { ...first, desired: await withAdmittedValues(client, first, isRefused ? undefined : answer) };
  return { existing, answer: existing.desired === first.desired ? answer : await tryUpdate(client, existing) };
}

async function planUpdate(client: ObjectClient, existing: Existing, applied: LiveObject): Promise<Change> {
  const { desired, live, manager } = existing;
  const { takenFields, preview } = await planDrops(client, existing, applied);
  let found = changesTo(live, preview);
  const moves = found.length === 0 ? reorderingPatch(desired, live) : [];
  if (moves.length > 0) found = changesTo(live, await client.patchUnchanged(live, moves, { manager, dryRun: true }));
  // Our entry moves to a new version while the server can still convert from the old one.
  const isEntryStale =
    (appliedEntry(live, manager)?.apiVersion ?? desired.apiVersion) !== desired.apiVersion ||
    (existing.isSameDesire === false && joinsOthers(live, applied, manager));
  if (found.length === 0 && !isEntryStale) return { ...existing, action: 'none' };
  const takeOver = needsTakeOver(existing);
  const repair = takeOver || takenFields.length > 0 ? { takenFields, takeOver } : undefined;
  return { ...existing, action: 'update', differences: found, repair };
}

/** A repair, or else the causes that only a new object can get past. It throws if the desired object is at fault. */
async function findWayAround(
  client: ObjectClient,
  { desired, live, partial, recreate }: Existing,
  wanted: KubeObject,
  error: KubeError,
): Promise<{ repair?: Repair; causes: Cause[] }> {
  const { causes } = error;
  if (error.code !== 422 || causes.length === 0) throw invalidObject(desired, error);
  const immutable = causes.filter(saysImmutable);
  if (partial) throw immutable.length > 0 ? immutableChange(desired, live, immutable) : invalidObject(desired, error);
  await assertValidAlone(client, wanted, live, recreate);
  // If it is valid alone, contradicted by nothing, and yet refused, a rule forbids the transition in words of its own.
  return immutable.length > 0 ? { causes: immutable } : { repair: repairFor(causes, desired, live), causes };
}

export function repairFor(causes: Cause[], desired: KubeObject, live: LiveObject): Repair | undefined {
  const emptying = emptyingPatch(desired, live, causes);
  const takenFields = emptying.length > 0 ? [] : findContradictions(causes, live, desired);
  return emptying.length + takenFields.length > 0 ? { takenFields, emptying } : undefined;
}

/** The server keeps a Service's address when an apply drops it, so it would stay headless without a word. */
function stopsBeingHeadless(desired: KubeObject, live: LiveObject, manager: string): boolean {
  const isDropped = valueAt(live, ['spec', 'clusterIP']) === 'None' && !valueAt(desired, ['spec', 'clusterIP']);
  const ours = live.metadata.managedFields?.find((entry) => entry.manager === manager)?.fieldsV1;
  return isDropped && !!ours?.['f:spec']?.['f:clusterIP'] && valueAt(desired, ['spec', 'type']) !== 'ExternalName';
}
