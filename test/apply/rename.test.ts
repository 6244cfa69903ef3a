import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { preview } from '../../shared/reconcile/preview.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, object, scene, service, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const INGRESS = { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' };
const fn = thingFunction({ owns: [kind('Service'), kind('ConfigMap'), INGRESS] });
beforeAll(() => installThings(cluster));

async function settled(children) {
  const it = await scene(cluster, proxy, fn);
  const goTo = async (next) => {
    const done = await it.desire(next);
    expect(done.synced.status, done.synced.message).toBe('True');
    expect((await it.reconcile()).writes).toEqual([]);
    const written = done.childWrites.filter(({ code }) => code < 300);
    return written.map(({ method, path }) => `${method} ${path.split('/').at(-1)}`);
  };
  await goTo(children);
  return {
    ...it,
    goTo,
    ports: async (name) => (await it.get('Service', name))?.spec.ports.map(({ nodePort }) => nodePort),
    async plan(next) {
      const from = proxy.writes.length;
      const spec = { result: JSON.stringify({ children: next }) };
      const { steps } = await preview(fn, proxy.client, { ...(await it.parent()), spec });
      expect(proxy.writes.slice(from)).toEqual([]);
      return Object.fromEntries(steps.map((step) => [step.ref.name, step]));
    },
  };
}

describe('a node port', () => {
  const exposed = (name, nodePorts, spec = {}) =>
    service(name, {
      type: 'NodePort',
      ports: nodePorts.map((nodePort, at) => ({ name: `p${at}`, port: 80 + at, nodePort })),
      ...spec,
    });

  test('passes to a renamed Service, as do its address and its health check', async () => {
    const it = await settled([exposed('old', [30001], { type: 'LoadBalancer', externalTrafficPolicy: 'Local' })]);
    const { spec } = await it.get('Service', 'old');
    const next = [object('Service', 'new', { spec })];
    expect(await it.plan(next)).toMatchObject({
      new: { action: 'create', message: expect.stringMatching(/waits for Service \S+\/old to be deleted$/) },
      old: { action: 'prune' },
    });
    expect(await it.goTo(next)).toEqual(['DELETE old', 'PATCH new']);
    expect((await it.get('Service', 'new')).spec).toEqual(spec);
  });

  test('is swapped between two Services, past a neighbour that is taken', async () => {
    const it = await settled([exposed('a', [30010], { selector: { a: '1' } }), exposed('b', [30020, 30022])]);
    await it.given(exposed('neighbour', [30011]));
    const { uid } = (await it.get('Service', 'a')).metadata;
    const next = [exposed('a', [30020]), exposed('b', [30010, 30022])];
    expect((await it.plan(next)).a).toMatchObject({
      action: 'update',
      differences: [
        { path: ['spec', 'selector'] },
        { path: ['spec', 'ports', 'name=p0', 'nodePort'], before: 30010, after: 30020 },
      ],
    });
    await it.goTo(next);
    expect([await it.ports('a'), await it.ports('b')]).toEqual([[30020], [30010, 30022]]);
    expect((await it.get('Service', 'a')).metadata.uid).toBe(uid);
  });

  test('leaves a Service that no longer names it, which can later drop that port', async () => {
    const it = await settled([exposed('a', [30030, 30040])]);
    const next = [exposed('a', [30030, undefined]), exposed('b', [30040])];
    expect(await it.plan(next)).toMatchObject({ a: { action: 'update' }, b: { action: 'create' } });
    await it.goTo(next);
    expect(await it.ports('b')).toEqual([30040]);
    await it.goTo([exposed('a', [30030]), exposed('b', [30040])]);
    expect(await it.ports('a')).toEqual([30030]);
  });

  test('is not freed for a change that is refused anyway', async () => {
    const kept = { ...exposed('kept', [30052]), stillpoint: { retain: true } };
    const it = await settled([exposed('old', [30050]), kept]);
    await it.given(exposed('foreign', [30051]));
    for (const [next, cause] of [
      [[exposed('new', [30050], { sessionAffinity: 'Sticky' })], 'sessionAffinity'],
      [[exposed('new', [30050]), configMap('c', { 'a b': '' })], 'a b'],
      [[exposed('new', [30050, 30051])], '30051: provided port is already allocated'],
      [[exposed('new', [30050, 30052])], '30052: provided port is already allocated'],
      [[exposed('new', [30050, 30050])], '30050: provided port is already allocated'],
      [[exposed('new', [30053], { healthCheckNodePort: 30050 })], 'healthCheckNodePort'],
      [[exposed('new', [30050]), exposed('twin', [30050])], '30050: provided port is already allocated'],
    ]) {
      const refusal = { message: expect.stringContaining(cause) };
      expect(Object.values(await it.plan(next))).toContainEqual(expect.objectContaining(refusal));
      expect(await it.desire(next)).toMatchObject({ stalled: refusal, childWrites: [] });
    }
  });

  test('is waited for while a finalizer keeps its holder', async () => {
    const it = await settled([exposed('old', [30060])]);
    await it.tamper('Service', 'old', { metadata: { finalizers: ['example.com/balancer'] } });
    const waiting = { reason: 'Waiting', message: expect.stringMatching(/old to be deleted/) };
    expect((await it.desire([exposed('new', [30060])])).synced).toMatchObject(waiting);
    expect(await it.reconcile()).toMatchObject({ synced: waiting, writes: [] });
    await it.tamper('Service', 'old', { metadata: { finalizers: null } });
    expect((await it.reconcile()).synced.status).toBe('True');
    expect(await it.ports('new')).toEqual([30060]);
  });
});

describe('`replaces`', () => {
  const ingress = (name, stillpoint, host = 'example.com') => ({
    ...INGRESS,
    metadata: { name },
    spec: { rules: [{ host }] },
    stillpoint,
  });
  const replaces = [{ kind: 'Ingress', name: 'old' }];

  // One Ingress to a namespace.
  beforeAll(async () => {
    const { caFile } = cluster.embedded.access;
    const [cert, key] = [readFileSync(caFile), readFileSync(caFile.replace(/crt$/, 'key'))];
    const server = https.createServer({ cert, key }, async (incoming, outgoing) => {
      const { request, ...review } = await json(incoming);
      const all = await cluster.client.list(INGRESS, { namespace: request.namespace });
      const allowed = request.name !== 'probe' && all.length === 0;
      const response = { uid: request.uid, allowed, status: { message: 'the host is taken' } };
      outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const configuration = await cluster.client.create({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'hosts' },
      webhooks: [
        {
          name: 'hosts.example.com',
          clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: cert.toString('base64') },
          rules: [{ apiGroups: ['*'], apiVersions: ['v1'], resources: ['ingresses'], operations: ['CREATE'] }],
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
        },
      ],
    });
    const probe = { ...ingress('probe'), metadata: { namespace: 'default', name: 'probe' } };
    const isCalled = () =>
      cluster.client.create(probe, { dryRun: true }).then(
        () => false,
        () => true,
      );
    await until(isCalled, 'the webhook to be called');
    return async () => {
      await cluster.client.delete(configuration);
      await until(async () => !(await isCalled()), 'the webhook to be forgotten');
      server.close();
    };
  });

  test("is what a webhook's refusal suggests, and then prunes first", async () => {
    const it = await settled([ingress('old')]);
    const message = expect.stringMatching(/host is taken.*replaces: \[{ kind: 'Ingress', name: 'old' }\]/);
    expect((await it.plan([ingress('new')])).new).toMatchObject({ action: 'refuse', message });
    expect(await it.desire([ingress('new')])).toMatchObject({ stalled: { message }, childWrites: [] });

    const invalid = await it.desire([ingress('new', { replaces }, 'no host')]);
    expect(invalid).toMatchObject({ stalled: { message: expect.stringContaining('spec.rules') }, childWrites: [] });

    const next = [ingress('new', { replaces })];
    expect(await it.plan(next)).toMatchObject({
      new: { action: 'create', message: expect.stringMatching(/old to be deleted, and cannot be checked/) },
      old: { action: 'prune' },
    });
    expect(await it.goTo(next)).toEqual(['DELETE old', 'PATCH new']);
  });

  test("is what a quota's refusal suggests, which is still tried again", async () => {
    const it = await settled([configMap('old')]);
    const hard = { configmaps: '1' };
    const QUOTA = { apiVersion: 'v1', kind: 'ResourceQuota' };
    await it.given({ ...QUOTA, metadata: { name: 'q' }, spec: { hard } });
    await it.setStatus(QUOTA, 'q', { hard, used: hard });
    await until(async () => /exceeded/.test((await it.plan([configMap('new')])).new.message), 'the quota to hold');
    expect(await it.desire([configMap('new')])).toMatchObject({
      synced: { reason: 'Forbidden', message: expect.stringContaining("[{ kind: 'ConfigMap', name: 'old' }]") },
      childWrites: [],
    });
  });

  test('prunes first for an edit of one value too', async () => {
    const it = await settled([configMap('old'), configMap('new', { active: 'no' })]);
    const next = configMap('new', { active: 'yes' }, { stillpoint: { replaces: [configMap('old')] } });
    expect(await it.goTo([next])).toEqual(['DELETE old', 'PATCH new']);
  });

  test('never takes what is still returned, retained or not ours', async () => {
    const it = await settled([configMap('returned'), configMap('retained', {}, { stillpoint: { retain: true } })]);
    await it.given(configMap('foreign'));
    const stillpoint = { replaces: ['returned', 'retained', 'foreign', 'absent'].map((name) => configMap(name)) };
    expect(await it.goTo([configMap('returned'), configMap('new', {}, { stillpoint })])).toEqual(['PATCH new']);
    const { stalled } = await it.desire([configMap('new', {}, { stillpoint: { replaces: 'old' } })]);
    expect(stalled.message).toContain('stillpoint.replaces takes objects, or { kind, name }');
  });
});
