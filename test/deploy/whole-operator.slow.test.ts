// From `stillpoint new` to a cluster without Knative. No kubelet runs here, so the image's command is run as a process.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { DEPLOYMENT, SECRET } from '../../shared/deploy/installed-kinds.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { installFromConda } from '../../shared/local/cluster/conda.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { until, untilAccepted } from '../support/until.ts';
import { CONFIG_MAP } from './support/functions.ts';
import { useHelm } from './support/helm.ts';
import { useRegistry } from './support/registry.ts';

const { folder, write, stillpoint } = useFolder();
const cluster = useCluster();
const registry = useRegistry();
const helm = useHelm(cluster, folder);
/** That of the default base image. */
let node24: string;

const OPERATOR = `
import { readFileSync } from 'node:fs';
import { type Child, defineFunction, defineOperator } from 'stillpoint';
import { parse } from 'yaml';
import * as z from 'zod';
import greeting from './greeting.ts';

const base: Child<'ConfigMap'> = parse(readFileSync(new URL('manifests/base.yaml', import.meta.url), 'utf8'));

const gateway = defineFunction({
  name: 'gateway',
  resource: { group: 'example.com', version: 'v1', kind: 'Gateway', spec: z.object({ greeting: z.string() }) },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reads: [{ apiVersion: 'example.com/v1', kind: 'Greeting' }],
  settings: { env: { HOME_NAMESPACE: { fieldRef: 'metadata.namespace' } } },
  async reconcile({ parent, get }) {
    const banner = String((await get('Greeting', parent.spec.greeting))?.status?.text);
    const data = { ...base.data, banner, home: String(process.env.HOME_NAMESPACE) };
    return { children: [{ ...base, metadata: { name: parent.metadata.name }, data }] };
  },
});

const login = defineFunction({
  name: 'login',
  resource: { group: 'example.com', version: 'v1', kind: 'Login', spec: z.object({}) },
  owns: [{ apiVersion: 'v1', kind: 'Secret' }],
  async reconcile({ parent, once }) {
    await once(parent.metadata.name, () => ({ password: crypto.randomUUID() }));
    return { children: [] };
  },
  finalize() {},
});

export default defineOperator({
  name: 'portal',
  functions: [greeting, gateway, login],
  settings: { tolerations: [{ key: 'system', operator: 'Exists' }] },
});`;

beforeAll(async () => {
  node24 = path.join(await installFromConda('node-24', ['nodejs=24']), 'node');
  await stillpoint(['new', 'hello']);
  renameSync(path.join(folder, 'hello/index.ts'), path.join(folder, 'hello/greeting.ts'));
  write('hello/index.ts', OPERATOR);
  write('hello/manifests/base.yaml', 'apiVersion: v1\nkind: ConfigMap\ndata:\n  shipped: "yes"\n');
  const modules = path.join(folder, 'hello/node_modules');
  mkdirSync(modules);
  symlinkSync(ROOT, path.join(modules, 'stillpoint'));
  for (const name of ['zod', 'yaml', 'vitest', '@types'])
    symlinkSync(path.join(ROOT, 'node_modules', name), path.join(modules, name));

  const image = ['--registry', `${registry.host}/acme`, '--tag', '1.0.0'];
  const env = { PATH: path.dirname(registry.program) };
  expect(await stillpoint(['build', 'hello', ...image, '--base', registry.base], { env })).toMatchObject({
    code: 0,
    stderr: '',
  });
  expect(await stillpoint(['chart', 'hello', ...image, '--out', 'chart'])).toMatchObject({ code: 0 });
});

/** Does a kubelet's work for one pod of the Deployment, and resolves once that is ready. */
async function runPod(namespace: string) {
  const deployment = await cluster.client.get({ ...DEPLOYMENT, namespace, name: 'portal' });
  const { serviceAccountName, containers } = deployment.spec.template.spec;
  const [{ image, readinessProbe }] = containers;
  const root = path.dirname(write(`${namespace}/image.tar`, ''));
  await registry.crane('export', image, path.join(root, 'image.tar'));
  await run('tar', ['-xf', 'image.tar'], { cwd: root });
  const { Cmd, WorkingDir } = JSON.parse(await registry.crane('config', image)).config;
  const { kubeconfig } = await cluster.asAccount(namespace, serviceAccountName);
  const env = {
    ...(await containerVariables(deployment, cluster.client)),
    KUBECONFIG: kubeconfig,
    HOST: '127.0.0.1',
    PORT: '0',
  };
  const args = Cmd.map((word) => word.replace(/^\//, `${root}/`));
  const pod = spawn(node24, args, { cwd: root + WorkingDir, env });
  const closed = once(pod, 'close');
  onTestFinished(() => pod.kill('SIGKILL') && closed);
  let log = '';
  for (const stream of [pod.stdout, pod.stderr]) {
    stream.on('data', (chunk) => {
      log += chunk;
    });
  }
  const port = await until(() => /Listening on port (\d+)/.exec(log)?.[1]);
  await until(async () => (await fetch(`http://127.0.0.1:${port}${readinessProbe.httpGet.path}`)).ok);
  return { log: () => log, stop: async () => pod.kill() && (await closed)[0] };
}

test("the project compiles, and its own tests pass with an operator in the function's place", async () => {
  const cwd = path.join(folder, 'hello');
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    XDG_CACHE_HOME: process.env.XDG_CACHE_HOME,
    NO_COLOR: '1',
  };
  const bin = (name) => path.join(ROOT, 'node_modules/.bin', name);
  await run(bin('tsc'), [], { cwd, env });
  expect((await run(bin('vitest'), ['run'], { cwd, env })).stdout).toContain('3 passed');
});

test.each([
  ['every namespace', false],
  ['one namespace', true],
])('installed by Helm to watch %s, its image reconciles three kinds', async (_, isConfined) => {
  const [home, namespace] = [await cluster.namespace('operators'), await cluster.namespace('shop')];
  const values = isConfined ? ['--set', `watchNamespaces={${namespace}},crds.install=false`] : [];
  await helm('install', 'portal', 'chart', '-n', home, ...values);
  expect(await cluster.kubectl(['api-versions'])).not.toContain('knative');

  const ref = (kind, name) => ({ apiVersion: 'example.com/v1', kind, namespace, name });
  const apply = (kind, name, spec) =>
    untilAccepted(() =>
      cluster.client.apply({ apiVersion: 'example.com/v1', kind, metadata: { namespace, name }, spec }),
    );
  const child = (type, name) => cluster.client.get({ ...type, namespace, name });
  const banner = (text) => until(async () => (await child(CONFIG_MAP, 'front'))?.data.banner === text, text);

  await apply('Gateway', 'front', { greeting: 'world' });
  const pod = await runPod(home);
  await apply('Greeting', 'world', { who: 'world' });
  await apply('Login', 'admin', {});
  await banner('Hello, world!');
  expect((await child(CONFIG_MAP, 'front')).data).toMatchObject({ shipped: 'yes', home });
  await until(async () => conditionOf(await cluster.client.get(ref('Login', 'admin')), 'Ready')?.status === 'True');
  expect((await child(SECRET, 'admin')).metadata.labels['stillpoint.dev/function']).toBe('login');

  await apply('Greeting', 'world', { who: 'Helm' });
  await banner('Hello, Helm!');
  await cluster.kubectl(['delete', 'configmap', 'front', '-n', namespace, '--wait=false']);
  await banner('Hello, Helm!');
  await cluster.kubectl(['delete', 'login', 'admin', '-n', namespace, '--wait=false']);
  await until(async () => !(await cluster.client.get(ref('Login', 'admin'))), 'the finalizer to go');

  expect(await pod.stop()).toBe(0);
  expect(pod.log()).not.toMatch(/forbidden|"level":"(warn|error)"/i);
  await helm('uninstall', 'portal', '-n', home);
});
