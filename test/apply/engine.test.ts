import { beforeAll, describe, expect, test } from 'vitest';
import { contentOf } from '../../shared/apply/digest.ts';
import { immutableFields } from '../../shared/apply/refusal.ts';
import { valueAt } from '../../shared/kube/json.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  object,
  scene,
  service,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const GADGET = customKind('Gadget');
const text = { type: 'string' };
const group = (properties, more = {}) => ({ type: 'object', properties, ...more });
const fn = thingFunction({
  owns: [...thingFunction().owns.map(({ apiVersion, kind }) => ({ apiVersion, kind })), GADGET],
});
const gadget = (spec) => ({ ...GADGET, metadata: { name: 'x' }, spec });

beforeAll(async () => {
  await installThings(cluster);
  const schema = group({
    size: { type: 'integer' },
    defaulted: { type: 'integer', default: 7 },
    nullable: { type: 'integer', nullable: true },
    map: { type: 'object', additionalProperties: text },
    list: { type: 'array', items: group({ name: text, note: text }) },
    keyed: {
      type: 'array',
      items: group({ name: text, inner: group({ a: text }) }, { required: ['name'] }),
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['name'],
    },
    loose: group({ a: text }, { nullable: true }),
    source: group({ git: text, oci: text }, { oneOf: [{ required: ['git'] }, { required: ['oci'] }] }),
    auth: group(
      { token: text, password: text, realm: text },
      {
        'x-kubernetes-validations': [
          { rule: '!(has(self.token) && has(self.password))', message: 'token and password exclude each other' },
        ],
      },
    ),
    region: { ...text, 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'pick it once' }] },
  });
  await cluster.installCrd(customResourceDefinition('Gadget', schema));
});

const POD = ['spec', 'template', 'spec'];
const APP = [...POD, 'containers', 0];
const deployment = (parts) => workload('Deployment', 'x', parts);
const mounted = (source) =>
  deployment({
    pod: { volumes: [{ name: 'v', ...source }] },
    container: { volumeMounts: [{ name: 'v', mountPath: '/v' }] },
  });
const env = (valueFrom) => deployment({ container: { env: [{ name: 'A', valueFrom }] } });
const budget = (spec) =>
  object('PodDisruptionBudget', 'x', { spec: { selector: { matchLabels: { a: 'b' } }, ...spec } });
const claim = (storage, more) =>
  object('PersistentVolumeClaim', 'x', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...more },
  });

async function expectSettled(it, outcome) {
  expect(outcome.synced.status, outcome.synced.message).toBe('True');
  await cluster.client.patch(it.parentRef, { status: { stillpoint: { children: null } } }, { subresource: 'status' });
  expect((await it.reconcile()).childWrites).toEqual([]);
}

describe("someone else's field that contradicts ours is removed", () => {
  const key = { name: 'n', key: 'k' };
  test.each([
    [
      'another volume source',
      mounted({ emptyDir: {} }),
      mounted({ configMap: { name: 'c' } }),
      [...POD, 'volumes'],
      [{ name: 'v', configMap: { name: 'c', defaultMode: 420 } }],
    ],
    [
      'a later volume source',
      mounted({ secret: { secretName: 's' } }),
      mounted({ emptyDir: {} }),
      [...POD, 'volumes'],
      [{ name: 'v', emptyDir: {} }],
    ],
    [
      'another env source',
      env({ configMapKeyRef: key }),
      env({ secretKeyRef: key }),
      [...APP, 'env', 0, 'valueFrom'],
      { secretKeyRef: key },
    ],
    [
      'a reference beside our literal',
      env({ secretKeyRef: key }),
      deployment({ container: { env: [{ name: 'A', value: '1' }] } }),
      [...APP, 'env'],
      [{ name: 'A', value: '1' }],
    ],
    [
      'another probe handler, but not its timing',
      deployment({ container: { livenessProbe: { exec: { command: ['x'] }, timeoutSeconds: 9 } } }),
      deployment({ container: { livenessProbe: { httpGet: { port: 1 } } } }),
      [...APP, 'livenessProbe'],
      {
        httpGet: { port: 1, path: '/', scheme: 'HTTP' },
        timeoutSeconds: 9,
        periodSeconds: 10,
        successThreshold: 1,
        failureThreshold: 3,
      },
    ],
    [
      'another hook handler',
      deployment({ container: { lifecycle: { preStop: { exec: { command: ['x'] } } } } }),
      deployment({ container: { lifecycle: { preStop: { tcpSocket: { port: 1 } } } } }),
      [...APP, 'lifecycle'],
      { preStop: { tcpSocket: { port: 1 } } },
    ],
    [
      'a container port of the same name',
      deployment({
        container: {
          ports: [
            { name: 'http', containerPort: 1 },
            { name: 'own', containerPort: 3 },
          ],
        },
      }),
      deployment({ container: { ports: [{ name: 'http', containerPort: 2 }] } }),
      [...APP, 'ports'],
      expect.toSatisfy((ports) => `${ports.map((port) => port.containerPort).sort()}` === '2,3'),
    ],
    [
      'a request above our limit',
      deployment({ container: { resources: { requests: { cpu: '1', memory: '2Gi' } } } }),
      deployment({ container: { resources: { limits: { memory: '1Gi' } } } }),
      [...APP, 'resources'],
      { requests: { cpu: '1' }, limits: { memory: '1Gi' } },
    ],
    [
      'an unnamed Service port',
      service('x'),
      service('x', { ports: [{ port: 81 }] }),
      ['spec', 'ports'],
      [{ port: 81, protocol: 'TCP', targetPort: 81 }],
    ],
    [
      'an unnamed port beside our named one',
      service('x'),
      service('x', { ports: [{ name: 'web', port: 81 }] }),
      ['spec', 'ports'],
      [{ name: 'web', port: 81, protocol: 'TCP', targetPort: 81 }],
    ],
    [
      "a load balancer's ranges",
      service('x', { type: 'LoadBalancer', loadBalancerSourceRanges: ['192.0.2.0/24'] }),
      service('x', { type: 'ClusterIP' }),
      ['spec', 'loadBalancerSourceRanges'],
      undefined,
    ],
    [
      'the defaulted rollingUpdate beside OnDelete',
      workload('StatefulSet', 'x'),
      workload('StatefulSet', 'x', { spec: { updateStrategy: { type: 'OnDelete' } } }),
      ['spec', 'updateStrategy'],
      { type: 'OnDelete' },
    ],
    [
      'the other half of a budget',
      budget({ minAvailable: 1 }),
      budget({ maxUnavailable: 1 }),
      ['spec', 'minAvailable'],
      undefined,
    ],
    [
      'our key in binaryData',
      object('ConfigMap', 'x', { binaryData: { 'a.b': 'AA==', c: 'AA==' } }),
      configMap('x', { 'a.b': '1' }),
      ['binaryData'],
      { c: 'AA==' },
    ],
    [
      'our key in data',
      configMap('x', { a: '1', c: '1' }),
      object('ConfigMap', 'x', { binaryData: { a: 'AA==' } }),
      ['data'],
      { c: '1' },
    ],
    [
      "a CRD's oneOf",
      gadget({ source: { git: 'g' } }),
      gadget({ source: { oci: 'o' } }),
      ['spec', 'source'],
      { oci: 'o' },
    ],
    [
      "a CRD's rule",
      gadget({ auth: { token: 't', realm: 'r' } }),
      gadget({ auth: { password: 'p' } }),
      ['spec', 'auth'],
      { password: 'p', realm: 'r' },
    ],
  ])('%s', async (_, existing, desired, path, expected) => {
    const it = await scene(cluster, proxy, fn);
    const { metadata } = await it.allowAdoption(await it.given(existing));
    await expectSettled(it, await it.desire([desired]));
    const live = await it.get({ apiVersion: desired.apiVersion, kind: desired.kind }, 'x');
    expect(valueAt(live, path)).toEqual(expected);
    expect(live.metadata.uid).toBe(metadata.uid);
    if (desired.kind === 'Deployment') expect(live.metadata.generation).toBe(metadata.generation + 1);
  });

  test('but nothing is claimed when the desired object is invalid by itself', async () => {
    const it = await scene(cluster, proxy, fn);
    const before = await it.given(deployment());
    const { synced, childWrites } = await it.desire([
      deployment({ spec: { replicas: -1, strategy: { type: 'Recreate' } } }),
    ]);
    expect(synced).toMatchObject({ reason: 'Invalid', message: expect.stringContaining('spec.replicas') });
    expect(childWrites.filter(({ code }) => code < 300)).toEqual([]);
    expect(await it.get('Deployment', 'x')).toEqual(before);
  });
});

describe('an edit converges on what a fresh create would give', () => {
  const image = (name) => deployment({ container: { image: name } });
  const policy = [...APP, 'imagePullPolicy'];
  test.each([
    ['a tag that becomes latest', image('r:5000/app:1'), image('r:5000/app'), policy, 'Always'],
    ['latest that becomes a tag', image('app:latest'), image('app:2'), policy, 'IfNotPresent'],
    [
      'a dropped account in a CronJob',
      ...[{ serviceAccountName: 'a' }, {}].map((pod) =>
        object('CronJob', 'x', {
          spec: { schedule: '0 0 1 1 *', jobTemplate: { spec: workload('Job', 'x', { pod }).spec } },
        }),
      ),
      ['spec', 'jobTemplate', ...POD, 'serviceAccountName'],
      undefined,
    ],
    [
      'an emptied emptyDir',
      mounted({ emptyDir: { medium: 'Memory' } }),
      mounted({ emptyDir: {} }),
      [...POD, 'volumes', 0, 'emptyDir'],
      {},
    ],
    [
      'an emptied selector',
      budget({ minAvailable: 1 }),
      budget({ minAvailable: 1, selector: {} }),
      ['spec', 'selector'],
      {},
    ],
    ['a null label', configMap('x', { a: '1' }), configMap('x', { a: null, b: '' }), ['data'], { b: '' }],
    [
      'two aliases for one address',
      deployment(),
      deployment({ pod: { hostAliases: ['a', 'b'].map((name) => ({ ip: '192.0.2.1', hostnames: [name] })) } }),
      [...POD, 'hostAliases'],
      [{ ip: '192.0.2.1', hostnames: ['a', 'b'] }],
    ],
    [
      'nulls in a custom resource',
      gadget({ size: 1, map: { 'a.b': '1' } }),
      gadget({
        size: null,
        defaulted: null,
        nullable: null,
        map: { 'a.b': null, c: '1' },
        list: [{ name: 'n', note: null }],
      }),
      ['spec'],
      { defaulted: 7, nullable: null, map: { c: '1' }, list: [{ name: 'n' }] },
    ],
    [
      'a null object in a custom resource',
      gadget({ map: { a: '1' } }),
      gadget({ map: null, list: null }),
      ['spec'],
      { defaulted: 7 },
    ],
    ['an emptied map', gadget({ map: { a: '1' } }), gadget({ map: {} }), ['spec', 'map'], {}],
    ['a map of nothing but nulls', gadget({ map: { a: '1' } }), gadget({ map: { a: null } }), ['spec', 'map'], {}],
    [
      'an emptied struct of a built-in kind',
      deployment({ container: { securityContext: { runAsUser: 1 } } }),
      deployment({ container: { securityContext: {} } }),
      [...APP, 'securityContext'],
      {},
    ],
    ['an emptied nullable object', gadget({ loose: { a: '1' } }), gadget({ loose: {} }), ['spec', 'loose'], {}],
    [
      'an object emptied inside a list',
      gadget({ keyed: [{ name: 'n', inner: { a: '1' } }] }),
      gadget({ keyed: [{ name: 'n', inner: {} }] }),
      ['spec', 'keyed'],
      [{ name: 'n', inner: {} }],
    ],
    ['an emptied spec', gadget({ size: 1 }), gadget({}), ['spec'], { defaulted: 7 }],
    [
      'a NodePort that becomes ClusterIP',
      service('x', { type: 'NodePort' }),
      service('x'),
      ['spec', 'ports'],
      [{ port: 80, protocol: 'TCP', targetPort: 80 }],
    ],
  ])('%s', async (_, first, second, path, expected) => {
    const it = await scene(cluster, proxy, fn);
    expect((await it.desire([first])).synced).toMatchObject({ status: 'True' });
    await expectSettled(it, await it.desire([second]));
    expect(valueAt(await it.get({ apiVersion: first.apiVersion, kind: first.kind }, 'x'), path)).toEqual(expected);
  });

  test('a pull policy that someone chose is left alone', async () => {
    const it = await scene(cluster, proxy, fn);
    await it.given(deployment({ container: { imagePullPolicy: 'Never' } }));
    await it.desire([image('app:latest')]);
    expect(valueAt(await it.get('Deployment', 'x'), policy)).toBe('Never');
  });
});

test('a claim template that is refused as a whole field, as by Kubernetes 1.37, is narrowed to what changed', () => {
  const [live, desired] = ['1Gi', '2Gi'].map((storage) =>
    workload('StatefulSet', 'x', { spec: { volumeClaimTemplates: [{ spec: claim(storage).spec }] } }),
  );
  const cause = { field: 'spec.volumeClaimTemplates', message: 'Invalid value: [{"spec":{}}]: field is immutable' };
  expect(immutableFields(desired, live, cause)).toEqual([
    'spec.volumeClaimTemplates[0].spec.resources.requests.storage',
  ]);
});

describe('a refused change names its field and leaves every child as it was', () => {
  const claims = (storage) =>
    workload('StatefulSet', 'x', {
      spec: {
        replicas: storage.length,
        volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim(storage).spec }],
      },
    });
  test.each([
    ['spec.volumeClaimTemplates[0].spec.resources.requests.storage', claims('1Gi'), claims('20Gi')],
    [
      'spec.podManagementPolicy',
      workload('StatefulSet', 'x'),
      workload('StatefulSet', 'x', { spec: { podManagementPolicy: 'Parallel' } }),
    ],
    ['spec.template', workload('Job', 'x'), workload('Job', 'x', { container: { image: 'other' } })],
    ['spec.clusterIPs[0]', service('x'), service('x', { clusterIP: 'None' })],
    ['type', object('Secret', 'x'), object('Secret', 'x', { type: 'example.com/other' })],
    ['spec.clusterIP', service('x', { clusterIP: 'None' }), service('x')],
    ['spec.region', gadget({ region: 'a' }), gadget({ region: 'b' })],
  ])('%s', async (field, first, second) => {
    const it = await scene(cluster, proxy, fn);
    await it.desire([configMap('beside', { a: '1' }), configMap('dropped'), first]);
    const { status, synced, stalled, childWrites } = await it.desire([
      configMap('beside', { a: '2' }),
      configMap('new'),
      second,
    ]);
    expect([status, synced.reason, stalled.status, childWrites]).toEqual([204, 'ImmutableField', 'True', []]);
    expect(synced.message).toContain(`${first.kind} ${it.namespace}/x cannot be changed in ${field} (`);
    expect(synced.message.length).toBeLessThan(500);
  });

  test('a claim fails alone, since a cluster must be operable while one volume cannot be changed', async () => {
    const it = await scene(cluster, proxy, fn);
    await it.desire([configMap('beside', { a: '1' }), claim('1Gi', { storageClassName: 'a' })]);
    const { synced } = await it.desire([configMap('beside', { a: '2' }), claim('1Gi', { storageClassName: 'b' })]);
    expect([synced.reason, (await it.get('ConfigMap', 'beside')).data]).toEqual(['ImmutableField', { a: '2' }]);
    expect(synced.message).toContain('cannot be changed in spec.storageClassName (');
  });

  test('unless the child is safe to recreate', async () => {
    const it = await scene(cluster, proxy, fn);
    const job = (image, spec) => workload('Job', 'x', { container: { image }, spec, stillpoint: { recreate: true } });
    await it.desire([job('a')]);
    const { uid } = (await it.get('Job', 'x')).metadata;
    expect((await it.desire([job('b', { backoffLimit: -1 })])).synced.reason).toBe('Invalid');
    expect((await it.get('Job', 'x')).metadata.uid).toBe(uid);
    await expectSettled(it, await it.desire([job('b')]));
    const live = await it.get('Job', 'x');
    expect([live.metadata.uid === uid, valueAt(live, [...APP, 'image'])]).toEqual([false, 'b']);
  });

  test.each([
    ['a misspelt field', deployment({ spec: { replicaz: 2 } }), 'replicaz'],
    ['a wrong type', deployment({ spec: { replicas: 'two' } }), 'replicas'],
    ['a bad name', configMap('Not_A_Name'), 'metadata.name'],
    ['a bad quantity', deployment({ container: { resources: { limits: { cpu: 'lots' } } } }), 'quantities'],
  ])('%s is permanent, and so answered with 2xx', async (_, child, word) => {
    const it = await scene(cluster, proxy, fn);
    const { status, synced, parent } = await it.desire([child]);
    expect([status, synced.reason, parent.status.stillpoint.due]).toEqual([204, 'Invalid', undefined]);
    expect(synced.message).toMatch(new RegExp(`^${child.kind} .*${word}`));
  });
});

describe('what client-side apply set', () => {
  test('becomes ours, except the number of replicas', async () => {
    const it = await scene(cluster, proxy, fn);
    const withEnv = (...names) => ({ container: { env: names.map((name) => ({ name, value: '1' })) } });
    await cluster.kubectl(
      ['apply', '-n', it.namespace, '-f', '-'],
      JSON.stringify(deployment({ ...withEnv('A', 'B'), spec: { replicas: 4 } })),
    );
    await it.desire([deployment(withEnv('A', 'B'))]);
    await expectSettled(it, await it.desire([deployment(withEnv('A'))]));
    const live = await it.get('Deployment', 'x');
    expect([valueAt(live, [...APP, 'env']), live.spec.replicas]).toEqual([[{ name: 'A', value: '1' }], 4]);
  });

  test("stays kubectl's where it cannot be removed", async () => {
    const it = await scene(cluster, proxy, fn);
    await cluster.kubectl(
      ['apply', '-n', it.namespace, '-f', '-'],
      JSON.stringify(claim('1Gi', { storageClassName: 'fast' })),
    );
    const before = contentOf(await it.allowAdoption(await it.get('PersistentVolumeClaim', 'x')));
    await expectSettled(it, await it.desire([claim('1Gi')]));
    expect((await it.get('PersistentVolumeClaim', 'x')).spec).toEqual(before.spec);
  });
});

test('text that YAML would fold or refuse arrives as written', async () => {
  const it = await scene(cluster, proxy, fn);
  const data = { a: 'x\u0085y\u2028z', b: '\u007f\u0090\uffff\ufeff\u0000', c: '😀: #"\\' };
  await expectSettled(it, await it.desire([configMap('x', data)]));
  expect((await it.get('ConfigMap', 'x')).data).toEqual(data);
});

test("a claim's blank volumeName does not fight the binder", async () => {
  const it = await scene(cluster, proxy, fn);
  await it.desire([claim('1Gi', { volumeName: '' })]);
  await it.tamper('PersistentVolumeClaim', 'x', { spec: { volumeName: 'bound' } });
  expect(await it.reconcile()).toMatchObject({ childWrites: [], synced: { status: 'True' } });
});

test('a claim that waits for its first pod does not hold that pod back', async () => {
  const type = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' };
  const late = { provisioner: 'example.com/disk', volumeBindingMode: 'WaitForFirstConsumer' };
  await cluster.client.create({ ...type, metadata: { name: 'late' }, ...late });
  const it = await scene(cluster, proxy, thingFunction({ reads: [{ ...type, anywhere: true }] }));
  const data = claim('1Gi', { storageClassName: 'late' });
  const { ready } = await it.desire([data, configMap('next', {}, { stillpoint: { after: [data] } })]);
  expect([ready.status, !!(await it.get('ConfigMap', 'next'))]).toEqual(['True', true]);
  expect((await it.reconcile()).writes).toEqual([]);
});

test('a spec with an integer that JavaScript would round is refused by name', async () => {
  const it = await scene(cluster, proxy, fn);
  const { synced } = await it.want({ limit: 2 ** 60 });
  expect(synced).toMatchObject({ reason: 'InvalidSpec', message: expect.stringContaining('spec.limit is an integer') });
});

describe('a child is not deleted to be recreated', () => {
  const recreate = { stillpoint: { recreate: true } };

  test('if admission would refuse the new one', async () => {
    const it = await scene(cluster, proxy, thingFunction({ owns: [kind('Pod')] }));
    const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
    await cluster.client.patch({ ...kind('Namespace'), name: it.namespace }, { metadata: { labels } });
    const pod = (image, more) =>
      object('Pod', 'x', { spec: { containers: [{ name: 'a', image }], ...more }, ...recreate });
    await it.desire([pod('a:1')]);
    expect((await it.desire([pod('a:latest')])).synced.status).toBe('True');
    const { uid } = (await it.get('Pod', 'x')).metadata;
    expect((await it.desire([pod('a:latest', { hostPID: true })])).synced.message).toContain('PodSecurity');
    expect((await it.get('Pod', 'x')).metadata.uid).toBe(uid);
  });

  test('if another holds the address that it asks for', async () => {
    const it = await scene(cluster, proxy, fn);
    const { clusterIP } = (await it.given(service('other'))).spec;
    await it.desire([{ ...service('x', { clusterIP: 'None' }), ...recreate }]);
    await it.desire([{ ...service('x', { clusterIP }), ...recreate }]);
    expect((await it.get('Service', 'x')).spec.clusterIP).toBe('None');
    await expectSettled(it, await it.desire([{ ...service('x'), ...recreate }]));
    expect((await it.get('Service', 'x')).spec.clusterIP).toMatch(/^10\./);
  });
});

test("a Service's own node port does not stand in the way of a repair", async () => {
  const it = await scene(cluster, proxy, fn);
  const { spec } = await it.allowAdoption(await it.given(service('x', { type: 'NodePort' })));
  const ports = [{ port: 81, nodePort: spec.ports[0].nodePort }];
  await expectSettled(it, await it.desire([service('x', { type: 'NodePort', clusterIP: spec.clusterIP, ports })]));
  expect((await it.get('Service', 'x')).spec.ports).toMatchObject(ports);
});

test('a node port that someone moved to another port comes back with ours', async () => {
  const it = await scene(cluster, proxy, fn);
  const desired = service('x', { type: 'NodePort', ports: [{ name: 'web', port: 80 }] });
  await it.desire([desired]);
  const { spec } = await it.tamper('Service', 'x', [{ op: 'replace', path: '/spec/ports/0/port', value: 81 }]);
  await expectSettled(it, await it.reconcile());
  expect((await it.get('Service', 'x')).spec.ports).toMatchObject([{ port: 80, nodePort: spec.ports[0].nodePort }]);
});
