import { expect, onTestFinished, test } from 'vitest';
import { reflect } from '../../shared/kube/reflector.ts';
import { useCluster } from '../support/cluster.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const SECRET = { apiVersion: 'v1', kind: 'Secret' };

const createSecret = (namespace, name) =>
  cluster.client.create({ ...SECRET, metadata: { namespace, name }, stringData: { password: 'hunter2' } });

function record(type, options) {
  const stopping = new AbortController();
  const calls = [];
  const objects = [];
  const running = reflect(
    proxy.client,
    type,
    { ...options, signal: stopping.signal },
    {
      onListStart: () => calls.push('start'),
      onObject(operation, object) {
        calls.push(`${operation} ${object.metadata.name}`);
        objects.push(object);
      },
      onSynced: () => calls.push('synced'),
      onError: (error) => calls.push(`error ${error.code ?? error.name}`),
    },
  );
  onTestFinished(() => {
    stopping.abort();
    return running;
  });
  /** The calls since the last time, once `last` is among them. */
  const upTo = async (last) => calls.splice(0, await until(() => calls.indexOf(last) + 1, last));
  return { upTo, objects };
}

test('a list is followed by each change, with metadata alone if asked', async () => {
  const namespace = await cluster.namespace();
  await createSecret(namespace, 'a');
  const { upTo, objects } = record(SECRET, { namespace, metadataOnly: true });
  expect(await upTo('synced')).toEqual(['start', 'list a', 'synced']);
  await createSecret(namespace, 'b');
  await cluster.client.delete(await cluster.client.patch({ ...SECRET, namespace, name: 'b' }, { data: { more: '' } }));
  expect(await upTo('delete b')).toEqual(['add b', 'update b', 'delete b']);
  expect(objects).toEqual(Array(4).fill({ ...SECRET, metadata: expect.anything() }));
});

test('a broken watch resumes where it was, and lists again after a 410', async () => {
  const namespace = await cluster.namespace();
  const { upTo } = record(SECRET, { namespace });
  await upTo('synced');
  proxy.intercept = () => ({ code: 403 });
  proxy.disconnect();
  expect((await upTo('error 403'))[0]).toBe('error 0');
  await createSecret(namespace, 'a');
  proxy.reset();
  expect((await upTo('add a')).filter((call) => call !== 'error 403')).toEqual(['synced', 'add a']);

  const expired = JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old' } });
  proxy.reset();
  const answers = [{ code: 200, text: `${expired}\n` }];
  proxy.intercept = ({ url }) => (url.includes('watch=') ? answers.pop() : undefined);
  proxy.disconnect();
  await upTo('error 410');
  expect(await upTo('synced')).toEqual(['start', 'list a', 'synced']);
});

test('a broken watch lists again after an outage, in which etcd may have been restored', async () => {
  const { upTo } = record(SECRET, { namespace: await cluster.namespace() });
  await upTo('synced');
  proxy.intercept = () => ({ code: 500 });
  proxy.disconnect();
  await upTo('error 500');
  proxy.reset();
  expect((await upTo('synced')).slice(-2)).toEqual(['start', 'synced']);
});

test('a broken watch lists again if the server is behind it, and learns that from one object', async () => {
  const namespace = await cluster.namespace();
  for (const name of 'abc') await createSecret(namespace, name);
  const { upTo } = record(SECRET, { namespace });
  await upTo('synced');
  const isProbe = ({ url }) => /limit=1(&|$)/.test(url);
  proxy.disconnect();
  expect(await upTo('synced')).toEqual(['error 0', 'synced']);
  expect(proxy.requests.filter(isProbe)).toHaveLength(1);

  const restored = JSON.stringify({ metadata: { resourceVersion: '1' }, items: [] });
  proxy.intercept = (request) => (isProbe(request) ? { code: 200, text: restored } : undefined);
  proxy.disconnect();
  expect(await upTo('synced')).toEqual(['error 0', 'start', 'list a', 'list b', 'list c', 'synced']);
});

test('a CRD is picked up when it arrives, and when it comes back', async () => {
  const type = { apiVersion: 'late.example.com/v1', kind: 'Late' };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'lates.late.example.com' },
    spec: {
      group: 'late.example.com',
      scope: 'Cluster',
      names: { kind: 'Late', plural: 'lates' },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  };
  const { upTo } = record(type);
  for (const name of ['first', 'second']) {
    await upTo('error MissingKindError');
    await cluster.installCrd(crd);
    await upTo('synced');
    await cluster.client.create({ ...type, metadata: { name } });
    await upTo(`add ${name}`);
    await cluster.kubectl(['delete', 'crd', crd.metadata.name]);
    await upTo(`delete ${name}`);
  }
});

test('a watch that the server never ends is given up', async () => {
  proxy.intercept = (request) => {
    request.url = request.url.replace('timeoutSeconds=1', 'timeoutSeconds=600');
  };
  const { namespace, resourceVersion } = (await createSecret(await cluster.namespace(), 'a')).metadata;
  const options = { namespace, resourceVersion, timeoutSeconds: 1 };
  const drain = async (events) => {
    for await (const _ of events);
  };
  await expect(proxy.client.watch(SECRET, options, drain)).rejects.toThrow('timed out');
});

test('the embedded cluster serves a watch that names no resourceVersion', async () => {
  const namespace = await cluster.namespace();
  await createSecret(namespace, 'a');
  await cluster.namespace();
  const seen = [];
  await cluster.client.watch(SECRET, { namespace, resourceVersion: '', timeoutSeconds: 60 }, async (events) => {
    for await (const { type, object } of events) return void seen.push(type, object.metadata.name);
  });
  expect(seen).toEqual(['ADDED', 'a']);
});

test('watches leave the pool of sockets to requests', async () => {
  const namespace = await cluster.namespace();
  await Promise.all(Array.from({ length: 70 }, () => record(SECRET, { namespace }).upTo('synced')));
  expect(await proxy.client.list(SECRET, { namespace })).toEqual([]);
});
