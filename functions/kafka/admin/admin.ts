// What the operator asks of Kafka. One connection serves for all, since a broker passes changes on to the controller.
import { pbkdf2Sync, randomBytes } from 'node:crypto';
import type { ConnectionOptions } from 'node:tls';
import * as kafka from '@platformatic/kafka';
import { PermanentError } from 'stillpoint';
import { type Acl, allOf, encoded, inWords, without } from './acls.ts';
import { type Broker, describeCluster, describeFeatures } from './requests.ts';

export type { Acl, Broker };

export interface Partition {
  index: number;
  /** Negative if there is none. */
  leader: number;
  replicas: number[];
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

type Settings = Record<string, string>;
/** A setting whose value is undefined is removed. */
type Changes = Record<string, string | undefined>;

interface Target {
  host: string;
  port: number;
  tls: ConnectionOptions | undefined;
  clusterId: string;
  signal: AbortSignal;
}

const TIMEOUT_MS = 15_000;
const BROKER_DEFAULT = -1;
const UPGRADE = 1;
const SCRAM_SHA_512 = 2;
const SCRAM_ITERATIONS = 4096;
const METADATA_VERSION = 'metadata.version';
const { TOPIC, BROKER } = kafka.ConfigResourceTypes;
/** As the name of a broker, it stands for all. */
const EVERY_BROKER = '';
/** Asking again would get the same answer. */
const REFUSALS = ['INVALID_CONFIG', 'INVALID_REQUEST', 'INVALID_TOPIC_EXCEPTION', 'POLICY_VIOLATION'];

export class Admin {
  readonly #connection: kafka.Connection;
  /** All that were registered when the connection was opened. */
  brokers: Broker[] = [];

  private constructor(connection: kafka.Connection) {
    this.#connection = connection;
  }

  static async open({ host, port, tls, clusterId, signal }: Target): Promise<Admin> {
    signal.throwIfAborted();
    const connection = new kafka.Connection('stillpoint', { ...(tls && { tls }), requestTimeout: TIMEOUT_MS });
    // The request that it interrupts fails as well.
    connection.on('error', () => {});
    const admin = new Admin(connection);
    signal.addEventListener('abort', () => admin.close(), { once: true });
    try {
      await connection.connect(host, port);
      const found = await admin.#send(describeCluster, []);
      // A pod's address may have passed to another.
      if (found.clusterId !== clusterId) throw new Error(`The broker at ${host} is of cluster ${found.clusterId}.`);
      admin.brokers = found.brokers;
      return admin;
    } catch (error) {
      await admin.close();
      throw error instanceof Error && error.cause instanceof Error
        ? new Error(`${error.message} ${error.cause.message}`)
        : error;
    }
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  async unregister(id: number): Promise<void> {
    await this.#send(kafka.unregisterBrokerV0.api, [id], ['BROKER_ID_NOT_REGISTERED']);
  }

  async metadataVersion(): Promise<{ level: number; supported: number }> {
    const { finalized, supported } = await this.#send(describeFeatures, []);
    return { level: finalized.get(METADATA_VERSION) ?? 0, supported: supported.get(METADATA_VERSION) ?? 0 };
  }

  /** This feature alone. Raising all of a release's could turn the static quorum into a dynamic one (KAFKA-21426). */
  async raiseMetadataVersion(level: number): Promise<void> {
    const update = { feature: METADATA_VERSION, maxVersionLevel: level, upgradeType: UPGRADE };
    await this.#send(kafka.updateFeaturesV1.api, [TIMEOUT_MS, [update], false]);
  }

  /** The one of this name if it exists, or all of them. */
  async topics(name?: string): Promise<Topic[]> {
    const tolerated = ['UNKNOWN_TOPIC_OR_PARTITION', 'LEADER_NOT_AVAILABLE', 'LISTENER_NOT_FOUND'];
    const answer = await this.#send(kafka.metadataV12.api, [name ? [name] : null, false, false], tolerated);
    const found = answer.topics.filter(({ partitions }) => partitions.length > 0);
    const asked = found.map(({ name, partitions }) => ({
      name: name ?? '',
      partitionIndexes: partitions.map(({ partitionIndex }) => partitionIndex),
    }));
    const moves = await this.#send(kafka.listPartitionReassignmentsV0.api, [TIMEOUT_MS, asked]);
    return found.map(({ name, topicId, partitions }) => {
      const moving = moves.topics.find((topic) => topic.name === name)?.partitions;
      return {
        name: name ?? '',
        id: idOf(topicId),
        partitions: partitions.map(({ partitionIndex: index, leaderId, replicaNodes, isrNodes }) => {
          const { addingReplicas = [], removingReplicas = [] } =
            moving?.find((one) => one.partitionIndex === index) ?? {};
          const members = { replicas: replicaNodes, inSync: isrNodes, adding: addingReplicas };
          return { index, leader: leaderId, ...members, removing: removingReplicas };
        }),
      };
    });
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
    const { topics } = await this.#send(
      kafka.createTopicsV7.api,
      [[topic], TIMEOUT_MS, false],
      ['TOPIC_ALREADY_EXISTS'],
    );
    return topics[0]?.errorCode === 0 ? idOf(topics[0].topicId) : undefined;
  }

  async deleteTopic(name: string): Promise<void> {
    await this.#send(kafka.deleteTopicsV6.api, [[{ name }], TIMEOUT_MS], ['UNKNOWN_TOPIC_OR_PARTITION']);
  }

  async growTopic(name: string, count: number): Promise<void> {
    await this.#send(kafka.createPartitionsV3.api, [[{ name, count, assignments: null }], TIMEOUT_MS, false]);
  }

  async movePartitions(name: string, moves: Pick<Partition, 'index' | 'replicas'>[]): Promise<void> {
    const partitions = moves.map(({ index, replicas }) => ({ partitionIndex: index, replicas }));
    await this.#send(kafka.alterPartitionReassignmentsV0.api, [TIMEOUT_MS, true, [{ name, partitions }]]);
  }

  /** Those that are set on the topic itself. */
  topicSettings(name: string): Promise<Settings> {
    return this.#settings(TOPIC, name, kafka.ConfigSources.TOPIC_CONFIG);
  }

  changeTopicSettings(name: string, changes: Changes): Promise<void> {
    return this.#changeSettings(TOPIC, name, changes);
  }

  /** Those that Kafka stores for all brokers. They win over server.properties. */
  clusterSettings(): Promise<Settings> {
    return this.#settings(BROKER, EVERY_BROKER, kafka.ConfigSources.DYNAMIC_DEFAULT_BROKER_CONFIG);
  }

  changeClusterSettings(changes: Changes): Promise<void> {
    return this.#changeSettings(BROKER, EVERY_BROKER, changes);
  }

  async #settings(
    resourceType: kafka.ConfigResourceTypeValue,
    resourceName: string,
    source: number,
  ): Promise<Settings> {
    const resource = { resourceType, resourceName, configurationKeys: null };
    const { results } = await this.#send(kafka.describeConfigsV4.api, [[resource], false, false]);
    const own = results[0]?.configs.filter(({ configSource }) => configSource === source);
    return Object.fromEntries(own?.map(({ name, value }) => [name, value ?? '']) ?? []);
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
    await this.#send(kafka.incrementalAlterConfigsV1.api, [[{ resourceType, resourceName, configs }], false]);
  }

  async hasPassword(name: string): Promise<boolean> {
    const { results } = await this.#send(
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
    await this.#send(kafka.alterUserScramCredentialsV0.api, [[], [credential]]);
  }

  async deletePassword(name: string): Promise<void> {
    const credential = { name, mechanism: SCRAM_SHA_512 };
    await this.#send(kafka.alterUserScramCredentialsV0.api, [[credential], []], ['RESOURCE_NOT_FOUND']);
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
    if (missing.length > 0) await this.#send(kafka.createAclsV3.api, [missing]);
    if (extra.length > 0) await this.#send(kafka.deleteAclsV3.api, [extra]);
    return missing.length + extra.length > 0;
  }

  async #aclsOf(user: string): Promise<kafka.Acl[]> {
    // A cluster without an authorizer has none.
    const { resources } = await this.#send(kafka.describeAclsV3.api, [allOf(user)], ['SECURITY_DISABLED']);
    return resources.flatMap(({ acls, ...target }) => acls.map((acl) => ({ ...target, ...acl })));
  }

  /** Rejects with Kafka's own words, unless every error in the answer is one of the `tolerated`. */
  async #send<Request extends unknown[], Response>(
    api: kafka.API<Request, Response>,
    request: NoInfer<Request>,
    tolerated: string[] = [],
  ): Promise<Response> {
    try {
      return await api.async(this.#connection, ...request);
    } catch (error) {
      if (!(error instanceof kafka.ResponseError)) throw error;
      const fault = (error.errors as kafka.ProtocolError[]).find(({ apiId }) => !tolerated.includes(apiId));
      if (!fault) return error.response;
      const message = `Kafka answered ${fault.apiId}: ${fault.serverErrorMessage || fault.message}`;
      throw REFUSALS.includes(fault.apiId)
        ? new PermanentError(message, { reason: 'KafkaRefused' })
        : new Error(message);
    }
  }
}

/** As Kafka's tools print it. */
const idOf = (uuid: string): string => Buffer.from(uuid.replaceAll('-', ''), 'hex').toString('base64url');
