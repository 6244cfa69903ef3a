// A pod can be Ready and yet out of the API server's reach. So the API server is made to call it, by a webhook that
// sees one dry run and nothing else.
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, KubeError, messageOf, UsageError } from '../../kube/errors.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { caBundleOf } from '../../webhooks/certificates/renewal.ts';
import { credentialsIn, secretRefOf } from '../../webhooks/certificates/secret.ts';
import {
  clientConfigOf,
  configurationNameOf,
  PATHS,
  type ServiceRef,
  TEST_CALL_ANSWER,
  VALIDATING,
} from '../../webhooks/configuration.ts';
import { ACCOUNT } from '../installed-kinds.ts';
import { webhookPortOf } from '../webhook-objects.ts';
import type { WaitOptions } from './wait.ts';

const WEBHOOK = 'test-call.stillpoint.dev';
/** For the Service's endpoints to reach every node. */
const PATIENCE_MS = 60_000;
const POLL_MS = 250;

/** Throws if no call gets through, and returns a warning if none could be made. */
export async function proveReachable(
  client: KubeClient,
  deployment: KubeObject,
  { timeoutMs, onProgress }: WaitOptions,
): Promise<string | undefined> {
  const { name, namespace = '', labels } = deployment.metadata;
  const service = { namespace, name };
  const untested = (why: string): string =>
    `Whether the API server can call ${describe(refOf(deployment))} is untested: ${why}`;
  const secret = await client
    .get(secretRefOf(service))
    .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
  if (!secret) return untested(`${describe(secretRefOf(service))} is missing, or you may not read it.`);

  onProgress(`testing that the API server can call ${name}`);
  // With the Deployment's labels, one that is left behind makes the next deploy test again, and undeploy removes it.
  const configuration = await client.apply({
    ...VALIDATING,
    metadata: { name: `test-call.${configurationNameOf(service)}`, labels },
    webhooks: [testWebhook(service, caBundleOf(credentialsIn(secret)))],
  });
  const deadline = performance.now() + Math.min(timeoutMs, PATIENCE_MS);
  let refusal = await call(client, service);
  while (!isFinal(refusal) && performance.now() < deadline) {
    await sleep(POLL_MS);
    refusal = await call(client, service);
  }
  if (refusal && hasFailed(refusal)) throw unreachable(deployment, refusal);
  // AKS edits webhook configurations, and a delete is for one version.
  await client.delete((await client.get(refOf(configuration))) ?? configuration);
  if (refusal?.message.includes(TEST_CALL_ANSWER)) return undefined;
  return untested(refusal ? messageOf(refusal) : 'the API server has not taken in the webhook of the test.');
}

const baitLabels = ({ namespace, name }: ServiceRef): Record<string, string> => ({ [`${WEBHOOK}/${name}`]: namespace });

const testWebhook = (service: ServiceRef, caBundle: string): object => ({
  name: WEBHOOK,
  admissionReviewVersions: ['v1'],
  clientConfig: { ...clientConfigOf(service, PATHS.testCall), caBundle },
  failurePolicy: 'Fail',
  sideEffects: 'None',
  timeoutSeconds: 5,
  objectSelector: { matchLabels: baitLabels(service) },
  rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['serviceaccounts'] }],
});

/** The pod refuses, since a write also passes while the webhook is not in force yet. */
const call = (client: KubeClient, service: ServiceRef): Promise<KubeError | undefined> =>
  client.patch({ ...ACCOUNT, ...service }, { metadata: { labels: baitLabels(service) } }, { dryRun: true }).then(
    () => undefined,
    (error: unknown) => (error instanceof KubeError ? error : Promise.reject(error)),
  );

const hasFailed = ({ message }: KubeError): boolean => message.includes(`failed calling webhook "${WEBHOOK}"`);

const isFinal = (refusal?: KubeError): boolean => !!refusal && !hasFailed(refusal) && !refusal.transient;

function unreachable(deployment: KubeObject, { message }: KubeError): UsageError {
  const port = webhookPortOf(deployment);
  const advice = message.includes('x509')
    ? `Something else answers on port ${port}, as the kubelet does on EKS Fargate. Deploy again with another port, such as --webhook-port 9443.`
    : `A firewall or a NetworkPolicy may be in the way. Let the control plane reach these pods on TCP port ${port} and deploy again, ` +
      'or give --webhook-port one that is open. A private GKE cluster has 10250 open.';
  return new UsageError(
    `${describe(refOf(deployment))} is ready, but the API server cannot call it. ${advice}\n  ${message}`,
  );
}
