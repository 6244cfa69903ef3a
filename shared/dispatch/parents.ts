import type { LiveObject } from '../kube/objects.ts';
import { type Controller, listScopes } from '../reconcile/context/controller.ts';
import { nameOf, type ParentName } from '../reconcile/parent/identity.ts';
import { dueOf } from '../reconcile/parent/ledger.ts';
import { ledgerOf } from '../reconcile/parent/parent-kind.ts';

/**
 * In the order of their qualified names. Not narrowed by labels, since an object that has lost them may still hold
 * our finalizer.
 */
export async function* parentPages(controller: Controller): AsyncGenerator<LiveObject[]> {
  const { resource } = controller.fn;
  for (const namespace of listScopes(controller, resource.namespaced).toSorted((a, b) =>
    `${a}/` < `${b}/` ? -1 : 1,
  )) {
    yield* controller.client.pages(resource, { namespace });
  }
}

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
