import { exec } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';
import { ROOT } from '../cli/support.ts';

/** The code blocks of a page, or of one of its sections. */
export function blocksOf(page, heading = '') {
  const whole = readFileSync(path.join(ROOT, 'docs', page), 'utf8');
  const text = heading ? whole.split('\n## ').find((section) => section.startsWith(`${heading}\n`)) : whole;
  return [...text.matchAll(/^```(\w+) ?(\S*)\n(.*?)^```$/gms)].map(([, language, file, body]) => ({
    language,
    file,
    body,
  }));
}

/** Each command of a console block, with a pattern for its output. An ellipsis stands for any text. */
export const commandsIn = ({ language, body }) =>
  [...(language === 'console' ? body.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm) : [])].map(([, command, shown]) => ({
    command,
    pattern: new RegExp(`^${shown.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replace(/…\n?/g, '.*')}$`, 's'),
  }));

export const outputOf = (command, options) =>
  new Promise((resolve) => exec(`${command} 2>&1`, options, (_, stdout) => resolve(stdout)));

/** A new project with the checkout's packages linked in. `npm run test:package` covers a real installation. */
export async function project({ folder, write, stillpoint }, name) {
  await stillpoint(['new', name]);
  const modules = path.join(folder, name, 'node_modules');
  mkdirSync(path.join(modules, '.bin'), { recursive: true });
  const link = (target, ...at) => symlinkSync(path.join(ROOT, target), path.join(modules, ...at));
  link('.', 'stillpoint');
  link('bin/stillpoint.js', '.bin/stillpoint');
  for (const entry of ['zod', 'yaml', 'vitest', '@types', '.bin/tsc', '.bin/vitest'])
    link(`node_modules/${entry}`, entry);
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
