// KafkaCluster. The effect asks Kafka how it is, and `reconcile` decides by that and by what Kubernetes shows.
import { defineFunction } from 'stillpoint';
import { labelsOf, ROLES } from '../model/names.ts';
import { observe } from '../model/observe.ts';
import { hasStarted, keptRecord } from '../model/record.ts';
import { type ClusterStatus, declaration } from '../model/spec.ts';
import { addressesOf } from '../pods/listeners.ts';
import { accept } from './accept.ts';
import { certificatesOf } from './certificates.ts';
import { rosterOf } from './members.ts';
import { bootstrapService, externalServices, headlessService, networkPolicies } from './network.ts';
import { assignRacks } from './racks.ts';
import { nextStep } from './restart.ts';
import { grownClaims } from './storage.ts';
import { surveyKafka } from './survey.ts';
import { disruptionBudget, statefulSets, withGrownDefaults } from './workloads.ts';

/** Children of one group fail alone. */
const inGroup = <Item extends { stillpoint?: object }>(group: string, children: Item[]): Item[] =>
  children.map((child) => ({ ...child, stillpoint: { ...child.stillpoint, group } }));

export const cluster = defineFunction({
  name: 'kafka',
  ...declaration,
  // A release restarts no cluster until someone resumes its rollout. The pods then go one by one, each catching up.
  settings: { rollout: { paused: true, deadline: '2h', soak: '5m' } },
  effect: surveyKafka,
  async reconcile(context) {
    const { parent, now } = context;
    const { status = {} } = parent;
    const observed = await observe(context);
    const accepted = accept(parent, observed, now);
    const { cluster, refusal } = accepted;
    const record = await withGrownDefaults(context, cluster, accepted.record, observed);
    const certificates = await certificatesOf(context, cluster, record, observed);
    const racks = await assignRacks(context, observed);
    const roster = rosterOf(cluster, record, observed, now);
    const step = nextStep(roster, status, now);
    const isShrinking = record.broker.replicas > cluster.spec.replicas;
    const message = racks.problems[0] ?? step.message ?? (isShrinking ? emptying(status) : undefined);
    return {
      children: [
        ...inGroup('cluster', [
          keptRecord(cluster, record),
          ...(certificates?.children ?? []),
          ...(await statefulSets(context, cluster, record, observed, roster)),
          ...ROLES.flatMap((role) => [
            headlessService(cluster, role, record),
            disruptionBudget(cluster, role),
            ...grownClaims(observed, role, record[role].size),
          ]),
          bootstrapService(cluster, record),
          ...externalServices(cluster, record),
          ...networkPolicies(cluster, record),
        ]),
        // An evicted broker must get its rack even while the API server refuses one of the others.
        ...inGroup('racks', racks.patches),
      ],
      delete: step.replace ? [step.replace] : [],
      stalled: refusal ?? certificates?.problem ?? status.survey?.refused,
      // With no pod at all, the StatefulSets' own counts decide, so that simulated workloads can be ready.
      ready: message && observed.pods.length > 0 ? false : undefined,
      message,
      // Neither Nodes nor the user's Secrets are watched.
      requeueAfter: racks.problems.length > 0 || certificates?.problem ? '30s' : undefined,
      requeueAt: certificates?.renewAt,
      status: {
        ...addressesOf(cluster, record),
        // Any sooner, a resource whose first write was refused would take its namesake's record for its own.
        clusterId: hasStarted(cluster, observed) ? record.clusterId : undefined,
        version: record.version,
        emptiesBrokers: status.emptiesBrokers || (!record.isClosed && !refusal) || undefined,
        replicas: observed.sets.broker?.status?.replicas ?? 0,
        readyBrokers: observed.sets.broker?.status?.readyReplicas ?? 0,
        selector: Object.entries(labelsOf(cluster, 'broker'))
          .map((label) => label.join('='))
          .join(','),
      },
    };
  },
});

function emptying({ survey, rebalance }: ClusterStatus): string {
  if (survey?.unreachable) return `Waiting to ask Kafka whether the leaving brokers are empty: ${survey.unreachable}`;
  const { remaining, waitingFor } = rebalance ?? {};
  const details = [remaining && `${remaining} partitions to move`, waitingFor && `waiting for ${waitingFor}`];
  return ['Emptying the leaving brokers', ...details].filter(Boolean).join(', ');
}
