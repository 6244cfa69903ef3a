// Decides which spec the cluster runs: the one that is asked for or, while that is refused, the last one accepted.
import { PermanentError } from 'stillpoint';
import { ROLES, SCALE_DOWN_TO } from '../model/names.ts';
import type { Observed } from '../model/observe.ts';
import { amountOf } from '../model/quantity.ts';
import { type ClusterRecord, pastOf, recordFor } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { newestMetadataOf, versionInTag } from '../model/versions.ts';
import { settingFlaws } from '../pods/config.ts';
import { imageOf } from '../pods/template.ts';
import { withDefaults } from './defaults.ts';
import { unrecordedPast } from './unrecorded.ts';

export interface Accepted {
  cluster: KafkaCluster;
  record: ClusterRecord;
  refusal?: PermanentError;
}

/** Throws the refusal if there is no earlier spec to keep up. */
export function accept(parent: KafkaCluster, observed: Observed, now: Date): Accepted {
  const past = pastOf(parent, observed) ?? unrecordedPast(parent, observed);
  const asked = withDefaults(parent, past);
  const change = {
    cluster: asked,
    record: recordFor(asked, past, now),
    past: past?.record,
    accepted: past?.spec,
    observed,
  };
  const refusal = CHECKS.map((check) => check(change)).find(Boolean);
  if (!refusal) return { cluster: asked, record: withBrokers(change.record, brokersToRun(asked, past?.record)) };
  if (!past?.spec) throw refusal;
  const cluster = { ...asked, spec: past.spec };
  return { cluster, record: withBrokers(recordFor(cluster, past, now), brokersSoFar(cluster, past.record)), refusal };
}

const withBrokers = (record: ClusterRecord, replicas: number): ClusterRecord => ({
  ...record,
  broker: { ...record.broker, replicas },
});

/** A broker can be given a partition after it was found empty, and before it has stopped. It must then run again. */
const brokersSoFar = ({ status }: KafkaCluster, past: ClusterRecord | undefined): number =>
  past ? Math.max(past.broker.replicas, status?.survey?.brokersInUse ?? 0) : 0;

/** Those that are to leave run until Kafka says that they are empty. If it has never been reached, the user has said so. */
function brokersToRun(cluster: KafkaCluster, past: ClusterRecord | undefined): number {
  const { survey, metadataVersion } = cluster.status ?? {};
  const inUse = survey?.brokersInUse ?? (metadataVersion ? brokersSoFar(cluster, past) : 0);
  return Math.max(cluster.spec.replicas, inUse);
}

interface Change {
  cluster: KafkaCluster;
  record: ClusterRecord;
  past: ClusterRecord | undefined;
  accepted: KafkaCluster['spec'] | undefined;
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

function fewerBrokers({ cluster, past, accepted }: Change): Refusal {
  const { spec, metadata, status } = cluster;
  const { replicas } = spec;
  const before = brokersSoFar(cluster, past);
  const { brokersInUse, tooWide, unreachable } = status?.survey ?? {};
  const because = (reason: string): PermanentError =>
    refuse('ScaleDownRefused', `spec.replicas cannot go from ${before} to ${replicas}: ${reason}`);
  const consent = `kubectl annotate kafkacluster ${metadata.name} -n ${metadata.namespace} --overwrite ${SCALE_DOWN_TO}=${replicas}`;
  const hasConsent = metadata.annotations?.[SCALE_DOWN_TO] === String(replicas);
  const isAccepted = accepted?.replicas === replicas;
  if (replicas >= before) return undefined;
  if (tooWide)
    return because(`topic ${tooWide.topic} has ${tooWide.replicas} replicas. Lower those, or keep as many brokers.`);
  if (brokersInUse !== undefined) {
    // Releases before 0.3.0 refused this, so it may be a slip that has stood for months. An upgrade must not act on it.
    const isLeftOver = !past?.isClosed && !status?.emptiesBrokers && !isAccepted;
    if (!isLeftOver || brokersInUse <= replicas || hasConsent) return undefined;
    return because(
      `broker ${brokersInUse - 1} holds partitions, and this was asked of a release that moved none. ` +
        `Set it back to ${before}, or have them moved: ${consent}`,
    );
  }
  // Once it is accepted, the scale-down only waits.
  if (status?.metadataVersion)
    return isAccepted ? undefined : because(`Kafka cannot be asked about its topics. ${unreachable}`);
  if (hasConsent) return undefined;
  return because(
    `Kafka has never been reached, and the brokers from id ${replicas} up may hold partitions. ` +
      `Set it back to ${before}, or move their partitions and then run: ${consent}`,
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

/** `50` or `50m` is a slip for `50M`. A move at that pace would never end, and restarts wait for it. */
function badThrottle({ cluster: { spec } }: Change): Refusal {
  const throttle = spec.rebalance?.throttle;
  if (throttle === undefined || (amountOf(throttle) >= amountOf('10k') && amountOf(throttle) <= amountOf('1Ti')))
    return undefined;
  return refuse(
    'InvalidSpec',
    `spec.rebalance.throttle is ${throttle} bytes a second. Give between 10k and 1Ti, such as 50Mi.`,
  );
}

function missingTls({ cluster: { spec } }: Change): Refusal {
  if (spec.external?.authentication === 'Certificate' && !spec.tls?.clientCertificates)
    return refuse(
      'InvalidSpec',
      'spec.external.authentication cannot be Certificate without spec.tls.clientCertificates.',
    );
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
  badThrottle,
  missingTls,
];
