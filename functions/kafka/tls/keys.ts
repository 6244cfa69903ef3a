import { generateKeyPairSync } from 'node:crypto';
import type { Holder } from './x509.ts';

/** In the Secret of a cluster's keys: that of the CA which signs its users' certificates. */
export const CLIENTS_KEY = 'clients-ca.key';

export const clientsCaOf = (clusterId: string, key: string): Holder => ({
  subject: `CN=stillpoint-kafka-clients-${clusterId}`,
  key,
});

/** RSA, in the PKCS #8 that Kafka reads. */
export const newKey = (bits: number): string =>
  String(generateKeyPairSync('rsa', { modulusLength: bits }).privateKey.export({ type: 'pkcs8', format: 'pem' }));
