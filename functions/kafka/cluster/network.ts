import type { Child } from 'stillpoint';
import { bootstrapName, headlessName, labelsOf, OPERATOR, PORTS, podNames, type Role } from '../model/names.ts';
import type { ClusterRecord } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { clientListeners, externalHost, type Listener, listenersOf } from '../pods/listeners.ts';

type Policy = Child<'NetworkPolicy'>;
type Rules = NonNullable<NonNullable<Policy['spec']>['ingress']>;

const port = (name: Listener) => ({ name, port: PORTS[name] });

export const headlessService = (cluster: KafkaCluster, role: Role, record: ClusterRecord): Child<'Service'> => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: headlessName(cluster, role), labels: labelsOf(cluster, role) },
  spec: {
    clusterIP: 'None',
    // A pod becomes ready by talking to its peers, so it needs its name before then.
    publishNotReadyAddresses: true,
    selector: labelsOf(cluster, role),
    ports: listenersOf(cluster, role, record).map(port),
  },
});

export const bootstrapService = (cluster: KafkaCluster, record: ClusterRecord): Child<'Service'> => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: bootstrapName(cluster), labels: labelsOf(cluster, 'broker') },
  spec: { selector: labelsOf(cluster, 'broker'), ports: clientListeners(cluster, record).map(port) },
});

/** One to start from, and one for each broker, since a client must reach the leader of each partition. */
export function externalServices(cluster: KafkaCluster, record: ClusterRecord): Child<'Service'>[] {
  const { external } = cluster.spec;
  if (!external) return [];
  const labels = labelsOf(cluster, 'broker');
  const service = (name: string, target: Child<'Service'>['spec']): Child<'Service'> => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      name: `${name}-external`,
      labels,
      annotations: {
        ...external.annotations,
        'external-dns.alpha.kubernetes.io/hostname': externalHost(cluster, name),
      },
    },
    spec: {
      type: external.type,
      loadBalancerSourceRanges: external.sourceRanges,
      ports: [{ name: 'external', port: external.port, targetPort: PORTS.external }],
      ...target,
    },
  });
  return [
    service(bootstrapName(cluster), { selector: labels }),
    ...podNames(cluster, 'broker', record.broker.replicas).map((pod) =>
      // A broker that is still catching up may lead partitions already.
      service(pod, {
        selector: { ...labels, 'statefulset.kubernetes.io/pod-name': pod },
        publishNotReadyAddresses: true,
      }),
    ),
  ];
}

export function networkPolicies(cluster: KafkaCluster, record: ClusterRecord): Policy[] {
  const { networkPolicy, tls, external, metrics } = cluster.spec;
  // Open to all, plaintext between the nodes would be a way around the ACLs.
  if (!networkPolicy && (!tls || record.isEncrypted)) return [];
  const members = { matchLabels: labelsOf(cluster) };
  const policy = (name: string, ingress: Rules): Policy => ({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name, labels: labelsOf(cluster) },
    spec: { podSelector: members, ingress },
  });
  const clients = networkPolicy && (networkPolicy.from ?? [{ podSelector: {} }]);
  // To Kubernetes, a rule with no peers admits everyone.
  const admit = (from: object[] | undefined, listeners: (keyof typeof PORTS)[]): Rules =>
    from?.length === 0 ? [] : [{ from, ports: listeners.map((name) => ({ port: PORTS[name] })) }];
  return [
    policy(cluster.metadata.name, [
      { from: [{ podSelector: members }] },
      ...admit(clients, clientListeners(cluster, record)),
      ...(external ? admit(undefined, ['external']) : []),
      ...(metrics ? admit(metrics.from, ['metrics']) : []),
    ]),
    policy(`${cluster.metadata.name}.operator`, [{ from: operatorPods(), ports: [{ port: PORTS.replication }] }]),
  ];
}

/** As a Deployment labels them, and as Knative does. */
const operatorPods = (): Rules[number]['from'] =>
  ['stillpoint.dev/operator', 'serving.knative.dev/service'].map((label) => ({
    namespaceSelector: {
      matchLabels: { 'kubernetes.io/metadata.name': process.env.STILLPOINT_NAMESPACE ?? 'stillpoint' },
    },
    podSelector: { matchLabels: { [label]: OPERATOR } },
  }));
