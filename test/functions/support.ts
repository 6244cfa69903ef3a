import { generateKeyPairSync } from 'node:crypto';

export const conditionIn = (object, type: string) => object.status?.conditions.find((one) => one.type === type);

export const envIn = (set) =>
  Object.fromEntries(
    set.spec.template.spec.containers[0].env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]),
  );

export const kafkaCluster = (name: string, spec?: object, metadata = {}) => ({
  apiVersion: 'kafka.stillpoint.dev/v1alpha1',
  kind: 'KafkaCluster',
  metadata: { name, ...metadata },
  ...(spec && { spec }),
});

export const propertiesIn = (set): string[] =>
  set.spec.template.metadata.annotations['kafka.stillpoint.dev/properties'].split('\n');

export const kafkaMember = (kind: string, name: string, cluster: string, spec = {}) => ({
  ...kafkaCluster(name, { cluster, ...spec }),
  kind,
});

/** A Secret as cert-manager writes it, with the key in PKCS #1, and the CA that signed it. */
export async function ownCertificate(name: string, ...hosts: string[]) {
  const { selfSigned, signedBy } = await import('../../functions/kafka/tls/x509.ts');
  const request = (subject) => ({
    subject,
    key: generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs1', format: 'pem' }),
    notAfter: new Date('2049-01-01'),
    hosts,
  });
  const leaf = request('CN=own');
  const { hosts: _none, ...authority } = request('CN=own-ca');
  const [ca, node] = [await selfSigned(authority), await signedBy(authority, leaf)];
  const stringData = { 'tls.crt': node + ca, 'tls.key': leaf.key };
  return { ca, secret: { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData } };
}
