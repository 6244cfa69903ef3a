import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { loadFunction } from '../../shared/files/load-function.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { useFolder } from '../cli/support.ts';

const { folder, write, stillpoint } = useFolder();

const source = (before) => `import { defineFunction } from 'stillpoint';
import * as z from 'zod';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
${before}
export default defineFunction({
  name: 'note',
  resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({}) },
  reconcile() {},
});`;

const shippedIn = (out) =>
  readdirSync(path.join(folder, out), { recursive: true }).filter((name) => /^files.*\./.test(name));

test('files are found in the same way when loaded and, far from their sources, when built', async () => {
  write('src/common/up.txt', 'up');
  write('src/app/a b#é.txt', 'odd');
  write('src/app/lib/near.txt', 'near');
  write('src/app/lib/near.ts', "export const near: URL = new URL(\n  './near.txt',\n  import.meta.url,\n);");
  write('src/app/sizes/size-1.txt', 'one');
  write('src/app/sizes/.env', 'hidden');
  write('src/app/all/deep/x.txt', 'deep');
  write('src/app/joined/j.txt', 'joined');
  write('src/app/unnamed.txt', 'unnamed');
  write('src/node_modules/kit/package.json', '{ "name": "kit" }');
  write('src/node_modules/kit/kit.txt', 'kit');
  write('src/node_modules/kit/index.js', 'export const kit = new URL("kit.txt", import.meta.url);');
  write(
    'src/app/index.ts',
    source(`import { near } from './lib/near.ts';
      import { kit } from 'kit';
      // new URL('unnamed.txt', import.meta.url)
      const all = new URL('all/', import.meta.url);
      const size = (n: number) => new URL(\`sizes/size-\${n}.txt\`, import.meta.url);
      const files = [
        near, kit, size(1), new URL('deep/x.txt', all), new URL('../common/up.txt', import.meta.url),
        new URL('a b%23é.txt', import.meta.url), path.join(import.meta.dirname, 'joined', 'j' + '.txt'),
      ];
      console.error(...files.map((file) => readFileSync(file, 'utf8')), ...readdirSync(all), 'import.meta.url');`),
  );
  const found = 'near kit one deep up odd joined deep import.meta.url\n';
  const { code, stderr } = await stillpoint(['build', 'src/app', '--out', 'out']);
  expect([code, stderr.replace(/^wrote .*\n/gm, '')]).toEqual([0, found]);
  expect(shippedIn('out').join()).not.toMatch(/unnamed|\.env/);

  rmSync(path.join(folder, 'src'), { recursive: true });
  const ran = await run(process.execPath, [path.join(folder, 'out/main.mjs')], { env: { KUBECONFIG: 'absent' } }).catch(
    (error) => error,
  );
  expect(ran.stderr).toContain(found);
});

test.each([
  ["new URL('.', import.meta.url)", 'names a folder that holds it'],
  ["new URL('absent.yaml', import.meta.url)", 'names lost/absent.yaml, where there is no file'],
  ["new URL('.env', import.meta.url)", 'names lost/.env, where there is no file to ship. Hidden files are left out.'],
  ['new URL(String(process.env.FILE), import.meta.url)', 'uses its own location in a way that ships no file'],
  ['path.dirname(import.meta.filename)', 'uses its own location in a way that ships no file'],
])('%s ships nothing, and says so', async (expression, warning) => {
  write('lost/.env', 'TOKEN=secret');
  write('lost/index.ts', source(`export const file = ${expression};`));
  expect((await stillpoint(['build', 'lost', '--out', 'lost-out'])).stderr).toContain(`lost/index.ts ${warning}`);
  expect(shippedIn('lost-out')).toEqual([]);
});

test('neither a hidden folder nor a link ships a secret, and a private key stops the build', async () => {
  write('leaky/.kube/config', 'token');
  write('leaky/notes.txt', 'private');
  write('leaky/data/tls.key', '-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBase64');
  write('leaky/data/prod.env', 'TOKEN=secret');
  for (const [name, to] of Object.entries({ 'kube.yaml': '../.kube/config', project: '..', again: '.', self: 'self' }))
    symlinkSync(to, path.join(folder, 'leaky/data', name));
  const files = "[new URL('.kube/config', import.meta.url), new URL('data/', import.meta.url)]";
  write('leaky/index.ts', source(`export const files = ${files};`));
  const build = () => stillpoint(['build', 'leaky', '--out', 'leaky-out']);
  expect(await build()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('leaky/data/prod.env, leaky/data/tls.key would be shipped'),
  });
  for (const name of ['prod.env', 'tls.key']) rmSync(path.join(folder, 'leaky/data', name));
  write('leaky/data/crd.yaml', 'description: It begins with -----BEGIN PRIVATE KEY----- and a line break.');
  expect((await build()).stderr).toContain('names leaky/.kube/config, where there is no file');
  expect(shippedIn('leaky-out')).toEqual(['files/data/crd.yaml']);
});

test('the digest of the code follows its files, and not its folder', async () => {
  write('one/index.ts', source("export const file = new URL('data/', import.meta.url);"));
  const data = write('one/data/a.txt', 'a');
  cpSync(path.join(folder, 'one'), path.join(folder, 'deeper/two'), { recursive: true });
  const digestsOf = async (name) => {
    await stillpoint(['build', name, '--out', 'digest']);
    const [, built] = /build:\s*"([\w-]{12})"/.exec(readFileSync(path.join(folder, 'digest/main.mjs'), 'utf8'));
    return [built, (await loadFunction(path.join(folder, name))).build];
  };
  const first = await digestsOf('one');
  expect(await digestsOf('deeper/two')).toEqual(first);
  write('one/data/a.txt', 'b');
  expect(new Set([...first, ...(await digestsOf('one'))]).size).toBe(4);
  // `dev` reloads when one of these changes.
  expect((await loadFunction(path.join(folder, 'one'))).sources).toEqual(
    expect.arrayContaining([data, path.dirname(data)]),
  );
});

test('a file that an earlier build left is named', async () => {
  write('stray/index.ts', source("export const file = new URL('data/', import.meta.url);"));
  write('stray/data/new.txt', '');
  write('stray-out/files/data/old.txt', '');
  expect((await stillpoint(['build', 'stray', '--out', 'stray-out'])).stderr).toMatch(/old.txt is not of this build/);
});

test('a throw in a module that names a file keeps its line', async () => {
  write('throws.ts', source("readFileSync(new URL('absent.txt', import.meta.url));"));
  expect((await stillpoint(['crd', 'throws.ts'])).stderr).toContain(`${path.join(folder, 'throws.ts')}:5:1`);
});
