// Where each replica should be. Pure.
//
// Each step of a plan lowers one of these, and raises none before it: the replicas that are missing, surplus or on a
// leaving broker; those that share a rack; the unevenness of replicas; that of leaders. So any first part of a plan is
// progress, and whoever carries one out can plan anew from what Kafka then shows, with nothing to remember.
import type { Broker, Partition, Placement, Topic } from '../admin/admin.ts';
import { Layout } from './layout.ts';

export interface Goal {
  /** Those that stay. A replica on a broker that is neither here nor leaving is someone else's, and stays too. */
  brokers: Pick<Broker, 'id' | 'rack'>[];
  leaving: number[];
  /** By topic, how many replicas its partitions should have. Others keep their number. */
  replicas: ReadonlyMap<string, number>;
  /** Whether to move replicas that could stay, for an even spread. */
  isBalancing: boolean;
}

/** What moving one replica to another broker would gain. */
interface Swap {
  from: number;
  to: number;
  /** How many fewer of the partition's other replicas are in the new rack. */
  rackGain: number;
  /** How many fewer replicas the new broker has: of the topic, and of all. */
  topicGap: number;
  gap: number;
}

/** In their order. Those that also even out a topic come first, or one topic would fill an empty broker alone. */
const WORTHWHILE: ((swap: Swap) => boolean)[] = [
  ({ rackGain }) => rackGain > 0,
  ({ rackGain, gap, topicGap }) => rackGain === 0 && gap > 1 && topicGap > 1,
  ({ rackGain, gap, topicGap }) => rackGain === 0 && gap > 1 && topicGap > 0,
  ({ rackGain, gap }) => rackGain === 0 && gap > 1,
];

export const keyOf = ({ topic, index }: Placement): string => `${topic}-${index}`;

export const isMoving = ({ adding, removing }: Partition): boolean => adding.length + removing.length > 0;

/** Where it will be once the move that is under way has ended. */
export const destinationOf = ({ replicas, removing }: Partition): number[] =>
  replicas.filter((id) => !removing.includes(id));

/**
 * The most replicas that a partition of it has, or will have: on these brokers, or on any. Never ask for this many: a
 * broker that has yet to hear of a move's end shows the old replicas beside the new.
 */
export const widthOf = ({ partitions }: Topic, brokers?: number[]): number =>
  partitions.reduce(
    (most, one) => Math.max(most, destinationOf(one).filter((id) => brokers?.includes(id) ?? true).length),
    0,
  );

/** The steps to the goal, in order. A partition may be in several. */
export function planMoves(current: Partition[], goal: Goal): Placement[] {
  const partitions = current.map((partition) => ({ ...partition, replicas: destinationOf(partition) }));
  const layout = new Layout(partitions, goal.brokers);
  for (const partition of partitions) layout.place(partition, required(layout, partition, goal));
  if (!goal.isBalancing) return layout.steps;

  const improve = (better: (partition: Placement) => number[]): void => {
    for (let known = -1; known < layout.steps.length; ) {
      known = layout.steps.length;
      for (const partition of partitions) layout.place(partition, better(partition));
    }
  };
  for (const isWorthwhile of WORTHWHILE) improve((partition) => withBestSwap(layout, partition, isWorthwhile));
  improve((partition) => withLightestLeader(layout, partition));
  return layout.steps;
}

/** The outcome of as many first steps as concern no more than `size` partitions. */
export function firstBatch(steps: Placement[], size: number): Placement[] {
  const batch = new Map<string, Placement>();
  for (const step of steps) {
    if (batch.size === size && !batch.has(keyOf(step))) break;
    batch.set(keyOf(step), step);
  }
  return [...batch.values()];
}

/** With the right number of replicas, and none on a leaving broker, as far as there are brokers to take them. */
function required(layout: Layout, partition: Partition, goal: Goal): number[] {
  const { topic, leader, inSync } = partition;
  const count = goal.replicas.get(topic) ?? partition.replicas.length;
  let replicas = partition.replicas;
  const others = (id: number): number[] => replicas.filter((other) => other !== id);

  const worth = (id: number): number[] => [
    Number(!goal.leaving.includes(id)),
    Number(inSync.includes(id)),
    -layout.inRackOf(id, others(id)),
    Number(id === leader),
    -layout.held(id),
  ];
  while (replicas.length > count) replicas = others(least(replicas, worth) ?? -1);

  const emptiest = (beside: number[]): number | undefined =>
    least(layout.free(replicas), (id) => [layout.inRackOf(id, beside), layout.held(id, topic), layout.held(id)]);
  for (const from of replicas.filter((id) => goal.leaving.includes(id)))
    replicas = swapped(replicas, from, emptiest(others(from)) ?? from);
  while (replicas.length < count) {
    const added = emptiest(replicas);
    if (added === undefined) break;
    replicas = [...replicas, added];
  }
  return replicas;
}

function withBestSwap(layout: Layout, { topic, replicas }: Placement, isWorthwhile: (swap: Swap) => boolean): number[] {
  const free = layout.free(replicas);
  const swaps = layout.staying(replicas).flatMap((from) => {
    const others = replicas.filter((id) => id !== from);
    return free.map((to) => ({
      from,
      to,
      rackGain: layout.inRackOf(from, others) - layout.inRackOf(to, others),
      topicGap: layout.held(from, topic) - layout.held(to, topic),
      gap: layout.held(from) - layout.held(to),
    }));
  });
  const best = least(swaps.filter(isWorthwhile), ({ rackGain, gap, topicGap }) => [-rackGain, -gap, -topicGap]);
  return best ? swapped(replicas, best.from, best.to) : replicas;
}

/** Only the order changes, so nothing is copied. */
function withLightestLeader(layout: Layout, { replicas }: Placement): number[] {
  const [first = -1] = replicas;
  const lightest = least(layout.staying(replicas), (id) => [layout.led(id)]);
  if (lightest === undefined || layout.led(first) - layout.led(lightest) < 2) return replicas;
  return [lightest, ...replicas.filter((id) => id !== lightest)];
}

const swapped = (replicas: number[], from: number, to: number): number[] =>
  replicas.map((id) => (id === from ? to : id));

/** By the first of its scores that differs. Of equals, the earliest. */
function least<Item>(items: Item[], scoresOf: (item: Item) => number[]): Item | undefined {
  const scored = items.map((item) => ({ item, scores: scoresOf(item) }));
  const order = (a: number[], b: number[]): number => a.map((score, at) => score - (b[at] ?? 0)).find(Boolean) ?? 0;
  return scored.sort((a, b) => order(a.scores, b.scores))[0]?.item;
}
