// The pods of 0.1.0 lack the operator's account, so today's release has a restart for them.
import { readFileSync } from 'node:fs';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { server } from '../../functions/keycloak/server.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { markReady } from '../../shared/local/simulate.ts';
import { envIn } from '../functions/support.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, startInstance } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';

const recording = JSON.parse(readFileSync('test/fixtures/releases/0.1.0/keycloak.json', 'utf8'));
const stored = (type, name) => Object.values(recording).find((one) => one.kind === type && one.metadata.name === name);
const [parent, set] = [stored('Keycloak', 'login'), stored('StatefulSet', 'login')];

const cluster = useCluster();
const get = (object) => cluster.client.get(refOf(object));

/** Returns the StatefulSet after this change. */
async function after(object, patch) {
  await cluster.client.patch(refOf(object), patch);
  expect((await startInstance(server, cluster, { isStaged: true }).notify(parent)).status).toBeLessThan(300);
  return get(set);
}

const hasRelease = (live) => 'KC_BOOTSTRAP_ADMIN_CLIENT_ID' in envIn(live);

beforeAll(async () => {
  await cluster.installCrd(crdOf(server));
  await cluster.client.apply({ ...kind('Namespace'), metadata: { name: 'keycloak' } });
});
beforeEach(async () => {
  await storeVerbatim(cluster.embedded, recording);
  await after(parent, {});
});

test('a server scales meanwhile, and restarts once that is allowed', async () => {
  expect(conditionOf(await get(parent), 'RolloutPending').reason).toBe('Paused');
  expect((await after(parent, { spec: { instances: 3 } })).spec).toEqual({ ...set.spec, replicas: 3 });
  const allowed = await after(parent, { metadata: { annotations: { 'stillpoint.dev/rollout': 'now' } } });
  expect([hasRelease(allowed), allowed.spec.replicas]).toEqual([true, 3]);
});

test('a new image stops the old pods, and takes the release along', async () => {
  const image = 'keycloak:27.0.0';
  const stopping = await after(parent, { spec: { image } });
  expect(stopping.spec).toEqual({ ...set.spec, replicas: 0 });
  await markReady(cluster.client, stopping);
  const started = await after(parent, {});
  expect(started.spec).toMatchObject({ replicas: 2, template: { spec: { containers: [{ image }] } } });
  expect(hasRelease(started)).toBe(true);
});

test('a new image stops no pod while the server is held', async () => {
  const annotations = { 'stillpoint.dev/rollout': 'hold' };
  expect((await after(parent, { metadata: { annotations }, spec: { image: 'keycloak:27.0.0' } })).spec).toEqual(
    set.spec,
  );
});
