// Replicas of the Deployment host split the parents. Their pods are only objects here; test/cluster runs real ones.
import { afterEach, beforeAll, expect, test } from 'vitest';
import { isInShare } from '../../shared/hosts/kubernetes/share.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, startInstance, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { thing } from './support.ts';

const names = (count) => Array.from({ length: count }, (_, index) => `parent-${index}`);
const ownerOf = (parent, pods) => pods.filter((pod) => isInShare(parent, pod, new Set(pods.filter((p) => p !== pod))));

test('each parent has one replica, the shares are even, and a loss moves only the share that was lost', () => {
  const pods = ['site-7d4b9c-abcde', 'site-7d4b9c-abcdf', 'site-7d4b9c-zbcde'];
  const parents = names(3000).map((name) => `shop/${name}`);
  const owners = parents.map((parent) => ownerOf(parent, pods));
  expect(owners.every(({ length }) => length === 1)).toBe(true);
  for (const pod of pods) expect(Math.abs(owners.filter(([one]) => one === pod).length - 1000)).toBeLessThan(80);
  const moved = parents.filter((parent, at) => ownerOf(parent, pods.slice(1))[0] !== owners[at][0]);
  expect(moved).toEqual(parents.filter((_, at) => owners[at][0] === pods[0]));
});

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const running = [];
afterEach(() => Promise.all(running.splice(0).map(({ app }) => app.drain())));

const fn = thingFunction({
  owns: [kind('ConfigMap')],
  reconcile: ({ parent }) => ({ children: [configMap(parent.metadata.name, { n: `${parent.spec.n}` })] }),
});

async function fleet() {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  await cluster.asAccount(namespace, 'default');
  const setReady = (name, status) =>
    client.patch(
      { apiVersion: 'v1', kind: 'Pod', namespace, name },
      { status: { conditions: [{ type: 'Ready', status }] } },
      { subresource: 'status' },
    );
  return {
    setReady,
    async addPod(name, hash = 'new') {
      const metadata = { namespace, name, labels: { 'pod-template-hash': hash } };
      await client.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers: [{ name, image: 'i' }] } });
      await setReady(name, 'True');
    },
    async start(pod) {
      const identity = { STILLPOINT_POD: pod, STILLPOINT_TEMPLATE_HASH: 'new', STILLPOINT_NAMESPACE: namespace };
      const env = { STILLPOINT_TARGET: 'kubernetes', STILLPOINT_WATCH_NAMESPACES: namespace, ...identity };
      const instance = startInstance(fn, proxy, { env });
      running.push(instance);
      await instance.app.start();
      await until(() => instance.logs.some(({ cause }) => cause === 'sweep'));
      return instance;
    },
    set: (parents, n) =>
      Promise.all(parents.map((name) => client.apply({ ...thing(name, { n }), metadata: { namespace, name } }))),
    shareOf: (pod, pods, parents) => parents.filter((name) => ownerOf(`${namespace}/${name}`, pods)[0] === pod),
  };
}

async function isSettled(parent) {
  const live = await cluster.client.get(refOf(parent));
  return conditionOf(live, 'Synced')?.observedGeneration === live.metadata.generation;
}
const settled = (parents) => until(async () => (await Promise.all(parents.map(isSettled))).every(Boolean));
const reconciledBy = ({ logs }) => [...new Set(logs.flatMap(({ parent }) => parent?.split('/')[1] ?? []))].sort();

test('three replicas make the writes of one, and take over what a dead one has missed', async () => {
  const [it, pods, parents] = [await fleet(), ['a', 'b', 'c'], names(18)];
  for (const pod of pods) await it.addPod(pod);
  const replicas = await Promise.all(pods.map(it.start));
  proxy.reset();
  await settled(await it.set(parents, 1));
  const shares = pods.map((pod) => it.shareOf(pod, pods, parents).sort());
  await until(() => replicas.flatMap(reconciledBy).length >= parents.length);
  expect(replicas.map(reconciledBy)).toEqual(shares);
  expect(proxy.requests.filter(({ method }) => method !== 'GET')).toHaveLength(2 * parents.length);

  await replicas[0].app.drain();
  const missed = await it.set(shares[0], 2);
  await settled(await it.set(shares[1], 2));
  expect(await Promise.all(missed.map(isSettled))).not.toContain(true);
  await it.setReady('a', 'False');
  await settled(missed);
});

test("neither another release's pod nor one that is not Ready is left a share", async () => {
  const it = await fleet();
  await it.addPod('older', 'old');
  await it.addPod('starting');
  await it.setReady('starting', 'False');
  await it.start('unlisted');
  await settled(await it.set(names(12), 1));
});

test('a replica that cannot see the others any more takes every parent, and says why', async () => {
  const it = await fleet();
  await it.addPod('other');
  const { logs } = await it.start('self');
  const parents = await it.set(names(12), 1);
  proxy.intercept = ({ path }) => (path.endsWith('/pods') ? { code: 403 } : undefined);
  proxy.disconnect();
  await settled(parents);
  await until(() =>
    logs.some(({ level, message }) => level === 'warn' && message.includes('Each replica reconciles every parent.')),
  );
});
