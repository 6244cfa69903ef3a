// What must make way for a child: the holder of a node port or an address that it asks for, and what it `replaces`.
import { type Allocation, allocationsOf, allocationsWanted, nodePortsOf } from '../../apply/allocations.ts';
import type { Intent } from '../../apply/plan.ts';
import { isDenial } from '../../apply/refusal.ts';
import { isPermanent, PermanentError } from '../../definition/permanent-error.ts';
import { KubeError } from '../../kube/errors.ts';
import { describe, type ObjectRef, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { PlannedChild } from '../plan/children.ts';
import type { Plan } from '../plan/plan.ts';
import type { Removal } from '../plan/stale.ts';

/** With neither `removal` nor `child`, it is being deleted already. */
export interface Predecessor {
  ref: ObjectRef;
  /** It is stale, and is pruned ahead of its turn. */
  removal?: Removal;
  /** It is still desired, and only moves to other node ports. */
  child?: PlannedChild;
  frees: Allocation[];
  /** The author named it in `replaces`. */
  isReplaced?: boolean;
}

/** @param isChanging Whether a desired child is about to become something else. */
export async function predecessorsOf(
  plan: Plan,
  successor: PlannedChild,
  { desired, live }: Intent,
  isChanging: (child: PlannedChild) => boolean,
): Promise<Predecessor[]> {
  const { ref: own, options } = successor.desired;
  const asked = options.patch ? [] : allocationsWanted(desired, live);
  if (asked.length === 0 && !options.replaces?.length) return [];
  const others = [...plan.children.values()].filter((child) => child !== successor);
  // What two children ask for cannot be had by making way, and is left for the server to refuse.
  const disputed = new Set(others.flatMap((child) => allocationsOf(child.desired.object)));
  const wanted = asked.filter((value) => !disputed.has(value));
  const isNamed = (ref: ObjectRef): boolean =>
    ((options.replaces ?? []) as ObjectRef[]).some(
      ({ kind, name, namespace = own.namespace }) =>
        kind === ref.kind && name === ref.name && (!ref.namespace || namespace === ref.namespace),
    );

  const candidates: Omit<Predecessor, 'frees'>[] = [
    ...plan.replaceable.map((removal) => ({ ref: removal.ref, removal })),
    ...[...plan.observed.children].flatMap(([key, child]) =>
      child?.terminating && !plan.children.has(key) ? { ref: child.ref } : [],
    ),
    ...others
      .filter((child) => child.observed && !child.desired.options.patch && !child.refusal && isChanging(child))
      .map((child) => ({ ref: child.desired.ref, child })),
  ];
  const found = await inParallel(candidates, async (candidate): Promise<Predecessor> => {
    const { ref, child } = candidate;
    const holder = wanted.length > 0 && sameKind(ref, own) ? await plan.observed.reader.get(ref) : undefined;
    const held = holder ? (child ? nodePortsOf : allocationsOf)(holder) : [];
    return { ...candidate, frees: wanted.filter((value) => held.includes(value)), isReplaced: !child && isNamed(ref) };
  });
  return found.filter(({ frees, isReplaced }) => frees.length > 0 || isReplaced);
}

/** Admission does not say whose fault a denial is, so only the author can tell that a stale child is in the way. */
export function withReplacesHint({ replaceable }: Plan, own: ObjectRef, error: unknown): unknown {
  const alike = isDenial(error) ? replaceable.filter(({ ref }) => sameKind(ref, own)) : [];
  const { ref } = alike.find((one) => one.ref.namespace === own.namespace) ?? alike[0] ?? {};
  if (!ref) return error;
  const namespace = ref.namespace === own.namespace ? '' : `, namespace: '${ref.namespace}'`;
  const option = `stillpoint: { replaces: [{ kind: '${ref.kind}', name: '${ref.name}'${namespace} }] }`;
  const extended = ({ message }: Error): string =>
    `${message.replace(/\.$/, '')}. If ${describe(ref)} is in its way and may be deleted first, give it \`${option}\`.`;
  if (isPermanent(error)) return new PermanentError(extended(error), { reason: error.reason });
  return error instanceof KubeError ? new KubeError(error.method, error.code, extended(error)) : error;
}
