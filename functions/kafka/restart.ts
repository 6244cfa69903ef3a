// Chooses the next pod to replace. A pod becomes ready only when it is in sync (scripts.ts), and the survey says which
// brokers have fallen behind since.
// Health is read from the pods and never from a StatefulSet's counts, which lag behind a deletion.
import type { Live } from 'stillpoint';
import { podNames, ROLES, type Role, setName } from './names.ts';
import { hasRole, isReady, type Observed, readyCondition } from './observe.ts';
import type { ClusterRecord } from './record.ts';
import type { KafkaCluster } from './spec.ts';

interface Member {
  name: string;
  role: Role;
  pod?: Live<'Pod'>;
  /** `lagging` serves but is not in sync; `down` does not serve; `absent` is going, gone or not made yet. */
  health: 'ready' | 'lagging' | 'down' | 'absent';
  outdated: boolean;
}

export interface Step {
  replace?: Live<'Pod'> | undefined;
  /** Undefined when every pod is current and in sync. */
  message?: string;
}

export function nextStep(cluster: KafkaCluster, record: ClusterRecord, observed: Observed): Step {
  const behind = ROLES.find((role) => !hasSeenItsSpec(observed.sets[role]));
  // Until then its revision is stale, and it would bring a deleted pod back as it was.
  if (behind) return { message: `Waiting for Kubernetes to take up StatefulSet ${setName(cluster, behind)}` };

  const members = ROLES.flatMap((role) => membersOf(cluster, role, record, observed));
  const outdated = members.filter((member) => member.outdated);
  const unready = members.filter(({ health }) => health !== 'ready');
  const next =
    outdated.find(({ health }) => health === 'down') ??
    outdated.find((member) => member.health === 'lagging' && unready.every((other) => mayGoBeside(member, other)));
  if (next) return restart(next);
  if (unready.length > 0)
    return waitFor(
      unready.map(({ name }) => name),
      outdated,
    );
  return amongReady(cluster, outdated);
}

export const isRolledOut = (cluster: KafkaCluster, record: ClusterRecord, observed: Observed): boolean =>
  ROLES.every(
    (role) =>
      hasSeenItsSpec(observed.sets[role]) &&
      membersOf(cluster, role, record, observed).every(({ health, outdated }) => health === 'ready' && !outdated),
  );

function amongReady(cluster: KafkaCluster, outdated: Member[]): Step {
  const { survey: { lagging = [], unreachable } = {}, metadataVersion } = cluster.status ?? {};
  // An operator that runs outside Kubernetes never reaches Kafka, and has only readiness to go by.
  if (unreachable && metadataVersion && outdated.length > 0)
    return { message: `Waiting to ask Kafka before the next restart: ${unreachable}` };
  const behind = lagging.map((id) => `${setName(cluster, 'broker')}-${id}`);
  const next = outdated.find(({ name }) => behind.every((other) => other === name));
  if (next) return restart(next);
  return behind.length > 0 ? waitFor(behind, outdated) : {};
}

const restart = ({ pod, name }: Member): Step => ({ replace: pod, message: `Restarting pod ${name}` });

function waitFor(names: string[], outdated: Member[]): Step {
  const shown = `${names.slice(0, 5).join(', ')}${names.length > 5 ? ' and others' : ''}`;
  const queue = outdated.length > 0 ? `, with ${outdated.length} more to restart` : '';
  return { message: `Waiting for ${shown} to be in sync${queue}` };
}

function healthOf(pod: Live<'Pod'> | undefined): Member['health'] {
  if (!pod || pod.metadata.deletionTimestamp) return 'absent';
  if (isReady(pod)) return 'ready';
  return pod.status?.containerStatuses?.some(({ name, started }) => name === 'kafka' && started) ? 'lagging' : 'down';
}

const hasSeenItsSpec = (set: Live<'StatefulSet'> | undefined): boolean =>
  !!set?.status?.updateRevision && set.status.observedGeneration === set.metadata.generation;

/** The highest ordinal first. A pod beyond the count is on its way out, and holds up the others until it has gone. */
function membersOf(cluster: KafkaCluster, role: Role, record: ClusterRecord, { sets, pods }: Observed): Member[] {
  const names = podNames(cluster, role, record[role].replicas).reverse();
  const byName = new Map(pods.filter((pod) => hasRole(pod, role)).map((pod) => [pod.metadata.name, pod]));
  const leaving = [...byName].filter(
    ([name, { metadata }]) => !names.includes(name) && metadata.labels?.['controller-revision-hash'],
  );
  return [
    ...names.map((name): Member => {
      const pod = byName.get(name);
      const health = healthOf(pod);
      const isCurrent = pod?.metadata.labels?.['controller-revision-hash'] === sets[role]?.status?.updateRevision;
      return { name, role, pod, health, outdated: health !== 'absent' && !isCurrent };
    }),
    ...leaving.map(([name]): Member => ({ name, role, health: 'absent', outdated: false })),
  ];
}

/**
 * Whether a pod that serves, but is out of sync, may be stopped while `other` is not ready either. Waiting for `other`
 * could take for ever, since a bad setting can keep every pod out of sync until all are replaced.
 */
function mayGoBeside(member: Member, other: Member): boolean {
  // Brokers depend on the quorum, and the quorum does not depend on them.
  if (member.role !== other.role) return member.role === 'controller';
  if (other.health !== 'lagging') return false;
  const laggingSince = readyCondition(member.pod)?.lastTransitionTime ?? '';
  // If it fell behind only after `other` was replaced, it is no older fault, and gets the time to recover.
  return other.outdated || laggingSince <= (other.pod?.metadata.creationTimestamp ?? '');
}
