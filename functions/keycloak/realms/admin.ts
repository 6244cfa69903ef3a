// A session with a server's admin API. The libraries are loaded only by a function that has need of one.
import { X509Certificate } from 'node:crypto';
import type { ConnectionOptions } from 'node:tls';
import type { default as Admin, NetworkError } from '@keycloak/keycloak-admin-client';
import { type Live, PermanentError } from 'stillpoint';
import { adminSecretName, operatorSecretName } from '../names.ts';
import { directUrlOf } from '../network.ts';
import { textIn } from '../secrets.ts';
import type { Keycloak } from '../spec.ts';
import type { Context } from './spec.ts';

export type { Admin };

/**
 * Over plain HTTP, Keycloak gives a token only to a private address, which 100.64/10 and global IPv6 are not. Behind a
 * proxy that ends TLS, our requests cross the same network as the proxy's. Any other server passes over these headers.
 */
const AS_BEHIND_A_PROXY = { 'x-forwarded-proto': 'https', forwarded: 'proto=https' };

/** Something is not there or not well, and may be later. */
export class NotNow extends Error {}

/** The server's own resource says so, and its change wakes whoever waits. */
export class NoServer extends NotNow {}

export const serverOf = async ({ parent, get }: Context): Promise<Keycloak | undefined> =>
  (await get('Keycloak', parent.spec.keycloak)) as Keycloak | undefined;

export async function withAdmin<Result>(
  context: Context,
  work: (admin: Admin, keycloak: Keycloak) => Promise<Result>,
): Promise<Result> {
  const { parent, get, signal } = context;
  const keycloak = await serverOf(context);
  if (!keycloak) throw new NoServer(`Keycloak ${parent.spec.keycloak} does not exist.`);
  if (!keycloak.status?.readyInstances) throw new NoServer(`Keycloak ${parent.spec.keycloak} has no ready pod.`);

  const { tlsSecret } = keycloak.spec;
  const connect = tlsSecret ? trustOnly(tlsSecret, await get('Secret', tlsSecret)) : {};
  const [{ default: Client }, { Agent }] = await Promise.all([
    import('@keycloak/keycloak-admin-client'),
    import('undici'),
  ]);
  const dispatcher = new Agent({ connect, headersTimeout: 20_000, bodyTimeout: 20_000 });
  const requestOptions: object = { dispatcher, signal, redirect: 'error', headers: AS_BEHIND_A_PROXY };
  const admin = new Client({ baseUrl: directUrlOf(keycloak), requestOptions });
  try {
    await signIn(context, admin, keycloak);
    return await work(admin, keycloak);
  } catch (error) {
    throw explained(error, keycloak);
  } finally {
    await dispatcher.destroy();
  }
}

/** The certificate names the public host, and its issuer may be anyone. So the server must show this very one. */
export function trustOnly(name: string, secret: Live<'Secret'> | undefined): ConnectionOptions {
  const pem = textIn(secret, 'tls.crt');
  if (!pem) throw new Error(`Secret ${name} has no tls.crt.`);
  const certificate = new X509Certificate(pem);
  return {
    ca: certificate.toString(),
    allowPartialTrustChain: true,
    checkServerIdentity: (_host, { fingerprint256 }) =>
      fingerprint256 === certificate.fingerprint256 ? undefined : new Error(`Its certificate is not that of ${name}`),
  };
}

async function signIn({ get }: Context, admin: Admin, keycloak: Keycloak): Promise<void> {
  const { operatorSecret } = keycloak.spec;
  // A database that was set up without the operator's account may still have its first administrator.
  const names = operatorSecret ? [operatorSecret] : [operatorSecretName(keycloak), adminSecretName(keycloak)];
  for (const name of names) {
    const credentials = credentialsIn(await get('Secret', name));
    try {
      if (credentials) return await admin.auth(credentials);
    } catch (error) {
      if (!isAnswer(error) || ![400, 401].includes(error.response.status) || isFromDatabase(error)) throw error;
    }
  }
  throw new Error(
    `Secret ${names.join(' or ')} holds no account that Keycloak ${keycloak.metadata.name} accepts. ` +
      "Set its spec.operatorSecret to an administrator's client-id and client-secret, or username and password.",
  );
}

function credentialsIn(secret: Live<'Secret'> | undefined): Parameters<Admin['auth']>[0] | undefined {
  const [clientId, clientSecret] = [textIn(secret, 'client-id'), textIn(secret, 'client-secret')];
  if (clientId && clientSecret) return { grantType: 'client_credentials', clientId, clientSecret };
  const [username, password] = [textIn(secret, 'username'), textIn(secret, 'password')];
  return username && password ? { grantType: 'password', clientId: 'admin-cli', username, password } : undefined;
}

const isAnswer = (error: unknown): error is NetworkError => error instanceof Error && 'response' in error;

export function unlessNotFound(error: unknown): undefined {
  if (!isAnswer(error) || error.response.status !== 404) throw error;
}

/** Keycloak answers 400 for this too, as when its database is briefly locked. */
const isFromDatabase = ({ responseData }: NetworkError): boolean =>
  JSON.stringify(responseData).includes('Database operation failed');

/** A "no" that rests on what Keycloak holds, which may change with no event in the cluster. */
export const refusal = (message: string, reason: string): PermanentError =>
  new PermanentError(message, { reason, retry: true });

function explained(error: unknown, keycloak: Keycloak): unknown {
  if (error instanceof TypeError && error.cause instanceof Error)
    return new NotNow(`Keycloak cannot be reached at ${directUrlOf(keycloak)}: ${error.cause.message}.`);
  if (!isAnswer(error)) return error;
  const { status } = error.response;
  const message = `Keycloak answered ${status}: ${JSON.stringify(error.responseData)}`;
  if (status === 403 && message.includes('HTTPS required'))
    return new Error(
      `Keycloak ${keycloak.metadata.name} demands HTTPS from the operator's address. Set its spec.tlsSecret. If a ` +
        'proxy ends TLS, set its spec.hostname to an https URL instead, or to a name with the option proxy-headers, ' +
        'and see that proxy-trusted-addresses does not leave the operator out.',
    );
  if (isFromDatabase(error)) return new NotNow(message);
  return status === 400 ? refusal(message, 'Refused') : new Error(message);
}
