// Makes a topic in Kafka match its resource. Replicas are left to the cluster's effect, which throttles every move.
import { PermanentError } from 'stillpoint';
import type { Admin, Topic } from '../admin/admin.ts';
import { replicationFor } from '../model/record.ts';
import { CHECK_FOR_DRIFT, type KafkaCluster } from '../model/spec.ts';
import { destinationOf, widthOf } from '../rebalance/plan.ts';
import { THROTTLED_REPLICAS } from '../rebalance/throttles.ts';
import { isSameSetting } from './settings.ts';
import { type KafkaTopic, nameOf, type TopicContext } from './spec.ts';

/** By its id, since a topic that someone has made anew under the name is theirs. */
export const isKeptBy = ({ status }: KafkaTopic, { id }: Topic): boolean => status?.topicId === id;

export async function keepTopic(admin: Admin, cluster: KafkaCluster, context: TopicContext) {
  const { parent, emit } = context;
  const { spec } = parent;
  const name = nameOf(parent);
  const [found] = await admin.topics(name);
  if (!found) return createTopic(admin, cluster, context);

  const wanted = settingsOf(parent);
  const differences = differencesOf(parent, found, await admin.topicSettings(name));
  // The operator may have died between making the topic and storing its id.
  const isOurs = isKeptBy(parent, found) || (!!parent.status?.creating && isAsSpecified(differences));
  if (!isOurs) checkTaking(parent, differences);

  const changed = [...differences.settings, ...differences.unlisted];
  if (changed.length > 0) {
    await admin.changeTopicSettings(name, Object.fromEntries(changed.map((setting) => [setting, wanted[setting]])));
    await emit({ reason: 'SettingsChanged', message: `Changed ${changed.join(', ')}.` });
  }
  const partitions = Math.max(spec.partitions ?? 0, found.partitions.length);
  if (differences.partitions) await admin.growTopic(name, partitions);
  const byDefault = isOurs && !spec.adopt && !spec.replicas ? grownReplicas(cluster, found) : undefined;
  // A topic that was narrow when we met it may be spread over every disk, with no room for copies.
  const followsCluster = byDefault ? parent.status?.followsCluster || widthOf(found) === byDefault : undefined;
  const replicas = followsCluster ? byDefault : spec.replicas;
  // Until a move has ended, a partition has both its old and its new replicas.
  const lacking = found.partitions.filter(
    (one) => replicas && (destinationOf(one).length !== replicas || one.adding.length !== one.removing.length),
  );
  const moving = lacking.length;
  if (moving > 0) checkFits(replicas, cluster);
  return {
    status: {
      topicId: isOurs || spec.adopt ? found.id : undefined,
      followsCluster,
      partitions,
      replicas: moving > 0 ? replicas : undefined,
      moving,
    },
    requeueAfter: differences.partitions || moving > 0 ? '10s' : CHECK_FOR_DRIFT,
  };
}

async function createTopic(admin: Admin, cluster: KafkaCluster, { parent, emit }: TopicContext) {
  const { spec, status } = parent;
  const name = nameOf(parent);
  const shape = { partitions: spec.partitions, replicas: spec.replicas ?? defaultReplicas(cluster) };
  checkFits(shape.replicas, cluster);
  const known = { topicId: status?.topicId, partitions: status?.partitions };
  if (!status?.creating) return { status: { ...known, creating: true }, requeueAfter: '1s' };
  const topicId = await admin.createTopic(name, shape, settingsOf(parent));
  if (topicId && status.partitions)
    await emit({ type: 'Warning', reason: 'Recreated', message: `Topic ${name} had gone, and is now empty.` });
  // The broker learns of it a moment later.
  return { status: topicId ? { topicId } : known, requeueAfter: '1s' };
}

const brokersOf = ({ spec, status }: KafkaCluster): number => Math.max(spec.replicas, status?.replicas ?? 0);

const hasOwnDefault = ({ spec }: KafkaCluster): boolean => 'default.replication.factor' in spec.config;

/** Kafka's own default lags behind a cluster that has grown, so it holds only if the user has set it. */
const defaultReplicas = (cluster: KafkaCluster): number | undefined =>
  hasOwnDefault(cluster) ? undefined : replicationFor(brokersOf(cluster));

/** A topic that was made in a small cluster gains what it would be given today. It never loses a replica unasked. */
function grownReplicas(cluster: KafkaCluster, topic: Topic): number | undefined {
  const replicas = replicationFor(cluster.spec.replicas);
  return !hasOwnDefault(cluster) && widthOf(topic) <= replicas ? replicas : undefined;
}

function checkFits(replicas: number | undefined, cluster: KafkaCluster): void {
  if (!replicas || replicas <= brokersOf(cluster)) return;
  const message = `${replicas} replicas need as many brokers, and KafkaCluster ${cluster.metadata.name} has ${brokersOf(cluster)}.`;
  throw new PermanentError(message, { reason: 'TooFewBrokers' });
}

const settingsOf = ({ spec }: KafkaTopic): Record<string, string> =>
  Object.fromEntries(Object.entries(spec.config).map(([name, value]) => [name, String(value)]));

interface Differences {
  settings: string[];
  /** Settings that the topic has, and the spec lacks. */
  unlisted: string[];
  partitions: boolean;
  replicas: boolean;
}

function differencesOf(topic: KafkaTopic, found: Topic, present: Record<string, string>): Differences {
  const { partitions = 0, replicas } = topic.spec;
  const wanted = settingsOf(topic);
  return {
    settings: Object.keys(wanted).filter((name) => !isSameSetting(wanted[name], present[name])),
    unlisted: Object.keys(present).filter((name) => !Object.hasOwn(wanted, name) && !THROTTLED_REPLICAS.includes(name)),
    partitions: partitions > found.partitions.length,
    replicas: !!replicas && found.partitions.some((partition) => destinationOf(partition).length !== replicas),
  };
}

const isAsSpecified = ({ settings, unlisted, partitions, replicas }: Differences): boolean =>
  settings.length + unlisted.length === 0 && !partitions && !replicas;

/** A topic that was made elsewhere is only compared with the spec, until it is adopted. */
function checkTaking({ spec }: KafkaTopic, { settings, unlisted, partitions, replicas }: Differences): void {
  // To drop its retention would delete its records.
  if (unlisted.length > 0) {
    const message = `The topic exists, and has settings that spec.config lacks. Add them: ${unlisted.join(', ')}.`;
    throw new PermanentError(message, { reason: 'UnlistedSettings' });
  }
  const changes = [
    ...settings.map((name) => `change ${name}`),
    partitions && 'add partitions',
    replicas && 'change its replicas',
    spec.deletionPolicy === 'Delete' && 'delete it with the resource',
  ].filter(Boolean);
  if (spec.adopt || changes.length === 0) return;
  throw new PermanentError(
    `The topic exists, and is not known to be this resource's. Use another name, or set spec.adopt: true, which would ${changes.join(', and ')}.`,
    { reason: 'TopicExists' },
  );
}
