// Two builds of one function, each run as a process with the account and the variables of its own manifests.
import { isDeepStrictEqual } from 'node:util';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { bundleOf, MAIN, NODE_FLAGS } from '../../shared/deploy/bundle/bundle.ts';
import { SERVICE } from '../../shared/deploy/installed-kinds.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { eventOf } from '../../shared/local/knative/api-server-source.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { post } from '../../shared/local/knative/wire.ts';
import { useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { FaultProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { openCrd } from './support/knative.ts';

const { write } = useFolder();
const cluster = useCluster();
beforeAll(() => cluster.installCrd(openCrd(SERVICE)));
const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' };

/** Each release has a child that the other would prune, and one that the other would rewrite. */
const sourceOf = (tag: string) => `
import { defineFunction } from 'stillpoint';
import * as z from 'zod';

export default defineFunction({
  name: 'notes',
  resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ text: z.string() }) },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reconcile: ({ parent }) => ({
    children: ['both', 'only-${tag}'].map((name) => ({
      apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { text: '${tag} ' + parent.spec.text },
    })),
  }),
});`;

async function build(tag: string, target, namespace: string) {
  const { client } = cluster;
  const file = write(`${tag}/index.ts`, sourceOf(tag));
  const bundle = write(`${tag}/${MAIN}`, (await bundleOf(file, target))[MAIN]);
  const options = { target, namespace, watchNamespaces: [namespace], registry: 'registry.example.com', tag };
  const { objects } = manifestsOf([(await loadFunction(file)).operator], options);
  const workload = objects.find(({ spec }) => spec?.template?.spec.containers);
  const proxy = new FaultProxy();
  return {
    proxy,
    async install() {
      await cluster.installCrd(objects.find(({ kind }) => kind === 'CustomResourceDefinition'));
      for (const object of [...objects.filter(({ kind }) => /Role|Account/.test(kind)), workload])
        await client.apply(object, { manager: 'installer' });
    },
    async start() {
      await proxy.start(cluster, (await cluster.asAccount(namespace, 'notes')).token);
      const env = { ...(await containerVariables(workload, client)), PORT: '0', KUBECONFIG: proxy.kubeconfig };
      const lines: string[] = [];
      const instance = await startInstance(bundle, env, { flags: NODE_FLAGS, onLine: (line) => lines.push(line) });
      onTestFinished(() => instance.stop().then(() => proxy.stop()));
      return { ...instance, lines };
    },
  };
}

test.for(['knative', 'kubernetes'])(
  'on %s, an old instance never undoes the installed release, and a rollback takes effect',
  async (target, { signal }) => {
    const { client } = cluster;
    const namespace = await cluster.namespace();
    const [v1, v2] = [await build('v1', target, namespace), await build('v2', target, namespace)];
    const note = { apiVersion: 'example.com/v1', kind: 'Note', metadata: { namespace, name: 'note' } };
    const edit = (text: string) => client.apply({ ...note, spec: { text } }, { manager: 'user' });

    /** The other host hears for itself. */
    async function announce({ url }) {
      if (target === 'kubernetes') return;
      const { attributes, body } = eventOf(
        { type: 'MODIFIED', object: await client.get(refOf(note)) },
        'Resource',
        url,
      );
      await post(url, { attributes: { specversion: '1.0', id: 'id', ...attributes }, body }, { signal });
    }

    async function expectInEffect(instance, tag: string, text: string) {
      await announce(instance);
      await until(async () => {
        const children = await client.list(CONFIG_MAP, { namespace });
        const found = Object.fromEntries(children.map(({ metadata, data }) => [metadata.name, data.text]));
        return isDeepStrictEqual(found, { both: `${tag} ${text}`, [`only-${tag}`]: `${tag} ${text}` });
      });
    }

    /** The installed release is held still, so that the other has work before it, and the first turn. */
    async function expectToYield(instance, { proxy }, installed, text: string) {
      process.kill(installed.pid, 'SIGSTOP');
      proxy.reset();
      await edit(text);
      instance.lines.length = 0;
      await announce(instance);
      await until(() => instance.lines.some((line) => line.includes('which has replaced')));
      process.kill(installed.pid, 'SIGCONT');
    }

    await v1.install();
    const first = await v1.start();
    await edit('a');
    await expectInEffect(first, 'v1', 'a');

    await v2.install();
    const second = await v2.start();
    await expectInEffect(second, 'v2', 'a');
    await expectToYield(first, v1, second, 'b');
    await expectInEffect(second, 'v2', 'b');
    expect(v1.proxy.writes).toEqual([]);

    // The instance of the first release has lived through all of it.
    await v1.install();
    await expectInEffect(first, 'v1', 'b');
    await expectToYield(second, v2, first, 'c');
    await expectInEffect(first, 'v1', 'c');
    expect(v2.proxy.writes).toEqual([]);
  },
);
