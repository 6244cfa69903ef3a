// Why a pod does not run, from its status and its Events. The words stay the same while the trouble does, so they have
// no counts and no times. Nor do they quote a container, a runtime or a registry, any of which may print a secret.
import { type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { conditionOf, type KubeObject } from '../kube/objects.ts';
import { containersOf, podSpecOf } from './pod-template.ts';

export interface Trouble {
  /** Follows the name of the pod, or of its workload, in a sentence. */
  words: string;
  /** The pod has got as far as its containers, so no further trouble hides behind this one. */
  isLast?: boolean;
}

// After a run of this length the kubelet forgets that a container has crashed.
const HEALTHY_RUN_MS = 10 * 60_000;
const PULL_REASONS = ['ErrImagePull', 'ImagePullBackOff', 'RegistryUnavailable', 'SignatureValidationFailed'];
const NORMAL_WAITS = ['ContainerCreating', 'PodInitializing'];

const textAt = (root: unknown, ...path: string[]): string => String(valueAt(root, path) ?? '');
const timeAt = (root: unknown, ...path: string[]): number => Date.parse(textAt(root, ...path)) || 0;

export const createdAt = (object: KubeObject): number => timeAt(object, 'metadata', 'creationTimestamp');
export const unreadySince = (pod: KubeObject): number =>
  Math.max(createdAt(pod), timeAt(conditionOf(pod, 'Ready'), 'lastTransitionTime'));

export const claimsOf = (pod: KubeObject): string[] =>
  recordsAt(pod, ['spec', 'volumes']).flatMap((volume) => textAt(volume, 'persistentVolumeClaim', 'claimName') || []);

const statusesOf = (pod: KubeObject): JsonObject[] => [
  ...recordsAt(pod, ['status', 'initContainerStatuses']),
  ...recordsAt(pod, ['status', 'containerStatuses']),
];

/** On its node, with no container begun. Only its Events say what for. */
export const isBeingSetUp = (pod: KubeObject): boolean =>
  !!valueAt(pod, ['spec', 'nodeName']) &&
  statusesOf(pod).every((status) => NORMAL_WAITS.includes(textAt(status, 'state', 'waiting', 'reason')));

export function troubleInStatus(pod: KubeObject, now: number): Trouble | undefined {
  if (textAt(pod, 'status', 'phase') === 'Failed') return { words: `has failed${whyItFailed(pod)}`, isLast: true };
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    const why = (scheduled.message ?? '').replace(/[\s.]*(no new claims to deallocate|preemption:).*/s, '');
    return { words: `cannot be scheduled (${scheduled.reason})${why && `: ${why}`}` };
  }
  return statusesOf(pod)
    .map((status) => troubleOfContainer(pod, status, now))
    .find(Boolean);
}

function describeExit(name: unknown, exit: unknown): string {
  const reason = textAt(exit, 'reason');
  const why = ['', 'Error', 'Completed'].includes(reason) ? '' : ` (${reason})`;
  return `container ${name} exited with code ${textAt(exit, 'exitCode')}${why}`;
}

function whyItFailed(pod: KubeObject): string {
  const reason = textAt(pod, 'status', 'reason');
  if (reason) return ` (${reason})`;
  const failed = statusesOf(pod).find((status) => valueAt(status, ['state', 'terminated', 'exitCode']));
  return failed ? `: ${describeExit(failed.name, valueAt(failed, ['state', 'terminated']))}` : '';
}

function troubleOfContainer(pod: KubeObject, status: JsonObject, now: number): Trouble | undefined {
  const { name } = status;
  const reason = textAt(status, 'state', 'waiting', 'reason');
  const image = containersOf(podSpecOf(pod)).find((container) => container.name === name)?.image;
  if (PULL_REASONS.includes(reason))
    return { words: `cannot pull the image ${image} (ImagePullBackOff)`, isLast: true };
  const crash = lastCrash(pod, status, now);
  if (crash) return { words: `keeps crashing (CrashLoopBackOff): ${describeExit(name, crash)}`, isLast: true };
  if (!reason || NORMAL_WAITS.includes(reason)) return undefined;
  // The kubelet's own words, which name a Secret or a key that is missing.
  const why = reason === 'CreateContainerConfigError' ? textAt(status, 'state', 'waiting', 'message') : '';
  return { words: `cannot start container ${name} (${reason})${why && `: ${why}`}` };
}

/** The same exit, whether the container is waiting, has just ended, or is running once more. */
function lastCrash(pod: KubeObject, status: JsonObject, now: number): unknown {
  const [ended, before] = ['state', 'lastState'].map((field) => valueAt(status, [field, 'terminated']));
  const restarts = Number(status.restartCount ?? 0);
  const reason = textAt(status, 'state', 'waiting', 'reason');
  if (reason) return ['CrashLoopBackOff', 'RunContainerError'].includes(reason) ? before : undefined;
  if (status.ready) return undefined;
  if (ended) {
    const isInit = recordsAt(pod, ['status', 'initContainerStatuses']).includes(status);
    const isDone = !valueAt(ended, ['exitCode']) && (isInit || textAt(pod, 'spec', 'restartPolicy') !== 'Always');
    return restarts > 0 && !isDone ? ended : undefined;
  }
  const [startedAt, finishedAt] = [timeAt(before, 'startedAt'), timeAt(before, 'finishedAt')];
  return restarts > 1 && finishedAt - startedAt < HEALTHY_RUN_MS && now - finishedAt < HEALTHY_RUN_MS
    ? before
    : undefined;
}

export const lastSeenAt = (event: KubeObject): number =>
  timeAt(event, 'series', 'lastObservedTime') || timeAt(event, 'lastTimestamp') || timeAt(event, 'eventTime');

// The kubelet reports a failed mount again at least this often.
const MOUNT_RETRY_MS = 6 * 60_000;
const MISSING_MOUNT = /(secret|configmap) "[^"]+" not found|(configmap )?references non-existent \w+ key: \S+/;
const SETUP_FAILURES = {
  FailedAttachVolume: 'cannot attach a volume',
  FailedMount: 'cannot mount a volume',
  FailedCreatePodSandBox: 'cannot be set up on its node',
};

/** For a pod that `isBeingSetUp`. It has overcome all that went wrong before it began to pull an image. */
export function troubleInEvents(events: readonly KubeObject[]): Trouble | undefined {
  if (events.some(({ reason }) => reason === 'Pulling' || reason === 'Pulled')) return undefined;
  // One that has stopped recurring, while another goes on, has been mended.
  const since = Math.max(...events.map(lastSeenAt)) - MOUNT_RETRY_MS;
  const [missing] = events
    .filter((event) => event.reason === 'FailedMount' && lastSeenAt(event) >= since)
    .flatMap(({ message }) => MISSING_MOUNT.exec(String(message))?.[0] ?? [])
    .sort();
  if (missing) return { words: `cannot mount a volume (FailedMount): ${missing}` };
  const failure = Object.entries(SETUP_FAILURES).find(([reason]) => events.some((event) => event.reason === reason));
  return failure && { words: `${failure[1]} (${failure[0]})` };
}

/** Leaves out the generated name of the pod, how much of a quota is used, and a webhook's own words. */
export function troubleToCreate(refusal: string): Trouble {
  const why = refusal
    .replace(/^(Error creating|create Pod \S+ in StatefulSet \S+ failed error): /i, '')
    .replace(/^pods? "[^"]*" is (forbidden|invalid): /i, '')
    .replace(/, used: \S+(?=, limited)/, '')
    .replace(/(?<=denied (the )?request).*/s, '');
  return { words: `cannot create a pod (FailedCreate): ${why}` };
}
