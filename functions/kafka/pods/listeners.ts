// Who can connect to a node, where, and as whom.
import { bootstrapName, NODE_SUBJECT, PORTS, podHost, type Role, TLS_PATH } from '../model/names.ts';
import type { ClusterRecord } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';

/** In capitals, each is Kafka's name for it. The image's scripts act on names with SSL or SASL in them. */
export type Listener = Exclude<keyof typeof PORTS, 'metrics'>;

const hasPlaintext = ({ spec }: KafkaCluster, { isEncrypted }: ClusterRecord): boolean =>
  spec.plaintext ?? !isEncrypted;

/** Those for clients inside the Kubernetes cluster. */
export const clientListeners = (cluster: KafkaCluster, record: ClusterRecord): Listener[] => [
  ...(hasPlaintext(cluster, record) ? (['client'] as const) : []),
  ...(cluster.spec.tls ? (['tls'] as const) : []),
  ...(cluster.spec.tls?.clientCertificates ? (['mutual'] as const) : []),
];

/** Those that others can reach. */
export const listenersOf = (cluster: KafkaCluster, role: Role, record: ClusterRecord): Listener[] =>
  role === 'controller'
    ? ['controller']
    : [...clientListeners(cluster, record), 'replication', ...(cluster.spec.external ? (['external'] as const) : [])];

/** Those on which users log in, and how. */
function loginsOf({ spec: { tls, external } }: KafkaCluster): Record<'byPassword' | 'byCertificate', Listener[]> {
  if (!tls) return { byPassword: [], byCertificate: [] };
  if (!tls.clientCertificates) return { byPassword: ['tls', 'external'], byCertificate: [] };
  return external?.authentication === 'Certificate'
    ? { byPassword: ['tls'], byCertificate: ['mutual', 'external'] }
    : { byPassword: ['tls', 'external'], byCertificate: ['mutual'] };
}

export const externalHost = ({ spec }: KafkaCluster, name: string): string => `${name}.${spec.external?.domain}`;

const externalAddress = (cluster: KafkaCluster, name: string): string =>
  `${externalHost(cluster, name)}:${cluster.spec.external?.port}`;

type Addresses = Record<
  'bootstrapServers' | `${'tls' | 'certificate' | 'external'}BootstrapServers`,
  string | undefined
>;

export function addressesOf(cluster: KafkaCluster, record: ClusterRecord): Addresses {
  const at = (port: number): string => `${bootstrapName(cluster)}.${cluster.metadata.namespace}.svc:${port}`;
  return {
    bootstrapServers: at(hasPlaintext(cluster, record) ? PORTS.client : PORTS.tls),
    tlsBootstrapServers: cluster.spec.tls && at(PORTS.tls),
    certificateBootstrapServers: cluster.spec.tls?.clientCertificates ? at(PORTS.mutual) : undefined,
    externalBootstrapServers: cluster.spec.external && externalAddress(cluster, bootstrapName(cluster)),
  };
}

export function listenerSettings(cluster: KafkaCluster, role: Role, record: ClusterRecord): Record<string, string> {
  const reachable = listenersOf(cluster, role, record);
  // The probe speaks no TLS, so a broker also listens on loopback.
  const local: Listener[] = role === 'broker' ? ['local'] : [];
  const { byPassword, byCertificate } = loginsOf(cluster);
  const internal = record.isEncrypted ? 'SSL' : 'PLAINTEXT';
  const protocols: Partial<Record<Listener, string>> = {
    client: 'PLAINTEXT',
    replication: internal,
    controller: internal,
    ...(local.length > 0 && { local: 'PLAINTEXT' }),
    ...Object.fromEntries(byPassword.map((name) => [name, 'SASL_SSL'])),
    ...Object.fromEntries(byCertificate.map((name) => [name, 'SSL'])),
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
  const { byPassword, byCertificate } = loginsOf(cluster);
  const mutual = { 'ssl.client.auth': 'required', 'ssl.principal.mapping.rules': 'DEFAULT' };
  // Whoever comes by plaintext is anonymous, and that includes the nodes of a cluster that is not encrypted.
  const anonymous = (hasPlaintext(cluster, record) || !record.isEncrypted) && 'User:ANONYMOUS';
  return {
    ...NODE_TLS,
    ...on(['replication', 'controller'], mutual),
    ...on([...byPassword, ...byCertificate], { 'ssl.keystore.location': `${TLS_PATH}/listener.pem` }),
    // The users have a CA of their own, so that none of them passes for a node.
    ...on(byCertificate, { ...mutual, 'ssl.truststore.location': `${TLS_PATH}/clients-ca.crt` }),
    ...on(byPassword, {
      'sasl.enabled.mechanisms': 'SCRAM-SHA-512',
      'scram-sha-512.sasl.jaas.config': 'org.apache.kafka.common.security.scram.ScramLoginModule required;',
    }),
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': [`User:${NODE_SUBJECT}`, anonymous, cluster.spec.config['super.users']].filter(Boolean).join(';'),
  };
}
