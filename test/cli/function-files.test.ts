import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { packageJson } from '../../shared/cli/package.ts';
import { originOf } from '../../shared/cli/scaffold.ts';
import { loadFunction } from '../../shared/files/load-function.ts';
import { ROOT, useFolder } from './support.ts';

const { folder, write, stillpoint } = useFolder();

const source = (name = "'note'", before = '') => `import { defineFunction } from 'stillpoint';
import * as z from 'zod';
${before}
export default defineFunction({
  name: ${name},
  resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ text: z.string() }) },
  reconcile() {},
});`;

test('a function is loaded afresh after a change, and names its files', async () => {
  const index = write('my note #1/index.ts', source('name', "import { name } from './name.ts';"));
  const helper = write('my note #1/name.ts', "export const name: string = 'first';");
  expect(await loadFunction(path.dirname(index))).toMatchObject({
    operator: { name: 'first' },
    sources: [index, helper],
  });
  write('my note #1/name.ts', 'export const name = ;');
  await expect(loadFunction(index)).rejects.toMatchObject({ sources: [index, helper] });
  write('my note #1/name.ts', "export const name = 'second';");
  expect((await loadFunction(index)).operator.name).toBe('second');
});

test("the author's own zod and CommonJS packages are used", async () => {
  write(
    'own/node_modules/zod/index.js',
    `export * from ${JSON.stringify(path.join(ROOT, 'node_modules/zod/index.js'))}; export const mine = 'my';`,
  );
  write('own/node_modules/old/index.js', "exports.suffix = require('path').basename('/a/note');");
  const file = write('own/index.ts', source("z.mine + '-' + suffix", "import { suffix } from 'old';"));
  expect(await loadFunction(file)).toMatchObject({ operator: { name: 'my-note' }, sources: [file] });
});

test.each([
  ['a missing file', undefined, 'bad.ts does not exist'],
  ['a compile error', 'const a = ;', /does not compile.*Unexpected ";".*bad.ts:1:10/s],
  ['a missing import', "import 'left-pad';", 'Could not resolve "left-pad"'],
  ['no default export', 'export const a = 1;', 'bad.ts has no default export'],
  ['another default export', 'export default {};', 'is not a Stillpoint function'],
  ['a wrong definition', source("'Note'"), 'bad.ts: defineFunction: name is "Note"'],
  ['a throw while loading', source("'a'", "throw new Error('no token');"), /Error: no token\n +at .*bad.ts:3:7\)?\n$/],
])('%s is explained without our stack', async (_, text, message) => {
  if (text) write('bad.ts', text);
  const { code, stdout, stderr } = await stillpoint(['crd', 'bad.ts']);
  expect([code, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/ at .*(dist|node:)/);
});

describe('a function with side effects', () => {
  const commands = ['crd busy.ts', 'render busy.ts -f - -o json', 'manifests busy.ts -n ops --registry r.example'];
  const input = '{ apiVersion: example.com/v1, kind: Note, metadata: { name: a }, spec: { text: hi } }';

  test.each(commands)('%s keeps its logs out of the output, and ends though a timer is left', async (command) => {
    write('busy.ts', source(undefined, "console.log('chatter'); setTimeout(() => process.exit(9), 20_000);"));
    const { code, stdout, stderr } = await stillpoint(command.split(' '), { input });
    expect([code, stderr]).toEqual([0, expect.stringContaining('chatter')]);
    expect(stdout).toContain('apiVersion');
    expect(stdout).not.toContain('chatter');
  });
});

test('--version answers, and every command has examples in its help', async () => {
  expect((await stillpoint(['--version'])).stdout).toBe(`${packageJson.version}\n`);
  const { stdout } = await stillpoint(['--help']);
  const commands = [...stdout.matchAll(/^ {2}(?!help|stillpoint)([a-z]+) /gm)].map(([, name]) => name);
  expect(commands).toContain('crd');
  for (const name of commands) expect((await stillpoint([name, '--help'])).stdout, name).toContain('Examples:');
});

describe('new', () => {
  test('writes a project that is named after its folder, and depends on this copy', async () => {
    expect((await stillpoint(['new', 'a/2 Café_Ops'])).stdout).toContain("cd 'a/2 Café_Ops'");
    const project = path.join(folder, 'a/2 Café_Ops');
    expect((await loadFunction(project)).operator.name).toBe('cafe-ops');
    expect(JSON.parse(readFileSync(path.join(project, 'package.json'), 'utf8')).dependencies.stillpoint).toBe(
      `file:${ROOT}`,
    );
    expect(existsSync(path.join(project, '.gitignore'))).toBe(true);
  });

  test('does not take an unset shell variable for this folder', async () => {
    expect(await stillpoint(['new', ''])).toMatchObject({ code: 1, stderr: expect.stringContaining('is empty') });
    expect(existsSync(path.join(folder, 'package.json'))).toBe(false);
  });

  test('overwrites nothing', async () => {
    const file = write('taken/index.ts', 'mine');
    expect(await stillpoint(['new', 'taken'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('already has index.ts'),
    });
    expect([readFileSync(file, 'utf8'), existsSync(path.join(folder, 'taken/package.json'))]).toEqual(['mine', false]);
  });

  test('finds where Stillpoint was installed from', () => {
    const root = path.join(folder, 'host/node_modules/stillpoint');
    const from = (stillpoint) => {
      write('host/package.json', JSON.stringify({ devDependencies: { stillpoint } }));
      return originOf(root);
    };
    const archive = write('stillpoint.tgz', '');
    expect(from('file:../stillpoint.tgz')).toBe(`file:${archive}`);
    expect(from('git+https://example.com/stillpoint.git#v1')).toBe('git+https://example.com/stillpoint.git#v1');
    expect(from('file:../deleted.tgz')).toBe(`file:${root}`);
    expect(from(undefined)).toBe(`file:${root}`);
  });
});
