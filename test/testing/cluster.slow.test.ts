import { defineFunction, defineOperator, PermanentError } from 'stillpoint';
import { checkFunction, startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { until } from '../support/until.ts';

const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
const SECRET = { apiVersion: 'v1', kind: 'Secret' } as const;
const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;

/** A function whose kind is `kind`, and a parent for it. */
function operator(kind: string, reconcile, extra = {}) {
  const name = kind.toLowerCase();
  const resource = { group: 'example.com', version: 'v1', kind, spec: z.object({ text: z.string() }) };
  const fn = defineFunction({ name, resource, owns: [CONFIG_MAP, DEPLOYMENT], reconcile, ...extra });
  return { fn, parent: { apiVersion: 'example.com/v1', kind, metadata: { name }, spec: { text: 'hello' } } };
}

const configMap = (parent, data) => ({ ...CONFIG_MAP, metadata: { name: parent.metadata.name }, data });

function deployment({ metadata: { name } }) {
  const labels = { app: name };
  const containers = [
    { name: 'app', image: 'app:1', ports: [{ containerPort: 80 }], env: [{ name: 'A', value: 'a' }] },
  ];
  const spec = {
    replicas: 2,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };
  return { ...DEPLOYMENT, metadata: { name }, spec };
}

const sound = operator('Sound', ({ parent }) => ({ children: [configMap(parent, parent.spec), deployment(parent)] }));

let cluster: TestCluster;
const version = process.env.K8S_VERSION || undefined;
const conditionOf = (object, type: string) => object.status.conditions.find((condition) => condition.type === type);

describe('a test cluster', () => {
  beforeAll(async () => {
    cluster = await startCluster(sound.fn, { version, controllerManager: true });
  });
  afterAll(() => cluster?.stop());

  async function applied(namespace: string, { parent } = sound) {
    await cluster.apply({ ...parent, metadata: { ...parent.metadata, namespace } });
    await cluster.settle();
    return { namespace };
  }

  test('settles, and is Ready only once its workload is marked', async () => {
    const place = await applied('ready');
    expect(conditionOf(await cluster.get('Sound', 'sound', place), 'Ready').status).toBe('False');
    await cluster.markReady('Deployment', 'sound', place);
    await cluster.settle();
    expect(conditionOf(await cluster.get('Sound', 'sound', place), 'Ready').status).toBe('True');
  });

  test('runs an operator, and moving functions into one rewrites no child', async () => {
    const other = operator(
      'Other',
      ({ parent }) => ({ children: [configMap(parent, { home: process.env.POD_HOME })] }),
      {
        settings: { env: { POD_HOME: { fieldRef: 'metadata.namespace' } } },
      },
    );
    onTestFinished(() => cluster.deploy(sound.fn));
    await cluster.deploy([sound.fn, other.fn]);
    const place = await applied('moved');
    await applied('moved', other);
    const children = async () => [
      ...(await cluster.list('ConfigMap', place)),
      ...(await cluster.list('Deployment', place)),
    ];
    const before = await children();
    await cluster.deploy(defineOperator({ name: 'both', functions: [sound.fn, other.fn] }));
    await cluster.settle();
    expect(await children()).toEqual(before);

    for (const name of ['sound', 'other']) await cluster.delete('ConfigMap', name, place);
    await cluster.settle();
    expect((await cluster.get('ConfigMap', 'sound', place)).data).toEqual({ text: 'hello' });
    expect((await cluster.get('ConfigMap', 'other', place)).data).toEqual({ home: 'stillpoint' });
  });

  test('lets a status be tampered with', async () => {
    const place = await applied('stuck');
    const stuck = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
    await cluster.tamper(
      'Deployment',
      'sound',
      (live) => Object.assign(live, { status: { conditions: [stuck] } }),
      place,
    );
    await cluster.settle();
    expect(conditionOf(await cluster.get('Sound', 'sound', place), 'Stalled').status).toBe('True');
  });

  test('keeps a change from the function until a sweep', async () => {
    const place = await applied('unheard');
    await cluster.withoutEvents(() =>
      cluster.tamper('ConfigMap', 'sound', ({ data }) => Object.assign(data, { text: 'x' }), place),
    );
    await cluster.settle();
    expect((await cluster.get('ConfigMap', 'sound', place))?.data).toEqual({ text: 'x' });
    await cluster.sweep();
    expect((await cluster.get('ConfigMap', 'sound', place))?.data).toEqual({ text: 'hello' });
  });

  test('collects the children of a deleted parent', async () => {
    const place = await applied('deleted');
    expect(await cluster.list('Deployment', place)).toHaveLength(1);
    await cluster.delete('Sound', 'sound', place);
    await until(async () => (await cluster.list('Deployment', place)).length === 0);
  });

  test('names what it cannot find', async () => {
    await expect(cluster.get('Sond', 'a')).rejects.toThrow('No function declares the kind Sond');
    await expect(cluster.delete('ConfigMap', 'absent')).rejects.toThrow('ConfigMap default/absent does not exist');
    await expect(cluster.apply({ ...sound.parent, spec: { text: 'a', txet: 'b' } })).rejects.toThrow('txet');
  });

  test('settles while a timer or a retry is pending', async () => {
    const polling = operator('Poller', () => ({ children: [], requeueAfter: '50s' }));
    const failing = operator('Failer', () => Promise.reject(new Error('no luck')));
    await cluster.deploy([polling.fn, failing.fn]);
    await applied('pending', polling);
    const place = await applied('pending', failing);
    expect(conditionOf(await cluster.get('Failer', 'failer', place), 'Synced').message).toBe('no luck');
  });

  test('says what it waits for when it does not settle', async () => {
    let release = () => {};
    const released = new Promise((resolve) => {
      release = () => resolve({ children: [] });
    });
    let isCalled = false;
    const slow = operator('Sloth', () => {
      isCalled = true;
      return released;
    });
    await cluster.deploy(slow.fn);
    await cluster.apply(slow.parent);
    await until(() => isCalled);
    await expect(cluster.settle({ timeoutMs: 200 }).finally(release)).rejects.toThrow(
      'not still after 0.2 s. Waiting for',
    );
  });

  test("gives a function its settings' variables", async () => {
    const settings = { env: { TEST_PLAIN: '$(a) $$', TEST_SECRET: { secret: 'keys', key: 'k' } } };
    const data = () => ({ plain: process.env.TEST_PLAIN, secret: process.env.TEST_SECRET });
    const reader = operator('Reader', ({ parent }) => ({ children: [configMap(parent, data())] }), { settings });
    await cluster.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: 'stillpoint', name: 'keys' },
      stringData: { k: 'é' },
    });
    await cluster.deploy(reader.fn);
    expect((await cluster.get('ConfigMap', 'reader', await applied('env', reader)))?.data).toEqual({
      plain: '$(a) $$',
      secret: 'é',
    });
    await cluster.deploy(sound.fn);
    expect(process.env.TEST_SECRET).toBeUndefined();
  });

  describe('check', () => {
    async function check({ fn, parent }) {
      await cluster.deploy(fn);
      return cluster.check(parent);
    }

    test('passes a sound function, and leaves its children whole', async () => {
      await check(sound);
      expect((await cluster.get('Deployment', 'sound'))?.spec).toMatchObject(deployment(sound.parent).spec);
    });

    test('finds a timestamp', async () => {
      const stamp = () => ({ at: String(Math.floor(Date.now() / 1000)) });
      await expect(
        check(operator('Clock', ({ parent }) => ({ children: [configMap(parent, stamp())] }))),
      ).rejects.toThrow('Not deterministic: two calls on one cluster differ in ConfigMap default/clock: data.at');
    });

    test('finds a status that feeds on itself', async () => {
      const counter = operator('Counter', ({ parent }) => ({
        children: [],
        status: { runs: (parent.status.runs ?? 0) + 1 },
      }));
      await expect(check(counter)).rejects.toThrow(/Not silent: .*status\.runs/);
    });

    test('finds a child that is copied from what is live', async () => {
      const copier = operator('Copier', async ({ parent, live }) => {
        const [current] = await live('ConfigMap');
        return { children: [configMap(parent, { fixed: 'a', text: current?.data.text ?? parent.spec.text })] };
      });
      await expect(check(copier)).rejects.toThrow(
        'Not repairing drift: an edit to ConfigMap default/copier stayed: data.text.',
      );
    });

    test('finds a child that is not made again', async () => {
      const oneShot = operator('Single', async ({ parent, live }) => {
        const isWanted = !parent.status.made || (await live('ConfigMap')).length > 0;
        return { children: [isWanted && configMap(parent, parent.spec)], status: { made: true } };
      });
      await expect(check(oneShot)).rejects.toThrow('ConfigMap default/single was deleted and did not come back');
    });

    test('finds what a restore loses, and only that', async () => {
      const reconcile = async ({ parent, once }) => {
        const { uid } = parent.metadata;
        const secret = (name, stringData) => ({ ...SECRET, metadata: { name }, stringData });
        await once('generated', () => ({ password: crypto.randomUUID() }));
        const children = [configMap(parent, { uid }), secret('derived', { user: 'a', password: uid }), secret(uid, {})];
        return { children };
      };
      const { message } = await check(operator('Keeper', reconcile, { owns: [CONFIG_MAP, SECRET] })).catch(
        (error) => error,
      );
      expect(message.split('\n- ').slice(1)).toEqual([
        'Not restorable: after a restore, Secret default/derived has other values: data.password.',
        expect.stringMatching(/Secret default\/[\w-]{36} is no longer returned/),
      ]);
    });

    test('finds a parent that a restore leaves stuck', async () => {
      const fixed = operator('Fixed', ({ parent }) => ({
        children: [{ ...configMap(parent, { uid: parent.metadata.uid }), immutable: true }],
      }));
      await expect(check(fixed)).rejects.toThrow(/Not restorable: .* it is not Synced .*ConfigMap/);
    });

    test('does not pass a parent that was refused', async () => {
      const refuser = operator('Refuser', () => Promise.reject(new PermanentError('Too big.')));
      await expect(check(refuser)).rejects.toThrow('cannot be checked. It is not Synced (Refused): Too big.');
    });
  });
});

test('checkFunction brings its own cluster', async () => {
  const random = operator('Die', ({ parent }) => ({
    children: [configMap(parent, {})],
    status: { roll: Math.random() },
  }));
  await expect(checkFunction(random.fn, random.parent, { version, controllerManager: false })).rejects.toThrow(
    'differ in the result: status.roll',
  );
});
