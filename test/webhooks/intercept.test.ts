import { defineFunction, defineOperator, defineWebhook, PermanentError } from 'stillpoint';
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { patchBetween } from '../../shared/webhooks/intercept.ts';
import { useFolder } from '../cli/support.ts';

const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' };
const given = { name: 'check', resource: CONFIG_MAP, failurePolicy: 'Fail', admit() {} };
const alone = (...webhooks) => defineOperator({ name: 'gate', functions: [], webhooks });

test.each([
  [{ failurePolicy: undefined }, 'failurePolicy is missing. Give "Fail" to refuse'],
  [{ failurePolicy: 'fail' }, 'failurePolicy is "fail"'],
  [{ admit: undefined }, 'admit is missing'],
  [{ name: 'Check' }, 'name is "Check"'],
  [{ resource: { ...CONFIG_MAP, lables: {} } }, 'resource.lables is unknown. Did you mean labels?'],
  [{ resource: { ...CONFIG_MAP, labels: { on: 'a b' } } }, 'not a valid label'],
  [
    { resource: { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'MutatingWebhookConfiguration' } },
    'for which the API server calls no webhook',
  ],
])('defineWebhook refuses %j', (changes, message) => {
  expect(() => defineWebhook({ ...given, ...changes })).toThrow(message);
});

test('an operator refuses what is no webhook, and two of one name', () => {
  expect(() => alone(given)).toThrow('webhooks[0] is an object. Give a result of defineWebhook.');
  expect(() => alone(defineWebhook(given), defineWebhook(given))).toThrow('two that are named check');
  expect(() => manifestsOf([defineWebhook(given)], { namespace: 'ops' })).toThrow('A webhook needs an operator');
});

test('a patch names only what changed', () => {
  const before = { a: { 'x/y': 1, big: 2 ** 60 }, grows: [1], shrinks: [1, 2], gone: null };
  const after = { a: { 'x/y': 2, big: 2 ** 60 }, grows: [1, 2], shrinks: [2], fresh: null };
  expect(patchBetween(before, after)).toEqual([
    { op: 'replace', path: '/a/x~1y', value: 2 },
    { op: 'add', path: '/grows/1', value: 2 },
    { op: 'replace', path: '/shrinks', value: [2] },
    { op: 'remove', path: '/gone' },
    { op: 'add', path: '/fresh', value: null },
  ]);
});

describe('manifests', () => {
  const operator = alone(defineWebhook(given));
  const options = { namespace: 'ops', registry: 'registry.example' };

  test.each(['knative', 'kubernetes'])('for %s, webhooks alone get one pod and nothing of Knative', (target) => {
    const { objects } = manifestsOf([operator], { ...options, target, watchNamespaces: ['shop', 'ops'] });
    const running = objects.filter(({ apiVersion, kind }) => kind === 'Deployment' || apiVersion.includes('knative'));
    expect(running.map(({ metadata }) => metadata.name)).toEqual(['gate-webhooks']);
    const selectors = objects.flatMap(({ webhooks = [] }) => webhooks).map((each) => each.namespaceSelector);
    const matchExpressions = [
      { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['kube-system', 'ops'] },
      { key: 'kubernetes.io/metadata.name', operator: 'In', values: ['ops', 'shop'] },
    ];
    expect(selectors).toEqual([{ matchExpressions }, { matchExpressions }]);
  });

  test('for Deno they are refused', () => {
    expect(() => manifestsOf([operator], { namespace: 'ops', target: 'deno', url: 'https://gate.example/' })).toThrow(
      'gate has webhooks, which must run in the cluster',
    );
  });
});

describe('against an API server', () => {
  const ANSWERS = {
    stamp: (object) => ({ object: { ...object, data: { stamp: process.env.TEST_STAMP } }, warnings: ['Stamped.'] }),
    refuse: () => Promise.reject(new PermanentError('Not today.')),
    crash: () => Promise.reject(new Error('no luck')),
    part: ({ data }) => ({ object: { data } }),
    stray: () => ({ spec: {} }),
  };
  const answering = (name, failurePolicy) =>
    defineWebhook({
      name,
      failurePolicy,
      resource: { ...CONFIG_MAP, labels: { hook: name } },
      admit: ({ object }) => ANSWERS[object.metadata.annotations?.answer]?.(object),
    });
  const leaky = defineWebhook({
    ...given,
    name: 'leaky',
    resource: { apiVersion: 'v1', kind: 'Secret' },
    admit: ({ object }) => Promise.reject(new PermanentError(`${atob(object.data.password)} is weak.`)),
  });
  const maker = defineFunction({
    name: 'maker',
    resource: { apiVersion: 'v1', kind: 'ServiceAccount', labels: { makes: 'yes' } },
    owns: [CONFIG_MAP],
    reconcile: () => ({ children: [{ ...map('made', 'strict', 'stamp'), data: undefined }] }),
  });
  const map = (name, hook, answer, more = {}) => ({
    ...CONFIG_MAP,
    metadata: { namespace: 'default', name, labels: { hook }, annotations: { answer }, ...more },
    data: { a: 'b' },
  });
  const warnings = [];
  let cluster: TestCluster;
  let client: KubeClient;

  beforeAll(async () => {
    const webhooks = [answering('strict', 'Fail'), answering('lax', 'Ignore'), leaky];
    const settings = { env: { TEST_STAMP: 'ours' } };
    cluster = await startCluster(defineOperator({ name: 'gate', functions: [maker], webhooks, settings }), {
      target: 'kubernetes',
      controllerManager: false,
      version: process.env.K8S_VERSION || undefined,
    });
    client = (await KubeClient.connect({ kubeconfig: cluster.kubeconfig })).within({
      warn: (warning) => warnings.push(warning),
    });
  });
  afterAll(async () => {
    client?.connection.close();
    await cluster?.stop();
  });

  test('the object that is returned is stored, with its warnings, also under generateName', async () => {
    const stored = await client.create(map(undefined, 'strict', 'stamp', { generateName: 'some-' }));
    expect([stored.data, warnings.splice(0)]).toEqual([{ stamp: 'ours' }, ['Stamped.']]);
  });

  test("it sees the children of the operator's own function", async () => {
    await cluster.apply({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'a', labels: { makes: 'yes' } },
    });
    await cluster.settle();
    expect((await cluster.get('ConfigMap', 'made')).data).toEqual({ stamp: 'ours' });
  });

  test.each([
    ['strict', 'refuse', 'denied the request: Not today.'],
    ['lax', 'refuse', 'denied the request: Not today.'],
    ['strict', 'crash', '`admit` failed: no luck'],
    ['strict', 'part', 'Return the whole object.'],
    ['strict', 'stray', 'It may return object, warnings.'],
  ])('%s refuses when it is told to %s', (hook, answer, message) =>
    expect(client.create(map('refused', hook, answer))).rejects.toThrow(message),
  );

  test('with Ignore, a fault lets the write pass, and says so', async () => {
    expect((await client.create(map('passed', 'lax', 'crash'))).data).toEqual({ a: 'b' });
    expect(warnings.splice(0)).toEqual(['The webhook lax was passed over. `admit` failed: no luck']);
  });

  test('an object that is being deleted can lose its finalizer', async () => {
    const ref = { ...CONFIG_MAP, namespace: 'default', name: 'leaving' };
    const refused = { annotations: { answer: 'refuse' }, finalizers: null };
    const live = await client.create(map('leaving', 'strict', 'none', { finalizers: ['example.com/hold'] }));
    await expect(client.patch(ref, { metadata: refused })).rejects.toThrow('Not today.');
    await client.delete(live);
    await client.patch(ref, { metadata: refused });
    expect(await client.get(ref)).toBeUndefined();
  });

  test("a refusal does not quote a Secret's value", async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' }, stringData: { password: 'hunter22' } };
    await expect(cluster.apply(secret)).rejects.toThrow('denied the request: *** is weak.');
  });

  describe('the command line', () => {
    const { write, stillpoint } = useFolder();
    const hook = `import { defineOperator, defineWebhook, PermanentError } from 'stillpoint';
      const hook = defineWebhook({
        name: 'owner', resource: { apiVersion: 'v1', kind: 'Secret' }, failurePolicy: 'Fail',
        admit({ object }) {
          if (object.metadata.name === 'bad') throw new PermanentError('Not ' + atob(object.data.key) + '.');
          return { object: { ...object, metadata: { ...object.metadata, labels: { owner: 'us' } } }, warnings: ['Ours.'] };
        },
      });`;
    write('index.ts', `${hook} export default defineOperator({ name: 'gate', functions: [], webhooks: [hook] });`);
    write('lone.ts', `${hook} export default hook;`);
    const run = (args, name = 'good') =>
      stillpoint(args, {
        input: JSON.stringify({
          apiVersion: 'v1',
          kind: 'Secret',
          metadata: { name },
          stringData: { key: 'hunter22' },
        }),
        env: { KUBECONFIG: cluster.kubeconfig },
      });

    test('render prints the object as it would be stored', async () => {
      const { stdout, stderr } = await run(['render', '.', '-f', '-', '-o', 'json']);
      expect(JSON.parse(stdout).items).toMatchObject([{ metadata: { labels: { owner: 'us' } }, data: { key: '***' } }]);
      expect(stderr).toBe('warning: Secret default/good: Ours.\n');
    });

    test('plan shows a change with 1, and a refusal with 2', async () => {
      expect(await run(['plan', '.', '-f', '-'])).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('metadata.labels: unset → {"owner":"us"}'),
      });
      expect(await run(['plan', '.', '-f', '-'], 'bad')).toMatchObject({
        code: 2,
        stdout: expect.stringContaining('Refused: Not ***.'),
      });
    });

    test.each([
      ['build . --target deno --out dist', 'gate has webhooks, which must run in the cluster'],
      ['serve .', 'gate has only webhooks'],
      ['render lone.ts -f -', 'A webhook needs an operator'],
    ])('%s is refused', async (line, message) => {
      expect(await run(line.split(' '))).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
    });
  });
});
