import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { run } from '../../shared/local/cluster/programs.ts';
import { ROOT, useFolder } from '../cli/support.ts';
import { useCluster } from '../support/cluster.ts';
import { until } from '../support/until.ts';

const { folder, write } = useFolder();

const source = ({ spec = '', owns = '', body = '', children = '' } = {}) => `
import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';
import { greet } from './greet.ts';

export default defineFunction({
  name: 'note',
  resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ who: z.string(), ${spec} }) },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }, ${owns}],
  reconcile({ parent: { metadata: { name }, spec } }) {
    ${body}
    return { children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { text: greet(spec.who) } }, ${children}] };
  },
});`;

const greet = (word: string) => `export const greet = (who: string) => '${word}, ' + who;`;
const sample = (spec: string, name = 'first') =>
  `apiVersion: example.com/v1\nkind: Note\nmetadata: {name: ${name}}\nspec: {${spec}}\n`;

function project(name: string, parts = {}, spec = 'who: you') {
  write(`${name}/index.ts`, source(parts));
  write(`${name}/greet.ts`, greet('Hello'));
  write(`${name}/sample.yaml`, sample(spec));
  return name;
}

function dev(args: string[], extra = {}) {
  const version =
    process.env.K8S_VERSION && !args.includes('--context') ? ['--kubernetes-version', process.env.K8S_VERSION] : [];
  const env = { ...process.env, KUBECONFIG: path.join(folder, 'no-such-kubeconfig'), ...extra };
  const child = spawn(process.execPath, [path.join(ROOT, 'bin/stillpoint.js'), 'dev', ...args, ...version], {
    cwd: folder,
    env,
  });
  let output = '';
  let read = 0;
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  return {
    child,
    ended: once(child, 'close').then(([code]) => ({ code, output })),
    /** What it has printed since the last call, once that matches. */
    async prints(pattern: RegExp) {
      await until(() => pattern.test(output.slice(read))).catch(() => expect(output.slice(read)).toMatch(pattern));
      const news = output.slice(read);
      read = output.length;
      return news;
    },
  };
}

describe('a session', () => {
  let session: ReturnType<typeof dev>;
  let line: string;
  const kubectl = async (args: string) =>
    (await run('sh', ['-c', `${line.split(' get ')[0]} --cache-dir "$0" ${args}`, path.join(folder, 'cache')])).stdout;
  const text = () => kubectl("get configmap first -o 'jsonpath={.data.text}'");
  const STILL = 'All is still\\.\\n';

  beforeAll(() => {
    write(`${project('all/my note')}/index.ts`, 'export default {');
    session = dev(['all', '--simulate-ready']);
  });
  afterAll(() => void session.child.kill('SIGKILL'));

  test('starts though the function does not compile, and applies its sample once it does', async () => {
    await session.prints(/index\.ts does not compile.*Kubernetes 1\.\d+/s);
    project('all/my note');
    const output = await session.prints(/kubectl .*\n/);
    expect(output).toMatch(
      /Note default\/first: created ConfigMap first\n.*All is still\.\n {2}Note default\/first is Synced and Ready/,
    );
    line = output.trim().split('\n').at(-1);
    expect((await run('sh', ['-c', line], { env: { PATH: process.env.PATH, HOME: folder } })).stdout).toContain(
      'first',
    );
  });

  test('reports what kubectl causes', async () => {
    await kubectl(`patch note first --type merge -p '{"spec":{"who":"me"}}'`);
    await session.prints(RegExp(`updated ConfigMap first \\(data.text\\)\\n.*${STILL}`));
  });

  test('reloads an imported file, and keeps what was done with kubectl', async () => {
    write('all/my note/greet.ts', greet('Goodbye'));
    await session.prints(RegExp(`reloaded.*updated ConfigMap first.*${STILL}`, 's'));
    expect(await text()).toBe('Goodbye, me');
  });

  test('shows a compile error, and goes on with the last good function', async () => {
    write('all/my note/greet.ts', 'export const greet = (;');
    await session.prints(/does not compile.*greet\.ts:1:22/s);
    await kubectl('delete configmap first');
    await session.prints(RegExp(`created ConfigMap first.*${STILL}`, 's'));
    write('all/my note/greet.ts', greet('Hello'));
    await session.prints(RegExp(`updated ConfigMap first.*${STILL}`, 's'));
  });

  test("points at the author's line, once, and survives a forgotten promise", async () => {
    write(
      'all/my note/index.ts',
      source({ body: "void Promise.reject(new Error('forgotten')); throw new Error('oops');" }),
    );
    const output = await session.prints(/Note default\/first is not Synced \(FunctionError\): oops/);
    expect(
      output.match(/error: Note default\/first: oops\n +at .*my note\/index\.ts:11:\d+\)\n(?! +at)/g),
    ).toHaveLength(1);
    expect(output).toContain('forgotten');
  });

  test('takes a new field and a new kind of child, and labels what it simulates', async () => {
    const claim = "{ apiVersion: 'v1', kind: 'PersistentVolumeClaim'";
    const wanted = "spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: spec.size } } }";
    write('all/my note/sample.yaml', sample('who: you, size: 1Gi'));
    await session.prints(/error: all\/my note\/sample\.yaml:1: .*size/);
    write(
      'all/my note/index.ts',
      source({
        spec: 'size: z.string().optional()',
        owns: `${claim} }`,
        children: `spec.size && ${claim}, metadata: { name }, ${wanted} }`,
      }),
    );
    await session.prints(/simulated: PersistentVolumeClaim default\/first is ready.*is Synced and Ready/s);
  });

  test('removes its cluster when it is interrupted', async () => {
    const kubeconfig = /--kubeconfig (\S+)/.exec(line)[1];
    expect(existsSync(kubeconfig)).toBe(true);
    session.child.kill('SIGINT');
    expect((await session.ended).code).toBe(0);
    expect(existsSync(kubeconfig)).toBe(false);
  });
});

describe('--once', () => {
  test('exits with 0 for the functions that come with Stillpoint', async () => {
    const { code, output } = await dev([path.join(ROOT, 'functions'), '--simulate-ready', '--once']).ended;
    expect(output).toMatch(/All is still.*Website default\/hello is Synced/s);
    expect(output).not.toMatch(/error:|warning:/);
    expect(code).toBe(0);
  });

  test('runs the Deployment host with --target kubernetes, beside an operator of webhooks alone', async () => {
    const files = ['website', 'injector'].map((name) => path.join(ROOT, 'functions', name));
    const { code, output } = await dev([...files, '--target', 'kubernetes', '--simulate-ready', '--once']).ended;
    expect(output).toMatch(/the webhook sidecar changed.*All is still.*Website default\/hello is Synced and Ready/s);
    expect(output).not.toMatch(/error:|warning:/);
    expect(code).toBe(0);
  });

  test('fails with the reason for a sample that is not Synced', async () => {
    const name = project('refusing', {
      body: "if (spec.who === 'nobody') throw new PermanentError('Name somebody.');",
    });
    const { code, output } = await dev([name, '--once', '-f', write('other.yaml', sample('who: nobody', 'other'))])
      .ended;
    expect(output).toContain('error: Note default/other is not Synced (Refused): Name somebody.');
    expect(output).not.toContain('first');
    expect(code).toBe(1);
  });

  test.each([
    [['missing.ts'], 'missing.ts does not exist'],
    [['empty'], 'There is no index.ts in empty, nor'],
    [['plain', '-f', 'missing.yaml'], 'missing.yaml does not exist'],
    [['plain', '--kubeconfig', 'config'], 'Name its context with --context'],
    [['plain', '--context', ''], '--context is empty'],
    [['plain', '--context', 'a', '--simulate-ready'], 'are for the embedded cluster'],
  ])('refuses %j before any cluster starts', async (args, message) => {
    project('plain');
    write('empty/readme', '');
    const { code, output } = await dev([...args, '--once']).ended;
    expect(output).toMatch(/^error: [^\n]*\n$/);
    expect(output).toContain(message);
    expect(code).toBe(1);
  });
});

describe('a cluster that is named by its context', () => {
  const cluster = useCluster();

  test('gets the CRD and the named samples, in one namespace, and nothing else', async () => {
    const { client, kubeconfig, kubectl } = cluster;
    const namespace = await cluster.namespace();
    const everything = () => kubectl(['get', 'namespaces,serviceaccounts,clusterroles,notes', '-A', '-o', 'name']);
    const args = [project('real'), '--once', '--context', 'stillpoint', '-n', namespace];
    const env = { KUBECONFIG: kubeconfig, STILLPOINT_API_SERVER: 'not to be used' };
    expect(await dev(args, env).ended).toMatchObject({
      code: 0,
      output: expect.stringContaining('There are no parents'),
    });
    expect(await kubectl(['get', 'crds', '-o', 'jsonpath={.items[*].metadata.name}'])).toBe('notes.example.com');
    expect(await everything()).not.toMatch(/stillpoint|note/);

    await kubectl(['apply', '-f', '-'], sample('who: bystander', 'elsewhere'));
    expect((await dev([...args, '-f', 'real/sample.yaml'], env).ended).code).toBe(0);
    const children = await client.list(
      { apiVersion: 'v1', kind: 'ConfigMap' },
      { selector: 'stillpoint.dev/function' },
    );
    expect(children.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`)).toEqual([`${namespace}/first`]);
  });

  test('is refused where a deployed copy has the same parents', async () => {
    const [namespace, elsewhere] = [await cluster.namespace(), await cluster.namespace()];
    const labels = { 'stillpoint.dev/serves': 'note' };
    const env = [{ name: 'STILLPOINT_WATCH_NAMESPACES', value: `other,${namespace}` }];
    const template = { metadata: { labels }, spec: { containers: [{ name: 'real', image: 'real:1', env }] } };
    await cluster.client.create({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace, name: 'real', labels },
      spec: { selector: { matchLabels: labels }, template },
    });
    const run = (where) =>
      dev([project('real'), '--once', '--context', 'stillpoint', '-n', where], { KUBECONFIG: cluster.kubeconfig })
        .ended;
    expect(await run(namespace)).toMatchObject({ code: 1, output: expect.stringContaining('for the same parents') });
    expect((await run(elsewhere)).code).toBe(0);
  });

  test('must exist', async () => {
    const { code, output } = await dev([project('real'), '--context', 'prod'], { KUBECONFIG: cluster.kubeconfig })
      .ended;
    expect(output).toContain('no usable context "prod"');
    expect(code).toBe(1);
  });
});

test('an operator runs as one, and is reloaded when a file that it ships is saved', async () => {
  write(`${project('whole')}/note.ts`, source());
  write('whole/words.txt', 'one');
  write(
    'whole/greet.ts',
    `import { readFileSync } from 'node:fs';
    export const greet = () => readFileSync(new URL('words.txt', import.meta.url), 'utf8');`,
  );
  write(
    'whole/index.ts',
    `import { defineFunction, defineOperator } from 'stillpoint';
    import note from './note.ts';
    const idle = defineFunction({ name: 'idle', resource: { apiVersion: 'v1', kind: 'Secret' }, reconcile() {} });
    export default defineOperator({ name: 'whole', functions: [idle, note] });`,
  );
  const session = dev(['whole']);
  onTestFinished(() => session.child.kill('SIGINT') && session.ended);
  await session.prints(/created ConfigMap \S*first.*All is still/s);
  write('whole/words.txt', 'two');
  await session.prints(/reloaded whole.*updated ConfigMap \S*first/s);
});
