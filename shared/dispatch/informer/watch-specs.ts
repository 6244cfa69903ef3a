// What a function watches.
import { isSecret } from '../../apply/secrets.ts';
import type { OwnedKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL } from '../../definition/names.ts';
import { builtinResource } from '../../kube/builtin-kinds.ts';
import type { Labels } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';
import { type Controller, isConfined, listScopes } from '../../reconcile/context/controller.ts';
import { parentKindOf } from '../../reconcile/parent/parent-kind.ts';

export interface WatchSpec {
  role: 'parents' | 'children' | 'reads';
  type: TypeRef;
  /** Every namespace, if left out. */
  namespace?: string;
  labels: Labels;
  /** Otherwise the server sends only metadata. No watch is ever sent a Secret's data. */
  isWhole: boolean;
}

/**
 * Whether routing must know the objects that exist when a watch starts: the parents for what they read, and what may have
 * a ledger in order to tell its next change from bookkeeping.
 */
export const needsList = ({ role, isWhole }: WatchSpec): boolean => role === 'parents' || (role === 'reads' && isWhole);

/** Those of parents first, then those of children. */
export function watchSpecsOf(controller: Controller): WatchSpec[] {
  const { fn } = controller;
  const specs = (role: WatchSpec['role'], type: OwnedKind, labels: Labels, isWhole: boolean): WatchSpec[] =>
    listScopes(controller, type.namespaced && isConfined(fn, type)).map((namespace) => ({
      role,
      type,
      namespace,
      labels,
      isWhole,
    }));
  return [
    ...listScopes(controller, fn.resource.namespaced).map((namespace) => parentsIn(controller, namespace)),
    ...fn.owns.flatMap((kind) => specs('children', kind, { [FUNCTION_LABEL]: fn.name }, !isSecret(kind))),
    // A custom kind may keep a ledger in its status, and metadata would not show that nothing else has changed.
    ...fn.reads.flatMap((kind) => (kind.watch ? specs('reads', kind, kind.watch, !builtinResource(kind)) : [])),
  ];
}

export const parentsIn = ({ fn }: Controller, namespace: string | undefined): WatchSpec => ({
  role: 'parents',
  type: fn.resource,
  namespace,
  labels: parentKindOf(fn).labels,
  isWhole: !isSecret(fn.resource),
});
