import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';
import { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { listen } from '../../shared/local/knative/wire.ts';
import { until } from '../support/until.ts';

async function processes() {
  const { stdout } = await run('ps', ['-A', '-o', 'pid=,ppid=,pgid=,stat=']);
  const rows = stdout
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/));
  return rows.filter(([, , , state]) => !state.startsWith('Z')).map(([pid, parent, group]) => ({ pid, parent, group }));
}

test('no process and no file outlives a parent that is killed', async () => {
  const module = new URL('../../dist/local/cluster/embedded-cluster.js', import.meta.url).href;
  const code = `const { EmbeddedCluster } = await import(${JSON.stringify(module)});
    process.stdout.write((await EmbeddedCluster.start({ controllerManager: true })).folder);`;
  const parent = spawn(process.execPath, ['--input-type=module', '-e', code], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void parent.kill('SIGKILL'));
  const folder = String((await once(parent.stdout, 'data'))[0]);
  const groups = (await processes()).filter((each) => each.parent === String(parent.pid)).map(({ group }) => group);
  expect(groups).toHaveLength(4);
  expect(existsSync(folder)).toBe(true);

  parent.kill('SIGKILL');
  await until(async () => (await processes()).every(({ group }) => !groups.includes(group)));
  expect(existsSync(folder)).toBe(false);
});

test('a port that is taken is given up for another, and stopping removes the data', async () => {
  const squatter = await listen(() => new Response());
  onTestFinished(() => squatter.close());
  const { port } = new URL(squatter.url);
  const cluster = await EmbeddedCluster.start({ port: Number(port), controllerManager: false });
  onTestFinished(() => cluster.stop());
  expect(new URL(cluster.access.server).port).not.toBe(port);
  expect(await cluster.client.get({ apiVersion: 'v1', kind: 'Namespace', name: 'default' })).toBeDefined();

  await cluster.stop();
  expect(existsSync(cluster.folder)).toBe(false);
});

test('a program that exits is named, with its last output', async () => {
  const assets = mkdtempSync(path.join(tmpdir(), 'assets-'));
  onTestFinished(() => rmSync(assets, { recursive: true }));
  symlinkSync((await findBinaries()).apiServer, path.join(assets, 'kube-apiserver'));
  writeFileSync(path.join(assets, 'etcd'), '#!/bin/sh\necho no space left; exit 1\n', { mode: 0o755 });
  await expect(EmbeddedCluster.start({ env: { KUBEBUILDER_ASSETS: assets } })).rejects.toThrow(
    'etcd exited. Its last output:\nno space left',
  );
});
