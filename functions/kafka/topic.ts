// KafkaTopic. `reconcile` claims the topic's name, and the effect of the resource that holds the claim keeps the topic.
import { hash } from 'node:crypto';
import { type Context, defineFunction, type EffectContext, type Parent, PermanentError } from 'stillpoint';
import * as z from 'zod';
import type { Admin, Topic } from './admin/admin.ts';
import { CLUSTER_READS, clusterOf, inCluster } from './admin/connect.ts';
import { GROUP } from './names.ts';
import { replicationFor } from './record.ts';
import { withReplicas } from './replicas.ts';
import { CHECK_FOR_DRIFT, clusterName, type KafkaCluster, settings } from './spec.ts';

const CLAIM_LABELS = { [`${GROUP}/claim`]: 'topic' };
/** kafka-reassign-partitions.sh sets these while it moves replicas. */
const THROTTLE = /^(leader|follower)\.replication\.throttled\.replicas$/;

const declaration = {
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaTopic',
    spec: z.object({
      cluster: clusterName,
      topicName: z
        .string()
        .max(249)
        .regex(/^_?[A-Za-z0-9.-][\w.-]*$/)
        .optional()
        .describe("Left out, the resource's name. It cannot change, nor start with two underscores as Kafka's own do."),
      partitions: z
        .int32()
        .min(1)
        .optional()
        .meta({
          description: "Left out, the cluster's default. It can only grow.",
          rules: [{ rule: 'self >= oldSelf', message: 'a topic cannot have fewer partitions' }],
        }),
      replicas: z.int32().min(1).max(1000).optional().describe("Of each partition. Left out, the cluster's default."),
      config: settings.describe("The topic's settings. Others are removed."),
      deletionPolicy: z.enum(['Retain', 'Delete']).default('Retain').describe('Whether the topic goes with this.'),
      adopt: z.boolean().optional().describe('Whether a topic that was made elsewhere may be changed and deleted.'),
    }),
    rules: [
      {
        rule: 'has(self.topicName) ? has(oldSelf.topicName) && self.topicName == oldSelf.topicName : !has(oldSelf.topicName)',
        message: 'topicName is immutable',
      },
      { rule: '!has(oldSelf.partitions) || has(self.partitions)', message: 'partitions cannot be unset' },
    ],
    status: z.object({
      topicId: z.string().describe('It is here if this resource made or adopted the topic.'),
      partitions: z.int32(),
      moving: z.int32().describe('Partitions.'),
    }),
    columns: [
      { name: 'Cluster', jsonPath: '.spec.cluster' },
      { name: 'Partitions', jsonPath: '.status.partitions' },
    ],
  },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reads: [...CLUSTER_READS, { apiVersion: 'v1', kind: 'ConfigMap', labels: CLAIM_LABELS }],
} as const;

type KafkaTopic = Parent<typeof declaration.resource>;
type TopicContext = EffectContext<typeof declaration>;

const nameOf = ({ metadata, spec }: KafkaTopic): string => spec.topicName ?? metadata.name;

/** One for each topic of each cluster. Only one resource can own it, so no two keep the same topic. */
const claimName = (topic: KafkaTopic): string =>
  `${topic.spec.cluster}-topic-${hash('sha256', nameOf(topic)).slice(0, 20)}`;

const holderOf = async ({ parent, get }: Context<typeof declaration>): Promise<string | undefined> =>
  (await get('ConfigMap', claimName(parent)))?.data?.heldBy;

/** By its id, since a topic that someone has made anew under the name is theirs. */
const isKeptBy = ({ status }: KafkaTopic, { id }: Topic): boolean => status?.topicId === id;

export const topic = defineFunction({
  name: 'kafka-topic',
  ...declaration,

  async effect(context) {
    if ((await holderOf(context)) !== context.parent.metadata.name) return {};
    return inCluster(context, (admin, cluster) => keepTopic(admin, cluster, context));
  },

  async reconcile(context) {
    const { metadata, spec, status = {} } = context.parent;
    const [name, holder = metadata.name] = [nameOf(context.parent), await holderOf(context)];
    if (holder !== metadata.name)
      throw new PermanentError(`KafkaTopic ${holder} already keeps topic ${name}.`, { reason: 'TopicConflict' });
    const { partitions = 0, moving } = status;
    return {
      children: [
        {
          apiVersion: 'v1',
          kind: 'ConfigMap',
          metadata: { name: claimName(context.parent), labels: CLAIM_LABELS },
          data: { topic: name, heldBy: holder },
        },
      ],
      stalled: partitions > (spec.partitions ?? Infinity) && `The topic has ${partitions} partitions, and none can go.`,
      ready: partitions > 0 && !moving,
      message: moving ? `The replicas of ${moving} partitions are being moved` : 'The topic is being created',
    };
  },

  async finalize(context) {
    const { parent, emit } = context;
    const [name, holder] = [nameOf(parent), await holderOf(context)];
    // The claim may have been deleted first.
    const isOurs = holder ? holder === parent.metadata.name : !!parent.status?.topicId;
    if (parent.spec.deletionPolicy !== 'Delete' || !isOurs) return;
    if (!(await clusterOf(context)))
      return emit({ type: 'Warning', reason: 'ClusterGone', message: `Topic ${name} stays on the cluster's volumes.` });
    if (!parent.status?.topicId) return;
    await inCluster(context, async (admin) => {
      const [found] = await admin.topics(name);
      if (found && isKeptBy(parent, found)) await admin.deleteTopic(name);
    });
  },
});

async function keepTopic(admin: Admin, cluster: KafkaCluster, context: TopicContext) {
  const { parent, emit } = context;
  const { spec } = parent;
  const name = nameOf(parent);
  const [found] = await admin.topics(name);
  if (!found) return createTopic(admin, cluster, context);

  const wanted = settingsOf(parent);
  const differences = differencesOf(parent, found, await admin.topicSettings(name));
  const isOurs = isKeptBy(parent, found);
  if (!isOurs) checkTaking(parent, differences);

  const changed = [...differences.settings, ...differences.unlisted];
  if (changed.length > 0) {
    await admin.changeTopicSettings(name, Object.fromEntries(changed.map((setting) => [setting, wanted[setting]])));
    await emit({ reason: 'SettingsChanged', message: `Changed ${changed.join(', ')}.` });
  }
  const partitions = Math.max(spec.partitions ?? 0, found.partitions.length);
  if (differences.partitions) await admin.growTopic(name, partitions);
  const moving = await keepReplicas(admin, found, spec.replicas);
  return {
    status: { topicId: isOurs || spec.adopt ? found.id : undefined, partitions, moving },
    requeueAfter: differences.partitions || moving > 0 ? '5s' : CHECK_FOR_DRIFT,
  };
}

async function createTopic(admin: Admin, cluster: KafkaCluster, { parent, emit }: TopicContext) {
  const { spec, status } = parent;
  const name = nameOf(parent);
  const shape = { partitions: spec.partitions, replicas: spec.replicas ?? defaultReplicas(cluster) };
  const topicId = await admin.createTopic(name, shape, settingsOf(parent));
  if (topicId && status?.partitions)
    await emit({ type: 'Warning', reason: 'Recreated', message: `Topic ${name} had gone, and is now empty.` });
  // The broker learns of it a moment later.
  return { status: topicId ? { topicId } : undefined, requeueAfter: '1s' };
}

/** Kafka's own default lags behind a cluster that has grown, so it holds only if the user has set it. */
const defaultReplicas = ({ spec, status }: KafkaCluster): number | undefined =>
  'default.replication.factor' in spec.config
    ? undefined
    : replicationFor(Math.max(spec.replicas, status?.replicas ?? 0));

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
    settings: Object.keys(wanted).filter((name) => !isSame(wanted[name], present[name])),
    unlisted: Object.keys(present).filter((name) => !Object.hasOwn(wanted, name) && !THROTTLE.test(name)),
    partitions: partitions > found.partitions.length,
    replicas: !!replicas && found.partitions.some((partition) => partition.replicas.length !== replicas),
  };
}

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

/** Kafka gives a ratio of 1 back as `1.0`, and a list without its spaces. */
const isSame = (wanted = '', present?: string): boolean =>
  wanted.replaceAll(' ', '') === present || (!!present?.includes('.') && Number(wanted) === Number(present));

/** Returns how many partitions are on the move. */
async function keepReplicas(admin: Admin, { name, partitions }: Topic, count: number | undefined): Promise<number> {
  const moving = partitions.filter(({ adding, removing }) => adding.length + removing.length > 0).length;
  if (moving > 0 || count === undefined) return moving;
  const moves = withReplicas(partitions, count, admin.brokers);
  if (moves.length > 0) await admin.movePartitions(name, moves);
  return moves.length;
}
