import { readObjects, startCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { primaryOf } from '../../functions/database/election.ts';
import database from '../../functions/database/index.ts';
import { startMembers } from './database-stand-in.ts';
import { conditionIn } from './support.ts';

const [sample] = await readObjects('functions/database/sample.yaml');
// No controller makes the account without which a pod is refused.
const objects = [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }];

/** A Database of three that runs, with one write confirmed. The test plays the kubelet. */
async function running(cluster, name) {
  const names = [0, 1, 2].map((index) => `${name}-${index}`);
  const servers = await startMembers(names);
  onTestFinished(servers.stop);
  const started = new Map();
  const all = (kind) => Promise.all(names.map((member) => cluster.get(kind, member)));
  async function settle() {
    await cluster.settle();
    for (const { metadata } of await all('Pod'))
      if (started.get(metadata.name) !== metadata.uid) servers.members[metadata.name].isUp = false;
  }
  const db = {
    ...servers,
    settle,
    async want(spec) {
      await cluster.apply({ ...sample, metadata: { name }, spec: { port: servers.port, ...spec } });
      await settle();
    },
    async start(...members) {
      const password = atob((await cluster.get('Secret', `${name}-login`)).data.password);
      for (const member of members) {
        servers.boot(member, password);
        await cluster.tamper('Pod', member, ({ metadata, status }) => {
          started.set(member, metadata.uid);
          status.podIP = '127.0.0.1';
        });
        await cluster.markReady('Pod', member);
      }
      await settle();
    },
    images: async () => (await all('Pod')).map(({ spec }) => spec.containers[0].image),
    claims: async () => (await all('PersistentVolumeClaim')).map(({ metadata }) => metadata.uid),
    served: async () => (await cluster.get('Service', name)).spec.selector['database.stillpoint.dev/member'],
    condition: async (type) => conditionIn(await cluster.get('Database', name), type),
    logs: () => names.map((member) => servers.members[member].log.map(({ value }) => value)),
  };
  await db.want({ image: 'v1' });
  for (const member of names) await cluster.markReady('PersistentVolumeClaim', member);
  await db.start(...names);
  expect([await db.served(), db.write(names[0], 'first')]).toEqual([names[0], true]);
  return db;
}

test('a member that says that it leads is believed only if a majority knows of no later term', () => {
  const given = (...terms) =>
    primaryOf([
      { name: 'a', state: { term: 1, primary: 'a' } },
      ...terms.map((term) => ({ name: 'other', state: term && { term } })),
    ])?.name;
  expect([given(1, undefined), given(2, undefined), given(undefined, undefined)]).toEqual(['a', undefined, undefined]);
});

describe.each(['knative', 'kubernetes'])('on %s', (target) => {
  let cluster = null;
  beforeAll(async () => {
    cluster = await startCluster(database, { target, objects, controllerManager: false });
  });
  afterAll(() => cluster?.stop());

  test('a primary that is killed during a rolling update costs no write and no claim', async () => {
    const db = await running(cluster, 'a');
    const claims = await db.claims();
    await db.want({ image: 'v2' });
    expect([await db.images(), db.write('a-0', 'missed by a-1')]).toEqual([['v1', 'v2', 'v1'], true]);

    db.members['a-0'].isUp = false;
    await cluster.delete('Pod', 'a-0');
    await db.settle();
    expect((await db.condition('Synced')).message).toContain('no majority without a-0, a-1');

    // It is up to date and first in line, but behind.
    await db.start('a-1');
    expect([await db.served(), await db.images()]).toEqual(['a-2', ['v2', 'v2', 'v1']]);
    expect(db.write('a-2', 'after the failover')).toBe(true);

    await db.start('a-0');
    expect([await db.served(), await db.images()]).toEqual(['a-0', ['v2', 'v2', 'v2']]);
    expect(db.write('a-0', 'after the switchover')).toBe(true);

    await db.start('a-2');
    expect([db.violations, await db.claims(), (await db.condition('Ready')).status]).toEqual([[], claims, 'True']);
    expect(db.logs()).toEqual([db.confirmed, db.confirmed, db.confirmed]);
  });

  if (target === 'kubernetes')
    test('a primary that is cut off is replaced once it is not ready, though the claims are refused', async () => {
      const db = await running(cluster, 'b');
      db.members['b-0'].isCutOff = true;
      await db.want({ image: 'v1', storage: '1Mi' });
      expect([await db.served(), db.members['b-1'].term, db.write('b-0', 'unconfirmed')]).toEqual(['b-0', 1, false]);

      await cluster.tamper('Pod', 'b-0', ({ status }) => {
        status.conditions.find(({ type }) => type === 'Ready').status = 'False';
      });
      await db.settle();
      expect([await db.served(), db.write('b-1', 'after the failover')]).toEqual(['b-1', true]);
      expect((await db.condition('Stalled')).message).toContain('PersistentVolumeClaim');

      // Its node comes back, and evicts it.
      Object.assign(db.members['b-0'], { isCutOff: false, isUp: false });
      await cluster.tamper('Pod', 'b-0', ({ status }) => {
        status.phase = 'Failed';
      });
      await db.settle();
      await db.start('b-0');
      expect([db.violations, await db.served()]).toEqual([[], 'b-1']);
      expect(db.logs()).toEqual([db.confirmed, db.confirmed, db.confirmed]);
    });
  else test('the sample has none of the classic faults', () => cluster.check(sample));
});
