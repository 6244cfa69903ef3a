// Each recipe, taken from the page, does what the page says.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import website from '../../functions/website/index.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { render, startCluster } from '../../shared/testing/index.ts';
import { useFolder } from '../cli/support.ts';
import { tool } from '../support/tools.ts';
import { until } from '../support/until.ts';
import { blocksOf, commandsIn, outputOf, project } from './support.ts';

const place = useFolder();
let [cluster, options] = [];
beforeAll(async () => {
  options = await project(place, 'recipes');
  cluster = await startCluster(website, { controllerManager: false });
});
afterAll(() => cluster?.stop());

let serial = 0;
async function deployRecipe(heading, change = (source) => source) {
  const [code, ...files] = blocksOf('recipes.md', heading);
  for (const { file, body } of files) place.write(`recipes/${file}`, body);
  const { operator } = await loadFunction(place.write(`recipes/recipe-${++serial}.ts`, change(code.body)));
  await cluster.deploy(operator);
}

async function apply(kind, name, spec = {}) {
  await cluster.apply({ apiVersion: 'example.com/v1', kind, metadata: { name }, spec });
  await cluster.settle();
}

async function serve(handler) {
  const server = http.createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

test('a decision is remembered when the default changes', async () => {
  await deployRecipe('Remember a decision');
  await apply('Pinned', 'old');
  await deployRecipe('Remember a decision', (source) => source.replace("'17'", "'18'"));
  await apply('Pinned', 'new');
  const versions = (await cluster.list('Pinned')).map(({ metadata, status }) => [metadata.name, status.version]);
  expect(Object.fromEntries(versions)).toEqual({ old: '17', new: '18' });
});

test('a service is polled', async () => {
  let code = 503;
  const url = await serve((_request, response) => response.writeHead(code).end());
  await deployRecipe('Poll a service');
  await apply('Probe', 'shop', { url });
  const ready = async () => conditionOf(await cluster.get('Probe', 'shop'), 'Ready');
  expect(await ready()).toMatchObject({ status: 'False', message: 'It answers 503.' });
  code = 200;
  await cluster.advance('6m');
  expect(await ready()).toMatchObject({ status: 'True' });
});

test('a secret from outside is kept, and fetched again when it is lost', async () => {
  vi.stubEnv('VAULT_URL', await serve(({ url }, response) => response.end(`for ${url}`)));
  onTestFinished(() => void vi.unstubAllEnvs());
  await deployRecipe('Keep a secret from outside');
  await apply('Login', 'shop');
  await cluster.delete('Secret', 'shop-login');
  await cluster.settle();
  expect(atob((await cluster.get('Secret', 'shop-login')).data.password)).toBe('for /logins/default/shop');
});

test('pods restart one by one', async () => {
  await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  await deployRecipe('Restart pods one by one');
  await apply('Ring', 'ring', { image: 'member:1' });
  await cluster.settle({ ready: true });
  const images = async () => (await cluster.list('Pod')).map(({ spec }) => spec.containers[0].image);
  await apply('Ring', 'ring', { image: 'member:2' });
  expect(await images()).toEqual(['member:2', 'member:1', 'member:1']);
  await cluster.settle({ ready: true });
  expect(await images()).toEqual(['member:2', 'member:2', 'member:2']);
});

test("others' manifests are installed", async () => {
  await deployRecipe("Install others' manifests");
  await apply('Agent', 'agent');
  expect((await cluster.get('ConfigMap', 'agent')).data).toEqual({ level: 'info' });
  expect(await cluster.get('ServiceAccount', 'agent')).toBeDefined();
});

test("a Helm release's objects are taken over in place, and Helm forgets them", async () => {
  const site = {
    apiVersion: website.resource.apiVersion,
    kind: 'Website',
    metadata: { name: 'hello' },
    spec: { html: 'Hi' },
  };
  const { children } = await render(website, site);
  for (const { metadata, ...child } of children) {
    const { annotations: _ours, ...pod } = child.spec?.template?.metadata ?? {};
    if (child.spec?.template) child.spec.template.metadata = pod;
    const plain = { ...child, metadata: { name: metadata.name, labels: { website: 'hello' } } };
    place.write(`recipes/chart/templates/${child.kind}.yaml`, JSON.stringify(plain));
  }
  place.write('recipes/chart/Chart.yaml', 'apiVersion: v2\nname: hello\nversion: 1.0.0\n');
  place.write('recipes/site.yaml', JSON.stringify(site));
  const helm = await tool('helm', 'kubernetes-helm');
  const inCluster = { ...options, env: { ...options.env, KUBECONFIG: cluster.kubeconfig } };
  const shell = (command) =>
    outputOf(command.replace('index.ts', path.resolve('functions/website/index.ts')), inCluster);
  await cluster.deploy(website);
  expect(await shell(`${helm} install hello ./chart`)).toContain('STATUS: deployed');
  const before = await cluster.get('Deployment', 'hello');

  const commands = blocksOf('recipes.md', 'Take over from Helm').flatMap(commandsIn);
  expect(commands).toHaveLength(4);
  for (const { command, pattern } of commands) expect(await shell(command), command).toMatch(pattern);
  const after = await cluster.get('Deployment', 'hello');
  expect(after).toMatchObject({ metadata: { uid: before.metadata.uid, ownerReferences: [{ kind: 'Website' }] } });
  expect(after.spec.template.spec).toEqual(before.spec.template.spec);
  expect((await shell(`${helm} list --short`)).trim()).not.toContain('hello');
});

test('a debugger stops in reconcile', async () => {
  const [{ body }] = blocksOf('recipes.md', 'Debug with a breakpoint');
  await outputOf("sed -i.bak 's/const text =/debugger; const text =/' index.ts", options);
  // On a free port, since the usual one may be a developer's.
  const command = `exec ${body.replace('node inspect', 'node inspect --port=0')}`;
  const session = spawn(command, { ...options, shell: true });
  onTestFinished(() => void session.stdin.end('.exit\n'));
  let output = '';
  session.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const after = async (shown, typed) => {
    await until(() => shown.test(output), `${shown}`).catch(() => expect(output).toMatch(shown));
    session.stdin.write(`${typed}\n`);
  };
  await after(/Break on start.*debug> /s, 'cont');
  await after(/break in .*debugger;.*debug> /s, 'exec spec');
  await after(/who: 'world'/, 'cont');
});
