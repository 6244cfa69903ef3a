import type { KubeClient, PatchOperation } from '../kube/client.ts';
import { type Cause, hasCode, type KubeError } from '../kube/errors.ts';
import { recordsAt, valueAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject } from '../kube/objects.ts';
import { findContradictions } from './contradictions.ts';
import { emptyingPatch, withoutRefusedNulls } from './custom-values.ts';
import { type Difference, differences } from './diff.ts';
import { contentOf } from './digest.ts';
import { reorderingPatch } from './list-order.ts';
import { type FieldPath, hasApplied, withClientSideFields } from './managed-fields.ts';
import { withFreshPullPolicies } from './normalize.ts';
import { immutableChange, invalidObject, saysImmutable } from './refusal.ts';
import { createOnly, invalidField, isRejection, updateOnly } from './write.ts';

export interface Intent {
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
}

/** What must happen to the live object before an apply can succeed. No dry run can see past it. */
export interface Repair {
  /** Others' fields that contradict ours. */
  claims: FieldPath[];
  emptying: PatchOperation[];
  /** The object was made by client-side `kubectl apply`, whose fields become ours. */
  takeOver: boolean;
}

export interface Update extends Intent {
  action: 'update';
  live: LiveObject;
  /** From the server's dry run. Under a repair that blocks the dry run, they are estimated from `desired`. */
  differences: Difference[];
  repair?: Repair;
}

export type Change =
  | (Intent & { action: 'none'; live: LiveObject })
  | (Intent & { action: 'create'; preview?: LiveObject })
  | (Intent & { action: 'recreate'; live: LiveObject; differences: Difference[] })
  | Update;

/** Asks the API server, by dry run, what an apply would do. It writes nothing. A refusal is a `PermanentError`. */
export async function planChange(client: KubeClient, intent: Intent): Promise<Change> {
  const { live, manager } = intent;
  if (!live) {
    const preview = await createOnly(client, intent.desired, { manager, dryRun: true }).catch((error: unknown) => {
      throw isRejection(error) ? invalidObject(intent.desired, error) : error;
    });
    return { ...intent, action: 'create', preview };
  }
  const desired = withFreshPullPolicies(intent.desired, live);
  const existing = { ...intent, desired, live };
  const takeOver = !intent.partial && !hasApplied(live, manager) && !!withClientSideFields(live, manager);
  if (kindKey(live) === '/Service' && stopsBeingHeadless(desired, live, manager)) {
    return planAround(
      client,
      existing,
      invalidField('spec.clusterIP', 'FieldValueInvalid', 'may not change once set'),
      takeOver,
    );
  }
  try {
    const preview = await updateOnly(client, desired, live, { manager, dryRun: true });
    let found = differences(contentOf(live), contentOf(preview));
    const moves = found.length === 0 ? reorderingPatch(desired, live) : [];
    if (moves.length > 0) {
      found = differences(
        contentOf(live),
        contentOf(await client.patchUnchanged(live, moves, { manager, dryRun: true })),
      );
    }
    if (found.length === 0) return { ...existing, action: 'none' };
    const repair = takeOver ? { claims: [], emptying: [], takeOver } : undefined;
    return { ...existing, action: 'update', differences: found, repair };
  } catch (error) {
    if (!isRejection(error)) throw error;
    return planAround(client, existing, error, takeOver);
  }
}

async function planAround(
  client: KubeClient,
  intent: Intent & { live: LiveObject },
  error: KubeError,
  takeOver: boolean,
): Promise<Change> {
  const { desired, live } = intent;
  const { causes } = error;
  if (error.code !== 422 || causes.length === 0) throw invalidObject(desired, error);
  const immutable = causes.filter(saysImmutable);
  if (intent.partial)
    throw immutable.length > 0 ? immutableChange(desired, live, immutable) : invalidObject(desired, error);
  await assertValidAlone(client, desired, live, intent.recreate);

  const estimate = differences(contentOf(live), contentOf(desired)).filter(({ after }) => after !== undefined);
  const repair = immutable.length === 0 ? repairFor(causes, desired, live) : undefined;
  if (repair) return { ...intent, action: 'update', differences: estimate, repair: { ...repair, takeOver } };
  if (intent.recreate) return { ...intent, action: 'recreate', differences: estimate };
  // Valid alone, contradicted by nothing, and yet refused: a rule forbids the transition, in words of its own.
  throw immutableChange(desired, live, immutable.length > 0 ? immutable : causes);
}

export function repairFor(causes: Cause[], desired: KubeObject, live: LiveObject): Repair | undefined {
  const emptying = emptyingPatch(desired, live, causes);
  const claims = emptying.length > 0 ? [] : findContradictions(causes, live, desired);
  return emptying.length + claims.length > 0 ? { claims, emptying, takeOver: false } : undefined;
}

/** A create is validated before its name is found taken, so its dry run judges the object with nothing merged in. */
async function assertValidAlone(
  client: KubeClient,
  desired: KubeObject,
  live: LiveObject,
  mayRecreate = false,
): Promise<void> {
  try {
    await client.create(desired, { dryRun: true });
  } catch (error) {
    if (hasCode(error, 409)) return;
    // Admission comes after validation, and matters only if the object is to be created again. A quota counts two copies.
    if (hasCode(error, 403) && (!mayRecreate || error.message.includes('exceeded quota'))) return;
    if (!isRejection(error)) throw error;
    const cleaned = withoutRefusedNulls(desired, error.causes);
    if (cleaned) return assertValidAlone(client, cleaned, live, mayRecreate);
    const held = [
      valueAt(live, ['spec', 'clusterIPs']),
      valueAt(live, ['spec', 'healthCheckNodePort']),
      recordsAt(live, ['spec', 'ports']).map(({ nodePort }) => nodePort),
    ]
      .flat()
      .map(String);
    const isOurAllocation = ({ message }: Cause): boolean =>
      message.includes('already allocated') && message.split(/[\s",[\]{}]+|: /).some((word) => held.includes(word));
    if (error.causes.length === 0 || !error.causes.every(isOurAllocation)) throw invalidObject(desired, error);
  }
}

/** The server keeps a Service's address when an apply drops it, so it would stay headless without a word. */
function stopsBeingHeadless(desired: KubeObject, live: LiveObject, manager: string): boolean {
  const isDropped = valueAt(live, ['spec', 'clusterIP']) === 'None' && !valueAt(desired, ['spec', 'clusterIP']);
  const ours = live.metadata.managedFields?.find((entry) => entry.manager === manager)?.fieldsV1;
  return isDropped && !!ours?.['f:spec']?.['f:clusterIP'] && valueAt(desired, ['spec', 'type']) !== 'ExternalName';
}
