import { readFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import path from 'node:path';
import { Cron } from 'croner';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { ALARM_OFF } from '../../shared/definition/names.ts';
import { useCluster } from '../support/cluster.ts';
import {
  cloudEvent,
  customResourceDefinition,
  installThings,
  manualClock,
  refEvent,
  scene,
  startInstance,
  sweepEvent,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { useSink } from '../support/sink.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const sink = useSink();
const ALARM = { apiVersion: 'sources.knative.dev/v1', kind: 'PingSource', namespace: 'default', name: 'things-alarm' };
const THINGS = thingFunction().resource;

beforeAll(async () => {
  await installThings(cluster);
  const crd = JSON.stringify(customResourceDefinition('PingSource')).replaceAll(
    'kinds.stillpoint.dev',
    'sources.knative.dev',
  );
  await cluster.installCrd(JSON.parse(crd));
  const { apiVersion, kind, ...metadata } = ALARM;
  await cluster.client.create({ apiVersion, kind, metadata, spec: { schedule: ALARM_OFF } });
});
afterEach(async () => {
  await Promise.all((await cluster.client.list(THINGS)).map((thing) => cluster.client.delete(thing)));
  await cluster.client.patch(ALARM, { spec: { schedule: ALARM_OFF } });
});

const alarmEvent = () => cloudEvent('dev.knative.sources.ping', { alarm: true });
const dueOf = ({ body }) => Date.parse(JSON.parse(body).timers[0].due);
const polling = () => vi.fn(({ parent }) => ({ children: [], requeueAfter: parent.spec.every }));
/** As Knative's cron would read the alarm. */
async function nextRing(clock) {
  const { schedule } = (await cluster.client.get(ALARM)).spec;
  return schedule === ALARM_OFF
    ? undefined
    : new Cron(schedule, { timezone: 'UTC' }).nextRun(new Date(clock.now())).getTime();
}

describe('a short wait', () => {
  test('has one live timer however many events arrive, and stale and doubled timers die', async () => {
    const [clock, reconcile] = [manualClock(), polling()];
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock, env: { K_SINK: sink.url } });
    const started = clock.now();
    const parent = await it.setSpec({ every: '20s' });
    await Promise.all([1, 2, 3, 4].map(() => it.instance().notify(parent)));
    clock.advance(3000);
    expect((await it.reconcile()).writes).toEqual([]);
    const [timer, ...others] = sink.take();
    expect([dueOf(timer) - started, others, timer.headers['ce-type']]).toEqual([20_000, [], 'dev.stillpoint.timer']);

    reconcile.mockClear();
    expect(await it.send(timer)).toMatchObject({ status: 204, reply: undefined });
    expect(clock.now() - started).toBe(20_000);
    await it.send(timer);
    const [second] = sink.received;
    await it.want({ every: '5s' });
    await it.send(second);
    expect([reconcile.mock.calls.length, sink.received.length, clock.now() - started]).toEqual([2, 2, 20_000]);
  });

  test('is a reply when there is no sink or it is down, and a long chain moves to the alarm', async () => {
    const clock = manualClock();
    sink.code = 503;
    const it = await scene(cluster, proxy, thingFunction({ reconcile: polling() }), {
      clock,
      env: { K_SINK: sink.url },
    });
    const { status, reply } = await it.want({ every: '10s' });
    expect([status, reply.headers['ce-stillpointhops']]).toEqual([200, '1']);
    const last = await it.send({ ...reply, headers: { ...reply.headers, 'ce-stillpointhops': '200' } });
    expect(last.reply).toBeUndefined();
    clock.time = await nextRing(clock);
    expect(clock.now() - Date.parse(last.parent.status.stillpoint.due)).toBeLessThan(1000);
    expect((await it.send(alarmEvent())).reply.headers['ce-stillpointhops']).toBe('1');
  });

  test('is sent back with Retry-After where that is enabled', async () => {
    const clock = manualClock();
    const it = await scene(cluster, proxy, thingFunction({ reconcile: polling() }), {
      clock,
      env: { STILLPOINT_RETRY_AFTER: 'true' },
    });
    const { reply } = await it.want({ every: '30s' });
    clock.advance(400);
    expect(await it.send(reply)).toMatchObject({ status: 429, headers: { 'retry-after': '29' } });
    clock.advance(29_000);
    expect((await it.send(reply)).status).toBe(200);
    expect(clock.now()).toBe(dueOf(reply));
  });

  test('that is being held goes back to the broker when the instance drains', async () => {
    const it = await scene(cluster, proxy, thingFunction({ reconcile: polling() }));
    const { reply } = await it.want({ every: '59s' });
    const instance = it.instance();
    proxy.reset();
    const holding = instance.send(reply);
    await until(() => proxy.requests.some(({ path, code }) => path.endsWith('/parent') && code));
    await instance.app.drain();
    expect((await holding).status).toBe(503);
  });

  test('among many is answered at once, with the alarm behind it, and goes back to the sink on a drain', async () => {
    const fn = thingFunction({ reconcile: polling() });
    const instance = startInstance(fn, proxy, { env: { K_SINK: sink.url } });
    for (const name of 'abcde') {
      const thing = { apiVersion: THINGS.apiVersion, kind: 'Thing', metadata: { namespace: 'default', name } };
      await instance.notify(await cluster.client.create({ ...thing, spec: { every: '59s' } }));
    }
    const timers = sink.take();
    const answers = timers.map((timer) => instance.send(timer));
    expect((await answers[4]).status).toBe(204);
    const ring = await nextRing(Date);
    expect(ring - dueOf(timers[4])).toSatisfy((late) => late > 0 && late < 60_000);
    await instance.app.drain();
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([503, 503, 503, 503, 204]);
    expect(sink.take().map(dueOf)).toEqual([dueOf(timers[4])]);

    // Had the instance died instead, an earlier ring would set the alarm again, and that one would find them all.
    const clock = manualClock(Date.now());
    await cluster.client.patch(ALARM, { spec: { schedule: ALARM_OFF } });
    const next = startInstance(fn, proxy, { clock, env: { K_SINK: sink.url } });
    await next.send(alarmEvent());
    clock.time = await nextRing(clock);
    await next.send(alarmEvent());
    expect(sink.take()).toHaveLength(5);
  });

  test('of many parents travels in one reply after a sweep without a sink', async () => {
    const [clock, reconcile] = [manualClock(), polling()];
    const fn = thingFunction({ reconcile });
    for (const every of ['10s', '25s']) await (await scene(cluster, proxy, fn)).setSpec({ every });
    const instance = startInstance(fn, proxy, { clock });
    const started = clock.now();
    const times = [];
    let event = sweepEvent();
    for (let hop = 0; hop < 5; hop++) {
      event = (await instance.send(event)).reply;
      times.push(`${(clock.now() - started) / 1000}:${reconcile.mock.lastCall[0].parent.spec.every}`);
    }
    expect(times.slice(1)).toEqual(['10:10s', '20:10s', '25:25s', '30:10s']);
  });
});

test('retries go on without the broker, with a jittered wait that doubles up to a cap', async () => {
  const clock = manualClock();
  let isDown = true;
  const reconcile = () => (isDown ? Promise.reject(new Error(`down, request ${Math.random()}`)) : { children: [] });
  const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock, env: { K_SINK: sink.url } });
  // The sink holds the retry, so the broker is not asked for one too.
  expect((await it.want({})).status).toBe(204);
  expect(await it.reconcile()).toMatchObject({ status: 204, writes: [] });
  const fire = async () => {
    const [timer] = sink.take();
    if (timer) return it.send(timer);
    clock.time = await nextRing(clock);
    await it.send(alarmEvent());
    return it.send(sink.take()[0]);
  };
  for (const seconds of [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]) {
    const before = clock.now();
    await fire();
    expect((clock.now() - before) / 1000).toSatisfy(
      (waited) => waited >= seconds && waited <= seconds * (seconds < 60 ? 1.51 : 1.2),
    );
  }
  expect(await it.events()).toHaveLength(1);
  isDown = false;
  const { synced, parent } = await fire();
  expect([synced.status, parent.status.stillpoint.attempts, sink.received]).toEqual(['True', undefined, []]);
});

describe('a long wait', () => {
  test('sets the alarm to the earliest, across days, and a sweep sets it again if it is lost', async () => {
    const clock = manualClock(Date.UTC(2030, 11, 30));
    const options = [thingFunction({ reconcile: polling() }), { clock, env: { K_SINK: sink.url } }];
    const [slow, quick] = [await scene(cluster, proxy, ...options), await scene(cluster, proxy, ...options)];
    const dueAfter = async (it, every) => Date.parse((await it.want({ every })).parent.status.stillpoint.due);
    const soon = await dueAfter(quick, '1h');
    const late = await dueAfter(slow, '3d');
    expect([await nextRing(clock), sink.received]).toEqual([soon, []]);
    await cluster.client.patch(ALARM, { spec: { schedule: ALARM_OFF } });
    await quick.send(sweepEvent());
    expect(await nextRing(clock)).toBe(soon);

    await quick.want({});
    clock.time = soon;
    await quick.send(alarmEvent());
    expect([await nextRing(clock), sink.received]).toEqual([late, []]);
  });

  test.each([168, 24 * 1155])('for a time %i hours off ends within a minute of it', async (hours) => {
    // The longer one ends on 29 February.
    const clock = manualClock(Date.UTC(2029, 0, 0, 0, 0, 7));
    const at = clock.now() + hours * 3_600_000;
    const reconcile = vi.fn(() => ({ children: [], requeueAt: new Date(at) }));
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock });
    await it.want({});
    for (reconcile.mockClear(); reconcile.mock.calls.length === 0; await it.send(alarmEvent())) {
      clock.time = await nextRing(clock);
      expect(clock.now() - at).toBeLessThan(60_000);
    }
    expect(clock.now()).toBeGreaterThanOrEqual(at);
  });

  test('an alarm that Knative has given its default rings once, and starts the first sweep', async () => {
    const it = await scene(cluster, proxy, thingFunction());
    await it.setSpec({});
    await cluster.client.patch(ALARM, { spec: { schedule: '* * * * *' } });
    expect((await it.send(alarmEvent())).synced.status).toBe('True');
    expect(await nextRing(Date)).toBeUndefined();
  });

  test('lets 100 staggered parents that ask for 5m leave idle gaps of over 90 s', async () => {
    const clock = manualClock();
    const runs = new Map();
    const reconcile = ({ parent }) => {
      runs.set(parent.metadata.name, [...(runs.get(parent.metadata.name) ?? []), clock.now()]);
      return { children: [], requeueAfter: '5m' };
    };
    const instance = startInstance(thingFunction({ reconcile }), cluster, { clock });
    const started = clock.now();
    for (let index = 0; index < 100; index++) {
      clock.time = started + index * 3000;
      const metadata = { namespace: 'default', name: `p${index}` };
      await instance.send(
        refEvent(await cluster.client.create({ apiVersion: THINGS.apiVersion, kind: 'Thing', metadata, spec: {} })),
      );
    }
    const rings = [];
    while (clock.now() < started + 33 * 60_000) {
      clock.time = (await nextRing(clock)) + 400;
      rings.push(clock.now());
      expect(await instance.send(alarmEvent())).toMatchObject({ status: 204 });
    }
    const settled = rings.filter((time) => time > started + 20 * 60_000);
    expect(Math.min(...settled.slice(1).map((time, index) => time - settled[index]))).toBeGreaterThan(90_000);
    const waits = [...runs.values()].flatMap((times) => times.slice(1).map((time, index) => time - times[index]));
    expect(waits.length).toBeGreaterThanOrEqual(400);
    expect([Math.min(...waits) >= 300_000, Math.max(...waits) <= 361_000]).toEqual([true, true]);
  });
});

describe("a SinkBinding's settings", () => {
  const certificate = () => readFileSync(cluster.embedded.access.caFile, 'utf8');
  const key = () => readFileSync(cluster.embedded.access.caFile.replace(/crt$/, 'key'));
  const secure = useSink((handler) => https.createServer({ cert: certificate(), key: key() }, handler), 'https');

  test('are honoured: CA, overrides and a token that rotates', async () => {
    const tokenFile = path.join(cluster.embedded.folder, 'oidc-token');
    const extensions = { team: 'größe', stillpointfunction: 'other' };
    const env = {
      K_SINK: `${secure.url}/ns/broker`,
      K_CA_CERTS: certificate(),
      K_CE_OVERRIDES: JSON.stringify({ extensions }),
      STILLPOINT_SINK_TOKEN_FILE: tokenFile,
    };
    const it = await scene(cluster, proxy, thingFunction({ reconcile: polling() }), { env });
    const instance = it.instance();
    for (const every of ['10s', '11s']) {
      writeFileSync(tokenFile, `token-${every}\n`);
      await instance.notify(await it.setSpec({ every }));
    }
    expect(secure.received).toMatchObject([
      {
        path: '/ns/broker',
        headers: { authorization: 'Bearer token-10s', 'ce-team': 'gr%C3%B6%C3%9Fe', 'ce-stillpointfunction': 'things' },
      },
      { headers: { authorization: 'Bearer token-11s', 'ce-partitionkey': `${it.namespace}/parent` } },
    ]);
  });

  test.each([
    { K_SINK: 'broker' },
    { K_CE_OVERRIDES: '{' },
    { K_CE_OVERRIDES: '{"extensions":{"a b":"c"}}' },
    { STILLPOINT_WATCH_NAMESPACES: 'a,B' },
  ])('a mistake in %j is named at start', (env) =>
    expect(() => startInstance(thingFunction(), proxy, { env })).toThrow(Object.keys(env)[0]),
  );
});

test('a timer is sent though the answer to the write that stored it is lost', async () => {
  const it = await scene(cluster, proxy, thingFunction({ reconcile: polling() }), { env: { K_SINK: sink.url } });
  proxy.intercept = ({ path }) => (path.endsWith('/status') ? 'lose-reply' : undefined);
  const { status, parent } = await it.want({ every: '50s' });
  expect([status, sink.received.map(dueOf)]).toEqual([503, [Date.parse(parent.status.stillpoint.due)]]);
});
