// The past of a cluster that has no record: a StatefulSet that is being adopted, or volumes that were restored alone.
// It is read from what is there. What that does not show, the spec must say, since a default could ruin the data.
import { type Container, PermanentError } from 'stillpoint';
import { labelsOf, type Role } from '../model/names.ts';
import { hasRole, isEncrypting, kafkaIn, type Observed, ordinalOf, variableIn } from '../model/observe.ts';
import { type ClusterRecord, DEFAULT_VERSION, idFromName, type Past } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { versionOf } from '../model/versions.ts';
import { LOG_DIR } from '../pods/config.ts';
import { templateSize } from './storage.ts';

export function unrecordedPast(cluster: KafkaCluster, observed: Observed): Past | undefined {
  const { spec } = cluster;
  const { pods, claims } = observed;
  // One with another selector is another application's, and is never adopted.
  const setOf = (role: Role): Observed['sets'][Role] => {
    const selected = observed.sets[role]?.spec?.selector.matchLabels;
    const isKafka = Object.entries(labelsOf(cluster, role)).every(([label, value]) => selected?.[label] === value);
    return isKafka ? observed.sets[role] : undefined;
  };
  const running = kafkaIn((setOf('broker') ?? setOf('controller'))?.spec?.template.spec ?? pods[0]?.spec);
  if (!running && claims.length === 0) return undefined;

  const doubts = doubtsAbout(cluster, running);
  if (doubts.length > 0)
    throw new PermanentError(
      `This cluster's ${running ? 'pods' : 'volumes'} exist, and its record does not. ${doubts.join(' ')}`,
      { reason: 'RecordMissing' },
    );

  const poolOf = (role: Role): ClusterRecord[Role] => ({
    replicas:
      setOf(role)?.spec?.replicas ||
      Math.max(-1, ...[...claims, ...pods].filter((one) => hasRole(one, role)).map(ordinalOf)) + 1,
    size: templateSize(setOf(role)) ?? '0',
  });
  const controller = poolOf('controller');
  // A quorum is odd, so an even count has lost its last member.
  const voters = controller.replicas > 0 ? controller.replicas | 1 : spec.controllers.replicas;
  const record: ClusterRecord = {
    clusterId: variableIn(running, 'CLUSTER_ID') ?? spec.clusterId ?? idFromName(cluster),
    version: versionOf(running?.image) ?? spec.version ?? DEFAULT_VERSION,
    replicationFactor: 3,
    broker: poolOf('broker'),
    controller: { ...controller, replicas: voters },
    isEncrypted: isEncrypting(running) || undefined,
    isClosed: true,
  };
  return { record, isRunning: !!running, spec: undefined };
}

function doubtsAbout({ spec }: KafkaCluster, running: Container | undefined): string[] {
  const logDir = variableIn(running, 'KAFKA_LOG_DIRS') ?? LOG_DIR;
  if (logDir !== LOG_DIR)
    return [`They keep their logs in ${logDir}, and would start empty from ${LOG_DIR}. Use another name.`];
  const knowsVersion = spec.version || spec.image || versionOf(running?.image);
  const knowsClients = !running || isEncrypting(running) || spec.plaintext !== undefined;
  return [
    ...(knowsVersion ? [] : ['Set spec.version to the release of Kafka that it ran: an upgrade cannot be undone.']),
    ...(knowsClients
      ? []
      : ['Set spec.plaintext to true if its clients use port 9092 with no login, or else to false.']),
  ];
}
