// KafkaTopic. `reconcile` claims the topic's name, and the effect of the resource that holds the claim keeps the topic.
import { hash } from 'node:crypto';
import { type Child, type Context, defineFunction, type Live, PermanentError } from 'stillpoint';
import { clusterOf, inCluster } from '../admin/connect.ts';
import { CLUSTER, RESIZING } from '../model/names.ts';
import { isKeptBy, keepTopic } from './keep.ts';
import { CLAIM_LABELS, declaration, type KafkaTopic, nameOf } from './spec.ts';

/** One for each topic of each cluster. Only one resource can own it, so no two keep the same topic. */
const claimName = (topic: KafkaTopic): string =>
  `${topic.spec.cluster}-topic-${hash('sha256', nameOf(topic)).slice(0, 20)}`;

/** A claim is orphaned if the resource that it names has gone, or keeps another topic. */
async function findClaim({
  parent,
  get,
}: Context<typeof declaration>): Promise<{ holder?: string; orphan?: Live<'ConfigMap'> }> {
  const claim = await get('ConfigMap', claimName(parent));
  const holder = claim?.data?.heldBy;
  if (!claim || holder === parent.metadata.name) return { holder };
  // The API server has checked it.
  const other = holder ? ((await get('KafkaTopic', holder)) as KafkaTopic | undefined) : undefined;
  return other && claimName(other) === claim.metadata.name ? { holder } : { orphan: claim };
}

/** It also carries the topic's request for replicas to its cluster. With `creating`, it brings the effect back at once. */
function claimFor(topic: KafkaTopic): Child<'ConfigMap'> {
  const { topicId, replicas, creating } = topic.status ?? {};
  const request = topicId && replicas ? { topicId, replicas: String(replicas) } : undefined;
  const labels = { ...CLAIM_LABELS, ...(request && { ...RESIZING, [CLUSTER]: topic.spec.cluster }) };
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: claimName(topic), labels },
    data: { topic: nameOf(topic), heldBy: topic.metadata.name, ...request, ...(creating && { creating: 'true' }) },
  };
}

const TOO_NARROW = {
  type: 'Replicated',
  status: false,
  reason: 'FewerThanDefault',
  message:
    'The topic has fewer replicas than a new one would get. See that the disks have room for more, and set spec.replicas.',
};

export const topic = defineFunction({
  name: 'kafka-topic',
  ...declaration,

  async effect(context) {
    if ((await findClaim(context)).holder !== context.parent.metadata.name) return {};
    return inCluster(context, (admin, cluster) => keepTopic(admin, cluster, context));
  },

  async reconcile(context) {
    const { parent } = context;
    const { metadata, spec, status = {} } = parent;
    const { holder = metadata.name, orphan } = await findClaim(context);
    if (orphan) return { children: [], delete: [orphan], ready: false, message: 'Taking over an orphaned claim' };
    if (holder !== metadata.name)
      throw new PermanentError(`KafkaTopic ${holder} already keeps topic ${nameOf(parent)}.`, {
        reason: 'TopicConflict',
      });
    const { partitions = 0, moving } = status;
    // A topic that grows with its cluster is as its spec asks all along.
    const isResizing = !!moving && !!spec.replicas;
    return {
      children: [claimFor(parent)],
      conditions: status.followsCluster === false ? [TOO_NARROW] : [],
      stalled: partitions > (spec.partitions ?? Infinity) && `The topic has ${partitions} partitions, and none can go.`,
      ready: partitions > 0 && !isResizing,
      message: isResizing
        ? `KafkaCluster ${spec.cluster} has yet to change the replicas of ${moving} partitions`
        : 'The topic is being created',
    };
  },

  async finalize(context) {
    const { parent, emit } = context;
    const [name, { holder }] = [nameOf(parent), await findClaim(context)];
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
