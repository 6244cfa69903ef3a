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
