import type { ChildOptions } from '../definition/definition.ts';
import { valueAt } from '../kube/json.ts';
import { type Condition, conditionOf, type KubeObject, kindKey, type LiveObject } from '../kube/objects.ts';

export interface Readiness {
  /** `failed` will not mend by waiting. */
  state: 'ready' | 'progressing' | 'failed';
  /** Follows the object's name in a sentence. */
  message?: string;
  /** The class of a claim that no pod has asked for yet. See `givenStorageClasses`. */
  storageClass?: string;
}

export const READY: Readiness = { state: 'ready' };

const SELECTED_NODE = 'volume.kubernetes.io/selected-node';

const progressing = (message: string): Readiness => ({ state: 'progressing', message });
const failed = (message: string): Readiness => ({ state: 'failed', message });
const explain = ({ message, reason }: Condition): string => (message || reason ? `: ${message || reason}` : '');
const BEHIND = progressing('has not seen its latest change');
const count = (object: KubeObject, field: string): number => Number(valueAt(object, ['status', field]) ?? 0);
const replicas = (object: KubeObject): number => Number(valueAt(object, ['spec', 'replicas']) ?? 1);
const phase = (object: KubeObject): unknown => valueAt(object, ['status', 'phase']);

/** Some controllers, such as Argo Rollouts, write the generation as text. A hash in its place says nothing. */
function isOutdated({ metadata }: KubeObject, report: unknown): boolean {
  const observed = String(valueAt(report, ['observedGeneration']));
  return /^\d+$/.test(observed) && Number(observed) < (metadata.generation ?? 0);
}

/** Whether the controller of a workload, or a pod's scheduler or node, has reported on it as it is. */
export function hasSeenItsSpec(object: KubeObject): boolean {
  const reports = ['observedGeneration', 'startTime', 'conditions'].some((field) => valueAt(object, ['status', field]));
  return reports && !isOutdated(object, object.status);
}

function whenTrue(object: KubeObject, type: string): Condition | undefined {
  const condition = conditionOf(object, type);
  return condition?.status === 'True' ? condition : undefined;
}

/** The first count that falls short, as `[status field, number wanted, what it counts]`. */
function shortfall(object: KubeObject, counts: [string, number, string][]): Readiness {
  if (valueAt(object, ['status', 'observedGeneration']) === undefined) return progressing('has not started');
  const short = counts.find(([field, wanted]) => count(object, field) < wanted);
  return short ? progressing(`has ${count(object, short[0])} of ${short[1]} pods ${short[2]}`) : READY;
}

function byCondition(object: KubeObject, type: string): Readiness {
  const condition = conditionOf(object, type);
  if (condition?.status !== 'True') return progressing(`is not ${type}${condition ? explain(condition) : ''}`);
  return isOutdated(object, condition) ? BEHIND : READY;
}

const BY_KIND: Record<string, (object: KubeObject) => Readiness> = {
  'apps/Deployment': (object) => {
    const progress = conditionOf(object, 'Progressing');
    if (progress?.reason === 'ProgressDeadlineExceeded') return failed(`is stuck${explain(progress)}`);
    const wanted = replicas(object);
    const counted = shortfall(object, [
      ['updatedReplicas', wanted, 'updated'],
      ['availableReplicas', wanted, 'available'],
    ]);
    const [all, available] = [count(object, 'replicas'), count(object, 'availableReplicas')];
    if (counted !== READY || all <= wanted) return counted;
    // Old pods count as available too.
    return progressing(available < all ? 'is waiting for its new pods' : 'is stopping old pods');
  },
  'apps/StatefulSet': (object) => {
    const strategy = valueAt(object, ['spec', 'updateStrategy']);
    const held = Number(valueAt(strategy, ['rollingUpdate', 'partition']) ?? 0);
    return shortfall(object, [
      ['updatedReplicas', valueAt(strategy, ['type']) === 'OnDelete' ? 0 : replicas(object) - held, 'updated'],
      ['readyReplicas', replicas(object), 'ready'],
    ]);
  },
  'apps/DaemonSet': (object) => {
    const wanted = count(object, 'desiredNumberScheduled');
    const onDelete = valueAt(object, ['spec', 'updateStrategy', 'type']) === 'OnDelete';
    return shortfall(object, [
      ['updatedNumberScheduled', onDelete ? 0 : wanted, 'updated'],
      ['numberAvailable', wanted, 'available'],
    ]);
  },
  'apps/ReplicaSet': (object) => shortfall(object, [['availableReplicas', replicas(object), 'available']]),
  'batch/Job': (object) => {
    const failure = whenTrue(object, 'Failed');
    if (failure) return failed(`failed${explain(failure)}`);
    return whenTrue(object, 'Complete') ? READY : progressing('is not complete');
  },
  '/Pod': (object) => {
    if (phase(object) === 'Failed') return failed('failed');
    return phase(object) === 'Succeeded' ? READY : byCondition(object, 'Ready');
  },
  '/PersistentVolumeClaim': (object) => {
    if (phase(object) === 'Lost') return failed('has lost its volume');
    if (phase(object) === 'Bound') return READY;
    const isAskedFor = object.metadata.annotations?.[SELECTED_NODE] || valueAt(object, ['spec', 'volumeName']);
    const storageClass = valueAt(object, ['spec', 'storageClassName']);
    const unbound = progressing('is not bound');
    return !isAskedFor && typeof storageClass === 'string' ? { ...unbound, storageClass } : unbound;
  },
  '/Service': (object) => {
    const isBalanced = valueAt(object, ['spec', 'type']) === 'LoadBalancer';
    const hasAddress = valueAt(object, ['status', 'loadBalancer', 'ingress', 0]);
    return isBalanced && !hasAddress ? progressing('has no load balancer address') : READY;
  },
  'apiextensions.k8s.io/CustomResourceDefinition': (object) => byCondition(object, 'Established'),
};

/** An object that reports nothing is ready, unless `readyWhen` names a condition to wait for. */
function byConvention(object: KubeObject, readyWhen?: string): Readiness {
  const stalled = whenTrue(object, 'Stalled');
  if (stalled) return isOutdated(object, stalled) ? BEHIND : failed(`is stalled${explain(stalled)}`);
  const type = readyWhen ?? ['Ready', 'Available'].find((name) => conditionOf(object, name));
  if (type) return byCondition(object, type);
  return whenTrue(object, 'Reconciling') ? progressing('is reconciling') : READY;
}

/** A test that trips over a status which is not there yet has its answer. */
function byTest(object: LiveObject, test: (live: LiveObject) => unknown): Readiness {
  try {
    const verdict = test(structuredClone(object));
    if (verdict instanceof Promise) return failed('has a readyWhen that is async');
    return verdict ? READY : progressing('does not meet its readyWhen');
  } catch (error) {
    return progressing(`does not meet its readyWhen, which threw${error instanceof Error ? ` a ${error.name}` : ''}`);
  }
}

export function readinessOf(object: KubeObject, readyWhen?: ChildOptions['readyWhen']): Readiness {
  if (typeof readyWhen === 'function') {
    const verdict = byTest(object as LiveObject, readyWhen);
    // A test that passes on the strength of a status has to wait for that to be current. `() => true` does not.
    const { status, ...withoutStatus } = object as LiveObject;
    const isPremature = verdict === READY && isOutdated(object, status) && byTest(withoutStatus, readyWhen) !== READY;
    return isPremature ? BEHIND : verdict;
  }
  if (object.metadata.deletionTimestamp) return progressing('is being deleted');
  if (isOutdated(object, object.status)) return BEHIND;
  const check = readyWhen ? undefined : BY_KIND[kindKey(object)];
  return check ? check(object) : byConvention(object, readyWhen);
}

/** A claim whose class binds only for a pod is as ready as it can be. To wait for it would hold that pod back. */
export function givenStorageClasses(readiness: Readiness, classes: readonly KubeObject[]): Readiness {
  const named = classes.find(({ metadata }) => metadata.name === readiness.storageClass);
  return named?.volumeBindingMode === 'WaitForFirstConsumer' ? READY : readiness;
}
