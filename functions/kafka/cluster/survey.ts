// The cluster's effect. It tells `reconcile` what only Kafka knows, moves partitions, and finishes an upgrade.
// It reports in the status that Kafka is out of reach, since that is no failure while a cluster starts.
import type { Admin, Partition } from '../admin/admin.ts';
import { withKafka } from '../admin/connect.ts';
import { CLUSTER, RESIZING } from '../model/names.ts';
import { hasRole, type Observed, observe, ordinalOf } from '../model/observe.ts';
import { type ClusterRecord, pastOf } from '../model/record.ts';
import type { ClusterStatus, KafkaContext } from '../model/spec.ts';
import { advance, type Progress, readPlacement, settledTopics } from '../rebalance/move.ts';
import { goalOf, paceOf, tooWideFor } from './goal.ts';
import { rosterOf } from './members.ts';
import { nextStep } from './restart.ts';
import { keepUp, messageOf } from './upkeep.ts';

interface Findings {
  status: Pick<ClusterStatus, 'metadataVersion' | 'survey' | 'rebalance'>;
  requeueAfter?: string | undefined;
}

export async function surveyKafka(context: KafkaContext): Promise<Findings> {
  const observed = await observe(context);
  const { metadataVersion, rebalance } = context.parent.status ?? {};
  return withKafka(context, context.parent, (admin) => survey(admin, context, observed)).catch((error: unknown) => ({
    status: { metadataVersion, rebalance, survey: { unreachable: messageOf(error) } },
    // Only once Kafka has been reached does anything wait for it.
    requeueAfter: metadataVersion ? '30s' : undefined,
  }));
}

async function survey(admin: Admin, { parent, list, now }: KafkaContext, observed: Observed): Promise<Findings> {
  const past = pastOf(parent, observed);
  const ours = ourBrokers(observed, past?.record);
  const placement = await readPlacement(admin);
  const { topics, partitions } = placement;
  const inUse = new Set(partitions.flatMap(({ replicas }) => replicas));
  const answers = {
    brokersInUse: Math.max(-1, ...ours.filter((id) => inUse.has(id))) + 1,
    lagging: ours.filter((id) => partitions.some((partition) => lags(id, partition))),
    quorum: await admin.quorum(),
    tooWide: tooWideFor(parent.spec.replicas, settledTopics(placement), ours),
  };
  // All that follows acts on the accepted spec. Storing that runs the effect again.
  if (!past?.spec) return { status: { metadataVersion: (await admin.metadataVersion()).level, survey: answers } };

  const { record, spec: accepted } = past;
  const roster = rosterOf(parent, record, observed, now);
  const { metadataVersion, refused, isUnregistering } = await keepUp(admin, { parent, past, observed, roster, inUse });
  const askedAt = now.toISOString();
  const { replace } = nextStep(roster, { metadataVersion, survey: { ...answers, askedAt } }, now);

  const { done, remaining = 0 } = parent.status?.rebalance ?? {};
  // An edit that keeps more brokers counts at once, since `reconcile` sees it only after this.
  const count = answers.tooWide ? Infinity : Math.max(accepted.replicas, parent.spec.replicas);
  const goal = goalOf(topics, admin.brokers, {
    config: accepted.config,
    record,
    staying: ours.filter((id) => id < Math.min(count, record.broker.replicas)),
    leaving: ours.filter((id) => id >= count),
    requests: await list('ConfigMap', { labels: { ...RESIZING, [CLUSTER]: parent.metadata.name } }),
    isBalancing: !!record.rebalance && record.rebalance !== done,
  });
  const unwell = roster.members.find(
    ({ id, health }) => !goal.leaving.includes(id) && (health !== 'ready' || answers.lagging.includes(id)),
  );
  const pace = paceOf(accepted, replace ? 'the pods to restart' : unwell && `${unwell.name} to be in sync`);
  // A move that Kafka refuses must not hold up the rest, such as the restart that would mend it.
  const { isDone, ...progress } = await advance(admin, placement, goal, pace).catch(
    (error: unknown): Progress => ({
      moving: 0,
      remaining,
      waitingFor: `another try: ${messageOf(error)}`,
      isDone: false,
    }),
  );

  const isBusy =
    isUnregistering ||
    answers.lagging.length + answers.quorum.lagging.length > 0 ||
    roster.members.some(({ outdated, resizing }) => outdated || resizing);
  // Whatever holds up a scale-down, a broker that is empty now may not stay so.
  const waitsForUser = !!refused || parent.spec.replicas < record.broker.replicas;
  const afterMoves = progress.waitingFor ? '10s' : progress.moving ? '5s' : '1s';
  const afterOthers = isBusy ? '10s' : waitsForUser ? '30s' : undefined;
  return {
    status: {
      metadataVersion,
      survey: { ...answers, askedAt: replace && !progress.moving ? askedAt : undefined, refused },
      rebalance: { ...progress, done: isDone && goal.isBalancing ? record.rebalance : done },
    },
    requeueAfter: isDone ? afterOthers : afterMoves,
  };
}

/** Those that run, and those that have stopped and left a claim. A broker that someone else has joined is neither. */
function ourBrokers({ sets, claims }: Observed, record: ClusterRecord | undefined): number[] {
  const running = Array(Math.max(record?.broker.replicas ?? 0, sets.broker?.spec?.replicas ?? 0)).keys();
  const withClaim = claims.filter((claim) => hasRole(claim, 'broker')).map(ordinalOf);
  return [...new Set([...running, ...withClaim])].filter((id) => id >= 0).sort((a, b) => a - b);
}

/** A replica that is being moved here is no lack, and without a leader there is nothing to catch up with. */
const lags = (id: number, { leader, replicas, inSync, adding }: Partition): boolean =>
  leader >= 0 && replicas.includes(id) && !inSync.includes(id) && !adding.includes(id);
