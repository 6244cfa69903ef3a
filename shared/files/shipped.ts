// Which files go with the code, given the references in it.
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';

/** Editors and operating systems leave hidden files about, and some hold secrets. */
const isLeftOut = (name: string): boolean => name.startsWith('.') || name === 'node_modules';

/** A folder that holds the module is the project, with whatever else lies there. */
export const holds = (folder: string, file: string): boolean => !path.relative(folder, file).startsWith('..');

/** The file itself, or a folder with all that is in it, in the same order everywhere. Empty if there is neither. */
export function pathsAt(target: string): { path: string; isFolder: boolean }[] {
  if (isLeftOut(path.basename(target))) return [];
  const stats = statSync(target, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.isFile() ? [{ path: target, isFolder: false }] : [];
  const names = readdirSync(target).sort();
  return [{ path: target, isFolder: true }, ...names.flatMap((name) => pathsAt(path.join(target, name)))];
}
