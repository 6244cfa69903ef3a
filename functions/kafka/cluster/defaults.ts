// The defaults that depend on a cluster's past, and so cannot stand in the schema.
import { isClosed, type Past } from '../model/record.ts';
import { declaration, type KafkaCluster } from '../model/spec.ts';

const THIS_NAMESPACE = [{ podSelector: {} }];

/** A closed cluster has a NetworkPolicy, and TLS unless it asks for plaintext. Nodes that talk by TLS never stop. */
export function withDefaults(cluster: KafkaCluster, past: Past | undefined): KafkaCluster {
  const { tls, plaintext, networkPolicy, metrics } = cluster.spec;
  const needsTls = past?.record.isEncrypted || (isClosed(past) && !plaintext);
  const spec = {
    ...cluster.spec,
    ...(needsTls && { tls: tls ?? {} }),
    ...(isClosed(past) && {
      plaintext: plaintext ?? false,
      networkPolicy: networkPolicy ?? {},
      ...(metrics && { metrics: { from: THIS_NAMESPACE, ...metrics } }),
    }),
  };
  // Parsing orders the fields, so that a spec has the same text whether it is asked for or read back.
  return { ...cluster, spec: declaration.resource.spec.parse(spec) };
}
