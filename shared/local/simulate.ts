// There is no kubelet, so nothing ever runs. This writes the status that a workload would have if it had.
import type { KubeClient } from '../kube/client.ts';
import { hasCode, UsageError } from '../kube/errors.ts';
import { type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { conditionOf, describe, kindKey, type LiveObject, refOf, type TypeRef } from '../kube/objects.ts';

/** These would put the real status back. Without them there are no pods, which would only stay Pending. */
export const WORKLOAD_CONTROLLERS = [
  'deployment',
  'replicaset',
  'statefulset',
  'daemonset',
  'job',
  'persistentvolume-binder',
];

const MANAGER = 'stillpoint-simulated';

const simulated = (type: string, reason = 'Simulated'): JsonObject => ({
  type,
  status: 'True',
  reason,
  message: 'Simulated by Stillpoint. Nothing has run.',
});

function replicas(object: LiveObject): JsonObject {
  const count = valueAt(object, ['spec', 'replicas']) ?? 1;
  const counts = { replicas: count, updatedReplicas: count, readyReplicas: count, availableReplicas: count };
  return { observedGeneration: object.metadata.generation, ...counts };
}

type StatusOf = (object: LiveObject, now: string) => JsonObject | undefined;

const jobIsOver = (job: LiveObject): boolean =>
  ['Complete', 'Failed'].some((type) => conditionOf(job, type)?.status === 'True');

const POD_CONDITIONS = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'];

/** It gets no address, at which a function could reach some other machine. */
function runningPod(pod: LiveObject, now: string): JsonObject | undefined {
  const isOver = ['Succeeded', 'Failed'].includes(String(valueAt(pod, ['status', 'phase'])));
  if (isOver || conditionOf(pod, 'Ready')?.status === 'True') return undefined;
  const others = recordsAt(pod, ['status', 'conditions']).filter(({ type }) => !POD_CONDITIONS.includes(String(type)));
  const running = { ready: true, started: true, restartCount: 0, imageID: '', state: { running: { startedAt: now } } };
  return {
    phase: 'Running',
    startTime: valueAt(pod, ['status', 'startTime']) ?? now,
    conditions: [...others, ...POD_CONDITIONS.map((type) => ({ ...simulated(type), lastTransitionTime: now }))],
    containerStatuses: recordsAt(pod, ['spec', 'containers']).map(({ name, image }) => ({ name, image, ...running })),
  };
}

const READY_STATUS: Record<string, StatusOf> = {
  'apps/Deployment': (object) => ({
    ...replicas(object),
    conditions: [simulated('Available'), simulated('Progressing', 'NewReplicaSetAvailable')],
  }),
  'apps/StatefulSet': (object) => {
    const revision = `${object.metadata.name}-simulated-${object.metadata.generation}`;
    const status = replicas(object);
    return { ...status, currentReplicas: status.replicas, currentRevision: revision, updateRevision: revision };
  },
  'apps/DaemonSet': ({ metadata }) => ({
    observedGeneration: metadata.generation,
    desiredNumberScheduled: 1,
    currentNumberScheduled: 1,
    updatedNumberScheduled: 1,
    numberAvailable: 1,
    numberReady: 1,
  }),
  'batch/Job': (job, now) =>
    jobIsOver(job) || valueAt(job, ['spec', 'suspend'])
      ? undefined
      : {
          startTime: now,
          completionTime: now,
          succeeded: valueAt(job, ['spec', 'completions']) ?? 1,
          // Recent releases refuse Complete alone. A Job's TTL counts from the transition.
          conditions: ['SuccessCriteriaMet', 'Complete'].map((type) => ({
            ...simulated(type),
            lastTransitionTime: now,
          })),
        },
  '/Pod': runningPod,
  '/PersistentVolumeClaim': (claim) => ({
    phase: 'Bound',
    accessModes: valueAt(claim, ['spec', 'accessModes']),
    capacity: valueAt(claim, ['spec', 'resources', 'requests']),
  }),
  '/Service': (service) =>
    valueAt(service, ['spec', 'type']) === 'LoadBalancer'
      ? { loadBalancer: { ingress: [{ hostname: 'simulated.invalid' }] } }
      : undefined,
};

export const SIMULATED_KINDS: readonly TypeRef[] = Object.keys(READY_STATUS).map((key) => {
  const [group, kind = ''] = key.split('/');
  return { apiVersion: group ? `${group}/v1` : 'v1', kind };
});

/** Marks a workload or a pod ready, a Job complete, a claim bound or a load balancer addressed. False if nothing changed. */
export async function markReady(client: KubeClient, object: LiveObject): Promise<boolean> {
  const statusOf = READY_STATUS[kindKey(object)];
  if (!statusOf) {
    const kinds = SIMULATED_KINDS.map(({ kind }) => kind).join(', ');
    throw new UsageError(`${describe(refOf(object))} cannot be marked ready. These kinds can: ${kinds}.`);
  }
  const status = statusOf(object, new Date().toISOString().replace(/\.\d+/, ''));
  if (!status || object.metadata.deletionTimestamp) return false;
  const { resourceVersion } = object.metadata;
  try {
    const options = { subresource: 'status', manager: MANAGER };
    const marked = await client.patch(refOf(object), { metadata: { resourceVersion }, status }, options);
    return marked.metadata.resourceVersion !== resourceVersion;
  } catch (error) {
    if (!hasCode(error, 409) && !hasCode(error, 404)) throw error;
    const current = await client.get(refOf(object));
    return !!current && markReady(client, current);
  }
}

/** Marks all that can be, in one namespace or in all, and returns what was not ready before. */
export async function markAllReady(client: KubeClient, namespace?: string): Promise<LiveObject[]> {
  const objects = (await Promise.all(SIMULATED_KINDS.map((type) => client.list(type, { namespace })))).flat();
  const changed = await Promise.all(objects.map((object) => markReady(client, object)));
  return objects.filter((_, index) => changed[index]);
}
