// The cluster's CA and what it signs. Only the keys are stored for good: each certificate follows from them and a day.
// Renewal keeps the CA's key and name, so old and new certificates verify each other and the pods can restart in turn.
import { createPrivateKey, generateKeyPairSync, hash, X509Certificate } from 'node:crypto';
import { type Child, PermanentError } from 'stillpoint';
import { externalHost, NODE_SUBJECT, NODE_TLS } from './listeners.ts';
import {
  bootstrapName,
  caName,
  certificatesName,
  keysName,
  labelsOf,
  podHost,
  podNames,
  ROLES,
  type Role,
} from './names.ts';
import { type Observed, textIn } from './observe.ts';
import { type ClusterRecord, daysAfter, ranWithoutTls, renewalOf } from './record.ts';
import type { KafkaCluster, KafkaContext } from './spec.ts';

const NODE_DAYS = 365;
/** A client's copy of the CA stays good for years after a renewal. */
const CA_DAYS = 5 * 365;

export interface Certificates {
  children: Child<'Secret' | 'ConfigMap'>[];
  /** Each changes when the pods of that role must restart to read what they mount. */
  stamps: Record<Role, string>;
  renewAt: Date;
  /** What is wrong with the user's certificate. */
  problem: PermanentError | undefined;
}

export async function certificatesOf(
  context: KafkaContext,
  cluster: KafkaCluster,
  { issued, clusterId }: ClusterRecord,
  observed: Observed,
): Promise<Certificates | undefined> {
  if (!issued) return undefined;
  const keys = await keysOf(context, observed);
  const { issue } = await import('./x509.ts');
  const { ca, node } = await issue(
    { subject: `CN=stillpoint-kafka-ca-${clusterId}`, key: keys['ca.key'], notAfter: daysAfter(issued, CA_DAYS) },
    { subject: NODE_SUBJECT, key: keys['node.key'], notAfter: daysAfter(issued, NODE_DAYS), hosts: hostsOf(cluster) },
  );
  const { own, problem } = await ownCertificate(context, cluster);
  const nodePem = keys['node.key'] + node;
  const labels = labelsOf(cluster);
  // Of what the certificates are made from, and not of their bytes, which a new library might order otherwise.
  const stamp = (more = ''): string => hash('sha256', keys['ca.key'] + keys['node.key'] + more).slice(0, 16);
  return {
    children: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: caName(cluster), labels }, data: { 'ca.crt': ca } },
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: certificatesName(cluster), labels },
        stringData: {
          'ca.crt': ca,
          'node.pem': nodePem,
          'listener.pem': own ?? nodePem,
          'tools.properties': Object.entries({ 'security.protocol': 'SSL', ...NODE_TLS })
            .map((setting) => `${setting.join('=')}\n`)
            .join(''),
        },
      },
    ],
    stamps: { controller: stamp(), broker: stamp(own) },
    renewAt: renewalOf(issued),
    problem,
  };
}

async function keysOf(
  { parent, get, once }: KafkaContext,
  observed: Observed,
): Promise<Record<'ca.key' | 'node.key', string>> {
  // The generator is asked again whenever a pod has changed, and an RSA key is slow to make.
  const stored = await get('Secret', keysName(parent));
  const key = (name: string, modulusLength: number): string =>
    textIn(stored, name) ??
    String(generateKeyPairSync('rsa', { modulusLength }).privateKey.export({ type: 'pkcs8', format: 'pem' }));
  return once(keysName(parent), () => ({ 'ca.key': key('ca.key', 3072), 'node.key': key('node.key', 2048) }), {
    labels: labelsOf(parent),
    // A namesake that ran without TLS has left its record, and no keys to miss.
    ifLost: ranWithoutTls(observed) ? 'regenerate' : 'stall',
  });
}

/** With wildcards, so that adding a broker restarts no other. */
function hostsOf(cluster: KafkaCluster): string[] {
  const bootstrap = bootstrapName(cluster);
  const inNamespace = `${bootstrap}.${cluster.metadata.namespace}`;
  const services = [`${inNamespace}.svc`, ...ROLES.map((role) => podHost(cluster, role, '*'))];
  return [
    bootstrap,
    inNamespace,
    ...services.flatMap((host) => [host, `${host}.cluster.local`]),
    ...(cluster.spec.external ? [externalHost(cluster, '*')] : []),
  ];
}

/** Those that the operator gives to clients. */
function clientHostsOf(cluster: KafkaCluster): string[] {
  const bootstrap = bootstrapName(cluster);
  const brokers = podNames(cluster, 'broker', cluster.spec.replicas);
  return [
    `${bootstrap}.${cluster.metadata.namespace}.svc`,
    ...brokers.map((pod) => podHost(cluster, 'broker', pod)),
    ...(cluster.spec.external ? [bootstrap, ...brokers].map((name) => externalHost(cluster, name)) : []),
  ];
}

/** The user's key and chain, as Kafka reads them. While they would shut out a client, the brokers keep what they have. */
async function ownCertificate(
  { get, now }: KafkaContext,
  cluster: KafkaCluster,
): Promise<{ own?: string; problem?: PermanentError }> {
  const name = cluster.spec.tls?.secret;
  if (!name) return {};
  const [secret, mounted] = await Promise.all([get('Secret', name), get('Secret', certificatesName(cluster))]);
  const listener = textIn(mounted, 'listener.pem');
  const previous = listener === textIn(mounted, 'node.pem') ? undefined : listener;
  const flawed = (flaw: string, own = previous) => ({
    own,
    problem: new PermanentError(`Secret ${name}, named by spec.tls.secret, ${flaw}.`, { reason: 'InvalidCertificate' }),
  });
  if (!secret) return flawed('does not exist');
  const own = keystoreOf(textIn(secret, 'tls.key'), textIn(secret, 'tls.crt'));
  if (!own) return flawed('must hold a PEM certificate as tls.crt, and its unencrypted key as tls.key');
  const { validFrom, validTo } = new X509Certificate(own);
  if (new Date(validTo) <= now) return flawed('has expired');
  if (new Date(validFrom) > now) return flawed(`is not valid before ${validFrom}`);
  const covers = (keystore: string, host: string): boolean => !!new X509Certificate(keystore).checkHost(host);
  const missing = clientHostsOf(cluster).filter((host) => !covers(own, host));
  if (missing.length === 0) return { own };
  // Were a renewal with the same gaps held back, the brokers' certificate would expire.
  const isNoWorse = previous && !missing.some((host) => covers(previous, host));
  return flawed(`does not cover ${missing.slice(0, 3).join(', ')}`, isNoWorse ? own : previous);
}

function keystoreOf(keyText = '', chainText = ''): string | undefined {
  try {
    const key = createPrivateKey(keyText);
    const blocks = chainText.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
    const chain = blocks.map((block) => new X509Certificate(block));
    // Kafka reads only PKCS #8, and cert-manager writes PKCS #1.
    return chain[0]?.checkPrivateKey(key) ? key.export({ type: 'pkcs8', format: 'pem' }) + chain.join('') : undefined;
  } catch {
    return undefined;
  }
}
