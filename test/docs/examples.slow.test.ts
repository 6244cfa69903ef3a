import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { useFolder } from '../cli/support.ts';
import { until } from '../support/until.ts';
import { blocksOf, commandsIn, outputOf, project } from './support.ts';

const place = useFolder();
const { write, stillpoint } = place;

test("the tutorial's files and commands give what it shows", { timeout: 600_000 }, async () => {
  const options = await project(place, 'backup');
  const run = [];
  for (const block of blocksOf('tutorial.md')) {
    if (block.file) write(`backup/${block.file}`, block.body);
    for (const { command, pattern } of commandsIn(block)) {
      run.push(command);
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

test('the examples of the API and the recipes compile, and their functions have CRDs', async () => {
  const options = await project(place, 'examples');
  const examples = ['api.md', 'recipes.md']
    .flatMap((page) => blocksOf(page))
    .filter(({ language, body }) => language === 'ts' && body.startsWith('import '));
  write('examples/agent.yaml', '');
  const files = examples.map(({ body }, index) => write(`examples/example-${index}.ts`, body));
  expect(await outputOf('node_modules/.bin/tsc', options)).toBe('');
  const { stdout } = await stillpoint([
    'crd',
    ...files.filter((_, index) => examples[index].body.includes('export default')),
  ]);
  expect(stdout.match(/(?<=^ {4}kind: )\w+/gm)).toEqual([
    'Note',
    'Bucket',
    'Alias',
    'Pinned',
    'Probe',
    'Login',
    'Ring',
    'Agent',
  ]);
});
