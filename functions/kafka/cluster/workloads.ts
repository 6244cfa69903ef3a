import type { Child } from 'stillpoint';
import { ACCEPTED, DATA, headlessName, labelsOf, RECORD, ROLES, type Role, setName } from '../model/names.ts';
import type { Observed } from '../model/observe.ts';
import { type ClusterRecord, replicationFor } from '../model/record.ts';
import type { KafkaCluster, KafkaContext } from '../model/spec.ts';
import { podTemplate, poolOf } from '../pods/template.ts';
import { isBroken, isRolledOut, type Roster } from './members.ts';
import { templateSize } from './storage.ts';

/**
 * The brokers' template is held until the controllers run theirs. So a bad edit stops at one controller, and a broker
 * that is evicted meanwhile comes back as it was. A broken broker ends the hold, since the edit may be what mends it.
 */
export async function statefulSets(
  { wouldRestart, now }: KafkaContext,
  cluster: KafkaCluster,
  record: ClusterRecord,
  observed: Observed,
  roster: Roster,
): Promise<Child<'StatefulSet'>[]> {
  const controllers = statefulSet(cluster, 'controller', record, observed);
  const brokers = statefulSet(cluster, 'broker', record, observed);
  const hold =
    observed.pods.length > 0 &&
    !roster.members.some((member) => member.role === 'broker' && isBroken(member, cluster.status ?? {}, now)) &&
    (!isRolledOut(roster, 'controller') || (await wouldRestart(controllers)));
  return [controllers, { ...brokers, stillpoint: { ...brokers.stillpoint, hold } }];
}

/** The default number of replicas is in every pod's settings. It follows a grown cluster when they all restart anyway. */
export async function withGrownDefaults(
  { wouldRestart }: KafkaContext,
  cluster: KafkaCluster,
  record: ClusterRecord,
  observed: Observed,
): Promise<ClusterRecord> {
  const replicationFactor = replicationFor(cluster.spec.replicas);
  if (replicationFactor <= record.replicationFactor) return record;
  const startsAnew = async (role: Role): Promise<boolean> =>
    observed.sets[role] ? wouldRestart(statefulSet(cluster, role, record, observed)) : observed.pods.length === 0;
  const mayGrow = (await Promise.all(ROLES.map(startsAnew))).every(Boolean);
  return mayGrow ? { ...record, replicationFactor, hasSmallTopics: true } : record;
}

function statefulSet(
  cluster: KafkaCluster,
  role: Role,
  record: ClusterRecord,
  { sets, uid }: Observed,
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
      template: podTemplate(cluster, role, record, uid),
      volumeClaimTemplates: [{ metadata: { name: DATA }, spec: claim }],
      // An adopted StatefulSet may say otherwise. Old API servers lack the field, so it is sent only then.
      persistentVolumeClaimRetentionPolicy: Object.values(retention).includes('Delete')
        ? { whenDeleted: 'Retain', whenScaled: 'Retain' }
        : undefined,
    },
    stillpoint: { rollOnChange: true },
  };
}

export const disruptionBudget = (cluster: KafkaCluster, role: Role): Child<'PodDisruptionBudget'> => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name: setName(cluster, role), labels: labelsOf(cluster, role) },
  spec: { maxUnavailable: 1, selector: { matchLabels: labelsOf(cluster, role) } },
});
