// Kafka's settings. Ours go in as environment variables, which the image appends to the user's file.
// The user's cannot: the image mangles some names, and takes others, such as `opts`, for options of its own scripts.

import { FIRST_NODE_ID, PORTS, podHost, podNames, type Role } from '../model/names.ts';
import { type ClusterRecord, minInSyncOf } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { listenerSettings, securitySettings } from './listeners.ts';

export const DATA_PATH = '/var/lib/kafka/data';
/** Kafka stops at a folder that it does not know, such as a volume's lost+found. */
export const LOG_DIR = `${DATA_PATH}/log`;

const OWNED = new Set([
  'advertised.listeners',
  'broker.id',
  'broker.rack',
  'controller.listener.names',
  'controller.quorum.auto.join.enable',
  'controller.quorum.bootstrap.servers',
  'controller.quorum.voters',
  'early.start.listeners',
  'inter.broker.listener.name',
  'listener.security.protocol.map',
  'listeners',
  'log.dir',
  'log.dirs',
  'metadata.log.dir',
  'node.id',
  'process.roles',
  'security.inter.broker.protocol',
]);

/** As `host:port`, in the order of their ids. */
export const controllerAddresses = (cluster: KafkaCluster): string[] =>
  podNames(cluster, 'controller', cluster.spec.controllers.replicas).map(
    (pod) => `${podHost(cluster, 'controller', pod)}:${PORTS.controller}`,
  );

export function ownSettings(cluster: KafkaCluster, role: Role, record: ClusterRecord): Record<string, string> {
  const voters = controllerAddresses(cluster).map((address, index) => `${FIRST_NODE_ID.controller + index}@${address}`);
  return {
    'process.roles': role,
    'controller.quorum.voters': voters.join(','),
    'controller.listener.names': 'CONTROLLER',
    'inter.broker.listener.name': 'REPLICATION',
    'log.dirs': LOG_DIR,
    ...listenerSettings(cluster, role, record),
  };
}

/** For both roles, since the controllers are the ones who read many "broker" settings, such as num.partitions. */
export function propertiesFile(cluster: KafkaCluster, record: ClusterRecord): string {
  const { replicationFactor } = record;
  const minInSync = minInSyncOf(record);
  const settings = {
    'default.replication.factor': replicationFactor,
    'min.insync.replicas': minInSync,
    'offsets.topic.replication.factor': replicationFactor,
    'share.coordinator.state.topic.min.isr': minInSync,
    'share.coordinator.state.topic.replication.factor': replicationFactor,
    'transaction.state.log.min.isr': minInSync,
    'transaction.state.log.replication.factor': replicationFactor,
    ...cluster.spec.config,
    ...securitySettings(cluster, record),
  };
  return Object.entries(settings)
    .map(([name, value]) => `${name}=${escaped(String(value))}\n`)
    .sort()
    .join('');
}

export const variableOf = (setting: string): string => `KAFKA_${setting.toUpperCase().replaceAll('.', '_')}`;

/** What is wrong with the user's settings and variables. */
export function settingFlaws(cluster: KafkaCluster, record: ClusterRecord): string[] {
  const { config, template, controllers } = cluster.spec;
  // The user's super.users are added to ours.
  const { 'super.users': _merged, ...security } = securitySettings(cluster, record);
  const owned = new Set([...OWNED, ...Object.keys(security)]);
  const ownedVariables = ['POD_NAME', 'CLUSTER_ID', ...[...owned].map(variableOf)];
  return [
    ...Object.entries(config).flatMap(([name, value]) => {
      const flaw = flawOf(name, String(value), owned);
      return flaw ? `spec.config[${JSON.stringify(name)}] ${flaw}` : [];
    }),
    ...[...(template.env ?? []), ...(controllers.template.env ?? [])]
      .filter(({ name }) => ownedVariables.includes(name))
      .map(({ name }) => `The variable ${name} is set by the operator. Remove it`),
  ];
}

function flawOf(name: string, value: string, owned: Set<string>): string | undefined {
  if (!/^\w[\w.-]*$/.test(name)) return 'is not the name of a setting';
  if (owned.has(name)) return `is set by the operator. ${name === 'broker.rack' ? 'Use spec.rack' : 'Remove it'}`;
  if (/\p{Cc}|\\$/u.test(value)) return 'must be one line, with no control character and no backslash at its end';
  if (/\$\(|`/.test(value)) return 'must not hold "$(" or a backquote';
  return undefined;
}

/** Java reads the file as Latin-1, and takes a backslash for an escape. */
const escaped = (value: string): string =>
  value.replace(/\\|[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
