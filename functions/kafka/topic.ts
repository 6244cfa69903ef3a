// KafkaTopic. `reconcile` claims the topic's name, and the effect of the resource that holds the claim keeps the topic.
import { hash } from 'node:crypto';
import { type Context, defineFunction, type EffectContext, type Parent, PermanentError } from 'stillpoint';
import * as z from 'zod';
import type { Admin, Topic } from './admin/admin.ts';
import { CLUSTER_READS, clusterOf, inCluster } from './admin/connect.ts';
import { GROUP } from './names.ts';
import { withReplicas } from './replicas.ts';
import { CHECK_FOR_DRIFT, clusterName, settings } from './spec.ts';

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
    }),
    rules: [
      {
        rule: 'has(self.topicName) ? has(oldSelf.topicName) && self.topicName == oldSelf.topicName : !has(oldSelf.topicName)',
        message: 'topicName is immutable',
      },
      { rule: '!has(oldSelf.partitions) || has(self.partitions)', message: 'partitions cannot be unset' },
    ],
    status: z.object({ topicId: z.string(), partitions: z.int32(), moving: z.int32().describe('Partitions.') }),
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

/** By its id, since a topic that someone has made anew under the name must be taken over like any other. */
const isKeptBy = ({ status }: KafkaTopic, { id }: Topic): boolean => status?.topicId === id;

export const topic = defineFunction({
  name: 'kafka-topic',
  ...declaration,

  async effect(context) {
    if ((await holderOf(context)) !== context.parent.metadata.name) return {};
    return inCluster(context, (admin) => keepTopic(admin, context));
  },

  async reconcile(context) {
    const { metadata, spec, status = {} } = context.parent;
    const [name, holder = metadata.name] = [nameOf(context.parent), await holderOf(context)];
    if (holder !== metadata.name)
      throw new PermanentError(`KafkaTopic ${holder} already keeps topic ${name}.`, { reason: 'TopicConflict' });
    const { topicId, partitions = 0, moving } = status;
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
      ready: !!topicId && !moving,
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

async function keepTopic(admin: Admin, context: TopicContext) {
  const { parent, emit } = context;
  const { spec, status } = parent;
  const name = nameOf(parent);
  const [found] = await admin.topics(name);
  if (!found) {
    await admin.createTopic(name, spec, settingsOf(parent));
    if (status?.topicId)
      await emit({ type: 'Warning', reason: 'Recreated', message: `Topic ${name} had gone, and is now empty.` });
    // The broker learns of it a moment later.
    return { requeueAfter: '1s' };
  }
  await keepSettings(admin, found, context);
  const partitions = Math.max(spec.partitions ?? 0, found.partitions.length);
  const isGrowing = partitions > found.partitions.length;
  if (isGrowing) await admin.growTopic(name, partitions);
  const moving = await keepReplicas(admin, found, spec.replicas);
  return {
    status: { topicId: found.id, partitions, moving },
    requeueAfter: isGrowing || moving > 0 ? '5s' : CHECK_FOR_DRIFT,
  };
}

const settingsOf = ({ spec }: KafkaTopic): Record<string, string> =>
  Object.fromEntries(Object.entries(spec.config).map(([name, value]) => [name, String(value)]));

async function keepSettings(admin: Admin, found: Topic, { parent, emit }: TopicContext): Promise<void> {
  const [wanted, present] = [settingsOf(parent), await admin.topicSettings(nameOf(parent))];
  const extra = Object.keys(present).filter((name) => !Object.hasOwn(wanted, name) && !THROTTLE.test(name));
  // To drop the retention of a topic that was made elsewhere would delete its records.
  if (extra.length > 0 && !isKeptBy(parent, found)) {
    const message = `The topic exists, and has settings that spec.config lacks. Add them: ${extra.join(', ')}.`;
    throw new PermanentError(message, { reason: 'UnlistedSettings' });
  }
  const changed = [...Object.keys(wanted).filter((name) => !isSame(wanted[name], present[name])), ...extra];
  if (changed.length === 0) return;
  await admin.changeTopicSettings(nameOf(parent), Object.fromEntries(changed.map((name) => [name, wanted[name]])));
  await emit({ reason: 'SettingsChanged', message: `Changed ${changed.join(', ')}.` });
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
