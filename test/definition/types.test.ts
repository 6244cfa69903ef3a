import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { customKindsIn } from '../../shared/cli/types/custom-kinds.ts';
import { moduleOf } from '../../shared/cli/types/module.ts';
import { readManifests } from '../../shared/files/read-manifests.ts';

const PRELUDE = `
import { type Child, type Container, type Context, defineFunction, defineWebhook, kindOf, type Live, type Parent, type Patch, type PodSpec, type Result } from 'stillpoint';
import * as z from 'zod';
import * as zoo from './zoo.mts';

const resource = {
  group: 'example.com', version: 'v1', kind: 'App',
  spec: z.object({ image: z.string(), replicas: z.int().default(1), names: z.array(z.string()), host: z.string().optional() }),
  status: z.object({ url: z.string(), phase: z.enum(['Up', 'Down']), extra: z.json() }),
} as const;
const declaration = {
  resource,
  owns: [
    { apiVersion: 'v1', kind: 'ConfigMap' }, { apiVersion: 'v1', kind: 'Service' }, { apiVersion: 'v1', kind: 'LimitRange' },
    { apiVersion: 'apps/v1', kind: 'Deployment' }, { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
    { apiVersion: 'cert-manager.io/v1', kind: 'Certificate' }, zoo.Goose,
  ],
  reads: [{ apiVersion: 'v1', kind: 'Secret' }, { apiVersion: 'v1', kind: 'Pod', delete: true }, { apiVersion: 'apps/v1', kind: 'StatefulSet', patch: true }],
} as const;
const app = { name: 'app', ...declaration };
const metadata = { name: 'x' };
`;

const deployment = (container = '', spec = '') =>
  `{ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { ${spec} selector: {}, template: { spec: { containers: [{ name: 'c', ${container} }] } } } }`;
const configMap = `{ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { a: 'b' } }`;
const hooks = (text, before = '') => `${before}\nexport default defineFunction({ ...app, ${text} });`;
const returning = (result) => hooks(`reconcile: ({ parent }) => (${result})`);
const child = (text) => returning(`{ children: [${text}] }`);
const running = (body) => hooks(`async reconcile({ parent, get, list, live, once }) { ${body} }`);
const goose = (spec = '') => `{ ...zoo.Goose, metadata, spec: { pond: 'p', ${spec} } }`;
const sibling = (body) => `const App = kindOf(resource);
  export default defineFunction({ name: 'n', resource: zoo.Array, owns: [{ ...App, anywhere: true }], async reconcile({ get }) { ${body} } });`;
const keeper = (hook) =>
  `export default defineFunction({ name: 'n', resource: { ...zoo.Goose, status: true, when: ({ spec }) => spec.pond === 'ours' }, ${hook} });`;
const readyWhen = (it, test) => `{ ${it}, stillpoint: { readyWhen: (live) => ${test} } }`;

const webhook = (admit, rest = "failurePolicy: 'Fail'", type = "apiVersion: 'v1', kind: 'Pod'") =>
  `export const hook = defineWebhook({ name: 'w', resource: { ${type} }, admit: ${admit}, ${rest} });`;

/** Ways to return a child. Each must take a right one, and refuse a misspelt one. */
const WAYS = {
  'an arrow': child,
  'an async method': (it) => running(`await live('Service'); return { children: [${configMap}, ${it}] };`),
  'one of several returns': (it) =>
    running(`if (!parent.spec.host) return; if (parent.spec.image) return { message: 'wait' };
      if (parent.spec.replicas) return { children: [${deployment()}] }; return { children: [${it}] };`),
  'a condition': (it) => child(`parent.spec.replicas > 0 && ${it}, parent.spec.host ? ${configMap} : null`),
  'a map': (it) => returning(`{ children: parent.spec.names.map(() => (${it})) }`),
  'a flatMap': (it) => returning(`{ children: parent.spec.names.flatMap(() => [${deployment()}, ${it}]) }`),
  'a spread map': (it) => child(`${configMap}, ...parent.spec.names.map(() => (${it}))`),
  'a spread condition': (it) => child(`...(parent.spec.host ? [${it}] : [])`),
  'an object spread': (it) => running(`const base = ${it} as const; return { children: [{ ...base, metadata }] };`),
  'a const': (it) =>
    running(`const a = ${it}; return { children: [a, { ...${configMap}, stillpoint: { after: [a] } }] };`),
  'a const list': (it) => running(`const children = [${configMap}, ${it}]; return { children };`),
  'a helper': (it) => hooks('reconcile: () => ({ children: [make()] })', `const make = () => (${it});`),
  'a separate function': (it) =>
    hooks('reconcile', `async function reconcile(_: Context<typeof declaration>) { return { children: [${it}] }; }`),
};

const ACCEPTED = {
  'a webhook that only checks': webhook(
    '({ object, old }) => { if (old?.metadata.uid && object.spec?.hostPID) throw 1; }',
  ),
  'a webhook that returns what it changed in place': webhook(
    "async ({ object }) => { object.spec?.containers.push({ name: 'c' }); return { object, warnings: ['w'] }; }",
  ),
  'a webhook for a custom kind': webhook(
    "({ object }) => ({ object: { ...object, spec: { ...object.spec, pond: 'p' } } })",
    undefined,
    "...zoo.Goose, labels: { a: 'b' }",
  ),
  ...Object.fromEntries(
    Object.entries(WAYS).map(([way, write]) => [`a child from ${way}`, write(deployment("image: 'i'"))]),
  ),
  ...Object.fromEntries(
    Object.entries(WAYS).map(([way, write]) => [`a custom kind from ${way}`, write(goose("mood: 'Calm'"))]),
  ),
  'every form of field in a CRD': child(
    goose(`mood: 'say "honk"', weight: '3k', 'ring-id': null, _from: parent.spec.host, wild: {}, tags: { a: parent.spec.host },
      notes: { by: 'me', other: [1] }, diet: ['Grass'], eggs: [{ day: 1 }]`),
  ),
  'a custom kind that is written out, or named as a type': running(`
    const typed: Child<typeof zoo.Goose> = { ...zoo.Goose, metadata, spec: { pond: 'p', diet: ['Grass'] as const, legs: undefined } };
    const widened = { apiVersion: 'zoo.example.com/v1', kind: 'Goose', metadata, spec: { pond: 'p' } };
    const fed: boolean | undefined = (await get(zoo.Goose, 'a'))?.status?.fed;
    return { children: [typed, widened, { apiVersion: 'zoo.example.com/v1', kind: 'Goose', metadata, spec: { pond: 'p' } }] };`),
  'a custom kind as the parent': keeper(
    'reconcile: ({ parent }) => ({ status: { fed: parent.metadata.namespace.length > parent.spec.pond.length } })',
  ),
  'a patch of a custom kind': hooks(`owns: [], reads: [{ ...zoo.Goose, patch: true }],
    reconcile: () => ({ children: [{ ...zoo.Goose, metadata, stillpoint: { patch: true }, spec: { legs: 1 } }] })`),
  "a sibling's kind": sibling(`const url: string | undefined = (await get('App', 'a'))?.status?.url;
    return { children: [{ ...App, metadata, spec: { image: 'i', names: [] } }] };`),
  'a reduce in a status':
    hooks(`resource: { ...resource, status: z.object({ sum: z.int(), text: z.string(), any: z.boolean(), all: z.array(z.string()), version: z.literal(1) }) },
    reconcile: ({ parent: { spec: { names } } }) => ({ status: { version: 1,
      sum: names.reduce((sum, name) => sum + name.length, 0), text: names.reduce((text, name) => text + name, ''),
      any: names.reduce((any, name) => any || name === 'a', false), all: names.reduce<string[]>((all, name) => [...all, name], []) } })`),
  'a reduce in a child, or in a status without a schema':
    hooks(`resource: { group: 'example.com', version: 'v1', kind: 'App', spec: resource.spec },
    reconcile: async ({ parent: { spec: { names } } }) => ({ status: { sum: names.reduce((sum, name) => sum + name.length, 0) },
      children: [${deployment('', 'replicas: names.reduce((sum, name) => sum + name.length, 0),')}] })`),
  'values of enums from a map':
    hooks(`resource: { ...resource, status: z.object({ all: z.array(z.object({ phase: z.enum(['Up']), rank: z.literal([1, 2]) })) }) },
    reconcile: ({ parent: { spec: { names } } }) => ({ status: { all: names.map(() => ({ phase: 'Up', rank: 1 })) },
      conditions: names.map((type) => ({ type, status: 'Unknown' })) })`),
  'a test of readiness in a hook without a parameter': hooks(
    `reconcile: () => ({ children: [${readyWhen("apiVersion: 'v1', kind: 'ConfigMap', metadata", 'live.data?.a')}] })`,
  ),
  'a test of readiness in a method without a parameter': hooks(
    `reconcile() { return { children: [${readyWhen("apiVersion: 'v1', kind: 'ConfigMap', metadata", 'live.data?.a')}] }; }`,
  ),
  'a test of readiness on a spread child': child(
    `${readyWhen(`...${goose()}`, 'live.status?.fed')}, ${readyWhen(`...${deployment()}`, '(live.status?.readyReplicas ?? 0) > 1')}`,
  ),
  'the contract': `export default defineFunction({
    name: 'website',
    resource: { group: 'example.com', version: 'v1', kind: 'Website', spec: z.object({ html: z.string() }) },
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    reconcile: ({ parent }) => ({
      children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: parent.metadata.name }, data: { html: parent.spec.html } }],
      requeueAfter: '5m', status: { anything: 1 },
    }),
  });`,
  'a test of readiness, a group, a time and a refusal': hooks(`reconcile: ({ parent, now }) => ({
    children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata, stillpoint: { group: 'a', readyWhen: (live) => live.data?.a === 'b' } }],
    requeueAt: new Date(now.getTime() + 1), stalled: parent.spec.replicas > 3 && 'Too many.',
  }), effect: ({ log, emit }) => { log('a'); emit({ reason: 'B', message: 'c' }); }`),
  "someone else's status": `export default defineFunction({
    name: 'balancer',
    resource: { apiVersion: 'v1', kind: 'Service', status: true, when: ({ spec }) => spec?.loadBalancerClass === 'ours' },
    reconcile: ({ parent }) => ({ status: { loadBalancer: { ingress: [{ ip: parent.spec?.clusterIP }] } } }),
  });`,
  'defaults as present': running(
    'const n: number = parent.spec.replicas; const s: string = parent.metadata.namespace;',
  ),
  'wire names': child(`
    { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec: { ingress: [{ from: [{ podSelector: {} }] }] } },
    { apiVersion: 'v1', kind: 'LimitRange', metadata, spec: { limits: [{ type: 'Container', default: { cpu: 1 } }] } }`),
  'quantities as numbers': child(deployment("resources: { limits: { cpu: 1, memory: '1Gi' } }")),
  'optional values': child(
    `${deployment('image: parent.spec.host')}, { ...${configMap}, data: { host: parent.spec.host } }`,
  ),
  'any field of an unknown kind': child(
    `{ apiVersion: 'cert-manager.io/v1', kind: 'Certificate', metadata, spec: { a: [1] } }`,
  ),
  'a partial patch': child(
    `{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata, stillpoint: { patch: true }, spec: { replicas: 1 } }`,
  ),
  'patches from a spread': child(
    `...parent.spec.names.map((name) => ({ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name }, stillpoint: { patch: true } }))`,
  ),
  'children from JSON': returning('{ children: JSON.parse(parent.spec.image) }'),
  'a live object as a child': running(
    "return { children: (await live('Deployment')).map((it) => ({ ...it, metadata })) };",
  ),
  'typed reads': running(`
    const secret: Live<'Secret'> | undefined = await get('Secret', 'a');
    const [pod] = await list({ apiVersion: 'v1', kind: 'Pod' }, { labels: { a: 'b' } });
    const started: string | undefined = pod?.status?.startTime;
    const ready: number | undefined = (await live('Deployment'))[0]?.status?.readyReplicas;
    return { delete: pod ? [pod] : [] };`),
  'status, health and a computed wait': returning(`{
    status: { phase: 'Up', extra: parent.status?.extra }, ready: true, requeueAfter: parent.spec.image,
    conditions: [{ type: 'Backed', status: parent.spec.replicas > 1, reason: 'Yes' }, { type: 'B', status: 'Unknown' }] }`),
  'effect and finalize': hooks(`reconcile() {}, effect: async () => ({ status: { url: 'u' } }),
    async finalize({ parent }) { if (parent.status?.url) return { requeueAfter: '5s', message: 'm' }; }`),
  'once with Secret': hooks(`owns: [{ apiVersion: 'v1', kind: 'Secret' }],
    async reconcile({ once }) { const password: string = (await once('a', () => ({ password: 'p' }))).password; }`),
  "someone else's kind": `export default defineFunction({ name: 'n', resource: { apiVersion: 'v1', kind: 'Namespace', labels: { a: 'b' } },
    reconcile: ({ parent }) => ({ message: parent.status?.phase }) });`,
  'a separate hook whose declaration has no reads': `const small = { resource, owns: declaration.owns } as const;
    const reconcile = (_: Context<typeof small>): Result<typeof small> => ({ children: [] });
    export default defineFunction({ name: 'a', ...small, reconcile });`,
  'the helper types': hooks(
    'reconcile',
    `const container: Container = { name: 'c' };
    const pod: PodSpec = { containers: [container] };
    const workload = ({ spec }: Parent<typeof resource>): Child<'Deployment'> =>
      ({ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas: spec.replicas, selector: {}, template: { spec: pod } } });
    const patch: Patch<'StatefulSet'> = { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata, stillpoint: { patch: true, after: [workload(null!)] } };
    const reconcile = async ({ parent, list }: Context<typeof declaration>): Promise<Result<typeof declaration>> =>
      ({ children: [workload(parent), patch], delete: await list('Pod') });`,
  ),
};

const versioned = (up) => `export default defineFunction({
  name: 'app', reconcile() {},
  resource: { group: 'example.com', version: 'v1', kind: 'App', spec: z.object({ size: z.int() }),
    versions: { v1alpha1: { spec: z.object({ count: z.int() }), up: (old) => (${up}), down: (spec) => ({ count: spec.size }) } } },
});`;

const REFUSED = {
  'a webhook without a failurePolicy': [webhook('() => {}', ''), 'failurePolicy'],
  "a misspelt key in a webhook's result": [
    webhook("({ object }) => ({ object, warning: ['w'] })"),
    'result.warning is not a known field',
  ],
  "a misspelt field in a webhook's object": [
    webhook("({ object }) => ({ object: { ...object, spec: { containers: [{ name: 'c', imag: 'i' }] } } })"),
    'imag is not a known field',
  ],
  "a misspelt key in a webhook's resource": [
    webhook('() => {}', undefined, "apiVersion: 'v1', kind: 'Pod', lables: { a: 'b' }"),
    'never',
  ],
  'kubeConfig in reconcile': [hooks('reconcile({ kubeConfig }) {}'), "'kubeConfig' does not exist"],
  'a converter that reads an unknown field': [versioned('{ size: old.size }'), "'size' does not exist"],
  'a converter that gives the wrong type': [versioned('{ size: String(old.count) }'), "'string' is not assignable"],
  'a misspelt default from admit': [
    hooks("reconcile() {}, admit: ({ parent }) => ({ spec: { hots: 'a', ...parent.spec } })"),
    'spec.hots is not a known field',
  ],
  'an old object that is taken for granted': [hooks('reconcile() {}, admit({ old }) { old.spec; }'), 'possibly'],
  'a kind not in owns behind a condition': [
    child(`parent.spec.replicas > 0 && { apiVersion: 'v1', kind: 'Secret', metadata }`),
    'Secret (v1) is not in owns',
  ],
  'a kind not in owns from a map': [
    running(
      `return { children: parent.spec.names.map((name) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name } })) };`,
    ),
    'Secret (v1) is not in owns',
  ],
  'a misspelt field at the greatest depth': [
    hooks(`owns: [{ apiVersion: 'batch/v1', kind: 'CronJob' }], reconcile: () => ({ children: [{ apiVersion: 'batch/v1', kind: 'CronJob', metadata,
      spec: { schedule: '', jobTemplate: { spec: { template: { spec: { containers: [], affinity: { podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: { topologyKey: 'k',
          labelSelector: { matchExpressions: [{ key: 'k', operator: 'In', vaules: [] }] } } }] } } } } } } } }] })`),
    'matchExpressions[].vaules is not a known field',
  ],
  ...Object.fromEntries(
    Object.entries(WAYS).map(([way, write]) => [
      `a misspelt field from ${way}`,
      [write(deployment("imagee: 'i'")), 'Deployment.spec.template.spec.containers[].imagee is not a known field'],
    ]),
  ),
  ...Object.fromEntries(
    Object.entries(WAYS).map(([way, write]) => [
      `a misspelt field of a custom kind from ${way}`,
      [write(goose('eggs: [{ day: 1, dya: 1 }]')), 'Goose.spec.eggs[].dya is not a known field'],
    ]),
  ),
  'a value that is not in an enum': [child(goose("mood: 'Clam'")), "Goose.spec.mood cannot be 'Clam'"],
  'a value from a map that is not in an enum': [
    WAYS['a map'](goose("mood: 'Clam'")),
    "Goose.spec.mood cannot be 'Clam'",
  ],
  'a field of an empty object': [child(goose('wild: { a: 1 }')), 'Goose.spec.wild.a is not a known field'],
  'a wrong type in a custom map': [child(goose('tags: { a: 1 }')), 'Goose.spec.tags.a must be a string'],
  'a missing field of a custom kind': [child('{ ...zoo.Goose, metadata, spec: {} }'), 'Goose.spec.pond is missing'],
  'a misspelt read of a custom kind': [running("(await live('Goose'))[0]?.spec.pnod;"), "'pnod' does not exist"],
  "a misspelt field of a custom kind's status": [
    keeper('reconcile: () => ({ status: { fde: true } })'),
    'result.status.fde is not a known field',
  ],
  "a misspelt field of a sibling's kind": [
    sibling("return { children: [{ ...App, metadata, spec: { image: 'i', names: [], hots: 'h' } }] };"),
    'App.spec.hots is not a known field',
  ],
  'a misspelt field beside a test of readiness, in a hook without a parameter': [
    hooks(
      `reconcile: () => ({ children: [${readyWhen("apiVersion: 'v1', kind: 'ConfigMap', metadata, dtaa: {}", 'live.data')}] })`,
    ),
    'ConfigMap.dtaa is not a known field',
  ],
  'a misspelt test of readiness on a spread child': [
    hooks(`owns: [zoo.Goose, { apiVersion: 'v1', kind: 'Service' }],
      reconcile: () => ({ children: [${readyWhen(`...${goose()}`, 'live.status?.fde')}] })`),
    "'fde' does not exist",
  ],
  'a misspelt field in a conditional spread': [
    child(deployment('', '...(parent.spec.host && { replcas: 1 }),')),
    'Deployment.spec.replcas is not a known field',
  ],
  'misspelt metadata': [
    child(`{ ...${configMap}, metadata: { name: 'a', lables: {} } }`),
    'metadata.lables is not a known',
  ],
  'a misspelt option': [
    child(`{ apiVersion: 'v1', kind: 'Service', metadata, stillpoint: { retian: true } }`),
    'retian is not a known',
  ],
  'a wrong type': [child(deployment('', "replicas: '1',")), 'Deployment.spec.replicas must be a number'],
  'a number in a map of strings': [
    child(`{ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { a: 1 } }`),
    'ConfigMap.data.a must be a string',
  ],
  'a missing field': [
    child(`{ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { template: {} } }`),
    'Deployment.spec.selector is missing',
  ],
  'a kind not in owns': [child(`{ apiVersion: 'v1', kind: 'Secret', metadata }`), 'Secret (v1) is not in owns'],
  'a wrong apiVersion': [child(`{ apiVersion: 'v1', kind: 'Deployment', metadata }`), 'Deployment (v1) is not in owns'],
  'a widened kind not in owns': [
    running(
      `const job = { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { backoffLimit: 1, completions: 1, template: {} } }; return { children: [job] };`,
    ),
    'fits no typed kind in owns',
  ],
  'a child with no owns': [
    `export default defineFunction({ name: 'a', resource, reconcile: () => ({ children: [${configMap}] }) });`,
    'ConfigMap (v1) is not in owns',
  ],
  "the library's name for a field": [
    child(
      `{ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec: { ingress: [{ _from: [] }] } }`,
    ),
    'ingress[]._from is not a known field',
  ],
  'a patch that reads does not allow': [
    child(`{ apiVersion: 'v1', kind: 'Secret', metadata, stillpoint: { patch: true } }`),
    'Secret (v1) is not in reads with patch: true',
  ],
  'a misspelt patch': [
    child(
      `{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata, stillpoint: { patch: true }, spec: { replcas: 1 } }`,
    ),
    'StatefulSet.spec.replcas is not a known field',
  ],
  'a misspelt result': [returning('{ childern: [] }'), 'result.childern is not a known field'],
  'a bare list': [returning(`[${configMap}]`), 'result must be an object'],
  'a misspelt status field': [returning("{ status: { ulr: 'u' } }"), 'result.status.ulr is not a known field'],
  'a wait without a unit': [returning('{ requeueAfter: 30 }'), 'result.requeueAfter must be a string'],
  'children from an effect': [
    hooks('reconcile() {}, effect: () => ({ children: [] })'),
    'result.children is not a known',
  ],
  'a delete that reads does not allow': [
    running("return { delete: await list('Secret') };"),
    "result.delete[].kind must be 'Pod'",
  ],
  'a misspelt field in `when`': [
    "defineFunction({ name: 'a', resource: { apiVersion: 'v1', kind: 'Service', when: ({ spec }) => spec?.typ }, reconcile() {} });",
    "Property 'typ' does not exist",
  ],
  "a misspelt field of someone else's status": [
    "defineFunction({ name: 'a', resource: { apiVersion: 'v1', kind: 'Service', status: true }, reconcile: () => ({ status: { lb: 1 } }) });",
    'result.status.lb is not a known field',
  ],
  'a log from reconcile': [hooks("reconcile: ({ log }) => log('a')"), "Property 'log' does not exist"],
  'a misspelt spec field': [running('parent.spec.imagee;'), "Property 'imagee' does not exist"],
  'a read of an undeclared kind': [running("await get('Node', 'a');"), `'"Node"' is not assignable`],
  'live of a kind that is only read': [running("await live('Secret');"), `'"Secret"' is not assignable`],
  'once without Secret': [running("await once('a', () => ({ a: 'b' }));"), 'once needs Secret in owns'],
};

const root = path.resolve(import.meta.dirname, '../..');
const folder = mkdtempSync(path.join(tmpdir(), 'stillpoint-types-'));
const sources = [...Object.values(ACCEPTED), ...Object.values(REFUSED).map(([source]) => source)];
let errors: string[];
const errorsOf = (source) => errors.filter((error) => error.startsWith(`case-${sources.indexOf(source)}.mts`)).join('');

beforeAll(async () => {
  const crds = await readManifests([path.join(root, 'test/cli/fixtures/crds.yaml')]);
  writeFileSync(path.join(folder, 'zoo.mts'), moduleOf(customKindsIn(crds)));
  symlinkSync(path.join(root, 'node_modules'), path.join(folder, 'node_modules'));
  for (const [index, source] of sources.entries())
    writeFileSync(path.join(folder, `case-${index}.mts`), PRELUDE + source);
  writeFileSync(
    path.join(folder, 'tsconfig.json'),
    JSON.stringify({ extends: path.join(root, 'tsconfig.json'), include: ['*.mts'] }),
  );
  const tsc = process.env.TSC ?? path.join(root, 'node_modules/.bin/tsc');
  errors = spawnSync(tsc, ['--pretty', 'false'], { cwd: folder, encoding: 'utf8' }).stdout.split(/^(?=\S)/m);
});
afterAll(() => rmSync(folder, { recursive: true }));

test('the compiler finds no fault outside the cases', () => {
  expect(errors.filter((error) => !error.startsWith('case-'))).toEqual([]);
});

test.each(Object.entries(ACCEPTED))('the compiler accepts %s', (_, source) => {
  expect(errorsOf(source)).toBe('');
});

test.each(Object.entries(REFUSED))('the compiler refuses %s, and names the mistake', (_, [source, message]) => {
  expect(errorsOf(source)).toContain(message);
});
