// The two ways in which a user logs in.
import { createPrivateKey, createPublicKey, randomBytes, X509Certificate } from 'node:crypto';
import { PermanentError } from 'stillpoint';
import type { Admin } from '../admin/admin.ts';
import { keysName, NODE_SUBJECT } from '../model/names.ts';
import { textIn } from '../model/observe.ts';
import { daysAfter } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { CLIENTS_KEY, clientsCaOf, newKey } from '../tls/keys.ts';
import type { KafkaUser, UserContext } from './spec.ts';

type Values = Record<string, string>;

export interface Login {
  /** The user's name in ACLs. */
  principal: string;
  /** Holds what `generate` made. It shares the login's fate, and deleting it is how that is changed. */
  secret: string;
  /** The one that clients read. */
  published: string;
  generate(): Values;
  exists(admin: Admin): Promise<boolean>;
  /** Lets the user in, and returns the Secrets that this gives. */
  grant(admin: Admin, values: Values, cluster: KafkaCluster, context: UserContext): Promise<Record<string, Values>>;
  revoke(admin: Admin): Promise<void>;
}

export const loginOf = ({ metadata, spec }: KafkaUser): Login =>
  spec.authentication === 'Certificate' ? byCertificate(metadata.name) : byPassword(metadata.name);

function byPassword(name: string): Login {
  const secret = `${name}-kafka-user`;
  return {
    principal: name,
    secret,
    published: secret,
    generate: () => ({ username: name, password: randomBytes(24).toString('hex') }),
    exists: (admin) => admin.hasPassword(name),
    async grant(admin, { password }) {
      // Kafka is sent only a hash, and would let anyone in by it.
      if (!password) throw new PermanentError(`Secret ${secret} has an empty password. Set one.`);
      // Kafka cannot say whether a password is the right one, so it is set each time.
      await admin.setPassword(name, password);
      return {};
    },
    revoke: (admin) => admin.deletePassword(name),
  };
}

const CERTIFICATE_DAYS = 365;
const RENEWED_WITH_DAYS_LEFT = 125;

/** Kafka stores nothing of a certificate, and cannot revoke one. Without ACLs, it is good for nothing. */
function byCertificate(name: string): Login {
  const [subject, secret, published] = [`CN=${name}`, `${name}-kafka-user-key`, `${name}-kafka-user-certificate`];
  return {
    principal: subject,
    secret,
    published,
    generate: () => ({ 'tls.key': newKey(2048) }),
    exists: async () => false,
    async grant(_admin, { 'tls.key': key = '' }, cluster, { get, now }) {
      if (subject === NODE_SUBJECT) throw new PermanentError(`${subject} is the name of Kafka's nodes. Use another.`);
      const { certificateBootstrapServers, clusterId } = cluster.status ?? {};
      const caKey = textIn(await get('Secret', keysName(cluster)), CLIENTS_KEY);
      if (!certificateBootstrapServers || !clusterId || !caKey)
        throw new PermanentError(`KafkaCluster ${cluster.metadata.name} needs spec.tls.clientCertificates: true.`);

      const stored = textIn(await get('Secret', published), 'tls.crt') ?? '';
      const isGood = isValid(stored, key, caKey, daysAfter(now.toISOString(), RENEWED_WITH_DAYS_LEFT));
      const { signedBy } = await import('../tls/x509.ts');
      const request = { subject, key, notAfter: daysAfter(now.toISOString(), CERTIFICATE_DAYS) };
      const certificate = isGood ? stored : await signedBy(clientsCaOf(clusterId, caKey), request);
      return { [published]: { 'tls.key': key, 'tls.crt': certificate, 'keystore.pem': key + certificate } };
    },
    revoke: async () => {},
  };
}

function isValid(pem: string, key: string, caKey: string, until: Date): boolean {
  try {
    const certificate = new X509Certificate(pem);
    const isOurs = certificate.checkPrivateKey(createPrivateKey(key)) && certificate.verify(createPublicKey(caKey));
    return isOurs && new Date(certificate.validTo) > until;
  } catch {
    return false;
  }
}
