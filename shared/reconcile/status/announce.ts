import type { AuthorEvent } from '../../definition/definition.ts';
import { type LiveObject, qualifiedName } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import type { Action } from '../parent/ledger.ts';
import { createEvent } from '../writer/events.ts';
import { type ParentCondition, shorten } from './conditions.ts';

/** @param home The parent's namespace, which goes without saying. */
export function describeAction({ action, kind, fields, ...child }: Action, home: string | undefined): string {
  const name = child.namespace === home ? child.name : qualifiedName(child);
  return `${action} ${kind} ${name}${fields?.length ? ` (${fields.join(', ')})` : ''}`;
}

/** Whoever holds the old values, such as a database, is locked out by new ones. */
export function regenerationWarning(actions: readonly Action[]): AuthorEvent | undefined {
  const names = actions.filter(({ action }) => action === 'regenerated').map(({ name }) => name);
  if (names.length === 0) return undefined;
  const message = `Secret ${names.join(', ')} had lost its generated values, and has new ones. What kept the old ones needs these.`;
  return { reason: 'SecretRegenerated', message };
}

/** One Kubernetes Event for all that a reconcile did. */
export function announce(
  controller: Controller,
  parent: LiveObject,
  actions: readonly Action[],
  failure?: ParentCondition,
): Promise<LiveObject> {
  const warnings = [regenerationWarning(actions), failure].filter((warning) => !!warning);
  const changes = actions.map((action) => describeAction(action, parent.metadata.namespace)).join(', ');
  return createEvent(controller, parent, {
    type: warnings.length > 0 ? 'Warning' : 'Normal',
    reason: warnings[0]?.reason ?? 'Changed',
    message: shorten([...warnings.map(({ message }) => message), changes].filter(Boolean).join(' Also ')),
  });
}
