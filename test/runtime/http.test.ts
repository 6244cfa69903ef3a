import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { MAX_EVENTS_IN_FLIGHT } from '../../shared/runtime/in-flight.ts';
import { useCluster } from '../support/cluster.ts';
import {
  cloudEvent,
  configMap,
  installThings,
  kind,
  refEvent,
  resourceEvent,
  scene,
  startInstance,
  THING,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const REF = 'dev.knative.apiserver.ref.update';
const { apiVersion } = thingFunction().resource;
const thingRef = (name, namespace = 'default') => ({ apiVersion, kind: 'Thing', namespace, name });
const structured = (envelope, type = 'application/cloudevents+json') => ({
  headers: { 'content-type': type },
  body: JSON.stringify(envelope),
});
const ENVELOPE = { specversion: '1.0', id: '1', source: 'test', type: REF };

describe("the events captured from Knative's source and broker", () => {
  const folder = new URL('../fixtures/events/', import.meta.url);
  const example = (resource, owns) =>
    thingFunction({ resource: { ...THING, group: 'example.com', ...resource }, owns });
  const functions = [
    example({ kind: 'Widget' }, [kind('StatefulSet')]),
    example({ kind: 'ClusterWidget', scope: 'Cluster' }, []),
    example({ kind: 'Redis', plural: 'redis' }, []),
  ];
  beforeAll(() => Promise.all(functions.map((fn) => cluster.installCrd(crdOf(fn)))));

  test.each(readdirSync(folder))('%s reaches its parent and no other', async (file) => {
    const {
      headers: { 'content-length': _length, ...headers },
      body,
    } = JSON.parse(readFileSync(new URL(file, folder), 'utf8'));
    const reconciled = [];
    for (const fn of functions) {
      const instance = startInstance(fn, proxy);
      expect(await instance.send({ headers, body: body && JSON.stringify(body) })).toMatchObject({
        status: 204,
        text: '',
      });
      reconciled.push(...instance.logs.map(({ parent }) => parent));
    }
    const { name, namespace, ownerReferences } = body?.metadata ?? body ?? {};
    const controller = ownerReferences?.find((owner) => owner.controller);
    const isParent = body?.apiVersion === 'example.com/v1';
    const expected = controller
      ? [`Widget demo/${controller.name}`]
      : isParent
        ? [`${body.kind} ${namespace ? `${namespace}/` : ''}${name}`]
        : [];
    expect(reconciled).toEqual(expected);
  });
});

test.each([
  ['structured', (data) => structured({ ...ENVELOPE, data })],
  [
    'structured, with a charset',
    (data) => structured({ ...ENVELOPE, data }, 'Application/CloudEvents+JSON;charset=UTF-8'),
  ],
  ['structured, in base64', (data) => structured({ ...ENVELOPE, data_base64: btoa(JSON.stringify(data)) })],
  ['binary, with a charset', (data) => cloudEvent(REF, data, { 'content-type': 'application/json;charset=UTF-8' })],
  ['binary, indented', (data) => ({ ...cloudEvent(REF, data), body: `\n ${JSON.stringify(data, null, 2)}` })],
])('an event is understood %s', async (_, toEvent) => {
  const it = await scene(cluster, proxy);
  await it.setSpec({});
  expect((await it.send(toEvent(it.parentRef))).synced.status).toBe('True');
});

test.each([
  ['no CloudEvent', { headers: {}, body: '{}' }],
  ['no id', structured({ ...ENVELOPE, id: undefined, data: thingRef('a') })],
  ['another specversion', cloudEvent(REF, thingRef('a'), { 'ce-specversion': '0.1' })],
  ['a batch', structured([], 'application/cloudevents-batch+json')],
  ['no data', cloudEvent(REF)],
  ['broken JSON', { ...cloudEvent(REF, {}), body: '{"password": hunter2' }],
  ['a path for a name', cloudEvent(REF, thingRef('../../secrets/x'))],
  ['a path for a namespace', cloudEvent(REF, thingRef('a', '../x'))],
  ['no namespace', cloudEvent(REF, thingRef('a', ''))],
  ['a child with no namespace', cloudEvent(REF, { ...kind('ConfigMap'), name: 'a' })],
  ['endless nesting', { ...cloudEvent(REF, {}), body: `{"a":${'['.repeat(500_000)}${']'.repeat(500_000)}}` }],
])('%s is answered with a short 400, and no request', async (_, event) => {
  const { status, text } = await startInstance(thingFunction(), proxy).send(event);
  expect([status, proxy.requests]).toEqual([400, []]);
  expect(text).toSatisfy((body) => body.length > 0 && body.length < 512 && !body.includes('hunter2'));
});

test.each([
  ['another type', cloudEvent('com.example.order', { a: 1 })],
  ['another kind', cloudEvent(REF, { ...thingRef('a'), kind: 'Other' })],
  ['the same kind in another group', cloudEvent(REF, { ...thingRef('a'), apiVersion: 'other.dev/v1' })],
  [
    "another function's timer",
    cloudEvent('dev.stillpoint.reconcile', thingRef('a'), { 'ce-stillpointfunction': 'other' }),
  ],
  ["someone else's ping", cloudEvent('dev.knative.sources.ping', { message: 'hi' })],
  ['an unwatched namespace', cloudEvent(REF, thingRef('a', 'elsewhere'))],
  ['an object that is not ours', resourceEvent(configMap('a', {}, { metadata: { namespace: 'default' } }))],
])('%s is answered with an empty 2xx, and no request', async (_, event) => {
  const instance = startInstance(thingFunction(), proxy, { env: { STILLPOINT_WATCH_NAMESPACES: 'default' } });
  expect(await instance.send(event)).toMatchObject({ status: 204, text: '' });
  expect(proxy.requests).toEqual([]);
});

test('no event causes a 5xx, or a request for anything but what it names', async () => {
  const junk = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.string({ unit: 'binary' }),
    fc.constantFrom('..', '.', 'a/b', 'a?watch=1', 'a#b', '%2e%2e', 'a\\b', '\ud800', 'a b'),
  );
  const or = (value) => fc.oneof({ arbitrary: fc.constant(value), weight: 4 }, { arbitrary: junk, weight: 1 });
  const name = fc.oneof(or('a'), junk);
  const owner = fc.record({ apiVersion: or(apiVersion), kind: or('Thing'), name, controller: or(true) });
  const labels = fc.record({ 'stillpoint.dev/function': or('things') });
  const metadata = fc.record({
    name,
    namespace: or('default'),
    labels,
    annotations: fc.record({ 'stillpoint.dev/parent': junk }),
    ownerReferences: fc.oneof(fc.array(owner, { maxLength: 2 }), junk),
  });
  const target = fc
    .constantFrom({ apiVersion, kind: 'Thing' }, kind('ConfigMap'))
    .chain((type) => fc.record({ apiVersion: or(type.apiVersion), kind: or(type.kind) }));
  const timers = fc.array(fc.record({ name, namespace: or('default'), due: or('2020-01-01T00:00:00.001Z') }), {
    maxLength: 2,
  });
  const data = fc
    .tuple(target, fc.record({ name, namespace: or('default'), metadata, timers, cause: junk }))
    .map(([a, b]) => ({ ...a, ...b }));
  const type = fc.constantFrom(
    REF,
    'dev.knative.apiserver.resource.add',
    'dev.knative.apiserver.resource.delete',
    'dev.stillpoint.reconcile',
    'dev.stillpoint.timer',
  );
  const envelope = fc.record({
    specversion: fc.constant('1.0'),
    id: or('1'),
    source: or('s'),
    type,
    time: or(undefined),
    traceparent: junk,
    stillpointfunction: or('things'),
    data: fc.oneof(data, data, data, junk),
  });

  const instance = startInstance(thingFunction({ owns: [kind('ConfigMap')] }), proxy);
  const codes = new Set();
  await fc.assert(
    fc.asyncProperty(envelope, fc.boolean(), async (event, isStructured) => {
      proxy.reset();
      const { status } = await instance.send(
        isStructured
          ? structured(event)
          : cloudEvent(event.type, event.data ?? {}, { 'ce-stillpointfunction': 'things' }),
      );
      codes.add(status);
      expect([204, 400]).toContain(status);
      for (const { method, url } of proxy.requests.filter(({ path }) => path !== `/apis/${apiVersion}`)) {
        const [, named] =
          /^\/apis?\/(?:v1|test\.stillpoint\.dev\/v1)\/namespaces\/[a-z0-9-]+\/(?:things|configmaps)(?:\/([^/?#]+)|\?(?:limit=\d+|watch=[\w&=]+))$/.exec(
            url,
          );
        expect(method).toBe('GET');
        if (named) expect(JSON.stringify(event.data)).toContain(JSON.stringify(decodeURIComponent(named)).slice(1, -1));
      }
    }),
    { seed: 11, numRuns: 600 },
  );
  expect(codes).toEqual(new Set([204, 400]));
});

test('a body over 4 MiB gets 413, whether or not it says how long it is', async () => {
  const instance = startInstance(thingFunction(), proxy);
  const padded = (bytes) => JSON.stringify({ kind: 'Other', apiVersion: 'v1', name: 'a' }).padEnd(bytes);
  for (const [bytes, status] of [
    [4 * 2 ** 20, 204],
    [4 * 2 ** 20 + 1, 413],
  ]) {
    const { headers } = cloudEvent(REF, {});
    expect((await instance.send({ headers, body: padded(bytes) })).status).toBe(status);
    expect(
      (await instance.send({ headers: { ...headers, 'content-length': bytes }, body: padded(bytes) })).status,
    ).toBe(status);
  }
});

test('work beyond the limit gets 429, and health still answers', async () => {
  let open = null;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  const it = await scene(cluster, proxy, thingFunction({ reconcile: () => gate }));
  const [instance, parent] = [it.instance(), await it.setSpec({})];
  const admitted = Array.from({ length: MAX_EVENTS_IN_FLIGHT }, () => instance.notify(parent));
  expect(await instance.notify(parent)).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
  expect((await instance.app.fetch(new Request('http://function/health/readiness'))).status).toBe(200);
  open({ children: [] });
  expect((await Promise.all(admitted)).filter(({ status }) => status !== 204)).toEqual([]);
  expect((await instance.notify(parent)).status).toBe(204);
});

test('an error body stays under 512 bytes', async () => {
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ reconcile: () => Promise.reject(new Error('語'.repeat(5000))) }),
  );
  const { status, text } = await it.want({});
  expect([status, Buffer.byteLength(text) < 512, text.at(-1)]).toEqual([503, true, '語']);
});

test('a reconcile is logged and counted, and its trace goes on to the API server and the next event', async () => {
  const it = await scene(cluster, proxy);
  const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
  const event = refEvent(
    await it.setSpec({ result: JSON.stringify({ children: [configMap('a')], requeueAfter: '9s' }) }),
    'add',
  );
  const instance = it.instance();
  const { reply } = await instance.send({ ...event, headers: { ...event.headers, traceparent } });
  expect(reply.headers).toMatchObject({ traceparent, 'ce-traceparent': traceparent });
  expect(
    new Set(proxy.requests.filter(({ path }) => path.includes(it.namespace)).map(({ headers }) => headers.traceparent)),
  ).toEqual(new Set([traceparent]));
  expect(instance.logs).toMatchObject([
    {
      function: 'things',
      parent: `Thing ${it.namespace}/parent`,
      cause: `Thing ${it.namespace}/parent added`,
      outcome: 'changed',
      changes: ['created ConfigMap a'],
      durationMs: expect.any(Number),
      traceId: 'a'.repeat(32),
    },
  ]);
  const metrics = (await (await instance.app.fetch(new Request('http://function/metrics'))).text()).split('\n');
  expect(metrics).toEqual(
    expect.arrayContaining([
      'stillpoint_reconciles_total{function="things",outcome="changed"} 1',
      'stillpoint_reconcile_duration_seconds_bucket{function="things",le="+Inf"} 1',
      'stillpoint_child_changes_total{function="things",action="created",kind="ConfigMap"} 1',
      'stillpoint_api_requests_total{function="things",method="PUT",code="200"} 1',
      'stillpoint_events_in_flight{function="things"} 0',
    ]),
  );
});
