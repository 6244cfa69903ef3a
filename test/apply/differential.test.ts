import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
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

const cluster = useCluster();
const proxy = useProxy(cluster);
const WIDGET = customKind('Widget');
const KINDS = [
  'ConfigMap',
  'Secret',
  'Service',
  'Deployment',
  'StatefulSet',
  'DaemonSet',
  'Job',
  'CronJob',
  'NetworkPolicy',
  'PodDisruptionBudget',
];
const TYPES = [...KINDS.map((name) => kind(name)), WIDGET];
const fn = thingFunction({ owns: TYPES });

beforeAll(async () => {
  await installThings(cluster);
  const text = { type: 'string' };
  const map = { type: 'object', additionalProperties: text };
  const properties = { mode: { ...text, default: 'a' }, map, inner: { type: 'object', properties: { map } } };
  await cluster.installCrd(customResourceDefinition('Widget', { type: 'object', properties }));
});

const oneOf = fc.constantFrom;
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const listOf = (...items) => fc.shuffledSubarray(items);
const merged = (...parts) => fc.tuple(...parts).map((values) => Object.assign({}, ...values));
const texts = some({ a: oneOf('1', '2', ''), 'b.c': oneOf('1', null) });
const selector = oneOf({}, { matchLabels: { a: '1' } }, { matchExpressions: [{ key: 'a', operator: 'Exists' }] });
const handler = oneOf(
  { exec: { command: ['x'] } },
  { httpGet: { port: 1 } },
  { httpGet: { port: 1, path: '/a' } },
  { tcpSocket: { port: 1 } },
);
const amounts = some({ cpu: oneOf('1', '1000m'), memory: oneOf('1Gi') });
const named = (names, fields) =>
  listOf(...names).chain((chosen) => fc.tuple(...chosen.map((name) => fields.map((rest) => ({ name, ...rest })))));

const container = some({
  image: oneOf('app:1', 'app:2', 'app', 'app:latest'),
  imagePullPolicy: oneOf('Always', 'Never', ''),
  args: listOf('a', 'b'),
  env: named(
    ['A', 'B', 'C'],
    oneOf(
      {},
      { value: '' },
      { value: '1' },
      { valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      { valueFrom: { secretKeyRef: { name: 's', key: 'k' } } },
    ),
  ),
  ports: oneOf(
    [],
    [{ containerPort: 1 }],
    [{ name: 'a', containerPort: 1, protocol: 'UDP' }],
    [
      { name: 'a', containerPort: 2 },
      { name: 'b', containerPort: 1 },
    ],
  ),
  resources: some({ limits: amounts, requests: amounts }),
  livenessProbe: merged(handler, some({ initialDelaySeconds: oneOf(0, 5), periodSeconds: oneOf(0, 5) })),
  securityContext: some({ runAsUser: oneOf(0, 1), capabilities: some({ drop: listOf('ALL') }) }),
});
const pod = some({
  serviceAccountName: oneOf('a', 'b', ''),
  hostNetwork: oneOf(false, true),
  nodeSelector: texts,
  initContainers: named(['one', 'two'], oneOf({ image: 'init:1' }, { image: 'init' })),
  volumes: named(
    ['v', 'w'],
    oneOf(
      {},
      { emptyDir: {} },
      { emptyDir: { medium: 'Memory' } },
      { configMap: { name: 'c' } },
      { secret: { secretName: 's' } },
    ),
  ),
  securityContext: some({ fsGroup: oneOf(0, 1) }),
  tolerations: listOf({ operator: 'Exists' }),
});
const workloadOf = (type, spec) => fc.record({ container, pod, spec }).map((parts) => workload(type, 'x', parts));
const withSpec = (type, spec) => spec.map((given) => object(type, 'x', { spec: given }));
const rolling = (other, rollingUpdate) => oneOf({}, { type: other }, { type: 'RollingUpdate' }, { rollingUpdate });
const jobSpec = some({ backoffLimit: oneOf(0, 2), parallelism: oneOf(1, 2) });
const ports = oneOf(
  [{ port: 80 }],
  [{ port: 81 }],
  [{ name: 'a', port: 80, targetPort: 'a' }],
  [
    { name: 'b', port: 81 },
    { name: 'a', port: 80, protocol: '' },
  ],
);

// `replicas` is always given, because dropping it is meant to keep the number.
const CHILDREN = [
  some({ data: texts, binaryData: some({ z: oneOf('AA==') }) }).map((fields) => object('ConfigMap', 'x', fields)),
  some({ stringData: texts, type: oneOf('Opaque', 'example.com/a') }).map((fields) => object('Secret', 'x', fields)),
  withSpec(
    'Service',
    merged(
      fc.record({ ports }),
      some({ selector: texts, sessionAffinity: oneOf('None', 'ClientIP') }),
      oneOf(
        {},
        { clusterIP: 'None' },
        { type: 'NodePort' },
        { type: 'LoadBalancer' },
        { type: 'LoadBalancer', externalTrafficPolicy: 'Local' },
        { type: 'ExternalName', externalName: 'example.com' },
      ),
    ),
  ),
  workloadOf(
    'Deployment',
    merged(fc.record({ replicas: oneOf(0, 2) }), some({ strategy: rolling('Recreate', { maxSurge: 2 }) })),
  ),
  workloadOf(
    'StatefulSet',
    merged(fc.record({ replicas: oneOf(0, 2) }), some({ updateStrategy: rolling('OnDelete', { partition: 1 }) })),
  ),
  workloadOf('DaemonSet', some({ updateStrategy: rolling('OnDelete', { maxUnavailable: 2 }) })),
  workloadOf('Job', jobSpec).map((job) => ({ ...job, stillpoint: { recreate: true } })),
  withSpec(
    'CronJob',
    workloadOf('Job', jobSpec).map(({ spec }) => ({ schedule: '0 0 1 1 *', jobTemplate: { spec } })),
  ),
  withSpec(
    'NetworkPolicy',
    merged(
      fc.record({ podSelector: selector }),
      some({ ingress: listOf({}), egress: listOf({ ports: [{ port: 1 }] }) }),
    ),
  ),
  withSpec('PodDisruptionBudget', merged(some({ selector }), oneOf({ minAvailable: 0 }, { maxUnavailable: '50%' }))),
  some({ mode: oneOf('b', null), map: texts, inner: some({ map: texts }) }).map((spec) => ({
    ...WIDGET,
    metadata: { name: 'x' },
    spec,
  })),
];

/** Mostly the same objects in both sets, since an edit has more ways to go wrong than a creation. */
const pairs = fc.subarray(CHILDREN, { minLength: 3, maxLength: 5 }).chain((chosen) => {
  const set = fc.tuple(...chosen.map((child) => fc.option(child, { freq: 8 }))).map((all) => all.filter(Boolean));
  return fc.tuple(set, set);
});

const ALLOCATED = /^(clusterIPs?|ipFamil.*|nodePort|healthCheckNodePort|.*controller-uid)$/;

async function objectsIn(it, reduce = (live) => live) {
  const all = await Promise.all(TYPES.map((type) => it.get(type, 'x')));
  return Object.fromEntries(all.filter(Boolean).map((live) => [live.kind, reduce(live)]));
}

/** The server's default stays when the type of strategy changes, and has no effect. */
const isIdle = (key, value) =>
  key === 'rollingUpdate' && ['{"partition":0}', '{"maxUnavailable":1,"maxSurge":0}'].includes(JSON.stringify(value));

/** Of what the server allocates, only the presence can agree. */
const comparable = ({ metadata: _metadata, status: _status, ...content }) =>
  JSON.parse(JSON.stringify(content), (key, value) => {
    if (isIdle(key, value)) return undefined;
    return ALLOCATED.test(key) ? `${value}` === 'None' : value;
  });

test('going from one set of children to another gives what creating it would, or is refused with nothing changed', async () => {
  const outcomes = [];
  for (const [first, second] of fc.sample(fc.noBias(pairs), { seed: 1, numRuns: 15 })) {
    const [edited, fresh] = await Promise.all([scene(cluster, proxy, fn), scene(cluster, proxy, fn)]);
    const story = `from ${JSON.stringify(first)} to ${JSON.stringify(second)}`;
    for (const { synced } of await Promise.all([edited.desire(first), fresh.desire(second)])) {
      expect(synced.status, `${synced.message} ${story}`).toBe('True');
    }
    const before = await objectsIn(edited);
    const { synced } = await edited.desire(second);
    outcomes.push(synced.status);
    if (synced.status === 'True') {
      expect.soft(await objectsIn(edited, comparable), story).toEqual(await objectsIn(fresh, comparable));
    } else {
      expect.soft(synced.message, story).toMatch(/^(Secret|Service) \S+ cannot be changed in (type|spec\.clusterIP)/);
      expect.soft(await objectsIn(edited), story).toEqual(before);
    }
  }
  expect(new Set(outcomes)).toEqual(new Set(['True', 'False']));
});

/** Services under any of three names, which share out the same few node ports in any way. */
const services = fc
  .tuple(
    fc.shuffledSubarray(['x', 'y', 'z'], { minLength: 1 }),
    fc.shuffledSubarray([30001, 30002, 30003, 30004], { minLength: 4 }),
    fc.array(fc.tuple(ports, oneOf('NodePort', 'NodePort', 'LoadBalancer', 'ClusterIP')), { minLength: 3 }),
  )
  .map(([names, nodePorts, specs]) => {
    const left = [...nodePorts];
    return names.map((name, at) => {
      const [given, type] = specs[at];
      const pinned = given.map((port) => (type === 'ClusterIP' ? port : { ...port, nodePort: left.pop() }));
      return object('Service', name, { spec: { type, ports: pinned } });
    });
  });

test('renaming Services and passing node ports between them gives what creating them would', async () => {
  const it = await scene(cluster, proxy, fn);
  const reach = async (children, story) => {
    const { synced } = await it.desire(children);
    expect(synced.status, `${synced.message} ${story}`).toBe('True');
    const all = await cluster.client.list(kind('Service'), { namespace: it.namespace });
    const chosenPorts = ({ spec }) => spec.ports.map(({ nodePort }) => (isPinned(children, nodePort) ? nodePort : 0));
    return all.map((live) => [live.metadata.name, comparable(live), chosenPorts(live)]);
  };
  const isPinned = (children, port) => children.some(({ spec }) => spec.ports.some((one) => one.nodePort === port));
  // A port belongs to the whole cluster, so the two ways take turns. Each fresh set is the next one's start.
  let previous = [];
  for (const next of fc.sample(fc.noBias(services), { seed: 1, numRuns: 12 })) {
    const story = `from ${JSON.stringify(previous)} to ${JSON.stringify(next)}`;
    const edited = await reach(next, story);
    await it.desire([]);
    expect(edited, story).toEqual(await reach(next, story));
    previous = next;
  }
});
