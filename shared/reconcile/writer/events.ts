import { randomUUID } from 'node:crypto';
import type { AuthorEvent } from '../../definition/definition.ts';
import { fieldManagerOf } from '../../definition/names.ts';
import { type LiveObject, refOf } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';

export function createEvent(
  { fn, client, now }: Controller,
  parent: LiveObject,
  said: AuthorEvent,
): Promise<LiveObject> {
  const time = new Date(now()).toISOString();
  const { name, namespace = 'default', uid } = parent.metadata;
  const prefix = name
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '')
    .slice(0, 63);
  const event = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace, name: `${prefix}-${randomUUID().slice(-12)}`.replace(/^-/, '') },
    involvedObject: { ...refOf(parent), uid },
    ...said,
    source: { component: fieldManagerOf(fn.name) },
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  };
  return client.create(event, { manager: fieldManagerOf(fn.name) });
}
