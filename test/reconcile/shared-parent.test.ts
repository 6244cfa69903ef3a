// A function that writes to its own parent, or whose parent is of someone else's kind.
import { defineFunction } from 'stillpoint';
import { beforeAll, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  scene,
  sweepEvent,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const GIZMO = customKind('Gizmo');
const THINGS = { apiVersion: 'test.stillpoint.dev/v1', kind: 'Thing' };
beforeAll(async () => {
  await installThings(cluster);
  const crd = customResourceDefinition('Gizmo');
  crd.spec.versions[0].subresources = { status: {} };
  await cluster.installCrd(crd);
});

const selfPatch = { ...THINGS, metadata: { name: 'parent', labels: { seen: 'yes' } }, stillpoint: { patch: true } };
const foreign = (resource, rest) =>
  defineFunction({
    name: 'guest',
    resource: { ...GIZMO, ...resource },
    owns: [kind('ConfigMap'), kind('Secret')],
    ...rest,
  });
const edit = (it, patch) => cluster.client.patch(it.parentRef, patch, { manager: 'user' });
const writeStatus = (it, status, manager) =>
  cluster.client.patch(it.parentRef, { status }, { subresource: 'status', manager });

test('an object on which `when` throws is not written to', async () => {
  const fn = foreign(
    { when: ({ metadata }) => metadata.annotations.on === 'yes' },
    { reconcile: () => ({ children: [] }) },
  );
  const { writes, logs } = await (await scene(cluster, proxy, fn)).want({});
  expect(writes).toEqual([]);
  expect(logs).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringContaining('`when` failed') }),
  );
});

test('a patch of the parent itself is released, and settles', async () => {
  const it = await scene(cluster, proxy, thingFunction({ reads: [{ ...THINGS, patch: true }] }));
  await it.desire([selfPatch]);
  await it.reconcile();
  const settled = await it.reconcile();
  const swept = await it.send(sweepEvent());
  await it.desire([]);
  const last = await it.reconcile();
  expect({
    asked: settled.requests.filter((q) => q.method !== 'GET').map((q) => q.method + q.url),
    sweep: swept.logs.find((l) => /Swept/.test(l.message))?.message,
    labels: last.parent.metadata.labels,
  }).toEqual({ asked: [], sweep: expect.stringMatching(/ 0 /), labels: undefined });
});

test("a timestamp patched onto a parent of someone else's kind is slowed", async () => {
  const fn = defineFunction({
    name: 'stamp',
    resource: kind('ConfigMap', { labels: { on: 'yes' } }),
    reads: [kind('ConfigMap', { patch: true })],
    reconcile: () => ({
      children: [
        {
          ...kind('ConfigMap'),
          metadata: { name: 'parent', annotations: { at: String(performance.now()) } },
          stillpoint: { patch: true },
        },
      ],
    }),
  });
  const it = await scene(cluster, proxy, fn);
  await it.given(configMap('parent', {}, { metadata: { labels: { on: 'yes' } } }));
  for (let i = 0; i < 11; i++) await it.reconcile();
  expect((await it.reconcile()).writes).toEqual([]);
});

test('the effect runs again for a parent that is chosen again after finalize began', async () => {
  let exists = false;
  const fn = foreign(
    { labels: { on: 'yes' } },
    {
      effect: () => {
        exists = true;
      },
      reconcile: () => ({ children: [] }),
      finalize() {
        exists = false;
        return { requeueAfter: '30s' };
      },
    },
  );
  const it = await scene(cluster, proxy, fn);
  await it.setSpec({});
  await edit(it, { metadata: { labels: { on: 'yes' } } });
  await it.reconcile();
  expect(exists).toBe(true);
  await edit(it, { metadata: { labels: { on: null } } });
  await it.reconcile();
  expect(exists).toBe(false);
  await edit(it, { metadata: { labels: { on: 'yes' } } });
  await it.reconcile();
  await it.reconcile();
  expect(exists).toBe(true);
});

test('status: true and a patch of the parent work together', async () => {
  const fn = foreign(
    { status: true },
    {
      reads: [{ ...GIZMO, patch: true }],
      reconcile: () => ({
        children: [{ ...GIZMO, metadata: { name: 'parent', labels: { seen: 'yes' } }, stillpoint: { patch: true } }],
        status: { a: 1 },
      }),
    },
  );
  const it = await scene(cluster, proxy, fn);
  await it.want({});
  const last = await it.reconcile();
  expect(last.parent.metadata.labels).toEqual({ seen: 'yes' });
});

test('conditions in a list without keys are taken back', async () => {
  const fn = foreign(
    { status: true, when: (o) => o.spec.on },
    { reconcile: () => ({ children: [], conditions: [{ type: 'Programmed', status: true }] }) },
  );
  const it = await scene(cluster, proxy, fn);
  expect((await it.want({ on: true })).parent.status.conditions).toHaveLength(1);
  expect((await it.want({ on: false })).parent.status.conditions ?? []).toEqual([]);
});

test("others' entries in a list of the parent's status stay when it leaves", async () => {
  const fn = foreign(
    { status: true, when: (o) => o.spec.on },
    {
      reconcile: ({ parent }) => ({
        children: [],
        status: { parents: [...(parent.status.parents ?? []).filter((p) => p.by !== 'us'), { by: 'us' }] },
      }),
    },
  );
  const it = await scene(cluster, proxy, fn);
  await it.setSpec({ on: true });
  await writeStatus(it, { parents: [{ by: 'them' }] }, 'them');
  expect((await it.reconcile()).parent.status.parents).toHaveLength(2);
  expect((await it.want({ on: false })).parent.status?.parents ?? []).toContainEqual({ by: 'them' });
});

test("a new spec of someone else's kind waits for the effect", async () => {
  const fn = foreign(
    {},
    {
      effect: ({ parent }) => {
        if (parent.spec.v === 2) throw new Error('down');
      },
      reconcile: ({ parent }) => ({ children: [configMap(`v${parent.spec.v}`)] }),
    },
  );
  const it = await scene(cluster, proxy, fn);
  await it.want({ v: 1 });
  await it.want({ v: 2 });
  expect(await it.get('ConfigMap', 'v2')).toBeUndefined();
});
