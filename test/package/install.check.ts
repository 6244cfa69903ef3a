import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { ROOT, useFolder } from '../cli/support.ts';
import { tool } from '../support/tools.ts';

const { folder, write } = useFolder();

// Under `npm run`, these would point the new project at the checkout and its tools.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(config_local_prefix|package|lifecycle)|VITEST)/.test(name)),
);
env.PATH = env.PATH.split(path.delimiter)
  .filter((entry) => !entry.includes('node_modules'))
  .join(path.delimiter);
Object.assign(env, { NO_COLOR: '1', npm_config_prefer_offline: 'true', npm_config_audit: 'false' });

async function run(cwd, command, ...args) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

async function packed() {
  const name = (await run(ROOT, 'npm', 'pack', '--silent', '--pack-destination', folder)).trim();
  return `file:${path.join(folder, name)}`;
}

/** A repository of the files as they are now, committed or not. */
async function committed() {
  const repository = path.join(folder, 'repository');
  const files = (await run(ROOT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split('\0');
  for (const file of files.filter((name) => name && existsSync(path.join(ROOT, name)))) {
    cpSync(path.join(ROOT, file), path.join(repository, file));
  }
  await run(repository, 'git', 'init');
  await run(repository, 'git', 'add', '.');
  await run(
    repository,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '-qm',
    'Snapshot',
  );
  return `git+${pathToFileURL(repository)}`;
}

test.each([
  ['npm pack', packed],
  ['a git URL', committed],
])('installed from %s, it writes a project that runs, tests, builds and is typed', async (name, publish) => {
  const origin = await publish();
  const project = path.join(folder, `from ${name}`);
  mkdirSync(project);
  // As the tutorial begins.
  await run(project, 'npx', '--yes', `--package=${origin.replace(/^file:/, '')}`, 'stillpoint', 'new', '.');
  expect(JSON.parse(readFileSync(path.join(project, 'package.json'), 'utf8')).dependencies.stillpoint).toBe(origin);

  expect(await run(project, 'npm', 'start', '--', '--once')).toMatch(/created ConfigMap \S*world/);
  expect(await run(project, 'npm', 'test')).toContain('3 passed');
  await run(project, 'node_modules/.bin/stillpoint', 'build', 'index.ts', '--out', 'dist');
  // With no cluster to find, the bundle gets as far as saying so.
  await expect(run(folder, 'env', 'KUBECONFIG=absent', 'node', path.join(project, 'dist/main.mjs'))).rejects.toThrow(
    'The kubeconfig absent does not exist',
  );

  const index = path.join(project, 'index.ts');
  writeFileSync(index, readFileSync(index, 'utf8').replace(' data:', ' dtaa:'));
  await expect(run(project, 'node_modules/.bin/tsc')).rejects.toThrow('ConfigMap.dtaa is not a known field');
});

test.each([
  ['npm pack', packed],
  ['a checkout', async () => `file:${ROOT}`],
])('installed from %s, its project works with pnpm, and has a valid workflow', async (name, publish) => {
  const host = path.dirname(write(`pnpm ${name} host/package.json`, '{}'));
  const project = path.join(folder, `pnpm ${name}`);
  await run(host, 'npm', 'install', 'pnpm@10', await publish());
  await run(host, 'node_modules/.bin/stillpoint', 'new', project);
  const withPnpm = (...args) => run(project, 'env', `PATH=${host}/node_modules/.bin:${env.PATH}`, ...args);

  expect(await withPnpm('pnpm', 'start', '--once')).toMatch(/created ConfigMap \S*world/);
  // As the workflow does.
  await withPnpm('pnpm', 'install', '--frozen-lockfile');
  utimesSync(path.join(project, 'package.json'), new Date(), new Date());
  expect(await withPnpm('npm', 'test')).toContain('3 passed');
  await withPnpm('npx', '--no', '--', 'stillpoint', 'build', 'index.ts', '--out', 'dist');
  const records = ['pnpm-lock.yaml', 'package-lock.json', 'node_modules/.package-lock.json'];
  expect(records.filter((file) => existsSync(path.join(project, file)))).toEqual(['pnpm-lock.yaml']);

  const actionlint = await tool('actionlint');
  await run(project, actionlint, '.github/workflows/ci.yaml');
});
