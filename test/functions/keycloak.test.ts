import { readObjects, render, startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import keycloak from '../../functions/keycloak/index.ts';
import { WATCHED } from '../../functions/keycloak/names.ts';
import { differences } from '../../functions/keycloak/realms/representation.ts';
import { DEFAULT_IMAGE } from '../../functions/keycloak/record.ts';
import { standInForKeycloak } from './keycloak-stand-in.ts';
import { conditionIn, envIn } from './support.ts';

const secret = (name: string, stringData, labels: object = WATCHED) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, labels },
  stringData,
});
const LOGIN = { username: 'keycloak', password: 'first' };
const CERTIFICATE = { 'tls.crt': 'certificate', 'tls.key': 'key' };

const databaseIn = (name: string) => ({
  host: 'postgres',
  usernameSecret: { name, key: 'username' },
  passwordSecret: { name, key: 'password' },
});

const server = (name: string, spec = {}) => ({
  apiVersion: 'keycloak.stillpoint.dev/v1alpha1',
  kind: 'Keycloak',
  metadata: { name },
  spec: { database: databaseIn('db'), ...spec },
});

const managed = (kind: string, name: string, spec = {}) => ({
  ...server(name),
  kind,
  spec: { keycloak: 'absent', realm: 'shop', ...(kind === 'KeycloakClient' && { clientId: 'cart' }), ...spec },
});

describe('in a cluster', () => {
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await startCluster(keycloak, { objects: [secret('db', LOGIN)] });
  });
  afterAll(() => cluster?.stop());

  async function settled(name: string, ...objects) {
    await cluster.apply(...objects);
    await cluster.settle();
    const parent = await cluster.get('Keycloak', name);
    return { parent, set: await cluster.get('StatefulSet', name), synced: conditionIn(parent, 'Synced') };
  }

  test('the sample is deterministic, goes still, and repairs drift', async () => {
    const [credentials, sample] = await readObjects('functions/keycloak/sample.yaml');
    await cluster.apply(credentials);
    await cluster.check(sample);
    const { parent, set } = await settled('login');
    expect(parent.status).toMatchObject({ url: 'https://login.example.com', readyInstances: 2, image: DEFAULT_IMAGE });
    expect((await cluster.get('Service', set.spec.serviceName)).spec.clusterIP).toBe('None');
    expect((await cluster.get('Ingress', 'login')).spec.rules[0].host).toBe('login.example.com');
    expect(JSON.stringify([parent, set])).not.toContain(credentials.stringData.password);
  });

  test('a missing Secret or key is named, and its arrival wakes the function', async () => {
    const waiting = await settled('early', server('early', { database: databaseIn('late'), tlsSecret: 'late-tls' }));
    expect(waiting.synced.message).toBe('Secret late does not exist; Secret late-tls does not exist.');
    expect([waiting.synced.status, waiting.set]).toEqual(['False', undefined]);
    const partly = await settled('early', secret('late', { username: 'u' }), secret('late-tls', CERTIFICATE));
    expect(partly.synced.message).toBe('Secret late has no key password.');
    const { synced, set } = await settled('early', secret('late', LOGIN));
    expect([synced.status, set.metadata.generation]).toEqual(['True', 1]);
  });

  test('a rotated Secret rolls the pods once, and no other change to it does', async () => {
    const secretOptions = { 'tracing-header-token': { name: 'extra', key: 'token' } };
    const spec = { database: databaseIn('turning'), tlsSecret: 'tls', secretOptions };
    const generation = async (...objects) => (await settled('rolled', ...objects)).set.metadata.generation;
    const secrets = [secret('turning', LOGIN), secret('tls', CERTIFICATE), secret('extra', { token: 'a' })];
    expect(await generation(...secrets, server('rolled', spec))).toBe(1);
    expect(await generation(secret('turning', { ...LOGIN, unused: 'x' }))).toBe(1);
    expect(await generation(secret('turning', { ...LOGIN, password: 'second' }))).toBe(2);
    expect(await generation(secret('tls', { ...CERTIFICATE, 'tls.crt': 'renewed' }))).toBe(3);
    expect(await generation(secret('extra', { token: 'b' }))).toBe(4);

    await cluster.delete('Secret', 'extra');
    expect((await settled('rolled')).synced.message).toContain('Secret extra does not exist');
    // The stamp is salted with the Secret's uid, so one that is made anew counts as another.
    expect(await generation(secret('extra', { token: 'b' }))).toBe(5);
    await cluster.sweep();
    expect(await generation()).toBe(5);
  });

  test('a Secret without the label wakes nothing, and is found by the timer or the sweep', async () => {
    const generation = async (...objects) => (await settled('plain', ...objects)).set?.metadata.generation;
    await settled('plain', server('plain', { database: databaseIn('unlabelled') }));
    await cluster.apply(secret('unlabelled', LOGIN, {}));
    await cluster.advance('15s');
    expect(await generation()).toBe(1);
    expect(await generation(secret('unlabelled', { ...LOGIN, password: 'second' }, {}))).toBe(1);
    await cluster.sweep();
    expect(await generation()).toBe(2);
  });

  test('truststores, variables, volumes, scheduling and a NetworkPolicy reach the cluster', async () => {
    const scheduling = { nodeSelector: { pool: 'auth' }, tolerations: [{ key: 'auth', operator: 'Exists' }] };
    const themes = { name: 'themes', mountPath: '/opt/keycloak/themes/shop' };
    const gateway = { podSelector: { matchLabels: { app: 'gateway' } } };
    const spec = {
      truststores: [{ kind: 'ConfigMap', name: 'ca', key: 'ca.crt' }],
      env: [{ name: 'TZ', value: 'UTC' }],
      volumes: [{ name: 'themes', emptyDir: {} }],
      volumeMounts: [themes],
      scheduling: { ...scheduling, affinity: { nodeAffinity: {} } },
      networkPolicy: { from: [gateway], managementFrom: [] },
    };
    const ca = (data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ca', labels: WATCHED }, data });
    expect((await settled('full', ca({}), server('full', spec))).synced.message).toBe(
      'ConfigMap ca has no key ca.crt.',
    );
    await settled('full', ca({ 'ca.crt': 'first' }));
    const { set } = await settled('full', ca({ 'ca.crt': 'renewed' }));
    expect([set.metadata.generation, envIn(set).TZ]).toEqual([2, 'UTC']);
    expect(set.spec.template.spec).toMatchObject({
      ...scheduling,
      affinity: { nodeAffinity: {}, podAntiAffinity: {} },
      volumes: [{ name: 'truststores' }, { name: 'themes' }],
      containers: [{ volumeMounts: [{ name: 'truststores' }, themes] }],
    });
    expect((await cluster.get('NetworkPolicy', 'full')).spec.ingress).toMatchObject([
      { from: [{ podSelector: set.spec.selector }], ports: [{ port: 7800 }, { port: 57800 }] },
      { from: [gateway, { namespaceSelector: {} }], ports: [{ port: 8080 }] },
    ]);
  });

  test.each(['KeycloakRealm', 'KeycloakClient'])('a %s waits for its server, and goes without it', async (kind) => {
    await cluster.apply(managed(kind, 'lone', { deletionPolicy: 'Delete' }));
    await cluster.settle();
    expect(conditionIn(await cluster.get(kind, 'lone'), 'Synced').message).toContain('Keycloak absent does not exist');
    await expect(cluster.apply(managed(kind, 'lone', { realm: 'other' }))).rejects.toThrow('cannot change');
    await expect(cluster.apply(managed(kind, 'root', { realm: 'Master' }))).rejects.toThrow('master realm cannot');
    await cluster.delete(kind, 'lone');
    await expect.poll(() => cluster.get(kind, 'lone'), { timeout: 60_000 }).toBeUndefined();
  });

  test("the administrator's password is made once, and outlives the resource, as the image does", async () => {
    const { parent } = await settled('admin', server('admin', { image: 'keycloak:26.4.2' }));
    const { data } = await cluster.get('Secret', parent.status.adminSecret);
    expect(atob(data.password)).toMatch(/^[\w-]{32}$/);
    await cluster.deploy(keycloak);
    await settled('admin', server('admin', { instances: 2 }));
    await cluster.delete('Keycloak', 'admin');
    await expect.poll(() => cluster.get('StatefulSet', 'admin'), { timeout: 120_000 }).toBeUndefined();
    const { synced, set } = await settled('admin', server('admin'));
    expect([synced.status, set.spec.template.spec.containers[0].image]).toEqual(['True', 'keycloak:26.4.2']);
    expect((await cluster.get('Secret', 'admin-initial-admin')).data).toEqual(data);
  });

  test('over the Secrets of an earlier resource, and no record, it waits to be told its image', async () => {
    await settled('again', server('again', { instances: 0 }));
    await cluster.delete('Keycloak', 'again');
    await cluster.delete('ConfigMap', 'again-keycloak-record');
    await expect.poll(() => cluster.get('StatefulSet', 'again'), { timeout: 120_000 }).toBeUndefined();
    const waiting = await settled('again', server('again'));
    expect([waiting.synced.reason, waiting.set]).toEqual(['UnknownImage', undefined]);
    expect((await settled('again', server('again', { image: 'keycloak:26.4.2' }))).synced.status).toBe('True');
  });

  test('TLS and the Ingress come and go with their fields', async () => {
    const published = { hostname: 'Login.example.com', tlsSecret: 'web', ingress: { className: 'nginx' } };
    const ports = async () => (await cluster.get('Service', 'web')).spec.ports.map(({ port }) => port);
    const { parent, set } = await settled('web', secret('web', CERTIFICATE), server('web', published));
    expect((await cluster.get('Ingress', 'web')).spec).toMatchObject({
      ingressClassName: 'nginx',
      tls: [{ hosts: ['login.example.com'], secretName: 'web' }],
      rules: [{ http: { paths: [{ backend: { service: { name: 'web', port: { name: 'https' } } } }] } }],
    });
    expect([parent.status.url, envIn(set).KC_PROXY_HEADERS]).toEqual(['https://Login.example.com', 'xforwarded']);
    expect(await ports()).toEqual([8443, 9000]);

    const plain = await settled('web', server('web'));
    expect(await cluster.get('Ingress', 'web')).toBeUndefined();
    expect([plain.parent.status.url, envIn(plain.set).KC_PROXY_HEADERS]).toEqual([
      'http://web.default.svc:8080',
      undefined,
    ]);
    expect(await ports()).toEqual([8080, 9000]);
  });

  test('a patch release rolls, a minor one stops the old pods first, and the image is kept when its field goes', async () => {
    const running = async (image) => {
      const { set } = await settled('up', server('up', { instances: 2, image }));
      return [set.spec.replicas, set.spec.template.spec.containers[0].image];
    };
    await running('keycloak:26.5.0');
    await cluster.markReady('StatefulSet', 'up');
    expect(await running('keycloak:26.5.1')).toEqual([2, 'keycloak:26.5.1']);
    expect(await running('keycloak:26.6.0')).toEqual([0, 'keycloak:26.5.1']);
    await cluster.markReady('StatefulSet', 'up');
    expect(await running('keycloak:26.6.0')).toEqual([2, 'keycloak:26.6.0']);
    await cluster.markReady('StatefulSet', 'up');
    expect(await running('keycloak:26.7.0')).toEqual([0, 'keycloak:26.6.0']);
    await cluster.sweep();
    expect(conditionIn((await settled('up')).parent, 'Ready').message).toBe('Waiting for the old pods to stop.');
    await cluster.markReady('StatefulSet', 'up');
    expect(await running(undefined)).toEqual([2, 'keycloak:26.7.0']);
  });

  test('an option that is removed can stop the pods, and one that someone else adds cannot', async () => {
    await settled('shared', server('shared', { options: { 'cache-embedded-mtls-enabled': false } }));
    await cluster.tamper('StatefulSet', 'shared', ({ spec }) => {
      spec.template.spec.containers[0].env.push({ name: 'KC_CACHE_STACK', value: 'kubernetes' });
    });
    expect((await settled('shared')).set.spec.replicas).toBe(1);
    await cluster.tamper('StatefulSet', 'shared', ({ spec }) => void spec.template.spec.containers[0].env.pop());
    expect((await settled('shared', server('shared'))).parent.status.conditions).toContainEqual(
      expect.objectContaining({ message: 'Waiting for the old pods to stop.' }),
    );
  });

  test("whatever Keycloak refuses is asked again, and a client's Secret stays meanwhile", async () => {
    let refusal = 'Database operation failed';
    const held = { shop: { id: 'shop' }, 'shop/clients/1': { id: '1', clientId: 'cart' } };
    standInForKeycloak(held, () => refusal && Response.json({ errorMessage: refusal }, { status: 400 }));
    await settled('moody', server('moody'));
    const cart = managed('KeycloakClient', 'cart', { keycloak: 'moody' });
    await cluster.apply(cart);
    const standingIn = async (time) => {
      await cluster.advance(time);
      const client = await cluster.get('KeycloakClient', 'cart');
      return [conditionIn(client, 'Stalled').status, conditionIn(client, 'Synced').message];
    };
    // The wait for the server must not lengthen the backoff.
    expect(await standingIn('10m')).toEqual(['False', 'Keycloak moody has no ready pod.']);
    await cluster.markReady('StatefulSet', 'moody');
    expect(await standingIn('1s')).toEqual(['False', expect.stringContaining(refusal)]);
    refusal = undefined;
    expect(await standingIn('10s')).toEqual(['True', expect.stringContaining('exists already')]);
    delete held['shop/clients/1'];
    expect(await standingIn('1m')).toEqual(['False', 'The children are as desired.']);
    const { data } = await cluster.get('Secret', 'cart-client');

    refusal = 'Database operation failed';
    await cluster.apply({ ...cart, metadata: { name: 'cart', annotations: { 'stillpoint.dev/rerun': '1' } } });
    expect(await standingIn('1s')).toEqual(['False', expect.stringContaining(refusal)]);
    refusal = undefined;
    expect(await standingIn('10s')).toEqual(['False', 'The children are as desired.']);
    expect((await cluster.get('Secret', 'cart-client')).data).toEqual(data);
    await cluster.delete('KeycloakClient', 'cart');
    await cluster.settle();
  });

  test('the API server refuses what could never work', async () => {
    const withDatabase = (fields) => cluster.apply(server('bad', { database: { ...databaseIn('db'), ...fields } }));
    await expect(cluster.apply(server('bad', { ingress: {} }))).rejects.toThrow('ingress needs a hostname');
    await expect(cluster.apply(server('bad', { hostname: 'a b' }))).rejects.toThrow('spec.hostname');
    await expect(withDatabase({ url: 'jdbc:postgresql://a/b' })).rejects.toThrow('either host');
    await expect(withDatabase({ host: undefined })).rejects.toThrow('either host');
    const both = managed('KeycloakClient', 'bad', { public: true, serviceAccount: true });
    await expect(cluster.apply(both)).rejects.toThrow('a public client has no service account');
  });

  test("another application's StatefulSet of its name is left alone", async () => {
    const labels = { app: 'other' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'keycloak', image: 'keycloak' }] } };
    const spec = { selector: { matchLabels: labels }, template };
    const existing = { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'taken' }, spec };
    const { synced, set } = await settled('taken', existing, server('taken'));
    expect([synced.reason, set.metadata.generation]).toEqual(['AdoptionRefused', 1]);
  });
});

describe('options', () => {
  async function envOf(spec, password = 'plain') {
    const db = { ...secret('db', undefined), data: { username: btoa('u'), password: btoa(password) } };
    return envIn((await render(keycloak, server('k', spec), { objects: [db] })).child('StatefulSet'));
  }

  test.each([
    [{}, 'http://k.default.svc:8080'],
    [{ options: { 'http-relative-path': 'auth' } }, 'http://k.default.svc:8080/auth'],
    [{ hostname: 'login.example.com' }, 'login.example.com'],
    [{ options: { 'hostname-strict': false } }, undefined],
  ])('with %j, the hostname is %s', async (spec, hostname) => {
    const env = await envOf(spec);
    expect([env.KC_HOSTNAME, env.KC_HOSTNAME_STRICT]).toEqual([hostname, hostname ? undefined : 'false']);
  });

  test('become variables, and stay text through the kubelet and the server', async () => {
    const options = { 'db-pool-max-size': 0, 'spi-a--b--c': false, 'log-level': '$(KC_DB_PASSWORD)', vault: 'a$$b' };
    expect(await envOf({ options }, 'pa$$word')).toMatchObject({
      KC_DB_POOL_MAX_SIZE: '0',
      KC_SPI_A__B__C: 'false',
      KC_LOG_LEVEL: '$$(KC_DB_PASSWORD)',
      KCRAW_VAULT: 'a$$$$b',
      KCRAW_DB_PASSWORD: { secretKeyRef: { name: 'db', key: 'password' } },
    });
    expect(await envOf({})).toHaveProperty('KC_DB_PASSWORD');
  });

  test.each([
    [
      { options: { 'db-password': 'x' } },
      'spec.options["db-password"] is set by the operator. Use spec.database.passwordSecret',
    ],
    [{ options: { 'http-port': 80 } }, 'spec.options["http-port"] is set by the operator'],
    [{ options: { 'spi-a--b--id': 2 ** 63 } }, 'spec.options.spi-a--b--id is an integer beyond'],
    [{ options: { KC_LOG_LEVEL: 'x' } }, 'spec.options["KC_LOG_LEVEL"] is not the name of an option'],
    [{ options: { a: 1 }, secretOptions: { a: { name: 'db', key: 'password' } } }, 'spec.options["a"] is given twice'],
  ])('%j is refused by name', async (spec, message) => {
    await expect(envOf(spec)).rejects.toThrow(message);
  });
});

describe('a running server', () => {
  const objects = [{ ...secret('db', undefined), data: { username: btoa('u'), password: btoa('p') } }];
  const database = (fields) => ({ database: { ...databaseIn('db'), ...fields } });
  const url = (rest: string) => database({ host: undefined, url: `jdbc:postgresql://${rest}` });
  const options = (options) => ({ options });

  const setFor = async (spec, ...live) =>
    (await render(keycloak, server('k', spec), { objects: [...objects, ...live] })).child('StatefulSet');
  const running = (set) => ({ ...set, status: { replicas: 1 } });

  test.each([
    ['stops', { image: 'k:26.7.10' }, { image: 'k:26.7.9' }],
    ['rolls', { image: 'k:26.7.9' }, { image: 'mirror/k:26.7.10-2' }],
    ['stops', { image: 'k:26.7.9' }, { image: 'k:latest' }],
    ['stops', {}, database({ host: 'other' })],
    ['stops', {}, database({ schema: 'auth' })],
    ['stops', url('a/k'), url('b/k')],
    ['rolls', url('a/k'), url('a/k?ssl=true')],
    ['rolls', {}, options({ 'db-pool-max-size': 9, 'cache-embedded-users-max-count': 9 })],
    ['stops', {}, options({ 'cache-stack': 'kubernetes' })],
    ['stops', {}, options({ 'cache-embedded-mtls-enabled': false })],
    ['stops', {}, options({ features: 'docker,multi-site:v1' })],
    ['stops', {}, options({ 'spi-cache-embedded--default--sessions-owners': 3 })],
    ['stops', {}, options({ features: 'preview' })],
    ['stops', {}, options({ 'features-disabled': 'persistent-user-sessions' })],
    ['stops', {}, options({ 'feature-login': 'v1' })],
    ['rolls', options({ features: 'multi-site' }), options({ 'feature-multi-site': 'enabled' })],
    ['rolls', {}, options({ features: 'docker,persistent-user-sessions' })],
  ])('%s from %j to %j', async (verdict, old, next) => {
    expect((await setFor(next, running(await setFor(old)))).spec.replicas).toBe(verdict === 'stops' ? 0 : 1);
  });

  test.each([
    [0, { replicas: 1, observedGeneration: 2 }, 'k:26.6.0'],
    [0, { replicas: 0, observedGeneration: 1 }, 'k:26.7.0'],
    [1, { replicas: 0, observedGeneration: 2 }, 'k:26.7.0'],
  ])('that was scaled to 0 gets %i pods with the status %j and the image %s', async (replicas, status, image) => {
    const set = await setFor({ instances: 0, image: 'k:26.6.0' });
    const live = { ...set, metadata: { ...set.metadata, generation: 2 }, status };
    expect((await setFor({ image }, live)).spec.replicas).toBe(replicas);
  });

  test('that has never had a hostname is not given one behind the back of its users', async () => {
    const next = (spec, ...live) => render(keycloak, server('k', spec), { objects: [...objects, ...live] });
    const hostnameIn = (result) => envIn(result.child('StatefulSet')).KC_HOSTNAME;
    const asked = await next(options({ 'hostname-strict': false }));
    // Without a record, it is from 0.2.0 or before.
    const upgraded = await next({ optimized: true }, asked.child('StatefulSet'));
    const recreated = await next({}, upgraded.child('ConfigMap'));
    for (const result of [upgraded, recreated])
      expect([hostnameIn(result), result.conditions]).toMatchObject([undefined, [{ type: 'FixedHostname' }]]);

    const named = await next({ hostname: 'a' }, upgraded.child('ConfigMap'));
    expect([hostnameIn(named), named.conditions]).toEqual(['a', []]);
    for (const earlier of [named, asked])
      expect(hostnameIn(await next({}, earlier.child('ConfigMap'), earlier.child('StatefulSet')))).toBe(
        'http://k.default.svc:8080',
      );
  });
});

test.each([
  [server('k', { env: [{ name: 'KC_DB', value: 'mysql' }] }), 'spec.env[0]: is an option of the server'],
  [server('k', { volumes: [{ name: 'tls', emptyDir: {} }] }), 'spec.volumes[0]: has a name'],
  [server('k', { networkPolicy: { from: [{}] } }), 'spec.networkPolicy.from[0]: needs either selectors'],
  [managed('KeycloakRealm', 'r', { realm: 'master' }), 'the master realm cannot be managed'],
  [managed('KeycloakRealm', 'r', { realm: '../master' }), 'spec.realm'],
  [managed('KeycloakRealm', 'r', { settings: { realm: 'master' } }), 'spec.settings.realm: is set by'],
  [managed('KeycloakClient', 'c', { settings: { secret: 'mine' } }), 'spec.settings.secret: is set by'],
])('spec %# is refused by name', (parent, message) => expect(render(keycloak, parent)).rejects.toThrow(message));

test('only what Keycloak would not have made of the settings is a difference', () => {
  const desired = {
    uris: ['a', 'b'],
    none: [],
    off: false,
    map: { port: 25, password: 'x' },
    mappers: [{ name: 'm' }],
  };
  const live = {
    uris: ['b', 'a'],
    map: { port: '25', password: '**********' },
    mappers: [{ id: 1, name: 'm' }],
    more: 1,
  };
  expect(differences(desired, live)).toEqual([]);
  const drifted = { ...live, uris: ['a', 'b', 'c'], none: ['a'], off: true, map: { port: '26' }, mappers: [] };
  expect(differences(desired, drifted)).toEqual(['uris', 'none', 'off', 'map.port', 'map.password', 'mappers']);
});
