// What a staged rollout holds of one parent, and what it lets through.
import { describe, expect, test } from 'vitest';
import { leavingRolloutStates } from '../../shared/deploy/install/rollout-states.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { configMap, kind, workload } from '../support/operator.ts';
import { useFleets } from './support.ts';

const { cluster, proxy, fleetOf, halted } = useFleets();

test('a good release goes in waves, and holds what the pods use with them', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  it.install('v2');
  await it.edit('a', {});
  await it.pass(0);
  expect([
    await it.commands(),
    (await it.why('b')).reason,
    conditionOf(await it.get('Thing', 'b'), 'Ready').status,
  ]).toEqual(['v2,v1,v1,v1', 'Waiting', 'True']);
  const data = async (name) => (await it.get('ConfigMap', name)).data.command;
  expect([await data('a'), await data('b'), await data('b-notes')]).toEqual(['v2', 'v1', 'v2']);
  proxy.reset();
  await it.pass(9);
  expect(proxy.writes).toEqual([]);
  await it.pass(2);
  expect(await it.commands()).toBe('v2,v2,v2,v1');
  await it.pass(11);
  expect([await it.commands(), await data('d'), await it.why('d')]).toEqual(['v2,v2,v2,v2', 'v2', undefined]);
});

describe('a halt', () => {
  test('is said on the parents that wait, and in an Event. Going back mends the one that is hurt, and touches no other', async () => {
    const it = await halted();
    expect([await it.commands(), await it.why('c')]).toMatchObject([
      'bad,v1,v1',
      { reason: 'Halted', message: expect.stringContaining(`${it.namespace}/a`) },
    ]);
    const events = await cluster.client.list(kind('Event'), { namespace: it.namespace });
    expect(
      events
        .map(({ reason }) => reason)
        .filter((reason) => reason.startsWith('Rollout'))
        .sort(),
    ).toEqual(['RolloutHalted', 'RolloutWave']);
    await it.deploy('v1');
    expect([await it.commands(), (await it.get('Deployment', 'b')).metadata.generation, await it.why('b')]).toEqual([
      'v1,v1,v1',
      1,
      undefined,
    ]);
  });

  test('holds an edit of the pods and says so, but neither scaling nor a parent that says `now`', async () => {
    const it = await halted();
    await it.edit('b', { spec: { image: 'db:2', replicas: 3 } });
    const { spec } = await it.get('Deployment', 'b');
    expect([spec.replicas, spec.template.spec.containers[0].image, (await it.why('b')).message]).toEqual([
      3,
      'db:1',
      expect.stringContaining('An edit waits'),
    ]);
    await it.edit('b', { metadata: { annotations: { 'stillpoint.dev/rollout': 'now' } } });
    expect(await it.commands()).toBe('bad,bad,v1');
  });

  test.each([false, true])('does not hold a rotated password, with rollOnChange: %s', async (rolls) => {
    const it = await halted({ rolls });
    await it.rotate('new');
    const [{ data }, { metadata }] = [await it.get('Secret', 'b'), await it.get('Deployment', 'b')];
    expect([atob(data.password), atob(data.format), await it.commands(), metadata.generation]).toEqual([
      'new',
      'v1',
      'bad,v1,v1',
      rolls ? 2 : 1,
    ]);
  });

  test('keeps its state when the function is undeployed', async () => {
    const { namespace } = await halted();
    expect(await leavingRolloutStates(cluster.client, ['things'], namespace)).toEqual({
      stale: [],
      warnings: [expect.stringContaining('The rollout of things is halted, until another release is installed.')],
    });
  });

  test('outlasts the loss of its state', async () => {
    const it = await halted();
    await cluster.client.delete(await it.get('ConfigMap', 'things-rollout'));
    await it.pass(60);
    expect([await it.commands(), (await it.why('b')).reason]).toEqual(['bad,v1,v1', 'Halted']);
  });
});

test('a held parent goes with an edit of its pods, but not with one of its replicas, nor against its annotations', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  it.install('v2');
  await it.edit('a', {});
  await it.edit('b', { spec: { replicas: 2 } });
  await it.edit('d', { metadata: { annotations: { 'stillpoint.dev/rollout': 'hold' } } });
  await it.pass(0);
  await it.edit('b', { spec: { replicas: 3 } });
  for (const name of ['c', 'd']) await it.edit(name, { spec: { image: 'db:2' } });
  expect([await it.commands(), (await it.get('Deployment', 'b')).spec.replicas]).toEqual(['v2,v1,v2,v1', 3]);
  await it.pass(11);
  await it.pass(11);
  expect([await it.commands(), (await it.why('d')).reason]).toEqual(['v2,v2,v2,v1', 'Held']);
});

test('a release that restarts nothing writes to no parent, and holds no later edit or rotation', async () => {
  const it = await fleetOf(['a', 'b', 'c'], { rolls: true });
  proxy.reset();
  await it.deploy('v1', 'another build');
  await it.sweep();
  expect(new Set(proxy.writes.map(({ path }) => path.split('/').at(-1)))).toEqual(new Set(['things-rollout']));
  await it.edit('a', { spec: { image: 'db:2' } });
  await it.rotate('new');
  const generations = await Promise.all(
    ['a', 'b', 'c'].map(async (name) => (await it.get('Deployment', name)).metadata.generation),
  );
  expect(generations).toEqual([3, 2, 2]);
});

test('a state from a backup allows no more than one', async () => {
  const it = await fleetOf(['a', 'b', 'c', 'd']);
  it.install('v2');
  await it.edit('a', {});
  await it.pass(0);
  const { data, metadata } = await it.get('ConfigMap', 'things-rollout');
  const members = ['b', 'c', 'd'].map((name) => `${it.namespace}/${name}`);
  const state = JSON.stringify({ ...JSON.parse(data.state), proofs: 50, members });
  await cluster.client.patch(refOf({ ...kind('ConfigMap'), metadata }), { data: { state } }, { manager: 'restore' });
  await it.pass(11);
  expect(await it.commands()).toBe('v2,v2,v1,v1');
});

test('what held pods use stays as it is, though the release renames it or has no more use for it', async () => {
  const reconcileFor =
    (command) =>
    ({ parent: { metadata } }) => {
      const { name } = metadata;
      const used = [`${name}-${command}`, ...(command === 'v1' ? [`${name}-extra`] : [])];
      const container = { command: [command], envFrom: used.map((one) => ({ configMapRef: { name: one } })) };
      const server = workload('Deployment', name, { container, stillpoint: { readyWhen: () => true } });
      const maps = [used[0], `${name}-extra`, `${name}-unused-${command}`].map((one) => configMap(one, { command }));
      return { children: [server, ...maps] };
    };
  const it = await fleetOf(['a', 'b'], {}, (command) => ({ reconcile: reconcileFor(command) }));
  const mapsOfB = async () =>
    (await cluster.client.list(kind('ConfigMap'), { namespace: it.namespace }))
      .filter(({ metadata }) => metadata.name.startsWith('b-'))
      .map(({ metadata, data }) => `${metadata.name}: ${data.command}`);
  await it.begin('v2');
  await it.edit('b', {});
  expect([await mapsOfB(), conditionOf(await it.get('Thing', 'b'), 'Ready').status]).toEqual([
    ['b-extra: v1', 'b-unused-v2: v2', 'b-v1: v1', 'b-v2: v2'],
    'True',
  ]);
  await it.pass(11);
  expect(await mapsOfB()).toEqual(['b-extra: v2', 'b-unused-v2: v2', 'b-v2: v2']);
});

test('a sweep of a halted fleet writes nothing, and does not read the state for each parent', async () => {
  const it = await halted({}, ['a', 'b', 'c', 'd', 'e', 'f']);
  proxy.reset();
  await it.sweep();
  const reads = (pattern) => proxy.requests.filter(({ path }) => pattern.test(path)).length;
  // For the checks, for the end of the survey, and for the look at the fleet.
  expect([proxy.writes, reads(/things-rollout$/), reads(/\/things\/\w$/)]).toEqual([[], 3, 0]);
});

test('an invalid child in a group of its own does not keep its parent out of the waves', async () => {
  const reconcileFor =
    (command) =>
    ({ parent: { metadata } }) => ({
      children: [
        workload('Deployment', metadata.name, { container: { command: [command] }, stillpoint: { group: 'server' } }),
        configMap(metadata.name, {}, { stillpoint: { group: 'notes', misspelt: true } }),
      ],
    });
  const it = await fleetOf(['a', 'b'], {}, (command) => ({ reconcile: reconcileFor(command) }));
  await it.begin('v2');
  expect([await it.commands(), conditionOf(await it.get('Thing', 'b'), 'Synced').status]).toEqual(['v2,v1', 'False']);
  await it.pass(11);
  expect(await it.commands()).toBe('v2,v2');
});
