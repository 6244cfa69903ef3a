import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { AgentOptions } from 'node:https';
import { isIP } from 'node:net';
import type { PeerCertificate } from 'node:tls';
import type { Cluster, ClusterAccess, User } from './kubeconfig.ts';

export type Headers = Record<string, string | string[]>;

export interface Credentials {
  headers: Headers;
  tls: AgentOptions;
  /** By `Date.now()`, which goes on while a laptop sleeps. */
  expiresAt: number;
}

// Token files and certificates are rotated in place.
const REREAD_MS = 60_000;

export async function loadCredentials({ cluster, user }: ClusterAccess, signal: AbortSignal): Promise<Credentials> {
  const headers = impersonation(user);
  const insecure = cluster['insecure-skip-tls-verify'] === true;
  // kubectl keeps credentials off plain HTTP. Waiving TLS outright is taken as leave to send them.
  if (cluster.server.startsWith('http:') && !insecure) return { headers, tls: {}, expiresAt: Number.POSITIVE_INFINITY };

  const ca = bytesOf(cluster['certificate-authority-data'], cluster['certificate-authority']);
  const tls = {
    ca,
    cert: bytesOf(user['client-certificate-data'], user['client-certificate']),
    key: bytesOf(user['client-key-data'], user['client-key']),
    ...identityCheckOf(cluster),
    ...(insecure && { rejectUnauthorized: false }),
  };
  const authorization = await authorizationOf(user);
  if (!user.exec || authorization || tls.cert) {
    return { headers: { ...headers, ...(authorization && { authorization }) }, tls, expiresAt: Date.now() + REREAD_MS };
  }

  const { runExecPlugin } = await import('./exec-plugin.ts');
  const issued = await runExecPlugin(user.exec, cluster, ca, signal);
  return {
    headers: { ...headers, ...(issued.token && { authorization: `Bearer ${issued.token}` }) },
    tls: { ...tls, cert: issued.clientCertificateData, key: issued.clientKeyData },
    // Without an expiry it serves until it is refused, so that nobody is prompted twice.
    expiresAt: Date.parse(issued.expirationTimestamp ?? '') || Number.POSITIVE_INFINITY,
  };
}

/** Node 26 refuses an address as the server's name, and some releases match no IPv6 address: nodejs/node#64144. */
function identityCheckOf({ server, 'tls-server-name': given }: Cluster): AgentOptions {
  const name = given || /^\[(.*)\]$/.exec(new URL(server).hostname)?.[1];
  if (!name) return {};
  if (!isIP(name)) return { servername: name };
  const checkServerIdentity = (_host: string, { raw }: PeerCertificate): Error | undefined =>
    new X509Certificate(raw).checkIP(name) ? undefined : new Error(`its certificate is not for ${name}`);
  return { servername: '', checkServerIdentity };
}

function bytesOf(base64?: string, file?: string): Buffer | undefined {
  if (base64) return Buffer.from(base64, 'base64');
  return file ? readFileSync(file) : undefined;
}

async function authorizationOf(user: User): Promise<string | undefined> {
  const token = user.tokenFile ? readFileSync(user.tokenFile, 'utf8') : user.token;
  if (token) return `Bearer ${String(token).trim()}`;
  if (user.username) return `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  if (!user['auth-provider']) return undefined;
  const { authorizationFrom } = await import('./auth-provider.ts');
  return authorizationFrom(user['auth-provider']);
}

function impersonation(user: User): Headers {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const fields: [string, unknown][] = [
    ['user', user.as],
    ['uid', user['as-uid']],
    ['group', user['as-groups']],
    ...extras.map(([key, values]): [string, unknown] => [`extra-${escapeKey(key)}`, values]),
  ];
  return Object.fromEntries(
    fields.filter(([, value]) => value).map(([name, value]) => [`impersonate-${name}`, [value].flat().map(asUtf8)]),
  );
}

const escapeKey = (key: string): string => encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');

/** Node writes each character of a header as one byte, and the server reads UTF-8. */
const asUtf8 = (value: unknown): string => Buffer.from(String(value)).toString('latin1');
