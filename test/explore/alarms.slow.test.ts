// Functions that are right, though their runs differ, collide or are refused. And what a report says and hides.
import { hash, randomUUID } from 'node:crypto';
import { KubeConfig } from '@kubernetes/client-node';
import { defineFunction, defineOperator, PermanentError } from 'stillpoint';
import { expect, onTestFinished, test, vi } from 'vitest';
import * as z from 'zod';
import { explorerOf } from '../../shared/testing/explore/explore.ts';
import { useCluster } from '../support/cluster.ts';
import { CONFIG_MAP, configMap, DEPLOYMENT, deployment, operator, SECRET, SERVICE } from './planted.ts';

const cluster = useCluster();

const explore = async ({ fn, sample, options }, more = {}) =>
  (await explorerOf(fn, sample, { cases: 13, ...options, ...more }))(cluster.embedded);

const tier = z.enum(['a', 'b']).default('a');
const service = (port = {}) => ({
  ...SERVICE,
  metadata: { name: 'web' },
  spec: { type: 'NodePort', ports: [{ port: 80, ...port }] },
});

test('namespaces, uids, addresses, generated values and retained children are no differences', async () => {
  const noisy = operator('noisy', {
    spec: { tier, length: z.int().min(16).max(32).default(20) },
    owns: [CONFIG_MAP, SECRET, SERVICE, DEPLOYMENT],
    async reconcile({ parent: { metadata, spec }, once, live, now }) {
      const { password } = await once('login', () => ({ password: randomUUID().slice(0, spec.length) }));
      const [address] = (await live('Service')).map(({ spec }) => `${spec.clusterIP}:${spec.ports[0].nodePort}`);
      const name = `file-${hash('sha1', metadata.uid).slice(0, 8)}`;
      const lines = [
        metadata.namespace,
        metadata.uid,
        address,
        hash('sha1', password),
        metadata.creationTimestamp,
        spec.tier,
      ];
      return {
        children: [
          service(),
          configMap({ file: lines.map((line, index) => `${index}=${line}`).join('\n') }, name),
          { ...configMap({}, `data-${spec.tier}`), stillpoint: { retain: true } },
          { ...deployment({ envFrom: [{ secretRef: { name: 'login' } }] }), stillpoint: { rollOnChange: true } },
        ],
        status: { seen: now.toISOString(), applied: metadata.generation },
      };
    },
  });
  expect(await explore(noisy)).toMatchObject({ cases: 13, hints: [], unexplored: [] });
});

test('a change that is refused by name, by a rule or as immutable is a right answer', async () => {
  const strict = operator('refusing', {
    spec: { size: z.int().min(1).max(2).default(2), zone: tier.meta({ rules: [{ rule: 'self == oldSelf' }] }), tier },
    owns: [CONFIG_MAP],
    reconcile({ parent: { spec, status } }) {
      if (spec.size < status?.size) throw new PermanentError('spec.size cannot shrink.');
      return {
        children: [{ ...configMap({ tier: spec.tier }), immutable: true }],
        status: { size: spec.size, zone: spec.zone },
      };
    },
  });
  expect((await explore(strict)).cases).toBe(13);
});

test('a free-form string that only the API server refuses is a hint, and an enum is a fault', async () => {
  const withPolicy = (name, policy) =>
    operator(name, {
      spec: { policy: policy.default('Always') },
      owns: [DEPLOYMENT],
      reconcile: ({ parent }) => ({ children: [deployment({ imagePullPolicy: parent.spec.policy })] }),
    });
  const { hints } = await explore(withPolicy('loose', z.string()));
  expect(hints).toEqual([
    expect.stringMatching(/^spec.policy takes a value that only the API server refuses.*Unsupported/),
  ]);
  await expect(explore(withPolicy('misspelt', z.enum(['Always', 'never'])))).rejects.toMatchObject({
    oracle: 'Errors',
  });
});

test('cases that want the same node port take turns', async () => {
  const fixed = operator('fixed-port', {
    spec: { tier },
    owns: [SERVICE],
    reconcile: ({ parent }) => ({ children: [service({ name: parent.spec.tier, nodePort: 30080 })] }),
  });
  expect(await explore(fixed, { cases: 8 })).toMatchObject({ cases: 8, hints: [], unexplored: [] });
});

test('a field that counts only beside another passes, and so does one under `ignore`', async () => {
  const noted = operator('noted', {
    spec: { tier, size: z.int().default(1), note: z.string().optional() },
    reconcile: ({ parent: { spec } }) => ({ children: [], status: { size: spec.tier === 'b' ? spec.size : 0 } }),
  });
  await expect(explore(noted)).rejects.toMatchObject({ oracle: 'Every field counts', fields: ['spec.note'] });
  expect((await explore(noted, { cases: 1, ignore: ['spec.note'] })).unexplored).toEqual([
    'More cases are needed to reach these: spec.tier, spec.size, spec.note.',
  ]);
  await expect(explore(noted, { ignore: ['spec.nose'] })).rejects.toThrow('spec.nose is not a field of Noted');
});

test('a report hides the values of Secrets and replays', async () => {
  const leaky = operator('leaky', {
    spec: { tier },
    owns: [CONFIG_MAP, SECRET],
    reads: [SECRET],
    options: { objects: [{ ...SECRET, metadata: { name: 'given' }, stringData: { key: 'hunter2-hunter2' } }] },
    async reconcile({ parent: { spec }, get, live }) {
      const key = atob((await get('Secret', 'given')).data.key);
      const url = (await live('ConfigMap'))[0]?.data.url ?? `${spec.tier}?key=${key}`;
      return {
        children: [configMap({ url }), { ...SECRET, metadata: { name: 'copy' }, stringData: { pin: `pin-${url[0]}` } }],
      };
    },
  });
  const error = await explore(leaky, { seed: 5 }).catch((error) => error);
  expect(error.message).toContain('leaky fails the oracle "No history", with spec.tier (seed 5).');
  expect(error.message).toMatch(/ConfigMap web: data.url is "[ab]\?key=\*\*\*"/);
  expect(error.message).toContain('Secret copy: data.pin differs');
  expect(error.message).not.toMatch(/hunter2|pin-/);
  await expect(explore(leaky, { seed: error.seed, cases: error.cases })).rejects.toThrow(error.message);
});

test('a sticky field may leave a trace, and is named', async () => {
  const keeping = operator('keeping', {
    spec: { tier: tier.meta({ sticky: true }) },
    reconcile: ({ parent }) => ({ children: [], status: { tier: parent.status?.tier ?? parent.spec.tier } }),
  });
  expect((await explore(keeping)).unexplored).toEqual([
    'These are sticky, so "No history" and "Recovery" did not change them: spec.tier.',
  ]);
});

test.each([
  { oracle: 'Errors', isUpgraded: ({ status }) => status.missing.field },
  { oracle: 'Crashes', isUpgraded: (_parent, record) => record.data.tier === 'a' },
  {
    oracle: 'Missed events',
    isUpgraded: ({ metadata, status }) => metadata.generation === status.observedGeneration + 1,
  },
])('a fault in the change of a sticky field is found by "$oracle"', async ({ oracle, isUpgraded }) => {
  const upgrading = operator(`sticky-${oracle.toLowerCase().split(' ')[0]}`, {
    spec: { tier: z.enum(['a', 'b', 'c']).default('a').meta({ sticky: true }) },
    owns: [CONFIG_MAP],
    async reconcile({ parent, live }) {
      const [{ spec, status }, [record]] = [parent, await live('ConfigMap')];
      const isAsked = status?.tier === 'a' && spec.tier !== 'a';
      const running = isAsked && isUpgraded(parent, record) ? spec.tier : (status?.tier ?? spec.tier);
      return { children: [configMap({ tier: spec.tier })], status: { tier: running } };
    },
  });
  await expect(explore(upgrading, { cases: 60 })).rejects.toMatchObject({ oracle, fields: ['spec.tier'] });
});

test("an effect's Secret is no difference after a crash, and a claim can grow", async () => {
  const keys = new Map();
  const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
  const issuing = operator('issuing', {
    spec: { size: z.int().min(1).max(2).default(1) },
    owns: [SECRET, CLAIM],
    options: { outside: ({ metadata }) => keys.get(metadata.namespace) },
    effect({ parent: { metadata } }) {
      keys.set(metadata.namespace, keys.get(metadata.namespace) ?? randomUUID());
      return { secrets: { login: { key: keys.get(metadata.namespace) } } };
    },
    reconcile({ parent }) {
      const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: `${parent.spec.size}Gi` } } };
      return { children: [{ ...CLAIM, metadata: { name: 'data' }, spec }] };
    },
  });
  expect(await explore(issuing)).toMatchObject({ cases: 13, unexplored: [] });
});

test('a status that never comes to rest is an error', async () => {
  const counting = operator('counting', {
    spec: {},
    reconcile: ({ parent }) => ({ children: [], status: { count: (parent.status?.count ?? 0) + 1 } }),
  });
  await expect(explore(counting)).rejects.toThrow(/"Errors".*never comes to rest.*status.count/s);
});

test('what hangs is not called again and again', async () => {
  let calls = 0;
  const hanging = operator('hanging', {
    spec: { tier, size: z.int().default(1) },
    settings: { timeout: '3s' },
    reconcile: ({ parent: { spec } }) =>
      spec.tier === 'b' ? new Promise(() => calls++) : { children: [], status: spec },
  });
  await expect(explore(hanging, { cases: 2 })).rejects.toThrow(/"Errors", with spec.tier.*did not finish/s);
  // Once in the survey, once in the case, and once to see that it repeats.
  expect(calls).toBe(3);
});

test("a hook finds the embedded cluster in KUBECONFIG, and a report hides its settings' secrets", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('KUBECONFIG', '/the/users/own');
  vi.stubEnv('API_KEY', 'hunter3-hunter3');
  const shelling = operator('shelling', {
    spec: {},
    settings: { env: { API_KEY: { secret: 'api', key: 'key' } } },
    reconcile: () => ({ children: [] }),
    finalize() {
      const config = new KubeConfig();
      config.loadFromDefault();
      throw new Error(`${config.getCurrentCluster().server} refuses ${process.env.API_KEY}`);
    },
  });
  const { report } = await explore(shelling).catch((error) => error);
  expect(report.split('\n').slice(1)).toEqual([
    '  1. Create the sample.',
    '  2. Delete it.',
    `The function throws: ${cluster.embedded.access.server} refuses ***`,
    expect.stringContaining('alarms.slow.test.ts'),
  ]);
  expect(process.env.KUBECONFIG).toBe('/the/users/own');
});

test('an `outside` that fails or sees nothing is named, and so is a `finalize` that never ends', async () => {
  const lingering = (name, outside) =>
    operator(name, {
      spec: {},
      options: { outside, cases: 1 },
      reconcile: () => ({ children: [] }),
      finalize: () => ({ requeueAfter: '1m' }),
    });
  expect((await explore(lingering('lingering', () => []))).unexplored).toEqual([
    expect.stringMatching(/^`outside` returned nothing/),
    expect.stringMatching(/^The sample did not go/),
  ]);
  const failing = lingering('unreadable', () => Promise.reject(new Error('No token.')));
  await expect(explore(failing)).rejects.toThrow('cannot be explored, because `outside` fails for it: No token.');
});

test("a fault is found in the function that reconciles the parent's child", async () => {
  const part = operator('part', {
    spec: { tier },
    owns: [CONFIG_MAP],
    reconcile: async ({ parent, live }) => ({
      children: [configMap((await live('ConfigMap'))[0]?.data ?? parent.spec)],
    }),
  });
  const whole = operator('whole', {
    spec: { tier },
    owns: [{ apiVersion: part.sample.apiVersion, kind: 'Part' }],
    reconcile: ({ parent }) => ({ children: [{ ...part.sample, spec: parent.spec }] }),
  });
  const both = defineOperator({ name: 'both', functions: [whole.fn, part.fn] });
  await expect(explore({ ...whole, fn: both })).rejects.toThrow(/No history.*ConfigMap web: data.tier/s);
});

test('a fault is found under a cluster-scoped parent, whose children have fixed names', async () => {
  const scoped = (name, isFaulty) =>
    operator(name, {
      spec: { tier },
      resource: { scope: 'Cluster' },
      owns: [CONFIG_MAP],
      async reconcile({ parent, live }) {
        const data = (isFaulty && (await live('ConfigMap'))[0]?.data) || parent.spec;
        return { children: [{ ...CONFIG_MAP, metadata: { namespace: 'default', name: 'only' }, data }] };
      },
    });
  await expect(explore(scoped('scoped', true))).rejects.toMatchObject({ oracle: 'No history' });
  expect(await explore(scoped('scoped-twin', false), { cases: 8 })).toMatchObject({ cases: 8, unexplored: [] });
});

test('a crash in `finalize` is tried', async () => {
  const accounts = new Map();
  const refunding = operator('refunding', {
    spec: {},
    options: { outside: ({ metadata }) => ({ refunds: accounts.get(metadata.namespace) ?? 0 }) },
    reconcile: () => ({ children: [] }),
    finalize: ({ parent: { metadata } }) =>
      void accounts.set(metadata.namespace, (accounts.get(metadata.namespace) ?? 0) + 1),
  });
  await expect(explore(refunding)).rejects.toThrow(/Crashes.*after deletion: outside.refunds is 2, and should be 1/s);
});

test("what cannot be explored is named: someone else's kind, and a sample that waits", async () => {
  const fn = defineFunction({
    name: 'mirror',
    resource: { ...CONFIG_MAP, labels: { mirror: 'on' } },
    owns: [SECRET],
    reconcile: ({ parent }) => ({ children: [{ ...SECRET, metadata: { name: 'copy' }, stringData: parent.data }] }),
  });
  const sample = { ...CONFIG_MAP, metadata: { name: 'a', labels: { mirror: 'on' } }, data: { a: 'b' } };
  expect((await explore({ fn, sample })).unexplored).toEqual([expect.stringContaining("someone else's kind")]);
  await expect(explore({ fn, sample: { ...sample, metadata: { name: 'a' } } })).rejects.toThrow('no parent of mirror');
  const waiting = operator('waiting', { spec: {}, owns: [SECRET], reconcile: () => ({ message: 'No licence.' }) });
  expect((await explore(waiting)).unexplored).toEqual([expect.stringMatching(/^The sample waits.*No licence/)]);
});
