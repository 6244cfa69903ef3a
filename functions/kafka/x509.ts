// Signs certificates. RSA with PKCS #1 padding has no random part, so the same input gives the same bytes.
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, hash, subtle } from 'node:crypto';
import * as x509 from '@peculiar/x509';

interface Request {
  subject: string;
  /** The private key, in PEM. */
  key: string;
  notAfter: Date;
  hosts?: string[];
}

const RSA = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
/** So that no client's clock is too far behind. */
const NOT_BEFORE = new Date('2025-01-01');

const publicKeyOf = ({ key }: Request): x509.PublicKey =>
  new x509.PublicKey(String(createPublicKey(key).export({ type: 'spki', format: 'pem' })));

/** Returns both in PEM. */
export async function issue(ca: Request, node: Request): Promise<{ ca: string; node: string }> {
  const pkcs8 = createPrivateKey(ca.key).export({ type: 'pkcs8', format: 'der' });
  const signingKey = await subtle.importKey('pkcs8', pkcs8, RSA, false, ['sign']);
  const sign = async (request: Request, extensions: x509.Extension[]): Promise<string> => {
    const publicKey = publicKeyOf(request);
    const certificate = await x509.X509CertificateGenerator.create({
      serialNumber: `01${hash('sha256', JSON.stringify(request)).slice(0, 30)}`,
      subject: request.subject,
      issuer: ca.subject,
      notBefore: NOT_BEFORE,
      notAfter: request.notAfter,
      publicKey,
      signingKey,
      signingAlgorithm: RSA,
      extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(publicKey)],
    });
    return `${certificate.toString('pem')}\n`;
  };
  const { keyCertSign, digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  return {
    ca: await sign(ca, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(keyCertSign, true),
    ]),
    node: await sign(node, [
      new x509.KeyUsagesExtension(digitalSignature | keyEncipherment, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      new x509.SubjectAlternativeNameExtension(node.hosts?.map((value) => ({ type: 'dns', value }))),
      await x509.AuthorityKeyIdentifierExtension.create(publicKeyOf(ca)),
    ]),
  };
}
