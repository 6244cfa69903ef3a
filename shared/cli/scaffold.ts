// Writes a new project from templates/project.
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { UsageError } from '../kube/errors.ts';
import { PACKAGE_ROOT, packageJson } from './package.ts';

const TEMPLATE = path.join(PACKAGE_ROOT, 'templates', 'project');
const TEMPLATE_NAME = 'my-operator';

/** Returns the name of the function. No file is ever overwritten. */
export async function scaffold(folder: string): Promise<string> {
  if (folder === '') throw new UsageError('The name of the folder is empty. For this folder, give a dot.');
  const name = nameAfter(folder);
  const files = { ...(await templateFiles(name)), 'package.json': `${JSON.stringify(projectJson(name), null, 2)}\n` };
  if (existsSync(folder) && !(await stat(folder)).isDirectory())
    throw new UsageError(`${folder} is a file. Name a folder.`);
  const taken = Object.keys(files).filter((file) => existsSync(path.join(folder, file)));
  if (taken.length > 0) throw new UsageError(`${folder} already has ${taken.join(', ')}. Name a new or empty folder.`);
  for (const [file, text] of Object.entries(files)) {
    await mkdir(path.dirname(path.join(folder, file)), { recursive: true });
    await writeFile(path.join(folder, file), text, { flag: 'wx' });
  }
  return name;
}

export function nameAfter(folder: string): string {
  const letters = path.basename(path.resolve(folder)).normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const name = letters
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^[^a-z]+/, '')
    .slice(0, 40)
    .replace(/-$/, '');
  return name || TEMPLATE_NAME;
}

async function templateFiles(name: string): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  for (const file of await readdir(TEMPLATE, { recursive: true })) {
    const source = path.join(TEMPLATE, file);
    if ((await stat(source)).isDirectory()) continue;
    // npm leaves a .gitignore out of a package.
    files[file === 'gitignore' ? '.gitignore' : file] = (await readFile(source, 'utf8')).replaceAll(
      TEMPLATE_NAME,
      name,
    );
  }
  return files;
}

function projectJson(name: string): object {
  const { dependencies, devDependencies, engines } = packageJson;
  return {
    name,
    private: true,
    type: 'module',
    engines,
    scripts: {
      start: 'node scripts/setup.js && stillpoint dev index.ts',
      test: 'node scripts/setup.js && tsc && vitest run',
    },
    dependencies: { stillpoint: originOf(PACKAGE_ROOT), zod: dependencies.zod },
    devDependencies: Object.fromEntries(
      ['@types/node', 'typescript', 'vitest'].map((tool) => [tool, devDependencies[tool]]),
    ),
  };
}

/**
 * Where the copy of Stillpoint in `root` came from, as npm would name it. The project that installed it knows, and npx
 * keeps such a project too. A checkout or a global installation is named by its folder: a bare version might fetch
 * another package from the registry.
 */
export function originOf(root: string): string {
  const [host = root] = root.split(`${path.sep}node_modules${path.sep}`);
  const file = path.join(host, 'package.json');
  const hostJson = host !== root && existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  const origin: string = hostJson.dependencies?.stillpoint ?? hostJson.devDependencies?.stillpoint ?? `file:${root}`;
  if (!origin.startsWith('file:')) return origin;
  const local = path.resolve(host, origin.slice('file:'.length));
  return `file:${existsSync(local) ? local : root}`;
}
