// `kubectl delete --cascade=orphan` leaves one lasting sign: dependents lose their owner reference. A child in another
// namespace has none to lose, so an empty Lease beside the parent bears one in its place.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { fieldManagerOf } from '../../definition/names.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import type { LiveObject, ObjectRef } from '../../kube/objects.ts';
import type { Observed } from '../observe/observe.ts';

const witnessOf = ({ name }: FunctionDefinition, { metadata }: LiveObject): ObjectRef => ({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  namespace: metadata.namespace,
  name: `${name}-witness-${metadata.uid}`,
});

export async function ensureWitness(writer: ObjectClient, { fn, parent, reader }: Observed): Promise<void> {
  const { apiVersion, kind, ...identity } = witnessOf(fn, parent);
  if (await reader.get({ apiVersion, kind, ...identity })) return;
  const { name, uid } = parent.metadata;
  const ownerReferences = [{ apiVersion: parent.apiVersion, kind: parent.kind, name, uid }];
  // A restored parent has another uid, and gets another witness.
  const metadata = { ...identity, ownerReferences, labels: { 'velero.io/exclude-from-backup': 'true' } };
  await writer.create({ apiVersion, kind, metadata }, { manager: fieldManagerOf(fn.name) }).catch((error: unknown) => {
    if (!hasCode(error, 409)) throw error;
  });
}

/** The garbage collector removes the finalizer `orphan` only after the owner references. */
export async function isOrphaning({ fn, parent, reader }: Observed): Promise<boolean> {
  const { deletionTimestamp, finalizers, namespace } = parent.metadata;
  if (!deletionTimestamp) return false;
  if (finalizers?.includes('orphan')) return true;
  const mayHaveOne = namespace && fn.owns.some(({ anywhere }) => anywhere);
  const witness = mayHaveOne ? await reader.get(witnessOf(fn, parent)) : undefined;
  return !!witness && !witness.metadata.ownerReferences?.length;
}
