import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, refEvent, resourceEvent, scene, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const copying = ({ parent }) => ({ children: [configMap('child', { n: `${parent.spec.n}` })] });
const functionWith = (reconcile) => thingFunction({ owns: [kind('ConfigMap')], reconcile });

test('three instances, with shuffled and doubled events, never take a child back to an older spec', async () => {
  const it = await scene(cluster, proxy, functionWith(copying));
  const instances = [1, 2, 3].map(() => it.instance());
  const dice = fc.sample(fc.noBias(fc.nat(59)), { seed: 7, numRuns: 1000 });
  let throws = 0;
  const roll = () => dice[throws++ % dice.length];
  proxy.intercept = async () => void (await sleep(roll() / 3));
  async function deliver(event) {
    await sleep(roll() * 3);
    while ((await instances[roll() % 3].send(event)).status === 503) await sleep(roll());
  }
  const deliveries = [];
  for (let n = 1; n <= 100; n++) {
    const parent = await it.setSpec({ n });
    deliveries.push(deliver(resourceEvent(parent)), deliver(refEvent(parent)));
    await sleep(roll() * 2);
  }
  await Promise.all(deliveries);

  // Each write names the version that it replaced, which gives the order in which the server took them.
  const history = proxy.writes
    .filter(({ path, code }) => path.endsWith('/child') && code < 300)
    .sort((a, b) => a.body.metadata.resourceVersion - b.body.metadata.resourceVersion)
    .map(({ body }) => Number(body.data.n));
  expect(history.length).toBeGreaterThan(1);
  expect(history).toEqual(history.toSorted((a, b) => a - b));
  expect((await it.get('ConfigMap', 'child')).data.n).toBe('100');
  expect((await it.parent()).status.observedGeneration).toBe(100);
});

test('an instance that stalls before reading a child does not overwrite what a newer spec wrote', async () => {
  const it = await scene(cluster, proxy, functionWith(copying));
  await it.want({ n: 1 });
  proxy.reset();
  proxy.intercept = async ({ path }) => {
    if (!path.endsWith('/child')) return;
    proxy.intercept = undefined;
    await it.want({ n: 3 });
  };
  await it.want({ n: 2 });
  expect(proxy.writes.filter(({ path }) => path.endsWith('/child')).map(({ body }) => body.data.n)).toEqual(['3']);
});

test('a late status does not land on a new parent of the same name', async () => {
  const it = await scene(
    cluster,
    proxy,
    functionWith(({ parent }) => ({ children: [], status: { of: parent.metadata.uid } })),
  );
  proxy.intercept = async ({ path }) => {
    if (!path.endsWith('/status')) return;
    proxy.intercept = undefined;
    await cluster.client.delete(await it.parent());
    await it.setSpec({});
  };
  const { parent } = await it.want({});
  expect(parent.status.of).toBe(parent.metadata.uid);
});

test('events for one parent merge into one run and one rerun', async () => {
  let open = null;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  const reconcile = vi.fn(() => gate);
  const it = await scene(cluster, proxy, functionWith(reconcile));
  const [instance, parent] = [it.instance(), await it.setSpec({})];
  const first = instance.notify(parent);
  await until(() => reconcile.mock.calls.length === 1);
  const rest = Array.from({ length: 30 }, () => instance.notify(parent));
  await sleep(50);
  open({ children: [] });
  expect(new Set((await Promise.all([first, ...rest])).map(({ status }) => status))).toEqual(new Set([204]));
  expect(reconcile).toHaveBeenCalledTimes(2);
});

describe('the echo of our own write', () => {
  async function requestsForEchoes(reconcile) {
    const it = await scene(cluster, proxy, functionWith(reconcile));
    const instance = it.instance();
    await instance.notify(await it.setSpec({ n: 1 }));
    const counts = [];
    for (const written of [await it.get('ConfigMap', 'child'), await it.parent(), await it.parent()]) {
      proxy.reset();
      await instance.send(resourceEvent(written));
      counts.push(proxy.requests.length);
    }
    return counts;
  }

  test('costs no request, the first time', async () => {
    expect(await requestsForEchoes(copying)).toEqual([0, 0, 2]);
  });

  test.each([
    ['the child by name', ({ get }) => get('ConfigMap', 'child'), [2, 2, 2]],
    ['its children', ({ live }) => live('ConfigMap'), [2, 2, 2]],
    ['its status', ({ parent }) => parent.status, [0, 2, 2]],
  ])('brings a rerun if the function looked at %s', async (_, look, expected) => {
    const reconcile = async (context) => {
      await look(context);
      return copying(context);
    };
    expect(await requestsForEchoes(reconcile)).toEqual(expected);
  });

  describe.each(['exists', 'is missing'])('that first records the read of a Secret which %s', (state) => {
    const key = (value) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'key' },
      data: { value: btoa(value) },
    });
    const reconcile = async ({ get }) => ({
      children: [configMap('child', { value: (await get('Secret', 'key'))?.data.value ?? '' })],
    });
    async function echoAfter(meanwhile) {
      const fn = thingFunction({ owns: [kind('ConfigMap')], reads: [kind('Secret')], reconcile });
      const it = await scene(cluster, proxy, fn);
      const write = ({ metadata, ...rest }) =>
        cluster.client.apply({ ...rest, metadata: { ...metadata, namespace: it.namespace } });
      const instance = it.instance();
      if (state === 'exists') await write(key('first'));
      await instance.notify(await it.setSpec({ n: 1 }));
      if (meanwhile) await write(meanwhile);
      const written = await it.parent();
      proxy.reset();
      await instance.send(resourceEvent(written));
      return { paths: proxy.requests.map(({ path }) => path), child: await it.get('ConfigMap', 'child') };
    }

    test('costs one read of that', async () => {
      expect((await echoAfter()).paths).toEqual([expect.stringMatching(/secrets\/key$/)]);
    });

    test('brings a rerun if that changed before anyone knew who reads it', async () => {
      expect((await echoAfter(key('second'))).child.data.value).toBe(btoa('second'));
    });
  });
});
