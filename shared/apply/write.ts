import type { ObjectClient, WriteOptions } from '../kube/client.ts';
import { hasCode, KubeError } from '../kube/errors.ts';
import { type KubeObject, type LiveObject, type Metadata, refOf } from '../kube/objects.ts';
import { withoutRefusedNulls } from './custom-values.ts';
import { explainEscalation } from './escalation.ts';

const withMetadata = (object: KubeObject, extra: Partial<Metadata>): KubeObject => ({
  ...object,
  metadata: Object.assign({}, object.metadata, extra),
});

async function applyDroppingNulls(
  client: ObjectClient,
  object: KubeObject,
  options: WriteOptions,
): Promise<LiveObject> {
  try {
    return await client.apply(object, options);
  } catch (error) {
    const cleaned = hasCode(error, 422) && withoutRefusedNulls(object, error.causes);
    if (!cleaned) throw explainEscalation(object, error);
    return applyDroppingNulls(client, cleaned, options);
  }
}

// Kubernetes 1.22 answers 500 to any resourceVersion on a Service that does not exist.
const refusesVersion = (error: unknown): error is KubeError =>
  hasCode(error, 500) && error.message.includes('resourceVersion should not be set');

const asConflict = ({ method, message }: KubeError): KubeError => new KubeError(method, 409, message);

/** A refusal in the form that the server's validation would have given it. */
export const invalidField = (field: string, reason: string, message: string): KubeError =>
  new KubeError('PATCH', 422, `${field}: ${message}`, { details: { causes: [{ field, reason, message }] } });

/** Creates the object, or answers 409 if it exists. A POST would leave an Update entry, and dropped keys would stay. */
export async function createOnly(client: ObjectClient, object: KubeObject, options: WriteOptions): Promise<LiveObject> {
  try {
    // No stored object has version 1, and a create ignores it. "0" does not guard.
    return await applyDroppingNulls(client, withMetadata(object, { resourceVersion: '1' }), options);
  } catch (error) {
    if (!hasCode(error, 500) && !hasCode(error, 422)) throw error;
    // The merge with an existing object can fail before versions are compared, and on 1.22 so can a Service's validation.
    if (await client.get(refOf(object))) throw asConflict(error);
    if (!refusesVersion(error)) throw error;
    return applyDroppingNulls(client, object, options);
  }
}

/** Applies onto the object as it was read, or answers 409. Without the uid, a vanished object would be created. */
export async function updateOnly(
  client: ObjectClient,
  object: KubeObject,
  live: LiveObject,
  options: WriteOptions,
): Promise<LiveObject> {
  const { uid, resourceVersion } = live.metadata;
  try {
    return await applyDroppingNulls(client, withMetadata(object, { uid, resourceVersion }), options);
  } catch (error) {
    // Node ports are allocated before a Service is validated, and one that is doubled gives 500.
    const doubled = hasCode(error, 500) && /duplicate nodePort: \{\w+ (\d+)\}/.exec(error.message)?.[1];
    if (doubled) throw invalidField('spec.ports[0].nodePort', 'FieldValueDuplicate', `Duplicate value: ${doubled}`);
    // If the name has a new object, its uid is found to differ before its version is.
    const wasReplaced = hasCode(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid');
    throw wasReplaced || refusesVersion(error) ? asConflict(error) : error;
  }
}

/** Whether the API server turned the object itself down, so that no retry can help. */
export const isRejection = (error: unknown): error is KubeError => error instanceof KubeError && !error.transient;
