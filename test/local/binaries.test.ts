import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { type Endpoint, listen } from '../../shared/local/knative/wire.ts';
import { startTunnel } from '../support/tunnel.ts';

let root: string;
let server: Endpoint;
let files: Record<string, Buffer | string>;
let env: NodeJS.ProcessEnv;

const machine = { platform: process.platform, arch: process.arch };

function pretend({ platform, arch }) {
  Object.defineProperties(process, { platform: { value: platform }, arch: { value: arch } });
}

beforeEach(async () => {
  pretend({ platform: 'linux', arch: 'x64' });
  root = mkdtempSync(path.join(tmpdir(), 'binaries with spaces-'));
  files = {};
  server = await listen(({ url }) => {
    const file = files[new URL(url).pathname];
    return new Response(file ?? null, { status: file ? 200 : 404 });
  });
  env = { XDG_CACHE_HOME: path.join(root, 'cache'), STILLPOINT_ENVTEST_INDEX: `${server.url}/index.yaml` };
});

afterEach(() => {
  pretend(machine);
  server.close();
  rmSync(root, { recursive: true });
});

function script(folder: string, name: string, body: string) {
  mkdirSync(path.join(root, folder), { recursive: true });
  writeFileSync(path.join(root, folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path.join(root, folder);
}

function programs(folder: string, version: string) {
  script(folder, 'etcd', '');
  return script(folder, 'kube-apiserver', `echo Kubernetes v${version}`);
}

async function publish(versions: string[]) {
  const releases = {};
  for (const version of versions) {
    programs(`${version}/controller-tools/envtest`, version);
    const name = `envtest-v${version}-${process.platform}-${process.arch.replace('x64', 'amd64')}.tar.gz`;
    await run('tar', ['-czf', name, '-C', version, 'controller-tools'], { cwd: root });
    const bytes = readFileSync(path.join(root, name));
    files[`/${version}`] = bytes;
    const hash = createHash('sha512').update(bytes).digest('hex');
    releases[`v${version}`] = { [name]: { hash, selfLink: `${server.url}/${version}` } };
  }
  files['/index.yaml'] = JSON.stringify({ releases });
}

const cached = () => readdirSync(path.join(root, 'cache/stillpoint'));

describe('programs that are at hand', () => {
  test('come from KUBEBUILDER_ASSETS, whatever their release', async () => {
    env.KUBEBUILDER_ASSETS = programs('assets', '1.29.4');
    expect(await findBinaries({ env })).toMatchObject({ version: '1.29.4', controllerManager: undefined });
  });

  test('are passed over when another release is asked for', async () => {
    env.KUBEBUILDER_ASSETS = programs('assets', '1.30.3');
    expect((await findBinaries({ env, version: 'v1.30' })).version).toBe('1.30.3');
    await expect(findBinaries({ env, version: '1.3' })).rejects.toThrow(
      'KUBEBUILDER_ASSETS: has kube-apiserver 1.30.3',
    );
  });

  test('are passed over when they lack a controller manager that is needed', async () => {
    env.KUBEBUILDER_ASSETS = programs('assets', '1.34.0');
    await expect(findBinaries({ env, controllerManager: true })).rejects.toThrow('has no kube-controller-manager');
  });
});

describe('the envtest archive', () => {
  test('is the newest of its minor release, and is downloaded once', async () => {
    await publish(['1.34.9', '1.34.10', '1.35.0']);
    const progress: string[] = [];
    expect((await findBinaries({ env, onProgress: (line) => progress.push(line) })).version).toBe('1.34.10');
    expect(progress).toEqual([expect.stringContaining(`Downloading ${server.url}/1.34.10`)]);
    files = {};
    expect((await findBinaries({ env })).version).toBe('1.34.10');
  });

  test('comes through the proxy, except from hosts in NO_PROXY', async () => {
    await publish(['1.34.0']);
    const tunnel = await startTunnel(new URL(server.url).port);
    const STILLPOINT_ENVTEST_INDEX = 'http://mirror.invalid:81/index.yaml';
    await findBinaries({ env: { ...env, STILLPOINT_ENVTEST_INDEX, http_proxy: tunnel.host, NO_PROXY: '127.0.0.1' } });
    expect(tunnel.requests).toEqual([{ target: 'mirror.invalid:81' }]);
  });

  test('is not unpacked when its checksum differs', async () => {
    await publish(['1.34.0', '1.35.0']);
    files['/1.34.0'] = files['/1.35.0'];
    await expect(findBinaries({ env })).rejects.toThrow('does not match its checksum');
    expect(cached()).toEqual([]);
  });

  test('can be installed by many at once', async () => {
    await publish(['1.34.0']);
    const found = await Promise.all([1, 2, 3, 4].map(() => findBinaries({ env })));
    expect(found.map(({ version }) => version)).toEqual(Array(4).fill('1.34.0'));
    expect(cached()).toEqual(['envtest-1.34']);
  });

  test('is used when micromamba fails half way', async () => {
    await publish(['1.34.0']);
    env.PATH = script('path', 'micromamba', '/bin/mkdir -p "$5/bin"; echo tried >> "$0.log"; exit 1');
    expect((await findBinaries({ env })).apiServer).toContain('envtest-1.34');
    expect(cached()).toEqual(['envtest-1.34']);
    await findBinaries({ env });
    expect(readFileSync(path.join(env.PATH, 'micromamba.log'), 'utf8')).toBe('tried\n');
  });
});

test('with no source, the error says what was tried and what to install', async () => {
  await expect(findBinaries({ env })).rejects.toThrow(/micromamba is not installed.*HTTP 404.*Install micromamba/s);
});

test.each(['darwin', 'linux'])('on %s with Arm, micromamba is neither run nor advised', async (platform) => {
  pretend({ platform, arch: 'arm64' });
  await expect(findBinaries({ env, controllerManager: true })).rejects.toThrow(/^(?!.*micromamba).*Leave out/s);
  await publish(['1.34.0']);
  env.PATH = script('path', 'micromamba', 'echo tried > "$0.log"');
  expect((await findBinaries({ env })).apiServer).toContain('envtest-1.34');
  expect(readdirSync(env.PATH)).toEqual(['micromamba']);
});

test.each(['latest', '1.34.3', '../1.34', ''])('%j is refused as a release', async (version) => {
  await expect(findBinaries({ env, version })).rejects.toThrow('is not a minor release');
});
