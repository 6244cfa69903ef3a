// Whole upgrades, under the generated accounts and on each host.
import { startCluster } from 'stillpoint/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isAlarm } from '../../shared/deploy/sources.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { LocalRuntime } from '../../shared/local/runtime.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { embeddedSite } from '../../shared/local/sites.ts';
import { thing } from '../runtime/support.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, thingFunction, workload } from '../support/operator.ts';
import { until } from '../support/until.ts';
import { commandIn } from './support.ts';

const releaseOf = (command, settings) =>
  thingFunction({
    owns: [kind('Deployment')],
    settings,
    reconcile: ({ parent }) => ({
      children: [workload('Deployment', parent.metadata.name, { container: { command: [command] } })],
    }),
  });

const tally = (words) => Object.fromEntries(words.map((word) => [word, words.filter((one) => one === word).length]));

describe.each(['knative', 'kubernetes'])('on %s', (target) => {
  const cluster = useCluster();

  test('a bad release hurts one of 50 parents, going back mends it, and a good one reaches all', async () => {
    const { client } = cluster;
    // Waits this short are events, which follow the runtime's clock. The alarm would go by the real time, and sweep.
    const settings = { rollout: { soak: '5s', deadline: '55s' } };
    let sweeps = 0;
    const runtime = new LocalRuntime(embeddedSite(cluster.embedded), {
      target,
      log: ({ message }) => (sweeps += Number(message.startsWith('Swept'))),
      editManifests: (objects) => objects.filter((object) => !isAlarm(object)),
    });
    onTestFinished(() => runtime.stop());
    const pass = (seconds) => runtime.clock.forwardTo(runtime.clock.now() + seconds * 1000);
    const deployments = () => client.list(kind('Deployment'));
    const starting = async () =>
      (await deployments()).filter(({ metadata, status }) => status.observedGeneration !== metadata.generation);
    const conditions = async (type) =>
      tally((await client.list(releaseOf().resource)).map((parent) => conditionOf(parent, type)?.reason));

    async function deploy(command) {
      await runtime.deploy([releaseOf(command, settings)], new Map([['things', command]]), true);
      await runtime.settle();
      sweeps = 0;
    }
    /** Returns how many it has started. */
    async function startPods() {
      await until(async () => (await starting()).length > 0);
      await runtime.settle();
      const wave = await starting();
      await Promise.all(wave.map((one) => markReady(client, one)));
      await runtime.settle();
      return wave.length;
    }

    await deploy('v1');
    const namespaces = [await cluster.namespace(), await cluster.namespace()];
    for (let index = 0; index < 50; index++)
      await client.create({ ...thing(), metadata: { namespace: namespaces[index % 2], name: `db-${index}` } });
    expect(await startPods()).toBe(50);

    await deploy('bad');
    pass(56);
    await until(async () => (await conditions('RolloutPending')).Halted === 49);
    expect([tally((await deployments()).map(commandIn)), (await conditions('Ready')).Ready, sweeps]).toEqual([
      { bad: 1, v1: 49 },
      49,
      0,
    ]);

    await deploy('v1');
    await startPods();
    expect([
      tally((await deployments()).map((one) => `${commandIn(one)} at generation ${one.metadata.generation}`)),
      await conditions('Ready'),
      await conditions('RolloutPending'),
    ]).toEqual([{ 'v1 at generation 1': 49, 'v1 at generation 3': 1 }, { Ready: 50 }, { undefined: 50 }]);

    await deploy('v2');
    const waves = [];
    for (let moved = 0; moved < 50; moved += waves.at(-1)) {
      waves.push(await startPods());
      pass(5);
    }
    await runtime.settle();
    expect([waves, tally((await deployments()).map(commandIn)), await conditions('Ready'), sweeps]).toEqual([
      [1, 2, 4, 8, 13, 13, 9],
      { v2: 50 },
      { Ready: 50 },
      0,
    ]);
  }, 600_000);
});

test('the test kit stages a deploy when asked to, and `advance` takes it through its deadline and its waves', async () => {
  const [v1, bad, v2] = ['v1', 'bad', 'v2'].map((command) => releaseOf(command));
  const cluster = await startCluster(v1, { objects: [thing('a'), thing('b')], controllerManager: false });
  onTestFinished(() => cluster.stop());
  const commands = async () => tally((await cluster.list('Deployment')).map(commandIn));
  await cluster.settle({ ready: true });

  await cluster.deploy(bad, { staged: true });
  await cluster.advance('15m');
  const reasons = (await cluster.list('Thing')).flatMap((one) => conditionOf(one, 'RolloutPending')?.reason ?? []);
  expect([await commands(), reasons]).toEqual([{ bad: 1, v1: 1 }, ['Halted']]);

  await cluster.deploy(v2);
  await cluster.settle({ ready: true });
  expect(await commands()).toEqual({ v2: 2 });

  await cluster.deploy(bad, { staged: true });
  await cluster.settle();
  expect(await commands()).toEqual({ bad: 1, v2: 1 });
  await cluster.advance('2m', { ready: true });
  expect(await commands()).toEqual({ bad: 2 });
});
