import { setMaxListeners } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { builtinResource } from '../../shared/kube/builtin-kinds.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { onceEach } from '../../shared/kube/warnings.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, kind, object } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const DEFAULT = { ...kind('Namespace'), name: 'default' };

test('requests share one connection', async () => {
  const client = await KubeClient.connect({ kubeconfig: cluster.kubeconfig });
  const { agent } = await client.connection.session();
  const sockets = new Set();
  agent.on('free', (socket) => sockets.add(socket));
  for (let count = 0; count < 5; count++) await client.get(DEFAULT);
  expect(sockets.size).toBe(1);
});

test('a request that meets a closed connection is sent once more, unless that could do harm', async () => {
  const desired = configMap('resent', {}, { metadata: { namespace: await cluster.namespace() } });
  const ref = { ...kind('ConfigMap'), ...desired.metadata };
  async function attempts(request, fault, times = 1) {
    proxy.reset();
    await Promise.all([1, 2, 3].map(() => proxy.client.get(DEFAULT)));
    proxy.reset();
    proxy.intercept = () => (proxy.requests.length <= times ? fault : undefined);
    const outcome = await request(proxy.client).then(
      () => 'done',
      ({ code }) => code,
    );
    return [outcome, proxy.requests.length];
  }
  const label = [{ op: 'add', path: '/metadata/labels', value: { a: 'b' } }];
  expect(await attempts((client) => client.get(DEFAULT), 'reset')).toEqual(['done', 2]);
  expect(await attempts((client) => client.get(DEFAULT), 'reset', 2)).toEqual([0, 2]);
  expect(await attempts((client) => client.create(desired), 'reset')).toEqual([0, 1]);
  expect(await attempts((client) => client.apply(desired), 'reset')).toEqual(['done', 2]);
  expect(await attempts((client) => client.patch(ref, label), 'reset')).toEqual([0, 1]);
  const live = await cluster.client.get(ref);
  expect(await attempts((client) => client.patchUnchanged(live, label), 'lose-reply')).toEqual([0, 2]);
});

test('a request that hangs ends at its deadline, as a transient error', async () => {
  proxy.intercept = () => 'hang';
  await expect(proxy.client.within({ timeoutMs: 200 }).get(DEFAULT)).rejects.toMatchObject({
    transient: true,
    message: expect.stringContaining('timed out'),
  });
});

test('a 429 is retried as Retry-After says', async () => {
  proxy.intercept = () => (proxy.requests.length <= 3 ? { code: 429, headers: { 'retry-after': '0' } } : undefined);
  expect([await proxy.client.get(DEFAULT), proxy.requests.length]).toEqual([expect.anything(), 4]);
});

test.each([
  [429, '32'],
  [429, '120'],
  [503, '30'],
  [429, new Date(Date.now() + 86_400_000).toUTCString()],
])(
  'after a %i with Retry-After (case %#), no caller repeats that request early, and others go on',
  async (code, wait) => {
    const client = await KubeClient.connect({ kubeconfig: proxy.kubeconfig });
    proxy.intercept = ({ path }) =>
      path.endsWith('/default') ? { code, headers: { 'retry-after': wait } } : undefined;
    const leaving = new AbortController();
    const read = () =>
      client
        .within({ signal: leaving.signal })
        .get(DEFAULT)
        .catch(() => 'failed');
    const first = read();
    await until(() => client.connection.retryAfter.remainingMs({ method: 'GET', path: '/api/v1/namespaces/default' }));
    const second = read();
    expect(await client.get({ ...DEFAULT, name: 'kube-system' })).toBeDefined();
    leaving.abort();
    expect([await first, await second, proxy.requests.length]).toEqual(['failed', 'failed', 2]);
    client.connection.close();
  },
);

test('requests that hang, however many, keep no other from being sent', async () => {
  proxy.intercept = ({ path }) => (path.endsWith('/default') ? 'hang' : undefined);
  const leaving = new AbortController();
  setMaxListeners(0, leaving.signal);
  const hanging = Array.from({ length: 100 }, () => proxy.client.within({ signal: leaving.signal }).get(DEFAULT));
  const other = proxy.client.get({ ...DEFAULT, name: 'kube-system' });
  expect(await Promise.race([other, ...hanging])).toMatchObject({ metadata: { name: 'kube-system' } });
  leaving.abort();
});

test.each([
  ['write', 34_000, (client) => client.create(configMap('a', {}, { metadata: { namespace: 'default' } }))],
  ['list', 60_000, (client) => client.list(kind('ConfigMap'))],
])('a %s is given as long as the server gives it', async (_, serverMs, request) => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const client = await KubeClient.connect({ kubeconfig: proxy.kubeconfig });
  proxy.intercept = () => void vi.advanceTimersByTime(serverMs);
  expect(await request(client)).toBeDefined();
  client.connection.close();
});

test("the server's warnings are said once each, and never those about a Secret", async () => {
  const said = [];
  const client = cluster.client.within({ warn: onceEach((message) => said.push(message)) });
  const metadata = { namespace: await cluster.namespace() };
  for (const name of 'ab') await client.create(object('ConfigMap', name, { metadata, 'größe,': 1, other: 1 }));
  await client.create(object('Secret', 'a', { metadata, hunter2: 1 }));
  expect(said).toEqual([
    'Asked to create ConfigMap, the API server warns: unknown field "größe,"',
    'Asked to create ConfigMap, the API server warns: unknown field "other"',
    expect.stringMatching(/^Asked to create Secret.*left out/),
  ]);
});

test('distinct warnings end', () => {
  const say = vi.fn();
  const warn = onceEach(say);
  for (let count = 0; count < 1000; count++) warn(`number ${count}`, { method: 'GET', path: '/' });
  expect([say.mock.calls.length, say.mock.lastCall[0]]).toEqual([201, expect.stringContaining('further warnings')]);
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

test('pages go on when their snapshot has expired, unless they must be of one snapshot', async () => {
  const namespace = await cluster.namespace();
  for (const name of 'abcde') await cluster.client.create(configMap(name, {}, { metadata: { namespace } }));
  proxy.intercept = ({ url }) => {
    const token = new URL(url, proxy.url).searchParams.get('continue');
    const place = token && JSON.parse(Buffer.from(token, 'base64url'));
    // The server takes a version of -1 for the latest.
    const next = Buffer.from(JSON.stringify({ ...place, rv: -1 })).toString('base64url');
    return place?.rv > 0 ? { code: 410, status: { metadata: { continue: next } } } : undefined;
  };
  const options = { namespace, pageSize: 2 };
  const listed = [];
  for await (const page of proxy.client.pages(kind('ConfigMap'), options)) listed.push(...page);
  expect(listed.map(({ metadata }) => metadata.name).join('')).toBe('abcde');
  await expect(proxy.client.list(kind('ConfigMap'), options)).rejects.toMatchObject({ code: 410 });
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
