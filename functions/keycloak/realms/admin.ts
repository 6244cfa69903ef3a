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

export const serverOf = async ({ parent, get }: Context): Promise<Keycloak | undefined> =>
  (await get('Keycloak', parent.spec.keycloak)) as Keycloak | undefined;

export async function withAdmin<Result>(
  context: Context,
  work: (admin: Admin, keycloak: Keycloak) => Promise<Result>,
): Promise<Result> {
  const { parent, get, signal } = context;
  const keycloak = await serverOf(context);
  if (!keycloak) throw new Error(`Keycloak ${parent.spec.keycloak} does not exist.`);
  if (!keycloak.status?.readyInstances) throw new Error(`Keycloak ${parent.spec.keycloak} has no ready pod.`);

  const { tlsSecret } = keycloak.spec;
  const connect = tlsSecret ? trustOnly(tlsSecret, await get('Secret', tlsSecret)) : {};
  const [{ default: Client }, { Agent }] = await Promise.all([
    import('@keycloak/keycloak-admin-client'),
    import('undici'),
  ]);
  const dispatcher = new Agent({ connect, headersTimeout: 20_000, bodyTimeout: 20_000 });
  const requestOptions: object = { dispatcher, signal, redirect: 'error' };
  const admin = new Client({ baseUrl: directUrlOf(keycloak), requestOptions });
  try {
    await signIn(context, admin, keycloak);
    return await work(admin, keycloak);
  } catch (error) {
    throw explained(error, admin.baseUrl);
  } finally {
    await dispatcher.destroy();
  }
}

/** The certificate names the public host, and its issuer may be anyone. So the server must show this very one. */
function trustOnly(name: string, secret: Live<'Secret'> | undefined): ConnectionOptions {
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
      if (!isAnswer(error) || ![400, 401].includes(error.response.status)) throw error;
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

function explained(error: unknown, url: string): unknown {
  if (error instanceof TypeError && error.cause instanceof Error)
    return new Error(`Keycloak cannot be reached at ${url}: ${error.cause.message}.`);
  if (!isAnswer(error)) return error;
  const message = `Keycloak answered ${error.response.status}: ${JSON.stringify(error.responseData)}`;
  return error.response.status === 400 ? new PermanentError(message, { reason: 'Refused' }) : new Error(message);
}
