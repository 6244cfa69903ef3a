// One straight pass: what it calls how often, in which order it deletes, and what stops it from looping.
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  scene,
  service,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const warnings = async (it) => (await it.events()).filter(({ type }) => type === 'Warning').map(({ reason }) => reason);

describe('an effect', () => {
  const reconcile = () => ({ children: [configMap('a')] });

  test('runs once for a request, though what it reads keeps changing and a child conflicts', async () => {
    const effect = vi.fn(async ({ get }) => {
      await get('Service', 'busy');
      await it.tamper('Service', 'busy', { metadata: { labels: { turn: `${effect.mock.calls.length}` } } });
    });
    const it = await scene(cluster, proxy, thingFunction({ reads: [kind('Service')], effect, reconcile }));
    await it.given(service('busy'));
    await it.allowAdoption(await it.given(configMap('a')));
    expect([(await it.want({})).synced.status, effect.mock.calls.length]).toEqual(['True', 1]);
  });

  test('that times out leaves time to repair children, and keeps its Lease for as long as it runs', async () => {
    let finish = null;
    const hanging = new Promise((resolve) => {
      finish = resolve;
    });
    const effect = vi.fn().mockResolvedValueOnce({ requeueAfter: '1s' }).mockReturnValue(hanging);
    const [clock, finalize] = [manualClock(), vi.fn()];
    const fn = thingFunction({ name: 'hang', settings: { timeout: '3s' }, effect, reconcile, finalize });
    const it = await scene(cluster, proxy, fn, { clock });
    await it.want({});
    for (const _ of ['times out', 'finds its own Lease']) {
      clock.advance(10_000);
      await it.remove('ConfigMap', 'a');
      expect([(await it.reconcile()).synced.reason, !!(await it.get('ConfigMap', 'a'))]).toEqual(['Timeout', true]);
    }
    const lease = async () =>
      (await cluster.client.list(kind('Lease'), { selector: 'stillpoint.dev/function=hang' }))[0];
    const { renewTime } = (await lease()).spec;
    await until(async () => (await lease()).spec.renewTime !== renewTime);
    await cluster.client.delete(await it.parent());
    expect([(await it.reconcile()).status, effect.mock.calls.length, finalize.mock.calls.length]).toEqual([503, 2, 0]);
    finish();
  });
});

describe('children that came after others', () => {
  const login = object('Secret', 'login');
  const release = configMap('release', {}, { stillpoint: { after: [login] } });
  const smoke = configMap('smoke', {}, { stillpoint: { after: [release] } });

  test.each([
    ['the parent is deleted', async (it) => cluster.client.delete(await it.parent())],
    ['they are pruned', (it) => it.setSpec({ result: '{"children":[]}' })],
  ])('have gone before those are deleted, when %s', async (_, remove) => {
    const it = await scene(cluster, proxy);
    await it.desire([login, release, smoke]);
    await it.tamper('ConfigMap', 'release', { metadata: { finalizers: ['example.com/uninstall'] } });
    await remove(it);
    const waiting = await it.reconcile();
    expect(waiting.childWrites.map(({ method, path }) => `${method} ${path.split('/').at(-1)}`)).toEqual([
      'DELETE smoke',
      'DELETE release',
    ]);
    expect([waiting.synced.message, (await it.reconcile()).writes]).toEqual([
      expect.stringContaining('release is being deleted'),
      [],
    ]);

    await it.tamper('ConfigMap', 'release', { metadata: { finalizers: null } });
    const { parent } = await it.reconcile();
    expect([await it.get('Secret', 'login'), parent?.metadata.finalizers]).toEqual([undefined, undefined]);
  });
});

describe('a loop', () => {
  /** One instance hears of each write, as a source would tell it. */
  async function writesOver(rounds, it, ref, meddle = () => {}) {
    it.running ??= it.instance();
    proxy.reset();
    for (let round = 0; round < rounds; round++) {
      await it.running.notify(await cluster.client.get(ref));
      await meddle();
    }
    return proxy.writes.length;
  }

  test("is slowed and reported though something removes the parent's ledger each time", async () => {
    const effect = vi.fn();
    const it = await scene(cluster, proxy, thingFunction({ effect }), { clock: manualClock() });
    await it.setSpec({});
    await writesOver(20, it, it.parentRef, () => it.setStatus(it.parentRef, 'parent', { stillpoint: null }));
    expect(effect.mock.calls.length).toBeLessThan(12);
    expect(await warnings(it)).toContain('Looping');
  });

  test('is slowed and reported where its own status ends `when`', async () => {
    const fn = thingFunction({
      name: 'address',
      resource: kind('Service', { status: true, when: ({ status }) => !status.loadBalancer.ingress }),
      owns: [],
      reconcile: () => ({ status: { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } } }),
    });
    const it = await scene(cluster, proxy, fn, { clock: manualClock() });
    const ref = refOf(await it.given(service('web', { type: 'LoadBalancer' })));
    await writesOver(24, it, ref);
    expect([await writesOver(6, it, ref), await warnings(it)]).toEqual([0, expect.arrayContaining(['Looping'])]);
  });

  test('is not made of a status that someone else keeps changing', async () => {
    const fn = thingFunction({
      name: 'copy',
      resource: kind('Service'),
      reconcile: ({ parent }) => ({ children: [configMap('a', { host: JSON.stringify(parent.status.loadBalancer) })] }),
    });
    const it = await scene(cluster, proxy, fn, { clock: manualClock() });
    const ref = refOf(await it.given(service('web', { type: 'LoadBalancer' })));
    let turn = 0;
    await writesOver(12, it, ref, () =>
      it.setStatus('Service', 'web', { loadBalancer: { ingress: [{ hostname: `lb-${++turn}` }] } }),
    );
    expect([(await it.get('ConfigMap', 'a')).data.host, (await it.get('Service', 'web')).metadata.annotations]).toEqual(
      [expect.stringContaining('lb-11'), undefined],
    );
  });
});

describe("a parent of someone else's kind", () => {
  test('that `when` never chose costs one read, and one that it stops choosing loses its children', async () => {
    const when = ({ metadata }) => metadata.labels?.chosen;
    const fn = thingFunction({
      name: 'side',
      resource: kind('ServiceAccount', { when }),
      owns: [kind('ConfigMap')],
      reconcile: () => ({ children: [configMap('a')] }),
    });
    const it = await scene(cluster, proxy, fn);
    const edit = async (labels) =>
      it.send(refEvent(await it.tamper('ServiceAccount', 'one', { metadata: { labels } })));
    await it.given(object('ServiceAccount', 'one'));
    expect((await edit({ other: 'a' })).requests.filter(({ path }) => path.includes('/namespaces/'))).toHaveLength(1);
    await edit({ chosen: 'yes' });
    expect(await it.get('ConfigMap', 'a')).toBeDefined();
    await edit({ chosen: null });
    expect([await it.get('ConfigMap', 'a'), (await it.get('ServiceAccount', 'one')).metadata.annotations]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('with more children than its annotations can list is refused before any is made', async () => {
    const children = Array.from({ length: 520 }, (_, index) => `${'x'.repeat(230)}${index}`).map((name) =>
      configMap(name, {}, { stillpoint: { group: name } }),
    );
    const fn = thingFunction({ name: 'many', resource: kind('ServiceAccount'), reconcile: () => ({ children }) });
    const it = await scene(cluster, proxy, fn);
    const { writes } = await it.send(refEvent(await it.given(object('ServiceAccount', 'one'))));
    expect([writes.length, await warnings(it)]).toEqual([2, ['InvalidResult']]);
  });
});
