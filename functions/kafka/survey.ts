// The cluster's effect. It tells `reconcile` what only Kafka knows, and finishes scaling down and upgrading.
// It reports a failure instead of throwing, since no new spec could otherwise mend a cluster that is down.
import { isDeepStrictEqual } from 'node:util';
import type { Admin } from './admin/admin.ts';
import { withKafka } from './admin/connect.ts';
import { withDefaults } from './defaults.ts';
import { setName } from './names.ts';
import { hasRole, type Observed, observe, ordinalOf } from './observe.ts';
import { type ClusterRecord, pastOf } from './record.ts';
import { isRolledOut } from './restart.ts';
import type { KafkaCluster, KafkaContext } from './spec.ts';

interface Findings {
  status: Pick<NonNullable<KafkaCluster['status']>, 'metadataVersion' | 'survey'>;
  requeueAfter?: string | undefined;
}

const MIN_IN_SYNC = 'min.insync.replicas';

const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export async function surveyKafka(context: KafkaContext): Promise<Findings> {
  const { parent } = context;
  const observed = await observe(context);
  const known = parent.status?.metadataVersion;
  return withKafka(context, parent, (admin) => survey(admin, context, observed)).catch((error: unknown) => ({
    status: { metadataVersion: known, survey: { unreachable: messageOf(error) } },
    // Only once Kafka has been reached does anything wait for it.
    requeueAfter: known ? '30s' : undefined,
  }));
}

async function survey(admin: Admin, { parent }: KafkaContext, observed: Observed): Promise<Findings> {
  const partitions = (await admin.topics()).flatMap((topic) => topic.partitions);
  const inUse = new Set(partitions.flatMap(({ replicas }) => replicas));
  const running = observed.sets.broker?.spec?.replicas ?? Infinity;
  // A broker that someone else has joined to the cluster is not ours to start.
  const stopped = observed.claims.filter((claim) => hasRole(claim, 'broker')).map(ordinalOf);
  const brokersInUse = Math.max(-1, ...[...inUse].filter((id) => id < running || stopped.includes(id))) + 1;

  // A replica that is being moved is no lack, and without a leader there is nothing to catch up with.
  const behind = partitions.flatMap(({ leader, replicas, inSync, adding }) =>
    leader < 0 ? [] : replicas.filter((id) => id < running && !inSync.includes(id) && !adding.includes(id)),
  );
  const lagging = [...new Set(behind)].sort((a, b) => a - b);

  // One that stays registered blocks every later metadata.version.
  const removed = admin.brokers.filter(({ id }) => id >= running && !inUse.has(id));
  const hasPod = (id: number): boolean =>
    observed.pods.some(({ metadata }) => metadata.name === `${setName(parent, 'broker')}-${id}`);
  for (const { id, isFenced } of removed) if (isFenced && !hasPod(id)) await admin.unregister(id);

  const past = pastOf(parent, observed);
  // This runs before `reconcile` has seen an edit, which may yet be refused, or go back to an older image.
  const isAccepted = !!past && isDeepStrictEqual(past.spec, withDefaults(parent, past).spec);
  if (isAccepted) await keepMinInSync(admin, parent);
  const isAtRest = isAccepted && removed.length === 0 && isRolledOut(parent, past.record, observed);
  const { level, refused } = await raiseMetadata(admin, parent, isAtRest ? past.record : undefined);

  const isBusy = lagging.length > 0 || removed.length > 0;
  // Whatever holds up a scale-down, a broker that is empty now may not stay so.
  const waitsForUser = refused || parent.spec.replicas < running;
  return {
    status: { metadataVersion: level, survey: { brokersInUse, lagging, refused } },
    requeueAfter: isBusy ? '10s' : waitsForUser ? '30s' : undefined,
  };
}

/** From 4.1, Kafka stores this setting at its first start, and ignores server.properties from then on. */
async function keepMinInSync(admin: Admin, { spec }: KafkaCluster): Promise<void> {
  const wanted = spec.config[MIN_IN_SYNC];
  if (wanted === undefined) return;
  const stored = (await admin.clusterSettings())[MIN_IN_SYNC];
  if (stored && Number(stored) !== Number(wanted)) await admin.changeClusterSettings({ [MIN_IN_SYNC]: String(wanted) });
}

/** @param record Given only while every pod runs the present spec. */
async function raiseMetadata(
  admin: Admin,
  { spec }: KafkaCluster,
  record: ClusterRecord | undefined,
): Promise<{ level: number; refused?: string }> {
  const { level, supported } = await admin.metadataVersion();
  // Under the first edition it was left to the user, who may have kept a way back on purpose.
  const wanted = spec.metadataVersion ?? (record?.broker.edition ? supported : level);
  if (!record || wanted <= level) return { level };
  return admin.raiseMetadataVersion(wanted).then(
    () => ({ level: wanted }),
    (error: unknown) => ({ level, refused: `metadata.version cannot be raised to ${wanted}. ${messageOf(error)}` }),
  );
}
