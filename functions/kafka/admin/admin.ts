// What the operator asks of Kafka. One connection serves for all, since a broker passes changes on to the controller.
import { pbkdf2Sync, randomBytes } from 'node:crypto';
import * as kafka from '@platformatic/kafka';
import { type Acl, allOf, encoded, inWords, without } from './acls.ts';
import { type Broker, describeCluster, describeFeatures, electLeaders } from './requests.ts';
import { type Address, Session, TIMEOUT_MS } from './session.ts';

export type { Acl, Broker };

export interface Placement {
  topic: string;
  index: number;
  /** The first is the preferred leader. */
  replicas: number[];
}

export interface Partition extends Placement {
  /** Negative if there is none. */
  leader: number;
  inSync: number[];
  /** While the partition is being moved, `replicas` holds these as well as those that stay. */
  adding: number[];
  removing: number[];
}

export interface Topic {
  name: string;
  id: string;
  partitions: Partition[];
}

export type Settings = Record<string, string>;
/** A setting whose value is undefined is removed. */
export type Changes = Record<string, string | undefined>;

const BROKER_DEFAULT = -1;
const UPGRADE = 1;
const SCRAM_SHA_512 = 2;
const SCRAM_ITERATIONS = 4096;
const METADATA_VERSION = 'metadata.version';
const { TOPIC, BROKER } = kafka.ConfigResourceTypes;
/** As the name of a broker, it stands for all. */
const EVERY_BROKER = '';
/** An idle metadata log grows twice a second. */
const QUORUM_LAG_MS = 3000;

export class Admin {
  readonly #session: Session;
  /** All that were registered when the connection was opened. */
  readonly brokers: Broker[];

  private constructor(session: Session, brokers: Broker[]) {
    this.#session = session;
    this.brokers = brokers;
  }

  static async open({ clusterId, ...address }: Address & { clusterId: string }): Promise<Admin> {
    const session = await Session.open(address);
    try {
      const found = await session.send(describeCluster, []);
      // A pod's address may have passed to another.
      if (found.clusterId !== clusterId)
        throw new Error(`The broker at ${address.host} is of cluster ${found.clusterId}.`);
      return new Admin(session, found.brokers);
    } catch (error) {
      await session.close();
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#session.close();
  }

  /** As the active controller sees it. */
  async quorum(): Promise<{ leader: number; lagging: number[] }> {
    const log = { topicName: '__cluster_metadata', partitions: [{ partitionIndex: 0 }] };
    const { topics } = await this.#session.send(kafka.describeQuorumV2.api, [[log]]);
    const { leaderId: leader = -1, currentVoters: voters = [] } = topics[0]?.partitions[0] ?? {};
    const latest = Math.max(...voters.map((voter) => Number(voter.lastCaughtUpTimestamp)));
    const behind = voters.filter((voter) => latest - Number(voter.lastCaughtUpTimestamp) >= QUORUM_LAG_MS);
    return { leader, lagging: behind.map(({ replicaId }) => replicaId).sort() };
  }

  async unregister(id: number): Promise<void> {
    await this.#session.send(kafka.unregisterBrokerV0.api, [id], ['BROKER_ID_NOT_REGISTERED']);
  }

  async metadataVersion(): Promise<{ level: number; supported: number }> {
    const { finalized, supported } = await this.#session.send(describeFeatures, []);
    return { level: finalized.get(METADATA_VERSION) ?? 0, supported: supported.get(METADATA_VERSION) ?? 0 };
  }

  /** This feature alone. Raising all of a release's could turn the static quorum into a dynamic one (KAFKA-21426). */
  async raiseMetadataVersion(level: number): Promise<void> {
    const update = { feature: METADATA_VERSION, maxVersionLevel: level, upgradeType: UPGRADE };
    await this.#session.send(kafka.updateFeaturesV1.api, [TIMEOUT_MS, [update], false]);
  }

  /** The one of this name if it exists, or all of them. */
  async topics(name?: string): Promise<Topic[]> {
    // Both before and after, or a partition whose move began or ended in between would seem to have more replicas.
    const earlier = await this.#reassignments();
    const found = await this.#metadata(name);
    const moves = new Map([...earlier, ...(await this.#reassignments())]);
    return found.map(({ name, topicId, partitions }) => ({
      name,
      id: idOf(topicId),
      partitions: partitions
        .map(({ partitionIndex: index, leaderId: leader, replicaNodes: replicas, isrNodes: inSync }) => {
          const { addingReplicas: adding = [], removingReplicas: removing = [] } = moves.get(`${name}-${index}`) ?? {};
          return { topic: name, index, leader, replicas, inSync, adding, removing };
        })
        .sort((a, b) => a.index - b.index),
    }));
  }

  async #metadata(name?: string) {
    const tolerated = ['UNKNOWN_TOPIC_OR_PARTITION', 'LEADER_NOT_AVAILABLE', 'LISTENER_NOT_FOUND'];
    const { topics } = await this.#session.send(kafka.metadataV12.api, [name ? [name] : null, false, false], tolerated);
    return topics
      .flatMap(({ name, ...topic }) => (name && topic.partitions.length > 0 ? { name, ...topic } : []))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async #reassignments() {
    // The library's types lack the null that asks for all.
    const { topics } = await this.#session.send(kafka.listPartitionReassignmentsV0.api, [TIMEOUT_MS, null as never]);
    return new Map(
      topics.flatMap(({ name, partitions }) =>
        partitions.map((one) => [`${name}-${one.partitionIndex}`, one] as const),
      ),
    );
  }

  /** Returns its id, or nothing if there is one of this name already. */
  async createTopic(
    name: string,
    shape: { partitions?: number | undefined; replicas?: number | undefined },
    settings: Settings,
  ): Promise<string | undefined> {
    const topic = {
      name,
      numPartitions: shape.partitions ?? BROKER_DEFAULT,
      replicationFactor: shape.replicas ?? BROKER_DEFAULT,
      assignments: [],
      configs: Object.entries(settings).map(([name, value]) => ({ name, value })),
    };
    const { topics } = await this.#session.send(
      kafka.createTopicsV7.api,
      [[topic], TIMEOUT_MS, false],
      ['TOPIC_ALREADY_EXISTS'],
    );
    return topics[0]?.errorCode === 0 ? idOf(topics[0].topicId) : undefined;
  }

  async deleteTopic(name: string): Promise<void> {
    await this.#session.send(kafka.deleteTopicsV6.api, [[{ name }], TIMEOUT_MS], ['UNKNOWN_TOPIC_OR_PARTITION']);
  }

  async growTopic(name: string, count: number): Promise<void> {
    await this.#session.send(kafka.createPartitionsV3.api, [[{ name, count, assignments: null }], TIMEOUT_MS, false]);
  }

  async movePartitions(moves: Placement[]): Promise<void> {
    const topics = [...new Set(moves.map(({ topic }) => topic))].map((name) => ({
      name,
      partitions: moves.flatMap(({ topic, index, replicas }) =>
        topic === name ? { partitionIndex: index, replicas } : [],
      ),
    }));
    await this.#session.send(kafka.alterPartitionReassignmentsV0.api, [TIMEOUT_MS, true, topics]);
  }

  /** Each goes back to the replicas that it had. */
  cancelMoves(partitions: Placement[]): Promise<void> {
    // The library's types lack the null that asks for this.
    return this.movePartitions(partitions.map((partition) => ({ ...partition, replicas: null as never })));
  }

  /** Has the first replica of each lead it. */
  electLeaders(topics: { name: string; indexes: number[] }[]): Promise<void> {
    return this.#session.send(electLeaders, [topics, TIMEOUT_MS]);
  }

  /** Those that are set on the topic itself. */
  async topicSettings(name: string): Promise<Settings> {
    return (await this.#settings(TOPIC, [name])).get(name) ?? {};
  }

  /** The same by topic, for all of them, and only of these names. */
  async settingsOfTopics(settings: string[]): Promise<Map<string, Settings>> {
    const names = (await this.#metadata()).map(({ name }) => name);
    return this.#settings(TOPIC, names, settings);
  }

  changeTopicSettings(name: string, changes: Changes): Promise<void> {
    return this.#changeSettings(TOPIC, name, changes);
  }

  /** Those that Kafka stores for all brokers. They win over server.properties. */
  async clusterSettings(): Promise<Settings> {
    return (await this.#settings(BROKER, [EVERY_BROKER])).get(EVERY_BROKER) ?? {};
  }

  changeClusterSettings(changes: Changes): Promise<void> {
    return this.#changeSettings(BROKER, EVERY_BROKER, changes);
  }

  async #settings(
    resourceType: kafka.ConfigResourceTypeValue,
    names: string[],
    configurationKeys: string[] | null = null,
  ): Promise<Map<string, Settings>> {
    const resources = names.map((resourceName) => ({ resourceType, resourceName, configurationKeys }));
    const tolerated = ['UNKNOWN_TOPIC_OR_PARTITION'];
    const { results } = await this.#session.send(kafka.describeConfigsV4.api, [resources, false, false], tolerated);
    const { TOPIC_CONFIG, DYNAMIC_DEFAULT_BROKER_CONFIG } = kafka.ConfigSources;
    const source = resourceType === TOPIC ? TOPIC_CONFIG : DYNAMIC_DEFAULT_BROKER_CONFIG;
    return new Map(
      results.map(({ resourceName, configs }) => {
        const own = configs.filter(({ configSource }) => configSource === source);
        return [resourceName, Object.fromEntries(own.map(({ name, value }) => [name, value ?? '']))];
      }),
    );
  }

  async #changeSettings(
    resourceType: kafka.ConfigResourceTypeValue,
    resourceName: string,
    changes: Changes,
  ): Promise<void> {
    const { SET, DELETE } = kafka.IncrementalAlterConfigOperationTypes;
    const configs = Object.entries(changes).map(([name, value]) =>
      value === undefined ? { name, configOperation: DELETE } : { name, configOperation: SET, value },
    );
    await this.#session.send(kafka.incrementalAlterConfigsV1.api, [[{ resourceType, resourceName, configs }], false]);
  }

  async hasPassword(name: string): Promise<boolean> {
    const { results } = await this.#session.send(
      kafka.describeUserScramCredentialsV0.api,
      [[{ name }]],
      ['RESOURCE_NOT_FOUND'],
    );
    return results.some(({ credentialInfos }) => credentialInfos.length > 0);
  }

  async setPassword(name: string, password: string): Promise<void> {
    const salt = randomBytes(32);
    const saltedPassword = pbkdf2Sync(password, salt, SCRAM_ITERATIONS, 64, 'sha512');
    const credential = { name, mechanism: SCRAM_SHA_512, iterations: SCRAM_ITERATIONS, salt, saltedPassword };
    await this.#session.send(kafka.alterUserScramCredentialsV0.api, [[], [credential]]);
  }

  async deletePassword(name: string): Promise<void> {
    const credential = { name, mechanism: SCRAM_SHA_512 };
    await this.#session.send(kafka.alterUserScramCredentialsV0.api, [[credential], []], ['RESOURCE_NOT_FOUND']);
  }

  /** The user's ACLs that are not among these, in words. */
  async aclsBeyond(user: string, acls: Acl[]): Promise<string[]> {
    return without(await this.#aclsOf(user), encoded(user, acls)).map(inWords);
  }

  /** Makes these the user's only ACLs, and says whether that changed any. */
  async setAcls(user: string, acls: Acl[]): Promise<boolean> {
    const [wanted, present] = [encoded(user, acls), await this.#aclsOf(user)];
    const [missing, extra] = [without(wanted, present), without(present, wanted)];
    // In this order, a client whose ACL is being replaced is never without one.
    if (missing.length > 0) await this.#session.send(kafka.createAclsV3.api, [missing]);
    if (extra.length > 0) await this.#session.send(kafka.deleteAclsV3.api, [extra]);
    return missing.length + extra.length > 0;
  }

  async #aclsOf(user: string): Promise<kafka.Acl[]> {
    // A cluster without an authorizer has none.
    const { resources } = await this.#session.send(kafka.describeAclsV3.api, [allOf(user)], ['SECURITY_DISABLED']);
    return resources.flatMap(({ acls, ...target }) => acls.map((acl) => ({ ...target, ...acl })));
  }
}

/** As Kafka's tools print it. */
const idOf = (uuid: string): string => Buffer.from(uuid.replaceAll('-', ''), 'hex').toString('base64url');
