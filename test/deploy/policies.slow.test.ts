import { beforeAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { refuseCrdLosses } from '../../shared/deploy/install/crd-losses.ts';
import { CRD, POLICY, SECRET } from '../../shared/deploy/installed-kinds.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { toYaml } from '../../shared/files/to-yaml.ts';
import type { KubeClient } from '../../shared/kube/client.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { serves } from '../../shared/local/apply-all.ts';
import { issue } from '../../shared/webhooks/certificates/issue.ts';
import { publish } from '../../shared/webhooks/certificates/publish.ts';
import { MUTATING, VALIDATING } from '../../shared/webhooks/configuration.ts';
import { useCluster } from '../support/cluster.ts';
import { until } from '../support/until.ts';
import { functionNamed } from './support/functions.ts';

const cluster = useCluster();
let hasPolicies: boolean;
beforeAll(async () => {
  hasPolicies = await serves(cluster.client, POLICY);
});

const verdict = (writing) => writing.then(() => 'allowed', String);

function install(fn) {
  const options = { namespace: 'ops', registry: 'r.example', target: 'kubernetes', lacksPolicies: !hasPolicies };
  const text = toYaml(manifestsOf([fn], options).objects);
  return cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], text);
}

describe('a CRD from `manifests`', () => {
  const point = z.object({ x: z.number(), y: z.number() }).partial();
  const narrower = point.omit({ y: true });
  const nested = (depth, inner) => (depth === 0 ? inner : z.object({ a: nested(depth - 1, inner) }).partial());
  const FIELDS = {
    point,
    list: z.array(point),
    map: z.record(z.string(), point),
    loose: z.looseObject({}),
    deep: nested(14, point),
    text: z.string(),
  };
  const release = (fields = {}, own = {}) =>
    functionNamed('kept', { own: { spec: z.object({ ...FIELDS, ...fields }).partial(), status: point, ...own } });
  const attempt = (...changes) => verdict(cluster.client.apply(crdOf(release(...changes)), { dryRun: true }));

  beforeAll(async () => {
    await install(release());
    if (hasPolicies) await until(async () => (await attempt({ point: narrower })) !== 'allowed');
  });

  test.for([
    ['a new field', { more: z.string(), point: point.extend({ z: z.number() }) }],
    ['another description', { text: z.string().describe('Other.') }],
    ['fields that become a map', { point: z.record(z.string(), z.number()) }],
    ['fields that become free-form', { point: z.looseObject({}), list: z.any(), map: z.looseObject({}) }],
    ['a new version', {}, { version: 'v2', alsoServed: ['v1'] }],
  ])('takes %s', async ([, ...changes]) => {
    expect(await attempt(...changes)).toBe('allowed');
  });

  test.for([
    ['spec.point.y', { point: narrower }],
    ['spec.list[].y', { list: z.array(narrower) }],
    ['spec.map[].y', { map: z.record(z.string(), narrower) }],
    ['spec.map[]', { map: point }],
    ['spec.loose', { loose: point }],
    [`spec.deep${'.a'.repeat(14)}.y`, { deep: nested(14, narrower) }],
    ['status.y', {}, { status: narrower }],
    ['spec.point.y', { point: narrower }, { version: 'v2', alsoServed: ['v1'] }],
  ])('refuses to lose %s', async ([path, ...changes], { skip }) => {
    skip(!hasPolicies);
    expect(await attempt(...changes)).toContain(`have stored in ${path}. `);
  });

  test('loses a field once after the command in the refusal, which `deploy` gives and honours too', async ({
    skip,
  }) => {
    skip(!hasPolicies);
    const smaller = crdOf(release({ point: narrower }));
    const live = () => cluster.client.get(refOf(smaller));
    const [command] = /kubectl annotate .*=\d+/.exec(await attempt({ point: narrower }));
    const before = await live();
    expect(() => refuseCrdLosses(before, smaller)).toThrow(command);
    await cluster.kubectl(command.split(' ').slice(1));
    refuseCrdLosses(await live(), smaller);
    await install(release({ point: narrower }));
    expect(await attempt({ point: narrower, map: point })).toContain('have stored in spec.map[]');
  });
});

describe("the webhooks' account", () => {
  const spec = z.object({ text: z.string() });
  const versions = { v1alpha1: { spec, up: (same) => same, down: (same) => same } };
  const service = { namespace: 'ops', name: 'hooked-webhooks' };
  const name = 'hooked-webhooks.ops.stillpoint.dev';
  const [mutating, validating] = [MUTATING, VALIDATING].map((type) => ({ ...type, name }));
  const crd = { ...CRD, name: 'things.hooked.example.com' };
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }];
  const elsewhere = { url: 'https://elsewhere.example/' };
  let client: KubeClient;
  const attempt = (ref, path, value) => verdict(client.patch(ref, [{ op: 'add', path, value }], { dryRun: true }));

  beforeAll(async () => {
    await install(functionNamed('hooked', { own: { versions }, admit() {} }));
    ({ client } = await cluster.asAccount('ops', service.name));
    if (hasPolicies)
      await until(async () => (await attempt(mutating, '/webhooks/0/rules', rules)).includes('caBundle'));
  });

  test('publishes its certificate', async () => {
    const caBundle = btoa((await issue('hooked-webhooks.ops.svc', Date.now())).cert);
    for (const ref of [mutating, validating, crd]) {
      await publish(client, ref, service, caBundle);
      expect(JSON.stringify(await client.get(ref))).toContain(caBundle);
    }
  });

  test.for([
    ['/webhooks/0/rules', mutating, rules],
    ['/webhooks/2/rules', validating, rules],
    ['/webhooks/0/failurePolicy', validating, 'Ignore'],
    ['/webhooks/0/clientConfig', validating, elsewhere],
    ['/webhooks', validating, []],
    ['/spec/conversion/webhook/clientConfig', crd, elsewhere],
    ['/spec/versions/1/served', crd, false],
    ['/metadata/ownerReferences', crd, [{ apiVersion: 'v1', kind: 'Namespace', name: 'gone', uid: 'gone' }]],
  ])('cannot change %s', async ([path, ref, value], { skip }) => {
    skip(!hasPolicies);
    expect(await attempt(ref, path, value)).toContain('may change only their caBundle');
  });

  test("cannot have its Secret filled with the operator's token", async ({ skip }) => {
    skip(!hasPolicies);
    const metadata = { ...service, annotations: { 'kubernetes.io/service-account.name': 'hooked' } };
    const secret = { ...SECRET, metadata, type: 'kubernetes.io/service-account-token' };
    expect(await verdict(client.apply(secret, { dryRun: true }))).toContain('only a TLS Secret');
  });
});
