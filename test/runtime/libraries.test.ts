// What a function gets from @kubernetes/client-node and prom-client, and that one without them carries neither.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { Exec } from '@kubernetes/client-node/dist/exec.js';
import { AuthenticationV1Api } from '@kubernetes/client-node/dist/gen/index.js';
import { defineFunction, PermanentError } from 'stillpoint';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { bundleOf } from '../../shared/deploy/bundle/bundle.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { Connection } from '../../shared/kube/connection.ts';
import { kubeConfigOf } from '../../shared/kube/kube-config-object.ts';
import { createApp } from '../../shared/runtime/app.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { denoCommand, launchIn, notify, post } from '../deploy/support/bundle.ts';
import { useCluster } from '../support/cluster.ts';
import { sweepEvent } from '../support/operator.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const { folder, write, stillpoint } = useFolder();
const PROBE = { apiVersion: 'example.com/v1', kind: 'Probe' };

const file = write(
  'index.ts',
  `import { AuthenticationV1Api } from '@kubernetes/client-node';
  import { Counter, Gauge } from 'prom-client';
  import { defineFunction, PermanentError } from 'stillpoint';
  import * as z from 'zod';
  const probes = new Counter({ name: 'probes_total', help: 'Probes.' });
  let isBroken = false;
  new Gauge({ name: 'fickle', help: 'Fickle.', collect() { if (isBroken) throw new Error('no reading'); } });
  export default defineFunction({
    name: 'probe',
    resource: { group: 'example.com', version: 'v1', kind: 'Probe', spec: z.object({}) },
    async effect({ parent, kubeConfig }) {
      if (parent.metadata.name === 'bad') throw new PermanentError('Not this one.', { reason: 'Unwanted' });
      isBroken = parent.metadata.name === 'breaker';
      probes.inc();
      const review = await (await kubeConfig()).makeApiClient(AuthenticationV1Api).createSelfSubjectReview({ body: {} });
      return { status: { user: review.status.userInfo.username } };
    },
    reconcile: () => ({ children: [] }),
  });`,
);

beforeAll(async () => {
  symlinkSync(path.join(ROOT, 'node_modules'), path.join(folder, 'node_modules'));
  write('built/main.mjs', (await bundleOf(file, 'knative'))['main.mjs']);
  await cluster.installCrd(crdOf((await loadFunction(file)).operator.functions[0]));
});

async function probe(namespace, name) {
  await cluster.client.create({ ...PROBE, metadata: { namespace, name }, spec: {} });
  return { ...PROBE, namespace, name };
}

async function launch(namespace, env, runtime = [process.execPath]) {
  const variables = { ...env, STILLPOINT_NAMESPACE: namespace, STILLPOINT_WATCH_NAMESPACES: namespace };
  const instance = launchIn(path.join(folder, 'built'), runtime, variables);
  const url = await instance.url();
  return { ...instance, url, metrics: async () => (await fetch(`${url}/metrics`)).text() };
}

const parents = (status, reason, count) =>
  `stillpoint_parents{function="probe",condition="Ready",status="${status}",reason="${reason}"} ${count}\n`;

test('a function that names kubeConfig only in a comment carries neither library', async () => {
  const website = readFileSync(path.join(ROOT, 'functions/website/index.ts'), 'utf8');
  const plain = await bundleOf(write('plain.ts', `${website}\n/** kubeConfig */`), 'knative');
  const marks = ['kubeconfig authentication', 'node-fetch', 'process_cpu_seconds_total'];
  const built = readFileSync(path.join(folder, 'built/main.mjs'), 'utf8');
  expect(marks.filter((mark) => built.includes(mark))).toEqual(marks);
  expect(marks.filter((mark) => plain['main.mjs'].includes(mark))).toEqual([]);
});

test('on Knative, from STILLPOINT_API_*: kubeConfig, own metrics, and parents as of the last sweep', async () => {
  const namespace = await cluster.namespace();
  const { server, token, caFile } = cluster.embedded.access;
  const { url, metrics, output } = await launch(namespace, {
    STILLPOINT_API_SERVER: server,
    STILLPOINT_API_TOKEN: token,
    STILLPOINT_API_CA: readFileSync(caFile, 'utf8'),
  });
  const ref = await probe(namespace, 'a');
  expect(await notify(url, undefined, ref)).toBe(204);
  expect((await cluster.client.get(ref)).status.user).toBe('admin');
  expect(await metrics()).toContain('\nprobes_total 1\n');
  expect(await metrics()).not.toContain('stillpoint_parents{');

  await probe(namespace, 'breaker');
  await post(url, undefined, 'dev.knative.sources.ping');
  const text = await metrics();
  expect(text).toContain(parents('True', 'Ready', 1));
  expect(text).toContain(parents('Unknown', 'NotReconciled', 1));
  await until(() => output().includes('own metrics are left out: no reading'));
});

test('kubeConfig works on Deno', async () => {
  const namespace = await cluster.namespace();
  const { url } = await launch(namespace, { KUBECONFIG: cluster.kubeconfig }, denoCommand());
  const ref = await probe(namespace, 'a');
  await notify(url, undefined, ref);
  expect((await cluster.client.get(ref)).status).toMatchObject({ user: 'admin' });
});

test('as a Deployment, from a kubeconfig: the gauge follows the parents, and status lists them', async () => {
  const namespace = await cluster.namespace();
  const status = (...args) => stillpoint(['status', ...args], { env: { KUBECONFIG: cluster.kubeconfig } });
  const [good, , bad] = await Promise.all(['a', 'b', 'bad'].map((name) => probe(namespace, name)));
  const { metrics } = await launch(namespace, { KUBECONFIG: cluster.kubeconfig, STILLPOINT_TARGET: 'kubernetes' });
  await until(async () => (await metrics()).includes(parents('True', 'Ready', 2)));
  await until(async () => (await metrics()).includes(parents('False', 'Unwanted', 1)));
  expect((await cluster.client.get(good)).status.user).toBe('admin');

  expect((await status('probes', '-n', namespace)).stdout.split('\n')).toEqual([
    'NAME   READY   REASON     MESSAGE',
    'a      True',
    'b      True',
    'bad    False   Unwanted   Not this one.',
    '',
  ]);
  await cluster.client.delete(await cluster.client.get(bad));
  await until(async () => !(await metrics()).includes('Unwanted'));

  await probe('default', 'unwatched');
  expect(JSON.parse((await status('probe', '-A', '-o', 'json')).stdout).parents).toEqual(
    expect.arrayContaining([
      { ...good, ready: 'True' },
      expect.objectContaining({ name: 'unwatched', ready: 'Unknown', reason: 'NotReconciled' }),
    ]),
  );
});

test("with a token file, as in a pod, kubeConfig follows the token's rotation and holds none", async () => {
  const { server, caFile } = cluster.embedded.access;
  const [first, second] = await Promise.all(['first', 'second'].map((name) => cluster.asAccount('default', name)));
  const tokenFile = write('token', first.token);
  const connection = new Connection({ cluster: { server, 'certificate-authority': caFile }, user: { tokenFile } });
  onTestFinished(() => connection.close());
  const config = await kubeConfigOf(connection, 'shop');
  const api = config.makeApiClient(AuthenticationV1Api);
  const user = async () => (await api.createSelfSubjectReview({ body: {} })).status.userInfo.username;
  expect(await user()).toBe('system:serviceaccount:default:first');
  writeFileSync(tokenFile, second.token);
  connection.expire(await connection.session());
  expect(await user()).toBe('system:serviceaccount:default:second');
  expect(config.exportConfig()).not.toContain(second.token);
});

test('exec carries the credentials', async () => {
  const exec = new Exec(await kubeConfigOf(cluster.client.connection, 'default'));
  const error = await exec.exec('default', 'absent', 'app', ['true'], null, null, null, false).catch((cause) => cause);
  // Without them the answer would be 401 or 403.
  expect(error.message).toContain('404');
});

test("someone else's kind is counted and listed by its outcome", async () => {
  const namespace = await cluster.namespace();
  const fn = defineFunction({
    name: 'picky',
    resource: { apiVersion: 'v1', kind: 'ConfigMap', labels: { picked: 'yes' } },
    reconcile({ parent }) {
      if (parent.metadata.name === 'bad') throw new PermanentError('No.');
      return { children: [] };
    },
  });
  for (const [name, picked] of Object.entries({ good: 'yes', bad: 'yes', other: 'no' }))
    await cluster.client.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace, name, labels: { picked } },
    });
  const app = createApp(fn, { client: cluster.client, env: { STILLPOINT_WATCH_NAMESPACES: namespace }, log() {} });
  onTestFinished(() => app.drain());
  for (let sweep = 0; sweep < 2; sweep++)
    await app.fetch(new Request('http://function/', { method: 'POST', ...sweepEvent() }));
  const text = await (await app.fetch(new Request('http://function/metrics'))).text();
  expect(text.match(/^stillpoint_parents.*/gm)).toEqual([
    'stillpoint_parents{function="picky",condition="Synced",status="False",reason="Refused"} 1',
    'stillpoint_parents{function="picky",condition="Synced",status="True",reason="Synced"} 1',
  ]);
  const { stdout } = await stillpoint(['status', 'cm', '-n', namespace], { env: { KUBECONFIG: cluster.kubeconfig } });
  expect(stdout).toMatch(/^NAME +SYNCED.*\nbad +False +Refused +In the function picky\.\n\n.*someone else's kind/);
});
