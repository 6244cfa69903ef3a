import type { Child } from 'stillpoint';
import { ACCEPTED, DATA, headlessName, labelsOf, RECORD, type Role, setName } from './names.ts';
import type { Observed } from './observe.ts';
import { podTemplate, poolOf } from './pod.ts';
import type { ClusterRecord } from './record.ts';
import type { KafkaCluster } from './spec.ts';
import { templateSize } from './storage.ts';

export function statefulSet(
  cluster: KafkaCluster,
  role: Role,
  record: ClusterRecord,
  { sets }: Observed,
  certificates: string | undefined,
): Child<'StatefulSet'> {
  const labels = labelsOf(cluster, role);
  const annotations =
    role === 'broker' ? { [RECORD]: JSON.stringify(record), [ACCEPTED]: JSON.stringify(cluster.spec) } : undefined;
  const claim = {
    accessModes: ['ReadWriteOnce'],
    storageClassName: poolOf(cluster, role).storage.class,
    resources: { requests: { storage: templateSize(sets[role]) ?? record[role].size } },
  };
  const retention = sets[role]?.spec?.persistentVolumeClaimRetentionPolicy ?? {};
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: setName(cluster, role), labels, annotations },
    spec: {
      replicas: record[role].replicas,
      serviceName: headlessName(cluster, role),
      selector: { matchLabels: labels },
      // In order, the first pod would wait for a quorum that cannot form.
      podManagementPolicy: 'Parallel',
      // Kubernetes would roll both StatefulSets at once. See restart.ts.
      updateStrategy: { type: 'OnDelete' },
      template: podTemplate(cluster, role, record, certificates),
      volumeClaimTemplates: [{ metadata: { name: DATA }, spec: claim }],
      // An adopted StatefulSet may say otherwise. Old API servers lack the field, so it is sent only then.
      persistentVolumeClaimRetentionPolicy: Object.values(retention).includes('Delete')
        ? { whenDeleted: 'Retain', whenScaled: 'Retain' }
        : undefined,
    },
  };
}

export const disruptionBudget = (cluster: KafkaCluster, role: Role): Child<'PodDisruptionBudget'> => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name: setName(cluster, role), labels: labelsOf(cluster, role) },
  spec: { maxUnavailable: 1, selector: { matchLabels: labelsOf(cluster, role) } },
});
