// The requests that a reconcile saves, and what still holds without them.
import { beforeAll, describe, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  object,
  resourceEvent,
  scene,
  service,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const steps = ({ requests }) =>
  requests
    .filter(({ path }) => path.includes('/namespaces/'))
    .map(
      ({ method, path, dryRun }) =>
        `${dryRun ? 'try' : method} ${path.split('/namespaces/')[1].split('/').slice(1).join('/')}`,
    );
const edited = async (it, children) => resourceEvent(await it.setSpec({ result: JSON.stringify({ children }) }));

async function settled(children) {
  const it = await scene(cluster, proxy);
  return { it, first: await it.desire(children) };
}

test.each([
  ['without an effect', {}],
  ['with an effect', { effect: () => ({}) }],
])("a new parent's children are created with no read and no dry run, %s", async (_, hooks) => {
  const it = await scene(cluster, proxy, thingFunction(hooks));
  const first = await it.desire([configMap('a'), service('a')]);
  const others = steps(first).filter((step) => !/ (things|leases)/.test(step));
  expect(others.sort()).toEqual(['PATCH configmaps/a', 'PATCH services/a']);
  expect((await it.reconcile()).writes).toEqual([]);
});

test("what a new parent's effect made under a child's name is not written over", async () => {
  const effect = () => it.given(configMap('a', { other: 'theirs' })).then(() => ({}));
  const it = await scene(cluster, proxy, thingFunction({ effect }));
  const { synced } = await it.desire([configMap('a', { v: 'ours' })]);
  expect([synced.reason, (await it.get('ConfigMap', 'a')).data]).toEqual(['AdoptionRefused', { other: 'theirs' }]);
});

describe.each([
  object('PersistentVolumeClaim', 'a', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  }),
  workload('Job', 'a'),
  workload('StatefulSet', 'a'),
  { ...configMap('a'), stillpoint: { retain: true } },
])('a new $kind that pruning would not undo is not created', (child) => {
  const owns = [kind(child.kind), kind('Service')];

  test.each([
    ['deleted', async (it) => cluster.client.delete(await it.parent())],
    ['edited', (it) => it.setSpec({ isWanted: false })],
  ])('for a parent that is %s while the function runs', async (_, change) => {
    async function reconcile({ parent }) {
      if (parent.spec.isWanted) await change(it);
      return { children: parent.spec.isWanted ? [child] : [] };
    }
    const it = await scene(cluster, proxy, thingFunction({ owns, reconcile }));
    expect((await it.want({ isWanted: true })).childWrites).toEqual([]);
  });

  test("beside a child whose name is someone else's", async () => {
    const it = await scene(cluster, proxy, thingFunction({ owns }));
    await it.given(service('a', { selector: { app: 'theirs' } }));
    const { synced, childWrites } = await it.desire([child, service('a')]);
    expect([synced.reason, childWrites]).toEqual(['AdoptionRefused', []]);
  });
});

test("a new parent's StatefulSet gets no dry run either, since admission may look for a sibling", async () => {
  const it = await scene(cluster, proxy);
  const first = await it.desire([configMap('a'), workload('StatefulSet', 'a')]);
  expect([first.synced.status, steps(first).filter((step) => step.startsWith('try'))]).toEqual(['True', []]);
});

test('an edit of one value needs no dry run', async () => {
  const { it } = await settled([configMap('a', { v: '1' })]);
  const edit = await it.send(await edited(it, [configMap('a', { v: '2' })]));
  expect(steps(edit)).not.toContain('try configmaps/a');
  expect(edit.parent.status.stillpoint.changes[0].actions).toMatchObject([{ action: 'updated', fields: ['data.v'] }]);
});

test.each([
  ['two children change', [configMap('a', { v: '2', w: '1' }), configMap('b', { v: '2' })]],
  ['a field is dropped too', [configMap('a', { v: '2' }), configMap('b', { v: '1' })]],
])('there is a dry run when %s', async (_, children) => {
  const { it } = await settled([configMap('a', { v: '1', w: '1' }), configMap('b', { v: '1' })]);
  expect(steps(await it.send(await edited(it, children)))).toContain('try configmaps/a');
});

test.each([1, '1000m', '1.0'])('a quantity of "1" that is respelled as %j is no change', async (cpu) => {
  const app = (cpu) => workload('Deployment', 'app', { container: { resources: { requests: { cpu } } } });
  const { it } = await settled([app('1')]);
  const { childWrites } = await it.send(await edited(it, [app(cpu)]));
  expect(childWrites).toEqual([]);
});

test('a write without a dry run keeps the scale, and its refusal names the field', async () => {
  const app = (image, spec) => workload('Deployment', 'app', { container: { image }, spec });
  const { it } = await settled([app('app:1', { replicas: 3 }), service('app')]);
  await it.send(await edited(it, [app('app:1'), service('app')]));
  await it.send(await edited(it, [app('app:2'), service('app')]));
  expect((await it.get('Deployment', 'app')).spec.replicas).toBe(3);
  const refused = await it.send(await edited(it, [app('app:2'), service('app', { ports: [{ port: 99999 }] })]));
  expect(refused.stalled.message).toContain('spec.ports[0].port');
});

test('an older spec does not overwrite a newer one', async () => {
  const { it } = await settled([configMap('a', { v: '1' })]);
  const older = await edited(it, [configMap('a', { v: '2' })]);
  proxy.intercept = async ({ write }) => {
    if (!write) return;
    proxy.intercept = undefined;
    await it.desire([configMap('a', { v: '3' })]);
  };
  const { childWrites } = await it.send(older);
  expect(childWrites.map(({ body, code }) => [body.data.v, code])).toEqual([
    ['2', 409],
    ['3', 200],
  ]);
});
