// The operator against a real API server, and real Keycloak on real PostgreSQL. Each test goes on from the last.
import dns from 'node:dns';
import { chmod, mkdtemp, rm } from 'node:fs/promises';
import http from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import keycloak from '../../functions/keycloak/index.ts';
import { conditionIn } from '../functions/support.ts';
import { until, untilAccepted } from '../support/until.ts';
import { QUICK_JVM } from './keycloak-build.ts';
import { exploreAgainst } from './keycloak-explore.ts';
import { startPod, stopPods } from './keycloak-pod.ts';
import { startPostgres } from './postgres.ts';
import { loopbackAddresses } from './support.ts';

const PASSWORD = 'pa$$word $' + '{HOME} \\ "quoted"';
/** On a busy machine a cold server outlasts the operator's timeout, and the retries back off. */
const PATIENCE = 300_000;
const [REALM, CLIENT] = ['KeycloakRealm', 'KeycloakClient'];

const nextAddress = loopbackAddresses();
let folder: string;
let postgres: Awaited<ReturnType<typeof startPostgres>>;
let cluster: TestCluster;
/** The pod to which the Service leads. */
let endpoint: string;
let base: string;

const secret = (name: string, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });
const resource = (kind: string, name: string, spec) => ({
  apiVersion: 'keycloak.stillpoint.dev/v1alpha1',
  kind,
  metadata: { name },
  spec,
});
const realm = (name: string, spec = {}) => resource(REALM, name, { keycloak: 'login', realm: name, ...spec });
const client = (name: string, spec = {}) =>
  resource(CLIENT, name, { keycloak: 'login', realm: 'shop', clientId: name, serviceAccount: true, ...spec });

function server(spec = {}) {
  const [usernameSecret, passwordSecret] = ['username', 'password'].map((key) => ({ name: 'database', key }));
  const database = { host: postgres.address, name: 'postgres', usernameSecret, passwordSecret };
  const env = Object.entries(QUICK_JVM).map(([name, value]) => ({ name, value }));
  return resource('Keycloak', 'login', { database, env, ...spec });
}

async function runServer(spec, relativePath = '') {
  await stopPods();
  await cluster.apply(server(spec));
  await cluster.settle();
  const address = nextAddress();
  await startPod(cluster, 'login', address, path.join(folder, address));
  [endpoint, base] = [address, `http://${address}:8080${relativePath}`];
  await cluster.markReady('StatefulSet', 'login');
}

function request(method: string, url: string, headers = {}, body?: string) {
  return new Promise<{ status: number; json }>((resolve, reject) => {
    http
      .request(url, { method, headers }, async (response) =>
        resolve({ status: response.statusCode, json: JSON.parse((await text(response)) || 'null') }),
      )
      .on('error', reject)
      .end(body);
  });
}

async function valuesOf(name: string) {
  const { data } = await cluster.get('Secret', name);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
}

async function token(realm: string, form) {
  const url = `${base}/realms/${realm}/protocol/openid-connect/token`;
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  return (await request('POST', url, headers, String(new URLSearchParams(form)))).json;
}

const signIn = async (account = {}) =>
  token('master', {
    grant_type: 'password',
    client_id: 'admin-cli',
    ...(await valuesOf('login-initial-admin')),
    ...account,
  });

const clientToken = (values) =>
  token('shop', {
    grant_type: 'client_credentials',
    client_id: values['client-id'],
    client_secret: values['client-secret'],
  });

/** As a person in the console. */
async function admin(method: string, path: string, body?: object) {
  const headers = { authorization: `Bearer ${(await signIn()).access_token}`, 'content-type': 'application/json' };
  const { status, json } = await request(method, `${base}/admin/realms${path}`, headers, body && JSON.stringify(body));
  expect(status < 300 || (method === 'GET' && status === 404), `${status} ${JSON.stringify(json)}`).toBe(true);
  return status === 404 ? undefined : json;
}

const liveClient = async (clientId: string, realm = 'shop') =>
  (await admin('GET', `/${realm}/clients?clientId=${encodeURIComponent(clientId)}`))[0];

/** Applies it, and waits until it is ready, or says this. */
async function applied(object, problem?: string) {
  await cluster.apply(object);
  return untilAccepted(
    async () => {
      const live = await cluster.get(object.kind, object.metadata.name);
      const conditions = JSON.stringify(live.status.conditions);
      const isAsExpected = problem ? conditions.includes(problem) : conditionIn(live, 'Ready').status === 'True';
      if (!isAsExpected || live.status.observedGeneration !== live.metadata.generation) throw new Error(conditions);
      return live;
    },
    `${object.kind} ${object.metadata.name}`,
    PATIENCE,
  );
}

async function deleted(kind: string, name: string) {
  await cluster.delete(kind, name);
  await until(async () => !(await cluster.get(kind, name)), `${kind} ${name} to go`);
}

const events = async (reason: string) =>
  (await cluster.list('Event')).filter((event) => event.reason === reason).map(({ message }) => message);

beforeAll(async () => {
  folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-keycloak-'));
  await chmod(folder, 0o755);
  postgres = await startPostgres(path.join(folder, 'postgres'), nextAddress(), 'keycloak', PASSWORD);

  // Stands in for the cluster's DNS.
  const { lookup } = dns;
  vi.spyOn(dns, 'lookup').mockImplementation((host, ...rest) =>
    lookup(host.endsWith('.svc') ? endpoint : host, ...rest),
  );
  const objects = [secret('database', { username: 'keycloak', password: PASSWORD })];
  cluster = await startCluster(keycloak, { objects, controllerManager: false });
});

afterAll(async () => {
  await cluster?.stop();
  await Promise.all([stopPods(), postgres?.stop()]);
  vi.restoreAllMocks();
  if (folder) await rm(folder, { recursive: true, force: true });
});

const shop = realm('shop', {
  settings: {
    displayName: 'Läden',
    accessTokenLifespan: 120,
    smtpServer: { host: 'mail', port: 25, from: 'shop@example.com', auth: true, user: 'shop', password: 'hidden' },
  },
});
const audience = {
  name: 'audience',
  protocol: 'openid-connect',
  protocolMapper: 'oidc-audience-mapper',
  config: { 'included.custom.audience': 'stock', 'access.token.claim': true },
};
const cart = client('cart', {
  clientId: 'cart & co/1',
  redirectUris: ['https://b.example.com/*', 'https://a.example.com/*'],
  settings: { protocolMappers: [audience] },
});

test('it passes its probes, and the generated administrator signs in', async () => {
  await cluster.apply(cart, shop);
  await runServer({});
  expect(await signIn()).toHaveProperty('access_token');
  expect(await signIn({ password: 'wrong' })).toMatchObject({ error: 'invalid_grant' });
  expect(await liveClient('stillpoint-operator', 'master')).toMatchObject({ serviceAccountsEnabled: true });
});

test('a server without a hostname goes by its Service, whatever host a request names', async () => {
  const url = `${base}/realms/master/.well-known/openid-configuration`;
  const { json } = await request('GET', url, { host: 'other.example.com' });
  expect(json.issuer).toBe(`${(await cluster.get('Keycloak', 'login')).status.url}/realms/master`);
});

test("a realm's client gets a token with the secret from its Secret", async () => {
  await applied(shop);
  expect((await applied(cart)).status.issuer).toBe('http://login.default.svc:8080/realms/shop');
  const { access_token, expires_in } = await clientToken(await valuesOf('cart-client'));
  expect(expires_in).toBeLessThanOrEqual(120);
  expect(JSON.parse(Buffer.from(access_token.split('.')[1], 'base64url')).aud).toContain('stock');

  await applied(client('page', { public: true, serviceAccount: false }));
  expect([(await liveClient('page')).publicClient, await cluster.get('Secret', 'page-client')]).toEqual([
    true,
    undefined,
  ]);
});

test("a check writes nothing, drift is repaired, and an administrator's other settings stay", async () => {
  await admin('PUT', '/shop/events/config', { adminEventsEnabled: true });
  await admin('DELETE', '/shop/admin-events');
  await cluster.advance('12m');
  expect(await admin('GET', '/shop/admin-events')).toEqual([]);

  const [live, { id }] = [await admin('GET', '/shop'), await liveClient(cart.spec.clientId)];
  const others = { rememberMe: true, webAuthnPolicyRpId: 'example.com', attributes: { ...live.attributes, team: 'a' } };
  await admin('PUT', '/shop', { ...live, ...others, displayName: 'Defaced' });
  await admin('PUT', `/shop/clients/${id}`, { secret: 'changed', redirectUris: ['*'] });
  await admin('DELETE', `/shop/clients/${(await liveClient('page')).id}`);
  await cluster.advance('12m');
  expect(await admin('GET', '/shop')).toMatchObject({ ...others, displayName: 'Läden' });
  expect(await clientToken(await valuesOf('cart-client'))).toHaveProperty('access_token');
  expect(await liveClient('page')).toBeDefined();
  expect((await events('Repaired')).sort()).toEqual([
    'Realm shop differed in displayName.',
    'The client differed in redirectUris, secret.',
  ]);
});

test('deleting its Secret gives a client a new secret', async () => {
  const old = await valuesOf('cart-client');
  await cluster.delete('Secret', 'cart-client');
  await untilAccepted(async () => (await clientToken(await valuesOf('cart-client'))).access_token);
  expect(await clientToken(old)).not.toHaveProperty('access_token');
});

test('a setting that Keycloak refuses or passes over is named, and so is a missing realm', async () => {
  await applied(realm('typo', { settings: { displayNam: 'x' } }), 'displayNam');
  await applied(realm('typo', { settings: { groups: [{ name: 'staff' }] } }), 'did not keep these settings: groups');
  await applied(realm('typo', { deletionPolicy: 'Delete' }));
  await applied(client('lost', { realm: 'nowhere' }), 'Realm nowhere does not exist');
  await deleted(CLIENT, 'lost');
});

test('what another resource has is refused, and what none has is taken only when asked', async () => {
  const greedy = { adopt: true, deletionPolicy: 'Delete' };
  await applied(realm('rival', { realm: 'shop', ...greedy }), 'Realm shop belongs to KeycloakRealm shop');
  await applied(client('rival', { clientId: 'page', ...greedy }), 'The client belongs to KeycloakClient page');
  await Promise.all([deleted(REALM, 'rival'), deleted(CLIENT, 'rival')]);
  expect(await liveClient('page')).toMatchObject({ publicClient: true });

  const byHand = { serviceAccountsEnabled: true, redirectUris: ['https://till.example.com/*'] };
  await admin('POST', '/shop/clients', { clientId: 'till', secret: 'in use', ...byHand });
  // Keycloak lists scopes in any order.
  const sorted = (live) =>
    Object.fromEntries(Object.entries(live).map(([key, one]) => [key, Array.isArray(one) ? one.toSorted() : one]));
  const before = sorted(await liveClient('till'));
  await applied(client('till'), 'The client exists already');
  await applied(client('till', { adopt: true, serviceAccount: undefined }));
  expect(sorted(await liveClient('till'))).toMatchObject(before);
  expect((await valuesOf('till-client'))['client-secret']).toBe('in use');
  expect(await clientToken(await valuesOf('till-client'))).toHaveProperty('access_token');
});

test('a field that is removed goes back to what it was', async () => {
  const attributes = { team: 'a' };
  const theirs = ({ attributes, ...fields }) => ({
    ...fields,
    displayName: fields.displayName ?? '',
    team: attributes.team,
  });
  await applied(realm('undo', { settings: { attributes } }));
  await applied(realm('undo'));
  const plain = theirs(await admin('GET', '/undo'));
  expect(plain.team).toBeUndefined();
  const open = { registrationAllowed: true, sslRequired: 'none', enabled: false, attributes };
  await applied(realm('undo', { settings: { ...shop.spec.settings, ...open } }));
  await applied(realm('undo'));
  expect(theirs(await admin('GET', '/undo'))).toMatchObject({
    ...plain,
    smtpServer: expect.not.objectContaining({ host: 'mail' }),
  });

  const settings = {
    enabled: false,
    implicitFlowEnabled: true,
    fullScopeAllowed: false,
    protocolMappers: [audience],
    defaultClientScopes: ['profile'],
    attributes,
  };
  await applied(client('undo', { serviceAccount: false, settings }));
  await applied(client('undo', { serviceAccount: false }));
  const live = await liveClient('undo');
  expect(live).toMatchObject({ enabled: true, implicitFlowEnabled: false, fullScopeAllowed: true });
  expect([live.protocolMappers, live.attributes.team]).toEqual([undefined, undefined]);
  expect(live.defaultClientScopes).toContain('profile');
});

test('a deleted resource takes a client that it made, and leaves the rest unless told otherwise', async () => {
  await Promise.all([deleted(REALM, 'shop'), deleted(REALM, 'typo'), deleted(CLIENT, 'till'), deleted(CLIENT, 'undo')]);
  expect([await admin('GET', '/typo'), await liveClient('undo')]).toEqual([undefined, undefined]);
  expect(await clientToken(await valuesOf('till-client'))).toHaveProperty('access_token');
  await applied(client('till', { deletionPolicy: 'Delete' }));
  await deleted(CLIENT, 'till');
  expect(await liveClient('till')).toBeUndefined();
  const { id } = await admin('GET', '/shop');
  expect((await applied(shop)).status.id).toBe(id);
  expect(await events('LeftBehind')).toEqual([]);
});

test.each([
  [REALM, 7],
  [CLIENT, 13],
])('exploring finds no fault in a %s', async (kind, usual) => {
  const [cases, seed] = [Number(process.env.EXPLORE_CASES ?? usual), Number(process.env.EXPLORE_SEED ?? 1)];
  const explored = await exploreAgainst(base, await valuesOf('login-keycloak-operator'), kind, { cases, seed });
  expect(explored.cases).toBe(cases);
});

test("without the operator's account the first administrator serves, unless another is named", async () => {
  await admin('DELETE', `/master/clients/${(await liveClient('stillpoint-operator', 'master')).id}`);
  await applied(client('older'));
  await cluster.apply(server({ operatorSecret: 'database' }));
  await applied(client('older'), 'Secret database holds no account that Keycloak login accepts');
});

test('behind a proxy that ends TLS, and under a path, it is managed from an address that is not private', async () => {
  const ingress = { tlsSecret: 'tls' };
  await runServer({ hostname: 'login.example.com', ingress, options: { 'http-relative-path': '/auth' } }, '/auth');
  // The server believes this header, so the operator seems to call from a pod network in 100.64/10.
  const { fetch } = globalThis;
  let dropped = [];
  vi.spyOn(globalThis, 'fetch').mockImplementation((url, init) => {
    const headers = [...new Headers(init?.headers)].filter(([name]) => !dropped.includes(name));
    return fetch(url, { ...init, headers: [...headers, ['x-forwarded-for', '100.64.0.7']] });
  });
  const { status } = await applied(client('secure'));
  const url = `${base}/realms/shop/.well-known/openid-configuration`;
  const { json } = await request('GET', url, { 'x-forwarded-proto': 'https', 'x-forwarded-port': '443' });
  expect(json.issuer).toBe(status.issuer);
  expect(await clientToken(await valuesOf('secure-client'))).toHaveProperty('access_token');

  dropped = ['x-forwarded-proto'];
  await applied(client('secure', { webOrigins: ['+'] }), "demands HTTPS from the operator's address");
});

test('a deletion waits for a server that is down, and not for one that is gone', async () => {
  await stopPods();
  await cluster.delete(CLIENT, 'secure');
  await until(async () => JSON.stringify((await cluster.get(CLIENT, 'secure')).status).includes('To go without it'));
  await cluster.apply(client('older', { deletionPolicy: 'Retain' }));
  await deleted(CLIENT, 'older');
  await deleted(REALM, 'shop');
  await cluster.advance('45m');
  expect(await cluster.get(CLIENT, 'secure')).toBeDefined();
  await cluster.delete('Keycloak', 'login');
  await cluster.advance('2m');
  expect(await cluster.get(CLIENT, 'secure')).toBeUndefined();
  await deleted(CLIENT, 'cart');
  expect(await events('LeftBehind')).toHaveLength(2);
});
