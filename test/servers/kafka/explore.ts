// Explores KafkaTopic and KafkaUser against the node's Kafka. The cases have an API server of their own.
import { randomBytes } from 'node:crypto';
import { exploreFunction } from 'stillpoint/testing';
import type { Admin } from '../../../functions/kafka/admin/admin.ts';
import { withKafka } from '../../../functions/kafka/admin/connect.ts';
import { cluster } from '../../../functions/kafka/cluster/cluster.ts';
import { nameOf } from '../../../functions/kafka/topic/spec.ts';
import { topic } from '../../../functions/kafka/topic/topic.ts';
import { loginOf } from '../../../functions/kafka/user/logins.ts';
import { user } from '../../../functions/kafka/user/user.ts';
import { crdOf } from '../../../shared/definition/crd.ts';
import { kafkaMember } from '../../functions/support.ts';
import type { Site } from './site.ts';

async function explore(site: Site, fn, sample, { own, heldFor, ...options }) {
  const [events, pods, secrets] = await Promise.all([site.get('KafkaCluster'), site.list('Pod'), site.list('Secret')]);
  const real = [events, ...secrets.filter(({ metadata }) => metadata.name.startsWith('events-kafka-'))];
  /** Whichever namespace a case is in, it finds the node's cluster there. */
  const lookups = (context?) => ({
    signal: context?.signal ?? AbortSignal.timeout(60_000),
    list: async () => pods.filter(({ metadata }) => metadata.name === 'events-0'),
    get: async (kind, name) =>
      real.find((one) => one.kind === kind && one.metadata.name === name) ?? context?.get(kind, name),
  });
  const hooks = ['effect', 'reconcile', 'finalize'].map((hook) => [
    hook,
    (context) => fn[hook]({ ...context, ...lookups(context), parent: own(context.parent) }),
  ]);
  const outside = (parent) => withKafka(lookups(), events, (admin) => heldFor(admin, own(parent)));
  return exploreFunction({ ...fn, ...Object.fromEntries(hooks) }, sample, {
    objects: [crdOf(cluster)],
    outside,
    ...options,
  });
}

/** Cases share one Kafka, with each other and with earlier runs, so each has names of its own there. */
const RUN = randomBytes(3).toString('hex');
const prefixed = ({ metadata }, name: string) => `${RUN}.${metadata.namespace}.${name}`;

export const exploreTopics = (site: Site, cases: number) =>
  explore(
    site,
    topic,
    kafkaMember('KafkaTopic', 'orders', 'events', { partitions: 1, config: { 'retention.ms': 1e6 } }),
    {
      cases,
      // Only the cluster's own function changes replicas, and no case meets a topic that was made elsewhere.
      ignore: ['spec.cluster', 'spec.replicas', 'spec.adopt'],
      own(parent) {
        const topicName = prefixed(parent, nameOf(parent)).slice(0, 249);
        return { ...parent, spec: { ...parent.spec, cluster: 'events', replicas: undefined, topicName } };
      },
      async heldFor(admin: Admin, parent) {
        const [found] = await admin.topics(nameOf(parent));
        const replicas = found?.partitions.map(({ replicas }) => replicas.length);
        return found && { replicas, settings: await admin.topicSettings(found.name) };
      },
    },
  );

const acls = [{ resource: 'Topic', name: 'orders', operations: ['Read'] }];

export const exploreUsers = (site: Site, cases: number) =>
  explore(site, user, kafkaMember('KafkaUser', 'shop', 'events', { acls }), {
    cases,
    ignore: ['spec.cluster', 'spec.adopt'],
    own: (parent) => ({
      ...parent,
      metadata: { ...parent.metadata, name: prefixed(parent, parent.metadata.name) },
      spec: { ...parent.spec, cluster: 'events' },
    }),
    async heldFor(admin: Admin, parent) {
      const { principal } = loginOf(parent);
      return { hasPassword: await admin.hasPassword(principal), acls: (await admin.aclsBeyond(principal, [])).sort() };
    },
  });
