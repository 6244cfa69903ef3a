import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { watcherBundle } from '../../shared/deploy/bundle/bundle.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { CONFIG_MAP, functionNamed } from '../deploy/support/functions.ts';
import { useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { useSink } from '../support/sink.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const sink = useSink();

test("the watcher's bundle asks for a sweep after its first list, and after an event that it could not send", async () => {
  const labels = { copy: 'yes' };
  const fn = functionNamed('a', { resource: { ...CONFIG_MAP, labels }, owns: [] });
  const { objects } = manifestsOf([fn], { namespace: 'ops', registry: 'r', source: 'builtin' });
  const env = await containerVariables(
    objects.find(({ kind }) => kind === 'ContainerSource'),
    cluster.client,
  );
  const file = path.join(cluster.embedded.folder, 'watcher.mjs');
  writeFileSync(file, await watcherBundle());
  const lines = [];
  const variables = { ...env, KUBECONFIG: cluster.kubeconfig, K_SINK: sink.url };
  const watcher = await startInstance(file, variables, { onLine: (line) => lines.push(line) });
  onTestFinished(() => watcher.stop());
  const next = async () => (await until(() => sink.take()[0])).headers['ce-type'];
  const create = (name) => cluster.client.create({ ...CONFIG_MAP, metadata: { namespace: 'default', name, labels } });

  expect(await next()).toBe('dev.stillpoint.sweep');
  expect((await fetch(`${watcher.url}/health/readiness`)).status).toBe(200);
  await create('sent');
  expect(await next()).toBe('dev.knative.apiserver.resource.add');
  sink.code = 503;
  await create('lost');
  await until(() => lines.some((line) => line.includes('A sweep will follow')));
  sink.code = 202;
  expect(await next()).toBe('dev.stillpoint.sweep');
});
