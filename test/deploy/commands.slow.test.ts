import { readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { NODE_FLAGS, WATCHER } from '../../shared/deploy/command.ts';
import { SERVICE, TRIGGER } from '../../shared/deploy/installed-kinds.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { useKnativeControllers } from './support/knative.ts';
import { useRegistry } from './support/registry.ts';

const WEBSITE = path.join(ROOT, 'functions/website');
const { folder, write, stillpoint } = useFolder();
const filesIn = (where) =>
  Object.fromEntries(readdirSync(where).map((name) => [name, readFileSync(path.join(where, name), 'utf8')]));
const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

const note = (text) => `
  import { defineFunction } from 'stillpoint';
  import * as z from 'zod';
  export default defineFunction({
    name: 'note',
    resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({}) },
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    reconcile: ({ parent }) => ({
      children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: parent.metadata.name }, data: { text: '${text}' } }],
    }),
  });`;

test('knative/ is current; if it is not, run `npm run knative`', async () => {
  const fresh = path.join(folder, 'knative');
  await run(process.execPath, ['scripts/knative.js', fresh], { cwd: ROOT });
  expect(filesIn(path.join(ROOT, 'knative'))).toEqual(filesIn(fresh));
});

test('undeploy takes a name for a name, though a folder without a function has it too', async () => {
  write('blog/notes.txt', '');
  expect((await stillpoint(['undeploy', 'blog', '-n', 'ops'])).stderr).toContain('No cluster is configured');
});

describe('manifests', () => {
  const manifests = (...flags) => stillpoint(['manifests', WEBSITE, '--namespace', 'ops', ...flags]);

  test('takes a registry and namespaces as people type them', async () => {
    const clean = await manifests('--registry', 'registry.example/acme', '--watch', 'a,b');
    expect(clean).toMatchObject({ code: 0, stderr: '' });
    expect(await manifests('--registry', 'registry.example/acme/', '--watch', 'b, a,', '--watch', 'a')).toEqual(clean);
  });

  test('for Deno, says on standard error what the app must be given', async () => {
    const { stdout, stderr } = await manifests('--target', 'deno', '--url', 'https://site.example');
    const [trigger] = objectsIn(stdout).filter(({ kind }) => kind === 'Trigger');
    expect(stderr).toContain(`STILLPOINT_AUTH_AUDIENCE=${trigger.spec.subscriber.audience}\n`);
    expect(stderr).toContain('Secret ops/website-token');
  });

  test.each([
    [[], 'Give --registry'],
    [['--registry', 'https://registry.example'], 'without a scheme'],
    [['--registry', 'registry.example', '--watch', ''], 'leave the option out to watch all'],
    [['--registry', 'registry.example', '--dead-letter-sink', 'dead'], 'a whole URL'],
    [['--target', 'deno'], 'needs --url'],
    [['--registry', 'registry.example', '--target', 'kubernetes', '--oidc'], "--oidc is about Knative's events"],
  ])('refuses %j', async (flags, message) => {
    expect(await manifests(...flags)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
  });
});

describe('with a cluster and a registry', () => {
  const cluster = useCluster();
  useKnativeControllers(cluster);
  const registry = useRegistry();
  const env = () => ({ KUBECONFIG: cluster.kubeconfig, PATH: path.dirname(registry.program) });
  const imageFlags = () => ['--registry', `${registry.host}/acme`, '--base', registry.base];
  const pushes = () => registry.log.match(/ (PUT|POST|PATCH) /g).length;

  test('kubectl applies knative/, and an overlay can name the images', async () => {
    const ours = path.join(ROOT, 'knative');
    await cluster.kubectl(['apply', '-k', ours]);
    const services = await cluster.client.list(SERVICE, { namespace: 'stillpoint' });
    const working = readdirSync(path.join(ROOT, 'functions')).filter((name) => name !== 'injector');
    expect(services.map(({ metadata }) => metadata.name)).toEqual(working);

    const images = [{ name: 'registry.example/stillpoint/website', newName: 'registry.example/mine' }];
    const resources = [path.relative(path.join(folder, 'overlay'), ours)];
    const overlay = path.dirname(write('overlay/kustomization.yaml', JSON.stringify({ resources, images })));
    await cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-k', overlay]);
    const website = await cluster.client.get({ ...SERVICE, namespace: 'stillpoint', name: 'website' });
    expect(website.spec.template.spec.containers[0].image).toBe('registry.example/mine:latest');

    // What kubectl installed is an installation like any other.
    const { stdout } = await stillpoint(['undeploy', 'website', '-n', 'stillpoint', '--dry-run'], { env: env() });
    expect(stdout).toContain('would delete Service stillpoint/website');
  });

  test('build pushes the bundle on the base image, for each platform that both know', async () => {
    const built = await stillpoint(['build', WEBSITE, '--out', 'site', '--tag', '1.0', ...imageFlags()], {
      env: env(),
    });
    const tagged = `${registry.host}/acme/website:1.0`;
    expect(built.stdout).toBe(`${registry.host}/acme/website@${await registry.crane('digest', tagged)}\n`);
    const { manifests } = JSON.parse(await registry.crane('manifest', tagged));
    expect(manifests.map(({ platform }) => platform.architecture)).toEqual(['amd64', 'arm64']);
    expect(JSON.parse(await registry.crane('config', tagged)).config).toMatchObject({
      Entrypoint: ['/nodejs/bin/node'],
      Cmd: [...NODE_FLAGS, '/app/main.mjs'],
      WorkingDir: '/app',
      User: '65532:65532',
    });
    await registry.crane('export', tagged, path.join(folder, 'image.tar'));
    await run('tar', ['-xf', 'image.tar'], { cwd: folder });
    expect(filesIn(path.join(folder, 'app'))).toEqual({
      ...filesIn(path.join(folder, 'site')),
      [WATCHER]: expect.anything(),
    });
    expect(readFileSync(path.join(folder, 'from-base'), 'utf8')).toBe('hello');

    const elsewhere = ['build', WEBSITE, '--registry', `${registry.host}/other`, '--base', registry.base];
    expect((await stillpoint(elsewhere, { env: env() })).stdout.split('@')[1]).toBe(built.stdout.split('@')[1]);
  });

  test('shipped files are in the image under their whole names, and any user can read them', async () => {
    const name = `${'long-'.repeat(25)}é.yaml`;
    write(`cargo/data/${name}`, 'shipped');
    write('cargo/index.ts', `${note('')} export const data = new URL('data/', import.meta.url);`);
    const { stdout: image } = await stillpoint(['build', 'cargo', ...imageFlags()], { env: env() });
    await registry.crane('export', image.trim(), path.join(folder, 'cargo/image.tar'));
    await run('tar', ['-xpf', 'image.tar'], { cwd: path.join(folder, 'cargo') });
    const modeOf = (file) => statSync(path.join(folder, 'cargo/app', file)).mode & 0o777;
    expect(['.', 'files', 'files/data', `files/data/${name}`].map(modeOf)).toEqual([0o755, 0o755, 0o755, 0o644]);
  });

  test('a missing base image, or a missing crane, is named', async () => {
    const build = (base, variables) =>
      stillpoint(['build', WEBSITE, '--registry', registry.host, '--base', base], { env: variables });
    expect((await build(`${registry.host}/base:none`, env())).stderr).toMatch(
      /^error: crane digest failed: .*none.*\n$/,
    );
    expect((await build(registry.base, { PATH: folder })).stderr).toMatch(/^error: Images are made with crane.*\n$/);
  });

  test('deploy pins the image, is silent the second time, shows a change, and undeploy takes it all back', async () => {
    const deploy = (...flags) =>
      stillpoint(['deploy', 'note.ts', '-n', 'ops', ...imageFlags(), ...flags], { env: env() });
    const service = () => cluster.client.get({ ...SERVICE, namespace: 'ops', name: 'note' });
    write('note.ts', note('one'));
    expect(await deploy()).toMatchObject({
      code: 0,
      stderr: '',
      stdout: expect.stringMatching(/created Service ops\/note.*\nDone: \d+ changes.\n$/s),
    });
    const first = await service();
    const { image } = first.spec.template.spec.containers[0];
    expect(image).toBe(`${registry.host}/acme/note@${await registry.crane('digest', image)}`);

    const pushed = pushes();
    expect(await deploy()).toEqual({ code: 0, stderr: '', stdout: 'Nothing to change.\n' });
    write('note.ts', note('two'));
    expect((await deploy('--dry-run')).stdout).toMatch(
      /^would push .*\nwould update Service ops\/note\n.*STILLPOINT_RELEASE.*: "\*\*\*" -> "\*\*\*"\n.*\.image: .* -> .*\nwould start a sweep\n1 change planned, none made.\n$/,
    );
    expect(pushes()).toBe(pushed);
    expect(await service()).toEqual(first);
    expect((await deploy()).stdout).toMatch(
      /\nA rollout of note has begun.*\nFollow it with: stillpoint rollout status note.ts --namespace ops\n$/,
    );
    // It finds the namespace by the operator's account, and so has nothing to warn of.
    expect(await stillpoint(['rollout', 'pause', 'note.ts'], { env: env() })).toMatchObject({ code: 0, stderr: '' });
    const state = () =>
      cluster.client.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'ops', name: 'note-rollout' });
    const undeploy = () => stillpoint(['undeploy', 'note.ts', '-n', 'ops'], { env: env() });
    const paused = await state();
    expect((await undeploy()).stderr).toContain(
      'is paused, and stays so for the next install. To forget it: kubectl delete configmap note-rollout -n ops',
    );
    await deploy();
    expect([paused.data.state, await state()]).toEqual([expect.stringContaining('"isPaused":true'), paused]);

    await stillpoint(['rollout', 'resume', 'note.ts'], { env: env() });
    expect(await undeploy()).toMatchObject({ code: 0, stderr: '' });
    expect([await service(), await state()]).toEqual([undefined, undefined]);
    expect(await cluster.client.list(TRIGGER, { namespace: 'ops' })).toEqual([]);
  });
});
