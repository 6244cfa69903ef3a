// What the hooks of a KeycloakClient decide, against a stand-in. test/servers has the rest, against the real server.
import { once } from 'node:events';
import tls from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { trustOnly } from '../../functions/keycloak/realms/admin.ts';
import { client } from '../../functions/keycloak/realms/client.ts';
import { realm } from '../../functions/keycloak/realms/realm.ts';
import { standInForKeycloak } from './keycloak-stand-in.ts';
import { ownCertificate } from './support.ts';

const CART = { keycloak: 'login', realm: 'shop', clientId: 'cart' };
const BY_HAND = {
  id: '1',
  clientId: 'cart',
  enabled: false,
  secret: 'in use',
  standardFlowEnabled: true,
  directAccessGrantsEnabled: true,
  serviceAccountsEnabled: true,
  redirectUris: ['https://cart.example.com/*'],
  webOrigins: ['+'],
};
const heldBy = (name: string) => ({ id: '1', clientId: 'cart', attributes: { 'stillpoint.dev/resource': name } });

/** A Keycloak with this client. `apply` and `remove` run a resource's hooks, and return the message of a refusal. */
function serverWith(existing?: object, { options = {}, holder = {}, stored = {}, interfere = undefined } = {}) {
  const held = { shop: { id: 'shop' }, ...(existing && { 'shop/clients/1': existing }) };
  const objects = {
    Keycloak: { metadata: { name: 'login', namespace: 'ns' }, spec: { options }, status: { readyInstances: 1 } },
    Secret: { data: { username: btoa('admin'), password: btoa('password') } },
    KeycloakClient: { spec: { ...CART, ...holder } },
  };
  const call = (hook, spec) =>
    hook({
      parent: { kind: 'KeycloakClient', metadata: { name: 'mine' }, spec: { ...CART, ...spec } },
      get: async (kind) => objects[kind],
      emit() {},
      async once(_name, generate, { retain }) {
        server.isSecretRetained = retain;
        return { ...generate(), ...stored };
      },
    }).then(
      (result) => result?.failed,
      ({ message }) => message,
    );
  const server = {
    held,
    requests: standInForKeycloak(held, interfere),
    isSecretRetained: undefined,
    client: () => held['shop/clients/new'] ?? held['shop/clients/1'],
    apply: (spec = {}, fn = client) => call(fn.effect, spec),
    remove: (spec = {}) => call(client.finalize, spec),
  };
  return server;
}

test.each([
  ['\n@127.0.0.1:1/', '/@127.0.0.1:1/realms'],
  ['/', '/realms'],
  ['auth', '/auth/realms'],
])('with the path %j, the credentials go to the Service', async (path, start) => {
  const { apply, requests } = serverWith(undefined, { options: { 'http-relative-path': path } });
  await apply();
  expect(requests[0].href).toBe(`http://login.ns.svc:8080${start}/master/protocol/openid-connect/token`);
});

test.each([
  ['x-forwarded-proto', 'https'],
  ['forwarded', 'proto=https'],
  ['no header', undefined],
])('a server that demands HTTPS, and believes %s, is reached or has its remedies named', async (header, value) => {
  const interfere = ({ headers }) =>
    value && headers.get(header) === value
      ? undefined
      : Response.json({ error: 'invalid_request', error_description: 'HTTPS required' }, { status: 403 });
  expect(await serverWith(undefined, { interfere }).apply()).toEqual(
    value ? undefined : expect.stringMatching(/spec\.tlsSecret.*spec\.hostname.*proxy-headers/),
  );
});

test('over TLS, the credentials go only to a server with the very certificate of its Secret', async () => {
  const { ca, secret } = await ownCertificate('tls', 'login.example.com');
  const { 'tls.crt': cert, 'tls.key': key } = secret.stringData;
  const server = tls.createServer({ cert, key }, (socket) => socket.end()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const connect = (pem: string) => {
    const trust = trustOnly('tls', { data: { 'tls.crt': btoa(pem) } });
    return once(tls.connect({ host: '127.0.0.1', port: server.address().port, ...trust }).resume(), 'secureConnect');
  };
  await connect(cert);
  await expect(connect(ca)).rejects.toThrow('Its certificate is not that of tls');
});

test('a blank ID, for which Keycloak lists every client, adopts none of them', async () => {
  const { apply, held } = serverWith(BY_HAND);
  await apply({ clientId: ' ', adopt: true });
  expect([held['shop/clients/1'], held['shop/clients/new'].clientId]).toEqual([BY_HAND, ' ']);
});

test.each([{ 'client-id': 'till' }, { 'client-secret': 'outdated' }])(
  "a Secret that was left with %j is not passed off as this client's",
  async (stored) => {
    const server = serverWith(BY_HAND, { stored });
    expect(await server.apply({ adopt: true })).toContain("holds another client's values");
    expect(server.client()).toEqual(BY_HAND);
  },
);

test.each([
  [{}, 'other'],
  [{ clientId: 'till' }, 'mine'],
  [{ realm: 'depot' }, 'mine'],
])('a retained client is free once its resource is made again for another: %j', async (holder, outcome) => {
  const server = serverWith(heldBy('other'), { holder });
  await server.apply({ adopt: true });
  expect(server.client()).toMatchObject(heldBy(outcome));
});

test('what is adopted keeps all that its resource leaves out', async () => {
  const server = serverWith(BY_HAND);
  expect(await server.apply({ adopt: true })).toBeUndefined();
  expect(server.client()).toEqual({ ...BY_HAND, attributes: expect.anything() });
  server.held.shop.enabled = false;
  expect(await server.apply({ adopt: true, settings: {} }, realm)).toBeUndefined();
  expect(server.held.shop.enabled).toBe(false);
});

test('a public client that is adopted stays public, and gets no Secret', async () => {
  const server = serverWith({ id: '1', clientId: 'cart', publicClient: true });
  await server.apply({ adopt: true });
  expect([server.client().publicClient, server.isSecretRetained]).toEqual([true, undefined]);
});

test.each([
  ['created', undefined, false],
  ['created', 'Retain', true],
  ['adopted', undefined, true],
  ['adopted', 'Delete', false],
])('a client that was %s, with the policy %s, stays with its Secret: %s', async (origin, deletionPolicy, stays) => {
  const server = serverWith(origin === 'adopted' ? BY_HAND : undefined);
  await server.apply({ adopt: true, deletionPolicy });
  await server.apply({ deletionPolicy });
  await server.remove({ deletionPolicy });
  expect([!!server.client(), server.isSecretRetained]).toEqual([stays, stays]);
});

test('the defaults that an earlier schema stored take no client over', async () => {
  const server = serverWith(BY_HAND);
  const defaults = { public: false, serviceAccount: false, redirectUris: [], webOrigins: [], deletionPolicy: 'Delete' };
  expect(await server.apply({ ...defaults, adopt: true })).toContain(
    'spec.serviceAccount, spec.redirectUris, spec.webOrigins, spec.deletionPolicy',
  );
  expect(server.client()).toEqual(BY_HAND);
});

test('a field that is removed goes back to what it was', async () => {
  const settings = { enabled: true, implicitFlowEnabled: true, description: 'Ours' };
  const adopted = serverWith(BY_HAND);
  await adopted.apply({ adopt: true, redirectUris: ['*'], settings });
  await adopted.apply({ redirectUris: [], settings });
  await adopted.apply();
  expect(adopted.client()).toMatchObject({ ...BY_HAND, implicitFlowEnabled: false, description: '' });

  const created = serverWith();
  await created.apply({ serviceAccount: true, settings: { ...settings, enabled: false } });
  await created.apply();
  expect(created.client()).toMatchObject({ enabled: true, serviceAccountsEnabled: false, implicitFlowEnabled: false });
});
