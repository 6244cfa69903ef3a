// Which pod may write, under the account and the variables of the manifests. The test plays the workloads' controllers.
import { beforeAll, expect, test } from 'vitest';
import { RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import { ACCOUNT, SERVICE } from '../../shared/deploy/installed-kinds.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { encode } from '../../shared/events/encode.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { assertInstalled } from '../../shared/reconcile/writer/installed-release.ts';
import { readConfig } from '../../shared/runtime/config.ts';
import { useCluster } from '../support/cluster.ts';
import { installThings, startInstance, thingFunction } from '../support/operator.ts';
import { until } from '../support/until.ts';
import { CONFIG_MAP, DEPLOYMENT, functionNamed } from './support/functions.ts';
import { openCrd } from './support/knative.ts';

const cluster = useCluster();
beforeAll(() => cluster.installCrd(openCrd(SERVICE)));

const PARENT = { ...CONFIG_MAP, metadata: { name: 'parent' } };
const numbered = (revision) => ({ annotations: { 'deployment.kubernetes.io/revision': String(revision) } });

async function install(namespace, target, tag = '1') {
  const options = { namespace, watchNamespaces: [namespace], target, registry: 'r.example', tag };
  const { objects } = manifestsOf([functionNamed('a', { owns: [DEPLOYMENT] })], options);
  const workload = objects.find(({ spec }) => spec?.template);
  for (const object of [...objects.filter(({ kind }) => /Role|Account/.test(kind)), workload])
    await cluster.client.apply(object, { manager: 'installer' });
  const { client } = await cluster.asAccount(namespace, 'a');
  await until(() => client.get(refOf(workload)));
  const variables = await containerVariables(workload, cluster.client);
  const pod = (more = {}) => {
    const { release } = readConfig({ ...variables, ...more });
    const mayWrite = () =>
      assertInstalled({ client, namespace, release }, PARENT).then(
        () => true,
        (error) => (error.name === 'Unavailable' ? false : Promise.reject(error)),
      );
    async function letsSweepsRest() {
      const { send } = startInstance(thingFunction(), cluster, { env: { ...variables, ...more } });
      const { reply } = await send(
        encode({ functionName: 'things' }, { about: 'sweep', timers: [], epoch: 'one' }, { hops: 0 }),
      );
      return !!reply;
    }
    return { id: release.id, mayWrite, letsSweepsRest };
  };
  return { workload, pod };
}

const writers = (...pods) => Promise.all(pods.map((pod) => pod.mayWrite()));

test("a Deployment's latest ReplicaSet writes, though only an image was swapped, and after an undo", async () => {
  const { workload, pod } = await install(await cluster.namespace(), 'kubernetes');
  const rollTo = async (hash, revision) => {
    const metadata = { namespace: workload.metadata.namespace, name: `a-${hash}`, ...numbered(revision) };
    await cluster.client.apply({ ...workload, kind: 'ReplicaSet', metadata });
    await cluster.client.patch(refOf(workload), { metadata: numbered(revision) });
  };
  const [old, swapped] = ['old', 'swapped'].map((hash) => pod({ STILLPOINT_TEMPLATE_HASH: hash }));
  expect(old.id).not.toBe(swapped.id);
  await rollTo('old', 1);
  await rollTo('swapped', 2);
  expect(await writers(old, swapped)).toEqual([false, true]);
  await rollTo('old', 3);
  expect(await writers(old, swapped)).toEqual([true, false]);
});

test("the Revision with most of a Service's traffic writes", async () => {
  const { workload, pod } = await install(await cluster.namespace(), 'knative');
  const route = (...shares) => {
    const traffic = shares.map(([revisionName, percent]) => ({ revisionName, percent }));
    return cluster.client.patch(refOf(workload), { status: { traffic } }, { subresource: 'status' });
  };
  const [old, swapped] = ['a-1', 'a-2'].map((name) => pod({ K_REVISION: name }));
  expect(old.id).not.toBe(swapped.id);
  await route(['a-1', 0], ['a-2', 100]);
  expect(await writers(old, swapped)).toEqual([false, true]);
  await route(['a-2', 40], ['a-1', 30], ['a-1', 30]);
  expect(await writers(old, swapped)).toEqual([true, false]);
});

test('a Revision that does not write lets no sweep rest, though it gets some of the traffic', async () => {
  await installThings(cluster);
  const { workload, pod } = await install(await cluster.namespace(), 'knative');
  const traffic = [
    { revisionName: 'a-1', percent: 40 },
    { revisionName: 'a-2', percent: 60 },
  ];
  await cluster.client.patch(refOf(workload), { status: { traffic } }, { subresource: 'status' });
  const answers = traffic.map(({ revisionName }) => pod({ K_REVISION: revisionName }).letsSweepsRest());
  expect(await Promise.all(answers)).toEqual([false, true]);
});

test.each(['kubernetes', 'knative'])("on %s, the workload's template decides if no controller does", async (target) => {
  const namespace = await cluster.namespace();
  const [first, second] = [await install(namespace, target, '1'), await install(namespace, target, '2')];
  expect(await writers(first.pod(), second.pod())).toEqual([false, true]);
  await cluster.client.apply(first.workload, { manager: 'installer' });
  expect(await writers(first.pod(), second.pod())).toEqual([true, false]);
});

test('a workload that a change of target has left running gives way', async () => {
  const namespace = await cluster.namespace();
  const [left, current] = [await install(namespace, 'kubernetes'), await install(namespace, 'knative')];
  expect(await writers(left.pod(), current.pod())).toEqual([false, true]);
});

test('the manifests of 0.1.0 and 0.2.0, whose account names a digest, take over', async () => {
  const namespace = await cluster.namespace();
  const { pod } = await install(namespace, 'kubernetes');
  const annotations = { [RELEASE_ANNOTATION]: 'older-digest' };
  await cluster.client.patch({ ...ACCOUNT, namespace, name: 'a' }, { metadata: { annotations } });
  expect(await pod().mayWrite()).toBe(false);
});
