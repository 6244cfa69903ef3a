import { afterAll, beforeAll, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { migrate } from '../../shared/deploy/migrate.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { startCluster, type TestCluster } from '../../shared/testing/index.ts';
import { untilAccepted } from '../support/until.ts';
import disk from './disk.ts';

const V1 = { apiVersion: 'hooks.example.com/v1', kind: 'Disk' };
const OLD = { apiVersion: 'hooks.example.com/v1alpha1', kind: 'Disk' };
const ref = (type, name) => ({ ...type, namespace: 'default', name });
const object = (type, name, spec, metadata = {}) => ({
  ...type,
  metadata: { name, namespace: 'default', ...metadata },
  spec,
});

let cluster: TestCluster;
let client: KubeClient;
beforeAll(async () => {
  cluster = await startCluster(disk, { controllerManager: false, version: process.env.K8S_VERSION || undefined });
  client = await KubeClient.connect({ kubeconfig: cluster.kubeconfig });
});
afterAll(async () => {
  client?.connection.close();
  await cluster?.stop();
});

test('admit refuses, defaults, and enforces refinements of the version that was sent', async () => {
  await expect(cluster.apply(object(V1, 'a', { size: 13 }))).rejects.toThrow('spec.size: is unlucky');
  await expect(cluster.apply(object(V1, 'a', { size: 1 }, { labels: { team: 'none' } }))).rejects.toThrow('no team');
  await cluster.apply(object(V1, 'a', { size: 5 }));
  expect((await cluster.get('Disk', 'a')).spec).toEqual({ size: 5, zone: 'a', tier: 'slow' });
  await expect(cluster.apply(object(V1, 'a', { size: 4 }))).rejects.toThrow('cannot shrink');
  await expect(client.patch(ref(OLD, 'a'), { spec: { gigabytes: '4G' } })).rejects.toThrow('cannot shrink');
  await expect(client.patch(ref(OLD, 'a'), { spec: { gigabytes: '9' } })).rejects.toThrow(
    'spec.gigabytes: must be like',
  );
  await expect(client.patch(ref(V1, 'a'), { metadata: { labels: { team: 'none' } } })).rejects.toThrow('no team');
  const scale = (replicas) => client.patch(ref(V1, 'a'), { spec: { replicas } }, { subresource: 'scale' });
  await expect(scale(2)).rejects.toThrow('cannot shrink');
  expect((await scale(6)).spec.replicas).toBe(6);
});

test('an edit through the old version keeps what it cannot express', async () => {
  const mounts = [
    { name: 'x', path: '/x', readOnly: true },
    { name: 'y', path: '/y' },
  ];
  await cluster.apply(object(V1, 'b', { size: 5, zone: 'c', tier: 'fast', mounts }, { labels: { team: 'web' } }));
  await cluster.settle();
  const old = await client.get(ref(OLD, 'b'));
  expect(old).toMatchObject({ metadata: { labels: { team: 'web' } }, spec: { gigabytes: '5G' }, status: { used: 5 } });
  expect(old.status.conditions).toEqual((await cluster.get('Disk', 'b')).status.conditions);
  await client.replace({ ...old, spec: { gigabytes: '6G', mounts: [mounts[1], { name: 'x', path: '/moved' }] } });
  const { spec, metadata } = await cluster.get('Disk', 'b');
  expect(spec).toEqual({ size: 6, zone: 'c', tier: 'fast', mounts: [mounts[1], { ...mounts[0], path: '/moved' }] });
  expect(metadata.annotations).toBeUndefined();
});

test('server-side apply works through either version, and an applier can move from one to the other', async () => {
  const first = object(OLD, 'c', { gigabytes: '5G', legacy: true, mounts: [{ name: 'x', path: '/x' }] });
  await cluster.apply(first);
  await client.patch(ref(V1, 'c'), { spec: { tier: 'fast' } });
  await cluster.settle();
  const before = await client.get(ref(OLD, 'c'));
  expect(before.spec).toEqual(first.spec);
  await cluster.apply(first);
  expect((await client.get(ref(OLD, 'c'))).metadata.generation).toBe(before.metadata.generation);
  await cluster.apply(object(OLD, 'c', { gigabytes: '6G' }));
  expect((await client.get(ref(OLD, 'c'))).spec).toEqual({ gigabytes: '6G' });
  expect((await cluster.get('Disk', 'c')).spec).toEqual({ size: 6, zone: 'a', tier: 'fast' });
  await cluster.apply(object(V1, 'c', { size: 7 }));
  expect((await cluster.get('Disk', 'c')).spec).toEqual({ size: 7, zone: 'a', tier: 'fast' });
});

test('after migrate, an applier of the old version can still remove a field that only it has', async () => {
  const apply = (spec) => client.apply(object(OLD, 'm', { gigabytes: '5G', ...spec }), { manager: 'git' });
  await apply({ legacy: true });
  const migration = await migrate(client, await client.get(refOf(crdOf(disk))), { converted: ['v1alpha1'] });
  expect(migration.stillApplied).toEqual(['v1alpha1']);
  expect((await apply({})).spec).toEqual({ gigabytes: '5G' });
});

test.each([
  ['with', disk],
  ['without', { ...disk, admit: undefined }],
])('%s admit, what only the old version has is kept or refused, and never dropped', async (name, fn) => {
  await cluster.deploy(fn);
  const withNotes = (length) => object(OLD, name, { gigabytes: '5G', notes: 'x'.repeat(length) });
  await expect(client.create(withNotes(300_000))).rejects.toThrow('past 256 KiB');
  await client.create(withNotes(100_000));
  await expect(client.patch(ref(OLD, name), withNotes(300_000))).rejects.toThrow('past 256 KiB');
  await expect(client.apply(withNotes(300_000))).rejects.toThrow('past 256 KiB');
  expect((await client.get(ref(OLD, name))).spec.notes).toHaveLength(100_000);
});

test('a field that is immutable in the stored version cannot be changed through the old one', async () => {
  const rules = [{ rule: 'self.size == oldSelf.size', message: 'size is immutable' }];
  await cluster.deploy({ ...disk, resource: { ...disk.resource, rules } });
  await client.create(object(OLD, 'fixed', { gigabytes: '5G' }));
  await expect(client.patch(ref(OLD, 'fixed'), { spec: { gigabytes: '6G' } })).rejects.toThrow(
    'spec.size: size is immutable',
  );
  expect((await client.patch(ref(OLD, 'fixed'), { spec: { legacy: true } })).spec.legacy).toBe(true);
  await cluster.deploy(disk);
});

test('a parent that was invalid before there was an admit can be relabelled and deleted', async () => {
  await cluster.deploy({ ...disk, admit: undefined });
  const invalid = object(V1, 'd', { size: 13 }, { finalizers: ['example.com/hold'] });
  await untilAccepted(() => client.create(invalid), 'the webhooks to go');
  await cluster.deploy(disk);
  await expect(client.patch(ref(V1, 'd'), { spec: { tier: 'fast' } })).rejects.toThrow('is unlucky');
  expect((await client.patch(ref(V1, 'd'), { metadata: { labels: { a: 'b' } } })).spec.zone).toBeUndefined();
  await cluster.delete('Disk', 'd');
  await client.patch(ref(V1, 'd'), { metadata: { finalizers: null } });
  expect(await cluster.get('Disk', 'd')).toBeUndefined();
});

test('check passes converters that agree, and names the field of those that do not', async () => {
  await cluster.check(object(OLD, 'e', { gigabytes: '5G' }));
  const v1alpha1 = { ...disk.resource.versions.v1alpha1, down: ({ size }) => ({ gigabytes: `${size * 2}G` }) };
  await cluster.deploy({ ...disk, resource: { ...disk.resource, versions: { v1alpha1 } } });
  await expect(cluster.check(object(V1, 'f', { size: 5 }))).rejects.toThrow(
    'No round trip through v1alpha1: spec.gigabytes would change.',
  );
});
