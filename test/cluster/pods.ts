// What only real pods show, told once, on the Deployment host.
import { beforeAll, describe, expect, test } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { until } from '../support/until.ts';
import { pushNginx } from './nginx.ts';
import { base, plays, registry, useUser } from './user.ts';

const WEBSITE = { apiVersion: 'website.stillpoint.dev/v1alpha1', kind: 'Website' };
const SLICE = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' };
const HEALTHY = { image: base, script: 'setInterval(() => {}, 1e6)' };

/** The parent's Ready condition, if that speaks of its latest spec. */
const readyOf = (parent) =>
  parent.status?.observedGeneration === parent.metadata.generation ? conditionOf(parent, 'Ready') : undefined;

describe.runIf(plays('kubernetes')).concurrent('real pods', () => {
  const user = useUser(['--target', 'kubernetes']);

  beforeAll(async () => {
    await Promise.all([
      user.deploy('worker', '../../../functions/website/index'),
      process.env.INSIDE_NODE && pushNginx(),
    ]);
  });

  const worker = (name: string, namespace?: string) => ({
    write: (spec: object) => user.write('Worker', [name], { ...HEALTHY, ...spec }, namespace),
    async becomes(status: string, saying = '') {
      let ready: { status: string; message?: string };
      await until(async () => {
        ready = readyOf(await user.get('Worker', name, namespace));
        return ready?.status === status && (ready.message ?? '').includes(saying);
      }).catch(() => expect(ready).toMatchObject({ status, message: expect.stringContaining(saying) }));
      return ready.message;
    },
  });

  test("an effect's kubeConfig() calls the API server under the function's account", async () => {
    await worker('asking').write({});
    await worker('asking').becomes('True');
    expect((await user.get('Worker', 'asking')).status.caller).toBe(`system:serviceaccount:${user.operators}:worker`);
  });

  test('a new image that cannot be pulled is named in the status, until it is put right', async () => {
    const { write, becomes } = worker('mistyped');
    await write({});
    await becomes('True');
    await write({ image: `${registry}/absent:1` });
    const message = await becomes('False', `cannot pull the image ${registry}/absent:1`);
    expect(message).not.toContain('stopping old pods');
    await write({});
    await becomes('True');
  });

  test('a crash loop is named, with its exit code', async () => {
    await worker('crashing').write({ script: 'process.exit(7)' });
    expect(await worker('crashing').becomes('False', 'CrashLoopBackOff')).toContain('exited with code 7');
  });

  test("a pod that fits no node gives the scheduler's reason", async () => {
    await worker('greedy').write({ cpu: '10000' });
    expect(await worker('greedy').becomes('False', 'cannot be scheduled')).toContain('Insufficient cpu');
  });

  test('a quota that refuses a pod is named', async () => {
    const namespace = await user.createNamespace('rationed');
    const metadata = { name: 'no-pods', namespace };
    await user.client.apply({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard: { pods: '0' } } });
    // Until both are there, a pod is refused for another reason, and its controller backs off.
    await until(
      async () => (await user.client.get({ apiVersion: 'v1', kind: 'ResourceQuota', ...metadata })).status?.used,
    );
    await until(() => user.client.get({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name: 'default' }));
    await worker('rationed', namespace).write({});
    await worker('rationed', namespace).becomes('False', 'exceeded quota: no-pods');
  });

  test('a Website is Ready only when it serves the new page', async () => {
    const metadata = { name: 'shop', namespace: user.apps };
    const page = `/api/v1/namespaces/${user.apps}/services/shop/proxy/`;
    // A Service learns of its pods a moment after their Deployment does.
    async function hasCaughtUp() {
      const { namespace, name } = metadata;
      const slices = await user.client.list(SLICE, { namespace, selector: `kubernetes.io/service-name=${name}` });
      const served = slices.flatMap(({ endpoints }) => endpoints ?? []).filter(({ conditions }) => conditions.ready);
      const pods = await Promise.all(
        served.map(({ targetRef }) => user.client.get({ apiVersion: 'v1', ...targetRef })),
      );
      return pods.length > 0 && pods.every((pod) => pod && !pod.metadata.deletionTimestamp);
    }
    for (const html of ['<p>Open</p>', '<p>Closed</p>']) {
      await user.client.apply({ ...WEBSITE, metadata, spec: { html } });
      await until(async () => readyOf(await user.client.get({ ...WEBSITE, ...metadata }))?.status === 'True');
      await until(hasCaughtUp);
      expect(await user.kubectl('get', '--raw', page)).toBe(html);
    }
  });
});
