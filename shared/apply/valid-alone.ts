import type { ObjectClient } from '../kube/client.ts';
import { type Cause, hasCode } from '../kube/errors.ts';
import { recordsAt, valueAt } from '../kube/json.ts';
import type { KubeObject, LiveObject } from '../kube/objects.ts';
import { withoutRefusedNulls } from './custom-values.ts';
import { invalidObject } from './refusal.ts';
import { isRejection } from './write.ts';

/** A create is validated before its name is found taken, so its dry run judges the object with nothing merged in. */
export async function assertValidAlone(
  client: ObjectClient,
  desired: KubeObject,
  live: LiveObject,
  mayRecreate = false,
): Promise<void> {
  try {
    await client.create(desired, { dryRun: true });
  } catch (error) {
    if (hasCode(error, 409)) return;
    // Admission comes after validation, and matters only if the object is to be created again. A quota counts two copies.
    if (hasCode(error, 403) && (!mayRecreate || error.message.includes('exceeded quota'))) return;
    if (!isRejection(error)) throw error;
    const cleaned = withoutRefusedNulls(desired, error.causes);
    if (cleaned) return assertValidAlone(client, cleaned, live, mayRecreate);
    const held = [
      valueAt(live, ['spec', 'clusterIPs']),
      valueAt(live, ['spec', 'healthCheckNodePort']),
      recordsAt(live, ['spec', 'ports']).map(({ nodePort }) => nodePort),
    ]
      .flat()
      .map(String);
    const isOurAllocation = ({ message }: Cause): boolean =>
      message.includes('already allocated') && message.split(/[\s",[\]{}]+|: /).some((word) => held.includes(word));
    if (error.causes.length === 0 || !error.causes.every(isOurAllocation)) throw invalidObject(desired, error);
  }
}
