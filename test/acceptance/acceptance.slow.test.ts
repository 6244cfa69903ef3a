// README.md beside this file describes the cases.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PAUSED_ANNOTATION } from '../../shared/definition/names.ts';
import { valueAt } from '../../shared/kube/json.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { refEvent } from '../support/operator.ts';
import { FaultProxy } from '../support/proxy.ts';
import { until, untilAccepted } from '../support/until.ts';

const CASES = path.join(import.meta.dirname, 'cases');
const CASE = { apiVersion: 'acceptance.example.com/v1', kind: 'Case' };
const TRIES = 6;

const cases = readdirSync(CASES).map((file) => ({
  name: path.basename(file, '.json'),
  ...JSON.parse(readFileSync(path.join(CASES, file), 'utf8')),
}));
const children = cases.flatMap(({ steps }) => steps.flatMap((step) => step.desire ?? []));
const owns = new Map(children.map(({ apiVersion, kind }) => [kind, { apiVersion, kind }]));

// With the controller manager, if there is one, so that children get statuses as they do in a cluster.
const cluster = useCluster({ own: true, controllerManager: undefined });
const { write, stillpoint } = useFolder();
const proxy = new FaultProxy();
/** Each change goes to one and its repeat to the other, so memory cannot be what keeps things quiet. */
let instances = [];

beforeAll(async () => {
  const file = write(
    'function.ts',
    `import { defineFunction } from 'stillpoint';
    import * as z from 'zod';
    export default defineFunction({
      name: 'cases',
      resource: { group: 'acceptance.example.com', version: 'v1', kind: 'Case', spec: z.object({ children: z.string() }) },
      owns: ${JSON.stringify([...owns.values()])},
      reconcile: ({ parent }) => ({ children: JSON.parse(parent.spec.children) }),
    });`,
  );
  await cluster.kubectl(['apply', '--server-side', '-f', '-'], (await stillpoint(['crd', file])).stdout);
  await untilAccepted(() => cluster.client.list(CASE));
  await proxy.start(cluster);
  const env = { KUBECONFIG: proxy.kubeconfig, STILLPOINT_TARGET: process.env.STILLPOINT_TARGET ?? 'knative' };
  const serve = () => startInstance(path.join(ROOT, 'bin/stillpoint.js'), env, { args: ['serve', file] });
  instances = await Promise.all([serve(), serve()]);
});
afterAll(async () => {
  await Promise.all(instances.map(({ stop }) => stop()));
  proxy.stop();
});

/** Undefined also for a kind that is not served. */
const find = ({ apiVersion, kind, name, metadata }, namespace) =>
  cluster.client.get({ apiVersion, kind, namespace, name: name ?? metadata.name }).catch((error) => {
    if (error.name !== 'MissingKindError') throw error;
  });

/** Sends the parent's event, and again for the answers that a broker retries. */
async function reconcile({ url }, parent, tries = TRIES) {
  const { namespace } = parent.metadata;
  const start = proxy.requests.length;
  for (let attempt = 1; ; attempt++) {
    const { status } = await fetch(url, { method: 'POST', ...refEvent(parent) });
    if (attempt === tries || (status !== 429 && status < 500)) break;
    await sleep(50 * 2 ** attempt);
  }
  const writes = proxy.requests
    .slice(start)
    .flatMap(({ write, method, path }) => (write && path.includes(`/${namespace}/`) ? `${method} ${path}` : []));
  const live = await cluster.client.get(refOf(parent));
  return {
    writes,
    childWrites: writes.filter((line) => !new RegExp(`/${namespace}/(cases|events|leases)(/|$)`).test(line)),
    synced: live.status?.observedGeneration === live.metadata.generation ? conditionOf(live, 'Synced') : undefined,
  };
}

const applyParent = (namespace, spec, annotations) =>
  cluster.client.apply({ ...CASE, metadata: { namespace, name: 'parent', annotations }, spec });

/** Until the next `desire`. A case means to get there before a drift is repaired, but the Deployment host watches. */
async function pause(namespace) {
  const parent = await find({ ...CASE, name: 'parent' }, namespace);
  if (parent) await applyParent(namespace, parent.spec, { [PAUSED_ANNOTATION]: 'true' });
}

async function desire({ desire: desired, expect: outcome }, namespace) {
  const [first, second] = instances;
  const content = (live) => live && { ...live, status: undefined, metadata: live.metadata.uid };
  const snapshot = async () => (await Promise.all(desired.map((child) => find(child, namespace)))).map(content);
  const before = await snapshot();
  const spec = { children: JSON.stringify(desired) };
  const parent = await applyParent(namespace, spec);

  const { synced, childWrites } = await reconcile(first, parent, outcome === 'refused' ? 1 : TRIES);
  if (outcome === 'refused') {
    const kinds = new RegExp(desired.map(({ kind }) => kind).join('|'));
    expect(synced).toMatchObject({ status: 'False', message: expect.stringMatching(kinds) });
    // On the Deployment host the other instance hears of the edit too, and must have had its turn.
    await reconcile(second, parent, 1);
    expect(await snapshot()).toEqual(before);
    return;
  }
  expect(synced?.status, synced?.message).toBe('True');
  if (outcome === 'quiet') expect(childWrites).toEqual([]);

  // Some needless writes appear only once the clock has entered another second.
  await sleep(1100);
  // The parent may still have its children's new statuses to record, but not for ever.
  for (let round = 1; ; round++) {
    const repeat = await reconcile(second, parent);
    expect(repeat).toMatchObject({ synced: { status: 'True' }, childWrites: [] });
    if (repeat.writes.length === 0) return;
    expect(round, `${repeat.writes}`).toBeLessThan(TRIES);
  }
}

async function perform(step, namespace) {
  const { client } = cluster;
  if (step.desire) return desire(step, namespace);
  if (step.tamper || step.remove) await pause(namespace);
  if (step.given) {
    const given = { ...step.given, metadata: { ...step.given.metadata, namespace } };
    const { kind, spec } = await untilAccepted(() => client.create(given, { manager: 'someone-else' }));
    if (kind !== 'CustomResourceDefinition') return;
    const served = { apiVersion: `${spec.group}/${spec.versions[0].name}`, kind: spec.names.kind };
    await untilAccepted(() => client.list(served));
  } else if (step.tamper) {
    await client.patch({ ...step.tamper, namespace }, step.jsonPatch ?? step.patch, { manager: step.manager });
  } else if (step.remove) {
    await client.request({ method: 'DELETE', path: await client.pathOf({ ...step.remove, namespace }) });
    await until(async () => !(await find(step.remove, namespace)));
  } else {
    const { check, pointer = '', absent, equals } = step;
    const keys = pointer.split('/').slice(1);
    const actual = valueAt(
      await find(check, namespace),
      keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~')),
    );
    expect(actual, `${check.kind} ${pointer}`).toEqual(absent ? undefined : equals);
  }
}

test.concurrent.each(cases.map(({ name, steps }) => [name, steps]))('%s', async (_name, steps) => {
  const namespace = await cluster.namespace('case');
  await cluster.client.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name: 'default' } });
  for (const step of steps) await perform(step, namespace);
});
