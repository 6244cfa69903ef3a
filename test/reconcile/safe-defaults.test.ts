// With no option given, nothing is taken, lost, repeated or leaked.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test } from 'vitest';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { renderAlone } from '../../shared/reconcile/preview.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  object,
  scene,
  service,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const claim = (storageClassName = 'slow') =>
  object('PersistentVolumeClaim', 'data', {
    spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: '1Gi' } } },
  });
const backupOf = ({ status: _, metadata: { name, namespace, labels, annotations }, ...rest }, metadata = {}) => ({
  ...rest,
  metadata: { name, namespace, labels, annotations, ...metadata },
});
async function destroy(...objects) {
  for (const live of objects)
    await cluster.client.delete(await cluster.client.patch(refOf(live), { metadata: { finalizers: null } }));
}

describe('an object that exists', () => {
  const labelled = (labels) => ({ metadata: { labels } });
  const selecting = (app) => service('a', { selector: { app } });
  test.each([
    ['selects other pods', selecting('theirs'), selecting('ours')],
    [
      'selects pods, where ours would not',
      { ...selecting('x'), ...{ metadata: { name: 'a', labels: { a: 'b' } } } },
      { ...service('a'), metadata: { name: 'a', labels: { a: 'b' } } },
    ],
    ['has other keys', configMap('a', { theirs: '' }), configMap('a', { ours: '' })],
    [
      'has the same keys for another app',
      configMap('a', { k: '' }, labelled({ app: 'x' })),
      configMap('a', { k: '' }, labelled({ app: 'y' })),
    ],
    [
      'has the same keys, and is part of a package',
      configMap('a', { k: '' }, labelled({ 'app.kubernetes.io/managed-by': 'Helm' })),
      configMap('a', { k: '' }),
    ],
    [
      'has our one label, and names an app',
      configMap('a', {}, labelled({ team: 't', app: 'x' })),
      configMap('a', {}, labelled({ team: 't' })),
    ],
    ['has nothing but the name', configMap('a'), configMap('a')],
    ['is a claim without our labels', claim(), claim()],
    [
      'would be recreated',
      workload('Deployment', 'a', { spec: workload('Deployment', 'b').spec }),
      workload('Deployment', 'a', { stillpoint: { recreate: true } }),
    ],
  ])('is left alone if it %s, until the command in the message allows its adoption', async (_, theirs, ours) => {
    const it = await scene(cluster, proxy);
    const before = await it.given(theirs);
    const { stalled } = await it.desire([ours]);
    expect([stalled.reason, await cluster.client.get(refOf(before))]).toEqual(['AdoptionRefused', before]);
    await cluster.kubectl(stalled.message.split('kubectl ')[1].split(' '));
    expect((await it.reconcile()).synced.status).toBe('True');
  });

  test.each([
    ['selects the same pods', selecting('shop'), selecting('shop')],
    [
      'has all our labels',
      configMap('a', { x: '' }, labelled({ app: 'shop', by: 'hand' })),
      configMap('a', {}, labelled({ app: 'shop' })),
    ],
    ['has the same keys', configMap('a', { k: '1' }), configMap('a', { k: '2' })],
  ])('is adopted if it %s', async (_, theirs, ours) => {
    const it = await scene(cluster, proxy);
    const before = await it.given(theirs);
    const { parent } = await it.desire([ours]);
    const { metadata } = await cluster.client.get(refOf(before));
    expect(metadata).toMatchObject({ uid: before.metadata.uid, ownerReferences: [{ uid: parent.metadata.uid }] });
  });
});

describe('a volume and its key', () => {
  const vault = thingFunction({
    async reconcile({ once }) {
      await once('key', () => ({ key: randomUUID() }));
      return { children: [claim()] };
    },
  });
  async function vaultScene() {
    const it = await scene(cluster, proxy, vault);
    const { parent } = await it.want({});
    return [it, parent, await it.get('PersistentVolumeClaim', 'data'), await it.get('Secret', 'key')];
  }

  test('both outlive the parent, and Argo CD, Flux and Helm are told to leave them', async () => {
    const [, , ...kept] = await vaultScene();
    for (const { metadata } of kept) {
      expect(metadata.ownerReferences).toBeUndefined();
      expect(metadata.annotations).toMatchObject({
        'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
        'kustomize.toolkit.fluxcd.io/prune': 'disabled',
        'helm.sh/resource-policy': 'keep',
      });
    }
  });

  test.each(['parent claim key', 'claim parent key', 'key parent claim', 'claim fromGit key'])(
    'are restored in the order %s',
    async (order) => {
      const [it, parent, claim, key] = await vaultScene();
      await destroy(parent, claim, key);
      const backups = { parent, claim, key, fromGit: { ...parent, metadata: { ...parent.metadata, annotations: {} } } };
      for (const name of order.split(' ')) {
        // A backup tool skips what exists.
        await cluster.client.create(backupOf(backups[name]), { manager: 'restore' }).catch(() => {});
        await it.reconcile();
      }
      expect([(await it.get('Secret', 'key')).data, (await it.reconcile()).synced.status]).toEqual([key.data, 'True']);
    },
  );

  test('a new parent makes up no key for the volume that its predecessor left', async () => {
    const [it, parent, , key] = await vaultScene();
    await destroy(parent, key);
    // Objects are dated in whole seconds.
    await sleep(1000);
    expect((await it.want({})).stalled.reason).toBe('SecretLost');
    expect([(await it.reconcile()).stalled.reason, await it.get('Secret', 'key')]).toEqual(['SecretLost', undefined]);
  });
});

describe('a run-once Job that has finished', () => {
  const restoredByVelero = { labels: { 'velero.io/restore-name': 'nightly' } };
  test.each([
    ['is not run again after a restore', false, {}, false],
    ['is not run again after a restore under another namespace', true, restoredByVelero, false],
    ['is run for a copy in another namespace', true, {}, true],
  ])('%s', async (_, isMoved, metadata, runs) => {
    const it = await scene(cluster, proxy);
    await it.desire([workload('Job', 'seed', { stillpoint: { runOnce: true } })]);
    const time = '2030-01-01T00:00:00Z';
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
    await it.setStatus('Job', 'seed', { startTime: time, completionTime: time, succeeded: 1, conditions });
    const { parent } = await it.reconcile();
    await destroy(parent, await it.get('Job', 'seed'));
    const next = isMoved ? await scene(cluster, proxy) : it;
    await next.given(backupOf(parent, { ...metadata, namespace: next.namespace }));
    expect([(await next.reconcile()).synced.status, !!(await next.get('Job', 'seed'))]).toEqual(['True', runs]);
  });
});

test('a child without a group stays while any group is refused', async () => {
  const it = await scene(cluster, proxy);
  const successor = (port) => ({ ...service('new', { ports: [{ port }] }), stillpoint: { group: 'eu' } });
  await it.desire([service('old')]);
  await it.desire([successor(80_000)]);
  expect(await it.get('Service', 'old')).toBeDefined();
  await it.desire([successor(80)]);
  expect(await it.get('Service', 'old')).toBeUndefined();
});

test.each([
  ['a claim', claim('slow'), claim('fast'), false],
  ['a Secret', object('Secret', 'a', { type: 'a/b' }), object('Secret', 'a', { type: 'a/c' }), false],
  ['a StatefulSet', workload('StatefulSet', 'a'), workload('StatefulSet', 'a', { spec: { serviceName: 'b' } }), false],
  ['a Job', workload('Job', 'a'), workload('Job', 'a', { container: { image: 'b' } }), true],
])('a refused change to %s advises deleting it only if it holds no data', async (_, before, after, isAdvised) => {
  const it = await scene(cluster, proxy);
  await it.desire([before]);
  const { stalled } = await it.desire([after]);
  expect([stalled.reason, /delete/i.test(stalled.message)]).toEqual(['ImmutableField', isAdvised]);
});

describe('the stamp of `rollOnChange`', () => {
  const web = workload('Deployment', 'web', {
    container: { envFrom: [{ secretRef: { name: 'db' } }] },
    stillpoint: { rollOnChange: true },
  });
  const secret = (password) => object('Secret', 'db', { stringData: { password } });
  const stampOf = ({ spec }) => spec.template.metadata.annotations['stillpoint.dev/mounts'];

  test.each(['looked up', 'a child'])('confirms no guess at a Secret that is %s, and follows it', async (role) => {
    const fn = thingFunction({
      reads: [kind('Secret')],
      reconcile: ({ parent }) => ({ children: [web, role === 'a child' && secret(parent.spec.password)] }),
    });
    const it = await scene(cluster, proxy, fn);
    if (role === 'looked up') await it.given(secret('Summer'));
    const { parent } = await it.want({ password: 'Summer' });
    const first = await it.get('Deployment', 'web');
    const guess = { ...secret('Summer'), metadata: { namespace: it.namespace, name: 'db' } };
    const { children } = await renderAlone(fn, parent, [guess]);
    expect(stampOf(children[0].object)).not.toBe(stampOf(first));
    expect([first.metadata.generation, (await it.reconcile()).writes]).toEqual([1, []]);

    if (role === 'looked up') await it.tamper('Secret', 'db', { stringData: { password: 'Winter' } });
    await it.want({ password: 'Winter' });
    expect((await it.get('Deployment', 'web')).metadata.generation).toBe(2);
  });
});

test.each([
  ['a variable', { env: { TOKEN: { secret: 'a', key: 'b' } } }, 'bad token $TOKEN'],
  ['a whole Secret', { secrets: ['a'] }, 'bad token $TOKEN'],
  ['anywhere, in a URL', {}, 'cannot fetch https://admin:$TOKEN@example.com/a'],
])("the function's own password, from %s, reaches no status, Event or log", async (_, settings, words) => {
  const TOKEN = randomUUID();
  const effect = () => Promise.reject(new Error(words.replace('$TOKEN', TOKEN)));
  const it = await scene(cluster, proxy, thingFunction({ settings, effect }), { env: { TOKEN } });
  const { parent, synced, logs, text } = await it.want({});
  expect(synced.message).toBe(words.replace('$TOKEN', '***'));
  expect(JSON.stringify([parent, logs, text, await it.events()])).not.toContain(TOKEN);
});

describe('a child of a kind that has left `owns`', () => {
  async function withoutServices() {
    const it = await scene(cluster, proxy);
    await it.desire([service('door'), configMap('a')]);
    const next = thingFunction({ owns: [kind('ConfigMap')], reconcile: () => ({ children: [configMap('a')] }) });
    const env = { STILLPOINT_WATCH_NAMESPACES: it.namespace };
    return { it, sweep: () => startInstance(next, proxy, { env }).send(sweepEvent()) };
  }

  test('is pruned', async () => {
    const { it, sweep } = await withoutServices();
    await sweep();
    expect(await it.get('Service', 'door')).toBeUndefined();
  });

  test('is named while the right to it is lacking', async () => {
    const { it, sweep } = await withoutServices();
    proxy.intercept = ({ path }) => (path.includes('/services') ? { code: 403 } : undefined);
    await sweep();
    expect(conditionOf(await it.parent(), 'Synced')).toMatchObject({
      status: 'False',
      message: expect.stringContaining(`Service ${it.namespace}/door`),
    });
    proxy.intercept = undefined;
    await sweep();
    expect([await it.get('Service', 'door'), conditionOf(await it.parent(), 'Synced').status]).toEqual([
      undefined,
      'True',
    ]);
  });
});

describe('`admit`, where no webhook is installed,', () => {
  const guarded = (overrides) =>
    thingFunction({
      admit({ parent: { spec }, old }) {
        if (spec.size < (old?.spec.size ?? 1)) throw new PermanentError('Too small.');
        return { spec: { zone: 'a', ...spec } };
      },
      reconcile: ({ parent: { spec } }) => ({ children: [configMap('a', { size: `${spec.size}`, zone: spec.zone })] }),
      ...overrides,
    });

  test('refuses, defaults and compares with the last spec that it accepted, before any other hook runs', async () => {
    const finalized = [];
    const it = await scene(cluster, proxy, guarded({ finalize: ({ parent }) => void finalized.push(parent.spec) }));
    const refused = await it.want({ size: 0 });
    expect([refused.stalled.message, refused.childWrites, refused.parent.metadata.finalizers]).toEqual([
      'Too small.',
      [],
      undefined,
    ]);
    await it.want({ size: 5 });
    expect((await it.reconcile()).writes).toEqual([]);
    for (const size of [3, 4]) expect((await it.want({ size })).stalled.message).toBe('Too small.');
    expect((await it.get('ConfigMap', 'a')).data).toEqual({ size: '5', zone: 'a' });
    await cluster.client.delete(await it.parent());
    await it.reconcile();
    expect(finalized).toEqual([{ size: 5, zone: 'a' }]);
  });

  test('keeps what it filled in through later edits, and when a webhook takes over', async () => {
    const zones = ['a', 'b', 'c'];
    const fn = guarded({ admit: ({ parent: { spec } }) => ({ spec: { zone: zones.shift(), ...spec } }) });
    const it = await scene(cluster, proxy, fn);
    for (const size of [1, 2]) await it.want({ size });
    await startInstance(guarded({ admit: undefined }), proxy).notify(await it.setSpec({ size: 3 }));
    expect((await it.get('ConfigMap', 'a')).data).toEqual({ size: '3', zone: 'a' });
  });

  test('gives no defaults to a parent that has its children already', async () => {
    const it = await scene(cluster, proxy, guarded({ admit: undefined }));
    const { parent } = await it.want({ size: 5 });
    await startInstance(guarded(), proxy).notify(parent);
    expect([(await it.get('ConfigMap', 'a')).data, conditionOf(await it.parent(), 'Synced').status]).toEqual([
      { size: '5' },
      'True',
    ]);
  });
});
