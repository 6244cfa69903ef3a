// A parent that is being deleted: what `finalize` sees, and the order in which children go.
import { beforeAll, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, scene, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const after = (name) => ({ stillpoint: { after: [{ kind: 'ConfigMap', name }] } });
const hold = (it, name, finalizers) => it.tamper('ConfigMap', name, { metadata: { finalizers } });
async function deleted(it) {
  await cluster.client.delete(await it.parent());
  return it.reconcile();
}

test('`finalize` sees an edit that no reconcile has, with what `admit` filled in at first', async () => {
  const [seen, zones] = [[], ['a', 'b', 'c']];
  const admit = ({ parent: { spec } }) => ({ spec: { zone: zones.shift(), ...spec } });
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ admit, finalize: ({ parent }) => void seen.push(parent.spec) }),
  );
  await it.want({ policy: 'Delete' });
  await it.setSpec({ policy: 'Retain' });
  await deleted(it);
  expect(seen).toEqual([{ policy: 'Retain', zone: 'a' }]);
});

test('`finalize` is not called again while the children that it may need are going', async () => {
  let calls = 0;
  const it = await scene(cluster, proxy, thingFunction({ finalize: () => void calls++ }));
  await it.desire([configMap('first'), configMap('second', {}, after('first'))]);
  await hold(it, 'second', ['example.com/slow']);
  await deleted(it);
  expect((await it.reconcile()).synced.reason).toBe('Finalizing');
  await hold(it, 'second', null);
  expect([(await it.reconcile()).parent, calls]).toEqual([undefined, 1]);
});

test('a child outside the order does not wait for one within it, which may be waiting for its pods', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([configMap('first'), configMap('second', {}, after('first')), configMap('user')]);
  await hold(it, 'second', ['example.com/in-use']);
  await deleted(it);
  expect([await it.get('ConfigMap', 'user'), !!(await it.get('ConfigMap', 'first'))]).toEqual([undefined, true]);
});

test('a child in another namespace has its witness, though it had to wait for its turn', async () => {
  const it = await scene(cluster, proxy, thingFunction({ owns: [kind('ConfigMap', { anywhere: true })] }));
  const far = configMap('far', {}, { ...after('near'), metadata: { namespace: await cluster.namespace() } });
  const { parent, synced } = await it.desire([configMap('near'), far]);
  expect([synced.status, !!(await it.get('Lease', `things-witness-${parent.metadata.uid}`))]).toEqual(['True', true]);
});
