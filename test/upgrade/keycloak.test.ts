// Today's functions take over the realms and clients that a release left, in the cluster and in Keycloak.
import { readFileSync } from 'node:fs';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { client } from '../../functions/keycloak/realms/client.ts';
import { realm } from '../../functions/keycloak/realms/realm.ts';
import { server } from '../../functions/keycloak/server.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { standInForKeycloak } from '../functions/keycloak-stand-in.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, manualClock, startInstance } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';

const read = (name) => JSON.parse(readFileSync(`test/fixtures/releases/0.2.0/keycloak-${name}.json`, 'utf8'));
const [recording, recorded] = [read('realms'), read('admin-api')];
const stored = (type, name) => Object.values(recording).find((one) => one.kind === type && one.metadata.name === name);
const [cart, till] = ['cart', 'till'].map((name) => stored('KeycloakClient', name));
const FUNCTIONS = { Keycloak: server, KeycloakRealm: realm, KeycloakClient: client };

const cluster = useCluster();
const get = (object) => cluster.client.get(refOf(object));
const edit = (parent, spec) => cluster.client.patch(refOf(parent), { spec });

let held = null;
const inKeycloak = ({ status }) => held[`shop/clients/${status.id}`];

/** When every effect is due again. */
const clock = manualClock(Date.parse(till.metadata.creationTimestamp) + 3_600_000);

async function reconcile(parent) {
  const { status, text } = await startInstance(FUNCTIONS[parent.kind], cluster, { clock }).notify(parent);
  expect(status, text).toBeLessThan(300);
}

async function remove(parent) {
  await cluster.client.delete(await get(parent));
  await reconcile(parent);
  expect(await get(parent)).toBeUndefined();
}

beforeAll(() => Promise.all(Object.values(FUNCTIONS).map((fn) => cluster.installCrd(crdOf(fn)))));
beforeEach(async () => {
  await storeVerbatim(cluster.embedded, recording);
  held = structuredClone(recorded);
});

test('nothing is lost, in Keycloak or in the cluster', async () => {
  standInForKeycloak(held);
  for (const parent of Object.values(recording).filter((one) => one.kind in FUNCTIONS)) {
    await reconcile(parent);
    const live = await get(parent);
    const { conditions: _conditions, stillpoint: _ours, ...status } = parent.status;
    expect(live).toMatchObject({ spec: parent.spec, status });
    expect(conditionOf(live, 'Ready').status).toBe('True');
  }
  for (const [path, { attributes, ...fields }] of Object.entries(recorded)) {
    // The new attribute shows that the effect has run.
    const noted = expect.objectContaining({ ...attributes, 'stillpoint.dev/earlier': expect.any(String) });
    expect(held[path]).toEqual({ ...fields, attributes: noted });
  }
  for (const object of Object.values(recording).filter((one) => !(one.kind in FUNCTIONS))) {
    const { metadata, data, spec } = await get(object);
    expect([metadata.uid, data, spec]).toEqual([object.metadata.uid, object.data, object.spec]);
  }
  const events = await cluster.client.list(kind('Event'), { namespace: 'default' });
  expect(events.map(({ reason }) => reason)).not.toContain('Repaired');
  expect(conditionOf(await get(stored('Keycloak', 'login')), 'FixedHostname').message).toContain('Set spec.hostname');
});

test('the stored Delete takes a client that was created, and not one that was adopted', async () => {
  standInForKeycloak(held);
  expect(till.spec.deletionPolicy).toBe('Delete');
  await remove(cart);
  await remove(till);
  expect([inKeycloak(cart), inKeycloak(till)?.secret]).toEqual([undefined, 'in use']);
});

test('an adopted client keeps its Secret, and stays though `adopt` is removed', async () => {
  standInForKeycloak(held);
  await reconcile(till);
  expect((await get(stored('Secret', 'till-client'))).metadata.ownerReferences).toBeUndefined();
  await edit(till, { adopt: false });
  await reconcile(till);
  await remove(till);
  expect(inKeycloak(till)).toBeDefined();
});

test('Delete holds for an adopted client once it has been set anew', async () => {
  standInForKeycloak(held);
  for (const deletionPolicy of [null, 'Delete']) {
    await edit(till, { deletionPolicy });
    await reconcile(till);
  }
  await remove(till);
  expect(inKeycloak(till)).toBeUndefined();
});
