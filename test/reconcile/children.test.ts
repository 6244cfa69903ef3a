import path from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { installationOf } from '../../shared/deploy/installation.ts';
import { functionGrants, rolesOf } from '../../shared/deploy/rbac.ts';
import { run } from '../../shared/local/cluster/programs.ts';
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
  sweepEvent,
  THING,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster({ controllerManager: true });
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const claim = (name, fields) =>
  object('PersistentVolumeClaim', name, {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    ...fields,
  });
const exists = async (it, type, ...names) => Promise.all(names.map(async (name) => !!(await it.get(type, name))));

test('a role or a binding beyond the rights of the function names the rule that lets it pass', async () => {
  const fn = thingFunction({ owns: [kind('Role'), kind('RoleBinding')] });
  const account = await cluster.asAccount('default', 'granter');
  const it = await scene(cluster, proxy, fn, { client: account.client });
  const installation = installationOf({ namespace: 'default' });
  async function deployWith(rbac) {
    const grants = functionGrants({ ...fn, rbac }, installation, true);
    for (const one of rolesOf('granter', grants, installation)) await cluster.client.apply(one);
  }
  const synced = (check) =>
    until(async () => {
      // As an edit, since the message of a retry stays until that is due.
      const { synced } = await it.want({ result: JSON.stringify({ children }), at: Date.now() });
      return synced && check(synced) && synced;
    });
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'reader' };
  const children = [
    object('Role', 'reader', { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] }),
    object('RoleBinding', 'reader', { roleRef, subjects: [{ kind: 'ServiceAccount', name: 'app' }] }),
  ];
  const rbac = [];
  for (const verb of ['escalate', 'bind']) {
    await deployWith(rbac);
    const { reason, message } = await synced(({ message }) => message.includes(`needs \`${verb}\``));
    expect([reason, message]).toEqual(['Forbidden', expect.stringContaining('Resources:["pods"], Verbs:["get"]')]);
    rbac.push(JSON.parse(/Add (\{.*?\})/.exec(message)[1].replace(/(\w+): /g, '"$1": ')));
  }
  await deployWith(rbac);
  await synced(({ status }) => status === 'True');
});

describe('adoption', () => {
  test.each(['Secret', 'ServiceAccount', 'Role'])('of a %s takes an annotation that names the parent', async (type) => {
    const it = await scene(cluster, proxy);
    await it.given(object(type, 'x', { metadata: { annotations: { 'stillpoint.dev/adopt': 'elsewhere/parent' } } }));
    const { synced } = await it.desire([object(type, 'x')]);
    expect(synced.reason).toBe('AdoptionRefused');
    expect((await it.get(type, 'x')).metadata.ownerReferences).toBeUndefined();
    await cluster.kubectl(synced.message.split('kubectl ')[1].split(' '));
    expect((await it.reconcile()).synced.status).toBe('True');
  });

  test.each([false, true])('of many objects takes one command, with groups: %s', async (hasGroups) => {
    const owns = ['Secret', 'Role'].map((name) => kind(name, { anywhere: true }));
    const [it, elsewhere] = [await scene(cluster, proxy, thingFunction({ owns })), await cluster.namespace()];
    const objects = [
      ...Array.from({ length: 12 }, (_, index) => object('Secret', `${'long'.repeat(20)}-${index}`)),
      object('Role', 'it is; $ours'),
      object('Secret', 'far', { metadata: { namespace: elsewhere } }),
    ];
    await Promise.all(objects.map((one) => it.given(one)));
    const { synced } = await it.desire(
      objects.map((one, index) => ({ ...one, stillpoint: hasGroups ? { group: `g${index}` } : {} })),
    );
    const [words, command] = synced.message.split(': ');
    expect(words).toMatch(/^Secret .* and 11 more already exist/);
    const env = { PATH: path.dirname(cluster.embedded.binaries.kubectl), KUBECONFIG: cluster.kubeconfig };
    await run('/bin/sh', ['-c', command], { env: { ...env, HOME: cluster.embedded.folder } });
    expect((await it.reconcile()).synced.status).toBe('True');
  });

  test("never takes another parent's child, whether owned or retained", async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('owned'), claim('kept')]);
    for (const [name, child, reason] of [
      ['b', configMap('owned'), 'ControlledByAnother'],
      ['c', claim('kept'), 'AdoptionRefused'],
    ]) {
      const spec = { result: JSON.stringify({ children: [child] }) };
      const rival = await it.given({
        ...it.parentRef,
        namespace: undefined,
        name: undefined,
        metadata: { name },
        spec,
      });
      await it.send(refEvent(rival));
      expect((await it.get(it.parentRef, name)).status.conditions[0]).toMatchObject({ type: 'Synced', reason });
    }
  });
});

describe('pruning', () => {
  test('"not yet" keeps the children, and an empty list prunes them', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a')]);
    const waiting = await it.desire(undefined, { message: 'Waiting for the licence' });
    expect(waiting.synced).toMatchObject({ status: 'False', reason: 'Waiting', message: 'Waiting for the licence.' });
    expect(await exists(it, 'ConfigMap', 'a')).toEqual([true]);
    await it.desire([]);
    expect(await exists(it, 'ConfigMap', 'a')).toEqual([false]);
  });

  test('a function that throws prunes nothing', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a')]);
    expect(await it.want({ result: 'not JSON' })).toMatchObject({ status: 503, childWrites: [] });
    await it.desire([]);
    expect(await exists(it, 'ConfigMap', 'a')).toEqual([false]);
  });

  test('spares what has passed to another owner, and what a forged status or event names', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('given-away')]);
    const other = await it.given(configMap('bystander'));
    const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: 'bystander', uid: other.metadata.uid, controller: true };
    await it.tamper('ConfigMap', 'given-away', { metadata: { ownerReferences: [owner] } });
    const entry = { ...kind('ConfigMap'), namespace: it.namespace, name: 'bystander' };
    await cluster.client.patch(it.parentRef, [{ op: 'add', path: '/status/stillpoint/children/-', value: entry }], {
      subresource: 'status',
    });
    await it.desire([]);
    const { uid } = (await it.parent()).metadata;
    const forged = { ...other.metadata, ownerReferences: [{ ...it.parentRef, uid, controller: true }] };
    await it.send(resourceEvent({ ...other, metadata: forged }));
    expect(await exists(it, 'ConfigMap', 'given-away', 'bystander')).toEqual([true, true]);
  });

  test('a child that status has lost is found by its own event', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('lost')]);
    await cluster.client.patch(it.parentRef, { status: { stillpoint: { children: null } } }, { subresource: 'status' });
    await it.desire([]);
    await it.send(resourceEvent(await it.get('ConfigMap', 'lost')));
    expect(await exists(it, 'ConfigMap', 'lost')).toEqual([false]);
  });

  test('claims and retained children outlive pruning and the parent, and its successor takes them back', async () => {
    const it = await scene(cluster, proxy);
    const retained = [claim('data'), object('Secret', 'kept', { stillpoint: { retain: true } })];
    await it.desire([
      ...retained,
      claim('dropped'),
      claim('scratch', { stillpoint: { retain: false } }),
      configMap('a'),
    ]);
    const { parent } = await it.desire([
      ...retained,
      claim('scratch', { stillpoint: { retain: false } }),
      configMap('a'),
    ]);
    expect(parent.metadata.finalizers).toBeUndefined();
    await cluster.client.delete(await it.parent());
    await until(async () => !(await it.get('ConfigMap', 'a')) && !(await it.get('PersistentVolumeClaim', 'scratch')));
    expect((await it.reconcile()).writes).toEqual([]);
    await it.send(sweepEvent());
    expect(await exists(it, 'PersistentVolumeClaim', 'data', 'dropped')).toEqual([true, true]);
    const { uid } = (await it.get('Secret', 'kept')).metadata;
    expect((await it.desire(retained)).synced.status).toBe('True');
    expect((await it.get('Secret', 'kept')).metadata.uid).toBe(uid);
  });

  test('nothing is applied for a terminating parent', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a')]);
    await cluster.client.delete(
      await cluster.client.patch(it.parentRef, { metadata: { finalizers: ['example.com/hold'] } }),
    );
    await it.remove('ConfigMap', 'a');
    expect(await it.reconcile()).toMatchObject({ status: 204, writes: [] });
  });
});

describe('children beyond the namespace', () => {
  const anywhere = thingFunction({
    owns: [kind('ConfigMap', { anywhere: true }), kind('Namespace', { anywhere: true })],
  });

  test('are refused without the opt-in', async () => {
    const it = await scene(cluster, proxy);
    const { synced } = await it.desire([configMap('x', {}, { metadata: { namespace: 'default' } })]);
    expect(synced.message).toContain('anywhere: true');
  });

  test('bring a finalizer, which cleans them up and leaves those of others', async () => {
    const it = await scene(cluster, proxy, anywhere);
    const namespace = await cluster.namespace();
    const far = { ...kind('ConfigMap'), namespace, name: 'far' };
    expect((await it.desire([configMap('near')])).parent.metadata.finalizers).toBeUndefined();
    await cluster.client.patch(it.parentRef, { metadata: { finalizers: ['example.com/hold'] } });
    await it.desire([configMap('far', { a: '1' }, { metadata: { namespace } })]);
    await it.send(resourceEvent(await cluster.client.patch(far, { data: { a: '2' } })));
    expect((await cluster.client.get(far)).data).toEqual({ a: '1' });
    await cluster.client.delete(await it.parent());
    expect((await it.reconcile()).parent.metadata.finalizers).toEqual(['example.com/hold']);
    expect(await cluster.client.get(far)).toBeUndefined();
  });

  test('can be added together with their namespace', async () => {
    const it = await scene(cluster, proxy, anywhere);
    const namespace = `${it.namespace}-new`;
    await it.desire([]);
    const { synced } = await it.desire([
      configMap('inside', {}, { metadata: { namespace } }),
      object('Namespace', namespace),
    ]);
    expect(synced.status).toBe('True');
  });

  test('of a cluster-scoped parent are owned by it', async () => {
    const fn = thingFunction({ resource: { ...THING, kind: 'Region', scope: 'Cluster' } });
    await cluster.installCrd(crdOf(fn));
    const it = await scene(cluster, proxy, fn);
    expect((await it.desire([configMap('x')])).synced.message).toContain('needs a namespace');
    await it.desire([configMap('x', { a: '1' }, { metadata: { namespace: it.namespace } })]);
    await it.send(refEvent(await it.tamper('ConfigMap', 'x', { data: { a: '2' } })));
    expect(await it.get('ConfigMap', 'x')).toMatchObject({
      data: { a: '1' },
      metadata: { ownerReferences: [{ kind: 'Region' }] },
    });
  });
});

describe('order', () => {
  test('what others need goes first', async () => {
    const it = await scene(cluster, proxy);
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'x' };
    const { childWrites } = await it.desire([
      workload('Deployment', 'x'),
      object('RoleBinding', 'x', { roleRef }),
      object('Role', 'x'),
    ]);
    expect(childWrites.map(({ body }) => body.kind)).toEqual(['Role', 'RoleBinding', 'Deployment']);
  });

  test('a child waits for others, says so, and is neither changed nor pruned meanwhile', async () => {
    const DB = customKind('Database');
    await cluster.installCrd(customResourceDefinition('Database'));
    const it = await scene(cluster, proxy, thingFunction({ owns: [DB, kind('ConfigMap')] }));
    await it.desire([configMap('app', { v: '1' }), configMap('old')]);
    const db = {
      ...DB,
      metadata: { name: 'db' },
      stillpoint: { readyWhen: 'Online', after: [{ kind: 'ConfigMap', name: 'first' }] },
    };
    const { synced, condition } = await it.desire([
      configMap('app', { v: '2' }, { stillpoint: { after: [db] } }),
      db,
      configMap('first'),
    ]);
    expect(synced.message).toBe(
      `ConfigMap ${it.namespace}/app waits for Database ${it.namespace}/db, which is not Online.`,
    );
    expect(condition('Reconciling').status).toBe('True');
    expect([(await it.get('ConfigMap', 'app')).data.v, await exists(it, 'ConfigMap', 'old')]).toEqual(['1', [true]]);
    expect((await it.reconcile()).writes).toEqual([]);

    const online = await it.tamper(DB, 'db', { status: { conditions: [{ type: 'Online', status: 'True' }] } });
    expect((await it.send(resourceEvent(online))).ready.status).toBe('True');
    expect([(await it.get('ConfigMap', 'app')).data.v, await exists(it, 'ConfigMap', 'old')]).toEqual(['2', [false]]);
  });
});

describe('a patch', () => {
  const fn = thingFunction({ owns: [], reads: [kind('ConfigMap', { patch: true, delete: true })] });
  const patch = (name, options) => configMap(name, { ours: '1' }, { stillpoint: { patch: true, ...options } });

  test('waits for its object, owns only its fields, and gives them up', async () => {
    const it = await scene(cluster, proxy, fn);
    expect((await it.desire([patch('x')])).synced.message).toContain('x does not exist yet');
    expect(await exists(it, 'ConfigMap', 'x')).toEqual([false]);
    await it.send(refEvent(await it.given(configMap('x', { theirs: '1' })), 'add'));
    const { data, metadata } = await it.get('ConfigMap', 'x');
    expect([data, metadata.labels, metadata.ownerReferences]).toEqual([
      { theirs: '1', ours: '1' },
      undefined,
      undefined,
    ]);
    await it.desire([]);
    expect((await it.get('ConfigMap', 'x')).data).toEqual({ theirs: '1' });
  });

  test('is released when the parent goes, unless it is retained', async () => {
    const it = await scene(cluster, proxy, fn);
    await Promise.all(['a', 'b'].map((name) => it.given(configMap(name))));
    await it.desire([patch('a'), patch('b', { retain: true })]);
    await cluster.client.delete(await it.parent());
    expect((await it.reconcile()).parent).toBeUndefined();
    expect([(await it.get('ConfigMap', 'a')).data, (await it.get('ConfigMap', 'b')).data]).toEqual([
      undefined,
      { ours: '1' },
    ]);
  });
});

test('`delete` removes an object only as the function saw it', async () => {
  const reconcile = async ({ list }) => ({ delete: await list('ConfigMap', { labels: { stale: 'yes' } }) });
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ owns: [], reads: [kind('ConfigMap', { delete: true })], reconcile }),
  );
  await Promise.all(
    ['a', 'b'].map((name) => it.given(configMap(name, {}, { metadata: { labels: { stale: 'yes' } } }))),
  );
  proxy.intercept = async ({ method, path }) => {
    if (method === 'DELETE' && path.endsWith('/b')) await it.tamper('ConfigMap', 'b', { metadata: { labels: null } });
  };
  expect((await it.want({})).status).toBe(204);
  expect(await exists(it, 'ConfigMap', 'a', 'b')).toEqual([false, true]);
});

test('our Secret is taken back when someone strips its marks', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([object('Secret', 'x')]);
  await it.send(
    refEvent(await it.tamper('Secret', 'x', { metadata: { labels: null, ownerReferences: null } }), 'delete'),
  );
  expect((await it.get('Secret', 'x')).metadata.ownerReferences).toHaveLength(1);
});

test('a patch is released though the parent went before its status was written', async () => {
  const it = await scene(cluster, proxy, thingFunction({ owns: [], reads: [kind('ConfigMap', { patch: true })] }));
  await it.given(configMap('x'));
  proxy.intercept = async ({ write, path }) => {
    if (!write || !path.endsWith('/x')) return;
    proxy.intercept = undefined;
    await cluster.client.delete(await it.parent());
  };
  const { parent, childWrites } = await it.desire([configMap('x', { ours: '1' }, { stillpoint: { patch: true } })]);
  expect([parent, childWrites.length, (await it.get('ConfigMap', 'x')).data]).toEqual([undefined, 2, undefined]);
});

test('a finalizer that someone removed comes back', async () => {
  const it = await scene(cluster, proxy, thingFunction({ owns: [kind('ConfigMap', { anywhere: true })] }));
  await it.desire([configMap('far', {}, { metadata: { namespace: await cluster.namespace() } })]);
  await cluster.client.patch(it.parentRef, { metadata: { finalizers: null } });
  expect((await it.reconcile()).parent.metadata.finalizers).toEqual(['stillpoint.dev/things']);
});

test('`live` gives the same answer whichever event came, and after status is lost', async () => {
  const reconcile = async ({ parent, live }) => ({
    children: parent.spec.names.map((name) => claim(name)),
    status: { seen: (await live('PersistentVolumeClaim')).map(({ metadata }) => metadata.name) },
  });
  const it = await scene(cluster, proxy, thingFunction({ reconcile }));
  await it.want({ names: ['a', 'b'] });
  await cluster.client.patch(it.parentRef, { status: null }, { subresource: 'status' });
  expect((await it.reconcile()).parent.status.seen).toEqual(['a', 'b']);
  await it.want({ names: ['a'] });
  expect((await it.reconcile()).parent.status.seen).toEqual(['a']);
  expect((await it.send(resourceEvent(await it.get('PersistentVolumeClaim', 'b')))).writes).toEqual([]);
});
