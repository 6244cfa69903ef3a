// How each pod of a cluster is. A pod becomes ready only when it is in sync (pods/scripts.ts).
// Health is read from the pods and never from a StatefulSet's counts, which lag behind a deletion.
import type { Live } from 'stillpoint';
import { FIRST_NODE_ID, podNames, ROLES, type Role } from '../model/names.ts';
import { hasRole, isReady, type Observed, ordinalOf } from '../model/observe.ts';
import type { ClusterRecord } from '../model/record.ts';
import type { ClusterStatus, KafkaCluster } from '../model/spec.ts';
import { pendingResize } from './storage.ts';

export interface Member {
  name: string;
  id: number;
  role: Role;
  pod?: Live<'Pod'> | undefined;
  /**
   * - `lagging` serves, and is not in sync.
   * - `recovering` is a broker that runs, and has yet to open its port. That is when it recovers its logs.
   * - `down` does not run.
   * - `absent` is going, gone or not made yet.
   */
  health: 'ready' | 'lagging' | 'recovering' | 'down' | 'absent';
  /** It needs a new pod. */
  outdated: boolean;
  /** Its claim, while the file system on that waits to grow. */
  resizing?: string | undefined;
}

export interface Roster {
  /** The controllers and then the brokers, each from the highest ordinal down. */
  members: Member[];
  /** The StatefulSets that Kubernetes has yet to take up. Until then, it would bring a deleted pod back as it was. */
  behind: Role[];
}

const REVISION = 'controller-revision-hash';
/** Most drivers grow a mounted file system, and a pod that can start does, within this time. */
const PATIENCE_MS = 5 * 60_000;

export function rosterOf(cluster: KafkaCluster, record: ClusterRecord, observed: Observed, now: Date): Roster {
  const membersOf = (role: Role): Member[] => {
    const names = podNames(cluster, role, record[role].replicas);
    const pods = observed.pods.filter((pod) => hasRole(pod, role));
    const wanted = names.map((name, ordinal): Member => {
      const pod = pods.find(({ metadata }) => metadata.name === name);
      const health = healthOf(pod, role);
      const resize = pendingResize(observed, name);
      // A pod that was made since has mounted the volume anew, so another would do no more.
      const mustRemount =
        !!resize && createdAt(pod) < resize.since && (health === 'down' || now.getTime() > resize.since + PATIENCE_MS);
      const isCurrent = pod?.metadata.labels?.[REVISION] === observed.sets[role]?.status?.updateRevision;
      const outdated = health !== 'absent' && (!isCurrent || mustRemount);
      return { name, id: FIRST_NODE_ID[role] + ordinal, role, pod, health, outdated, resizing: resize?.claim };
    });
    // A pod beyond the count is on its way out, and holds up the others until it has gone.
    const surplus = pods
      .filter(({ metadata }) => !names.includes(metadata.name) && metadata.labels?.[REVISION])
      .map((pod): Member => {
        const id = FIRST_NODE_ID[role] + ordinalOf(pod);
        return { name: pod.metadata.name, id, role, health: 'absent', outdated: false };
      });
    return [...wanted.reverse(), ...surplus];
  };
  return { members: ROLES.flatMap(membersOf), behind: ROLES.filter((role) => !hasSeenItsSpec(observed.sets[role])) };
}

export const isRolledOut = ({ members, behind }: Roster, role: Role): boolean =>
  !behind.includes(role) && members.every((one) => one.role !== role || (one.health === 'ready' && !one.outdated));

/** It is unwell, and not merely on its way up. */
export function isBroken({ id, health, pod }: Member, { survey }: ClusterStatus, now: Date): boolean {
  if (health === 'absent') return false;
  if (health === 'ready') return !!survey?.lagging?.includes(id);
  const { phase, conditions = [] } = pod?.status ?? {};
  const hasNoNode = conditions.some(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const cannotStart = /BackOff|Err|Invalid/.test(kafkaStatusOf(pod)?.state?.waiting?.reason ?? '');
  const hasCrashed = health === 'down' && phase !== 'Pending';
  return hasNoNode || cannotStart || hasCrashed || now.getTime() > createdAt(pod) + PATIENCE_MS;
}

const createdAt = (pod: Live<'Pod'> | undefined): number => Date.parse(pod?.metadata.creationTimestamp ?? '');

const kafkaStatusOf = (pod: Live<'Pod'> | undefined) =>
  pod?.status?.containerStatuses?.find(({ name }) => name === 'kafka');

function healthOf(pod: Live<'Pod'> | undefined, role: Role): Member['health'] {
  if (!pod || pod.metadata.deletionTimestamp) return 'absent';
  if (isReady(pod)) return 'ready';
  const { started, state } = kafkaStatusOf(pod) ?? {};
  if (started) return 'lagging';
  return role === 'broker' && state?.running ? 'recovering' : 'down';
}

const hasSeenItsSpec = (set: Live<'StatefulSet'> | undefined): boolean =>
  !!set?.status?.updateRevision && set.status.observedGeneration === set.metadata.generation;
