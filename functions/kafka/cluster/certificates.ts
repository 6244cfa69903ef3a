// The cluster's CA and what it signs. Only the keys are stored for good: each certificate follows from them and a day.
// Renewal keeps the CA's key and name, so old and new certificates verify each other and the pods can restart in turn.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { type Child, PermanentError } from 'stillpoint';
import {
  bootstrapName,
  caName,
  certificatesName,
  keysName,
  labelsOf,
  NODE_SUBJECT,
  podHost,
  podNames,
  ROLES,
} from '../model/names.ts';
import { type Observed, textIn } from '../model/observe.ts';
import { type ClusterRecord, daysAfter, ranWithoutTls, renewalOf } from '../model/record.ts';
import type { KafkaCluster, KafkaContext } from '../model/spec.ts';
import { externalHost, NODE_TLS } from '../pods/listeners.ts';
import { CLIENTS_KEY, clientsCaOf, newKey } from '../tls/keys.ts';

const NODE_DAYS = 365;
/** A client's copy of the CA stays good for years after a renewal. */
const CA_DAYS = 5 * 365;

export interface Certificates {
  children: Child<'Secret' | 'ConfigMap'>[];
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
  const keys = await keysOf(context, cluster, observed);
  const { selfSigned, signedBy } = await import('../tls/x509.ts');
  const authority = { subject: `CN=stillpoint-kafka-ca-${clusterId}`, key: keys['ca.key'] };
  const asCa = (holder: typeof authority) => selfSigned({ ...holder, notAfter: daysAfter(issued, CA_DAYS) });
  const ca = await asCa(authority);
  const node = await signedBy(authority, {
    subject: NODE_SUBJECT,
    key: keys['node.key'],
    notAfter: daysAfter(issued, NODE_DAYS),
    hosts: hostsOf(cluster),
  });
  const { own, problem } = await ownCertificate(context, cluster);
  const nodePem = keys['node.key'] + node;
  const labels = labelsOf(cluster);
  const clientsKey = cluster.spec.tls?.clientCertificates && keys[CLIENTS_KEY];
  const clientsCa = clientsKey && (await asCa(clientsCaOf(clusterId, clientsKey)));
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
          ...(clientsCa && { 'clients-ca.crt': clientsCa }),
          'tools.properties': Object.entries({ 'security.protocol': 'SSL', ...NODE_TLS })
            .map((setting) => `${setting.join('=')}\n`)
            .join(''),
        },
      },
    ],
    renewAt: renewalOf(issued),
    problem,
  };
}

async function keysOf(
  { parent, get, once }: KafkaContext,
  { spec }: KafkaCluster,
  observed: Observed,
): Promise<Record<'ca.key' | 'node.key', string> & { [CLIENTS_KEY]?: string }> {
  // The generator is asked again whenever a pod has changed, and an RSA key is slow to make.
  const stored = await get('Secret', keysName(parent));
  const key = (name: string, bits: number): string => textIn(stored, name) ?? newKey(bits);
  const generate = (): Record<'ca.key' | 'node.key', string> => ({
    'ca.key': key('ca.key', 3072),
    'node.key': key('node.key', 2048),
    ...(spec.tls?.clientCertificates && { [CLIENTS_KEY]: key(CLIENTS_KEY, 3072) }),
  });
  return once(keysName(parent), generate, {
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
