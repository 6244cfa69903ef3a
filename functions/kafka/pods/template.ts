// The pod of a broker or a controller. Nothing here depends on the broker count or on the size of the claims.
import type { Container, PodSpec } from 'stillpoint';
import {
  CONFIG_PATH,
  certificatesName,
  DATA,
  LOGGING,
  labelsOf,
  METRICS,
  PORTS,
  PROPERTIES,
  RACK,
  RACK_KEY,
  RESTART,
  type Role,
  TLS_PATH,
} from '../model/names.ts';
import { amountOf } from '../model/quantity.ts';
import type { ClusterRecord } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { controllerAddresses, DATA_PATH, ownSettings, propertiesFile, variableOf } from './config.ts';
import { CONSOLE_LOGGING, G1, METRIC_RULES } from './jvm.ts';
import { listenersOf } from './listeners.ts';
import { awaitRack, inSync, outlastBrokers, RACK_PATH, start } from './scripts.ts';
import { CONTAINER_SECURITY, foldersToCover, type Mount, podSecurity } from './security.ts';

type Pool = Pick<KafkaCluster['spec'], 'resources' | 'storage' | 'template'>;

interface PodTemplate {
  metadata: { labels: Record<string, string>; annotations: Record<string, string | undefined> };
  spec: PodSpec;
}

const MIB = 2 ** 20;

const AGENT_PATH = '/mnt/metrics';

/** What a controller needs of the certificates. With the rest, it would restart for what only brokers show. */
const NODE_FILES = ['ca.crt', 'node.pem', 'tools.properties'].map((key) => ({ key, path: key }));

/** The items that are wanted. */
const only = <Item>(...items: (Item | false | '' | undefined)[]): Item[] =>
  items.flatMap((item) => (item ? [item] : []));

const annotation = (key: string) => ({ fieldRef: { fieldPath: `metadata.annotations['${key}']` } });

export const imageOf = ({ spec }: KafkaCluster, { version }: ClusterRecord): string =>
  spec.image ?? `apache/kafka:${version}`;

export function poolOf({ spec }: KafkaCluster, role: Role): Pool {
  if (role === 'broker')
    return { ...spec, template: { ...spec.template, labels: { app: 'kafka', ...spec.template.labels } } };
  // Rules that keep brokers apart would, if shared, ask for a node for each controller as well.
  const { labels: _labels, affinity: _affinity, topologySpreadConstraints: _spread, ...shared } = spec.template;
  return { ...spec.controllers, template: { ...shared, ...spec.controllers.template } };
}

/** @param uid The user to run as, unless the spec names another. */
export function podTemplate(cluster: KafkaCluster, role: Role, record: ClusterRecord, uid: number): PodTemplate {
  const { tls, metrics, rack } = cluster.spec;
  const { template } = poolOf(cluster, role);
  const { topologySpreadConstraints, tolerations, nodeSelector, priorityClassName, imagePullSecrets } = template;
  const rackKey = role === 'broker' ? rack?.topologyKey : undefined;
  // Not in a ConfigMap, where a pod that crashed would pick up new settings before its turn.
  const files = only(
    { path: 'server.properties', key: PROPERTIES, text: propertiesFile(cluster, record) },
    { path: 'log4j2.yaml', key: LOGGING, text: CONSOLE_LOGGING },
    metrics && { path: 'metrics.yaml', key: METRICS, text: METRIC_RULES },
  );
  const volumeOf = (name: string, items: { path: string; key: string }[]) => ({
    name,
    downwardAPI: { items: items.map(({ path, key }) => ({ path, ...annotation(key) })) },
  });
  const covered = foldersToCover(template, uid);
  const kafka = container(cluster, role, record, covered);
  const step = (name: string, image: Container['image'], command: string[], mountPath: string): Container => ({
    name,
    image,
    command,
    resources: kafka.resources,
    securityContext: kafka.securityContext,
    volumeMounts: [{ name, mountPath }],
  });
  const initContainers = only(
    rackKey && step('rack', kafka.image, awaitRack, RACK_PATH),
    metrics?.image && step('metrics', metrics.image, ['cp', metrics.agent, `${AGENT_PATH}/agent.jar`], AGENT_PATH),
  );
  return {
    metadata: {
      labels: { ...template.labels, ...labelsOf(cluster, role) },
      annotations: {
        ...(metrics && { 'prometheus.io/scrape': 'true', 'prometheus.io/port': String(PORTS.metrics) }),
        ...template.annotations,
        ...Object.fromEntries(files.map(({ key, text }) => [key, text])),
        [RESTART]: record.restart,
        [RACK_KEY]: rackKey,
      },
    },
    spec: {
      topologySpreadConstraints,
      tolerations,
      nodeSelector,
      priorityClassName,
      imagePullSecrets,
      affinity: spreadOut(cluster, role, template.affinity),
      automountServiceAccountToken: false,
      // A Service called kafka would set KAFKA_PORT, which the image takes for a setting.
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 120,
      securityContext: template.securityContext ?? podSecurity(uid),
      initContainers: initContainers.length > 0 ? initContainers : undefined,
      containers: [kafka],
      volumes: only<NonNullable<PodSpec['volumes']>[number]>(
        volumeOf('config', files),
        rackKey && volumeOf('rack', [{ path: 'rack', key: RACK }]),
        tls && {
          name: 'tls',
          secret: { secretName: certificatesName(cluster), items: role === 'controller' ? NODE_FILES : undefined },
        },
        ...covered.map(({ name }) => ({ name, emptyDir: {} })),
        metrics?.image && { name: 'metrics', emptyDir: {} },
        ...(template.volumes ?? []),
      ),
    },
  };
}

function container(cluster: KafkaCluster, role: Role, record: ClusterRecord, covered: Mount[]): Container {
  const { tls, metrics, readinessProbe } = cluster.spec;
  const { resources, template } = poolOf(cluster, role);
  const listeners = listenersOf(cluster, role, record);
  const listening = { tcpSocket: { port: PORTS[listeners[0] ?? 'replication'] } };
  return {
    name: 'kafka',
    image: imageOf(cluster, record),
    command: start(role, controllerAddresses(cluster), metrics?.image ? `${AGENT_PATH}/agent.jar` : metrics?.agent),
    lifecycle: role === 'controller' ? { preStop: { exec: { command: outlastBrokers } } } : undefined,
    env: variables(cluster, role, record),
    ports: only<keyof typeof PORTS>(...listeners, metrics && 'metrics').map((name) => ({
      name,
      containerPort: PORTS[name],
    })),
    resources,
    // A day, since a broker opens its port only after it has recovered its logs.
    startupProbe: { ...listening, periodSeconds: 5, failureThreshold: 17_280 },
    livenessProbe: { ...listening, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 },
    readinessProbe: {
      exec: { command: inSync(role, record.isEncrypted) },
      periodSeconds: 10,
      timeoutSeconds: 60,
      failureThreshold: 2,
      ...(role === 'broker' && readinessProbe),
    },
    securityContext: template.containerSecurityContext ?? CONTAINER_SECURITY,
    volumeMounts: only<NonNullable<Container['volumeMounts']>[number]>(
      { name: DATA, mountPath: DATA_PATH },
      { name: 'config', mountPath: CONFIG_PATH },
      tls && { name: 'tls', mountPath: TLS_PATH, readOnly: true },
      metrics?.image && { name: 'metrics', mountPath: AGENT_PATH, readOnly: true },
      ...covered,
      ...(template.volumeMounts ?? []),
    ),
  };
}

/** Ours, and then the user's, which may replace the JVM's options. */
function variables(cluster: KafkaCluster, role: Role, record: ClusterRecord): Container['env'] {
  const { resources, template } = poolOf(cluster, role);
  const heap = heapMib(resources);
  const theirs = template.env ?? [];
  const ours = only<(typeof theirs)[number]>(
    { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'CLUSTER_ID', value: record.clusterId },
    { name: 'KAFKA_HEAP_OPTS', value: `-Xms${heap}m -Xmx${heap}m` },
    { name: 'KAFKA_JVM_PERFORMANCE_OPTS', value: G1 },
    ...Object.entries(ownSettings(cluster, role, record)).map(([name, value]) => ({ name: variableOf(name), value })),
    role === 'broker' && cluster.spec.rack && { name: 'KAFKA_BROKER_RACK', valueFrom: annotation(RACK) },
  );
  return [...ours.filter(({ name }) => !theirs.some((one) => one.name === name)), ...theirs];
}

/** Half of the memory. The rest is for the page cache, the JVM itself and the in-sync check, which need 448 MiB. */
function heapMib({ limits, requests }: Pool['resources']): number {
  const memory = amountOf(limits?.memory ?? requests?.memory ?? '2Gi') / MIB;
  return Math.floor(Math.max(128, Math.min(memory / 2, memory - 448, 6144)));
}

/** The user's terms, and then ours. */
function spreadOut(cluster: KafkaCluster, role: Role, affinity: PodSpec['affinity'] = {}): PodSpec['affinity'] {
  const { rack } = cluster.spec;
  const apart = (topologyKey: string, weight: number) => ({
    weight,
    podAffinityTerm: { topologyKey, labelSelector: { matchLabels: labelsOf(cluster, role) } },
  });
  const theirs = affinity.podAntiAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const ours = [...(rack ? [apart(rack.topologyKey, 100)] : []), apart('kubernetes.io/hostname', 50)];
  // Anything but a list is passed on, for the API server to refuse by name.
  const preferred = Array.isArray(theirs) ? [...theirs, ...ours] : theirs;
  return {
    ...affinity,
    podAntiAffinity: { ...affinity.podAntiAffinity, preferredDuringSchedulingIgnoredDuringExecution: preferred },
  };
}
