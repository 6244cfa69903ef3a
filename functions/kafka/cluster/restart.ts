// Chooses the next pod to replace, by the pods' health and by what Kafka says of those that are ready. Pure.
import type { Live } from 'stillpoint';
import { ROLES } from '../model/names.ts';
import { readyCondition } from '../model/observe.ts';
import type { ClusterStatus } from '../model/spec.ts';
import type { Member, Roster } from './members.ts';

export interface Step {
  replace?: Live<'Pod'> | undefined;
  /** Undefined when every pod is current and in sync. */
  message?: string;
}

/** Kafka's answers allow a restart for this long. A pod's readiness can be a minute old. */
const ANSWERS_LAST_MS = 20_000;

export function nextStep({ members, behind }: Roster, status: ClusterStatus, now: Date): Step {
  if (behind.length > 0) return { message: `Waiting for Kubernetes to take up the StatefulSet of the ${behind[0]}s` };
  const outdated = members.filter((member) => member.outdated);
  const unready = members.filter(({ health }) => health !== 'ready');
  if (unready.length === 0) return amongReady(members, status, now);

  // Beside one of these, a pod that is not ready may still make the majority, or have a partition's only copy in sync.
  const shaky = members.filter((member) => member.health === 'ready' && lags(member, status));
  const mayGo = (member: Member): boolean =>
    shaky.every(({ role }) => role !== member.role) && unready.every((other) => mayGoBeside(member, other));
  const next =
    outdated.find(({ health }) => health === 'down') ??
    outdated.find((member) => member.health === 'lagging' && mayGo(member));
  return next ? restart(next) : waitFor([...unready, ...shaky], outdated);
}

const lags = ({ id }: Member, { survey }: ClusterStatus): boolean =>
  !!(survey?.lagging?.includes(id) || survey?.quorum?.lagging.includes(id));

function amongReady(members: Member[], status: ClusterStatus, now: Date): Step {
  const { survey = {}, rebalance, metadataVersion } = status;
  const { quorum, unreachable, askedAt = '' } = survey;
  const outdated = members.filter((member) => member.outdated);
  const behind = members.filter((member) => lags(member, status));
  const rank = ({ id, role }: Member): number => (role === 'broker' ? 2 : Number(id === quorum?.leader));
  // The active controller is the last of its role, so that the quorum elects only once.
  const next = outdated.toSorted((a, b) => rank(a) - rank(b)).find((one) => behind.every((other) => other === one));
  if (!next) return behind.length > 0 ? waitFor(behind, outdated) : {};

  // An operator that runs outside Kubernetes never reaches Kafka, and has only readiness to go by.
  if (!metadataVersion) return restart(next);
  if (rebalance?.moving && !unreachable)
    return { message: `Waiting for partitions to arrive before ${next.name} restarts` };
  if (now.getTime() - Date.parse(askedAt) < ANSWERS_LAST_MS) return restart(next);
  return { message: `Waiting to ask Kafka before the next restart${unreachable ? `: ${unreachable}` : ''}` };
}

const restart = ({ pod, name }: Member): Step => ({ replace: pod, message: `Restarting pod ${name}` });

function waitFor(members: Member[], outdated: Member[]): Step {
  const shown = members.slice(0, 5);
  const names = `${shown.map(({ name }) => name).join(', ')}${members.length > shown.length ? ' and others' : ''}`;
  const role = ROLES.find((role) => outdated.some((member) => member.role === role));
  const count = outdated.filter((member) => member.role === role).length;
  const queue = role ? `, with ${count} more of the ${role}s to restart` : '';
  return { message: [`Waiting for ${names} to be in sync${queue}`, ...shown.flatMap(remarkOn)].join('. ') };
}

function remarkOn({ name, health, outdated, resizing }: Member): string | [] {
  if (resizing) return `Claim ${resizing} has grown, and its file system waits to be resized when a pod mounts it`;
  return health === 'recovering' && outdated ? `${name} may be recovering its logs, and is left to finish` : [];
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
