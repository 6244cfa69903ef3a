// Which certificate to serve, and which to trust meanwhile.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { KeyPair } from './issue.ts';

/** What the Secret holds. */
export interface ServingCertificate extends KeyPair {
  /** The certificate before this one, which some pod may still serve. */
  previous?: string;
}

/** From the start of a certificate's validity, which is backdated by half of this. */
const OVERLAP_MS = 2 * 3_600_000;

function datesOf(cert: string): { from: number; to: number } {
  const { validFrom, validTo } = new X509Certificate(cert);
  return { from: Date.parse(validFrom), to: Date.parse(validTo) };
}

/** When two thirds of its life are over. Zero if it is damaged, not yet valid, or for another name or key. */
export function renewalTime({ cert, key }: KeyPair, host: string, now: number): number {
  try {
    const certificate = new X509Certificate(cert);
    const { from, to } = datesOf(cert);
    const fits = from <= now && certificate.checkHost(host) && certificate.checkPrivateKey(createPrivateKey(key));
    return fits ? from + ((to - from) * 2) / 3 : 0;
  } catch {
    return 0;
  }
}

export const isValid = (pair: KeyPair, host: string, now: number): boolean =>
  renewalTime(pair, host, now) > 0 && now < datesOf(pair.cert).to;

/** @param serving The certificate that this pod serves, which a deleted Secret no longer has. */
export async function renewed(
  stored: ServingCertificate,
  host: string,
  now: number,
  serving?: string,
): Promise<ServingCertificate> {
  const due = renewalTime(stored, host, now);
  if (now < due) return now < datesOf(stored.cert).from + OVERLAP_MS ? stored : { cert: stored.cert, key: stored.key };
  const { issue } = await import('./issue.ts');
  return { ...(await issue(host, now)), previous: serving ?? (due > 0 ? stored.cert : undefined) };
}

export const caBundleOf = ({ cert, previous }: ServingCertificate): string =>
  Buffer.from([cert.trim(), previous?.trim(), ''].filter((part) => part !== undefined).join('\n')).toString('base64');
