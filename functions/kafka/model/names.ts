// Names, labels and ports. They are stored in users' clusters, so none of them may change.

export const OPERATOR = 'kafka';
export const GROUP = 'kafka.stillpoint.dev';

export type Role = 'controller' | 'broker';

/** In the order of a restart. */
export const ROLES: readonly Role[] = ['controller', 'broker'];

export const PORTS = {
  local: 9090,
  replication: 9091,
  client: 9092,
  controller: 9093,
  tls: 9094,
  external: 9095,
  mutual: 9096,
  metrics: 9404,
} as const;

/** A pod's node id is this plus its ordinal. */
export const FIRST_NODE_ID: Record<Role, number> = { broker: 0, controller: 9000 };

export const MANAGED = { 'app.kubernetes.io/managed-by': 'stillpoint-kafka' } as const;

/** Set by a user on the resource. Each new value restarts the pods. */
export const RESTART = 'kafka.stillpoint.dev/restart';
/** Set by a user on the resource. Each new value spreads the partitions evenly, once. */
export const REBALANCE = 'kafka.stillpoint.dev/rebalance';
/** Set by a user on the resource, to the number of brokers that may be left where the spec's word is not enough. */
export const SCALE_DOWN_TO = 'kafka.stillpoint.dev/scale-down-to';
/** On a broker's pod: the rack of its node. */
export const RACK = 'kafka.stillpoint.dev/rack';
/** On a pod that waits for its rack: the node label to copy. An older pod may name another than the spec does. */
export const RACK_KEY = `${RACK}-key`;
/** On a pod: the settings that it reads as server.properties. */
export const PROPERTIES = 'kafka.stillpoint.dev/properties';
/** On a pod: two more files. */
export const LOGGING = 'kafka.stillpoint.dev/logging';
export const METRICS = 'kafka.stillpoint.dev/metrics';
/** Beside each copy of the record: the last spec that was accepted. */
export const ACCEPTED = 'kafka.stillpoint.dev/accepted';
/** On the brokers' StatefulSet: the cluster's record. */
export const RECORD = 'kafka.stillpoint.dev/record';

/** A label: the cluster that an object of a topic or a user is for. */
export const CLUSTER = 'kafka.stillpoint.dev/cluster';
/** On the claim of a topic, while it asks its cluster for another number of replicas. */
export const RESIZING = { 'kafka.stillpoint.dev/resizing': 'true' } as const;

/** The subject of the one certificate that the nodes, their tools and the operator show. */
export const NODE_SUBJECT = 'CN=stillpoint-kafka-node';

/** Of the claim template. */
export const DATA = 'data';

export const CONFIG_PATH = '/mnt/shared/config';
export const TLS_PATH = '/etc/kafka/tls';

export interface Named {
  metadata: { name: string; namespace: string };
}

export const setName = ({ metadata }: Named, role: Role): string =>
  role === 'broker' ? metadata.name : `${metadata.name}-controller`;

export const headlessName = ({ metadata }: Named, role: Role): string => `${metadata.name}-${role}s`;
export const bootstrapName = ({ metadata }: Named): string => `${metadata.name}-bootstrap`;
export const recordName = ({ metadata }: Named): string => `${metadata.name}-record`;
export const keysName = ({ metadata }: Named): string => `${metadata.name}-kafka-keys`;
export const certificatesName = ({ metadata }: Named): string => `${metadata.name}-kafka-certificates`;
export const caName = ({ metadata }: Named): string => `${metadata.name}-kafka-ca`;

export const podName = (cluster: Named, role: Role, ordinal: number): string => `${setName(cluster, role)}-${ordinal}`;

export const podNames = (cluster: Named, role: Role, count: number): string[] =>
  Array.from({ length: count }, (_, ordinal) => podName(cluster, role, ordinal));

export const podHost = (cluster: Named, role: Role, pod: string): string =>
  `${pod}.${headlessName(cluster, role)}.${cluster.metadata.namespace}.svc`;

/** Without a role, they select both. */
export const labelsOf = ({ metadata }: Named, role?: Role): Record<string, string> => ({
  ...MANAGED,
  'app.kubernetes.io/name': 'kafka',
  'app.kubernetes.io/instance': metadata.name,
  ...(role && { 'app.kubernetes.io/component': role }),
});
