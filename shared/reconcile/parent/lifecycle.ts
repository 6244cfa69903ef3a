// What is to be done about a parent. A reconcile, the sweep's check and `stillpoint plan` all begin here.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { messageOf } from '../../kube/errors.ts';
import { hasLabels } from '../../kube/labels.ts';
import type { LiveObject } from '../../kube/objects.ts';
import { hasFinalizer, isPaused } from './identity.ts';
import { parentKindOf } from './parent-kind.ts';

export type Lifecycle =
  | { state: 'gone' }
  /** It is not ours to touch, nor are its children. */
  | { state: 'ignored'; warning?: string }
  | { state: 'live' | 'paused'; parent: LiveObject }
  /**
   * It is being deleted, or is not selected. Unless it `isMarked` with our ledger or finalizer, it may never have been
   * a parent, and if it `isBystander`, it would be marked had it ever had children.
   */
  | { state: 'leaving'; parent: LiveObject; isMarked: boolean; isBystander: boolean };

export function lifecycleOf(fn: FunctionDefinition, parent: LiveObject | undefined): Lifecycle {
  if (!parent) return { state: 'gone' };
  const { isSelected, ledgerOf, labels } = parentKindOf(fn);
  const isHeld = hasFinalizer(fn, parent);
  if (parent.metadata.deletionTimestamp)
    return isHeld ? { state: 'leaving', parent, isMarked: true, isBystander: false } : { state: 'ignored' };
  try {
    if (isSelected(parent)) return { state: isPaused(parent) ? 'paused' : 'live', parent };
  } catch (error) {
    return { state: 'ignored', warning: messageOf(error) };
  }
  if (isPaused(parent)) return { state: 'ignored' };
  const isMarked = isHeld || !!ledgerOf(parent);
  return { state: 'leaving', parent, isMarked, isBystander: !isMarked && hasLabels(parent.metadata.labels, labels) };
}
