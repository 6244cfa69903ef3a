import type { LiveObject } from '../kube/objects.ts';
import type { Controller } from '../reconcile/context/controller.ts';
import { nameOf, type ParentName } from '../reconcile/parent/identity.ts';
import { dueOf } from '../reconcile/parent/ledger.ts';
import { ledgerOf } from '../reconcile/parent/parent-kind.ts';
import type { QueuedRequest } from './queue/queued-request.ts';

export interface Timer extends ParentName {
  due: number;
  /** See `Ledger.brief`. */
  isBrief?: boolean;
}

export function timersOf({ fn }: Controller, parents: readonly LiveObject[]): Timer[] {
  return parents.flatMap((parent) => {
    const ledger = ledgerOf(fn, parent);
    const due = dueOf(ledger);
    return due < Infinity ? [{ ...nameOf(parent), due, isBrief: ledger?.brief }] : [];
  });
}

export const timerRequest = ({ namespace, name }: ParentName): QueuedRequest => ({
  namespace,
  name,
  cause: 'timer',
  lane: 'timer',
});
