import { afterAll, beforeAll, expect, test } from 'vitest';
import { functionGrants, rolesOf } from '../../shared/deploy/rbac.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, object, refEvent, scene, thingFunction } from '../support/operator.ts';
import { FaultProxy } from '../support/proxy.ts';
import { CONTROLLER, crds, Gateway, gateways, Route } from './operators/gateway.ts';

const cluster = useCluster();
const proxy = new FaultProxy();

// Under the rights that are generated for it.
beforeAll(async () => {
  for (const crd of crds) await cluster.installCrd(crd);
  const installation = { name: 'test', namespace: 'default' };
  for (const role of rolesOf('gateways', functionGrants(gateways, installation, false), installation))
    await cluster.client.apply(role);
  await proxy.start(cluster, (await cluster.asAccount('default', 'gateways')).token);
});
afterAll(() => proxy.stop());

const theirs = { type: 'Audited', status: 'True', lastTransitionTime: '2030-01-01T00:00:00Z' };

async function settle(it, gateway) {
  await it.send(refEvent(gateway));
  await it.send(refEvent(gateway));
  expect((await it.send(refEvent(gateway))).writes).toEqual([]);
  return (await it.get(Gateway, gateway.metadata.name)).status;
}

test("writes its own status beside others', on its Gateways and their routes, and takes it back when the class changes", async () => {
  const it = await scene(cluster, proxy, gateways);
  const gateway = await it.given({ ...Gateway, metadata: { name: 'web' }, spec: { gatewayClassName: 'ours' } });
  await it.given({ ...Route, metadata: { name: 'shop' }, spec: { gateway: 'web' } });
  await it.setStatus(Gateway, 'web', { audit: 'ok', conditions: [theirs] });
  await it.setStatus(Route, 'shop', { parents: [{ controllerName: 'other' }] });

  const status = await settle(it, gateway);
  expect(status).toMatchObject({
    audit: 'ok',
    addresses: [{ type: 'IPAddress', value: (await it.get('Service', 'web')).spec.clusterIP }],
    listeners: [{ attachedRoutes: 1, conditions: [{ type: 'Accepted', lastTransitionTime: expect.any(String) }] }],
    conditions: [theirs, { type: 'Programmed', status: 'True', observedGeneration: 1 }],
  });
  expect((await it.get(Route, 'shop')).status.parents).toMatchObject([
    { controllerName: 'other' },
    { controllerName: CONTROLLER },
  ]);

  await it.tamper(Gateway, 'web', { spec: { gatewayClassName: 'theirs' } });
  expect(await settle(it, gateway)).toEqual({ audit: 'ok', conditions: [theirs] });
  const { annotations, finalizers } = (await it.get(Gateway, 'web')).metadata;
  expect([annotations, finalizers, await it.get('Service', 'web')]).toEqual([undefined, undefined, undefined]);
  expect((await it.get(Route, 'shop')).status.parents).toContainEqual({ controllerName: 'other' });
});

test("does not write over an entry that another controller adds to a route's list meanwhile", async () => {
  const it = await scene(cluster, proxy, gateways);
  await it.given({ ...Route, metadata: { name: 'shop' }, spec: { gateway: 'web' } });
  proxy.intercept = async ({ path }) => {
    if (!path.endsWith('/shop/status')) return;
    proxy.intercept = undefined;
    await it.setStatus(Route, 'shop', { parents: [{ controllerName: 'late' }] });
  };
  await settle(it, await it.given({ ...Gateway, metadata: { name: 'web' }, spec: { gatewayClassName: 'ours' } }));
  expect((await it.get(Route, 'shop')).status.parents).toMatchObject([
    { controllerName: 'late' },
    { controllerName: CONTROLLER },
  ]);
});

test("never touches another class's Gateway", async () => {
  const it = await scene(cluster, proxy, gateways);
  const gateway = await it.given({ ...Gateway, metadata: { name: 'web' }, spec: { gatewayClassName: 'theirs' } });
  expect(await it.send(refEvent(gateway))).toMatchObject({ status: 204, writes: [] });
});

test('a `when` that throws prunes nothing, and a built-in kind takes conditions too', async () => {
  const fn = thingFunction({
    name: 'pods',
    resource: kind('Pod', { status: true, when: ({ metadata }) => metadata.labels.gated === 'yes' }),
    reconcile: () => ({
      children: [object('ConfigMap', 'gate')],
      conditions: [{ type: 'example.com/open', status: true }],
    }),
  });
  const it = await scene(cluster, { client: cluster.client, requests: [] }, fn);
  const pod = await it.given(
    object('Pod', 'a', { metadata: { labels: { gated: 'yes' } }, spec: { containers: [{ name: 'a', image: 'a' }] } }),
  );
  await it.send(refEvent(pod));
  expect((await it.get('Pod', 'a')).status).toMatchObject({
    phase: 'Pending',
    conditions: [{ type: 'example.com/open', status: 'True' }],
  });
  await it.tamper('Pod', 'a', { metadata: { labels: null } });
  expect((await it.send(refEvent(pod))).logs).toContainEqual(
    expect.objectContaining({ level: 'warn', message: expect.stringContaining('`when` failed on Pod') }),
  );
  expect(await it.get('ConfigMap', 'gate')).toBeDefined();
});
