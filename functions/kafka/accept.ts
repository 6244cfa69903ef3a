// Decides which spec the cluster runs: the one that is asked for or, while that is refused, the last one accepted.
import { isDeepStrictEqual } from 'node:util';
import { PermanentError } from 'stillpoint';
import { settingFlaws } from './config.ts';
import { withDefaults } from './defaults.ts';
import { ROLES, type Role, SCALE_DOWN_TO } from './names.ts';
import type { Observed } from './observe.ts';
import { imageOf, podTemplate } from './pod.ts';
import { amountOf } from './quantity.ts';
import { type ClusterRecord, EDITION, type Past, pastOf, recordFor, replicationFor } from './record.ts';
import type { KafkaCluster } from './spec.ts';
import { unrecordedPast } from './unrecorded.ts';
import { newestMetadataOf, versionInTag } from './versions.ts';

export interface Accepted {
  cluster: KafkaCluster;
  record: ClusterRecord;
  refusal?: PermanentError;
}

/** Throws the refusal if there is no earlier spec to keep up. */
export function accept(parent: KafkaCluster, observed: Observed, now: Date): Accepted {
  const past = pastOf(parent, observed) ?? unrecordedPast(parent, observed);
  const asked = withDefaults(parent, past);
  const change = { cluster: asked, record: recordFor(asked, past, now), past: past?.record, observed };
  const refusal = CHECKS.map((check) => check(change)).find(Boolean);
  if (!refusal) return { cluster: asked, record: caughtUp(asked, change.record, past) };
  if (!past?.spec) throw refusal;
  const cluster = { ...asked, spec: past.spec };
  const record = caughtUp(cluster, recordFor(cluster, past, now), past);
  const broker = { ...record.broker, replicas: brokersNeeded(cluster, past.record) };
  return { cluster, record: { ...record, broker }, refusal };
}

/** A broker can be given a partition after it was found empty, and before it has stopped. It must then run again. */
const brokersNeeded = ({ status }: KafkaCluster, past: ClusterRecord): number =>
  Math.max(past.broker.replicas, status?.survey?.brokersInUse ?? 0);

/** Pods that are about to restart anyway take what has waited for that: a new edition, and more replicas by default. */
function caughtUp(cluster: KafkaCluster, record: ClusterRecord, past: Past | undefined): ClusterRecord {
  if (!past) return record;
  // The release that stored no spec had no TLS.
  const before = { ...cluster, spec: past.spec ?? { ...cluster.spec, tls: undefined } };
  const restarts = (role: Role): boolean =>
    !past.isRunning || !isDeepStrictEqual(podTemplate(before, role, past.record), podTemplate(cluster, role, record));
  const poolOf = (role: Role): ClusterRecord[Role] =>
    restarts(role) ? { ...record[role], edition: EDITION } : record[role];
  const replicationFactor = replicationFor(cluster.spec.replicas);
  const mayGrow = replicationFactor > record.replicationFactor && ROLES.every(restarts);
  return {
    ...record,
    ...(mayGrow && { replicationFactor, hasSmallTopics: true }),
    broker: poolOf('broker'),
    controller: poolOf('controller'),
  };
}

interface Change {
  cluster: KafkaCluster;
  record: ClusterRecord;
  past: ClusterRecord | undefined;
  observed: Observed;
}

type Refusal = PermanentError | undefined;

const refuse = (reason: string, message: string): PermanentError => new PermanentError(message, { reason });

function newIdentity({ record, past }: Change): Refusal {
  const changed = (field: string, value: string | number): PermanentError =>
    refuse(
      'ImmutableField',
      `spec.${field} cannot change, since the volumes were formatted with ${value}. ` +
        'Use that value, or give the resource another name for an empty cluster.',
    );
  if (!past) return undefined;
  if (record.clusterId !== past.clusterId) return changed('clusterId', past.clusterId);
  if (record.controller.replicas !== past.controller.replicas)
    return changed('controllers.replicas', past.controller.replicas);
  return undefined;
}

function fewerBrokers({ cluster, past }: Change): Refusal {
  const { spec, metadata, status } = cluster;
  const { replicas } = spec;
  const before = past ? brokersNeeded(cluster, past) : 0;
  const { brokersInUse, unreachable } = status?.survey ?? {};
  const because = (reason: string): PermanentError =>
    refuse('ScaleDownRefused', `spec.replicas cannot go from ${before} to ${replicas}: ${reason}`);
  if (replicas >= before) return undefined;
  if (brokersInUse !== undefined) {
    if (replicas >= brokersInUse) return undefined;
    return because(`broker ${brokersInUse - 1} holds partitions. Move them, or set it back to ${before}.`);
  }
  if (status?.metadataVersion) return because(`Kafka cannot be asked which brokers are empty. ${unreachable}`);
  if (metadata.annotations?.[SCALE_DOWN_TO] === String(replicas)) return undefined;
  return because(
    `Kafka has never been reached, and the brokers from id ${replicas} up may hold partitions. ` +
      `Set it back to ${before}, or move their partitions and then run: ` +
      `kubectl annotate kafkacluster ${metadata.name} -n ${metadata.namespace} --overwrite ${SCALE_DOWN_TO}=${replicas}`,
  );
}

function lessStorage({ record, past }: Change): Refusal {
  for (const role of ROLES) {
    const [before, size] = [past?.[role].size ?? '0', record[role].size];
    const field = role === 'broker' ? 'spec.storage.size' : 'spec.controllers.storage.size';
    if (amountOf(size) < amountOf(before))
      return refuse('ShrinkRefused', `${field} cannot shrink from ${before} to ${size}. Set it to ${before} or more.`);
  }
  return undefined;
}

const runningImage = ({ sets }: Observed): string | undefined => sets.broker?.spec?.template.spec?.containers[0]?.image;

function otherVersionInImage({ cluster: { spec }, past, observed }: Change): Refusal {
  const tagged = versionInTag(spec.image);
  const isAlreadySo = runningImage(observed) === spec.image && past?.version === spec.version;
  if (!spec.version || !tagged || tagged === spec.version || isAlreadySo) return undefined;
  return refuse('VersionMismatch', `spec.version is ${spec.version}, and spec.image is of ${tagged}. Change either.`);
}

function downgradePastMetadata({ cluster, record, past, observed }: Change): Refusal {
  const level = cluster.status?.metadataVersion ?? 0;
  const image = imageOf(cluster, record);
  // A tag such as `4.1.0-patched` changes the release, and not the recorded version.
  const tagged = image !== runningImage(observed) && versionInTag(image);
  const version = tagged || (record.version !== past?.version && record.version);
  if (!version || level <= newestMetadataOf(version)) return undefined;
  return refuse('DowngradeRefused', `Kafka ${version} cannot read this cluster's metadata.version, ${level}.`);
}

function badSettings({ cluster, record }: Change): Refusal {
  const flaws = settingFlaws(cluster, record);
  return flaws.length > 0 ? refuse('InvalidSpec', `${flaws.join('; ')}.`) : undefined;
}

function missingTls({ cluster: { spec } }: Change): Refusal {
  if (spec.tls) return undefined;
  if (spec.external) return refuse('InvalidSpec', 'spec.external needs spec.tls.');
  return spec.plaintext === false ? refuse('InvalidSpec', 'spec.plaintext cannot be off without spec.tls.') : undefined;
}

const CHECKS = [
  newIdentity,
  fewerBrokers,
  lessStorage,
  otherVersionInImage,
  downgradePastMetadata,
  badSettings,
  missingTls,
];
