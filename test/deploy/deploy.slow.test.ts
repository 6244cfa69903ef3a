import { setTimeout as sleep } from 'node:timers/promises';
import { Cron } from 'croner';
import { defineOperator } from 'stillpoint';
import { describe, test } from 'vitest';
import * as z from 'zod';
import { operatorOf } from '../../shared/definition/operator.ts';
import { deploy } from '../../shared/deploy/deploy.ts';
import * as kinds from '../../shared/deploy/installed-kinds.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { ADAPTER_LABEL } from '../../shared/deploy/shared-objects.ts';
import { undeploy } from '../../shared/deploy/undeploy.ts';
import { toYaml } from '../../shared/files/to-yaml.ts';
import { describe as nameOf, refOf } from '../../shared/kube/objects.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { useCluster } from '../support/cluster.ts';
import { FaultProxy } from '../support/proxy.ts';
import { until, untilAccepted } from '../support/until.ts';
import { CONFIG_MAP, DEPLOYMENT, functionNamed, SECRET } from './support/functions.ts';
import { openCrd, useKnativeControllers } from './support/knative.ts';

const cluster = useCluster();

test('without Knative, deploy says which parts are missing', async (context) => {
  const { add } = await installation(context, 'bare');
  await context
    .expect(add([functionNamed('bare')]))
    .rejects.toThrow(/lacks Knative Eventing and Knative Serving.*--target kubernetes/);
});

test('without Knative, --target kubernetes installs a Deployment, waits for it, and goes still', async (context) => {
  const { expect } = context;
  const { addAsDeployment, remove, writes, get } = await installation(context, 'plain');
  const settings = { env: { NODE: { fieldRef: 'spec.nodeName' } }, tolerations: [{ operator: 'Exists' }] };
  const operator = defineOperator({
    name: 'plain',
    functions: ['plain-a', 'plain-b'].map((name) => functionNamed(name)),
    settings,
  });
  await addAsDeployment([operator]);
  expect((await get(DEPLOYMENT, 'plain')).status.availableReplicas).toBe(1);
  expect(await addAsDeployment([operator])).toBe(0);
  expect(writes()).toEqual([]);
  const maps = { 'plain-a-rollout': { uid: '', state: '{}' }, 'plain-b-rollout': { note: "someone else's" } };
  for (const [name, data] of Object.entries(maps))
    await cluster.client.create({ ...kinds.CONFIG_MAP, metadata: { namespace: 'plain', name }, data });
  expect(await addAsDeployment([operator])).toBe(0);
  await remove(['plain']);
  expect(await get(DEPLOYMENT, 'plain')).toBeUndefined();
  const left = await cluster.client.list(kinds.CONFIG_MAP, { namespace: 'plain' });
  expect(left.map(({ metadata }) => metadata.name)).toEqual(['plain-b-rollout']);
});

test('a function is installed in a second namespace only if the two watch different ones', async (context) => {
  const { expect } = context;
  const [first, second] = [await installation(context, 'first'), await installation(context, 'second')];
  const fn = functionNamed('rival');
  await first.addAsDeployment([fn], { watchNamespaces: ['first'] });
  const attempt = (watchNamespaces) => second.add([fn], { target: 'kubernetes', watchNamespaces }, { dryRun: true });
  for (const watched of [undefined, ['first', 'second']])
    await expect(attempt(watched)).rejects.toThrow('rival is installed in the namespace first too');
  expect(await attempt(['second'])).toBeGreaterThan(0);
});

test('an operator that drops a function says which parents keep its finalizer', async (context) => {
  const { add, addAsDeployment, said } = await installation(context, 'dropping');
  const functions = ['staying', 'dropped'].map((name) => functionNamed(name));
  await addAsDeployment([defineOperator({ name: 'dropping', functions })]);
  for (const { name } of functions) {
    const metadata = { namespace: 'default', name: 'held', finalizers: [`stillpoint.dev/${name}`] };
    await cluster.client.create({ apiVersion: `${name}.example.com/v1`, kind: 'Thing', metadata, spec: { text: '' } });
  }
  await add(
    [defineOperator({ name: 'dropping', functions: [functions[0]] })],
    { target: 'kubernetes' },
    { dryRun: true },
  );
  context
    .expect(said.warnings)
    .toEqual([context.expect.stringContaining('stillpoint.dev/dropped stays on Thing default/held')]);
});

/** An installation in a namespace that does not exist yet, reached through a recording proxy. */
async function installation({ onTestFinished }, namespace: string, token?: string) {
  const proxy = await new FaultProxy().start(cluster, token);
  onTestFinished(() => proxy.stop());
  const said = { steps: [], warnings: [], progress: [], pushes: [] };
  const reporting = (extra) => {
    proxy.requests = [];
    for (const list of Object.values(said)) list.length = 0;
    return {
      timeoutMs: 120_000,
      onStep: (step) => said.steps.push(`${step.action} ${nameOf(refOf(step.desired ?? step.live))}`),
      onWarning: (line) => said.warnings.push(line),
      onProgress: (line) => said.progress.push(line),
      ...extra,
    };
  };
  // Real images are in cli.test.ts. These only note when they are pushed.
  const pushed = new Set();
  const deployable = (fn) => {
    const reference = `registry.example/${fn.name}@sha256:${'0'.repeat(64)}`;
    const push = async () => pushed.add(fn.name) && said.pushes.push(fn.name) && reference;
    return { operator: operatorOf(fn), image: async () => ({ reference, isPushed: pushed.has(fn.name), push }) };
  };
  const get = (type, name) => cluster.client.get({ ...type, namespace, name });
  const add = (functions, options = {}, extra = {}) =>
    deploy(proxy.client, functions.map(deployable), { namespace, ...options }, reporting(extra));
  return {
    proxy,
    said,
    get,
    add,
    /** No pod runs here, so a Deployment is marked ready once it is waited for. */
    addAsDeployment: (functions, options = {}) => {
      const mark = async (line) =>
        line.startsWith('waiting: Deployment') && markReady(cluster.client, await get(DEPLOYMENT, functions[0].name));
      return add(functions, { target: 'kubernetes', ...options }, { onProgress: mark });
    },
    remove: (names, extra = {}) => undeploy(proxy.client, names, { namespace }, reporting(extra)),
    writes: () => proxy.writes.filter(({ path }) => !path.endsWith('/selfsubjectaccessreviews')),
    watched: async (source = 'resources') =>
      (await get(kinds.API_SERVER_SOURCE, `stillpoint-${source}`))?.spec.resources
        .filter(({ selector }) => selector?.matchExpressions?.[0].key !== ADAPTER_LABEL)
        .map((each) => `${each.apiVersion} ${each.kind}`),
    /** Everything that is labelled as the installation's, anywhere. */
    inventory: async () => {
      const selector = `stillpoint.dev/installation-namespace=${namespace}`;
      const lists = await Promise.all(kinds.INSTALL_ORDER.map((type) => cluster.client.list(type, { selector })));
      return lists.flat().map((object) => nameOf(refOf(object)));
    },
  };
}

describe('with Knative', () => {
  const controllers = useKnativeControllers(cluster);

  /** The one-off pings that came due while their source was Ready. */
  const sweeps = (namespace) =>
    [...controllers.schedules.values()]
      .filter((each) => each.namespace === namespace && each.name === 'stillpoint-sweep-now')
      .filter(
        ({ schedule, from, to = new Date() }) =>
          (new Cron(schedule, { timezone: 'UTC' }).nextRun(from) ?? Infinity) <= to,
      );

  test.concurrent('deploying twice changes nothing, and keeps the alarm that the function set', async (context) => {
    const { expect } = context;
    const { add, get, said, writes } = await installation(context, 'twice');
    const fn = functionNamed('twice', { settings: { resources: { limits: { cpu: 1 } } } });
    await add([fn]);
    expect(said.steps.slice(0, 2)).toEqual([
      'create Namespace twice',
      'create CustomResourceDefinition things.twice.example.com',
    ]);
    expect(sweeps('twice')).toHaveLength(1);
    // It was bound as it was admitted, and so has one revision.
    const service = await get(kinds.SERVICE, 'twice');
    expect([service.metadata.generation, service.spec.template.spec.containers[0].env.at(-1).name]).toEqual([
      1,
      'K_SINK',
    ]);
    expect(await get(kinds.PING_SOURCE, 'stillpoint-sweep-now')).toBeUndefined();

    const alarm = { ...kinds.PING_SOURCE, namespace: 'twice', name: 'twice-alarm' };
    await cluster.client.patch(alarm, { spec: { schedule: '0 12 1 1 *' } }, { manager: 'stillpoint-twice' });
    // Some needless writes show only in a new second.
    await sleep(1100);
    expect(await add([fn])).toBe(0);
    expect(writes()).toEqual([]);
    expect(said.pushes).toEqual([]);

    await cluster.client.patch(alarm, { spec: { data: 'tampered' } }, { manager: 'someone' });
    await add([fn]);
    expect(said.steps).toEqual(['update PingSource twice/twice-alarm']);
    expect((await cluster.client.get(alarm)).spec).toMatchObject({ schedule: '0 12 1 1 *', data: '{"alarm":true}' });
  });

  test.concurrent('deploy A, deploy B, undeploy A leaves what deploying B alone would', async (context) => {
    const { expect } = context;
    const { add, remove, said, watched, inventory, writes } = await installation(context, 'pair');
    const a = functionNamed('pair-a', { owns: [CONFIG_MAP, SECRET], finalize: () => undefined });
    const b = functionNamed('pair-b', { owns: [CONFIG_MAP, DEPLOYMENT] });
    await add([a]);
    await add([b]);
    expect(await watched()).toEqual([
      'apps/v1 Deployment',
      'pair-a.example.com/v1 Thing',
      'pair-b.example.com/v1 Thing',
      'v1 ConfigMap',
    ]);
    expect(await watched('references')).toEqual(['v1 Secret']);
    await expect(add([b], { watchNamespaces: ['default'] })).rejects.toThrow(
      /pair-a shares .* no --watch and no --broker/,
    );

    const metadata = { namespace: 'default', name: 'held', finalizers: ['stillpoint.dev/pair-a'] };
    const thing = await cluster.client.create({
      apiVersion: 'pair-a.example.com/v1',
      kind: 'Thing',
      metadata,
      spec: { text: '' },
    });
    const planned = await remove(['pair-a'], { dryRun: true });
    expect(writes()).toEqual([]);
    expect(await remove(['pair-a'])).toBe(planned);
    expect(said.warnings).toEqual([expect.stringContaining('stillpoint.dev/pair-a stays on Thing default/held')]);
    expect((await inventory()).filter((name) => /pair-a|references/.test(name))).toEqual([]);
    expect(await add([b])).toBe(0);
    // The adapter restarted each time, and lost what happened meanwhile.
    expect(sweeps('pair')).toHaveLength(3);

    await expect(remove(['pair-c'])).rejects.toThrow(/pair-c is not part of .* Its functions: pair-b/);
    await remove(['pair-b']);
    expect(await inventory()).toEqual([]);
    expect(await cluster.client.get(refOf(thing))).toEqual(thing);
  });

  test.concurrent('functions that move into an operator lose their Services, and keep their alarms', async (context) => {
    const { expect } = context;
    const { add, remove, get, said, inventory } = await installation(context, 'move');
    const [a, b] = [functionNamed('move-a'), functionNamed('move-b')];
    await add([a, b]);
    const schedule = '0 12 1 1 *';
    await cluster.client.patch(
      { ...kinds.PING_SOURCE, namespace: 'move', name: 'move-a-alarm' },
      { spec: { schedule } },
    );
    await until(() =>
      [...controllers.schedules.values()].some((one) => one.name === 'move-a-alarm' && one.schedule === schedule),
    );
    await add([defineOperator({ name: 'whole', functions: [a, b] })]);
    expect((await inventory()).filter((name) => !/^(Trigger|PingSource)/.test(name) && /move-[ab]/.test(name))).toEqual(
      [],
    );
    expect(said.steps.filter((step) => /^delete (Trigger|Ping)|Source move\/stillpoint|Definition/.test(step))).toEqual(
      [],
    );
    expect((await get(kinds.PING_SOURCE, 'move-a-alarm')).spec.schedule).toBe(schedule);
    expect((await get(kinds.TRIGGER, 'move-a-changes')).spec.subscriber.ref.name).toBe('whole');

    await expect(add([a])).rejects.toThrow('move-a runs in the operator whole, with move-b');
    await expect(remove(['move-a'])).rejects.toThrow('move-a runs in the operator whole');
    await add([a, b], {}, { dryRun: true });
    expect(said.steps).toEqual(expect.arrayContaining(['create Service move/move-a', 'delete Service move/whole']));
    await remove(['whole']);
    expect(await inventory()).toEqual([]);
  });

  test.concurrent('a change of target removes what the old one needed, and leaves the others as they are', async (context) => {
    const { expect } = context;
    const { add, addAsDeployment, remove, watched, inventory } = await installation(context, 'switch');
    const [mover, stayer] = [functionNamed('mover'), functionNamed('stayer')];
    await add([mover, stayer]);
    const before = await inventory();
    await addAsDeployment([mover], { watchNamespaces: ['switch'] });
    expect((await inventory()).filter((name) => name.includes('mover')).map((name) => name.split(' ')[0])).toEqual([
      'ServiceAccount',
      'Role',
      'RoleBinding',
      'Deployment',
    ]);
    expect(await watched()).toEqual(['stayer.example.com/v1 Thing', 'v1 ConfigMap']);
    expect(await add([stayer])).toBe(0);
    await add([mover]);
    expect(await inventory()).toEqual(before);

    await addAsDeployment([mover]);
    await remove(['stayer']);
    expect((await inventory()).filter((name) => !name.includes('mover'))).toEqual([]);
  });

  test.concurrent("a pod is checked against Knative's features, where those can be read", async (context) => {
    const { expect } = context;
    const { add, said } = await installation(context, 'features');
    const fn = functionNamed('features', { settings: { tolerations: [{ operator: 'Exists' }] } });
    const attempt = () => add([fn], {}, { dryRun: true });
    const metadata = { namespace: 'knative-serving', name: 'config-features' };
    await attempt();
    expect(said.warnings).toEqual([expect.stringContaining('Knative refuses settings.tolerations')]);
    await cluster.client.create({ ...kinds.NAMESPACE, metadata: { name: metadata.namespace } });
    await cluster.client.apply({ ...CONFIG_MAP, metadata });
    await expect(attempt()).rejects.toThrow('without its feature kubernetes.podspec-tolerations');
    await cluster.client.apply({ ...CONFIG_MAP, metadata, data: { 'kubernetes.podspec-tolerations': 'Enabled' } });
    await attempt();
    expect(said.warnings).toEqual([]);
  });

  test.concurrent("Knative Eventing's features and the class of a Broker are checked first", async (context) => {
    const { expect } = context;
    const { add, said, writes } = await installation(context, 'eventing');
    const refuses = async (options, message) => {
      await expect(add([functionNamed('eventing')], options)).rejects.toThrow(message);
      expect([...writes(), ...said.pushes]).toEqual([]);
    };
    for (const name of ['eventing', 'knative-eventing'])
      await cluster.client.create({ ...kinds.NAMESPACE, metadata: { name } });
    const data = { 'authentication-oidc': 'disabled' };
    await cluster.client.create({
      ...CONFIG_MAP,
      metadata: { namespace: 'knative-eventing', name: 'config-features' },
      data,
    });
    await refuses({ oidc: true }, "--oidc needs Knative's feature authentication-oidc");
    await refuses({ retryAfter: true }, "--retry-after needs Knative's feature delivery-retryafter");
    const annotations = { 'eventing.knative.dev/broker.class': 'RabbitMQBroker' };
    await cluster.client.create({ ...kinds.BROKER, metadata: { namespace: 'eventing', name: 'rabbit', annotations } });
    await refuses({ broker: 'rabbit' }, "ignores a Trigger's filters");
  });

  test.concurrent("deploy is not done before a source's new pod runs, and an event has reached the function", async (context) => {
    const { expect } = context;
    const { add, get, said } = await installation(context, 'flow');
    controllers.slowAdapters.add('flow');
    controllers.deaf.add('flow');
    const deploying = add([functionNamed('flow')]);
    const waitsFor = (text) => until(() => said.progress.some((line) => line.startsWith(`waiting: ${text}`)));
    await waitsFor('Deployment flow/adapter-stillpoint-resources');
    await markReady(cluster.client, await get(DEPLOYMENT, 'adapter-stillpoint-resources'));
    await waitsFor('PingSource flow/flow-alarm has not been answered');
    expect(sweeps('flow')).toHaveLength(0);
    controllers.deaf.delete('flow');
    await deploying;
  });

  test.concurrent('manifests can be applied again with a new image, and leave the alarm alone', async (context) => {
    const { get } = await installation(context, 'gitops');
    const apply = (tag) => {
      const { objects } = manifestsOf([functionNamed('gitops')], { namespace: 'gitops', registry: 'r.example', tag });
      return cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], toYaml(objects));
    };
    const container = async () => (await get(kinds.SERVICE, 'gitops')).spec.template.spec.containers[0];
    await apply('1');
    await until(async () => (await container()).env?.at(-1)?.name === 'K_SINK');
    const alarm = { ...kinds.PING_SOURCE, namespace: 'gitops', name: 'gitops-alarm' };
    await cluster.client.patch(alarm, { spec: { schedule: '0 12 1 1 *' } }, { manager: 'stillpoint-gitops' });
    await apply('2');
    const { image, env } = await container();
    const { schedule } = (await cluster.client.get(alarm)).spec;
    context.expect([image, env.at(-1).name, schedule]).toEqual(['r.example/gitops:2', 'K_SINK', '0 12 1 1 *']);
  });

  test.concurrent('with --source builtin one watcher serves all, and runs the image of one that is left', async (context) => {
    const { expect } = context;
    const { add, remove, get, inventory } = await installation(context, 'builtin');
    const [a, b] = [functionNamed('builtin-a'), functionNamed('builtin-b')];
    const watcher = async () => {
      const [{ image, env }] = (await get(kinds.CONTAINER_SOURCE, 'stillpoint-watcher')).spec.template.spec.containers;
      return [/builtin-./.exec(image)[0], ...JSON.parse(env[0].value).map(({ name }) => name)];
    };
    await add([a, b], { source: 'builtin' });
    expect(await watcher()).toEqual(['builtin-a', 'builtin-a', 'builtin-b']);
    expect(await add([b], { source: 'builtin' })).toBe(0);
    await expect(add([b])).rejects.toThrow(/builtin-a shares .* --source builtin/);
    await remove(['builtin-a']);
    expect(await watcher()).toEqual(['builtin-b', 'builtin-b']);
    await remove(['builtin-b']);
    expect(await inventory()).toEqual([]);
  });

  test.concurrent('a deploy that another overtakes leaves both functions watched', async (context) => {
    const slow = await installation(context, 'race');
    const quick = await installation(context, 'race');
    let overtaken: Promise<number> | undefined;
    slow.proxy.intercept = async ({ write, path }) => {
      if (!write || !path.includes('/clusterroles/')) return;
      overtaken ??= quick.add([functionNamed('race-b')]);
      await overtaken;
    };
    // The request that waits for the other deploy must outlast it.
    slow.proxy.client = slow.proxy.client.within({ timeoutMs: 120_000 });
    await slow.add([functionNamed('race-a')]);
    context.expect(sweeps('race')).toHaveLength(2);
    context
      .expect(await slow.watched())
      .toEqual(['race-a.example.com/v1 Thing', 'race-b.example.com/v1 Thing', 'v1 ConfigMap']);
  });

  test.concurrent('a kind that is not served stays out until it is', async (context) => {
    const { expect } = context;
    const { add, said, watched } = await installation(context, 'late');
    const widget = { apiVersion: 'widgets.example.com/v1', kind: 'Widget' };
    const fn = functionNamed('late', { owns: [widget] });
    await add([fn]);
    expect(said.warnings).toEqual([expect.stringMatching(/Widget .* the cluster does not serve it/)]);
    expect(await watched()).toEqual(['late.example.com/v1 Thing']);

    await cluster.installCrd(openCrd(widget));
    await add([fn]);
    expect(said.warnings).toEqual([]);
    expect(await watched()).toContain('widgets.example.com/v1 Widget');
    const misdeclared = functionNamed('late', { owns: [{ ...widget, plural: 'widgetry' }] });
    await expect(add([misdeclared])).rejects.toThrow("Declare the kind with plural: 'widgets'");
  });

  test.concurrent('narrowing to one namespace and another Broker removes what is no longer needed', async (context) => {
    const { expect } = context;
    const { add, said, inventory } = await installation(context, 'narrow');
    const fn = functionNamed('narrow');
    const options = { watchNamespaces: ['narrow'], broker: 'kafka' };
    await add([fn]);
    await expect(add([fn], options)).rejects.toThrow('Broker narrow/kafka does not exist');
    await cluster.client.create({ ...kinds.BROKER, metadata: { namespace: 'narrow', name: 'kafka' } });
    await add([fn], options);
    expect(said.steps).toContain('recreate Trigger narrow/narrow-changes');
    expect((await inventory()).filter((name) => /^(Cluster|Broker)/.test(name))).toEqual([]);
  });

  test.concurrent('a function that cannot start fails the deploy, and the next one makes up the sweep', async (context) => {
    const { expect } = context;
    const { add, said } = await installation(context, 'stuck');
    const fn = functionNamed('stuck');
    controllers.serviceConditions.set('stuck', [{ type: 'Ready', status: 'Unknown', message: 'pulling' }]);
    // On a busy machine, something else may be what an attempt waits for.
    const attempt = () => add([fn], {}, { timeoutMs: 3000 });
    const error = await until(() => attempt().catch((each) => each.message.includes('pulling') && each));
    expect(error.message).toMatch(/^Not ready after 3 s.*Service stuck\/stuck is not Ready: pulling/s);
    expect(said.progress).toContain('waiting: Service stuck/stuck is not Ready: pulling');

    const failed = { status: 'False', message: 'Unable to fetch image' };
    controllers.serviceConditions.set('stuck', [
      { type: 'Ready', ...failed },
      { type: 'ConfigurationsReady', ...failed },
    ]);
    await expect(add([fn])).rejects.toThrow('Service stuck/stuck cannot start: Unable to fetch image');
    expect(sweeps('stuck')).toHaveLength(0);

    controllers.serviceConditions.delete('stuck');
    await until(
      async () =>
        (await cluster.client.list(kinds.SERVICE, { namespace: 'stuck' }))[0].status?.conditions?.length === 1,
    );
    expect(await add([fn])).toBe(0);
    expect(sweeps('stuck')).toHaveLength(1);
  });

  test.concurrent('a refusal comes before any push or write', async (context) => {
    const { expect } = context;
    const { add, said, writes } = await installation(context, 'refused');
    const refuses = async (functions, message) => {
      await expect(add(functions)).rejects.toThrow(message);
      expect([...writes(), ...said.pushes]).toEqual([]);
    };
    expect(await add([functionNamed('refused')], {}, { dryRun: true })).toBeGreaterThan(10);
    expect([...writes(), ...said.pushes]).toEqual([]);

    await add([functionNamed('refused')]);
    const newcomer = functionNamed('newcomer');
    await refuses(
      [newcomer, functionNamed('refused', { own: { spec: z.object({}) } })],
      'would lose the field spec.text',
    );
    await refuses([newcomer, functionNamed('refused', { own: { version: 'v2' } })], 'would lose the stored version v1');
    await cluster.client.create({ ...kinds.ACCOUNT, metadata: { namespace: 'refused', name: 'newcomer' } });
    await refuses([newcomer], 'ServiceAccount refused/newcomer exists and is not part of the installation');
  });

  test.concurrent('missing rights are listed together, and one namespace takes no cluster-wide right', async (context) => {
    const { expect } = context;
    const namespace = await cluster.namespace();
    const { token } = await cluster.asAccount(namespace, 'deployer');
    const { add, remove, said, writes, inventory } = await installation(context, namespace, token);
    const fn = functionNamed('limited', { resource: { ...DEPLOYMENT, labels: { limited: 'yes' } } });
    const metadata = { namespace, name: 'deployer' };
    const grant = (rules) => cluster.client.apply({ ...kinds.ROLE, metadata, rules });
    const verbs = ['get', 'list', 'create', 'patch', 'delete'];
    const own = {
      apiGroups: ['rbac.authorization.k8s.io', 'eventing.knative.dev', 'serving.knative.dev', 'sources.knative.dev'],
      resources: ['*'],
      verbs,
    };
    await grant([own, { apiGroups: [''], resources: ['serviceaccounts'], verbs: ['list'] }]);
    const subjects = [{ kind: 'ServiceAccount', ...metadata }];
    await cluster.client.create({
      ...kinds.ROLE_BINDING,
      metadata,
      subjects,
      roleRef: { kind: 'Role', name: 'deployer' },
    });

    const attempt = () => add([fn], { watchNamespaces: [namespace] });
    const { message } = await until(() => attempt().catch((error) => error.name === 'UsageError' && error));
    expect(message).toContain(`get, create, patch on serviceaccounts in ${namespace}`);
    expect(message).toContain(`get, list, watch, patch on deployments.apps in ${namespace}`);
    expect(writes()).toEqual([]);

    const granted = ['serviceaccounts', 'configmaps', 'events', 'deployments'];
    await grant([own, { apiGroups: ['', 'apps'], resources: granted, verbs: [...verbs, 'watch'] }]);
    await untilAccepted(attempt);
    await remove(['limited']);
    expect(said.warnings).toEqual([expect.stringContaining('You may not list every ClusterRole')]);
    expect(await inventory()).toEqual([]);
  });
});
