import { randomUUID } from 'node:crypto';
import { fieldManagerOf } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type LiveObject, refOf } from '../../kube/objects.ts';
import type { Action } from '../parent/ledger.ts';
import { type ParentCondition, shorten } from './conditions.ts';

export const describeAction = ({ action, kind, name, fields }: Action): string =>
  `${action} ${kind} ${name}${fields?.length ? ` (${fields.join(', ')})` : ''}`;

export interface News {
  functionName: string;
  parent: LiveObject;
  actions: readonly Action[];
  failure?: ParentCondition;
  now: number;
}

/** Whoever holds the old values, such as a database, is locked out by new ones. */
export function regenerationWarning(actions: readonly Action[]): ParentCondition | undefined {
  const names = actions.filter(({ action }) => action === 'regenerated').map(({ name }) => name);
  if (names.length === 0) return undefined;
  const message = `Secret ${names.join(', ')} had lost its generated values, and has new ones. What kept the old ones needs these.`;
  return { kind: 'waiting', reason: 'SecretRegenerated', message };
}

/** One Kubernetes Event for all that a reconcile did. */
export function announce(
  client: KubeClient,
  { functionName, parent, actions, failure, now }: News,
): Promise<LiveObject> {
  const time = new Date(now).toISOString();
  const { name, namespace = 'default', uid } = parent.metadata;
  const prefix = name
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '')
    .slice(0, 63);
  const regeneration = regenerationWarning(actions);
  const warning = regeneration ?? failure;
  const message = [regeneration?.message, failure?.message, actions.map(describeAction).join(', ')]
    .filter(Boolean)
    .join(' Also ');
  const event = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace, name: `${prefix}-${randomUUID().slice(-12)}`.replace(/^-/, '') },
    involvedObject: { ...refOf(parent), uid },
    type: warning ? 'Warning' : 'Normal',
    reason: warning?.reason ?? 'Changed',
    message: shorten(message),
    source: { component: fieldManagerOf(functionName) },
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  };
  return client.create(event, { manager: fieldManagerOf(functionName) });
}
