import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import * as kinds from '../../shared/deploy/installed-kinds.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { objectsIn, useHelm } from './support/helm.ts';
import { openCrd, useKnativeControllers } from './support/knative.ts';

const { folder, write, stillpoint } = useFolder();
const cluster = useCluster();
const helm = useHelm(cluster, folder);
const WEBSITE = path.join(ROOT, 'functions/website');
const REGISTRY = ['--registry', 'registry.example/acme'];
const AWKWARD = '{{ fail "run" }} $(HOME) \\ "é" <no value>\n---\n\n';

const source = (fields = '') => `
  import { defineFunction, defineOperator } from 'stillpoint';
  import * as z from 'zod';
  const awkward = ${JSON.stringify(AWKWARD)};
  const note = defineFunction({
    name: 'note',
    resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ text: z.string().describe(awkward), ${fields} }) },
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    reconcile() {},
    finalize() {},
  });
  const team = defineFunction({ name: 'team', resource: { apiVersion: 'v1', kind: 'Namespace', labels: { team: 'yes' } }, reconcile() {} });
  export default defineOperator({ name: 'notes', functions: [note, team], settings: {
    env: { AWKWARD: awkward, KEY: { secret: 'api', key: 'key' }, NODE: { fieldRef: 'spec.nodeName' }, ON: 'on' },
    secrets: ['all'],
    accountAnnotations: { 'iam.example/role': awkward },
    tolerations: [{ key: 'system', operator: 'Exists' }],
    volumes: [{ name: 'scratch', emptyDir: {} }],
    volumeMounts: [{ name: 'scratch', mountPath: '/<no value>' }],
  } });`;

async function chart(out, files, ...flags) {
  expect(await stillpoint(['chart', ...files, '--out', out, ...REGISTRY, '--tag', '1.0.0', ...flags])).toMatchObject({
    code: 0,
  });
  expect(await helm('lint', '--strict', out)).toContain('0 chart(s) failed');
}

const get = (type, namespace, name) => cluster.client.get({ ...type, namespace, name });
const containerOf = (workload) => workload.spec.template.spec.containers[0];
const variable = (workload, wanted) => containerOf(workload).env.find(({ name }) => name === wanted)?.value;

beforeAll(async () => {
  write('notes.ts', source());
  await chart('notes', ['notes.ts']);
});

/** Without what marks an object as Helm's or as an installation's, and with the rights as a set. */
function essence(objects) {
  const rights = objects.flatMap(({ kind, metadata, subjects, roleRef }) => {
    const role = objects.find(
      (each) =>
        each.kind === roleRef?.kind &&
        each.metadata.name === roleRef.name &&
        each.metadata.namespace === metadata.namespace,
    );
    return (
      role?.rules.map((rule) =>
        JSON.stringify([kind, metadata.namespace, subjects[0].name, subjects[0].namespace, rule], sorted),
      ) ?? []
    );
  });
  const others = objects
    .filter(({ kind }) => !/Role|Namespace/.test(kind))
    .map(({ kind, metadata: { name, namespace }, spec }) => {
      for (const container of spec?.template?.spec.containers ?? []) {
        const variables = container.env.filter((each) => each.name !== 'STILLPOINT_RELEASE');
        Object.assign(container, { imagePullPolicy: undefined, env: new Set(variables) });
      }
      return [`${kind} ${namespace}/${name}`, spec];
    });
  return { rights: new Set(rights), ...Object.fromEntries(others) };
}
const sorted = (_, value) => (value?.verbs ? Object.entries(value).sort() : value);

test.each([
  ['kubernetes', '123', []],
  ['kubernetes', 'default', ['default', 'shop']],
  ['knative', 'ops', []],
  ['knative', 'ops', ['no', 'ops']],
  ['knative', 'ops', ['shop']],
  ['knative', 'ops', ['no', 'shop'], '--source', 'builtin'],
])(
  'for %s, in %s and watching %j, a chart holds what `manifests` prints',
  async (target, namespace, watched, ...more) => {
    const [files, flags] = [
      ['notes.ts', WEBSITE],
      ['--target', target, ...(target === 'knative' ? ['--oidc'] : []), ...more],
    ];
    await chart('pair', files, ...flags);
    const values = write('watched.json', JSON.stringify({ watchNamespaces: watched }));
    const rendered = objectsIn(await helm('template', 'any', 'pair', '-n', namespace, '-f', values));
    const watching = watched.flatMap((name) => ['--watch', name]);
    const place = ['-n', namespace, '--installation', 'pair', '--tag', '1.0.0', ...watching];
    const printed = objectsIn((await stillpoint(['manifests', ...files, ...REGISTRY, ...place, ...flags])).stdout);
    expect(new Set(rendered.map((object) => JSON.stringify(refOf(object)))).size).toBe(rendered.length);
    expect(essence(rendered)).toEqual(essence(printed));
  },
);

test.each([
  ['replicas=2', /replicas/],
  ['replicaCount=-1', /replicaCount/],
  ['watchNamespaces={Shop}', /watchNamespaces/],
  ['env.STILLPOINT_RELEASE=a', /STILLPOINT_RELEASE/],
])('the schema refuses %s', async (value, message) => {
  await expect(helm('template', 'any', 'notes', '--set', value)).rejects.toThrow(message);
});

const DISK = path.join(ROOT, 'test/webhooks/disk.ts');

const pathsIn = ({ properties = {} }, above = '') =>
  Object.entries(properties).flatMap(([key, schema]) => [above + key, ...pathsIn(schema, `${above}${key}.`)]);

test.each([
  ['kubernetes', [DISK]],
  ['knative', [DISK, 'notes.ts'], '--source', 'builtin'],
])('for %s, a value set to null is refused by name, or means none', async (target, files, ...flags) => {
  await chart(`nulls-${target}`, files, '--target', target, ...flags);
  const paths = pathsIn(JSON.parse(readFileSync(path.join(folder, `nulls-${target}/values.schema.json`), 'utf8')));
  const switches = paths.filter((each) => each.endsWith('.enabled')).map((each) => `${each}=true`);
  const refused = [];
  // The second operator has the values of the first.
  for (const value of paths.filter((each) => !each.startsWith('operators.notes.'))) {
    const sets = [...switches.filter((each) => !each.startsWith(`${value}.`)), `${value}=null`];
    const rendering = helm('template', 'any', `nulls-${target}`, ...sets.flatMap((each) => ['--set', each]));
    const text = await rendering.catch((error) => {
      expect(error.stderr).toMatch(new RegExp(`The value ${value} is null|at '/${value}': got null`));
      refused.push(value.replace('operators.disk.', ''));
      return '';
    });
    // A chart holds no empty field.
    expect(JSON.stringify(objectsIn(text).filter(({ kind }) => kind !== kinds.CRD.kind))).not.toMatch(/":null|<nil>/);
  }
  expect(refused).toEqual(expect.arrayContaining(['image', 'image.repository', 'crds.install', 'webhookPort']));
  expect(refused).not.toContain('resources');
});

test("the webhooks' pods, their port and their budget are as `manifests` prints them, and follow the values", async () => {
  await chart('disk', [DISK]);
  const place = ['-n', 'ops', '--installation', 'disk', '--target', 'kubernetes', '--tag', '1.0.0'];
  for (const [version, values, flags] of [
    ['1.34', [], []],
    [
      '1.25',
      ['--set', 'webhookPort=9443,webhookReplicaCount=1'],
      ['--webhook-port', '9443', '--webhook-replicas', '1'],
    ],
  ]) {
    const rendered = await helm('template', 'any', 'disk', '-n', 'ops', '--kube-version', version, ...values);
    const printed = await stillpoint([
      'manifests',
      DISK,
      ...REGISTRY,
      ...place,
      '--kubernetes-version',
      version,
      ...flags,
    ]);
    expect(essence(objectsIn(rendered))).toEqual(essence(objectsIn(printed.stdout)));
    expect([rendered.includes('AlwaysAllow'), rendered.includes('10250')]).toEqual(Array(2).fill(version === '1.34'));
  }
});

test('for a cluster older than 1.30, neither a chart nor `manifests` has a policy', async () => {
  const printing = ['manifests', 'notes.ts', ...REGISTRY, '-n', 'ops', '--kubernetes-version'];
  for (const [version, count] of [
    ['1.29', 0],
    ['1.30', 2],
  ]) {
    const texts = [
      await helm('template', 'any', 'notes', '--kube-version', version),
      (await stillpoint([...printing, version])).stdout,
    ];
    for (const text of texts) expect(objectsIn(text).filter(({ kind }) => kind.includes('Policy'))).toHaveLength(count);
  }
});

test('`crd` names a conversion webhook only in the namespace that it is given', async () => {
  const crd = (...flags) => stillpoint(['crd', path.join(ROOT, 'functions/schedule'), ...flags]);
  for (const flags of [[], ['-n', '']]) expect(await crd(...flags)).toMatchObject({ code: 1, stdout: '' });
  const [{ spec }] = objectsIn((await crd('-n', 'ops')).stdout);
  expect(spec.conversion.webhook.clientConfig.service.namespace).toBe('ops');
});

test('writing again replaces only what was generated', async () => {
  await chart('mixed', ['notes.ts'], '--target', 'knative');
  const mine = write('mixed/templates/_mine.tpl', '');
  await chart('mixed', ['notes.ts']);
  expect([mine, path.join(folder, 'mixed/templates/eventing.yaml')].map(existsSync)).toEqual([true, false]);
  const values = write('theirs/values.yaml', 'mine: true');
  const { stderr } = await stillpoint(['chart', 'notes.ts', '--out', 'theirs', ...REGISTRY]);
  expect([stderr, readFileSync(values, 'utf8')]).toEqual([
    expect.stringContaining('did not write theirs/values.yaml'),
    'mine: true',
  ]);
  const ontoFile = await stillpoint(['chart', 'notes.ts', '--out', 'theirs/values.yaml', ...REGISTRY]);
  expect(ontoFile.stderr).toContain('--out must be a folder, and theirs/values.yaml is a file.');
});

test('install, upgrade, roll back, uninstall and install again', async () => {
  const namespace = await cluster.namespace();
  const release = (verb, ...rest) => helm(verb, 'notes', ...rest, '-n', namespace);
  const installed = async () => {
    const [deployment, account] = await Promise.all(
      [kinds.DEPLOYMENT, kinds.ACCOUNT].map((type) => get(type, namespace, 'notes')),
    );
    expect(account.metadata.annotations).toMatchObject({
      'iam.example/role': AWKWARD,
      [RELEASE_ANNOTATION]: 'Deployment',
    });
    return deployment;
  };
  const fields = async () =>
    (await get(kinds.CRD, undefined, 'notes.example.com')).spec.versions[0].schema.openAPIV3Schema.properties.spec
      .properties;

  await release('install', 'notes');
  const first = await installed();
  expect((await fields()).text.description).toBe(AWKWARD);
  const note = JSON.stringify({
    apiVersion: 'example.com/v1',
    kind: 'Note',
    metadata: { namespace, name: 'kept' },
    spec: { text: 'a' },
  });
  await cluster.kubectl(['apply', '-f', '-'], note);

  await release('upgrade', 'notes', '--set', 'replicaCount=2');
  expect((await installed()).spec).toEqual({ ...first.spec, replicas: 2 });
  await release('rollback', '1');
  expect((await installed()).spec).toEqual(first.spec);

  await cluster.installCrd(openCrd({ apiVersion: 'monitoring.coreos.com/v1', kind: 'ServiceMonitor' }));
  const pod = {
    nodeSelector: { pool: 'system' },
    tolerations: [{ key: 'other', operator: 'Exists' }],
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone' }] } },
    imagePullSecrets: [{ name: 'pull' }],
    priorityClassName: 'high',
  };
  const values = {
    ...pod,
    image: { repository: 'mirror.example/notes' },
    resources: { limits: { memory: '1Gi' } },
    env: { ON: false, BYTES: 10_000_000, EMPTY: '' },
    podAnnotations: { note: AWKWARD },
    podLabels: { tier: '1' },
    watchNamespaces: [namespace],
    serviceMonitor: { enabled: true, interval: '30s', labels: { 'app.kubernetes.io/instance': 'prometheus' } },
  };
  write('notes-2.ts', source('author: z.string().optional()'));
  await chart('notes-2', ['notes-2.ts'], '--tag', 'v2.0.0');
  await release('upgrade', 'notes-2', '-f', write('values.json', JSON.stringify(values)));
  const second = await installed();
  expect(second.spec.template).toMatchObject({
    metadata: { annotations: values.podAnnotations, labels: values.podLabels },
    spec: pod,
  });
  expect(containerOf(second)).toMatchObject({ image: 'mirror.example/notes:v2.0.0', resources: values.resources });
  expect(['ON', 'BYTES', 'STILLPOINT_WATCH_NAMESPACES'].map((name) => variable(second, name))).toEqual([
    'false',
    '10000000',
    namespace,
  ]);
  expect(variable(second, 'STILLPOINT_RELEASE')).not.toBe(variable(first, 'STILLPOINT_RELEASE'));
  expect(await fields()).toHaveProperty('author');
  const monitor = await get(
    { apiVersion: 'monitoring.coreos.com/v1', kind: 'ServiceMonitor' },
    namespace,
    'notes-metrics',
  );
  const service = await get({ apiVersion: 'v1', kind: 'Service' }, namespace, 'notes-metrics');
  expect(monitor.metadata.labels).toMatchObject(values.serviceMonitor.labels);
  expect(service.metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
  expect(second.spec.template.metadata.labels).toMatchObject(service.spec.selector);

  // Argo CD and Flux compare what is rendered with what is stored, so the server must keep each field as it is.
  for (const object of objectsIn(await release('template', 'notes-2', '-f', 'values.json'))) {
    expect(await cluster.client.get(refOf(object))).toMatchObject(object);
  }

  await expect(release('rollback', '1')).rejects.toThrow('would lose what they have stored in spec.author');
  expect(await fields()).toHaveProperty('author');
  await release('upgrade', 'notes-2', '-f', 'values.json', '--set', 'image.tag=1.0.0');
  expect(containerOf(await installed()).image).toBe('mirror.example/notes:1.0.0');

  await release('uninstall');
  const selector = 'app.kubernetes.io/instance=notes';
  const left = await cluster.kubectl([
    'get',
    'crd,sa,deploy,svc,role,rolebinding,clusterrole,clusterrolebinding',
    '-A',
    '-l',
    selector,
    '-o',
    'name',
  ]);
  expect(left).toBe('customresourcedefinition.apiextensions.k8s.io/notes.example.com\n');
  expect(await cluster.kubectl(['get', 'note', '-n', namespace, '-o', 'name'])).toBe('note.example.com/kept\n');
  await release('install', 'notes-2');
  await installed();
});

test('Helm takes over the CRDs and policies that `undeploy` leaves', async () => {
  const namespace = await cluster.namespace();
  // A kind of its own, since its CRD stays in the cluster as this release's.
  const memo = write(
    'memo.ts',
    `import { defineFunction } from 'stillpoint';
    import * as z from 'zod';
    export default defineFunction({
      name: 'memo',
      resource: { group: 'example.com', version: 'v1', kind: 'Memo', spec: z.object({ text: z.string() }) },
      reconcile() {},
    });`,
  );
  const { stdout } = await stillpoint(['manifests', memo, '-n', namespace, ...REGISTRY, '--target', 'kubernetes']);
  await cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], stdout);
  const undeployed = await stillpoint(['undeploy', memo, '-n', namespace], {
    env: { KUBECONFIG: cluster.kubeconfig },
  });
  expect(undeployed).toMatchObject({ code: 0 });
  await chart('memo', [memo]);
  const install = (...flags) => helm('upgrade', '--install', 'memo', 'memo', '-n', namespace, ...flags);
  await expect(install()).rejects.toThrow('cannot be imported into the current release');
  await install('--take-ownership', '--force-conflicts');
  await install();
  expect(await get(kinds.DEPLOYMENT, namespace, 'memo')).toBeDefined();
});

describe('for Knative', () => {
  useKnativeControllers(cluster);

  test('an upgrade keeps the alarm that the function set', async () => {
    const namespace = await cluster.namespace();
    await chart('site', [WEBSITE], '--target', 'knative');
    await helm('install', 'site', 'site', '-n', namespace);
    const alarm = { ...kinds.PING_SOURCE, namespace, name: 'website-alarm' };
    await cluster.client.patch(alarm, { spec: { schedule: '0 12 1 1 *' } }, { manager: 'stillpoint-website' });
    await helm('upgrade', 'site', 'site', '-n', namespace, '--set', 'image.tag=2', '--force-conflicts');
    expect((await cluster.client.get(alarm)).spec.schedule).toBe('0 12 1 1 *');
    expect(containerOf(await get(kinds.SERVICE, namespace, 'website')).image).toBe('registry.example/acme/website:2');
  });
});
