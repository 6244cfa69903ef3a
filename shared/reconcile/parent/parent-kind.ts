// The one place that asks whether a parent is of the function's own kind, or of someone else's.
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { foreignKind } from './foreign-kind.ts';
import type { Ledger } from './ledger.ts';
import { ownKind } from './own-kind.ts';
import type { DesiredStatus, ParentKind } from './parent-kind-interface.ts';

const kinds = new WeakMap<FunctionDefinition, ParentKind>();

export const parentKindOf = (fn: FunctionDefinition): ParentKind =>
  remembered(kinds, fn, () => (fn.resource.own ? ownKind(fn, fn.resource) : foreignKind(fn, fn.resource)));

export const ledgerOf = (fn: FunctionDefinition, parent: KubeObject): Ledger | undefined =>
  parentKindOf(fn).ledgerOf(parent);

/**
 * - `new`: it has never been reconciled, or has lost its status, which cannot be told apart.
 * - `complete`: its ledger lists every child, each with its receipt.
 * - `partial`: its children must be found by label, and dry-run.
 */
export function inventoryState(fn: FunctionDefinition, ledger: Ledger | undefined): 'new' | 'complete' | 'partial' {
  if (!parentKindOf(fn).keepsInventory || ledger?.recovering) return 'partial';
  return ledger ? 'complete' : 'new';
}

/** Which release wrote a status, and when, is no reason to write it again. Where there are receipts, a sweep vouches for it. */
export function isStored(fn: FunctionDefinition, parent: LiveObject, { ledger, status }: DesiredStatus): boolean {
  const { holds, keepsInventory } = parentKindOf(fn);
  const { release, brief, rendered } = ledgerOf(fn, parent) ?? {};
  return holds(parent, { ledger: { ...ledger, release, brief, ...(keepsInventory && { rendered }) }, status });
}
