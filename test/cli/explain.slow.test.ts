import { beforeAll, describe, expect, test } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import type { FunctionDefinition } from '../../shared/definition/definition.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { reconcile } from '../../shared/reconcile/reconcile.ts';
import { useCluster } from '../support/cluster.ts';
import { useFolder } from './support.ts';

const { write, stillpoint } = useFolder();

const SHOP = `import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';
export default defineFunction({
  name: 'shop',
  resource: {
    group: 'example.com', version: 'v1', kind: 'Shop', shortNames: ['sh'],
    spec: z.object({
      image: z.string().default('shop:1'),
      replicas: z.int().min(0).default(1),
      config: z.string().optional(),
      app: z.string().default('shop'),
      token: z.string().optional(),
      zone: z.string().default('a').meta({ rules: [{ rule: 'self == oldSelf', message: 'zone is immutable' }] }),
    }),
  },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }, { apiVersion: 'v1', kind: 'Secret' }, { apiVersion: 'apps/v1', kind: 'Deployment' }],
  reads: [{ apiVersion: 'v1', kind: 'Secret' }],
  async reconcile({ parent: { metadata: { name }, spec }, get, once }) {
    if (spec.image === 'throw') throw new Error('it broke');
    if (spec.image === 'refuse') throw new PermanentError('Not that image.');
    const token = spec.token && (await get('Secret', spec.token))?.data.token;
    if (spec.token && !token) return { message: 'Secret ' + spec.token + ' is missing' };
    await once(name + '-admin', () => ({ user: 'admin', password: 'generated-password' }));
    const labels = { app: spec.app };
    const env = token ? [{ name: 'TOKEN', value: atob(token) }] : [];
    return {
      requeueAfter: '1h',
      children: [
        spec.config && { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { 'shop.conf': spec.config } },
        token && { apiVersion: 'v1', kind: 'Secret', metadata: { name: name + '-copy' }, data: { token } },
        { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec: { replicas: spec.replicas, selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: [{ name: 'shop', image: spec.image, env }] } } } },
      ],
    };
  },
});`;
const file = write('shop.ts', SHOP);
const shop = (spec, metadata = {}) => ({
  apiVersion: 'example.com/v1',
  kind: 'Shop',
  metadata: { name: 'a', ...metadata },
  spec,
});
const secret = (token, namespace) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'api', namespace },
  stringData: { token },
});
const lines = (...objects) => objects.map((object) => JSON.stringify(object)).join('\n');

describe('render', () => {
  const render = (objects, ...flags) =>
    stillpoint(['render', 'shop.ts', '-f', '-', ...flags], { input: lines(...objects) });

  test('prints the children of a defaulted resource, with what it looks up taken from -f and Secrets masked', async () => {
    const { code, stdout } = await render(
      [shop({ token: 'api', replicas: null }), secret('t0ps3cret')],
      '-o',
      'json',
      '-n',
      'x',
    );
    expect(code).toBe(0);
    expect(JSON.parse(stdout).items).toMatchObject([
      { metadata: { name: 'a-admin', namespace: 'x' }, data: { user: '***', password: '***' } },
      { data: { token: '***' } },
      { spec: { replicas: 1, template: { spec: { containers: [{ image: 'shop:1', env: [{ value: '***' }] }] } } } },
    ]);
  });

  test('says "not yet" apart from the children', async () => {
    expect(await render([shop({ token: 'api' })])).toMatchObject({
      code: 0,
      stdout: '',
      stderr: expect.stringContaining('Secret api is missing'),
    });
  });

  test.each([
    [[shop({ replcas: 2 })], 'standard input:1: spec.replcas is unknown. Did you mean replicas?'],
    [[{ ...shop(), sepc: {} }], 'sepc is unknown. Did you mean spec?'],
    [
      [shop({}), shop({ replicas: -1, image: 1.1 })],
      /input:2: spec.image: .*Put it in quotes.\n.*input:2: spec.replicas: Too small/,
    ],
    [[{ ...shop(), apiVersion: 'example.com/v2' }], 'the function serves example.com/v1'],
    [[shop({}), { ...shop(), kind: 'Shopp' }], 'Did you mean Shop (example.com/v1)?'],
    [[shop({}, { name: 'My Shop' })], 'metadata.name must be lower-case'],
    [[secret('a')], 'shop reconciles Shop (example.com/v1), but'],
    [[shop({ image: 'refuse' })], /Shop default\/a: Not that image.\n$/],
    [[shop({ image: 'throw' })], /Error: it broke\n +at .*shop.ts:19:\d+\)\n$/],
  ])('mistake %# names its place', async (objects, message) => {
    const { code, stdout, stderr } = await render(objects);
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(message);
  });
});

test.each([
  ['no kubeconfig', [], 'No cluster is configured'],
  ['a wrong option', ['--bogus'], 'unknown option'],
])('plan with %s exits 2, without a stack', async (_, flags, message) => {
  const { code, stderr } = await stillpoint(['plan', 'shop.ts', ...flags]);
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  expect(stderr).not.toMatch(/\n +at /);
});

describe('in a cluster', () => {
  const cluster = useCluster({ own: true });
  let fn: FunctionDefinition;
  const run = (args, options = {}) =>
    stillpoint(args, { ...options, env: { KUBECONFIG: cluster.kubeconfig, ...options.env } });
  const plan = (object, ...flags) => run(['plan', 'shop.ts', '-f', '-', ...flags], { input: lines(object) });
  const settle = (namespace, cause, which = fn) =>
    reconcile(
      { fn: which, client: cluster.client, namespace: 'default', now: Date.now },
      { namespace, name: 'a', cause },
    );
  async function open(spec) {
    const namespace = await cluster.namespace();
    await cluster.client.apply(secret('first-token', namespace));
    await cluster.client.apply(shop(spec, { namespace }));
    await settle(namespace, 'it was created');
    return namespace;
  }
  const versions = async (namespace) =>
    (
      await cluster.kubectl([
        'get',
        'shops,cm,secrets,deploy,events',
        '-n',
        namespace,
        '-o',
        'jsonpath={..resourceVersion}',
      ])
    )
      .match(/\d+/g)
      .sort();

  beforeAll(async () => {
    [fn] = (await loadFunction(file)).operator.functions;
  });

  test('a new resource can be planned before its CRD is installed', async () => {
    const { code, stdout } = await plan(shop({}));
    await cluster.installCrd(crdOf(fn));
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/\+ create Deployment default\/a.*image: shop:1.*2 to create/s),
    ]);
    expect(stdout).not.toContain(btoa('generated-password'));
  });

  test('plan shows fields, restarts and prunes, and writes nothing', async () => {
    const config = 'a=1\nb=2\nc=3\n';
    const namespace = await open({ config, token: 'api' });
    const before = await versions(namespace);
    expect(await run(['plan', 'shop.ts', '-n', namespace])).toMatchObject({
      code: 0,
      stdout: '1 Shop checked: nothing would change.\n',
    });
    const { code, stdout } = await plan(
      shop({ image: 'shop:2', replicas: 3, config: config.replace('2', '9') }),
      '-n',
      namespace,
    );
    expect(code).toBe(1);
    expect(stdout.replaceAll(namespace, 'ns')).toMatchInlineSnapshot(`
      "Shop ns/a
        ~ update ConfigMap ns/a
            data[shop.conf]:
                a=1
              - b=2
              + b=9
                c=3
        ~ update Deployment ns/a  (restarts pods)
            spec.replicas: 1 → 3
            spec.template.spec.containers[name=shop].image: "shop:1" → "shop:2"  (restarts pods)
            spec.template.spec.containers[name=shop].env: [{"name":"TOKEN","value":"***"}] → unset  (restarts pods)
        - prune Secret ns/a-copy

      1 Shop checked: 2 to update, 1 to prune, 1 restarting pods.
      "
    `);
    expect(await versions(namespace)).toEqual(before);
  });

  test('scaling restarts nothing, and colour is there when asked for', async () => {
    const namespace = await open({});
    const input = lines(shop({ replicas: 2 }, { namespace }));
    const { stdout } = await run(['plan', 'shop.ts', '-f', '-'], { input, env: { FORCE_COLOR: '1' } });
    expect(stdout).toContain('spec.replicas: \x1b[31m1\x1b[39m → \x1b[32m2\x1b[39m\n');
    expect(stdout).not.toContain('restart');
  });

  test('a new version of the function is planned against every live parent', async () => {
    const namespaces = [await open({ app: 'upgrade' }), await open({ app: 'upgrade' })];
    write(
      'next.ts',
      SHOP.replace('image: spec.image,', "image: spec.image, args: spec.app === 'upgrade' ? ['-v'] : undefined,"),
    );
    const { code, stdout } = await run(['plan', 'next.ts', '-o', 'json']);
    const restarted = JSON.parse(stdout).parents.flatMap(({ children }) =>
      children.filter(({ restartsPods }) => restartsPods),
    );
    expect([code, restarted.map(({ namespace }) => namespace)]).toEqual([1, namespaces]);
    expect(restarted[0].changes).toEqual([
      { field: 'spec.template.spec.containers[name=shop].args', after: ['-v'], restartsPods: true },
    ]);
  });

  test.each(['text', 'json'])('a rotated Secret shows in %s, but neither of its values does', async (format) => {
    const namespace = await open({ token: 'api' });
    await cluster.client.apply(secret('second-token', namespace));
    const { stdout } = await run(['plan', 'shop.ts', '-n', namespace, '-o', format]);
    expect(stdout).toContain('data.token');
    for (const value of ['first-token', 'second-token'])
      expect(stdout).not.toMatch(new RegExp(`${value}|${btoa(value)}`));
  });

  test('a version that stops reading a Secret does not show the copy that it removes', async () => {
    const namespace = await open({ token: 'api' });
    write(
      'plain.ts',
      SHOP.replace(/const token = .*/, 'const token = undefined; spec.token = undefined;').replace(/await once.*/, ''),
    );
    const { stdout } = await run(['plan', 'plain.ts', '-n', namespace]);
    expect(stdout).toContain('env: [{"name":"TOKEN","value":"***"}] → unset');
  });

  test.each([
    [{ app: 'other' }, /! refuse Deployment.*spec.selector/s],
    [{ zone: 'b' }, /zone is immutable/],
    [{ image: 'throw' }, /FunctionError: it broke/],
  ])('a refusal exits 2: %o', async (spec, message) => {
    const { code, stdout } = await plan(shop(spec, { namespace: await open({}) }));
    expect([code, stdout]).toEqual([2, expect.stringMatching(message)]);
  });

  test('plan runs no effect, says that one is due, and does not count it as a change', async () => {
    write('effect.ts', SHOP.replace('async reconcile', 'effect() { process.exit(9); }, async reconcile'));
    const { code, stdout } = await run(['plan', 'effect.ts', '-n', await open({})]);
    expect([code, stdout]).toEqual([0, expect.stringContaining('Its effect would run first')]);
  });

  test('status shows children, what is awaited, the timer, and each change with its cause', async () => {
    const namespace = await open({ token: 'api', config: 'a' });
    await cluster.client.apply(shop({ token: 'api', config: 'a', replicas: 2 }, { namespace }));
    expect((await run(['status', 'sh', 'a', '-n', namespace])).stdout).toContain('has not been reconciled yet');
    await settle(namespace, 'its spec changed');
    await cluster.kubectl(['delete', 'cm/a', '-n', namespace]);
    const { stdout } = await run(['status', 'Shop/a', '-n', namespace]);
    const steady = stdout
      .replaceAll(namespace, 'ns')
      .replace(/\d{4}-\S+/, 'TIME')
      .replace(/\d+ (second|minute)s?/g, 'N')
      .replace(/created (ConfigMap a|Secret a-copy)/g, 'created one of a parallel pair');
    expect(steady).toMatchInlineSnapshot(`
      "Shop ns/a
      ├─ ✗ ConfigMap a does not exist
      ├─ ✓ Secret a-admin is ready
      ├─ ✓ Secret a-copy is ready
      └─ … Deployment a has not started

      Conditions
        Synced  True   The children are as desired.
        Ready   False  Progressing: Deployment ns/a has not started.

      Wakes when these change
        Secret ns/api

      Next timer
        TIME (in N)

      Latest changes
        N ago, because: its spec changed
          updated Deployment a (spec.replicas)
        N ago, because: it was created
          created Secret a-admin
          created one of a parallel pair
          created one of a parallel pair
          created Deployment a
      "
    `);
    const json = JSON.parse((await run(['status', 'shops.example.com/a', '-n', namespace, '-o', 'json'])).stdout);
    expect(json.functions[0].changes[0]).toMatchObject({
      cause: 'its spec changed',
      actions: [{ fields: ['spec.replicas'] }],
    });
  });

  test("status and plan work on someone else's kind", async () => {
    const {
      operator: {
        functions: [marker],
      },
    } = await loadFunction(
      write(
        'marker.ts',
        `import { defineFunction } from 'stillpoint';
        export default defineFunction({ name: 'marker', resource: { apiVersion: 'v1', kind: 'ConfigMap', labels: { marked: 'yes' } },
          owns: [{ apiVersion: 'v1', kind: 'ServiceAccount' }],
          reconcile: () => ({ children: [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'mark' } }] }) });`,
      ),
    );
    const namespace = await cluster.namespace();
    const parent = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'a', namespace, labels: { marked: 'yes' } },
    };
    expect((await run(['plan', 'marker.ts', '-f', '-'], { input: lines(parent) })).stdout).toContain(
      'create ServiceAccount',
    );
    await cluster.client.apply(parent);
    expect((await run(['status', 'cm/a', '-n', namespace])).stdout).toContain(
      'No Stillpoint function has reconciled it',
    );
    await settle(namespace, 'it was labelled', marker);
    expect((await run(['status', 'cm/a', '-n', namespace])).stdout).toMatch(
      /Function marker: Synced\n└─ ✓ ServiceAccount mark is ready.*Changed: created ServiceAccount mark/s,
    );
    expect((await run(['plan', 'marker.ts'])).stdout).toBe('1 ConfigMap checked: nothing would change.\n');
  });

  test("status finds a kind that is not in its group's preferred version", async () => {
    const source = SHOP.replace(
      "version: 'v1', kind: 'Shop', shortNames: ['sh']",
      "version: 'v1alpha1', kind: 'Stall'",
    );
    await cluster.installCrd(crdOf((await loadFunction(write('stall.ts', source))).operator.functions[0]));
    await cluster.client.create({
      ...shop({}, { namespace: 'default' }),
      apiVersion: 'example.com/v1alpha1',
      kind: 'Stall',
    });
    expect(await run(['status', 'stall/a'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Stall default/a'),
    });
  });

  test('ordinary mistakes print no stack', async () => {
    const { kubeconfig } = await cluster.asAccount('default', 'nobody');
    const fail = async (...args) => (await run(args)).stderr;
    expect(await fail('status', 'shopp/a')).toBe('error: The cluster has no kind called shopp. Did you mean shop?\n');
    expect(await fail('status', 'shop/b')).toBe(
      'error: Shop default/b does not exist. For another namespace, use -n.\n',
    );
    expect(await fail('status', 'shop/a/b')).toContain('KIND/NAME');
    expect(await fail('status', 'shop/a', '-A')).toContain('neither a name nor -n');
    expect(await fail('status', 'shop/a', '--kubeconfig', kubeconfig)).toMatch(/^error: .*forbidden.*\n$/);
    expect(await fail('plan', 'shop.ts', '--kubeconfig', kubeconfig)).toMatch(/^error: .*forbidden.*\n$/);
    await cluster.embedded.stopApiServer();
    expect(await fail('plan', 'shop.ts')).toMatch(/^error: .*ECONNREFUSED.*\n$/);
  });
});
