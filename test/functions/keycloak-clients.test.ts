// What the effect of a KeycloakClient refuses, with canned answers. test/servers has the rest, against the real server.
import { expect, onTestFinished, test, vi } from 'vitest';
import { client } from '../../functions/keycloak/realms/client.ts';

const heldBy = (name: string) => ({ id: '1', clientId: 'cart', attributes: { 'stillpoint.dev/resource': name } });

/** Returns the requests that it made, and its error if it came to no write. */
async function run(spec, { clients = [], options = {}, holder = {}, stored = {} } = {}) {
  const requests = [];
  vi.stubGlobal('fetch', async (url: URL, { method }) => {
    requests.push({ method, url });
    if (url.pathname.endsWith('/token')) return Response.json({ access_token: 'a.e30.c' });
    if (method !== 'GET') throw new Error(`${method} ${url.pathname}`);
    return Response.json(url.pathname.endsWith('/clients/') ? clients : {});
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  const cart = { keycloak: 'login', realm: 'shop', clientId: 'cart', redirectUris: [] };
  const objects = {
    Keycloak: { metadata: { name: 'login', namespace: 'ns' }, spec: { options }, status: { readyInstances: 1 } },
    Secret: { data: { username: btoa('admin'), password: btoa('password') } },
    KeycloakClient: { spec: { ...cart, ...holder } },
  };
  const { message } = await client
    .effect({
      parent: { kind: 'KeycloakClient', metadata: { name: 'mine' }, spec: { ...cart, ...spec } },
      get: async (kind) => objects[kind],
      once: async (_name, generate) => ({ ...generate(), ...stored }),
    })
    .catch((error) => error);
  return { message, requests };
}

test.each([
  ['\n@127.0.0.1:1/', '/@127.0.0.1:1/realms'],
  ['/', '/realms'],
  ['auth', '/auth/realms'],
])('with the path %j, the credentials go to the Service', async (path, start) => {
  const { requests } = await run({}, { options: { 'http-relative-path': path } });
  expect(requests[0].url.href).toBe(`http://login.ns.svc:8080${start}/master/protocol/openid-connect/token`);
});

test('a blank ID, for which Keycloak lists every client, adopts none of them', async () => {
  const { message } = await run({ clientId: ' ', adopt: true }, { clients: [{ id: '1', clientId: 'account' }] });
  expect(message).toMatch(/^POST .*\/clients/);
});

test("a Secret that another client has left is not passed off as this one's", async () => {
  expect((await run({}, { stored: { 'client-id': 'till' } })).message).toContain('is for another client');
});

test.each([
  [{}, 'belongs to KeycloakClient other'],
  [{ clientId: 'till' }, 'PUT'],
  [{ realm: 'depot' }, 'PUT'],
])('a retained client is free once its resource is made again for another: %j', async (holder, outcome) => {
  expect((await run({ adopt: true }, { clients: [heldBy('other')], holder })).message).toContain(outcome);
});
