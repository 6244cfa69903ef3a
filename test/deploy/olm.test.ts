import { defineOperator, defineWebhook } from 'stillpoint';
import { expect, test } from 'vitest';
import { operatorOf } from '../../shared/definition/operator.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { UNKNOWN_NAMESPACE } from '../../shared/deploy/olm/install-strategy.ts';
import { listingOf } from '../../shared/deploy/olm/listing.ts';
import { olmBundleOf } from '../../shared/deploy/olm/olm-bundle.ts';
import { issue } from '../../shared/webhooks/certificates/issue.ts';
import { mountedCertificates } from '../../shared/webhooks/certificates/mounted.ts';
import { useFolder } from '../cli/support.ts';
import disk from '../webhooks/disk.ts';
import { CONFIG_MAP, functionNamed, NAMESPACE } from './support/functions.ts';
import { objectsIn } from './support/helm.ts';

const { folder, write } = useFolder();
const OPTIONS = { name: 'shop', registry: 'registry.example/acme', tag: 'v1.2.0', channel: 'stable' };

function bundle(definitions, options = {}) {
  const { files, warnings } = olmBundleOf(definitions.map(operatorOf), { ...OPTIONS, ...options });
  const [csv, ...objects] = Object.entries(files).flatMap(([file, text]) =>
    file.startsWith('manifests/') ? objectsIn(text) : [],
  );
  return { files, warnings, csv, objects };
}

const guarding = (resource, failurePolicy = 'Fail') =>
  defineOperator({
    name: 'guards',
    functions: [],
    webhooks: [defineWebhook({ name: 'guard', resource, failurePolicy, admit() {} })],
  });

test('a bundle holds only kinds that OLM takes, and names no namespace', () => {
  const { files, csv, objects } = bundle([disk]);
  expect(Object.keys(files)).toEqual([
    'manifests/shop.clusterserviceversion.yaml',
    'manifests/disks.hooks.example.com.customresourcedefinition.yaml',
    'manifests/disk-stillpoint.role.yaml',
    'manifests/disk-stillpoint.rolebinding.yaml',
    'manifests/disk-webhooks.poddisruptionbudget.yaml',
    'metadata/annotations.yaml',
    'bundle.Dockerfile',
    'policies.yaml',
  ]);
  const [crd, ...rest] = objects;
  expect(JSON.stringify([csv, rest, files['policies.yaml']])).not.toContain(UNKNOWN_NAMESPACE);
  // An upgrade writes the CRD as it is here. Without a webhook, the API server would prune what is stored in another version.
  expect(crd.spec.conversion.strategy).toBe('Webhook');
  expect(csv.metadata).toMatchObject({ name: 'shop.v1.2.0', annotations: { 'olm.skipRange': '<1.2.0' } });
});

test('a function has the rights that `manifests` gives, and those for its own namespace stay there', () => {
  const fn = functionNamed('a', { finalize() {}, own: { scope: 'Cluster' } });
  const { csv, objects } = bundle([fn]);
  const printed = manifestsOf([fn], { namespace: 'ops', target: 'kubernetes', ...OPTIONS }).objects;
  const rulesIn = (isWanted) =>
    printed.filter(({ rules, metadata }) => rules && isWanted(metadata.namespace)).flatMap(({ rules }) => rules);
  expect(csv.spec.install.spec.permissions).toBeUndefined();
  expect(csv.spec.install.spec.clusterPermissions).toEqual([
    { serviceAccountName: 'a', rules: rulesIn((place) => place !== 'ops') },
  ]);
  expect(objects.find(({ kind }) => kind === 'Role').rules).toEqual(rulesIn((place) => place === 'ops'));
});

test("the webhooks' account is made, and can write nothing", () => {
  const rightsOf = (definition) => bundle([definition]).csv.spec.install.spec.clusterPermissions.at(-1);
  expect(rightsOf(guarding(CONFIG_MAP, 'Ignore'))).toEqual({ serviceAccountName: 'guards-webhooks', rules: [] });
  expect(rightsOf(disk).rules.flatMap(({ verbs }) => verbs)).toEqual(['get', 'get']);
});

test('webhooks have names that differ, and that fit into a label', () => {
  const long = functionNamed('a', { own: { group: `${'sub.'.repeat(15)}example.com` }, admit() {} });
  const names = bundle([disk, long]).csv.spec.webhookdefinitions.map(({ generateName }) => generateName);
  expect(new Set(names).size).toBe(10);
  for (const name of names) expect(name).toMatch(/^(?=.{1,63}$)[a-z0-9-]+(\.[a-z0-9-]+){2,}$/);
});

test.each([
  [/cannot keep the webhook guard out of kube-system/, guarding(CONFIG_MAP), {}],
  [/cannot keep the webhook guard out of kube-system/, guarding(NAMESPACE), {}],
  [/none for its own kinds/, guarding({ apiVersion: 'operators.coreos.com/v1', kind: 'OperatorGroup' }, 'Ignore'), {}],
  [/cannot name a release shop.v1.0.0-RC1/, disk, { tag: '1.0.0-RC1' }],
  [/cannot replace itself/, disk, { replaces: '1.2.0' }],
  [/1.2.0 cannot replace the higher 1.10.0/, disk, { replaces: '1.10.0' }],
])('it is refused with %s', (message, definition, options) => {
  expect(() => bundle([definition], options)).toThrow(message);
});

test.each([
  [/latest is no version/, functionNamed('a'), { tag: 'latest' }],
  [/without settings.accountAnnotations/, functionNamed('a', { settings: { accountAnnotations: { role: 'x' } } }), {}],
  [/in kube-system too/, guarding({ ...CONFIG_MAP, labels: { guarded: 'yes' } }), {}],
  [/Migrate before/, disk, {}],
])('it warns with %s', (message, definition, options) => {
  expect(bundle([definition], options).warnings).toEqual([expect.stringMatching(message)]);
});

test('a listing adds what a catalog shows, and can change nothing else', () => {
  const examples = [{ apiVersion: 'hooks.example.com/v1', kind: 'Disk', spec: { size: 1 } }];
  const { csv } = bundle([disk], {
    listing: listingOf({ displayName: 'Disks', description: 'Ours.', examples }, 'a.yaml'),
  });
  expect(csv.spec).toMatchObject({
    displayName: 'Disks',
    description: expect.stringMatching(/^Ours\.\n\nUninstalling/),
  });
  expect(JSON.parse(csv.metadata.annotations['alm-examples'])).toEqual(examples);
  expect(() => listingOf({ installModes: [] }, 'a.yaml')).toThrow(/a.yaml is no listing.*installModes/s);
});

test('a mounted certificate is served when it changes, but never with the key of another', async () => {
  const [first, second] = [await issue('a.svc', Date.now()), await issue('a.svc', Date.now())];
  const [stopping, warnings] = [new AbortController(), []];
  write('tls.crt', first.cert);
  write('tls.key', first.key);
  const log = ({ message }) => warnings.push(message) && write('tls.key', second.key);
  const pairs = mountedCertificates(folder, log, stopping.signal);
  expect((await pairs.next()).value).toEqual(first);
  write('tls.crt', second.cert);
  expect([(await pairs.next()).value, warnings]).toEqual([
    second,
    [expect.stringContaining('no certificate with its key')],
  ]);
  stopping.abort();
  expect((await pairs.next()).done).toBe(true);
});
