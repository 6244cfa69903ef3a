// Nothing empty is put in the place of data that has gone, until a person says so.
import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, object, scene, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const CLAIM = 'PersistentVolumeClaim';
const claim = (stillpoint) =>
  object(CLAIM, 'data', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    stillpoint,
  });
const destroy = async (live) =>
  cluster.client.delete(await cluster.client.patch(refOf(live), { metadata: { finalizers: null } }));
const consent = ({ stalled }) => cluster.kubectl(stalled.message.split('kubectl ')[1].split(' '));
async function bind(it) {
  await it.setStatus(CLAIM, 'data', { phase: 'Bound' });
  return it.reconcile();
}
const recreated = ({ status: _, metadata: { name, namespace }, ...rest }, annotations) =>
  cluster.client.create({ ...rest, metadata: { name, namespace, annotations } });

describe('a claim that has gone', () => {
  test('stalls alone if it had a volume, and each loss takes its own consent', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([claim(), configMap('beside')]);
    for (const turn of ['1', '2']) {
      await bind(it);
      await destroy(await it.get(CLAIM, 'data'));
      const lost = await it.desire([claim(), configMap('beside', { turn })]);
      expect([lost.stalled.reason, await it.get(CLAIM, 'data')]).toEqual(['ClaimLost', undefined]);
      expect((await it.get('ConfigMap', 'beside')).data).toEqual({ turn });
      expect((await it.reconcile()).writes).toEqual([]);
      await consent(lost);
      expect([(await it.reconcile()).synced.status, !!(await it.get(CLAIM, 'data'))]).toEqual(['True', true]);
    }
  });

  test.each([
    ['never had a volume', undefined, () => {}],
    ['is not retained', { retain: false }, bind],
    ['says so', { ifLost: 'regenerate' }, bind],
  ])('is made again if it %s', async (_, options, prepare) => {
    const it = await scene(cluster, proxy);
    await it.desire([claim(options)]);
    await prepare(it);
    await destroy(await it.get(CLAIM, 'data'));
    expect([(await it.reconcile()).synced.status, !!(await it.get(CLAIM, 'data'))]).toEqual(['True', true]);
  });

  test('is waited for, with all else, by a parent that is restored before it', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([claim(), configMap('beside')]);
    const { parent } = await bind(it);
    const saved = await it.get(CLAIM, 'data');
    for (const live of [parent, saved, await it.get('ConfigMap', 'beside')]) await destroy(live);
    await recreated(parent, parent.metadata.annotations);
    for (const { stalled, childWrites } of [await it.reconcile(), await it.reconcile()])
      expect([stalled.reason, childWrites]).toEqual(['ClaimLost', []]);
    const { name, labels, annotations } = saved.metadata;
    await it.given({ ...claim(), metadata: { name, labels, annotations } });
    expect((await it.reconcile()).synced.status).toBe('True');
  });
});

describe('a generated Secret', () => {
  const fn = thingFunction({
    reconcile: async ({ once }) => (await once('login', () => ({ password: randomUUID() }))) && { children: [] },
  });

  test('is not replaced on a consent that was kept in Git from an earlier parent', async () => {
    const it = await scene(cluster, proxy, fn);
    await it.want({});
    await it.remove('Secret', 'login');
    await consent(await it.reconcile());
    const { parent, synced } = await it.reconcile();
    const key = 'stillpoint.dev/regenerate';
    await destroy(parent);
    await recreated(parent, { [key]: parent.metadata.annotations[key] });
    await it.reconcile();
    await it.remove('Secret', 'login');
    expect([synced.status, (await it.reconcile()).stalled.reason]).toEqual(['True', 'SecretLost']);
  });

  test('is reported lost though the parent takes no annotation', async () => {
    const it = await scene(cluster, proxy, fn);
    await it.setSpec({});
    proxy.intercept = ({ method, path }) =>
      method === 'PATCH' && path.endsWith('/parent') ? { code: 403 } : undefined;
    const { logs } = await it.reconcile();
    await it.remove('Secret', 'login');
    const { stalled } = await it.reconcile();
    expect([stalled.reason, JSON.stringify(logs)]).toEqual(['SecretLost', expect.stringContaining('a restore needs')]);
  });
});
