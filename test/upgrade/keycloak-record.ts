// Records what a release leaves of realms and clients, in the cluster and in real Keycloak, for keycloak.test.ts.
// It is run as record.ts is, and needs what `npm run test:keycloak` needs.
import dns from 'node:dns';
import { chmod, mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import Admin from '@keycloak/keycloak-admin-client';
import { startPod, stopPods } from '../servers/keycloak-pod.ts';
import { startPostgres } from '../servers/postgres.ts';
import { loopbackAddresses } from '../servers/support.ts';
import { until } from '../support/until.ts';

const [checkout, out] = process.argv.slice(2);
const released = (file) => import(pathToFileURL(path.resolve(checkout, file)).href);
const { startCluster } = await released('shared/testing/index.ts');
const { default: operator } = await released('functions/keycloak/index.ts');

/** Where etcd keeps each kind, under /registry. */
const FOLDERS = {
  Keycloak: 'keycloak.stillpoint.dev/keycloaks',
  KeycloakRealm: 'keycloak.stillpoint.dev/keycloakrealms',
  KeycloakClient: 'keycloak.stillpoint.dev/keycloakclients',
  Secret: 'secrets',
  Service: 'services/specs',
  StatefulSet: 'statefulsets',
  PodDisruptionBudget: 'poddisruptionbudgets',
};

const resource = (kind, name, spec) => ({
  apiVersion: 'keycloak.stillpoint.dev/v1alpha1',
  kind,
  metadata: { name },
  spec,
});
const realm = (name, spec) => resource('KeycloakRealm', name, { keycloak: 'login', realm: name, ...spec });
const client = (name, spec) =>
  resource('KeycloakClient', name, { keycloak: 'login', realm: 'shop', clientId: name, ...spec });

async function startServer(cluster, folder) {
  const [usernameSecret, passwordSecret] = ['username', 'password'].map((key) => ({ name: 'database', key }));
  const database = { host: postgres.address, name: 'postgres', usernameSecret, passwordSecret };
  const env = [{ name: 'JAVA_OPTS_APPEND', value: '-XX:TieredStopAtLevel=1' }];
  await cluster.apply(
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'database' }, stringData: LOGIN },
    resource('Keycloak', 'login', { database, env }),
  );
  await cluster.settle();
  await startPod(cluster, 'login', address, path.join(folder, 'keycloak'));
  await cluster.settle({ ready: true });
}

async function signIn(cluster) {
  const { data } = await cluster.get('Secret', 'login-initial-admin');
  const admin = new Admin({ baseUrl: `http://${address}:8080` });
  const account = { username: atob(data.username), password: atob(data.password) };
  await admin.auth({ grantType: 'password', clientId: 'admin-cli', ...account });
  return admin;
}

async function applied(cluster, parent) {
  await cluster.apply(parent);
  await until(async () => (await cluster.get(parent.kind, parent.metadata.name)).status?.id, parent.kind, 120_000);
  await cluster.settle();
}

/** One realm and one client of the operator's making, and one of each that it adopts. */
async function history(cluster) {
  await applied(cluster, realm('shop', { settings: { rememberMe: true } }));
  await applied(cluster, client('cart', { serviceAccount: true, redirectUris: ['https://cart.example.com/*'] }));
  const admin = await signIn(cluster);
  await admin.realms.create({ realm: 'depot', enabled: true, displayName: 'Depot' });
  await admin.clients.create({ realm: 'shop', clientId: 'till', secret: 'in use', description: 'Made by hand' });
  await applied(cluster, realm('depot', { adopt: true }));
  await applied(cluster, client('till', { adopt: true, serviceAccount: true }));
}

async function save(name, entries) {
  const lines = entries.map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
  await mkdir(out, { recursive: true });
  await writeFile(path.join(out, name), `{\n${lines.join(',\n')}\n}\n`);
}

async function inCluster(cluster) {
  const objects = (await Promise.all(Object.keys(FOLDERS).map((kind) => cluster.list(kind)))).flat();
  return objects
    .filter(({ metadata }) => metadata.name !== 'kubernetes')
    .map(({ metadata: { resourceVersion: _etcdKnows, ...metadata }, ...object }) => [
      `/registry/${FOLDERS[object.kind]}/${metadata.namespace}/${metadata.name}`,
      { ...object, metadata },
    ]);
}

/** By their paths in the admin API. */
async function inKeycloak({ realms, clients }) {
  const ours = (await clients.find({ realm: 'shop' })).filter(({ clientId }) => ['cart', 'till'].includes(clientId));
  return [
    ...(await Promise.all(['shop', 'depot'].map(async (realm) => [realm, await realms.findOne({ realm })]))),
    ...ours.map((one) => [`shop/clients/${one.id}`, one]),
  ];
}

const LOGIN = { username: 'keycloak', password: 'an example' };
const nextAddress = loopbackAddresses();
const address = nextAddress();
// Stands in for the cluster's DNS.
const { lookup } = dns;
dns.lookup = (host, ...rest) => lookup(host.endsWith('.svc') ? address : host, ...rest);

const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-keycloak-'));
await chmod(folder, 0o755);
const postgres = await startPostgres(path.join(folder, 'postgres'), nextAddress(), LOGIN.username, LOGIN.password);
const cluster = await startCluster(operator, { controllerManager: false });
try {
  await startServer(cluster, folder);
  await history(cluster);
  await save('keycloak-realms.json', await inCluster(cluster));
  await save('keycloak-admin-api.json', await inKeycloak(await signIn(cluster)));
} finally {
  await Promise.all([cluster.stop(), stopPods(), postgres.stop()]);
  await rm(folder, { recursive: true, force: true });
}
