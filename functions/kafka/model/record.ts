// What a cluster must remember.
import { createHash } from 'node:crypto';
import type { Child } from 'stillpoint';
import * as z from 'zod';
import { ACCEPTED, labelsOf, REBALANCE, RECORD, RESTART, type Role, recordName } from './names.ts';
import type { Observed } from './observe.ts';
import { declaration, type KafkaCluster } from './spec.ts';
import { versionOf } from './versions.ts';

/** For new clusters only. */
export const DEFAULT_VERSION = '4.3.1';

const DAY_MS = 24 * 3600 * 1000;
const RENEWED_AFTER_DAYS = 240;

/** It keeps the fields of other releases, which need them if someone goes back. */
const pool = z.looseObject({ replicas: z.int(), size: z.string() });

const clusterRecord = z.object({
  clusterId: z.string(),
  version: z.string(),
  /** The default for new topics. It follows a growing broker count only when all pods restart anyway. */
  replicationFactor: z.int(),
  /** The cluster has grown. Its older topics would refuse writes during a restart if two replicas had to be in sync. */
  hasSmallTopics: z.literal(true).optional(),
  /** Kept when the annotation is removed, which would otherwise cause one more restart. */
  restart: z.string().optional(),
  /** An annotation does not run the effect. Its copy here does. */
  rebalance: z.string().optional(),
  broker: pool,
  controller: pool,
  /** The nodes talk to each other by mutual TLS. All must agree on that, so it is settled while none runs. */
  isEncrypted: z.literal(true).optional(),
  /** The day from which the certificates' lifetimes count. */
  issued: z.iso.date().optional(),
  /** See defaults.ts. A cluster from before 0.3.0 lacks it, since its clients count on the open ports. */
  isClosed: z.literal(true).optional(),
});

export type ClusterRecord = z.infer<typeof clusterRecord>;

export interface Past {
  record: ClusterRecord;
  /** False for a new resource that finds its namesake's volumes. */
  isRunning: boolean;
  /** The last one that was accepted. */
  spec: KafkaCluster['spec'] | undefined;
}

/** The status remembers it, for when the StatefulSet and the pods have been deleted. */
export const hasStarted = ({ status }: KafkaCluster, { sets, pods }: Observed): boolean =>
  !!sets.broker || pods.length > 0 || !!status?.clusterId;

export function pastOf(cluster: KafkaCluster, observed: Observed): Past | undefined {
  const { sets, claims, kept } = observed;
  const isRunning = hasStarted(cluster, observed);
  const onSet = sets.broker?.metadata.annotations;
  // A new resource that finds no volumes starts afresh, whatever its namesake left.
  const copy = isRunning || claims.length > 0 ? kept : undefined;
  const record = parse(clusterRecord, onSet?.[RECORD]) ?? parse(clusterRecord, copy?.data?.record);
  const accepted = onSet?.[ACCEPTED] ?? copy?.metadata.annotations?.[ACCEPTED];
  return record && { record, isRunning, spec: isRunning ? parse(declaration.resource.spec, accepted) : undefined };
}

export function ranWithoutTls({ kept }: Observed): boolean {
  const record = parse(clusterRecord, kept?.data?.record);
  return !!record && !record.issued;
}

export const isClosed = (past: Past | undefined): boolean => !past || !!past.record.isClosed;

export const minInSyncOf = ({ replicationFactor, hasSmallTopics }: ClusterRecord): number =>
  replicationFactor < 3 || hasSmallTopics ? 1 : 2;

export const replicationFor = (brokers: number): number => Math.min(3, brokers);

/** The record as this spec would have it. */
export function recordFor(cluster: KafkaCluster, past: Past | undefined, now: Date): ClusterRecord {
  const { spec, metadata } = cluster;
  const before = past?.record;
  const running = past?.isRunning ? before : undefined;
  const poolOf = (role: Role, { replicas, storage }: typeof spec | typeof spec.controllers): ClusterRecord[Role] => ({
    ...before?.[role],
    replicas,
    size: String(storage.size),
  });
  const issued = before?.issued && now < renewalOf(before.issued) ? before.issued : now.toISOString().slice(0, 10);
  return {
    clusterId: spec.clusterId ?? before?.clusterId ?? idFromName(cluster),
    version: spec.version ?? versionOf(spec.image) ?? before?.version ?? DEFAULT_VERSION,
    replicationFactor: Math.min(before?.replicationFactor ?? 3, spec.replicas),
    hasSmallTopics: before?.hasSmallTopics,
    restart: metadata.annotations?.[RESTART] ?? before?.restart,
    rebalance: metadata.annotations?.[REBALANCE],
    broker: poolOf('broker', spec),
    controller: poolOf('controller', spec.controllers),
    isEncrypted: running ? running.isEncrypted : spec.tls && true,
    issued: spec.tls && issued,
    isClosed: isClosed(past) || undefined,
  };
}

export const daysAfter = (day: string, days: number): Date => new Date(Date.parse(day) + days * DAY_MS);
export const renewalOf = (issued: string): Date => daysAfter(issued, RENEWED_AFTER_DAYS);

/** The copy that outlives the resource, as the claims do. */
export const keptRecord = (cluster: KafkaCluster, record: ClusterRecord): Child<'ConfigMap'> => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: {
    name: recordName(cluster),
    labels: labelsOf(cluster),
    annotations: { [ACCEPTED]: JSON.stringify(cluster.spec) },
  },
  data: { record: JSON.stringify(record) },
  stillpoint: { retain: true },
});

function parse<Value>(schema: z.ZodType<Value>, text = ''): Value | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Needs nothing stored, so volumes stay usable even if every object is lost. Kafka's ids never start with a dash. */
export function idFromName({ metadata: { namespace, name } }: KafkaCluster): string {
  const hash = createHash('sha256').update(`${namespace}/${name}`).digest();
  return hash.subarray(0, 16).toString('base64url').replace(/^-/, 'A');
}
