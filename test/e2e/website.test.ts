// The website behind the local runtime. Its account and the source's reach the API server through a recording proxy.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'stillpoint';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import website from '../../functions/website/index.ts';
import { ALARM_OFF } from '../../shared/definition/names.ts';
import { PING_SOURCE } from '../../shared/deploy/installed-kinds.ts';
import { toSchedule } from '../../shared/events/alarm.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { LocalRuntime, type LocalRuntimeOptions } from '../../shared/local/runtime.ts';
import { markAllReady } from '../../shared/local/simulate.ts';
import { embeddedSite } from '../../shared/local/sites.ts';
import { useCluster } from '../support/cluster.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster({ own: true });
const proxy = useProxy(cluster);

async function start(options: LocalRuntimeOptions = {}, fn = website) {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const delivered: string[] = [];
  const runtime = new LocalRuntime(embeddedSite(cluster.embedded, proxy.url), {
    log: () => {},
    onDelivery: ({ event }) => delivered.push(event.attributes.type),
    ...options,
  });
  onTestFinished(() => runtime.stop());
  await runtime.deploy([fn]);
  await runtime.settle();
  const { apiVersion, kind } = fn.resource;
  const ref = (kindName: string, name: string) => {
    const type = [fn.resource, ...fn.owns].find((each) => each.kind === kindName);
    return { apiVersion: type.apiVersion, kind: kindName, namespace, name };
  };
  return {
    runtime,
    delivered,
    namespace,
    ref,
    get: (kindName: string, name: string) => client.get(ref(kindName, name)),
    apply: (name: string, spec: object) =>
      client.apply({ apiVersion, kind, metadata: { namespace, name }, spec }, { manager: 'test' }),
  };
}

const withoutRules = (account: string, resource: string) => (objects) =>
  objects.map((object) =>
    object.kind === 'ClusterRole' && object.metadata.name.endsWith(account)
      ? { ...object, rules: object.rules.filter(({ resources }) => !resources.includes(resource)) }
      : object,
  );

test('a website converges on events alone, and goes still', async () => {
  const { runtime, delivered, namespace, apply, get, ref } = await start();
  await apply('home', { html: 'one', host: 'home.example.com' });
  await runtime.settle();
  expect(await get('Ingress', 'home')).toBeDefined();
  expect(conditionOf(await get('Website', 'home'), 'Ready')?.status).toBe('False');

  await markAllReady(cluster.client, namespace);
  await runtime.settle();
  expect(conditionOf(await get('Website', 'home'), 'Ready')?.status).toBe('True');

  await apply('home', { html: 'two' });
  await runtime.settle();
  // Its pods serve the old page until they are replaced.
  expect(conditionOf(await get('Website', 'home'), 'Ready')?.status).toBe('False');
  await cluster.client.patch(ref('Deployment', 'home'), { spec: { replicas: 7 } }, { manager: 'person' });
  await runtime.settle();
  expect((await get('ConfigMap', 'home'))?.data).toEqual({ 'index.html': 'two' });
  expect((await get('Deployment', 'home'))?.spec).toMatchObject({ replicas: 1 });
  expect(await get('Ingress', 'home')).toBeUndefined();

  delivered.length = 0;
  proxy.reset();
  await cluster.client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name: 'unrelated' } });
  await sleep(2000);
  expect([delivered, runtime.pending, proxy.requests]).toEqual([[], [], []]);

  await runtime.restartFunctions();
  await runtime.sweep();
  await runtime.settle();
  expect([delivered, proxy.writes, proxy.dryRuns]).toEqual([['dev.knative.sources.ping'], [], []]);
});

test('one sweep repairs all that happened while the source was stopped', async () => {
  const { runtime, delivered, apply, get, ref } = await start();
  for (const name of ['edited', 'robbed', 'changed', 'untouched']) await apply(name, { html: name });
  await runtime.settle();
  const untouched = await get('Website', 'untouched');

  runtime.stopSources();
  delivered.length = 0;
  for (const name of ['new-1', 'new-2']) await apply(name, { html: name });
  await apply('changed', { html: 'changed', replicas: 3 });
  await cluster.client.patch(ref('ConfigMap', 'edited'), { data: { 'index.html': 'defaced' } }, { manager: 'person' });
  for (const kind of ['Deployment', 'Service']) await cluster.client.delete(await get(kind, 'robbed'));
  await runtime.startSources();
  await runtime.settle();
  expect(delivered).toEqual([]);

  await runtime.sweep();
  await runtime.settle();
  for (const name of ['edited', 'robbed', 'changed', 'new-1', 'new-2']) {
    expect((await get('ConfigMap', name))?.data).toEqual({ 'index.html': name });
    expect((await get('Deployment', name))?.spec).toMatchObject({ replicas: name === 'changed' ? 3 : 1 });
    expect(await get('Service', name)).toBeDefined();
    expect(conditionOf(await get('Website', name), 'Synced')?.status).toBe('True');
  }
  expect(await get('Website', 'untouched')).toEqual(untouched);
  expect(delivered.filter((type) => type === 'dev.stillpoint.reconcile')).toHaveLength(5);
});

test('events go on after the API server restarts', async () => {
  const { apply, get } = await start();
  await cluster.embedded.stopApiServer();
  await cluster.embedded.startApiServer();
  // A watch that has to list again loses what came before, so the parent changes until it is heard.
  let edits = 0;
  await until(async () => (await get('ConfigMap', 'later')) ?? !(await apply('later', { html: String(++edits) })));
});

test("a right that is missing from the function's role shows in the status", async () => {
  const { runtime, apply, get } = await start({ editManifests: withoutRules('website', 'services') });
  await apply('home', { html: 'one' });
  await runtime.settle();
  expect(conditionOf(await get('Website', 'home'), 'Synced')).toMatchObject({
    reason: 'Forbidden',
    message: expect.stringContaining('system:serviceaccount:stillpoint:website'),
  });
});

test("a right that is missing from the source's role keeps it from starting", async () => {
  await expect(start({ editManifests: withoutRules('sources', 'services') })).rejects.toThrow('cannot get services');
});

test('a wrong filter keeps a parent from its function', async () => {
  const misspell = (object) => JSON.parse(JSON.stringify(object).replace('"kind":"Website"', '"kind":"WebSite"'));
  const { runtime, apply, get } = await start({
    editManifests: (objects) => objects.map((object) => (object.kind === 'Trigger' ? misspell(object) : object)),
  });
  await apply('home', { html: 'one' });
  await runtime.settle();
  expect(await get('ConfigMap', 'home')).toBeUndefined();
});

test('a short wait comes back as a timer, and a long one sets the alarm, which is followed', async () => {
  const runs: string[] = [];
  const poller = defineFunction({
    name: 'poller',
    resource: { group: 'example.com', version: 'v1', kind: 'Poller', spec: z.object({ every: z.string() }) },
    reconcile: ({ parent }) => {
      runs.push(parent.spec.every);
      return { requeueAfter: parent.spec.every };
    },
  });
  const { runtime, delivered, apply } = await start({}, poller);
  const alarm = { ...PING_SOURCE, namespace: 'stillpoint', name: 'poller-alarm' };
  const schedule = async () => (await cluster.client.get(alarm))?.spec.schedule;
  await apply('a', { every: '1s' });
  await until(() => delivered.filter((type) => type === 'dev.stillpoint.timer').length >= 3);
  expect(await schedule()).toBe(ALARM_OFF);

  await apply('a', { every: '1h' });
  await until(() => runs.includes('1h'));
  await until(async () => (await runtime.settle()) && runtime.pending.length === 0);
  const inAnHour = await schedule();
  expect(inAnHour).not.toBe(ALARM_OFF);

  delivered.length = 0;
  await cluster.client.patch(alarm, { spec: { schedule: toSchedule(Date.now() + 8000) } });
  await until(async () => (await schedule()) === inAnHour, 'the early alarm to ring and be set again');
  expect(delivered).toEqual(['dev.knative.sources.ping']);
});
