// With `status: true`, a parent of someone else's kind is a patched child of its own.
import { statusOwners } from '../../apply/status-owners.ts';
import { builtinResource } from '../../kube/builtin-kinds.ts';
import type { JsonObject } from '../../kube/json.ts';
import { objectKey, refOf } from '../../kube/objects.ts';
import { managerFor } from '../parent/identity.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { Desired } from './desired.ts';
import type { Lookups } from './lookups.ts';

// The conditions of other built-in kinds have no such field.
const WITH_OBSERVED_GENERATION = ['Service', 'PodDisruptionBudget'];

export function withParentStatus({ observed, sawStatus }: Lookups, desired: Desired): Desired {
  const { fn, parent } = observed;
  const { children, fields, conditions = [] } = desired;
  if (!parentKindOf(fn).sharesStatus) return desired;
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
  const key = objectKey(ref);
  const bare = {
    key,
    ref,
    object: { apiVersion, kind, metadata },
    options: { patch: true },
    after: [],
    needsFinalizer: false,
  };
  const patch = children.find((child) => child.key === key) ?? bare;
  const self = { ...patch, object: { ...patch.object, status }, hasSeenStatus: sawStatus };
  return { ...desired, children: [...children.filter((child) => child !== patch), self] };
}
