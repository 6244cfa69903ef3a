// The other objects that a pod's spec names.
import { type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { type KubeObject, objectKey } from '../kube/objects.ts';
import { containersOf, runningPodsPath } from './pod-template.ts';

export interface Mount {
  kind: 'ConfigMap' | 'Secret';
  name: string;
  /** All of them, if left out. */
  keys?: string[];
  optional: boolean;
}

export function mountsOf(podSpec: JsonObject): Mount[] {
  const volumes = recordsAt(podSpec, ['volumes']);
  const sources = [
    ...volumes,
    ...volumes.flatMap((volume) => recordsAt(volume, ['projected', 'sources'])),
    ...containersOf(podSpec).flatMap((container) => [
      ...recordsAt(container, ['envFrom']),
      ...recordsAt(container, ['env']).map(({ valueFrom }) => valueFrom),
    ]),
  ];
  return sources.flatMap((source) =>
    Object.entries(source ?? {}).flatMap(([field, reference]): Mount[] => {
      const kind = /^(configMap|secret)(Ref|KeyRef)?$/.exec(field)?.[1];
      const name = reference?.name ?? reference?.secretName;
      if (!kind || !name) return [];
      const keys = reference.key ? [reference.key] : recordsAt(reference, ['items']).map(({ key }) => String(key));
      const optional = !!reference.optional;
      return [{ kind: kind === 'secret' ? 'Secret' : 'ConfigMap', name, optional, ...(keys.length > 0 && { keys }) }];
    }),
  );
}

/** The `objectKey` of each that an object's running pods need. Undefined if it has no such pods. */
export function usedByPods(object: KubeObject): string[] | undefined {
  const path = runningPodsPath(object);
  if (!path) return undefined;
  const spec = (valueAt(object, object.kind === 'Pod' ? path : [...path, 'spec']) ?? {}) as JsonObject;
  const named = [
    ...mountsOf(spec),
    ...recordsAt(spec, ['imagePullSecrets']).map(({ name }) => ({ kind: 'Secret', name })),
    ...recordsAt(spec, ['volumes']).map((volume) => ({
      kind: 'PersistentVolumeClaim',
      name: valueAt(volume, ['persistentVolumeClaim', 'claimName']),
    })),
    { kind: 'ServiceAccount', name: spec.serviceAccountName },
  ];
  const { namespace } = object.metadata;
  return named.flatMap(({ kind, name }) =>
    typeof name === 'string' ? objectKey({ apiVersion: 'v1', kind, namespace, name }) : [],
  );
}
