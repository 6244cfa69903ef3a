// From a change of some object to the parents that it concerns.
import { unlessKindIsMissing } from '../kube/errors.ts';
import { hasLabels } from '../kube/labels.ts';
import {
  describe,
  isNamespaceName,
  isObjectName,
  type KubeObject,
  type ObjectRef,
  qualifiedName,
  sameKind,
} from '../kube/objects.ts';
import { type Controller, isConfined } from '../reconcile/context/controller.ts';
import { marksOf } from '../reconcile/observe/child.ts';
import { parentOf } from '../reconcile/observe/ownership.ts';
import type { ParentName } from '../reconcile/parent/identity.ts';
import type { ParentIndex } from './parent-index.ts';
import type { Job } from './worker.ts';

export interface ObjectChange {
  operation: 'add' | 'update' | 'delete';
  ref: ObjectRef;
  /** Its type and metadata, if they came with the news. */
  object?: KubeObject;
}

export class MalformedEvent extends Error {
  override name = 'MalformedEvent';
}

export interface Route {
  /** For the object itself, if it is of the parents' kind, and for the parent that controls it. */
  direct: Job[];
  /** For parents that read it, or that list it as a child though it no longer says so. */
  others: Job[];
}

const PAST_TENSE = { add: 'added', update: 'updated', delete: 'deleted' };

/** The name as this function would use it, or undefined if no parent of the function can have it. */
export function asParent({ fn, watched }: Controller, { namespace, name }: ParentName): ParentName | undefined {
  if (!isObjectName(name)) return undefined;
  if (!fn.resource.namespaced) return { name };
  return isNamespaceName(namespace) && (watched?.includes(namespace) ?? true) ? { namespace, name } : undefined;
}

/** @param indexes Those that hold every parent which the object can concern. */
export async function route(
  controller: Controller,
  { ref, object, operation }: ObjectChange,
  indexes: () => Promise<ParentIndex[]>,
): Promise<Route> {
  const { fn, client, watched } = controller;
  const cause = `${describe(ref)} ${PAST_TENSE[operation]}`;
  const isGone = operation === 'delete';
  const jobsFor = (name: ParentName | undefined, extra: Partial<Job> = {}): Job[] => {
    const parent = name && asParent(controller, name);
    return parent ? [{ ...parent, cause, ...extra }] : [];
  };
  const isSelf = sameKind(ref, fn.resource);
  if (isSelf && fn.resource.namespaced && !ref.namespace) throw new MalformedEvent(`A ${ref.kind} needs a namespace.`);
  const unlessEchoOf = isGone ? undefined : object;
  const self = isSelf
    ? jobsFor(ref, { unlessEchoOf, isOrphaning: object?.metadata.finalizers?.includes('orphan') })
    : [];

  const [owned, read] = [fn.owns.find((kind) => sameKind(kind, ref)), fn.reads.find((kind) => sameKind(kind, ref))];
  const kind = owned ?? read;
  const isOutOfReach = isConfined(fn, ref) && ref.namespace && watched?.includes(ref.namespace) === false;
  if (!kind || isOutOfReach) return { direct: self, others: [] };

  let reading: Promise<KubeObject | undefined> | undefined = unlessEchoOf && Promise.resolve(object);
  const current = async (): Promise<KubeObject | undefined> => {
    const resource = await client.resolve(kind).catch(unlessKindIsMissing);
    if (!resource) return undefined;
    if (resource.namespaced && !ref.namespace) throw new MalformedEvent(`A ${ref.kind} needs a namespace.`);
    reading ??= client.get({ ...ref, apiVersion: kind.apiVersion }).catch(unlessKindIsMissing);
    return reading;
  };
  // A Reference event says nothing of the owner, and after a delete there is no object left to ask.
  const described = owned && (object ?? (await current()));
  const marks = described && marksOf(described);
  const owner = marks && parentOf(fn, marks);
  const direct = [...self, ...jobsFor(owner, { unlessEchoOf, candidates: isGone ? [] : [ref] })];

  const mayHaveBeenOurs = owned && !owner && (!marks || marks.functionName === fn.name || (!object && isGone));
  const mayBeRead = read && (!object || isGone || hasLabels(object.metadata.labels, read.labels));
  if (!mayHaveBeenOurs && !mayBeRead) return { direct, others: [] };
  const labelsNow = (): Promise<KubeObject['metadata']['labels']> =>
    current().then((live) => live && (live.metadata.labels ?? {}));
  const all = await indexes();
  const id = mayHaveBeenOurs && marks?.parentId;
  const labelled = all.flatMap((index) => (id ? index.withId(id) : []));
  const named = [...direct, ...labelled.flatMap((parent) => jobsFor(parent, { candidates: isGone ? [] : [ref] }))];
  const concerned = await Promise.all(all.map((index) => index.concerned(ref, labelsNow)));
  const isOther = (parent: ParentName): boolean => !named.some((job) => qualifiedName(job) === qualifiedName(parent));
  return {
    direct: named,
    others: concerned
      .flat()
      .filter(isOther)
      .flatMap((parent) => jobsFor(parent)),
  };
}
