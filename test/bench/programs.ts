// Builds what is to be measured.
import { hash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { bundleOf, MAIN } from '../../shared/deploy/bundle/bundle.ts';
import { bundleOptions } from '../../shared/files/bundling.ts';
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { findProgram, run } from '../../shared/local/cluster/programs.ts';

const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));

export const websiteBytes = async () =>
  Buffer.byteLength((await bundleOf(here('../../functions/website/index.ts'), 'knative'))[MAIN]);

/** @param readable Not minified, so that a profile has names. */
export async function buildFunction(name: string, folder: string, readable: boolean) {
  const outfile = path.join(folder, `${name}.mjs`);
  const contents = `import fn from './${name}.ts'; import { main } from '../../shared/runtime/bundle-entry.ts'; await main(fn, {});`;
  if (readable) await build({ ...bundleOptions, stdin: { contents, resolveDir: here('.') }, outfile });
  else await writeFile(outfile, (await bundleOf(here(`${name}.ts`), 'knative'))[MAIN]);
  return outfile;
}

/** Once for each state of its sources. */
export async function buildOperator() {
  const cwd = here('controller-runtime');
  const sources = readdirSync(cwd).map((name) => readFileSync(path.join(cwd, name)));
  const folder = cacheFolder(`bench-operator-${hash('sha256', Buffer.concat(sources)).slice(0, 12)}`);
  await fillOnce(folder, async (draft) => {
    if (!findProgram('go', process.env.PATH))
      throw new Error('controller-runtime needs Go. To go without it: --contenders knative kubernetes');
    console.error('Building the controller-runtime operator ...');
    await run('go', ['build', '-buildvcs=false', '-o', path.join(draft, 'operator'), '.'], { cwd });
  });
  return path.join(folder, 'operator');
}
