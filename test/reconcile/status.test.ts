import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  resourceEvent,
  scene,
  THING,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const states = ({ parent }) => Object.fromEntries(parent.status.conditions.map(({ type, status }) => [type, status]));
const available = (generation) => ({
  observedGeneration: generation,
  replicas: 1,
  updatedReplicas: 1,
  readyReplicas: 1,
  availableReplicas: 1,
});
const finish = (it, name, ...types) => {
  const time = '2030-01-01T00:00:00Z';
  const conditions = types.map((type) => ({ type, status: 'True', reason: 'Test', message: 'out of tries' }));
  return it.setStatus('Job', name, {
    startTime: time,
    ...(types.includes('Complete') && { completionTime: time }),
    conditions,
  });
};

describe('conditions', () => {
  test('Ready follows the children, and the author may overrule it', async () => {
    const it = await scene(cluster, proxy);
    const first = await it.desire([workload('Deployment', 'web')]);
    expect(states(first)).toEqual({ Synced: 'True', Ready: 'False', Reconciling: 'True', Stalled: 'False' });
    expect(first.ready.message).toBe(`Deployment ${it.namespace}/web has not started.`);
    const second = await it.send(resourceEvent(await it.setStatus('Deployment', 'web', available(1))));
    expect(states(second)).toEqual({ Synced: 'True', Ready: 'True', Reconciling: 'False', Stalled: 'False' });
    expect(second.requests.filter(({ dryRun }) => dryRun)).toEqual([]);

    const own = {
      ready: false,
      message: 'Warming up',
      conditions: [{ type: 'Warm', status: false }],
      status: { heat: 3 },
    };
    const third = await it.desire([workload('Deployment', 'web')], own);
    expect([third.ready.message, states(third).Warm, third.parent.status.heat]).toEqual(['Warming up.', 'False', 3]);
    expect(third.parent.status.observedGeneration).toBe(2);
    const fourth = await it.desire([], { status: {} });
    expect([states(fourth).Warm, fourth.parent.status.heat]).toEqual([undefined, undefined]);
  });

  test('"no" stalls the parent, is answered with 2xx, and makes one Event', async () => {
    const reconcile = () => {
      throw new PermanentError('Not on Sundays.', { reason: 'Closed' });
    };
    const it = await scene(cluster, proxy, thingFunction({ reconcile }));
    const outcome = await it.want({});
    expect(outcome).toMatchObject({
      status: 204,
      stalled: { status: 'True', reason: 'Closed', message: 'Not on Sundays.' },
    });
    expect(outcome.parent.status.stillpoint.due).toBeUndefined();
    expect((await it.reconcile()).writes).toEqual([]);
    expect(await it.events()).toMatchObject([{ type: 'Warning', reason: 'Closed' }]);
  });

  test('one Event and one history entry cover all that a reconcile changed', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a', { k: '1' }), configMap('b')]);
    const { parent } = await it.desire([configMap('a', { k: '2' }), configMap('c')]);
    await it.reconcile();
    expect(await it.events()).toHaveLength(1);
    expect(parent.status.stillpoint.changes[0]).toMatchObject({
      cause: `Thing ${it.namespace}/parent updated`,
      actions: expect.arrayContaining([expect.objectContaining({ action: 'updated', name: 'a', fields: ['data.k'] })]),
    });
    expect(parent.status.stillpoint.changes[0].actions).toHaveLength(3);
  });

  test("a refinement fails in status with its field's path, and so does a wrong status", async () => {
    const spec = z.object({ ports: z.array(z.int().refine((port) => port % 2 === 0, 'must be even')) });
    const resource = { ...THING, kind: 'Refined', spec, status: z.object({ count: z.int() }) };
    const fn = thingFunction({ resource, reconcile: () => ({ children: [], status: { count: 'many' } }) });
    await cluster.installCrd(crdOf(fn));
    const it = await scene(cluster, proxy, fn);
    expect((await it.want({ ports: [2, 3] })).synced).toMatchObject({
      reason: 'InvalidSpec',
      message: 'spec.ports[1]: must be even',
    });
    expect((await it.want({ ports: [2] })).synced.message).toContain('status.count');
  });

  test('a paused parent is left alone until the annotation goes', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a')], { requeueAfter: '10s' });
    const pause = (value) =>
      cluster.client.patch(it.parentRef, { metadata: { annotations: { 'stillpoint.dev/paused': value } } });
    await pause('true');
    await it.remove('ConfigMap', 'a');
    expect(await it.reconcile()).toMatchObject({
      childWrites: [],
      reply: undefined,
      synced: { status: 'Unknown', reason: 'Paused' },
    });
    await pause(null);
    expect(await it.reconcile()).toMatchObject({ childWrites: [{}], reply: {}, synced: { status: 'True' } });
  });

  test('a damaged ledger costs only a dry run', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([configMap('a')]);
    const stillpoint = {
      children: [1, { name: '../x' }],
      reads: 'x',
      due: 'soon',
      attempts: {},
      changes: 7,
      effect: 3,
      streak: [],
    };
    await cluster.client.patch(it.parentRef, { status: { stillpoint } }, { subresource: 'status' });
    expect(await it.reconcile()).toMatchObject({ status: 204, childWrites: [], synced: { status: 'True' } });
    expect((await it.reconcile()).writes).toEqual([]);
  });
});

describe('a mistaken result is refused by name, before any write', () => {
  const nested = (depth) => (depth === 0 ? 1 : { a: nested(depth - 1) });
  const waitingFor = (name) => ({ stillpoint: { after: [{ kind: 'ConfigMap', name }] } });
  test.each([
    ['undeclared kind', { children: [object('Pod', 'x')] }],
    ['returned twice', { children: [configMap('x'), configMap('x')] }],
    ['metadata.name', { children: [{ ...kind('ConfigMap'), metadata: {} }] }],
    ['cannot be the name', { children: [configMap('../x')] }],
    ['spec.replicas is NaN', { children: [workload('Deployment', 'x', { spec: { replicas: Number.NaN } })] }],
    ['data.a is a Promise', { children: [configMap('x', { a: Promise.resolve() })] }],
    ['more than 100 levels', { children: [configMap('x', nested(200))] }],
    ['A parent may have 2000', { children: Array.from({ length: 2001 }, (_, index) => configMap(`c${index}`)) }],
    ['not among the children', { children: [configMap('x', {}, waitingFor('y'))] }],
    ['for itself', { children: [configMap('x', {}, waitingFor('y')), configMap('y', {}, waitingFor('x'))] }],
    ['stillpoint.retian', { children: [configMap('x', {}, { stillpoint: { retian: true } })] }],
    ['`childern`', { childern: [] }],
    ['must return an object', [configMap('x')]],
    ['requeueAfter is 30', { children: [configMap('x')], requeueAfter: 30 }],
    ["Ready is Stillpoint's own", { conditions: [{ type: 'Ready', status: true }] }],
  ])('%s', async (words, result) => {
    const it = await scene(cluster, proxy, thingFunction({ reconcile: () => result }));
    expect(await it.want({})).toMatchObject({
      status: 204,
      childWrites: [],
      stalled: { status: 'True', message: expect.stringContaining(words) },
    });
  });
});

test('a function that hangs has its signal aborted, and is retried', async () => {
  let given = new AbortController().signal;
  const reconcile = ({ signal }) => {
    given = signal;
    return new Promise(() => {});
  };
  const it = await scene(cluster, proxy, thingFunction({ reconcile, settings: { timeout: '3s' } }));
  expect(await it.want({})).toMatchObject({ status: 503, synced: { reason: 'Timeout' } });
  expect(given.aborted).toBe(true);
});

test("a Secret's values reach no status, Event, log or answer", async () => {
  const password = 'correct-horse';
  const results = [
    () => ({ children: [object('Secret', 'a', { stringData: { password } })] }),
    () => ({ children: [object('Secret', 'a', { stringData: { password: `${password}2` } })] }),
    () => ({ children: [object('Secret', 'b', { data: { password } })] }),
    () => ({ children: [object('Secret', 'b', { stringData: { password: [password] } })] }),
    async ({ get }) =>
      Promise.reject(new Error(`cannot log in with ${atob((await get('Secret', 'a')).data.password)}`)),
  ];
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ reconcile: (context) => results[context.parent.spec.step](context) }),
  );
  const reasons = [];
  for (const step of results.keys()) {
    const { parent, logs, text, synced } = await it.want({ step });
    reasons.push(synced.reason);
    const seen = JSON.stringify([parent, logs, text, await it.events()]);
    for (const spelling of [password, btoa(password).slice(0, 16)]) expect(seen).not.toContain(spelling);
  }
  expect(reasons).toEqual(['Synced', 'Synced', 'Invalid', 'Invalid', 'FunctionError']);
});

describe('a run-once Job', () => {
  const job = (image = 'a') =>
    workload('Job', 'migrate', {
      container: { image },
      spec: { ttlSecondsAfterFinished: 0 },
      stillpoint: { runOnce: true },
    });

  test('gets its TTL once its completion is on record, and is not run again', async () => {
    const it = await scene(cluster, proxy);
    const app = configMap('app', {}, { stillpoint: { after: [job()] } });
    await it.desire([job(), app]);
    expect((await it.get('Job', 'migrate')).spec.ttlSecondsAfterFinished).toBeUndefined();
    await it.send(resourceEvent(await finish(it, 'migrate', 'SuccessCriteriaMet', 'Complete')));
    expect((await it.get('Job', 'migrate')).spec.ttlSecondsAfterFinished).toBe(0);
    expect(await it.get('ConfigMap', 'app')).toBeDefined();
    await it.remove('Job', 'migrate');
    expect(await it.desire([job('b'), app])).toMatchObject({ childWrites: [], ready: { status: 'True' } });
  });

  test('that fails stalls the parent, and runs again when someone deletes it', async () => {
    const it = await scene(cluster, proxy);
    await it.desire([job()]);
    const { stalled } = await it.send(resourceEvent(await finish(it, 'migrate', 'FailureTarget', 'Failed')));
    expect(stalled).toMatchObject({ status: 'True', message: `Job ${it.namespace}/migrate failed: out of tries.` });
    await it.remove('Job', 'migrate');
    expect(await it.reconcile()).toMatchObject({ childWrites: [{}], stalled: { status: 'False' } });
  });
});

describe('the loop breaker', () => {
  async function countWrites(it, rounds, between = async () => {}) {
    let count = 0;
    for (let round = 0; round < rounds; round++) {
      await between(round);
      count += (await it.reconcile()).childWrites.length;
    }
    return count;
  }

  test('slows a fight, names the field and its rival, and lets go when the fight is over', async () => {
    const clock = manualClock();
    const it = await scene(cluster, proxy, thingFunction(), { clock });
    await it.desire([workload('Deployment', 'web', { spec: { replicas: 2 } })]);
    const rival = () => it.tamper('Deployment', 'web', { spec: { replicas: 5 } }, 'autoscaler');
    expect(await countWrites(it, 14, rival)).toBe(8);
    const held = await it.reconcile();
    expect(held.stalled).toMatchObject({
      status: 'True',
      reason: 'Looping',
      message: expect.stringMatching(/web: spec\.replicas .*"autoscaler"/),
    });
    expect(held.writes).toEqual([]);

    clock.advance(6000);
    const next = await it.reconcile();
    expect(next.childWrites).toHaveLength(1);
    expect(Date.parse(JSON.parse(next.reply.body).timers[0].due) - clock.now()).toBe(10_000);
    expect((await it.send(next.reply)).stalled.status).toBe('False');
  });

  test('catches a timestamp, even from a function that watches its child', async () => {
    const reconcile = async ({ live }) => {
      await live('Deployment');
      return { children: [workload('Deployment', 'web', { container: { args: [`${performance.now()}`] } })] };
    };
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock: manualClock() });
    await it.want({});
    expect(await countWrites(it, 14, (replicas) => it.setStatus('Deployment', 'web', { replicas }))).toBe(8);
    expect((await it.reconcile()).stalled.message).toMatch(/args\[0\] .*timestamp/);
  });

  test('catches a counter in status', async () => {
    const reconcile = ({ parent }) => ({ children: [], status: { runs: (parent.status.runs ?? 0) + 1 } });
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock: manualClock() });
    await it.want({});
    await countWrites(it, 14);
    const { parent, stalled, writes } = await it.reconcile();
    expect([parent.status.runs, writes]).toEqual([9, []]);
    expect(stalled.message).toContain('status.runs');
  });

  test('takes a stepwise rollout for progress', async () => {
    const reconcile = async ({ live }) => {
      const done = (await live('StatefulSet'))[0]?.status?.updatedReplicas ?? 0;
      const spec = { replicas: 20, updateStrategy: { rollingUpdate: { partition: 20 - done } } };
      return { children: [workload('StatefulSet', 'db', { spec })], status: { done } };
    };
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock: manualClock() });
    await it.want({});
    expect(
      await countWrites(it, 14, (round) =>
        it.setStatus('StatefulSet', 'db', { replicas: 20, updatedReplicas: round + 1 }),
      ),
    ).toBe(14);
    expect(await it.send(refEvent(await it.parent()))).toMatchObject({
      stalled: { status: 'False' },
      parent: { status: { done: 14 } },
    });
  });
});

test('a rollout that gains one pod at a time is no loop', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([workload('Deployment', 'web', { spec: { replicas: 12 } })]);
  for (let pods = 0; pods < 12; pods++) {
    await it.setStatus('Deployment', 'web', { observedGeneration: 1, replicas: 12, updatedReplicas: pods });
    expect(await it.reconcile()).toMatchObject({
      stalled: { status: 'False' },
      ready: { message: expect.stringContaining(`${pods} of 12`) },
    });
  }
});

test('a Secret is hidden however a message spells it, and names stay readable', async () => {
  const stringData = { password: 'hunter"2/secret', user: 'postgres', key: 'BEGIN\nsecond-line-of-key\nEND' };
  const reconcile = async ({ get }) => {
    await Promise.all([get('Secret', 'login'), get('ConfigMap', 'postgres')]);
    const { password } = stringData;
    throw new Error(
      `postgres refused ${JSON.stringify(password)}, ${encodeURIComponent(password)} and second-line-of-key`,
    );
  };
  const it = await scene(cluster, proxy, thingFunction({ reconcile }));
  await Promise.all([it.given(object('Secret', 'login', { stringData })), it.given(configMap('postgres'))]);
  expect((await it.want({})).synced.message).toBe('postgres refused "***", *** and ***');
});

test('a status field that an outdated CRD lacks is named, and not written again and again', async () => {
  const versioned = (status) =>
    thingFunction({
      resource: { ...THING, kind: 'Outdated', status },
      reconcile: () => ({ children: [], status: { fresh: 1 } }),
    });
  await cluster.installCrd(crdOf(versioned(z.object({ old: z.int() }))));
  const it = await scene(cluster, proxy, versioned(z.object({ fresh: z.int() })));
  expect((await it.want({})).stalled.message).toMatch(/status\.fresh.*update the CRD/);
  expect((await it.reconcile()).writes.filter(({ code }) => code < 300)).toEqual([]);
});

test("a refused child does not end the function's polling", async () => {
  const it = await scene(cluster, proxy);
  expect(await it.desire([configMap('Bad_Name')], { requeueAfter: '10s' })).toMatchObject({
    synced: { reason: 'Invalid' },
    reply: { headers: { 'ce-type': 'dev.stillpoint.timer' } },
  });
});

test('a status that was restored is replaced', async () => {
  const fn = thingFunction();
  const [before, it] = [await scene(cluster, proxy, fn), await scene(cluster, proxy, fn)];
  const backup = (
    await before.desire([], { status: { error: 'disk full' }, conditions: [{ type: 'Degraded', status: true }] })
  ).parent;
  await it.setSpec(backup.spec);
  await cluster.client.patch(it.parentRef, { status: backup.status }, { subresource: 'status', manager: 'restorer' });
  await it.reconcile();
  const last = await it.desire([], { status: { fine: true } });
  expect({ error: last.parent.status.error, degraded: last.condition('Degraded')?.status }).toEqual({});
});
