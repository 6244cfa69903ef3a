// Recognizes the change that needs no dry run: values are set or replaced, and nothing else happens.
import { isRecord, valueAt } from '../kube/json.ts';
import type { KubeObject, LiveObject } from '../kube/objects.ts';
import { type Difference, differences, isEmpty } from './diff.ts';
import { receiptFor, sameDesire } from './digest.ts';
import { appliedEntry } from './managed-fields.ts';
import { holdsAdditions } from './mutations.ts';

function withLiveValues(desired: unknown, live: unknown): unknown {
  if (Array.isArray(desired)) return desired.map((item, at) => withLiveValues(item, valueAt(live, [at])));
  if (!isRecord(desired)) return isEmpty(desired) ? (live ?? desired) : live;
  return Object.fromEntries(
    Object.entries(desired).map(([key, one]) => [key, withLiveValues(one, valueAt(live, [key]))]),
  );
}

/** The server may take an empty value for a missing one, and it respells quantities, durations and times. */
const mayBeNoChange = ({ path, before, after }: Difference): boolean =>
  isEmpty(after) || (path[0] !== 'data' && typeof before === 'string' && /^[\d.+-]/.test(String(after)));

/**
 * If the desired object with the live one's values is what the receipt was made for, then no field is dropped,
 * and neither a webhook nor the server has changed one of ours.
 */
export function replacedValues(
  desired: KubeObject,
  live: LiveObject,
  manager: string,
  receipt: string,
): Difference[] | undefined {
  const ours = appliedEntry(live, manager);
  const isShared = live.metadata.managedFields?.some((entry) => entry !== ours && entry.subresource !== 'status');
  if (isShared || ours?.apiVersion !== desired.apiVersion) return undefined;
  const before = withLiveValues(desired, live) as KubeObject;
  if (!sameDesire(receipt, receiptFor(before, { uid: live.metadata.uid, digest: '' }))) return undefined;
  if (holdsAdditions(before, live, manager)) return undefined;
  const found = differences(before, desired);
  return found.length > 0 && !found.some(mayBeNoChange) ? found : undefined;
}
