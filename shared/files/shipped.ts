// Which files go with the code, given the references in it.
import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import path from 'node:path';

/** Editors and operating systems leave hidden files about, and some hold secrets, as `.kube/config` does. */
function isHidden(target: string, module: string): boolean {
  const steps = path.relative(path.dirname(module), target).split(path.sep);
  // Package managers keep packages in hidden folders, and link to them.
  return steps.slice(steps.lastIndexOf('node_modules') + 1).some((step) => step.startsWith('.') && step !== '..');
}

/** A folder that holds the module is the project, with whatever else lies there. */
export const holds = (folder: string, file: string): boolean => !path.relative(folder, file).startsWith('..');

/**
 * The file itself, or a folder with all that is in it, in the same order everywhere. Empty if there is neither.
 * @param module The one that names it.
 */
export function pathsAt(
  target: string,
  module: string,
  walked: readonly string[] = [],
): { path: string; isFolder: boolean }[] {
  if (path.basename(target) === 'node_modules' || isHidden(target, module) || !existsSync(target)) return [];
  // A link may lead to what is hidden, to the whole project, or in a circle.
  const real = realpathSync(target);
  if (isHidden(real, module) || walked.includes(real)) return [];
  const stats = statSync(real);
  if (!stats.isDirectory()) return stats.isFile() ? [{ path: target, isFolder: false }] : [];
  if (holds(real, module)) return [];
  const inside = readdirSync(target)
    .sort()
    .flatMap((name) => pathsAt(path.join(target, name), module, [...walked, real]));
  return [{ path: target, isFolder: true }, ...inside];
}
