import { readObjects, render, startCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import tenant from '../../functions/tenant/index.ts';
import { conditionIn } from './support.ts';

const [sample] = await readObjects('functions/tenant/sample.yaml');
let cluster = null;
beforeAll(async () => {
  cluster = await startCluster(tenant, { controllerManager: false });
});
afterAll(() => cluster?.stop());

async function settled(name, spec) {
  await cluster.apply({ ...sample, metadata: { name }, spec });
  await cluster.settle();
  return cluster.get('Tenant', name);
}
const members = async (namespace) =>
  (await cluster.get('RoleBinding', 'tenant', { namespace }))?.subjects?.map(({ name }) => name);

test('a namespace that is taken holds up no other, and gains nothing', async () => {
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'taken' } });
  const parent = await settled('a', { namespaces: ['a1', 'taken', 'a2'], members: ['one'] });
  expect(conditionIn(parent, 'Stalled').message).toContain('Group taken: Namespace taken already exists');
  await settled('a', { namespaces: ['a1', 'taken'], members: ['two'] });
  expect(await Promise.all(['a1', 'a2', 'taken'].map(members))).toEqual([['two'], undefined, undefined]);
});

test('too many namespaces are refused, while those that it has are kept up', async () => {
  await settled('b', { namespaces: ['b1'], maxNamespaces: 1, members: ['one'] });
  const parent = await settled('b', { namespaces: ['b0', 'b1'], maxNamespaces: 1, members: ['two'] });
  expect(conditionIn(parent, 'Stalled').message).toContain('more than 1');
  expect([await cluster.get('Namespace', 'b0'), await members('b1')]).toEqual([undefined, ['two']]);
  const events = await cluster.list({ apiVersion: 'v1', kind: 'Event' });
  expect(
    events.filter(({ reason, involvedObject }) => reason === 'AccessSet' && involvedObject.name === 'b'),
  ).toHaveLength(2);
});

test('the sample has none of the classic faults', () => cluster.check(sample));

const PAST = '2020-06-30T17:00:00+02:00';

test.each([
  ['quota', { quota: { memroy: '1Gi' } }, 'memroy'],
  ['member', { members: ['stays', ''] }, 'subjects'],
  ['name', { namespaces: ['name', 'name/access', '', '🙂'.repeat(40)] }, '"name/access" cannot be the name'],
  ['count', { namespaces: ['count', 'more'], maxNamespaces: 1 }, 'more than 1'],
])('beside a refused %s, a member is removed and access ends', async (name, refused, message) => {
  await settled(name, { namespaces: [name], members: ['stays', 'leaves'] });
  const spec = { namespaces: [name], members: ['stays'], ...refused };
  expect(conditionIn(await settled(name, spec), 'Stalled').message).toContain(message);
  expect(await members(name)).toEqual(['stays']);
  await settled(name, { ...spec, expires: PAST });
  expect(await members(name)).toBeUndefined();
});

test('one member takes the place of another', async () => {
  await settled('d', { namespaces: ['d1'], members: ['one', 'two'] });
  await settled('d', { namespaces: ['d1'], members: ['three', 'one'] });
  expect(await members('d1')).toEqual(['three', 'one']);
});

test.each([{ maxNamespaces: 2 ** 60 }, { quota: { memory: 2 ** 60 } }, { expires: 'tomorrow' }])(
  'the API server refuses %j',
  (spec) => expect(settled('e', { namespaces: [], ...spec })).rejects.toThrow(`spec.${Object.keys(spec)[0]}`),
);

test.each([
  ['2020-06-30t17:00:00z', 'Expired'],
  ['2999-06-30t17:00:00z', 'Granted'],
  ['2999-06-30T17:00:00x5Z', 'Expired'],
])('an end of %s, which the API server lets in, means %s', async (expires, access) => {
  expect((await render(tenant, { ...sample, spec: { ...sample.spec, expires } })).status).toEqual({ access });
});

test('access ends when it expires, a week on, though its quota is refused', async () => {
  const expires = new Date(Date.now() + 7 * 86_400_000).toISOString();
  await settled('c', { namespaces: ['c1'], members: ['one'], expires });
  await settled('c', { namespaces: ['c1'], members: ['one'], expires, quota: { memroy: '1Gi' } });
  await cluster.advance('167h');
  expect(await members('c1')).toEqual(['one']);
  await cluster.advance('1h');
  expect([await members('c1'), (await cluster.get('Tenant', 'c')).status.access]).toEqual([undefined, 'Expired']);
});
