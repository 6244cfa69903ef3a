// Moves partitions towards a goal, a batch at a time. Each call takes the one step that Kafka's state asks for:
//
//   a partition that we throttled is moving    wait
//   none is, and throttles of ours are set     elect the batch's leaders, and clear the throttles
//   nothing of ours is there                   throttle the next batch, and begin it
//
// It remembers nothing, so it can be cut off at any line. It never changes a move of someone else's.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Admin, Partition, Placement, Topic } from '../admin/admin.ts';
import { firstBatch, type Goal, isMoving, keyOf, planMoves } from './plan.ts';
import { Throttles } from './throttles.ts';

export interface Pace {
  bytesPerSecond: number;
  batchSize: number;
  /** Why no batch may begin. */
  obstacle: string | undefined;
}

export interface Progress {
  moving: number;
  remaining: number;
  waitingFor?: string | undefined;
  /** Nothing is left to move or to clear. */
  isDone: boolean;
}

export async function readPlacement(admin: Admin) {
  // In this order: a broker that shows a batch's throttles as cleared has also heard where its partitions went.
  const throttles = await Throttles.read(admin);
  const topics = await admin.topics();
  return { throttles, topics, partitions: topics.flatMap((topic) => topic.partitions) };
}

/** Without the partitions of our batch, which a broker may still show with both their old and their new replicas. */
export const settledTopics = ({ throttles, topics }: { throttles: Throttles; topics: Topic[] }): Topic[] =>
  topics.map((topic) => ({ ...topic, partitions: topic.partitions.filter((one) => !throttles.cover(one)) }));

export async function advance(
  admin: Admin,
  { throttles, partitions }: { throttles: Throttles; partitions: Partition[] },
  goal: Goal,
  { bytesPerSecond, batchSize, obstacle }: Pace,
): Promise<Progress> {
  const underWay = partitions.filter(isMoving);
  const ours = underWay.filter((partition) => throttles.cover(partition));
  const steps = planMoves(partitions, goal);
  const remaining = new Set([...steps, ...ours].map(keyOf)).size;
  const progress = { moving: ours.length, remaining, isDone: false };

  if (ours.length > 0) {
    await throttles.setRate(bytesPerSecond);
    // The broker may be leaving because it has died, and then they would never arrive.
    const misdirected = ours.filter(({ adding }) => adding.some((id) => goal.leaving.includes(id)));
    if (misdirected.length > 0) await admin.cancelMoves(misdirected);
    return progress;
  }
  if (throttles.areSet) {
    if (throttles.batch.length > 0) await admin.electLeaders(throttles.batch);
    await throttles.clear();
    return progress;
  }
  // While a broker is away, an even spread of the others proves nothing.
  if (remaining === 0 && !(goal.isBalancing && obstacle)) return { ...progress, isDone: true };

  const offline = new Set(partitions.filter(({ leader }) => leader < 0).map(keyOf));
  const batch = firstBatch(
    steps.filter((step) => !offline.has(keyOf(step))),
    batchSize,
  );
  const [theirs] = underWay.map(keyOf);
  const waitingFor =
    obstacle ??
    (theirs && `someone else's reassignment of ${theirs}`) ??
    (batch.length === 0 ? `a leader for ${steps.map(keyOf)[0]}` : undefined);
  if (waitingFor) return { ...progress, waitingFor };

  await throttles.list(batch, partitions);
  await throttles.setRate(bytesPerSecond);
  if (!(await isStillSo(admin, batch, partitions))) return progress;
  await admin.movePartitions(batch);
  return { ...progress, moving: batch.length };
}

/**
 * A broker hears of changes late, so a plan may rest on the middle of someone else's move. Once the broker shows the
 * throttles that were just set, it has heard of all before them.
 */
async function isStillSo(admin: Admin, batch: Placement[], planned: Partition[]): Promise<boolean> {
  const keys = new Set(batch.map(keyOf));
  const replicasIn = (partitions: Partition[]): string =>
    JSON.stringify(partitions.filter((one) => keys.has(keyOf(one))).map(({ replicas }) => replicas));
  for (let looks = 0; looks < 20; looks++) {
    const { throttles, partitions } = await readPlacement(admin);
    if (batch.every((move) => throttles.cover(move) || throttles.listAll(move)))
      return !partitions.some(isMoving) && replicasIn(partitions) === replicasIn(planned);
    await sleep(500);
  }
  return false;
}
