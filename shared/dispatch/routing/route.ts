// From a change of some object to the parents that it concerns. Pure.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { describe, isNamespaceName, isObjectName, qualifiedName, sameKind, versionKey } from '../../kube/objects.ts';
import { type Controller, isConfined } from '../../reconcile/context/controller.ts';
import { marksOf } from '../../reconcile/observe/child.ts';
import { parentOf } from '../../reconcile/observe/ownership.ts';
import type { ParentName } from '../../reconcile/parent/identity.ts';
import type { Lane } from '../queue/lanes.ts';
import type { QueuedRequest } from '../queue/queued-request.ts';
import { EDIT, type Relevance } from './fingerprint.ts';
import { MalformedEvent, type ObjectChange } from './object-change.ts';
import type { ParentIndex } from './parent-index.ts';

export type Reach = Pick<Controller, 'fn' | 'watched'>;

export interface Routed {
  /** For the object itself, if it is of the parents' kind. */
  self: QueuedRequest[];
  /** For the parent that its metadata names. */
  owners: QueuedRequest[];
  /** For parents that read it, or that list it as a child though it does not say so. */
  dependants: QueuedRequest[];
}

const PAST_TENSE = { add: 'added', update: 'updated', delete: 'deleted' };
// More dependants than this are a backlog, so that one shared object does not hold up the changes of all others.
const FEW_DEPENDANTS = 16;

/**
 * @param change Without its object, that is taken to have gone.
 * @param indexes Those that hold every parent which the object can concern.
 */
export function route(
  reach: Reach,
  change: ObjectChange,
  indexes: readonly ParentIndex[],
  { isEdit, toItself, toOthers }: Relevance = EDIT,
): Routed {
  const { fn } = reach;
  const { ref, object, operation } = change;
  const cause = `${describe(ref)} ${PAST_TENSE[operation]}`;
  const requests = (names: ParentName[], lane: Lane, extra?: Partial<QueuedRequest>): QueuedRequest[] =>
    names.flatMap((name) => asParent(reach, name) ?? []).map((parent) => ({ cause, lane, ...parent, ...extra }));

  const isSelf = sameKind(ref, fn.resource);
  if (isSelf && fn.resource.namespaced && !ref.namespace) throw new MalformedEvent(`A ${ref.kind} needs a namespace.`);
  const isGone = operation === 'delete' || !object;
  const version = isGone ? undefined : versionKey(object);
  const self = requests(isSelf && toItself ? [ref] : [], isEdit ? 'edit' : 'change', { version });
  if (!toOthers || !isInReach(reach, change)) return { self, owners: [], dependants: [] };

  const owners = requests(ownersOf(fn, change, indexes), 'change', { candidates: isGone ? [] : [ref], version });
  const labels = isGone ? undefined : (object.metadata.labels ?? {});
  const isAsked = isRead(fn, change) || isStray(fn, change);
  const named = new Set([...self, ...owners].map(qualifiedName));
  const others = (isAsked ? indexes : [])
    .flatMap((index) => index.dependantsOf(ref, labels))
    .filter((parent) => !named.has(qualifiedName(parent)));
  return { self, owners, dependants: requests(others, others.length > FEW_DEPENDANTS ? 'backlog' : 'change') };
}

export const requestsIn = ({ self, owners, dependants }: Routed): QueuedRequest[] => [
  ...self,
  ...owners,
  ...dependants,
];

/** The name as this function would use it, or undefined if no parent of the function can have it. */
export function asParent({ fn, watched }: Reach, { namespace, name }: ParentName): ParentName | undefined {
  if (!isObjectName(name)) return undefined;
  if (!fn.resource.namespaced) return { name };
  return isNamespaceName(namespace) && (watched?.includes(namespace) ?? true) ? { namespace, name } : undefined;
}

/** Whether it lies where some parent could own it or read it. */
export const isInReach = ({ fn, watched }: Reach, { ref }: ObjectChange): boolean =>
  !(ref.namespace && isConfined(fn, ref) && watched?.includes(ref.namespace) === false);

export const isOwned = (fn: FunctionDefinition, { ref }: ObjectChange): boolean =>
  fn.owns.some((kind) => sameKind(kind, ref));

const isRead = (fn: FunctionDefinition, { ref }: ObjectChange): boolean => fn.reads.some((kind) => sameKind(kind, ref));

/** Whether it may be a child that names no parent, so that only an index can tell whose it is. */
export function isStray(fn: FunctionDefinition, change: ObjectChange): boolean {
  const marks = change.object && marksOf(change.object);
  return isOwned(fn, change) && (!marks || (marks.functionName === fn.name && !parentOf(fn, marks)));
}

function ownersOf(fn: FunctionDefinition, change: ObjectChange, indexes: readonly ParentIndex[]): ParentName[] {
  if (!change.object || !isOwned(fn, change)) return [];
  const marks = marksOf(change.object);
  const named = parentOf(fn, marks);
  if (named) return [named];
  const { functionName, parentId } = marks;
  return functionName === fn.name && parentId ? indexes.flatMap((index) => index.withId(parentId)) : [];
}
