// One object that Helm, a controller, a webhook or an older version of its kind has had a hand in.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { applyChange } from '../../shared/apply/apply.ts';
import { planChange } from '../../shared/apply/change.ts';
import { normalize } from '../../shared/apply/normalize.ts';
import { valueAt } from '../../shared/kube/json.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  object,
  scene,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until, untilAccepted } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const manager = 'stillpoint-test';
const POD = ['spec', 'template', 'spec'];
const APP = [...POD, 'containers', 0];
const deployment = (parts) => workload('Deployment', 'x', parts);
const app = (container) => deployment({ container });
const variables = (...names) => ({ env: names.map((name) => ({ name, value: '1' })) });
const labelled = (source, labels) => ({ ...source, metadata: { ...source.metadata, labels } });
const claim = (storage, more) =>
  object('PersistentVolumeClaim', 'x', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...more },
  });

/** A namespace in which to plan and apply as a reconcile does. After each apply, nothing may be left to do. */
async function place(prefix) {
  const { client } = cluster;
  const namespace = await cluster.namespace(prefix);
  const put = (source) => ({ ...source, metadata: { ...source.metadata, namespace } });
  const get = (source) => client.get(refOf(put(source)));
  const plan = async (source, more) =>
    planChange(client, { desired: normalize(put(source)), live: await get(source), manager, ...more });
  return {
    get,
    plan,
    create: (source, by) => client.create(put(source), { manager: by }),
    applyAs: (source, by) => client.apply(put(source), { manager: by }),
    patch: (source, patch, options) => client.patch(refOf(put(source)), patch, { manager: 'kubectl-edit', ...options }),
    async apply(source, more) {
      await applyChange(client, await plan(source, { isSameDesire: false, ...more }));
      expect(await plan(source, { ...more, isSameDesire: undefined })).toMatchObject({ action: 'none' });
      return get(source);
    },
  };
}

describe.each([
  ['create', 'helm'],
  ['applyAs', 'argocd-controller'],
])('what we stop returning goes, though it was set by %s as %s', (verb, tool) => {
  const probe = { livenessProbe: { httpGet: { port: 1 } } };
  const volume = { volumes: [{ name: 'v', configMap: { name: 'c' } }] };
  const limits = (given) => app({ resources: { limits: given } });
  test.each([
    [
      'a variable',
      app(variables('A', 'B', 'C')),
      app(variables('A', 'B')),
      app(variables('A')),
      [...APP, 'env'],
      variables('A', 'C').env,
    ],
    ['the last variable', app(variables('A')), app(variables('A')), app(), [...APP, 'env'], undefined],
    ['a probe, with its defaults', app(probe), app(probe), app(), [...APP, 'livenessProbe'], undefined],
    ['a volume', deployment({ pod: volume }), deployment({ pod: volume }), app(), [...POD, 'volumes'], undefined],
    [
      'one limit of two',
      limits({ cpu: '1', memory: '1Gi' }),
      limits({ cpu: '1' }),
      app(),
      [...APP, 'resources'],
      { limits: { memory: '1Gi' } },
    ],
    [
      'but not what stood in our empty map',
      limits({ cpu: '1' }),
      app({ resources: {} }),
      app(),
      [...APP, 'resources'],
      { limits: { cpu: '1' } },
    ],
    ['a key', configMap('x', { a: '1', b: '1' }), configMap('x', { a: '1' }), configMap('x'), ['data'], { b: '1' }],
    [
      'but not an immutable field',
      claim('1Gi', { storageClassName: 'a' }),
      claim('1Gi', { storageClassName: 'a' }),
      claim('1Gi'),
      ['spec', 'storageClassName'],
      'a',
    ],
    [
      'a variable, beside a field that needs a repair',
      app(variables('A')),
      app(variables('A')),
      deployment({ spec: { strategy: { type: 'Recreate' } } }),
      [...APP, 'env'],
      undefined,
    ],
  ])('%s', async (_, existing, first, second, path, expected) => {
    const it = await place();
    await it[verb](existing, tool);
    await it.apply(labelled(first, { ours: 'yes' }));
    const live = await it.apply(labelled(second, { ours: 'yes' }));
    expect(valueAt(live, path)).toEqual(expected);
    if (live.kind === 'Deployment') expect(live.metadata.generation).toBeLessThanOrEqual(3);
  });
});

describe('a dropped field', () => {
  test("goes though it had someone else's value when we began to return it", async () => {
    const it = await place();
    await it.apply(configMap('x', { a: '1' }));
    await it.patch(configMap('x'), { data: { b: '1' } });
    await it.apply(configMap('x', { a: '1', b: '1' }));
    expect((await it.apply(configMap('x', { a: '1' }))).data).toEqual({ a: '1' });
  });

  test("stays while another function's patch sets it", async () => {
    const it = await place();
    await it.apply(configMap('x', { a: '1' }));
    await it.applyAs(configMap('x', { a: '1' }), 'stillpoint-other-abc');
    expect((await it.apply(configMap('x'))).data).toEqual({ a: '1' });
  });

  test('restarts no pods unless the function is known to want something new', async () => {
    const it = await place();
    await it.create(app(variables('A')), 'helm');
    await it.applyAs(app(variables('A')), manager);
    for (const isSameDesire of [true, undefined]) expect((await it.plan(app(), { isSameDesire })).action).toBe('none');
    expect((await it.plan(app(), { isSameDesire: false })).differences).toMatchObject([{ before: [{ name: 'A' }] }]);
  });
});

describe('dropping replicas', () => {
  const custom = (name) => (spec) => ({ ...customKind(name), metadata: { name: 'x' }, spec: { a: 1, ...spec } });
  beforeAll(async () => {
    const crd = customResourceDefinition('Fleet');
    const scale = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };
    crd.spec.versions[0].subresources = { scale };
    await cluster.installCrd(crd);
    await cluster.installCrd(customResourceDefinition('Topic'));
  });

  test.each([
    ['keeps the number of a Deployment', (spec) => deployment({ spec }), 5, 5],
    ['keeps the number of a StatefulSet', (spec) => workload('StatefulSet', 'x', { spec }), 5, 5],
    ['keeps the number of a custom kind that scales', custom('Fleet'), 5, 5],
    ['removes it from one that does not', custom('Topic'), 5, undefined],
    ['starts a workload that was at zero', (spec) => deployment({ spec }), 0, 1],
  ])('%s', async (_, make, replicas, expected) => {
    const it = await place();
    await it.apply(make({ replicas }));
    await it.apply(make({}));
    expect((await it.apply(labelled(make({}), { later: 'change' }))).spec.replicas).toBe(expected);
  });
});

describe('what the cluster decided stays', () => {
  test('a claim that has grown, though we may not shrink our own', async () => {
    const it = await place();
    const { client } = cluster;
    const metadata = { name: 'growing' };
    await client.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata,
      provisioner: 'example.com/disk',
      allowVolumeExpansion: true,
    });
    const sized = (storage) => claim(storage, { storageClassName: 'growing' });
    const bind = (storage) =>
      it.patch(sized(), { status: { phase: 'Bound', capacity: { storage } } }, { subresource: 'status' });
    await it.apply(sized('900Mi'));
    await bind('900Mi');
    await it.patch(sized(), { spec: { resources: { requests: { storage: '3G' } } } });
    expect((await it.apply(sized('2Gi'))).spec.resources.requests.storage).toBe('3G');
    expect((await it.apply(sized('3Gi'))).spec.resources.requests.storage).toBe('3Gi');
    await bind('3Gi');
    await expect(it.plan(sized('2Gi'))).rejects.toThrow('spec.resources.requests.storage');
  });

  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] };
  const hook = { name: 'a.example.com', sideEffects: 'None', admissionReviewVersions: ['v1'] };
  const clientConfig = { service: { namespace: 'default', name: 'none' }, caBundle: 'Cg==' };
  test.each([
    [
      'aggregated rules',
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', aggregationRule, rules: [] },
      ['rules'],
      rules,
    ],
    [
      'an injected certificate',
      {
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind: 'ValidatingWebhookConfiguration',
        webhooks: [{ ...hook, clientConfig }],
      },
      ['webhooks', 0, 'clientConfig', 'caBundle'],
      'Y2VydA==',
    ],
  ])('%s', async (_, fields, at, value) => {
    const it = await place();
    const source = { ...fields, metadata: { name: 'filled' } };
    await it.apply(source);
    await it.patch(source, [{ op: 'add', path: `/${at.join('/')}`, value }]);
    expect(valueAt(await it.apply(labelled(source, { later: 'change' })), at)).toEqual(value);
  });
});

describe('a value that a webhook set at creation', () => {
  let serial = 0;
  const prefix = (object, at, text) => ({
    op: 'replace',
    path: `/${at.join('/')}`,
    value: `${text}${valueAt(object, at)}`,
  });
  const CLASS = ['spec', 'volumeClaimTemplates', 0, 'spec', 'storageClassName'];
  const PLACES = {
    Pod: ['spec', 'containers', 0, 'image'],
    Job: [...APP, 'image'],
    Deployment: [...APP, 'image'],
    StatefulSet: CLASS,
    PersistentVolumeClaim: ['spec', 'storageClassName'],
  };
  const ADDITIONS = [
    { op: 'add', path: '/spec/template/spec/tolerations/-', value: { key: 'added' } },
    { op: 'add', path: '/spec/template/spec/nodeSelector/pool', value: 'added' },
  ];
  const pod = (image, more) => object('Pod', 'x', { spec: { containers: [{ name: 'a', image, ...more }] } });

  beforeAll(async () => {
    const { caFile } = cluster.embedded.access;
    const [cert, key] = [readFileSync(caFile), readFileSync(caFile.replace(/crt$/, 'key'))];
    const server = https.createServer({ cert, key }, async (incoming, outgoing) => {
      const { request, ...review } = await json(incoming);
      const text = request.namespace.startsWith('fickle') ? `mirror-${++serial}.` : 'mirror.';
      const removal = request.object.spec.containers?.[0].env
        ? [{ op: 'remove', path: '/spec/containers/0/env/0' }]
        : [];
      const addition = ADDITIONS.find(({ path }) => valueAt(request.object, path.split('/').slice(1, -1)));
      const patch = btoa(
        JSON.stringify(addition ? [addition] : [prefix(request.object, PLACES[request.kind.kind], text), ...removal]),
      );
      const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch };
      outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const resources = ['pods', 'jobs', 'deployments', 'statefulsets', 'persistentvolumeclaims'];
    const configuration = await cluster.client.create({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'mirror' },
      webhooks: [
        {
          name: 'mirror.example.com',
          clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: cert.toString('base64') },
          rules: [{ apiGroups: ['*'], apiVersions: ['v1'], resources, operations: ['CREATE'] }],
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
        },
      ],
    });
    const isMirrored = async (it) => (await it.plan(pod('a:1'))).preview.spec.containers[0].image !== 'a:1';
    const it = await place();
    await untilAccepted(() => isMirrored(it), 'the webhook to be called');
    return async () => {
      await cluster.client.delete(configuration);
      await until(async () => !(await isMirrored(it)), 'the webhook to be forgotten');
      server.close();
    };
  });

  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claim('1Gi', { storageClassName: 'a' }).spec }];
  test.each([
    pod('a:1', variables('REMOVED', 'KEPT')),
    workload('Job', 'x'),
    deployment(),
    workload('StatefulSet', 'x', { spec: { volumeClaimTemplates } }),
    claim('1Gi', { storageClassName: 'a' }),
  ])('stays in a $kind through a change to something else', async (source) => {
    const it = await place();
    const before = await it.apply(source, { recreate: true });
    const after = await it.apply(labelled(source, { later: 'change' }), { recreate: true });
    expect(valueAt(after, PLACES[source.kind])).toMatch(/^mirror\./);
    expect([after.metadata.uid, after.spec]).toEqual([before.metadata.uid, before.spec]);
  });

  test('stays in a list or a map that is applied whole, through an edit of one value', async () => {
    await installThings(cluster);
    for (const pod of [{ tolerations: [{ key: 'ours' }] }, { nodeSelector: { disk: 'ours' } }]) {
      const it = await scene(cluster, proxy);
      for (const replicas of [1, 2]) await it.desire([deployment({ pod, spec: { replicas } })]);
      const { spec } = await it.get('Deployment', 'x');
      expect([spec.replicas, JSON.stringify(spec.template)]).toEqual([2, expect.stringContaining('added')]);
    }
  });

  test('gives way when the function changes that very field', async () => {
    const it = await place();
    await it.apply(pod('a:1'));
    expect((await it.apply(pod('a:2'))).spec.containers[0].image).toBe('a:2');
  });

  test('stays though the webhook answers differently each time', async () => {
    const it = await place('fickle');
    await it.applyAs(pod('a:1'), manager);
    expect((await it.plan(pod('a:1'), { isSameDesire: true })).action).toBe('none');
  });
});

describe('a CRD that has lost a version', () => {
  test.each([
    ['we last applied in', 'Moved', (it, old) => it.apply(old)],
    [
      'someone else wrote in',
      'Shared',
      async (it, old) => [await it.create(old, 'helm'), await it.apply(labelled(old, { a: 'b' }))],
    ],
  ])('which %s still lets a field go', async (_, name, setUp) => {
    const crd = customResourceDefinition(name);
    const [present] = crd.spec.versions;
    await cluster.installCrd({
      ...crd,
      spec: { ...crd.spec, versions: [present, { ...present, name: 'v0', storage: false }] },
    });
    const it = await place();
    const inVersion = (version, spec) => ({
      apiVersion: `${crd.spec.group}/${version}`,
      kind: name,
      metadata: { name: 'x' },
      spec,
    });
    await setUp(it, inVersion('v0', { size: 1, note: 'a' }));
    await cluster.installCrd(crd);
    await until(
      () =>
        it.get(inVersion('v0')).then(
          () => false,
          () => true,
        ),
      'the old version to go',
    );
    expect((await it.apply(inVersion('v1', { size: 2 }))).spec).toEqual({ size: 2 });
  });
});

describe('recreate', () => {
  const recreate = { recreate: true };

  test('takes no key that someone else has stored', async () => {
    const it = await place();
    const secret = (type, stringData) => object('Secret', 'x', { type, stringData });
    await it.apply(secret('a', { dropped: '1' }));
    await it.apply(secret('b', { ours: '1' }), recreate);
    await it.patch(secret(), { stringData: { theirs: 'key' } });
    await expect(it.plan(secret('c', { ours: '1' }), recreate)).rejects.toThrow(/type.*key theirs.* would be lost/);
  });
  const set = (storage, spec) =>
    workload('StatefulSet', 'x', {
      spec: { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim(storage).spec }], ...spec },
    });

  test("orphans a StatefulSet's pods and claims, and keeps an autoscaler's number", async () => {
    const it = await place();
    const { metadata } = await it.apply(set('1Gi'));
    await it.patch(set(), { spec: { replicas: 4 } }, { subresource: 'scale' });
    const applying = it.apply(set('2Gi'), recreate);
    await until(async () => (await it.get(set()))?.metadata.finalizers?.includes('orphan'), 'an orphaning delete');
    await it.patch(set(), { metadata: { finalizers: null } });
    const live = await applying;
    expect([live.metadata.uid === metadata.uid, live.spec.replicas]).toEqual([false, 4]);
  });

  test('is refused for a StatefulSet that would not find its pods', async () => {
    const it = await place();
    await it.apply(set('1Gi'));
    await it.patch(set(), { status: { replicas: 1 } }, { subresource: 'status' });
    const other = set('1Gi');
    other.spec.selector.matchLabels = other.spec.template.metadata.labels = { app: 'other' };
    await expect(it.plan(other, recreate)).rejects.toThrow(/spec\.selector.*would not match the running pods/);
  });

  test('replaces a claim only until it is bound', async () => {
    const it = await place();
    const classed = (storageClassName) => claim('1Gi', { storageClassName });
    await it.apply(classed('a'));
    expect((await it.plan(classed('b'), recreate)).action).toBe('recreate');
    await it.patch(classed(), { spec: { volumeName: 'disk' } });
    await expect(it.plan(classed('b'), recreate)).rejects.toThrow(/storageClassName.*its data would be lost/);
  });

  test('is refused for a CRD, and for a retained custom resource', async () => {
    const it = await place();
    const region = { type: 'string', 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] };
    const crd = customResourceDefinition('Database', { type: 'object', properties: { region } });
    await cluster.installCrd(crd);
    const widened = { ...crd, spec: { ...crd.spec, scope: 'Cluster' } };
    await expect(it.plan(widened, recreate)).rejects.toThrow(/spec\.scope.*every object of its kind/);
    const metadata = { name: 'x', annotations: { 'stillpoint.dev/keep': 'retained' } };
    const database = (spec) => ({ ...customKind('Database'), metadata, spec });
    await it.apply(database({ region: 'a' }));
    await expect(it.plan(database({ region: 'b' }), recreate)).rejects.toThrow('it is retained');
  });
});
