import { objectKey } from '../../kube/objects.ts';
import type { Premise } from '../../reconcile/observe/premises.ts';
import type { Request } from '../../reconcile/reconcile.ts';
import type { Lane } from './lanes.ts';

export interface QueuedRequest extends Request {
  lane: Lane;
  traceparent?: string;
  /** The `versionKey` of the parent or child whose change this is for. It may be our own write. */
  version?: string;
  /** It is for our own write, and is needless while these hold. */
  premises?: readonly Premise[];
}

// Enough for a burst of events for one parent. Beyond it a search by label is cheaper than a read of each.
export const MAX_CANDIDATES = 50;

/** One request that asks for all that both do. An edit names the cause, since that is what its author will look for. */
export function mergeRequests(earlier: QueuedRequest, later: QueuedRequest): QueuedRequest {
  const all = [...(earlier.candidates ?? []), ...(later.candidates ?? [])];
  const candidates = [...new Map(all.map((ref) => [objectKey(ref), ref])).values()];
  return {
    ...(later.lane === 'edit' && earlier.lane !== 'edit' ? later : earlier),
    candidates: candidates.slice(0, MAX_CANDIDATES),
    premises: undefined,
    readsLive: earlier.readsLive || later.readsLive,
    thorough: earlier.thorough || later.thorough || candidates.length > MAX_CANDIDATES,
  };
}
