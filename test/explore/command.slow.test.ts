import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { run } from '../../shared/local/cluster/programs.ts';

const SAMPLE = 'templates/project/sample.yaml';

const explore = (file, ...more) =>
  run(process.execPath, ['bin/stillpoint.js', 'explore', file, '-f', SAMPLE, ...more]).catch((error) => error);

test('`stillpoint explore` shows its progress, and exits with 0 if it finds nothing', async () => {
  const { code, stdout, stderr } = await explore('templates/project/index.ts', '--cases', '20');
  expect({ code, stdout }).toEqual({ code: undefined, stdout: 'Greeting default/world: no fault in 20 cases.\n' });
  expect(stderr).toContain('10 of 20 cases');
});

test('it exits with 1 for a fault, and prints the command that replays it', async () => {
  const folder = await mkdtemp(path.join(tmpdir(), 'explore-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = path.join(folder, 'index.ts');
  await writeFile(file, (await readFile('templates/project/index.ts', 'utf8')).replace('spec.salutation', "'Hello'"));
  const { code, stdout } = await explore(file, '--seed', '7');
  expect(code).toBe(1);
  expect(stdout).toContain('fails the oracle "Every field counts", with spec.salutation (seed 7).');
  expect(stdout).toContain(`To replay it: stillpoint explore ${file} -f ${SAMPLE} --seed 7 --cases 1\n`);
});

async function written(files) {
  const folder = await mkdtemp(path.join(tmpdir(), 'explore-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) await writeFile(path.join(folder, name), text);
  return Object.keys(files).map((name) => path.join(folder, name));
}

test('with a sample of each kind, none is called unexplored, and --ignore goes to the kind that has the field', async () => {
  const [file, samples] = await written({
    'index.ts': `
      import { defineFunction, defineOperator } from 'stillpoint';
      import * as z from 'zod';
      const of = (name, kind, spec) =>
        defineFunction({ name, resource: { group: 'example.com', version: 'v1', kind, spec }, reconcile: () => ({ children: [] }) });
      const functions = [of('one', 'One', z.object({ note: z.boolean().optional() })), of('two', 'Two', z.object({}))];
      export default defineOperator({ name: 'both', functions });`,
    'samples.yaml': ['One', 'Two']
      .map((kind) => `{ apiVersion: example.com/v1, kind: ${kind}, metadata: { name: a } }`)
      .join('\n---\n'),
  });
  const args = ['bin/stillpoint.js', 'explore', file, '-f', samples, '--ignore', 'spec.note', '--cases', '2'];
  const { stdout } = await run(process.execPath, args);
  expect(stdout).toBe('One default/a: no fault in 2 cases.\nTwo default/a: no fault in 2 cases.\n');
});

test('it refuses a file of only webhooks', async () => {
  const args = ['bin/stillpoint.js', 'explore', 'functions/injector/index.ts', '-f', 'functions/injector/sample.yaml'];
  await expect(run(process.execPath, args)).rejects.toThrow('a webhook cannot be explored');
});

test("a file that reads KUBECONFIG as it loads does not get the user's", async () => {
  const [file] = await written({ 'index.ts': "import fs from 'node:fs'; fs.readFileSync(process.env.KUBECONFIG);" });
  expect((await explore(file)).stderr).toContain('exploring-has-a-kubeconfig-only-inside-a-hook');
});
