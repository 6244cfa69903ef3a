import { unlessKindIsMissing } from '../../kube/errors.ts';
import { type KubeObject, type LiveObject, type ObjectRef, sameKind } from '../../kube/objects.ts';
import type { Controller } from '../../reconcile/context/controller.ts';

export interface ObjectChange {
  operation: 'add' | 'update' | 'delete';
  ref: ObjectRef;
  /** At least its type and metadata. Left out where the event only names it. */
  object?: KubeObject;
}

export class MalformedEvent extends Error {
  override name = 'MalformedEvent';
}

/** Reads the object that an event names, in the version that the function declares. */
export async function readChanged({ fn, client }: Controller, ref: ObjectRef): Promise<LiveObject | undefined> {
  const kind = [...fn.owns, ...fn.reads, fn.resource].find((declared) => sameKind(declared, ref));
  const resource = kind && (await client.resolve(kind).catch(unlessKindIsMissing));
  if (!resource) return undefined;
  if (resource.namespaced && !ref.namespace) throw new MalformedEvent(`A ${ref.kind} needs a namespace.`);
  return client.get({ ...ref, apiVersion: kind.apiVersion }).catch(unlessKindIsMissing);
}

/** All that routing needs. */
export const metadataOf = ({ apiVersion, kind, metadata }: KubeObject): KubeObject => ({
  apiVersion,
  kind,
  metadata: { ...metadata, managedFields: undefined },
});
