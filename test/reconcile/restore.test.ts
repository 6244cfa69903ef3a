// An object is deleted only if it is known to be the parent's, and known to be unwanted.
import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  object,
  refEvent,
  resourceEvent,
  scene,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const CHILD_ID = 'stillpoint.dev/child-id';
const sweep = (it, fn) =>
  startInstance(fn, proxy, { env: { STILLPOINT_WATCH_NAMESPACES: it.namespace } }).send(sweepEvent());
const backupOf = (
  { status: _, metadata: { name, namespace, labels, annotations, finalizers }, ...rest },
  metadata = {},
) => ({
  ...rest,
  metadata: { name, namespace, labels, annotations, finalizers, ...metadata },
});
const restore = (backup) => cluster.client.create(backup, { manager: 'restore' });
const mapIn = (namespace, name) => cluster.client.get({ ...kind('ConfigMap'), namespace, name });

async function destroy(...objects) {
  for (const live of objects)
    await cluster.client.delete(await cluster.client.patch(refOf(live), { metadata: { finalizers: null } }));
}

/** Its record keeps the format that it was first made with. */
const storing = {
  owns: [kind('ConfigMap', { anywhere: true }), kind('Secret', { anywhere: true })],
  async reconcile({ parent: { spec }, live, once }) {
    const metadata = { namespace: spec.namespace };
    if (spec.password) await once('password', () => ({ password: randomUUID() }), metadata);
    const maps = await live('ConfigMap');
    if (spec.wait) return {};
    const format = maps.findLast((one) => one.metadata.name.startsWith('record'))?.data.format ?? spec.format;
    return {
      children: [configMap('record', { format }, { metadata }), spec.extra && configMap('extra', {}, { metadata })],
    };
  },
};
const store = thingFunction(storing);

describe('a restore', () => {
  test.each([
    ['stripped owner references', () => ({}), {}],
    ['stale owner references', ({ metadata }) => ({ ownerReferences: metadata.ownerReferences }), {}],
    ['an effect that runs first', () => ({}), { effect: () => ({}) }],
  ])('with %s keeps what a child holds, and prunes what is unwanted', async (_, metadataOf, hooks) => {
    const store = thingFunction({ ...storing, ...hooks });
    const it = await scene(cluster, proxy, store);
    await it.want({ format: 'old', extra: true });
    const children = [await it.get('ConfigMap', 'record'), await it.get('ConfigMap', 'extra')];
    const copy = backupOf(children[0], { name: 'record-copy' });
    await destroy(await it.parent(), ...children);
    for (const child of children)
      await it.send(resourceEvent(await restore(backupOf(child, metadataOf(child))), 'add'));
    await restore({ ...copy, data: { format: 'copy' } });
    await sweep(it, store);

    const { parent } = await it.want({ format: 'new' });
    await sweep(it, store);
    const record = await it.get('ConfigMap', 'record');
    expect([record.data.format, record.metadata.ownerReferences.map(({ uid }) => uid)]).toEqual([
      'old',
      [parent.metadata.uid],
    ]);
    expect([await it.get('ConfigMap', 'extra'), (await it.get('ConfigMap', 'record-copy')).data]).toEqual([
      undefined,
      { format: 'copy' },
    ]);
    expect((await it.reconcile()).writes).toEqual([]);
  });

  test('of children that have no child-id yet shows them through a wait, and prunes none on a guess', async () => {
    const it = await scene(cluster, proxy, store);
    await it.want({ format: 'old', extra: true });
    const children = [await it.get('ConfigMap', 'record'), await it.get('ConfigMap', 'extra')];
    await destroy(await it.parent(), ...children);
    for (const child of children)
      await restore(backupOf(child, { labels: { ...child.metadata.labels, [CHILD_ID]: undefined } }));
    await it.want({ format: 'new', wait: true });
    await it.want({ format: 'new' });
    await sweep(it, store);
    expect([(await it.get('ConfigMap', 'record')).data.format, !!(await it.get('ConfigMap', 'extra'))]).toEqual([
      'old',
      true,
    ]);
  });

  test('in another namespace outlasts the wait for its parent, even with its managedFields', async () => {
    const [it, namespace] = [await scene(cluster, proxy, store), await cluster.namespace()];
    const spec = { namespace, password: true };
    await it.want({ ...spec, format: 'old' });
    const children = [
      await mapIn(namespace, 'record'),
      await cluster.client.get({ ...kind('Secret'), namespace, name: 'password' }),
    ];
    await destroy(await it.parent(), ...children);
    for (const child of children) {
      const managedFields = child.metadata.managedFields.map((entry) => ({ ...entry, time: '2020-01-01T00:00:00Z' }));
      await it.send(
        refEvent(
          await cluster.client.patch(refOf(await restore(backupOf(child))), { metadata: { managedFields } }),
          'add',
        ),
      );
    }
    await sweep(it, store);
    expect((await it.want({ ...spec, format: 'new' })).synced.status).toBe('True');
    for (const child of children) expect((await cluster.client.get(refOf(child))).data).toEqual(child.data);
  });

  test('gives a run-once Job its owner back, and does not run it again', async () => {
    const it = await scene(cluster, proxy);
    const job = workload('Job', 'migrate', { stillpoint: { runOnce: true } });
    await it.desire([job]);
    const { labels } = (await it.get('Job', 'migrate')).metadata;
    await destroy(await it.parent(), await it.get('Job', 'migrate'));
    const { metadata } = await it.given(workload('Job', 'migrate', { metadata: { labels } }));
    const { parent } = await it.desire([job]);
    expect((await it.get('Job', 'migrate')).metadata).toMatchObject({
      uid: metadata.uid,
      ownerReferences: [{ uid: parent.metadata.uid }],
    });
  });
});

test.each([
  ['with', (labels) => labels],
  ['without', (labels) => ({ ...labels, [CHILD_ID]: undefined })],
])('a copy of a child, %s its child-id, is neither shown nor pruned', async (_, labelsOf) => {
  const it = await scene(cluster, proxy, store);
  await it.want({ format: 'ours' });
  const { labels, ownerReferences } = (await it.get('ConfigMap', 'record')).metadata;
  const copy = await it.given(
    configMap('record2', { format: 'copy' }, { metadata: { labels: labelsOf(labels), ownerReferences } }),
  );
  expect((await it.send(resourceEvent(copy, 'add'))).writes).toEqual([]);
  proxy.reset();
  await sweep(it, store);
  expect(proxy.writes).toEqual([]);
});

test("an object with all of a child's marks, made in another tenant's namespace, does not reach the function", async () => {
  const [it, namespace] = [await scene(cluster, proxy, store), await cluster.namespace()];
  await it.want({ format: 'ours' });
  const { labels } = (await it.get('ConfigMap', 'record')).metadata;
  const metadata = {
    namespace,
    labels: { ...labels, [CHILD_ID]: undefined },
    annotations: { 'stillpoint.dev/parent': `${it.namespace}/parent` },
  };
  const forged = await cluster.client.apply(configMap('record2', { format: 'forged' }, { metadata }), {
    manager: 'stillpoint-things',
  });
  expect((await it.send(resourceEvent(forged, 'add'))).writes).toEqual([]);
  await it.setStatus(it.parentRef, 'parent', { stillpoint: null });
  await it.reconcile();
  expect((await it.get('ConfigMap', 'record')).data.format).toBe('ours');
});

test('a child that was created by a reconcile which stored nothing is still pruned', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([]);
  proxy.intercept = ({ path }) => (path.endsWith('/status') ? 'reset' : undefined);
  await it.desire([configMap('lost')]);
  proxy.intercept = undefined;
  await it.desire([]);
  await sweep(it, thingFunction());
  expect(await it.get('ConfigMap', 'lost')).toBeUndefined();
});

describe('an orphaning delete leaves children in other namespaces', () => {
  async function orphan(it) {
    const path = await cluster.client.pathOf(it.parentRef);
    return cluster.client.request({ method: 'DELETE', path: `${path}?propagationPolicy=Orphan` });
  }
  const collectGarbage = (it) =>
    it.tamper(it.parentRef, 'parent', { metadata: { finalizers: ['stillpoint.dev/things'] } });

  test.each([
    [
      'on the parent',
      (it) => it.reconcile().then(() => it.tamper(it.parentRef, 'parent', { metadata: { finalizers: null } })),
    ],
    [
      'on the witness alone',
      async (it) => {
        const [witness] = await cluster.client.list(kind('Lease'), { namespace: it.namespace });
        await it.tamper('Lease', witness.metadata.name, { metadata: { ownerReferences: null } });
        await collectGarbage(it);
        await it.reconcile();
      },
    ],
  ])('when it shows %s', async (_, finish) => {
    const fn = thingFunction({ owns: [kind('ConfigMap', { anywhere: true })] });
    const [it, namespace] = [await scene(cluster, proxy, fn), await cluster.namespace()];
    await it.desire([configMap('far', {}, { metadata: { namespace } })]);
    await finish(it, await orphan(it));
    expect(await it.parent()).toBeUndefined();
    await it.reconcile().then(() => sweep(it, fn));
    expect(await mapIn(namespace, 'far')).toBeDefined();
  });

  test('but its late event leaves none of a later parent of that name', async () => {
    const fn = thingFunction({ owns: [kind('ConfigMap', { anywhere: true })] });
    const [it, namespace] = [await scene(cluster, proxy, fn), await cluster.namespace()];
    await it.desire([]);
    const orphaning = await orphan(it);
    await it.tamper(it.parentRef, 'parent', { metadata: { finalizers: null } });
    const { parent } = await it.desire([configMap('far', {}, { metadata: { namespace } })]);
    await cluster.client.delete(parent);
    await it.send(resourceEvent(orphaning));
    expect([await it.parent(), await mapIn(namespace, 'far')]).toEqual([undefined, undefined]);
  });
});

test('a paused parent that loses its label keeps its children until it is resumed', async () => {
  const fn = thingFunction({
    name: 'side',
    resource: kind('ServiceAccount', { labels: { side: 'yes' } }),
    reconcile: () => ({ children: [configMap('side')] }),
  });
  const it = await scene(cluster, proxy, fn);
  await it.send(refEvent(await it.given(object('ServiceAccount', 'a', { metadata: { labels: { side: 'yes' } } }))));
  const edit = async (metadata) => it.send(refEvent(await it.tamper('ServiceAccount', 'a', { metadata })));
  await edit({ annotations: { 'stillpoint.dev/paused': 'true' }, labels: null });
  await sweep(it, fn);
  expect(await it.get('ConfigMap', 'side')).toBeDefined();
  await edit({ annotations: null });
  expect(await it.get('ConfigMap', 'side')).toBeUndefined();
});

test('a run-once Job is not run again after a rollback, even if it finished just before it was pruned', async () => {
  const it = await scene(cluster, proxy);
  const job = (name) => workload('Job', name, { stillpoint: { runOnce: true } });
  await it.desire([job('one')]);
  const [time, conditions] = [
    '2030-01-01T00:00:00Z',
    ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' })),
  ];
  await it.setStatus('Job', 'one', { startTime: time, completionTime: time, succeeded: 1, conditions });
  await it.desire([job('two')]);
  expect(await it.get('Job', 'one')).toBeUndefined();
  expect((await it.desire([job('one')])).ready.status).toBe('True');
  expect(await it.get('Job', 'one')).toBeUndefined();
});

describe('a kind that is looked up', () => {
  const functionFor = (name) =>
    thingFunction({
      reads: [customKind(name)],
      reconcile: async ({ list, get }) => {
        const found = [...(await list(name)), await get(name, 'named')];
        return { children: found.map((one) => one && configMap(one.metadata.name)) };
      },
    });

  test('is empty if it was never installed', async () => {
    const it = await scene(cluster, proxy, functionFor('Never'));
    expect((await it.want({})).ready.status).toBe('True');
  });

  test.each([
    [
      'Moved',
      (version) => [
        { ...version, served: false, storage: false },
        { ...version, name: 'v2' },
      ],
    ],
    ['Closed', (version) => [{ ...version, served: false }]],
  ])('prunes nothing while it is not served (%s), and is empty once its CRD has gone', async (name, versionsFrom) => {
    const crd = customResourceDefinition(name);
    await cluster.installCrd(crd);
    const it = await scene(cluster, proxy, functionFor(name));
    await it.given({ ...customKind(name), metadata: { name: 'a' } });
    await it.want({});
    await cluster.client.patch(refOf(crd), { spec: { versions: versionsFrom(crd.spec.versions[0]) } });
    await until(async () => (await it.reconcile()).synced.reason === 'MissingKind');
    expect((await it.want({ edited: true })).synced.message).toContain(name);
    expect(await it.get('ConfigMap', 'a')).toBeDefined();

    await cluster.installCrd(crd).catch(() => {});
    await cluster.client.delete(await cluster.client.get(refOf(crd)));
    await until(async () => !(await cluster.client.get(refOf(crd))) && (await it.reconcile()).synced.status === 'True');
    expect(await it.get('ConfigMap', 'a')).toBeUndefined();
  });
});
