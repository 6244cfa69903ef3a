import type { FunctionDefinition } from '../definition/definition.ts';
import { conditionOf, type LiveObject } from '../kube/objects.ts';
import { LOOPING } from '../reconcile/brake/brake.ts';
import { dueOf, SYNCED } from '../reconcile/parent/ledger.ts';
import { ledgerOf } from '../reconcile/parent/parent-kind.ts';
import { LONG_WAIT_MS } from '../reconcile/parent/schedule.ts';

export interface DevResult {
  isSynced: boolean;
  isLooping: boolean;
  /** A timer is about to bring another try. */
  mayMend: boolean;
  /** Follows "It is". */
  text: string;
}

/** How a parent stands, from its conditions or, on someone else's kind, from our annotation. */
export function verdictOn(fn: FunctionDefinition, parent: LiveObject): DevResult {
  const ledger = ledgerOf(fn, parent);
  const mayMend = dueOf(ledger) < Date.now() + LONG_WAIT_MS;
  if (!fn.resource.own) {
    const outcome = ledger?.outcome ?? SYNCED;
    const isSynced = outcome === SYNCED;
    return {
      isSynced,
      isLooping: outcome === LOOPING,
      mayMend,
      text: isSynced ? 'Synced.' : `not Synced (${outcome}).`,
    };
  }
  const [synced, ready, stalled] = [SYNCED, 'Ready', 'Stalled'].map((type) => conditionOf(parent, type));
  if (!synced || synced.observedGeneration !== parent.metadata.generation) {
    return { isSynced: false, isLooping: false, mayMend, text: 'not reconciled yet.' };
  }
  const isSynced = synced.status === 'True';
  const isLooping = stalled?.reason === LOOPING;
  const text = isLooping
    ? `looping. ${stalled.message}`
    : !isSynced
      ? `not Synced (${synced.reason}): ${synced.message}`
      : ready?.status === 'True'
        ? 'Synced and Ready.'
        : `Synced, and not Ready: ${ready?.message}`;
  return { isSynced, isLooping, mayMend, text };
}
