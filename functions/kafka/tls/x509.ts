// Signs certificates. RSA with PKCS #1 padding has no random part, so the same input gives the same bytes.
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, hash, subtle } from 'node:crypto';
import * as x509 from '@peculiar/x509';

export interface Holder {
  subject: string;
  /** The private key, in PEM. */
  key: string;
}

interface Request extends Holder {
  notAfter: Date;
  /** Those of a server. Left out, the certificate is only a client's. */
  hosts?: string[];
}

const RSA = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
/** So that no client's clock is too far behind. */
const NOT_BEFORE = new Date('2025-01-01');

const publicKeyOf = ({ key }: Holder): x509.PublicKey =>
  new x509.PublicKey(String(createPublicKey(key).export({ type: 'spki', format: 'pem' })));

const { keyCertSign, digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;

async function sign(ca: Holder, request: Request, extensions: x509.Extension[]): Promise<string> {
  const pkcs8 = createPrivateKey(ca.key).export({ type: 'pkcs8', format: 'der' });
  const publicKey = publicKeyOf(request);
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${hash('sha256', JSON.stringify(request)).slice(0, 30)}`,
    subject: request.subject,
    issuer: ca.subject,
    notBefore: NOT_BEFORE,
    notAfter: request.notAfter,
    publicKey,
    signingKey: await subtle.importKey('pkcs8', pkcs8, RSA, false, ['sign']),
    signingAlgorithm: RSA,
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(publicKey)],
  });
  return `${certificate.toString('pem')}\n`;
}

/** A CA's own certificate, in PEM. */
export const selfSigned = (ca: Request): Promise<string> =>
  sign(ca, ca, [new x509.BasicConstraintsExtension(true, 0, true), new x509.KeyUsagesExtension(keyCertSign, true)]);

/** In PEM. */
export async function signedBy(ca: Holder, request: Request): Promise<string> {
  const names = request.hosts?.map((value) => ({ type: 'dns' as const, value }));
  return sign(ca, request, [
    new x509.KeyUsagesExtension(digitalSignature | keyEncipherment, true),
    new x509.ExtendedKeyUsageExtension(names ? [serverAuth, clientAuth] : [clientAuth]),
    ...(names ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    await x509.AuthorityKeyIdentifierExtension.create(publicKeyOf(ca)),
  ]);
}
