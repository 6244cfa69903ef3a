import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { useCluster } from '../support/cluster.ts';
import {
  cloudEvent,
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  object,
  scene,
  service,
  startInstance,
  THING,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

describe('on a real API server', () => {
  const cluster = useCluster();
  const proxy = useProxy(cluster);
  beforeAll(() => installThings(cluster));

  describe('an object that exists is never taken for absent', () => {
    test('a StatefulSet that is already there is adopted in place', async () => {
      const it = await scene(cluster, proxy);
      const { metadata } = await it.given(workload('StatefulSet', 'db'));
      const { status, synced } = await it.desire([workload('StatefulSet', 'db', { spec: { replicas: 3 } })]);
      expect([status, synced.status]).toEqual([204, 'True']);
      expect(await it.get('StatefulSet', 'db')).toMatchObject({
        metadata: { uid: metadata.uid, ownerReferences: [{ kind: 'Thing', controller: true }] },
        spec: { replicas: 3 },
      });
    });

    test.each([
      ['a 500', { code: 500 }],
      ['a reset', 'reset'],
      ['a 404 from a proxy', { code: 404, text: 'no route' }],
      ['a 404 that names no object', { code: 404 }],
      ['a 200 that is not JSON', { code: 200, text: '<html>' }],
    ])('a read that fails with %s changes nothing and answers 503', async (_, fault) => {
      const it = await scene(cluster, proxy);
      await it.desire([workload('StatefulSet', 'db'), configMap('old')]);
      proxy.intercept = ({ method, path }) =>
        method === 'GET' && path.endsWith('/statefulsets/db') ? fault : undefined;
      const children = [workload('StatefulSet', 'db', { spec: { replicas: 3 } }), configMap('new')];
      const { status, writes } = await it.desire(children);
      expect([status, writes]).toEqual([503, []]);
      proxy.intercept = undefined;
      expect((await it.reconcile()).synced.status).toBe('True');
      expect(await it.get('ConfigMap', 'old')).toBeUndefined();
    });

    test('a function that catches a failed read cannot prune on the strength of it', async () => {
      const reconcile = async ({ get }) => ({
        children: (await get('Secret', 'switch').catch(() => undefined)) ? [configMap('kept')] : [],
      });
      const it = await scene(
        cluster,
        proxy,
        thingFunction({ owns: [kind('ConfigMap')], reads: [kind('Secret')], reconcile }),
      );
      await it.given(object('Secret', 'switch'));
      await it.want({});
      proxy.intercept = ({ path }) => (path.endsWith('/secrets/switch') ? { code: 500 } : undefined);
      expect(await it.reconcile()).toMatchObject({ status: 503, writes: [] });
      expect(await it.get('ConfigMap', 'kept')).toBeDefined();
    });
  });

  describe('a missing CRD is never a crash', () => {
    test("the parent's is named with the way to install it, and works once it appears", async () => {
      const fn = thingFunction({ resource: { ...THING, kind: 'Early' } });
      const instance = startInstance(fn, proxy);
      const parent = {
        apiVersion: fn.resource.apiVersion,
        kind: 'Early',
        metadata: { namespace: 'default', name: 'a' },
        spec: {},
      };
      await instance.app.start();
      expect(instance.logs[0].message).toMatch(/earlies\.test\.stillpoint\.dev.*stillpoint crd/);
      expect(await instance.notify(parent)).toMatchObject({ status: 503, text: instance.logs[0].message });
      expect((await instance.send(cloudEvent('dev.knative.sources.ping'))).status).toBe(503);
      await cluster.installCrd(crdOf(fn));
      await cluster.client.create(parent);
      expect((await instance.notify(parent)).status).toBe(204);
      expect(instance.logs.at(-1).outcome).toBe('unchanged');
    });

    test("a child's fails only the parents that want it, and works once it appears", async () => {
      const late = customKind('Latecomer');
      const fn = thingFunction({ owns: [late, kind('ConfigMap')] });
      const [wanting, other] = [await scene(cluster, proxy, fn), await scene(cluster, proxy, fn)];
      const instance = wanting.instance();
      const parent = await wanting.setSpec({
        result: JSON.stringify({ children: [configMap('a'), { ...late, metadata: { name: 'one' } }] }),
      });
      expect(await instance.notify(parent)).toMatchObject({
        status: 503,
        text: expect.stringMatching(/Latecomer.*Install its CRD/),
      });
      expect(await wanting.get('ConfigMap', 'a')).toBeUndefined();
      expect((await other.desire([configMap('a')])).synced.status).toBe('True');
      await cluster.installCrd(customResourceDefinition('Latecomer'));
      expect((await instance.notify(parent)).status).toBe(204);
      expect(await wanting.get(late, 'one')).toBeDefined();
    });
  });

  describe('a stale resourceVersion is never sent twice', () => {
    test.each(['dry run', 'write'])(
      'a Service deleted between our read and our %s is created again',
      async (moment) => {
        const it = await scene(cluster, proxy);
        await it.desire([service('web', { selector: { dropped: 'soon' } })]);
        const { uid } = (await it.get('Service', 'web')).metadata;
        proxy.intercept = async ({ method, path, dryRun }) => {
          if (method !== 'PATCH' || !path.endsWith('/services/web') || dryRun !== (moment === 'dry run')) return;
          proxy.intercept = undefined;
          await it.remove('Service', 'web');
        };
        const { status, synced } = await it.desire([service('web', { ports: [{ port: 81 }] })]);
        expect([status, synced.status]).toEqual([204, 'True']);
        const { metadata, spec } = await it.get('Service', 'web');
        expect(metadata.uid).not.toBe(uid);
        expect(spec.ports).toMatchObject([{ port: 81 }]);
      },
    );

    test.each([
      configMap('x'),
      service('x'),
      object('Secret', 'x'),
      object('ServiceAccount', 'x'),
      object('Role', 'x'),
      object('NetworkPolicy', 'x', { spec: { podSelector: {} } }),
      ...['Deployment', 'StatefulSet', 'DaemonSet', 'Job'].map((type) => workload(type, 'x')),
    ])("a new parent's blind create does not overwrite a $kind that another controls", async (child) => {
      const it = await scene(cluster, proxy);
      const owner = { apiVersion: 'v1', kind: 'Pod', name: 'other', uid: 'u', controller: true };
      const before = await it.given({ ...child, metadata: { name: 'x', ownerReferences: [owner] } });
      expect((await it.desire([child])).synced.reason).toBe('ControlledByAnother');
      expect(await it.get(child.kind, 'x')).toEqual(before);
    });
  });

  test('generated workloads with zeros, empties and respelled quantities are silent the second time', async () => {
    const some = (fields) => fc.record(fields, { requiredKeys: [] });
    const one = (...values) => fc.constantFrom(...values);
    const probe = some({
      initialDelaySeconds: one(0, 5),
      timeoutSeconds: one(0, 2),
      periodSeconds: one(0, 7),
      failureThreshold: one(0, 1),
    }).map((fields) => ({ tcpSocket: { port: 80, host: '' }, ...fields }));
    const container = some({
      readinessProbe: probe,
      livenessProbe: probe,
      env: one(
        [],
        null,
        [{ name: 'A', value: '' }],
        [{ name: 'P', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
      ),
      args: one([], ['']),
      ports: one([], [{ containerPort: 80, hostPort: 0, protocol: '' }]),
      resources: some({
        requests: some({ cpu: one('1000m', 1, 0.5, '0', '1e0'), memory: one('0.1Gi', '1024Mi', 1e6, '0Mi') }),
      }),
      securityContext: some({ runAsUser: one(0), privileged: one(false), capabilities: one({}, { add: [] }) }),
      stdin: one(false),
      workingDir: one(''),
      imagePullPolicy: one('', 'Always'),
    });
    const pod = some({
      hostNetwork: one(false),
      automountServiceAccountToken: one(false),
      terminationGracePeriodSeconds: one(0),
      nodeSelector: one({}, null),
      tolerations: one([], [{ operator: 'Exists', value: '' }]),
      affinity: one({}, { podAntiAffinity: {} }),
      serviceAccountName: one(''),
      volumes: one([], [{ name: 'v', emptyDir: {} }], [{ name: 'v', emptyDir: { sizeLimit: '0.5Gi', medium: '' } }]),
    });
    const spec = some({ minReadySeconds: one(0), revisionHistoryLimit: one(0) });
    const arbitrary = fc.tuple(one('Deployment', 'StatefulSet', 'DaemonSet'), fc.record({ container, pod, spec }));
    const children = fc
      .sample(arbitrary, { seed: 20_261_225, numRuns: 60 })
      .map(([type, parts], index) => workload(type, `w${index}`, parts));

    const it = await scene(cluster, proxy);
    expect((await it.desire(children)).synced).toMatchObject({ status: 'True' });
    // Some needless writes appear only once the clock has entered another second.
    await sleep(1100);
    const { requests } = await it.reconcile();
    expect(requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    const reads = requests.map(({ path }) => path).filter((path) => path.includes('/namespaces/'));
    expect(reads).toHaveLength(new Set(children.map((child) => child.kind)).size + 1);
    expect(new Set(reads).size).toBe(reads.length);

    // Receipts must not be all that keeps it quiet.
    await cluster.client.patch(it.parentRef, { status: { stillpoint: { children: null } } }, { subresource: 'status' });
    const again = await it.reconcile();
    expect(again.requests.filter(({ dryRun }) => dryRun)).toHaveLength(children.length);
    expect(again.childWrites).toEqual([]);
  });

  test('anti-affinity ends as exactly the desired lists, in any order of edits', async () => {
    const term = (topologyKey) => ({ topologyKey, labelSelector: { matchLabels: { app: 'db' } } });
    const preferred = {
      preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: term('zone') }],
    };
    const required = (...keys) => ({ requiredDuringSchedulingIgnoredDuringExecution: keys.map(term) });
    const states = [
      undefined,
      preferred,
      required('host'),
      { ...preferred, ...required('host') },
      required('rack', 'host'),
    ];
    const it = await scene(cluster, proxy);
    for (const podAntiAffinity of states.flatMap((from) => states.flatMap((to) => (from === to ? [] : [from, to])))) {
      await it.desire([workload('StatefulSet', 'db', { pod: { affinity: podAntiAffinity && { podAntiAffinity } } })]);
      expect((await it.get('StatefulSet', 'db')).spec.template.spec.affinity?.podAntiAffinity).toEqual(podAntiAffinity);
    }
  });

  test("keyed lists follow the desired order, around others' items", async () => {
    const it = await scene(cluster, proxy);
    const withEnv = (names) => [
      workload('Deployment', 'web', { container: { env: [...names].map((name) => ({ name, value: '1' })) } }),
    ];
    const order = async () =>
      (await it.get('Deployment', 'web')).spec.template.spec.containers[0].env.map(({ name }) => name).join('');
    await it.desire(withEnv('ABC'));
    await it.tamper('Deployment', 'web', [
      { op: 'add', path: '/spec/template/spec/containers/0/env/1', value: { name: 'X' } },
    ]);
    for (const names of ['CBA', 'BDCA', 'AB']) {
      await it.desire(withEnv(names));
      expect(await order()).toContain('X');
      expect((await order()).replace('X', '')).toBe(names);
    }
  });
});
