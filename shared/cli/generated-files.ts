// The folder that `chart` or `olm` writes, which may hold the user's own files too.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { UsageError } from '../kube/errors.ts';

/** Files without the mark are the user's, and stay as they are. */
export async function replaceGenerated(folder: string, files: Record<string, string>, mark: string): Promise<void> {
  if (folder === '') throw new UsageError('--out is empty. For this folder, give a dot.');
  if (existsSync(folder) && !statSync(folder).isDirectory())
    throw new UsageError(`--out must be a folder, and ${folder} is a file.`);
  const isOurs = (file: string): boolean => readFileSync(file, 'utf8').includes(mark);
  const paths = Object.keys(files).map((name) => path.join(folder, name));
  const taken = paths.filter((file) => existsSync(file) && !isOurs(file));
  if (taken.length > 0) throw new UsageError(`This command did not write ${taken.join(', ')}. Give another --out.`);
  for (const subfolder of new Set(Object.keys(files).map((name) => path.dirname(name)))) {
    const parent = path.join(folder, subfolder);
    await mkdir(parent, { recursive: true });
    // Only in a subfolder would a file of an earlier run be installed.
    for (const entry of subfolder === '.' ? [] : readdirSync(parent, { withFileTypes: true })) {
      const file = path.join(parent, entry.name);
      if (entry.isFile() && isOurs(file)) await rm(file);
    }
  }
  for (const [name, text] of Object.entries(files)) await writeFile(path.join(folder, name), text);
}
