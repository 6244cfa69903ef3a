// An operator as Deno Deploy runs it: on the Deno that its documentation names, and on the newest.
import { createRequire } from 'node:module';
import path from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { isKnative } from '../../shared/deploy/installed-kinds.ts';
import { parseManifests } from '../../shared/files/read-manifests.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { callerToken, connectionAs, denoCommand, launchIn, notify, post } from './support/bundle.ts';

const OPERATOR = `
import { defineFunction, defineOperator, kindOf } from 'stillpoint';
import * as z from 'zod';

const resource = { group: 'example.com', version: 'v1', kind: 'Book', spec: z.object({ pages: z.array(z.string()) }) } as const;
const Book = kindOf(resource);

const book = defineFunction({
  name: 'book',
  resource,
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reconcile: ({ parent }) => ({
    children: parent.spec.pages.map((name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { text: 'één' } })),
  }),
});

const shelf = defineFunction({
  name: 'shelf',
  resource: { group: 'example.com', version: 'v1', kind: 'Shelf', spec: z.object({ pages: z.array(z.string()) }) },
  owns: [Book],
  reconcile: ({ parent: { metadata, spec } }) => ({ children: [{ ...Book, metadata: { name: metadata.name }, spec }] }),
  finalize() {},
});

export default defineOperator({ name: 'library', functions: [book, shelf] });`;

const { folder, write, stillpoint } = useFolder();
const cluster = useCluster();
const app = path.join(folder, 'app');
let token: string;
let printed: Record<string, string>;
let triggers: object[];

beforeAll(async () => {
  write('index.ts', OPERATOR);
  expect(await stillpoint(['build', 'index.ts', '--target', 'deno', '--out', app])).toMatchObject({ code: 0 });
  const flags = ['-n', 'ops', '--target', 'deno', '--url', 'https://library.example'];
  const { stdout, stderr } = await stillpoint(['manifests', 'index.ts', ...flags]);
  const objects = parseManifests(stdout, 'manifests').map(({ object }) => object);
  for (const object of objects.filter((each) => !isKnative(each))) {
    await (object.kind === 'CustomResourceDefinition' ? cluster.installCrd(object) : cluster.client.apply(object));
  }
  ({ token } = await cluster.asAccount('ops', 'library'));
  printed = Object.fromEntries([...stderr.matchAll(/^ +(\w+)=([^(].*)$/gm)].map(([, name, value]) => [name, value]));
  triggers = objects.filter(({ kind }) => kind === 'Trigger');
});

/** The address and the token with which a Trigger calls the app. */
async function trigger(name, origin) {
  const { uri } = triggers.find(({ metadata }) => metadata.name === name).spec.subscriber;
  const account = `${name}-oidc-eventing.knative.dev-trigger`;
  return [origin + new URL(uri).pathname, await callerToken(cluster, account, printed.STILLPOINT_AUTH_AUDIENCE)];
}

/** Not a dependency, which every `npm start` would download. */
async function installDeno(version) {
  const cache = cacheFolder(`deno-${version}`);
  await fillOnce(cache, (draft) => run('npm', ['install', '--prefix', draft, '--ignore-scripts', `deno@${version}`]));
  return createRequire(`${cache}/`)('deno/install_api.cjs').runInstall();
}

describe.each(['2.5.0', 'newest'])('on Deno %s', (version) => {
  let deno: string[];

  beforeAll(async () => {
    deno = denoCommand(version === 'newest' ? undefined : await installDeno(version));
  });

  async function launch(DENO_TIMELINE, variables = {}) {
    const { proxy, env } = await connectionAs(cluster, token);
    const running = launchIn(app, deno, { ...printed, ...env, DENO_DEPLOY: 'true', DENO_TIMELINE, ...variables });
    return { ...running, proxy, origin: await running.url() };
  }

  async function create(kind, pages) {
    const ref = { apiVersion: 'example.com/v1', kind, namespace: await cluster.namespace(), name: 'a' };
    const { apiVersion, namespace, name } = ref;
    await cluster.client.create({ apiVersion, kind, metadata: { namespace, name }, spec: { pages } });
    return { ref, page: (name) => cluster.client.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name }) };
  }

  test('two functions create, prune, sweep, go still and finalize', async () => {
    const { proxy, origin, child, exited } = await launch('production');
    const [shelves, books] = [await trigger('shelf-changes', origin), await trigger('book-changes', origin)];
    const { ref, page } = await create('Shelf', ['one', 'two']);
    const book = { ...ref, kind: 'Book' };
    const reconcile = async () =>
      expect([await notify(...shelves, ref), await notify(...books, book)]).toEqual([204, 204]);

    await reconcile();
    expect((await page('two')).data).toEqual({ text: 'één' });
    await cluster.client.patch(ref, { spec: { pages: ['one'] } });
    await reconcile();
    expect(await page('two')).toBeUndefined();
    expect(conditionOf(await cluster.client.get(book), 'Synced').status).toBe('True');

    await cluster.client.delete(await page('one'));
    expect((await post(...(await trigger('book-pings', origin)), 'dev.knative.sources.ping')).ok).toBe(true);
    expect(await page('one')).toBeDefined();

    await reconcile();
    proxy.reset();
    await reconcile();
    expect(proxy.writes).toEqual([]);

    await cluster.client.delete(await cluster.client.get(ref));
    expect(await notify(...shelves, ref)).toBe(204);
    expect(await cluster.client.get(ref)).toBeUndefined();
    child.kill('SIGINT');
    expect(await exited).toBe(0);
  });

  test('prunes without the proxy too, where `fetch` speaks HTTP/2', async () => {
    const { origin } = await launch('production', { STILLPOINT_API_SERVER: cluster.embedded.access.server });
    const books = await trigger('book-changes', origin);
    const { ref, page } = await create('Book', ['one']);
    await notify(...books, ref);
    expect(await page('one')).toBeDefined();
    await cluster.client.patch(ref, { spec: { pages: [] } });
    expect(await notify(...books, ref)).toBe(204);
    expect(await page('one')).toBeUndefined();
  });

  test("a prune spares someone else's object that has just taken the child's name", async () => {
    const { proxy, origin } = await launch('production');
    const books = await trigger('book-changes', origin);
    const { ref, page } = await create('Book', ['one']);
    await notify(...books, ref);
    await cluster.client.patch(ref, { spec: { pages: [] } });
    const ours = await page('one');
    proxy.intercept = async ({ method }) => {
      if (method !== 'DELETE') return;
      proxy.intercept = undefined;
      await cluster.client.delete(ours);
      const metadata = { namespace: ref.namespace, name: 'one' };
      await cluster.client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text: 'theirs' } });
    };
    expect(await notify(...books, ref)).toBe(204);
    expect(proxy.requests.filter(({ method }) => method === 'DELETE')).toMatchObject([
      { code: 409, body: { preconditions: { uid: ours.metadata.uid } } },
    ]);
    expect((await page('one')).data).toEqual({ text: 'theirs' });
  });

  test("a preview that was given production's variables refuses events, and touches no cluster", async () => {
    const { proxy, origin } = await launch('preview/abc');
    const { ref } = await create('Book', ['one']);
    expect(await notify(...(await trigger('book-changes', origin)), ref)).toBe(503);
    expect(proxy.requests).toEqual([]);
  });
});
