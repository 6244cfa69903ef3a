// Today's functions take over what each release left in a cluster, with its uids, managed fields and receipts.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { defineFunction } from 'stillpoint';
import { describe, expect, test } from 'vitest';
import { cluster as kafka } from '../../functions/kafka/cluster/cluster.ts';
import { server as keycloak } from '../../functions/keycloak/server.ts';
import schedule from '../../functions/schedule/index.ts';
import tenant from '../../functions/tenant/index.ts';
import website from '../../functions/website/index.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { sweepToTheEnd } from '../runtime/support.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, manualClock, startInstance } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';
import { database, effectRuns, mirror } from './operators.ts';

const RELEASES = 'test/fixtures/releases';

const without = (field) => ({ op: 'remove', path: `/spec/${field}` });
const setting = (field, value) => ({ op: 'add', path: `/spec/${field}`, value });

/** With each, an edit of one parent, and the child that goes with it. */
const FUNCTIONS = [
  { name: 'website', fn: website, parent: 'hello', edit: without('host'), child: 'Ingress hello' },
  { name: 'kafka', fn: kafka, parent: 'tuned', edit: without('networkPolicy'), child: 'NetworkPolicy tuned' },
  { name: 'keycloak', fn: keycloak, parent: 'login', edit: without('ingress'), child: 'Ingress login' },
  { name: 'schedule', fn: schedule },
  { name: 'tenant', fn: tenant, parent: 'tuned', edit: setting('namespaces', []), child: 'RoleBinding tenant' },
  {
    name: 'database',
    fn: defineFunction(database),
    parent: 'tuned',
    edit: without('isExposed'),
    child: 'Service tuned',
  },
  {
    name: 'mirror',
    fn: defineFunction(mirror),
    parent: 'web',
    edit: without('selector'),
    child: 'ConfigMap web-mirror',
  },
];

/** Notes that an operator made for itself, and that nothing reads. */
const RETIRED_ANNOTATIONS = ['revision', 'digest'].map((name) => `keycloak.stillpoint.dev/template-${name}`);

/**
 * A release may add labels and annotations, and retain a generated Secret. All else stays: the pod templates and the
 * Secrets' data above all.
 */
function expectIntact(live, { metadata, status: _status, ...content }) {
  const what = `${content.kind} ${metadata.name}`;
  const { metadata: liveMetadata, status: _liveStatus, ...liveContent } = live ?? {};
  const { managedFields: _managers, generation: _generation, ...kept } = structuredClone(metadata);
  if (isGenerated({ metadata }) && !isGenerated(live)) {
    delete kept.ownerReferences;
    kept.annotations['stillpoint.dev/keep'] = 'retained';
  }
  for (const name of RETIRED_ANNOTATIONS) delete kept.annotations?.[name];
  expect({ annotations: {}, ...liveMetadata }, what).toMatchObject(kept);
  expect(liveMetadata.deletionTimestamp, what).toBeUndefined();
  expect(liveContent, what).toEqual(content);
}

const isGenerated = (object) => object?.metadata.annotations?.['stillpoint.dev/keep'] === 'generated';

describe.each(readdirSync(RELEASES))('after release %s', (release) => {
  const fileOf = ({ name }) => `${RELEASES}/${release}/${name}.json`;
  describe.each(FUNCTIONS.filter((one) => existsSync(fileOf(one))))('$name', ({ name, fn, ...change }) => {
    const cluster = useCluster();
    const recording = JSON.parse(readFileSync(fileOf({ name }), 'utf8'));
    const parents = Object.values(recording).filter(({ kind }) => kind === fn.resource.kind);
    const others = Object.values(recording).filter((object) => !parents.includes(object));
    const get = (object) => cluster.client.get(refOf(object));
    // A schedule would start its next run.
    const lastChange = parents.map(({ status }) => status.stillpoint?.changes?.[0].at).sort()[0];
    const clock = fn === schedule ? manualClock(Date.parse(lastChange) + 1000) : undefined;
    // Only a function whose rollouts begin paused may change its pods.
    const options = { clock, isStaged: fn.settings.rollout.paused };

    /** Each event meets a cold instance, so that nothing is skipped as an echo. */
    async function reconcileAll() {
      await sweepToTheEnd(startInstance(fn, cluster, options));
      for (const parent of parents) expect((await startInstance(fn, cluster, options).notify(parent)).status).toBe(204);
    }

    async function expectSettled() {
      for (const child of others) expectIntact(await get(child), child);
      const jobs = (list) => list.filter(({ kind }) => kind === 'Job').map(({ metadata }) => metadata.uid);
      expect(jobs(await cluster.client.list(kind('Job')))).toEqual(jobs(others));
      for (const parent of fn.resource.own ? parents : []) {
        const live = await get(parent);
        const { conditions: _conditions, stillpoint: _ours, observedGeneration: _seen, ...authors } = parent.status;
        expect(live.status).toMatchObject({ ...authors, observedGeneration: live.metadata.generation });
        for (const type of ['Synced', 'Ready']) {
          const { lastTransitionTime } = conditionOf(parent, type);
          expect(conditionOf(live, type)).toMatchObject({ status: 'True', lastTransitionTime });
        }
      }
    }

    async function storeRecording() {
      // The webhook that converts versions is not running.
      if (fn.resource.own) await cluster.installCrd(crdOf({ ...fn, resource: { ...fn.resource, versions: {} } }));
      await cluster.client.apply({ ...kind('Namespace'), metadata: { name } });
      await storeVerbatim(cluster.embedded, recording);
    }

    test('replaces no child, restarts no pod and keeps its Secrets', async () => {
      await storeRecording();
      expect(parents).toHaveLength(2);
      await reconcileAll();
      await expectSettled();
      for (const parent of parents) expect((await get(parent)).spec).toMatchObject(parent.spec);
    });

    // Code that ignored these parents would pass the test above.
    test.runIf(change.edit)('prunes a child that it made or adopted', async () => {
      await storeRecording();
      const edited = parents.find(({ metadata }) => metadata.name === change.parent);
      const unwanted = others.find(({ kind, metadata }) => `${kind} ${metadata.name}` === change.child);
      await cluster.client.patch(refOf(edited), [change.edit]);
      await reconcileAll();
      expect(await get(unwanted)).toBeUndefined();
    });

    test.runIf(fn.resource.own)('finds each child unchanged without its receipt', async () => {
      await storeRecording();
      for (const parent of parents) {
        const children = parent.status.stillpoint.children?.map(({ receipt: _receipt, ...child }) => child);
        await cluster.client.patch(refOf(parent), { status: { stillpoint: { children } } }, { subresource: 'status' });
      }
      await reconcileAll();
      await expectSettled();
    });

    test.runIf(name === 'database')('retains its generated Secrets, and runs no finished Job again', async () => {
      await storeRecording();
      effectRuns.length = 0;
      await reconcileAll();
      const secrets = others.filter(isGenerated);
      for (const secret of secrets) expect((await get(secret)).metadata.ownerReferences).toBeUndefined();
      const tokens = secrets.flatMap(({ metadata, data }) =>
        data.token ? `${metadata.name.split('-')[0]} ${atob(data.token)}` : [],
      );
      expect([secrets.length, effectRuns.sort()]).toEqual([4, tokens]);

      await cluster.client.patch(refOf(parents[1]), [setting('schema', 1)]);
      await reconcileAll();
      const jobs = await cluster.client.list(kind('Job'));
      expect(jobs.map(({ metadata }) => metadata.name)).toEqual(['orders-schema-1']);
    });
  });
});
