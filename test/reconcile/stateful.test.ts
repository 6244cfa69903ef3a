// What an operator that holds data needs: to hold a child, to hand on a secret, and to get on in an emergency.
import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { preview } from '../../shared/reconcile/preview.ts';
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
  service,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const owns = ['Pod', 'Deployment', 'StatefulSet', 'ConfigMap', 'Secret', 'Service', 'PersistentVolumeClaim'].map(
  (name) => kind(name),
);
const pod = (image, stillpoint, labels) =>
  object('Pod', 'db-0', {
    metadata: { labels },
    spec: { containers: [{ name: 'db', image: 'db', args: [image] }] },
    stillpoint,
  });

/** No controller makes the account without which a pod is refused. */
async function podScene(overrides, options) {
  const fn = thingFunction({ owns, ...overrides });
  const it = await scene(cluster, proxy, fn, options);
  await it.given(object('ServiceAccount', 'default'));
  return { ...it, fn };
}

describe('`hold`', () => {
  const app = (version, replicas, hold) =>
    workload('Deployment', 'app', {
      container: {
        image: `app:${version}`,
        ports: [{ containerPort: 80 }],
        env: version === 1 ? [{ name: 'OLD', value: '' }] : [],
      },
      spec: { replicas },
      stillpoint: { hold },
    });

  test("writes all but the pod template, takes over nobody's fields, and lets the rest go when it ends", async () => {
    const it = await podScene();
    await it.desire([app(1, 1, true)]);
    const path = '/spec/template/spec/containers/0/env/-';
    const { spec } = await it.tamper('Deployment', 'app', [{ op: 'add', path, value: { name: 'THEIRS', value: 'a' } }]);
    const { synced, parent } = await it.desire([app(2, 3, true)]);
    expect([synced.status, (await it.get('Deployment', 'app')).spec]).toEqual(['True', { ...spec, replicas: 3 }]);
    expect((await it.reconcile()).requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    const [{ action, held }] = (await preview(it.fn, cluster.client, parent)).steps;
    expect([action, held.map(({ path }) => path.at(-1))]).toEqual([
      'none',
      expect.arrayContaining(['image', 'name=OLD']),
    ]);

    await it.desire([app(2, 3, false)]);
    const [{ image, env }] = (await it.get('Deployment', 'app')).spec.template.spec.containers;
    expect([image, env]).toEqual(['app:2', [{ name: 'THEIRS', value: 'a' }]]);
  });

  test("leaves others' fields theirs, inside an empty one of ours and after a `kubectl apply`", async () => {
    const sized = (image, hold) =>
      workload('Deployment', 'app', { container: { image, resources: {} }, stillpoint: { hold } });
    const it = await podScene();
    await it.desire([sized('app:1')]);
    const add = (field, value) => [{ op: 'add', path: `/spec/template/spec/containers/0/${field}`, value }];
    const theirs = { resources: { limits: { memory: '1Gi' } }, workingDir: '/theirs' };
    await it.tamper('Deployment', 'app', add('resources', theirs.resources));
    await it.tamper('Deployment', 'app', add('workingDir', theirs.workingDir), 'kubectl-client-side-apply');
    await it.desire([{ ...sized('app:2', true), metadata: { name: 'app', labels: { written: 'yes' } } }]);
    await it.desire([sized('app:2')]);
    expect((await it.get('Deployment', 'app')).spec.template.spec.containers).toMatchObject([
      { image: 'app:2', ...theirs },
    ]);
  });

  test('keeps what only the held pods use, and prunes the rest', async () => {
    const children = (version, hold) => [
      configMap(`config-${version}`),
      configMap(`unused-${version}`),
      workload('Deployment', 'app', {
        container: { envFrom: [{ configMapRef: { name: `config-${version}` } }] },
        stillpoint: { hold },
      }),
    ];
    const it = await podScene();
    const left = () => Promise.all(['config-1', 'unused-1'].map(async (name) => !!(await it.get('ConfigMap', name))));
    await it.desire(children(1));
    const { synced } = await it.desire(children(2, true));
    expect([synced.status, (await it.reconcile()).writes, await left()]).toEqual(['True', [], [true, false]]);
    await it.desire(children(2));
    expect(await left()).toEqual([false, false]);
  });

  test('keeps a StatefulSet from being recreated, and still scales it', async () => {
    const set = (serviceName, replicas, hold) =>
      workload('StatefulSet', 'db', { spec: { serviceName, replicas }, stillpoint: { recreate: true, hold } });
    const it = await podScene();
    await it.desire([set('a', 1)]);
    const { metadata } = await it.get('StatefulSet', 'db');
    expect((await it.desire([set('b', 2, true)])).synced.status).toBe('True');
    expect(await it.get('StatefulSet', 'db')).toMatchObject({
      metadata: { uid: metadata.uid },
      spec: { serviceName: 'a', replicas: 2 },
    });
  });

  test('labels a pod whose spec is held, even if that spec is not valid, and makes a missing one as returned', async () => {
    const it = await podScene();
    const options = { recreate: true, hold: true };
    await it.desire([pod('1', options)]);
    const { metadata, spec } = await it.get('Pod', 'db-0');
    const invalid = pod('2', options, { role: 'primary' });
    invalid.spec.containers[0].name = 'Not a name';
    expect((await it.desire([invalid])).synced.status).toBe('True');
    expect(await it.get('Pod', 'db-0')).toMatchObject({
      metadata: { uid: metadata.uid, labels: { role: 'primary' } },
      spec,
    });
    await it.remove('Pod', 'db-0');
    await it.desire([pod('3', options)]);
    expect((await it.get('Pod', 'db-0')).spec.containers[0].args).toEqual(['3']);
  });
});

test('`wouldRestart` knows a change from a respelling, and costs a settled parent no dry run', async () => {
  const reconcile = async ({ parent: { spec }, wouldRestart }) => {
    const child = pod(spec.version, { recreate: true });
    if (spec.spells) child.spec.restartPolicy = 'Always';
    const isOutdated = await wouldRestart(child);
    const labelled = {
      ...child,
      metadata: { name: 'db-0', labels: { role: 'primary' } },
      stillpoint: { recreate: true, hold: !spec.goes },
    };
    return { children: [labelled], status: { isOutdated } };
  };
  const it = await podScene({ reconcile });
  const answer = async (spec) => (await it.want(spec)).parent.status.isOutdated;
  expect([
    await answer({ version: '1' }),
    await answer({ version: '1', spells: true }),
    await answer({ version: '2' }),
  ]).toEqual([false, false, true]);
  const again = await it.reconcile();
  expect([again.parent.status.isOutdated, again.requests.filter(({ method }) => method !== 'GET')]).toEqual([true, []]);
  const sweeper = startInstance(it.fn, proxy, { env: { STILLPOINT_WATCH_NAMESPACES: it.namespace } });
  await sweeper.send(sweepEvent());
  expect(sweeper.logs.at(-1).message).toContain('of which 0 need');

  await it.want({ version: '2', goes: true });
  expect([
    (await it.reconcile()).parent.status.isOutdated,
    (await it.get('Pod', 'db-0')).spec.containers[0].args,
  ]).toEqual([false, ['2']]);
});

test("`wouldRestart`'s no holds although the same result changes what the pods mount", async () => {
  const app = (hold) =>
    workload('Deployment', 'app', {
      container: { envFrom: [{ configMapRef: { name: 'config' } }] },
      stillpoint: { rollOnChange: true, hold },
    });
  const reconcile = async ({ parent: { spec }, wouldRestart }) => ({
    children: [configMap('config', { version: spec.version }), app((await wouldRestart(app())) && !spec.goes)],
  });
  const it = await podScene({ reconcile });
  const generations = [];
  for (const spec of [{ version: '1' }, { version: '2' }, { version: '2', goes: true }, { version: '3', goes: true }]) {
    await it.want(spec);
    await it.reconcile();
    generations.push((await it.get('Deployment', 'app')).metadata.generation);
  }
  expect(generations).toEqual([1, 1, 2, 3]);
});

test('a pod is replaced for a new image, and keeps its turn until it has gone', async () => {
  const names = ['db-0', 'db-1'];
  const reconcile = async ({ parent, live, wouldRestart }) => {
    const spec = { nodeName: 'node', containers: [{ name: 'db', image: parent.spec.image }] };
    const pods = names.map((name) => object('Pod', name, { spec, stillpoint: { recreate: true } }));
    const next = (await live('Pod')).length === 2 ? (await Promise.all(pods.map(wouldRestart))).indexOf(true) : -1;
    return { children: pods.map((one, index) => ({ ...one, stillpoint: { recreate: true, hold: index !== next } })) };
  };
  const it = await podScene({ reconcile });
  await it.want({ image: 'db:1' });
  await it.want({ image: 'db:2' });
  await it.reconcile();
  // A pod that has a node waits for its kubelet.
  const pods = await Promise.all(names.map((name) => it.get('Pod', name)));
  expect(pods.map(({ metadata, spec }) => [!!metadata.deletionTimestamp, spec.containers[0].image])).toEqual([
    [true, 'db:1'],
    [false, 'db:1'],
  ]);
});

describe("an effect's", () => {
  const reconcile = async ({ get }) => ({
    children: [configMap('copy', { keys: `${Object.keys((await get('Secret', 'login'))?.data ?? {})}` })],
  });

  test('`secrets` replace their values, stay when left out, and bring the effect back when lost', async () => {
    const effect = vi.fn(({ parent }) => ({ secrets: parent.spec.values && { login: parent.spec.values } }));
    const it = await podScene({ effect, reconcile });
    const keys = async () => (await it.get('ConfigMap', 'copy')).data.keys;
    await it.want({ values: { a: 'first value', b: 'x' } });
    expect([await keys(), (await it.reconcile()).writes, effect.mock.calls.length]).toEqual(['a,b', [], 1]);
    await it.want({ values: { c: 'x' } });
    await it.want({});
    expect([await keys(), JSON.stringify((await it.parent()).status)]).toEqual([
      'c',
      expect.not.stringContaining('first value'),
    ]);
    await it.remove('Secret', 'login');
    await it.reconcile();
    expect([effect.mock.calls.length, (await it.reconcile()).writes]).toEqual([4, []]);
  });

  test('`secrets` are stored though the parent was edited meanwhile', async () => {
    const effect = async () => {
      await it.setSpec({ edited: true });
      return { secrets: { login: { token: 'only once' } } };
    };
    const it = await podScene({ effect, reconcile });
    await it.want({});
    expect(atob((await it.get('Secret', 'login')).data.token)).toBe('only once');
  });

  test('`secrets` replace no value of `once`, and one that is refused costs no other', async () => {
    const it = await podScene({
      effect: ({ parent }) => parent.spec.clashes && { secrets: { login: { password: 'new' }, other: { token: 'a' } } },
      reconcile: async ({ once }) => {
        await once('login', () => ({ password: 'first' }), { retain: false });
        return { children: [] };
      },
    });
    await it.want({ clashes: null });
    const { stalled } = await it.want({ clashes: true });
    const [login, other] = [await it.get('Secret', 'login'), await it.get('Secret', 'other')];
    expect([stalled.message, atob(login.data.password), atob(other.data.token)]).toEqual([
      expect.stringContaining('Use another name'),
      'first',
      'a',
    ]);
  });

  test('`secrets` that cannot be stored yet back off, and do not call it again for each event', async () => {
    const clock = manualClock();
    const effect = vi.fn(() => ({ secrets: { ours: { token: `${Math.random()}` }, theirs: { token: 'a' } } }));
    const it = await podScene({ effect }, { clock });
    const theirs = await it.given(object('Secret', 'theirs'));
    await it.want({});
    const { synced } = await it.reconcile();
    expect([synced.message, effect.mock.calls.length]).toEqual([expect.stringContaining('stillpoint.dev/adopt'), 1]);
    await it.allowAdoption(theirs);
    clock.advance(2000);
    expect((await it.reconcile()).synced.status).toBe('True');
  });

  test("`failed` masks a value of its earlier `secrets`, and hides no child's refusal", async () => {
    const it = await podScene({
      effect: ({ parent }) =>
        parent.spec.port === 80 ? { secrets: { login: { token: 'hunter22' } } } : { failed: 'hunter22 is revoked.' },
      reconcile: ({ parent }) => ({ children: [service('db', { ports: [parent.spec] })] }),
    });
    await it.want({ port: 80 });
    const { stalled } = await it.want({ port: 80_000 });
    expect(stalled.message).toMatch(/^Service .* is invalid.* \*\*\* is revoked\.$/);
  });

  test('lookup of a child brings it back when `reconcile` writes that child', async () => {
    const effect = async ({ get }) => ({ status: { seen: (await get('ConfigMap', 'config'))?.data.version } });
    const it = await podScene({
      effect,
      reconcile: ({ parent }) => ({ children: [configMap('config', parent.spec)] }),
    });
    await it.want({ version: '1' });
    await it.reconcile();
    const instance = it.instance();
    await instance.send(refEvent(await it.setSpec({ version: '2' })));
    await instance.send(resourceEvent(await it.get('ConfigMap', 'config')));
    expect((await it.parent()).status.seen).toBe('2');
  });

  test('`failed` is reported and retried, and holds back no spec', async () => {
    const clock = manualClock();
    const effect = vi.fn(({ parent }) => ({ failed: 'The vault answered 429.', requeueAfter: parent.spec.wait }));
    const it = await podScene(
      { effect, reconcile: ({ parent }) => ({ children: [configMap(parent.spec.name)] }) },
      { clock },
    );
    const { synced } = await it.want({ name: 'a' });
    expect([synced.reason, synced.message, !!(await it.get('ConfigMap', 'a'))]).toEqual([
      'FunctionError',
      'The vault answered 429.',
      true,
    ]);
    const callsAfter = async (ms) => {
      clock.advance(ms);
      await it.reconcile();
      return effect.mock.calls.length;
    };
    expect([await callsAfter(0), await callsAfter(1600), await callsAfter(1600)]).toEqual([1, 2, 2]);
    await it.want({ name: 'b', wait: '30s' });
    expect([await callsAfter(29_000), await callsAfter(1000), await it.get('ConfigMap', 'a')]).toEqual([
      3,
      4,
      undefined,
    ]);
  });

  test.each([
    [true, [1, 2, 2], 'False'],
    [false, [1, 1, 1], 'True'],
  ])('refusal with retry: %s is called %j times, and ends with Stalled %s', async (retry, calls, isStalled) => {
    const clock = manualClock();
    const effect = vi.fn().mockRejectedValue(new PermanentError('The name is taken.', { reason: 'Taken', retry }));
    const it = await podScene({ effect }, { clock });
    expect((await it.want({})).stalled).toMatchObject({ status: 'True', reason: 'Taken' });
    const callsAfter = async (ms) => {
      clock.advance(ms);
      await it.reconcile();
      return effect.mock.calls.length;
    };
    expect([await callsAfter(0), await callsAfter(1600), await callsAfter(1600)]).toEqual(calls);
    effect.mockResolvedValue(undefined);
    clock.advance(60_000);
    expect((await it.reconcile()).stalled.status).toBe(isStalled);
  });

  test('Secret is missed, though the instance that stored its record wrote nothing more', async () => {
    const it = await podScene({
      effect: async ({ once }) => void (await once('login', () => ({ password: 'first' }))),
    });
    await it.setSpec({});
    const isRecord = ({ path, code }) => path.endsWith('/status') && code === 200;
    proxy.intercept = ({ path }) =>
      path.endsWith('/status') && proxy.writes.some(isRecord) ? { code: 403 } : undefined;
    expect((await it.reconcile()).synced).toBeUndefined();
    proxy.reset();
    await it.reconcile();
    await it.remove('Secret', 'login');
    expect((await it.reconcile()).stalled.reason).toBe('SecretLost');
  });

  test('throw is reported with its cause, and a pod that goes meanwhile comes back only as it was', async () => {
    const effect = ({ parent }) => {
      if (parent.spec.isDown)
        throw new TypeError('fetch failed', { cause: new AggregateError([new Error('connect ECONNREFUSED')]) });
    };
    const it = await podScene({
      effect,
      reconcile: ({ parent }) => ({ children: [pod(parent.spec.version, { recreate: true })] }),
    });
    await it.want({ version: '1' });
    await it.remove('Pod', 'db-0');
    const { synced } = await it.want({ version: '1', isDown: true });
    expect([synced.message, !!(await it.get('Pod', 'db-0'))]).toEqual([
      expect.stringMatching(/new spec waits.* fetch failed: connect ECONNREFUSED$/),
      true,
    ]);
    const { parent } = await it.want({ version: '2', isDown: true });
    expect((await preview(it.fn, cluster.client, parent)).steps).toMatchObject([
      { action: 'none', held: [{ after: '2' }] },
    ]);
    await it.remove('Pod', 'db-0');
    await it.reconcile();
    expect(await it.get('Pod', 'db-0')).toBeUndefined();
  });

  test('run is repeated once for each value of stillpoint.dev/rerun', async () => {
    const effect = vi.fn();
    const it = await podScene({ effect });
    await it.want({});
    const calls = [];
    for (const value of ['a', 'a', 'b', null]) {
      await it.tamper(it.parentRef, 'parent', { metadata: { annotations: { 'stillpoint.dev/rerun': value } } });
      await it.reconcile();
      calls.push(effect.mock.calls.length);
    }
    expect(calls).toEqual([2, 2, 3, 3]);
  });

  test('unchanged poll makes no read and logs nothing, on the Deployment host', async () => {
    const effect = vi.fn(async ({ get }) => ({
      status: { seen: !!(await get('ConfigMap', 'c0')) },
      requeueAfter: '2s',
    }));
    const children = Array.from({ length: 9 }, (_, index) => configMap(`c${index}`));
    const it = await podScene({ name: 'poll', owns: [kind('ConfigMap')], effect, reconcile: () => ({ children }) });
    const env = { STILLPOINT_TARGET: 'kubernetes', STILLPOINT_WATCH_NAMESPACES: it.namespace };
    const { app, logs } = startInstance(it.fn, proxy, { env });
    await app.start();
    await it.setSpec({});
    const isBetweenPolls = (polls) => effect.mock.calls.length >= polls && proxy.writes.at(-1).method === 'DELETE';
    await until(() => isBetweenPolls(3));
    const [from, logged, polls] = [proxy.requests.length, logs.length, effect.mock.calls.length];
    await until(() => isBetweenPolls(polls + 1));
    const made = proxy.requests.slice(from).filter(({ url }) => !url.includes('watch='));
    await app.drain();
    expect(made.filter(({ method }) => method === 'GET')).toEqual([]);
    expect(logs.slice(logged).filter(({ level, cause }) => cause === 'timer' && level !== 'debug')).toEqual([]);
  });
});

describe('the brake', () => {
  async function reasonsOver(rounds, overrides, between = () => {}) {
    const clock = manualClock();
    const it = await scene(cluster, proxy, thingFunction(overrides), { clock });
    await it.setSpec({});
    const reasons = new Set();
    for (let round = 0; round < rounds; round++) {
      reasons.add((await it.reconcile()).stalled.reason);
      await between(it, clock);
    }
    return reasons;
  }

  test('lets an effect rotate a Secret that pods mount, on its timer', async () => {
    const pod = { volumes: [{ name: 'login', secret: { secretName: 'login' } }] };
    const overrides = {
      effect: ({ now }) => ({ secrets: { login: { password: `at-${+now}` } }, requeueAfter: '30s' }),
      reconcile: () => ({ children: [workload('Deployment', 'a', { pod, stillpoint: { rollOnChange: true } })] }),
    };
    expect(await reasonsOver(11, overrides, (_, clock) => clock.advance(31_000))).toEqual(new Set(['Progressing']));
  });

  test('lets a child follow one that it waits for, passes after the timer', async () => {
    const reconcile = ({ now }) => {
      const turn = Math.floor(now / 30_000);
      const first = workload('Deployment', 'a', { container: { image: `app:${turn}` } });
      const second = configMap('b', { turn: `${turn}` }, { stillpoint: { after: [first] } });
      return { children: [first, second], requeueAt: new Date((turn + 1) * 30_000) };
    };
    const reasons = await reasonsOver(11, { reconcile }, async (it, clock) => {
      const { generation: observedGeneration } = (await it.get('Deployment', 'a')).metadata;
      const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
      await it.setStatus('Deployment', 'a', { observedGeneration, ...counts });
      expect((await it.reconcile()).ready.status).toBe('True');
      clock.advance(30_000);
    });
    expect(reasons).not.toContain('Looping');
  });

  test('stops an effect and a child that answer each other', async () => {
    const overrides = {
      effect: async ({ get }) => ({ status: { stamp: `${(await get('ConfigMap', 'a'))?.data.stamp}+` } }),
      reconcile: ({ parent }) => ({ children: [configMap('a', { stamp: parent.status.stamp })] }),
    };
    expect(await reasonsOver(11, overrides)).toContain('Looping');
  });
});

test('a list reaches all namespaces only for a kind that is declared so', async () => {
  const reconcile = async ({ list }) => ({
    status: { found: (await list('ServiceAccount', { allNamespaces: true, labels: { listed: 'yes' } })).length },
  });
  const [near, far] = await Promise.all(
    [{}, { anywhere: true }].map((options) =>
      scene(cluster, proxy, thingFunction({ owns: [], reads: [kind('ServiceAccount', options)], reconcile })),
    ),
  );
  expect([(await near.want({})).stalled.message, (await far.want({})).parent.status.found]).toEqual([
    expect.stringContaining('anywhere'),
    0,
  ]);
  await far.send(
    refEvent(await near.given(object('ServiceAccount', 'a', { metadata: { labels: { listed: 'yes' } } })), 'add'),
  );
  expect((await far.parent()).status.found).toBe(1);
});

test.each([
  ['no option `allNamespace`', async ({ list }) => ({ delete: await list('Secret', { allNamespace: true }) })],
  ['cannot `rollOnChange`', () => ({ children: [pod('1', { rollOnChange: true })] })],
])('a mistake that would pass in silence is named: %s', async (words, reconcile) => {
  expect((await (await podScene({ reconcile })).want({})).stalled.message).toContain(words);
});

describe('an emergency', () => {
  const claim = (storageClassName) =>
    object('PersistentVolumeClaim', 'data', {
      spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: '1Gi' } } },
    });

  test('is not held up by a refused change to a claim', async () => {
    const it = await podScene();
    await it.desire([claim('slow'), service('db', { selector: { pod: '1' } }), configMap('old')]);
    const { stalled, parent } = await it.desire([claim('fast'), service('db', { selector: { pod: '2' } })], {
      status: { primary: 2 },
    });
    expect([stalled.message, parent.status.primary]).toEqual([expect.stringMatching(/^PersistentVolumeClaim/), 2]);
    expect([(await it.get('Service', 'db')).spec.selector, await it.get('ConfigMap', 'old')]).toEqual([
      { pod: '2' },
      undefined,
    ]);
    expect((await it.reconcile()).writes).toEqual([]);
  });

  test.each([undefined, 'a'])(
    'gets a missing child made again while a change is refused, in the group %s',
    async (group) => {
      const it = await podScene();
      const children = (port, ...more) =>
        [service('db', { ports: [{ port }] }), pod('1'), ...more].map((child) => ({ ...child, stillpoint: { group } }));
      await it.desire(children(80));
      await it.remove('Pod', 'db-0');
      const { stalled } = await it.desire(children(80_000, configMap('new')));
      expect([stalled.reason, !!(await it.get('Pod', 'db-0')), await it.get('ConfigMap', 'new')]).toEqual([
        'Invalid',
        true,
        undefined,
      ]);
    },
  );
});

describe('a patch', () => {
  const labelling = (name, stillpoint) =>
    object('ServiceAccount', name, { metadata: { labels: { by: 'us' } }, stillpoint: { patch: true, ...stillpoint } });
  async function patching(childrenOf) {
    const resource = kind('ServiceAccount', { labels: { on: 'yes' } });
    const reconcile = ({ parent }) => ({ children: childrenOf(parent.metadata.annotations?.stop) });
    const it = await scene(
      cluster,
      proxy,
      thingFunction({
        name: 'patcher',
        resource,
        owns: [],
        reads: [kind('ServiceAccount', { patch: true })],
        reconcile,
      }),
    );
    await it.given(object('ServiceAccount', 'theirs'));
    await it.send(
      refEvent(await it.given(object('ServiceAccount', 'parent', { metadata: { labels: { on: 'yes' } } }))),
    );
    const stop = async () =>
      it.send(refEvent(await it.tamper('ServiceAccount', 'parent', { metadata: { annotations: { stop: 'yes' } } })));
    const state = async () => [
      (await it.get('ServiceAccount', 'parent')).metadata.finalizers,
      (await it.get('ServiceAccount', 'theirs')).metadata.labels,
    ];
    return { stop, state };
  }

  test.each([
    ['of the parent itself', labelling('parent')],
    ['of an object that does not exist', labelling('absent')],
  ])('%s puts no finalizer on the parent', async (_, child) => {
    expect(await (await patching(() => [child])).state()).toEqual([undefined, undefined]);
  });

  test.each([
    ['is released, and its finalizer with it', {}, [['stillpoint.dev/patcher'], { by: 'us' }], [undefined, undefined]],
    ['that is retained stays', { retain: true }, [undefined, { by: 'us' }], [undefined, { by: 'us' }]],
  ])('%s', async (_, options, before, after) => {
    const { state, stop } = await patching((isStopped) => (isStopped ? [] : [labelling('theirs', options)]));
    expect(await state()).toEqual(before);
    await stop();
    expect(await state()).toEqual(after);
  });
});
