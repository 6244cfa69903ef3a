// The bound on a wave, from the writes to workloads. It reads neither the rollout's state nor a parent's ledger.
import { RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import { sameJson } from '../../shared/kube/json.ts';
import { conditionOf, describe, type LiveObject, refOf } from '../../shared/kube/objects.ts';
import type { Entry, History } from './history.ts';
import { isRunning } from './pods.ts';
import { BAD, commandFor, commandOf, MAX_WAVE } from './tenant.ts';

/** A new pod template. All numbers are versions. */
interface Restart {
  entry: Entry;
  at: number;
  /** A release alone caused it, and the pods were not broken already. An edit or a mend need not wait for a wave. */
  needsWave: boolean;
  /** Only then does the next wave wait for it. */
  wasReady: boolean;
  readyAt: number;
  /** When it was ready, or was deleted. */
  endedAt: number;
}

/** From the installation of a release with another command. */
interface Rollout {
  command: string;
  at: number;
  restarts: Restart[];
}

/** A request of the function's that failed says nothing against a tenant whose pods run. */
function isWell(tenant: LiveObject, workload: LiveObject) {
  const { status, reason } = conditionOf(tenant, 'Ready') ?? {};
  return status === 'True' || (['Timeout', 'ApiError', 'Conflict'].includes(reason) && isRunning(workload));
}

function restartIn(entries: Entry[], entry: Entry): Restart {
  const { object, previous, at } = entry;
  const besideCommand = ({ spec: { template } }: LiveObject) => [template.metadata, template.spec.containers[0].image];
  const namesakes = entries.filter((one) => one.object.metadata.name === object.metadata.name);
  const tenant = namesakes.findLast((one) => one.object.kind === 'Tenant' && one.at < at)?.object;
  const readyAt =
    namesakes.find((one) => one.at > at && one.object.metadata.uid === object.metadata.uid && isRunning(one.object))
      ?.at ?? Infinity;
  const leaving = namesakes.find(
    (one) => one.at > at && (one.type === 'DELETED' || one.object.metadata.deletionTimestamp),
  );
  return {
    entry,
    at,
    needsWave: commandOf(previous.object) !== BAD && sameJson(besideCommand(object), besideCommand(previous.object)),
    wasReady: !!tenant && !tenant.metadata.deletionTimestamp && isWell(tenant, previous.object),
    readyAt,
    endedAt: Math.min(readyAt, leaving?.at ?? Infinity),
  };
}

export function rolloutsIn(history: Pick<History, 'entries'>) {
  const entries = history.entries.toSorted((one, other) => one.at - other.at);
  const rollouts: Rollout[] = [];
  for (const entry of entries) {
    const { object, previous, at } = entry;
    const installed = object.kind === 'ServiceAccount' && commandFor(object.metadata.annotations[RELEASE_ANNOTATION]);
    if (installed && installed !== rollouts.at(-1)?.command) rollouts.push({ command: installed, at, restarts: [] });
    if (object.kind === 'Deployment' && previous && !sameJson(object.spec.template, previous.object.spec.template))
      rollouts.findLast(({ command }) => command === commandOf(object))?.restarts.push(restartIn(entries, entry));
  }
  return rollouts;
}

/**
 * At no time may a release have more tenants restarting than one, plus one for each that it has been seen to run on, up
 * to `maxWave`. After a loss of the state that count starts again.
 * @param losses The versions at which the rollout's state had just been deleted or restored.
 * @param count How many of the entries to judge.
 */
export function wrongWaves(history: Pick<History, 'entries'>, losses: number[], count = Infinity): string[] {
  const allowed = (rollout: Rollout, at: number) => {
    const since = losses.findLast((loss) => loss < at) ?? 0;
    return Math.min(MAX_WAVE, 1 + rollout.restarts.filter(({ readyAt }) => since < readyAt && readyAt <= at).length);
  };
  const underWay = (restarts: Restart[], at: number) =>
    restarts.filter((one) => one.wasReady && one.at < at && at < one.endedAt).length;
  const judged = new Set(history.entries.slice(0, Math.max(count, 0)));

  return rolloutsIn(history).flatMap((rollout, index, all) => {
    const before = all[index - 1];
    // The members of a wave that a release interrupts may be hurt, so they take it at once.
    const wasInterrupted = before && before.command !== BAD && before.restarts.some(({ needsWave }) => needsWave);
    let spare = wasInterrupted ? allowed(before, rollout.at) : 0;
    const unmet = losses.filter((loss) => loss > rollout.at);
    const members: Restart[] = [];
    const problems: string[] = [];
    for (const restart of rollout.restarts.filter(({ needsWave }) => needsWave)) {
      const { entry, at } = restart;
      // So may the rest of a wave have been told to go just before the state was lost.
      for (; unmet[0] < at; unmet.shift())
        spare += Math.max(0, allowed(rollout, unmet[0]) - underWay(members, unmet[0]));
      const [size, most] = [underWay(members, at) + 1, allowed(rollout, at)];
      if (size > most && spare-- > 0) continue;
      members.push(restart);
      if (size <= most || !judged.has(entry)) continue;
      const subject = `${describe(refOf(entry.object))} made a wave of ${size}`;
      problems.push(`${subject} for release ${rollout.command}, which had earned ${most}, at version ${at}`);
    }
    return problems;
  });
}
