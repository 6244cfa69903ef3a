// What must hold for events to flow, beyond each of Knative's objects being Ready.
import { setTimeout as sleep } from 'node:timers/promises';
import { READY, readinessOf } from '../../apply/readiness.ts';
import { ALARM_TEST, alarmSourceOf } from '../../definition/names.ts';
import type { OperatorDefinition } from '../../definition/operator.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, KubeError } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { controllerOf, type KubeObject, type ObjectRef, refOf } from '../../kube/objects.ts';
import type { Installation } from '../installation.ts';
import { DEPLOYMENT, PING_SOURCE, SERVICE, SINK_BINDING } from '../installed-kinds.ts';
import { type State, type WaitOptions, waitFor } from './wait.ts';

const BINDING_ATTEMPTS = 40;
const BINDING_POLL_MS = 250;

/**
 * Knative's webhook learns of a SinkBinding a moment after it is Ready. A Service that is created sooner is bound by
 * a second revision. That does no harm, so this wait gives up quietly.
 */
export async function awaitBinding(client: KubeClient, service: KubeObject): Promise<void> {
  const binding = await client.get({ ...refOf(service), ...SINK_BINDING });
  if (!valueAt(binding, ['status', 'sinkUri'])) return;
  const needsToken = !!valueAt(binding, ['status', 'oidcTokenSecretName']);
  for (let attempt = 0; attempt < BINDING_ATTEMPTS; attempt++) {
    const admitted = await client.create(service, { dryRun: true }).catch(() => undefined);
    const [container] = recordsAt(admitted, ['spec', 'template', 'spec', 'containers']);
    const hasSink = recordsAt(container, ['env']).some(({ name }) => name === 'K_SINK');
    const hasToken = recordsAt(container, ['volumeMounts']).some(({ mountPath }) => mountPath === '/oidc');
    if (!admitted || (hasSink && (hasToken || !needsToken))) return;
    await sleep(BINDING_POLL_MS);
  }
}

/** A source stays Ready while its old pod, which watches the old kinds, waits for the new one. */
export function awaitAdapters(
  client: KubeClient,
  wanted: readonly KubeObject[],
  { namespace }: Installation,
  options: WaitOptions,
): Promise<void> {
  const isAdapter = (deployment: KubeObject): boolean => {
    const owner = controllerOf(deployment);
    return wanted.some(({ kind, metadata }) => kind === owner?.kind && metadata.name === owner.name);
  };
  return waitFor(async () => {
    const deployments = await client.list(DEPLOYMENT, { namespace }).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      options.onProgress(`not waiting for the sources' new pods: you may not list Deployments in ${namespace}`);
      return [];
    });
    return deployments.filter(isAdapter).map((each) => ({ ref: refOf(each), ...readinessOf(each) }));
  }, options);
}

/**
 * Has each function's alarm ring until the function switches it off. That takes the Broker, a Trigger, the caller's
 * token, a pod and its rights. An app outside the cluster is not asked, since it is uploaded after this.
 */
export async function proveDelivery(
  client: KubeClient,
  operators: readonly OperatorDefinition[],
  { namespace }: Installation,
  options: WaitOptions,
): Promise<void> {
  const alarms: ObjectRef[] = [];
  for (const { name, functions } of operators) {
    const service = await client.get({ ...SERVICE, namespace, name });
    if (!valueAt(service, ['status', 'latestReadyRevisionName'])) continue;
    alarms.push(...functions.map((fn) => ({ ...PING_SOURCE, namespace, name: alarmSourceOf(fn.name) })));
  }
  await Promise.all(alarms.map((ref) => client.patch(ref, { spec: { schedule: ALARM_TEST } })));
  const message = "has not been answered, so events do not reach the function. Read its log, and the Broker's.";
  const look = async (ref: ObjectRef): Promise<State> => {
    const isHeard = await client.get(ref).then(
      (alarm) => valueAt(alarm, ['spec', 'schedule']) !== ALARM_TEST,
      (error: unknown) => (error instanceof KubeError && error.transient ? false : Promise.reject(error)),
    );
    return { ref, ...(isHeard ? READY : { state: 'progressing', message }) };
  };
  await waitFor(() => Promise.all(alarms.map(look)), options);
}
