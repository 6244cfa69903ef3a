// How much of its time a quiet function spends at zero. It needs a node with Knative: see docs/performance.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { KubeClient } from '../../shared/kube/client.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { until } from '../support/until.ts';
import { number } from './report.ts';

const PARENTS = 100;
const NAMESPACE = 'idle';
const LONGEST_MS = 2 * 3_600_000;
const SHORTEST_MS = 3_600_000;

const { source } = new Command('test/bench/idle.ts')
  .option('--source <source>', 'as for deploy', 'builtin')
  .parse()
  .opts();
const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const client = await KubeClient.connect();

const greet = (name: string, text: string) =>
  client.apply({
    apiVersion: 'story.stillpoint.dev/v1',
    kind: 'Greeting',
    metadata: { namespace: 'default', name },
    spec: { text },
  });
const says = (name: string, text: string) => async () =>
  (await client.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default', name }))?.data.text === text;

/** Resolves with the time at which the function has a pod, one that is starting or stopping included, or has none. */
async function whenAwake(isAwake: boolean) {
  const options = { namespace: NAMESPACE, selector: 'serving.knative.dev/service=greeting', metadataOnly: true };
  const check = async () =>
    (await client.list({ apiVersion: 'v1', kind: 'Pod' }, options)).length > 0 === isAwake || sleep(500);
  await until(check, isAwake ? 'a pod' : 'no pod', LONGEST_MS);
  console.error(`${new Date().toISOString()} ${isAwake ? 'awake' : 'at zero'}`);
  return performance.now();
}

await run(process.execPath, [
  ...[here('../../bin/stillpoint.js'), 'deploy', here('../cluster/functions/greeting.ts')],
  ...[
    '--source',
    source,
    '--namespace',
    NAMESPACE,
    '--registry',
    process.env.REGISTRY,
    '--base',
    process.env.BASE_IMAGE,
  ],
]);
const names = Array.from({ length: PARENTS }, (_, index) => `greeting-${index}`);
await inParallel(names, (name) => greet(name, 'hello'));
for (const name of names) await until(says(name, 'hello'), name, LONGEST_MS);

// Whole cycles, from one waking to another.
await whenAwake(false);
const start = await whenAwake(true);
let [woke, awakeMs] = [start, 0];
while (woke < start + SHORTEST_MS) {
  awakeMs += (await whenAwake(false)) - woke;
  woke = await whenAwake(true);
}
await whenAwake(false);

const edited = performance.now();
await greet(names[0], 'awake');
await until(says(names[0], 'awake'), 'the edit');
console.log(
  `Awake for ${number(awakeMs / 1000)} s in ${number((woke - start) / 60_000, 1)} minutes: ` +
    `at zero ${number(100 - (100 * awakeMs) / (woke - start), 2)}% of the time. ` +
    `An edit at zero then took ${number((performance.now() - edited) / 1000, 1)} s.`,
);
client.connection.close();
