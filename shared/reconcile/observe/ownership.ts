// Whose an object is. Labels and owner references travel with copies and can be forged, so they alone prove nothing.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { describe, groupOf, type KubeObject, kindKey, qualifiedName, sameKind } from '../../kube/objects.ts';
import { homeOf, nameOf, type ParentName, parentId, parseName } from '../parent/identity.ts';
import type { ChildEntry } from '../parent/ledger.ts';
import { adoptionRefusal } from './adoption.ts';
import type { Marks, ObservedChild } from './child.ts';
import { isSameApplication, traitsOf } from './evidence.ts';

/** The parent that an object names as its controller, if that is one of this function's. */
export function parentOf(fn: FunctionDefinition, marks: Marks): ParentName | undefined {
  const { ref, controller, functionName, parentName } = marks;
  // Two functions may have the same kind of parent.
  if (functionName !== undefined && functionName !== fn.name) return undefined;
  if (!controller) return functionName && parentName ? parseName(parentName) : undefined;
  if (!sameKind(controller, fn.resource)) return undefined;
  return fn.resource.namespaced ? { namespace: ref.namespace, name: controller.name } : { name: controller.name };
}

/** True also for what an earlier parent of the same name left, and for a child restored without its owner reference. */
export function namesParent(fn: FunctionDefinition, parent: ParentName, marks: Marks): boolean {
  if (!marks.controller && !marks.parentName)
    return marks.functionName === fn.name && marks.parentId === parentId(parent);
  const named = parentOf(fn, marks);
  return !!named && named.name === parent.name && named.namespace === parent.namespace;
}

export interface Family {
  fn: FunctionDefinition;
  parent: KubeObject;
  /** Whether the inventory is known to list every child that has been seen. */
  hasInventory: boolean;
}

/**
 * - `child`: known to be the parent's.
 * - `presumed`: the function sees it, but it may be a copy, and is never pruned.
 * - `distant`: its marks hold, but it lies where another tenant could have made it, so the function does not see it.
 */
export type Ownership = 'child' | 'presumed' | 'distant';

export function ownershipOf(
  { fn, parent, hasInventory }: Family,
  child: ObservedChild,
  entry?: ChildEntry,
): Ownership | undefined {
  const { ref, controller, functionName, parentName, origin } = child;
  if (entry?.patch) return undefined;
  const isAtHome = ref.namespace === homeOf(parent);
  // Its labels name another parent if the namespace was restored under a new name.
  if (entry && isAtHome && functionName === fn.name && !controller && !parentName) return 'child';
  if (!namesParent(fn, nameOf(parent), child)) return undefined;
  if (entry) return 'child';
  if (!functionName || origin === 'copied') return undefined;
  const isNear = isAtHome || !ref.namespace || controller?.uid === parent.metadata.uid;
  if (origin) return isNear ? 'child' : 'distant';
  return isNear && !hasInventory ? 'presumed' : undefined;
}

/** What `live` shows. A kept child that the function has stopped returning bears our marks, and counts for nothing. */
export function isVisible(family: Family, child: ObservedChild, entry?: ChildEntry): boolean {
  const ownership = ownershipOf(family, child, entry);
  return (ownership === 'child' || ownership === 'presumed') && (!!entry || !child.keep || !family.hasInventory);
}

// Whoever may name a parent could otherwise take these over, and read or widen them.
const isSensitive = ({ ref }: Marks): boolean =>
  ['/Secret', '/ServiceAccount'].includes(kindKey(ref)) || groupOf(ref) === 'rbac.authorization.k8s.io';

/** Why the parent may neither update nor adopt an existing object. */
export function refusalToTake(
  { fn, parent }: Family,
  marks: Marks & Pick<ObservedChild, 'traits'>,
  desired?: KubeObject,
): PermanentError | undefined {
  const name = nameOf(parent);
  const { ref, controller, functionName, parentName } = marks;
  if (namesParent(fn, name, marks)) return undefined;
  if (controller) {
    const through = functionName && functionName !== fn.name ? `, through the function ${functionName}` : '';
    return new PermanentError(
      `${describe(ref)} is controlled by ${controller.kind} ${controller.name}${through}. ` +
        'Use another name, or remove that owner reference.',
      { reason: 'ControlledByAnother' },
    );
  }
  const wasOurs = functionName === fn.name && marks.parentId === parentId(name);
  if (wasOurs || marks.adoptableBy === qualifiedName(name)) return undefined;
  const isAtHome = ref.namespace !== undefined && ref.namespace === homeOf(parent);
  const isAlike = desired && marks.traits && isSameApplication(traitsOf(desired), marks.traits);
  if (isAtHome && isAlike && !isSensitive(marks) && !parentName) return undefined;
  return adoptionRefusal(name, [marks]);
}
