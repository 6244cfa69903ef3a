// The API server takes in webhook configurations by a watch, a moment after they are stored.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SYSTEM_NAMESPACE } from '../definition/webhook.ts';
import type { KubeClient } from '../kube/client.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import type { JsonObject } from '../kube/json.ts';
import type { TypeRef } from '../kube/objects.ts';

const NAME = 'probe.local.stillpoint.dev';
const PATIENCE_MS = 30_000;

/**
 * Resolves once all that was written to configurations of this type is in force. It writes one more, and waits until
 * that refuses a dry run.
 * @param clientConfig An address at which every review fails.
 */
export async function untilInForce(client: KubeClient, type: TypeRef, clientConfig: JsonObject): Promise<void> {
  const labels = { [NAME]: randomUUID() };
  const webhook = {
    name: NAME,
    clientConfig,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Fail',
    objectSelector: { matchLabels: labels },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
  };
  const bait = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: SYSTEM_NAMESPACE, name: NAME, labels } };
  const isRefused = (): Promise<boolean> =>
    client.create(bait, { dryRun: true }).then(
      () => false,
      (error: unknown) => messageOf(error).includes(`webhook "${NAME}"`) || Promise.reject(error),
    );
  const probe = await client.apply({ ...type, metadata: { name: NAME }, webhooks: [webhook] });
  for (const end = Date.now() + PATIENCE_MS; !(await isRefused()); await sleep(20)) {
    if (Date.now() > end) throw new UsageError(`The API server has not taken in its ${type.kind}s.`);
  }
  await client.delete(probe);
}
