// Today's functions take over what each release left in a cluster, with its uids, managed fields and receipts.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { cluster as kafka } from '../../functions/kafka/cluster.ts';
import { server as keycloak } from '../../functions/keycloak/server.ts';
import website from '../../functions/website/index.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { sweepToTheEnd } from '../runtime/support.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, startInstance } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';

const RELEASES = 'test/fixtures/releases';

/** With each, a field of one parent's spec, and the child that goes when the field does. */
const FUNCTIONS = [
  { name: 'website', fn: website, parent: 'hello', field: 'host', child: 'Ingress' },
  { name: 'kafka', fn: kafka, parent: 'tuned', field: 'networkPolicy', child: 'NetworkPolicy' },
  { name: 'keycloak', fn: keycloak, parent: 'login', field: 'ingress', child: 'Ingress' },
];

/** A release may add labels and annotations. All else stays: the pod templates and the Secrets' data above all. */
function expectIntact(live, { metadata, status: _status, ...content }) {
  const what = `${content.kind} ${metadata.name}`;
  const { metadata: liveMetadata, status: _liveStatus, ...liveContent } = live ?? {};
  const { managedFields: _managers, generation: _generation, ...kept } = metadata;
  expect(liveMetadata, what).toMatchObject(kept);
  expect(liveMetadata.deletionTimestamp, what).toBeUndefined();
  expect(liveContent, what).toEqual(content);
}

describe.each(readdirSync(RELEASES))('after release %s', (release) => {
  describe.each(FUNCTIONS)('$name', ({ name, fn, ...edit }) => {
    const cluster = useCluster();
    const recording = JSON.parse(readFileSync(`${RELEASES}/${release}/${name}.json`, 'utf8'));
    const parents = Object.values(recording).filter(({ kind }) => kind === fn.resource.kind);
    const others = Object.values(recording).filter((object) => !parents.includes(object));
    const get = (object) => cluster.client.get(refOf(object));

    /** Each event meets a cold instance, so that nothing is skipped as an echo. */
    async function reconcileAll() {
      await sweepToTheEnd(startInstance(fn, cluster));
      for (const parent of parents) expect((await startInstance(fn, cluster).notify(parent)).status).toBe(204);
    }

    async function expectSettled(children) {
      for (const child of children) expectIntact(await get(child), child);
      for (const parent of parents) {
        const live = await get(parent);
        const { conditions: _conditions, stillpoint: _ours, observedGeneration: _seen, ...authors } = parent.status;
        expect(live.status).toMatchObject({ ...authors, observedGeneration: live.metadata.generation });
        for (const type of ['Synced', 'Ready']) {
          const { lastTransitionTime } = conditionOf(parent, type);
          expect(conditionOf(live, type)).toMatchObject({ status: 'True', lastTransitionTime });
        }
      }
    }

    test('replaces no child, restarts no pod and keeps its Secrets', async () => {
      const { client } = cluster;
      await cluster.installCrd(crdOf(fn));
      await client.create({ ...kind('Namespace'), metadata: { name } });
      await storeVerbatim(cluster.embedded, recording);
      expect(parents).toHaveLength(2);

      await reconcileAll();
      await expectSettled(others);
      for (const parent of parents) expect((await get(parent)).spec).toMatchObject(parent.spec);

      // Code that ignored these parents would have come this far.
      const edited = parents.find(({ metadata }) => metadata.name === edit.parent);
      const unwanted = others.find(({ kind }) => kind === edit.child);
      await client.patch(refOf(edited), [{ op: 'remove', path: `/spec/${edit.field}` }]);
      await reconcileAll();
      expect(await get(unwanted)).toBeUndefined();
      expect(conditionOf(await get(edited), 'Synced').status).toBe('True');

      // Without receipts, each child is compared field by field.
      await storeVerbatim(cluster.embedded, recording);
      for (const parent of parents) {
        const children = parent.status.stillpoint.children.map(({ receipt: _receipt, ...child }) => child);
        await client.patch(refOf(parent), { status: { stillpoint: { children } } }, { subresource: 'status' });
      }
      await reconcileAll();
      await expectSettled(others);
    });
  });
});
