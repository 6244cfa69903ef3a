// A bundle under the real Deployment controller. No kubelet runs here, so each ReplicaSet is run as one process.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import * as kinds from '../../shared/deploy/installed-kinds.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { testWith } from '../support/needs.ts';
import { until, untilAccepted } from '../support/until.ts';
import { useServices } from '../webhooks/services.ts';
import { installBundle, readBundle } from './support/olm.ts';

const { reroute, apiServerEnv } = await useServices(() => cluster.client);
const cluster = useCluster({ apiServerEnv, controllerManager: undefined });
const { folder, write, stillpoint } = useFolder();
const HOME = 'operators';
const SERVICE_ADDRESS = `store-webhooks-service.${HOME}.svc:443`;
const SERVER = { apiVersion: 'example.com/v1', kind: 'Server' };

write('disk.ts', readFileSync(path.join(import.meta.dirname, '../webhooks/disk.ts'), 'utf8'));
const sourceOf = (command) => `
import { defineFunction, defineOperator, defineWebhook, PermanentError } from 'stillpoint';
import * as z from 'zod';
import disk from './disk.ts';

const server = defineFunction({
  name: 'server',
  resource: { group: 'example.com', version: 'v1', kind: 'Server', spec: z.object({ note: z.string() }) },
  owns: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
  settings: { rollout: { soak: '1s', deadline: '10s' } },
  finalize() {},
  reconcile: ({ parent: { metadata: { name }, spec } }) => ({
    children: [{
      apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name, annotations: spec },
      spec: {
        selector: { matchLabels: { name } },
        template: { metadata: { labels: { name } }, spec: { containers: [{ name, image: 'db', command: ['${command}'] }] } },
      },
      stillpoint: { readyWhen: (live) => live.spec.template.spec.containers[0].command[0] !== 'bad' },
    }],
  }),
});
const guard = defineWebhook({
  name: 'guard',
  resource: { apiVersion: 'v1', kind: 'ConfigMap', labels: { guarded: 'yes' } },
  failurePolicy: 'Fail',
  admit() { throw new PermanentError('It is guarded.'); },
});
export default defineOperator({ name: 'store', functions: [disk, server], webhooks: [guard] });`;

async function install(tag, command, ...flags) {
  const file = write(`${command}.ts`, sourceOf(command));
  for (const args of [
    ['olm', file, '--out', 'bundle', '--registry', 'registry.example/acme', '--tag', tag, ...flags],
    ['build', file, '--out', tag],
  ])
    expect(await stillpoint(args)).toMatchObject({ code: 0 });
  await installBundle(cluster, path.join(folder, 'bundle'), HOME);
  const [webhooks, operator] = await Promise.all(['store-webhooks', 'store'].map((name) => run(name, tag)));
  reroute(SERVICE_ADDRESS, [Number(new URL(webhooks.url).port)]);
  return operator;
}

async function run(name, tag) {
  const { client } = cluster;
  const replicaSet = await until(async () =>
    (await client.list({ ...kinds.DEPLOYMENT, kind: 'ReplicaSet' }, { namespace: HOME })).find(
      ({ metadata, spec }) =>
        metadata.ownerReferences[0].name === name && spec.template.spec.containers[0].image.endsWith(tag),
    ),
  );
  const { serviceAccountName, volumes, containers } = replicaSet.spec.template.spec;
  const account = await cluster.asAccount(HOME, serviceAccountName);
  const env = {
    ...(await containerVariables(replicaSet, client)),
    STILLPOINT_TEMPLATE_HASH: replicaSet.metadata.labels['pod-template-hash'],
    // The process stands for a pod that it cannot name.
    STILLPOINT_POD: '',
    KUBECONFIG: account.kubeconfig,
    PORT: '0',
  };
  const mount = containers[0].volumeMounts?.find(({ mountPath }) => mountPath === env.STILLPOINT_CERTIFICATE_FOLDER);
  if (mount) {
    const { secretName } = volumes.find((volume) => volume.name === mount.name).secret;
    const { data } = await client.get({ ...kinds.SECRET, namespace: HOME, name: secretName });
    for (const key of ['tls.crt', 'tls.key']) write(`mounted/${key}`, atob(data[key]));
    env.STILLPOINT_CERTIFICATE_FOLDER = path.join(folder, 'mounted');
  }
  const lines: string[] = [];
  const instance = await startInstance(path.join(folder, tag, 'main.mjs'), env, { onLine: (line) => lines.push(line) });
  onTestFinished(() => instance.stop());
  return { ...instance, lines, client: account.client };
}

testWith('kube-controller-manager')(
  'under OLM, webhooks answer, one release writes, and rollouts are staged',
  async () => {
    const { client } = cluster;
    await client.create({ ...kinds.NAMESPACE, metadata: { name: HOME } });
    const kubelet = setInterval(async () => {
      for (const pod of await client.list({ apiVersion: 'v1', kind: 'Pod' })) await markReady(client, pod);
    }, 2000);
    onTestFinished(() => clearInterval(kubelet));
    const outcome = (object) => client.create(object, { dryRun: true }).then(() => 'allowed', String);
    const place = { namespace: 'default', name: 'a' };
    const diskIn = (version) => ({ apiVersion: `hooks.example.com/${version}`, kind: 'Disk' });
    const children = () => client.list(kinds.DEPLOYMENT, { namespace: 'default' });
    const commands = async () =>
      `${(await children()).map(({ spec }) => spec.template.spec.containers[0].command).sort()}`;

    const first = await install('1.0.0', 'v1');
    await until(async () =>
      (await outcome({ ...diskIn('v1'), metadata: place, spec: { size: 13 } })).includes('unlucky'),
    );
    await untilAccepted(() => client.create({ ...diskIn('v1alpha1'), metadata: place, spec: { gigabytes: '5G' } }));
    expect((await client.get({ ...diskIn('v1'), ...place })).spec).toEqual({ size: 5, tier: 'slow', zone: 'a' });
    const guarded = (namespace) =>
      outcome({ ...kinds.CONFIG_MAP, metadata: { namespace, name: 'x', labels: { guarded: 'yes' } } });
    await until(async () => (await guarded('default')).includes('It is guarded.'));
    expect(await Promise.all([HOME, 'kube-system'].map(guarded))).toEqual(['allowed', 'allowed']);
    const leasesIn = (namespace) =>
      first.client.list({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }, { namespace });
    await leasesIn(HOME);
    await expect(leasesIn('kube-system')).rejects.toMatchObject({ code: 403 });

    for (const name of ['a', 'b', 'c'])
      await client.create({ ...SERVER, metadata: { ...place, name }, spec: { note: 'one' } });
    const reasons = async (type) => (await client.list(SERVER)).map((server) => conditionOf(server, type)?.reason);
    await until(async () => `${await reasons('Ready')}` === 'Ready,Ready,Ready');

    // The first release lives through both upgrades.
    const bad = await install('1.1.0', 'bad', '--replaces', '1.0.0');
    await until(async () => (await reasons('RolloutPending')).filter((reason) => reason === 'Halted').length === 2);
    expect(await commands()).toBe('bad,v1,v1');
    const status = await stillpoint(['rollout', 'status', 'bad.ts', '-n', HOME], {
      env: { KUBECONFIG: cluster.kubeconfig },
    });
    expect(status.stdout).toContain('halted');
    await bad.stop();
    first.lines.length = 0;
    await client.patch({ ...SERVER, ...place }, { spec: { note: 'two' } });
    await until(() => first.lines.some((line) => line.includes('which has replaced')));
    expect([await commands(), (await children())[0].metadata.annotations.note]).toEqual(['bad,v1,v1', 'one']);

    await install('1.2.0', 'v2', '--replaces', '1.1.0');
    await until(async () => (await commands()) === 'v2,v2,v2');
    expect(readBundle(path.join(folder, 'bundle')).csv.spec).toMatchObject({
      version: '1.2.0',
      replaces: 'store.v1.1.0',
    });

    // With no pod to answer, the API server takes a spec that `admit` refuses, and the function does not act on it.
    await untilAccepted(() => client.get({ ...diskIn('v1alpha1'), ...place }));
    await until(() => client.get({ ...kinds.CONFIG_MAP, ...place }));
    reroute(SERVICE_ADDRESS, []);
    await client.patch({ ...diskIn('v1'), ...place }, { spec: { size: 1 } });
    const stalled = await until(async () => {
      const condition = conditionOf(await client.get({ ...diskIn('v1'), ...place }), 'Stalled');
      return condition?.status === 'True' && condition;
    });
    expect([stalled.message, (await client.get({ ...kinds.CONFIG_MAP, ...place })).data]).toEqual([
      expect.stringContaining('cannot shrink'),
      { size: '5' },
    ]);
  },
  600_000,
);
