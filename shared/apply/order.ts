// What must be in the cluster before what.
import { isPermanent } from '../definition/permanent-error.ts';
import { hasCode, MissingKindError, messageOf } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { groupOf, type KubeObject, kindKey, type TypeRef } from '../kube/objects.ts';

const RBAC = 'rbac.authorization.k8s.io';
const CRD = 'apiextensions.k8s.io/CustomResourceDefinition';

// Each wave holds what later ones need in order to be admitted or to start. Other kinds go last.
const WAVES = [
  ['/Namespace', CRD],
  [
    '/ConfigMap',
    '/LimitRange',
    '/ResourceQuota',
    '/Secret',
    '/Service',
    '/ServiceAccount',
    `${RBAC}/ClusterRole`,
    `${RBAC}/Role`,
    'networking.k8s.io/NetworkPolicy',
    'node.k8s.io/RuntimeClass',
    'scheduling.k8s.io/PriorityClass',
    'storage.k8s.io/StorageClass',
  ],
  ['/PersistentVolume', '/PersistentVolumeClaim', `${RBAC}/ClusterRoleBinding`, `${RBAC}/RoleBinding`],
];

const WAVE_OF = new Map(WAVES.flatMap((kinds, wave) => kinds.map((kind) => [kind, wave] as const)));

export const waveOf = (type: TypeRef): number => WAVE_OF.get(kindKey(type)) ?? WAVES.length;

/** Groups items so that each group can go out in parallel, once the one before it is done. */
export function inWaves<Item>(items: readonly Item[], typeOf: (item: Item) => TypeRef): Item[][] {
  const waves = Array.from({ length: WAVES.length + 1 }, (): Item[] => []);
  for (const item of items) waves[waveOf(typeOf(item))]?.push(item);
  return waves.filter((wave) => wave.length > 0);
}

/** Whether the dry run of an object may have failed only because another one has not been written yet. */
export function mayWaitFor(object: KubeObject, error: unknown, other: KubeObject): boolean {
  const { name, namespace } = other.metadata;
  // Admission answers so. What is invalid in itself stays invalid.
  const isUnadmitted = hasCode(error, 403) || hasCode(error, 404);
  switch (kindKey(other)) {
    case CRD: {
      const defined = `${valueAt(other, ['spec', 'group'])}/${valueAt(other, ['spec', 'names', 'kind'])}`;
      return defined === kindKey(object) && (isUnadmitted || isPermanent(error) || error instanceof MissingKindError);
    }
    case '/Namespace':
      return isUnadmitted && object.metadata.namespace === name;
    case '/LimitRange':
    case '/ResourceQuota':
      return (
        isUnadmitted && object.metadata.namespace === namespace && !/^(LimitRange|ResourceQuota)$/.test(object.kind)
      );
    default: {
      if (!isUnadmitted || waveOf(other) >= waveOf(object)) return false;
      if (namespace && namespace !== object.metadata.namespace) return false;
      if (groupOf(object) === RBAC)
        return other.kind === valueAt(object, ['roleRef', 'kind']) && name === valueAt(object, ['roleRef', 'name']);
      const words = messageOf(error)
        .toLowerCase()
        .split(/[^\w.:-]+/);
      return words.includes(other.kind.toLowerCase()) && words.includes(name);
    }
  }
}
