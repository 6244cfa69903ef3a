import { exec, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';
import { until } from '../support/until.ts';
import { ROOT, useFolder } from './support.ts';

const { folder, write, stillpoint } = useFolder();

function blocksOf(page) {
  const text = readFileSync(path.join(ROOT, 'docs', page), 'utf8');
  return [...text.matchAll(/^```(\w+) ?(\S*)\n(.*?)^```$/gms)].map(([, language, file, body]) => ({
    language,
    file,
    body,
  }));
}

/** A new project with the checkout's packages linked in. `npm run test:package` covers a real installation. */
async function project(name) {
  await stillpoint(['new', name]);
  const modules = path.join(folder, name, 'node_modules');
  mkdirSync(path.join(modules, '.bin'), { recursive: true });
  const link = (target, ...at) => symlinkSync(path.join(ROOT, target), path.join(modules, ...at));
  link('.', 'stillpoint');
  link('bin/stillpoint.js', '.bin/stillpoint');
  for (const entry of ['zod', 'vitest', '@types', '.bin/tsc', '.bin/vitest']) link(`node_modules/${entry}`, entry);
  write(`${name}/node_modules/.package-lock.json`, '{}');
  const { kubectl = '' } = await findBinaries({});
  const inherited = Object.entries(process.env).filter(([key]) => !/^(npm_|VITEST|FORCE_COLOR)/.test(key));
  const env = {
    ...Object.fromEntries(inherited),
    NO_COLOR: '1',
    PATH: path.dirname(kubectl) + path.delimiter + process.env.PATH,
  };
  return {
    cwd: path.join(folder, name),
    env: { ...env, KUBECONFIG: 'none', KUBECACHEDIR: path.join(folder, 'kubectl') },
  };
}

const outputOf = (command, options) =>
  new Promise((resolve) => exec(`${command} 2>&1`, options, (_, stdout) => resolve(stdout)));

/** An ellipsis stands for any text. */
const toPattern = (shown) =>
  new RegExp(`^${shown.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replace(/…\n?/g, '.*')}$`, 's');

test("the tutorial's files and commands give what it shows", { timeout: 600_000 }, async () => {
  const options = await project('backup');
  const run = [];
  for (const { language, file, body } of blocksOf('tutorial.md')) {
    if (file) write(`backup/${file}`, body);
    for (const [, command, shown] of language === 'console' ? body.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm) : []) {
      run.push(command);
      const pattern = toPattern(shown);
      if (command.startsWith('npm start')) await start(command, options, pattern);
      else {
        const isAsShown = async () => pattern.test(await outputOf(command, options));
        if (command.includes(' status ')) await until(isAsShown).catch(() => {});
        expect(await outputOf(command, options), command).toMatch(pattern);
      }
    }
  }
  expect(run.at(-1)).toBe('npm test');
});

async function start(command, options, pattern) {
  const dev = spawn(command, { ...options, shell: true, detached: true });
  const closed = once(dev, 'close');
  onTestFinished(async () => {
    process.kill(-dev.pid, 'SIGINT');
    await closed;
  });
  let output = '';
  const collect = (chunk) => {
    output += chunk;
  };
  dev.stdout.on('data', collect);
  dev.stderr.on('data', collect);
  await until(() => pattern.test(output)).catch(() => expect(output, command).toMatch(pattern));
  options.env.KUBECONFIG = await until(() => /--kubeconfig (\S+) /.exec(output)?.[1], command);
}

test("the API page's examples compile, and its functions have CRDs", async () => {
  const options = await project('examples');
  const examples = blocksOf('api.md').filter(({ language }) => language === 'ts');
  const files = examples.map(({ body }, index) => write(`examples/example-${index}.ts`, body));
  expect(await outputOf('node_modules/.bin/tsc', options)).toBe('');
  const { stdout } = await stillpoint([
    'crd',
    ...files.filter((_, index) => examples[index].body.includes('export default')),
  ]);
  expect(stdout.match(/(?<=^ {4}kind: )\w+/gm)).toEqual(['Note', 'Ring', 'Bucket', 'Alias']);
});
