// Where a cluster's partitions should be, as its spec, its topics' resources and its annotation have it. Pure.
import type { Live } from 'stillpoint';
import type { Broker, Topic } from '../admin/admin.ts';
import { amountOf } from '../model/quantity.ts';
import { type ClusterRecord, replicationFor } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import type { Pace } from '../rebalance/move.ts';
import { type Goal, widthOf } from '../rebalance/plan.ts';

/** Kafka's own topics, each with the setting for its replicas. They have no resource, so the cluster looks after them. */
const INTERNAL = new Map([
  ['__consumer_offsets', 'offsets.topic.replication.factor'],
  ['__transaction_state', 'transaction.state.log.replication.factor'],
  ['__share_group_state', 'share.coordinator.state.topic.replication.factor'],
]);

export interface Wishes {
  config: KafkaCluster['spec']['config'];
  record: ClusterRecord;
  /** The ids of our brokers that stay, and of those that do not. */
  staying: number[];
  leaving: number[];
  /** The claims of the topics that ask for another number of replicas. */
  requests: Live<'ConfigMap'>[];
  isBalancing: boolean;
}

export function goalOf(topics: Topic[], registered: Broker[], wishes: Wishes): Goal {
  const { config, record, staying, leaving, requests, isBalancing } = wishes;
  // One from before 0.3.0 may have grown long ago. Its record follows at a restart, so an upgrade alone moves nothing.
  const byDefault = record.isClosed ? replicationFor(staying.length) : record.replicationFactor;
  const wantedOf = (topic: Topic): number => {
    const setting = INTERNAL.get(topic.name);
    if (!setting) return Number(requests.find(({ data }) => data?.topicId === topic.id)?.data?.replicas);
    const ours = widthOf(topic, [...staying, ...leaving]);
    // One that is also on brokers of someone else's is theirs to size.
    if (ours < widthOf(topic)) return Number.NaN;
    const wanted = Number(config[setting] ?? byDefault);
    if (ours > staying.length) return staying.length;
    return ours <= wanted ? wanted : Number.NaN;
  };
  const replicas = topics.flatMap((topic): [string, number][] => {
    const wanted = wantedOf(topic);
    return wanted >= 1 ? [[topic.name, Math.min(Math.floor(wanted), staying.length)]] : [];
  });
  const brokers = staying.map((id) => ({ id, rack: registered.find((broker) => broker.id === id)?.rack ?? null }));
  return { brokers, leaving, replicas: new Map(replicas), isBalancing };
}

export function paceOf(spec: KafkaCluster['spec'], obstacle: string | undefined): Pace {
  const { throttle = '50Mi', batchSize = 10 } = spec.rebalance ?? {};
  return { bytesPerSecond: amountOf(throttle), batchSize, obstacle };
}

/** A topic of the users' that would not fit, if only `count` of our brokers were left. */
export function tooWideFor(
  count: number,
  topics: Topic[],
  ours: number[],
): { topic: string; replicas: number } | undefined {
  const topic = topics.find((one) => !INTERNAL.has(one.name) && widthOf(one, ours) > count);
  return topic && { topic: topic.name, replicas: widthOf(topic) };
}
