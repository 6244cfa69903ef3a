// KafkaCluster. The effect asks Kafka how it is, and `reconcile` decides by that and by what Kubernetes shows.
import { defineFunction } from 'stillpoint';
import { accept } from './accept.ts';
import { certificatesOf } from './certificates.ts';
import { addressesOf } from './listeners.ts';
import { labelsOf, ROLES } from './names.ts';
import { bootstrapService, externalServices, headlessService, networkPolicies } from './network.ts';
import { observe } from './observe.ts';
import { assignRacks } from './racks.ts';
import { hasStarted, keptRecord } from './record.ts';
import { nextStep } from './restart.ts';
import { declaration } from './spec.ts';
import { grownClaims } from './storage.ts';
import { surveyKafka } from './survey.ts';
import { disruptionBudget, statefulSet } from './workloads.ts';

/** Children of one group fail alone. */
const inGroup = <Item extends { stillpoint?: object }>(group: string, children: Item[]): Item[] =>
  children.map((child) => ({ ...child, stillpoint: { ...child.stillpoint, group } }));

export const cluster = defineFunction({
  name: 'kafka',
  ...declaration,
  effect: surveyKafka,
  async reconcile(context) {
    const observed = await observe(context);
    const { cluster, record, refusal } = accept(context.parent, observed, context.now);
    const certificates = await certificatesOf(context, cluster, record, observed);
    const racks = await assignRacks(context, observed);
    const step = nextStep(cluster, record, observed);
    const message = racks.problems[0] ?? step.message;
    return {
      children: [
        ...inGroup('cluster', [
          keptRecord(cluster, record),
          ...(certificates?.children ?? []),
          ...ROLES.flatMap((role) => [
            statefulSet(cluster, role, record, observed, certificates?.stamps[role]),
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
      stalled: refusal ?? certificates?.problem ?? cluster.status?.survey?.refused,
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
        replicas: observed.sets.broker?.status?.replicas ?? 0,
        readyBrokers: observed.sets.broker?.status?.readyReplicas ?? 0,
        selector: Object.entries(labelsOf(cluster, 'broker'))
          .map((label) => label.join('='))
          .join(','),
      },
    };
  },
});
