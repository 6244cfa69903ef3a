import { beforeAll, describe, expect, test } from 'vitest';
import { functionGrants, rolesOf } from '../../shared/deploy/rbac.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  object,
  scene,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { untilAccepted } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

describe('a custom resource', () => {
  const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

  /** A parent with a kind of its own, whose CRD has been established for long, so that creates are not held up. */
  async function withKind(name) {
    const type = customKind(name);
    const owns = [{ ...CRD, anywhere: true }, type, kind('ConfigMap'), kind('Deployment')];
    const it = await scene(cluster, proxy, thingFunction({ owns }));
    const crd = (...fields) =>
      customResourceDefinition(name, {
        type: 'object',
        properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])),
      });
    const one = (spec) => ({ ...type, metadata: { name: 'x' }, spec });
    await it.desire([crd('a')]);
    await cluster.installCrd(crd('a'));
    expect((await it.desire([one({ a: '1' }), crd('a'), configMap('c', { v: '1' })])).synced.status).toBe('True');
    return { ...it, crd, one, spec: async () => (await it.get(type, 'x')).spec };
  }

  test('uses a field, or a version, that its CRD gains in the same change', async () => {
    const it = await withKind('Gainer');
    expect((await it.desire([it.one({ b: '1' }), it.crd('a', 'b')])).synced.status).toBe('True');
    expect(await it.spec()).toEqual({ b: '1' });

    const both = it.crd('a', 'b');
    both.spec.versions.push({ ...it.crd('a', 'b', 'c').spec.versions[0], name: 'v2' });
    both.spec.versions[0].storage = false;
    const next = { ...it.one({ c: '1' }), apiVersion: 'kinds.stillpoint.dev/v2' };
    const { synced } = await it.desire([next, both]);
    expect(synced.status, synced.message).toBe('True');
    expect((await it.get({ apiVersion: next.apiVersion, kind: next.kind }, 'x')).spec).toEqual({ c: '1' });
    expect((await it.reconcile()).writes).toEqual([]);
  });

  test('that the new CRD refuses too leaves all else as it was', async () => {
    const it = await withKind('Refused');
    const refused = await it.desire([it.one({ typo: '1' }), it.crd('a', 'b'), configMap('c', { v: '2' })]);
    expect(refused.stalled.message).toMatch(/^Refused \S+ is invalid.*typo/);
    expect(refused.childWrites.map(({ path }) => path)).toEqual([expect.stringContaining('customresourcedefinitions')]);
  });

  test('waits for a CRD that itself waits, and holds up nothing', async () => {
    const it = await withKind('Patient');
    const converter = workload('Deployment', 'converter');
    const children = [it.one({ b: '1' }), { ...it.crd('a', 'b'), stillpoint: { after: [converter] } }, converter];
    const { synced } = await it.desire(children);
    expect(synced).toMatchObject({ reason: 'Waiting', message: expect.stringMatching(/Patient \S+ waits for Custom/) });
    const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    await it.setStatus('Deployment', 'converter', { observedGeneration: 1, ...counts });
    expect((await it.reconcile()).synced.status).toBe('True');
    expect(await it.spec()).toEqual({ b: '1' });
  });
});

test('a new Namespace is filled in the change that makes it, unless a child is invalid', async () => {
  const owns = ['Namespace', 'ConfigMap', 'Secret'].map((name) => kind(name, { anywhere: true }));
  const it = await scene(cluster, proxy, thingFunction({ owns }));
  const namespace = `${it.namespace}-more`;
  const children = [configMap('c', {}, { metadata: { namespace } }), object('Namespace', namespace)];
  await it.desire([]);
  const refused = await it.desire([...children, object('Secret', 's', { data: { 'a b': '' } })]);
  expect(refused).toMatchObject({ stalled: { reason: 'Invalid' }, childWrites: [] });
  expect((await it.desire(children)).synced.status).toBe('True');
  expect(await cluster.client.get({ ...kind('ConfigMap'), namespace, name: 'c' })).toBeDefined();
});

test('a Pod follows the PriorityClass and the ServiceAccount that admission looks for', async () => {
  const CLASS = { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass' };
  const owns = [{ ...CLASS, anywhere: true }, kind('Pod'), kind('ServiceAccount')];
  const it = await scene(cluster, proxy, thingFunction({ owns }));
  await it.desire([]);
  const spec = { serviceAccountName: 'a', priorityClassName: 'high', containers: [{ name: 'a', image: 'a' }] };
  const high = { ...CLASS, metadata: { name: 'high' }, value: 7 };
  const { synced } = await it.desire([object('Pod', 'p', { spec }), object('ServiceAccount', 'a'), high]);
  expect(synced.status, synced.message).toBe('True');
  expect((await it.get('Pod', 'p')).spec.priority).toBe(7);
});

describe("under the function's own ServiceAccount, a binding", () => {
  const rule = (resource) => ({ apiGroups: [''], resources: [resource], verbs: ['get'] });
  const fn = thingFunction({ owns: [kind('Role'), kind('RoleBinding')], rbac: [rule('pods')] });
  const subjects = (name) => [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name }];
  const pair = (name) => [
    object('RoleBinding', 'b', {
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name },
      subjects: subjects('app'),
      stillpoint: { recreate: true },
    }),
    object('Role', name, { rules: [rule('pods')] }),
  ];
  let it: Awaited<ReturnType<typeof scene>>;

  beforeAll(async () => {
    const installation = { namespace: 'default' };
    for (const given of rolesOf('things', functionGrants(fn, installation, false), installation)) {
      await cluster.client.create(given);
    }
    const { client } = await cluster.asAccount('default', 'things');
    await untilAccepted(() => client.list(kind('Role')), 'the rights to hold');
    it = await scene(cluster, { client, requests: [] }, fn);
    await it.desire([]);
  });

  test.each([
    ['is created with its Role', async () => {}],
    ['is put back with its widened Role', () => it.tamper('Role', 'r', { rules: [rule('secrets')] })],
    ['is put back with its deleted Role', () => it.remove('Role', 'r')],
  ])('%s', async (_, meddle) => {
    if (await it.get('RoleBinding', 'b')) await it.tamper('RoleBinding', 'b', { subjects: subjects('other') });
    await meddle();
    const { synced } = await it.desire(pair('r'));
    expect(synced.status, synced.message).toBe('True');
    expect((await it.get('Role', 'r')).rules).toEqual([rule('pods')]);
    expect((await it.get('RoleBinding', 'b')).subjects).toEqual(subjects('app'));
  });

  test('follows its renamed Role', async () => {
    const { synced } = await it.desire(pair('renamed'));
    expect(synced.status, synced.message).toBe('True');
    expect((await it.get('RoleBinding', 'b')).roleRef.name).toBe('renamed');
    expect(await it.get('Role', 'r')).toBeUndefined();
  });
});
