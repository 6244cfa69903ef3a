// Who can connect to a node, where, and as whom.
import { bootstrapName, PORTS, podHost, type Role, TLS_PATH } from './names.ts';
import type { ClusterRecord } from './record.ts';
import type { KafkaCluster } from './spec.ts';

/** In capitals, each is Kafka's name for it. The image's scripts act on names with SSL or SASL in them. */
export type Listener = Exclude<keyof typeof PORTS, 'metrics'>;

/** The subject of the one certificate that the nodes, their tools and the operator show. */
export const NODE_SUBJECT = 'CN=stillpoint-kafka-node';

const hasPlaintext = ({ spec }: KafkaCluster, { isEncrypted }: ClusterRecord): boolean =>
  spec.plaintext ?? !isEncrypted;

/** Those for clients inside the Kubernetes cluster. */
export const clientListeners = (cluster: KafkaCluster, record: ClusterRecord): Listener[] => [
  ...(hasPlaintext(cluster, record) ? (['client'] as const) : []),
  ...(cluster.spec.tls ? (['tls'] as const) : []),
];

/** Those that others can reach. */
export const listenersOf = (cluster: KafkaCluster, role: Role, record: ClusterRecord): Listener[] =>
  role === 'controller'
    ? ['controller']
    : [...clientListeners(cluster, record), 'replication', ...(cluster.spec.external ? (['external'] as const) : [])];

export const externalHost = ({ spec }: KafkaCluster, name: string): string => `${name}.${spec.external?.domain}`;

const externalAddress = (cluster: KafkaCluster, name: string): string =>
  `${externalHost(cluster, name)}:${cluster.spec.external?.port}`;

type Addresses = Record<'bootstrapServers' | `${'tls' | 'external'}BootstrapServers`, string | undefined>;

export function addressesOf(cluster: KafkaCluster, record: ClusterRecord): Addresses {
  const at = (port: number): string => `${bootstrapName(cluster)}.${cluster.metadata.namespace}.svc:${port}`;
  return {
    bootstrapServers: at(hasPlaintext(cluster, record) ? PORTS.client : PORTS.tls),
    tlsBootstrapServers: cluster.spec.tls && at(PORTS.tls),
    externalBootstrapServers: cluster.spec.external && externalAddress(cluster, bootstrapName(cluster)),
  };
}

export function listenerSettings(cluster: KafkaCluster, role: Role, record: ClusterRecord): Record<string, string> {
  const reachable = listenersOf(cluster, role, record);
  // The probe speaks no TLS, so a broker also listens on loopback.
  const local: Listener[] = role === 'broker' && record.broker.edition ? ['local'] : [];
  const internal = record.isEncrypted ? 'SSL' : 'PLAINTEXT';
  const protocols: Partial<Record<Listener, string>> = {
    client: 'PLAINTEXT',
    replication: internal,
    controller: internal,
    ...(local.length > 0 && { local: 'PLAINTEXT' }),
    ...(cluster.spec.tls && { tls: 'SASL_SSL', external: 'SASL_SSL' }),
  };
  const bound = (name: Listener): string => `${name === 'local' ? 'localhost' : ''}:${PORTS[name]}`;
  const advertised = (name: Listener): string =>
    name === 'external'
      ? externalAddress(cluster, '$(POD_NAME)')
      : `${podHost(cluster, role, '$(POD_NAME)')}:${PORTS[name]}`;
  const list = (names: Listener[], addressOf: typeof bound): string =>
    names.map((name) => `${name.toUpperCase()}://${addressOf(name)}`).join(',');
  return {
    'listener.security.protocol.map': Object.entries(protocols)
      .map((entry) => entry.join(':').toUpperCase())
      .join(','),
    listeners: list([...reachable, ...local], bound),
    ...(role === 'broker' && { 'advertised.listeners': list(reachable, advertised) }),
  };
}

/** For Kafka and for its tools. The CA signs no other certificate, so there is no host name to tell apart. */
export const NODE_TLS = {
  'ssl.keystore.type': 'PEM',
  'ssl.keystore.location': `${TLS_PATH}/node.pem`,
  'ssl.truststore.type': 'PEM',
  'ssl.truststore.location': `${TLS_PATH}/ca.crt`,
  'ssl.endpoint.identification.algorithm': '',
};

export function securitySettings(cluster: KafkaCluster, record: ClusterRecord): Record<string, string> {
  if (!cluster.spec.tls) return {};
  const on = (listeners: Listener[], settings: Record<string, string>): Record<string, string> =>
    Object.fromEntries(
      listeners.flatMap((listener) =>
        Object.entries(settings).map(([name, value]) => [`listener.name.${listener}.${name}`, value]),
      ),
    );
  // Whoever comes by plaintext is anonymous, and that includes the nodes of a cluster that is not encrypted.
  const anonymous = (hasPlaintext(cluster, record) || !record.isEncrypted) && 'User:ANONYMOUS';
  return {
    ...NODE_TLS,
    ...on(['replication', 'controller'], { 'ssl.client.auth': 'required', 'ssl.principal.mapping.rules': 'DEFAULT' }),
    ...on(['tls', 'external'], {
      'ssl.keystore.location': `${TLS_PATH}/listener.pem`,
      'sasl.enabled.mechanisms': 'SCRAM-SHA-512',
      'scram-sha-512.sasl.jaas.config': 'org.apache.kafka.common.security.scram.ScramLoginModule required;',
    }),
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': [`User:${NODE_SUBJECT}`, anonymous, cluster.spec.config['super.users']].filter(Boolean).join(';'),
  };
}
