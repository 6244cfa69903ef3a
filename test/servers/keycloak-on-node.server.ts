// The operator and Keycloak as real pods, on real PostgreSQL. keycloak-on-node.ts runs it. Each test goes on from the last.
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Admin from '@keycloak/keycloak-admin-client';
import { decodeJwt } from 'jose';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { KubeClient } from '../../shared/kube/client.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { BASE_IMAGE, NODE_IP, REGISTRY } from '../node/layout.ts';
import { until } from '../support/until.ts';
import { CALLBACK, logIn, type Site, tokensFor } from './keycloak-browser.ts';
import { imageOf, pushImages, VERSIONS } from './keycloak-images.ts';
import { startPostgres } from './postgres.ts';

const { STORY_FOLDER: folder, STORY_EARLIER: earlier, STORY_POSTGRES: programs } = process.env;
const [OLD, NEW] = VERSIONS;
const PATIENCE = 900_000;
const LOGIN = { username: 'keycloak', password: 'an example' };
const PERSON = { username: 'shopper', password: 'another example' };
const namespace = 'shop';
const apiVersion = 'keycloak.stillpoint.dev/v1alpha1';

let kube: KubeClient;
let postgres: Awaited<ReturnType<typeof startPostgres>>;
let site: Site;
/** The Keycloak's spec, as its owner last wrote it. */
let spec = {
  image: imageOf(OLD),
  database: {
    host: NODE_IP,
    name: 'postgres',
    usernameSecret: { name: 'database', key: 'username' },
    passwordSecret: { name: 'database', key: 'password' },
  },
  resources: { requests: { cpu: '10m' } },
};

const kubectl = async (...args: string[]) => (await run('kubectl', ['--namespace', namespace, ...args])).stdout;
const get = (kind: string, name: string) => kube.get({ apiVersion, kind, name, namespace });
const pods = () => kube.list({ apiVersion: 'v1', kind: 'Pod' }, { namespace });
const eventually = (check, what: string) => until(async () => (await check()) || sleep(1000), what, PATIENCE);

const putSecret = (name: string, stringData) =>
  kube.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace }, stringData });

async function valuesOf(name: string) {
  const { data } = await kube.get({ apiVersion: 'v1', kind: 'Secret', name, namespace });
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
}

const put = (kind: string, name: string, spec) => kube.apply({ apiVersion, kind, metadata: { name, namespace }, spec });

function edit(change) {
  spec = { ...spec, ...change };
  return put('Keycloak', 'login', spec);
}

/** @param meanwhile Is shown the pods at each look. */
const ready = ({ kind, metadata }, meanwhile = (_pods) => {}) =>
  eventually(async () => {
    const [live, running] = await Promise.all([get(kind, metadata.name), pods()]);
    meanwhile(running);
    expect(
      running.filter(({ status }) => status.containerStatuses?.[0].restartCount),
      'crashed pods',
    ).toEqual([]);
    const isCurrent = live.status?.observedGeneration === live.metadata.generation;
    return isCurrent && conditionOf(live, 'Ready')?.status === 'True' && live;
  }, `${kind} ${metadata.name} to be ready`);

async function deploy(checkout: string) {
  const where = ['--namespace', 'operators', '--target', 'kubernetes', '--registry', REGISTRY, '--base', BASE_IMAGE];
  await run(process.execPath, ['bin/stillpoint.js', 'deploy', 'functions/keycloak/index.ts', ...where], {
    cwd: checkout,
  });
}

/** Logs in, and returns a check that the session has outlasted what came between. */
async function session() {
  const { id_token, refresh_token } = await logIn(site, PERSON);
  const { iss, sub, preferred_username } = decodeJwt(id_token);
  expect(preferred_username).toBe(PERSON.username);
  return async () => {
    const refreshed = await tokensFor(site, { grant_type: 'refresh_token', refresh_token });
    expect(refreshed).toHaveProperty('id_token');
    for (const { id_token } of [refreshed, await logIn(site, PERSON)])
      expect(decodeJwt(id_token)).toMatchObject({ iss, sub });
  };
}

const migrations = () => postgres.query('select version from migration_model order by update_time');

beforeAll(async () => {
  kube = await KubeClient.connect();
  await kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  await putSecret('database', LOGIN);
  postgres = await startPostgres(path.join(folder, 'postgres'), NODE_IP, LOGIN.username, LOGIN.password, programs);
  await pushImages();
});

afterAll(async () => {
  await kubectl('delete', 'keycloak', 'login', '--ignore-not-found').catch(() => {});
  await postgres?.stop();
});

test(`a person logs in to Keycloak ${OLD}, under release 0.2.0`, async () => {
  await deploy(earlier);
  await ready(await edit({}));
  const settings = { ssoSessionIdleTimeout: 7200 };
  await ready(await put('KeycloakRealm', 'shop', { keycloak: 'login', realm: 'shop', settings }));
  const cart = { keycloak: 'login', realm: 'shop', clientId: 'cart', redirectUris: [CALLBACK] };
  await ready(await put('KeycloakClient', 'cart', cart));

  // Not the name that the operator would guess.
  const baseUrl = `http://login.${namespace}.svc.cluster.local:8080`;
  const admin = new Admin({ baseUrl });
  await admin.auth({ grantType: 'password', clientId: 'admin-cli', ...(await valuesOf('login-initial-admin')) });
  const profile = { email: 'shopper@example.com', firstName: 'A', lastName: 'Shopper', enabled: true };
  const credentials = [{ type: 'password', value: PERSON.password }];
  await admin.users.create({ realm: 'shop', username: PERSON.username, credentials, ...profile });

  site = { url: `${baseUrl}/realms/shop`, client: await valuesOf('cart-client') };
  await session();
  expect(await logIn(site, { ...PERSON, password: 'wrong' })).toBeUndefined();
});

test('an upgrade of the operator restarts no pod, and changes no secret', async () => {
  const [isStillLoggedIn, before] = [await session(), await pods()];
  await deploy('.');
  const server = await eventually(async () => {
    const live = await get('Keycloak', 'login');
    return conditionOf(live, 'FixedHostname') && live;
  }, 'the new release to meet the server');
  await ready(server);
  const cart = await get('KeycloakClient', 'cart');
  await ready(await put(cart.kind, 'cart', { ...cart.spec, webOrigins: ['+'] }));

  expect((await pods()).map(({ metadata }) => metadata)).toEqual(before.map(({ metadata }) => metadata));
  expect(await valuesOf('cart-client')).toEqual(site.client);
  await isStillLoggedIn();
});

test('deleted and applied again without an image, it has its people and its version', async () => {
  const isStillLoggedIn = await session();
  await ready(await edit({ image: undefined }));
  await kubectl('delete', 'keycloak', 'login');
  await eventually(async () => (await pods()).length === 0, 'the pod to go');

  expect((await ready(await edit({}))).status.image).toBe(imageOf(OLD));
  await isStillLoggedIn();
  expect(await migrations()).toEqual([OLD]);
});

test('with a hostname, TLS, a truststore and a second pod, the pods form a cluster and are managed', async () => {
  const hostname = 'login.example.com';
  const [crt, key] = ['tls.crt', 'tls.key'].map((name) => path.join(folder, name));
  const request = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${hostname} -addext subjectAltName=DNS:${hostname}`;
  await run('openssl', [...request.split(' '), '-out', crt, '-keyout', key]);
  const ca = await readFile(crt, 'utf8');
  await putSecret('tls', { 'tls.crt': ca, 'tls.key': await readFile(key, 'utf8') });
  const truststores = [{ name: 'tls', key: 'tls.crt' }];
  const server = await ready(await edit({ instances: 2, hostname, tlsSecret: 'tls', truststores }));
  expect(conditionOf(server, 'FixedHostname')).toBeUndefined();

  const log = await kubectl('logs', 'login-0');
  expect(log).toMatch(/Found the following truststore files.*0-tls\.crt/);
  expect(log).toMatch(/Received new.* cluster view.*\(2\) \[.*login-1/);
  site = { ...site, url: `https://login.${namespace}.svc:8443/realms/shop`, connect: { ca, servername: hostname } };
  await session();
});

test(`an upgrade to ${NEW} stops the old pods first, and migrates the database`, async () => {
  const isStillLoggedIn = await session();
  const seen = new Set<string>();
  await ready(await edit({ image: imageOf(NEW) }), (running) => {
    seen.add(String([...new Set(running.map((pod) => pod.spec.containers[0].image))]));
  });
  expect([...seen].filter(Boolean)).toEqual(VERSIONS.map(imageOf));
  expect(await migrations()).toEqual(VERSIONS);
  await isStillLoggedIn();

  await ready(
    await put('KeycloakClient', 'till', { keycloak: 'login', realm: 'shop', clientId: 'till', serviceAccount: true }),
  );
  const till = { ...site, client: await valuesOf('till-client') };
  expect(await tokensFor(till, { grant_type: 'client_credentials' })).toHaveProperty('access_token');
});

test('a pod that cannot be scheduled is named in status, while the other serves', async () => {
  const isStillLoggedIn = await session();
  await edit({ scheduling: { nodeSelector: { pool: 'none' } } });
  const reason = /Pod login-1 cannot be scheduled.*node affinity\/selector/;
  await eventually(async () => reason.test(conditionOf(await get('Keycloak', 'login'), 'Ready').message), 'the reason');
  await isStillLoggedIn();

  expect((await ready(await edit({ scheduling: undefined }))).status.readyInstances).toBe(2);
  await isStillLoggedIn();
});
