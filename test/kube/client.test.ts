import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import path from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { builtinResource } from '../../shared/kube/builtin-kinds.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { Connection } from '../../shared/kube/connection.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, kind, object } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const DEFAULT = { ...kind('Namespace'), name: 'default' };

function save(name, content) {
  const file = path.join(cluster.embedded.folder, name);
  writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  return file;
}

function kubeconfig(name, user, server = cluster.embedded.access.server) {
  const { caFile } = cluster.embedded.access;
  return save(name, {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { server, 'certificate-authority': caFile } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
  });
}

describe('credentials', () => {
  test('a token file is read again when the server refuses the old token', async () => {
    save('token', 'expired\n');
    const client = await KubeClient.connect({ kubeconfig: kubeconfig('rotating', { tokenFile: 'token' }) });
    await expect(client.get(DEFAULT)).rejects.toMatchObject({ code: 401, transient: true });
    save('token', `${cluster.embedded.access.token}\n`);
    expect(await client.get(DEFAULT)).toBeDefined();
  });

  test('an exec plugin runs once for many requests', async () => {
    const runs = save('runs', '');
    const credential = JSON.stringify({ status: { token: cluster.embedded.access.token } });
    const script = save(
      'plugin.cjs',
      `require('fs').appendFileSync(${JSON.stringify(runs)}, 'x'); console.log(${JSON.stringify(credential)})`,
    );
    const client = await KubeClient.connect({
      kubeconfig: kubeconfig('exec', { exec: { command: process.execPath, args: [script] } }),
    });
    await Promise.all([client.get(DEFAULT), client.get(DEFAULT)]);
    expect([await client.get(DEFAULT), readFileSync(runs, 'utf8')]).toEqual([expect.anything(), 'x']);
  });

  test('a client certificate is presented', async () => {
    const { server, caFile, token } = cluster.embedded.access;
    const keyFile = caFile.replace(/crt$/, 'key');
    const [cert, key] = [readFileSync(caFile), readFileSync(keyFile)];
    // The embedded API server trusts no client authority, so a proxy in front of it swaps the certificate for a token.
    const front = https.createServer(
      { cert, key, requestCert: true, rejectUnauthorized: false },
      (request, response) => {
        const headers = request.socket.getPeerCertificate().raw ? { authorization: `Bearer ${token}` } : {};
        https.get(server + request.url, { ca: cert, headers }, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode)),
        );
      },
    );
    await once(front.listen(0, '127.0.0.1'), 'listening');
    const connect = (user) =>
      KubeClient.connect({ kubeconfig: kubeconfig('certified', user, `https://127.0.0.1:${front.address().port}`) });
    expect(await (await connect({ 'client-certificate': caFile, 'client-key': keyFile })).get(DEFAULT)).toBeDefined();
    await expect((await connect({})).get(DEFAULT)).rejects.toMatchObject({ code: 403 });
    front.close().closeAllConnections();
  });

  test('variables stand in for a kubeconfig, with the CA as PEM or in base64', async () => {
    const { server, caFile, token } = cluster.embedded.access;
    for (const encoding of ['utf8', 'base64']) {
      const env = {
        STILLPOINT_API_SERVER: server,
        STILLPOINT_API_CA: readFileSync(caFile, encoding),
        STILLPOINT_API_TOKEN: token,
      };
      expect(await new KubeClient(await Connection.open({}, env)).get(DEFAULT)).toBeDefined();
    }
  });

  test('of several files, the first to name something wins', async () => {
    const files = [
      kubeconfig('good', { token: cluster.embedded.access.token }),
      'absent',
      kubeconfig('bad', { token: 'x' }),
    ];
    expect(await (await KubeClient.connect({ kubeconfig: files.join(path.delimiter) })).get(DEFAULT)).toBeDefined();
  });

  test('an empty kubeconfig, an address that is no URL and a missing plugin are each named', async () => {
    await expect(KubeClient.connect({ kubeconfig: save('empty', '\n') })).rejects.toThrow('no current context');
    await expect(KubeClient.connect({ kubeconfig: kubeconfig('bare', {}, 'localhost:6443') })).rejects.toThrow(
      'must be a URL',
    );
    const client = await KubeClient.connect({
      kubeconfig: kubeconfig('plugin', { exec: { command: 'no-such-plugin' } }),
    });
    await expect(client.get(DEFAULT)).rejects.toThrow(/credentials could not be loaded.*no-such-plugin/);
  });

  test('a mistake in a kubeconfig is named, and its tokens are not quoted', async () => {
    const broken = save('broken', 'users:\n- user: {token: hunter2\n  oops');
    const error = await KubeClient.connect({ kubeconfig: broken }).catch((thrown) => thrown);
    expect([error.name, error.message.includes(broken), error.message.includes('hunter2')]).toEqual([
      'UsageError',
      true,
      false,
    ]);
    await expect(KubeClient.connect({ kubeconfig: cluster.kubeconfig, context: 'prod' })).rejects.toThrow(
      'no usable context "prod"',
    );
  });
});

test('requests share one connection', async () => {
  const client = await KubeClient.connect({ kubeconfig: cluster.kubeconfig });
  const { agent } = await client.connection.credentials();
  const sockets = new Set();
  agent.on('free', (socket) => sockets.add(socket));
  for (let count = 0; count < 5; count++) await client.get(DEFAULT);
  expect(sockets.size).toBe(1);
});

test('a request that hangs ends at its deadline, as a transient error', async () => {
  proxy.intercept = () => 'hang';
  await expect(proxy.client.within({ timeoutMs: 200 }).get(DEFAULT)).rejects.toMatchObject({
    transient: true,
    message: expect.stringContaining('timed out'),
  });
});

test('a 429 is retried as Retry-After says, unless that is too long to wait', async () => {
  const throttle = (seconds, times) => () =>
    proxy.requests.length <= times ? { code: 429, headers: { 'retry-after': seconds } } : undefined;
  proxy.intercept = throttle('0', 3);
  expect([await proxy.client.get(DEFAULT), proxy.requests.length]).toEqual([expect.anything(), 4]);
  proxy.reset();
  proxy.intercept = throttle('60', 1);
  await expect(proxy.client.get(DEFAULT)).rejects.toMatchObject({ code: 429, transient: true });
});

test('a list comes by the page, with the type on each item', async () => {
  const namespace = await cluster.namespace();
  for (const name of 'abcde') await cluster.client.create(configMap(name, {}, { metadata: { namespace } }));
  const listed = await proxy.client.list(kind('ConfigMap'), { namespace, pageSize: 2 });
  expect([listed.map(({ kind, metadata }) => kind[0] + metadata.name).join(), proxy.requests.length]).toEqual([
    'Ca,Cb,Cc,Cd,Ce',
    3,
  ]);
});

test('pages shrink around large objects, and grow back', async () => {
  const namespace = await cluster.namespace();
  const names = Array.from({ length: 60 }, (_, at) => `c${100 + at}`);
  const create = (name, at) => configMap(name, { text: 'x'.repeat(at < 9 ? 900_000 : 1) }, { metadata: { namespace } });
  await Promise.all(names.map((name, at) => cluster.client.create(create(name, at))));
  const pages = [];
  for await (const page of cluster.client.pages(kind('ConfigMap'), { namespace })) pages.push(page);
  expect(pages.flat().map(({ metadata }) => metadata.name)).toEqual(names);
  expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(4_000_000);
  expect(pages.length).toBeLessThan(7);
});

test.each([-600_000, 0, 600_000])("the server's time is known when this machine's is %i ms off", async (skew) => {
  const client = await KubeClient.connect({ kubeconfig: cluster.kubeconfig });
  const now = Date.now;
  const skewed = vi.spyOn(Date, 'now').mockImplementation(() => now() + skew);
  const before = client.serverTime() - now();
  await client.get(DEFAULT);
  await client.get(DEFAULT);
  const after = client.serverTime() - now();
  skewed.mockRestore();
  expect(Math.abs(before - skew)).toBeLessThan(2000);
  expect(Math.abs(after)).toBeLessThan(2000);
});

test('an object that the server can never store is a permanent error, though it answers 500', async () => {
  const metadata = { namespace: await cluster.namespace() };
  const refusal = (desired) => cluster.client.apply(desired).catch((error) => error);
  for (const size of [1_700_000, 2_500_000]) {
    const revision = { apiVersion: 'apps/v1', kind: 'ControllerRevision', metadata: { ...metadata, name: 'large' } };
    const error = await refusal({ ...revision, revision: 1, data: { text: 'x'.repeat(size) } });
    expect(error.transient, error.message).toBe(false);
  }
  const service = (...nodePorts) => {
    const ports = nodePorts.map((nodePort, at) => ({ name: `p${at}`, port: 80 + at, nodePort }));
    return object('Service', 'doubled', { metadata, spec: { type: 'NodePort', ports } });
  };
  await cluster.client.apply(service(30080));
  const error = await refusal(service(30080, 30080));
  expect(error.transient, error.message).toBe(false);
});

test('a kind is found in any version of its group', async () => {
  const served = (apiVersion, kind) => cluster.client.isServedInAnyVersion({ apiVersion, kind });
  expect(await Promise.all([served('apps/v1beta1', 'Deployment'), served('v1', 'Pod')])).toEqual([true, true]);
  expect(await Promise.all([served('apps/v1', 'Scale'), served('absent.io/v1', 'Pod')])).toEqual([false, false]);
  proxy.intercept = () => ({ code: 503 });
  await expect(proxy.client.isServedInAnyVersion(kind('Deployment'))).rejects.toMatchObject({ code: 503 });
});

test('fields that the typed clients rename arrive as written', async () => {
  const spec = { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] };
  expect(
    (await cluster.client.apply(object('NetworkPolicy', 'a', { metadata: { namespace: 'default' }, spec }))).spec,
  ).toMatchObject(spec);
});

test('the table of built-in kinds agrees with discovery', async () => {
  const { groups } = await cluster.client.request({ method: 'GET', path: '/apis' });
  const roots = [
    '/api/v1',
    ...groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => `/apis/${groupVersion}`)),
  ];
  const lists = await Promise.all(roots.map((root) => cluster.client.request({ method: 'GET', path: root })));
  const pairs = lists
    .flatMap(({ groupVersion: apiVersion, resources }) =>
      resources
        .filter(({ name }) => !name.includes('/'))
        .map(({ name, kind, namespaced }) => [builtinResource({ apiVersion, kind }), { plural: name, namespaced }]),
    )
    .filter(([ours]) => ours);
  expect(pairs.length).toBeGreaterThan(40);
  expect(pairs.map(([ours]) => ours)).toEqual(pairs.map(([, served]) => served));
});
