// What must make way for a child: the holder of a node port or an address that it asks for, and what it `replaces`.
import { type Allocation, allocationsOf, allocationsWanted, nodePortsOf } from '../../apply/allocations.ts';
import type { Intent } from '../../apply/change.ts';
import { isDenial } from '../../apply/refusal.ts';
import { isPermanent, PermanentError } from '../../definition/permanent-error.ts';
import { KubeError } from '../../kube/errors.ts';
import { describe, kindKey, type ObjectRef, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { remembered } from '../../kube/remembered.ts';
import type { Plan } from '../plan/plan.ts';
import type { PlannedChild } from '../plan/planned-child.ts';
import type { Removal } from '../plan/stale.ts';

type Candidate = Omit<Predecessor, 'frees'>;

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

const nameKey = ({ kind, namespace, name }: Omit<ObjectRef, 'apiVersion'>): string =>
  `${kind}/${namespace ?? ''}/${name}`;

/**
 * Returns what finds each child's predecessors. It looks them up, since a thousand children may each have one.
 * @param isChanging Whether a desired child is about to become something else.
 */
export function predecessorFinder(
  plan: Plan,
  isChanging: (child: PlannedChild) => boolean,
): (successor: PlannedChild, intent: Intent) => Promise<Predecessor[]> {
  const leaving: Candidate[] = [
    ...plan.replaceable.map((removal) => ({ ref: removal.ref, removal })),
    ...[...plan.observed.children].flatMap(([key, child]) =>
      child?.terminating && !plan.children.has(key) ? { ref: child.ref } : [],
    ),
  ];
  const byName = new Map(leaving.map((candidate) => [nameKey(candidate.ref), candidate]));
  let allocations: Promise<Allocations> | undefined;

  return async (successor, { desired, live }) => {
    const { ref: own, options } = successor.desired;
    const found = new Map<Candidate, Predecessor>();
    const note = (candidate: Candidate): Predecessor =>
      remembered(found, candidate, () => ({ ...candidate, frees: [] }));
    for (const { kind, name, namespace = own.namespace } of (options.replaces ?? []) as ObjectRef[]) {
      const named = byName.get(nameKey({ kind, namespace, name })) ?? byName.get(nameKey({ kind, name }));
      if (named) note(named).isReplaced = true;
    }
    for (const value of options.patch ? [] : allocationsWanted(desired, live)) {
      allocations ??= allocationsIn(plan, leaving, isChanging);
      const { holders, askers } = await allocations;
      // What two children ask for cannot be had by making way, and is left for the server to refuse.
      const holder = askers.get(value)?.some((child) => child !== successor) ? undefined : holders.get(value);
      if (holder && holder.child !== successor) note(holder).frees.push(value);
    }
    return [...found.values()];
  };
}

interface Allocations {
  /** Only those that could give it up. */
  holders: Map<Allocation, Candidate>;
  askers: Map<Allocation, PlannedChild[]>;
}

async function allocationsIn(
  { observed, children }: Plan,
  leaving: Candidate[],
  isChanging: (child: PlannedChild) => boolean,
): Promise<Allocations> {
  const askers = new Map<Allocation, PlannedChild[]>();
  for (const child of children.values())
    for (const value of allocationsOf(child.desired.object)) remembered(askers, value, () => []).push(child);
  const moving = [...children.values()]
    .filter((child) => child.observed && !child.desired.options.patch && !child.refusal && isChanging(child))
    .map((child) => ({ ref: child.desired.ref, child }));
  const services: Candidate[] = [...leaving, ...moving].filter(({ ref }) => kindKey(ref) === '/Service');
  const held = await inParallel(services, async (candidate) => {
    const live = await observed.reader.get(candidate.ref);
    return (live ? (candidate.child ? nodePortsOf : allocationsOf)(live) : []).map(
      (value) => [value, candidate] as const,
    );
  });
  return { holders: new Map(held.flat()), askers };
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
