import { createPrivateKey, generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync, statSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { decodeJwt, decodeProtectedHeader, SignJWT } from 'jose';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import website from '../../functions/website/index.ts';
import { operatorOf } from '../../shared/definition/operator.ts';
import { installationOf } from '../../shared/deploy/installation.ts';
import { isKnative } from '../../shared/deploy/installed-kinds.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { runtimeVariables } from '../../shared/deploy/operator-pod.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { until } from '../support/until.ts';
import { callerToken, connectionAs, denoCommand, launchIn, notify, post } from './support/bundle.ts';

const WEBSITE = path.join(ROOT, 'functions/website/index.ts');
const DENO = denoCommand();
const NODE = [process.execPath];
const OPTIONS = { namespace: 'ops', url: 'https://website.example/' };
const VARIABLES = runtimeVariables(operatorOf(website), installationOf(OPTIONS), OPTIONS);

const { folder, write, stillpoint } = useFolder();
const read = (file) => readFileSync(path.join(folder, file), 'utf8');
const cleanups = [];
afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));

beforeAll(async () => {
  expect(await stillpoint(['build', WEBSITE, '--out', 'plain'])).toMatchObject({ code: 0 });
  expect(await stillpoint(['build', WEBSITE, '--out', 'deno', '--target', 'deno'])).toMatchObject({ code: 0 });
});

/** Runs a bundle where no package can be found. */
const launch = (runtime, bundle, variables) => launchIn(path.join(folder, bundle), runtime, variables);

describe('build', () => {
  test('gives the same bytes from another folder, and names no path', async () => {
    write('some/where/else.ts', readFileSync(WEBSITE, 'utf8'));
    await stillpoint(['build', 'some/where/else.ts', '--out', 'again']);
    for (const file of ['main.mjs', 'LICENSES.txt']) {
      expect(read(`again/${file}`) === read(`plain/${file}`)).toBe(true);
      expect([ROOT, folder].filter((where) => read(`plain/${file}`).includes(where))).toEqual([]);
    }
  });

  test('stays under 1.2 MB, with the licence of each package, deferred ones included', () => {
    expect(statSync(path.join(folder, 'plain/main.mjs')).size).toBeLessThan(1_200_000);
    for (const name of ['hono', 'zod', '@kubernetes/client-node', 'openid-client', '@opentelemetry/api']) {
      const licence = ['LICENSE', 'LICENSE.md']
        .map((file) => path.join(ROOT, 'node_modules', name, file))
        .find(existsSync);
      expect(read('plain/LICENSES.txt')).toContain(`\n${name} `);
      expect(read('plain/LICENSES.txt').includes(readFileSync(licence, 'utf8').trim())).toBe(true);
    }
  });

  test.runIf(process.getuid() === 0)('starts under a uid that has no name and no HOME', async () => {
    chmodSync(folder, 0o755);
    const options = { uid: 1_000_670_000, cwd: path.join(folder, 'plain'), env: {} };
    await expect(run(process.execPath, ['main.mjs'], options)).rejects.toThrow('error: No cluster is configured');
  });

  test('in production on Deno Deploy, asks for variables and not for a kubeconfig', async () => {
    const env = { HOME: folder, DENO_DEPLOY: 'true', DENO_TIMELINE: 'production' };
    const options = { cwd: path.join(folder, 'deno'), env };
    await expect(run(process.execPath, ['main.mjs'], options)).rejects.toThrow('Set STILLPOINT_API_SERVER');
  });

  test("writes a deno.json, and never replaces the user's own or a source file", async () => {
    expect(JSON.parse(read('deno/deno.json'))).toEqual({});
    write('mine/deno.json', '{"deploy":{"app":"mine"}}');
    await stillpoint(['build', WEBSITE, '--out', 'mine', '--target', 'deno']);
    expect(read('mine/deno.json')).toBe('{"deploy":{"app":"mine"}}');

    const source = `export { default } from ${JSON.stringify(WEBSITE)};`;
    write('source/main.mjs', source);
    expect((await stillpoint(['build', 'source/main.mjs', '--out', 'source'])).stderr).toContain(
      'is part of the function',
    );
    expect(read('source/main.mjs')).toBe(source);
  });
});

describe('a bundle', () => {
  const cluster = useCluster();
  let token: string;

  beforeAll(async () => {
    for (const object of manifestsOf([website], OPTIONS).objects.filter((each) => !isKnative(each))) {
      await (object.kind === 'CustomResourceDefinition' ? cluster.installCrd(object) : cluster.client.apply(object));
    }
    ({ token } = await cluster.asAccount('ops', 'website'));
  });

  const connection = () => connectionAs(cluster, token);
  const tokenOf = (
    account = 'website-changes-oidc-eventing.knative.dev-trigger',
    audience = VARIABLES.STILLPOINT_AUTH_AUDIENCE,
  ) => callerToken(cluster, account, audience);

  async function newWebsite() {
    const [namespace, name] = [await cluster.namespace(), 'home'];
    const type = { apiVersion: website.resource.apiVersion, kind: 'Website' };
    await cluster.client.create({
      ...type,
      metadata: { namespace, name },
      spec: { html: 'één', host: 'home.example' },
    });
    const child = (apiVersion, kind) => cluster.client.get({ apiVersion, kind, namespace, name });
    return {
      ref: { ...type, namespace, name },
      child,
      page: async () => (await child('v1', 'ConfigMap'))?.data['index.html'],
    };
  }

  test.each([
    ['Deno', DENO, 'deno', 'SIGINT'],
    ['Node', NODE, 'plain', 'SIGTERM'],
  ])(
    'on %s creates, changes, prunes and repairs, and a new process writes nothing',
    async (_, runtime, bundle, signal) => {
      const { proxy, env } = await connection();
      const first = launch(runtime, bundle, { ...env, ...VARIABLES });
      const [url, bearer, { ref, child, page }] = await Promise.all([first.url(), tokenOf(), newWebsite()]);

      expect(await notify(url, bearer, ref)).toBe(204);
      expect(await page()).toBe('één');
      expect(await child('networking.k8s.io/v1', 'Ingress')).toBeDefined();
      expect(conditionOf(await cluster.client.get(ref), 'Synced').status).toBe('True');

      await cluster.client.patch(ref, { spec: { html: 'twee', host: null } });
      expect(await notify(url, bearer, ref)).toBe(204);
      expect(await page()).toBe('twee');
      expect(await child('networking.k8s.io/v1', 'Ingress')).toBeUndefined();

      await cluster.client.delete(await child('v1', 'ConfigMap'));
      const pings = await tokenOf('website-pings-oidc-eventing.knative.dev-trigger');
      expect((await post(url, pings, 'dev.knative.sources.ping')).ok).toBe(true);
      expect(await page()).toBe('twee');
      first.child.kill(signal);
      expect(await first.exited).toBe(0);

      await sleep(1100);
      proxy.reset();
      expect(await notify(await launch(runtime, bundle, { ...env, ...VARIABLES }).url(), bearer, ref)).toBe(204);
      expect([...proxy.writes, ...proxy.dryRuns]).toEqual([]);
    },
  );

  test.each([
    ['built for Deno', DENO, 'deno', {}],
    ['built for Deno and run on Node', NODE, 'deno', {}],
    ['on Deno Deploy', DENO, 'plain', { DENO_DEPLOY: 'true' }],
    ['with an audience and no subjects', NODE, 'plain', { ...VARIABLES, STILLPOINT_AUTH_SUBJECTS: ' ' }],
  ])('%s does not start without authentication', async (_, runtime, bundle, variables) => {
    const { exited, output } = launch(runtime, bundle, { ...(await connection()).env, ...variables });
    expect(await exited).toBe(1);
    expect(output()).toMatch(/^error: This function must authenticate its callers.*\n$/);
  });

  describe('that throws', () => {
    const source = `import { readFileSync } from 'node:fs';
      export function page(html: string): string {
        // Not for the image.
        const top = readFileSync(new URL('top.html', import.meta.url), 'utf8') + import.meta.url;
        const bottom = readFileSync(new URL('./top.html', import.meta.url), 'utf8');
        if (html) throw new Error('No page.');
        return top + bottom;
      }`;
    const entry = `import { page } from './lib é/page.ts';\n${readFileSync(WEBSITE, 'utf8').replace("': html }", "': page(html) }")}`;

    beforeAll(async () => {
      write('project/lib é/top.html', '');
      write('project/lib é/page.ts', source);
      write('project/index.ts', entry);
      expect(await stillpoint(['build', 'project/index.ts', '--out', 'throwing'])).toMatchObject({ code: 0 });
    });

    test.each([
      ['Node', NODE],
      ['Deno', DENO],
    ])("on %s logs the author's files and lines", async (_, runtime) => {
      const running = launch(runtime, 'throwing', (await connection()).env);
      await notify(await running.url(), undefined, (await newWebsite()).ref);
      const { stack } = JSON.parse(await until(() => /.*"stack".*\n/.exec(running.output())?.[0]));
      const line = entry.split('\n').findIndex((text) => text.includes('page(html)')) + 1;
      expect(stack.split('\n').slice(0, 2)).toEqual([
        expect.stringContaining('(lib é/page.ts:6)'),
        expect.stringContaining(`(index.ts:${line})`),
      ]);
    });

    test('ships no source and no path for that', () => {
      const { files, spans, ...rest } = JSON.parse(read('throwing/source-lines.json'));
      expect([files.sort(), rest]).toEqual([['index.ts', 'lib é/page.ts'], {}]);
      expect(JSON.stringify(spans)).toMatch(/^[\d[\]{}":,]{1,5000}$/);
    });
  });

  test.each([{ DENO_TIMELINE: 'git-branch/main' }, {}])(
    'warms up on Deno Deploy without its variables: %o',
    async (timeline) => {
      const url = await launch(DENO, 'deno', { DENO_DEPLOY: 'true', ...timeline }).url();
      expect((await fetch(url)).status).toBe(200);
      expect((await post(url, undefined, 'dev.knative.sources.ping')).status).toBe(503);
    },
  );

  test("on Deno admits only a Trigger's valid token, and a refused caller costs the cluster nothing", async () => {
    const { proxy, env } = await connection();
    const [url, good, { ref, page }] = await Promise.all([
      launch(DENO, 'deno', { ...env, ...VARIABLES }).url(),
      tokenOf(),
      newWebsite(),
    ]);
    const clusterKey = createPrivateKey(readFileSync(path.join(cluster.embedded.folder, 'accounts.key')));
    const otherKey = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey;
    const signed = (claims, key = clusterKey) =>
      new SignJWT({ ...decodeJwt(good), ...claims }).setProtectedHeader(decodeProtectedHeader(good)).sign(key);

    proxy.intercept = ({ path: asked }) => (asked === '/openid/v1/jwks' ? { code: 500 } : undefined);
    expect(await notify(url, good, ref)).toBe(503);
    proxy.reset();
    const discovery = `/apis/${ref.apiVersion}`;
    const answers = {};
    for (const [name, bearer] of Object.entries({
      none: undefined,
      garbage: 'a.b.c',
      unsigned: `${Buffer.from('{"alg":"none"}').toString('base64url')}.${good.split('.')[1]}.`,
      otherKey: await signed({}, otherKey),
      otherIssuer: await signed({ iss: 'https://other.example' }),
      expired: await signed({ exp: Math.floor(Date.now() / 1000) - 120 }),
      eternal: await signed({ exp: undefined }),
      otherAudience: await tokenOf(undefined, 'other'),
      otherAccount: await tokenOf('someone'),
    })) {
      answers[name] = await notify(url, bearer, ref);
    }
    expect(answers).toEqual({
      ...Object.fromEntries(Object.keys(answers).map((name) => [name, 401])),
      otherAccount: 403,
    });
    expect(proxy.requests.map(({ path: asked }) => asked).filter((asked) => asked !== discovery)).toEqual([
      '/openid/v1/jwks',
      '/.well-known/openid-configuration',
    ]);
    expect(await page()).toBeUndefined();

    const statusOf = async (route) => (await fetch(url + route)).status;
    expect(await Promise.all(['/health/liveness', '/health/readiness', '/metrics'].map(statusOf))).toEqual([
      200, 200, 401,
    ]);
    expect(await notify(url, await signed({}), ref)).toBe(204);
    expect(await page()).toBe('één');
  });

  async function serve(handler) {
    const server = http.createServer(handler);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    cleanups.push(() => server.close().closeAllConnections());
    return `127.0.0.1:${server.address().port}`;
  }

  const kubeconfig = (user, extra = {}) => {
    const { server, caFile } = cluster.embedded.access;
    return write(
      `${randomUUID()}.json`,
      JSON.stringify({
        'current-context': 'it',
        contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
        clusters: [{ name: 'it', cluster: { server, 'certificate-authority': caFile, ...extra } }],
        users: [{ name: 'it', user }],
      }),
    );
  };

  test.each([
    ['Node', NODE],
    ['Deno', DENO],
  ])('on %s compiles deferred code when it is needed: YAML, JSONPath and tracing', async (_, runtime) => {
    const traces = [];
    const collector = await serve((request, response) => traces.push(request.url) && response.end('{}'));
    const answer = write('token.json', JSON.stringify({ token, expiry: '2999-01-01T00:00:00Z' }));
    const config = { 'cmd-path': '/bin/cat', 'cmd-args': answer, 'token-key': '{.token}', 'expiry-key': '{.expiry}' };
    for (const user of [{ 'auth-provider': { name: 'gcp', config } }, { tokenFile: write('token', token) }]) {
      const running = launch(runtime, 'plain', {
        KUBECONFIG: kubeconfig(user),
        OTEL_EXPORTER_OTLP_ENDPOINT: `http://${collector}`,
      });
      const { ref, page } = await newWebsite();
      expect(await notify(await running.url(), undefined, ref)).toBe(204);
      expect(await page()).toBe('één');
      running.child.kill();
      await running.exited;
      expect(traces.splice(0)).toContain('/v1/traces');
    }
  });

  test('compiles deferred code when it is needed: a SOCKS proxy', async () => {
    const greetings = [];
    const peer = net.createServer((socket) =>
      socket.once('data', (bytes) => greetings.push(bytes[0]) && socket.destroy()),
    );
    await once(peer.listen(0, '127.0.0.1'), 'listening');
    cleanups.push(() => peer.close());
    const file = kubeconfig({ token }, { 'proxy-url': `socks5://127.0.0.1:${peer.address().port}` });
    const { ref } = await newWebsite();
    expect(await notify(await launch(NODE, 'plain', { KUBECONFIG: file }).url(), undefined, ref)).toBe(503);
    // A SOCKS greeting starts with its version.
    expect(greetings).toContain(5);
  });
});
