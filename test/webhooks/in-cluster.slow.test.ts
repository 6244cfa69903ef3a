// The webhooks as they are installed. No kubelet runs here, so the built bundle is run as a process under the
// Deployment's ServiceAccount, and the API server reaches it through a proxy that stands for the Service.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import tls from 'node:tls';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import injector from '../../functions/injector/index.ts';
import { deploy } from '../../shared/deploy/deploy.ts';
import {
  CLUSTER_IP_SERVICE,
  CRD,
  DEPLOYMENT,
  DISRUPTION_BUDGET,
  POLICY,
  SECRET,
} from '../../shared/deploy/installed-kinds.ts';
import { undeploy } from '../../shared/deploy/undeploy.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { serves } from '../../shared/local/apply-all.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { readObjects } from '../../shared/testing/index.ts';
import { issue } from '../../shared/webhooks/certificates/issue.ts';
import { hasMatchConditions, MUTATING, VALIDATING } from '../../shared/webhooks/configuration.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useHelm } from '../deploy/support/helm.ts';
import { useCluster } from '../support/cluster.ts';
import { until, untilAccepted } from '../support/until.ts';
import { useServices } from './services.ts';

const { endpoints, reroute, apiServerEnv } = await useServices(() => cluster.client);
const cluster = useCluster({ apiServerEnv });
const { folder, write, stillpoint } = useFolder();
const helm = useHelm(cluster, folder);

const current = readFileSync(path.join(import.meta.dirname, 'disk.ts'), 'utf8');
const FILES = {
  'first.ts': `import { defineFunction } from 'stillpoint';
import { z } from 'zod';
export default defineFunction({
  name: 'disk',
  resource: { group: 'hooks.example.com', version: 'v1alpha1', kind: 'Disk', spec: z.object({ gigabytes: z.string() }), status: z.object({ used: z.int() }) },
  reconcile() {},
});`,
  'second.ts': current,
  'third.ts': current.replace(/ {4}versions: \{.*?\n {4}\},\n/s, '').replace(/ {2}admit\(.*?\n {2}\},\n/s, ''),
};
const CRD_REF = { ...CRD, name: 'disks.hooks.example.com' };
const ref = (version, name) => ({
  apiVersion: `hooks.example.com/${version}`,
  kind: 'Disk',
  namespace: 'default',
  name,
});
const disk = (version, name, spec, metadata = {}) => ({
  apiVersion: `hooks.example.com/${version}`,
  kind: 'Disk',
  metadata: { namespace: 'default', name, ...metadata },
  spec,
});
const cli = (...args) => stillpoint(args, { env: { KUBECONFIG: cluster.kubeconfig, HOST: '127.0.0.1', PORT: '0' } });
const refusal = (writing) => writing.then(() => 'allowed', String);
const tryToCreate = (size) => refusal(cluster.client.create(disk('v1', 'tried', { size }), { dryRun: true }));
const untilAdmitting = () => until(async () => (await tryToCreate(13)).includes('unlucky'), 'a refusal');

beforeAll(async () => {
  for (const [name, text] of Object.entries(FILES)) write(name, text);
  expect(await cli('build', 'second.ts', '--out', 'second')).toMatchObject({ code: 0 });
});

/** Resolves once the pod is ready. */
async function runPod(namespace, name = 'disk-webhooks', bundle = 'second') {
  const deployment = await until(() => cluster.client.get({ ...DEPLOYMENT, namespace, name }));
  const { client, kubeconfig } = await cluster.asAccount(namespace, deployment.spec.template.spec.serviceAccountName);
  const env = {
    ...(await containerVariables(deployment, cluster.client)),
    KUBECONFIG: kubeconfig,
    HOST: '127.0.0.1',
    PORT: '0',
  };
  const pod = spawn(process.execPath, [`${bundle}/main.mjs`], { cwd: folder, env });
  const closed = once(pod, 'close');
  let log = '';
  for (const stream of [pod.stdout, pod.stderr]) {
    stream.on('data', (chunk) => {
      log += chunk;
    });
  }
  const address = `${name}.${namespace}.svc:443`;
  const stop = () => pod.kill('SIGKILL') && closed;
  onTestFinished(stop);
  const port = Number(await until(() => /Listening on port (\d+)/.exec(log)?.[1]).catch(() => expect.fail(log)));
  endpoints.set(address, [...(endpoints.get(address) ?? []), port]);
  closed.then(() =>
    endpoints.set(
      address,
      endpoints.get(address).filter((each) => each !== port),
    ),
  );
  await untilAccepted(async () =>
    markReady(cluster.client, await cluster.client.get({ ...DEPLOYMENT, namespace, name })).then(() => true),
  );
  return { client, port, stop, log: () => log };
}

/** The operator's own pod is only said to be ready. */
async function rollOut(namespace, file, { timeoutMs = 90_000, ...flags } = {}) {
  const warnings = [];
  const options = { timeoutMs, onStep() {}, onProgress() {}, onWarning: (line) => warnings.push(line) };
  const ready = setInterval(async () => {
    const live = await cluster.client.get({ ...DEPLOYMENT, namespace, name: 'disk' });
    if (live) await markReady(cluster.client, live);
  }, 200);
  const image = async () => ({ reference: 'registry.example/disk:1', isPushed: true });
  const work = file
    ? deploy(
        cluster.client,
        [{ operator: (await loadFunction(path.join(folder, file))).operator, image }],
        { namespace, target: 'kubernetes', ...flags },
        options,
      )
    : undeploy(cluster.client, ['disk'], { namespace }, options);
  const changes = await work.finally(() => clearInterval(ready));
  expect(warnings).toEqual([]);
  return changes;
}

async function removeCrd() {
  await cluster.kubectl(['delete', 'crd', CRD_REF.name]);
  if (await serves(cluster.client, POLICY))
    await cluster.kubectl(['delete', 'validatingadmissionpolicies,validatingadmissionpolicybindings', '--all']);
}

const configurations = async () => [
  ...(await cluster.client.list(MUTATING)),
  ...(await cluster.client.list(VALIDATING)),
];

test('deploy takes an operator from no webhooks to a new version, and migrate lets it drop the old one', async () => {
  const { client } = cluster;
  await rollOut('ops', 'first.ts');
  await client.apply(disk('v1alpha1', 'a', { gigabytes: '5G' }), { manager: 'user' });
  await client.apply(disk('v1alpha1', 'held', { gigabytes: '13G' }, { finalizers: ['example.com/hold'] }));
  expect(await client.get({ ...DEPLOYMENT, namespace: 'ops', name: 'disk-webhooks' })).toBeUndefined();

  const edit = JSON.stringify(disk('v1alpha1', 'a', { gigabytes: '7G' }));
  const plans = await Promise.all([cli('plan', 'second.ts'), cli('plan', 'second.ts', '-f', write('edit.json', edit))]);
  expect(plans[0]).toMatchObject({
    stdout: expect.stringContaining('ConfigMap'),
    stderr: expect.stringContaining('stored as v1'),
  });
  expect(plans[1]).toMatchObject({ code: 1, stdout: expect.stringContaining('ConfigMap') });
  expect((await cli('serve', 'second.ts', '--install-crd')).stderr).toContain('takes their webhook');

  const upgrade = rollOut('ops', 'second.ts');
  await until(() => client.get({ ...DEPLOYMENT, namespace: 'ops', name: 'disk-webhooks' }));
  await client.patch(ref('v1alpha1', 'a'), { spec: { gigabytes: '6G' } });
  const pod = await runPod('ops');
  await upgrade;
  await untilAdmitting();
  expect((await client.get(ref('v1', 'a'))).spec).toEqual({ size: 6, tier: 'slow' });
  expect(await rollOut('ops', 'second.ts')).toBe(0);
  expect(await refusal(client.patch(ref('v1', 'a'), { spec: { replicas: 1 } }, { subresource: 'scale' }))).toContain(
    'shrink',
  );
  expect(await refusal(pod.client.list(SECRET, { namespace: 'ops' }))).toContain('forbidden');

  await expect(rollOut('ops', 'third.ts')).rejects.toThrow(/stored version v1alpha1.*stillpoint migrate/);
  expect(await cli('migrate', 'second.ts')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/2 now stored as v1.*last applied as v1alpha1/s),
  });
  expect((await client.get(CRD_REF)).status.storedVersions).toEqual(['v1']);
  expect(pod.log()).not.toMatch(/"level":"(warn|error)"/);

  await pod.stop();
  expect(await tryToCreate(1)).toContain('failed calling webhook');
  const shrinking = await refusal(client.patch(ref('v1', 'a'), { spec: { size: 1 } }, { dryRun: true }));
  expect(shrinking).toContain((await hasMatchConditions(client)) ? 'failed calling webhook' : 'allowed');
  await client.delete(await client.get(ref('v1', 'held')));
  await client.patch(ref('v1', 'held'), { metadata: { finalizers: null } });
  expect(await client.get(ref('v1', 'held'))).toBeUndefined();

  await rollOut('ops', 'third.ts');
  expect(await configurations()).toEqual([]);
  expect(await client.get({ ...DEPLOYMENT, namespace: 'ops', name: 'disk-webhooks' })).toBeUndefined();
  // Even after the version has gone.
  expect((await cli('migrate', 'third.ts')).stdout).not.toContain('last applied');
  await untilAccepted(() => client.apply(disk('v1', 'a', { size: 2 }), { manager: 'user' }));
  await rollOut('ops');
  await removeCrd();
});

test('undeploy leaves resources that were stored in an old version usable', async () => {
  const { client } = cluster;
  await rollOut('leaving', 'first.ts');
  await client.apply(disk('v1alpha1', 'a', { gigabytes: '5G' }));
  const [, pod] = await Promise.all([rollOut('leaving', 'second.ts'), runPod('leaving')]);
  await untilAdmitting();
  await rollOut('leaving');
  await pod.stop();
  expect(await configurations()).toEqual([]);
  expect((await untilAccepted(() => client.apply(disk('v1', 'a', { size: 8 })))).spec.size).toBe(8);
  await removeCrd();
});

test('deploy makes nothing depend on pods that the API server cannot call, and says so until it can', async () => {
  const { client } = cluster;
  const place = { namespace: 'walled', name: 'disk-webhooks' };
  const address = 'disk-webhooks.walled.svc:443';
  const portIn = ({ spec }) => spec.template.spec.containers[0].ports[0];
  const attempt = (flags) => refusal(rollOut('walled', 'second.ts', { timeoutMs: 4000, ...flags }));
  const markPodsReady = async () => markReady(client, await client.get({ ...DEPLOYMENT, ...place }));
  await attempt();
  const pod = await runPod('walled');

  reroute(address, []);
  expect(await attempt()).toMatch(/cannot call it\. A firewall .* TCP port 10250.*failed calling webhook/s);
  const stranger = tls.createServer(await issue('kubelet.example', Date.now()));
  await once(stranger.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => stranger.close());
  reroute(address, [stranger.address().port]);
  expect(await attempt()).toMatch(/Something else answers on port 10250.*--webhook-port 9443/);
  expect(await client.get(CRD_REF)).toBeUndefined();
  expect((await configurations()).flatMap(({ webhooks }) => webhooks.map(({ name }) => name))).toEqual([
    'test-call.stillpoint.dev',
  ]);
  reroute(address, [pod.port]);
  await rollOut('walled', 'second.ts');
  await untilAdmitting();

  // An upgrade that changes only the pods is tested too, and so is the run after it, which has nothing to change.
  reroute(address, []);
  await attempt({ webhookPort: 9443 });
  await markPodsReady();
  await client.patch({ ...DISRUPTION_BUDGET, ...place }, { spec: { maxUnavailable: 2 } });
  for (const _run of [1, 2]) expect(await attempt()).toContain('TCP port 9443');
  reroute(address, [pod.port]);
  await rollOut('walled', 'second.ts');
  expect(await rollOut('walled', 'second.ts')).toBe(0);

  const [deployment, service, budget] = await Promise.all(
    [DEPLOYMENT, CLUSTER_IP_SERVICE, DISRUPTION_BUDGET].map((type) => client.get({ ...type, ...place })),
  );
  expect(portIn(deployment)).toMatchObject({ containerPort: 9443, name: service.spec.ports[0].targetPort });
  expect(deployment.spec.replicas).toBe(2);
  expect(budget.spec).toMatchObject({ maxUnavailable: 1, selector: deployment.spec.selector });
  await rollOut('walled');
  expect([await configurations(), await client.list(DISRUPTION_BUDGET, { namespace: 'walled' })]).toEqual([[], []]);
  await removeCrd();
}, 600_000);

test('under manifests, two pods share a certificate, and renew it with no failed call', async () => {
  const { client } = cluster;
  const apply = async (file) => {
    const { stdout } = await cli(
      'manifests',
      file,
      '-n',
      'plain',
      '--target',
      'kubernetes',
      '--registry',
      'registry.example',
    );
    expect(stdout).not.toMatch(/PRIVATE KEY|tls\.key|caBundle:/);
    await cluster.kubectl(['apply', '--server-side', '-f', '-'], stdout);
  };
  await apply('second.ts');
  const pods = await Promise.all([runPod('plain'), runPod('plain')]);
  await untilAdmitting();
  await apply('second.ts');
  const secretRef = { ...SECRET, namespace: 'plain', name: 'disk-webhooks' };
  const stored = async () => atob((await client.get(secretRef)).data['tls.crt']);
  /** As a new connection of the API server would, which keeps its old ones. */
  const served = async ({ port }) => {
    const bundle = (await client.list(VALIDATING))[0].webhooks[0].clientConfig.caBundle;
    const socket = tls.connect({ host: '127.0.0.1', port, servername: 'disk-webhooks.plain.svc', ca: atob(bundle) });
    await once(socket, 'secureConnect');
    const pem = socket.getPeerX509Certificate().toString();
    socket.destroy();
    return pem;
  };
  const isServed = async () => (await Promise.all(pods.map(served))).join('') === (await stored()).repeat(2);
  await untilAccepted(isServed);

  const aging = await issue('disk-webhooks.plain.svc', Date.now() - 300 * 86_400_000);
  for (const cause of [
    async () => client.delete(await client.get(secretRef)),
    () => client.patch(secretRef, { data: { 'tls.crt': btoa(aging.cert), 'tls.key': btoa(aging.key) } }),
  ]) {
    const before = await stored();
    await cause();
    await untilAccepted(async () => ![before, aging.cert].includes(await stored()));
    while (!(await isServed())) expect(await tryToCreate(1)).toBe('allowed');
  }
  await client.create(disk('v1alpha1', 'a', { gigabytes: '5G' }));
  for (const pod of pods) expect(pod.log()).not.toMatch(/"level":"(warn|error)"/);

  await apply('third.ts');
  expect((await client.get(CRD_REF)).spec.conversion).toEqual({ strategy: 'None' });
  await cluster.kubectl(['delete', 'mutatingwebhookconfigurations,validatingwebhookconfigurations', '--all']);
  await removeCrd();
});

test('Helm confines admission to the watched namespaces, and keeps conversion with the CRD', async () => {
  const { client } = cluster;
  const [home, other] = [await cluster.namespace('helm'), await cluster.namespace('other')];
  expect(await cli('chart', 'second.ts', '--out', 'chart', '--registry', 'registry.example')).toMatchObject({
    code: 0,
  });
  await helm('install', 'disk', 'chart', '-n', home, '--set', 'watchNamespaces={default}');
  const pod = await runPod(home);
  await untilAdmitting();
  await client.create(disk('v1', 'a', { size: 13 }, { namespace: other }));
  await helm('upgrade', 'disk', 'chart', '-n', home, '--set', 'webhookReplicaCount=3');
  await untilAdmitting();
  await helm('uninstall', 'disk', '-n', home);
  expect(await configurations()).toEqual([]);
  expect(
    (await client.list(DEPLOYMENT, { namespace: home })).map(({ metadata, spec }) => [metadata.name, spec.replicas]),
  ).toEqual([['disk-webhooks', 3]]);
  await pod.stop();
  await runPod(home);
  await untilAccepted(() => client.create(disk('v1alpha1', 'b', { gigabytes: '1G' })));
});

test('an operator without webhooks is bundled without their code', async () => {
  await cli('build', 'third.ts', '--out', 'third');
  const [plain, hooked] = ['third', 'second'].map((name) => readFileSync(path.join(folder, name, 'main.mjs'), 'utf8'));
  for (const mark of ['createSelfSigned', 'AdmissionReview'])
    expect([plain.includes(mark), hooked.includes(mark)]).toEqual([false, true]);
});

test('an operator of webhooks alone is deployed with no Knative, undeployed, and installed by its chart', async () => {
  const source = path.join(ROOT, 'functions/injector');
  const [sample] = await readObjects(path.join(source, 'sample.yaml'));
  const outcomeIn = (namespace) =>
    cluster.client
      .create({ ...sample, metadata: { ...sample.metadata, namespace } }, { dryRun: true })
      .then(({ spec }) => spec.initContainers?.[0].name ?? 'untouched', String);
  const untilOutcome = (namespace, wanted) => until(async () => (await outcomeIn(namespace)).includes(wanted), wanted);
  const options = { timeoutMs: 90_000, onStep() {}, onProgress() {}, onWarning: expect.fail };
  const image = async () => ({ reference: 'registry.example/injector:1', isPushed: true });
  const install = () => deploy(cluster.client, [{ operator: injector, image }], { namespace: 'mesh' }, options);
  expect(await cli('build', source, '--out', 'injector')).toMatchObject({ code: 0 });

  const [, pod] = await Promise.all([install(), runPod('mesh', 'injector-webhooks', 'injector')]);
  await untilOutcome('default', 'log-shipper');
  expect(await install()).toBe(0);
  await pod.stop();
  await untilOutcome('default', 'failed calling webhook');
  expect(await Promise.all(['mesh', 'kube-system'].map(outcomeIn))).toEqual(['untouched', 'untouched']);
  await undeploy(cluster.client, ['injector'], { namespace: 'mesh' }, options);
  await untilOutcome('default', 'untouched');
  expect(await cluster.client.list(DEPLOYMENT, { namespace: 'mesh' })).toEqual([]);

  const [watched, other] = [await cluster.namespace(), await cluster.namespace()];
  expect(await cli('chart', source, '--out', 'chart-i', '--registry', 'registry.example')).toMatchObject({ code: 0 });
  await helm('install', 'i', './chart-i', '-n', 'hm', '--create-namespace', '--set', `watchNamespaces={${watched},hm}`);
  await runPod('hm', 'injector-webhooks', 'injector');
  await untilOutcome(watched, 'log-shipper');
  expect(await Promise.all([other, 'hm'].map(outcomeIn))).toEqual(['untouched', 'untouched']);
  await helm('uninstall', 'i', '-n', 'hm');
});
