import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { KubeClient } from '../../shared/kube/client.ts';
import { Connection } from '../../shared/kube/connection.ts';
import { loadClusterAccess } from '../../shared/kube/kubeconfig.ts';
import { proxyFor } from '../../shared/kube/proxy.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { useCluster } from '../support/cluster.ts';
import { startTunnel } from '../support/tunnel.ts';

const cluster = useCluster();
const DEFAULT = { apiVersion: 'v1', kind: 'Namespace', name: 'default' };
const CERTIFICATE_REQUEST = `-----BEGIN CERTIFICATE REQUEST-----
MIGLMD8CAQAwDDEKMAgGA1UEAwwBYTAqMAUGAytlcAMhAKa8Hmnywp0LOYaQzp6m
yqFPbn+xCfDy5tHxLbsm+dkKoAAwBQYDK2VwA0EARnZSeej3Q6naa8w+9crHMymo
q2TwoIm1R/sjEVx7TrkqI+AuVkwteeG/rTIvhvSfOIGsUnEz7rz5LHhGaRpGAA==
-----END CERTIFICATE REQUEST-----`;

function save(name, content) {
  const file = path.join(cluster.embedded.folder, name);
  writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  return file;
}

function kubeconfig(name, user, fields = {}) {
  const { server, caFile } = cluster.embedded.access;
  return save(name, {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { server, 'certificate-authority': caFile, ...fields } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
  });
}

/** A plugin beside the kubeconfig, which notes what each run was told. */
function plugin(name, status, fields = {}) {
  const apiVersion = 'client.authentication.k8s.io/v1';
  const issue = (status) => save(`${name}.json`, { apiVersion, kind: 'ExecCredential', status });
  issue(status);
  const log = save(`${name}.log`, '');
  chmodSync(
    save(name, '#!/bin/sh\nprintf "%s\\n" "$KUBERNETES_EXEC_INFO" >> "$0.log"; sleep "$1"; cat "$0$ENDING"'),
    0o755,
  );
  const env = [{ name: 'ENDING', value: '.json' }];
  return {
    exec: { apiVersion, command: `./${name}`, args: ['0'], env, interactiveMode: 'IfAvailable', ...fields },
    runs: () =>
      readFileSync(log, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    issue,
  };
}

const kubectl = (file, ...args) => cluster.kubectl(['--kubeconfig', file, ...args]);

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

describe('credentials', () => {
  test('a token file is read again when the server refuses the old token', async () => {
    save('token', 'expired\n');
    const client = await KubeClient.connect({ kubeconfig: kubeconfig('rotating', { tokenFile: 'token' }) });
    await expect(client.get(DEFAULT)).rejects.toMatchObject({ code: 401, transient: true });
    save('token', `${cluster.embedded.access.token}\n`);
    expect(await client.get(DEFAULT)).toBeDefined();
  });

  test('a client certificate is presented', async () => {
    const { server, caFile, token } = cluster.embedded.access;
    const keyFile = caFile.replace(/crt$/, 'key');
    const [cert, key] = [readFileSync(caFile), readFileSync(keyFile)];
    // The embedded API server trusts no client authority, so a proxy in front of it swaps the certificate for a token.
    const front = https.createServer(
      { cert, key, requestCert: true, rejectUnauthorized: false },
      (request, response) => {
        const headers = request.socket.getPeerCertificate().raw ? { authorization: `Bearer ${token}` } : {};
        https.get(server + request.url, { ca: cert, headers }, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode)),
        );
      },
    );
    await once(front.listen(0, '127.0.0.1'), 'listening');
    const connect = (user) =>
      KubeClient.connect({
        kubeconfig: kubeconfig('certified', user, { server: `https://127.0.0.1:${front.address().port}` }),
      });
    expect(await (await connect({ 'client-certificate': caFile, 'client-key': keyFile })).get(DEFAULT)).toBeDefined();
    const issued = { clientCertificateData: String(cert), clientKeyData: String(key) };
    expect(await (await connect({ exec: plugin('certifier', issued).exec })).get(DEFAULT)).toBeDefined();
    await expect((await connect({})).get(DEFAULT)).rejects.toMatchObject({ code: 403 });
    front.close().closeAllConnections();
  });

  test('variables stand in for a kubeconfig, with the CA as PEM or in base64', async () => {
    const { server, caFile, token } = cluster.embedded.access;
    for (const encoding of ['utf8', 'base64']) {
      const env = {
        STILLPOINT_API_SERVER: server,
        STILLPOINT_API_CA: readFileSync(caFile, encoding),
        STILLPOINT_API_TOKEN: token,
      };
      expect(await new KubeClient(await Connection.open({}, env)).get(DEFAULT)).toBeDefined();
    }
  });

  test('of several files, the first to name something wins', async () => {
    const files = [
      kubeconfig('good', { token: cluster.embedded.access.token }),
      'absent',
      kubeconfig('bad', { token: 'x' }),
    ];
    expect(await (await KubeClient.connect({ kubeconfig: files.join(path.delimiter) })).get(DEFAULT)).toBeDefined();
  });

  test('a file may be UTF-16, and may hold broken entries that are not in use', async () => {
    const config = JSON.parse(readFileSync(kubeconfig('plain', { token: cluster.embedded.access.token }), 'utf8'));
    config.clusters.push({ name: 'gone', cluster: null });
    config.contexts.push({ name: 'half', context: { cluster: '' } });
    const file = save('windows', '');
    writeFileSync(file, `\ufeff${JSON.stringify(config)}\r\n`, 'utf16le');
    await kubectl(file, 'get', '--raw', '/api');
    expect(await (await KubeClient.connect({ kubeconfig: file })).get(DEFAULT)).toBeDefined();
  });

  test('an auth-provider supplies the token', async () => {
    const config = { 'access-token': cluster.embedded.access.token, expiry: '2999-01-01T00:00:00Z' };
    const file = kubeconfig('provided', { 'auth-provider': { name: 'gcp', config } });
    expect(await (await KubeClient.connect({ kubeconfig: file })).get(DEFAULT)).toBeDefined();
  });

  test('an empty kubeconfig, an address that is no URL and a missing plugin are each named', async () => {
    await expect(KubeClient.connect({ kubeconfig: save('empty', '\n') })).rejects.toThrow('no current context');
    await expect(
      KubeClient.connect({ kubeconfig: kubeconfig('bare', {}, { server: 'localhost:6443' }) }),
    ).rejects.toThrow('must be a URL');
    const client = await KubeClient.connect({
      kubeconfig: kubeconfig('plugin', { exec: { command: 'no-such-plugin', installHint: 'Ask Ops.' } }),
    });
    await expect(client.get(DEFAULT)).rejects.toThrow(/credentials could not be loaded.*no-such-plugin.*Ask Ops/);
  });

  test('content that stands in place of a path is not quoted', async () => {
    const yaml = `users:\n- name: u\n  user:\n    token: ${'hunter2'.repeat(30)}\n`;
    const json = JSON.stringify({ users: [{ user: { token: 'hunter2' } }] });
    for (const KUBECONFIG of [yaml, json, btoa(yaml), kubeconfig('inline', { 'client-key': btoa(yaml) })]) {
      await expect(loadClusterAccess({}, { KUBECONFIG })).rejects.toThrow(
        /^[\w' -]+ path, and not (as )?its content\.$/,
      );
    }
  });

  test('a mistake in a kubeconfig is named, and its tokens are not quoted', async () => {
    const broken = save('broken', 'users:\n- user: {token: hunter2\n  oops');
    const error = await KubeClient.connect({ kubeconfig: broken }).catch((thrown) => thrown);
    expect([error.name, error.message.includes(broken), error.message.includes('hunter2')]).toEqual([
      'UsageError',
      true,
      false,
    ]);
    await expect(KubeClient.connect({ kubeconfig: cluster.kubeconfig, context: 'prod' })).rejects.toThrow(
      'no usable context "prod"',
    );
  });
});

test("a pod's account is found by a user who has no home", async () => {
  const homedir = vi.spyOn(os, 'homedir').mockImplementation(() => {
    throw new Error('uv_os_homedir returned ENOENT');
  });
  syncBuiltinESMExports();
  onTestFinished(() => {
    homedir.mockRestore();
    syncBuiltinESMExports();
  });
  const access = await loadClusterAccess({}, { KUBERNETES_SERVICE_HOST: 'cluster.invalid' });
  expect([access.cluster.server, homedir.mock.calls.length]).toEqual(['https://cluster.invalid:443', 1]);
});

describe('an exec plugin', () => {
  const connect = (exec) => KubeClient.connect({ kubeconfig: kubeconfig('exec', { exec }) });

  test('is told what kubectl tells it', async () => {
    const { exec, runs } = plugin('told', { token: cluster.embedded.access.token }, { provideClusterInfo: true });
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'ours' } }];
    const file = kubeconfig('informed', { exec }, { extensions, 'tls-server-name': 'kubernetes' });
    await kubectl(file, 'get', '--raw', '/api');
    await (await KubeClient.connect({ kubeconfig: file })).get(DEFAULT);
    const [theirs, ours] = runs();
    expect(ours).toEqual(theirs);
    expect(ours.spec.cluster.config).toEqual({ audience: 'ours' });
  });

  test('runs once for many requests, and again when its token is refused or has expired', async () => {
    const { token } = cluster.embedded.access;
    const { exec, runs, issue } = plugin('renewed', { token: 'revoked', expirationTimestamp: '2999-01-01T00:00:00Z' });
    const client = await connect(exec);
    await client.connection.session();
    issue({ token, expirationTimestamp: new Date(Date.now() + 3_600_000).toISOString() });
    const runsAfterRequests = async () =>
      (await Promise.all([1, 2, 3].map(() => client.get(DEFAULT)))) && runs().length;
    expect([await runsAfterRequests(), await runsAfterRequests()]).toEqual([2, 2]);
    issue({ token });
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 7_200_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect([await runsAfterRequests(), await runsAfterRequests()]).toEqual([3, 3]);
  });

  test('may take longer than a request may', async () => {
    const client = await connect(plugin('slow', { token: cluster.embedded.access.token }, { args: ['2.1'] }).exec);
    expect(await client.within({ timeoutMs: 2000 }).get(DEFAULT)).toBeDefined();
  });

  test('shows its prompt', async () => {
    const { exec } = plugin('prompting', {}, { command: 'sh', args: ['-c', 'echo Enter your code >&2'] });
    const script = `const { KubeClient } = await import(process.argv[1]);
      await (await KubeClient.connect({ kubeconfig: process.argv[2] })).get(${JSON.stringify(DEFAULT)}).catch(() => {});`;
    const [loader, client] = ['../support/typescript.js', '../../shared/kube/client.ts'].map(
      (file) => new URL(file, import.meta.url).href,
    );
    const args = ['--import', loader, '--input-type=module', '-e', script, client, kubeconfig('prompt', { exec })];
    expect((await run(process.execPath, args)).stderr).toContain('Enter your code');
  });

  test('that cannot work is named, and its output is not quoted', async () => {
    const failure = async (...args) => (await connect(plugin('faulty', ...args).exec)).get(DEFAULT).catch(String);
    expect(await failure({ token: 'a' }, { interactiveMode: 'Always' })).toContain('needs a terminal');
    expect(await failure({ clientKeyData: 'hunter2' })).toMatch(/^(?!.*hunter2).*faulty printed no ExecCredential/);
    expect(await failure({}, { command: 'false' })).toContain('false ended with code 1');
  });
});

test("impersonation gives the identity that kubectl's does", async () => {
  const file = kubeconfig('other', {
    token: cluster.embedded.access.token,
    as: 'zoë',
    'as-uid': '42',
    'as-groups': ['system:masters', 'a, b'],
    'as-user-extra': { 'example.com/team (main)': ['red', 'blue'] },
  });
  const client = await KubeClient.connect({ kubeconfig: file });
  // A request for a certificate records who made it, in every release.
  const object = {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'who' },
    spec: { request: btoa(CERTIFICATE_REQUEST), signerName: 'example.com/any', usages: ['client auth'] },
  };
  const theirs = await kubectl(
    file,
    'create',
    '--validate=false',
    '--dry-run=server',
    '-ojson',
    '-f',
    save('who.json', object),
  );
  const { spec } = await client.create(object, { dryRun: true });
  expect(spec).toEqual(JSON.parse(theirs).spec);
  expect(spec).toMatchObject({ username: 'zoë', extra: { 'example.com/team (main)': ['red', 'blue'] } });
});

test('plain HTTP works as behind `kubectl proxy`, and carries no credentials', async () => {
  const { server, caFile, token } = cluster.embedded.access;
  const seen = [];
  const front = http.createServer((request, response) => {
    seen.push(request.headers.authorization);
    const options = { ca: readFileSync(caFile), headers: { authorization: `Bearer ${token}` } };
    https.get(server + request.url, options, (answer) => answer.pipe(response));
  });
  const file = kubeconfig('http', { token: 'hunter2' }, { server: `http://${await listening(front)}` });
  await kubectl(file, 'get', '--raw', '/api');
  expect(await (await KubeClient.connect({ kubeconfig: file })).get(DEFAULT)).toBeDefined();
  expect(new Set(seen)).toEqual(new Set([undefined]));
});

describe('a proxy', () => {
  test.each(['HTTPS_PROXY', 'proxy-url'])('in %s carries every request through one tunnel', async (source) => {
    const { server, token } = cluster.embedded.access;
    const tunnel = await startTunnel(new URL(server).port);
    const proxy = `me:p%40ss@${tunnel.host}`;
    const fields = { server: 'https://cluster.invalid:6443', 'tls-server-name': 'kubernetes' };
    const file = kubeconfig(
      'far',
      { token },
      { ...fields, ...(source === 'proxy-url' && { [source]: `http://${proxy}` }) },
    );
    const client = new KubeClient(await Connection.open({ kubeconfig: file }, { [source]: proxy }));
    onTestFinished(() => client.connection.close());
    expect([await client.get(DEFAULT), await client.get(DEFAULT)]).not.toContain(undefined);
    expect(tunnel.requests).toEqual([{ target: 'cluster.invalid:6443', authorization: `Basic ${btoa('me:p@ss')}` }]);
  });

  test.each([
    ['api.example.com', '', true],
    ['localhost', '', false],
    ['127.0.0.2', '', false],
    ['[::1]', '', false],
    ['api.example.com', '*', false],
    ['api.example.com', 'a.org, EXAMPLE.com', false],
    ['notexample.com', 'example.com', true],
    ['example.com', '.example.com', true],
    ['api.example.com', '*.example.com', false],
    ['example.com', 'example.com:443', false],
    ['example.com:6443', 'example.com:443', true],
    ['10.1.2.3', '10.0.0.0/8', false],
    ['11.1.2.3', '10.0.0.0/8,10.0.0.0/99,.3', true],
    ['[fd00::1]:6443', '[fd00::1]:6443', false],
    ['[fd00::1]', 'fd00::/8', false],
  ])('for %s with no_proxy=%s is used: %s', (host, no_proxy, isUsed) => {
    expect(!!proxyFor(new URL(`https://${host}`), { https_proxy: 'proxy:3128', no_proxy })).toBe(isUsed);
  });

  test('that is no URL is refused without its password', () => {
    const find = () => proxyFor(new URL('https://example.com'), { HTTPS_PROXY: 'ftp://me:hunter2@proxy' });
    expect(find).toThrow(/^HTTPS_PROXY must be(?!.*hunter2)/);
  });
});

test('a context that is named never leads to the cluster of the variables or the pod', async () => {
  const env = { STILLPOINT_API_SERVER: 'https://other.invalid', STILLPOINT_API_TOKEN: 't' };
  const access = await loadClusterAccess({ context: 'c' }, { ...env, KUBECONFIG: kubeconfig('named', {}) });
  expect(access.cluster.server).toBe(cluster.embedded.access.server);
  vi.stubEnv('HOME', cluster.embedded.folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(loadClusterAccess({ context: 'c' }, { KUBERNETES_SERVICE_HOST: 'pod.invalid' })).rejects.toThrow(
    'no context "c"',
  );
});

test("tls-server-name may be an address, which must be among the certificate's", async () => {
  const read = async (name) => {
    const file = kubeconfig('by-address', { token: cluster.embedded.access.token }, { 'tls-server-name': name });
    return (await KubeClient.connect({ kubeconfig: file })).get(DEFAULT);
  };
  expect(await read('127.0.0.1')).toMatchObject({ kind: 'Namespace' });
  await expect(read('192.0.2.1')).rejects.toThrow('not for 192.0.2.1');
});
