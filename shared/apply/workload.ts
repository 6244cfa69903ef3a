// How to find the pods of a workload that is not ready.
import { valueAt } from '../kube/json.ts';
import type { Labels } from '../kube/labels.ts';
import { conditionOf, controllerOf, type KubeObject, kindKey, type LiveObject, type TypeRef } from '../kube/objects.ts';
import { hasSeenItsSpec, readinessOf } from './readiness.ts';

export interface UnreadyWorkload {
  /** Left out for a bare Pod. */
  selector?: Labels;
  /** Why its controller cannot create a pod, if its status says. */
  refusal?: string;
  /** It has fewer pods than it wants, and only an Event would say why. */
  lacksPods?: boolean;
  /** When anyone last wrote to it. */
  changedAt: number;
}

type Shortage = Pick<UnreadyWorkload, 'refusal' | 'lacksPods'>;

const count = (object: KubeObject, field: string): number => Number(valueAt(object, ['status', field]) ?? 0);

const byReplicaFailure = (object: KubeObject): Shortage => {
  const failure = conditionOf(object, 'ReplicaFailure');
  return failure?.status === 'True' && failure.reason === 'FailedCreate' ? { refusal: failure.message } : {};
};

const SHORTAGES: Record<string, (object: KubeObject) => Shortage> = {
  'apps/Deployment': byReplicaFailure,
  'apps/ReplicaSet': byReplicaFailure,
  'apps/StatefulSet': (set) => ({ lacksPods: count(set, 'replicas') < Number(valueAt(set, ['spec', 'replicas'])) }),
  'apps/DaemonSet': (set) => ({
    lacksPods: count(set, 'currentNumberScheduled') < count(set, 'desiredNumberScheduled'),
  }),
  'batch/Job': (job) => ({
    lacksPods: count(job, 'active') === 0 && !valueAt(job, ['spec', 'suspend']) && !conditionOf(job, 'Failed'),
  }),
  '/Pod': () => ({}),
};

export const runsPods = (type: TypeRef): boolean => kindKey(type) in SHORTAGES;

/** Undefined until its controller has reported on the latest spec, since the pods could say nothing about that. */
export function unreadyWorkload(live: LiveObject): UnreadyWorkload | undefined {
  const shortageOf = SHORTAGES[kindKey(live)];
  const { deletionTimestamp, managedFields = [] } = live.metadata;
  if (!shortageOf || deletionTimestamp || !hasSeenItsSpec(live) || readinessOf(live).state === 'ready')
    return undefined;
  return {
    ...shortageOf(live),
    selector: live.kind === 'Pod' ? undefined : ((valueAt(live, ['spec', 'selector', 'matchLabels']) ?? {}) as Labels),
    changedAt: Math.max(0, ...managedFields.map(({ time }) => Date.parse(time ?? '') || 0)),
  };
}

/** Selectors may overlap. A Deployment's pods belong to a ReplicaSet that is named after it and their template. */
export function isPodOf(pod: KubeObject, workload: { kind: string; name: string }): boolean {
  const { kind, name } = controllerOf(pod) ?? {};
  return workload.kind === 'Deployment'
    ? kind === 'ReplicaSet' && name === `${workload.name}-${pod.metadata.labels?.['pod-template-hash']}`
    : kind === workload.kind && name === workload.name;
}
