// A rollout goes on, and keeps its bound, whatever happens to instances, members and releases.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'stillpoint';
import { describe, expect, test } from 'vitest';
import website from '../../functions/website/index.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { pause, resume } from '../../shared/reconcile/rollout/fleet.ts';
import { kind, manualClock, startInstance, sweepEvent } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';
import { database } from '../upgrade/operators.ts';
import { ROLLOUT, useFleets } from './support.ts';

const { cluster, proxy, fleetOf, halted } = useFleets();

const isStateWrite = ({ write, path }) => write && path.endsWith('/things-rollout');
const movedIn = async (it) => (await it.commands()).split(',').filter((command) => command === 'v2').length;

test('an instance may die before and after each write of the state', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  let [deaths, isDead] = [0, false];
  proxy.intercept = (request) => {
    if (isDead) return { code: 403 };
    if (!isStateWrite(request)) return undefined;
    isDead = true;
    // So each write is lost once, and is then stored as the instance's last act.
    return deaths++ % 2 === 0 ? { code: 403 } : 'lose-reply';
  };
  const moved = [];
  for (let wave = 1; wave <= 3; wave++) {
    do {
      isDead = false;
      it.install('v2');
      await it.pass(0);
    } while (isDead);
    moved.push(await movedIn(it));
    it.clock.advance(11_000);
  }
  // The ConfigMap's creation, and three waves.
  expect([moved, deaths >= 2 * 4]).toEqual([[1, 3, 4], true]);
});

test('two replicas that race begin each wave once', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  const replicas = [it.start('v2'), it.start('v2')];
  let arrive = null;
  // A write of the state waits a while for its rival.
  proxy.intercept = async (request) => {
    if (!isStateWrite(request)) return;
    if (arrive) return void arrive();
    await Promise.race([new Promise((resolve) => (arrive = resolve)), sleep(300)]);
    arrive = null;
  };
  const moved = [];
  for (let wave = 1; wave <= 3; wave++) {
    for (let round = 0; round < 2; round++) await Promise.all(replicas.map(({ send }) => send(sweepEvent())));
    moved.push(await movedIn(it));
    it.clock.advance(11_000);
  }
  expect(moved).toEqual([1, 3, 4]);
  expect(proxy.requests.filter(isStateWrite).map(({ code }) => code)).toContain(409);
});

describe('a member neither halts the rollout nor proves it', () => {
  const remove = async (it) => {
    const parent = await it.get('Thing', 'a');
    await cluster.client.delete(parent);
    await it.instance.notify(parent, 'delete');
  };
  test.each([
    ['if it is deleted', remove],
    [
      'if its deletion waits for a finalizer',
      (it) => it.edit('a', { metadata: { finalizers: ['example.com/slow'] } }).then(() => remove(it)),
    ],
    ['if it is paused', (it) => it.annotate('a', { 'stillpoint.dev/paused': 'true' })],
  ])('%s', async (_, leave) => {
    const it = await fleetOf(['a', 'b', 'c']);
    await it.begin('bad');
    await leave(it);
    // No sweep: these are the events of whatever it has written to them.
    for (const name of ['b', 'c']) await it.edit(name, {});
    expect([await it.commands(), (await it.why('c')).reason]).toEqual(['bad,bad,v1', 'Waiting']);
  });

  test('if it was not Ready', async () => {
    const it = await fleetOf(['a', 'b', 'c'], { isDown: true });
    await it.begin('bad');
    await it.pass(31);
    expect([await it.commands(), (await it.why('c')).reason]).toEqual(['bad,bad,v1', 'Waiting']);
  });
});

test('a third release starts from one again, and so does the first when it comes back', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  await it.begin('v2');
  await it.pass(11);
  expect(await it.commands()).toBe('v2,v2,v2,v1');
  await it.begin('v3');
  expect(await it.commands()).toBe('v3,v2,v2,v1');
  await it.begin('v1');
  expect([await it.commands(), await it.why('d')]).toEqual(['v1,v2,v2,v1', undefined]);
  await it.pass(11);
  expect([await it.commands(), (await it.get('Deployment', 'd')).metadata.generation]).toEqual(['v1,v1,v1,v1', 1]);
});

describe('pause and resume', () => {
  test('a halt goes on with one more after `resume`, and a pause outlasts its release', async () => {
    const it = await halted();
    await resume(it.controller);
    for (const name of ['b', 'c']) await it.edit(name, {});
    expect(await it.commands()).toBe('bad,bad,v1');
    await pause(it.controller);
    await it.begin('v2');
    await it.pass(11);
    expect([await it.commands(), (await it.why('c')).reason]).toEqual(['v2,v2,v1', 'Paused']);
    await resume(it.controller);
    await it.edit('c', {});
    expect(await it.commands()).toBe('v2,v2,v2');
  });

  test('with `paused: true` each release waits for `resume`', async () => {
    const it = await fleetOf(['a', 'b'], {}, () => ({ settings: { rollout: { ...ROLLOUT, paused: true } } }));
    await it.begin('v2');
    expect([await it.commands(), (await it.why('a')).reason]).toEqual(['v1,v1', 'Paused']);
    await resume(it.controller);
    await it.edit('a', {});
    expect(await it.commands()).toBe('v2,v1');
    await it.begin('v3');
    expect(await it.commands()).toBe('v2,v1');
  });
});

test('a window has a timer, and a malformed one holds only its own parent', async () => {
  const it = await fleetOf(['a', 'b']);
  const DAY = 86_400_000;
  it.clock.time += DAY - (it.clock.time % DAY) + 2 * 3_600_000 - 30_000;
  it.install('v2');
  await it.annotate('a', { 'stillpoint.dev/window': 'at night' });
  const { reply } = await it.annotate('b', { 'stillpoint.dev/window': '02:00-06:00' });
  expect([await it.commands(), await it.why('a'), await it.why('b')]).toMatchObject([
    'v1,v1',
    { reason: 'InvalidAnnotation', message: expect.stringContaining('stillpoint.dev/window') },
    { reason: 'OutsideWindow', message: expect.stringContaining('T02:00:00Z') },
  ]);
  await it.instance.send(reply);
  expect([await it.commands(), new Date(it.clock.time).getUTCHours()]).toEqual(['v1,v2', 2]);
});

test("parents of someone else's kind halt, go back, and take edits and waves", async () => {
  const it = await fleetOf(['a', 'b', 'c'], {}, () => ({ resource: kind('ServiceAccount') }));
  await it.begin('bad');
  await it.pass(31);
  expect(await it.commands()).toBe('bad,v1,v1');
  await it.begin('v1');
  await it.pass(11);
  await it.edit('c', { metadata: { labels: { image: 'edited' } } });
  const { spec } = await it.get('Deployment', 'c');
  expect([await it.commands(), spec.template.spec.containers[0].image]).toEqual(['v1,v1,v1', 'edited']);
  await it.begin('v2');
  expect(await it.commands()).toBe('v2,v1,v1');
  await it.pass(11);
  expect(await it.commands()).toBe('v2,v2,v2');
});

test.each([
  ['0.1.0', 'website', website],
  ['0.2.0', 'website', website],
  ['0.2.0', 'database', defineFunction(database)],
])('what %s stored for %s takes a release that changes its pods one parent at a time', async (build, name, before) => {
  const recording = JSON.parse(readFileSync(`test/fixtures/releases/${build}/${name}.json`, 'utf8'));
  const workloads = Object.values(recording).filter((one) => ['Deployment', 'StatefulSet'].includes(one.kind));
  const fn = {
    ...before,
    async reconcile(context) {
      const result = await before.reconcile(context);
      const { spec } = result.children.find((child) => child?.kind === workloads[0].kind);
      spec.template.spec.containers[0].image = 'example.com/next:2';
      return result;
    },
  };
  await cluster.installCrd(crdOf(fn));
  await cluster.client.apply({ ...kind('Namespace'), metadata: { name } });
  await storeVerbatim(cluster.embedded, recording);
  const clock = manualClock();
  const env = { STILLPOINT_NAMESPACE: name, STILLPOINT_WATCH_NAMESPACES: name };
  const sweep = () => startInstance(fn, cluster, { env, clock, build, isStaged: true }).send(sweepEvent());
  const changed = async () => {
    const live = await Promise.all(workloads.map((one) => cluster.client.get(refOf(one))));
    return live.filter(({ metadata }, index) => metadata.generation !== workloads[index].metadata.generation);
  };

  for (let round = 0; round < 2; round++) await sweep();
  const [first, ...others] = await changed();
  const held = (await cluster.client.list(fn.resource)).find(({ metadata }) => metadata.name !== first.metadata.name);
  expect([others, ...['Ready', 'RolloutPending'].map((type) => conditionOf(held, type).status)]).toEqual([
    [],
    'True',
    'True',
  ]);
  await markReady(cluster.client, first);
  for (const seconds of [0, 61, 0]) {
    clock.advance(seconds * 1000);
    await sweep();
  }
  expect((await changed()).map(({ spec }) => spec.template.spec.containers[0].image)).toEqual(
    Array(2).fill('example.com/next:2'),
  );
});
