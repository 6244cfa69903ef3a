// With `status: true`, a parent of someone else's kind is a patched child of its own, with nothing but a status.
import { statusOwners } from '../../apply/status-owners.ts';
import { builtinResource } from '../../kube/builtin-kinds.ts';
import type { JsonObject } from '../../kube/json.ts';
import { objectKey, refOf } from '../../kube/objects.ts';
import type { Observed } from '../observe/observe.ts';
import { managerFor } from '../parent/identity.ts';
import { storeOf } from '../parent/store.ts';
import type { Desired, DesiredChild } from './desired.ts';

// The conditions of other built-in kinds have no such field.
const WITH_OBSERVED_GENERATION = ['Service', 'PodDisruptionBudget'];

export function parentAsChild({ fn, parent }: Observed, { fields, conditions = [] }: Desired): DesiredChild[] {
  if (!storeOf(fn).sharesStatus) return [];
  const { ours } = statusOwners(parent, managerFor(fn, parent, true));
  const kept = Object.entries(parent.status ?? {}).filter(([field]) => field !== 'conditions' && ours[`f:${field}`]);
  const hasGeneration = !builtinResource(parent) || WITH_OBSERVED_GENERATION.includes(parent.kind);
  const observedGeneration = hasGeneration ? parent.metadata.generation : undefined;
  const status: JsonObject = {
    ...(fields ?? Object.fromEntries(kept)),
    ...(conditions.length > 0 && { conditions: conditions.map((one) => ({ ...one, observedGeneration })) }),
  };
  const ref = refOf(parent);
  const { apiVersion, kind, ...metadata } = ref;
  const object = { apiVersion, kind, metadata, status };
  return [{ key: objectKey(ref), ref, object, options: { patch: true }, after: [], needsFinalizer: false }];
}
