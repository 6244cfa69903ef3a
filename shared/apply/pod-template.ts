import { isRecord, type JsonObject, type JsonPath, recordsAt, valueAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type TypeRef } from '../kube/objects.ts';

const TEMPLATE = ['spec', 'template'];
const TEMPLATE_PATHS: Record<string, JsonPath> = {
  '/Pod': [],
  '/PodTemplate': ['template'],
  '/ReplicationController': TEMPLATE,
  'apps/DaemonSet': TEMPLATE,
  'apps/Deployment': TEMPLATE,
  'apps/ReplicaSet': TEMPLATE,
  'apps/StatefulSet': TEMPLATE,
  'batch/CronJob': ['spec', 'jobTemplate', ...TEMPLATE],
  'batch/Job': TEMPLATE,
};

/** Where a built-in kind keeps the metadata and spec of its pods. */
export const podTemplatePath = (type: TypeRef): JsonPath | undefined => TEMPLATE_PATHS[kindKey(type)];

export function podSpecOf(object: KubeObject): JsonObject | undefined {
  const path = podTemplatePath(object);
  const spec = path && valueAt(object, [...path, 'spec']);
  return isRecord(spec) ? spec : undefined;
}

export const containersOf = (podSpec: JsonObject | undefined): JsonObject[] => [
  ...recordsAt(podSpec, ['initContainers']),
  ...recordsAt(podSpec, ['containers']),
];

const RESTARTING_KINDS = ['apps/DaemonSet', 'apps/Deployment', 'apps/StatefulSet'];

/**
 * The part of an object from which running pods are made. Under `OnDelete` it counts too, since whoever chooses that
 * restarts the pods themselves. A custom kind is taken to roll its pods if it has a template where a Deployment does.
 */
export function runningPodsPath(object: KubeObject): JsonPath | undefined {
  if (kindKey(object) === '/Pod') return ['spec'];
  const hasTemplate = !podTemplatePath(object) && Array.isArray(valueAt(object, [...TEMPLATE, 'spec', 'containers']));
  return RESTARTING_KINDS.includes(kindKey(object)) || hasTemplate ? TEMPLATE : undefined;
}
