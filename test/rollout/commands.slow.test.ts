// What a person sees of a rollout: `plan`, `stillpoint rollout` and the gauges, with the function under `serve`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { markAllReady } from '../../shared/local/simulate.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { kind } from '../support/operator.ts';
import { until, untilAccepted } from '../support/until.ts';
import { commandIn } from './support.ts';

const cluster = useCluster();
const { write, stillpoint } = useFolder();
const DATABASE = { apiVersion: 'example.com/v1', kind: 'Database' };

const release = (command, { rollout = { deadline: '1s' }, hold = false } = {}) =>
  write(
    'index.ts',
    `import { defineFunction } from 'stillpoint';
    import * as z from 'zod';
    export default defineFunction({
      name: 'database',
      resource: { group: 'example.com', version: 'v1', kind: 'Database', spec: z.object({}) },
      owns: [{ apiVersion: 'apps/v1', kind: 'StatefulSet' }, { apiVersion: 'v1', kind: 'Secret' }],
      settings: ${JSON.stringify({ rollout })},
      async reconcile({ parent: { metadata: { name } }, once }) {
        const { password } = await once(name, () => ({ password: 'never-to-be-printed' }));
        const labels = { app: name };
        const env = ${hold} ? [{ name: 'URL', value: 'db://' + password }] : undefined;
        const containers = [{ name: 'db', image: 'db:1', command: ['${command}'], env }];
        const template = { metadata: { labels }, spec: { containers } };
        const updateStrategy = name === 'users' ? { type: 'OnDelete' } : undefined;
        const spec = { serviceName: name, selector: { matchLabels: labels }, template, updateStrategy };
        return { children: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name }, spec, stillpoint: { hold: ${hold} } }] };
      },
    });`,
  );

async function serve(file) {
  const env = { KUBECONFIG: cluster.kubeconfig, HOST: '127.0.0.1', PORT: '0', STILLPOINT_NAMESPACE: 'operators' };
  const args = [path.join(ROOT, 'bin/stillpoint.js'), 'serve', file, '--target', 'kubernetes', '--install-crd'];
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  const stop = () => child.kill('SIGKILL') && exited;
  onTestFinished(stop);
  const [line] = await Promise.race([once(createInterface({ input: child.stdout }), 'line'), exited]);
  const [, port] = /Listening on port (\d+)/.exec(line);
  return { stop, metrics: async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text() };
}

test('plan foretells the waves, status shows a halt, and resume and pause steer it', async () => {
  const { client } = cluster;
  const run = (...args) => stillpoint(args, { env: { KUBECONFIG: cluster.kubeconfig } });
  const rollout = (verb, ...flags) => run('rollout', verb, 'index.ts', '-n', 'operators', ...flags);
  const reasons = async (type) => (await client.list(DATABASE)).map((one) => conditionOf(one, type)?.reason);
  const count = async (type, reason) => (await reasons(type)).filter((one) => one === reason).length;
  for (const name of ['operators', 'shop']) await client.create({ ...kind('Namespace'), metadata: { name } });
  const first = await serve(release('v1'));
  for (const name of ['billing', 'carts', 'orders', 'stock', 'users']) {
    const annotations = name === 'billing' ? { 'stillpoint.dev/rollout': 'hold' } : {};
    const parent = { ...DATABASE, metadata: { namespace: 'shop', name, annotations }, spec: {} };
    await untilAccepted(() => client.create(parent));
  }
  await until(() => markAllReady(client, 'shop').then(async () => (await count('Ready', 'Ready')) === 5));
  await first.stop();

  release('bad', { hold: true });
  const held = await run('plan', 'index.ts');
  expect([held.code, held.stdout]).toEqual([
    0,
    expect.stringMatching(/= hold StatefulSet shop\/carts\n +Held, and so not written:\n.*"bad".*5 held\.\n$/s),
  ]);
  expect(held.stdout).toMatch(/"URL","value":"[^"]*\*\*\*/);
  expect(held.stdout).not.toContain('never-to-be-printed');

  release('bad', { rollout: false });
  const { parents, rollouts } = JSON.parse((await run('plan', 'index.ts', '-o', 'json')).stdout);
  expect([parents.length, rollouts[0].isStaged, rollouts[0].atOnce.length]).toEqual([5, false, 5]);

  const file = release('bad');
  const planned = await run('plan', 'index.ts');
  expect([planned.code, planned.stdout.slice(planned.stdout.indexOf('As a new'))]).toEqual([
    1,
    `As a new release, database would restart 5 parents:
  wave 1: shop/carts
  wave 2: shop/orders, shop/stock
  wave 3: shop/users
  held: shop/billing. It waits until the annotation stillpoint.dev/rollout=hold is removed.

5 Database checked: 5 to update, 4 restarting pods.
`,
  ]);

  const second = await serve(file);
  await until(async () => (await count('RolloutPending', 'Halted')) === 3 && (await count('RolloutPending', 'Held')));
  const hurt = async () => (await client.list(kind('StatefulSet'))).filter((one) => commandIn(one) === 'bad');
  const [{ metadata }] = await hurt();
  const status = await rollout('status');
  expect(status).toMatchObject({ code: 0, stderr: '' });
  expect(status.stdout.split('\n')).toEqual([
    expect.stringMatching(/^database: the rollout of release \w+ has halted, in wave 1\.$/),
    '  Of 5 parents: 4 waiting, 1 failed.',
    expect.stringContaining(`  shop/${metadata.name} has failed: It was not Ready in time. StatefulSet shop/`),
    '  shop/billing is held: It waits until the annotation stillpoint.dev/rollout=hold is removed.',
    expect.stringContaining('Deploy the earlier release'),
    '  To go on with this one: stillpoint rollout resume index.ts --namespace operators',
    '',
  ]);
  const metrics = await second.metrics();
  expect(metrics).toContain('stillpoint_rollout_halted{function="database"} 1');
  expect(metrics).toContain('stillpoint_rollout_parents{function="database",standing="failed"} 1');

  expect((await rollout('resume')).stdout).toContain('is in progress');
  await until(async () => (await hurt()).length === 2 && (await count('RolloutPending', 'Halted')) === 2);
  await second.stop();
  await rollout('pause');
  await serve(release('v2'));
  await until(async () => (await count('RolloutPending', 'Paused')) === 2 && (await hurt()).length === 0);
  expect(JSON.parse((await rollout('status', '-o', 'json')).stdout).rollouts).toMatchObject([
    { function: 'database', phase: 'Paused', parents: 5, held: [{ parent: 'shop/billing', reason: 'Held' }] },
  ]);
}, 600_000);
